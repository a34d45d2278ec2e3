//! Judges weight updates: against the run's own gradients where the optimizer's rule is known, and
//! against the baseline's update.

use std::collections::HashSet;

use super::limits::unbounded_difference;
use super::{Breach, Fault, Judge, Measure, Mismatch, State};
use crate::noise::Noise;
use crate::recording::{Kind, Process, Record};
use crate::values::Values;

/// Storing a weight rounds it, once for its decay and once for its step, in each of two results.
const STORAGE_ULPS: f64 = 1.5;
/// An update that follows the optimizer's rule can differ this much only if the state was lost.
const LOST_STATE: f64 = 0.25;
/// In tolerances. Where the norm lies at the threshold, one healthy run may clip and the other not.
const BARELY_CLIPPED: f64 = 50.0;
/// Optimizers that orthogonalise or whiten a matrix of gradients, which magnifies its rounding errors.
const MATRIX_OPTIMIZERS: [&str; 4] = ["muon", "shampoo", "soap", "dion"];
/// The error to expect of their updates. Muon, which works in bfloat16, was 3.5% apart on two healthy CPUs.
const OF_MATRIX_UPDATES: f64 = 0.05;

/// What a weight's gradients have been like. Momentum keeps old errors alive.
#[derive(Debug, Clone, Copy, Default)]
pub struct History {
    gradient: Option<usize>,
    /// The gradient as backward left it, before any clipping.
    raw_gradient: Option<usize>,
    carried: f64,
    /// The error in a gradient that is divided by its own size, as Adam does.
    normalised: f64,
    largest_update: f64,
}

impl Judge<'_> {
    pub(super) fn remember_gradient(&mut self, id: usize) {
        let (record, carried) = (self.record(id), self.states[id].carried);
        let normalised = self.normalised_error(record, carried);
        let history = self.histories.entry(self.baseline.first_state(record.of[0])).or_default();
        history.gradient = Some(id);
        history.raw_gradient = if record.leaf { Some(id) } else { history.raw_gradient };
        history.carried = history.carried.max(carried);
        history.normalised = history.normalised.max(normalised);
    }

    /// Dividing each element by its own size turns those no larger than the noise into random signs.
    fn normalised_error(&self, gradient: &Record, carried: f64) -> f64 {
        let noise = self.rule.growth * carried * gradient.rms();
        let mut share = carried;
        if !gradient.sketch && noise > 0.0 {
            let numbers = Values::of(self.baseline, gradient).numbers;
            let moved = numbers.iter().filter(|number| **number != 0.0).count().max(1) as f64;
            let fragile = numbers
                .iter()
                .filter(|number| **number != 0.0)
                .map(|number| (noise / number.abs()).min(1.0).powi(2));
            share = share.max(fragile.sum::<f64>() / moved);
        }
        share.sqrt()
    }

    fn history(&self, weight: usize) -> History {
        self.histories.get(&self.baseline.first_state(weight)).copied().unwrap_or_default()
    }

    /// A gradient that was clipped or unscaled keeps its relative error.
    pub(super) fn rescaling(&self, id: usize) -> Noise {
        let record = self.record(id);
        let gradient = self.history(record.of[0]).raw_gradient;
        // The factor comes from a norm over all gradients, which CPUs sum with little care.
        let largest = self.raw_gradients().map(|gradient| self.record(gradient).count()).fold(1.0, f64::max);
        let transfers = gradient.map(|gradient| (gradient, 2.0 * record.norm()));
        Noise { size: 0.0, length: 64.0 * largest, transfers: transfers.into_iter().collect() }
    }

    /// The relative error in the norm of all gradients.
    pub(super) fn rescaling_error(&self, id: usize) -> f64 {
        let (errors, norms) = self.raw_gradients().fold((0.0, 0.0), |(errors, norms), gradient| {
            let norm = self.record(gradient).norm();
            (errors + (self.states[gradient].carried * norm).powi(2), norms + norm * norm)
        });
        // A script may average its gradients itself, between the backward pass and the update.
        let raw = self.history(self.record(id).of[0]).raw_gradient;
        let averaged = raw.map_or(0.0, |raw| self.error_from_ranks(raw));
        if norms > 0.0 && self.record(id).norm() > 0.0 { (errors / norms).sqrt() + averaged } else { 0.0 }
    }

    fn raw_gradients(&self) -> impl Iterator<Item = usize> + '_ {
        self.histories.values().filter_map(|history| history.raw_gradient)
    }

    /// A weight that was saved and loaded again brings its error along.
    pub(super) fn reloaded_error(&self, id: usize) -> f64 {
        let record = self.record(id);
        if !self.moved_weights {
            return 0.0;
        }
        let is_same = |earlier: &Record| {
            earlier.shape == record.shape && (earlier.norm() - record.norm()).abs() <= 1e-6 * record.norm()
        };
        (0..id)
            .rev()
            .find(|&earlier| is_same(self.record(earlier)))
            .map_or(0.0, |earlier| self.states[earlier].carried)
    }

    /// Whether the candidate went on past a record that it lacks.
    pub(super) fn was_passed(&self, record: &Record) -> bool {
        let steps = self.candidate.steps;
        record.step < steps || (record.step == steps && self.conditions.candidate_completed)
    }

    pub(super) fn check_missing_gradient(&mut self, id: usize, state: &mut State) {
        let record = self.record(id);
        if !record.leaf || state.tainted || state.tied || record.norm() == 0.0 || !self.was_passed(record) {
            return;
        }
        let Some(weight) = self.alignment.candidate[record.of[0]] else { return };
        let is_its_gradient = |other: &Record| other.leaf && other.of[0] == weight;
        let ran_backward = self.candidate.losses.contains_key(&record.step);
        if self.record(record.of[0]).kind == Kind::Weight
            && ran_backward
            && !self.candidate.records.iter().any(is_its_gradient)
        {
            self.fail(id, Breach::Other("is missing in the candidate".to_owned()), state);
        }
    }

    fn fail(&mut self, id: usize, breach: Breach, state: &mut State) {
        self.faults.push(Fault { record: id, culprit: self.subject(id), breach });
        (state.is_origin, state.tainted) = (true, true);
    }

    pub(super) fn judge_update(&mut self, id: usize) -> State {
        let (record, history) = (self.record(id), self.history(id));
        let sources: Vec<usize> = record.sources().chain(record.previous).chain(history.gradient).collect();
        let mut state = State { carried: 0.0, suspect: None, firm: true, ..self.inherit(id, &sources) };
        let ours = Update::of(self.baseline, record);
        self.moved_weights |= ours.norm > 0.0;
        let largest = ours.norm.max(history.largest_update);
        self.histories.entry(self.baseline.first_state(id)).or_default().largest_update = largest;

        let Some(other) = self.counterpart(id).filter(|_| self.distances[id].is_some()) else {
            let has_gradient =
                history.gradient.is_some_and(|gradient| self.states[gradient].measure.is_some());
            // Without a gradient, a tie may have sent the candidate past this weight.
            let is_due =
                has_gradient || ours.is_noticeable() && self.ties.is_empty() && self.faults.is_empty();
            let is_known = record.previous.is_some_and(|previous| self.counterpart(previous).is_some());
            let is_skipped =
                is_due && is_known && ours.norm > 0.0 && self.was_passed(record) && !self.has_update(id);
            if is_skipped && !state.tainted && history.carried < 0.1 {
                self.fail(id, Breach::Other("is missing in the candidate".to_owned()), &mut state);
            }
            state.carried = record.previous.map_or(0.0, |previous| self.states[previous].carried);
            return state;
        };
        let theirs = Update::of(self.candidate, other);
        self.moved_weights |= theirs.norm > 0.0;
        let (mut measure, is_own) = self.measure_update(id, &ours, &theirs, largest);
        self.observe(
            id,
            &Measure { error: self.distances[id].map_or(0.0, |d| d.error), ..measure.clone() },
            &mut state,
        );

        let settings = changed_settings(record, other);
        if let Some(settings) = settings.clone().filter(|_| !self.conditions.same_command) {
            self.refuse(id, Mismatch::Settings, settings, &state);
        }
        let is_missing = theirs.norm == 0.0
            && ours.norm > 0.0
            && (history.carried < 0.1 || measure.error > measure.limit());
        measure.breach = match unbounded_difference(record, other) {
            Some(misfit) => Some(Breach::Other(format!("leaves a weight that {misfit}"))),
            None if is_missing && ours.is_noticeable() => {
                Some(Breach::Other("is missing: the weight did not move".to_owned()))
            }
            None if settings.is_some() && ours.norm + theirs.norm > 0.0 => settings.map(Breach::Other),
            None if measure.error > measure.limit() => {
                Some(Breach::Error((measure.error - measure.inherited) / measure.own))
            }
            None => self.changed_on_one_side(id, other).map(Breach::Other),
        };
        if let Some(breach) = measure.breach.clone() {
            // Held to its own gradient, an update cannot have inherited its error.
            if !state.tainted || (is_own && matches!(breach, Breach::Error(_))) {
                self.fail(id, breach, &mut state);
            }
            state.tainted = true;
        }
        if record.unbounded != other.unbounded {
            (measure.error, state.carried) = (f64::INFINITY, 1.0);
        }
        State { measure: Some(measure), ..state }
    }

    /// Clipping that only one run does. Each update follows its own gradient then, and Adam hides most of the difference.
    fn changed_on_one_side(&self, id: usize, other: &Record) -> Option<String> {
        let (record, history) = (self.record(id), self.history(id));
        let (ours, theirs) = (self.record(record.source(0)?), &self.candidate.records[other.source(0)?]);
        let (side, unchanged) = match (ours.kind, theirs.kind) {
            (Kind::Applied, Kind::Gradient) => ("baseline", other),
            (Kind::Gradient, Kind::Applied) => ("candidate", record),
            _ => return None,
        };
        // Another optimizer may do the same inside its step, as fused ones unscale.
        let is_known = unchanged.expected.is_some()
            || record.op == other.op && record.expected.or(other.expected).is_none();
        let error = Values::of(self.baseline, ours).minus(&Values::of(self.candidate, theirs)).norm();
        let norm = ours.norm().max(theirs.norm());
        let tolerance = BARELY_CLIPPED * self.tolerance(id, &Noise::default());
        let allowed = tolerance + 2.0 * self.rule.growth * self.states[history.raw_gradient?].carried;
        (is_known && ours.count() == theirs.count() && error > allowed * norm).then(|| {
            format!(
                "was made from a gradient that only the {side} clipped or changed, by {:.1e} (relative L2)",
                error / norm
            )
        })
    }

    /// The first weight, and the step, that only the candidate moved.
    pub fn extra_update(&self) -> Option<(usize, u32)> {
        let updates =
            self.baseline.records.iter().enumerate().filter(|(_, record)| record.previous.is_some());
        let made: HashSet<_> =
            updates.map(|(id, record)| (self.baseline.first_state(id), record.step)).collect();
        let first_fault = self.faults.first().map_or(u32::MAX, |fault| self.record(fault.record).step);
        let end = if self.ties.is_empty() { self.baseline.steps.min(first_fault) } else { 0 };
        self.candidate.records.iter().enumerate().find_map(|(id, record)| {
            record.previous.filter(|_| record.step < end && self.alignment.baseline[id].is_none())?;
            let found = (self.alignment.baseline[self.candidate.first_state(id)]?, record.step);
            (!made.contains(&found) && Update::of(self.candidate, record).is_noticeable()).then_some(found)
        })
    }

    /// An optimizer such as LBFGS may move a weight a different number of times in one step.
    fn has_update(&self, id: usize) -> bool {
        let (record, previous) = (self.record(id), self.record(id).previous.unwrap_or(id));
        self.record(previous).previous.is_some() && self.record(previous).step == record.step
    }

    /// Also says whether the measure is the check against the run's own gradient.
    fn measure_update(&self, id: usize, ours: &Update, theirs: &Update, largest: f64) -> (Measure, bool) {
        let (record, history) = (self.record(id), self.history(id));
        let tolerance = self.tolerance(id, &Noise::default());
        let rounding = ours.rounding.max(theirs.rounding);
        let base = Measure {
            candidate: self.alignment.candidate[id].expect("only matched records are measured"),
            tolerance,
            exact: !ours.values.sketch && !theirs.values.sketch,
            ..Measure::default()
        };

        let is_linear = record.op == "SGD"
            || history
                .gradient
                .is_some_and(|id| ours.values.is_parallel_to(&Values::of(self.baseline, self.record(id))));
        let effect = match history.gradient {
            Some(_) if history.carried > 0.1 => {
                largest.max(theirs.norm) * history.carried.max(history.normalised)
            }
            Some(_) if is_linear => largest * history.carried,
            Some(_) => largest * history.normalised,
            // An average of other weights, say.
            None => {
                record.norm() * record.sources().map(|source| self.states[source].carried).fold(0.0, f64::max)
            }
        };
        let is_matrix_update = record.shape.len() > 1
            && MATRIX_OPTIMIZERS.iter().any(|name| record.op.to_lowercase().contains(name));
        let effect = if is_matrix_update { effect.max(OF_MATRIX_UPDATES * largest) } else { effect };
        let decayed = record.previous.map_or(0.0, |previous| self.states[previous].carried) * largest;
        let mut across = Measure {
            error: theirs.values.minus(&ours.values).norm(),
            norm: ours.norm,
            own: tolerance * largest,
            inherited: rounding + self.rule.growth * (effect + decayed),
            ..base.clone()
        };

        // The rule holds for this optimizer only if the baseline follows it.
        let follows_rule = ours.off_rule.is_some_and(|error| error <= tolerance * largest + ours.rounding);
        let (true, Some(error)) = (follows_rule, theirs.off_rule) else { return (across, false) };
        // Adam and AdamW each follow their own rule, and only the comparison between the runs tells them apart.
        let is_same_rule = self.counterpart(id).is_some_and(|other| other.op == record.op);
        across.inherited +=
            LOST_STATE * largest * f64::from(history.carried > 0.0 && !is_linear && is_same_rule);
        let norm = theirs.expected_norm.max(ours.norm);
        let note = Some("Compared with the update that the candidate's own gradient calls for.".to_owned());
        let own =
            Measure { error, norm, own: tolerance * norm.max(largest), inherited: rounding, note, ..base };
        if across.error > across.limit() && own.error <= own.limit() { (across, false) } else { (own, true) }
    }
}

struct Update {
    values: Values,
    norm: f64,
    rounding: f64,
    /// How far the weight is from where the optimizer's rule puts it.
    off_rule: Option<f64>,
    expected_norm: f64,
}

impl Update {
    /// A smaller one may have been rounded away on the other side.
    fn is_noticeable(&self) -> bool {
        self.norm > self.rounding / STORAGE_ULPS / 4.0
    }

    fn of(process: &Process, record: &Record) -> Self {
        let values = |id: usize| Values::of(process, &process.records[id]);
        let after = Values::of(process, record);
        let before = record.previous.map_or_else(|| after.clone(), values);
        let (update, expected) = (after.minus(&before), record.expected.map(values));
        Self {
            norm: update.norm(),
            values: update,
            rounding: STORAGE_ULPS * record.dtype().epsilon() * record.norm().max(after.norm()),
            off_rule: expected.as_ref().map(|expected| after.minus(expected).norm()),
            expected_norm: expected.map_or(0.0, |expected| expected.minus(&before).norm()),
        }
    }
}

fn changed_settings(record: &Record, other: &Record) -> Option<String> {
    record.settings.iter().find_map(|(name, ours)| {
        let (ours, theirs) = (ours.0, other.settings.get(name)?.0);
        let differs = (ours - theirs).abs() > 1e-5 * ours.abs();
        differs
            .then(|| format!("was made with {name} = {ours} in the baseline and {theirs} in the candidate"))
    })
}
