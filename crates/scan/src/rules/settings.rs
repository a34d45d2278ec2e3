//! Settings that choose a device from afar: arguments of trainers, options and variables.

use portproof_model::Target;
use portproof_model::scan::FindingKind::{DeviceCall, NvidiaLibrary};
use portproof_model::scan::Impact::{Blocks, Note};
use ruff_python_ast::{Expr, ExprCall, ExprIf};
use ruff_text_size::{Ranged, TextRange};

use super::{Impacts, Rule, device, edits, precision, python, switches, system};
use crate::choices::plain_key;
use crate::hit::{Hit, Tie};
use crate::python::Reader;
use crate::python::slot::Slot;
use crate::python::syntax::{boolean, keyword, last_name, mentions, string as literal};
use crate::python::truth::Truth;

pub const RULES: &[&Rule] = &[&TRAINER, &FEATURE, &GPU_OPTION, &super::variables::VARIABLE];

pub const TRAINER: Rule = Rule {
    code: "trainer-device",
    title: "Trainer set to NVIDIA GPUs",
    kind: DeviceCall,
    impacts: Impacts::except_rocm(Blocks),
    reason: "The trainer places the model itself, and refuses to start without the GPUs it was told to use.",
    remedy: "Use `accelerator=\"auto\"` with `devices=1`, and no distributed strategy.",
    example: python("Trainer(accelerator=\"cuda\", devices=4)", "Trainer(accelerator=\"auto\", devices=1)"),
};

pub const FEATURE: Rule = Rule {
    code: "cuda-feature",
    title: "Option that selects CUDA kernels",
    kind: NvidiaLibrary,
    impacts: Impacts::everywhere(Blocks),
    reason: "It makes a library load FlashAttention, bitsandbytes, xFormers or another package written for CUDA.",
    remedy: "Use the plain variant: `sdpa` attention, unquantised weights, torch's own optimizers.",
    example: python(
        "load(name, attn_implementation=\"flash_attention_2\")",
        "load(name, attn_implementation=\"sdpa\")",
    ),
};

pub const GPU_OPTION: Rule = Rule {
    code: "gpu-option",
    title: "Option that asks for GPUs",
    kind: DeviceCall,
    impacts: Impacts::except_rocm(Note),
    reason: "Code that reads such an option nearly always takes a GPU to mean a CUDA device.",
    remedy: "See what reads it. On one device, ask for one GPU or none.",
    example: python("profile(model, use_cuda=True)", "profile(model, device=device)"),
};

const ON_XPU: &str = "Register an accelerator and a strategy for XPU.";

/// `use_cuda`, `gpu_ids` or `--gpus-per-node`, but not `batch_size_per_gpu`.
pub fn is_gpu_option(name: &str) -> bool {
    let is_gpu = |word: &str| matches!(word, "cuda" | "gpu" | "gpus" | "ngpu" | "ngpus");
    let is_filler =
        |word: &str| matches!(word, "" | "use" | "n" | "num" | "id" | "ids" | "multi" | "per" | "node");
    let words = || name.split(['_', '-']);
    words().any(is_gpu) && words().all(|word| is_gpu(word) || is_filler(word))
}

/// `value` is the setting as written, without quotes.
pub(super) fn setting(
    key: &str,
    value: &str,
    for_trainer: bool,
    range: TextRange,
    target: Target,
) -> Option<Hit> {
    let value = value.to_ascii_lowercase();
    let number = value.parse::<i32>().ok();
    let is_on = value == "true";
    let hit = |rule| Some(Hit::new(rule, range));
    match key {
        "attn_implementation" if value.starts_with("flash_attention") => hit(&FEATURE),
        "load_in_4bit" | "load_in_8bit" | "use_flash_attention_2" if is_on => hit(&FEATURE),
        "amp_backend" if value == "apex" => hit(&FEATURE).map(|hit| hit.remedy("Leave it out.")),
        "backend" if value == "cupy" => {
            hit(&FEATURE).map(|hit| hit.remedy("Use the library's plain backend, such as `torch`."))
        }
        "flash_attn" if matches!(value.as_str(), "fa2" | "fa3") => hit(&FEATURE),
        "quantization_bit" if matches!(number, Some(4 | 8)) => hit(&FEATURE),
        "use_vllm" | "use_unsloth" if is_on && target == Target::Mps => {
            hit(&FEATURE).map(|hit| hit.remedy("Switch it off."))
        }
        "use_liger_kernel" | "enable_liger_kernel"
            if is_on && matches!(target, Target::Mps | Target::Cpu) =>
        {
            hit(&FEATURE)
        }
        "mixed_precision" if value == "fp8" => hit(&FEATURE).map(|hit| hit.remedy("Use `bf16`.")),
        "optim" if super::libraries::is_optimizer_for_cuda(&value) => hit(&FEATURE),
        "mixed_precision" if matches!(value.as_str(), "fp16" | "bf16") => hit(&precision::MIXED),
        _ if key.ends_with("dtype") && matches!(value.as_str(), "float16" | "bfloat16" | "fp16" | "bf16") => {
            hit(&precision::HALF)
        }
        _ if key.starts_with("slurm_") => hit(&system::SCHEDULER).map(|hit| hit.impact(Note)),
        // The optimizers have this mode for CUDA and XPU alone.
        "capturable" if is_on && target != Target::Xpu => {
            hit(&super::api::GRAPH).map(|hit| hit.remedy("Leave out `capturable`."))
        }
        "gpus_per_node" => hit(&GPU_OPTION),
        _ if (key != "gpus" || !for_trainer) && is_gpu_option(key) => {
            let is_literal = is_on || value.starts_with(|c: char| c == '[' || c.is_ascii_digit());
            hit(&GPU_OPTION).filter(|_| is_literal && (value != "0" || mentions(key, &["_id"])))
        }
        "precision" if value.starts_with("amp") || matches!(value.as_str(), "fp16" | "bf16") => {
            hit(&precision::MIXED)
        }
        _ if !for_trainer => None,
        "accelerator" if value == "cuda" => hit(&TRAINER),
        // Lightning takes "gpu" to mean MPS on a Mac.
        "accelerator" if value == "gpu" => hit(&TRAINER).map(|hit| hit.note_if(target == Target::Mps)),
        "gpus" if !matches!(value.as_str(), "0" | "none" | "null" | "[]") => {
            hit(&TRAINER).map(|hit| hit.note_if(number.is_none() && !value.starts_with('[')))
        }
        "devices" if target == Target::Cpu && value.starts_with('[') => hit(&TRAINER),
        "devices" | "num_nodes" if number > Some(1) || value.starts_with('[') && value.contains(',') => {
            hit(&TRAINER).map(|hit| hit.note_if(target == Target::Cpu))
        }
        "strategy" | "accelerator" | "distributed_backend"
            if ["ddp", "fsdp", "deepspeed"].iter().any(|strategy| value.starts_with(strategy)) =>
        {
            let reason = "Lightning takes a strategy for several processes only on CUDA or the CPU.";
            hit(&TRAINER).map(|hit| hit.reason(reason).note_if(target == Target::Cpu))
        }
        "precision" if value.starts_with("16") || value.starts_with("bf16") => hit(&precision::MIXED),
        "precision" if value.starts_with("64") => hit(&super::float64::FLOAT64),
        "fp16" | "bf16" if is_on => hit(&precision::MIXED),
        "tf32" if is_on => hit(&precision::TF32).map(|hit| {
            hit.impact(Blocks).detail("The trainer refuses this setting without a recent NVIDIA GPU.")
        }),
        _ => None,
    }
}

/// An option of a command that selects CUDA kernels, TF32 or a trainer's GPU.
pub fn feature(key: &str, value: &str, range: TextRange, target: Target) -> Option<Hit> {
    let names_gpu = key == "accelerator" && matches!(value, "gpu" | "cuda");
    setting(&plain_key(key), value, key == "tf32" || names_gpu, range, target)
        .filter(|hit| hit.is(&FEATURE) || hit.is(&precision::TF32) || names_gpu)
}

/// `--trainer.devices 4` or `trainer.accelerator=gpu` in a command.
pub fn for_trainer(key: &str, value: &str, range: TextRange, target: Target) -> Option<Hit> {
    let (owner, key) = key.rsplit_once('.')?;
    owner.ends_with("trainer").then(|| setting(key, value, !value.starts_with('$'), range, target))?
}

/// The default of an option that a script with Lightning's trainer offers.
pub fn option(reader: &mut Reader, key: &str, default: &Expr) {
    if matches!(key, "accelerator" | "strategy" | "devices") && mentions(reader.code(), &["lightning"]) {
        let value = reader.text(default).trim_matches(['"', '\'']);
        let hit = setting(key, value, true, default.range(), reader.target);
        hit.into_iter().for_each(|hit| reader.report(hit.detail("This is only a default.")));
    }
}

/// `trainer_config["accelerator"] = "ddp"`. The name of CUDA is reported wherever it stands.
pub fn entry(reader: &mut Reader, target: &Expr, value: &Expr) {
    let Some((key, text)) = last_name(target).zip(literal(value)).filter(|(_, text)| *text != "cuda") else {
        return;
    };
    if matches!(key, "accelerator" | "strategy" | "distributed_backend")
        && (mentions(reader.text(target), &["trainer"]) || is_unpacked_for_trainer(reader, target))
    {
        let is_conditional = reader.current().is_conditional;
        let hit = setting(key, text, true, value.range(), reader.target);
        hit.into_iter().for_each(|hit| reader.report(hit.note_if(is_conditional)));
    }
}

fn is_unpacked_for_trainer(reader: &Reader, entry: &Expr) -> bool {
    let table = entry.as_subscript_expr().map(|it| reader.text(&*it.value));
    table.is_some_and(|it| reader.code().contains("Trainer(") && reader.code().contains(&format!("**{it}")))
}

/// `{"load_in_4bit": True}`, which is unpacked into a call later.
pub fn dictionary(reader: &mut Reader, expr: &Expr) {
    for item in expr.as_dict_expr().into_iter().flat_map(|it| &it.items) {
        let key = item.key.as_ref().and_then(literal);
        // There "cuda" is one kind of device among others.
        let is_by_device = || reader.text(expr).contains("cpu\":") || reader.text(expr).contains("cpu':");
        if let Some(key) = key.filter(|key| *key != "cuda" || !is_by_device()) {
            switches::given(reader, key, &item.value);
        }
        if let Some(key @ ("load_in_4bit" | "load_in_8bit" | "attn_implementation")) = key {
            let value = reader.text(&item.value).trim_matches(['"', '\'']);
            feature(key, value, item.range(), reader.target).into_iter().for_each(|hit| reader.report(hit));
        }
    }
}

/// Whether `name` is a library's trainer, left to find the device itself. A project's own `Trainer` finds none.
pub fn finds_device(reader: &Reader, expr: &Expr, name: &str) -> bool {
    const LIBRARIES: &[&str] =
        &["lightning", "pytorch_lightning", "transformers", "trl", "accelerate", "composer"];
    let has_own_choice = || {
        let Slot::Called(call) = reader.slot(expr) else { return false };
        keyword(call, "accelerator").is_some_and(|it| it.is_if_expr() || it.is_name_expr())
    };
    ["Trainer", "TrainingArguments", ".Fabric", ".Accelerator"].iter().any(|end| name.ends_with(end))
        && name.split('.').next().is_some_and(|library| LIBRARIES.contains(&library))
        && !has_own_choice()
}

/// `ti.init(arch=ti.cuda)` warns and takes the CPU.
pub fn taichi(reader: &mut Reader, expr: &Expr) {
    let hit = Hit::new(&super::fallbacks::CPU_FALLBACK, expr)
        .remedy("Use `arch=ti.gpu`, and see which backend Taichi then names.");
    reader.report_if(reader.slot(expr).label() == Some("arch"), hit);
}

/// Left to itself, Lightning takes the CPU beside an Intel GPU.
pub fn lightning_on_xpu(reader: &mut Reader, expr: &Expr, name: &str) {
    let Slot::Called(call) = reader.slot(expr) else { return };
    let is_left = keyword(call, "accelerator").is_none_or(|it| literal(it) == Some("auto"));
    if reader.target == Target::Xpu
        && name.contains("lightning")
        && is_left
        && !mentions(reader.code(), &["xpu"])
    {
        let hit = Hit::new(&super::fallbacks::CPU_FALLBACK, expr).detail("Lightning 2.6 knows no Intel GPU.");
        reader.report(hit.remedy(ON_XPU));
    }
}

pub fn call(reader: &mut Reader, call: &ExprCall) {
    let callee = last_name(&call.func).unwrap_or_default();
    if callee == "enable_xformers_memory_efficient_attention"
        || callee == "set_use_memory_efficient_attention_xformers"
            && call.arguments.args.first().and_then(boolean) == Some(true)
    {
        reader.report(Hit::new(&FEATURE, edits::from_method_name(call)).tie(Tie::Missing));
    }
    if matches!(callee, "DDPStrategy" | "DDPPlugin" | "FSDPStrategy" | "DeepSpeedStrategy") {
        let may_be_passed_over = reader.current().is_conditional || reader.target == Target::Cpu;
        reader.report(Hit::new(&TRAINER, &*call.func).note_if(may_be_passed_over));
    }
    let for_trainer = callee.ends_with("Trainer")
        || callee.ends_with("TrainingArguments")
        || callee == "Fabric"
        || reader.text(&*call.func).ends_with("Trainer.from_argparse_args")
        || keyword(call, "accelerator").is_some_and(|it| callee == "dict" || it.is_string_literal_expr());
    for keyword in &call.arguments.keywords {
        let Some(key) = keyword
            .arg
            .as_deref()
            // Its value is reported where it is written.
            .filter(|key| *key != "attn_implementation")
            .filter(|key| {
                for_trainer || key.len() > 9 || *key == "use_vllm" || *key == "backend" || is_gpu_option(key)
            })
        else {
            continue;
        };
        if !for_trainer {
            switches::passed(reader, key, &keyword.value);
        }
        if for_trainer && key == "devices" && reader.counts_gpus(&keyword.value) {
            reader.report(Hit::new(&TRAINER, keyword).detail("The count is 0 here."));
        }
        let value = reader.text(&keyword.value).trim_matches(['"', '\'']);
        if let Some(hit) = setting(key, value, for_trainer, keyword.range(), reader.target) {
            reader.report(hit.note_if(key == "strategy" && keyword.value.is_if_expr()));
        }
    }
}

/// `accelerator="gpu" if use_gpu else "cpu"` keeps a trainer from finding the target's GPU itself.
pub fn choice(reader: &mut Reader, expr: &Expr, choice: &ExprIf, truth: Truth) -> bool {
    let arms = [&choice.body, &choice.orelse].map(|arm| literal(arm));
    let takes_cpu = matches!(
        (truth, arms),
        (Truth::No, [Some("gpu" | "cuda"), Some("cpu")]) | (Truth::Yes, [Some("cpu"), Some("gpu" | "cuda")])
    );
    let applies = takes_cpu && reader.slot(expr).label().is_some_and(|name| mentions(name, &["accelerator"]));
    let remedy = if reader.target == Target::Xpu { ON_XPU } else { "Use `accelerator=\"auto\"`." };
    reader.report_if(applies, Hit::new(&super::fallbacks::CPU_FALLBACK, expr).remedy(remedy));
    applies
}

pub fn string(reader: &mut Reader, expr: &Expr, text: &str) {
    if text.starts_with("flash_attention_") && text.ends_with(|c: char| c.is_ascii_digit()) {
        let slot = reader.slot(expr);
        let is_chosen = slot.label().is_some_and(|name| mentions(name, &["att", "impl", "default"]));
        reader.report_if(
            is_chosen || matches!(slot, Slot::Returned),
            Hit::new(&FEATURE, expr).tie(Tie::Missing),
        );
    } else if names_quantised_model(text) && reader.slot(expr).selects() {
        let hit = Hit::new(&FEATURE, expr)
            .note_if(reader.target != Target::Mps || !is_model_to_load(reader, expr))
            .reason("The kernels for GPTQ and AWQ weights are written for NVIDIA GPUs first.");
        reader.report(
            hit.remedy("Use the unquantised model, unless your quantisation library supports the device."),
        );
    } else if text == "cuda" && matches!(reader.slot(expr), Slot::Named("accelerator")) {
        reader.report(Hit::new(&TRAINER, expr));
    } else if names_cuda_in_command(text) && reader.slot(expr).selects() {
        reader
            .report(Hit::new(&device::DEVICE, expr).impact(Note).detail("It looks like part of a command."));
    } else if text.starts_with("slurm_") && matches!(reader.parents.last(), Some(Expr::Subscript(_))) {
        reader.report(Hit::new(&system::SCHEDULER, expr).impact(Note));
    } else if matches!(text, "16-mixed" | "bf16-mixed" | "16-true" | "bf16-true")
        && reader.slot(expr).selects()
    {
        reader.report(Hit::new(&precision::MIXED, expr));
    } else if matches!(text, "CUDAExecutionProvider" | "TensorrtExecutionProvider")
        && !matches!(reader.slot(expr), Slot::Examined)
    {
        let hit =
            Hit::new(&FEATURE, expr).impact(Note).detail("ONNX Runtime takes the next provider, or the CPU.");
        reader.report(hit.remedy("Add the device's own provider."));
    }
}

/// Such as `TheBloke/Llama-2-7B-GPTQ`.
fn names_quantised_model(text: &str) -> bool {
    text.len() < 100
        && text.contains('/')
        && !text.contains(' ')
        && (text.contains("-GPTQ") || text.contains("-AWQ"))
}

/// It is loaded here, or is the value or default of something named `model`. GPTQModel has kernels for other devices.
fn is_model_to_load(reader: &Reader, name: &Expr) -> bool {
    let purpose = match reader.slot(name) {
        Slot::Argument(call, Some("default")) => call.arguments.args.last().and_then(literal),
        Slot::Argument(call, None) if last_name(&call.func) == Some("from_pretrained") => {
            Some(reader.text(&*call.func))
        }
        slot => slot.label(),
    };
    let is_one_of_many = reader
        .parents
        .iter()
        .filter_map(|it| it.as_dict_expr())
        .any(|table| table.iter_values().all(Expr::is_call_expr));
    purpose.is_some_and(|it| mentions(it, &["model"]) && !mentions(it, &["tokenizer"]))
        && !is_one_of_many
        && reader.names.get("GPTQModel").is_none()
}

fn names_cuda_in_command(text: &str) -> bool {
    text.contains("device=cuda") || text.contains("--device cuda")
}
