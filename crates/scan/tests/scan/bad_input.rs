use std::os::unix::fs::symlink;

use portproof_model::Target;
use portproof_model::scan::{Route, Scan};

use crate::{alarms, project, scan, scan_folder, write};

fn gaps(scan: &Scan) -> Vec<(&str, &str)> {
    scan.gaps.iter().map(|gap| (gap.path.as_str(), gap.code.as_str())).collect()
}

#[test]
fn a_broken_file_is_reported_and_read_as_far_as_possible() {
    let scan = scan(&[
        ("a.py", "print 'hello'\nx.cuda()\n"),
        ("b.ipynb", "{"),
        ("c.py", "x.cuda()"),
        ("pyproject.toml", "["),
    ]);
    assert_eq!(
        gaps(&scan),
        [("a.py", "syntax_error"), ("b.ipynb", "bad_notebook"), ("pyproject.toml", "syntax_error")]
    );
    assert!(scan.gaps[0].reason.contains("Python 2"));
    assert_eq!(alarms(&scan), ["a.py:2 cuda-transfer", "c.py:1 cuda-transfer"]);
}

#[test]
fn what_was_not_read_is_never_called_portable() {
    let files =
        [("train.py", "import torch, net\nrun()"), ("net.py", "def ("), ("plot.py", "import torch\nrun()")];
    let broken = scan(&files);
    assert_eq!((broken.route, broken.complete), (Route::PortableWithChanges, false));
    let entries: Vec<_> = broken.entry_points.iter().map(|entry| (entry.route, entry.complete)).collect();
    assert_eq!(entries, [(Route::Portable, true), (Route::PortableWithChanges, false)]);
    assert_eq!(gaps(&scan(&[])), [(".", "no_code")]);
}

#[test]
fn limits_are_enforced() {
    let folder = project(&[
        ("brackets.py", &"(".repeat(1_000_000)),
        ("chain.py", &format!("x = (1{})", "\n+1".repeat(1_000_000))),
        ("deep.py", &format!("x = {}1", "-".repeat(5_000))),
        ("huge.py", &"#".repeat(5 << 20)),
        ("table.py", &format!("x = [{}]", "(1, '('),".repeat(20_000))),
        (&format!("{}a.py", "d/".repeat(45)), ""),
    ]);
    std::fs::File::create(folder.path().join("data.json")).unwrap().set_len(8 << 30).unwrap();
    let scan = scan_folder(&folder);
    let codes: Vec<_> = gaps(&scan).into_iter().map(|(path, code)| (&path[..4], code)).collect();
    let deep = "too_deep";
    assert_eq!(
        codes,
        [("brac", deep), ("chai", deep), ("d/d/", deep), ("deep", deep), ("huge", "too_large")]
    );
}

#[test]
fn environments_loops_and_repeats_do_not_flood() {
    let folder = project(&[
        ("a.py", &"x.cuda()\n".repeat(500)),
        ("anyname/pyvenv.cfg", ""),
        ("anyname/lib/b.py", "x.cuda()"),
        ("conda/conda-meta/history", ""),
        ("conda/b.py", "x.cuda()"),
    ]);
    symlink(".", folder.path().join("here")).unwrap();
    symlink("..", folder.path().join("up")).unwrap();
    symlink("itself", folder.path().join("itself")).unwrap();
    let scan = scan_folder(&folder);
    assert_eq!((scan.findings.len(), scan.files, scan.complete), (100, 1, true));
    let skipped: Vec<&str> = scan.skipped.iter().map(|skipped| skipped.code.as_str()).collect();
    assert_eq!(skipped, ["virtual_environment", "virtual_environment", "link", "repeated_findings"]);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let encodings: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.replace('\n', "\r\n").into_bytes(),
        |text| text.replace('\n', "\r").into_bytes(),
        |text| format!("\u{feff}{text}").into_bytes(),
        |text| text.chars().map(|c| c as u8).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    let files = [("a.py", "# é\ns = 'é'\nx.cuda()  # é\n"), ("requirements.txt", "triton\n# é\napex\n")];
    for encode in encodings {
        let folder = project(&[]);
        files.iter().for_each(|(path, text)| write(folder.path(), path, encode(text)));
        assert_eq!(scan_folder(&folder).findings, scan(&files).findings);
    }
}

#[test]
fn a_wrong_entry_or_path_gets_a_next_step() {
    let folder = project(&[("train.py", "run()\nx.cuda()\nend()")]);
    let problem = portproof_scan::scan(folder.path(), Target::Mps, Some("trian.py")).unwrap_err();
    assert_eq!(problem.code, "bad_entry");
    assert!(problem.hint.unwrap().contains("train.py"));
    assert_eq!(
        portproof_scan::excerpt(folder.path(), "../train.py", 1, 1).unwrap_err().code,
        "outside_project"
    );
    let excerpt = portproof_scan::excerpt(folder.path(), "train.py", 3, 1).unwrap();
    assert_eq!(
        excerpt.lines.iter().map(|line| (line.number, &*line.text)).collect::<Vec<_>>(),
        [(2, "x.cuda()"), (3, "end()")]
    );
}

#[test]
fn compiled_python_without_its_source_is_a_gap() {
    let train = ("train.py", "import torch, model");
    assert_eq!(gaps(&scan(&[train, ("model.pyc", "")])), [("model.pyc", "no_source")]);
    assert!(scan(&[train, ("model.pyc", ""), ("model.py", ""), ("old.cpython-38.pyc", "")]).complete);
}

#[test]
fn generated_job_scripts_do_not_flood_the_scan() {
    let folder = crate::project(&[]);
    let script = "CUDA_VISIBLE_DEVICES=0 python a.py\n".repeat(100) + "nvcc a.cu";
    (0..30).for_each(|number| crate::write(folder.path(), &format!("{number}.sh"), &script));
    let scan = crate::scan_folder(&folder);
    let count = |code| scan.findings.iter().filter(|it| it.code == code).count();
    assert_eq!([count("cuda-variable"), count("nvidia-tool")], [2_010, 30]);
    assert_eq!(scan.skipped.iter().map(|it| it.code.as_str()).collect::<Vec<_>>(), ["repeated_findings"]);
}

#[cfg(unix)]
#[test]
fn a_readme_that_links_out_of_the_project_is_not_read() {
    let train =
        "import torch\nif __name__ == '__main__':\n    if args.model == 'big':\n        import scan_cuda";
    let outside = project(&[("notes.md", "python train.py --model big")]);
    for (target, route) in [
        ("notes.md".into(), Route::CudaRequired),
        (outside.path().join("notes.md"), Route::PortableWithChanges),
    ] {
        let folder = project(&[("train.py", train), ("notes.md", "python train.py --model big")]);
        std::os::unix::fs::symlink::<std::path::PathBuf, _>(target, folder.path().join("README.md")).unwrap();
        assert_eq!(scan_folder(&folder).route, route);
    }
}
