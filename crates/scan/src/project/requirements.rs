//! Which lists of requirements get installed: those that others include, and not those beside the main one.

use std::path::Path;
use std::sync::LazyLock;

use portproof_model::Target;
use regex::Regex;
use rustc_hash::FxHashSet;

use super::file::{File, position};
use crate::files::{Format, Listed, Source, file_name, join, parent};
use crate::hit::When;
use crate::python::facts::Word;
use crate::python::syntax::has_word;
use crate::rules::dependencies::{DEPENDENCY, optional, requested};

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
    let extras: FxHashSet<Word> = files.iter().flat_map(|file| &file.extras).copied().collect();
    let included: FxHashSet<String> = files.iter().flat_map(|file| &file.includes).cloned().collect();
    for at in 0..files.len() {
        let is_included = || included.contains(&files[at].path);
        let is_passed_over = is_on_request(files, at, target) && !is_included();
        // A constraint installs nothing. It only narrows down what is asked for elsewhere, as torch always is.
        let is_constraint = files[at].format == Format::Requirements
            && files[at].stem().starts_with("constraints")
            && !is_included();
        for hit in &mut files[at].hits {
            if matches!(hit.when, When::Requested(extra) if extras.contains(&extra)) {
                *hit = requested(hit.clone(), "One of the project's scripts installs its group.");
            } else if hit.impact.asks_for_action() && (is_passed_over || is_constraint && hit.is(&DEPENDENCY))
            {
                *hit = optional(hit.clone());
            }
        }
    }
}

/// A list, an environment or a container recipe that is a variant of the main one, or has one for the target beside it.
fn is_on_request(files: &[File], at: usize, target: Target) -> bool {
    let file = &files[at];
    let mains: &[&str] = match file.format {
        Format::Requirements => &["requirements.txt"],
        Format::Container => &["Dockerfile"],
        Format::Config if file.stem().starts_with("environment") => &["environment.yml", "environment.yaml"],
        _ => return false,
    };
    let (folder, name) = (parent(&file.path), file_name(&file.path));
    let is_variant =
        has_word(name, &["cuda", "gpu", "dev", "test", "doc.", "doc-", "doc_", "docs", "optional", "extra"])
            && mains.iter().any(|main| position(files, &join(folder, main)).is_ok());
    let own_words: &[&str] = match target {
        Target::Mps => &["mac", "macos", "osx", "mps", "apple", "m1"],
        Target::Rocm => &["rocm", "amd"],
        Target::Xpu => &["xpu"],
        Target::Cpu => &["cpu"],
    };
    let (stem, ending) = name.split_at(name.find('.').unwrap_or(name.len()));
    let mut siblings =
        own_words.iter().flat_map(|word| ['-', '_', '.'].map(|it| format!("{stem}{it}{word}{ending}")));
    // One without torch only adds to the main one.
    let is_whole = |at: usize| files[at].format == Format::Container || files[at].lists_torch;
    let is_replaced =
        mains.contains(&name) && siblings.any(|it| position(files, &join(folder, &it)).is_ok_and(is_whole));
    is_variant || is_replaced || file.is_in(&["docs", "doc"])
}
