//! Which lists of requirements get installed: those that others include, and not those beside the main one.

use std::path::Path;
use std::sync::LazyLock;

use portproof_model::Target;
use regex::Regex;

use super::file::{File, position};
use crate::files::{Format, Listed, Source, file_name, join, parent};
use crate::hit::Hit;
use crate::python::syntax::has_word;
use crate::rules::dependencies::optional;

/// Lists that only an include leads to, beyond which the rest are not read.
const MOST_INCLUDED: usize = 50;

/// The files after `-r`, and in setuptools' `dependencies = {file = …}`, as paths in the project.
pub fn includes(path: &str, source: &Source) -> Vec<String> {
    static INCLUDE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?mR)^[ \t-]*(?:-r[ \t]*|--requirement[ =]|dependencies *= *\{ *file *= *\[? *["'])(?:file:)?([^\s"'#]+)"#)
            .expect("a valid pattern")
    });
    let resolve = |written: &str| {
        written.split('/').try_fold(parent(path).to_owned(), |folder, part| match part {
            "." => Some(folder),
            "" => None,
            ".." => (!folder.is_empty()).then(|| parent(&folder).to_owned()),
            _ => Some(join(&folder, part)),
        })
    };
    INCLUDE.captures_iter(&source.text).filter_map(|found| resolve(&found[1])).collect()
}

/// `files` is sorted, and stays so.
pub fn settle(folder: &Path, files: &mut Vec<File>, target: Target) {
    for _ in 0..MOST_INCLUDED {
        let mut included = files.iter().flat_map(|file| &file.includes);
        let unread = included.find_map(|path| {
            Some((position(files, path).err().filter(|_| folder.join(path).is_file())?, path.clone()))
        });
        let Some((at, path)) = unread else { break };
        files.insert(at, File::read(folder, Listed { path, format: Format::Requirements }, target));
    }
    let is_environment =
        |file: &File| file.format == Format::Config && file.stem().starts_with("environment");
    let is_on_request = |file: &File| {
        let mains: &[&str] = if is_environment(file) {
            &["environment.yml", "environment.yaml"]
        } else {
            &["requirements.txt"]
        };
        let is_variant =
            has_word(file_name(&file.path), &["cuda", "gpu", "dev", "test", "doc", "optional", "extra"])
                && mains.iter().any(|main| position(files, &join(parent(&file.path), main)).is_ok());
        (is_variant || file.is_in(&["docs", "doc"]))
            && !files.iter().any(|it| it.includes.contains(&file.path))
    };
    let lists = (0..files.len()).filter(|&at| {
        (files[at].format == Format::Requirements || is_environment(&files[at])) && is_on_request(&files[at])
    });
    for at in lists.collect::<Vec<_>>() {
        let demote =
            |hit: Hit| if hit.impact.asks_for_action() { optional(hit).on(target) } else { Some(hit) };
        files[at].hits = std::mem::take(&mut files[at].hits).into_iter().filter_map(demote).collect();
    }
}
