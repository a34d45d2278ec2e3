//! Finds what ties a project to CUDA, chooses its route and writes the patch.
//!
//! Files are read, never run and never written. `files` lists and decodes them. `python` and
//! `rules` turn each into hits and an outline. `project` joins the outlines into one graph, which
//! shows the hits that the target reaches and the entry points that cannot do without CUDA.

mod choices;
mod commands;
mod coverage;
mod files;
mod formula;
mod hit;
mod patch;
mod project;
mod python;
mod reference;
mod rules;
mod sarif;
mod tables;

use std::path::{Component, Path};

use portproof_model::scan::{Excerpt, ExcerptLine, Scan};
use portproof_model::{Problem, Result, Target};

pub use files::checksum;
pub use patch::{Change, Draft};
pub use reference::{package_reference, rule_reference};
pub use sarif::sarif;
pub use tables::{replacement_of_module, replacement_of_package};

use files::{Format, Source};
use project::Project;

/// Syntax trees are walked and dropped by recursion. Only the pages that get used cost memory.
const STACK_BYTES: usize = 256 << 20;
const MOST_EXCERPT_LINES: usize = 2_000;

/// Scans `folder`, or only what the script `entry` in it reaches.
pub fn scan(folder: &Path, target: Target, entry: Option<&str>) -> Result<Scan> {
    on_deep_stacks(|| {
        let project = Project::read(folder, target)?;
        let scan = project.assess(entry)?.scan;
        // Freeing a large project takes a while, and the caller need not wait for it.
        rayon::spawn(move || drop(project));
        Ok(scan)
    })
}

/// The safe fixes for [`scan`]'s findings, and with `review` those that need one too.
pub fn draft_patch(folder: &Path, target: Target, entry: Option<&str>, review: bool) -> Result<Draft> {
    on_deep_stacks(|| {
        let project = Project::read(folder, target)?;
        patch::draft(&project, project.assess(entry)?, review)
    })
}

/// The lines of code within `context` of `line`, in a file of a kind that the scan reads.
pub fn excerpt(folder: &Path, path: &str, line: u32, context: u32) -> Result<Excerpt> {
    if !Path::new(path).components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(Problem::new("outside_project", format!("{path} is not inside the project."))
            .hint("Give a path relative to the project's folder."));
    }
    let format = Format::of(path).unwrap_or(Format::Shell);
    if format == Format::Binary {
        return Ok(Excerpt::default());
    }
    let source = Source::load(folder, path, format).map_err(|unread| {
        Problem::new(&unread.code, format!("Could not show {path}. {}", unread.reason)).hint("Scan again.")
    })?;
    let near = source.numbered_lines().filter(|(number, _)| number.abs_diff(line) <= context);
    Ok(Excerpt {
        lines: near.take(MOST_EXCERPT_LINES).map(|(number, text)| ExcerptLine { number, text }).collect(),
    })
}

fn on_deep_stacks<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    // A cluster's login node has many cores and little memory for each user.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(cores.min(8)).stack_size(STACK_BYTES).build();
    let pool = pool.map_err(|error| {
        Problem::new("no_threads", format!("Could not start the scan's threads: {error}."))
            .hint("Raise the limits that `ulimit -a` shows, or use another machine.")
    })?;
    pool.install(work)
}

fn target_name(target: Target) -> &'static str {
    match target {
        Target::Mps => "MPS",
        Target::Rocm => "ROCm",
        Target::Xpu => "XPU",
        Target::Cpu => "the CPU",
    }
}
