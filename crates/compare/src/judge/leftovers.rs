//! Results that no later tensor depends on, such as a metric or an average of weights. Where a port computes
//! one in another way, it has no counterpart, so its values are looked for among all of the candidate's.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Judge;
use crate::noise::{self, Family};
use crate::recording::{Kind, Record};
use crate::values::Values;

/// Another formula rounds differently at each of its steps.
const OTHER_FORMULA: f64 = 4.0;

impl Judge<'_> {
    /// Those that the candidate lacks are unsettled.
    pub(super) fn seek_leftovers(&mut self) {
        let mut by_count: HashMap<u64, Vec<&Record>> = HashMap::new();
        let computed = self.candidate.records.iter().filter(|it| {
            matches!(it.kind, Kind::Operation | Kind::Output | Kind::State) || it.previous.is_some()
        });
        computed.for_each(|record| by_count.entry(record.count() as u64).or_default().push(record));
        let is_lost = |&id: &usize| {
            let of_its_size = by_count.get(&(self.record(id).count() as u64));
            !self.is_among(id, of_its_size.map_or(&[], Vec::as_slice))
        };
        // One that differs may have been paired with the wrong result.
        let open: BTreeSet<usize> = self.leftovers().chain(self.unsettled.iter().copied()).collect();
        self.unsettled = open.into_iter().filter(is_lost).collect();
    }

    fn leftovers(&self) -> impl Iterator<Item = usize> {
        let records = &self.baseline.records;
        // New data counts as derived from whatever was last handed to Python, which need not be so.
        let readers = records.iter().filter(|it| !matches!(it.kind, Kind::Input | Kind::State));
        let read: HashSet<usize> =
            readers.flat_map(Record::sources).map(|source| self.first_result_of_call(source)).collect();
        (0..records.len()).filter(move |&id| {
            let (record, state) = (&records[id], &self.states[id]);
            let is_last = match record.kind {
                Kind::Operation => {
                    record.module.is_none()
                        && !read.contains(&self.first_result_of_call(id))
                        && !record.is_inner()
                        && noise::family(record) != Family::Ambiguous
                }
                Kind::Weight => record.previous.is_some() && record.op.is_empty(),
                Kind::State => {
                    self.counterpart(id).is_some()
                        || record.source(0).is_some_and(|it| records[it].kind == Kind::Operation)
                }
                _ => false,
            };
            is_last && state.measure.is_none() && state.learned && !state.tainted && self.was_passed(record)
        })
    }

    /// A script that takes only the indices from `max` does not care for the values.
    fn first_result_of_call(&self, id: usize) -> usize {
        let record = self.record(id);
        let position = record.slot.parse().ok().filter(|_| record.kind == Kind::Operation);
        id.saturating_sub(position.unwrap_or(0))
    }

    fn is_among(&self, id: usize, others: &[&Record]) -> bool {
        let (record, limits) = (self.record(id), self.limits(id));
        let inherited = limits.expected.max(self.states[id].carried * record.norm());
        let limit = OTHER_FORMULA * (limits.own + self.rule.growth * inherited);
        // A port may leave a scalar's sign, or the division of a mean, to Python.
        let terms =
            record.source(0).filter(|_| record.op == "mean").map_or(1.0, |it| self.record(it).count());
        let factors: &[f64] = if record.count() == 1.0 { &[1.0, -1.0, terms, -terms] } else { &[1.0] };
        let values = Values::of(self.baseline, record);
        let agrees = |other: &Record, factor: f64| {
            let limit = limit * factor.abs();
            (other.norm() - record.norm() * factor.abs()).abs() <= limit
                && Values::of(self.candidate, other).minus(&values.clone().times(factor)).norm() <= limit
        };
        // An update counts to the step of its backward pass, and an operation to the step in which it ran.
        let slack = |other: &Record| u32::from(record.previous.or(other.previous).is_some());
        let mut near = others.iter().filter(|other| other.step.abs_diff(record.step) <= slack(other));
        near.any(|other| factors.iter().any(|&factor| agrees(other, factor)))
    }
}
