//! Finding a project's files and reading them as text.

pub mod checkpoint;
mod encoding;
mod notebook;
mod source;
mod walk;

pub use source::Source;
pub use walk::{Format, Listed, list};

use portproof_model::scan::Unread;
pub use portproof_model::seal::sha256_hex as checksum;

pub fn unread(path: &str, code: &str, reason: impl Into<String>) -> Unread {
    Unread { path: path.to_owned(), code: code.to_owned(), reason: reason.into() }
}

/// The folder of a project-relative path. The project's own folder is the empty string.
pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

/// How many folders two paths share at their start.
pub fn shared_folders(one: &str, other: &str) -> usize {
    one.split('/').zip(other.split('/')).take_while(|(a, b)| a == b).count()
}

/// The folders that hold `path`, nearest first, ending with the project's own.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(parent(path)), |folder| (!folder.is_empty()).then(|| parent(folder)))
}

/// Whether `path` ends in these whole names.
pub fn ends_in(path: &str, ending: &str) -> bool {
    path.strip_suffix(ending).is_some_and(|start| start.is_empty() || start.ends_with('/'))
}

pub fn is_below(folder: &str, path: &str) -> bool {
    ancestors(path).any(|ancestor| ancestor == folder)
}

pub fn is_yaml(path: &str) -> bool {
    path.ends_with(".yaml") || path.ends_with(".yml")
}

/// Writing through a link would change a file that belongs elsewhere.
pub fn is_reached_without_links(place: &std::path::Path) -> bool {
    place.canonicalize().is_ok_and(|real| real == place)
}

pub fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
