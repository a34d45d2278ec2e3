//! Judges a `torch.load` whose file is not there by the code that writes files of that name.

use portproof_model::scan::Impact;

use super::File;
use crate::files::file_name;
use crate::hit::Hit;
use crate::python::outline::{Load, Saved};
use crate::rules::pickles::refusal;

pub struct Saves(Vec<Save>);

struct Save {
    /// With a `*` for each blank.
    name: String,
    saved: Saved,
    script: String,
}

impl Saves {
    pub fn of(files: &[File]) -> Self {
        let saves = files.iter().filter(|file| !file.is_test()).flat_map(|file| {
            file.outline.saves.iter().map(|(path, saved)| Save {
                name: file_name(path).to_owned(),
                saved: *saved,
                script: file.path.clone(),
            })
        });
        Self(saves.collect())
    }

    /// The first script that writes what `load` reads, if all of those write this kind of thing.
    fn writer(&self, load: &Load, is_meant: impl Fn(Saved) -> bool) -> Option<&str> {
        let name = file_name(&load.path);
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        let mut writers = self.0.iter().filter(|save| save.name == name);
        let first =
            writers.clone().next().filter(|_| stem.contains(char::is_alphabetic) && !load.is_default)?;
        writers.all(|save| is_meant(save.saved)).then_some(&first.script)
    }

    pub fn settle_location(&self, hit: &mut Hit, load: &Load) {
        if let Some(script) = self.writer(load, |saved| saved.is_from_host) {
            (hit.impact, hit.detail) =
                (Impact::Note, Some(format!("{script} writes this file, and uses no GPU.")));
        }
    }

    pub fn refusal(&self, load: &Load) -> Option<Hit> {
        let script = self.writer(load, |saved| saved.holds_objects).filter(|_| load.takes_only_weights)?;
        Some(refusal(load.range, &format!("{script} saves objects in this file")))
    }
}
