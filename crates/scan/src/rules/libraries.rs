//! Calls of other libraries that come to CUDA without naming it.

use portproof_model::Target;
use portproof_model::scan::FixSafety::Safe;
use portproof_model::scan::Impact::Note;
use ruff_python_ast::{Expr, ExprCall};

use super::distributed::DATA_PARALLEL;
use super::edits::wrap;
use super::fallbacks::{CPU_FALLBACK, holds_device};
use super::settings::{FEATURE, TRAINER};
use crate::hit::Hit;
use crate::python::Reader;
use crate::python::syntax::{boolean, has_unpacking, keyword, last_name, mentions, method, string};

const SB3_ALGORITHMS: &[&str] =
    &["A2C", "DDPG", "DQN", "PPO", "SAC", "TD3", "TQC", "TRPO", "QRDQN", "RecurrentPPO", "MaskablePPO"];

pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    numbered_for_ultralytics(reader, call);
    // Most calls are these.
    if name.is_empty() || name.starts_with("torch.") || name.starts_with('.') {
        return;
    }
    let (library, callee) =
        (name.split('.').next().unwrap_or_default(), name.rsplit('.').next().unwrap_or_default());
    if matches!(library, "xgboost" | "lightgbm" | "faster_whisper" | "ctranslate2")
        || name == "whisperx.load_model"
    {
        takes_torchs_device(reader, call, if callee == "load_model" { 1 } else { usize::MAX });
    }
    match (library, callee) {
        ("torch_geometric", "auto_select_device") => {
            let hit = Hit::new(&CPU_FALLBACK, call)
                .detail("With `accelerator: auto`, GraphGym looks only for CUDA.");
            reader.report(hit.remedy("Set `accelerator` to the device in the configuration."));
        }
        ("torch_geometric", "DataParallel") => reader.report(Hit::new(&DATA_PARALLEL, call)),
        ("mitsuba", "set_variant") if matches!(&*call.arguments.args, [only] if starts(only, "cuda")) => {
            reader.report(on_gpu(call, "Use the `llvm` variant of the same name."))
        }
        ("open3d", "Device") if call.arguments.args.first().is_some_and(|it| starts(it, "cuda")) => {
            reader.report(on_gpu(call, "Use `CPU:0`."))
        }
        ("xgboost", _) if keyword(call, "tree_method").and_then(string) == Some("gpu_hist") => {
            reader.report(on_gpu(call, "Use `hist`."))
        }
        (_, _) if callee.ends_with("TrainingArguments") => {
            let is_refused = reader.target == Target::Cpu && keyword(call, "use_cpu").is_none();
            if let Some(bf16) = keyword(call, "bf16").filter(|it| is_refused && boolean(it) == Some(true)) {
                let hit = Hit::new(&TRAINER, bf16)
                    .reason("Without a GPU, the trainer refuses `bf16` unless it is told to use the CPU.");
                reader.report(hit.remedy("Pass `use_cpu=True`, or leave it out."));
            }
            let spread = ["deepspeed", "fsdp"].into_iter().filter_map(|it| call.arguments.find_keyword(it));
            for setting in spread.filter(|it| string(&it.value).is_some_and(|it| !it.is_empty())) {
                let hit = Hit::new(&TRAINER, setting).reason("This spreads the model over several GPUs.");
                reader.report(hit.remedy("On one device, leave it out."));
            }
        }
        ("detectron2", "get_cfg") if !reader.code().contains("DEVICE") => {
            reader.report(cuda_by_default(call, "Set `MODEL.DEVICE` to the device."))
        }
        (
            "mmdet" | "mmseg" | "mmdet3d" | "mmpose",
            "init_detector" | "init_segmentor" | "init_model" | "init_pose_model",
        ) if call.arguments.find_argument("device", 2).is_none() && !has_unpacking(call) => {
            reader.report(cuda_by_default(call, "Pass `device`."))
        }
        ("clip", "load") | ("whisper", "load_model") => chooses_alone(reader, call, 1),
        ("stable_baselines3" | "sb3_contrib", _) if SB3_ALGORITHMS.contains(&callee) => {
            chooses_alone(reader, call, usize::MAX)
        }
        ("accelerate", "DeepSpeedPlugin" | "FullyShardedDataParallelPlugin") => {
            let hit = Hit::new(&TRAINER, &*call.func).note_if(reader.current().is_conditional);
            let hit = hit.reason("Accelerate uses this plugin to spread the model over several GPUs.");
            reader.report(hit.remedy("On one device, make the `Accelerator` without it."));
        }
        // A setting that is plainly on has a finding of its own.
        ("transformers", "BitsAndBytesConfig") => {
            let mut bits = ["load_in_4bit", "load_in_8bit"].into_iter().filter_map(|it| keyword(call, it));
            let is_open =
                bits.clone().all(|it| boolean(it) != Some(true)) && bits.any(|it| boolean(it).is_none());
            let hit = Hit::new(&FEATURE, &*call.func).impact(Note);
            reader.report_if(is_open, hit.detail("It counts if the run asks for 4 or 8 bits."));
        }
        _ => {}
    }
}

/// The variable that names the device for torch goes to a library that knows only CUDA and the CPU.
fn takes_torchs_device(reader: &mut Reader, call: &ExprCall, position: usize) {
    let given = call.arguments.find_argument_value("device", position);
    let Some(variable) = given.filter(|it| last_name(it).is_some_and(holds_device)) else { return };
    if reader.outline.traits.uses_torch && matches!(reader.target, Target::Mps | Target::Xpu) {
        let may_be_target = reader.outline.traits.picks_device || reader.looks_for_target;
        let hit =
            Hit::new(&FEATURE, variable).note_if(!may_be_target).fix(Safe, wrap(variable, "cuda_or_cpu"));
        let hit = hit.reason("This library does not know the names that torch has for other GPUs.");
        reader.report(hit.remedy("Give it the CPU where there is no CUDA."));
    }
}

fn cuda_by_default(call: &ExprCall, remedy: &str) -> Hit {
    Hit::new(&TRAINER, &*call.func)
        .reason("The library's default device is CUDA, with no fallback.")
        .remedy(remedy)
}

/// `model.train(device=0)`.
fn numbered_for_ultralytics(reader: &mut Reader, call: &ExprCall) {
    let Some((_, "train" | "val" | "predict" | "track" | "export")) = method(call) else { return };
    let device = keyword(call, "device").map(|it| reader.taken_arm(it));
    let Some(device) = device.filter(|it| !it.is_if_expr()) else { return };
    let is_numbered =
        reader.text(device).trim_start_matches(['[', '"', '\'']).starts_with(|c: char| c.is_ascii_digit());
    let hit = Hit::new(&TRAINER, device)
        .reason("Ultralytics takes a number for a CUDA device, and stops without one.");
    let remedy = format!("Write `{}` here.", reader.target.as_str());
    reader.report_if(is_numbered && reader.code().contains("ultralytics"), hit.remedy(remedy));
}

fn starts(text: &Expr, start: &str) -> bool {
    string(text).is_some_and(|it| it.to_ascii_lowercase().starts_with(start))
}

fn on_gpu(call: &ExprCall, remedy: &str) -> Hit {
    Hit::new(&FEATURE, call).reason("It selects the library's code for CUDA.").remedy(remedy)
}

/// The library takes CUDA or else the CPU, unless it is given a device by keyword or at `position`.
fn chooses_alone(reader: &mut Reader, call: &ExprCall, position: usize) {
    let device = call.arguments.find_argument_value("device", position);
    let is_left = device.is_none_or(|it| it.is_none_literal_expr() || string(it) == Some("auto"));
    // What is moved afterwards was only loaded there.
    let is_moved = [".to(", ".cuda(", ".cpu("].iter().any(|it| reader.code_around().contains(it));
    let hit =
        Hit::new(&CPU_FALLBACK, &*call.func).note_if(is_moved).detail("The library looks only for CUDA.");
    reader.report_if(is_left && !has_unpacking(call), hit.remedy("Pass `device`."));
}

/// For a value of `optim` in Transformers' training arguments: it loads bitsandbytes or Apex.
pub fn is_optimizer_for_cuda(name: &str) -> bool {
    mentions(name, &["paged_", "8bit", "apex"])
}

pub fn optimizer_name(reader: &mut Reader, expr: &Expr, text: &str) {
    if text.len() < 24
        && ["paged_adam", "paged_lion", "adamw_", "lion_"].iter().any(|start| text.starts_with(start))
        && is_optimizer_for_cuda(text)
    {
        let slot = reader.slot(expr);
        // As the keyword `optim` it is a setting like any other.
        let is_default = slot.is_option_default() || slot.callee().is_none() && slot.label() == Some("optim");
        reader.report_if(is_default, Hit::new(&FEATURE, expr));
    }
}
