//! What the README says: the project's name, its commands and the files that those start.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashSet;

use super::File;
use crate::choices::{self, Choices, MOST_VALUES};
use crate::commands;
use crate::files::{Format, Source, ancestors, ends_in, file_name, join, parent};
use crate::python::syntax::{has_word, is_dotted_name, mentions};

const MOST_GUIDES: usize = 5;

pub struct Readme {
    pub path: String,
    pub commands: Vec<Choices>,
    /// The words that follow `-m`.
    pub modules: Vec<String>,
    /// The name that its first heading gives the project, as bare letters and digits.
    title: Option<String>,
    /// That name as the choice of a model.
    pub namesake: Choices,
}

impl Readme {
    /// One that cannot be read only leaves every configuration an equal say.
    pub fn read(folder: &Path, top: &str) -> Self {
        let path = find(folder, top).unwrap_or_default();
        let source = Source::load(folder, &path, Format::Config);
        let after_flag = source.iter().flat_map(|source| source.text.split(" -m ").skip(1));
        let modules = after_flag
            .filter_map(|rest| rest.split([' ', '`', '\r', '\n']).next())
            .map(str::to_owned)
            .collect();
        let heading = source.as_ref().ok().and_then(|source| title_of(&source.text));
        let mut namesake = Choices::default();
        heading.iter().for_each(|name| namesake.add("model", name));
        let title = heading.as_deref().map(bare);
        let mut commands = source.as_ref().map(commands_in).unwrap_or_default();
        let has_training =
            commands.iter().flat_map(|it| &it.cited).any(|cited| mentions(cited, &["train", "main"]));
        let guides =
            source.iter().filter(|_| !has_training).flat_map(|source| guides(folder, parent(&path), source));
        // A guide goes on to variations, so only its first command for each script counts.
        for command in guides.flat_map(|guide| commands_in(&guide)) {
            if commands.iter().all(|it| it.call.first() != command.call.first()) {
                commands.push(command);
            }
        }
        Self { commands, modules, title, namesake, path }
    }

    /// As `train_fastnet.py` is, under the heading "Fast-Net: a faster net".
    pub fn is_title_in(&self, name: &str) -> bool {
        self.title.as_ref().is_some_and(|title| bare(name).contains(title))
    }

    pub fn is_title(&self, name: &str) -> bool {
        self.title.as_ref() == Some(&bare(name))
    }

    /// Whether it names this file, or a shell script that does.
    pub fn names(&self, path: &str, files: &[File]) -> bool {
        self.first_mention(path, files).is_some()
    }

    /// Whether one of its own commands does.
    pub fn runs(&self, path: &str, files: &[File]) -> bool {
        self.commands.iter().any(|command| cites(command, path, files))
    }

    /// The number of the first command that names it either way.
    pub fn first_mention(&self, path: &str, files: &[File]) -> Option<usize> {
        let scripts: Vec<&File> = launchers(path, files).collect();
        self.commands.iter().position(|command| {
            cites(command, path, files) || scripts.iter().any(|script| cites(command, &script.path, files))
        })
    }
}

/// The outermost one on the way down to the folder `top`.
fn find(folder: &Path, top: &str) -> Option<String> {
    let inside = |part: &str| {
        let entries = std::fs::read_dir(folder.join(part)).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let readmes = names.filter(|name| name.to_lowercase().split('.').next() == Some("readme"));
        let paths = readmes.map(|name| join(part, &name)).filter(|path| lies_in(folder, path));
        paths.min_by_key(|path| (path.len(), path.clone()))
    };
    ancestors(&join(top, "README")).filter_map(inside).last()
}

/// A link may lead anywhere.
fn lies_in(folder: &Path, path: &str) -> bool {
    folder.join(path).canonicalize().is_ok_and(|real| real.starts_with(folder))
}

fn commands_in(page: &Source) -> Vec<Choices> {
    [commands::read(page), choices::of_placeholders(page), imports(page)].concat()
}

/// The project's own pages that the README links to for how to run it.
fn guides(folder: &Path, home: &str, readme: &Source) -> Vec<Source> {
    let links = readme.text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
    let is_guide = |link: &&str| {
        link.ends_with(".md")
            && has_word(link, &["train", "start", "usage", "run", "quick"])
            && lies_in(folder, &join(home, link))
    };
    let mut seen = FxHashSet::default();
    let mut guides: Vec<&str> = links.filter(|link| seen.insert(*link)).filter(is_guide).collect();
    guides.sort_by_key(|link| !has_word(link, &["start", "quick"]));
    guides
        .into_iter()
        .take(MOST_GUIDES)
        .filter_map(|guide| Source::load(folder, &join(home, guide), Format::Config).ok())
        .collect()
}

/// An example that imports a module names it as a command would.
fn imports(readme: &Source) -> Vec<Choices> {
    let cite = |(_, line): (_, &str)| {
        let words: Vec<&str> = line.split([' ', '>', ',']).filter(|word| !word.is_empty()).collect();
        let modules = match words[..] {
            ["from", module, "import", ref names @ ..] => {
                names.iter().map(|name| format!("{module}.{name}")).chain([module.to_owned()]).collect()
            }
            ["import", module, ..] => vec![module.to_owned()],
            _ => return None,
        };
        let cited = modules.iter().filter(|it| is_dotted_name(it)).map(|it| it.replace('.', "/") + ".py");
        Some(Choices { cited: cited.collect(), ..Choices::default() }).filter(|it| !it.is_empty())
    };
    readme.lines().filter_map(cite).take(MOST_VALUES).collect()
}

fn bare(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

/// Markup and a venue such as `[CVPR 2024]` are no part of it, and a short word could be in any name.
fn title_of(readme: &str) -> Option<String> {
    static ASIDE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"<[^>]*>|\[[^\]]*\d\d[^\]]*\]|\([^)]*\)").expect("a valid pattern"));
    let heading = readme
        .lines()
        .take_while(|line| !line.starts_with("```"))
        .find(|line| line.starts_with('#') || line.contains("<h1") || line.contains("<h2"))?;
    let name = ASIDE
        .replace_all(heading, "")
        .split(':')
        .next()?
        .trim_matches(|c: char| !c.is_alphanumeric())
        .to_owned();
    Some(name).filter(|name| bare(name).len() > 4)
}

/// The shell scripts that name a file.
pub fn launchers<'a>(path: &str, files: &'a [File]) -> impl Iterator<Item = &'a File> {
    let scripts = files.iter().filter(|file| file.format == Format::Shell);
    scripts.filter(move |script| script.choices.iter().any(|command| cites(command, path, files)))
}

/// A command may be given from another folder, so its path counts only if some file ends with it.
fn cites(command: &Choices, path: &str, files: &[File]) -> bool {
    command.cited.iter().any(|cited| {
        file_name(cited) == file_name(path)
            && (ends_with_path(path, cited) || !files.iter().any(|it| ends_with_path(&it.path, cited)))
    })
}

pub fn ends_with_path(path: &str, cited: &str) -> bool {
    ends_in(path, cited.trim_start_matches(['.', '/']))
}
