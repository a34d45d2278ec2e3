//! A kernel whose import is allowed to fail, and the ways by which it is run all the same.

use crate::{Files, needs_cuda_with};

const ATTEMPT: &str = "try:\n    from flash_attn import fast, other\n    HAS_FAST = True\nexcept ImportError as error:\n    HAS_FAST = False\n";
const TRAIN: &str = "import torch\nfrom net import Net\nif __name__ == '__main__':\n    Net()(x)";

/// `handler` follows the flag in the `except`, and `body` is the class's.
fn needs(handler: &str, body: &str) -> bool {
    let net =
        format!("import torch\nfrom torch import nn\n{ATTEMPT}{handler}\nclass Net(nn.Module):\n{body}");
    needs_cuda_with(&[], &[("net.py", &net), ("train.py", TRAIN)])
}

fn forward(lines: &str) -> String {
    lines.lines().fold("    def forward(self, x):\n".to_owned(), |code, line| code + "        " + line + "\n")
}

#[test]
fn a_stand_in_is_no_fallback() {
    let call = forward("return fast(x)");
    for idle in [
        "    fast, other = None, None",
        "    fast, other = None",
        "    fast, HAS_FAST = None, False",
        "    fast, other = [nn.Module] * 2",
        "    fast = False",
        "    fast = nn.Identity",
        "    fast = error",
        "    fast = lambda x: None",
        "    def fast(x):\n        'Stub.'\n        raise ImportError",
        "    def fast(x):\n        pass",
        "    class fast: pass",
        "fast = fast if HAS_FAST else None",
    ] {
        assert!(needs(idle, &call), "{idle}");
    }
    for real in
        ["    fast, other = torch.relu, None", "    fast = lambda x: x", "    def fast(x):\n        return x"]
    {
        assert!(!needs(real, &call), "{real}");
    }
}

#[test]
fn a_second_name_for_the_kernel() {
    let call = forward("return run(x)");
    assert!(needs("if HAS_FAST:\n    run = fast\nelse:\n    run = None", &call));
    assert!(!needs("if HAS_FAST:\n    run = fast\nelse:\n    run = torch.relu", &call));
    let made = "    def __init__(self):\n        if HAS_FAST:\n            self.mixer = fast(8)\n";
    assert!(needs("", &(made.to_owned() + &forward("return self.mixer(x)"))));
    assert!(!needs("", &(made.to_owned() + &forward("return self.mixer(x) if HAS_FAST else x"))));
    assert!(!needs("", &(made.to_owned() + &forward("if self.plain:\n    return x\nreturn self.mixer(x)"))));
}

#[test]
fn a_guard_with_no_other_way() {
    for lines in [
        "assert HAS_FAST",
        "if not HAS_FAST:\n    sys.exit(1)",
        "try:\n    import tinycudann\n    y = tinycudann.run(x)\nexcept ImportError:\n    print('install it')\nreturn y",
        "try:\n    import trimesh\nexcept ImportError:\n    return empty(x)\nreturn fast(x)",
        "run = fast\nif run is not None:\n    print('fast')\nx = x + 1\nx = x + 2\nreturn run(x)",
        "if fast is None or other is None:\n    raise ImportError",
        "if HAS_FAST:\n    y = fast(x)\nreturn y",
        "if HAS_FAST:\n    y = fast(x)\nelse:\n    print('install it')\nreturn y",
        "if HAS_FAST:\n    return fast(x)\nwords = 'install it'\nraise ImportError(words)",
        "if x.is_cuda == True:\n    y = fast(x)\nelif x.is_cuda == False:\n    raise NotImplementedError",
        "for i in range(3):\n    if i == 0:\n        x = x + 1\n    else:\n        x = fast(x)",
    ] {
        assert!(needs("", &forward(lines)), "{lines}");
    }
    for lines in [
        "assert HAS_FAST or self.plain",
        "if not SDP_IS_AVAILABLE:\n    assert HAS_FAST",
        "if self.fused and not HAS_FAST:\n    raise ImportError",
        "y = x\nif HAS_FAST:\n    y = fast(x)\nreturn y",
        "try:\n    import einops\n    import tinycudann\nexcept ImportError:\n    pass\nassert einops is not None",
        "if self.depth == 0:\n    x = x + 1\nelse:\n    x = fast(x)",
    ] {
        assert!(!needs("", &forward(lines)), "{lines}");
    }
}

#[test]
fn a_mention_or_an_attempt_with_another_way() {
    for lines in [
        "is_fast = all((fast, other))\nreturn x",
        "try:\n    try:\n        import scan_cuda\n    except ImportError:\n        import tinycudann\nexcept Exception:\n    print('slow')",
        "run = fast\nif run is None:\n    return x\nreturn run(x)",
        "try:\n    self.y = fast(x)\nexcept Exception:\n    self.y = torch.relu(x)",
        "try:\n    return fast(x)\nexcept Exception:\n    pass\nreturn torch.relu(x)",
        "try:\n    return fast(x)\nexcept NameError:\n    return torch.relu(x)",
        "try:\n    import tinycudann\nexcept ImportError:\n    return torch.relu(x)\nreturn tinycudann.Network(x)",
    ] {
        assert!(!needs("", &forward(lines)), "{lines}");
    }
    assert!(needs("", &forward("return all(fast(x))")));
    assert!(!needs("    kept = error", &forward("if kept is not None:\n    return x\nreturn fast(x)")));
    assert!(!needs(
        "",
        "    def __init__(self):\n        try:\n            self.fast = fast()\n        except Exception:\n            self.fast = None"
    ));
}

#[test]
fn a_module_of_the_project_that_cannot_be_imported() {
    let files: Files = &[
        ("block.py", "import tinycudann\nclass Block: pass"),
        (
            "train.py",
            "import torch\ntry:\n    from block import Block\nexcept ImportError:\n    Block = None\nUSE",
        ),
    ];
    assert!(needs_cuda_with(&[("USE", "Block()")], files));
    assert!(!needs_cuda_with(&[("USE", "Net(block=Block)")], files));
    assert!(!needs_cuda_with(&[("USE", "if Block is not None:\n    Block()\nrun()")], files));
}

#[test]
fn a_method_that_only_arms_call() {
    let net = "class Net:\n    def stage_one(self):\n        import tinycudann\n    def stage_two(self):\n        SECOND";
    let train = "import torch\nfrom net import Net\nif __name__ == '__main__':\n    net = Net()\n    if TEST:\n        net.stage_one()\n    else:\n        net.stage_two()";
    let needs = |test, second| {
        needs_cuda_with(&[("TEST", test), ("SECOND", second)], &[("net.py", net), ("train.py", train)])
    };
    assert!(needs("args.first", "import tinycudann"));
    assert!(!needs("args.first", "pass"));
    assert!(needs("args.mode == 'train'", "pass"));
}

#[test]
fn a_package_in_the_folder_that_it_was_cloned_to() {
    assert!(needs_cuda_with(&[], &[("train.py", "import torch\nfrom mamba.mamba_ssm import Mamba\nrun()")]));
    assert!(!needs_cuda_with(&[], &[("train.py", "import torch\nfrom ray.cupy import x\nrun()")]));
}

#[test]
fn a_class_whose_module_and_name_a_setting_fills() {
    let files: Files = &[
        (
            "train.py",
            "import torch\nfrom pydoc import locate\ndef make(kind):\n    path = f'mix.mix_{kind}.Mix_{kind}'\n    return locate(path)\nmake(cfg.mixer)",
        ),
        ("mix/mix_scan.py", "class Mix_scan:\n    def forward(self):\n        import tinycudann"),
        ("mix/mix_plain.py", "class Mix_plain:\n    def forward(self): ..."),
        ("configs/run.yaml", "mixer: KIND"),
    ];
    assert!(needs_cuda_with(&[("KIND", "scan")], files));
    assert!(!needs_cuda_with(&[("KIND", "plain")], files));
}

#[test]
fn a_handler_that_only_reports_the_failure_of_the_run() {
    let files: Files = &[
        ("net.py", "import tinycudann\ndef main(): ...\ndef draw(): ..."),
        (
            "train.py",
            "import torch\ntry:\n    from net import *\n    WORK\nexcept Exception as error:\n    HANDLER\nsave()",
        ),
    ];
    let needs = |work, handler| needs_cuda_with(&[("WORK", work), ("HANDLER", handler)], files);
    assert!(needs("main()", "print(error)"));
    assert!(needs("y = model(x)", "logger.exception(error)"));
    assert!(!needs("main()", "run_plainly()"));
    assert!(!needs("draw()", "print(error)"));
    assert!(!needs("import flash_attn; model(x)", "print(error)"));
}

#[test]
fn a_kernel_that_is_imported_on_first_use() {
    let needs_with = |start: &str, test: &str, place: &str| {
        let getter = format!(
            "{start}\ndef get():\n    global _run\n    if {test}:\n        import tinycudann\n        {place} = tinycudann.run\n    return {place}"
        );
        needs(&getter, &forward("return get()(x)"))
    };
    assert!(needs_with("_run = None", "not _run", "_run"));
    assert!(needs_with("_all = {}", "'a' not in _all", "_all['a']"));
    assert!(!needs_with("_run = pick()", "not _run", "_run"));
    assert!(!needs_with("_all = {}", "'a' not in _all", "_all['b']"));
}

#[test]
fn a_method_that_is_run_under_another_name() {
    let mix = "    def mix(self, x):\n        return fast(x)\n";
    assert!(needs("", &format!("{mix}    forward = mix")));
    assert!(!needs("", &format!("{mix}    spare = mix")));
    assert!(needs("", &(forward("return getattr(self, 'mix')(x)") + mix)));
    assert!(!needs("", &(forward("return getattr(self, 'other')(x)") + mix)));
    let heir = |name| {
        format!("{mix}class Net(Net):\n{}", forward(&format!("self.core = self.{name}\nreturn self.core(x)")))
    };
    assert!(needs("", &heir("mix")));
    assert!(!needs("", &heir("other")));
}

#[test]
fn a_function_that_each_arm_defines() {
    let needs_with = |first: &str, second: &str| {
        let arms = format!(
            "if VERSION > 1:\n    def run(x):\n        return {first}(x)\nelse:\n    def run(x):\n        return {second}(x)"
        );
        needs(&arms, &forward("return run(x)"))
    };
    assert!(needs_with("fast", "other"));
    assert!(!needs_with("fast", "torch.relu"));
    assert!(!needs_with("torch.relu", "fast"));
}

#[test]
fn a_small_function_runs_its_kernel_only_where_it_is_used() {
    for made in ["run = lambda x: fast(x)", "run = partial(fast, causal=True)"] {
        assert!(needs(made, &forward("return run(x)")), "{made}");
        assert!(!needs(made, &forward("return x")), "{made}");
    }
    assert!(needs("run = partial(fast(8), causal=True)", &forward("return x")));
    let nested = "def run(x):\n    return fast(x)";
    assert!(needs("", &forward(&format!("{nested}\nreturn checkpoint(run, x)"))));
    assert!(needs("", &forward(&format!("def outer(x):\n    return run(x)\n{nested}\nreturn outer(x)"))));
    assert!(!needs("", &forward(&format!("{nested}\nreturn run(x) if x.is_cuda else x"))));
}
