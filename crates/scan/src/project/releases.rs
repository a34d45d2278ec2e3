//! Holds what the project uses of torch against the release that it pins.

use std::cell::LazyCell;

use portproof_model::scan::Impact;

use super::Project;
use super::reach::State;
use crate::coverage::Release;
use crate::hit::{Hit, When};
use crate::python::facts::Fact;
use crate::rules::dependencies::OLD_TORCH;

impl Project {
    /// One upgrade mends every operator that newer releases have, so the pin gets the alarm and each call a note.
    pub(super) fn settle_releases(&mut self) {
        let has_fallback =
            self.files.iter().any(|file| file.outline.traits.allows_fallback && !file.is_test());
        let pinned = self.installed().filter_map(|hit| hit.rules_out).min();
        let newest = pinned.filter(|_| !has_fallback).and_then(|_| self.newest_need());
        let why_too_old = |hit: &Hit| {
            let (needed, why) = newest.as_ref()?;
            (hit.rules_out? <= *needed).then(|| why.clone())
        };
        let must_go =
            |hit: &Hit| hit.is(&OLD_TORCH) && hit.when == When::Always || why_too_old(hit).is_some();
        let kept = pinned.filter(|_| !self.installed().any(must_go));
        for file in &mut self.files {
            file.hits.retain_mut(|hit| {
                let harmless = match hit.when {
                    When::OperatorNeedsMore => {
                        hit.detail = why_too_old(hit);
                        return hit.detail.is_some();
                    }
                    When::NeedsRelease { .. } => None,
                    When::NoFallback if has_fallback => {
                        Some("The project switches on torch's fallback, so it runs on the CPU.")
                    }
                    When::UnlessPinnedBelow(release) if kept.is_some_and(|limit| limit <= release) => {
                        Some("The project pins an older torch.")
                    }
                    _ => return true,
                };
                (hit.impact, hit.reason) = (Impact::Note, harmless);
                true
            });
        }
    }

    /// With the requirements that are neither optional nor for another platform.
    fn installed(&self) -> impl Iterator<Item = &Hit> {
        self.files.iter().flat_map(|file| &file.hits).filter(|hit| hit.impact.asks_for_action())
    }

    /// The latest release that code in use needs, with a sentence on that code.
    fn newest_need(&self) -> Option<(Release, String)> {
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
