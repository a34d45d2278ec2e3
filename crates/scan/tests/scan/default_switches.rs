//! A switch for CUDA that is on as the project stands is no guard.

use portproof_model::Target;
use portproof_model::scan::Route;

use crate::{alarms, scan_entry, scan_for};

/// Line 2 gives the switch its value, for which `ON` stands.
const SCRIPTS: &[(&str, &str, &str)] = &[
    ("def train(use_cuda=ON):\n    if use_cuda:\n        net.cuda()\ntrain()", "True", "False"),
    (
        "def go(): train(use_cuda=ON)\ndef train(use_cuda):\n    if use_cuda:\n        net.cuda()\ngo()",
        "True",
        "False",
    ),
    (
        "def go(): train(3, ON)\ndef train(epochs, cuda):\n    if cuda:\n        net.cuda()\ngo()",
        "True",
        "False",
    ),
    ("class Config: use_gpu = ON\nif Config().use_gpu:\n    net.cuda()", "True", "False"),
    ("class Args: cuda: bool = ON\nnet.to('cuda' if Args().cuda else 'cpu')", "True", "False"),
    ("config = {'use_cuda': ON}\nif config['use_cuda']:\n    net.cuda()", "True", "False"),
    ("p.add_argument('--ngpu', default=ON)\nif args.ngpu > 0:\n    net.cuda()", "1", "0"),
    ("p.add_argument('--gpu', default=ON)\nnet.to(args.gpu if args.gpu >= 0 else 'cpu')", "0", "-1"),
    ("def make(gpu=ON):\n    if gpu is not None:\n        net.cuda(gpu)\nmake()", "0", "None"),
    (
        "def f(x, use_cuda=ON):\n    if use_cuda:\n        import cupy\n        cupy.RawKernel(code, 'k')()\nf(x)",
        "True",
        "False",
    ),
];

#[test]
fn it_is_reported_wherever_it_gets_its_value() {
    for (code, on, off) in SCRIPTS {
        let found = |value, more| {
            let script = format!("import torch\n{}\n{more}\nprint(1)", code.replace("ON", value));
            alarms(&scan_for(Target::Cpu, &[("train.py", &script)]))
        };
        assert_eq!(found(on, ""), ["train.py:2 gpu-option"], "{code}");
        assert_eq!(found(off, ""), [""; 0], "{code}");
        assert_eq!(found(on, "check(torch.cuda.is_available())"), [""; 0], "{code}");
    }
}

#[test]
fn a_question_that_changes_no_switch_excuses_none() {
    let script = "import torch\np.add_argument('--cuda', default=True)\nif args.cuda:\n    net.cuda()\n\
                  if args.cuda and torch.cuda.is_available():\n    report()";
    assert_eq!(alarms(&scan_for(Target::Cpu, &[("train.py", script)])), ["train.py:2 gpu-option"]);
}

#[test]
fn a_default_that_every_call_replaces_does_no_harm() {
    let script =
        "import torch\ndef train(use_cuda=True):\n    if use_cuda:\n        net.cuda()\ntrain(False)";
    let handed_on = script.replace("train(False)", "start(train, use_cuda=device.startswith('cuda'))");
    for script in [script, &handed_on] {
        assert_eq!(scan_for(Target::Cpu, &[("train.py", script)]).route, Route::Portable);
    }
}

#[test]
fn it_may_lie_in_another_file() {
    let in_yaml = [
        ("train.py", "import torch, yaml\nif cfg['cuda']:\n    net.cuda()\nrun()"),
        ("a.yaml", "cuda: true"),
    ];
    let in_python = [
        ("train.py", "import torch, config\nif config.use_gpu:\n    net.cuda()\nrun()"),
        ("config.py", "use_gpu = True"),
    ];
    for files in [in_yaml, in_python] {
        let expected = [format!("{}:1 gpu-option", files[1].0)];
        let scan = scan_for(Target::Cpu, &files);
        assert_eq!((alarms(&scan), scan.route), (expected.to_vec(), Route::PortableWithChanges));
        assert_eq!(alarms(&scan_entry("train.py", &files)), expected);
    }
}

#[test]
fn one_that_is_vetted_or_has_another_value_too_is_left_alone() {
    for code in [
        "def run(use_cuda=True):\n    use_cuda = use_cuda and torch.cuda.is_available()\n    if use_cuda:\n        net.cuda()\nrun()",
        "p.add_argument('--cuda', default=True)\nif args.cuda and not torch.cuda.is_available():\n    exit()\nif args.cuda:\n    net.cuda()",
        "p.add_argument('--cuda', action='store_true')\ndef run(cuda=True):\n    if cuda:\n        net.cuda()\nrun(**vars(args))",
        "class Config: use_cuda: bool = True\nif Config(use_cuda=False).use_cuda:\n    net.cuda()",
        "class Net:\n    def place(self, cuda=True):\n        if cuda:\n            h.cuda()\nNet().place(x.is_cuda)",
        "HAS_AMP = {'cuda': True, 'cpu': False}\nif args.cuda:\n    net.cuda()",
    ] {
        let found = scan_for(Target::Cpu, &[("train.py", &format!("import torch\n{code}\nprint(1)"))]);
        assert!(alarms(&found).iter().all(|it| !it.ends_with("gpu-option")), "{code}");
    }
}

#[test]
fn the_environment_s_default_may_be_on() {
    for (value, mark) in [
        ("os.environ.get('USE_CUDA', '1') == '1'", "# -> gpu-option"),
        ("bool(int(os.getenv('USE_CUDA', 1)))", "# -> gpu-option"),
        ("os.getenv('USE_CUDA', 'True').lower() in ('true', 'yes')", "# -> gpu-option"),
        ("os.getenv('USE_CUDA', '0') == '1'", ""),
        ("os.getenv('NO_CUDA', '1') == '0'", ""),
    ] {
        for name in ["use_cuda", "USE_GPU"] {
            let code =
                format!("import os, torch\n{name} = {value} {mark}\nif {name}:\n    net.cuda()\nfit(net)");
            crate::check(&code);
        }
    }
}
