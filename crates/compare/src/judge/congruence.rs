//! Whether two records must hold the same values, though the code between them may have been ported.

use super::{Judge, Measure, State};
use crate::noise::{self, Family};
use crate::recording::{Kind, Record};

impl Judge<'_> {
    /// Whether the counterpart must hold the same values. Between module boundaries, that takes the
    /// same function, with the same constants, of the same tensors.
    pub(super) fn is_firm(&self, id: usize) -> bool {
        let (record, Some(other)) = (self.record(id), self.counterpart(id)) else { return false };
        let family = noise::family(record);
        let same_sources = || {
            record.sources.len() == other.sources.len()
                && record.sources().zip(other.sources()).all(|(ours, theirs)| self.are_same(ours, theirs))
        };
        match record.kind {
            _ if family == Family::Ambiguous => false,
            Kind::Weight => self.used[id],
            // Another release of the recorder or of torch may make other test gradients.
            Kind::Probe => false,
            Kind::State => false,
            Kind::Input => !self.has_boundaries,
            Kind::Operation if !self.has_boundaries => record.constants == other.constants || !self.used[id],
            Kind::Operation if family == Family::Draw => record.sources.len() == other.sources.len(),
            Kind::Operation if family == Family::Literal || record.loose => false,
            Kind::Operation => record.constants == other.constants && same_sources(),
            Kind::Share => {
                self.states[record.of[0]].firm && !record.slot.starts_with("other") && same_sources()
            }
            Kind::Gradient => self.is_firm_gradient(record, other),
            _ => true,
        }
    }

    /// A result outside any module that torch never uses again: it is printed, saved or dropped.
    pub(super) fn is_left_to_script(&self, id: usize) -> bool {
        let record = self.record(id);
        record.kind == Kind::Operation
            && record.module.is_none()
            && !self.used[id]
            && !record.is_inner()
            && noise::family(record) != Family::Ambiguous
    }

    /// No module boundary follows an extension that the script calls last. In unchanged code, it must agree.
    pub(super) fn ends_unseen_work(&self, id: usize, state: &State) -> bool {
        self.conditions.same_code
            && self.conditions.same_command
            && self.is_left_to_script(id)
            && state.suspect.is_some_and(|cause| self.record(cause).loose && self.states[cause].learned)
    }

    /// A buffer that would fail in a checkpoint, where no tie and no other initial value explains that.
    pub(super) fn is_lasting(&self, id: usize, measure: &Measure, state: &State) -> bool {
        self.record(id).kind == Kind::State
            && self.distances[id].is_some()
            && measure.error > self.rule.file * measure.norm
            && self.ties.is_empty()
            && state.suspect.is_none_or(|cause| self.record(cause).kind != Kind::Weight)
    }

    fn are_same(&self, ours: usize, theirs: usize) -> bool {
        let is_judged = |ours: usize, theirs: usize| {
            self.alignment.candidate[ours] == Some(theirs) && self.states[ours].measure.is_some()
        };
        is_judged(ours, theirs) || is_judged(self.baseline.maker(ours), self.candidate.maker(theirs))
    }

    fn is_firm_gradient(&self, record: &Record, other: &Record) -> bool {
        let is_boundary =
            |&of: &usize| self.record(of).kind.is_boundary() && self.states[of].measure.is_some();
        if record.leaf {
            return true;
        }
        // Where one device copies and the other does not, a view's gradient sums other consumers.
        if is_boundary(&record.of[0]) {
            return self.alignment.candidate[record.of[0]] == Some(other.of[0]);
        }
        record.of.iter().any(is_boundary)
            || record.sources.len() == other.sources.len()
                && record.sources().all(|share| self.states[share].firm)
    }
}
