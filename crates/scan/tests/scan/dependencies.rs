use portproof_model::Target;

use crate::check_for;

#[track_caller]
fn check(path: &str, text: &str) {
    check_for(Target::Mps, path, text);
}

#[test]
fn requirements_files() {
    check(
        "requirements/train.txt",
        "# apex
--extra-index-url https://example.org/whl/cu118 # -> cuda-build
numpy
Flash_Attn>=2 # -> nvidia-dependency
cupy-cuda12x # -> nvidia-dependency
-e git+https://example.org/NVIDIA/apex.git@22.04#egg=apex # -> nvidia-dependency
git+https://example.org/NVlabs/nvdiffrast.git@main # -> nvidia-dependency
torch>=1.4,<1.12 # -> old-torch
torch>=1.4
triton; sys_platform != 'darwin'
cuda_helper_docs_theme_x; extra == 'docs'
",
    );
}

#[test]
fn conda_environments() {
    check(
        "env.yaml",
        "name: cuda
channels:
  - nvidia
dependencies:
  - pytorch=2.1.0=py3.10_cuda11.8_cudnn8.7.0_0 # -> cuda-build
  - conda-forge::cudatoolkit=11.8 # -> nvidia-dependency
  - pip:
    - xformers==0.0.22 # -> nvidia-dependency
",
    );
}

#[test]
fn project_files() {
    check(
        "pyproject.toml",
        r#"[project]
keywords = ["cuda", "triton"]
dependencies = [
  "triton>=3", # -> nvidia-dependency
]
[project.optional-dependencies]
fast = ["flash-attn"]
[tool.poetry.dependencies]
xformers = "^0.0.22" # -> nvidia-dependency
apex = { version = "*", optional = true }
cupy = { version = "*", platform = "linux" }
"#,
    );
    check(
        "setup.cfg",
        "[options]\ninstall_requires =\n  triton # -> nvidia-dependency\n[options.extras_require]\nfast = apex\n",
    );
    check(
        "setup.py",
        "from setuptools import setup\nREQUIRED = ['apex'] # -> nvidia-dependency\nsetup(\n  install_requires=['triton'], # -> nvidia-dependency\n  extras_require={'a': ['cupy']})",
    );
}

#[test]
fn lock_files_tell_torchs_own_libraries_from_real_needs() {
    let packages = r#"
[[package]]
name = "flash-attn" # -> nvidia-dependency
[[package]]
name = "nvidia-cublas-cu12"
[[package]]
name = "xformers"
[[package]]
"#;
    let uv = r#"name = "torch"
version = "2.5.1"
dependencies = [{ name = "nvidia-cublas-cu12", marker = "sys_platform == 'linux'" }]
[[package]]
name = "app"
dependencies = [{ name = "flash-attn" }, { name = "xformers", marker = "sys_platform == 'linux'" }]
"#;
    let poetry = r#"name = "torch"
version = "2.5.1"
[package.dependencies]
nvidia-cublas-cu12 = "12.4"
xformers = { version = "*", markers = "platform_system == \"Linux\"" }
"#;
    check("uv.lock", &format!("{packages}{uv}"));
    check("poetry.lock", &format!("{packages}{poetry}"));
}

#[test]
fn scripts_and_builds() {
    check(
        "job.sh",
        "#SBATCH --gres=gpu:1\n# nvcc\necho nvidia-smi\nmodule load cuda # -> scheduler\npython a.py --device cuda # -> cuda-device\n",
    );
    check("Makefile", "all:\n\tnvcc -o a a.cu # -> nvidia-tool\n");
    check("Dockerfile", "FROM python:3.12\nRUN pip install numpy \\\n  triton # -> nvidia-dependency\n");
}

#[test]
fn a_list_counts_if_another_includes_it_and_not_if_it_is_a_variant() {
    let alarms = |files: crate::Files| crate::alarms(&crate::scan(files));
    for (path, text) in [
        ("requirements.txt", "-r ./deps/../deps/a.txt\r\n-r ../outside.txt\r\n-r requirements.txt"),
        ("environment.yml", "dependencies:\r  - pip:\r    - -r deps/a.txt"),
        ("pyproject.toml", "[tool.setuptools.dynamic]\ndependencies = {file = [\"deps/a.txt\"]}"),
    ] {
        let files = [(path, text), ("deps/a.txt", "-r b.txt"), ("deps/b.txt", "flash-attn")];
        assert_eq!(alarms(&files), ["deps/b.txt:1 nvidia-dependency"], "{path}");
    }
    let variant = ("requirements-cuda.txt", "flash-attn");
    assert_eq!(alarms(&[variant, ("requirements.txt", "torch")]).len(), 0);
    assert_eq!(alarms(&[variant, ("requirements.txt", "-r requirements-cuda.txt")]).len(), 1);
    assert_eq!(alarms(&[variant]).len(), 1);
}

#[test]
fn a_cuda_build_is_known_by_its_index_suffix_or_address() {
    let check = |path, text| crate::check_for(portproof_model::Target::Mps, path, text);
    check(
        "pyproject.toml",
        "[tool.uv.sources]
torch = [{ index = 'gpu' }] # -> cuda-build
torchvision = [{ index = 'gpu', marker = \"sys_platform == 'linux'\" }]
torchaudio = { index = 'gpu' } # -> cuda-build
[[tool.uv.index]]
name = 'gpu'
url = 'https://example.org/whl/cu124'
explicit = true
[[tool.poetry.source]]
url = 'https://example.org/whl/cu121'
priority = 'explicit'",
    );
    check(
        "requirements.txt",
        "pyg-lib==0.4.0+pt21cu121 # -> cuda-build
rasterizer @ git+https://example.org/a/diff-gaussian-rasterization.git # -> nvidia-dependency
flash-attn; 'linux' in sys_platform",
    );
}

#[test]
fn a_companion_of_torch_pins_it_too() {
    let pins = "torchvision==0.12.0 # -> old-torch\ntorchaudio==0.11 # -> old-torch\ntorchvision==0.13\ntorchaudio>=0.8";
    crate::check_for(Target::Mps, "requirements.txt", pins);
    crate::check_for(
        Target::Xpu,
        "requirements.txt",
        "torchvision==0.19.1 # -> old-torch\ntorchvision==0.20",
    );
}

#[test]
fn a_pin_for_the_tests_does_not_hold_the_project_to_cuda() {
    let route = |list| {
        crate::scan(&[("train.py", "import torch, bitsandbytes\nfit()"), (list, "bitsandbytes==0.42.0")])
            .route
    };
    assert_ne!(route("requirements.txt"), route("requirements-test.txt"));
}

#[test]
fn each_install_of_a_continued_command_is_read() {
    let recipe =
        "RUN pip install wheel \\\n  && pip install flash-attn \\\n     cupy-cuda12x \\\n  && echo triton";
    assert_eq!(
        crate::alarms(&crate::scan(&[("Dockerfile", recipe)])),
        ["Dockerfile:2 nvidia-dependency", "Dockerfile:3 nvidia-dependency"]
    );
}

#[test]
fn a_setup_script_may_add_to_its_list() {
    crate::check_for(
        portproof_model::Target::Mps,
        "setup.py",
        "from setuptools import setup
deps = ['torch']
deps += ['flash-attn>=2']  # -> nvidia-dependency
deps.append('triton')  # -> nvidia-dependency
deps.extend(['xformers'])  # -> nvidia-dependency
if is_wanted:
    deps.append('apex')
setup(install_requires=deps)",
    );
}

#[test]
fn a_build_may_be_chosen_by_suffix_extra_address_or_source() {
    use portproof_model::Target::{Cpu, Mps};
    let for_cuda = "tensorflow-gpu  # -> cuda-build\nrembg[gpu]  # -> cuda-build\nrembg[cli]\ntriton; sys_platform == 'win32'";
    crate::check_for(Cpu, "requirements.txt", for_cuda);
    crate::check_for(Mps, "requirements.txt", "torch==2.8.0+cpu  # -> platform-package");
    crate::check_for(Cpu, "requirements.txt", "torch==2.8.0+cpu");
    crate::check_for(
        Cpu,
        "environment.yml",
        "dependencies:\n  - pytorch=2.5.*=*cuda*  # -> cuda-build\n  - pytorch=*=cpu*",
    );
    crate::check_for(
        Mps,
        "pyproject.toml",
        r#"[tool.poetry.dependencies]
torch = { version = "^2.5", source = "gpu" }  # -> cuda-build
torchaudio = { url = "https://example.org/torchaudio-2.5.0%2Bcu118-cp310-cp310-linux_x86_64.whl" }  # -> cuda-build
torchvision = [{ version = "^0.20", source = "gpu", platform = "linux" }, { version = "^0.20", platform = "darwin" }]
[[tool.poetry.source]]
name = "gpu"
url = "https://example.org/whl/cu121"
priority = "explicit"
"#,
    );
}

#[test]
fn an_environment_for_the_gpu_beside_a_plain_one_is_a_choice() {
    let files = [
        ("environment_gpu.yml", "dependencies:\n  - cudatoolkit"),
        ("environment.yml", "dependencies:\n  - numpy"),
    ];
    assert_eq!([&files[..1], &files].map(|it| crate::alarms(&crate::scan(it)).len()), [1, 0]);
}
