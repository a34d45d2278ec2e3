//! The error to expect of a healthy operation, given the errors in its inputs.
//!
//! Everything here is worked out from the baseline alone, so no candidate can loosen its own test.

mod backward;
mod family;
mod forward;

pub use family::Family;

use crate::recording::{Kind, Process, Record};

/// How much an operation of unknown conditioning may magnify a relative error.
const UNKNOWN_GAIN: f64 = 8.0;
/// How far back the making of a tensor is followed, and the most that a function's pole may magnify.
const STEPS_BACK: usize = 8;
const STEEPEST: f64 = 1e4;

/// All figures are L2 norms, in the units of the result.
#[derive(Debug, Default)]
pub struct Noise {
    /// The size of the terms that were rounded. Where they cancel, it is far above the result's norm.
    pub size: f64,
    /// How many terms were summed into each element.
    pub length: f64,
    /// Each source, with the error that a relative error of 1 in it would cause.
    pub transfers: Vec<(usize, f64)>,
}

impl Noise {
    pub fn of(process: &Process, record: &Record) -> Self {
        match record.kind {
            Kind::Share => backward::share(process, record),
            Kind::Gradient => backward::sum_of_shares(process, record),
            Kind::Operation => forward::operation(process, record),
            Kind::Input => Self::uniform(record, UNKNOWN_GAIN * record.norm()),
            Kind::State => Self::state(process, record),
            _ => Self::uniform(record, record.norm()),
        }
    }

    /// A buffer may be a statistic of the module's inputs that was taken out of sight, and in which terms cancel.
    fn state(process: &Process, record: &Record) -> Self {
        let inputs = record.sources().map(|source| &process.records[source]);
        let largest =
            inputs.filter(|it| it.kind == Kind::Argument && !it.dtype().is_exact()).map(Record::rms);
        let size = largest.fold(0.0, f64::max) * record.count().sqrt();
        Self { size, ..Self::uniform(record, size.max(record.norm())) }
    }

    fn uniform(record: &Record, transfer: f64) -> Self {
        Self { transfers: record.sources().map(|source| (source, transfer)).collect(), ..Self::default() }
    }
}

pub fn family(record: &Record) -> Family {
    match Family::of(&record.op) {
        Family::Unknown if record.gain.is_some() => Family::Solver,
        // Dividing by a number is no steeper than multiplying.
        Family::Steep if record.op == "div" && record.sources.len() == 1 => Family::Product,
        Family::Product if record.sources.len() > 2 && record.op == "einsum" => Family::Unknown,
        family => family,
    }
}

/// An operation and its inputs, in the order of its arguments.
#[derive(Clone, Copy)]
struct Operation<'a> {
    process: &'a Process,
    record: &'a Record,
}

impl<'a> Operation<'a> {
    fn input(self, position: usize) -> Option<&'a Record> {
        self.record.source(position).map(|source| &self.process.records[source])
    }

    fn rms(self, position: usize) -> f64 {
        self.input(position).map_or(1.0, Record::rms)
    }

    fn inputs(self) -> impl Iterator<Item = (usize, usize, &'a Record)> {
        let present =
            self.record.sources.iter().enumerate().filter_map(|(position, id)| Some((position, (*id)?)));
        present.map(move |(position, id)| (position, id, &self.process.records[id]))
    }

    /// The positions of a product's two factors. Any other input is added to it.
    fn factors(self) -> [usize; 2] {
        if matches!(&*self.record.op, "addmm" | "baddbmm" | "addmv") { [1, 2] } else { [0, 1] }
    }

    fn terms(self) -> f64 {
        self.record.terms.unwrap_or(self.record.count())
    }

    fn gain(self) -> f64 {
        self.record.gain.map_or(1.0, |gain| gain.0.min(1e12))
    }

    fn slope(self) -> f64 {
        self.record.slope.map_or(1.0, |slope| slope.0.min(1e12))
    }

    /// `gain` and `slope` for a function with a pole at zero. The smallest values of a spectrum have errors
    /// as large as the others'. Those of probabilities have errors in proportion, which nothing magnifies.
    fn near_pole(self) -> (f64, f64) {
        let position = usize::from(self.record.op == "div");
        let makers = std::iter::successors(self.input(position), |maker| {
            let passes_on = maker.kind.is_boundary() || matches!(family(maker), Family::Select | Family::Sum);
            maker.source(0).filter(|_| passes_on).map(|source| &self.process.records[source])
        });
        let is_proportional = makers.take(STEPS_BACK).any(|maker| {
            matches!(family(maker), Family::Softmax | Family::Exponential)
                || matches!(&*maker.op, "sigmoid" | "softplus")
        });
        if is_proportional { (1.0, 1.0) } else { (self.gain().min(STEEPEST), self.slope().min(STEEPEST)) }
    }

    /// The size of a normalisation's learned scale.
    fn scale(self) -> f64 {
        let mut inputs = self.inputs().skip(1).map(|(.., input)| input);
        inputs
            .find(|input| !input.buffer && input.slot != "bias" && input.kind == Kind::Weight)
            .map_or(1.0, Record::rms)
    }

    /// How much a normalisation magnifies its input's relative error. Errors lie somewhere between
    /// following each group's size and being the same in all groups.
    fn normalisation_gain(self) -> f64 {
        (self.gain() * self.gain().max(self.rms(0) * self.slope())).sqrt()
    }

    /// The typical size of attention's logits, whose absolute errors become relative ones.
    fn attention_gain(self) -> f64 {
        1.0 + 2.0 * self.rms(0) * self.rms(1)
    }

    /// The loss of one element.
    fn mean_loss(self) -> f64 {
        self.record.rms() / self.record.terms.unwrap_or(1.0)
    }

    fn longest_side(self) -> f64 {
        let sides =
            self.input(0).into_iter().chain([self.record]).flat_map(|tensor| tensor.shape.iter().skip(2));
        sides.max().map_or(1.0, |&side| side as f64)
    }
}

/// The norm of `source` once it is broadcast to the size of `result`.
fn broadcast(source: &Record, result: &Record) -> f64 {
    source.norm() * (result.count() / source.count()).max(1.0).sqrt()
}
