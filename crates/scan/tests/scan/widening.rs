//! A patch moves all of a run to the target's GPU, or says what it left on the CPU.

use portproof_model::Target;
use portproof_model::scan::{Finding, FixSafety, Route};

use crate::patches::{apply, check};
use crate::{project, scan_folder};

const MOVE: &str = "model.cuda()";
const MOVED: &str = "model.to(pd.pick())";

fn unchanged(review: bool, codes: &[&str]) {
    check(review, &codes.iter().map(|&code| (code, code)).collect::<Vec<_>>());
}

fn listed(findings: &[Finding]) -> Vec<(u32, &str, Option<FixSafety>)> {
    findings.iter().map(|finding| (finding.line, finding.code.as_str(), finding.fix)).collect()
}

/// `MOVE` stands behind each of these.
const TESTS: &[(&str, &str)] = &[
    ("if torch.cuda.is_available():", "if pd.is_available():"),
    ("if torch.cuda.device_count() > 0:", "if pd.device_count() > 0:"),
    ("if not torch.cuda.is_available():\n    pass\nelse:", "if not pd.is_available():\n    pass\nelse:"),
    ("if args.cuda and torch.cuda.is_available():", "if args.cuda and pd.is_available():"),
    ("if x.is_cuda:", "if pd.holds(x):"),
    ("if next(net.parameters()).is_cuda:", "if pd.holds(next(net.parameters())):"),
    ("if device.type == 'cuda':", "if device.type == pd.gpu_kind():"),
    ("if device == torch.device('cuda'):", "if device == torch.device(pd.gpu_kind()):"),
    ("if args.device.startswith('cuda'):", "if args.device.startswith(pd.gpu_kind()):"),
    ("if 'cuda' in str(device):", "if pd.gpu_kind() in str(device):"),
    (
        "gpu = 0 if torch.cuda.is_available() else -1\nif gpu >= 0:",
        "gpu = 0 if pd.is_available() else -1\nif gpu >= 0:",
    ),
    ("if args.cuda:", "if args.cuda:"),
    ("if args.gpu is not None:", "if args.gpu is not None:"),
    ("if not args.no_cuda:", "if not args.no_cuda:"),
    ("cuda = torch.cuda.is_available()\nif cuda:", "cuda = pd.is_available()\nif cuda:"),
    (
        "cuda = True if torch.cuda.is_available() else False\nif cuda:",
        "cuda = True if pd.is_available() else False\nif cuda:",
    ),
    (
        "args.cuda = not args.no_cuda and torch.cuda.is_available()\nif args.cuda:",
        "args.cuda = not args.no_cuda and pd.is_available()\nif args.cuda:",
    ),
    (
        "if not torch.cuda.is_available():\n    args.cuda = False\nif args.cuda:",
        "if not pd.is_available():\n    args.cuda = False\nif args.cuda:",
    ),
    (
        "if opt.cuda and not torch.cuda.is_available():\n    raise Exception()\nif opt.cuda:",
        "if opt.cuda and not pd.is_available():\n    raise Exception()\nif opt.cuda:",
    ),
    (
        "p.add_argument('--use-gpu', default=torch.cuda.is_available())\nif args.use_gpu:",
        "p.add_argument('--use-gpu', default=pd.is_available())\nif args.use_gpu:",
    ),
    (
        "def use_cuda():\n    return torch.cuda.is_available()\nif use_cuda():",
        "def use_cuda():\n    return pd.is_available()\nif use_cuda():",
    ),
    (
        "assert not args.cuda or torch.cuda.is_available()\nif args.cuda:",
        "assert not args.cuda or pd.is_available()\nif args.cuda:",
    ),
    (
        "data.HP_gpu = torch.cuda.is_available()\nif self.gpu:",
        "data.HP_gpu = pd.is_available()\nif self.gpu:",
    ),
    ("if bool(torch.cuda.is_available()):", "if bool(pd.is_available()):"),
    ("if found := torch.cuda.is_available():", "if found := pd.is_available():"),
    ("cpu = not torch.cuda.is_available()\nif not cpu:", "cpu = not pd.is_available()\nif not cpu:"),
    (
        "args.cuda &= torch.cuda.is_available()\nif args.cuda:",
        "args.cuda &= pd.is_available()\nif args.cuda:",
    ),
    (
        "class C:\n    use_gpu = torch.cuda.is_available()\nif C.use_gpu:",
        "class C:\n    use_gpu = pd.is_available()\nif C.use_gpu:",
    ),
    (
        "cfg['gpu'] = torch.cuda.is_available()\nif cfg.get('gpu'):",
        "cfg['gpu'] = pd.is_available()\nif cfg.get('gpu'):",
    ),
    (
        "args.cuda = torch.cuda.is_available()\nif getattr(args, 'cuda', False):",
        "args.cuda = pd.is_available()\nif getattr(args, 'cuda', False):",
    ),
    (
        "gpu_ids = [0] if torch.cuda.is_available() else []\nif len(gpu_ids) > 0:",
        "gpu_ids = [0] if pd.is_available() else []\nif len(gpu_ids) > 0:",
    ),
    (
        "gpus = list(range(torch.cuda.device_count()))\nif gpus:",
        "gpus = list(range(pd.device_count()))\nif gpus:",
    ),
    (
        "n = torch.cuda.device_count()\nself.use_gpu = n > 0\nif self.use_gpu:",
        "n = pd.device_count()\nself.use_gpu = n > 0\nif self.use_gpu:",
    ),
    ("found = torch.cuda.is_available()\nif found:", "found = pd.is_available()\nif found:"),
    ("n_gpu = torch.cuda.device_count()\nif n_gpu >= 1:", "n_gpu = pd.device_count()\nif n_gpu >= 1:"),
    (
        "self.is_cuda = torch.cuda.is_available()\nif self.is_cuda:",
        "self.is_cuda = pd.is_available()\nif self.is_cuda:",
    ),
];

#[test]
fn a_test_in_front_of_a_move_comes_to_mean_any_gpu_after_review() {
    for (before, after) in TESTS {
        let (before, after) = (format!("{before}\n    {MOVE}"), format!("{after}\n    {MOVED}"));
        unchanged(false, &[&before]);
        check(true, &[(&before, &after)]);
    }
}

#[test]
fn what_stands_behind_the_same_switch_changes_with_it() {
    check(
        true,
        &[
            (
                "cuda = torch.cuda.is_available()\nif cuda:\n    torch.cuda.synchronize()\nx = x.cuda() if cuda else x",
                "cuda = pd.is_available()\nif cuda:\n    pd.synchronize()\nx = x.to(pd.pick()) if cuda else x",
            ),
            ("x.is_cuda and net.cuda()", "pd.holds(x) and net.to(pd.pick())"),
            (
                "def f(x):\n    if not torch.cuda.is_available():\n        return x\n    return x.cuda()\nf(1)",
                "def f(x):\n    if not pd.is_available():\n        return x\n    return x.to(pd.pick())\nf(1)",
            ),
        ],
    );
}

#[test]
fn tests_that_lead_to_no_move_stay_as_they_are() {
    check(
        true,
        &[(
            "pin = torch.cuda.is_available()\nif torch.cuda.is_available():\n    warn()\nif args.cuda:\n    model.cuda()",
            "pin = torch.cuda.is_available()\nif torch.cuda.is_available():\n    warn()\nif args.cuda:\n    model.to(pd.pick())",
        )],
    );
    unchanged(
        true,
        &[
            "cuda = torch.cuda.is_available()\nif cuda:\n    torch.cuda.synchronize()",
            "if torch.cuda.device_count() > 1:\n    model.cuda(1)",
            "several = torch.cuda.device_count() > 1\nif several:\n    model.cuda(1)",
            "found = torch.cuda.is_available()\nif found:\n    model.cuda()\nif found:\n    torch.cuda.CUDAGraph()",
            "if torch.cuda.is_available() and torch.cuda.get_device_capability()[0] > 7:\n    model.cuda()",
            "if args.cuda:\n    x = x.cuda()\nelse:\n    x = x.to('mps')",
            "if x.is_cuda:\n    import flash_attn\n    y = flash_attn.run(x, torch.empty(2, device='cuda'))",
        ],
    );
}

#[test]
fn asking_for_the_cpu_still_gives_the_cpu() {
    check(
        true,
        &[
            (
                "use_cuda = not args.no_cuda and torch.cuda.is_available()\nd = torch.device('cuda' if use_cuda else 'cpu')",
                "use_cuda = not args.no_cuda and pd.is_available()\nd = torch.device(pd.pick() if use_cuda else 'cpu')",
            ),
            (
                "if args.gpu >= 0:\n    device = f'cuda:{args.gpu}'\nelse:\n    device = 'cpu'",
                "if args.gpu >= 0:\n    device = pd.pick(f'cuda:{args.gpu}')\nelse:\n    device = 'cpu'",
            ),
            ("dv = 'cuda' if x.is_cuda else 'cpu'", "dv = pd.pick() if pd.holds(x) else 'cpu'"),
        ],
    );
    unchanged(true, &["device = 'cuda' if torch.cuda.device_count() > 1 else 'cpu'"]);
}

#[test]
fn a_plain_choice_of_device_is_safe_unless_a_move_would_stay_behind() {
    let choice = "if torch.cuda.is_available():\n    device = 'cuda'\nelse:\n    device = 'cpu'";
    let folder = project(&[("train.py", &format!("import torch\n{choice}\nrun(device)"))]);
    assert_eq!(
        listed(&apply(folder.path(), false).patch.fixed),
        [(2, "cpu-fallback", Some(FixSafety::Safe))]
    );
    assert_eq!(scan_folder(&folder).route, Route::Portable);

    unchanged(false, &[&format!("{choice}\nif torch.cuda.is_available():\n    {MOVE}")]);
    let own_test = "def on_nvidia():\n    return torch.cuda.is_available()\nif on_nvidia():";
    unchanged(true, &[&format!("{choice}\n{own_test}\n    {MOVE}")]);
}

#[test]
fn a_patch_that_leaves_the_model_behind_is_not_called_portable() {
    let script =
        "import torch\nif torch.cuda.is_available():\n    model.cuda()\nmodel(x.cuda(), torch.load(p))\n";
    let folder = project(&[("train.py", script)]);
    let left = apply(folder.path(), false).patch.left;
    let review = Some(FixSafety::NeedsReview);
    assert_eq!(listed(&left), [(2, "cuda-test", review), (3, "cuda-transfer", review)]);
    let scan = scan_folder(&folder);
    assert_eq!(scan.route, Route::PortableWithChanges);
    assert_eq!(scan.findings[scan.deciding[0] as usize].source, "model.cuda()");

    apply(folder.path(), true);
    assert_eq!(scan_folder(&folder).route, Route::Portable);
}

#[test]
fn a_line_without_a_fix_holds_back_every_script_that_shares_the_switch() {
    let setup = "import torch\nuse_cuda = torch.cuda.is_available()\n";
    let script = |line| {
        format!("import torch\nfrom common import use_cuda\nif use_cuda:\n    model.cuda()\n{line}\nrun()")
    };
    let alone = "import torch\nif torch.cuda.is_available():\n    model.cuda()\nrun()";
    let timed =
        script("    graph = torch.cuda.CUDAGraph()\ndevice = 'cuda' if torch.cuda.is_available() else 'cpu'");
    let folder = project(&[
        ("common.py", setup),
        ("train.py", &timed),
        ("sample.py", &script("")),
        ("alone.py", alone),
    ]);
    let patch = apply(folder.path(), true).patch;
    let changed: Vec<&str> = patch.files.iter().map(|file| file.path.as_str()).collect();
    assert_eq!(changed, ["alone.py", "portproof_device.py"]);
    let manual = Some(FixSafety::Manual);
    assert_eq!(listed(&patch.left), [(5, "cuda-graph", manual), (6, "cpu-fallback", manual)]);
}

#[test]
fn a_trainer_answers_neither_for_moves_that_it_does_not_make_nor_for_its_namesake() {
    let route = |import: &str, rest: &str| {
        crate::scan(&[("train.py", &format!("import torch\n{import}\nTrainer().fit()\n{rest}"))]).route
    };
    let (own, lightning) = ("from engine import Trainer", "from lightning import Trainer");
    for rest in
        ["if x.is_cuda:\n    mask = mask.cuda()", "run('cuda' if torch.cuda.is_available() else 'cpu')"]
    {
        assert_eq!([route(own, rest), route(lightning, rest)], [Route::PortableWithChanges; 2], "{rest}");
    }
    let several = "if args.distributed:\n    model.cuda(rank)";
    assert_eq!(
        [route(own, several), route(lightning, several)],
        [Route::PortableWithChanges, Route::Portable]
    );
}

#[test]
fn a_move_that_suits_any_device_holds_back_the_choice_of_device_too() {
    let choice = "device = 'cuda' if torch.cuda.is_available() else 'cpu'";
    for (before, after) in [
        (
            "if torch.cuda.is_available():\n    x = x.to(device)",
            "if pd.is_available():\n    x = x.to(device)",
        ),
        (
            "if device == 'cuda':\n    move_to(batch, device)",
            "if device == pd.gpu_kind():\n    move_to(batch, device)",
        ),
        (
            "y = y.cpu().numpy() if y.is_cuda else y.numpy()",
            "y = y.cpu().numpy() if pd.holds(y) else y.numpy()",
        ),
        (
            "torch.load(p, map_location=device if torch.cuda.is_available() else 'cpu')",
            "torch.load(p, map_location=pd.translate(device) if pd.is_available() else 'cpu')",
        ),
    ] {
        let before = format!("{choice}\n{before}");
        unchanged(false, &[&before]);
        check(true, &[(&before, &format!("device = pd.best()\n{after}"))]);
    }
    for harmless in [
        "if device == 'cuda':\n    x = x.pin_memory().to(device)\nelse:\n    x = x.to(device)",
        "if args.cuda:\n    x = x.to(device)",
        "if device == 'cuda':\n    print(torch.cuda.get_device_properties(device))",
    ] {
        check(false, &[(&format!("{choice}\n{harmless}"), &format!("device = pd.best()\n{harmless}"))]);
    }
}

#[test]
fn a_fallback_is_found_however_the_gpu_is_named() {
    for (before, after) in [
        (
            "d = torch.device(args.device if torch.cuda.is_available() else 'cpu')",
            "d = torch.device(pd.translate(args.device) if pd.is_available() else 'cpu')",
        ),
        (
            "if not torch.cuda.is_available():\n    args.device = 'cpu'",
            "if not pd.is_available():\n    args.device = 'cpu'",
        ),
        (
            "if not torch.cuda.is_available():\n    args.cpu = True",
            "if not pd.is_available():\n    args.cpu = True",
        ),
        (
            "if torch.cuda.is_available():\n    self.device = torch.cuda.current_device()",
            "if pd.is_available():\n    self.device = pd.current_device()",
        ),
    ] {
        let folder = project(&[("train.py", &format!("import torch\n{before}\nrun()"))]);
        assert_eq!(crate::alarms(&scan_folder(&folder)), ["train.py:2 cpu-fallback"]);
        check(true, &[(before, after)]);
        apply(folder.path(), true);
        assert_eq!(scan_folder(&folder).route, Route::Portable);
    }
    crate::check("import torch\nprint(torch.cuda.get_device_name() if torch.cuda.is_available() else 'cpu')");
}

#[test]
fn what_cannot_be_widened_is_left_to_do_by_hand() {
    for (code, rule) in [
        ("if device == 'cuda:0':\n    x = x.cuda()", "cuda-transfer"),
        ("if torch.version.cuda is not None:\n    x = x.cuda()", "cuda-transfer"),
        ("if torch.backends.cudnn.is_available():\n    x = x.cuda()", "cuda-transfer"),
        ("if x.is_cuda:\n    self.types = torch.cuda", "cuda-tensor-type"),
        ("try:\n    x = x.cuda()\nexcept Exception:\n    pass", "cuda-transfer"),
    ] {
        let folder = project(&[("train.py", &format!("import torch\n{code}\nrun()"))]);
        let patch = apply(folder.path(), true).patch;
        let left: Vec<_> = patch.left.iter().map(|it| (it.line, it.code.as_str())).collect();
        assert_eq!((left, patch.files.len()), (vec![(3, rule)], 0));
    }
}

#[test]
fn a_model_that_is_loaded_by_name_follows_too() {
    let model = "def forward(x, mask):\n    return x * (mask.cuda() if x.is_cuda else mask)\n";
    let folder = project(&[("train.py", "import torch\nrun(x.cuda())"), ("models/net.py", model)]);
    let patch = apply(folder.path(), true).patch;
    assert!(patch.files[0].diff.contains("if portproof_device.holds(x) else"), "{}", patch.files[0].diff);
}

#[test]
fn a_demand_for_cuda_comes_to_mean_any_gpu_but_not_before_a_kernel() {
    check(
        true,
        &[
            ("assert torch.cuda.is_available(), 'no GPU'", "assert pd.is_available(), 'no GPU'"),
            ("if not torch.cuda.is_available():\n    exit(1)", "if not pd.is_available():\n    exit(1)"),
        ],
    );
    unchanged(true, &["assert x.is_cuda", "assert torch.cuda.device_count() > 1"]);
}

#[test]
fn a_named_tensor_type_is_replaced_if_every_use_can_follow() {
    let named = "cuda = torch.cuda.is_available()\nT = torch.cuda.FloatTensor if cuda else torch.FloatTensor";
    let replaced =
        "cuda = pd.is_available()\nT = pd.tensor_type(\"FloatTensor\") if cuda else torch.FloatTensor";
    check(
        true,
        &[(
            &format!("{named}\ndef f(T):\n    return y.type(T)\nrun(T(2, 3), x.type(T))"),
            &format!("{replaced}\ndef f(T):\n    return y.type(T)\nrun(T(2, 3), pd.cast(x, T))"),
        )],
    );
    for used in ["run(isinstance(x, T))", "run(T.dtype)", "run(torch.ones(2, dtype=T))"] {
        unchanged(true, &[&format!("{named}\n{used}")]);
    }
    // Where it is handed on, it can be replaced only if nothing casts by a variable.
    for (kept, used) in [("T =", "run(T)"), ("T =", "only_a_module = True"), ("self.T =", "run(self.T(1))")] {
        let (named, replaced) = (named.replace("T =", kept), replaced.replace("T =", kept));
        let used = format!("{used}\ndef run(t):\n    return t(1).type(torch.long).type(x.dtype)");
        check(true, &[(&format!("{named}\n{used}"), &format!("{replaced}\n{used}"))]);
        for cast in ["x.type(t)", "x.type(self.dtype)", "isinstance(x, self.Tensor)"] {
            unchanged(true, &[&format!("{named}\n{used} + {cast}")]);
        }
    }
}

#[test]
fn nothing_is_widened_for_a_target_without_a_gpu_of_another_kind() {
    let folder = project(&[("a.py", "import torch\nif torch.cuda.is_available():\n    model.cuda()")]);
    for target in [Target::Cpu, Target::Rocm] {
        let patch = portproof_scan::draft_patch(folder.path(), target, None, true).unwrap().patch;
        assert_eq!((patch.files.len(), patch.left.len()), (0, 0));
    }
}

#[test]
fn a_test_is_not_widened_into_a_refusal() {
    let train = "import torch
if not torch.cuda.is_available():
    print('slow')
elif args.distributed:
    net = torch.nn.parallel.DistributedDataParallel(net.cuda())
else:
    net.cuda()
    raise NotImplementedError()
run()";
    let folder = crate::project(&[("train.py", train)]);
    assert_eq!(crate::patches::apply(folder.path(), true).patch.files, []);
}

#[test]
fn a_variable_that_is_widened_leaves_no_name_of_cuda_behind_it() {
    let around =
        |probe, choice, net| format!("gpu = {probe}.is_available()\n{choice}\nif gpu:\n    net.{net}\nrun()");
    for (before, after) in [
        ("device = f'cuda:{n}' if gpu else 'cpu'", "device = pd.pick(f'cuda:{n}') if gpu else pd.best()"),
        ("device = ['cpu', 'cuda'][gpu]", "device = [pd.best(), pd.pick('cuda')][gpu]"),
        (
            "if gpu:\n    device = 'cuda:1'\nelse:\n    device = 'cpu'",
            "if gpu:\n    device = pd.pick('cuda:1')\nelse:\n    device = pd.best()",
        ),
    ] {
        crate::patches::check(
            true,
            &[(&around("torch.cuda", before, "cuda()"), &around("pd", after, "to(pd.pick())"))],
        );
    }
}

#[test]
fn a_loop_over_the_gpus_sets_no_switch() {
    let rest = "for i in range(torch.cuda.device_count()):\n    torch.cuda.get_device_properties(i)\nspread(range(torch.cuda.device_count()))";
    let (before, after) = ("if args.cuda:\n    net.cuda()", "if args.cuda:\n    net.to(pd.pick())");
    crate::patches::check(true, &[(&format!("{before}\n{rest}"), &format!("{after}\n{rest}"))]);
}

#[test]
fn a_loop_over_a_widened_count_is_patched_with_it() {
    let code = "args.n_gpu = torch.cuda.device_count()\nif args.n_gpu > 0:\n    net.cuda()\n\
                for i in range(args.n_gpu):\n    torch.cuda.synchronize(i)";
    let patched = "args.n_gpu = pd.device_count()\nif args.n_gpu > 0:\n    net.to(pd.pick())\n\
                   for i in range(args.n_gpu):\n    pd.synchronize(i)";
    check(true, &[(code, patched)]);
    unchanged(true, &[&code.replace("synchronize", "get_device_properties")]);
}

#[test]
fn a_widened_test_leaves_no_cuda_device_behind_it() {
    let code = "if torch.cuda.is_available():\n    dev = torch.device('cuda')\n    opt.cuda = True\n\
                else:\n    dev = torch.device('cpu')\n    opt.cuda = False\nif opt.cuda:\n    model.cuda()";
    let patched = "if pd.is_available():\n    dev = torch.device(pd.pick('cuda'))\n    opt.cuda = True\n\
                   else:\n    dev = torch.device(pd.best())\n    opt.cuda = False\nif opt.cuda:\n    model.to(pd.pick())";
    check(true, &[(code, patched)]);
    crate::check(
        "import torch, portproof_device\nif portproof_device.is_available():\n    dev = torch.device('cuda')  # -> cuda-device\n\
         else:\n    dev = torch.device(portproof_device.best())",
    );
}

#[test]
fn moves_in_a_module_that_an_options_default_loads_are_patched_with_the_rest() {
    let folder = project(&[
        (
            "train.py",
            "import importlib, torch\np.add_argument('--model', default='net')\nimportlib.import_module(args.model).loss(x.cuda())",
        ),
        ("net.py", "def loss(x):\n    if x.is_cuda:\n        eye = eye.cuda()"),
    ]);
    let scan = scan_folder(&folder);
    let moves = scan.findings.iter().filter(|it| it.path == "net.py" && it.code == "cuda-transfer");
    assert_eq!(moves.map(|it| it.fix).collect::<Vec<_>>(), [Some(FixSafety::NeedsReview)]);
}

#[test]
fn a_guarded_move_to_the_first_gpu_is_a_move() {
    crate::patches::check(
        true,
        &[("if torch.cuda.is_available():\n    x.to(0)", "if pd.is_available():\n    x.to(pd.pick(0))")],
    );
}

#[test]
fn a_test_for_a_process_group_holds_back_no_move() {
    let script = "import torch
def is_shared():
    return torch.distributed.is_initialized()
def add_up():
    if is_shared():
        return torch.tensor([1.], dtype=torch.float64, device='cuda')
if torch.cuda.is_available():
    net.cuda()
add_up()";
    let found = crate::scan(&[("train.py", script)]).findings;
    let fixes: Vec<_> = found.iter().filter_map(|it| Some((it.line, it.fix?))).collect();
    let review = portproof_model::scan::FixSafety::NeedsReview;
    assert_eq!(fixes, [(7, review), (8, review)]);
}

#[test]
fn a_test_of_a_names_start_sets_a_switch_only_if_its_answer_is_kept() {
    let is_widened = |line: &str| {
        let found =
            crate::scan(&[("train.py", &format!("import torch\n{line}\nif args.use_cuda:\n    net.cuda()"))]);
        found.findings.iter().any(|it| it.line == 2 && it.fix.is_some())
    };
    assert!(is_widened("args.use_cuda = args.device.startswith('cuda')"));
    assert!(!is_widened("if str(node).startswith('cuda'): note(node)"));
}

#[test]
fn a_function_behind_a_test_counts_only_if_it_leaves_something_on_the_device() {
    let is_held_back = |body: &str, otherwise: &str| {
        let train = format!(
            "import torch\ndef step(net, x):\n    {body}\ndevice = 'cuda' if torch.cuda.is_available() else 'cpu'\n\
             if torch.cuda.is_available():\n    step(net, x)\n{otherwise}\nrun(device)"
        );
        apply(project(&[("train.py", &train)]).path(), false).patch.fixed.is_empty()
    };
    for body in ["net.to(device)", "net.head = net.head.to(args.device)", "return x.to(device)"] {
        assert!(is_held_back(body, ""), "{body}");
    }
    for body in ["return x.to(net.device)", "return net(x.to(device))", "return x.to(dtype)"] {
        assert!(!is_held_back(body, ""), "{body}");
    }
    assert!(!is_held_back("net.to(device)", "else:\n    step(net, x)"));
}

#[test]
fn a_test_in_front_of_the_only_model_is_a_demand() {
    let code =
        |test: &str, moved: &str| format!("if {test}.is_available():\n    net = Net().{moved}\nnet(x)");
    check(true, &[(&code("torch.cuda", "cuda()"), &code("pd", "to(pd.pick())"))]);
    let folder = project(&[("train.py", &format!("import torch\n{}", code("torch.cuda", "cuda()")))]);
    apply(folder.path(), false);
    assert_eq!(crate::alarms(&scan_folder(&folder)), ["train.py:3 cuda-demanded"]);
}
