use portproof_model::Target;
use portproof_model::scan::Impact;

use crate::{alarms, check, check_for, notebook, scan, scan_for};

#[test]
fn names_are_resolved_not_spelled() {
    check(
        r#"
import torch as t
from torch import cuda, load as read
from torch.cuda.amp import autocast
from mylib import torch as other
amp = t.cuda.amp
t.cuda.synchronize()  # -> cuda-synchronize
cuda.Stream()  # -> cuda-stream
read(path)  # -> load-without-location
autocast()  # -> cuda-amp
amp.GradScaler()  # -> cuda-amp
other.cuda.synchronize()
def shadowed(cuda):
    cuda.Stream()
"#,
    );
}

#[test]
fn words_for_people_ask_for_nothing() {
    check(
        r#"
"""Call model.cuda() and pass "cuda"."""
# torch.cuda.synchronize()
parser.add_argument("--no-cuda", help="cuda", dest="cuda")
parser.add_argument("--impl", default="cuda", choices=["cuda", "ref"])
print("cuda", "x.cuda()", "/scratch/data")
folder = os.path.join("csrc", "cuda")
keywords = ["cuda", "nccl"]
def f(x: torch.cuda.FloatTensor, impl="cuda") -> torch.DoubleTensor:
    raise ValueError("cuda")
"#,
    );
}

#[test]
fn device_strings_in_each_role() {
    check(
        r#"
parser.add_argument("--device", default="cuda")  # -> cuda-device
device = getattr(args, "device", "cuda")  # -> cuda-device
where = f"cuda:{rank}"  # -> cuda-device
x = torch.zeros(3, device="cuda:%d" % rank)  # -> cuda-device
config = {"device": "cuda"}  # -> cuda-device
y = x.to(1)  # -> device-index
same = x.device == torch.device("cuda")
def build(device="cuda"):  # -> cuda-device
    return model.to(device), where
"#,
    );
}

#[test]
fn guarded_code_asks_for_nothing() {
    check(
        r#"
use_gpu = torch.cuda.is_available()
def timed():
    torch.cuda.Event()
def fits(x):
    if x.device.type != "cuda":
        return False
    return x.dim() == 4
def step(x, args):
    if use_gpu and args.profile:
        timed()
    if fits(x):
        torch.cuda.Stream()
    y = x.cuda() if args.cuda else x
    x.is_cuda and torch.cuda.synchronize()
    if "cuda" in args.device or torch.cuda.device_count() > 1:
        torch.cuda.synchronize()
    z = x.float() if x.device.type == "mps" else x.double()
    try:
        torch.cuda.reset_peak_memory_stats()
    except Exception:
        pass
    if not x.is_cuda:
        return x
    torch.cuda.current_stream()
def setup(args):
    if "SLURM_PROCID" in os.environ:
        rank = os.environ["SLURM_PROCID"]
    else:
        return
    torch.distributed.init_process_group("nccl")
"#,
    );
}

#[test]
fn what_only_looks_like_a_guard_is_not_one() {
    check(
        r#"
USE_CUDA = True
if USE_CUDA:
    model.cuda()  # -> cuda-transfer
if device.type != "cpu":
    torch.cuda.synchronize()  # -> cuda-synchronize
if torch.cuda.is_available:
    model.cuda()  # -> cuda-transfer
if not torch.cuda.is_available():  # -> cuda-demanded
    raise SystemExit
model.cuda()  # -> cuda-transfer
def helper():
    torch.cuda.Event()  # -> cuda-stream
if x.is_cuda:
    helper()
helper()
"#,
    );
}

#[test]
fn falling_back_to_the_cpu_matters_unless_the_target_is_tried() {
    let plain = "device = 'cuda' if torch.cuda.is_available() else 'cpu'";
    check(&format!("{plain}  # -> cpu-fallback"));
    check_for(Target::Cpu, "train.py", plain);
    check(
        "device = 'cuda' if torch.cuda.is_available() else 'mps' if torch.backends.mps.is_available() else 'cpu'",
    );
    check("if torch.cuda.is_available():  # -> cpu-fallback\n    device = 'cuda'\nelse:\n    device = 'cpu'");
}

#[test]
fn float64_counts_only_on_its_way_to_the_device() {
    check(
        r#"
noise = np.random.RandomState(0).randn(4) * 2
torch.from_numpy(noise).to(device)  # -> float64-transfer
torch.tensor(np.zeros(3), device=device)  # -> float64-transfer
torch.from_numpy(table).to(device)[steps].float()  # -> float64-transfer
torch.zeros(3, dtype=torch.float64, device=device)  # -> float64
torch.from_numpy(noise.astype(np.float32)).to(device)
torch.from_numpy(noise).to(device, torch.float32)
torch.from_numpy(np.zeros(3, np.float32)).to(device)
total = np.zeros(3, dtype=np.float64)
is_wide = x.dtype == torch.float64
x.cpu().to(torch.float64)
"#,
    );
}

#[test]
fn each_target_has_its_own_obstacles() {
    let files =
        [("train.py", "import triton\nx.cuda()\nx.double()\ntorch.distributed.init_process_group('nccl')\n")];
    let lines = |target| -> Vec<u32> {
        let scan = scan_for(target, &files);
        scan.findings
            .iter()
            .filter(|finding| finding.impact == Impact::Blocks)
            .map(|finding| finding.line)
            .collect()
    };
    assert_eq!(lines(Target::Mps), [1, 2, 3, 4]);
    assert_eq!(lines(Target::Rocm), [0; 0]);
    assert_eq!(lines(Target::Xpu), [2, 4]);
    assert_eq!(lines(Target::Cpu), [1, 2, 4]);
    // On ROCm the test for CUDA succeeds, so it shields nothing.
    check_for(
        Target::Rocm,
        "train.py",
        "if torch.cuda.is_available():\n    import tensorrt  # -> nvidia-import",
    );
}

#[test]
fn workers_matter_only_where_a_script_starts_them_on_import() {
    let loader = ("data.py", "def make():\n    return DataLoader(rows, num_workers=2)\n");
    assert_eq!(
        alarms(&scan(&[loader, ("train.py", "import data\nfit(data.make())")])),
        ["data.py:2 spawn-unguarded-main"]
    );
    assert!(
        alarms(&scan(&[loader, ("train.py", "import data\nif __name__ == '__main__':\n    data.make()")]))
            .is_empty()
    );
    check("fit(DataLoader(rows, num_workers=0, collate_fn=lambda rows: rows))");
}

#[test]
fn notebook_findings_give_the_physical_line_and_the_cell() {
    let text = notebook(&[
        "import torch\n%matplotlib inline\nname = \"é\\t\"",
        "%%bash\nif true; then nvcc a.cu; fi",
        "# x.cuda()\n!pip install flash-attn\n%time y = x.cuda()",
    ]);
    let scan = scan(&[("a.ipynb", &text)]);
    let line_of = |code: &str| text.lines().position(|line| line.contains(code)).unwrap() as u32 + 1;
    let found: Vec<_> =
        scan.findings.iter().map(|it| (it.code.as_str(), it.line, it.cell.unwrap())).collect();
    let expected = [
        ("nvidia-tool", line_of("nvcc"), 3),
        ("nvidia-dependency", line_of("pip"), 4),
        ("cuda-transfer", line_of("%time"), 4),
    ];
    assert_eq!(found, expected);
    assert!(scan.complete, "{:?}", scan.gaps);
}

#[test]
fn settings_files_are_read() {
    let config = "trainer:\n  accelerator: cuda # -> trainer-device\n  devices: 1\n# device: cuda\ndevice: \"cuda:0\" # -> cuda-device\nname: cuda\n";
    check_for(Target::Mps, "config.yaml", config);
}

#[test]
fn sarif_points_at_each_finding_and_its_rule() {
    let log = portproof_scan::sarif(&scan(&[("my src/é.py", "\nx.cuda()"), ("bad.py", "def (")]));
    let run = &log["runs"][0];
    let result = &run["results"][0];
    assert_eq!(result["level"], "error");
    assert_eq!(
        run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"],
        "cuda-transfer"
    );
    assert_eq!(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "my%20src/%C3%A9.py");
    assert_eq!(result["locations"][0]["physicalLocation"]["region"]["startLine"], 2);
    assert_eq!(run["invocations"][0]["toolExecutionNotifications"].as_array().unwrap().len(), 1);
}

#[test]
fn what_a_mac_lacks_is_found_without_the_word_cuda() {
    check(
        "import faiss, os, torch
os.environ['MUJOCO_GL'] = 'egl'  # -> linux-only
os.environ['MUJOCO_GL'] = 'glfw'
torch.multiprocessing.set_sharing_strategy('file_descriptor')  # -> linux-only
torch.multiprocessing.set_sharing_strategy('file_system')
betas = torch.tensor(np.linspace(0, 1))
self.register_buffer('betas', betas)  # -> float64-transfer
self.register_buffer('betas', betas.float())
index = faiss.IndexFlatL2(8)
index = faiss.index_cpu_to_all_gpus(index)  # -> kernel-call
torch.distributed.init_process_group(  # -> nccl
    backend='nccl',
)",
    );
}

#[test]
fn options_that_ask_for_gpus_are_noted_wherever_they_are_set() {
    let scan = crate::scan(&[
        ("a.py", "run(use_cuda=True)\nrun(use_cuda=False)\nrun(batch_per_gpu=4)"),
        ("a.sh", "python a.py --gpus=$N\npython a.py --batch-per-gpu 4"),
        ("a.yaml", "gpu_ids: [0, 1]\nnum_gpu: 0"),
    ]);
    let noted: Vec<_> =
        scan.findings.iter().map(|it| format!("{}:{} {}", it.path, it.line, it.code)).collect();
    assert_eq!(noted, ["a.py:1 gpu-option", "a.sh:1 gpu-option", "a.yaml:1 gpu-option"]);
}

#[test]
fn a_trainer_that_is_sent_to_the_cpu_without_cuda_is_reported() {
    check(
        "import torch
use_gpu = torch.cuda.is_available()
print('gpu' if use_gpu else 'cpu')
Trainer(accelerator='gpu' if use_gpu else 'cpu')  # -> cpu-fallback
accelerator = 'cpu' if not use_gpu else 'cuda'  # -> cpu-fallback
Trainer(accelerator=accelerator)",
    );
}

#[test]
fn a_value_that_is_none_without_cuda_is_a_guard() {
    check(
        "import torch
scaler = torch.cuda.amp.GradScaler() if x.is_cuda else None  # -> cuda-only-numerics
if scaler is not None:
    torch.cuda.synchronize()
other = make() if wanted else None
if other is not None:
    torch.cuda.synchronize()  # -> cuda-synchronize",
    );
}

#[test]
fn a_cluster_launcher_in_the_settings_is_noted() {
    let config = "defaults:\n  - override hydra/launcher: submitit_slurm\n# launcher: slurm\nabout: runs without slurm\n";
    let scan = crate::scan(&[("a.yaml", config)]);
    let noted: Vec<_> = scan.findings.iter().map(|it| (it.line, it.code.as_str())).collect();
    assert_eq!(noted, [(2, "scheduler")]);
}

#[test]
fn settings_are_read_in_every_common_notation() {
    for path in ["run.toml", "run.ini", "run.gin", "run.conf"] {
        let text = "seed = 1\ndevice = \"cuda:1\" # -> cuda-device\n# device = cuda\nfit.device = 'cuda' # -> cuda-device";
        check_for(Target::Mps, path, text);
    }
}

#[test]
fn a_second_name_for_autocast_is_not_guarded_by_a_try() {
    let code = "import torch\ntry:\n    autocast = torch.cuda.amp.autocast\nexcept:\n    class autocast: ...\nwith autocast():\n    step()";
    let scan = crate::scan(&[("a.py", code)]);
    assert_eq!(crate::alarms(&scan), ["a.py:3 cuda-amp"]);
    assert!(scan.findings.iter().any(|it| it.line == 6 && it.code == "mixed-precision"));
}

#[test]
fn cuda_in_a_command_that_is_being_put_together_is_noted() {
    let scan = crate::scan(&[("a.py", "command += 'run.device=cuda:0 '\nprint('Try --device cuda')")]);
    let noted: Vec<_> = scan.findings.iter().map(|it| (it.line, it.code.as_str())).collect();
    assert_eq!(noted, [(1, "cuda-device")]);
}

#[test]
fn a_switch_that_only_one_arm_turns_on_still_guards() {
    check(
        "import torch
if args.launcher == 'none':
    distributed = False
else:
    distributed = True
if distributed:
    model.cuda()
use_cuda = True
if use_cuda:
    model.cuda()  # -> cuda-transfer",
    );
}

#[test]
fn an_extension_build_is_shown_with_its_flags() {
    let setup =
        "from torch.utils.cpp_extension import CUDAExtension\nCUDAExtension(\n    'ops',\n    flags,\n)";
    let scan = crate::scan(&[("setup.py", setup)]);
    let found: Vec<_> =
        scan.findings.iter().map(|it| (it.line, it.end_line, it.impact.asks_for_action())).collect();
    assert_eq!(found, [(1, 1, false), (2, 5, true)]);
}

#[test]
fn a_job_is_shown_with_the_lines_that_continue_it() {
    let scan = crate::scan(&[("a.sh", "srun -p big \\\n  --ntasks=8 \\\n  python a.py\nls")]);
    let found: Vec<_> = scan.findings.iter().map(|it| (it.line, it.end_line, it.code.as_str())).collect();
    assert_eq!(found, [(1, 3, "scheduler")]);
}

#[test]
fn options_and_tables_that_know_only_cuda_are_reported() {
    check(
        "import torch, contextlib
size = {'cuda': 64, 'cpu': 4}[device]  # -> device-list
size = {'cuda': 64, 'cpu': 4}.get(device, 8)
backend = {'cuda': 'nccl'}.get(device, 'gloo')
click.option('--device', type=click.Choice(['cuda', 'cpu']))  # -> device-list
Trainer(devices=torch.cuda.device_count())  # -> trainer-device
AdamW(weights, capturable=True)  # -> cuda-graph
functools.wraps(torch.Tensor.cuda)
batch = list(map(torch.Tensor.cuda, batch))  # -> cuda-transfer
with torch.autocast(device.type, enabled=device.type == 'cuda'):  # -> cuda-only-numerics
    pass
with contextlib.suppress(Exception):
    torch.cuda.get_device_properties(0)
with contextlib.suppress(KeyError):
    torch.cuda.get_device_properties(0)  # -> cuda-query
class Timer:
    @property
    def on_nvidia(self):
        return self.device.type == 'cuda'
    def start(self):
        if self.on_nvidia:
            torch.cuda.Event()",
    );
}

#[test]
fn what_works_on_any_gpu_still_stops_the_cpu() {
    let code = "import torch
from safetensors import safe_open
from torch.nn.attention import SDPBackend, sdpa_kernel
safe_open(path, device=0)  # -> device-index
Model.from_pretrained(name, device_map={'': 0})  # -> device-index
sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION)  # -> cuda-api
sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])";
    crate::check_for(portproof_model::Target::Cpu, "train.py", code);
    check(&code.replace("# ->", "#"));
}

#[test]
fn a_cupy_backend_is_an_option_for_cuda() {
    check("Node(backend='cupy')  # -> cuda-feature\nNode(backend='torch')");
}

#[test]
fn ptx_ties_a_triton_kernel_to_nvidia() {
    for (assembly, mark) in [("tanh.approx.f32 $0, $1;", "# -> triton-kernel"), ("v_exp_f32 $0, $1", "")] {
        let kernel = format!(
            "import triton\n@triton.jit {mark}\ndef f(x):\n    tl.inline_asm_elementwise('{assembly}')"
        );
        check_for(Target::Rocm, "train.py", &kernel);
    }
}

#[test]
fn what_may_matter_is_noted() {
    let found = scan(&[(
        "train.py",
        "import torch\ntorch.sparse.mm(a, b)\na.to_sparse()\nload('lab/Net-7B-GPTQ')\nnp.bool\nGradScaler()\nsource = 'extern C __global__ void add(float *x, float *y) { x[0] += y[0]; }'",
    )]);
    let codes: Vec<&str> = found.findings.iter().map(|it| it.code.as_str()).collect();
    assert_eq!(
        codes,
        ["sparse-tensor", "sparse-tensor", "cuda-feature", "removed-api", "mixed-precision", "cuda-source"]
    );
    assert_eq!(alarms(&found), [""; 0]);
}

#[test]
fn layout_changes_no_finding() {
    for value in [" = True", "=True", " = (\n        True\n    )"] {
        check(&format!(
            "import torch\nif torch.cuda.is_available():  # -> cuda-only-numerics\n    torch.backends.cudnn.allow_tf32{value}"
        ));
    }
    check(
        "import torch\nfor epoch in epochs:\n  torch.save(\n    net.state_dict(),\n    out+'best.pt',\n  )  # best\nnet.load_state_dict(\n  torch.load(out + \"best.pt\")\n)",
    );
}

#[test]
fn rarer_spellings_are_read_too() {
    check(
        "net.set_use_memory_efficient_attention_xformers(True)  # -> cuda-feature\nnet.set_use_memory_efficient_attention_xformers(wanted)",
    );
    let found = crate::scan(&[
        ("requirments.txt", "torch    1.13.1+cu117"),
        ("job.sb", "#SBATCH --gres=gpu:1"),
        ("net_env.txt", "flash-attn==2.5"),
    ])
    .findings;
    assert_eq!(
        found.iter().map(|it| &*it.path).collect::<Vec<_>>(),
        ["job.sb", "net_env.txt", "requirments.txt"]
    );
}

#[test]
fn a_trainers_settings_are_known_by_their_accelerator() {
    check(
        "instantiate(config.trainer, accelerator='cuda')  # -> trainer-device\nrun(accelerator=accelerator, devices=[0, 1])",
    );
}

#[test]
fn compiler_options_that_a_mac_refuses_are_found() {
    check(
        "options = ['-O3', '-fopenmp']  # -> compiler-option\nfast = '-mavx2'  # -> compiler-option\nfound = '-fopenmp' in options",
    );
    check(
        "import sys\nif sys.platform != 'darwin':\n    options += ['-fopenmp']\nif works():\n    options += ['-msse4']",
    );
}

#[test]
fn a_move_behind_a_test_of_the_tensors_type_is_never_made() {
    check(
        "import torch\nif isinstance(x, torch.cuda.FloatTensor):  # -> cuda-tensor-type\n    pad = pad.cuda()  # -> cuda-transfer\nif isinstance(x, torch.cuda.FloatTensor):\n    note(x)",
    );
}
