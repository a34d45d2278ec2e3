//! What torch 2.16 has removed.

use portproof_model::Target;

use crate::{alarms, check, scan, scan_for};

#[test]
fn torchscripts_functions_are_gone_and_its_annotations_are_not() {
    check(
        "import torch, portproof_device
from torch import jit
from torch.jit import script, Final  # -> removed-api
@torch.jit.script  # -> removed-api
def fused(x):
    return torch.jit.annotate(int, 1) if torch.jit.is_scripting() else x
@script
def other(x): ...
@torch.jit.ignore
def plain(x): ...
@portproof_device.script
def patched(x): ...
jit.trace(fused, x)  # -> removed-api
portproof_device.load_script(path)  # -> removed-api
if hasattr(torch.jit, 'freeze'):
    torch.jit.freeze(net)",
    );
}

#[test]
fn a_pin_that_can_be_kept_settles_it() {
    let is_alarm = |target, pin: &str, more: &str| {
        let script = format!("import torch\ntorch.jit.script(net)\n{more}");
        let found = scan_for(target, &[("requirements.txt", pin), ("train.py", &script)]);
        assert!(found.findings.iter().any(|it| it.code == "removed-api"));
        alarms(&found).contains(&"train.py:2 removed-api".to_owned())
    };
    for target in Target::ALL {
        for pin in ["torch==2.15.0", "torch>=2.5,<2.16", "torch==2.6.0+cu124"] {
            assert!(!is_alarm(target, pin, ""), "{pin}");
        }
        for pin in ["torch", "torch==2.16.0", "torch<3", "torch==1.7.1", "torch==2.8; extra == 'old'"] {
            assert!(is_alarm(target, pin, ""), "{pin}");
        }
    }
    assert!(is_alarm(Target::Xpu, "torch==2.1.0", ""));
    assert!(is_alarm(Target::Mps, "torch==2.8.0", "torch.nn.CTCLoss()"));
}

#[test]
fn code_behind_the_helpers_decorator_gets_no_fix() {
    let script =
        "import torch, portproof_device\n@portproof_device.script\ndef f(x):\n    return x.cuda()\nf(x)";
    let found = scan(&[("train.py", script)]);
    assert_eq!(found.findings[0].fix, Some(portproof_model::scan::FixSafety::Manual));
}
