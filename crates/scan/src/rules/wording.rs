//! A rule's reason and remedy on the targets where its usual ones do not hold.

use portproof_model::Target::{self, Cpu, Rocm, Xpu};

use super::Rule;
use super::distributed::{COLLECTIVE, WRAPPER};
use super::variables::VARIABLE;

pub struct Wording {
    codes: &'static [&'static str],
    pub targets: &'static [Target],
    pub reason: &'static str,
    pub remedy: &'static str,
}

const WORDINGS: &[Wording] = &[
    Wording {
        codes: &["extension-build", "run-time-build"],
        targets: &[Rocm],
        reason: "torch translates CUDA source for ROCm as it builds, and the result is another kernel.",
        remedy: "Build it with ROCm's toolkit and its build of torch, then compare the results.",
    },
    Wording {
        codes: &["cuda-source", "cuda-header"],
        targets: &[Rocm],
        reason: "torch's build tools translate it for ROCm. CMake and Make do not.",
        remedy: "Nothing, unless part of it is listed as not translated.",
    },
    Wording {
        codes: &["distributed-model"],
        targets: &[Rocm, Xpu],
        reason: "It works with a process group of one, but fewer processes mean a smaller total batch.",
        remedy: "Accumulate gradients to keep the batch size.",
    },
    Wording {
        codes: &["distributed-model"],
        targets: &[Cpu],
        reason: "The CPU takes no `device_ids`. Fewer processes also mean a smaller total batch.",
        remedy: WRAPPER.remedy,
    },
    Wording {
        codes: &["process-group"],
        targets: &[Xpu, Cpu],
        reason: "It needs a process group: `xccl` for Intel GPUs, and `gloo` for the CPU.",
        remedy: COLLECTIVE.remedy,
    },
    Wording {
        codes: &["data-parallel"],
        targets: &[Rocm, Xpu, Cpu],
        reason: "With one device the batch is no longer split, so batch normalisation sees other statistics.",
        remedy: "Record the baseline on one GPU.",
    },
    Wording {
        codes: &["nvidia-container"],
        targets: &[Rocm, Xpu, Cpu],
        reason: "The image holds the CUDA build of everything.",
        remedy: "Install into a virtual environment, or start from an image with this device's build of torch.",
    },
    Wording {
        codes: &["cuda-variable"],
        targets: &[Rocm],
        reason: "ROCm obeys CUDA_VISIBLE_DEVICES, which on a machine with fewer GPUs can hide the only one.",
        remedy: VARIABLE.remedy,
    },
    Wording {
        codes: &["cuda-stream", "cuda-graph"],
        targets: &[Xpu],
        reason: "CUDA's streams, events and graphs cannot be made without it.",
        remedy: "Use those of `torch.xpu`: `Stream`, `Event` and, in recent releases, `XPUGraph`.",
    },
    Wording {
        codes: &["cuda-query"],
        targets: &[Xpu],
        reason: "There is no CUDA device to select or describe.",
        remedy: "Ask `torch.xpu`, which has most of these functions.",
    },
    Wording {
        codes: &["trainer-device"],
        targets: &[Xpu],
        reason: "The trainer refuses to start without the GPUs it was told to use, and Lightning 2.6 knows no Intel GPU.",
        remedy: "Ask for one device. For Lightning, register an accelerator and a strategy for XPU.",
    },
    Wording {
        codes: &["cuda-amp"],
        targets: &[Cpu],
        reason: "Without CUDA it switches itself off. Half precision is very slow on most CPUs, and some layers fail in it.",
        remedy: "Stay in float32, and record the baseline in float32 too.",
    },
];

pub fn of(rule: &Rule) -> impl Iterator<Item = &'static Wording> {
    WORDINGS.iter().filter(|it| it.codes.contains(&rule.code))
}

/// The reason and the remedy.
pub fn on(rule: &Rule, target: Target) -> (&'static str, &'static str) {
    of(rule)
        .find(|it| it.targets.contains(&target))
        .map_or((rule.reason, rule.remedy), |it| (it.reason, it.remedy))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_wording_is_for_a_rule_that_concerns_its_targets() {
        for wording in WORDINGS {
            for code in wording.codes {
                let rule = crate::rules::all().find(|it| it.code == *code).expect(code);
                assert!(wording.targets.iter().all(|&it| rule.impacts.on(it).is_some()), "{code}");
            }
        }
    }
}
