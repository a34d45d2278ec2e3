//! Habits of research code that look harmless and fail, or look tied to CUDA and run.

use portproof_model::Target;
use portproof_model::scan::FixSafety::{self, Manual, NeedsReview, Safe};
use portproof_model::scan::Route::{Portable, PortableWithChanges};

use crate::{Files, alarms, check, check_for, patches, scan};

const FINDS_MPS: &str = "device = 'mps' if torch.backends.mps.is_available() else 'cpu'";

fn fixes(files: Files) -> Vec<Option<FixSafety>> {
    scan(files).findings.iter().filter(|it| it.impact.asks_for_action()).map(|it| it.fix).collect()
}

#[test]
fn a_function_named_cuda_is_no_transfer() {
    let train = ("train.py", "import util\nutil.cuda(x)");
    assert_eq!(alarms(&scan(&[train, ("util.py", "def cuda(x): ...")])), [""; 0]);
    assert_eq!(alarms(&scan(&[train])), ["train.py:2 cuda-transfer"]);
    check("class T:\n    def run(self):\n        self.cuda=place\n        self.cuda(x)\nT().run()");
}

#[test]
fn what_torchscript_compiles_gets_no_safe_fix() {
    let helper = ("ops.py", "def zeros():\n    return x.cuda()\ndef other():\n    y.cuda()");
    let function = "import ops\n@torch.jit.script\ndef f():\n    return ops.zeros()\nf(); ops.other()";
    let pin = ("requirements.txt", "torch<2.16");
    assert_eq!(fixes(&[helper, pin, ("train.py", function)]), [Some(Manual), Some(Safe)]);
    let module = "import ops\nclass M:\n    def forward(self):\n        ops.zeros()\ntorch.jit.script(M()); ops.other()";
    assert_eq!(fixes(&[helper, pin, ("train.py", module)]), [Some(NeedsReview), Some(Safe)]);
}

#[test]
fn the_helper_must_not_load_torch_ahead_of_isaac_gym() {
    let settings = ("config.py", "device = 'cuda:0'");
    assert_eq!(fixes(&[settings, ("train.py", "import config, isaacgym")])[0], Some(NeedsReview));
    assert_eq!(fixes(&[settings, ("train.py", "import config")]), [Some(Safe)]);
}

#[test]
fn a_script_that_finds_mps_itself_may_still_leave_data_behind() {
    for (code, route) in [
        ("if x.is_cuda:\n    window = window.cuda()", PortableWithChanges),
        ("y = x.cpu().numpy() if x.is_cuda else x.numpy()", PortableWithChanges),
        (
            "if torch.cuda.is_available():\n    net.cuda()\nelif torch.backends.mps.is_available():\n    net.to('mps')",
            Portable,
        ),
        ("if torch.cuda.is_available():\n    net.cuda()\nif has_mps:\n    net.to('mps')", Portable),
        ("if args.cuda:\n    net.cuda()", PortableWithChanges),
        ("if args.gpu is not None:\n    best = best.to(args.gpu)", Portable),
        ("args.cuda = torch.cuda.is_available()\nif args.cuda:\n    net.cuda()", PortableWithChanges),
        ("if x.is_cuda:\n    if wide:\n        net.cuda()", PortableWithChanges),
        ("if x.is_cuda:\n    net.cuda()\nelse:\n    net.to(device)", Portable),
    ] {
        let train = format!("import torch\n{FINDS_MPS}\n{code}\nprint(1)");
        assert_eq!(scan(&[("train.py", &train)]).route, route, "{code}");
    }
}

#[test]
fn float64_comes_about_without_being_named() {
    check(
        "torch.zeros(3, dtype=float, device=device)  # -> float64
torch.zeros(3, dtype=float)
(x > 0).to(float)  # -> float64
x.cpu().to(float)
wide = torch.float64
torch.zeros(3, dtype=wide, device=device)  # -> float64
torch.tensor(1.0 / np.bincount(y)).to(device)  # -> float64-transfer
torch.tensor(np.bincount(y)).to(device)
torch.from_numpy(image.astype('uint8') / 255).to(device)  # -> float64-transfer
rows, columns = np.meshgrid(np.linspace(0, 1), np.linspace(0, 1))
torch.tensor(rows).to(device)  # -> float64-transfer
Trainer(precision=64)  # -> float64",
    );
}

#[test]
fn a_name_that_still_exists_may_be_called_in_a_removed_way() {
    check(
        "torch.optim.lr_scheduler.StepLR(optimizer, 1, verbose=True)  # -> removed-api
torch.optim.lr_scheduler.StepLR(optimizer, 1)
iter(loader).next()  # -> removed-api
prefetcher.next()
torch.fft(x, 2)  # -> removed-api
torch.fft.fft(x)
torch.stft(x, 512)  # -> removed-api
torch.stft(x, 512, return_complex=True)
np.fromstring(raw, np.uint8)  # -> removed-api
np.fromstring(text, sep=' ')
m = torch.load(path, map_location='cpu')  # -> removed-api
m.eval()
state = torch.load(path, map_location='cpu')
state['net'].eval()
np.float=float
np.float(1)",
    );
}

#[test]
fn a_device_may_be_a_number_under_a_name() {
    patches::check(
        false,
        &[
            ("device = 0\nx.to(device)", "device = 0\nx.to(pd.translate(device))"),
            (
                "d = x.get_device()\ntorch.eye(2, device=d)",
                "d = x.get_device()\ntorch.eye(2, device=pd.translate(d))",
            ),
            (
                "p.add_argument('--gpu', default=0)\ntorch.device(args.gpu)",
                "p.add_argument('--gpu', default=0)\ntorch.device(pd.translate(args.gpu))",
            ),
            ("torch.device('cuda', rank)", "torch.device(pd.pick(rank))"),
            ("x.to(self.get_device())", "x.to(self.get_device())"),
        ],
    );
}

#[test]
fn a_fix_is_left_out_where_it_would_do_harm() {
    let kept = |code| (code, code);
    patches::check(
        true,
        &[
            kept("print('GPU %d' % torch.cuda.current_device())"),
            kept("torch.manual_seed(s); torch.cuda.manual_seed_all(s + 1)"),
            kept("import xgboost; xgboost.XGBClassifier(device='cuda')"),
            ("f\"{torch.cuda.FloatTensor([1])}\"", "f\"{pd.tensor_type('FloatTensor')([1])}\""),
            ("@torch.cuda.amp.custom_bwd\ndef f(): ...", "@pd.custom_bwd\ndef f(): ..."),
            (
                "@torch.amp.custom_fwd(device_type='cuda')\ndef f(): ...",
                "@torch.amp.custom_fwd(device_type=pd.kind())\ndef f(): ...",
            ),
        ],
    );
}

#[test]
fn an_optional_import_is_known_in_its_rarer_forms() {
    check("import contextlib\nwith contextlib.suppress(ImportError):\n    import flash_attn\nprint(1)");
    check("try:\n    import cupy as cp\nexcept ImportError:\n    cp = None\nxp = cp or np\nprint(xp)");
    let attempt = "import sys\ntry:\n    import xformers\n    MODE = 'fast'\nexcept ImportError:\n    MODE = 'math'\nprint(1)";
    check(&format!("{attempt}\nif MODE == 'fast' or 'xformers' in sys.modules:\n    xformers.ops.run()"));
    check(&format!("{attempt}\nif MODE == 'math':\n    xformers.ops.run()  # -> kernel-call"));
}

#[test]
fn small_ties_are_told_from_small_talk() {
    check(
        "os.system('nvidia-smi')
os.popen('nvidia-smi').read()  # -> nvidia-tool
for device in ['cpu', 'cuda']:  # -> cuda-device
    x.to(device)
dtype = torch.bfloat16 if torch.cuda.is_bf16_supported() else torch.float16  # -> cuda-only-numerics
x.pin_memory()",
    );
    check_for(Target::Cpu, "train.py", "x.pin_memory()  # -> pinned-transfer");
    let scan = scan(&[("a.yaml", "root: /scratch/lab/data\n# old: /scratch/x/y\nout: runs/a")]);
    assert_eq!(
        scan.findings.iter().map(|it| (it.line, it.code.as_str())).collect::<Vec<_>>(),
        [(1, "cluster-path")]
    );
}

#[test]
fn settings_that_are_taken_whole_get_no_safe_import() {
    let settings = ("config.py", "device = 'cuda'");
    assert_eq!(fixes(&[settings, ("train.py", "import config\nsave(vars(config))")]), [Some(NeedsReview)]);
    assert_eq!(fixes(&[settings, ("train.py", "import config\nrun(config.device)")]), [Some(Safe)]);
    assert_eq!(fixes(&[("configs/a.py", "_base_ = ['b.py']\nnet = dict(device='cuda')")]), [Some(Manual)]);
}

#[test]
fn a_librarys_option_is_found_where_its_value_is_written() {
    check(
        "import lightning
p.add_argument('--attn', default='flash_attention_2')  # -> cuda-feature
config._attn_implementation = 'flash_attention_2'  # -> cuda-feature
load(attn_implementation='flash_attention_2' if is_flash_attn_2_available() else 'sdpa')
if config._attn_implementation == 'flash_attention_2': ...
p.add_argument('--strategy', default='ddp')  # -> trainer-device
p.add_argument('--devices', default=1)
accelerator = 'cuda'  # -> trainer-device
options = dict(accelerator='auto', devices=4)  # -> trainer-device
Accelerator(mixed_precision='fp8')  # -> cuda-feature
TrainingArguments(use_liger_kernel=True)  # -> cuda-feature",
    );
    check_for(
        Target::Mps,
        "go.sh",
        "python a.py --attn_implementation flash_attention_2 # -> cuda-feature\npython a.py --optim adamw",
    );
    check_for(
        Target::Mps,
        "a.yaml",
        "device: cuda:${gpu} # -> cuda-device\n_target_: mamba_ssm.Mamba # -> nvidia-import\n_target_: torch.optim.SGD",
    );
    assert_eq!(alarms(&scan(&[("a.yaml", "MODEL: {DEVICE: 'cuda', DEPTH: 2}")])), ["a.yaml:1 cuda-device"]);
    check_for(
        Target::Cpu,
        "train.py",
        "x.to(local_rank)  # -> device-index\nnn.parallel.DistributedDataParallel(m, device_ids=[0] if torch.cuda.is_available() else None)",
    );
}

#[test]
fn a_script_answers_for_the_settings_that_it_names() {
    for (script, route) in [
        ("open('configs/base.json')", PortableWithChanges),
        ("hydra.main(config_path='../configs')", PortableWithChanges),
        ("open('other_base.json')", Portable),
    ] {
        let files = [
            ("src/train.py", &format!("import torch\n{script}")[..]),
            ("configs/base.json", "{\"device\": \"cuda\"}"),
        ];
        assert_eq!(crate::scan_entry("src/train.py", &files).route, route, "{script}");
    }
}

#[test]
fn what_only_looks_like_an_obstacle_raises_no_alarm() {
    for code in [
        "x.to(y.get_device())",
        "if torch.cuda.is_available() or force_cuda or os.getenv('FORCE_CUDA', '0') == '1':\n    x.cuda()",
        "import pytest\npytest.importorskip('flash_attn')\nimport flash_attn",
        "import subprocess\ntry:\n    subprocess.check_output('nvidia-smi', shell=True)\nexcept subprocess.CalledProcessError: ...",
        "Trainer(strategy='ddp' if several else None)",
        "p.add_argument('--distributed', default=True)\ninit_distributed_mode(args)",
        "nn.DataParallel(model)\nfor b in loader:\n    b['x'], b['y'] = b['x'].to(device), 1\n    model(b['x'])",
    ] {
        check(code);
    }
    check(
        "import subprocess\ntry:\n    subprocess.check_output('nvidia-smi')  # -> nvidia-tool\nexcept subprocess.CalledProcessError: ...",
    );
    assert_eq!(
        alarms(&scan(&[("go.sh", "nvidia-smi"), ("vocab.json", r#"{"trainer":1,"devices":9}"#)])),
        [""; 0]
    );
    assert_eq!(alarms(&scan(&[("go.sh", "set -e\nnvidia-smi")])), ["go.sh:2 nvidia-tool"]);
}

#[test]
fn the_default_tensor_type_holds_only_in_the_scripts_that_set_it() {
    let make = "print(torch.Tensor([1]))";
    let train = format!("torch.set_default_tensor_type('torch.cuda.FloatTensor')\n{make}");
    let found = alarms(&scan(&[("train.py", &train), ("plot.py", make)]));
    assert_eq!(found, ["train.py:1 cuda-default-type", "train.py:2 default-type-constructor"]);
}

#[test]
fn a_stand_in_for_old_torch_does_not_hide_mixed_precision() {
    check(
        "try:
    from torch.cuda.amp import GradScaler
except:
    class GradScaler: ...
scaler = GradScaler()  # -> cuda-amp",
    );
}

#[test]
fn any_gaussian_rasterizer_is_a_cuda_extension() {
    check("import gaussian_semantic_rasterization  # -> extension-import\nimport rasterio, gaussian_blur");
}

#[test]
fn a_module_that_is_installed_alone_needs_the_helper_listed_too() {
    for (manifest, safety) in [
        (("setup.py", "setup(py_modules=['net'])"), NeedsReview),
        (("pyproject.toml", "[tool.setuptools]\npy-modules = [\n  \"net\",\n]"), NeedsReview),
        (("setup.cfg", "[options]\npy_modules =\n    net\nname = portproof_device"), NeedsReview),
        (("setup.py", "setup(py_modules=['net', 'portproof_device'])"), Safe),
        (("setup.py", "setup(py_modules=['other'])"), Safe),
    ] {
        assert_eq!(fixes(&[manifest, ("net.py", "x.cuda()")]), [Some(safety)], "{manifest:?}");
    }
}

#[test]
fn a_switch_that_leads_to_cuda_by_default_is_reported_in_any_form() {
    for (option, code) in [
        ("'--no_cuda', action='store_true'", "device = torch.device('cpu' if opt.no_cuda else 'cuda')"),
        ("'--no_cuda', action='store_true'", "if opt.no_cuda:\n    pass\nelse:\n    net.cuda()"),
        (
            "'--gpu_ids', default='0'",
            "opt.gpu_ids = []\nif len(opt.gpu_ids) > 0:\n    torch.cuda.set_device(opt.gpu_ids[0])",
        ),
    ] {
        let is_reported = |more: &str| {
            let script = format!("import torch\nparser.add_argument({option})\n{more}{code}");
            crate::alarms(&crate::scan(&[("train.py", &script)]))
                .contains(&"train.py:2 gpu-option".to_owned())
        };
        assert!(is_reported("") && !is_reported("found = torch.cuda.is_available()\n"), "{code}");
    }
}

#[test]
fn a_later_arm_may_be_the_one_that_demands_cuda() {
    check(
        "import os, sys, torch
if 'RANK' in os.environ:
    gpu = 1
elif torch.cuda.is_available():  # -> cuda-demanded
    gpu = 0
else:
    sys.exit(1)
",
    );
}

#[test]
fn a_command_may_ask_a_trainer_for_a_gpu() {
    let (line, target) = ("python train.py --accelerator=gpu", portproof_model::Target::Cpu);
    crate::check_for(target, "run.sh", &format!("{line} # -> trainer-device"));
    crate::check_for(portproof_model::Target::Mps, "run.sh", line);
}

#[test]
fn slips_that_show_only_on_a_mac() {
    check(
        "import torch, multiprocessing
parser.add_argument('--gpu_type', default='cuda')  # -> cuda-device
def main():
    def work(): ...
    multiprocessing.Process(target=work)  # -> spawn-lambda
    threading.Thread(target=work)
    torch.backends.mps.empty_cache()  # -> removed-api
",
    );
}

#[test]
fn other_libraries_have_their_own_names_for_the_same_ties() {
    check(
        "import taichi as ti
from mmcv.parallel import MMDistributedDataParallel
ti.init(arch=ti.cuda)  # -> cpu-fallback
ti.init(arch=ti.gpu)
MMDistributedDataParallel(net, device_ids=[0])  # -> distributed-model
",
    );
}

#[test]
fn an_adaptive_solver_works_in_float64() {
    check(
        "from torchdiffeq import odeint
odeint(f, y, t)  # -> float64
odeint(f, y, t, method='dopri5')  # -> float64
odeint(f, y, t, method='rk4')
odeint(f, y, t, options={'dtype': kind})
",
    );
}

#[test]
fn a_kernel_for_the_cpu_cannot_take_another_gpus_tensor() {
    let code = "import ops\nif not x.is_cuda:\n    y = ops.PLAIN(x)  #MARK\nelse:\n    y = ops.sort_cuda(x)";
    check(&code.replace("PLAIN", "sort_cpu").replace("#MARK", "# -> cpu-kernel"));
    check(&code.replace("PLAIN", "sort_torch"));
    crate::check_for(portproof_model::Target::Cpu, "train.py", &code.replace("PLAIN", "sort_cpu"));
}

#[test]
fn autocast_under_another_name() {
    check("with precision_scope('cuda'):  # -> cuda-amp\n    sample()");
    crate::patches::check(false, &[("precision_scope('cuda')", "precision_scope(pd.gpu_kind())")]);
}

#[test]
fn what_only_a_cuda_build_fills_in_fails_where_it_is_used() {
    check(
        "import torch
print('CUDA ' + torch.version.cuda)  # -> cuda-version
print('CUDA %s' % torch.version.cuda, torch.backends.cudnn.version())
is_new = torch.backends.cudnn.version() >= 7603  # -> cuda-version
peak = torch.cuda.memory_stats()['allocated_bytes.all.peak']  # -> cuda-memory
log(torch.cuda.memory_stats())
WAITS = {'cuda': torch.cuda.synchronize, 'cpu': lambda: None}",
    );
}

#[test]
fn a_custom_operator_may_be_for_cuda_alone() {
    let operator = |kinds| {
        format!("import torch\n@torch.library.custom_op('a::b', device_types={kinds}\ndef f(x): ...\nf(x)")
    };
    check(&operator("'cuda')  # -> cuda-device"));
    check(&operator("('cuda', 'mps'))"));
    check(&(operator("'cuda')") + "\nf.register_kernel('mps')(g)"));
}

#[test]
fn a_command_is_followed_through_a_variable_and_a_split() {
    check(
        "import os, shlex, subprocess, torch
line = 'nvidia-smi --query-gpu=memory.free'
subprocess.check_output(line.split())  # -> nvidia-tool
subprocess.check_output(shlex.split('nvidia-smi -L'))  # -> nvidia-tool
words = ['git', 'status']
subprocess.check_output(words)
int(os.getenv('SLURM_PROCID'))  # -> scheduler
int(os.getenv('SLURM_PROCID', 0))
if os.path.exists('/scratch/lab/data'):
    root = '/scratch/lab/data'
batches = iter(torch.utils.data.DataLoader(data))
batches.next()  # -> removed-api",
    );
}
