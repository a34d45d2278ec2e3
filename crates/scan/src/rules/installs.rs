//! The commands of a shell script that install or build something.

use portproof_model::Target;
use ruff_text_size::TextRange;

use super::dependencies;
use super::scripts::{TOOL, command, is_message};
use super::shell_flow::Flow;
use crate::files::Source;
use crate::hit::Hit;
use crate::python::facts::Word;
use crate::python::syntax::mentions;

const BUILD_OPTIONS: &[&str] = &["--cuda_ext", "_cuda=on", "_cublas=on", "_cuda=1", " cuda=1", " gpu=1"];

/// What follows `pip install`, `conda install` or `uv add`.
pub fn installed(line: &str) -> Option<&str> {
    let added =
        || ["uv add ", "poetry add ", "pixi add "].iter().find_map(|it| Some(line.rsplit_once(it)?.1));
    let Some((tool, packages)) = line.rsplit_once(" install ") else { return added() };
    mentions(tool.rsplit("&&").next()?, &["pip", "conda", "mamba", "setup.py"]).then_some(packages)
}

pub fn installs(packages: &str, range: TextRange, target: Target) -> Vec<Hit> {
    let (packages, rest) = packages.split_once("&&").unwrap_or((packages, ""));
    let words = packages.split_whitespace().map(|word| word.trim_matches(['"', '\'', ';']));
    let later = if rest.is_empty() { Vec::new() } else { command(rest, range, target) };
    words.filter_map(|word| dependencies::requirement(word, range, target)).chain(later).collect()
}

pub fn build_for_cuda(line: &str, range: TextRange) -> Option<Hit> {
    // torch's builds read this one, and it has a note of its own.
    let is_asked = mentions(line, BUILD_OPTIONS) && !line.contains("FORCE_CUDA");
    let hit = is_asked.then(|| Hit::new(&TOOL, range))?.reason("This option builds with nvcc.");
    Some(hit.remedy("Leave it out, or give the build's option for this device."))
}

/// What a script installs of the project's own dependencies, whatever its arguments are.
#[derive(Default)]
pub struct Requests {
    /// The `train` of `pip install -e ".[train]"`, and those after uv's `--extra` or `--group`.
    pub extras: Vec<Word>,
    /// The files after `-r`, as written.
    pub lists: Vec<String>,
}

pub fn requests(source: &Source, target: Target) -> Requests {
    let mut requests = Requests::default();
    if ![" install ", "uv "].iter().any(|it| source.text.contains(it)) {
        return requests;
    }
    let mut flow = Flow::new(&source.text, target, false);
    for (_, line) in source.lines() {
        let line = flow.step(line.trim()).part;
        if flow.is_in_branch() || line.starts_with('#') || is_message(line) {
            continue;
        }
        let after = |flags: &'static [&str]| {
            let pairs = line.split_whitespace().zip(line.split_whitespace().skip(1));
            pairs.filter(move |(flag, _)| flags.contains(flag)).map(|(_, value)| value)
        };
        let packages = installed(line);
        let listed = packages.and_then(|it| it.split_once(".[")?.1.split(']').next());
        let named = after(&["--extra", "--group"]).filter(|_| line.contains("uv "));
        let extras = listed.into_iter().flat_map(|it| it.split(',')).chain(named);
        requests.extras.extend(extras.map(|it| Word::of(it.trim())));
        let lists = after(&["-r"]).filter(|_| packages.is_some());
        requests.lists.extend(lists.map(|it| it.trim_start_matches("./").to_owned()));
    }
    requests
}
