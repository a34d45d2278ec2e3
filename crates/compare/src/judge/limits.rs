//! How large one tensor's error may be, and whether it is.

use portproof_model::rule::Elementwise;
use portproof_model::tensor::Tolerance;
use portproof_tensors::{Dtype, difference};

use super::{Breach, Judge, Measure, State};
use crate::noise::{self, Family, Noise};
use crate::recording::{Kind, Record};

/// Terms that cancel are allowed this part of the tolerance: 17 units in float32's last place.
const OF_TERMS: f64 = 0.1;
/// Beyond this many terms, a plain sum's rounding outgrows the tolerance.
const LONG_SUM: f64 = 65536.0;
/// Initialisers run QR factorisations and inverse error functions.
const INITIAL_WEIGHTS: f64 = 5.0;
/// GPU libraries may choose Winograd or FFT convolutions, which round more.
const FAST_CONVOLUTION: f64 = 3.0;
/// The worst of a sketch's buckets is a few times the typical one, and one bucket at most holds
/// the whole error.
const SPIKE: f64 = 4.0;
const LONE_SPIKE: f64 = 10.0;
const WORST_SPIKE: f64 = 45.0;

/// What the runs' settings say about their arithmetic.
#[derive(Debug, Clone, Copy, Default)]
pub struct Conditions {
    pub tf32_matmul: bool,
    pub tf32_convolution: bool,
    /// The recorder changed a precision, or autocast chose it: dtypes may differ.
    pub free_dtypes: bool,
    pub same_command: bool,
    pub same_code: bool,
    /// The candidate's script ended by itself, so nothing was cut off.
    pub candidate_completed: bool,
}

pub struct Limits {
    pub sources: Vec<usize>,
    pub tolerance: f64,
    pub own: f64,
    /// The likely effect of the sources' errors, before the rule's `growth`.
    pub expected: f64,
    spike: f64,
    /// What ties broken the other way may add.
    pub ties: f64,
}

impl Judge<'_> {
    pub(super) fn limits(&self, id: usize) -> Limits {
        let record = self.record(id);
        let noise =
            if record.kind == Kind::Applied { self.rescaling(id) } else { Noise::of(self.baseline, record) };
        let tolerance = self.tolerance(id, &noise);
        let rounded = record.norm().max(OF_TERMS * noise.size) * (noise.length / LONG_SUM).max(1.0).sqrt();
        let effects = |error: &dyn Fn(&State) -> f64| {
            let squares =
                noise.transfers.iter().map(|&(source, size)| (size * error(&self.states[source])).powi(2));
            squares.filter(|square| !square.is_nan()).sum::<f64>().sqrt()
        };
        let noisy =
            noise.transfers.iter().filter(|&&(source, size)| size > 0.0 || self.record(source).norm() == 0.0);
        let spread = |source: usize| (record.count() / self.record(source).count()).max(1.0).sqrt();
        let is_sum = |source: usize| {
            record.kind != Kind::Share && record.kind != Kind::Operation
                || self.record(source).slot.contains("bias")
        };
        let noisy = noisy
            .filter(|&&(source, _)| is_sum(source))
            .map(|&(source, _)| self.states[source].noise * spread(source));
        let unseen = record.norm() * self.unseen_error(id) + noisy.sum::<f64>();
        Limits {
            sources: noise
                .transfers
                .iter()
                .filter(|(_, size)| *size > 0.0)
                .map(|&(source, _)| source)
                .chain(record.sources())
                .collect(),
            tolerance,
            own: tolerance * rounded + self.underflow(id),
            expected: effects(&|state| state.carried) + unseen,
            spike: effects(&|state| state.spike.max(LONE_SPIKE * state.carried)) + WORST_SPIKE * unseen,
            ties: self.tie_allowance(id),
        }
    }

    /// The rule's tolerance for the coarsest precision that took part.
    pub(super) fn tolerance(&self, id: usize, noise: &Noise) -> f64 {
        let record = self.record(id);
        let operation = if record.kind == Kind::Share { self.record(record.of[0]) } else { record };
        let inputs = noise.transfers.iter().map(|&(source, _)| source).filter(|_| record.kind != Kind::Input);
        let of = |id: usize| {
            let sides = self.counterpart(id).into_iter().chain([self.record(id)]);
            sides.map(|side| self.tolerance_of(side.dtype())).fold(0.0, f64::max)
        };
        // No arithmetic is done in float8: what reads it works in bfloat16 or better.
        let coarsest_arithmetic = self.rule.tolerance.bfloat16.max(self.rule.tolerance.float16);
        let of_input = |input: usize| match self.record(input).dtype().size() {
            1 => of(input).min(coarsest_arithmetic),
            _ => of(input),
        };
        let mut tolerance = inputs.map(of_input).fold(of(id), f64::max);

        let family = noise::family(operation);
        let is_convolution = operation.op.starts_with("conv");
        let multiplies = operation.terms.is_some() || matches!(family, Family::Attention | Family::Unknown);
        let in_cudnn = is_convolution || family == Family::Unknown && operation.kind == Kind::Operation;
        if (self.conditions.tf32_matmul && multiplies && !operation.op.is_empty())
            || (self.conditions.tf32_convolution && in_cudnn)
        {
            tolerance = tolerance.max(self.rule.tolerance.float16);
        } else if is_convolution
            && self.counterpart(id).into_iter().chain([record]).any(|side| side.device != "cpu")
        {
            tolerance = tolerance.max(
                FAST_CONVOLUTION * self.rule.tolerance.float32 * f64::from(record.dtype() == Dtype::F32),
            );
        } else if record.kind == Kind::Weight && record.previous.is_none() {
            tolerance = tolerance.max((INITIAL_WEIGHTS * tolerance).min(self.rule.tolerance.float16));
        }
        if self.rule.overrides.is_empty() {
            return tolerance;
        }
        self.rule.override_for(&self.subject(id).name).unwrap_or(tolerance)
    }

    fn tolerance_of(&self, dtype: Dtype) -> f64 {
        let tolerances = self.rule.tolerance;
        match dtype {
            Dtype::F64 | Dtype::C128 => tolerances.float64,
            Dtype::F32 | Dtype::C64 => tolerances.float32,
            Dtype::F16 | Dtype::C32 => tolerances.float16,
            Dtype::BF16 => tolerances.bfloat16,
            _ if dtype.is_exact() => 0.0,
            _ => tolerances.float8,
        }
    }

    /// Devices treat numbers below the normal range differently.
    fn underflow(&self, id: usize) -> f64 {
        let smallest = |record: &Record| match record.dtype() {
            Dtype::F16 | Dtype::C32 => 1.2e-7f64,
            Dtype::F64 | Dtype::C128 => 1e-150,
            dtype if dtype.is_exact() => 0.0,
            _ => 1e-36,
        };
        let record = self.record(id);
        smallest(record).max(self.counterpart(id).map_or(0.0, smallest)) * record.count().sqrt()
    }

    /// The relative error that may have come in by a way the recorder could not follow.
    fn unseen_error(&self, id: usize) -> f64 {
        let record = self.record(id);
        let is_refilled = |source: usize| {
            self.record(source).sources.is_empty()
                && self.record(source).kind == Kind::Operation
                && self.record(source).norm() != record.norm()
        };
        match record.kind {
            Kind::Gradient if record.leaf && self.ranks.is_some() => self.error_from_ranks(id),
            Kind::Gradient | Kind::Share if record.sources.is_empty() && record.count() > 1.0 => {
                8.0 * self.latest[1].max(self.latest[0])
            }
            Kind::Operation if record.loose => 4.0 * self.latest[0],
            Kind::Output if record.source(0).is_none_or(is_refilled) => 8.0 * self.latest[0],
            Kind::Applied => self.rescaling_error(id),
            Kind::Weight => self.reloaded_error(id),
            _ => 0.0,
        }
    }

    pub(super) fn measure(&mut self, id: usize, limits: &Limits, state: &mut State) -> Measure {
        let record = self.record(id);
        let candidate = self.alignment.candidate[id].expect("only matched records are measured");
        let other = &self.candidate.records[candidate];
        let distance = self.distances[id].filter(|_| {
            record.shape == other.shape
                || record.kind == Kind::State
                || self.phase(id) != super::Phase::Forward
        });
        let mut measure = Measure {
            candidate,
            error: distance.map_or(f64::INFINITY, |distance| distance.error),
            norm: record.norm(),
            own: limits.own,
            inherited: self.rule.growth * limits.expected * doubt(limits) + limits.ties,
            tolerance: limits.tolerance,
            exact: distance.is_none_or(|distance| distance.exact),
            ..Measure::default()
        };
        let misfit = match distance {
            None => Some(format!(
                "has the shape {:?} in the baseline and {:?} in the candidate",
                record.shape, other.shape
            )),
            Some(_) => unbounded_difference(record, other),
        };
        if let Some(misfit) = misfit {
            measure.error = f64::INFINITY;
            // After a tie, another element may be selected or masked. That never makes a NaN.
            let is_new_nan = distance.is_some() && nan_count(other) > 0 && nan_count(record) == 0;
            if state.tied && !is_new_nan {
                measure.inherited = f64::INFINITY;
            } else {
                measure.breach = Some(Breach::Other(misfit));
            }
        } else if let Some(change) = self.dtype_change(record, other) {
            measure.breach = Some(Breach::Other(change));
        } else if super::ties::is_discrete(record) {
            self.judge_decisions(id, &mut measure, state, &limits.sources);
        } else {
            measure.breach = self.excess(id, &measure, limits).or_else(|| self.elementwise(record, other));
        }
        if limits.ties > 0.0 && measure.error > measure.limit() - limits.ties && measure.breach.is_none() {
            measure.note = Some("The gradient jumps where the forward pass met a tie.".to_owned());
        }
        measure
    }

    fn excess(&self, id: usize, measure: &Measure, limits: &Limits) -> Option<Breach> {
        if measure.error.is_nan() || measure.error > measure.limit() {
            return Some(Breach::Error((measure.error - measure.inherited) / measure.own));
        }
        let record = self.record(id);
        let operation = if record.kind == Kind::Share { self.record(record.of[0]) } else { record };
        let is_even = operation.kind != Kind::Operation
            || matches!(
                noise::family(operation),
                Family::Sum | Family::Select | Family::Smooth | Family::Product | Family::Normalisation
            );
        let spike = self.distances[id].map_or(0.0, |distance| distance.spike) * measure.norm;
        let unexplained = spike - self.rule.growth * limits.spike - WORST_SPIKE * limits.ties;
        let stands_out = spike > LONE_SPIKE * measure.error;
        (is_even && stands_out && unexplained > SPIKE * measure.own)
            .then(|| Breach::Spike(unexplained / (SPIKE * measure.own)))
    }

    fn dtype_change(&self, record: &Record, other: &Record) -> Option<String> {
        let (ours, theirs) = (record.dtype(), other.dtype());
        let is_narrowed = theirs.epsilon() > ours.epsilon() && ours.epsilon() >= Dtype::F32.epsilon();
        let is_refused = ours.is_exact() != theirs.is_exact() || is_narrowed && !self.conditions.free_dtypes;
        is_refused
            .then(|| format!("is {} in the baseline and {} in the candidate", ours.name(), theirs.name()))
    }

    fn elementwise(&self, record: &Record, other: &Record) -> Option<Breach> {
        let Elementwise { rtol, atol } = self.rule.elementwise?;
        if record.sketch || other.sketch || !(record.kind == Kind::Output || record.leaf) {
            return None;
        }
        let default = record.dtype().default_tolerance();
        let tolerance =
            Tolerance { rtol: rtol.unwrap_or(default.rtol), atol: atol.unwrap_or(default.atol), ..default };
        let found =
            difference(self.baseline.tensor(record), self.candidate.tensor(other), Some(tolerance)).ok()?;
        (found.mismatches > 0).then(|| {
            Breach::Other(format!(
                "fails assert_close in {} of {} elements",
                found.mismatches, found.elements
            ))
        })
    }
}

/// Once the errors that come in outweigh the tolerance, the estimate of their effect is all that
/// stands between a healthy run and a false alarm, so it gets up to twice the margin.
fn doubt(limits: &Limits) -> f64 {
    if limits.expected < limits.own { 1.0 + limits.expected / limits.own } else { 2.0 }
}

fn nan_count(record: &Record) -> u64 {
    record.unbounded.map_or(0, |[nan, ..]| nan)
}

pub(super) fn unbounded_difference(record: &Record, other: &Record) -> Option<String> {
    let [nan, above, below, _] = record.unbounded.unwrap_or_default();
    let [their_nan, their_above, their_below, _] = other.unbounded.unwrap_or_default();
    let (infinite, their_infinite) = (above + below, their_above + their_below);
    let counted =
        |what, theirs, ours| format!("has {what} in {theirs} of its elements, and the baseline's in {ours}");
    match () {
        () if record.unbounded == other.unbounded => None,
        () if nan != their_nan => Some(counted("NaN", their_nan, nan)),
        () if infinite != their_infinite => {
            Some(counted("infinite or huge values", their_infinite, infinite))
        }
        () => Some("has NaN or infinite values in other places than the baseline's".to_owned()),
    }
}
