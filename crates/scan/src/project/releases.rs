//! Holds the operators that the project uses against the release of torch that it pins.

use std::cell::LazyCell;

use portproof_model::scan::Impact;

use super::Project;
use super::reach::State;
use crate::coverage::Release;
use crate::hit::When;
use crate::python::facts::Fact;

impl Project {
    /// One upgrade mends every operator that newer releases have, so the pin gets the alarm and each call a note.
    pub(super) fn settle_releases(&mut self) {
        let newest = self.newest_need();
        let has_fallback =
            self.files.iter().any(|file| file.outline.traits.allows_fallback && !file.is_test());
        for file in &mut self.files {
            file.hits.retain_mut(|hit| {
                match (hit.when, &newest) {
                    (When::PinnedBelow(limit), Some((needed, why))) if limit <= *needed && !has_fallback => {
                        hit.detail = Some(why.clone())
                    }
                    (When::PinnedBelow(_), _) => return false,
                    (When::NeedsRelease { .. }, _) => hit.impact = Impact::Note,
                    (When::NoFallback, _) if has_fallback => {
                        hit.impact = Impact::Note;
                        hit.reason = Some("The project switches on torch's fallback, so it runs on the CPU.");
                        hit.remedy = Some("Record with `--fallback`.".to_owned());
                    }
                    _ => {}
                }
                true
            });
        }
    }

    /// The latest release that code in use needs, with a sentence on that code.
    fn newest_need(&self) -> Option<(Release, String)> {
        let is_pin = |when| matches!(when, When::PinnedBelow(_));
        self.files.iter().flat_map(|file| &file.hits).find(|hit| is_pin(hit.when))?;
        let trains = self.files.iter().flat_map(|file| &file.outline.facts).any(|it| it.1 == Fact::Trains);
        let reach = LazyCell::new(|| self.overall_reach());
        let files = self.files.iter().enumerate().filter(|(_, file)| !file.is_test());
        let hits = files.flat_map(|(index, file)| file.hits.iter().map(move |hit| (index, hit)));
        let needs = hits.filter_map(|(index, hit)| {
            let When::NeedsRelease { since, for_training } = hit.when else { return None };
            let counts = hit.impact == Impact::Blocks
                && (trains || !for_training)
                && reach.of(self.graph.node(index, hit.block)) == State::Runs;
            counts.then_some((since, index, hit))
        });
        let (since, index, hit) = needs.min_by_key(|(since, ..)| std::cmp::Reverse(*since))?;
        let line = self.source(index)?.line(hit.range.start());
        Some((since, format!("{} It is used at {}:{line}.", hit.detail.as_ref()?, self.files[index].path)))
    }
}
