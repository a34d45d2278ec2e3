//! What keeps a pass from being a plain one.

use std::collections::BTreeSet;

use portproof_model::comparison::Reservation;
use portproof_model::facts::Occurrence;
use portproof_model::rule::{self, Rule};
use portproof_model::run::Run;
use portproof_model::words::{count, listed};

use crate::observed::device_work;
use crate::results::Native;
use crate::verdict::{Case, Repeat};

const PRECISION_CHANGES: [(&str, &str); 5] = [
    ("autocast_dropped", "autocast was dropped"),
    ("tf32_off", "TF32 was switched off"),
    ("half_widened", "half precision was widened to float32"),
    ("float64_narrowed", "float64 was narrowed to float32"),
    ("grad_scaler_off", "gradient scaling was switched off"),
];

pub fn of(case: &Case) -> Vec<Reservation> {
    let (baseline, candidate) = (case.baseline.run, case.candidate.run);
    let backend =
        |run: &Run| if run.facts.backend.is_empty() { run.device.clone() } else { run.facts.backend.clone() };
    let same_device =
        backend(baseline) == backend(candidate) && baseline.facts.device_name == candidate.facts.device_name;
    let shown = match baseline.settings.plain_kernels == candidate.settings.plain_kernels {
        true => "repeatability only",
        false => "that two sets of CPU kernels agree, not that another device would",
    };
    let wrong = &case.evidence.wrong_kernels;
    let native =
        |text: &str| format!("The native run, with the device's own generator and fused kernels, {text}.");
    let found = [
        ("baseline_not_cuda", (backend(baseline) != "cuda").then(|| format!("The baseline ran on {}, not on CUDA.", backend(baseline)))),
        ("same_device", same_device.then(|| format!("Both runs used the same device, so this shows {shown}."))),
        ("cpu_fallback", fallbacks(case)),
        ("redirected", redirections(case)),
        ("precision_changed", precision(case)),
        ("execution_changed", execution(case)),
        ("wrong_kernel", (!wrong.is_empty()).then(|| format!("The device diagnostic found wrong results: {}.", listed(wrong)))),
        ("native_not_checked", if let Native::Unchecked(why) = &case.native { Some(native(why)) } else { None }),
        ("native_disagreed", if let Native::Disagrees(why) = &case.native { Some(native(why)) } else { None }),
        ("not_repeatable", if let Repeat::Differs(why) = &case.repeat { Some(format!("A repeat of the candidate did not agree with it. {why}")) } else { None }),
        ("rule_amended", amendments(case)),
        ("rule_not_sealed", seal(case)),
        ("partial", partial(case)),
        ("results_differ", (!case.tensors.unsettled.is_empty()).then(|| {
            format!("The models agree, but these other results differ or are missing in the candidate, and the rule cannot judge them: {}. Check the code that makes them, or have them printed and named under [metrics].", listed(&case.tensors.unsettled))
        })),
        ("files_differ", (!case.files.open.is_empty()).then(|| {
            format!("Generated files differ in ways that may be harmless: {}. Name them in the rule to have that fail.", listed(&case.files.open))
        })),
        ("nan_in_both", case.tensors.shared_nan.as_ref().map(|tensor| {
            format!("Both runs have NaN in {tensor}, where their agreement proves nothing.")
        })),
        ("drift", case.tensors.drifted_at.map(|step| {
            format!("By step {step}, rounding or a tie had moved the outputs more than 10% apart. Later steps could show only large faults.")
        })),
    ];
    found
        .into_iter()
        .filter_map(|(code, message)| Some(Reservation { code: code.to_owned(), message: message? }))
        .collect()
}

fn in_either<'a>(case: &'a Case, list: fn(&Run) -> &Vec<Occurrence>) -> impl Iterator<Item = &'a Occurrence> {
    list(case.baseline.run).iter().chain(list(case.candidate.run))
}

fn fallbacks(case: &Case) -> Option<String> {
    let operators = listed(in_either(case, |run| &run.facts.fallbacks).map(|fallback| &fallback.name));
    let (named, elsewhere) = device_work(&case.candidate);
    match elsewhere.values().sum::<f64>() {
        _ if !operators.is_empty() => Some(format!("These operators ran on the CPU: {operators}.")),
        0.0 => None,
        other => {
            let share = 100.0 * other / (named + other);
            Some(format!(
                "{share:.0}% of the model's work ran on {}, not on {}.",
                listed(elsewhere.keys()),
                case.candidate.run.device
            ))
        }
    }
}

fn redirections(case: &Case) -> Option<String> {
    let lines: BTreeSet<_> = case.candidate.run.facts.redirections.iter().map(|call| &call.place).collect();
    let calls = listed(case.candidate.run.facts.redirections.iter().map(|call| &call.name));
    let places = count(lines.len(), "line");
    (!lines.is_empty()).then(|| format!("CUDA calls on {places} were redirected ({calls}). The code as it stands still needs them changed."))
}

fn precision(case: &Case) -> Option<String> {
    let happened = |kind: &str| in_either(case, |run| &run.facts.changes).any(|change| change.kind == kind);
    let mut changes: Vec<_> =
        PRECISION_CHANGES.iter().filter(|(kind, _)| happened(kind)).map(|(_, words)| *words).collect();
    if case.baseline.run.plan.precision != case.candidate.run.plan.precision {
        changes.push("the runs used different precision modes");
    }
    if changes.is_empty() {
        changes.extend(case.tensors.other_dtype.as_deref());
    }
    (!changes.is_empty()).then(|| format!("The precision was not the script's own: {}.", listed(changes)))
}

fn execution(case: &Case) -> Option<String> {
    let others = in_either(case, |run| &run.facts.changes)
        .filter(|change| PRECISION_CHANGES.iter().all(|(kind, _)| *kind != change.kind));
    let words = |change: &Occurrence| match &*change.kind {
        "compile_off" => "torch.compile was switched off".to_owned(),
        "data_parallel_merged" => "DataParallel ran on one device".to_owned(),
        "resumed" => format!("a run resumed from {}", change.name),
        kind => format!("{} ({})", kind.replace('_', " "), change.name),
    };
    let changes = listed(others.map(words));
    (!changes.is_empty()).then(|| format!("The script did not run as it would alone: {changes}."))
}

fn amendments(case: &Case) -> Option<String> {
    let reasons: Vec<&str> = case.evidence.amendments.iter().map(|amendment| &*amendment.reason).collect();
    (!reasons.is_empty())
        .then(|| format!("The rule was amended after it was sealed: {}", reasons.join(" Then: ")))
}

fn seal(case: &Case) -> Option<String> {
    let seal = &case.baseline.run.seal;
    if !seal.is_intact() || case.evidence.amendments.iter().any(|amendment| !amendment.seal.is_intact()) {
        return Some("The rule does not match its seal.".to_owned());
    }
    // Times are RFC 3339 in UTC, so they sort as text. The default rule is older than any run.
    let is_late = seal.sealed_at > case.candidate.run.created_at && seal.rule != Rule::default();
    let rewritten = case.evidence.earlier_divergence.as_ref().map(|id| {
        format!("The rule was changed after this code had diverged on this device, in the result {id}.")
    });
    is_late.then(|| "The rule was sealed after the candidate had run.".to_owned()).or(rewritten)
}

fn partial(case: &Case) -> Option<String> {
    let (baseline, candidate) = (case.baseline.run.outcome.steps, case.candidate.run.outcome.steps);
    let mut gaps = Vec::new();
    if candidate < baseline {
        gaps.push(format!("the candidate made {candidate} of the baseline's {baseline} steps"));
    } else if baseline < candidate {
        gaps.push(format!("the baseline made {baseline} of the candidate's {candidate} steps"));
    }
    if case.tensors.missed_calls > 0 {
        gaps.push("some of the baseline's model calls have no counterpart".to_owned());
    }
    if case.tensors.missed_training > 0 {
        gaps.push("some of the baseline's gradients or updates have no counterpart".to_owned());
    }
    for (code, detail) in [&case.baseline, &case.candidate]
        .iter()
        .flat_map(|side| &side.processes)
        .flat_map(|process| &process.notes)
    {
        match (&**code, &**detail) {
            ("over_budget", "boundaries") => {
                gaps.push("a step had more module calls than can be recorded".to_owned())
            }
            ("unreadable", _) => gaps.push(format!("some tensors could not be read ({detail})")),
            _ => {}
        }
    }
    let unprinted =
        case.metrics.iter().filter(|metric| metric.baseline.is_none() || metric.candidate.is_none());
    gaps.extend(unprinted.map(|metric| format!("the metric {} was not printed by both runs", metric.name)));
    let undefined =
        case.metrics.iter().filter(|metric| metric.baseline.is_some_and(|value| value.0.is_nan()));
    gaps.extend(undefined.map(|metric| format!("the metric {} is NaN in the baseline", metric.name)));
    let limits = case.rule.metrics.iter().map(|limit| &limit.name);
    let unused = limits.filter(|name| !case.metrics.iter().any(|metric| rule::matches(name, &metric.name)));
    gaps.extend(
        unused.map(|name| format!("the rule limits the metric {name}, which [metrics] does not define")),
    );
    let written = || case.files.pairs.iter().filter(|file| file.baseline_bytes.is_some());
    let patterns = case.rule.files.iter().map(|limit| &limit.pattern);
    let unused = patterns.filter(|pattern| !written().any(|file| rule::matches(pattern, &file.path)));
    gaps.extend(unused.map(|pattern| format!("the baseline wrote no file that matches {pattern}")));
    (!gaps.is_empty()).then(|| format!("Part of the planned task was not compared: {}.", listed(gaps)))
}
