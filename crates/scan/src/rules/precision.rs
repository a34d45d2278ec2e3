//! What decides how many digits a computation keeps.

use portproof_model::Target;
use portproof_model::scan::FindingKind::Precision;
use portproof_model::scan::FixSafety::Safe;
use portproof_model::scan::Impact::{ChangesResults, Note};
use ruff_python_ast::{Expr, ExprCall, ExprIf, StmtIf};
use ruff_text_size::{Ranged, TextRange};

use super::edits::from_method_name;
use super::float64::{ARRAY64, FLOAT64, is_placed};
use super::{Impacts, Rule, python};
use crate::hit::{Edit, Hit};
use crate::patch::{HELPER, helper_function};
use crate::python::Reader;
use crate::python::branches::{statements_in, value_of};
use crate::python::slot::Slot;
use crate::python::syntax::{boolean, is_off, keyword, last_name, mentions, method, string};
use crate::python::truth::Truth;
use crate::python::value::Value;

pub const RULES: &[&Rule] = &[&TF32, &AUTOCAST, &MIXED, &HALF, &BRANCH, &FLOAT64, &ARRAY64, &COMPILE];

pub const TF32: Rule = Rule {
    code: "tf32",
    title: "TF32 switched on",
    kind: Precision,
    impacts: Impacts::everywhere(ChangesResults),
    reason: "Recent NVIDIA GPUs then multiply with 10 bits of mantissa, where most other devices keep all 23.",
    remedy: "Switch it off for the baseline, or allow for it in the acceptance rule.",
    example: python(
        "torch.backends.cuda.matmul.allow_tf32 = True",
        "torch.backends.cuda.matmul.allow_tf32 = False",
    ),
};

pub const AUTOCAST: Rule = Rule {
    code: "cuda-amp",
    title: "Mixed precision for CUDA only",
    kind: Precision,
    impacts: Impacts::except_rocm(ChangesResults),
    reason: "Without CUDA it switches itself off, and the run is in float32 whatever its settings say.",
    remedy: "Pass the type of the device in use.",
    example: python(
        "with torch.cuda.amp.autocast():\n    step()",
        "with portproof_device.autocast():\n    step()",
    ),
};

pub const MIXED: Rule = Rule {
    code: "mixed-precision",
    title: "Mixed precision",
    kind: Precision,
    impacts: Impacts::everywhere(Note),
    reason: "Each backend has its own list of the operators that autocast narrows, and on the CPU the default type is bfloat16.",
    remedy: "Compare in float32 first, then in the script's own precision.",
    example: python("with torch.autocast(device.type):\n    step()", "step()"),
};

pub const HALF: Rule = Rule {
    code: "half-precision",
    title: "Half precision",
    kind: Precision,
    impacts: Impacts::everywhere(Note),
    reason: "16-bit kernels accumulate differently on each backend, and some operators lack them.",
    remedy: "Compare in float32 first, then in the script's own precision.",
    example: python("model.half()", "model.float()"),
};

const BRANCH: Rule = Rule {
    code: "cuda-only-numerics",
    title: "Precision depends on CUDA",
    kind: Precision,
    impacts: Impacts::except_rocm(ChangesResults),
    reason: "The code runs on both sides of this test, but not in the same precision.",
    remedy: "Make the precision a setting of its own, and use the same on both machines.",
    example: python(
        "dtype = torch.float16 if torch.cuda.is_available() else torch.float32",
        "dtype = config.dtype",
    ),
};

const COMPILE: Rule = Rule {
    code: "compile",
    title: "torch.compile",
    kind: Precision,
    impacts: Impacts::everywhere(Note),
    reason: "Each backend generates and fuses its own kernels. The one for MPS is a prototype.",
    remedy: "Compare without compilation first.",
    example: python("model = torch.compile(model)", "model = build_model()"),
};

const NARROWING: &[&str] = &["half(", "float16", "fp16", "bf16", "autocast(", "gradscaler(", "halftensor"];

pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    if name.ends_with("autocast") {
        let switch =
            keyword(call, "enabled").filter(|it| reader.truth(it) == Truth::No && is_about_cuda(reader, it));
        switch.into_iter().for_each(|switch| reader.report(Hit::new(&BRANCH, switch)));
    }
    if reader.target == Target::Cpu && helper_function(name).is_some_and(|it| it.ends_with("autocast")) {
        reader.report(Hit::new(&AUTOCAST, call).note_if(is_disabled(call)));
    }
    for given in &call.arguments.keywords {
        given.arg.iter().for_each(|key| option(reader, key, &given.value));
    }
    match (name, method(call)) {
        ("torch.autocast" | "torch.amp.autocast" | "torch.amp.autocast_mode.autocast", _) => {
            amp(reader, call, "device_type", "autocast");
        }
        ("torch.GradScaler" | "torch.amp.GradScaler", _) => amp(reader, call, "device", "GradScaler"),
        ("", Some((_, "half" | "bfloat16"))) => reader.report(Hit::new(&HALF, from_method_name(call))),
        ("", _) if matches!(last_name(&call.func), Some("autocast" | "GradScaler")) => {
            reader.report(Hit::new(&MIXED, call))
        }
        _ => {}
    }
}

fn amp(reader: &mut Reader, call: &ExprCall, device_parameter: &str, helper: &str) {
    let device = call.arguments.find_argument(device_parameter, 0);
    let is_cuda =
        device.as_ref().map_or(helper == "GradScaler", |device| string(device.value()) == Some("cuda"));
    if !is_cuda || reader.device_name() == "cuda" {
        return reader.report(Hit::new(&MIXED, call));
    }
    let mut edits = vec![Edit::replace(&*call.func, format!("{HELPER}.{helper}"))];
    let arguments: Vec<TextRange> =
        call.arguments.iter_source_order().map(|argument| argument.range()).collect();
    let is_simple = match (device, arguments.as_slice()) {
        (None, _) => true,
        (Some(device), [only]) => {
            edits.push(Edit::replace(TextRange::new(only.start(), device.end()), ""));
            true
        }
        (Some(device), [first, second, ..]) if *first == device.range() && call.arguments.args.len() <= 1 => {
            let between = TextRange::new(first.start(), second.start());
            edits.push(Edit::replace(between, ""));
            !reader.text(between).contains(['#', ')'])
        }
        (Some(device), _) => {
            let kind = if helper == "autocast" { "gpu_kind" } else { "kind" };
            edits = vec![Edit::replace(device.value(), format!("{HELPER}.{kind}()"))];
            true
        }
    };
    let is_off = keyword(call, "enabled").is_some_and(is_off) || asks_for_float32(call);
    let hit = Hit::new(&AUTOCAST, call).note_if(is_off);
    let has_fix = is_simple && !stays_off(reader, &hit);
    reader.report(hit.fix(Safe, edits.into_iter().filter(|_| has_fix)));
}

/// For the forms that take no device, and so have `enabled` first.
pub fn is_disabled(call: &ExprCall) -> bool {
    keyword(call, "enabled").or(call.arguments.args.first()).is_some_and(is_off) || asks_for_float32(call)
}

fn asks_for_float32(call: &ExprCall) -> bool {
    matches!(keyword(call, "dtype").and_then(last_name), Some("float" | "float32"))
}

/// The helper leaves autocast off on the CPU, so there a fix would change nothing.
pub fn stays_off(reader: &Reader, hit: &Hit) -> bool {
    reader.target == Target::Cpu && hit.is(&AUTOCAST)
}

pub fn name(reader: &mut Reader, expr: &Expr, name: &str) {
    let rule = match name {
        "torch.float64" | "torch.double" | "torch.DoubleTensor" | "torch.complex128" | "torch.cdouble" => {
            &FLOAT64
        }
        "torch.float16" | "torch.half" | "torch.bfloat16" | "torch.HalfTensor" => &HALF,
        _ => return,
    };
    let slot = reader.slot(expr);
    let reaches_device = match slot {
        Slot::Examined | Slot::Listed => return,
        _ if matches!(slot.callee(), Some("finfo" | "promote_types")) => return,
        Slot::Argument(call, _) => {
            let callee = slot.callee().unwrap_or_default();
            let to_host =
                call.arguments.iter_source_order().any(|argument| string(argument.value()) == Some("cpu"));
            if to_host
                || method(call).is_some_and(|(receiver, _)| reader.value(receiver) == Value::HostTensor)
            {
                return;
            }
            let follows_input = callee.ends_with("_like") || callee.starts_with("new_");
            let converts =
                ["to", "type", "set_default_dtype", "set_default_tensor_type", "sum", "cumsum", "softmax"];
            is_placed(call) || follows_input || converts.contains(&callee)
        }
        _ => false,
    };
    reader.report(Hit::new(rule, expr).note_if(!reaches_device));
}

fn is_about_cuda(reader: &Reader, test: &Expr) -> bool {
    // On another GPU, a test against the CPU comes out as it does on CUDA.
    let is_against_cpu = |test: &Expr| reader.target == Target::Cpu && mentions(reader.text(test), &["cpu"]);
    let kept = || test.as_name_expr().and_then(|it| reader.sole_value(&it.id));
    mentions(reader.text(test), &["cuda", "gpu"])
        || is_against_cpu(test)
        || kept().is_some_and(|it| is_against_cpu(it) || reader.text(it).contains("cuda"))
}

/// `fp16=torch.cuda.is_available()`.
fn option(reader: &mut Reader, key: &str, value: &Expr) {
    if matches!(key, "fp16" | "bf16" | "half" | "amp" | "use_amp" | "use_fp16")
        && reader.truth(value) == Truth::No
        && is_about_cuda(reader, value)
    {
        reader.report(Hit::new(&BRANCH, value));
    }
}

pub fn choice(reader: &mut Reader, expr: &Expr, choice: &ExprIf, truth: Truth) {
    let narrows = [&choice.body, &choice.orelse].iter().any(|arm| {
        let text = reader.text(&***arm);
        mentions(text, NARROWING) || text.contains("16") && reader.slot(expr).label() == Some("precision")
    });
    if narrows && matches!(truth, Truth::Yes | Truth::No) && is_about_cuda(reader, &choice.test) {
        reader.report(Hit::new(&BRANCH, choice));
    }
}

pub fn branch(reader: &mut Reader, branch: &StmtIf) {
    let narrows = statements_in(branch).filter(|statement| value_of(statement).is_some()).any(|statement| {
        let text = reader.text(statement);
        let turns_on_tf32 = statement.as_assign_stmt().is_some_and(|it| {
            last_name(&it.targets[0]).is_some_and(|name| name.ends_with("tf32"))
                && boolean(&it.value) == Some(true)
        });
        turns_on_tf32
            || mentions(text, NARROWING) && !mentions(text, &["print(", "warn", "log", "\"-d", "'-d"])
    });
    if narrows
        && matches!(reader.truth(&branch.test), Truth::Yes | Truth::No)
        && is_about_cuda(reader, &branch.test)
    {
        reader.report(Hit::new(&BRANCH, &*branch.test));
    }
}
