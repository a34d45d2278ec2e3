//! Code that would fail, but that no run meets as the project stands.

use portproof_model::Target;
use portproof_model::scan::{Impact, Route};

use crate::patches::apply;
use crate::{alarms, check, check_for, project, scan};

#[test]
fn an_arm_that_a_constant_switches_off() {
    check(
        "import torch
DEBUG = False
MODE = 'plain'
AGAIN = False
AGAIN = read()
lower = False
def step(x, LOCAL):
    if DEBUG:
        torch.cuda.synchronize()
    if MODE in ['fused', 'flash']:
        x.cuda()
    elif MODE == 'plain':
        x.cuda()  # -> cuda-transfer
    else:
        x.cuda()
    if DEBUG or x.dim() > 2:
        x.cuda()  # -> cuda-transfer
    if AGAIN:
        x.cuda()  # -> cuda-transfer
    if lower:
        x.cuda()  # -> cuda-transfer
    if False:
        x.cuda()
def other(x, DEBUG):
    if DEBUG:
        x.cuda()  # -> cuda-transfer
    if MODE == 'fast':
        x.cuda()  # -> cuda-transfer
    else:
        raise ValueError",
    );
}

#[test]
fn a_constant_that_something_may_change_settles_nothing() {
    let timed = "import torch\nDEBUG = False\ndef step():\n    if DEBUG:\n        torch.cuda.synchronize()\n";
    let count = |own: &str, other: &str| {
        alarms(&scan(&[("timed.py", &format!("{timed}{own}")), ("train.py", other)])).len()
    };
    assert_eq!(count("", "import timed"), 0);
    assert_eq!(count("", "import timed\ntimed.DEBUG = True"), 1);
    for other in [
        "setattr(timed, key, True)",
        "timed.__dict__.update(given)",
        "timed.DEBUG, n = read()",
        "timed.DEBUG |= on",
    ] {
        assert_eq!(count("", &format!("import timed\n{other}")), 1, "{other}");
    }
    for change in [
        "from given import *",
        "def on():\n    global DEBUG\n    DEBUG = True",
        "exec(settings)",
        "if verbose:\n    DEBUG = True",
    ] {
        assert_eq!(count(change, "import timed"), 1, "{change}");
    }
}

#[test]
fn switched_off_code_keeps_its_fix_and_its_need() {
    let folder = project(&[("train.py", "import torch\nSHOW = False\nif SHOW:\n    x.cuda()\n")]);
    apply(folder.path(), false);
    assert!(std::fs::read_to_string(folder.path().join("train.py")).unwrap().contains("x.to("));
    let code = |other: &str| {
        format!("import torch\nFIRST = True\nif FIRST:\n    {other}\nelse:\n    import tinycudann\nrun()")
    };
    assert_eq!(scan(&[("train.py", &code("import nvdiffrast"))]).route, Route::CudaRequired);
    let open = scan(&[("train.py", &code("pass"))]);
    assert_eq!((open.route, open.forks.len()), (Route::PortableWithChanges, 1));
}

#[test]
fn a_device_that_nothing_reads() {
    check(
        "import torch
spare = torch.device('cuda' if torch.cuda.is_available() else 'cpu')
used = torch.device('cuda')  # -> cuda-device
def prune(model, device=torch.device('cuda:0')):
    return model.to(used)
def moved(model, device='cuda'):  # -> cuda-device
    return model.to(device=device)
class Options:
    device = 'cuda'  # -> cuda-device
prune(net)",
    );
    check("def kept(device='cuda'):  # -> cuda-device\n    return locals()");
    check("@experiment.config\ndef given():\n    device = 'cuda'  # -> cuda-device");
    let settings = "import torch\ndevice = torch.device('cuda')\nprint('ready')";
    assert_eq!(alarms(&scan(&[("setting.py", settings), ("train.py", "from setting import *")])).len(), 1);
    assert_eq!(alarms(&scan(&[("configs/big.py", settings)])).len(), 1);
    assert_eq!(alarms(&scan(&[("big.py", settings), ("train.py", "exec(open(name).read())")])).len(), 1);
}

#[test]
fn a_checkpoint_that_the_same_function_has_written() {
    check(
        "import torch
def train(path, resume):
    torch.load(path + '/checkpoint.pth')  # -> load-without-location
    for epoch in range(9):
        if args.amp:
            scale()
        early_stopping(loss, model, path)
    best = path + '/' + 'checkpoint.pth'
    torch.load(best)
    torch.load(resume)  # -> load-without-location
    torch.load(os.path.join(teacher, name))  # -> load-without-location
def best_of(file):
    for epoch in range(9):
        if better:
            torch.save(model.state_dict(), file)
    torch.load(file)
def evaluated(file):
    for epoch in range(9):
        if not args.eval_only:
            torch.save(model.state_dict(), file)
    torch.load(file)  # -> load-without-location
def maybe(file):
    if args.train:
        for epoch in range(9):
            torch.save(model.state_dict(), file)
    torch.load(file)  # -> load-without-location",
    );
}

#[test]
fn float64_that_is_made_on_the_cpu() {
    let code = "import torch
def on_host():
    flip = torch.eye(3)
    flip = flip.double()
    copy = torch.tensor(other).double()  # -> float64
    self.kept = torch.eye(3).double()  # -> float64
def moved():
    flip = torch.eye(3).double()  # -> float64
    return torch.linalg.inv(flip).to(device)";
    check(code);
    check(
        "import torch\ntorch.set_default_device(device)\ndef make():\n    x = torch.eye(3).double()  # -> float64\nmake()",
    );
}

#[test]
fn a_lambda_that_is_made_for_each_sample() {
    let maker = "def get_transform():\n    return Compose([Lambda(lambda x: x)])";
    let count = |method: &str| {
        let train = format!(
            "from maker import get_transform\nclass Data:\n    def {method}(self, i):\n        if i:\n            get_transform()\n\
             if __name__ == '__main__':\n    DataLoader(Data(), num_workers=2)"
        );
        alarms(&scan(&[("maker.py", maker), ("train.py", &train)])).len()
    };
    assert_eq!((count("__getitem__"), count("__init__")), (0, 1));
}

#[test]
fn the_arm_for_an_old_release() {
    check(
        "import numpy as np, torch
area = np.trapezoid if hasattr(np, 'trapezoid') else np.trapz
other = np.trapz if hasattr(np, 'float') else np.trapz  # -> removed-api
if float(torch.__version__[:3]) >= 1.9:
    int_classes = int
else:
    from torch._six import int_classes",
    );
}

#[test]
fn the_plain_parts_of_a_package() {
    let code = "from torch_scatter import scatter, scatter_mean, scatter_max  # -> nvidia-import
import pytorch3d.transforms as turns  # -> nvidia-import
scatter_mean(x, index)
scatter(x, index, dim=0)
scatter(x, index, reduce='mean')
turns.matrix_to_quaternion(x)
scatter(x, index, reduce='max')  # -> kernel-call
scatter(x, index, reduce=how)  # -> kernel-call
scatter_max(x, index)  # -> kernel-call";
    check(code);
    check_for(Target::Xpu, "train.py", code);
}

#[test]
fn cuda_source_that_the_build_leaves_out() {
    let build = "import torch
from torch.utils.cpp_extension import CppExtension, CUDAExtension
kind = CppExtension
if torch.cuda.is_available():
    kind = CUDAExtension
setup(ext_modules=[kind('net._C', sources)])";
    let impact = |build: &str| {
        let found = scan(&[
            ("setup.py", build),
            ("net/__init__.py", ""),
            ("net/csrc/nms_cpu.cpp", "for (int i = 0; i < n; i++) {}"),
            ("net/csrc/nms.cu", "__global__ void nms() {}"),
            ("train.py", "import torch\nfrom net import _C\n_C.nms(x)"),
        ]);
        found.findings.iter().find(|it| it.code == "cuda-source").unwrap().impact
    };
    assert_eq!(impact(build), Impact::Guarded);
    let always = "from torch.utils.cpp_extension import CUDAExtension\nsetup(ext_modules=[CUDAExtension('net._C', sources)])";
    assert_eq!(impact(always), Impact::Blocks);
}

#[test]
fn small_things_that_ask_for_nothing() {
    check(
        "import torch, unittest
torch.nn.LogSoftmax(dim=1).cuda()
torch.nn.PReLU().cuda()  # -> cuda-transfer
if not args.gpu_ids:
    raise ValueError('name a GPU')
@unittest.skipIf(*gpu_unavailable)
def test_fast():
    x.cuda()
@unittest.skipIf(not torch.cuda.is_available(), 'no GPU')
class Tests:
    def setUp(self):
        x.cuda()
class Data:
    def __getitem__(self, i):
        return torch.load(self.files[i])
x.to(0)
scheduler.load_state_dict(torch.load(file))
torch.cuda._initialized = True
x.to(1)  # -> device-index",
    );
}

#[test]
fn each_reason_is_true_of_its_line() {
    let reason = |code: &str| {
        let found = scan(&[("train.py", code)]).findings;
        found.into_iter().find(|it| it.impact.asks_for_action()).unwrap().reason
    };
    assert!(reason("import rotary_emb").starts_with("rotary-emb "));
    assert!(reason("import deepspeed").contains("Everything that imports this file"));
    assert!(reason("def shard():\n    import deepspeed").contains("comes to this line"));
    assert!(reason("import torch_scatter").contains("needs the package too"));
    assert!(reason("self.device = 'cuda' if opt.gpu_ids else 'cpu'").starts_with("A setting chooses"));
}

#[test]
fn what_only_looks_idle() {
    check(
        "import numpy as np
STEP = 0
while STEP < 100:
    if STEP > 10:
        x.cuda()  # -> cuda-transfer
    STEP += 1
try:
    cached = np.load(file)
except FileNotFoundError:
    cached = np.zeros(3, dtype=np.float)  # -> removed-api
from pynvml import *  # -> kernel-call",
    );
}

#[test]
fn whole_numbers_are_no_float64() {
    check(
        "import cv2, torch
image = cv2.imread(path)
torch.from_numpy(image).to(device).float()
torch.from_numpy(image / 255).to(device).float()  # -> float64-transfer",
    );
}

#[test]
fn what_follows_a_return_or_an_error() {
    check(
        "import torch
def early(x):
    if x.dim() == 2:
        return x.cuda()  # -> cuda-transfer
        x.cuda()
    x.cuda()  # -> cuda-transfer
    raise NotImplementedError
    return x.cuda()",
    );
}

#[test]
fn a_checkpoint_that_is_loaded_under_a_second_name() {
    check(
        "import torch
def train(saved):
    torch.save(net.state_dict(), saved)
    loaded = saved
    torch.load(loaded)
def test(saved):
    torch.save(net.state_dict(), saved)
    saved = args.teacher
    loaded = saved
    torch.load(loaded)  # -> load-without-location",
    );
}

#[test]
fn a_broken_file_has_no_line_that_is_known_not_to_run() {
    let code = "import torch\ndef first(x):\n    return x\n    x.cuda()\n<<<<<<< HEAD\n";
    assert_eq!(alarms(&scan(&[("train.py", code)])), ["train.py:4 cuda-transfer"]);
}

#[test]
fn a_modules_device_is_idle_if_no_importer_reads_it() {
    let net =
        ("net.py", "import torch\ndevice = 'cuda' if torch.cuda.is_available() else 'cpu'\ndef run(): ...");
    for (train, is_read) in [
        ("from net import run\nrun()", false),
        ("import net\nnet.run()", false),
        ("print(1)", false),
        ("from net import *\nrun(device)", true),
        ("from net import device\nprint(1)", true),
        ("import net\nx.to(net.device)", true),
        ("import net\nfit(net)", true),
    ] {
        assert_eq!(alarms(&scan(&[net, ("train.py", train)])).len(), usize::from(is_read), "{train}");
    }
    assert_eq!(alarms(&scan(&[net])).len(), 1);
}

#[test]
fn what_only_looks_like_a_tie_asks_for_nothing() {
    check(
        "import numpy as np, torch, torchvision
print(f\"On {'cuda' if torch.cuda.is_available() else 'cpu'}\")
print(x.to('cuda' if torch.cuda.is_available() else 'cpu'))  # -> cpu-fallback
edges = torch.load(name).numpy()
edges = torch.load(name).cpu().numpy()  # -> load-without-location
old = np.__version__[:2] == '1.' or float(torchvision.__version__[2:4]) < 5
old = float(torchvision.__version__[:3]) < 0.5  # -> fragile-version-test",
    );
    let wanted = "dependencies:\n  - torchvision=0.*\n  - pytorch=1.*\n  - pytorch=1.7.*\n  - pytorch=0.*";
    let past = ("logs/a/.hydra/config.yaml", "trainer:\n  devices: 4");
    assert_eq!(alarms(&scan(&[("environment.yml", wanted), past])).len(), 2);
}

#[test]
fn a_function_that_nothing_calls() {
    let is_alarm = |call: &str, decorator: &str, (path, text): (&str, &str)| {
        let found = scan(&[
            (
                "train.py",
                &format!(
                    "import tools\nfrom tools import used, spare\nif __name__ == '__main__':\n    used()\n    {call}"
                ),
            ),
            (
                "tools.py",
                &format!(
                    "import torch\ndef used():\n    torch.ones(1).cuda()\n{decorator}\ndef spare():\n    torch.ones(1).cuda()"
                ),
            ),
            ("configs/base.yaml", "lr: 1"),
            (path, text),
        ]);
        assert!(alarms(&found).contains(&"tools.py:3 cuda-transfer".to_owned()));
        let spare = found.findings.iter().find(|it| it.path == "tools.py" && it.line > 3).unwrap();
        assert!(spare.fix.is_some());
        spare.impact.asks_for_action()
    };
    let nothing = ("README.md", "Run it.");
    assert!(!is_alarm("# spare()", "", nothing));
    for call in ["spare()", "run(spare)", "getattr(tools, input())()", "eval(input())", "run('spare')"] {
        assert!(is_alarm(call, "", nothing), "{call}");
    }
    for decorator in ["@atexit_hook", "@hook(\n    'start',\n)"] {
        assert!(is_alarm("", decorator, nothing), "{decorator}");
    }
    for other in [
        ("README.md", "Then call `spare`."),
        ("configs/a.yaml", "hook: spare"),
        ("configs/README.md", "Then call `spare`."),
        ("hubconf.py", "from tools import spare"),
        ("demo.ipynb", &crate::notebook(&["tools.spare()"])),
        ("broken.py", "print 'a'\ndef ("),
    ] {
        assert!(is_alarm("", "", other), "{other:?}");
    }
}

#[test]
fn classes_and_methods_that_nothing_in_use_names() {
    let tools = "import torch
class Timer:
    def __enter__(self):
        wait()
def wait():
    torch.cuda.synchronize()
class Net(BASE):
    \"\"\"See spread_out.\"\"\"
    def forward(self, x):
        return x.cuda()
    def spread_out(self):
        self.cuda()
    def on_start(self):
        self.cuda()";
    let lines = |base: &str, call: &str, more: crate::Files| {
        let script = format!(
            "import torch\nfrom tools import Net, Timer\nif __name__ == '__main__':\n    Net()(x)\n    {call}"
        );
        let tools = tools.replace("BASE", base);
        let found = scan(&[&[("train.py", &*script), ("tools.py", &*tools)], more].concat());
        let alarms = found.findings.iter().filter(|it| it.path == "tools.py" && it.impact.asks_for_action());
        alarms.map(|it| it.line).collect::<Vec<_>>()
    };
    assert_eq!(lines("torch.nn.Module", "", &[]), [10, 14]);
    assert_eq!(lines("torch.nn.Module", "Timer()", &[]), [6, 10, 14]);
    assert_eq!(lines("torch.nn.Module", "__import__(name)", &[]), [6, 10, 14]);
    for call in ["net.spread_out()", "getattr(net, f'spread_{how}')()", "import fire"] {
        assert_eq!(lines("torch.nn.Module", call, &[]), [10, 12, 14], "{call}");
    }
    // A library may call any method of its own classes.
    assert_eq!(lines("transformers.PreTrainedModel", "", &[]), [10, 12, 14]);
    assert_eq!(lines("object", "", &[("big.py", "class Big(Net, Trainer):\n    pass")]), [10, 12, 14]);
    let offered = ("pkg/__init__.py", "from tools import Timer");
    assert_eq!(lines("object", "", &[offered]), [10, 14]);
    assert_eq!(
        lines("object", "", &[offered, ("setup.py", "from setuptools import setup\nsetup()")]),
        [6, 10, 14]
    );
}

#[test]
fn a_backend_in_the_settings_counts_only_if_a_group_may_start() {
    let found = |test: &str| {
        let script =
            format!("import torch\nif {test}:\n    torch.distributed.init_process_group(h.backend)\nrun()");
        alarms(&scan(&[("train.py", &script), ("config.json", "{\n\"backend\": \"nccl\"\n}")]))
    };
    assert_eq!(found("h.num_gpus > 1"), [""; 0]);
    assert_eq!(found("h.resume"), ["config.json:2 nccl"]);
}

#[test]
fn what_another_line_settles() {
    crate::check(
        "import torch
from torchvision.transforms import Scale # -> removed-api
Scale(8)
def show(points):
    return points.double().numpy(), self.cpu()
for epoch in epochs:
    if stops:
        path = path_of(best_epoch)
        net.load_state_dict(torch.load(path))
        net.load_state_dict(torch.load(other(best_epoch))) # -> load-without-location
    torch.save(net.state_dict(), path_of(epoch))",
    );
}

#[test]
fn a_second_try_and_the_runs_own_best_epoch() {
    crate::check(
        "import torch, yaml
try:
    settings = yaml.load(file, Loader=yaml.FullLoader)
except AttributeError:
    settings = yaml.load(file)
try:
    settings = read(file)
except OSError:
    settings = yaml.load(file) # -> removed-api
for n in epochs:
    torch.save(state, args.out + '_epoch_' + str(n))
torch.load(args.out + '_epoch_' + str(best + 1))
torch.load(args.teacher + '_epoch_' + str(best)) # -> load-without-location",
    );
}
