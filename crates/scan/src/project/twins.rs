//! Finds plain PyTorch versions of kernels that the project keeps only for its tests.

use portproof_model::facts::Place;
use portproof_model::scan::Twin;

use super::Project;
use super::reach::{Reach, State};
use crate::python::outline::{Definition, TOP};

const PLAIN_MARKS: &[&str] = &[
    "ref",
    "reference",
    "pytorch",
    "torch",
    "native",
    "naive",
    "python",
    "py",
    "cpu",
    "slow",
    "fallback",
    "eager",
];
/// What a kernel's name adds to that of its operation.
const KERNEL_MARKS: &[&str] =
    &["function", "func", "fn", "cuda", "gpu", "triton", "kernel", "fwd", "forward"];
/// A twin in the kernel's file may add words to the operation's name, if that has so many letters.
const SHORTEST_MATCH: usize = 8;

impl Project {
    pub(super) fn twins(&self, reach: &Reach) -> Vec<Twin> {
        let top_level = || {
            let files = self.files.iter().enumerate().filter(|(_, file)| !file.is_test());
            files.flat_map(|(index, file)| file.outline.outermost().map(move |it| (index, it)))
        };
        let node = |(file, definition): (usize, &Definition)| self.graph.node(file, definition.block);
        let is_needed = |&it: &(usize, &Definition)| {
            self.graph.needs.to_train[node(it)] && reach.of(node(it)) == State::Runs
        };
        let kernels: Vec<_> =
            top_level().filter(is_needed).map(|(file, it)| (file, operation(&it.name), it)).collect();
        let twin = |(file, definition): (usize, &Definition)| {
            let stem = letters(without_mark(&definition.name)?);
            let likeness = |(home, name, kernel): &(usize, String, &Definition)| {
                let is_match = stem == *name && name.len() > 2
                    || *home == file && name.len() >= SHORTEST_MATCH && stem.starts_with(name);
                (is_match && without_mark(&kernel.name).is_none()).then_some((
                    *home == file,
                    name.len(),
                    std::cmp::Reverse(letters(&kernel.name).len()),
                ))
            };
            let (_, (_, _, kernel)) = kernels
                .iter()
                .filter_map(|it| Some((likeness(it)?, it)))
                .max_by_key(|(likeness, _)| *likeness)?;
            let place =
                Place { path: self.files[file].path.clone(), line: self.source(file)?.line(definition.at) };
            Some(Twin { name: definition.name.clone(), place, replaces: kernel.name.clone() })
        };
        let is_imported = |file| reach.of(self.graph.node(file, TOP)) != State::Unreached;
        let is_plain = |&it: &(usize, &Definition)| !self.graph.needs.to_train[node(it)] && is_imported(it.0);
        top_level().filter(is_plain).filter_map(twin).collect()
    }
}

fn without_mark(name: &str) -> Option<&str> {
    let as_suffix =
        name.rsplit_once('_').filter(|(_, mark)| PLAIN_MARKS.contains(mark)).map(|(stem, _)| stem);
    let as_prefix =
        || name.split_once('_').filter(|(mark, _)| PLAIN_MARKS.contains(mark)).map(|(_, stem)| stem);
    let in_class_name =
        || ["Ref", "Reference", "PyTorch", "Torch", "Naive"].iter().find_map(|mark| name.strip_suffix(mark));
    as_suffix.or_else(as_prefix).or_else(in_class_name)
}

fn operation(kernel: &str) -> String {
    let mut name = letters(kernel);
    while let Some(rest) = KERNEL_MARKS.iter().find_map(|mark| name.strip_suffix(mark)) {
        name.truncate(rest.len());
    }
    name
}

fn letters(name: &str) -> String {
    name.replace('_', "").to_lowercase()
}
