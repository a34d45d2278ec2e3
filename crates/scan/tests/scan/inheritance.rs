//! Which of a base class's methods run for a subclass.

use crate::needs_cuda_with;

const TRAIN: (&str, &str) =
    ("train.py", "import torch\nfrom net import Net\nif __name__ == '__main__':\n    Net()(x)");
const KERNEL: &str = "import scan_cuda; return scan_cuda.run(x)";
const PLAIN: &str = "return x.cumsum(0)";

/// With the bases in the subclass's file, and in one of their own.
#[track_caller]
fn needs(bases: &str, body: &str) -> bool {
    let net = format!("class Net(Base):\n{body}");
    let blanks = [("KERNEL", KERNEL), ("PLAIN", PLAIN)];
    let together = needs_cuda_with(&blanks, &[TRAIN, ("net.py", &format!("{bases}\n{net}"))]);
    let apart = [TRAIN, ("base.py", bases), ("net.py", &format!("from base import Base\n{net}"))];
    assert_eq!(together, needs_cuda_with(&blanks, &apart));
    together
}

#[test]
fn a_replaced_kernel_is_needed_only_if_the_subclass_still_calls_it() {
    let near = "class Base:\n    def forward(self, x):\n        KERNEL";
    let far = near.replace("Base", "Root") + "\nclass Base(Root):\n    pass";
    for bases in [near, &far] {
        assert!(!needs(bases, "    def forward(self, x):\n        PLAIN"));
        assert!(needs(bases, "    def other(self, x):\n        PLAIN"));
        assert!(needs(bases, "    def forward(self, x):\n        return super().forward(x) + 1"));
        for call in ["Base.forward(self, x)", "checkpoint(super().forward, x)", "parent.forward(x)"] {
            assert!(needs(bases, &format!("    def forward(self, x):\n        return {call}")), "{call}");
        }
    }
}

#[test]
fn the_rest_of_a_base_still_runs() {
    let base =
        "class Base:\n    def __init__(self, x):\n        KERNEL\n    def forward(self, x):\n        KERNEL";
    assert!(needs(base, "    def forward(self, x):\n        PLAIN"));
}

#[test]
fn a_call_in_the_base_comes_to_the_method_of_the_subclass() {
    let base = |call: &str, step: &str| {
        format!(
            "class Base:\n    def forward(self, x):\n        {call}\n    def mix(self, x):\n        {step}"
        )
    };
    let (always, at_times) = ("return self.mix(x)", "if self.wide: self.mix(x)");
    assert!(needs(&base(always, "PLAIN"), "    def mix(self, x):\n        KERNEL"));
    assert!(!needs(&base(at_times, "PLAIN"), "    def mix(self, x):\n        KERNEL"));
    assert!(!needs(&base(always, "KERNEL"), "    def mix(self, x):\n        PLAIN"));
}

#[test]
fn arms_that_call_inherited_methods_need_what_those_need() {
    let body = "    def __init__(self, x):\n        if x.old:\n            self.first(x)\n        else:\n            self.second(x)";
    let base = |second: &str| {
        format!(
            "class Base:\n    def first(self, x):\n        KERNEL\n    def second(self, x):\n        {second}"
        )
    };
    assert!(needs(&base("KERNEL"), body));
    assert!(!needs(&base("PLAIN"), body));
}

#[test]
fn classes_that_inherit_from_each_other_do_not_stop_the_scan() {
    let class = |name, base: &str| {
        format!(
            "from {} import {base}\nclass {name}({base}):\n    def forward(self, x):\n        {KERNEL}",
            base.to_lowercase()
        )
    };
    assert!(needs_cuda_with(
        &[],
        &[TRAIN, ("net.py", &class("Net", "Base")), ("base.py", &class("Base", "Net"))]
    ));
}

#[test]
fn a_librarys_trainer_calls_its_hooks() {
    let base = "class Base:\n    pass";
    for hook in ["compute_loss", "forward_train", "get_outputs", "configure_optimizers"] {
        assert!(needs(base, &format!("    def {hook}(self, x):\n        KERNEL")), "{hook}");
    }
    assert!(needs(&format!("class Base:\n    def compute_loss(self, x):\n        {KERNEL}"), "    pass"));
    assert!(!needs(base, "    def export(self, x):\n        KERNEL"));
    let plain = format!("class Net(nn.Module):\n    def extract_feat(self, x):\n        {KERNEL}");
    assert!(!needs_cuda_with(&[], &[TRAIN, ("net.py", &plain)]));
}

#[test]
fn a_trainer_runs_the_validation_too() {
    for (base, is_run) in [("pl.LightningModule", true), ("torch.nn.Module", false)] {
        let train = format!(
            "import torch\nclass Net({base}):\n    def validation_step(self, x):\n        import flash_attn\nfit(Net())"
        );
        assert_eq!(
            crate::scan(&[("train.py", &train)]).route == portproof_model::scan::Route::CudaRequired,
            is_run
        );
    }
}
