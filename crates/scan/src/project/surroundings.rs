//! Settles the hits that depend on what the project brings along: programs, and environment variables.

use portproof_model::Target;
use portproof_model::scan::Impact;
use rustc_hash::{FxHashMap, FxHashSet};

use super::File;
use crate::files::{Format, file_name};
use crate::hit::{Hit, Tie, When};
use crate::python::facts::Word;
use crate::rules::native::{BINARY, LINUX_BINARY};

pub fn settle(files: &mut [File], target: Target) {
    let binaries = files.iter().filter(|file| file.format == Format::Binary);
    let unfit = binaries.filter(|file| file.hits.iter().any(|it| it.is(&BINARY) || it.is(&LINUX_BINARY)));
    let programs: FxHashMap<Word, (String, bool)> = unfit
        .map(|file| (Word::of(file_name(&file.path)), (file.path.clone(), file.is_cuda_code())))
        .collect();
    let set: FxHashSet<Word> = files.iter().flat_map(|file| &file.outline.variables_set).copied().collect();
    for file in files {
        file.hits.retain_mut(|hit| {
            match hit.when {
                When::Starts(name) => match programs.get(&name).and_then(|it| start_of(it, hit, target)) {
                    Some(start) => *hit = start,
                    None => return false,
                },
                When::NeverSet(name) if set.contains(&name) => hit.impact = Impact::Note,
                _ => {}
            }
            true
        });
    }
}

fn start_of((path, needs_cuda): &(String, bool), hit: &Hit, target: Target) -> Option<Hit> {
    let mut hit = hit.clone().when(When::Always).detail(format!("It runs `{path}`."));
    if *needs_cuda {
        return Some(hit.tie(Tie::Required).reason("That program links NVIDIA's libraries."));
    }
    hit.rule = &LINUX_BINARY;
    hit.reason("That program was compiled for Linux, and a Mac cannot run it.").on(target)
}
