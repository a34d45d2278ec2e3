//! What a patch leaves is judged as it was before, so patching again changes nothing.

use std::path::Path;

use portproof_model::Target;
use portproof_model::scan::Route;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::patches::apply;
use crate::project;

const MOVES: &[&str] = &[
    "x.cuda()",
    "x.cuda(0)",
    "x.to('cuda')",
    "x.to(torch.device('cuda:0'))",
    "x.to(0)",
    "x.type(torch.cuda.FloatTensor)",
    "torch.cuda.FloatTensor(x)",
    "torch.tensor(x, device='cuda')",
    "x.to(device)",
];
const PLACERS: &[&str] = &[
    "def place(x, device):\n    return MOVE",
    "def place(x, device='cuda'):\n    x = MOVE\n    torch.cuda.synchronize()\n    return x",
    "def place(x, device):\n    x = MOVE\n    torch.cuda.CUDAGraph()\n    return x",
    "def place(x, device):\n    if torch.cuda.is_available():\n        x = MOVE\n    return x",
    "def to_gpu(all, device):\n    return [MOVE for x in all]\ndef place(x, device):\n    return to_gpu(x, device)",
    "def move(all, device):\n    def one(x):\n        return MOVE\n    return map(one, all)\ndef place(x, device):\n    return move(x, device)",
    "def send(x, device):\n    return MOVE\ndef place(x, device):\n    return send(x, device)",
];
const CHOICES: &[&str] = &[
    "device = 'cuda' if torch.cuda.is_available() else 'cpu'",
    "if torch.cuda.is_available():\n    device = 'cuda:0'\nelse:\n    device = 'cpu'",
    "device = 'cuda:0'",
    "device = 'mps' if torch.backends.mps.is_available() else 'cuda'",
];
/// Each with what shows that it has come to mean any GPU.
const TESTS: &[(&str, &str)] = &[
    ("if torch.cuda.is_available():", "if portproof_device.is_available():\n    net ="),
    ("use_cuda = torch.cuda.is_available()\nif use_cuda:", "use_cuda = portproof_device."),
    ("args.cuda = not args.no_cuda and torch.cuda.is_available()\nif args.cuda:", "and portproof_device."),
    ("if x.is_cuda:", "portproof_device.holds(x)"),
    ("if str(device) == 'cuda:0':", "never"),
];
const OTHER_CALLS: &[&str] = &[
    "",
    "x = tools.place(x, device)",
    "if torch.cuda.is_available():\n    x = tools.place(x, device)",
    "if args.cuda:\n    x = tools.place(x, device)",
];

fn route_of_demo(folder: &Path) -> Route {
    portproof_scan::scan(folder, Target::Mps, Some("demo.py")).unwrap().route
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    /// `apply` makes the second pass.
    #[test]
    fn a_move_in_a_shared_function_is_never_left_behind_unsaid(
        (moving, placer, has_own_method) in (select(MOVES), select(PLACERS), any::<bool>()),
        (choice, (test, widened)) in (select(CHOICES), select(TESTS)),
        (in_demo, in_train) in (select(&OTHER_CALLS[..2]), select(OTHER_CALLS)),
    ) {
        let own = if has_own_method { "class Batch:\n    def cuda(self): ..." } else { "" };
        let tools = format!("import torch\n{}\n{own}\n", placer.replace("MOVE", moving));
        let demo = format!(
            "import torch, tools\n{choice}\nnet, x = Net(), x.to(device)\n{in_demo}\n{test}\n    net = tools.place(net, device)\nprint(net(x))\n"
        );
        let train = format!("import torch, tools\n{}\n{in_train}\nprint(x)\n", CHOICES[0]);
        let files = [("demo.py", demo.as_str()), ("tools.py", &tools), ("train.py", &train)];
        let (in_steps, at_once) = (project(&files), project(&files));
        let read = |folder: &Path| files.map(|(path, _)| std::fs::read_to_string(folder.join(path)).unwrap());
        for (folder, review) in [(in_steps.path(), false), (in_steps.path(), true), (at_once.path(), true)] {
            apply(folder, review);
            let [demo, ..] = read(folder);
            if !demo.contains(widened) {
                prop_assert_eq!(route_of_demo(folder), Route::PortableWithChanges);
                prop_assert!(!demo.contains(".best()"), "the data moves without the model");
            }
        }
        prop_assert_eq!(read(in_steps.path()), read(at_once.path()));
    }
}

#[test]
fn a_test_in_front_of_a_patched_function_is_still_widened() {
    let demo = "import torch, tools\nx = x.to('cuda' if torch.cuda.is_available() else 'cpu')\n\
                if torch.cuda.is_available():\n    tools.place(net)\nnet(x)";
    let tools = "def place(x):\n    return x.cuda()";
    let folder = project(&[
        ("demo.py", demo),
        ("tools.py", tools),
        ("train.py", "import torch, tools\ntools.place(x)"),
    ]);
    let places = |review| -> Vec<String> {
        let fixed = apply(folder.path(), review).patch.fixed;
        fixed.iter().map(|it| format!("{}:{} {}", it.path, it.line, it.code)).collect()
    };
    assert_eq!(places(false), ["tools.py:2 cuda-transfer"]);
    assert_eq!(places(true), ["demo.py:2 cpu-fallback", "demo.py:3 skipped-move"]);
    assert_eq!(route_of_demo(folder.path()), Route::Portable);
}

#[test]
fn a_second_pass_finds_nothing_behind_what_the_first_left() {
    let several = "if torch.cuda.is_available() and torch.cuda.device_count() > 1:\n    net.cuda()\n    args.n_gpus = 2";
    let unused =
        "def unused():\n    use_cuda = torch.cuda.is_available()\n    if use_cuda:\n        net.cuda()";
    let kernel = "device = 'cuda' if torch.cuda.is_available() else 'cpu'\nif args.use_cuda:\n    import scan_cuda\n    x.cuda()";
    for code in [several, unused, kernel] {
        let train = "import torch, parts\nif args.cuda:\n    model.cuda()\nprint(model)";
        let folder = project(&[("train.py", train), ("parts.py", &format!("import torch\n{code}\n"))]);
        apply(folder.path(), true);
        let parts = std::fs::read_to_string(folder.path().join("parts.py")).unwrap();
        assert_eq!(parts, format!("import torch\n{code}\n"));
        assert!(
            portproof_scan::draft_patch(folder.path(), Target::Mps, None, true).unwrap().changes.is_empty()
        );
    }
}

#[test]
fn a_default_device_behind_one_scripts_test_leaves_nothing_for_a_second_pass() {
    let train = "import torch, flow
device = 'cuda' if torch.cuda.is_available() else 'cpu'
if torch.cuda.is_available():
    flow.load(device)
run()";
    let others = [("flow.py", "def load(device='cuda'): ..."), ("demo.py", "import flow\nflow.load()")];
    let folder = crate::project(&[("train.py", train), others[0], others[1]]);
    assert_eq!(crate::patches::apply(folder.path(), false).patch.fixed.len(), 2);
}

#[test]
fn a_patched_constructor_is_not_narrowed_by_a_second_pass() {
    let code = "import torch\ntorch.set_default_tensor_type('torch.cuda.FloatTensor')\n\
                a = torch.Tensor(rows).to(device).float()\nb = torch.cuda.FloatTensor(rows).to(device).float()";
    let folder = project(&[("train.py", code)]);
    assert_eq!(apply(folder.path(), true).patch.fixed.len(), 3);
}

#[test]
fn a_move_behind_a_switch_that_is_fixed_anyway_holds_back_no_choice_of_device() {
    let found = crate::scan(&[
        (
            "tools.py",
            "def place(x):\n    return x.cuda()\ndef prepare(x, use_cuda):\n    if use_cuda:\n        return place(x)",
        ),
        ("train.py", "import torch, tools\ntools.place(x)"),
        (
            "demo.py",
            "import torch, tools\nnet.to('cuda' if torch.cuda.is_available() else 'cpu')\ntools.prepare(x, wanted)",
        ),
    ]);
    let fixes: Vec<_> = found.findings.iter().filter_map(|it| Some((it.path.as_str(), it.fix?))).collect();
    let safe = portproof_model::scan::FixSafety::Safe;
    assert_eq!(fixes, [("demo.py", safe), ("tools.py", safe)]);
}

#[test]
fn a_later_patch_above_the_helpers_import_gets_one_of_its_own() {
    let folder = project(&[("train.py", "chosen = 'cuda'\nimport torch\nrun(x.cuda(), chosen)\n")]);
    apply(folder.path(), false);
    apply(folder.path(), true);
    let code = std::fs::read_to_string(folder.path().join("train.py")).unwrap();
    assert!(code.starts_with("import portproof_device\nchosen = portproof_device.pick()\n"), "{code}");
}
