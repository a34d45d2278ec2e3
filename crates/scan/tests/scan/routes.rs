//! Routes that follow from imports, guards and packages, and the small project that the other route tests share.

use portproof_model::Target;
use portproof_model::scan::Route::{self, CudaRequired, Portable, PortableWithChanges};
use portproof_model::scan::Scan;

use crate::{Files, scan, scan_entry, scan_for};

pub const TRAIN: (&str, &str) =
    ("train.py", "import torch\nfrom net.ops import scan\nif __name__ == '__main__':\n    scan(x)\n");
pub const SOURCE: (&str, &str) = ("csrc/scan.cu", "__global__ void scan() {}");
pub const SETUP: (&str, &str) = (
    "csrc/setup.py",
    "from torch.utils.cpp_extension import CUDAExtension\nsetup(ext_modules=[CUDAExtension('fastscan', ['scan.cu'])])",
);
pub const TRY_IMPORT: &str = "try:\n    import fastscan\nexcept ImportError:\n    fastscan = None\n";

pub fn deciding(scan: &Scan) -> Vec<String> {
    let findings = scan.deciding.iter().map(|&index| &scan.findings[index as usize]);
    findings.map(|finding| format!("{}:{}", finding.path, finding.line)).collect()
}

pub fn route_of_training(files: Files) -> Route {
    scan_entry("train.py", files).route
}

pub fn route_with_ops(ops: &str) -> Route {
    route_of_training(&[TRAIN, SOURCE, SETUP, ("net/ops.py", ops)])
}

#[test]
fn a_kernel_with_a_working_fallback_does_not_require_cuda() {
    for body in [
        "    if fastscan is not None:\n        return fastscan.run(x)\n    return x.cumsum(0)",
        "    if fastscan is None or not x.is_cuda:\n        return x.cumsum(0)\n    return fastscan.run(x)",
        "    return fastscan(x) if callable(fastscan) and x.is_cuda else x.cumsum(0)",
        "    return fastscan.run(x) if x.device.type == 'cuda' else x.cumsum(0)",
        "    try:\n        return fastscan.run(x)\n    except Exception:\n        return x.cumsum(0)",
    ] {
        assert_eq!(route_with_ops(&format!("{TRY_IMPORT}def scan(x):\n{body}")), Portable, "{body}");
    }
    let rebound = "try:\n    from fastscan import scan\nexcept ImportError:\n    def scan(x):\n        return x.cumsum(0)";
    assert_eq!(route_with_ops(rebound), Portable);
}

#[test]
fn a_try_or_a_test_is_not_always_a_fallback() {
    for body in [
        "    return fastscan.run(x)",
        "    if fastscan is None:\n        raise RuntimeError\n    return fastscan.run(x)",
        "    if x.is_cuda:\n        return fastscan.run(x)\n    raise NotImplementedError",
        "    if x.is_cuda:\n        y = fastscan.run(x)\n    else:\n        raise NotImplementedError\n    return y",
        "    if x.device.type == 'cpu':\n        return x.cumsum(0)\n    return fastscan.run(x)",
        "    if x.dim() == 2:\n        return fastscan.flat(x)\n    else:\n        return fastscan.run(x)",
        "    try:\n        y = fastscan.run(x)\n    except RuntimeError:\n        y = None",
    ] {
        assert_eq!(route_with_ops(&format!("{TRY_IMPORT}def scan(x):\n{body}")), CudaRequired, "{body}");
    }
    for handler in [
        "raise",
        "if not building:\n        raise",
        "from torch.utils.cpp_extension import load\n    load('a', ['a.cu'])",
    ] {
        let ops = format!("try:\n    import fastscan\nexcept ImportError:\n    {handler}\ndef scan(x): ...");
        assert_eq!(route_with_ops(&ops), CudaRequired, "{handler}");
    }
}

#[test]
fn a_kernel_behind_an_option_needs_the_option_changed() {
    let ops = "def scan(x, use_kernel=False):\n    if use_kernel:\n        import fastscan\n        return fastscan.run(x)\n    return x";
    assert_eq!(route_with_ops(ops), PortableWithChanges);
}

#[test]
fn imports_are_followed_through_packages_stars_and_path_changes() {
    let kernel = "import flash_attn\ndef attend(): ...";
    let lazy = "def attend():\n    import flash_attn";
    let cases: [Files; 4] = [
        &[
            ("train.py", "import pkg.a.b\nrun()"),
            ("pkg/__init__.py", "from .deep import k"),
            ("pkg/deep/k.py", kernel),
            ("pkg/a/b.py", ""),
        ],
        &[
            ("train.py", "from pkg import *\nattend()"),
            ("pkg/__init__.py", "from .k import *"),
            ("pkg/k.py", lazy),
        ],
        &[
            ("train.py", "import sys\nsys.path.append('lib')\nimport k\nrun()"),
            ("lib/__init__.py", ""),
            ("lib/k.py", kernel),
        ],
        &[
            ("train.py", "import pkg\npkg.attend()"),
            ("src/pkg/__init__.py", "from pkg.k import attend"),
            ("src/pkg/k.py", lazy),
        ],
    ];
    for files in cases {
        assert_eq!(route_of_training(files), CudaRequired, "{files:?}");
    }
    assert_eq!(route_of_training(&[("train.py", "import k\nrun()"), ("k.py", lazy)]), Portable);
    assert_eq!(route_of_training(&[("train.py", "import apex\nrun()"), ("apex.py", "")]), Portable);
}

#[test]
fn code_loaded_by_name_is_not_overlooked() {
    let train = ("train.py", "import importlib\nimportlib.import_module(config.model).fit()");
    assert_eq!(route_of_training(&[train, ("nets/big.py", "def fit():\n    x.cuda()")]), PortableWithChanges);
    let by_option = "import importlib\np.add_argument('--net', default='big')\nimportlib.import_module('nets.' + args.net)";
    assert_eq!(route_of_training(&[("train.py", by_option), ("nets/big.py", "import apex")]), CudaRequired);
}

#[test]
fn code_that_can_only_leave_the_cpu_for_cuda_is_not_portable_to_another_gpu() {
    let files = [("train.py", "import torch\nif torch.cuda.is_available():\n    model.cuda()\nfit(model)")];
    assert_eq!(scan(&files).route, PortableWithChanges);
    assert_eq!(scan_for(Target::Cpu, &files).route, Portable);
}

#[test]
fn an_old_pin_can_tie_a_package_that_has_since_been_ported() {
    let train = ("train.py", "import torch, bitsandbytes\nrun()");
    assert_eq!(scan(&[train, ("requirements.txt", "bitsandbytes==0.40.0")]).route, CudaRequired);
    assert_eq!(scan(&[train, ("requirements.txt", "bitsandbytes>=0.40.0")]).route, PortableWithChanges);
}

#[test]
fn a_package_without_an_init_file_is_found_in_a_folder_that_was_put_on_the_path() {
    let files =
        [("train.py", "import paths\nfrom nets.big import Net\nrun()"), ("lib/nets/big.py", "import apex")];
    assert_eq!(route_of_training(&files), CudaRequired);
}

#[test]
fn a_package_that_imports_all_of_its_folder_needs_what_any_of_it_needs() {
    let route = |init: &str| {
        route_of_training(&[
            ("train.py", "import nets\nrun()"),
            ("nets/__init__.py", init),
            ("nets/big.py", "import apex"),
        ])
    };
    let all = "import importlib, os\nfor name in os.listdir(here):\n    importlib.import_module(f'nets.{name[:-3]}')";
    assert_eq!(route(all), CudaRequired);
    let some = |ending| all.replace("here)", &format!("[it for it in here if it.endswith('{ending}')])"));
    assert_eq!(route(&some("ig.py")), CudaRequired);
    assert_eq!(route(&some("_net.py")), PortableWithChanges);
    for (test, expected) in [
        ("if name.endswith('__init__.py'):\n        continue", CudaRequired),
        ("if name.endswith('big.py'):\n        continue", PortableWithChanges),
        ("if not name.endswith('.py') or name[0] == '_':\n        continue", CudaRequired),
        ("if not name.endswith('_net.py'):\n        continue", PortableWithChanges),
    ] {
        assert_eq!(route(&all.replace("here):", &format!("here):\n    {test}"))), expected, "{test}");
    }
    let picked = all.replace("here):\n", "here):\n    if name.endswith('.py') and name[0] != '_':\n    ");
    assert_eq!(route(&picked), CudaRequired);
    assert_eq!(
        route(&picked.replace("name[0] != '_'", "torch.cuda.is_available()").replace(", os", ", os, torch")),
        Portable
    );
    assert_eq!(route(&some("big.py").replace("if it", "if not it")), PortableWithChanges);
    assert_eq!(route("import importlib\nimportlib.import_module(f'nets.{chosen}')"), PortableWithChanges);
}

#[test]
fn one_of_the_variants_that_a_setting_defines_is_always_taken() {
    let arm = |test: &str, body: &str| format!("{test}:\n    {body}\n    def scan(x): ...\n");
    let route = |first, second, body| route_with_ops(&(arm(first, "import fastscan") + &arm(second, body)));
    assert_eq!(route("if VERSION == 'a'", "elif VERSION == 'b'", "import apex"), CudaRequired);
    assert_eq!(route("if 'a' in VERSION", "elif 'b' in VERSION", "import apex"), CudaRequired);
    assert_eq!(route("if VERSION == 'a'", "elif VERSION == 'b'", "import math"), PortableWithChanges);
    assert_eq!(route("if VERSION == 'a'", "elif SIZE == 'b'", "import apex"), PortableWithChanges);
    assert_eq!(route("if BACKEND == 'a'", "elif BACKEND == 'b'", "import apex"), PortableWithChanges);
    let only_imports =
        "if VERSION == 'a':\n    import fastscan\nelif VERSION == 'b':\n    import apex\ndef scan(x): ...";
    assert_eq!(route_with_ops(only_imports), PortableWithChanges);
}

#[test]
fn a_list_of_kernels_needs_cuda_only_where_it_is_used() {
    let route = |list: &str, body: &str| {
        let kernel = "def fast(x):\n    return fastscan.run(x)";
        route_with_ops(&format!("{TRY_IMPORT}{kernel}\n{list}\ndef scan(x):\n    {body}"))
    };
    for list in ["__all__ = [fast]", "OPS = (fast, print)", "OPS = {fast}", "OPS = [('a', fast, 4)]"] {
        assert_eq!(route(list, "return x"), PortableWithChanges, "{list}");
    }
    assert_eq!(route("OPS = [fast]", "return OPS[0](x)"), CudaRequired);
    assert_eq!(route("OPS = [fast]\nfor op in OPS:\n    op(0)", "return x"), CudaRequired);
    assert_eq!(route("OPS = [fast, fast(0)]", "return x"), CudaRequired);
    let ops = format!("{TRY_IMPORT}def fast(x):\n    return fastscan.run(x)\nscan = [fast]");
    let train = ("train.py", "import torch\nfrom net.ops import scan\nscan[0](x)");
    assert_eq!(route_of_training(&[train, SOURCE, SETUP, ("net/ops.py", &ops)]), CudaRequired);
}

#[test]
fn a_numba_kernel_needs_cuda_only_once_it_is_compiled() {
    let route = |decorator: &str, body: &str| {
        route_with_ops(&format!(
            "from numba import cuda\n{decorator}\ndef add(x): ...\ndef scan(x):\n    {body}"
        ))
    };
    let guarded = "return add[1, 8](x) if x.is_cuda else x";
    assert_eq!(route("@cuda.jit", guarded), Portable);
    assert_eq!(route("@cuda.jit(fastmath=True)", guarded), Portable);
    assert_eq!(route("@cuda.jit('void(float32[:])')", guarded), CudaRequired);
    assert_eq!(route("@cuda.jit", "add[1, 8](x)"), CudaRequired);
}

#[test]
fn a_module_named_like_its_folder_does_not_hide_the_folder() {
    let net = ("net/net.py", "from net.ops import scan");
    let route = |ops| route_of_training(&[("train.py", "import net.net\nfit()"), net, ("net/ops.py", ops)]);
    assert_eq!(route("import apex\ndef scan(x): ..."), CudaRequired);
    assert_eq!(route("def scan(x): ..."), Portable);
}

#[test]
fn the_flags_that_an_optional_import_sets_do_not_make_it_required() {
    let flags: String = (0..9).map(|number| format!("    flag_{number} = None\n")).collect();
    let ops = format!("try:\n    import fastscan\n{flags}except ImportError:\n    pass\ndef scan(x): ...");
    assert_eq!(route_with_ops(&ops), Portable);
}

#[test]
fn a_package_is_judged_by_the_part_that_is_used() {
    for (ops, route) in [
        ("from apex import amp\nfrom apex.parallel import DistributedDataParallel", PortableWithChanges),
        ("import apex\napex.amp.initialize(net)", PortableWithChanges),
        ("import apex\napex.amp.initialize(net)\napex.optimizers.FusedLAMB(net)", CudaRequired),
        ("from apex.normalization import FusedLayerNorm", CudaRequired),
        ("from apex.multi_tensor_apply import multi_tensor_applier", PortableWithChanges),
        ("import amp_C\nfrom apex.multi_tensor_apply import multi_tensor_applier", CudaRequired),
        ("from mmcv.ops import three_nn", Portable),
        ("from mmcv.ops import three_nn\ndef scan(x):\n    return three_nn(x)", CudaRequired),
        ("from mmcv.ops import nms\ndef scan(x):\n    return nms(x)", PortableWithChanges),
        ("from .DCNv2.dcn_v2 import DCN", CudaRequired),
    ] {
        assert_eq!(route_with_ops(ops), route, "{ops}");
    }
}

#[test]
fn an_import_in_the_wrong_letter_case_is_followed_if_the_file_defines_the_name() {
    let net = ("MyNet.py", "import tinycudann\nclass Net: ...");
    let with =
        |import: &str| route_of_training(&[("train.py", &format!("import torch\n{import}\nfit()")), net]);
    assert_eq!(with("from Mynet import Net"), CudaRequired);
    assert_eq!(with("from mynet import load"), Portable);
}

#[test]
fn a_stray_init_file_does_not_turn_a_package_into_its_namesake_module() {
    let files = [
        ("lab/__init__.py", ""),
        ("lab/train.py", "import net.flow\nif __name__ == '__main__':\n    run()"),
        ("lab/net/__init__.py", ""),
        ("lab/net/net.py", ""),
        ("lab/net/flow.py", "from net.kernel import correlate"),
        ("lab/net/kernel.py", "import flash_attn"),
    ];
    assert_eq!(scan_entry("lab/train.py", &files).route, CudaRequired);
}

#[test]
fn a_line_that_every_run_comes_to_decides_before_one_behind_an_option() {
    let script = "import torch\nif opt.timed:\n    torch.cuda.synchronize()\nnet.cuda()";
    let found = crate::scan(&[("train.py", script)]);
    let lines: Vec<u32> = found.deciding.iter().map(|&it| found.findings[it as usize].line).collect();
    assert_eq!(lines, [4, 3]);
}
