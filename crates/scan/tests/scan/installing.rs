//! What stops an environment or a build from being set up on the target.

use portproof_model::Target::{Cpu, Mps, Rocm, Xpu};
use portproof_model::scan::Route::{CudaRequired, Portable, PortableWithChanges};

use crate::{alarms, check, check_for, scan, scan_for};

#[test]
fn conda_s_lists_may_stand_in_brackets() {
    for environment in [
        "channels: [pytorch, nvidia]\ndependencies: [python=3.10, pytorch-cuda=12.1] # -> nvidia-dependency",
        "dependencies: [\n  'jax[cpu]',\n  cudatoolkit, # -> nvidia-dependency\n]\nvariables:\n  - cudnn",
        "dependencies:\n  - pip: [tqdm, triton] # -> nvidia-dependency\n  - mkl # -> platform-package",
    ] {
        check_for(Mps, "environment.yml", environment);
    }
}

#[test]
fn a_script_s_header_lists_dependencies() {
    let script = "#!/usr/bin/env python\n# /// script\n# dependencies = [\n#   \"torch\",\n#   \"triton\", # -> nvidia-dependency\n# ]\n#\n# ///\n# \"apex\"\nimport torch";
    check(script);
    for line_end in ["\r\n", "\r"] {
        let found = scan(&[("train.py", &script.replace('\n', line_end))]);
        assert_eq!(alarms(&found), ["train.py:5 nvidia-dependency"]);
    }
    check("# /// script\n# dependencies = [\"triton; sys_platform == 'linux'\"]\n# ///");
}

#[test]
fn requirements_may_be_put_together() {
    for setup in [
        "setup(install_requires=['torch'] + ['triton']) # -> nvidia-dependency",
        "fast = ['triton'] # -> nvidia-dependency\nother = ['apex']\nsetup(install_requires=base + fast)",
        "r = []\nr.append('triton') # -> nvidia-dependency\nsetup(install_requires=r)",
        "def needed():\n    return ['triton'] # -> nvidia-dependency\nsetup(install_requires=needed())",
    ] {
        check_for(Mps, "setup.py", &format!("from setuptools import setup\n{setup}"));
    }
}

#[test]
fn some_groups_are_installed_unasked() {
    for manifest in [
        "[dependency-groups]\ndev = ['triton'] # -> nvidia-dependency\nfast = ['apex']",
        "[dependency-groups]\ndev = ['triton']\nfast = ['apex'] # -> nvidia-dependency\n[tool.uv]\ndefault-groups = ['fast']",
        "[dependency-groups]\ndev = [\"triton; sys_platform == 'linux'\"]",
        "[project.optional-dependencies]\ndev = ['triton']\n[dependency-groups]\ndev = ['ruff']",
        "[tool.poetry.group.dev.dependencies]\ntriton = { version = '*', optional = true }",
        "[tool.poetry.group.dev.dependencies]\ntriton = '*' # -> nvidia-dependency",
        "[tool.poetry.group.fast]\noptional = true\n[tool.poetry.group.fast.dependencies]\ntriton = '*'",
    ] {
        check_for(Mps, "pyproject.toml", manifest);
    }
}

#[test]
fn a_constraint_installs_nothing_by_itself() {
    check_for(Mps, "constraints.txt", "triton==3.0\ntorch==2.4.0+cu121 # -> cuda-build");
    for other in
        [("requirements.txt", "-r constraints.txt"), ("setup.sh", "pip install -r ./constraints.txt")]
    {
        let included = scan(&[("constraints.txt", "triton==3.0"), other]);
        assert_eq!(alarms(&included), ["constraints.txt:1 nvidia-dependency"]);
    }
}

#[test]
fn an_exported_environment_may_fit_only_its_own_machine() {
    check_for(
        Mps,
        "requirements.txt",
        "numpy @ file:///croot/numpy_1682520569166/work # -> cluster-path
six @ file:///tmp/build/80754af9/six_1644875935023/work
torch @ https://example.org/torch-2.8.0-cp311-cp311-manylinux_2_28_x86_64.whl # -> platform-package
decord==0.6.0 # -> platform-package",
    );
    let environment =
        "dependencies:\n  - mkl # -> platform-package\n  - libgomp\n  - python=3.7.9 # -> platform-package";
    check_for(Mps, "environment.yml", environment);
    check_for(Mps, "environment.yml", "dependencies:\n  - python>=3.6\n  - python=3.8\n  - python=3.10");
    check_for(Rocm, "requirements.txt", "torch==2.8.0+cpu # -> other-build\ntorch==2.8.0+rocm6.4");
    check_for(Xpu, "requirements.txt", "torch==2.8.0+rocm6.4 # -> other-build\ntorch==2.8.0+xpu");
    check_for(Cpu, "requirements.txt", "torch==2.8.0+cpu");
}

#[test]
fn the_file_for_the_target_replaces_the_others() {
    let route = |target, files: &[_]| scan_for(target, &[files, &[("train.py", "")]].concat()).route;
    let lists = [("requirements.txt", "triton"), ("requirements-mac.txt", "torch")];
    assert_eq!([route(Mps, &lists), route(Cpu, &lists)], [Portable, PortableWithChanges]);
    assert_eq!(
        route(Mps, &[lists[0], ("requirements-mac.txt", "-r requirements.txt\ntorch")]),
        PortableWithChanges
    );
    for other in [
        ("requirements-machine.txt", "torch"),
        ("requirements-test-mac.txt", "torch"),
        ("requirements-mac.txt", "pyobjc"),
    ] {
        assert_eq!(route(Mps, &[lists[0], other]), PortableWithChanges, "{other:?}");
    }
    assert_eq!(route(Mps, &[("requirements-train.txt", "triton"), lists[1]]), PortableWithChanges);
    let images = [("Dockerfile", "FROM pytorch/pytorch:latest"), ("Dockerfile.rocm", "FROM rocm/pytorch")];
    assert_eq!([route(Rocm, &images), route(Xpu, &images)], [Portable, PortableWithChanges]);
    assert_eq!(
        route(Cpu, &[("Dockerfile", "FROM python"), ("Dockerfile.gpu", "FROM nvidia/cuda")]),
        Portable
    );
}

#[test]
fn cmake_may_ask_for_cuda_by_default() {
    let lists = "option(USE_CUDA \"Build the kernels\" STATE\nif(USE_CUDA)\n  enable_language(CUDA)\nendif()";
    check_for(Mps, "CMakeLists.txt", &lists.replace("STATE", "ON) # -> cmake-cuda"));
    check_for(Mps, "CMakeLists.txt", &lists.replace("STATE", "OFF)"));
    let looking = lists.replace("  enable", "  check_language(CUDA)\n  if(CMAKE_CUDA_COMPILER)\n  enable");
    check_for(Mps, "CMakeLists.txt", &looking.replace("STATE", "ON)"));
    let languages = scan(&[("CMakeLists.txt", "project(ops\n  LANGUAGES\n  CXX\n  CUDA)")]);
    assert_eq!(alarms(&languages), ["CMakeLists.txt:4 cmake-cuda"]);
    check_for(Mps, "CMakeLists.txt", "project(ops)\nset(BACKENDS\n  cuda\n)");
}

#[test]
fn native_code_may_be_for_intel_s_processors() {
    check_for(Mps, "ops.cpp", "#include <immintrin.h> // # -> compiler-option");
    check_for(Mps, "ops.cpp", "# ifdef __AVX2__\n#include <immintrin.h>\n#endif\n/*\n#include <cuda.h>\n*/");
    check_for(Mps, "Makefile", "FLAGS = -O3 -fopenmp # -> compiler-option");
    check_for(Mps, "CMakeLists.txt", "set(CMAKE_CXX_FLAGS \"-mavx2\") # -> compiler-option");
    check_for(Mps, "CMakeLists.txt", "if(FAST)\n  add_compile_options(-mavx2)\nendif()");
    check_for(Rocm, "Makefile", "FLAGS = -O3 -fopenmp");
}

#[test]
fn a_plain_extension_may_link_cuda() {
    let route = |library| {
        let setup =
            format!("from setuptools import *\nExtension('ops', ['ops.cpp'], libraries=['{library}'])");
        scan(&[
            ("setup.py", &setup),
            ("ops.cpp", "#include <cuda_runtime.h>"),
            ("train.py", "import ops, torch\nfit()"),
        ])
        .route
    };
    assert_eq!([route("cudart"), route("m")], [CudaRequired, PortableWithChanges]);
}

#[test]
fn a_warp_s_mask_may_have_a_name() {
    for (mask, count) in
        [("#define ALL 0xffffffff", 1), ("const unsigned ALL = 0xFFFFFFFFu;", 1), ("#define ALL ~0ull", 0)]
    {
        let found = scan_for(Rocm, &[("sum.cu", &format!("{mask}\nx += __shfl_down_sync(ALL, x, 1);"))]);
        assert_eq!(alarms(&found), vec!["sum.cu:2 not-translated"; count], "{mask}");
    }
}
