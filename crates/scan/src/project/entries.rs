//! The places where a project is started, and which of them stand for the project.

use std::cell::LazyCell;
use std::path::Path;

use portproof_model::{Problem, Result};

use super::graph::Node;
use super::imports::WHOLE;
use super::needs::Needs;
use super::reach::Reach;
use super::{File, Project};
use crate::files::{Format, ancestors, ends_in, file_name, is_below, is_yaml, join, parent};
use crate::hit::Hit;
use crate::python::outline::{MAIN, TOP};
use crate::python::syntax::{after_each, has_word, mentions};
use crate::rules::device::DEVICE;
use crate::rules::settings::{GPU_OPTION, TRAINER};

/// Words in the name of a script that applies a trained model.
const ONLY_APPLY: &[&str] = &["predict", "infer", "demo", "test", "eval", "sample", "export"];

/// Words that make `train_….py` a helper of the training.
const PARTS_OF_A_JOB: &[&str] = &["util", "dataset", "dataload", "option", "config", "args"];

/// Starts that make `…_training.py` a step before or after it.
const CHORES: &[&str] =
    &["create_", "clean_", "filter_", "format_", "prep", "make_", "convert_", "plot_", "split_"];

impl Project {
    pub fn is_script(&self, index: usize) -> bool {
        let file = &self.files[index];
        let traits = file.outline.traits;
        let is_started = traits.has_main || traits.does_work && !self.imports.is_imported[index];
        file.format == Format::Notebook
            || file.stem() == "__main__"
            || is_started && file.stem() != "__init__"
    }

    fn is_started(&self, file: usize) -> bool {
        self.is_script(file) || self.files[file].is_plugin
    }

    /// Beside a training script, `run.py` only runs what was trained, and so does an `inference/main.py` anywhere.
    pub(super) fn is_main_job(&self, file: usize) -> bool {
        let stem =
            self.files[file].stem().trim_start_matches(|c: char| c.is_ascii_digit() || c == '_' || c == '-');
        let folder = parent(&self.files[file].path);
        let is_chore = CHORES.iter().any(|it| stem.starts_with(it)) || has_word(folder, &["preprocess"]);
        if is_chore && !stem.starts_with("train") && !stem.contains("learning")
            || stem == "main" && folder.split('/').any(only_evaluates)
        {
            return false;
        }
        let has_training_beside = || {
            let training = self.find(&join(parent(&self.files[file].path), "train.py"));
            training.is_some_and(|training| self.is_script(training) && !self.imports.is_imported[training])
        };
        ["train", "main", "pretrain", "finetune"].iter().any(|start| {
            stem.trim_start_matches("run_").starts_with(start) && !has_word(stem, PARTS_OF_A_JOB)
        }) || ["_main", "_train", "_training", "_pretraining", "_finetuning"]
            .iter()
            .any(|end| stem.ends_with(end))
            || stem.split('_').any(|word| matches!(word, "pretrain" | "finetune"))
                && !has_word(stem, ONLY_APPLY)
                && !has_word(stem, PARTS_OF_A_JOB)
            || stem.contains("training_script")
            || matches!(stem, "exp_runner" | "plain_train_net")
            || stem == "run" && !has_training_beside()
            || self.files[file].is_plugin
    }

    pub(super) fn is_side_matter(&self, file: usize) -> bool {
        self.files[file].is_side_matter()
    }

    pub(super) fn is_example(&self, file: usize) -> bool {
        mentions(parent(&self.files[file].path), &["example", "tutorial", "demo"])
    }

    pub(super) fn is_web_demo(&self, file: usize) -> bool {
        self.files[file].outline.paths.iter().any(|path| matches!(path.as_str(), "gradio" | "streamlit"))
    }

    pub fn is_installable(&self, folder: &str) -> bool {
        let holds = |folder: &str| {
            ["setup.py", "pyproject.toml", "setup.cfg"]
                .iter()
                .any(|name| self.find(&join(folder, name)).is_some())
        };
        holds(folder) || holds(parent(folder))
    }

    fn has_main_job_in(&self, folder: &str) -> bool {
        let mut inside = self.candidates().filter(|&file| parent(&self.files[file].path) == folder);
        inside.any(|file| self.is_script(file) && self.is_main_job(file))
    }

    fn below_top<'f>(&self, file: &'f File) -> &'f str {
        file.path.strip_prefix(&self.top).map_or(&file.path, |it| it.trim_start_matches('/'))
    }

    /// A package or hub file that other people import.
    fn is_library(&self, index: usize) -> bool {
        let file = &self.files[index];
        let path = self.below_top(file);
        let above = parent(parent(path));
        // `lab/net` is the library if `lab` is a bare namespace that holds all of the project's packages.
        let is_in_namespace = || {
            let mut packages = self.files.iter().filter(|it| it.stem() == "__init__" && !it.is_side_matter());
            above != "src"
                && parent(above).is_empty()
                && packages.all(|it| it.path.starts_with(parent(&file.path)))
        };
        // Beside scripts, or imported as `src.net`, the packages in `src` are parts of a program.
        let names_src = |file: &File| file.outline.paths.iter().any(|path| path.starts_with("src."));
        let is_in_src = || {
            above == "src"
                && !self.has_main_job_in(&join(&self.top, "src"))
                && !self.files.iter().any(|it| !it.is_side_matter() && names_src(it))
        };
        let is_top_package =
            file.stem() == "__init__" && (above.is_empty() || is_in_src() || is_in_namespace());
        path == "hubconf.py"
            || is_top_package && self.is_installable(&self.top) && !self.is_side_matter(index)
    }

    pub(super) fn entry_files(&self) -> Vec<usize> {
        let started: Vec<usize> =
            self.candidates().filter(|&file| self.is_started(file) || self.is_library(file)).collect();
        if started.is_empty() {
            self.candidates().filter(|&file| !self.imports.is_imported[file]).collect()
        } else {
            started
        }
    }

    /// The entry points, and the modules that can only be loaded by name.
    pub(super) fn start_files(&self) -> Vec<usize> {
        let is_start =
            |&file: &usize| self.is_started(file) || self.is_library(file) || !self.imports.is_imported[file];
        self.candidates().filter(is_start).collect()
    }

    fn candidates(&self) -> impl Iterator<Item = usize> {
        (0..self.files.len()).filter(|&index| {
            let file = &self.files[index];
            file.format.is_python()
                && !file.is_test()
                && !matches!(file.stem(), "setup" | "conf" | crate::patch::HELPER)
        })
    }

    /// The modules and packages directly inside a library, which its users import where `__init__.py` is bare.
    pub(super) fn library_members(&self) -> Vec<usize> {
        let is_member = |&index: &usize| {
            let package = parent(self.files[index].module());
            !package.is_empty()
                && !self.is_script(index)
                && self.find(&join(package, "__init__.py")).is_some_and(|init| self.is_library(init))
        };
        self.candidates().filter(is_member).collect()
    }

    pub(super) fn roots_of(&self, file: usize) -> Vec<Node> {
        let second = if self.is_started(file) { MAIN } else { WHOLE };
        vec![self.graph.node(file, TOP), self.graph.node(file, second)]
    }

    /// Tells whether a hit, in the file of that number, names CUDA in settings that a run of `script` may load.
    pub(super) fn device_settings_of(&self, script: usize, reach: &Reach) -> impl Fn(usize, &Hit) -> bool {
        let source = LazyCell::new(move || self.source(script));
        let reads_yaml = LazyCell::new(move || {
            let is_reader = |name: &String| {
                matches!(name.split('.').next(), Some("yaml" | "ruamel" | "omegaconf" | "hydra"))
                    || name.ends_with("LightningCLI")
            };
            let mut reached = (0..self.files.len()).filter(|&file| self.is_reached(file, reach));
            reached.any(|file| self.files[file].outline.paths.iter().any(is_reader))
        });
        move |settings, hit| {
            let File { path, format, .. } = &self.files[settings];
            let is_near = || is_yaml(path) && is_below(self.files[script].home(), path) && *reads_yaml;
            *format == Format::Config
                && (hit.is(&DEVICE)
                    || hit.is(&TRAINER)
                    || (hit.is(&GPU_OPTION) || hit.is(&crate::rules::transfers::INDEX))
                        && hit.impact.asks_for_action())
                && (is_near() || source.as_ref().is_some_and(|it| names_settings(it.code(), path)))
        }
    }

    /// For each block, whether it needs CUDA in a run of `file`.
    pub(super) fn needs_of<'n>(&self, file: usize, needs: &'n Needs) -> &'n [bool] {
        if self.only_applies(file) { &needs.to_run } else { &needs.to_train }
    }

    pub(super) fn only_applies(&self, file: usize) -> bool {
        let stem = self.files[file].stem();
        !stem.contains("train") && has_word(stem, ONLY_APPLY)
    }

    /// The blocks through which a start of `file` must come to need CUDA. None, if it need not.
    pub(super) fn roots_needing_cuda(&self, file: usize, needs: &[bool]) -> Vec<Node> {
        let needy = |nodes: &[Node]| nodes.iter().copied().filter(|&node| needs[node]).collect::<Vec<_>>();
        let own = needy(&self.roots_of(file));
        if !own.is_empty() || self.is_started(file) {
            return own;
        }
        // A library that imports cleanly still needs CUDA if most of what it offers does.
        let offered: Vec<Node> =
            self.graph.edges_from(self.graph.node(file, WHOLE)).iter().map(|edge| edge.to()).collect();
        Some(needy(&offered)).filter(|needy| needy.len() * 2 >= offered.len()).unwrap_or_default()
    }

    /// How far down an entry point lies. A module with a self-test at its end ranks last.
    pub(super) fn remoteness(&self, file: usize) -> (bool, usize) {
        let is_self_test = self.imports.is_imported[file] && self.is_script(file) && !self.is_main_job(file);
        let is_at_top = self.is_library(file) || self.files[file].is_plugin;
        let depth = if is_at_top {
            0
        } else {
            self.below_top(&self.files[file]).trim_end_matches("/__init__.py").matches('/').count()
        };
        (self.is_side_matter(file) || is_self_test && depth > 0, depth)
    }

    pub(super) fn find_entry(&self, entry: &str) -> Result<usize> {
        let inside = |path: &Path| Some(path.strip_prefix(&self.folder).ok()?.to_string_lossy().into_owned());
        let real = self.folder.join(entry).canonicalize().ok().and_then(|real| inside(&real));
        let found = self
            .find(entry)
            .or_else(|| self.find(&real?))
            .filter(|&file| self.files[file].format.is_python());
        found.ok_or_else(|| {
            let known: Vec<&str> =
                self.entry_files().into_iter().take(5).map(|file| self.files[file].path.as_str()).collect();
            let examples =
                if known.is_empty() { String::new() } else { format!(", such as {}", known.join(", ")) };
            Problem::new(
                "bad_entry",
                format!("{entry} is not a Python file or notebook in {}.", self.folder.display()),
            )
            .hint(format!("Give a path relative to that folder{examples}."))
        })
    }
}

/// Such as `inference` or `Evaluation_Scripts`.
fn only_evaluates(folder: &str) -> bool {
    let folder = folder.to_ascii_lowercase();
    matches!(
        folder.trim_end_matches("scripts").trim_end_matches(['_', '-']),
        "inference" | "eval" | "evaluation"
    )
}

/// By the file's name, by its folder as in `"yamls/" + name`, or by a folder above it as Hydra's `config_path`.
fn names_settings(code: &str, path: &str) -> bool {
    let mut folders = after_each(code, "config_path").filter_map(|rest| rest.split(['"', '\'']).nth(1));
    after_each(code, file_name(path)).next().is_some()
        || !parent(path).is_empty()
            && ["/\"", "/'"].iter().any(|end| code.contains(&format!("{}{end} +", file_name(parent(path)))))
        || folders.any(|folder| ancestors(path).any(|it| ends_in(it, folder.trim_matches(['.', '/']))))
}
