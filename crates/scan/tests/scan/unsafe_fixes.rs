//! Fixes that are safe in most projects, and would break these.

use portproof_model::scan::FixSafety;

/// The fix of the only `.cuda()` or `'cuda'` in `path`.
fn fix_in(path: &str, files: crate::Files) -> Option<FixSafety> {
    let found = crate::scan(files).findings;
    found
        .iter()
        .find(|it| it.path == path && matches!(&*it.code, "cuda-transfer" | "cuda-device"))
        .unwrap()
        .fix
}

#[test]
fn the_helper_does_not_load_torch_before_the_environment_is_set() {
    let options = ("options.py", "def parse():\n    p.add_argument('--device', default='cuda')");
    let fix = |first: &str, second: &str| {
        let train = format!("import os\n{first}\n{second}\nimport torch\nrun(parse().device)");
        fix_in("options.py", &[options, ("train.py", &train)])
    };
    let (import, threads) = ("from options import parse", "os.environ['OMP_NUM_THREADS'] = '1'");
    assert_eq!(fix(import, threads), Some(FixSafety::NeedsReview));
    assert_eq!(fix(threads, import), Some(FixSafety::Safe));
    assert_eq!(fix(import, "os.environ['CUDA_VISIBLE_DEVICES'] = '1'"), Some(FixSafety::Safe));

    let late = format!("import os\ndef main():\n    {threads}\n    import torch\n    x.cuda()\nmain()");
    assert_eq!(fix_in("train.py", &[("train.py", &late)]), Some(FixSafety::NeedsReview));
    let at_top = format!("import os\n{threads}\nimport torch\nx.cuda()");
    assert_eq!(fix_in("train.py", &[("train.py", &at_top)]), Some(FixSafety::Safe));
}

#[test]
fn a_script_that_is_installed_by_itself_would_lose_the_helper() {
    let fix = |listed: &str| {
        let setup = format!("from setuptools import setup\nsetup({listed})");
        fix_in("bin/train.py", &[("setup.py", &setup), ("bin/train.py", "import torch\nx.cuda()")])
    };
    assert_eq!(fix("scripts=['bin/train.py']"), Some(FixSafety::NeedsReview));
    assert_eq!(fix("scripts=['bin/train.py', 'bin/portproof_device.py']"), Some(FixSafety::Safe));
    assert_eq!(fix("scripts=['bin/other.py']"), Some(FixSafety::Safe));
}

#[test]
fn remote_code_for_hugging_face_cannot_import_the_helper() {
    let files = [
        ("config.json", r#"{"auto_map": {"AutoModel": "lab/tiny--modeling_tiny.Tiny"}}"#),
        (
            "modeling_tiny.py",
            "from .parts import place\nclass Tiny:\n    def chat(self, x):\n        return place(x.cuda())",
        ),
        ("parts.py", "def place(x):\n    return x.cuda()"),
        ("demo.py", "import torch, modeling_tiny\nmodeling_tiny.Tiny().chat(x.cuda())"),
    ];
    let fixes = ["modeling_tiny.py", "parts.py", "demo.py"].map(|path| fix_in(path, &files));
    assert_eq!(fixes, [FixSafety::Manual, FixSafety::Manual, FixSafety::Safe].map(Some));
}

#[test]
fn a_flag_whose_default_is_checked_against_its_values_has_no_fix() {
    let script = "import torch\nflags.DEFINE_enum('device', 'cuda', ['cuda', 'cpu'], '')\nx.to(FLAGS.device)";
    assert_eq!(fix_in("train.py", &[("train.py", script)]), Some(FixSafety::Manual));
}

#[test]
fn a_project_of_one_module_would_lose_the_helper() {
    let fix = |path: &str| {
        fix_in(path, &[("pyproject.toml", "[project]\nname = \"My-Net\""), (path, "import torch\nx.cuda()")])
    };
    assert_eq!(
        ["my_net.py", "src/my_net.py", "demo.py"].map(fix),
        [FixSafety::NeedsReview, FixSafety::NeedsReview, FixSafety::Safe].map(Some)
    );
}

#[test]
fn so_would_a_container_that_copies_files_by_name() {
    let fix = |copied: &str| {
        fix_in(
            "train.py",
            &[
                ("Dockerfile", &format!("FROM python\nCOPY {copied} ./")),
                ("train.py", "import torch\nx.cuda()"),
            ],
        )
    };
    assert_eq!(
        ["train.py net.py", "train.py ."].map(fix),
        [FixSafety::NeedsReview, FixSafety::Safe].map(Some)
    );
}

#[test]
fn a_scaler_or_a_seed_is_left_if_another_file_counts_on_it() {
    let fix = |line: &str, other: &str| {
        let files =
            [("a.py", &*format!("import torch\n{line}")), ("b.py", &format!("import torch\n{other}"))];
        crate::scan(&files).findings[0].fix.unwrap()
    };
    let (scaler, seed) = ("scaler = torch.cuda.amp.GradScaler()", "torch.cuda.manual_seed(0)");
    assert_eq!([fix(scaler, ""), fix(seed, "")], [FixSafety::Safe; 2]);
    assert_eq!(fix(scaler, "isinstance(x, torch.cuda.amp.GradScaler)"), FixSafety::Manual);
    assert_eq!(fix(seed, "torch.manual_seed(run)"), FixSafety::NeedsReview);
}
