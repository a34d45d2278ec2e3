//! Keeps the patch from splitting a run between two devices.
//!
//! A model that moves under `if torch.cuda.is_available()` stays on the CPU while patched lines move
//! its data. So the tests in front of a script's moves are widened to any GPU all together, or not
//! at all if some line behind them has no fix.

use portproof_model::scan::{FixSafety, Impact};
use rustc_hash::FxHashSet;

use super::survey::{self, Survey, is_blocker, is_move};
use super::{Placed, Project};
use crate::rules::api;
use crate::rules::fallbacks::{CPU_FALLBACK, SKIPPED_MOVE};

/// What a guarded hit has to do with the widening.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// A test for CUDA that stands in front of a move.
    Question,
    /// A move to the GPU that the target skips.
    Stranded,
    /// Another call behind the same tests.
    Companion,
    /// It stands behind those tests too, would fail, and has no fix.
    Blocker,
}

impl Part {
    /// A reason, and a remedy in place of the rule's `own`.
    pub fn explain(self, fix: Option<FixSafety>, own: &str) -> (String, &str) {
        let reason = match self {
            Self::Question => "It asks for CUDA alone, and so keeps the code behind it on the CPU.",
            Self::Stranded => {
                "It runs only where CUDA is found or asked for. Elsewhere this stays on the CPU."
            }
            Self::Companion => {
                "It is skipped without CUDA, but must change with the moves to the GPU near it."
            }
            Self::Blocker => {
                "It is skipped without CUDA, but the tests that lead to the GPU lead here too, where another GPU would fail. \
                 The moves behind those tests are patched once this is mended and `portproof fix --review` is run again."
            }
        };
        let remedy = match self {
            Self::Blocker => own,
            _ if fix == Some(FixSafety::Manual) => {
                "To use the GPU, change this and the test in front of it to suit any device."
            }
            _ if fix.is_some() => {
                "To use the GPU, apply the fixes that need review. The tests then mean any GPU."
            }
            _ => {
                "To use the GPU, first make the manual changes that `portproof fix` lists, then run it again."
            }
        };
        (reason.to_owned(), remedy)
    }
}

impl Project {
    /// Sets the part and the fix of the hits concerned. `placed` is sorted.
    pub(super) fn widen(&self, placed: &mut Vec<Placed>, entry: Option<usize>) {
        let has_gpu = self.has_other_gpu();
        if has_gpu && placed.iter().any(|it| is_move(it.hit)) {
            let starts = entry.map_or_else(|| self.start_files(), |file| vec![file]);
            let mut surveys = survey::of(self, placed, starts);
            spread_vetoes(&mut surveys);
            // With these moves fixed, nothing would tell a later patch why the choice of device must wait.
            let waiting = surveys.iter().filter(|it| it.is_vetoed && !it.fallbacks.is_empty());
            let held: FxHashSet<usize> = waiting.flat_map(|it| it.behind.iter().copied()).collect();
            surveys.iter().for_each(|survey| survey.mark(placed, &held));
        }
        placed.retain(|it| !it.hit.is(&SKIPPED_MOVE) || it.part.is_some());
        placed.chunk_by_mut(|a, b| a.file == b.file).for_each(|file| settle_enclosing(file, has_gpu));
    }
}

/// A line that one script needs left as it is cannot be changed for another.
fn spread_vetoes(surveys: &mut [Survey]) {
    let mut kept = FxHashSet::default();
    loop {
        let before = kept.len();
        for survey in surveys.iter_mut() {
            let shared = || survey.questions.iter().chain(&survey.fallbacks).copied();
            if survey.is_vetoed || shared().any(|at| kept.contains(&at)) {
                kept.extend(shared());
                survey.is_vetoed = true;
            }
        }
        if kept.len() == before {
            return;
        }
    }
}

impl Survey {
    fn mark(&self, placed: &mut [Placed], held: &FxHashSet<usize>) {
        // Moves that were fixed behind a test that stays would hide that the run is on the CPU.
        let only_switches = self.questions.is_empty() && !self.is_stuck;
        for &at in &self.behind {
            let is_offered = if only_switches { !held.contains(&at) } else { !self.is_vetoed };
            let it = &mut placed[at];
            if it.impact != Impact::Guarded || it.hit.is(&api::TEST) {
                continue;
            }
            if is_blocker(it.hit) {
                (it.part, it.fix) = (Some(Part::Blocker), Some(FixSafety::Manual));
            } else if is_move(it.hit) && self.is_stuck {
                (it.part, it.fix) = (Some(Part::Stranded), it.fix.or(Some(FixSafety::Manual)));
            } else if is_move(it.hit) || is_offered && it.hit.fix.is_some() {
                it.part = Some(if is_move(it.hit) { Part::Stranded } else { Part::Companion });
                // Once one script comes to it, it needs its fix, whatever holds another back.
                it.fix = is_offered.then_some(FixSafety::NeedsReview).or(it.fix);
            }
        }
        for &at in self.questions.iter().filter(|_| !self.is_vetoed) {
            (placed[at].part, placed[at].fix) = (Some(Part::Question), Some(FixSafety::NeedsReview));
        }
        let least = if self.is_vetoed { FixSafety::Manual } else { FixSafety::NeedsReview };
        for &at in &self.fallbacks {
            placed[at].fix = placed[at].fix.map(|fix| fix.max(least));
        }
    }
}

/// Some hits have no edits of their own: a demand for CUDA is fixed by widening its test, and a
/// choice between CUDA and the CPU by the fix for its CUDA arm.
fn settle_enclosing(file: &mut [Placed], has_gpu: bool) {
    for at in 0..file.len() {
        let outer = file[at].hit;
        let is_offered = file[at].fix == Some(FixSafety::NeedsReview);
        if !is_offered || outer.fix.as_ref().is_none_or(|fix| !fix.edits.is_empty()) {
            continue;
        }
        let mut is_fixed = false;
        for inner in file.iter_mut().filter(|it| outer.range.contains_range(it.hit.range)) {
            if outer.is(&CPU_FALLBACK) {
                is_fixed |= is_move(inner.hit) && inner.fix == Some(FixSafety::NeedsReview);
            } else if has_gpu && inner.hit.is(&api::TEST) && inner.hit.fix.is_some() {
                (inner.fix, is_fixed) = (Some(FixSafety::NeedsReview), true);
            }
        }
        if !is_fixed {
            file[at].fix = file[at].impact.asks_for_action().then_some(FixSafety::Manual);
        }
    }
}
