//! Weighs all the evidence. The first verdict that applies decides.

use std::collections::BTreeSet;

use portproof_model::Result;
use portproof_model::comparison::{Comparison, LossPair, MetricPair, Origin, Phase, Verdict};
use portproof_model::rule::{Rule, Tolerances};
use portproof_model::words::{count, listed};

use crate::files::{self, Files};
use crate::judge::Mismatch;
use crate::observed::{changed_data, device_work, has_computed};
use crate::recording::{self, Process, SCRIPT};
use crate::results::{self, Native};
use crate::tensors::{Recorded, Tensors, in_brackets};
use crate::{Evidence, Side, hidden, reservations, scope, source, suspects};

/// Porting edits these, so a difference in them is no bar to comparing.
const NOT_DATA: [&str; 16] = [
    "py", "pyc", "ipynb", "sh", "so", "dylib", "dll", "pyd", "toml", "yaml", "yml", "json", "ini", "cfg",
    "log", "lock",
];

const MOST_TRIES: usize = 4;

pub enum Repeat {
    NotMade,
    Identical,
    Within,
    Differs(String),
}

pub struct Case<'a> {
    pub baseline: Recorded<'a>,
    pub candidate: Recorded<'a>,
    pub evidence: &'a Evidence<'a>,
    pub rule: &'a Rule,
    pub tensors: Tensors,
    pub metrics: Vec<MetricPair>,
    pub repeat: Repeat,
    pub native: Native,
    pub files: Files,
    losses: Vec<LossPair>,
}

struct Decision {
    verdict: Verdict,
    summary: String,
    next_step: Option<String>,
}

fn decided(verdict: Verdict, summary: impl Into<String>, next_step: impl Into<String>) -> Option<Decision> {
    Some(Decision { verdict, summary: summary.into(), next_step: Some(next_step.into()) })
}

pub fn open(side: Side<'_>) -> Result<Recorded<'_>> {
    Ok(Recorded { run: side.run, processes: recording::open(side.folder)? })
}

/// Judges `candidate` under the baseline's sealed rule, or under its last amendment.
pub fn compare_runs(baseline: Side, candidate: Side, evidence: &Evidence) -> Result<Comparison> {
    let rule = evidence.amendments.last().map_or(&baseline.run.seal.rule, |amendment| &amendment.seal.rule);
    rule.validate()?;
    if let Some(comparison) = crate::withheld::compare(baseline, candidate, rule) {
        return Ok(comparison);
    }
    let mut case = Case::new([baseline, candidate], evidence, rule)?;
    let mut comparison =
        Comparison { source_changes: source::changes(baseline, candidate), ..Comparison::default() };

    let refusal = case.without_evidence().or_else(|| case.incomparable());
    let divergence = refusal.is_none().then(|| case.divergence()).flatten();
    if divergence.is_some() {
        comparison.passing_tolerance = case.passing_tolerance();
        comparison.origins = std::mem::take(&mut case.tensors.origins);
    }
    let reservations = reservations::of(&case);
    let decision = refusal.or(divergence).or_else(|| case.failed()).or_else(|| case.empty());
    let decision = decision.unwrap_or_else(|| case.pass(reservations.len()));
    (comparison.verdict, comparison.summary, comparison.next_step) =
        (decision.verdict, decision.summary, decision.next_step);
    comparison.reservations = reservations;

    comparison.sensitivity = case.tensors.sensitivity();
    comparison.rows = std::mem::take(&mut case.tensors.rows);
    comparison.unmatched = std::mem::take(&mut case.tensors.unmatched);
    comparison.files = std::mem::take(&mut case.files.pairs);
    comparison.scope = scope::covered(&case, &comparison);
    comparison.not_tested = scope::not_tested(&case, &comparison);
    for at in 0..comparison.origins.len() {
        comparison.origins[at].suspects = suspects::of(&case, &comparison, &comparison.origins[at]);
    }
    comparison.origin = comparison.origins.first().cloned();
    Ok(Comparison { losses: case.losses, metrics: case.metrics, ..comparison })
}

impl<'a> Case<'a> {
    fn new(sides: [Side<'a>; 2], evidence: &'a Evidence<'a>, rule: &'a Rule) -> Result<Self> {
        let (baseline, candidate) = (open(sides[0])?, open(sides[1])?);
        let mut tensors = Tensors::judge(&baseline, &candidate, rule);
        let mut repeat = Repeat::NotMade;
        hidden::add_origins(&mut tensors.origins, &baseline, &candidate, rule);
        if let Some(again) = evidence.repeat.map(open).transpose()? {
            hidden::add_origins(&mut tensors.origins, &baseline, &again, rule);
            // The shadow check may have cost it the time limit, which says nothing of the device.
            let is_cut_short = evidence.repeat_was_shadowed && !again.run.outcome.status.succeeded();
            repeat = repeatability(&candidate, &again, rule, is_cut_short);
            // A fault that comes and goes is still a fault.
            if tensors.origins.is_empty() && matches!(repeat, Repeat::Differs(_)) {
                let origins = Tensors::judge(&baseline, &again, rule).origins.into_iter();
                let marked = |origin: Origin| Origin {
                    message: format!(
                        "{} This happened only when the candidate was repeated.",
                        origin.message
                    ),
                    row: None,
                    ..origin
                };
                tensors.origins = origins.map(marked).collect();
            }
        }
        let seeds = evidence.baseline_natives.iter().copied().map(open).collect::<Result<Vec<_>>>()?;
        let native = match evidence.native.map(open).transpose()? {
            Some(native) => results::native(&native, &baseline, &seeds, rule),
            None => Native::Unchecked("was not made".to_owned()),
        };
        Ok(Self {
            losses: results::losses(&baseline, &candidate),
            metrics: results::metrics(baseline.run, candidate.run, rule),
            files: files::judge(sides[0], sides[1], evidence.repeat, rule, &tensors),
            baseline,
            candidate,
            evidence,
            rule,
            tensors,
            repeat,
            native,
        })
    }

    fn sides(&self) -> [(&'static str, &Recorded<'a>); 2] {
        [("baseline", &self.baseline), ("candidate", &self.candidate)]
    }

    fn without_evidence(&self) -> Option<Decision> {
        self.sides().into_iter().find_map(|(side, recorded)| {
            let run = recorded.run;
            if !recorded.processes.iter().any(has_computed) {
                let (summary, next_step) = match &run.outcome.problem {
                    Some(problem) => (
                        format!("The {side} failed before it computed anything. {}", problem.message),
                        problem.hint.as_deref(),
                    ),
                    None if run.settings.native => (
                        format!("The {side} is a native run, which records no tensors."),
                        Some("Record it again as an ordinary run."),
                    ),
                    None => (format!("The {side} recorded no computation."), None),
                };
                return decided(
                    Verdict::Inconclusive,
                    summary,
                    next_step.unwrap_or("Read the run's log, and check that the command runs the model."),
                );
            }
            let (named, elsewhere) = device_work(recorded);
            (elsewhere.values().sum::<f64>() > named).then_some(())?;
            let summary = format!(
                "The {side} was to run on {}, but computed on {}.",
                run.device,
                listed(elsewhere.keys())
            );
            decided(
                Verdict::Inconclusive,
                summary,
                "Find where the script chooses its device; `portproof scan` lists those lines.",
            )
        })
    }

    fn incomparable(&self) -> Option<Decision> {
        let (baseline, candidate) = (self.baseline.run, self.candidate.run);
        let is_declared = |path: &str| {
            baseline.plan.data.iter().any(|data| path.starts_with(data.trim_start_matches("./")))
        };
        let is_data = |path: &&str| {
            is_declared(path) || !NOT_DATA.contains(&path.rsplit('.').next().unwrap_or_default())
        };
        let data = listed(changed_data(baseline, candidate).filter(is_data));
        if !data.is_empty() {
            return decided(
                Verdict::NotComparable,
                format!("The data differ: {data}."),
                "Copy the baseline's files to this machine, and run again.",
            );
        }
        let ranks = |side: &Recorded| side.processes.iter().map(Process::rank).collect::<BTreeSet<_>>().len();
        let (ours, theirs) = (ranks(&self.baseline), ranks(&self.candidate));
        if ours != theirs && baseline.outcome.status.succeeded() && candidate.outcome.status.succeeded() {
            let summary = format!(
                "The task differs: the baseline ran on {} and the candidate on {theirs}.",
                count(ours, "rank")
            );
            return decided(Verdict::NotComparable, summary, "Record both with the same number of ranks.");
        }
        if let Some((mismatch, summary)) = &self.tensors.incomparable {
            let next_step = match mismatch {
                Mismatch::Mode => "Call train() or eval() in the same places in both runs.",
                Mismatch::Weights => "Use the same seed, model settings and checkpoint in both runs.",
                Mismatch::Inputs => "Use the same data, batch size and seed, and sort any list of files.",
                Mismatch::Draws => "Use the same seed, and look for a draw that only one run makes.",
                Mismatch::Settings => "Give both runs the same optimizer settings.",
            };
            return decided(Verdict::NotComparable, summary, next_step);
        }
        let (all, matched) = self.tensors.boundaries;
        let finished = candidate.outcome.status.succeeded() && baseline.outcome.status.succeeded();
        let is_other_task =
            self.tensors.rows.is_empty() || 2 * matched < all && self.tensors.origins.is_empty();
        (finished && is_other_task).then_some(())?;
        let summary = format!(
            "The task differs: only {matched} of the baseline's {} have a counterpart.",
            count(all, "module output")
        );
        decided(Verdict::NotComparable, summary, "Run the same model with the same command on both sides.")
    }

    fn divergence(&mut self) -> Option<Decision> {
        let drifted = results::loss_errors(&self.losses).find(|&(_, error)| error > self.rule.loss);
        if let Some((step, error)) = drifted.filter(|_| self.tensors.origins.is_empty()) {
            let message =
                format!("The loss differs by {:.2}%, though no single operation is at fault.", 100.0 * error);
            let origin =
                Origin { name: SCRIPT.to_owned(), phase: Phase::Forward, step, message, ..Origin::default() };
            let summary = format!("The loss curves part at step {step}. {}", origin.message);
            self.tensors.origins.push(origin);
            return decided(
                Verdict::Diverged,
                summary,
                "`portproof calibrate` shows how far this task drifts on the baseline's own device.",
            );
        }
        if let Some(origin) = self.tensors.origins.first() {
            let place = in_brackets(origin.place.as_ref());
            let name = match &*origin.name {
                SCRIPT => "the script".to_owned(),
                number if number.parse::<u32>().is_ok() => format!("module {number}"),
                name => name.to_owned(),
            };
            let phase = if origin.phase == Phase::Optimizer {
                "the optimizer".to_owned()
            } else {
                format!("the {} pass", origin.phase.as_str())
            };
            let summary = format!(
                "The runs part in {name}{place}, in {phase} of step {}. {}",
                origin.step, origin.message
            );
            let next_step = match self.baseline.run.code.sha256 == self.candidate.run.code.sha256 {
                true => {
                    "Replay the baseline's kernels on this device with `portproof kernels`, or run that operation on the CPU and test again."
                }
                false => {
                    "The runs' code differs, so read the changes near that place first. If none explains it, replay the baseline's kernels on this device with `portproof kernels`."
                }
            };
            return decided(Verdict::Diverged, summary, next_step);
        }
        if let Some(metric) = self.metrics.iter().find(|metric| !metric.within) {
            let [ours, theirs] = [metric.baseline, metric.candidate]
                .map(|value| value.map_or("not printed".to_owned(), |value| value.0.to_string()));
            let summary = format!(
                "The metric {} is {ours} in the baseline and {theirs} in the candidate, though the tensors agree.",
                metric.name
            );
            let next_step = match self.tensors.ties.is_empty() {
                true => "Look at the code that computes the metric from the model's outputs.",
                false => {
                    "A tie was broken differently, which may be the cause. Compute the metric on more samples."
                }
            };
            return decided(Verdict::Diverged, summary, next_step);
        }
        let file = self.files.pairs.iter().find(|file| file.within == Some(false))?;
        let note = file.note.as_deref().unwrap_or_default();
        decided(
            Verdict::Diverged,
            format!("The file {} is outside the rule, though the tensors agree. {note}", file.path),
            "Look at the code that writes it. If it holds no results, give it `ignore` under [[rule.files]].",
        )
    }

    fn passing_tolerance(&self) -> Option<f64> {
        let results_pass = self.metrics.iter().all(|metric| metric.within)
            && self.files.pairs.iter().all(|file| file.within != Some(false))
            && results::loss_errors(&self.losses).all(|(_, error)| error <= self.rule.loss);
        let most = |tensors: &Tensors| {
            let needed = tensors.needed.values().copied().reduce(f64::max).map(rounded_up);
            needed.filter(|&needed| results_pass && tensors.only_numbers && needed < 0.5)
        };
        // The first breach hides smaller ones behind it, so each answer is tried before it is given.
        let mut needed = most(&self.tensors)?;
        for _ in 0..MOST_TRIES {
            let tensors = Tensors::judge(&self.baseline, &self.candidate, &loosened(self.rule, needed));
            if tensors.origins.is_empty() {
                return Some(needed);
            }
            needed = most(&tensors)?.max(needed);
        }
        None
    }

    fn failed(&self) -> Option<Decision> {
        let (side, failed) =
            self.sides().into_iter().find(|(_, recorded)| !recorded.run.outcome.status.succeeded())?;
        let problem = failed.run.outcome.problem.as_ref();
        let why = problem.map(|problem| format!(" {}", problem.message)).unwrap_or_default();
        let steps = count(failed.run.outcome.steps as usize, "step");
        let hint = problem
            .and_then(|problem| problem.hint.as_deref())
            .unwrap_or("Read the run's log, mend the cause and run again.");
        decided(
            Verdict::Inconclusive,
            format!("The {side} failed after {steps}. Until then the runs agreed.{why}"),
            hint,
        )
    }

    fn empty(&self) -> Option<Decision> {
        let processes = &self.baseline.processes;
        let trains = processes.iter().any(|process| {
            process.has_optimizer && !process.losses.is_empty()
                || process.records.iter().any(|record| record.previous.is_some())
        });
        if self.losses.iter().any(|pair| pair.baseline.is_some_and(|loss| !loss.0.is_finite())) {
            return decided(
                Verdict::Inconclusive,
                "The loss is NaN or infinite in both runs, so their agreement proves nothing.",
                "Make the baseline train properly first.",
            );
        }
        if !self.tensors.informative_outputs {
            return decided(
                Verdict::Inconclusive,
                "The outputs are all zero or NaN in both runs, so their agreement proves nothing.",
                "Run more steps, or load trained weights.",
            );
        }
        let gradients = || processes.iter().flat_map(|process| &process.records).filter(|record| record.leaf);
        if self.tensors.moved_weights
            && gradients().next().is_some()
            && gradients().all(|it| it.norm() == 0.0)
        {
            return decided(
                Verdict::Inconclusive,
                "Every gradient is zero in both runs, so the backward pass was not tested.",
                "Check that the loss depends on the weights.",
            );
        }
        (trains && !self.tensors.moved_weights).then_some(())?;
        decided(
            Verdict::Inconclusive,
            "Training moved no weight in either run, so the updates were not tested.",
            "Run more steps, or shorten the learning rate's warm-up.",
        )
    }

    fn pass(&self, reservations: usize) -> Decision {
        let summary =
            format!("All {} agree within the rule", count(self.tensors.rows.len(), "compared tensor"));
        match reservations {
            0 => Decision { verdict: Verdict::Equivalent, summary: format!("{summary}."), next_step: None },
            _ => Decision {
                verdict: Verdict::EquivalentWithReservations,
                summary: format!("{summary}, with {}.", count(reservations, "reservation")),
                next_step: Some("Read the reservations before you rely on this result.".to_owned()),
            },
        }
    }
}

fn loosened(rule: &Rule, least: f64) -> Rule {
    let mut rule = rule.clone();
    let Tolerances { float64, float32, float16, bfloat16, float8 } = &mut rule.tolerance;
    let overrides = rule.overrides.iter_mut().map(|entry| &mut entry.tolerance);
    for tolerance in [float64, float32, float16, bfloat16, float8].into_iter().chain(overrides) {
        *tolerance = tolerance.max(least);
    }
    rule
}

/// To two digits.
pub fn rounded_up(value: f64) -> f64 {
    let unit = 10f64.powf(value.log10().floor() - 1.0);
    format!("{:.1e}", (value / unit).floor() * unit + unit).parse().unwrap_or(value)
}

fn repeatability(candidate: &Recorded, again: &Recorded, rule: &Rule, is_cut_short: bool) -> Repeat {
    let tensors = Tensors::judge(candidate, again, rule);
    let origin = tensors.origins.first().map(|origin| format!("In {}: {}", origin.name, origin.message));
    match tensors.incomparable.map(|(_, why)| why).or(origin) {
        Some(why) => Repeat::Differs(why),
        None if is_cut_short => Repeat::NotMade,
        None if again.run.outcome.status.succeeded() != candidate.run.outcome.status.succeeded() => {
            Repeat::Differs("Only one of them finished.".to_owned())
        }
        None if tensors.rows.is_empty() => Repeat::NotMade,
        None if tensors.identical => Repeat::Identical,
        None => Repeat::Within,
    }
}
