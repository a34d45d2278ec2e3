//! One file, read by the rules for its format.

use std::path::Path;
use std::sync::OnceLock;

use portproof_model::Target;
use portproof_model::scan::Unread;

use super::builds::Build;
use super::declared::{self, Declared};
use super::findings::without_surplus_notes;
use super::requirements;
use crate::choices::{self, Choices};
use crate::commands;
use crate::files::{self, Format, Listed, Source, checksum, unread};
use crate::hit::{Hit, Tie};
use crate::patch::HELPER;
use crate::python;
use crate::python::calls::Calls;
use crate::python::conditions::Conditions;
use crate::python::facts::{Fact, Word};
use crate::python::outline::{Block, BlockId, MAIN, Outline};
use crate::python::syntax::{has_word, mentions};
use crate::rules::installs::{self, Requests};
use crate::rules::operators::{self, Operators};
use crate::rules::{cmake, configs, manifests, native, scripts, shipping, translation, variables};

#[rustfmt::skip]
const SIDE_FOLDERS: &[&str] = &[
    "docs", "doc", "benchmark", "benchmarks", "third_party", "thirdparty", "3rdparty", "external", "extern",
    "submodules", "vendor", "csrc", "dev", "old", "legacy", "deprecated", "obsolete", "archive", "backup",
];

pub struct File {
    pub path: String,
    pub format: Format,
    pub hits: Vec<Hit>,
    /// Without blocks for anything but Python.
    pub outline: Outline,
    pub gaps: Vec<Unread>,
    pub lines: u64,
    /// Of the bytes that the fixes were worked out for.
    pub checksum: Option<String>,
    /// On ROCm: the files that native source includes, or how the names start of those that a script builds.
    pub named_sources: Vec<String>,
    /// C or C++ that uses CUDA's libraries.
    pub calls_cuda: bool,
    pub cpu_code: native::CpuCode,
    pub operators: Operators,
    /// One for a configuration, and one for each command of a script.
    pub choices: Vec<Choices>,
    /// The lists of requirements that it has installed with its own.
    pub includes: Vec<String>,
    /// It is such a list, and names torch.
    pub lists_torch: bool,
    /// The optional groups of the project's dependencies that it installs.
    pub extras: Vec<Word>,
    /// The single modules that it has installed, outside any package.
    pub installed_modules: Vec<String>,
    /// The files that it has installed as programs.
    pub installed_scripts: Vec<String>,
    /// The modules beside it that Hugging Face loads as remote code.
    pub remote_modules: Vec<String>,
    /// The commands and plugins that it has installed.
    pub declared: Vec<Declared>,
    /// Of the extensions that it declares.
    pub build: Build,
    /// It is the project's part of a run that an installed trainer starts.
    pub is_plugin: bool,
    /// The README starts it as the project's work, so a folder of tests does not make it a test.
    pub is_experiment: bool,
    /// Read when they are first asked for.
    pub conditions: OnceLock<Conditions>,
    pub calls: OnceLock<Calls>,
}

impl File {
    pub fn unread(path: String, format: Format) -> Self {
        let blocks = vec![Block::default(); if format.is_python() { 2 } else { 0 }];
        let outline = Outline { blocks, ..Outline::default() };
        Self {
            path,
            format,
            hits: Vec::new(),
            outline,
            gaps: Vec::new(),
            lines: 0,
            checksum: None,
            named_sources: Vec::new(),
            calls_cuda: false,
            cpu_code: native::CpuCode::Nothing,
            operators: Operators::default(),
            choices: Vec::new(),
            includes: Vec::new(),
            lists_torch: false,
            extras: Vec::new(),
            installed_modules: Vec::new(),
            installed_scripts: Vec::new(),
            remote_modules: Vec::new(),
            declared: Vec::new(),
            build: Build::NeedsCuda,
            is_plugin: false,
            is_experiment: false,
            conditions: OnceLock::new(),
            calls: OnceLock::new(),
        }
    }

    pub fn read(folder: &Path, listed: Listed, target: Target) -> Self {
        let mut file = Self::unread(listed.path, listed.format);
        match file.apply_rules(folder, target) {
            // A large YAML or JSON file is data, not settings.
            Err(gap) if file.format == Format::Config && gap.code == "too_large" => {}
            Err(gap) => file.gaps.push(gap),
            Ok(()) => {}
        }
        file
    }

    /// A file that was not read whole may be nested beyond the parser's strength.
    pub fn can_be_parsed_again(&self) -> bool {
        self.format == Format::Python && self.gaps.is_empty()
    }

    fn apply_rules(&mut self, folder: &Path, target: Target) -> Result<(), Unread> {
        if self.format == Format::Binary {
            let failed = |error| unread(&self.path, "unreadable", format!("It cannot be read: {error}."));
            self.hits.extend(
                native::binary(&folder.join(&self.path)).map_err(failed)?.and_then(|hit| hit.on(target)),
            );
            return Ok(());
        }
        let source = Source::load(folder, &self.path, self.format)?;
        if self.format != Format::Config {
            self.lines = memchr::memchr_iter(b'\n', source.code().as_bytes()).count() as u64;
        }
        if matches!(files::file_name(&self.path), "setup.py" | "setup.cfg" | "pyproject.toml") {
            self.installed_modules = shipping::listed_modules(&source);
            self.installed_scripts = shipping::listed_scripts(&source);
            self.declared = declared::read(&source);
        } else if self.path.ends_with("config.json") {
            self.remote_modules = shipping::remote_modules(&source);
        }
        if target == Target::Rocm {
            self.named_sources = translation::named_sources(self.format, &source);
        }
        if self.format.is_python() {
            return self.read_python(folder, &source, target);
        }
        if matches!(self.format, Format::Requirements | Format::Manifest)
            || self.format == Format::Config && manifests::is_conda_environment(&source)
        {
            self.includes = requirements::includes(&self.path, &source);
            self.lists_torch = source.text.contains("torch");
        }
        let hits = self.text_hits(folder, &source, target);
        let hits = hits
            .map_err(|error| unread(&self.path, "syntax_error", format!("It is not valid TOML: {error}.")))?;
        self.hits.extend(without_surplus_notes(hits.into_iter().filter_map(|hit| hit.on(target))));
        Ok(())
    }

    fn read_python(&mut self, folder: &Path, source: &Source, target: Target) -> Result<(), Unread> {
        if self.stem() == HELPER {
            return Ok(());
        }
        let reading = python::read(&self.path, source, target)?;
        (self.outline, self.hits) = (reading.outline, reading.hits);
        for mut hit in manifests::script_header(source, target) {
            hit.block = MAIN;
            self.hits.extend(hit.on(target));
        }
        if reading.gap.is_some() {
            // After a syntax error, the parser may put the rest of the file into the body that it was reading.
            self.outline.dormant.clear();
        }
        self.gaps.extend(reading.gap);
        if self.is_settings() {
            self.choices = vec![choices::of_config(source, true)];
        }
        if self.hits.iter().any(|hit| hit.fix.is_some()) {
            if files::is_reached_without_links(&folder.join(&self.path)) && source.encode("").is_some() {
                self.checksum = Some(checksum(&source.bytes));
            } else {
                self.hits.iter_mut().for_each(|hit| hit.fix = None);
            }
        }
        Ok(())
    }

    fn text_hits(&mut self, folder: &Path, source: &Source, target: Target) -> Result<Vec<Hit>, String> {
        let untranslated = |is_cuda| {
            if target == Target::Rocm { translation::obstacles(source, is_cuda) } else { Vec::new() }
        };
        Ok(match self.format {
            Format::CudaSource => {
                self.outline.extensions.extend(native::module_name(source));
                if mentions(self.stem(), &["cpu"]) && !source.text.contains("__global__") {
                    self.cpu_code = native::cpu_code(&self.path, source, false);
                }
                let is_trial = ["test_", "bench_"].iter().any(|it| self.stem().starts_with(it))
                    && source.text.contains("int main(");
                [
                    vec![native::cuda_source(source).note_if(is_trial)],
                    native::removed_headers(source),
                    untranslated(true),
                ]
                .concat()
            }
            Format::NativeSource => {
                let headers = native::headers(source);
                let needs_toolkit = headers
                    .iter()
                    .cloned()
                    .filter_map(|hit| hit.on(Target::Cpu))
                    .any(|hit| hit.impact.asks_for_action());
                self.outline.extensions.extend(native::module_name(source).filter(|_| needs_toolkit));
                self.calls_cuda = native::calls_cuda(source, &headers);
                self.cpu_code = native::cpu_code(&self.path, source, needs_toolkit);
                self.operators = operators::read(source);
                let for_intel = native::intel_header(source).filter(|_| !self.is_side_matter());
                [headers, native::removed_headers(source), untranslated(false), Vec::from_iter(for_intel)]
                    .concat()
            }
            Format::CMake => {
                self.outline.traits.builds_without_cuda = cmake::goes_on_without_cuda(source);
                self.outline.extensions = cmake::modules(source);
                cmake::read(source)
            }
            Format::Shell => {
                self.choices = commands::thinned(commands::read(source));
                self.outline.extensions = scripts::libraries(source);
                Requests { extras: self.extras, lists: self.includes } = installs::requests(source, target);
                self.outline.variables_set = variables::set_by_script(source);
                let is_makefile = mentions(files::file_name(&self.path), &["makefile"]);
                let option = is_makefile.then(|| native::build_option(source)).flatten();
                scripts::script(source, target, false).into_iter().chain(option).collect()
            }
            Format::Container => {
                self.installed_scripts = shipping::copied_scripts(source);
                scripts::script(source, target, true)
            }
            Format::Submodules => self.empty_submodules(folder, source),
            Format::Requirements => manifests::requirements(source, target),
            Format::Manifest => manifests::manifest(&source.text, target)?,
            Format::SetupConfig => manifests::setup_config(source, target),
            Format::Lock => manifests::lock(source, target)?,
            Format::Config if manifests::is_conda_environment(source) => {
                manifests::conda_environment(source, target)
            }
            Format::Config if configs::is_data(&self.path, source) => Vec::new(),
            Format::Config => {
                self.choices = vec![choices::of_config(source, false)];
                configs::read(&self.path, source, target)
            }
            Format::Python | Format::Notebook | Format::Binary => Vec::new(),
        })
    }

    fn empty_submodules(&mut self, folder: &Path, source: &Source) -> Vec<Hit> {
        let mut hits = Vec::new();
        for (range, path) in native::submodules(source) {
            let path = files::join(files::parent(&self.path), &path);
            let mut entries = std::fs::read_dir(folder.join(&path)).into_iter().flatten().flatten();
            if !entries.any(|entry| entry.file_name() != ".git") {
                self.gaps.push(unread(
                    &path,
                    "empty_submodule",
                    "It is a submodule that has not been fetched.",
                ));
                let holds_data = path.split('/').any(|it| {
                    matches!(
                        it,
                        "data" | "dataset" | "datasets" | "docs" | "assets" | "weights" | "checkpoints"
                    )
                });
                hits.push(Hit::new(&native::SUBMODULE, range).note_if(holds_data));
            }
        }
        hits
    }

    /// The file's name up to its first dot.
    pub fn stem(&self) -> &str {
        files::file_name(&self.path).split('.').next().unwrap_or_default()
    }

    /// `a/b` for both `a/b.py` and `a/b/__init__.py`.
    pub fn module(&self) -> &str {
        self.path.trim_end_matches(".py").trim_end_matches("/__init__")
    }

    pub fn is_settings(&self) -> bool {
        let is_settings_folder = |folder: &str| {
            folder == "cfgs"
                || ["cfg", "config", "configs", "settings"].iter().any(|word| folder.ends_with(word))
        };
        self.format == Format::Config
            || self.format == Format::Python
                && !self.is_test()
                && (files::parent(&self.path).split('/').any(is_settings_folder)
                    || matches!(self.stem(), "config" | "configs") && self.passes().next().is_none())
    }

    /// It trains or tries a model, to judge by its name or its own calls.
    pub fn is_job(&self) -> bool {
        self.outline.facts.iter().any(|(_, fact)| *fact == Fact::Trains)
            || mentions(self.stem(), &["train", "main", "test", "infer", "finetun"])
            || matches!(self.stem(), "run" | "launch")
            || self.stem().starts_with("run_")
                && !mentions(self.stem(), &["prep", "data", "convert", "plot", "download", "metric"])
    }

    /// The folder of the project that a script belongs to, which lies above `tools` or `scripts`.
    pub fn home(&self) -> &str {
        let is_tool_folder =
            |folder: &&str| has_word(files::file_name(folder), &["tool", "script", "run", "bin", "cli"]);
        files::ancestors(&self.path).find(|folder| !is_tool_folder(folder)).unwrap_or_default()
    }

    /// Whether it trains or tries a model, and belongs to the project that holds `path`.
    pub fn runs_models_in(&self, path: &str) -> bool {
        self.is_plugin
            || self.format == Format::Python
                && (self.outline.traits.has_main || self.outline.traits.does_work)
                && self.is_job()
                && files::is_below(self.home(), path)
    }

    /// The methods in which its models compute.
    pub fn passes(&self) -> impl Iterator<Item = BlockId> {
        let definitions = self.outline.definitions.iter();
        definitions.filter(|it| matches!(it.name.as_str(), "forward" | "training_step")).map(|it| it.block)
    }

    pub fn is_cuda_code(&self) -> bool {
        self.format == Format::CudaSource
            || self.format == Format::Binary && self.hits.iter().any(|hit| hit.is(&native::BINARY))
    }

    pub fn defies_translation(&self) -> bool {
        self.hits.iter().any(|hit| hit.is(&translation::UNTRANSLATED) && hit.tie == Tie::Required)
    }

    pub fn is_in(&self, folders: &[&str]) -> bool {
        files::parent(&self.path).split('/').any(|folder| folders.contains(&folder))
    }

    pub fn is_side_matter(&self) -> bool {
        self.is_test() || self.is_in(SIDE_FOLDERS)
    }

    /// A name is not enough: in research code, `test.py` evaluates the model.
    pub fn is_test(&self) -> bool {
        self.is_in(&["tests", "test", "unit_tests", "unittests"]) && !self.is_experiment
            || mentions(self.stem(), &["test"])
                && (self.stem() == "conftest" || self.imports_test_framework())
    }

    pub fn imports_test_framework(&self) -> bool {
        self.outline.paths.iter().any(|path| matches!(path.as_str(), "pytest" | "unittest"))
    }
}

/// The number of the file among the sorted `files`, or else where it would go.
pub fn position(files: &[File], path: &str) -> Result<usize, usize> {
    files.binary_search_by(|file| file.path.as_str().cmp(path))
}
