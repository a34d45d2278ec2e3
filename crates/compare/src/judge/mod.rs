//! Walks the baseline's records in execution order, and asks of each whether its error was made
//! there or inherited.

mod blame;
mod congruence;
mod further;
mod leftovers;
mod limits;
mod ranks;
mod ties;
mod updates;

use std::collections::{HashMap, HashSet};

use portproof_model::comparison::Phase;
use portproof_model::rule::Rule;
use rayon::prelude::*;

pub use self::blame::{Culprit, describe};
pub use self::limits::Conditions;
pub use self::ranks::RankErrors;
use crate::align::{Alignment, Layouts};
use crate::noise::{self, Family};
use crate::recording::{Kind, Process, Record};
use crate::values::{Distance, Values};

/// An error that a large exact term hides, such as an attention mask, may come back. So part of
/// each input's relative error is remembered, up to a limit.
const REMEMBERED: f64 = 0.5;
const MOST_REMEMBERED: f64 = 1e-2;
/// With an allowance of its own above this part of its size, little is left of a tensor's terms.
const CANCELLED: f64 = 0.1;

/// One comparison of two tensors. Errors and limits are L2 norms.
#[derive(Debug, Clone, Default)]
pub struct Measure {
    pub candidate: usize,
    pub error: f64,
    /// What `error` is shown relative to.
    pub norm: f64,
    /// What the operation may add itself, which is proportional to `tolerance`.
    pub own: f64,
    pub inherited: f64,
    /// The rule's tolerance for this operation.
    pub tolerance: f64,
    pub exact: bool,
    pub breach: Option<Breach>,
    pub note: Option<String>,
}

impl Measure {
    pub fn relative(&self, amount: f64) -> f64 {
        if amount == 0.0 { 0.0 } else { amount / self.norm }
    }

    pub fn limit(&self) -> f64 {
        self.own + self.inherited
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Breach {
    /// Too large an error. A tolerance this many times larger would have passed it.
    Error(f64),
    /// A few elements are far off, though the tensor as a whole is not.
    Spike(f64),
    /// No tolerance would pass this. It completes "The tensor …".
    Other(String),
}

/// What is known of a baseline record once it has been judged.
#[derive(Debug, Clone, Default)]
pub struct State {
    pub measure: Option<Measure>,
    /// The relative error that later operations may inherit.
    pub carried: f64,
    spike: f64,
    /// The absolute error of a tensor that is mostly rounding noise, and so has no size to be relative to.
    noise: f64,
    /// The largest measured error that `carried` was predicted from, where nothing was measured here.
    anchor: f64,
    /// It is hardly larger than the rounding of the terms that made it.
    cancelled: bool,
    /// Both runs certainly computed the same thing here.
    firm: bool,
    /// The earliest upstream record that was outside the rule, but need not have agreed.
    suspect: Option<usize>,
    /// Downstream of an origin.
    pub tainted: bool,
    /// Downstream of a tie that the runs broke differently.
    pub tied: bool,
    /// Computed by a module or from weights, as opposed to being data.
    pub learned: bool,
    /// Computed from something that torch did not make, which may be an extension's result.
    opaque: bool,
    pub is_origin: bool,
}

impl State {
    /// Such as the mean of what was just normalised. Its relative error says nothing of the tensors that it goes into.
    fn is_rounding_noise(&self) -> bool {
        self.cancelled && self.carried > MOST_REMEMBERED && !self.tainted && !self.tied
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mismatch {
    Mode,
    Weights,
    Inputs,
    Draws,
    Settings,
}

/// The runs did not do the same thing at this record.
#[derive(Debug, Clone)]
pub struct Incomparable {
    pub record: usize,
    pub mismatch: Mismatch,
    pub detail: String,
}

#[derive(Debug, Clone)]
pub struct Fault {
    pub record: usize,
    pub culprit: Culprit,
    pub breach: Breach,
}

/// One process of each run, judged.
pub struct Judge<'a> {
    pub baseline: &'a Process,
    pub candidate: &'a Process,
    pub alignment: Alignment,
    pub states: Vec<State>,
    pub faults: Vec<Fault>,
    pub incomparable: Vec<Incomparable>,
    /// Records at which a tie was broken differently.
    pub ties: Vec<usize>,
    /// Records that differ, but that the two runs computed in different ways.
    pub set_aside: Vec<usize>,
    /// Those of them that are the script's own last word, which nothing later could show to be harmless.
    pub unsettled: Vec<usize>,
    pub moved_weights: bool,
    rule: &'a Rule,
    conditions: Conditions,
    /// Present if there are several ranks.
    ranks: Option<&'a RankErrors>,
    distances: Vec<Option<Distance>>,
    used: Vec<bool>,
    side_results: HashSet<usize>,
    /// The records that have a gradient.
    differentiated: HashSet<usize>,
    has_boundaries: bool,
    /// By operation.
    branches: HashMap<usize, usize>,
    /// By the weight's first record.
    histories: HashMap<usize, updates::History>,
    /// The latest forward and backward errors, for tensors whose sources could not be seen.
    latest: [f64; 2],
}

impl<'a> Judge<'a> {
    /// Another shape between a network's parts is the origin if anything else differs, and a mere layout if nothing does.
    pub fn run(
        baseline: &'a Process,
        candidate: &'a Process,
        rule: &'a Rule,
        conditions: Conditions,
        ranks: Option<&'a RankErrors>,
    ) -> Self {
        let judge = |layouts| Self::walk(baseline, candidate, rule, conditions, ranks, layouts);
        let strict = judge(Layouts::MustAgree);
        let is_relaid = strict.faults.first().is_some_and(|fault| {
            let record = strict.record(fault.record);
            record.is_between_parts()
                && strict.counterpart(fault.record).is_some_and(|it| it.shape != record.shape)
        });
        let lenient = is_relaid.then(|| judge(Layouts::MayDiffer));
        lenient.filter(|it| it.faults.is_empty() && it.incomparable.is_empty()).unwrap_or(strict)
    }

    fn walk(
        baseline: &'a Process,
        candidate: &'a Process,
        rule: &'a Rule,
        conditions: Conditions,
        ranks: Option<&'a RankErrors>,
        layouts: Layouts,
    ) -> Self {
        let mut alignment = Alignment::new(baseline, candidate, layouts);
        let distances = measure_all(baseline, candidate, &mut alignment);
        let mut used = vec![false; baseline.records.len()];
        let users = baseline.records.iter().filter(|record| record.kind != Kind::State);
        users.flat_map(Record::sources).for_each(|source| used[source] = true);
        let mut judge = Self {
            baseline,
            candidate,
            alignment,
            states: Vec::with_capacity(baseline.records.len()),
            faults: Vec::new(),
            incomparable: Vec::new(),
            ties: Vec::new(),
            set_aside: Vec::new(),
            unsettled: Vec::new(),
            moved_weights: false,
            rule,
            conditions,
            ranks,
            distances,
            used,
            side_results: leftovers::side_results(baseline),
            differentiated: baseline
                .records
                .iter()
                .filter(|it| it.kind == Kind::Gradient)
                .flat_map(|it| it.of.clone())
                .collect(),
            has_boundaries: baseline.has_boundaries(),
            branches: HashMap::new(),
            histories: HashMap::new(),
            latest: [0.0; 2],
        };
        for id in 0..baseline.records.len() {
            let state = judge.judge(id);
            judge.states.push(state);
            judge.remember(id);
        }
        judge.seek_leftovers();
        judge
    }

    fn record(&self, id: usize) -> &'a Record {
        &self.baseline.records[id]
    }

    fn counterpart(&self, id: usize) -> Option<&'a Record> {
        self.alignment.candidate[id].map(|other| &self.candidate.records[other])
    }

    fn judge(&mut self, id: usize) -> State {
        let record = self.record(id);
        match record.kind {
            Kind::Branch => {
                self.branches.insert(record.of[0], id);
                return State::default();
            }
            Kind::Expected | Kind::Other => return State::default(),
            Kind::Weight if record.previous.is_some() => return self.judge_update(id),
            _ => {}
        }
        let limits = self.limits(id);
        let mut state = self.inherit(id, &limits.sources);
        state.cancelled = limits.tolerance < MOST_REMEMBERED && limits.own > CANCELLED * record.norm();
        let Some(other) = self.counterpart(id) else {
            self.check_missing_gradient(id, &mut state);
            return self.predict(id, state, &limits);
        };
        if let (Some(ours), Some(theirs)) = (record.training, other.training)
            && ours != theirs
        {
            let mode = |training| if training { "train" } else { "eval" };
            let detail = format!(
                "is in {} mode in the baseline and {} mode in the candidate",
                mode(ours),
                mode(theirs)
            );
            self.refuse(id, Mismatch::Mode, detail, &state);
        }
        let measure = self.measure(id, &limits, &mut state);
        state.firm =
            self.is_firm(id) || self.ends_unseen_work(id, &state) || self.is_lasting(id, &measure, &state);
        if measure.breach.is_some() && !state.firm && !state.tainted {
            self.set_aside.push(id);
            let cause = *state.suspect.get_or_insert(id);
            // Numbers typed into the script, such as times, may differ as they like.
            if self.is_left_to_script(id) && (state.learned || self.record(cause).kind == Kind::Input) {
                self.unsettled.push(id);
            }
            return self.predict(id, state, &limits);
        }
        self.observe(id, &measure, &mut state);
        if let Some(breach) = measure.breach.clone() {
            self.report(id, breach, &measure, &mut state, &limits.sources);
        }
        let further = (state.tainted && !state.is_origin).then(|| self.changed_in_passing(id, &measure));
        let measure = further.flatten().map_or(measure, |made| {
            state.is_origin = true;
            let breach = Breach::Error(made.error / made.own);
            self.faults.push(Fault { record: id, culprit: self.culprit(id, None), breach: breach.clone() });
            Measure { breach: Some(breach), ..made }
        });
        State { measure: Some(measure), suspect: None, ..state }
    }

    fn inherit(&self, id: usize, sources: &[usize]) -> State {
        let record = self.record(id);
        let states = || sources.iter().map(|&source| &self.states[source]);
        let in_module = record.module.is_some() && record.kind != Kind::Argument;
        let is_data = record.kind == Kind::Input;
        let passed_on = sources.iter().filter(|&&source| {
            self.record(source).kind != Kind::Weight && !is_data && !self.states[source].is_rounding_noise()
        });
        let kept = match (record.kind, noise::family(record)) {
            (Kind::Operation, Family::Sum | Family::Select) => REMEMBERED,
            (Kind::Operation, Family::Normalisation) => 0.0,
            (Kind::Operation | Kind::Share, _) => REMEMBERED / 2.0,
            _ => 1.0,
        };
        State {
            carried: kept
                * passed_on
                    .map(|&source| self.states[source].carried)
                    .fold(0.0, f64::max)
                    .min(MOST_REMEMBERED),
            anchor: states().map(|state| state.anchor).fold(0.0, f64::max),
            suspect: states().filter_map(|state| state.suspect).min(),
            tainted: states().any(|state| state.tainted),
            tied: states().any(|state| state.tied),
            opaque: is_data || record.loose || states().any(|state| state.opaque),
            learned: !is_data
                && (in_module
                    || record.kind == Kind::Weight
                    || record.loose && self.differentiated.contains(&id)
                    || states().any(|state| state.learned)),
            ..State::default()
        }
    }

    /// With nothing to compare, the error is taken to be what a healthy operation would have left.
    fn predict(&self, id: usize, state: State, limits: &limits::Limits) -> State {
        let norm = self.record(id).norm();
        if norm == 0.0 && limits.ties == 0.0 {
            // No error is relative to nothing.
            return State { spike: 0.0, firm: false, ..state };
        }
        let norm = norm.max(f64::MIN_POSITIVE);
        let expected = (limits.expected + limits.own / 32.0) / norm;
        // Each family's gain is pessimistic, and a chain of them would soon excuse anything.
        let most = 16.0 * state.anchor + limits.own / norm / 4.0;
        let ambiguous = noise::family(self.record(id)) == Family::Ambiguous;
        let carried = if ambiguous { expected } else { expected.min(most) + limits.ties / norm };
        let carried = carried.max(state.carried).min(1.0);
        let anchor = if ambiguous || limits.ties > 0.0 { carried } else { state.anchor };
        State { carried, anchor, spike: 0.0, firm: false, ..state }
    }

    fn observe(&self, id: usize, measure: &Measure, state: &mut State) {
        let (record, distance) = (self.record(id), self.distances[id].unwrap_or_default());
        let largest = record.norm().max(self.candidate.records[measure.candidate].norm());
        let observed = match measure.error {
            0.0 => 0.0,
            error if !error.is_finite() => 1.0,
            _ if record.dtype().is_exact() => (2.0 * distance.differing / record.count()).sqrt(),
            error => (error / largest).min(2.0),
        };
        let is_discrete = record.dtype().is_exact() || (record.leaf && record.sources.len() > 1);
        state.carried = if is_discrete { observed } else { observed.max(state.carried) };
        state.anchor = state.carried;
        state.spike = distance.spike;
        // New data only may depend on what the script was handed earlier.
        state.tied &= record.kind != Kind::Input || observed > 0.0;
        state.noise = if observed > 0.1 && !record.dtype().is_exact() { distance.error } else { 0.0 };
    }

    fn remember(&mut self, id: usize) {
        let (record, carried) = (self.record(id), self.states[id].carried.min(MOST_REMEMBERED));
        match record.kind {
            Kind::Operation | Kind::Output if self.states[id].learned && !record.dtype().is_exact() => {
                self.latest[0] = carried.max(self.latest[0] * REMEMBERED);
            }
            Kind::Gradient if !record.leaf => self.latest[1] = carried.max(self.latest[1] * REMEMBERED),
            Kind::Gradient | Kind::Applied => self.remember_gradient(id),
            _ => {}
        }
    }

    fn report(&mut self, id: usize, breach: Breach, measure: &Measure, state: &mut State, sources: &[usize]) {
        let cause = state.suspect.unwrap_or(id);
        if let Some(mismatch) = self.mismatch(id, cause, state) {
            let detail = blame::describe(&breach, measure);
            self.refuse(if mismatch == Mismatch::Draws { cause } else { id }, mismatch, detail, state);
        } else if (!state.tainted || self.stands_out(&breach, measure, state, sources))
            && !self.follows_own_result(id, measure)
        {
            state.is_origin = true;
            self.faults.push(Fault { record: id, culprit: self.culprit(id, state.suspect), breach });
        }
        state.tainted = true;
    }

    /// Whether a difference means that the runs were given different things, not that one went wrong.
    fn mismatch(&self, id: usize, cause: usize, state: &State) -> Option<Mismatch> {
        let (record, first) = (self.record(id), self.record(cause));
        let other_draws = self.counterpart(cause).is_some_and(|other| other.draws != first.draws);
        let is_learned = if cause == id { state.learned } else { self.states[cause].learned };
        // The gradient that a backward pass starts from depends on no weight either.
        let is_data = !is_learned && self.phase(cause) == Phase::Forward;
        let is_transfer = || record.source(0).is_some_and(|source| self.states[source].measure.is_some());
        match record.kind {
            _ if first.draws.is_some() && other_draws => Some(Mismatch::Draws),
            Kind::Weight => Some(Mismatch::Weights),
            Kind::Input => Some(Mismatch::Inputs),
            Kind::Operation if cause == id && noise::family(record) != Family::Literal => None,
            _ if is_data && (cause != id || !is_transfer()) => Some(Mismatch::Inputs),
            _ => None,
        }
    }

    /// A difference that an earlier fault explains is part of the divergence.
    fn refuse(&mut self, id: usize, mismatch: Mismatch, detail: String, state: &State) {
        let first_fault = self.faults.first().map(|fault| self.record(fault.record).step);
        if !first_fault.is_some_and(|step| state.tainted || step < self.record(id).step) {
            self.incomparable.push(Incomparable { record: id, mismatch, detail });
        }
    }

    /// Whether this is a loss, or the last result of a script that has neither a loss nor a model.
    pub fn is_last_word(&self, id: usize) -> bool {
        self.record(id).kind == Kind::Loss || !self.has_boundaries && !self.used[id]
    }

    /// Whether every compared tensor is the same, as far as the recordings can tell.
    pub fn is_identical(&self) -> bool {
        let mut judged = self.states.iter().zip(&self.distances).filter(|(state, _)| state.measure.is_some());
        judged
            .all(|(state, distance)| !state.tainted && distance.is_some_and(|distance| distance.error == 0.0))
    }

    pub fn phase(&self, id: usize) -> Phase {
        let record = self.record(id);
        match record.kind {
            Kind::Gradient | Kind::Share | Kind::Probe => Phase::Backward,
            Kind::Applied | Kind::Expected => Phase::Optimizer,
            Kind::Weight if record.previous.is_some() => Phase::Optimizer,
            _ => Phase::Forward,
        }
    }
}

/// Also settles which of several possible counterparts a gradient has: the nearest.
fn measure_all(baseline: &Process, candidate: &Process, alignment: &mut Alignment) -> Vec<Option<Distance>> {
    let nearest = |(id, record): (usize, &Record)| {
        let others =
            alignment.candidate[id].iter().chain(alignment.alternatives.get(&id).into_iter().flatten());
        let mut ours = None;
        let distances = others.filter_map(|&other| {
            let theirs = &candidate.records[other];
            let same_size = theirs.count() == record.count()
                && theirs.dtype().is_complex() == record.dtype().is_complex();
            let ours = ours.get_or_insert_with(|| Values::of(baseline, record));
            same_size.then(|| (other, ours.distance(&Values::of(candidate, theirs), record.count())))
        });
        distances.min_by(|(_, a), (_, b)| a.error.total_cmp(&b.error))
    };
    let found: Vec<_> = baseline.records.par_iter().enumerate().map(nearest).collect();
    for (chosen, found) in alignment.candidate.iter_mut().zip(&found) {
        *chosen = found.map(|(other, _)| other).or(*chosen);
    }
    found.into_iter().map(|found| found.map(|(_, distance)| distance)).collect()
}
