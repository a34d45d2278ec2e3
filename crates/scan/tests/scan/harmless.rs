//! Lines that look like an alarm's, each beside one that deserves it.

use portproof_model::Target;

use crate::{check, check_for};

#[test]
fn workers_and_lambdas_that_never_meet() {
    check(
        "num_workers = 0
DataLoader(data, num_workers=num_workers)
more_workers = 2
DataLoader(data, num_workers=more_workers)  # -> spawn-unguarded-main
class Data:
    def __init__(self):
        self.scale = lambda x: x  # -> spawn-lambda
    def __getitem__(self, i): ...
class Jitter:
    def __init__(self):
        self.change = Lambda(lambda x: x)  # -> spawn-lambda
    def get_params(self):
        return Lambda(lambda x: x)",
    );
}

#[test]
fn a_variant_that_is_named_after_an_optional_package() {
    let attention = |word: &str, mark: &str| {
        format!(
            "try:
    import xformers.ops, xformers
except ImportError:
    pass
class Fast:
    def forward(self):
        xformers.ops.memory_efficient_attention() {mark}
class Block:
    MODES = {{'softmax': Plain, '{word}': Fast}}
    def __init__(self, kind):
        self.MODES[kind]()
        if kind == '{word}':
            Fast()
Block()"
        )
    };
    check(&attention("softmax-xformers", ""));
    check(&attention("fast", "# -> kernel-call"));
}

#[test]
fn a_version_test_that_every_new_torch_passes() {
    check(
        "import torch, torchvision
a = float(torch.__version__[:3]) >= 1.3
b = float(torch.__version__[:3]) >= 2.4  # -> fragile-version-test
c = float(torchvision.__version__[:3]) < 0.7  # -> fragile-version-test",
    );
}

#[test]
fn words_that_ask_for_nothing() {
    check("assert per_gpu_batch == 8 and world_size == 4\nassert n_gpu > 0 and ready  # -> cuda-demanded");
    check_for(Target::Mps, "go.sh", "CELL=${1:?usage: sbatch go.sh CELL}\nsbatch job.sh # -> scheduler");
}

#[test]
fn a_class_that_only_names_itself_keeps_its_guards() {
    check(
        "class Grid:
    def forward(self, x):
        super(Grid, self).forward()
        if x.is_cuda:
            y.cuda()
        z.cuda()  # -> cuda-transfer",
    );
}

#[test]
fn a_removed_name_fails_in_a_test_too() {
    check("isinstance(x, np.int)  # -> removed-api\nhasattr(np, 'int')\nisinstance(x, np.int64)");
    check("from torch.utils.data.dataloader import _DataLoaderIter  # -> removed-api");
}

#[test]
fn a_test_that_is_skipped_without_cuda() {
    check(
        "@pytest.mark.skipif(not torch.cuda.is_available(), reason='')
def test_a():
    x.cuda()
@unittest.skipUnless(torch.cuda.is_available(), '')
def test_b():
    x.cuda()
@pytest.mark.skipif(is_slow, reason='')
def test_c():
    x.cuda()  # -> cuda-transfer",
    );
}

#[test]
fn versions_that_are_read_with_care() {
    check(
        "import torch, deepspeed  # -> nvidia-import
print(deepspeed.__version__)
a = torch.__version__.startswith('1.9.')
b = torch.__version__.startswith('2.1')  # -> fragile-version-test
c = torch.__version__[:suffix]",
    );
    check_for(Target::Mps, "requirements.txt", "torch~=1.8\ntorch~=1.8.0 # -> old-torch");
    check_for(Target::Xpu, "requirements.txt", "torch~=1.8 # -> old-torch");
}

#[test]
fn a_layer_is_no_transform_and_an_activity_no_device() {
    let ladder = "if NAME == 'cpu': MARK\n    a()\nelif NAME == 'cuda':\n    b()\nelse:\n    raise E";
    check(&ladder.replace("NAME", "activity").replace("MARK", ""));
    check(&ladder.replace("NAME", "device").replace("MARK", "# -> device-list"));
    check(
        "def main():
    DataLoader(data, num_workers=2)
    nn.Sequential(Lambda(lambda x: x))
    Compose([Lambda(lambda x: x)])  # -> spawn-lambda",
    );
}

#[test]
fn a_part_of_a_batch_that_is_moved_member_by_member() {
    check(
        "net = torch.nn.DataParallel(net)
for names, data in loader:
    net(data)  # -> unmoved-batch
    for k, v in data.items():
        data[k] = place(v)
    net(data)",
    );
}

#[test]
fn a_file_that_was_just_saved_loads_anywhere() {
    check(
        "import torch
def fit(net, path, resume):
    torch.load(path)  # -> load-without-location
    if resume:
        torch.save(net.state_dict(), path)
    torch.load(path)  # -> load-without-location
    torch.save(net.state_dict(), path)
    net.load_state_dict(torch.load(path))
    path = other
    torch.load(path)  # -> load-without-location
",
    );
}

#[test]
fn what_only_old_releases_run_is_no_obstacle() {
    check(
        "import torch, torchvision
from torchvision.transforms.functional_tensor import rgb_to_grayscale  # -> removed-api
if version.parse(torchvision.__version__) < version.parse('0.7'):
    from torchvision.models.utils import load_state_dict_from_url
torchvision.transforms.Scale(64)  # -> removed-api
",
    );
}

#[test]
fn a_default_device_counts_only_if_some_call_may_take_it() {
    let helper = "def load(path, device='cuda'): go(device)\nclass Net:\n    def __init__(self, device='cuda'): go(device)\n\
                  if __name__ == '__main__':\n    load(path, 'cpu')";
    let is_reported = |calls: &str| {
        let train = format!("from lib import load, Net\nNet()\n{calls}");
        let alarms = crate::alarms(&crate::scan(&[("lib.py", helper), ("train.py", &train)]));
        assert_eq!(alarms.last().unwrap(), "lib.py:3 cuda-device");
        alarms.len() == 2
    };
    assert!(!is_reported("load(path, device)\nload(path, device=device)"));
    for other in
        ["load(path)", "load(path, **options)", "map(load, paths)", "import lib\ngetattr(lib, name)(path)"]
    {
        assert!(is_reported(&format!("load(path, device)\n{other}")), "{other}");
    }
    assert!(is_reported(""));
    let made = |calls: &str| {
        crate::alarms(&crate::scan(&[
            ("lib.py", helper),
            ("train.py", &format!("from lib import Net\n{calls}")),
        ]))
        .len()
    };
    assert_eq!(made("Net(device=device)"), 1);
    assert_eq!(made("Net(device=device)\nclass Big(Net): ..."), 2);
    assert_eq!(made("Net(device=device)\nhydra.utils.instantiate(cfg)"), 2);
}

#[test]
fn values_that_only_a_working_import_gives_are_guards() {
    check(
        "import torch
try:
    import flash_attn
    from apex import amp
    VERSION, has_apex = 2, True
except ImportError:
    VERSION = None
    has_apex = False
load(attn_implementation='flash_attention_2' if VERSION == 2 else None)
engine = None
if args.apex and has_apex:
    engine = 'apex'
if engine == 'apex':
    amp.initialize(net)
if is_xformers_available():
    net.enable_xformers_memory_efficient_attention()
net.enable_xformers_memory_efficient_attention()  # -> cuda-feature
",
    );
}

#[test]
fn a_caught_failure_is_no_obstacle() {
    check(
        "import torch
try:
    gpu_id = worker % count
    torch.cuda.set_device(gpu_id)
except Exception:
    pass
try:
    torch.cuda.set_device(0)  # -> cuda-query
    loss = step()
except Exception:
    pass
print(torch.cuda.memory_reserved(device=0))
",
    );
}

#[test]
fn a_pool_in_another_script_sends_no_data_set_to_workers() {
    let data = ("data.py", "steps = Compose([lambda x: x])");
    let alarms = |start: &str| {
        let script = format!("import multiprocessing\nif __name__ == '__main__':\n    {start}");
        crate::alarms(&crate::scan(&[data, ("other.py", &script)]))
    };
    assert_eq!(alarms("multiprocessing.Pool(4)"), [""; 0]);
    assert_eq!(
        alarms("multiprocessing.Pool(4).map(Compose([lambda x: x]), rows)"),
        ["other.py:3 spawn-lambda"]
    );
    assert_eq!(alarms("DataLoader(rows, num_workers=4)"), ["data.py:1 spawn-lambda"]);
}

#[test]
fn a_test_that_skips_itself_is_guarded() {
    check(
        "import pytest, torch
def test_first():
    if not torch.cuda.is_available():
        pytest.skip('no GPU')
    x.cuda()
@require_torch_gpu
def test_second():
    x.cuda()
def test_third():
    x.cuda()  # -> cuda-transfer
",
    );
}

#[test]
fn what_changes_nothing_is_a_note() {
    let code = "import torch
torch.nn.MSELoss(reduction='sum').cuda()
torch.nn.CrossEntropyLoss(weight=weights).cuda()  # -> cuda-transfer
torch.cuda.amp.autocast(dtype=torch.float16)  # -> cuda-amp
torch.cuda.amp.autocast(dtype=torch.float32)
";
    check(code);
    check(
        "import torch
torch.set_default_tensor_type('torch.cuda.FloatTensor')  # -> cuda-default-type
torch.Tensor(rows).to(device)
torch.Tensor(rows).to(portproof_device.pick())
portproof_device.move(torch.Tensor(rows))

torch.Tensor(rows).to(torch.int64)  # -> default-type-constructor
",
    );
}

#[test]
fn settings_for_a_launcher_matter_only_with_one() {
    check("dist_params = dict(backend='nccl')\nother = dict(backend='nccl')  # -> nccl");
    check_for(
        Target::Mps,
        "run.yaml",
        "num_gpu: 1\ndist_params:\n  backend: nccl\nother:\n  backend: nccl # -> nccl",
    );
    check_for(Target::Mps, "own.yaml", "dist_params:\n  backend: nccl # -> nccl");
    assert_eq!(
        crate::alarms(&crate::scan(&[("run.yaml", "num_gpu: 1\rdist_params:\r  backend: nccl")])),
        [""; 0]
    );
}

#[test]
fn asking_the_machine_may_fail_inside_a_try() {
    check(
        "import subprocess
def count():
    try:
        text = subprocess.check_output(['nvidia-smi', '-L'])
        lines = text.splitlines()
        return len(lines)
    except (FileNotFoundError, ValueError):
        return 0
def board():
    try:
        with open('/proc/cpuinfo') as file:
            return file.read()
    except Exception:
        return ''
open('/proc/cpuinfo')  # -> linux-only
",
    );
}

#[test]
fn an_import_that_the_main_guard_repeats_is_there_for_workers() {
    check(
        "import torch
class Data:
    def __getitem__(self, i):
        return torch.ones(i)
if __name__ == '__main__':
    import torch
    DataLoader(Data(), num_workers=2)
",
    );
}

#[test]
fn a_windows_drive_is_another_machine_but_its_programs_are_not() {
    crate::check(
        r"train = open('D:/DATA/train.csv')  # -> cluster-path
test = open(r'e:\data\test.csv')  # -> cluster-path
compiler = glob('C:/Program Files (x86)/Microsoft Visual Studio/*')
address, ratio = open('s://host/data'), open('a:/b')",
    );
}

#[test]
fn what_works_otherwise_off_cuda_is_noted() {
    let script = "import torch
try:
    buffer = torch.empty(8, pin_memory=True)
except torch.cuda.OutOfMemoryError:
    retry()";
    let found = crate::scan(&[("train.py", script), ("recipe.yaml", "precision: bf16")]);
    let notes: Vec<_> = found.findings.iter().map(|it| (it.line, it.code.as_str())).collect();
    assert_eq!(notes, [(1, "mixed-precision"), (3, "pinned-transfer"), (4, "cuda-memory")]);
    assert_eq!(crate::alarms(&found), [""; 0]);
}
