//! A parameter's default, such as `"cuda"`, that no call leaves in place.

use portproof_model::scan::Impact;
use rayon::prelude::*;
use ruff_text_size::TextSize;

use super::Project;
use super::imports::WHOLE;
use crate::hit::When;
use crate::python::outline::MAIN;

/// Files that use one function, beyond which they are not read again.
const MOST_USERS: usize = 20;

impl Project {
    pub(super) fn settle_defaults(&mut self) {
        let defaults = self.files.iter().enumerate().flat_map(|(index, file)| {
            file.hits.iter().enumerate().filter_map(move |(number, hit)| match hit.when {
                When::DefaultIsTaken(at) if hit.impact.asks_for_action() => Some((index, number, at)),
                _ => None,
            })
        });
        let defaults: Vec<_> = defaults.collect();
        let is_idle =
            |&(file, _, at): &(usize, usize, TextSize)| self.is_always_given(file, at) == Some(true);
        for (file, number, _) in defaults.into_par_iter().filter(is_idle).collect::<Vec<_>>() {
            let hit = &mut self.files[file].hits[number];
            hit.impact = Impact::Note;
            hit.detail =
                Some("This is only a default, and every call in the project gives its own.".to_owned());
        }
    }

    /// Only for a function or class whose every mention is a call, and that no setting can name.
    fn is_always_given(&self, home: usize, at: TextSize) -> Option<bool> {
        let outline = &self.files[home].outline;
        let function = outline.definition_around(at)?;
        let class = function.class.filter(|_| function.name == "__init__");
        let definition =
            class.and_then(|class| outline.outermost().find(|it| it.block == class)).unwrap_or(function);
        if class.is_some()
            && (self.calls_in(home).makes_own_kind()
                || self
                    .files
                    .iter()
                    .any(|it| it.outline.traits.loads_by_name || !it.outline.loaders.is_empty()))
        {
            return None;
        }
        let is_out_of_sight = definition.is_registered || self.graph.is_used[self.graph.node(home, WHOLE)];
        if definition.class.is_some() || is_out_of_sight {
            return None;
        }
        let mut uses: Vec<_> = self.uses_of(home, definition.block).filter(|it| it.1 != WHOLE).collect();
        uses.sort_unstable();
        let is_real =
            |&(file, from, _): &(usize, _, _)| !self.files[file].is_test() && (file, from) != (home, MAIN);
        let users: Vec<_> = uses.chunk_by(|a, b| a.0 == b.0).collect();
        if users.len() > MOST_USERS || !uses.iter().any(is_real) {
            return None;
        }
        let signature = self.calls_in(home).signature_around(at).filter(|it| it.name == definition.name)?;
        Some(users.into_iter().all(|mentions| {
            let calls = self.calls_in(mentions[0].0).to(signature);
            calls.len() == mentions.len() && calls.iter().all(|call| signature.is_given(call, at))
        }))
    }
}
