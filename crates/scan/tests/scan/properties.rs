//! What holds for every file that is not Python, and for the JSON of a notebook.

use portproof_model::scan::Route;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::{alarms, notebook, project, scan, scan_folder, write};

const FILES: &str = "requirements.txt pyproject.toml uv.lock setup.cfg environment.yml config.json run.sh Makefile \
    Dockerfile CMakeLists.txt ops.cpp ops.cu ops.so .gitmodules demo.ipynb README.md";

/// Pieces of every format, from which damaged files are put together.
const PIECES: &str = "triton|torch|cuda|nvcc|==|=|+cu118|1.7|<|;|@|#egg=|/|\\\n|\n|\r|- |: |[|]|{|}|\"|é|İ|\0|#| |\
    dependencies:\n|dependencies = [|[[package]]\n|name = |pip install |FROM |if |elif |; then|fi|else|ifeq (|case x in|)|&&|# /// script\n|#if |#endif|#include |\
    project(|path = |device|[options]\n|install_requires|target: a.b|\\u|\"cells\": [";

/// A file that lists `packages`, one on each line from the returned one on.
fn listing(format: usize, packages: &[&str]) -> (&'static str, usize, String) {
    let (file, head, entry, tail) = [
        ("requirements.txt", "# apex\n", "NAME>=1.0  # not triton", ""),
        ("pyproject.toml", "[project]\nkeywords = [\"apex\"]\ndependencies = [\n", "  \"NAME\",", "]\n"),
        ("pyproject.toml", "[tool.poetry.dependencies]\n", "NAME = \"^1.0\"", ""),
        ("setup.cfg", "[options]\ninstall_requires =\n", "    NAME", ""),
        ("environment.yml", "name: apex\ndependencies:\n  - pip:\n", "    - NAME==1.0", ""),
        ("uv.lock", "package = [\n", "{ name = \"NAME\", version = \"1.0\" },", "]\n"),
        ("Dockerfile", "FROM python\nRUN pip install \\\n", "  NAME \\", "  tqdm\n"),
    ][format];
    let entries: String = packages.iter().map(|name| entry.replace("NAME", name) + "\n").collect();
    (file, head.lines().count() + 1, format!("{head}{entries}{tail}"))
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_file_gives_only_findings_inside_it(
        pieces in vec(select(PIECES.split('|').collect::<Vec<_>>()), 0..60),
        noise in vec(any::<u8>(), 0..3),
    ) {
        let bytes = [pieces.concat().as_bytes(), &noise].concat();
        let folder = project(&[]);
        FILES.split_whitespace().for_each(|file| write(folder.path(), file, &bytes));
        let scan = scan_folder(&folder);
        let lines = 1 + bytes.iter().filter(|byte| b"\r\n".contains(byte)).count() as u32;
        for finding in &scan.findings {
            prop_assert!(1 <= finding.line && finding.line <= finding.end_line && finding.end_line <= lines);
        }
        prop_assert!(!scan.complete && scan.route != Route::Portable);
    }

    #[test]
    fn every_format_reports_the_tied_packages_and_no_others(
        packages in prop::sample::subsequence(&["Flash_Attn", "numpy", "triton", "tritonclient", "xformers"][..], 0..=5).prop_shuffle(),
        format in 0..7usize,
        line_end in select(&["\n", "\r\n"][..]),
    ) {
        let (file, first, text) = listing(format, &packages);
        let tied = packages.iter().zip(first..).filter(|(name, _)| !["numpy", "tritonclient"].contains(name));
        let expected: Vec<_> = tied.map(|(_, line)| format!("{file}:{line} nvidia-dependency")).collect();
        prop_assert_eq!(alarms(&scan(&[(file, &text.replace('\n', line_end))])), expected);
    }

    #[test]
    fn a_line_of_a_script_or_build_counts_unless_it_is_a_comment(
        (file, code, comment) in select(&[
            ("run.sh", "nvidia-smi", "#"),
            ("Makefile", "\tnvcc -c add.cu", "#"),
            ("Dockerfile", "FROM nvidia/cuda:12.4.0", "#"),
            ("CMakeLists.txt", "find_package(CUDA REQUIRED)", "#"),
            ("ops.cpp", "#include <cuda_runtime.h>", "//"),
            ("config.yaml", "device: cuda", "#"),
            ("config.json", r#"{"lr":1,"run":{"device":"cuda"}}"#, "//"),
        ][..]),
        live in vec(any::<bool>(), 0..12),
    ) {
        let line = |&live: &bool| if live { format!("{code}\n") } else { format!("{comment} é {code}\n") };
        let found = scan(&[(file, &live.iter().map(line).collect::<String>())]).findings;
        let expected: Vec<u32> = (1..).zip(live).filter(|(_, live)| *live).map(|(line, _)| line).collect();
        prop_assert_eq!(found.iter().map(|finding| finding.line).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_notebooks_findings_lie_on_the_lines_of_its_file(
        cells in vec(vec(select(&["x.cuda()\n", "s = '\\\"é😀\\t'\n", "# x.to(0)\n", "%matplotlib inline\n", "\n"][..]), 0..5), 1..5),
    ) {
        let cells: Vec<String> = cells.iter().map(|lines| lines.concat()).collect();
        let text = notebook(&cells.iter().map(String::as_str).collect::<Vec<_>>());
        let lines = text.lines().zip(1..).filter(|(line, _)| line.contains("x.cuda()\\n"));
        let expected: Vec<_> = lines.map(|(_, line)| format!("a.ipynb:{line} cuda-transfer")).collect();
        prop_assert_eq!(alarms(&scan(&[("a.ipynb", &text)])), expected);
    }
}
