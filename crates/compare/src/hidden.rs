//! Origins that an earlier fault hides from the comparison, and that the shadow check sees all the same.

use portproof_model::comparison::{Origin, Phase};
use portproof_model::facts::Place;
use portproof_model::rule::Rule;

use crate::align::{Alignment, Layouts};
use crate::recording::{Module, Process, SCRIPT, WrongCall};
use crate::tensors::{MOST_ORIGINS, Recorded};

/// Adds the wrong calls of `shadowed`, a run on the candidate's device. They change neither the verdict
/// nor the first origin, which the sealed rule decides.
pub fn add_origins(origins: &mut Vec<Origin>, baseline: &Recorded, shadowed: &Recorded, rule: &Rule) {
    if origins.is_empty() {
        return;
    }
    for process in shadowed.processes.iter().filter(|process| !process.wrong_calls.is_empty()) {
        let ours = baseline.processes.iter().find(|ours| ours.rank() == process.rank());
        let aligned = ours.map(|ours| (ours, Alignment::new(ours, process, Layouts::MustAgree)));
        for call in &process.wrong_calls {
            let origin = origin_of(call, process, aligned.as_ref());
            // A wrong call on the optimizer's own state names no weight, and may be behind any wrong update.
            let is_of_state = origin.phase == Phase::Optimizer && call.weight.is_none();
            let is_listed = origins.iter().any(|other| {
                other.phase == origin.phase
                    && (is_of_state || (&other.network, &other.name) == (&origin.network, &origin.name))
            });
            let allowed = rule.override_for(&origin.name).unwrap_or(rule.tolerance.float32);
            if !is_listed && call.error.0 > allowed {
                origins.push(origin);
            }
        }
    }
    origins[1..].sort_by_key(|origin| (origin.step, origin.phase));
    origins.truncate(MOST_ORIGINS);
}

/// Under the baseline's name and at its line, as other origins are, where the call has a counterpart.
fn origin_of(call: &WrongCall, theirs: &Process, aligned: Option<&(&Process, Alignment)>) -> Origin {
    let module = call.module.map(|id| {
        let counterpart = aligned.and_then(|(ours, found)| Some(&ours.modules[found.baseline_module(id)?]));
        counterpart.unwrap_or(&theirs.modules[id])
    });
    let weight = call.weight.map(|id| {
        let counterpart = aligned.and_then(|(ours, found)| Some((*ours, found.baseline[id]?)));
        let (process, id) = counterpart.unwrap_or((theirs, id));
        process.weight_name(&process.records[id])
    });
    let place = call.place.clone().map(|(path, line)| Place { path, line });
    let in_baseline = aligned.and_then(|(ours, found)| {
        let mut pairs = theirs.records.iter().zip(&found.baseline);
        pairs.find_map(|(record, &id)| ours.records[id.filter(|_| record.place() == place)?].place())
    });
    Origin {
        name: weight.unwrap_or_else(|| module.map_or(SCRIPT, Module::name).to_owned()),
        network: module.map(|module| module.network.clone()).unwrap_or_default(),
        phase: call.phase,
        step: call.step,
        place: place.map(|own| in_baseline.unwrap_or(own)),
        message: format!("The kernel {} was held to float64 on its own inputs. {}", call.op, call.detail),
        operation: Some(call.op.clone()),
        ..Origin::default()
    }
}
