//! Routes that depend on a module which the project compiles as it runs.

use portproof_model::scan::Route::{CudaRequired, Portable, PortableWithChanges};

use crate::routes::{SOURCE, TRAIN, route_of_training, route_with_ops};
use crate::scan;

#[test]
fn none_is_no_fallback_for_a_module_compiled_at_run_time() {
    let build = "from torch.utils.cpp_extension import load\ntry:\n    fast = load('a', ['a.cu'])\nexcept Exception:\n    fast = None\n";
    for start in [build, "from .built import fast\n"] {
        let route = |result| {
            let ops = format!("{start}def scan(x):\n    return {result}");
            route_of_training(&[TRAIN, SOURCE, ("net/built.py", build), ("net/ops.py", &ops)])
        };
        assert_eq!(route("fast.run(x)"), CudaRequired, "{start}");
        assert_eq!(route("fast.run(x) if x.is_cuda else x"), Portable, "{start}");
    }
}

#[test]
fn a_run_time_build_that_drops_its_cuda_source_off_cuda_is_no_obstacle() {
    let route = |body: &str| {
        route_with_ops(&format!(
            "import torch\nfrom torch.utils.cpp_extension import load, load_inline\ndef scan(x):\n    {body}"
        ))
    };
    let build = |test| {
        format!(
            "files = ['a.cpp']\n    if {test}:\n        files.append('a.cu')\n    load('a', files, extra_cuda_cflags=flags)"
        )
    };
    assert_eq!(route(&build("torch.cuda.is_available()")), PortableWithChanges);
    assert_eq!(route(&build("x.dim() > 1")), CudaRequired);
    assert_eq!(route("load_inline('a', [code], cuda_sources=[], extra_cuda_cflags=flags)"), Portable);
    assert_eq!(route("load_inline('a', [code], [kernel])"), CudaRequired);

    let flags_alone =
        "from torch.utils.cpp_extension import load\nload('a', sources(), extra_cuda_cflags=flags)";
    assert_eq!(scan(&[("train.py", flags_alone), ("a.cpp", "")]).route, Portable);
    assert_eq!(scan(&[("train.py", flags_alone), ("a.cu", "")]).route, CudaRequired);
}

#[test]
fn a_source_that_a_variable_names_may_be_cuda() {
    let route = |file: &str| {
        route_with_ops(&format!(
            "from torch.utils.cpp_extension import load\nfile = {file}\nload('a', ['bind.cpp', file])\ndef scan(x): ..."
        ))
    };
    for file in ["'scan.cu'", "join(here, 'scan.cu')", "found()"] {
        assert_eq!(route(file), CudaRequired, "{file}");
    }
    for file in ["'scan.cpp'", "join(here, 'scan.cpp')", "here / 'scan.cpp'"] {
        assert_eq!(route(file), Portable, "{file}");
    }
}

#[test]
fn a_module_compiled_on_first_use_is_needed_by_the_functions_that_call_it() {
    let route = |result: &str| {
        route_with_ops(&format!(
            "from torch.utils.cpp_extension import load\nfast = None\ndef build():\n    global fast\n    if fast is None:\n        fast = load('a', ['a.cu'])\ndef scan(x):\n    {result}"
        ))
    };
    assert_eq!(route("build()\n    return fast.run(x)"), CudaRequired);
    assert_eq!(route("if x.is_cuda:\n        build()\n        return fast.run(x)\n    return x"), Portable);
}

#[test]
fn a_module_compiled_on_first_use_may_be_handed_to_its_caller() {
    let route = |handler: &str| {
        route_with_ops(&format!(
            "from torch.utils.cpp_extension import load\nfast = None\ndef built():\n    global fast\n    if fast is None:\n        try:\n            fast = load('a', ['a.cu'])\n        except Exception:\n            {handler}\n    return fast\ndef scan(x):\n    ops = built()\n    return ops.run(x) if ops else x"
        ))
    };
    assert_eq!(route("raise ImportError('no compiler')"), CudaRequired);
    assert_eq!(route("fast = False"), Portable);
    let cached = |declared: &str| {
        route_with_ops(&format!(
            "from torch.utils.cpp_extension import load\nfast = None\ndef built({declared}\n    if fast is not None:\n        return fast\n    else:\n        fast = load('a', ['a.cu'])\n        return fast\ndef scan(x):\n    return built(x).run(x)"
        ))
    };
    assert_eq!(cached("x):\n    global fast"), CudaRequired);
    assert_eq!(cached("fast):"), PortableWithChanges);
}

#[test]
fn a_handler_for_imports_does_not_catch_a_failed_build() {
    let script = "from torch.utils.cpp_extension import load\ntry:\n    ops = load('ops', ['ops.cu'])\n\
                  except ERROR:\n    ops = None\nif ops is not None:\n    ops.run(x)\nprint(x)";
    let files = [("train.py", script), ("ops.cu", "__global__ void k() {}")];
    assert!(crate::needs_cuda_with(&[("ERROR", "ImportError")], &files));
    assert!(!crate::needs_cuda_with(&[("ERROR", "(ImportError, OSError)")], &files));
}

#[test]
fn a_library_that_a_test_for_cuda_chooses_is_not_needed() {
    let script = "import ctypes, torch\nctypes.CDLL('./libops_cuda.so' if TEST else './libops.so').run()";
    assert!(!crate::needs_cuda_with(&[("TEST", "torch.cuda.is_available()")], &[("train.py", script)]));
    assert!(crate::needs_cuda_with(&[("TEST", "not torch.cuda.is_available()")], &[("train.py", script)]));
}

#[test]
fn a_library_may_be_named_by_keyword() {
    assert!(crate::needs_cuda_with(
        &[],
        &[("train.py", "import ctypes\nctypes.CDLL(name='libcudart.so').run()")]
    ));
}

#[test]
fn cmake_may_only_look_for_cuda() {
    let found = |text| crate::alarms(&crate::scan(&[("CMakeLists.txt", text)])).len();
    assert_eq!(found("find_package(CUDA)\nif(CUDA_FOUND)\n  enable_language(CUDA)\nendif()"), 0);
    assert_eq!(found("find_package(CUDA REQUIRED)\nif(CUDA_FOUND)\nendif()"), 1);
}
