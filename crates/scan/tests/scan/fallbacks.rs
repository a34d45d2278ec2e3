//! Pairs of projects that differ in one thing, which decides whether there is a way round the kernel.

use crate::{Files, needs_cuda_with};

const PLAIN: &str = "import torch\nif __name__ == '__main__':\n    run()";
const NEEDY: &str = "import torch, mamba_ssm\nif __name__ == '__main__':\n    run()";

/// `@@` stands for `needy`, with which the project must need CUDA, and then for `plain`, with which it must not.
#[track_caller]
fn check(needy: &str, plain: &str, files: Files) {
    for (text, needs_cuda) in [(needy, true), (plain, false)] {
        assert_eq!(needs_cuda_with(&[("@@", text)], files), needs_cuda, "{text}");
    }
}

#[test]
fn a_switch_for_the_architecture_is_no_switch_for_speed() {
    let train = "import torch\np.add_argument('--@@', action='store_true')\nargs = p.parse_args()\nif args.@@:\n    import mamba_ssm";
    check("use_mamba", "use_mamba_kernels", &[("README.md", "python train.py --@@"), ("train.py", train)]);
}

#[test]
fn the_readme_says_which_script_or_module_is_the_work() {
    check(
        "export",
        "inference",
        &[("README.md", "python @@.py"), ("inference.py", PLAIN), ("export.py", NEEDY)],
    );
    let library = [
        ("README.md", "```python\nfrom lib.@@ import Net\n```"),
        ("setup.py", ""),
        ("lib/__init__.py", ""),
        ("lib/scan.py", "import torch, mamba_ssm"),
        ("lib/conv.py", "import torch\nclass Net:\n    def forward(self): ..."),
    ];
    check("scan", "conv", &library);
    let with_helper =
        [("README.md", "from lib import @@\nfrom lib.util import load"), ("lib/util.py", "import torch")];
    check("scan", "conv", &[&library[1..], &with_helper].concat());
    check("scan", "conv", &[&library[..], &[("lib/losses.py", "import torch")]].concat());
}

#[test]
fn only_a_guides_first_command_counts() {
    let train = "import torch\nargs = p.parse_args()\nif args.arch == 'scan':\n    import mamba_ssm\nelif args.arch == 'conv':\n    pass";
    let guide =
        "python train.py --arch @@\npython train.py --arch scan\npython train.py --arch scan --resume";
    check("scan", "conv", &[("README.md", "[How](Train.md)"), ("Train.md", guide), ("train.py", train)]);
}

#[test]
fn a_data_sets_samples_are_fetched() {
    let train = "import torch\nclass Data:\n    def @@(self, i):\n        import pointnet2_ops\nDataLoader(Data()).run()";
    check("__getitem__", "show", &[("train.py", train)]);
}

#[test]
fn a_class_that_refuses_to_be_made_is_no_fallback() {
    let train = "import torch\ntry:\n    from mamba_ssm import Mamba\nexcept ImportError:\n    class Mamba:\n        def __init__(self):\n            @@\nMamba()";
    check("raise ImportError()", "self.net = Conv()", &[("train.py", train)]);
}

#[test]
fn monais_optional_import_guards_only_with_its_flag() {
    let train = "import torch\ntcnn, has_tcnn = optional_import('tinycudann')\nrun()\n@@tcnn.Network()";
    check("", "if has_tcnn:\n    ", &[("train.py", train)]);
}

#[test]
fn an_operator_is_found_behind_a_module_of_its_name() {
    check(
        "nms(x)",
        "run(x)",
        &[
            ("train.py", "import torch\nfrom lib.layers import nms\n@@"),
            ("lib/layers/__init__.py", "from .nms import nms"),
            (
                "lib/layers/nms.py",
                "try:\n    from lib import _C\nexcept ImportError:\n    pass\nnms = _C.nms",
            ),
            ("lib/__init__.py", ""),
            ("lib/nms.cu", "__global__ void nms() {}"),
        ],
    );
}

#[test]
fn a_run_time_build_may_have_sources_for_the_cpu() {
    let kernel = ("op.cu", "__global__ void op() {}");
    let start = "import torch\nfrom torch.utils.cpp_extension import load\n";
    let two = format!("{start}if torch.cuda.is_available():\n    ext = load('a', ['op.cu'])\n@@ext.op(x)");
    check("", "else:\n    ext = load('a', ['op.cpp'])\n", &[kernel, ("train.py", &two)]);
    let grown = format!(
        "{start}sources = ['op.cpp']\n@@sources.append('op.cu')\next = load('a', sources)\next.op(x)"
    );
    check("", "if torch.cuda.is_available():\n    ", &[kernel, ("train.py", &grown)]);
}

#[test]
fn an_extension_that_is_built_only_with_cuda_has_no_cpu_half() {
    let setup = "import torch\nfrom torch.utils.cpp_extension import CppExtension, CUDAExtension
modules = [CppExtension('host', ['host.cpp'])]
if torch.cuda.is_available():
    modules.append(CUDAExtension('near', ['near.cu']))";
    let sources = [("near.cu", "__global__ void f() {}"), ("host.cpp", "for (;;) {}")];
    check(
        "near",
        "host",
        &[sources[0], sources[1], ("setup.py", setup), ("train.py", "import torch, @@\nrun()")],
    );
}

#[test]
fn a_lazy_package_imports_only_what_is_asked_for() {
    check(
        "Scan",
        "Conv",
        &[
            ("train.py", "import torch\nfrom nets import @@\n@@()"),
            ("nets/__init__.py", "def __getattr__(name):\n    return load(name)"),
            ("nets/scan.py", "import mamba_ssm\nclass Scan: ..."),
            ("nets/conv.py", "class Conv: ..."),
        ],
    );
}

#[test]
fn the_readme_may_name_a_notebook() {
    let (demo, speed) = (crate::notebook(&[PLAIN]), crate::notebook(&[NEEDY]));
    check(
        "speed",
        "demo",
        &[("README.md", "Open [this](@@.ipynb)."), ("demo.ipynb", &demo), ("speed.ipynb", &speed)],
    );
}
