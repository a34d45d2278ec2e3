//! Ties that lie in another library or program.

use portproof_model::Target;

use crate::{check, check_for, scan};

fn notes(path: &str, text: &str) -> Vec<String> {
    let scan = scan(&[(path, text)]);
    let notes = scan.findings.iter().filter(|it| !it.impact.asks_for_action());
    notes.map(|it| format!("{} {}", it.line, it.code)).collect()
}

#[test]
fn a_library_that_looks_only_for_cuda_falls_back_to_the_cpu() {
    check(
        "import clip, whisper
from stable_baselines3 import PPO
from torch_geometric.graphgym.utils.device import auto_select_device
auto_select_device() # -> cpu-fallback
a = clip.load('RN50') # -> cpu-fallback
b = clip.load('RN50', device)
c = whisper.load_model('base', device=None) # -> cpu-fallback
d = PPO('CnnPolicy', env, device='auto') # -> cpu-fallback
e = PPO('CnnPolicy', env, **options)",
    );
    check("import clip\nmodel, _ = clip.load('RN50')\nmodel.to(device)");
    check_for(Target::Rocm, "train.py", "import clip\nclip.load('RN50')");
}

#[test]
fn a_trainers_setting_counts_wherever_it_is_written() {
    check(
        "from accelerate import DeepSpeedPlugin
plugin = DeepSpeedPlugin(zero_stage=2) # -> trainer-device
trainer_config['accelerator'] = 'ddp' # -> trainer-device
trainer_config['accelerator'] = 'auto'
search['strategy'] = 'ddp'
class Arguments:
    optim: str = field(default='paged_adamw_32bit') # -> cuda-feature
    other: str = field(default='adamw_torch', metadata={'help': 'paged_adamw_8bit'})
TrainingArguments(optim='paged_adamw_8bit') # -> cuda-feature
known = ['adamw_8bit', 'adamw_torch']",
    );
    let code = "from transformers import BitsAndBytesConfig as B\nfrom transformers import BitsAndBytesConfig\n\
        B(load_in_4bit=args.bits == 4)\nBitsAndBytesConfig(load_in_4bit=False)";
    assert_eq!(notes("train.py", code), ["3 cuda-feature"]);
}

#[test]
fn rendering_without_a_screen_is_found_however_the_variable_is_set() {
    check(
        "import os
os.environ['MUJOCO_GL'] = os.getenv('MUJOCO_GL', 'egl') # -> linux-only
os.environ.setdefault('PYOPENGL_PLATFORM', 'osmesa') # -> linux-only
os.environ.setdefault('MUJOCO_GL', 'glfw')",
    );
    check_for(Target::Mps, "run.sh", "export MUJOCO_GL=egl # -> linux-only\nMUJOCO_GL=glfw python a.py");
    check_for(Target::Cpu, "run.sh", "export MUJOCO_GL=egl");
}

#[test]
fn a_command_is_followed_through_the_files_own_wrapper() {
    let code = "import os
def run(command):
    assert os.system(command) == 0
def show(command):
    os.system('clear')
def main():
    run(f'colmap patch_match_stereo --workspace_path {folder}') # -> nvidia-tool
    run('ffmpeg -i a.mp4 -c:v h264_nvenc b.mp4') # -> nvidia-tool
    run('ffmpeg -i a.mp4 b.mp4')
    show('nvcc is missing')";
    check(code);
    assert!(notes("train.py", code).contains(&"9 outside-program".to_owned()));
}

#[test]
fn signs_of_the_cluster_are_noted() {
    let settings = "a:\n  - /scr-ssd\n  - .cache\nb: '/pscratch/sd/x'\nc: /images\nd: \"/path/to/data\"";
    assert_eq!(notes("a.yaml", settings), ["2 cluster-path", "4 cluster-path"]);
    assert_eq!(notes("a.sh", "OPTIONS=\"--mem=16G --gres=gpu:1\""), ["1 job-script"]);
    assert_eq!(notes("a.py", "flags = ['-gencode',\n 'arch=compute_70,code=sm_70']"), ["2 nvidia-tool"]);
}

#[test]
fn float64_that_stays_on_the_host_is_no_obstacle() {
    check(
        "import torch
class Sampler:
    def __init__(self, weights):
        self.p = torch.arange(9.).log()
        self.q = self.p.double().log1p().float()
        self.r = self.p.double() # -> float64
        self.s = weights.double().exp().float() # -> float64
def count(data):
    return data['x'].double().sum(0).numpy()
def fetch(x):
    return x.double().cpu().numpy() # -> float64",
    );
}

#[test]
fn a_default_that_is_never_read_goes_to_no_worker() {
    check(
        "def own(data, collate_fn=lambda x: x):
    return list(data)
def real(data, collate_fn=lambda x: x): # -> spawn-lambda
    return DataLoader(data, num_workers=4, collate_fn=collate_fn)",
    );
}

#[test]
fn mps_has_no_type_by_name() {
    let code = "import torch\ndef f(a):\n    kind = a.type()\n    b.type(kind) # -> cuda-tensor-type\n    \
        c.type(a.data.type()) # -> cuda-tensor-type\n    return b.type(a.dtype), a.type()";
    check(code);
    check_for(Target::Xpu, "train.py", &code.replace("# -> cuda-tensor-type", ""));
    let folder = crate::project(&[("a.py", code)]);
    crate::patches::apply(folder.path(), true);
    let patched = std::fs::read_to_string(folder.path().join("a.py")).unwrap();
    assert_eq!(patched, code.replace("c.type(a.data.type())", "c.to(a.data)"));
}

#[test]
fn what_python_and_pyyaml_have_removed() {
    check(
        "import fractions, time, yaml, zarr
fractions.gcd(2, 4) # -> removed-api
time.clock() # -> removed-api
time.clock_gettime(0)
yaml.load(file) # -> removed-api
yaml.load(file, yaml.FullLoader)
key = '/data/' + name",
    );
}

#[test]
fn what_may_need_cuda_is_noted() {
    let code = "import torch\nfrom torch_geometric.nn import DataParallel\nDataParallel(net)\n\
        torch.zeros(1, device=rank)\nx.to(device).share_memory_()";
    assert_eq!(notes("a.py", code), ["3 data-parallel", "4 device-index", "5 spawn-state"]);
    assert_eq!(notes("a.yaml", "precision: amp_bf16"), ["1 mixed-precision"]);
}

#[test]
fn other_ways_to_name_cuda() {
    check(
        "import torch, numpy as np, mitsuba as mi, open3d as o3d, xgboost
from torch.cuda.amp import *
from transformers import TrainingArguments
scaler = GradScaler() # -> cuda-amp
getattr(x, 'cuda')() # -> cuda-transfer
on = getattr(args, 'cuda')
getattr(torch.cuda, kind + 'Tensor') # -> cuda-tensor-type
backend = torch.distributed.Backend.NCCL # -> nccl
torch.ops.aten._flash_attention_forward(q) # -> cuda-api
mi.set_variant('cuda_ad_rgb') # -> cuda-feature
mi.set_variant('cuda_ad_rgb', 'llvm_ad_rgb')
o3d.core.Device('CUDA:0') # -> cuda-feature
xgboost.XGBClassifier(tree_method='gpu_hist') # -> cuda-feature
TrainingArguments(deepspeed='zero2.json') # -> trainer-device
TrainingArguments(deepspeed=None, fsdp='')
torch.nn.Parameter(torch.from_numpy(np.zeros(3))) # -> float64-transfer
torch.nn.Parameter(torch.from_numpy(np.zeros(3)).float())
torch.asarray(np.zeros(3), device=device) # -> float64-transfer
x.cdouble() # -> float64",
    );
    check_for(Target::Cpu, "train.py", "import torch\ntorch.set_default_device(0) # -> device-index");
    assert_eq!(
        notes("a.py", "import torch\ntorch.hub.load_state_dict_from_url(url)"),
        ["2 load-without-location"]
    );
}

#[test]
fn a_library_with_devices_of_its_own_is_kept_from_torch_s() {
    let own = "from warp import grid\ndevice = 'mps'\ngrid(device=device)";
    crate::patches::check(false, &[(own, own)]);
    let before = "import xgboost\ndevice = 'cuda'\nxgboost.XGBClassifier(device=device)";
    let folder = crate::project(&[("train.py", &format!("import torch\n{before}"))]);
    crate::patches::apply(folder.path(), false);
    let after = std::fs::read_to_string(folder.path().join("train.py")).unwrap();
    assert!(after.ends_with("XGBClassifier(device=portproof_device.cuda_or_cpu(device))"), "{after}");
    crate::check(&format!("import torch\n{} # -> cuda-feature", before.replace("'cuda'", "'mps'")));
}

#[test]
fn some_libraries_take_cuda_unless_told_otherwise() {
    crate::check(
        "from ultralytics import YOLO
from detectron2.config import get_cfg
from mmdet.apis import init_detector
YOLO(name).train(device=0) # -> trainer-device
YOLO(name).val(device='0,1') # -> trainer-device
YOLO(name).predict(device=0 if torch.cuda.is_available() else 'mps')
get_cfg() # -> trainer-device
init_detector(config, weights) # -> trainer-device
init_detector(config, weights, device=chosen)
options['accelerator'] = 'ddp' # -> trainer-device
Trainer(**options)",
    );
    crate::check("from detectron2.config import get_cfg\ncfg = get_cfg()\ncfg.MODEL.DEVICE = chosen");
    let arguments = "from transformers import TrainingArguments
TrainingArguments(bf16=True) # -> trainer-device
TrainingArguments(bf16=True, use_cpu=True)";
    crate::check_for(portproof_model::Target::Cpu, "train.py", arguments);
}

#[test]
fn float64_may_enter_through_a_module() {
    crate::check(
        "import torch, numpy as np
from sklearn.utils.class_weight import compute_class_weight
scale = nn.Parameter(torch.tensor(np.log(1 / 0.07))) # -> float64-transfer
scale = nn.Parameter(torch.ones([]) * np.log(1 / 0.07))
nn.Embedding.from_pretrained(torch.from_numpy(np.zeros((2, 2)))) # -> float64-transfer
nn.Embedding.from_pretrained(torch.from_numpy(np.zeros((2, 2)))).float()
torch.tensor(compute_class_weight('balanced', y=y)).to(device) # -> float64-transfer",
    );
}
