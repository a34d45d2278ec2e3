//! Judges every pair of processes, and turns the result into rows, origins and reasons.

use std::collections::{BTreeMap, HashMap, HashSet};

use portproof_model::Number;
use portproof_model::comparison::{
    Origin, Phase, RecordPair, RowStatus, StepSensitivity, TensorRow, Unmatched,
};
use portproof_model::facts::Place;
use portproof_model::rule::Rule;
use portproof_model::run::{Run, RunStatus};

use crate::inspect;
use crate::judge::{Breach, Conditions, Fault, Incomparable, Judge, Mismatch, RankErrors, describe};
use crate::recording::{Kind, Process, Record};

pub const MOST_ORIGINS: usize = 200;
/// Past this error in a network's output, the runs have drifted too far apart to show a fault.
const DRIFTED: f64 = 0.1;
const PADDING: &str = " The runs pass the mask in different forms. Attention kernels leave different values at padded \
    positions, so try a batch without padding.";

#[derive(Default)]
pub struct Tensors {
    pub rows: Vec<TensorRow>,
    /// Earliest first.
    pub origins: Vec<Origin>,
    /// The first thing that makes the runs incomparable, as a sentence.
    pub incomparable: Option<(Mismatch, String)>,
    pub unmatched: Vec<Unmatched>,
    /// Module outputs and losses in the steps that both runs reached, and how many were compared.
    pub boundaries: (usize, usize),
    pub missed_calls: usize,
    /// Weights' gradients and updates that have no counterpart.
    pub missed_training: usize,
    /// Intermediate results that differ where the runs did different things, in words.
    pub set_aside: Vec<String>,
    /// Results of the script that differ where the runs did different things, in words.
    pub unsettled: Vec<String>,
    pub ties: Vec<String>,
    /// By number of elements: the norm and the relative error of each recorded tensor of that size.
    pub errors_by_size: HashMap<u64, Vec<(f64, f64)>>,
    /// The largest relative error in what a network returned.
    pub output_error: f64,
    pub drifted_at: Option<u32>,
    pub moved_weights: bool,
    pub identical: bool,
    /// The first tensor that has another precision in the candidate, in words.
    pub other_dtype: Option<String>,
    /// The first result or updated weight that holds NaN on both sides, in words.
    pub shared_nan: Option<String>,
    /// The names that the rule's overrides are matched against.
    pub subjects: HashSet<String>,
    pub informative_outputs: bool,
    /// By module or parameter: the tolerance that its tensors needed, where that is above the rule's.
    pub needed: BTreeMap<String, f64>,
    /// Whether a tolerance could mend every breach.
    pub only_numbers: bool,
    tolerances: BTreeMap<(u32, Phase), Vec<f64>>,
}

pub struct Recorded<'a> {
    pub run: &'a Run,
    pub processes: Vec<Process>,
}

impl Tensors {
    pub fn judge(baseline: &Recorded, candidate: &Recorded, rule: &Rule) -> Self {
        let mut tensors = Self { only_numbers: true, identical: true, ..Self::default() };
        let conditions = conditions(baseline, candidate);
        let mut unpaired: Vec<&Process> = candidate.processes.iter().collect();
        let mut pairs = Vec::new();
        for ours in &baseline.processes {
            let Some(position) = unpaired.iter().position(|theirs| theirs.rank() == ours.rank()) else {
                tensors.missed_calls += 1;
                tensors.unmatched.push(Unmatched {
                    name: ours.name.clone(),
                    in_baseline: true,
                    tensors: ours.records.len() as u32,
                });
                continue;
            };
            pairs.push((ours, unpaired.remove(position)));
        }
        let ranks = baseline.processes.iter().any(|process| process.rank() != "rank0").then(|| {
            let (unknown, mut errors) = (RankErrors::default(), RankErrors::default());
            for (ours, theirs) in &pairs {
                errors.add(&Judge::run(ours, theirs, rule, conditions, Some(&unknown)));
            }
            errors
        });
        for (ours, theirs) in pairs {
            let label =
                if baseline.processes.len() > 1 { format!(" ({})", ours.name) } else { String::new() };
            tensors.add(&Judge::run(ours, theirs, rule, conditions, ranks.as_ref()), &label);
        }
        for theirs in unpaired {
            tensors.unmatched.push(Unmatched {
                name: theirs.name.clone(),
                in_baseline: false,
                tensors: theirs.records.len() as u32,
            });
        }
        if ranks.is_some() {
            // Ranks run side by side, and a fault in one reaches the others when gradients are averaged.
            let is_averaged = |origin: &Origin| {
                origin.row.is_some_and(|row| tensors.rows[row as usize].tensor == "gradient")
            };
            tensors.origins.sort_by_key(|origin| (origin.step, origin.phase, is_averaged(origin)));
        }
        let mut seen = HashSet::new();
        tensors
            .origins
            .retain(|origin| seen.insert((origin.network.clone(), origin.name.clone(), origin.phase)));
        tensors.origins.truncate(MOST_ORIGINS);
        tensors
    }

    pub fn sensitivity(&self) -> Vec<StepSensitivity> {
        let median = |step, phase| {
            let mut values = self.tolerances.get(&(step, phase))?.clone();
            values.sort_by(f64::total_cmp);
            Some(Number(values[values.len() / 2]))
        };
        let mut steps: Vec<u32> = self.tolerances.keys().map(|&(step, _)| step).collect();
        steps.dedup();
        let of_step = |step| StepSensitivity {
            step,
            forward: median(step, Phase::Forward),
            backward: median(step, Phase::Backward),
            optimizer: median(step, Phase::Optimizer),
        };
        steps.into_iter().map(of_step).collect()
    }

    fn add(&mut self, judge: &Judge, label: &str) {
        let rows = self.add_rows(judge, label);
        for fault in &judge.faults {
            self.add_origin(judge, fault, rows[fault.record], label);
        }
        self.add_extra_update(judge);
        if self.incomparable.is_none() {
            self.incomparable =
                judge.incomparable.first().map(|found| (found.mismatch, explain(judge, found)));
        }
        self.add_coverage(judge);
        self.moved_weights |= judge.moved_weights;
        self.identical &= judge.is_identical();
        let tie = |&id: &usize| {
            format!(
                "the {} in {} at step {}",
                judge.wording(id),
                judge.subject(id).name,
                judge.baseline.records[id].step
            )
        };
        self.ties.extend(judge.ties.iter().map(tie));
        let placed = |&id: &usize| {
            let subject = judge.subject(id);
            match judge.baseline.records[id].kind {
                Kind::State | Kind::Weight => format!("the {} of {}", judge.wording(id), subject.name),
                _ => format!("the {}{}", judge.wording(id), in_brackets(subject.place.as_ref())),
            }
        };
        self.set_aside.extend(judge.set_aside.iter().map(placed));
        self.unsettled.extend(judge.unsettled.iter().map(placed));
        for (record, state) in judge.baseline.records.iter().zip(&judge.states) {
            let errors = self.errors_by_size.entry(record.count() as u64).or_default();
            errors.push((record.norm(), state.carried));
            if is_result(judge.baseline, record) {
                self.output_error = self.output_error.max(state.carried);
            }
        }
    }

    /// Gives each record's row.
    fn add_rows(&mut self, judge: &Judge, label: &str) -> Vec<Option<u32>> {
        let records = &judge.baseline.records;
        let shown = shown_records(judge);
        let networks: Vec<_> =
            judge.baseline.modules.iter().filter(|module| !module.path.is_empty()).collect();
        let has_several = networks.iter().any(|module| module.network != networks[0].network);
        let probed: HashSet<usize> =
            records.iter().filter(|record| record.kind == Kind::Probe).map(|probe| probe.of[0]).collect();
        let mut rows = vec![None; records.len()];
        for (id, (record, state)) in records.iter().zip(&judge.states).enumerate() {
            let Some(measure) = &state.measure else { continue };
            // A tensor that is merely passed on was really held to the limit of the operation that made it.
            let maker = judge.states[made_by(judge, id)].measure.as_ref().unwrap_or(measure);
            let tolerance = if maker.norm > 0.0 { maker.relative(maker.limit()) } else { maker.tolerance };
            self.note_dtype_and_nan(judge, id, measure.candidate);
            let is_work = matches!(record.kind, Kind::Operation | Kind::Share) || record.previous.is_some();
            let is_superseded =
                record.kind == Kind::Share && !record.is_probe() && probed.contains(&record.of[0]);
            if is_work
                && !is_superseded
                && maker.norm > 0.0
                && state.learned
                && !state.tainted
                && tolerance > 0.0
                && tolerance.is_finite()
            {
                self.tolerances.entry((record.step, judge.phase(id))).or_default().push(tolerance);
            }
            if !shown[id] {
                continue;
            }
            let subject = judge.subject(id);
            self.subjects.insert(subject.name.clone());
            let is_prefixed = has_several && !subject.network.is_empty() && subject.name != subject.class;
            let is_inherited = state.tainted && (measure.error > maker.own || measure.breach.is_some());
            rows[id] = Some(self.rows.len() as u32);
            self.rows.push(TensorRow {
                name: if is_prefixed {
                    format!("{}.{}", subject.network, subject.name)
                } else {
                    subject.name
                },
                class: subject.class,
                tensor: judge.wording(id) + label,
                phase: judge.phase(id),
                step: record.step,
                call: subject.call,
                shape: record.shape.clone(),
                dtype: record.dtype().name().to_owned(),
                place: subject.place,
                error: measure.relative(measure.error).into(),
                tolerance: match () {
                    () if state.is_origin => measure.relative(measure.limit()),
                    () if is_inherited => maker.relative(maker.own),
                    () => tolerance.max(measure.relative(measure.error)),
                }
                .into(),
                exact: measure.exact,
                status: match () {
                    () if state.is_origin => RowStatus::Origin,
                    () if is_inherited => RowStatus::Inherited,
                    () => RowStatus::Within,
                },
                note: measure
                    .breach
                    .as_ref()
                    .map(|breach| format!("It {}.", describe(breach, measure)))
                    .or(measure.note.clone()),
                difference: None,
                records: Some(RecordPair {
                    baseline_process: judge.baseline.name.clone(),
                    candidate_process: judge.candidate.name.clone(),
                    baseline: id as u32,
                    candidate: measure.candidate as u32,
                }),
            });
        }
        rows
    }

    fn note_dtype_and_nan(&mut self, judge: &Judge, id: usize, candidate: usize) {
        let record = &judge.baseline.records[id];
        let (ours, theirs) = (record.dtype(), judge.candidate.records[candidate].dtype());
        let tensor = || format!("the {} of {}", judge.wording(id), judge.subject(id).name);
        if self.other_dtype.is_none() && ours.epsilon() != theirs.epsilon() {
            let (ours, theirs) = (ours.name(), theirs.name());
            self.other_dtype =
                Some(format!("{} is {ours} in the baseline and {theirs} in the candidate", tensor()));
        }
        let has_nan = record.unbounded.is_some_and(|[nan, ..]| nan > 0) && !judge.states[id].tainted;
        if self.shared_nan.is_none()
            && has_nan
            && (is_result(judge.baseline, record) || record.previous.is_some())
        {
            self.shared_nan = Some(tensor());
        }
    }

    /// A weight that the baseline leaves alone. It would show in the next step, but there may be none.
    fn add_extra_update(&mut self, judge: &Judge) {
        let Some((weight, step)) = judge.extra_update() else { return };
        let culprit = judge.subject(weight);
        let origin = Origin {
            name: culprit.name,
            phase: Phase::Optimizer,
            step,
            place: culprit.place,
            message: "The candidate updates this weight, and the baseline does not.".to_owned(),
            network: culprit.network,
            ..Origin::default()
        };
        self.only_numbers = false;
        let later = self.origins.iter().position(|other| other.step > step);
        self.origins.insert(later.unwrap_or(self.origins.len()), origin);
    }

    fn add_origin(&mut self, judge: &Judge, fault: &Fault, row: Option<u32>, label: &str) {
        let (id, culprit) = (fault.record, fault.culprit.clone());
        let measure = judge.states[id].measure.clone().unwrap_or_default();
        match fault.breach {
            Breach::Error(times) | Breach::Spike(times) if times.is_finite() => {
                let needed = self.needed.entry(judge.subject(id).name).or_default();
                *needed = needed.max(times * measure.tolerance);
            }
            _ => self.only_numbers = false,
        }
        if let Some(row) = row.filter(|_| self.origins.len() < MOST_ORIGINS) {
            let pair = inspect::Pair::new(judge.baseline, id, judge.candidate, measure.candidate);
            self.rows[row as usize].difference = pair.and_then(|pair| pair.difference());
        }
        let subject = judge.subject(id).name;
        let owner = if subject == culprit.name { String::new() } else { format!(" of {subject}") };
        let record = &judge.baseline.records[id];
        let is_masked =
            record.caller.or(record.module).is_some_and(|it| judge.alignment.recoded_masks.contains(&it));
        let padding = if is_masked { PADDING } else { "" };
        self.origins.push(Origin {
            name: culprit.name,
            phase: judge.phase(id),
            step: record.step,
            place: culprit.place,
            message: format!(
                "The {}{owner}{label} {}.{padding}",
                judge.wording(id),
                describe(&fault.breach, &measure)
            ),
            row,
            network: culprit.network,
            operation: culprit.operation,
            suspects: Vec::new(),
        });
    }

    fn add_coverage(&mut self, judge: &Judge) {
        let (baseline, candidate) = (judge.baseline, judge.candidate);
        // A run that stopped sooner is partial. What it never reached is not a mismatch.
        let last = |process: &Process| process.records.last().map_or(0, |record| record.step);
        let reached = baseline.steps.min(candidate.steps).max(1).min(last(baseline).min(last(candidate)) + 1);
        let mut unmatched: BTreeMap<(bool, String), u32> = BTreeMap::new();
        let has_outputs = baseline.records.iter().any(|record| is_result(baseline, record));
        for (id, (record, state)) in baseline.records.iter().zip(&judge.states).enumerate() {
            let is_final = is_result(baseline, record)
                || !has_outputs
                    && matches!(record.kind, Kind::Loss | Kind::Operation)
                    && !record.sources.is_empty();
            if let Some(measure) =
                state.measure.as_ref().filter(|_| is_final && (state.learned || !baseline.has_optimizer))
            {
                self.informative_outputs |= record.norm() > 0.0 && (has_outputs || judge.is_last_word(id));
                if record.outermost && measure.relative(measure.error) > DRIFTED && measure.norm > 0.0 {
                    self.drifted_at = self.drifted_at.or(Some(record.step));
                }
            }
            self.informative_outputs |=
                !has_outputs && baseline.losses.is_empty() && judge.is_side_result(id) && record.norm() > 0.0;
            let is_training = record.previous.is_some() && !record.op.is_empty()
                || record.leaf && baseline.records[record.of[0]].kind == Kind::Weight;
            let is_missed = is_training && record.norm() > 0.0 && judge.alignment.candidate[id].is_none();
            self.missed_training += usize::from(is_missed && record.step < reached);
            if record.step >= reached || !matches!(record.kind, Kind::Output | Kind::Loss | Kind::Weight) {
                continue;
            }
            let is_matched = judge.alignment.candidate[id].is_some();
            if record.kind != Kind::Weight {
                self.boundaries = (self.boundaries.0 + 1, self.boundaries.1 + usize::from(is_matched));
                self.missed_calls += usize::from(!is_matched && is_result(baseline, record));
            }
            if !is_matched {
                *unmatched.entry((false, judge.subject(id).name)).or_default() += 1;
            }
        }
        for (record, counterpart) in candidate.records.iter().zip(&judge.alignment.baseline) {
            if let Some(module) =
                candidate.module_of(record).filter(|_| counterpart.is_none() && record.step < reached)
                && matches!(record.kind, Kind::Output | Kind::Weight)
            {
                *unmatched.entry((true, module.name().to_owned())).or_default() += 1;
            }
        }
        let entry = |((in_candidate, name), tensors): ((bool, String), u32)| Unmatched {
            name,
            in_baseline: !in_candidate,
            tensors,
        };
        self.unmatched.extend(unmatched.into_iter().map(entry));
    }
}

/// What a network returns to the script.
fn is_result(process: &Process, record: &Record) -> bool {
    record.outermost && process.module_of(record).is_some_and(|module| !module.loss)
}

/// Such as the zeros that a module's constructor makes.
fn is_constant(judge: &Judge, id: usize) -> bool {
    let record = &judge.baseline.records[id];
    record.kind == Kind::Operation && record.sources.is_empty() && record.draws.is_none()
}

/// The earliest record that holds these very values.
fn made_by(judge: &Judge, mut id: usize) -> usize {
    let records = &judge.baseline.records;
    while let [Some(source)] = records[id].sources[..]
        && records[source].holds_same_values(&records[id])
        && !matches!(records[id].kind, Kind::Operation | Kind::Weight)
    {
        id = source;
    }
    id
}

/// A tensor that several records hold gets one row: as a module's output or a weight's gradient if it is one.
fn shown_records(judge: &Judge) -> Vec<bool> {
    let records = &judge.baseline.records;
    let mut shown: Vec<bool> = (0..records.len())
        .map(|id| {
            made_by(judge, id) == id
                && !matches!(records[id].kind, Kind::Probe | Kind::State)
                && !is_constant(judge, id)
        })
        .collect();
    for (id, record) in records.iter().enumerate() {
        let maker = made_by(judge, id);
        let is_named =
            record.kind == Kind::Gradient && record.of.iter().any(|&of| records[of].kind == Kind::Output);
        if record.kind == Kind::Output || record.kind == Kind::Loss || record.leaf || is_named {
            shown[maker] &=
                !(record.leaf || record.kind == Kind::Output && records[maker].module == record.module);
            shown[id] = true;
        }
    }
    shown.iter().zip(&judge.states).map(|(&shown, state)| shown || state.is_origin).collect()
}

/// ` (train.py:12)`, or nothing.
pub fn in_brackets(place: Option<&Place>) -> String {
    place.map(|place| format!(" ({}:{})", place.path, place.line)).unwrap_or_default()
}

fn explain(judge: &Judge, found: &Incomparable) -> String {
    let Incomparable { record: id, mismatch, detail } = found;
    let (subject, step) = (judge.subject(*id), judge.baseline.records[*id].step);
    let place = in_brackets(subject.place.as_ref());
    let (name, tensor) = (subject.name, judge.wording(*id));
    match mismatch {
        Mismatch::Mode => format!("The train or eval mode differs: at step {step}, {name} {detail}."),
        Mismatch::Weights => format!("The initial weights differ: {name} {detail}."),
        Mismatch::Inputs => {
            format!("The inputs differ: at step {step}, the {tensor} of {name}{place} {detail}.")
        }
        Mismatch::Draws => format!(
            "The random draws differ: at step {step}, the {tensor} in {name}{place} was drawn from other numbers."
        ),
        Mismatch::Settings => format!("The task differs: at step {step}, the update of {name} {detail}."),
    }
}

fn conditions(baseline: &Recorded, candidate: &Recorded) -> Conditions {
    let runs = [baseline.run, candidate.run];
    let allows_tf32 = |on_cuda: [&str; 2]| {
        runs.iter().any(|run| {
            let is_on =
                |name: &str| run.facts.switches.get(name).is_some_and(|on| on == "true" || on == "tf32");
            match &*run.facts.backend {
                "cuda" => on_cuda.into_iter().any(is_on),
                // Of AMD's GPUs, only the Instinct MI300 series has TF32.
                "rocm" => run.facts.device_name.contains("MI3") && on_cuda.into_iter().any(is_on),
                "xpu" => is_on("mkldnn.allow_tf32"),
                _ => false,
            }
        })
    };
    let mut records = baseline.processes.iter().flat_map(|process| &process.records);
    let is_mixed = records.any(|record| record.dtype().epsilon() > 1e-4);
    let mut changes = runs.iter().flat_map(|run| &run.facts.changes);
    Conditions {
        tf32_matmul: allows_tf32(["cuda.matmul.allow_tf32", "cuda.matmul.fp32_precision"]),
        tf32_convolution: allows_tf32(["cudnn.allow_tf32", "cudnn.conv.fp32_precision"]),
        free_dtypes: is_mixed
            || baseline.run.plan.precision != candidate.run.plan.precision
            || baseline.run.plan.precision == portproof_model::plan::Precision::AsPublished
                && changes.any(|change| change.kind == "autocast_dropped"),
        same_code: baseline.run.code.sha256 == candidate.run.code.sha256,
        same_command: baseline.run.plan.command.get(1..) == candidate.run.plan.command.get(1..),
        candidate_completed: candidate.run.outcome.status == RunStatus::Completed,
    }
}
