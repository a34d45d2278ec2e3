//! Finds each baseline record's counterpart, though modules were renamed and calls inserted.

mod forms;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;

use similar::{Algorithm, DiffOp, capture_diff_slices};

pub use self::forms::Layouts;
use crate::recording::{Kind, Process, Record};
use crate::values::Values;

/// Tensors this close are taken for the same one, where names and order leave it open.
const SAME_VALUES: f64 = 1e-2;
const CALLS_AHEAD: usize = 16;

pub struct Alignment {
    /// By baseline record.
    pub candidate: Vec<Option<usize>>,
    /// By candidate record.
    pub baseline: Vec<Option<usize>>,
    /// Further candidates for a gradient, where the candidate's graph has more places for it.
    pub alternatives: HashMap<usize, Vec<usize>>,
    /// The baseline's modules that get their mask in another form in the candidate.
    pub recoded_masks: HashSet<usize>,
    modules: Vec<Option<usize>>,
    layouts: Layouts,
}

impl Alignment {
    pub fn new(baseline: &Process, candidate: &Process, layouts: Layouts) -> Self {
        let mut alignment = Self {
            candidate: vec![None; baseline.records.len()],
            baseline: vec![None; candidate.records.len()],
            alternatives: HashMap::new(),
            recoded_masks: HashSet::new(),
            modules: match_modules(baseline, candidate),
            layouts,
        };
        alignment.match_calls(baseline, candidate);
        let regrouped = regrouped_steps(baseline, candidate);
        alignment.part_losses(baseline, &regrouped);
        alignment.match_weights(baseline, candidate);
        alignment.match_states(baseline, candidate);
        alignment.match_derived(baseline, candidate, &regrouped);
        alignment
    }

    pub fn baseline_module(&self, candidate: usize) -> Option<usize> {
        self.modules.iter().position(|&module| module == Some(candidate))
    }

    fn pair(&mut self, baseline: usize, candidate: usize) {
        self.candidate[baseline] = Some(candidate);
        self.baseline[candidate] = Some(baseline);
    }

    /// Pairs the n-th record that has a key with the n-th that has the same key.
    fn pair_by<K: Eq + Hash>(&mut self, ours: Vec<(K, usize)>, theirs: Vec<(K, usize)>) {
        let mut waiting: HashMap<K, Vec<usize>> = HashMap::new();
        for (key, id) in theirs.into_iter().rev().filter(|&(_, id)| self.baseline[id].is_none()) {
            waiting.entry(key).or_default().push(id);
        }
        for (key, id) in ours {
            if self.candidate[id].is_none()
                && let Some(other) = waiting.get_mut(&key).and_then(Vec::pop)
            {
                self.pair(id, other);
            }
        }
    }

    fn match_calls(&mut self, baseline: &Process, candidate: &Process) {
        let theirs = calls(candidate);
        for (module, ours) in calls(baseline) {
            let counterpart = match module {
                Some(module) => self.modules[module].and_then(|module| theirs.get(&Some(module))),
                None => theirs.get(&None),
            };
            let Some(theirs) = counterpart else { continue };
            // The script's own work has no first tensor to go by, so it is paired by step.
            let same = |a: usize, b: usize| {
                module.is_some() && agree(baseline, &baseline.records[a], candidate, &candidate.records[b])
            };
            let pairs = pair_calls(&ours, theirs, same);
            let cut = forms::steps_cut_otherwise((baseline, &ours), (candidate, theirs), &pairs);
            for (our, their) in pairs.into_iter().filter(|(our, _)| !cut.contains(&our.step)) {
                self.match_within(baseline, &our.records, candidate, &their.records);
                self.part_other_forms(baseline, &our.records, candidate);
            }
        }
    }

    fn match_within(&mut self, baseline: &Process, ours: &[usize], candidate: &Process, theirs: &[usize]) {
        fn keyed<'a>(
            process: &'a Process,
            ids: &[usize],
            boundary: bool,
        ) -> Vec<((Kind, &'a str, &'a str), usize)> {
            let records = ids.iter().map(|&id| (&process.records[id], id));
            let wanted = records.filter(|(record, _)| record.kind.is_boundary() == boundary);
            wanted.map(|(record, id)| ((record.kind, &*record.op, &*record.slot), id)).collect()
        }
        self.pair_by(keyed(baseline, ours, true), keyed(candidate, theirs, true));
        // A port may return a tuple for a tensor, or pass an argument by name.
        let by_shape = |process: &Process, ids: &[usize]| {
            let records = keyed(process, ids, true).into_iter().map(|(_, id)| (&process.records[id], id));
            records
                .map(|(record, id)| ((record.kind, record.shape.clone(), record.dtype().name()), id))
                .collect()
        };
        self.pair_by(by_shape(baseline, ours), by_shape(candidate, theirs));

        let (our_keys, ours): (Vec<_>, Vec<_>) = keyed(baseline, ours, false).into_iter().unzip();
        let (their_keys, theirs): (Vec<_>, Vec<_>) = keyed(candidate, theirs, false).into_iter().unzip();
        for change in capture_diff_slices(Algorithm::Myers, &our_keys, &their_keys) {
            if let DiffOp::Equal { old_index, new_index, len } = change {
                (0..len).for_each(|offset| self.pair(ours[old_index + offset], theirs[new_index + offset]));
            }
        }
    }

    fn match_weights(&mut self, baseline: &Process, candidate: &Process) {
        fn keyed<K>(process: &Process, updated: bool, key: impl Fn(usize, &Record) -> K) -> Vec<(K, usize)> {
            let weights =
                process.records.iter().enumerate().filter(|(_, record)| record.kind == Kind::Weight);
            let wanted = weights.filter(|(_, record)| record.previous.is_some() == updated);
            wanted.map(|(id, record)| (key(id, record), id)).collect()
        }
        let translated = |record: &Record| record.module.map(|module| self.modules[module]);
        let ours = keyed(baseline, false, |_, record| (translated(record), record.slot.clone()));
        self.pair_by(
            ours,
            keyed(candidate, false, |_, record| (record.module.map(Some), record.slot.clone())),
        );
        let shape = |_, record: &Record| (record.shape.clone(), record.buffer);
        self.pair_by(keyed(baseline, false, shape), keyed(candidate, false, shape));

        let ours =
            keyed(baseline, true, |id, record| (self.candidate[baseline.first_state(id)], record.step));
        self.pair_by(
            ours,
            keyed(candidate, true, |id, record| (Some(candidate.first_state(id)), record.step)),
        );
    }

    fn match_states(&mut self, baseline: &Process, candidate: &Process) {
        let keyed = |process: &Process, module: &dyn Fn(usize) -> Option<usize>| {
            let states = process.records.iter().enumerate().filter(|(_, record)| record.kind == Kind::State);
            states
                .filter_map(|(id, it)| Some(((module(it.module?)?, it.slot.clone(), it.step), id)))
                .collect()
        };
        let ours = keyed(baseline, &|module| self.modules[module]);
        self.pair_by(ours, keyed(candidate, &Some));
    }

    /// Of these steps, only the sum of the losses means the same in both runs.
    fn part_losses(&mut self, baseline: &Process, regrouped: &HashSet<u32>) {
        for (record, counterpart) in baseline.records.iter().zip(&mut self.candidate) {
            if let Some(other) =
                counterpart.take_if(|_| record.kind == Kind::Loss && regrouped.contains(&record.step))
            {
                self.baseline[other] = None;
            }
        }
    }

    /// Gradients and the like follow the tensor they belong to.
    fn match_derived(&mut self, baseline: &Process, candidate: &Process, regrouped: &HashSet<u32>) {
        let (our_turns, their_turns) = (derived(baseline), derived(candidate));
        let each = baseline.records.iter().enumerate();
        for (id, record, of) in each.flat_map(|(id, it)| it.of.iter().map(move |&of| (id, it, of))) {
            let key = |of| (record.kind, &*record.slot, of);
            let Some(theirs) = self.candidate[of].and_then(|of| their_turns.get(&key(of))) else { continue };
            let ours = &our_turns[&key(of)];
            let other = if ours.len() != theirs.len() && regrouped.contains(&record.step) {
                // The parts differ, but a weight's gradient adds up to the same.
                let last = |process: &Process, turns: &[usize]| {
                    turns.iter().copied().rfind(|&it| process.records[it].step == record.step)
                };
                last(candidate, theirs).filter(|_| record.leaf && last(baseline, ours) == Some(id))
            } else {
                theirs.get(ours.partition_point(|&earlier| earlier < id)).copied()
            };
            let Some(other) = other else { continue };
            self.baseline[other].get_or_insert(id);
            if *self.candidate[id].get_or_insert(other) != other {
                self.alternatives.entry(id).or_default().push(other);
            }
        }
    }
}

/// The records of each kind and slot that belong to one tensor, in order.
fn derived(process: &Process) -> HashMap<(Kind, &str, usize), Vec<usize>> {
    let mut turns: HashMap<_, Vec<usize>> = HashMap::new();
    for (id, record) in process.records.iter().enumerate() {
        record.of.iter().for_each(|&of| turns.entry((record.kind, &*record.slot, of)).or_default().push(id));
    }
    turns
}

/// The steps that both runs finished with other numbers of backward passes, as when a port sums two losses first.
fn regrouped_steps(baseline: &Process, candidate: &Process) -> HashSet<u32> {
    let passes = |process: &Process, step: u32| {
        process.records.iter().filter(|record| record.kind == Kind::Loss && record.step == step).count()
    };
    let is_regrouped = |&step: &u32| {
        let (ours, theirs) = (passes(baseline, step), passes(candidate, step));
        ours != theirs && ours.min(theirs) > 0
    };
    (0..baseline.steps.min(candidate.steps)).filter(is_regrouped).collect()
}

struct Call {
    step: u32,
    records: Vec<usize>,
    has_gradient: bool,
}

fn calls(process: &Process) -> BTreeMap<Option<usize>, Vec<Call>> {
    let mut has_gradient = vec![false; process.records.len()];
    let gradients = process.records.iter().filter(|record| record.kind == Kind::Gradient);
    gradients.flat_map(|record| &record.of).for_each(|&of| has_gradient[of] = true);

    let mut calls: BTreeMap<(Option<usize>, u32, u32), Call> = BTreeMap::new();
    for (id, record) in process.records.iter().enumerate() {
        if record.kind.is_boundary() || matches!(record.kind, Kind::Input | Kind::Operation) {
            let empty = || Call { step: record.step, records: Vec::new(), has_gradient: false };
            let call = calls.entry((record.module, record.step, record.call)).or_insert_with(empty);
            call.records.push(id);
            call.has_gradient |= has_gradient[id];
        }
    }
    let mut by_module: BTreeMap<_, Vec<_>> = BTreeMap::new();
    calls.into_iter().for_each(|((module, ..), call)| by_module.entry(module).or_default().push(call));
    by_module
}

/// In order, but passing over calls that only one side made, such as a warm-up.
fn pair_calls<'a>(
    ours: &'a [Call],
    theirs: &'a [Call],
    agree: impl Fn(usize, usize) -> bool,
) -> Vec<(&'a Call, &'a Call)> {
    let outline =
        |calls: &[Call]| calls.iter().map(|call| (call.step, call.has_gradient)).collect::<Vec<_>>();
    if outline(ours) == outline(theirs) && agree(ours[0].records[0], theirs[0].records[0]) {
        return ours.iter().zip(theirs).collect();
    }
    let same = |a: &Call, b: &Call| a.has_gradient == b.has_gradient && agree(a.records[0], b.records[0]);
    let (mut pairs, mut our, mut their) = (Vec::new(), 0, 0);
    while let (Some(a), Some(b)) = (ours.get(our), theirs.get(their)) {
        let in_theirs = theirs[their..].iter().take(CALLS_AHEAD).position(|other| same(a, other));
        let in_ours = || ours[our..].iter().take(CALLS_AHEAD).position(|other| same(other, b));
        match (in_theirs, in_theirs.is_none().then(in_ours).flatten()) {
            (Some(skipped @ 1..), _) => their += skipped,
            (None, Some(skipped)) => our += skipped,
            (None, None) if a.step < b.step => our += 1,
            (None, None) if a.step > b.step => their += 1,
            _ => {
                pairs.push((a, b));
                (our, their) = (our + 1, their + 1);
            }
        }
    }
    pairs
}

/// Whether two records are the same tensor but for rounding. Norms alone would not tell: those of
/// all normalised tensors are alike.
fn agree(baseline: &Process, ours: &Record, candidate: &Process, theirs: &Record) -> bool {
    let limit = SAME_VALUES.max(8.0 * ours.dtype().epsilon()) * ours.norm();
    let distance = || Values::of(baseline, ours).distance(&Values::of(candidate, theirs), ours.count());
    ours.shape == theirs.shape && (ours.norm() - theirs.norm()).abs() <= limit && distance().error <= limit
}

fn match_modules(baseline: &Process, candidate: &Process) -> Vec<Option<usize>> {
    let name = |process: &Process, id: usize| {
        (process.modules[id].network.clone(), process.modules[id].path.clone())
    };
    let names: HashMap<_, _> = (0..candidate.modules.len()).map(|id| (name(candidate, id), id)).collect();
    let named: Vec<_> =
        (0..baseline.modules.len()).map(|id| names.get(&name(baseline, id)).copied()).collect();
    let same_class = |a: usize, b: usize| baseline.modules[a].class == candidate.modules[b].class;
    let all_named = named.iter().enumerate().all(|(a, b)| b.is_some_and(|b| same_class(a, b)));
    if all_named || (named.iter().all(Option::is_some) && named.len() == names.len()) {
        return named;
    }

    let (ours, theirs) = (first_outputs(baseline), first_outputs(candidate));
    let outputs = |a: usize, b: usize| ours[a].zip(theirs[b]);
    let same_shape = |a, b| outputs(a, b).is_some_and(|(a, b)| a.shape == b.shape);
    let same_values = |a, b| outputs(a, b).is_some_and(|(a, b)| agree(baseline, a, candidate, b));
    let same_path = |a: usize, b: usize| baseline.modules[a].path == candidate.modules[b].path;
    let tests: [&dyn Fn(usize, usize) -> bool; 7] = [
        &|a, b| same_path(a, b) && same_class(a, b) && same_values(a, b),
        &|a, b| same_class(a, b) && same_values(a, b),
        &|a, b| same_path(a, b) && same_values(a, b),
        &|a, b| same_path(a, b) && same_class(a, b),
        &|a, b| same_class(a, b) && same_shape(a, b),
        &same_values,
        &|a, b| same_path(a, b) && same_shape(a, b),
    ];
    let mut matched = vec![None; baseline.modules.len()];
    let mut free: Vec<usize> = (0..candidate.modules.len()).collect();
    for test in tests {
        for (a, found) in matched.iter_mut().enumerate().filter(|(_, found)| found.is_none()) {
            *found = free.iter().position(|&b| test(a, b)).map(|position| free.remove(position));
        }
    }
    matched
}

fn first_outputs(process: &Process) -> Vec<Option<&Record>> {
    let mut outputs = vec![None; process.modules.len()];
    for record in process.records.iter().filter(|record| record.kind == Kind::Output) {
        if let Some(module) = record.module {
            outputs[module].get_or_insert(record);
        }
    }
    outputs
}
