//! An optional kernel that is not called by its own name: one in a table, behind a getter, or from a star import.

use portproof_model::scan::Route::{self, CudaRequired, Portable, PortableWithChanges};

use crate::scan;

const ATTEMPT: &str = "try:\n    from flash_attn import fast\nexcept ImportError:\n    fast = None\n";

/// `net.py` has `top`, and then a model whose `forward` is `lines`.
fn route_with(ops: &str, top: &str, lines: &str) -> Route {
    let body = lines.replace('\n', "\n        ");
    let net = format!(
        "import torch\ndef plain(x):\n    return x\n{top}\nclass Net(torch.nn.Module):\n    def forward(self, x):\n        {body}"
    );
    let train = "import torch\nfrom net import Net\nif __name__ == '__main__':\n    Net()(x)";
    scan(&[("ops.py", ops), ("net.py", &net), ("train.py", train)]).route
}

fn route(top: &str, lines: &str) -> Route {
    route_with("", top, lines)
}

#[test]
fn a_kernel_in_a_table() {
    let both = "OPS = {'a': fast, 'b': plain}";
    for (top, lines, expected) in [
        (both, "return OPS['a'](x)", CudaRequired),
        ("OPS = {'a': fast}", "return OPS[self.kind](x)", CudaRequired),
        ("OPS = {}\nOPS['a'] = fast", "return OPS['a'](x)", CudaRequired),
        ("", "ops = {'a': fast, 'b': plain}\nreturn ops['a'](x)", CudaRequired),
        (both, "return OPS[self.kind](x)", PortableWithChanges),
        (both, "return OPS['b'](x)", PortableWithChanges),
        (both, "run = OPS['a']\nreturn (run or plain)(x)", PortableWithChanges),
        ("", "return build({1: fast})", PortableWithChanges),
        ("OPS = {'a': fast}", "print(OPS.keys())", PortableWithChanges),
        (
            "OPS = {'a': fast}\nif fast is None:\n    OPS['a'] = plain",
            "return OPS['a'](x)",
            PortableWithChanges,
        ),
        ("OPS = {}\nOPS['a'] = fast\nOPS['a'] = plain", "return OPS['a'](x)", PortableWithChanges),
        ("OPS = {'a': plain}\nif fast is not None:\n    OPS['a'] = fast", "return OPS['a'](x)", Portable),
        ("OPS = {'a': fast if fast is not None else plain}", "return OPS['a'](x)", Portable),
    ] {
        assert_eq!(route(&format!("{ATTEMPT}{top}"), lines), expected, "{top}\n{lines}");
    }
    let imported = format!("from ops import fast\n{both}");
    assert_eq!(route_with(ATTEMPT, &imported, "return OPS['a'](x)"), CudaRequired);
}

#[test]
fn a_getter_needs_cuda_where_its_result_is_used_untested() {
    let getters = [
        format!("{ATTEMPT}def get():\n    return fast"),
        format!("{ATTEMPT}def get():\n    if fast is not None:\n        return fast"),
        "def get():\n    try:\n        import scan_cuda\n        return scan_cuda\n    except ImportError:\n        return None".into(),
        "def get():\n    try:\n        import scan_cuda as ext\n    except ImportError:\n        ext = None\n    return ext".into(),
        "_ext = None\ndef get():\n    global _ext\n    if _ext is None:\n        try:\n            import scan_cuda as found\n            _ext = found\n        except ImportError:\n            _ext = None\n    return _ext".into(),
    ];
    for (lines, expected) in [
        ("return get()(x)", CudaRequired),
        ("ext = get()\nreturn ext.run(x)", CudaRequired),
        ("self.ext = get()\nreturn self.ext.run(x)", CudaRequired),
        ("ext = get()\nif ext is None:\n    raise ImportError\nreturn ext.run(x)", CudaRequired),
        ("ext = get()\nif not ext:\n    sys.exit(1)\nreturn ext.run(x)", CudaRequired),
        ("ext = get()\nif ext:\n    y = ext.run(x)\nelse:\n    raise ImportError", CudaRequired),
        ("ext = get()\nif ext is None:\n    print('slow')\nreturn ext.run(x)", CudaRequired),
        ("ext = get()\next = get()\nreturn ext.run(x)", CudaRequired),
        ("ext = get()\nif ext is None:\n    ext = plain\nreturn ext(x)", Portable),
        ("return apply(get(), x)", PortableWithChanges),
        ("get()\nreturn x", Portable),
        ("ext = get()\nreturn ext.run(x) if ext else x", Portable),
        ("ext = get()\nif x.is_cuda:\n    return ext.run(x)\nreturn x", Portable),
        ("if get() is None:\n    return x\nreturn get().run(x)", Portable),
        ("return (get() or plain)(x)", Portable),
    ] {
        for getter in &getters {
            assert_eq!(route(getter, lines), expected, "{getter}\n{lines}");
            assert_eq!(
                route_with(getter, "from ops import get", lines),
                expected,
                "imported {getter}\n{lines}"
            );
        }
    }
}

#[test]
fn a_function_with_another_result_is_no_getter() {
    let attempt = "def get():\n    try:\n        from flash_attn import fast\n";
    for rest in [
        "        return fast\n    except ImportError:\n        return plain",
        "    except ImportError:\n        fast = plain\n    return fast",
        "        found = True\n    except ImportError:\n        found = False\n    return found",
    ] {
        assert_eq!(route(&format!("{attempt}{rest}"), "return apply(get(), x)"), Portable, "{rest}");
    }
}

#[test]
fn a_star_import_of_kernels() {
    let star = "try:\n    from flash_attn import *\n    HAS_FLASH = True\nexcept ImportError:\n    HAS_FLASH = False";
    assert_eq!(route(star, "return flash_attn_func(x)"), CudaRequired);
    assert_eq!(route(star, "return unpad(x)"), PortableWithChanges);
    assert_eq!(route(star, "return plain(x) * len(x)"), Portable);
    assert_eq!(route(star, "return flash_attn_func(x) if HAS_FLASH else x"), Portable);
}

#[test]
fn a_star_import_in_the_handler_is_the_fallback() {
    let top = ATTEMPT.replace("fast = None", "from ops import *");
    assert_eq!(route_with("def fast(x):\n    return x", &top, "return fast(x)"), Portable);
    assert_eq!(route_with(ATTEMPT, &top, "return fast(x)"), CudaRequired);
}

#[test]
fn a_member_that_is_none_without_the_kernel() {
    let made = "self.mixer = fast(8) if fast is not None else OTHER\nreturn self.mixer(x)";
    assert_eq!(route(ATTEMPT, &made.replace("OTHER", "None")), CudaRequired);
    assert_eq!(route(ATTEMPT, &made.replace("OTHER", "plain")), Portable);
    assert_eq!(route(ATTEMPT, &(made.replace("OTHER", "None") + " if self.mixer else x")), Portable);
}

#[test]
fn a_test_of_a_getters_result_in_another_function() {
    let getter = format!("{ATTEMPT}def get():\n    return fast");
    let rest = "ext = get()\ndef run(x):\n    return ext(x)\ndef either(x):\n    return run(x) if ext else x";
    assert_eq!(route(&format!("{getter}\n{rest}"), "return either(x)"), Portable);
    assert_eq!(route(&format!("{getter}\n{rest}"), "return run(x)"), CudaRequired);
    let kept = format!("{getter}\next = get()");
    assert_eq!(route(&format!("{kept}\nif ext is None:\n    ext = plain"), "return ext(x)"), Portable);
    assert_eq!(route_with(&kept, "from ops import ext", "return ext(x)"), CudaRequired);
    assert_eq!(route_with(&kept, "from ops import ext", "return ext(x) if x.is_cuda else x"), Portable);
    assert_eq!(
        route_with(&getter, &format!("from ops import get\n{rest}"), "return run(x)"),
        PortableWithChanges
    );
}
