//! Routes that depend on how the project's own extensions are built.

use portproof_model::Target;
use portproof_model::scan::Route::{self, CudaRequired, Portable, PortableWithChanges};
use portproof_model::scan::{Impact, Scan};

use crate::routes::{SETUP, SOURCE, TRAIN, TRY_IMPORT, deciding, route_of_training, route_with_ops};
use crate::{Files, scan, scan_for};

const EITHER_BUILD: (&str, &str) = (
    "setup.py",
    "from torch.utils.cpp_extension import CUDA_HOME, CUDAExtension, CppExtension\nif CUDA_HOME:\n    built = CUDAExtension('fastscan', ['scan.cu'])\nelse:\n    built = CppExtension('fastscan', ['other.cpp'])",
);
const RAISES: &str = "void run(at::Tensor x) {\n  throw std::runtime_error(\"no scan on the CPU\");\n}";

fn route_with_cpu_build(source: &str, ops: &str) -> Route {
    route_of_training(&[TRAIN, SOURCE, EITHER_BUILD, ("csrc/other.cpp", source), ("net/ops.py", ops)])
}

#[test]
fn cuda_source_follows_the_python_that_uses_it() {
    let guarded = format!("{TRY_IMPORT}def scan(x):\n    return fastscan.run(x) if x.is_cuda else x");
    let source_impact = |scan: Scan| scan.findings.iter().find(|it| it.code == "cuda-source").unwrap().impact;
    assert_eq!(source_impact(scan(&[TRAIN, SOURCE, SETUP, ("net/ops.py", &guarded)])), Impact::Guarded);
    assert_eq!(
        source_impact(scan(&[TRAIN, SOURCE, SETUP, ("net/ops.py", "import fastscan")])),
        Impact::Blocks
    );
    assert_eq!(scan(&[SOURCE]).route, CudaRequired);
}

#[test]
fn rocm_translates_plain_cuda_source_but_not_assembly_or_binaries() {
    let ops = ("net/ops.py", "import fastscan");
    let route = |files: Files| scan_for(Target::Rocm, files).route;
    assert_eq!(route(&[TRAIN, SOURCE, SETUP, ops]), PortableWithChanges);
    assert_eq!(route(&[TRAIN, ("csrc/scan.cu", "asm volatile(\"ld.global\");"), SETUP, ops]), CudaRequired);
    assert_eq!(route(&[TRAIN, ("fastscan.cpython-311.so", "\x7fELF\0libcudart.so.12\0"), ops]), CudaRequired);
}

#[test]
fn an_empty_submodule_makes_the_scan_incomplete() {
    let modules = (".gitmodules", "[submodule \"r\"]\n\tpath = deps/fast-rasterizer\n");
    let train = ("train.py", "import torch, fast_rasterizer\nrun()");
    let empty = scan(&[modules, train]);
    assert_eq!(
        (empty.complete, empty.route, empty.gaps[0].code.as_str()),
        (false, CudaRequired, "empty_submodule")
    );
    let fetched = scan(&[modules, train, ("deps/fast-rasterizer/fast_rasterizer/__init__.py", "")]);
    assert_eq!((fetched.complete, fetched.route), (true, Portable));
}

#[test]
fn a_cpu_build_that_only_raises_is_no_fallback() {
    let ops = "import fastscan\ndef scan(x):\n    return fastscan.run(x)";
    for (source, route) in [
        (RAISES, CudaRequired),
        ("void run(at::Tensor x) {\n  AT_ERROR(\n    \"Not implemented\");\n}", CudaRequired),
        ("at::Tensor run(at::Tensor x) {\n  return at::cumsum(x, 0);\n}", PortableWithChanges),
        (
            &format!("{RAISES}\nvoid add(float *x) {{\n  for (int i = 1; i < 9; i++) x[i] += 1;\n}}"),
            PortableWithChanges,
        ),
    ] {
        assert_eq!(route_with_cpu_build(source, ops), route, "{source}");
    }
}

#[test]
fn only_a_switch_or_a_device_test_avoids_an_extension_that_only_raises() {
    for (test, route) in [
        ("x.is_cuda", PortableWithChanges),
        ("use_kernel", PortableWithChanges),
        ("options.quick", PortableWithChanges),
        ("not self.training", CudaRequired),
        ("is_last", CudaRequired),
    ] {
        let ops = format!(
            "import importlib\nops = importlib.import_module('fastscan')\ndef scan(x, use_kernel, is_last):\n    if {test}:\n        ops.run(x)\n    else:\n        x.cumsum_(0)"
        );
        assert_eq!(route_with_cpu_build(RAISES, &ops), route, "{test}");
    }
}

#[test]
fn a_cuda_extension_without_cuda_source_only_needs_another_build() {
    let setup = "from torch.utils.cpp_extension import CUDAExtension\nsetup(ext_modules=[CUDAExtension('fastscan', found)])";
    let with = |source| scan(&[TRAIN, ("setup.py", setup), ("net/ops.py", "import fastscan"), source]);
    let plain = with(("csrc/scan.cpp", "#include <vector>"));
    assert_eq!((plain.route, deciding(&plain)), (PortableWithChanges, vec!["setup.py:2".to_owned()]));
    assert!(plain.findings[plain.deciding[0] as usize].remedy.contains("CppExtension"));
    assert_eq!(with(("csrc/scan.cpp", "#include <ATen/cuda/CUDAContext.h>")).route, PortableWithChanges);
    let stream =
        ("csrc/scan.cpp", "#include <ATen/cuda/CUDAContext.h>\nauto s = at::cuda::getCurrentCUDAStream();");
    for source in [("csrc/scan.cpp", "#include <nccl.h>"), stream, SOURCE, ("notes.py", "")] {
        assert_eq!(with(source).route, CudaRequired, "{source:?}");
    }
}

#[test]
fn a_variant_of_the_model_is_no_fallback_for_an_extension_that_only_raises() {
    let ops = "import fastscan\ndef one(x):\n    return fastscan.run(x)\ndef scan(x, is_pair):\n    return x if is_pair else one(x)";
    assert_eq!(route_with_cpu_build(RAISES, ops), CudaRequired);
    assert_eq!(route_with_ops(&ops.replace("import fastscan\n", TRY_IMPORT)), PortableWithChanges);
}

#[test]
fn a_cython_module_built_beside_a_cuda_one_needs_no_cuda() {
    let setup = "compiler = 'nvcc'\nExtension('net.boxes', ['boxes.pyx'])\nExtension('net.quick', ['quick.pyx', 'scan.cu'])";
    let route = |ops| route_of_training(&[TRAIN, SOURCE, ("setup.py", setup), ("net/ops.py", ops)]);
    assert_eq!(route("from . import boxes"), Portable);
    assert_eq!(route("from . import quick"), CudaRequired);
}

#[test]
fn each_function_of_an_extension_is_asked_whether_it_runs_on_the_cpu() {
    let bindings = "PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {\n  m.def(\"add\", &add);\n  m.def(\"run\", &ops::scan_forward);\n}";
    let add = "void add(float *x) {\n  for (int i = 1; i < 9; i++) x[i] += 1;\n}\n";
    let route = |otherwise: &str, call: &str, end: &str| {
        let header = format!(
            "{add}at::Tensor\nscan_forward(\n    at::Tensor x)\n{{\n  if (x.is_cuda()) {{\n    return scan_cuda(x);\n  }}\n  {otherwise}\n}}\n"
        );
        let ops = format!("import fastscan\ndef scan(x):\n    return fastscan.{call}(x)");
        let (header, ops) = (("csrc/scan.h", &header.replace('\n', end)[..]), ("net/ops.py", &ops[..]));
        route_of_training(&[TRAIN, SOURCE, EITHER_BUILD, ("csrc/other.cpp", bindings), header, ops])
    };
    for end in ["\n", "\r\n"] {
        assert_eq!(route("AT_ERROR(\"Not implemented on the CPU\");", "run", end), CudaRequired);
        assert_eq!(route("AT_ERROR(\"Not implemented on the CPU\");", "add", end), PortableWithChanges);
        let only_half =
            "if (is_half)\n    AT_ERROR(\"Half is not supported on the CPU\");\n  return scan_cpu(x);";
        assert_eq!(route(only_half, "run", end), PortableWithChanges);
    }
}

#[test]
fn a_second_build_from_plain_cpp_is_a_fallback() {
    let route = |sources: &str| {
        route_with_ops(&format!(
            "from torch.utils.cpp_extension import load\ntry:\n    load('a', ['a.cu'])\nexcept Exception:\n    {sources}\n    load('a', sources=files)\ndef scan(x): ..."
        ))
    };
    assert_eq!(route("files = [join(here, 'plain.cpp')]"), Portable);
    for more in ["files += ['b.cu']", "files.append('b.cu')", "files = found()"] {
        assert_eq!(route(&format!("files = ['plain.cpp']\n    {more}")), CudaRequired, "{more}");
    }
}

#[test]
fn a_library_that_builds_without_cuda_can_be_loaded_without_it() {
    let ops = ("net/ops.py", "import torch\ntorch.ops.load_library(path)\ndef scan(x): ...");
    let plain = ("csrc/other.cpp", "at::Tensor run(at::Tensor x) {\n  return at::cumsum(x, 0);\n}");
    assert_eq!(route_of_training(&[TRAIN, SOURCE, EITHER_BUILD, plain, ops]), PortableWithChanges);
    assert_eq!(route_of_training(&[TRAIN, SOURCE, SETUP, plain, ops]), CudaRequired);
}

#[test]
fn cmake_may_build_an_extension_without_cuda() {
    let adds = "void run(float *x) {\n  for (int i = 1; i < 9; i++) x[i] += 1;\n}";
    let optional = "if(NOT FAST_WITH_CUDA)\n  as_cpp(sources)\nendif()";
    let route = |list: &str, for_cpu: &str| {
        let binding = ("csrc/bind.cu", "PYBIND11_MODULE(fastscan, m) {}");
        let ops = ("net/ops.py", "import fastscan\ndef scan(x):\n    return fastscan.run(x)");
        route_of_training(&[
            TRAIN,
            SOURCE,
            binding,
            ops,
            ("CMakeLists.txt", list),
            ("csrc/scan_cpu.cu", for_cpu),
        ])
    };
    assert_eq!(route(optional, adds), PortableWithChanges);
    assert_eq!(route(&optional.replace('\n', "\r\n"), adds), PortableWithChanges);
    assert_eq!(route(optional, RAISES), CudaRequired);
    assert_eq!(route(&format!("enable_language(CUDA)\n{optional}"), adds), CudaRequired);
    assert_eq!(route(&optional.replace("as_cpp(", "message(FATAL_ERROR "), adds), CudaRequired);
}

#[test]
fn a_cpp_extension_with_a_cuda_source_needs_cuda() {
    let scan = scan(&[
        (
            "ops/setup.py",
            "from torch.utils.cpp_extension import CppExtension\nCppExtension('Align', ['a.cpp', 'a.cu'])",
        ),
        ("train.py", "import torch\nimport Align\nAlign.run()"),
    ]);
    assert_eq!(scan.route, Route::CudaRequired);
    assert!(crate::alarms(&scan).contains(&"ops/setup.py:2 extension-build".to_owned()));
}

#[test]
fn headers_that_torch_has_dropped_are_reported() {
    let code =
        "#include <TH/TH.h>\n//#include <TH/THBlas.h>\n#include <THC/THCAtomics.cuh>\n#include \"THC/THC.h\"";
    let scan = crate::scan_for(Target::Rocm, &[("a.cpp", code)]);
    let removed = scan.findings.iter().filter(|it| it.code == "removed-api");
    assert_eq!(removed.map(|it| it.line).collect::<Vec<_>>(), [1, 4]);
}

#[test]
fn a_table_of_extensions_that_only_raise_offers_no_way_out() {
    for (other, route) in [("fastscan", CudaRequired), ("plain", PortableWithChanges)] {
        let ops = format!(
            "import fastscan\nclass plain: ...\nOPS = {{'a': fastscan, 'b': {other}}}\ndef scan(x):\n    OPS[kind].run(x)"
        );
        assert_eq!(route_with_cpu_build(RAISES, &ops), route, "{other}");
    }
}

#[test]
fn entering_an_optional_kernel_in_a_table_does_not_run_it() {
    let attempt = "try:\n    from scan_cuda import fused\nexcept ImportError:\n    fused = None";
    let route = |line| crate::scan(&[("train.py", &format!("import torch\n{attempt}\n{line}\nrun()"))]).route;
    assert_eq!(route("backends['fast'] = fused"), PortableWithChanges);
    assert_eq!(route("results['fast'] = fused(x)"), CudaRequired);
    crate::check(&format!("{attempt}\nif fused is not None:\n    backends['fast'] = fused"));
}

#[test]
fn a_triton_decorator_fails_on_import_though_the_import_of_triton_was_caught() {
    let attempt =
        "try:\n    import triton\n    HAS_TRITON = True\nexcept ImportError:\n    HAS_TRITON = False";
    let call = "if HAS_TRITON:\n    add(x)\nprint(x)";
    let code = format!("{attempt}\n@triton.jit  # -> kernel-call\ndef add(x): ...\n{call}");
    crate::check(&code);
    assert_eq!(crate::scan(&[("train.py", &code)]).route, PortableWithChanges);
    crate::check(&format!("{attempt}\nif HAS_TRITON:\n    @triton.jit\n    def add(x): ...\n{call}"));
}

#[test]
fn a_module_is_tied_to_cuda_by_any_build_that_gives_it_a_cuda_source() {
    let cmake = "pybind11_add_module(render\n  k.cu b.cpp)";
    let optional = format!("if(WITH_CUDA)\n{cmake}\nendif()");
    for (build, load, needs_cuda) in [
        (("setup.py", "Extension('render', ['k.cu', 'b.pyx'])"), "import render", true),
        (("CMakeLists.txt", cmake), "import render", true),
        (
            ("CMakeLists.txt", "project(render)\npybind11_add_module(${PROJECT_NAME} k.cu)"),
            "import render",
            true,
        ),
        (("CMakeLists.txt", &optional), "import render", false),
        (
            ("Makefile", "all:\n\tnvcc -shared -o out/librender.so k.cu"),
            "ctypes.CDLL('./out/librender.so')",
            true,
        ),
        (
            ("Makefile", "all:\n\tnvcc -shared -o out/librender.so k.cu"),
            "ctypes.CDLL('./libother.so')",
            false,
        ),
    ] {
        let train = format!("import torch, ctypes\n{load}\nrun()");
        let scan = crate::scan_entry("train.py", &[build, SOURCE, ("train.py", &train)]);
        assert_eq!(scan.route == CudaRequired, needs_cuda, "{build:?} {load}");
    }
}

#[test]
fn a_prebuilt_binary_gives_way_to_the_script_that_builds_it() {
    let binary = ("fastscan.cpython-311.so", "\x7fELF\0libcudart.so.12\0");
    let cpu_code = ("csrc/other.cpp", "at::Tensor run(at::Tensor x) {\n  return at::cumsum(x, 0);\n}");
    let ops = ("net/ops.py", "import fastscan");
    assert_eq!(route_of_training(&[TRAIN, SOURCE, binary, ops, cpu_code]), CudaRequired);
    assert_eq!(route_of_training(&[TRAIN, SOURCE, binary, ops, cpu_code, EITHER_BUILD]), PortableWithChanges);
}

#[test]
fn a_helper_that_is_handed_cuda_source_for_every_build_needs_cuda() {
    let route = |sources: &str| {
        let setup = format!(
            "from torch.utils.cpp_extension import CppExtension, CUDAExtension\nimport torch\n\
             def make_ext(name, sources, sources_cuda=[]):\n    kind = CppExtension\n    if torch.cuda.is_available():\n        \
             kind = CUDAExtension\n    return kind(name, sources)\nmodules = [make_ext(name='fastscan', {sources})]"
        );
        let cpu_code = ("csrc/other.cpp", "at::Tensor run(at::Tensor x) {\n  return at::cumsum(x, 0);\n}");
        route_of_training(&[TRAIN, SOURCE, cpu_code, ("setup.py", &setup), ("net/ops.py", "import fastscan")])
    };
    assert_eq!(route("sources=['other.cpp', 'scan.cu']"), CudaRequired);
    assert_eq!(route("sources=['other.cpp'], sources_cuda=['scan.cu']"), PortableWithChanges);
}

#[test]
fn a_cmake_project_that_needs_cuda_needs_it_for_every_module() {
    let route = |start: &str, stand_in: &str| {
        let lists = format!("{start}\npybind11_add_module(fastscan bind.cpp)");
        let ops = format!(
            "try:\n    import fastscan\nexcept ImportError:\n    fastscan = {stand_in}()\ndef scan(x):\n    return fastscan.run(x)"
        );
        route_of_training(&[TRAIN, SOURCE, ("CMakeLists.txt", &lists), ("net/ops.py", &ops)])
    };
    assert_eq!(route("project(scan LANGUAGES CXX CUDA)", "LazyError"), CudaRequired);
    assert_ne!(route("project(scan LANGUAGES CXX CUDA)", "PlainScan"), CudaRequired);
    assert_ne!(route("find_package(CUDA QUIET)", "LazyError"), CudaRequired);
}

#[test]
fn an_operator_of_cudnn_needs_cuda_even_through_a_wrapper_in_plain_cpp() {
    let files = [
        (
            "train.py",
            "import torch\nfrom torch.utils.cpp_extension import load\nwrapper = load(name='w', sources=['w.cpp'])\nCALL",
        ),
        ("w.cpp", "#include <torch/extension.h>"),
    ];
    for (call, needs_cuda) in [
        ("wrapper.cudnn_convolution_backward_input(x)", true),
        ("torch.cudnn_convolution(x)", true),
        ("torch.ops.aten.cudnn_batch_norm(x)", true),
        ("wrapper.convolution_backward(x)", false),
        ("torch.cudnn_is_acceptable(x)", false),
        ("if x.is_cuda:\n    torch.cudnn_convolution(x)", false),
    ] {
        assert_eq!(crate::needs_cuda_with(&[("CALL", call)], &files), needs_cuda, "{call}");
    }
}
