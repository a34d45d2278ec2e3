//! The project as a whole: its files, the imports between them, and what follows from both.

mod advice;
mod arguments;
mod builds;
mod checkpoints;
mod chosen;
mod declared;
mod entries;
mod file;
mod findings;
mod fixes;
mod foreign;
mod forks;
mod graph;
mod handovers;
mod idle;
mod imports;
mod inheritance;
mod invocations;
mod modules;
mod named;
mod needs;
mod overall;
mod overridden;
mod pairs;
mod patterns;
mod plugins;
mod processes;
mod reach;
mod readme;
mod registries;
mod releases;
mod requirements;
mod route;
mod runs;
mod saves;
mod surroundings;
mod survey;
mod switched;
mod translation;
mod twins;
mod uncalled;
mod widening;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use portproof_model::problem::At;
use portproof_model::scan::Unread;
use portproof_model::{Problem, Result, Target};
use rayon::prelude::*;
use ruff_text_size::TextRange;

pub use file::File;
pub use findings::Placed;
pub use route::Assessment;

use crate::files::{self, Format, Source};
use crate::hit::{Hit, When};
use crate::rules::system::CASE_CLASH;
use graph::Graph;
use imports::Imports;
use readme::Readme;

pub struct Project {
    pub folder: PathBuf,
    /// The folder inside that which holds all of the code, as after unpacking an archive. Mostly empty.
    top: String,
    pub target: Target,
    /// Sorted by path.
    pub files: Vec<File>,
    pub imports: Imports,
    /// With what most of the project's runs choose.
    graph: Graph,
    /// Without that, if it is another.
    unchosen: Option<Graph>,
    readme: Readme,
    gaps: Vec<Unread>,
    skipped: Vec<Unread>,
}

impl Project {
    pub fn read(folder: &Path, target: Target) -> Result<Self> {
        let folder = folder.canonicalize().at("scan", folder)?;
        if !folder.is_dir() {
            return Err(Problem::new("not_a_folder", format!("{} is a file.", folder.display()))
                .hint("Scan the project's folder, and name this file as the entry point."));
        }
        std::fs::read_dir(&folder).at("scan", &folder)?;
        let listing = files::list(&folder);
        let mut files: Vec<File> = listing
            .files
            .into_par_iter()
            .with_max_len(8)
            .map(|listed| File::read(&folder, listed, target))
            .collect();
        requirements::settle(&folder, &mut files, target);
        checkpoints::settle(&folder, &mut files, target);
        for (first, second) in listing.clashes {
            let hit = Hit::new(&CASE_CLASH, TextRange::default()).detail(format!("The other is `{first}`."));
            add_hit(&mut files, second, hit.on(target));
        }
        let mut gaps = listing.gaps;
        gaps.extend(files.iter().flat_map(|file| file.gaps.iter().cloned()));
        if !files.iter().any(|file| file.format.is_python() || file.format == Format::CudaSource) {
            gaps.push(files::unread(".", "no_code", "It holds no Python file or notebook."));
        }
        gaps.sort();
        surroundings::settle(&mut files, target);
        drop_unmet_conditions(&mut files);
        let skipped = [listing.skipped, findings::thin_notes(&mut files)].concat();
        builds::settle(&mut files);
        if target == Target::Rocm {
            translation::settle(&mut files);
        }
        let top = top_folder(&files);
        let mut readme = Readme::read(&folder, &top);
        invocations::mark_experiments(&mut files, &readme);
        let imports = Imports::resolve(&folder, &mut files, target);
        invocations::complete(&folder, &mut files, &mut readme);
        plugins::mark(&mut files, &readme, &top);
        declared::mark(&mut files, &mut readme);
        let (graph, unchosen) = (Graph::default(), None);
        let mut project =
            Self { folder, top, target, files, imports, graph, unchosen, readme, gaps, skipped };
        project.open_process_switches();
        project.make_graphs();
        fixes::adjust(&mut project.files, &project.graph);
        project.settle_pairs();
        project.settle_defaults();
        project.settle_idle();
        project.settle_releases();
        Ok(project)
    }

    fn make_graphs(&mut self) {
        let (files, runs) = (&self.files, runs::runs(&self.files, &self.readme));
        let plain = Graph::new(files, &self.imports, &runs);
        (self.graph, self.unchosen) =
            match plain.with_choices(files, |it| chosen::needy_choices(files, it, &runs)) {
                Cow::Owned(graph) => (graph, Some(plain)),
                Cow::Borrowed(_) => (plain, None),
            };
    }

    /// What holds whatever the settings choose.
    fn plain_graph(&self) -> &Graph {
        self.unchosen.as_ref().unwrap_or(&self.graph)
    }

    pub fn find(&self, path: &str) -> Option<usize> {
        file::position(&self.files, path).ok()
    }

    /// The target has a GPU, and one that does not answer to the name `cuda`.
    fn has_other_gpu(&self) -> bool {
        matches!(self.target, Target::Mps | Target::Xpu)
    }

    /// Whether the README starts it with `python -m`, which puts the project's folder on the path and not the file's.
    pub fn is_run_as_module(&self, file: usize) -> bool {
        self.readme.modules.contains(&self.files[file].module().replace('/', "."))
    }

    /// Texts are not kept, so that memory does not grow with the project.
    pub fn source(&self, file: usize) -> Option<Source> {
        let File { path, format, .. } = &self.files[file];
        (*format != Format::Binary).then(|| Source::load(&self.folder, path, *format).ok()).flatten()
    }
}

/// It is never a package, whose own name its imports need.
fn top_folder(files: &[File]) -> String {
    let mut code = files.iter().filter(|file| file.format.is_python());
    let Some(first) = code.next() else { return String::new() };
    let last = code.next_back().unwrap_or(first);
    let shared: Vec<&str> =
        files::ancestors(&first.path).filter(|it| files::is_below(it, &last.path)).collect();
    let is_package = |folder: &str| file::position(files, &files::join(folder, "__init__.py")).is_ok();
    let outside_packages = shared
        .into_iter()
        .rev()
        .take_while(|it| it.is_empty() || !is_package(it) && files::file_name(it) != "src");
    outside_packages.last().unwrap_or_default().to_owned()
}

fn add_hit(files: &mut Vec<File>, path: String, hit: Option<Hit>) {
    let index = file::position(files, &path).unwrap_or_else(|index| {
        files.insert(index, File::unread(path, Format::Binary));
        index
    });
    files[index].hits.extend(hit);
}

fn drop_unmet_conditions(files: &mut [File]) {
    let has_workers = files.iter().any(|file| file.outline.traits.starts_workers);
    let has_cuda_source = files.iter().any(File::is_cuda_code);
    let has_cuda_function =
        files.iter().flat_map(|file| file.outline.outermost()).any(|it| it.name == "cuda");
    for file in files {
        let traits = file.outline.traits;
        let is_module = file.format == Format::Python && !traits.has_main && !traits.does_work;
        file.hits.retain(|hit| match hit.when {
            When::LoadersHaveWorkers => {
                traits.starts_workers || traits.starts_pool || has_workers && is_module
            }
            When::NoCudaFunction => !has_cuda_function,
            When::HasCudaSource | When::LoadsOwnBuild => has_cuda_source,
            _ => true,
        });
    }
}
