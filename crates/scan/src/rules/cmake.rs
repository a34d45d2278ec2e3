//! CMake's lists.

use std::sync::LazyLock;

use portproof_model::Target;
use portproof_model::scan::FindingKind::Build;
use portproof_model::scan::Impact::Blocks;
use regex::Regex;

use super::native::{self, outside_conditionals};
use super::{Example, Impacts, Rule};
use crate::files::Source;
use crate::hit::Hit;
use crate::python::syntax::mentions;

pub const CMAKE: Rule = Rule {
    code: "cmake-cuda",
    title: "CMake asks for CUDA",
    kind: Build,
    impacts: Impacts::everywhere(Blocks),
    reason: "Configuration fails without the CUDA toolkit.",
    remedy: "Make CUDA an option of the build.",
    example: Example {
        file: "CMakeLists.txt",
        before: "enable_language(CUDA)",
        after: "if(WITH_CUDA)\n  enable_language(CUDA)\nendif()",
    },
};

pub fn read(source: &Source) -> Vec<Hit> {
    let demands = demands(source);
    let default = option_that_is_on(source, &demands);
    demands.into_iter().chain(default).chain(native::build_option(source)).collect()
}

/// `option(USE_CUDA "…" ON)`, where the first test of that option leads straight to a demand.
fn option_that_is_on(source: &Source, demands: &[Hit]) -> Option<Hit> {
    static OPTION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i)^option\s*\(\s*(\w*(?:CUDA|GPU)\w*)\s+"[^"]*"\s+ON\s*\)"#).expect("a valid pattern")
    });
    source.lines().find_map(|(range, line)| {
        let name = OPTION.captures(line)?.get(1)?.as_str();
        let start = ["if(", "if ("].iter().find_map(|it| source.text.find(&format!("{it}{name})")))?;
        let demand = demands.iter().find(|it| it.range.start().to_usize() > start)?;
        let between = &source.text[start + 2..demand.range.start().to_usize()];
        let command = &source.text[demand.range];
        let is_certain = !mentions(between, &["if(", "if (", "else"])
            && mentions(command, &["enable_language", "required"])
            && !mentions(&source.text, &[&format!("set({} off", name.to_ascii_lowercase())]);
        let hit = Hit::new(&CMAKE, range).when(demand.when).detail("This option is on by default.");
        is_certain.then(|| hit.remedy(format!("Configure with `-D{name}=OFF`.")))
    })
}

/// The rest of a `project(…)` that goes over several lines.
fn is_list_of_languages(line: &str) -> bool {
    line.trim_end_matches(')').split_whitespace().all(|it| matches!(it, "c" | "cxx" | "cuda"))
}

fn demands(source: &Source) -> Vec<Hit> {
    let asks =
        ["project", "enable_language", "find_package", "cuda_add_", "target_link_libraries", "languages"];
    let is_cuda = |line: &str| {
        (asks.iter().any(|command| line.starts_with(command)) || is_list_of_languages(line))
            && line
                .split(|c: char| !c.is_alphanumeric())
                .any(|word| matches!(word, "cuda" | "cudatoolkit" | "cudnn"))
    };
    let only_looks = |hit: &Hit| {
        let line = source.text[hit.range].trim().to_ascii_lowercase();
        line.starts_with("find_package")
            && line.contains(')')
            && !line.contains("required")
            && mentions(&source.text, &["cuda_found", "toolkit_found", "quiet"])
    };
    let hits = outside_conditionals(source, &CMAKE, (&["if(", "if ("], "endif"), is_cuda).into_iter();
    let is_command = |hit: &Hit| {
        let command = source.text[..hit.range.end().to_usize()].rsplit_once('(').map_or("", |it| it.0);
        source.text[hit.range].contains('(')
            || command
                .trim_end()
                .rsplit(char::is_whitespace)
                .next()
                .is_some_and(|it| it.eq_ignore_ascii_case("project"))
    };
    hits.filter(is_command).map(|hit| if only_looks(&hit) { hit.note_if(true) } else { hit }).collect()
}

/// The Python modules that it builds in any case, from CUDA source or in a project that cannot be configured without CUDA.
pub fn modules(source: &Source) -> Vec<String> {
    let adds =
        |line: &str| line.starts_with("pybind11_add_module") || line.starts_with("nanobind_add_module");
    let always = outside_conditionals(source, &CMAKE, (&["if(", "if ("], "endif"), adds);
    let asks_for_cuda = demands(source).into_iter().filter_map(|it| it.on(Target::Cpu)).any(|it| {
        let line = source.text[it.range].to_ascii_lowercase();
        it.impact == Blocks && (!line.contains("find_package") || line.contains("required"))
    });
    let module = |hit: Hit| {
        let arguments = source.text[hit.range.start().to_usize()..].split(['(', ')']).nth(1)?;
        let mut words = arguments.split_whitespace();
        let name = words.next().filter(|_| asks_for_cuda || words.any(|it| it.ends_with(".cu")))?;
        let project =
            || source.text.split_once("project(")?.1.split([' ', ')', '\r', '\n']).find(|it| !it.is_empty());
        let name = if name == "${PROJECT_NAME}" { project()? } else { name };
        hit.on(Target::Cpu).filter(|it| it.impact == Blocks).map(|_| name.to_owned())
    };
    always.into_iter().filter_map(module).collect()
}

/// Whether it has steps for a build without CUDA, other than to stop.
pub fn goes_on_without_cuda(source: &Source) -> bool {
    static TEST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?im)^\s*if\s*\(\s*NOT\s+\w*(?:WITH|USE|ENABLE)_CUDA\s*\)\s*(.*)")
            .expect("a valid pattern")
    });
    TEST.captures_iter(&source.text).any(|test| !mentions(&test[1], &["fatal_error", "return"]))
}
