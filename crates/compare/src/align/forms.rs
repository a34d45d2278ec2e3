//! Tensors that a port passes on in another form, and that therefore have no counterpart.

use std::collections::HashSet;

use portproof_tensors::Dtype;

use super::{Alignment, Call};
use crate::recording::{Kind, Process, Record};

/// What it means if a tensor that passes between a network's parts has another shape.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layouts {
    MustAgree,
    /// The port lays it out otherwise, so it has no counterpart.
    MayDiffer,
}

impl Alignment {
    /// Undoes the pairs of one call that hold the same thing in different forms.
    pub(super) fn part_other_forms(&mut self, baseline: &Process, call: &[usize], candidate: &Process) {
        let mut has_other_input = false;
        for &id in call {
            let Some(other) = self.candidate[id] else { continue };
            let (ours, theirs) = (&baseline.records[id], &candidate.records[other]);
            let is_mask = is_recoded_mask(ours, theirs);
            let is_relaid = self.layouts == Layouts::MayDiffer
                && ours.shape != theirs.shape
                && (ours.is_between_parts() || has_other_input && ours.kind == Kind::Operation);
            has_other_input |= is_relaid;
            self.recoded_masks.extend(ours.module.filter(|_| is_mask));
            if is_mask || is_relaid {
                (self.candidate[id], self.baseline[other]) = (None, None);
            }
        }
    }
}

/// The steps in which a module's parent calls it on other pieces, as in chunks or for each expert. The parent's output
/// decides there.
pub(super) fn steps_cut_otherwise(
    (baseline, ours): (&Process, &[Call]),
    (candidate, theirs): (&Process, &[Call]),
    pairs: &[(&Call, &Call)],
) -> HashSet<u32> {
    let in_step = |calls: &[Call], step: u32| {
        calls.partition_point(|it| it.step <= step) - calls.partition_point(|it| it.step < step)
    };
    let is_cut_otherwise = |(our, their): &&(&Call, &Call)| {
        let (a, b) = (&baseline.records[our.records[0]], &candidate.records[their.records[0]]);
        a.caller.is_some()
            && b.caller.is_some()
            && a.shape != b.shape
            && in_step(ours, our.step) != in_step(theirs, their.step)
    };
    pairs.iter().filter(is_cut_otherwise).map(|(our, _)| our.step).collect()
}

/// Each attention kernel wants its mask in a form of its own: truth values, integers, or zeros and minus infinity, for each
/// key or each pair. The module's output shows whether two of them mean the same.
fn is_recoded_mask(ours: &Record, theirs: &Record) -> bool {
    let is_mask = |it: &Record| {
        it.dtype() == Dtype::Bool || it.norm() == 0.0 && matches!(it.unbounded, Some([0, 0, _, _]))
    };
    ours.kind == Kind::Argument
        && (is_mask(ours) || is_mask(theirs))
        && (ours.dtype().is_exact() != theirs.dtype().is_exact() || ours.shape != theirs.shape)
}
