//! Ways to a kernel that no plain call shows, and seeming ways that no run takes.

use crate::{Files, needs_cuda_with};

const TRAIN: (&str, &str) =
    ("train.py", "import torch\nfrom net import Net\nif __name__ == '__main__':\n    Net()(x)");
const MAMBA: (&str, &str) =
    ("nets/wide.py", "import mamba_ssm\nclass WideNet:\n    def forward(self, x): ...");

/// The project needs CUDA with `needy` in place of `BLANK`, and not with `plain`.
#[track_caller]
fn decides(needy: &str, plain: &str, files: Files) {
    assert!(needs_cuda_with(&[("BLANK", needy)], files), "{needy}");
    assert!(!needs_cuda_with(&[("BLANK", plain)], files), "{plain}");
}

fn net(test: &str, first: &str, second: &str) -> String {
    format!(
        "import torch, torchvision\ntry:\n    import scan_cuda\nexcept ImportError:\n    scan_cuda = None\n\
         class Net:\n    def forward(self, x, past_key_value):\n        if {test}:\n            y = {first}\n        else:\n            y = {second}"
    )
}

#[test]
fn a_test_against_an_old_release_has_one_outcome() {
    let files = [TRAIN, ("net.py", &net("BLANK", "scan_cuda.run(x)", "x"))];
    decides("parse(torch.__version__) >= parse('1.7.0')", "parse(torch.__version__) >= parse('2.4')", &files);
    decides(
        "Version(torchvision.__version__) > Version('0.9')",
        "Version(torchvision.__version__) < Version('0.9')",
        &files,
    );
    decides("torch.__version__ >= '1.7'", "torchvision.__version__ >= '0.9'", &files);
}

#[test]
fn every_sequence_starts_with_an_empty_cache() {
    let files = [TRAIN, ("net.py", &net("past_key_value BLANK", "scan_cuda.run(x)", "x"))];
    decides("is None", "is not None", &files);
}

#[test]
fn asking_whether_a_kernel_exists_does_not_run_it() {
    decides(
        "scan_cuda.fits(x)",
        "exists(scan_cuda)",
        &[TRAIN, ("net.py", &net("BLANK", "scan_cuda.run(x)", "x"))],
    );
}

#[test]
fn a_registered_class_runs_only_if_it_is_chosen() {
    let net = "class Fast:\n    def forward(self, x):\n        import scan_cuda\nHEADS.register('wide', Fast)\nclass Net: ...";
    decides("wide", "narrow", &[TRAIN, ("net.py", net), ("README.md", "python train.py --model BLANK")]);
}

#[test]
fn using_a_name_of_a_lazy_package_imports_its_module() {
    let files = [
        TRAIN,
        ("net.py", "import ops\nclass Net:\n    def forward(self, x):\n        return ops.BLANK(x)"),
        ("ops/__init__.py", "def __getattr__(name): ..."),
        ("ops/sparse.py", "import spconv\nclass Sparse: ..."),
        ("ops/dense.py", "class Dense: ..."),
    ];
    decides("Sparse", "Dense", &files);
}

#[test]
fn a_kernel_may_be_shipped_inside_another_package() {
    decides(
        "quant_cuda.multiply",
        "move_to_cuda",
        &[("train.py", "import torch, toolbox\ntoolbox.BLANK(x)")],
    );
}

#[test]
fn a_name_chooses_by_its_start_only_in_the_models_section() {
    let train = "import torch\ndef make(name):\n    if 'Wide_Net' in name:\n        import nets.wide\nif __name__ == '__main__':\n    make(cfg.name)";
    decides(
        "model",
        "experiment",
        &[("train.py", train), MAMBA, ("run.yaml", "BLANK:\n  size: 3\n  name: Wide_Net_H_2")],
    );
    let settings = "config.BLANK = dict(\n    name='Wide_Net_H_2',\n)";
    decides("net", "logger", &[("train.py", train), MAMBA, ("configs/run.py", settings)]);
}

#[test]
fn the_model_that_bears_the_projects_name_is_the_one_to_run() {
    let train = "import torch\nif __name__ == '__main__':\n    __import__(read_settings())";
    let plain = ("nets/plain.py", "class PlainNet:\n    def forward(self, x): ...");
    decides("WideNet", "PlainNet", &[("train.py", train), MAMBA, plain, ("README.md", "# BLANK: a net")]);
    let readme = ("README.md", "# WideNet: a net\npython train.py --model BLANK");
    decides("WideNet", "PlainNet", &[("train.py", train), MAMBA, plain, readme]);
}

#[test]
fn a_vendored_packages_settings_have_no_say_in_a_script_that_takes_yaml() {
    let files = [
        ("train.py", "import torch, lib.configs.big\nif __name__ == '__main__':\n    run()"),
        MAMBA,
        ("lib/configs/big.py", "model = 'WideNet'"),
        ("own.yaml", "rate: 1"),
        ("README.md", "python train.py BLANK"),
    ];
    decides("--rate 1", "--config own.yaml", &files);
}

#[test]
fn data_classes_and_sacred_give_defaults() {
    for options in [
        "import tyro\n@dataclass\nclass Args:\n    bits: int = BLANK",
        "from transformers import HfArgumentParser\n@dataclass\nclass Args:\n    bits: int = field(default=BLANK)",
        "@experiment.config\ndef settings():\n    bits = BLANK",
    ] {
        let train = format!(
            "import torch\n{options}\nif __name__ == '__main__':\n    if args.bits < 16:\n        import scan_cuda"
        );
        decides("4", "16", &[("train.py", &train)]);
    }
}

#[test]
fn an_environment_variable_has_its_default_unless_the_command_sets_it() {
    let train = "import os, torch\nif __name__ == '__main__':\n    if os.getenv('WIDE', 'BLANK') == '1':\n        import scan_cuda";
    decides("1", "0", &[("train.py", train)]);
    decides(
        "1",
        "0",
        &[("train.py", &train.replace("BLANK", "0")), ("README.md", "WIDE=BLANK python train.py")],
    );
    let net = "class Net:\n    def __init__(self):\n        HEADS[os.environ.get('MODEL', 'BLANK')]()\n\
               class Fast:\n    def forward(self):\n        import scan_cuda\nHEADS.register('wide', Fast)";
    decides("wide", "plain", &[TRAIN, ("net.py", net)]);
}

#[test]
fn chores_and_inference_are_no_training() {
    let (plain, needy) = ("import torch\nrun()", "import torch, scan_cuda\nrun()");
    for (other, is_training) in [
        ("b/main.py", true),
        ("inference/main.py", false),
        ("b/own_training.py", true),
        ("b/format_training.py", false),
    ] {
        let readme = format!("python a/train.py\npython c/train_big.py\npython {other}");
        let files =
            [("a/train.py", plain), ("c/train_big.py", needy), (other, needy), ("README.md", &readme)];
        let helpers = [("a/plot.py", plain), ("a/look.py", plain)];
        assert_eq!(needs_cuda_with(&[], &[&files[..], &helpers].concat()), is_training, "{other}");
    }
}

#[test]
fn a_wrapper_of_the_training_counts_only_if_the_readme_may_mean_it() {
    let wrapper = "import scan_cuda\nfrom train import main\nif __name__ == '__main__':\n    main()";
    let files = [
        ("train.py", "import torch\ndef main(): ...\nif __name__ == '__main__':\n    main()"),
        ("train_fast.py", wrapper),
        ("train_small.py", wrapper),
        ("README.md", "python BLANK"),
    ];
    decides("train_fast.py", "look.py", &files);
}

#[test]
fn a_fetch_from_a_registry_needs_what_all_its_entries_need() {
    let net =
        "from heads import HEADS\nclass Net:\n    def __init__(self):\n        self.head = HEADS[cfg.HEAD]()";
    let heads = "START\n@HEADS.register('a')\nclass A:\n    def forward(self):\n        import scan_cuda\n\
                 class B:\n    def forward(self):\n        BLANK\nHEADS.register('b', B)";
    let own = heads.replace("START", "HEADS = Registry()");
    decides("import scan_cuda", "pass", &[TRAIN, ("net.py", net), ("heads.py", &own)]);
    for more in ["HEADS['c'] = C", "HEADS.register_module(module=C)"] {
        decides(
            "",
            more,
            &[TRAIN, ("net.py", net), ("heads.py", &(own.replace("BLANK", "import scan_cuda") + "\nBLANK"))],
        );
    }
    let by_name = net.replace("cfg.HEAD", "'BLANK'");
    decides("a", "b", &[TRAIN, ("net.py", &by_name), ("heads.py", &own.replace("BLANK", "pass"))]);
    let open = heads.replace("START", "BLANK").replace("        BLANK", "        import scan_cuda");
    decides(
        "HEADS = Registry()",
        "from toolbox import HEADS",
        &[TRAIN, ("net.py", net), ("heads.py", &open)],
    );
}

#[test]
fn a_yacs_default_holds_unless_the_runs_file_sets_another_value() {
    let files = [
        TRAIN,
        (
            "net.py",
            "from lib.defaults import _C\nclass Net:\n    def __init__(self):\n        if not cfg.MODEL.DENSE:\n            import scan_cuda",
        ),
        ("lib/defaults.py", "_C = CN()\n_C.MODEL = CN()\n_C.MODEL.DENSE = False"),
        ("own.yaml", "MODEL:\n  BLANK: True"),
        ("README.md", "python train.py --config-file own.yaml"),
    ];
    decides("WIDE", "DENSE", &files);
    let more = [("README.md", "python train.py --config-file $YOURS"), ("other.yaml", files[3].1)];
    decides("WIDE", "DENSE", &[&files[..4], &more].concat());
}

#[test]
fn a_record_of_the_error_is_no_fallback() {
    let train = "import torch\ndef fast(x):\n    import scan_cuda\ntry:\n    y = fast(x)\nexcept Exception as error:\n    y = BLANK\nsave(y)";
    decides("{'error': str(error)}", "plain(x)", &[("train.py", train)]);
    decides("[]", "plain(x, why=error)", &[("train.py", train)]);
}

#[test]
fn all_parts_of_a_sweep_have_their_say() {
    let train = "import torch\nif __name__ == '__main__':\n    if args.model == 'wide':\n        import scan_cuda\n    else:\n        plain()";
    let sweep = "python train.py --model plain\n".repeat(45) + &"python train.py --model BLANK\n".repeat(80);
    let alternating = "python train.py --model plain\npython train.py --model BLANK\n".repeat(24);
    let long =
        format!("python train.py --model plain\n{}", "python train.py --model BLANK\n".repeat(4)).repeat(60);
    for sweep in [sweep, alternating, long] {
        decides("wide", "plain", &[("train.py", train), ("sweep.sh", &sweep)]);
    }
}

#[test]
fn a_try_around_the_work_is_no_fallback_for_naming_a_probe_or_answering_with_an_error() {
    let train = "import os, torch\ndef fast(x):\n    import scan_cuda\ndef serve(x):\n    try:\n        os.system('nvidia-smi')\n        return fast(x)\n    \
                 except Exception as error:\n        return BLANK\nserve(x)";
    decides("None", "plain(x)", &[("train.py", train)]);
    decides("Reply(status=500, content=str(error))", "plain(x)", &[("train.py", train)]);
}

#[test]
fn a_library_that_fails_to_load_is_optional_only_if_that_is_noted() {
    let train = "import torch\ntry:\n    torch.ops.load_library('ops.so')\nexcept OSError:\n    BLANK\nrun()";
    decides(
        "print('no ops')",
        "HAS_OPS = False",
        &[("train.py", train), ("ops.cu", "__global__ void k() {}")],
    );
}
