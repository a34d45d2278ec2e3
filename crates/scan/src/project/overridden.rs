//! A parameter's default of `"cuda"` that no call leaves in place.

use portproof_model::scan::Impact;
use rayon::prelude::*;
use ruff_text_size::TextSize;

use super::Project;
use super::imports::WHOLE;
use crate::hit::When;
use crate::python::outline::BlockId;

/// Files that use one function, beyond which they are not read again.
const MOST_USERS: usize = 20;

impl Project {
    pub(super) fn settle_defaults(&mut self) {
        let defaults = self.files.iter().enumerate().flat_map(|(index, file)| {
            let hits = file.hits.iter().enumerate().filter(|(_, hit)| hit.when == When::DefaultIsTaken);
            hits.map(move |(number, hit)| (index, number, hit.range.start()))
        });
        let defaults: Vec<_> = defaults.collect();
        let is_idle =
            |&(file, _, at): &(usize, usize, TextSize)| self.is_always_given(file, at) == Some(true);
        for (file, number, _) in defaults.into_par_iter().filter(is_idle).collect::<Vec<_>>() {
            let hit = &mut self.files[file].hits[number];
            hit.impact = Impact::Note;
            hit.detail =
                Some("This is only a default, and every call in the project gives a device.".to_owned());
        }
    }

    /// Every block that refers to the function must hold a call of it, or it may be called out of sight.
    fn is_always_given(&self, home: usize, at: TextSize) -> Option<bool> {
        let definition = self.files[home].outline.outermost().rfind(|it| it.at < at)?;
        let is_other = |&(file, from, _): &(usize, _, _)| {
            from != WHOLE && !self.is_inside(file, from, home, definition.block)
        };
        let mut uses: Vec<_> =
            self.uses_of(home, definition.block).filter(is_other).map(|it| (it.0, it.1)).collect();
        uses.sort_unstable();
        uses.dedup();
        let users: Vec<_> = uses.chunk_by(|a, b| a.0 == b.0).collect();
        (!definition.is_registered && (1..=MOST_USERS).contains(&users.len())).then_some(())?;
        let signature = self.calls_in(home).signature_around(at)?;
        Some(users.into_iter().all(|blocks| {
            let calls = self.calls_in(blocks[0].0).to(signature);
            calls.len() >= blocks.len() && calls.iter().all(|call| signature.is_given(call, at))
        }))
    }

    /// As the `Net` of `super(Net, self)` is.
    fn is_inside(&self, file: usize, block: BlockId, home: usize, class: BlockId) -> bool {
        file == home
            && self.files[home]
                .outline
                .definitions
                .iter()
                .any(|it| (it.block, it.class) == (block, Some(class)))
    }
}
