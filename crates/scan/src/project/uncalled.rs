//! The functions, classes and methods of a program that no code in use names.
//!
//! It goes by names alone, so a namesake anywhere keeps a definition in use.

use rayon::prelude::*;
use ruff_text_size::TextRange;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Project;
use super::imports::WHOLE;
use super::reach::Ways;
use crate::files::{Format, Source, ancestors, file_name, join};
use crate::python::facts::Word;
use crate::python::mentions::{Mentions, Part};
use crate::python::outline::{MAIN, TOP};
use crate::python::syntax::words;

/// Every file is parsed once more.
const MOST_LINES: u64 = 300_000;
/// Bases that call no method of a subclass with a name of several words, other than the hooks below.
const QUIET_BASES: &[&str] = &["object", "Module", "Sequential", "ModuleList", "Dataset", "ABC"];
/// How the names start or end that libraries call on any object which they are handed.
const HOOK_STARTS: &[&str] =
    &["_", "on_", "before_", "after_", "get_", "set_", "to_", "from_", "reset_", "prepare_", "named_"];
const HOOK_ENDS: &[&str] =
    &["_step", "_dict", "_repr", "_memory", "_grad", "_hook", "_proba", "_transform", "_fit", "_end"];

/// For each file, the places and names of such definitions.
pub type Uncalled = FxHashMap<usize, Vec<(TextRange, String)>>;

impl Project {
    /// A library has none, since its callers are elsewhere.
    pub(super) fn uncalled(&self) -> Uncalled {
        let files = self
            .shows_all_callers()
            .then(|| (0..self.files.len()).into_par_iter().map(|it| self.mentions_in(it)).collect());
        let Some(files): Option<Vec<Mentions>> = files.flatten() else { return Uncalled::default() };
        let mut named: FxHashSet<Word> = files.iter().flat_map(|it| &it.outside).copied().collect();
        let folders = self.files.iter().flat_map(|file| ancestors(&file.path));
        let readmes: FxHashSet<String> =
            folders.map(|it| join(it, "README.md")).chain([self.readme.path.clone()]).collect();
        for path in readmes {
            named.extend(
                Source::load(&self.folder, &path, Format::Config)
                    .iter()
                    .flat_map(|it| words(&it.text))
                    .map(Word::of),
            );
        }
        let strangers = Strangers::new(self, &files);
        let mut waiting: Vec<(usize, &Part, bool)> = (files.iter().enumerate())
            .flat_map(|(file, it)| it.parts.iter().map(move |part| (file, part)))
            .map(|(file, part)| (file, part, strangers.may_call(file, part)))
            .collect();
        // A method waits for its class too, and one that a stranger may call for nothing else.
        let mut used: FxHashSet<(usize, TextRange)> = FxHashSet::default();
        loop {
            let before = waiting.len();
            waiting.retain(|&(file, part, is_open)| {
                let is_used = (is_open || named.contains(&Word::of(&part.name)))
                    && part.class.is_none_or(|class| used.contains(&(file, files[file].parts[class].range)));
                if is_used {
                    used.insert((file, part.range));
                    named.extend(&part.mentions);
                }
                !is_used
            });
            if waiting.len() == before {
                break;
            }
        }
        let mut uncalled = Uncalled::default();
        waiting.into_iter().for_each(|(file, part, _)| {
            uncalled.entry(file).or_default().push((part.range, part.name.clone()))
        });
        uncalled
    }

    fn shows_all_callers(&self) -> bool {
        self.files.iter().map(|file| file.lines).sum::<u64>() <= MOST_LINES
            && self.files.iter().all(|file| {
                !file.format.is_python() || file.gaps.is_empty() && !file.outline.traits.runs_text
            })
            && (0..self.files.len()).any(|file| self.is_script(file) && self.is_main_job(file))
    }

    /// In anything but a Python file, such as settings or a notebook, every word counts.
    fn mentions_in(&self, index: usize) -> Option<Mentions> {
        let file = &self.files[index];
        if file.format != Format::Python {
            let mut mentions = Mentions::default();
            mentions.outside.extend(self.source(index).iter().flat_map(|it| words(it.code())).map(Word::of));
            return Some(mentions);
        }
        let mut mentions = Mentions::read(self.source(index)?.code())?;
        let offers_them = file_name(&file.path) == "__init__.py" && self.is_installable(&self.top)
            || file.stem() == "hubconf";
        if offers_them || file.outline.traits.looks_up_names {
            mentions.outside.extend(&mentions.imported);
        }
        Some(mentions)
    }
}

/// What may call a definition without naming it: a library, a test runner, or code that works a name out.
struct Strangers<'a> {
    project: &'a Project,
    files: &'a [Mentions],
    bases: FxHashMap<&'a str, Vec<&'a str>>,
    fragments: FxHashSet<&'a str>,
    ways: Ways,
    picks_by_name: bool,
    offers_methods: bool,
}

impl<'a> Strangers<'a> {
    fn new(project: &'a Project, files: &'a [Mentions]) -> Self {
        let mut bases: FxHashMap<&str, Vec<&str>> = FxHashMap::default();
        for (class, own) in
            files.iter().flat_map(|it| &it.parts).filter_map(|it| Some((it, it.bases.as_ref()?)))
        {
            bases.entry(&class.name).or_default().extend(own.iter().map(String::as_str));
        }
        let python = (0..files.len()).filter(|&file| project.files[file].format.is_python());
        let starts = python.flat_map(|file| [TOP, MAIN].map(|block| project.graph.node(file, block)));
        let mut outlines = project.files.iter().map(|file| &file.outline);
        Self {
            project,
            files,
            bases,
            fragments: files.iter().flat_map(|it| &it.fragments).map(String::as_str).collect(),
            ways: Ways::search(&project.graph, &starts.collect::<Vec<_>>(), |_| true),
            offers_methods: outlines.clone().any(|it| it.paths.iter().any(|path| path.starts_with("fire"))),
            picks_by_name: outlines.any(|it| {
                let traits = it.traits;
                !it.loaders.is_empty()
                    || traits.loads_by_name
                    || traits.looks_up_names
                    || traits.looks_up_modules
            }),
        }
    }

    fn may_call(&self, index: usize, part: &Part) -> bool {
        let (project, name) = (self.project, part.name.as_str());
        let file = &project.files[index];
        let is_put_together = || {
            self.fragments.iter().any(|it| {
                it.ends_with('_') && name.starts_with(it) || it.starts_with('_') && name.ends_with(it)
            })
        };
        if part.is_handed_on
            || file.is_test()
            || file.is_settings()
            || file.stem() == "hubconf"
            || is_put_together()
        {
            return true;
        }
        match (part.class, &part.bases) {
            (Some(class), _) => {
                self.offers_methods
                    || !name.contains('_')
                    || HOOK_STARTS.iter().any(|it| name.starts_with(it))
                    || HOOK_ENDS.iter().any(|it| name.ends_with(it))
                    || !self.is_quiet(&self.files[index].parts[class].name, 0)
            }
            _ if self.ways.order(project.graph.node(index, WHOLE)).is_some() => true,
            // What a script defines is there to be switched to.
            _ if project.is_script(index) || name.starts_with("__") => true,
            // A base may keep a list of its subclasses.
            (None, Some(bases)) => {
                self.picks_by_name
                    || bases.iter().any(|it| !QUIET_BASES.contains(&it.as_str()) && it != "Function")
            }
            (None, None) => {
                self.picks_by_name && (!project.imports.is_imported[index] || self.may_be_loaded(index))
            }
        }
    }

    fn may_be_loaded(&self, index: usize) -> bool {
        let path = &self.project.files[index].path;
        self.project.files.iter().any(|file| {
            let outline = &file.outline;
            outline.traits.looks_up_modules
                || outline.traits.looks_up_names && !outline.star_imports.is_empty()
                || outline.loaders.iter().any(|it| !it.within.is_empty() && path.contains(&it.within))
        })
    }

    /// No library's class is among its ancestors, or among those of its subclasses.
    fn is_quiet(&self, class: &str, depth: usize) -> bool {
        let is_mixed_in = || {
            let mut families = self.bases.values().filter(|bases| bases.contains(&class));
            families
                .any(|bases| bases.iter().any(|it| !QUIET_BASES.contains(it) && !self.bases.contains_key(it)))
        };
        match self.bases.get(class) {
            Some(bases) => {
                depth < 8
                    && !(depth == 0 && is_mixed_in())
                    && bases.iter().all(|it| self.is_quiet(it, depth + 1))
            }
            None => QUIET_BASES.contains(&class),
        }
    }
}
