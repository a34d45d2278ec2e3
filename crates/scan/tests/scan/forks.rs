//! The lines at which a run may turn towards code that requires CUDA.

use portproof_model::scan::Route::{CudaRequired, PortableWithChanges};
use portproof_model::scan::Scan;

use crate::{notebook, scan, scan_entry};

const OPS: (&str, &str) = ("ops.py", "def fused():\n    import flash_attn");
const HEAD: &str = "import torch\nfrom ops import fused\nfit()\n";

fn forks(scan: &Scan) -> Vec<String> {
    scan.forks.iter().map(|fork| format!("{}:{} {}", fork.path, fork.line, fork.source)).collect()
}

#[test]
fn the_last_undecided_line_before_the_kernel_is_named() {
    for (code, fork) in [
        ("if weight > 0:\n    fused()", "4 if weight > 0:"),
        ("if deep:\n    if wide:\n        fused()", "5 if wide:"),
        ("if small:\n    plain()\nelse:\n    fused()", "4 if small:"),
        ("if small:\n    plain()\nelif wide:\n    fused()", "6 elif wide:"),
        ("y = (\n    fused()\n    if wide\n    else plain()\n)", "6 if wide"),
        ("match size:\n    case 1:\n        plain()\n    case 2:\n        fused()", "7 case 2:"),
        ("@NETS.register()\nclass Wide:\n    def forward(self):\n        fused()", "5 class Wide:"),
    ] {
        let files = [("train.py", &format!("{HEAD}{code}")[..]), OPS];
        for found in [scan(&files), scan_entry("train.py", &files)] {
            assert_eq!(found.route, PortableWithChanges, "{code}");
            assert_eq!(forks(&found), [format!("train.py:{fork}")], "{code}");
            assert_eq!(found.entry_points[0].forks, found.forks);
        }
    }
}

#[test]
fn a_settled_route_has_none() {
    for code in ["plain()", "if x.is_cuda:\n    fused()", "if wide:\n    x.cuda()"] {
        let found = scan(&[("train.py", &format!("{HEAD}{code}")), OPS]);
        assert!(found.forks.is_empty() && !found.advice.contains("your run"), "{code}");
    }
    let found = scan(&[("train.py", &format!("{HEAD}if wide:\n    fused()\nfused()")), OPS]);
    assert_eq!((found.route, forks(&found)), (CudaRequired, vec![]));
}

#[test]
fn a_kernels_own_self_test_does_not_silence_the_advice() {
    let ops = format!("import torch\n{}\nif __name__ == '__main__':\n    fused()", OPS.1);
    let advice = scan(&[("train.py", &format!("{HEAD}if wide:\n    fused()")), ("ops.py", &ops)]).advice;
    assert!(advice.contains("needs CUDA depends on what it does at train.py:4."), "{advice}");
}

#[test]
fn a_module_loaded_by_name_is_shown_by_its_import_unless_it_is_retired() {
    let train = ("train.py", "import torch, importlib\nimportlib.import_module(name).run()");
    let net = "import torch\nimport flash_attn\nclass Net:\n    def forward(self):\n        flash_attn.run()";
    assert_eq!(
        forks(&scan(&[train, ("nets/wide.py", net), ("old/wide.py", net)])),
        ["nets/wide.py:2 import flash_attn"]
    );
}

#[test]
fn one_file_cannot_crowd_out_the_others() {
    let many = format!("{HEAD}import late\n{}", "if wide:\n    fused()\n".repeat(30));
    let late = ("late.py", "from ops import fused\n@NETS.register()\ndef wide():\n    fused()");
    let found = forks(&scan(&[("train.py", &many), late, OPS]));
    assert_eq!((found.len(), found[1].as_str()), (10, "late.py:3 def wide():"));
}

#[test]
fn in_a_notebook_it_has_a_cell() {
    let found = scan(&[("train.ipynb", &notebook(&[HEAD, "if wide:\n    fused()"])), OPS]);
    assert_eq!((found.forks[0].cell, found.forks[0].source.as_str()), (Some(3), "if wide:"));
}
