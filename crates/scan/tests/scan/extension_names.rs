//! Which extension an import stands for.

use portproof_model::scan::Route::{CudaRequired, Portable};

use crate::routes::{SETUP, SOURCE, TRAIN, route_of_training, route_with_ops};

#[test]
fn a_folder_of_sources_is_not_the_module_built_from_it() {
    let ops = ("net/ops.py", "import fastscan\ndef scan(x): ...");
    assert_eq!(route_of_training(&[TRAIN, SOURCE, ("fastscan/setup.py", SETUP.1), ops]), CudaRequired);
}

#[test]
fn an_extension_is_known_by_the_name_that_its_source_gives_it() {
    let ops = ("net/ops.py", "import fastscan");
    let route = |source| route_of_training(&[TRAIN, ops, ("bind.cpp", source)]);
    assert_eq!(route("#include <cuda_runtime.h>\nPYBIND11_MODULE(fastscan, m) {}"), CudaRequired);
    assert_eq!(route("#include <vector>\nPYBIND11_MODULE(fastscan, m) {}"), Portable);
}

#[test]
fn an_extension_is_known_however_the_build_script_comes_by_its_name() {
    let route = |build: &str, ops| {
        let setup = format!("from torch.utils.cpp_extension import CUDAExtension, CppExtension\n{build}");
        route_of_training(&[TRAIN, SOURCE, ("setup.py", &setup), ("net/ops.py", ops)])
    };
    let in_loop = "for part in ['quick', 'yaml', 'version']:\n    CUDAExtension('net.' + part, found)\nCppExtension('net.host', found)";
    for build in
        ["name = 'net.quick'\nCUDAExtension(name, found)", "CUDAExtension(f'{top}.quick', found)", in_loop]
    {
        assert_eq!(route(build, "from . import quick"), CudaRequired, "{build}");
    }
    assert_eq!(route("NAME = 'quick'\nCUDAExtension(name=NAME)", "import quick"), CudaRequired);
    assert_eq!(route(in_loop, "import yaml\nfrom . import host, version"), Portable);
}

#[test]
fn a_package_that_builds_plain_cpp_is_not_taken_for_its_namesake_with_cuda() {
    let route = |source| {
        let ops = ("net/ops.py", "from solver._ext import solve");
        route_of_training(&[TRAIN, SOURCE, ops, ("solver/setup.py", "ffi.compile()"), source])
    };
    assert_eq!(route(("solver/src/solve.cpp", "#include <vector>")), Portable);
    assert_eq!(route(("solver/src/solve.cpp", "#include <cuda_runtime.h>")), CudaRequired);
    assert_eq!(route(("solver/src/solve.cu", "")), CudaRequired);
    assert_eq!(route(("solver/include/Eigen/Device.h", "cudaStream_t stream;")), Portable);
}

#[test]
fn an_extension_is_known_in_the_folder_that_its_build_leaves() {
    assert_eq!(route_with_ops("from .build.lib import fastscan"), CudaRequired);
    assert_eq!(route_with_ops("from .build.lib import tables"), Portable);
    let (bare, beside) = (("net/ops.py", "import lib.scan.fastscan"), ("lib/scan/setup.py", SETUP.1));
    assert_eq!(route_of_training(&[TRAIN, ("lib/scan/scan.cu", ""), bare, beside]), CudaRequired);
    let ops = ("net/ops.py", "from _ext import quick");
    let wrapper = ("_ext/quick/__init__.py", "from ._quick import lib");
    assert_eq!(route_of_training(&[TRAIN, SOURCE, ops]), CudaRequired);
    assert_eq!(route_of_training(&[TRAIN, SOURCE, ops, wrapper]), CudaRequired);
    assert_eq!(route_of_training(&[TRAIN, ops, wrapper]), Portable);
}

#[test]
fn a_package_further_down_is_not_the_extension_of_the_same_name() {
    let wrapper = ("net/fastscan/__init__.py", "import fastscan\ndef scan(x): ...");
    let inside = [TRAIN, ("net/__init__.py", ""), ("net/ops.py", "from .fastscan import scan"), wrapper];
    assert_eq!(route_of_training(&[&inside[..], &[SOURCE, SETUP]].concat()), CudaRequired);
    assert_eq!(route_of_training(&inside), Portable);
}

#[test]
fn an_extension_may_be_built_into_a_folder_without_python() {
    let setup =
        "from torch.utils.cpp_extension import CUDAExtension\nCUDAExtension('net.native.fast', ['scan.cu'])";
    let route = |import: &str| {
        let ops = format!("{import}\ndef scan(x): ...");
        route_of_training(&[
            TRAIN,
            SOURCE,
            ("setup.py", setup),
            ("net/__init__.py", ""),
            ("net/ops.py", &ops),
        ])
    };
    for import in
        ["import net.native.fast as fast", "from .native import fast", "from net.native.fast import run"]
    {
        assert_eq!(route(import), CudaRequired, "{import}");
    }
    assert_ne!(route("from net.native import version"), CudaRequired);
}

#[test]
fn a_known_kernel_counts_in_the_folder_that_it_was_to_be_cloned_into() {
    let train = "import torch\nfrom lib.external.PreciseRoIPooling.pytorch import Pool\nPool()";
    let scan = crate::scan(&[("train.py", train), ("lib/__init__.py", "")]);
    assert_eq!(scan.route, portproof_model::scan::Route::CudaRequired);
}

#[test]
fn of_two_extensions_with_one_name_the_nearest_is_meant() {
    let either = "from torch.utils.cpp_extension import CppExtension, CUDAExtension\nkind = CppExtension\nif torch.cuda.is_available():\n    kind = CUDAExtension\nsetup(ext_modules=[CppExtension('_ext', sources)], more=[CUDAExtension('_ext', sources)] if cuda else [])";
    let files: crate::Files = &[
        ("ops/dcn/setup.py", either),
        ("ops/dcn/dcn_cpu.cpp", "for (int i = 0; i < n; i++) {}"),
        ("ops/dcn/dcn.cu", "__global__ void dcn() {}"),
        (
            "ops/peaks/setup.py",
            "from torch.utils.cpp_extension import CUDAExtension\nsetup(ext_modules=[CUDAExtension('_ext', sources)])",
        ),
        ("ops/peaks/peaks.cu", "__global__ void peaks() {}"),
        ("train.py", "import torch\nfrom ops.FOLDER import _ext\nrun()"),
    ];
    assert!(crate::needs_cuda_with(&[("FOLDER", "peaks")], files));
    assert!(!crate::needs_cuda_with(&[("FOLDER", "dcn")], files));
}

#[test]
fn an_extension_that_a_star_import_leads_back_to() {
    let files: crate::Files = &[
        (
            "setup.py",
            "from torch.utils.cpp_extension import CUDAExtension\nsetup(ext_modules=[CUDAExtension('graph.engine.c_lib', ['a.cu'])])",
        ),
        ("a.cu", "__global__ void a() {}"),
        ("graph/__init__.py", ""),
        ("graph/engine/__init__.py", "from graph.engine.adapter import *"),
        ("graph/engine/adapter.py", "from graph.engine import c_lib"),
        ("train.py", "import torch\nimport graph.engine\nrun()"),
    ];
    assert!(crate::needs_cuda_with(&[], files));
}

#[test]
fn an_extension_may_be_imported_through_the_folder_that_it_is_built_in() {
    for (name, route) in [("fastscan", CudaRequired), ("other", Portable)] {
        let train = format!("import torch\nimport csrc.{name} as ops\nops.run(x)");
        assert_eq!(route_of_training(&[("train.py", &train), SETUP, SOURCE]), route);
    }
}

#[test]
fn a_package_that_imports_its_extension_by_its_whole_name() {
    for import in ["from det.ops.nms import nms_cuda", "from ..nms import nms_cuda"] {
        let found = crate::scan(&[
            ("train.py", "import torch\nimport det.ops.nms\nrun()"),
            ("det/__init__.py", ""),
            ("det/ops/nms/__init__.py", import),
            (
                "det/ops/nms/setup.py",
                "from torch.utils.cpp_extension import CUDAExtension\nsetup(ext_modules=[CUDAExtension('nms_cuda', ['nms.cu'])])",
            ),
            ("det/ops/nms/nms.cu", "__global__ void nms() {}"),
        ]);
        assert_eq!(found.route, portproof_model::scan::Route::CudaRequired);
        assert!(crate::alarms(&found).contains(&"det/ops/nms/__init__.py:1 extension-import".to_owned()));
    }
}
