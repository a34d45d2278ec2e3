//! Operators that MPS lacks.

use portproof_model::Target;
use portproof_model::scan::Route;

use crate::{alarms, check, scan, scan_for};

#[test]
fn what_every_release_lacks_blocks_on_the_device() {
    check(
        "import torch, torch.nn.functional as F
from torch import nn
pool = nn.AdaptiveMaxPool3d(1)  # -> missing-operator
gaps = F.pdist(x)  # -> missing-operator
label = votes.mode(dim=1)  # -> missing-operator
label = votes.mode(0).values  # -> missing-operator
memory = nn.LSTM(8, 8, proj_size=4)  # -> missing-operator
memory = nn.LSTM(8, 8, proj_size=0), nn.LSTM(8, 8)
label = torch.mode(votes.cpu()), votes.cpu().mode(0), F.pdist(torch.from_numpy(x)), F.pdist(x).numpy()
latent = posterior.mode(), table.mode(axis=1)
activations = {'relu': nn.ReLU(), 'rrelu': nn.RReLU()}
if name == 'rrelu':
    activation = nn.RReLU()
class Data:
    def __getitem__(self, i):
        return torch.mode(self.votes[i])",
    );
    let script = [("train.py", "import torch\ntorch.pdist(x)")];
    assert_eq!(scan(&script).route, Route::PortableWithChanges);
    for target in [Target::Rocm, Target::Xpu, Target::Cpu] {
        assert_eq!(scan_for(target, &script).route, Route::Portable);
    }
}

#[test]
fn the_fallback_counts_only_before_torch_is_imported() {
    let switch = "os.environ['PYTORCH_ENABLE_MPS_FALLBACK'] = '1'";
    let count = |start: String, call: &str| alarms(&scan(&[("train.py", &format!("{start}\n{call}"))])).len();
    assert_eq!(count(format!("import os\n{switch}\nimport torch"), "torch.pdist(x)"), 0);
    assert_eq!(count(format!("import os, torch\n{switch}"), "torch.pdist(x)"), 1);
    assert_eq!(count(format!("import os\n{switch}\nimport torch"), "torch.nn.LSTM(8, 8, proj_size=4)"), 1);
}

#[test]
fn what_a_newer_release_has_counts_against_the_pin() {
    let found = |pin: &str, code: &str| {
        let script = format!("import torch, torch.nn.functional as F\n{code}");
        scan(&[("requirements.txt", pin), ("train.py", &script)])
    };
    let is_too_old = |pin: &str, code: &str| match &alarms(&found(pin, code))[..] {
        [] => false,
        all => {
            assert_eq!(all, ["requirements.txt:1 old-torch"]);
            true
        }
    };
    let layer = |name: &str, rest: &str| {
        format!(
            "class {name}:\n    def forward(self, x):\n        F.grid_sample(x, grid)\n{name}()(x)\n{rest}"
        )
    };
    let pooling = "torch.nn.MaxPool3d(2)";
    for pin in ["torch==2.8.0", "torch<2.9", "torch>=2.0,<=2.4", "torch~=2.1.0", "torch==1.13.1"] {
        assert!(is_too_old(pin, pooling), "{pin}");
    }
    for pin in ["torch==2.9.0", "torch>=2.0", "torch", "torch~=2.1", "torch<3", "torchvision==0.15.2"] {
        assert!(!is_too_old(pin, pooling), "{pin}");
    }
    for (code, counts) in [
        ("print(torch.ones(1))", false),
        ("F.grid_sample(x, grid)\nloss.backward()", false),
        (&layer("Warp", ""), false),
        (&layer("Warp", "loss.backward()"), true),
        (&layer("ShiftAug", "loss.backward()"), false),
        ("@torch.no_grad()\ndef match(a, b):\n    torch.cdist(a, b)\nmatch(a, b)\nloss.backward()", false),
        ("F.adaptive_avg_pool3d(x, 1), torch.nn.AdaptiveAvgPool3d((1, 1, 1))", false),
        ("torch.nn.AdaptiveAvgPool3d((None, 1, 1))", true),
        ("if dimensions == 3:\n    torch.nn.AvgPool3d(2)", false),
        ("if x.is_cuda:\n    torch.linalg.eigh(x)", false),
    ] {
        assert_eq!(is_too_old("torch==2.4.1", code), counts, "{code}");
    }
    let both = found("torch==2.4.1", "torch.nn.MaxPool3d(2)\ntorch.nn.CTCLoss()");
    let reason = &both.findings[0].reason;
    assert!(
        reason.starts_with("MPS has `CTCLoss` only since torch 2.14. It is used at train.py:3."),
        "{reason}"
    );
}

#[test]
fn flex_attention_trains_neither_on_mps_nor_on_the_cpu() {
    use portproof_model::Target;
    let script = |mark, last| {
        format!(
            "from torch.nn.attention.flex_attention import flex_attention\ny = flex_attention(q, k, v){mark}\n{last}"
        )
    };
    for (target, mark) in [
        (Target::Mps, "  # -> cuda-api"),
        (Target::Cpu, "  # -> cuda-api"),
        (Target::Xpu, ""),
        (Target::Rocm, ""),
    ] {
        crate::check_for(target, "train.py", &script(mark, "loss(y).backward()"));
        crate::check_for(target, "train.py", &script("", "print(y)"));
    }
}
