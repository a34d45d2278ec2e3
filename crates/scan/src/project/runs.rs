//! The runs that a project describes: in its README, its scripts, its configuration files and its defaults.

use rustc_hash::FxHashMap;

use super::File;
use super::readme::{Readme, ends_with_path};
use crate::choices::{Choices, MODEL_KEYS, Setting};
use crate::files::{Format, ancestors, file_name, parent, shared_folders};
use crate::formula::Scalar;
use crate::python::syntax::mentions;

/// Files that one run's settings are gathered from.
const MOST_BASES: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// It is a run of the very script whose route is being chosen.
    Own {
        is_documented: bool,
    },
    /// The README gives it, or a script that the README names.
    Documented,
    /// What a script's options are when none is given.
    Default,
    Present,
}

impl Standing {
    pub fn is_own(self) -> bool {
        matches!(self, Self::Own { .. })
    }

    pub fn is_documented(self) -> bool {
        matches!(self, Self::Documented | Self::Own { is_documented: true })
    }
}

/// A setting's value, and the file that gives it.
pub type Given<'a> = (&'a Scalar, &'a str);

#[derive(Clone)]
pub struct Run<'a> {
    pub standing: Standing,
    pub is_command: bool,
    /// Its model is the one that the README's title names.
    bears_title: bool,
    /// The command or file itself, then those it builds on, each with its path.
    parts: Vec<(&'a Choices, &'a str)>,
    /// With those of the files it builds on, and each with the file that holds it.
    pub settings: Vec<(&'a Setting, &'a str)>,
    /// The configuration files among those.
    pub files: Vec<usize>,
}

impl<'a> Run<'a> {
    pub fn of_defaults(script: &'a File) -> Self {
        Index { files: &[], by_name: FxHashMap::default() }.run(
            Standing::Default,
            &script.outline.defaults,
            &script.path,
        )
    }

    pub fn value_of(&self, key: &str) -> Option<Given<'a>> {
        self.parts.iter().find_map(|&(part, path)| {
            agreed(part.values.iter().filter(|(name, _)| name == key).map(|(_, value)| (value, path)))
        })
    }

    /// The words that its settings hold, whatever their keys.
    pub fn words(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.parts.iter().flat_map(|&(part, path)| {
            part.values.iter().filter_map(move |(_, value)| match value {
                Scalar::Text(word) => Some((word.as_str(), path)),
                _ => None,
            })
        })
    }

    /// The file that gives it.
    pub fn path(&self) -> &str {
        self.parts[0].1
    }

    pub fn starts(&self, script: &File) -> bool {
        self.is_command && self.parts[0].0.cited.iter().any(|cited| ends_with_path(&script.path, cited))
    }
}

/// The value that all give. Where they differ, it is not known which is meant.
pub(super) fn agreed<'a>(mut given: impl Iterator<Item = Given<'a>>) -> Option<Given<'a>> {
    let (first, path) = given.next()?;
    Some((if given.all(|(other, _)| other == first) { first } else { &Scalar::Unknown }, path))
}

/// The same runs, with those of `script` marked as its own: the README's commands for it, or else any,
/// and the settings that it `picks` among.
pub fn for_script<'a>(runs: &[Run<'a>], script: &'a File, picks: &[usize]) -> Vec<Run<'a>> {
    let is_documented = runs.iter().any(|run| run.standing == Standing::Documented && run.starts(script));
    let is_own = |run: &Run| run.starts(script) && (run.standing == Standing::Documented) == is_documented;
    // Beside the runs of the project's own model, the others make its parts or its baselines.
    let has_namesake = runs.iter().any(|run| run.bears_title && is_own(run));
    let mark = |mut run: Run<'a>| {
        if is_own(&run) && (run.bears_title || !has_namesake) {
            let is_given = |key: &str| {
                let aliases = script.outline.aliases.iter().filter(|it| it.option == key);
                aliases.map(|it| it.flag.as_str()).chain([key]).any(|flag| run.value_of(flag).is_some())
            };
            let defaults = script.outline.defaults.settings.iter().filter(|it| !is_given(&it.key));
            run.settings.extend(defaults.map(|it| (it, script.path.as_str())).collect::<Vec<_>>());
            run.standing = Standing::Own { is_documented };
        } else if !run.is_command && run.files.last().is_some_and(|file| picks.contains(file)) {
            run.standing = Standing::Own { is_documented: false };
        }
        run
    };
    runs.iter().cloned().map(mark).collect()
}

pub fn runs<'a>(files: &'a [File], readme: &'a Readme) -> Vec<Run<'a>> {
    let mut index = Index { files, by_name: FxHashMap::default() };
    for (number, file) in
        files.iter().enumerate().filter(|(_, file)| file.is_settings() || file.format == Format::Shell)
    {
        index.by_name.entry(file_name(&file.path)).or_default().push(number);
    }
    let mut runs: Vec<Run> =
        readme.commands.iter().map(|it| index.run(Standing::Documented, it, &readme.path)).collect();
    runs.push(Run { is_command: false, ..index.run(Standing::Present, &readme.namesake, &readme.path) });
    // A package inside another one is a copy of someone else's.
    let packages: Vec<&str> =
        files.iter().filter(|it| file_name(&it.path) == "setup.py").map(|it| parent(&it.path)).collect();
    let is_vendored =
        |file: &File| ancestors(&file.path).filter(|folder| packages.contains(folder)).count() > 1;
    let documented: Vec<usize> = readme.commands.iter().flat_map(|it| index.cited(it, "")).collect();
    for (number, file) in
        files.iter().enumerate().filter(|(_, file)| !file.is_side_matter() && !is_vendored(file))
    {
        let is_documented = file.format == Format::Shell && documented.contains(&number);
        let standing = if is_documented { Standing::Documented } else { Standing::Present };
        for choices in &file.choices {
            let mut run = index.run(standing, choices, &file.path);
            run.files.extend(file.is_settings().then_some(number));
            runs.push(run);
        }
        // The options of a script that plots or measures say nothing about the main job.
        if !file.outline.traits.has_main || file.is_job() {
            runs.push(index.run(Standing::Default, &file.outline.defaults, &file.path));
        }
    }
    for run in &mut runs {
        run.bears_title =
            run.settings.iter().any(|(it, _)| mentions(&it.key, MODEL_KEYS) && readme.is_title(&it.value));
    }
    runs.retain(|run| run.is_command || !run.settings.is_empty() || !run.files.is_empty());
    runs
}

struct Index<'a> {
    files: &'a [File],
    by_name: FxHashMap<&'a str, Vec<usize>>,
}

impl<'a> Index<'a> {
    fn run(&self, standing: Standing, choices: &'a Choices, path: &'a str) -> Run<'a> {
        let is_command = Format::of(path).is_none_or(|format| format == Format::Shell);
        let mut run = Run {
            standing,
            is_command,
            bears_title: false,
            parts: Vec::new(),
            settings: Vec::new(),
            files: Vec::new(),
        };
        let mut parts = std::collections::VecDeque::from([(choices, path)]);
        while let Some((choices, path)) = parts.pop_front() {
            run.parts.push((choices, path));
            run.settings.extend(choices.settings.iter().map(|setting| (setting, path)));
            for base in self.cited(choices, path) {
                let file = &self.files[base];
                if file.is_settings() && !run.files.contains(&base) && run.files.len() < MOST_BASES {
                    run.files.push(base);
                    parts.extend(file.choices.iter().map(|choices| (choices, file.path.as_str())));
                }
            }
        }
        run
    }

    /// The files named by path, or the way Hydra does: `model=big` for `model/big.yaml`.
    fn cited(&self, choices: &Choices, from: &str) -> Vec<usize> {
        let in_group = |(group, value): &(String, Scalar)| {
            let Scalar::Text(name) = value else { return None };
            let path = format!("{group}/{}.yaml", name.trim_end_matches(".yaml"));
            self.find(&path, from).filter(|&file| self.files[file].path.ends_with(&path))
        };
        let by_path = choices.cited.iter().filter_map(|path| self.find(path, from));
        by_path.chain(choices.values.iter().filter_map(in_group)).collect()
    }

    /// Of the files with that name, the one whose path ends most like it, and then lies nearest.
    fn find(&self, path: &str, from: &str) -> Option<usize> {
        let likeness = |&&file: &&usize| {
            let own = &self.files[file].path;
            let ending = own.rsplit('/').zip(path.rsplit('/')).take_while(|(a, b)| a == b).count();
            (ending, shared_folders(own, from))
        };
        self.by_name.get(file_name(path))?.iter().rev().max_by_key(likeness).copied()
    }
}
