//! Code that knows no device but CUDA and the CPU, without moving anything itself.

use portproof_model::scan::Route;

use crate::patches::{self, apply};
use crate::{alarms, check, project, scan_folder};

#[test]
fn a_number_cannot_be_read_from_every_name() {
    check(
        "args.device.split(':')[1]  # -> device-number
int(str(device).split(':')[-1])  # -> device-number
int(device[-1])  # -> device-number
int(device[5:])  # -> device-number
kind, index = device.split(':')  # -> device-number
kind, *index = device.split(':')
device.split(':')[0]
device.split(':')[-1]
int(address.split(':')[1])
if 'cuda' in device:
    device.split(':')[1]",
    );
    check("index = int(device.split(':')[1]) if ':' in device else 0");
}

#[test]
fn a_match_needs_a_case_for_the_target() {
    let cases = "\n    case 'cuda':\n        n = 1\n    case 'cpu':\n        n = 0\n";
    check(&format!("match device.type:  # -> device-list{cases}"));
    check(&format!("match device.type:  # -> device-list{cases}    case _:\n        raise ValueError()"));
    check(&format!("match device.type:{cases}    case _:\n        n = 2"));
    check(
        "if device == 'cpu':  # -> device-list\n    a()\nelif device == 'cuda':\n    b()\nelse:\n    raise ValueError()",
    );
    check(&format!("match device.type:{cases}    case 'xpu' | 'mps':\n        n = 2"));
}

#[test]
fn a_literal_restricts_only_where_it_is_checked() {
    let settings = "class Settings:\n    device: Literal['cuda', 'cpu']";
    check(&format!("import tyro\n{settings}  # -> device-list"));
    check("import tyro\ndef main(device: Optional[Literal['cuda', 'cpu']]): ...  # -> device-list");
    check("import tyro\ndef main(device: Literal['cuda', 'mps', 'cpu']): ...");
    check(settings);
}

#[test]
fn a_device_that_is_looked_up_falls_back_too() {
    check(
        "a = ['cpu', 'cuda'][torch.cuda.is_available()]  # -> cpu-fallback
b = ('cuda', 'cpu')[not use_cuda]  # -> cpu-fallback
c = ['cpu', 'cuda'][index]
d = ['cpu', 'cuda'][int(torch.cuda.is_available())]  # -> cpu-fallback",
    );
    patches::check(
        false,
        &[(
            "d = ['cpu', 'cuda'][torch.cuda.is_available()]",
            "d = [pd.best(), 'cuda'][torch.cuda.is_available()]",
        )],
    );
}

#[test]
fn a_test_that_is_handed_to_another_file_is_widened() {
    let starts = [
        ("Net(accelerated=torch.cuda.is_available())", "accelerated"),
        ("Net(torch.cuda.is_available())", "accelerated"),
        ("Net(torch.cuda.is_available())", "use_cuda"),
        ("found = torch.cuda.is_available()\nNet(use_cuda=found)", "use_cuda"),
        ("use_cuda = torch.cuda.is_available()\nNet(on_device=use_cuda)", "on_device"),
    ];
    for ((start, flag), uses) in starts
        .into_iter()
        .flat_map(|it| [(it, "if FLAG: w.cuda()"), (it, "self.device = 'cuda' if FLAG else 'cpu'")])
    {
        let net = format!("class Net:\n    def __init__(self, FLAG):\n        {uses}").replace("FLAG", flag);
        let train = format!("import torch\nfrom net import Net\n{start}.run()");
        let folder = project(&[("net.py", &net), ("train.py", &train)]);
        apply(folder.path(), false);
        assert_eq!(scan_folder(&folder).route, Route::PortableWithChanges, "{start} {uses}");
        apply(folder.path(), true);
        let patched = std::fs::read_to_string(folder.path().join("train.py")).unwrap();
        assert!(patched.contains("portproof_device.is_available()"), "{patched}");
        assert_eq!(alarms(&scan_folder(&folder)), [""; 0]);
    }
    check("Loader(pin_memory=torch.cuda.is_available())\nif shuffle:\n    x.to(device)");
}

#[test]
fn the_choices_of_an_option_are_not_rewritten() {
    let code = "import torch\nparser.add_argument('--device', choices=['cpu', 'cuda:0', 'cuda:1'])";
    check(&format!("{code}  # -> device-list"));
    check(&format!("{}  # -> cuda-device", code.replace("'cpu', ", "")));
}

#[test]
fn a_device_under_the_key_cuda() {
    crate::check_for(portproof_model::Target::Mps, "run.yml", "cuda: cuda:0 # -> cuda-device");
}

#[test]
fn allowing_for_a_device_is_not_choosing_it() {
    check(
        "device = 'cuda' if torch.cuda.is_available() else 'cpu'  # -> cpu-fallback\nif 'mps' in device:\n    wait()",
    );
}

#[test]
fn a_compilers_target_is_not_given_torchs_device() {
    let found =
        crate::scan(&[("main.py", "import torch, tvm\ntarget = 'cuda'\ntvm.relay.build(net, target)")]);
    assert_eq!(found.findings[0].fix, Some(portproof_model::scan::FixSafety::Manual));
}

#[test]
fn code_for_cuda_and_the_cpu_alone_skips_other_devices() {
    crate::check(
        "import torch, portproof_device
if device == 'cuda':  # -> device-list
    time_on_gpu()
elif device == 'cpu':
    time_on_cpu()
if device == 'cuda':
    time_on_gpu()
else:
    time_on_cpu()
seed(42 + device.index)  # -> device-number
print('on %s' % device.index)
if x.type() == 'torch.cuda.FloatTensor':  # -> cuda-tensor-type
    noise = noise.to(portproof_device.pick())
if isinstance(x, torch.cuda.FloatTensor):  # -> cuda-tensor-type
    x = x.cpu()",
    );
}
