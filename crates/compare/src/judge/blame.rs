//! Names a record, and the code that is answerable for it.

use portproof_model::facts::Place;

use super::{Breach, Judge, Measure};
use crate::noise::{self, Family};
use crate::recording::{Kind, Module, Record, SCRIPT};

#[derive(Debug, Clone, Default)]
pub struct Culprit {
    /// The module or parameter path.
    pub name: String,
    pub network: String,
    pub class: String,
    pub operation: Option<String>,
    pub place: Option<Place>,
    pub call: u32,
}

impl Culprit {
    fn new(module: Option<&Module>, record: &Record) -> Self {
        let operation = Some(record.op.clone()).filter(|op| !op.is_empty() && !record.loose);
        Self {
            name: module.map_or(SCRIPT, Module::name).to_owned(),
            network: module.map(|module| module.network.clone()).unwrap_or_default(),
            class: module.map(|module| module.class.clone()).unwrap_or_default(),
            operation,
            place: record.place(),
            call: record.call,
        }
    }
}

impl Judge<'_> {
    /// Whose tensor this is.
    pub fn subject(&self, id: usize) -> Culprit {
        let record = self.record(id);
        let module = self.baseline.module_of(record);
        match record.kind {
            Kind::Weight => {
                Culprit { name: self.baseline.weight_name(record), ..Culprit::new(module, record) }
            }
            Kind::Gradient => self.subject(self.named_by(record)),
            Kind::Share | Kind::Probe | Kind::Applied | Kind::Expected | Kind::Branch => {
                self.subject(record.of[0])
            }
            _ => Culprit::new(module, record),
        }
    }

    fn named_by(&self, gradient: &Record) -> usize {
        let output = gradient.of.iter().find(|&&of| self.record(of).kind == Kind::Output);
        *output.unwrap_or(&gradient.of[0])
    }

    /// Which of its subject's tensors this is, in words.
    pub fn wording(&self, id: usize) -> String {
        let record = self.record(id);
        let numbered = |word: &str| match &*record.slot {
            "" | "0" => word.to_owned(),
            slot => format!("{word} {slot}"),
        };
        match record.kind {
            Kind::Weight if record.previous.is_some() => "update".to_owned(),
            Kind::Weight => "initial value".to_owned(),
            Kind::State => format!("buffer {}", record.slot),
            Kind::Input => "data".to_owned(),
            Kind::Argument => numbered("input"),
            Kind::Output => numbered("output"),
            Kind::Loss => "loss".to_owned(),
            Kind::Operation if record.loose => "result of unseen work".to_owned(),
            Kind::Operation if record.is_inner() => format!("{} inside the loss", record.op),
            Kind::Operation if record.op == "running_statistic" => "running statistic".to_owned(),
            Kind::Operation => format!("{} of {}", numbered("result"), record.op),
            Kind::Gradient if self.record(record.of[0]).kind == Kind::Weight => "gradient".to_owned(),
            Kind::Gradient => format!("gradient of the {}", self.wording(self.named_by(record))),
            Kind::Share => {
                let operation = self.record(record.of[0]);
                let input =
                    record.position().and_then(|slot| operation.source(slot)).map(|id| self.record(id));
                let weight = input.filter(|input| input.kind == Kind::Weight);
                let input = match (weight, record.position()) {
                    (Some(weight), _) => weight.slot.clone(),
                    (None, Some(position @ 1..)) => format!("input {position}"),
                    (None, _) => "input".to_owned(),
                };
                let work = if operation.loose { "unseen work" } else { &operation.op };
                format!(
                    "{}gradient that {work} gives its {input}",
                    if record.is_probe() { "test " } else { "" }
                )
            }
            Kind::Probe => "test gradient".to_owned(),
            _ => "rescaled gradient".to_owned(),
        }
    }

    /// `suspect` is an earlier record that already differed, but need not have agreed.
    pub(super) fn culprit(&self, id: usize, suspect: Option<usize>) -> Culprit {
        let record = self.record(id);
        let phase = self.phase(id);
        if let Some(suspect) = suspect.filter(|&suspect| self.phase(suspect) == phase) {
            return self.culprit(suspect, None);
        }
        let inserted = self.counterpart(id).and_then(|other| self.inserted_work(other));
        match record.kind {
            Kind::Gradient => {
                let hooked = self.counterpart(id).and_then(|other| self.in_baseline_terms(other.module?));
                let hooked = hooked.map(|module| Culprit::new(Some(module), self.record(record.of[0])));
                hooked.or(inserted).or_else(|| self.consumer(record)).unwrap_or_else(|| self.subject(id))
            }
            Kind::Argument => {
                let caller = record.caller.map(|caller| &self.baseline.modules[caller]);
                inserted.or_else(|| self.unmatched_work(id)).unwrap_or_else(|| Culprit::new(caller, record))
            }
            Kind::Output => {
                let maker = self.record(self.baseline.maker(id));
                let subject = self.subject(id);
                let is_own = maker.kind == Kind::Operation && maker.module == record.module;
                let own = is_own.then(|| Culprit::new(self.baseline.module_of(maker), maker));
                inserted.filter(|inserted| inserted.name == subject.name).or(own).unwrap_or(subject)
            }
            Kind::Operation => inserted.unwrap_or_else(|| self.subject(id)),
            Kind::Share => {
                // The candidate's gradient may have come in through work that the baseline did not do.
                let ours = record.source(0).and_then(|source| self.alignment.candidate[source]);
                let theirs = self
                    .counterpart(id)
                    .and_then(|other| other.source(0))
                    .filter(|&source| Some(source) != ours);
                let inserted =
                    theirs.and_then(|gradient| self.inserted_work(&self.candidate.records[gradient]));
                inserted.unwrap_or_else(|| self.subject(id))
            }
            _ => self.subject(id),
        }
    }

    fn in_baseline_terms(&self, module: usize) -> Option<&Module> {
        let known = self.alignment.baseline_module(module).map(|module| &self.baseline.modules[module]);
        known.or(self.candidate.modules.get(module))
    }

    /// Work that fed the candidate's tensor and that the baseline did not do.
    fn inserted_work(&self, theirs: &Record) -> Option<Culprit> {
        let records = &self.candidate.records;
        let source = theirs.sources().find(|&source| self.alignment.baseline[source].is_none())?;
        let work = &records[self.candidate.maker(source)];
        let work = if work.kind == Kind::Share { &records[work.of[0]] } else { work };
        let module = work.module.and_then(|module| self.in_baseline_terms(module));
        (work.kind == Kind::Operation).then(|| Culprit::new(module, work))
    }

    /// Work that fed the baseline's tensor and that the candidate did not do.
    fn unmatched_work(&self, id: usize) -> Option<Culprit> {
        let maker = self.baseline.maker(id);
        (self.record(maker).kind == Kind::Operation && self.counterpart(maker).is_none())
            .then(|| self.subject(maker))
    }

    /// The consumer most likely to have spoilt a gradient whose shares all looked right.
    fn consumer(&self, gradient: &Record) -> Option<Culprit> {
        let shares = gradient.sources().filter(|&share| self.record(share).kind == Kind::Share);
        let doubt = |&share: &usize| {
            let family = noise::family(self.record(self.record(share).of[0]));
            (self.states[share].measure.is_none(), family != Family::Sum)
        };
        let share = shares.max_by_key(doubt)?;
        (!gradient.leaf || doubt(&share).0).then(|| self.subject(share))
    }
}

/// Completes "The tensor …".
pub fn describe(breach: &Breach, measure: &Measure) -> String {
    let (error, limit) = (measure.relative(measure.error), measure.relative(measure.limit()));
    match breach {
        Breach::Error(_) if error.is_infinite() => {
            "is zero in the baseline and not in the candidate".to_owned()
        }
        Breach::Error(_) => {
            format!("differs by {error:.1e} (relative L2), where the rule allows {limit:.1e}")
        }
        Breach::Spike(_) => "has a few elements that are far off, though the rest agree".to_owned(),
        Breach::Other(text) => text.clone(),
    }
}
