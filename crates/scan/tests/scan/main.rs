//! Small projects in, findings, routes and patches out.

mod bad_input;
mod batches;
mod choices;
mod counts;
mod declared;
mod default_switches;
mod dependencies;
mod device_names;
mod entries;
mod extension_names;
mod extensions;
mod fallbacks;
mod findings;
mod forks;
mod handovers;
mod harmless;
mod held;
mod idioms;
mod idle;
mod inheritance;
mod installing;
mod invocations;
mod libraries;
mod missing;
mod notebooks;
mod optional;
mod outdated;
mod patches;
mod processes;
mod properties;
mod reference;
mod routes;
mod run_time_builds;
mod saves;
mod second_pass;
mod seeming_guards;
mod settings;
mod shell;
mod spawning;
mod surroundings;
mod switches;
mod targets;
mod torchscript;
mod unsafe_fixes;
mod ways;
mod widening;

use std::path::Path;

use portproof_model::Target;
use portproof_model::scan::{Route, Scan};
use tempfile::TempDir;

type Files<'a> = &'a [(&'a str, &'a str)];

fn write(folder: &Path, path: &str, bytes: impl AsRef<[u8]>) {
    let file = folder.join(path);
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(file, bytes).unwrap();
}

fn project(files: Files) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(path, text)| write(folder.path(), path, text));
    folder
}

fn scan_folder(folder: &TempDir) -> Scan {
    portproof_scan::scan(folder.path(), Target::Mps, None).unwrap()
}

fn scan_for(target: Target, files: Files) -> Scan {
    portproof_scan::scan(project(files).path(), target, None).unwrap()
}

fn scan(files: Files) -> Scan {
    scan_for(Target::Mps, files)
}

/// Whether the project needs CUDA once each blank in its files is filled in.
fn needs_cuda_with(blanks: &[(&str, &str)], files: Files) -> bool {
    let fill =
        |text: &str| blanks.iter().fold(text.to_owned(), |text, (blank, word)| text.replace(blank, word));
    let folder = project(&[]);
    files.iter().for_each(|(path, text)| write(folder.path(), path, fill(text)));
    scan_folder(&folder).route == Route::CudaRequired
}

fn scan_entry(entry: &str, files: Files) -> Scan {
    portproof_scan::scan(project(files).path(), Target::Mps, Some(entry)).unwrap()
}

/// `path:line code` for each finding that asks for action.
fn alarms(scan: &Scan) -> Vec<String> {
    let alarms = scan.findings.iter().filter(|finding| finding.impact.asks_for_action());
    alarms.map(|finding| format!("{}:{} {}", finding.path, finding.line, finding.code)).collect()
}

/// A line that ends in `# -> code` must raise that alarm, and no other line may raise any.
#[track_caller]
fn check_for(target: Target, path: &str, text: &str) {
    let expected =
        text.lines().zip(1..).filter_map(|(line, number)| Some((number, line.split_once("# -> ")?.1)));
    let expected = expected
        .flat_map(|(number, codes)| codes.split(' ').map(move |code| format!("{path}:{number} {code}")));
    assert_eq!(alarms(&scan_for(target, &[(path, text)])), expected.collect::<Vec<_>>());
}

#[track_caller]
fn check(code: &str) {
    check_for(Target::Mps, "train.py", code);
}

/// As Jupyter writes it: a picture first, then one code cell for each text.
fn notebook(cells: &[&str]) -> String {
    let code = |cell: &&str| serde_json::json!({"cell_type": "code", "outputs": [], "source": cell.split_inclusive('\n').collect::<Vec<_>>()});
    let picture = serde_json::json!({"cell_type": "markdown", "source": ["x.cuda() ![](data:image/png;base64,AcudaA==)"]});
    let cells: Vec<_> = std::iter::once(picture).chain(cells.iter().map(code)).collect();
    serde_json::to_string_pretty(&serde_json::json!({"cells": cells, "nbformat": 4})).unwrap()
}
