//! Results that no later tensor depends on, such as a metric or an average of weights. Where a port computes
//! one in another way, it has no counterpart, so its values are looked for among the candidate's.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Judge;
use crate::noise::{self, Family};
use crate::recording::{Kind, Process, Record};
use crate::values::Values;

/// Another formula rounds differently at each of its steps.
const OTHER_FORMULA: f64 = 4.0;

/// What became of the results of a process's operations.
struct Uses<'a> {
    records: &'a [Record],
    kept: &'a HashSet<usize>,
    /// By the first result of each call: a script that takes the indices from `max` may not care for the values.
    read: HashSet<usize>,
    /// A few draws come out the same from quite other probabilities, so these are results themselves.
    drawn_from: HashSet<usize>,
}

impl<'a> Uses<'a> {
    fn of(process: &'a Process) -> Self {
        let records = &process.records[..];
        // New data counts as derived from whatever was last handed to Python, which need not be so.
        let readers = records.iter().filter(|it| !matches!(it.kind, Kind::Input | Kind::State));
        let draws =
            records.iter().filter(|it| it.kind == Kind::Operation && noise::family(it) == Family::Draw);
        Self {
            records,
            kept: &process.kept,
            read: readers.flat_map(Record::sources).map(|source| first_of_call(records, source)).collect(),
            drawn_from: draws.flat_map(Record::sources).collect(),
        }
    }

    fn is_last(&self, id: usize) -> bool {
        self.drawn_from.contains(&id) || self.records[id].module.is_none() && !self.is_read(id)
    }

    fn is_read(&self, id: usize) -> bool {
        self.read.contains(&first_of_call(self.records, id))
    }

    /// Nothing goes on to change it, or it is kept as it is.
    fn may_be_side_result(&self, id: usize) -> bool {
        self.kept.is_empty() || self.kept.contains(&id) || !self.is_read(id)
    }
}

/// Kept results that come from a module's arguments or parameters, unlike a cached table, and that lead to nothing else
/// which is judged. One with a gradient was kept for the backward pass of an extension, which read it unseen.
pub(super) fn side_results(process: &Process) -> HashSet<usize> {
    let records = &process.records[..];
    let is_inside = |record: &Record| record.kind == Kind::Operation && record.module.is_some();
    let mut leads_on = vec![false; records.len()];
    for (id, record) in records.iter().enumerate().rev() {
        // A part's output has no counterpart if the port gives it another shape.
        let is_passed_on = record.kind == Kind::Output && !record.outermost;
        let is_judged = !is_inside(record) && !is_passed_on || process.kept.contains(&id);
        if record.kind != Kind::Input && (is_judged || leads_on[first_of_call(records, id)]) {
            let differentiated = record.of.iter().copied();
            record.sources().chain(differentiated).for_each(|it| leads_on[first_of_call(records, it)] = true);
        }
    }
    let mut varies = Vec::with_capacity(records.len());
    for record in records {
        let is_given = record.kind == Kind::Argument || record.kind == Kind::Weight && !record.buffer;
        varies.push(is_given || record.sources().any(|source| varies[source]));
    }
    // Beside other results, the counts and indices that a module reads out mostly steer its own work.
    let has_others = records.iter().any(|record| record.outermost || record.kind == Kind::Loss);
    let is_side_result = |&id: &usize| {
        is_inside(&records[id])
            && varies[id]
            && !leads_on[first_of_call(records, id)]
            && !(has_others && records[id].dtype().is_exact())
    };
    process.kept.iter().copied().filter(is_side_result).collect()
}

fn first_of_call(records: &[Record], id: usize) -> usize {
    let position = records[id].slot.parse().ok().filter(|_| records[id].kind == Kind::Operation);
    id.saturating_sub(position.unwrap_or(0))
}

impl Judge<'_> {
    /// Those that the candidate lacks are unsettled.
    pub(super) fn seek_leftovers(&mut self) {
        let (ours, theirs) = (Uses::of(self.baseline), Uses::of(self.candidate));
        let mut by_count: HashMap<u64, Vec<usize>> = HashMap::new();
        for (id, record) in theirs.records.iter().enumerate() {
            if matches!(record.kind, Kind::Operation | Kind::Output | Kind::State)
                || record.previous.is_some()
            {
                by_count.entry(record.count() as u64).or_default().push(id);
            }
        }
        let is_lost = |&id: &usize| {
            let record = self.record(id);
            // The right values are of no use if the candidate goes on to change them.
            let may_stand_for_it = |&other: &usize| {
                record.kind != Kind::Operation
                    || theirs.records[other].kind != Kind::Operation
                    || theirs.is_last(other)
                    || self.is_side_result(id) && theirs.may_be_side_result(other)
            };
            let others = by_count.get(&(record.count() as u64)).into_iter().flatten().copied();
            !self.is_among(id, others.filter(may_stand_for_it).map(|other| &theirs.records[other]))
        };
        let leftovers = (0..ours.records.len()).filter(|&id| self.is_leftover(id, &ours, &theirs));
        // One that differs may have been paired with the wrong result.
        let open: BTreeSet<usize> = leftovers.chain(self.unsettled.iter().copied()).collect();
        self.unsettled = open.into_iter().filter(is_lost).collect();
    }

    /// Whether a module computed it for the script, without returning it as a tensor.
    pub fn is_side_result(&self, id: usize) -> bool {
        self.side_results.contains(&id)
    }

    fn is_leftover(&self, id: usize, ours: &Uses, theirs: &Uses) -> bool {
        let (record, state) = (self.record(id), &self.states[id]);
        let is_written = || record.source(0).is_some_and(|it| self.record(it).kind == Kind::Operation);
        let is_side_result = self.is_side_result(id);
        let is_changed_later =
            is_side_result && self.alignment.candidate[id].is_some_and(|it| !theirs.may_be_side_result(it));
        let is_last = match record.kind {
            Kind::Operation => {
                (ours.is_last(id) || is_side_result)
                    && !record.is_inner()
                    && noise::family(record) != Family::Ambiguous
            }
            Kind::Weight => record.previous.is_some() && record.op.is_empty(),
            Kind::State => self.counterpart(id).is_some() || is_written(),
            _ => false,
        };
        is_last
            && (state.measure.is_none() || is_changed_later)
            && (state.learned || state.opaque)
            && !state.tainted
            && self.was_passed(record)
    }

    fn is_among<'r>(&self, id: usize, others: impl Iterator<Item = &'r Record>) -> bool {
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
        let mut near = others.filter(|other| other.step.abs_diff(record.step) <= slack(other));
        near.any(|other| factors.iter().any(|&factor| agrees(other, factor)))
    }
}
