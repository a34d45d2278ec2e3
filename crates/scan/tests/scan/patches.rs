use std::path::Path;

use portproof_model::Target;
use portproof_scan::Draft;

use crate::{Files, notebook, project, write};

/// Applies the patch, and makes sure that the result parses and that a second pass finds nothing.
pub fn apply(folder: &Path, review: bool) -> Draft {
    let draft = || portproof_scan::draft_patch(folder, Target::Mps, None, review).unwrap();
    let first = draft();
    first.changes.iter().for_each(|change| write(folder, &change.path, &change.after));
    let second = draft();
    assert_eq!(second.patch.files, []);
    assert_eq!(second.scan.gaps, first.scan.gaps);
    first
}

fn patched(path: &str, bytes: impl AsRef<[u8]>, review: bool) -> Vec<u8> {
    let folder = project(&[]);
    write(folder.path(), path, bytes);
    apply(folder.path(), review);
    std::fs::read(folder.path().join(path)).unwrap()
}

/// Each pair is a statement and what it becomes, with `pd` for the helper module.
#[track_caller]
pub fn check(review: bool, cases: &[(&str, &str)]) {
    for (before, after) in cases {
        let result = String::from_utf8(patched("a.py", format!("import torch\n{before}\n"), review)).unwrap();
        let import = if before == after { "" } else { "import pd\n" };
        assert_eq!(result.replace("portproof_device", "pd"), format!("import torch\n{import}{after}\n"));
    }
}

#[test]
fn safe_fixes() {
    check(
        false,
        &[
            ("y = f(x).cuda( ).float()  # keep", "y = f(x).to(pd.pick() ).float()  # keep"),
            ("x.cuda(args.gpu, non_blocking=True)", "x.to(pd.pick(args.gpu), non_blocking=True)"),
            ("x.cuda(device=1)", "x.to(device=pd.pick(1))"),
            ("torch.load((p)).cuda()", "torch.load((p), map_location=pd.map_location()).to(pd.pick())"),
            (
                "torch.load(\n    p,  # (old)\n)",
                "torch.load(\n    p, map_location=pd.map_location(),  # (old)\n)",
            ),
            ("x.to('cuda:1')", "x.to(pd.pick(1))"),
            ("device = 'cuda:{}'.format(n)", "device = pd.pick('cuda:{}'.format(n))"),
            ("device = 'cuda:' + str(n)", "device = pd.pick('cuda:' + str(n))"),
            (
                "d = torch.device('cuda' if torch.cuda.is_available() else 'cpu')",
                "d = torch.device(pd.best())",
            ),
            (
                "d = 'cuda:2' if torch.cuda.is_available() else 'cpu'",
                "d = 'cuda:2' if torch.cuda.is_available() else pd.best()",
            ),
            ("x.type(torch.cuda.LongTensor)", "pd.cast(x, pd.tensor_type(\"LongTensor\"))"),
            ("torch.cuda.FloatTensor(2, 3).zero_()", "pd.tensor_type(\"FloatTensor\")(2, 3).zero_()"),
            ("class A:\n    def to(self): ...\na.cuda()", "class A:\n    def to(self): ...\npd.move(a)"),
            ("with torch.cuda.device(1): ...", "with pd.device(1): ..."),
            ("def cuda(x):\n    return x.cuda()", "def cuda(x):\n    return x.to(pd.pick())"),
            ("torch.cuda.amp.autocast(enabled=on)", "pd.amp_autocast(enabled=on)"),
            ("torch.autocast('cuda', dtype=t)", "pd.autocast(dtype=t)"),
            ("torch.autocast('cuda', t)", "torch.autocast(pd.gpu_kind(), t)"),
            ("torch.amp.GradScaler('cuda')", "pd.GradScaler()"),
            ("torch.cuda.synchronize(); torch.cuda.manual_seed(1)", "pd.synchronize(); pd.manual_seed(1)"),
        ],
    );
}

const FOR_REVIEW: &[(&str, &str)] = &[
    ("torch.from_numpy(np.ones(3)).to(device)", "pd.narrow(torch.from_numpy(np.ones(3))).to(device)"),
    ("batch.to(device).float()", "pd.narrow(batch).to(device).float()"),
    (
        "torch.set_default_tensor_type('torch.cuda.FloatTensor')\ntorch.Tensor(2)",
        "pd.set_as_default()\npd.default_tensor(2)",
    ),
    ("add('--device', choices=('cuda', 'cpu'))", "add('--device', choices=('cuda', 'cpu', pd.kind()))"),
    ("Accelerator(cpu=not torch.cuda.is_available())", "Accelerator(cpu=not pd.is_available())"),
    (
        "pipeline(device=0 if torch.cuda.is_available() else -1)",
        "pipeline(device=pd.translate(0) if pd.is_available() else -1)",
    ),
    ("load(name, 'cuda')", "load(name, pd.pick())"),
];

#[test]
fn fixes_that_need_review_wait_for_it() {
    check(true, FOR_REVIEW);
    check(false, &FOR_REVIEW.iter().map(|&(before, _)| (before, before)).collect::<Vec<_>>());
}

#[test]
fn a_class_with_a_cuda_method_of_its_own_keeps_being_asked() {
    let class = "class Batch:\n    def cuda(self):\n        super().cuda()\n        self.x = ";
    for (before, after) in [
        ("self.x.cuda()\n(a + b).cuda(0).t().cuda()", "pd.move(self.x)\npd.move(pd.move((a + b), 0).t())"),
        (
            "torch.from_numpy(np.ones(3)).cuda(non_blocking=True)",
            "pd.move(pd.narrow(torch.from_numpy(np.ones(3))), non_blocking=True)",
        ),
    ] {
        check(true, &[(&format!("{class}{before}"), &format!("{class}{after}"))]);
    }
}

#[test]
fn a_constructor_is_still_reported_once_the_default_type_is_patched() {
    crate::check(
        "import torch, portproof_device\nportproof_device.set_as_default()\ntorch.Tensor(2)  # -> default-type-constructor",
    );
}

#[test]
fn what_a_fix_would_break_is_left_alone() {
    let untouched = [
        "if x.is_cuda:\n    torch.cuda.synchronize()",
        "same = x.device == torch.device('cuda')",
        "def place(storage, _):\n    return storage.cuda(0)",
        "x.cuda(0, True)",
        "torch.ones(2).to(device).float()",
        "class Net:\n    def forward(self, x):\n        return x.cuda()\ntorch.jit.script(Net())",
        "x.cuda()\nprint 'Python 2'",
    ];
    check(true, &untouched.map(|code| (code, code)));
    let body = "\ndef f(x):\n    return x.cuda()";
    check(true, &[(&format!("@torch.jit.script{body}"), &format!("@pd.script{body}"))]);
}

#[test]
fn the_import_goes_after_what_must_come_first() {
    let before = "#!/usr/bin/env python\n\"\"\"Doc.\"\"\"\nfrom __future__ import annotations\n\n@cache\ndef f(x):\n    return x.cuda()";
    let after = before
        .replace("@cache", "import portproof_device\n@cache")
        .replace("cuda()", "to(portproof_device.pick())");
    assert_eq!(patched("a.py", before, false), after.as_bytes());
}

#[test]
fn encodings_and_line_ends_survive() {
    let before = "import torch\n# café\nx.cuda()";
    let after = "import torch\nimport portproof_device\n# café\nx.to(portproof_device.pick())";
    let encodings: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.replace('\n', "\r\n").into_bytes(),
        |text| format!("\u{feff}{text}").into_bytes(),
        |text| text.chars().map(|c| c as u8).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for encode in encodings {
        assert_eq!(patched("a.py", encode(before), false), encode(after));
    }
}

#[test]
fn a_notebook_changes_only_inside_its_strings() {
    let before = notebook(&["%%time\nimport torch", "print(\"é\\n\")\ndevice = \"cuda\"", "x.cuda()"])
        .replace('é', "\\u00e9");
    let after = before
        .replace("\"print(", "\"import portproof_device\\nprint(")
        .replace("\\\"cuda\\\"", "portproof_device.pick()")
        .replace("\"x.cuda()\"", "\"x.to(portproof_device.pick())\"");
    assert_eq!(String::from_utf8(patched("a.ipynb", before, false)).unwrap(), after);
}

#[test]
fn the_helper_lands_where_each_file_can_import_it() {
    let layer = "def f(x):\n    return x.cuda()\n";
    let cases: [(Files, &[&str], &str); 4] = [
        (
            &[("README.md", "Run `python -m scripts.train`."), ("scripts/train.py", "run(x.cuda())")],
            &["portproof_device.py", "scripts/portproof_device.py"],
            "+import portproof_device",
        ),
        (
            &[("train.py", "import nets.a\nrun()"), ("nets/a.py", layer)],
            &["portproof_device.py"],
            "+import portproof_device",
        ),
        (
            &[("one/run.py", "import a\nrun()"), ("one/a.py", layer)],
            &["one/portproof_device.py"],
            "+import portproof_device",
        ),
        (
            &[("setup.py", ""), ("pkg/__init__.py", ""), ("pkg/nn/__init__.py", ""), ("pkg/nn/a.py", layer)],
            &["pkg/portproof_device.py"],
            "+from .. import portproof_device",
        ),
    ];
    for (files, helpers, import) in cases {
        let patch = apply(project(files).path(), false).patch;
        let created: Vec<&str> =
            patch.files.iter().filter(|file| file.created).map(|file| file.path.as_str()).collect();
        assert_eq!(created, helpers);
        assert!(patch.files[0].diff.contains(import), "{}", patch.files[0].diff);
    }
}

#[test]
fn a_linked_file_is_not_written_through() {
    let (folder, elsewhere) = (project(&[]), project(&[("a.py", "x.cuda()")]));
    std::os::unix::fs::symlink(elsewhere.path().join("a.py"), folder.path().join("a.py")).unwrap();
    let patch = apply(folder.path(), true).patch;
    assert_eq!((patch.files.len(), patch.left.len()), (0, 1));
}

#[test]
fn a_helper_that_is_there_keeps_its_text_and_gets_what_it_lacks() {
    let own = "import torch\r\n\r\ndef kind():\r\n    return 'cpu'  # mine\r\nif mine:\r\n    pick = kind";
    let folder = project(&[("portproof_device.py", own), ("a.py", "import torch\nx.cuda()\n")]);
    let helper = || std::fs::read_to_string(folder.path().join("portproof_device.py")).unwrap();
    apply(folder.path(), false);
    assert_eq!(helper(), own);

    write(folder.path(), "b.py", "import torch\ntorch.cuda.synchronize()\n");
    apply(folder.path(), false);
    let added = helper().strip_prefix(own).unwrap().to_owned();
    let heads = added.split("\r\n").filter(|line| line.starts_with(char::is_alphabetic));
    let heads: Vec<&str> = heads.filter_map(|line| line.split('(').next()).collect();
    assert_eq!(heads, ["from typing import Any", "def _call", "def synchronize"]);
}

#[test]
fn a_broken_helper_is_refused() {
    let folder = project(&[("portproof_device.py", "def pick(:"), ("a.py", "import torch\nx.cuda()\n")]);
    let refusal = portproof_scan::draft_patch(folder.path(), Target::Mps, None, false).err().unwrap();
    assert_eq!(refusal.code, "unusable_helper");
}

#[test]
fn what_is_added_to_a_helper_suits_old_python_and_the_compiler() {
    let folder = project(&[("portproof_device.py", ""), ("a.py", "import torch\ntorch.load(p)\n")]);
    apply(folder.path(), false);
    let helper = std::fs::read_to_string(folder.path().join("portproof_device.py")).unwrap();
    assert!(helper.contains("def map_location():") && helper.contains("vars(_default)["), "{helper}");
}

#[test]
fn streams_and_events() {
    check(
        false,
        &[
            ("start = torch.cuda.Event(enable_timing=True)", "start = pd.Event(enable_timing=True)"),
            ("with torch.cuda.stream(torch.cuda.Stream()): go()", "with pd.stream(pd.Stream()): go()"),
            (
                "x[0].record_stream(torch.cuda.current_stream())",
                "pd.record_stream(x[0], pd.current_stream())",
            ),
            ("Stream = torch.cuda.Stream", "Stream = torch.cuda.Stream"),
            ("torch.cuda.Event.record(start)", "torch.cuda.Event.record(start)"),
            ("x.record_stream(torch.xpu.current_stream())", "x.record_stream(torch.xpu.current_stream())"),
            (
                "launch(torch.cuda.current_stream().cuda_stream)",
                "launch(torch.cuda.current_stream().cuda_stream)",
            ),
        ],
    );
}

#[test]
fn removed_names_with_an_exact_counterpart_need_no_helper() {
    let cases = [
        ("np.zeros(2, np.int).astype(np.float) * np.NaN", "np.zeros(2, int).astype(float) * np.nan"),
        ("def f(float): return np.float", "def f(float): return np.float"),
        ("np.trapz(y), np.in1d(a, b)", "np.trapz(y), np.in1d(a, b)"),
        ("from PIL import Image\nImage.ANTIALIAS", "from PIL import Image\nImage.LANCZOS"),
        ("import collections\ncollections.Mapping", "import collections\ncollections.abc.Mapping"),
        ("from collections import Iterable, Sized", "from collections.abc import Iterable, Sized"),
        ("from collections import Iterable, deque", "from collections import Iterable, deque"),
        ("from torch._six import inf\nbest = inf", "from math import inf\nbest = inf"),
        ("from torch._six import container_abcs", "from collections import abc as container_abcs"),
        ("def f():\n    a = np.str\n    str = 1", "def f():\n    a = np.str\n    str = 1"),
        ("lambda int: np.int(int)", "lambda int: np.int(int)"),
        ("np.int, np.float = int, float", "np.int, np.float = int, float"),
        ("from common import *\nnp.int", "from common import *\nnp.int"),
        ("x = iter(loader).next()", "x = iter(loader).next()"),
    ];
    for (before, after) in cases {
        let folder = project(&[("a.py", &format!("import torch\n{before}\n"))]);
        apply(folder.path(), false);
        assert_eq!(
            std::fs::read_to_string(folder.path().join("a.py")).unwrap(),
            format!("import torch\n{after}\n")
        );
        assert!(!folder.path().join("portproof_device.py").exists());
    }
    let both = patched("a.py", "from torch._six import inf\nimport torch\nx.cuda()\n", false);
    assert_eq!(
        String::from_utf8(both).unwrap(),
        "from math import inf\nimport torch\nimport portproof_device\nx.to(portproof_device.pick())\n"
    );
}

#[test]
fn comments_inside_a_fixed_expression_stay() {
    let choice = |cpu| {
        format!(
            "run(device=(\n    'cuda'  # first\n    if torch.cuda.is_available()  # second\n    else {cpu}\n))"
        )
    };
    check(false, &[(&choice("'cpu'"), &choice("pd.best()"))]);
    let renamed = "synchronize = (torch.cuda  # third\n    .synchronize)";
    check(true, &[(renamed, renamed)]);
}
