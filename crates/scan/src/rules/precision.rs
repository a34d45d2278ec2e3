//! What decides how many digits a computation keeps.

use portproof_model::scan::FindingKind::Precision;
use portproof_model::scan::FixSafety::{NeedsReview, Safe};
use portproof_model::scan::Impact::{Blocks, ChangesResults, Note};
use ruff_python_ast::{Expr, ExprCall, ExprIf, StmtIf};
use ruff_text_size::{Ranged, TextRange};

use super::edits::{from_method_name, wrap};
use super::{Impacts, Rule, python};
use crate::hit::{Edit, Hit, When};
use crate::patch::{HELPER, helper_function};
use crate::python::Reader;
use crate::python::batches::Field;
use crate::python::branches::value_of;
use crate::python::facts::Fact;
use crate::python::slot::Slot;
use crate::python::syntax::{is_off, keyword, last_name, mentions, method, string};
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
    reason: "Each backend has its own list of the operators that autocast narrows.",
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

/// Metal has no float64 at all. Of Intel's GPUs, only the Arc A-series lacks it.
const NEEDS_FLOAT64: Impacts = Impacts([Some(Blocks), None, Some(Note), None]);

const FLOAT64: Rule = Rule {
    code: "float64",
    title: "Float64 tensor",
    kind: Precision,
    impacts: NEEDS_FLOAT64,
    reason: "MPS and Intel's Arc A-series cannot hold float64.",
    remedy: "Do this step on the CPU, or in float32 if a check shows that it is enough.",
    example: python("total = losses.double().sum()", "total = losses.cpu().double().sum()"),
};

pub const ARRAY64: Rule = Rule {
    code: "float64-transfer",
    title: "Float64 moved to the device",
    kind: Precision,
    impacts: NEEDS_FLOAT64,
    reason: "NumPy works in float64 unless told otherwise, and such a tensor cannot be moved to MPS or an Arc A-series GPU.",
    remedy: "Convert to float32 before the transfer, not after it.",
    example: python(
        "z = torch.from_numpy(np.random.randn(8)).to(device)",
        "z = torch.from_numpy(np.random.randn(8)).float().to(device)",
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

const NARROWING: &[&str] =
    &["half(", "float16", "fp16", "bf16", "autocast(", "gradscaler(", "tf32 = true", "halftensor"];

pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    if name.ends_with("autocast") {
        let switch =
            keyword(call, "enabled").filter(|it| reader.truth(it) == Truth::No && is_about_cuda(reader, it));
        switch.into_iter().for_each(|switch| reader.report(Hit::new(&BRANCH, switch)));
    }
    match (name, method(call)) {
        ("torch.autocast" | "torch.amp.autocast" | "torch.amp.autocast_mode.autocast", _) => {
            amp(reader, call, "device_type", "autocast");
        }
        ("torch.GradScaler" | "torch.amp.GradScaler", _) => amp(reader, call, "device", "GradScaler"),
        ("torch.tensor" | "torch.as_tensor", _) => made_on_device(reader, call),
        ("", Some((_, "half" | "bfloat16"))) => reader.report(Hit::new(&HALF, from_method_name(call))),
        ("", Some((receiver, "double"))) => {
            let is_on_host =
                matches!(reader.value(receiver), Value::HostTensor | Value::Tensor64 | Value::FromArray);
            if !is_on_host {
                reader.report(Hit::new(&FLOAT64, from_method_name(call)));
            }
        }
        ("", _) if last_name(&call.func) == Some("autocast") => reader.report(Hit::new(&MIXED, call)),
        ("", Some((_, "register_buffer"))) => buffer(reader, call),
        ("", Some((receiver, "cuda"))) => transfer(reader, call, receiver),
        ("", Some((receiver, "to"))) if moves_only(reader, call) => transfer(reader, call, receiver),
        _ if helper_function(name) == Some("move") => {
            call.arguments.args.first().into_iter().for_each(|moved| transfer(reader, call, moved));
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
            edits = vec![Edit::replace(device.value(), format!("{HELPER}.kind()"))];
            true
        }
    };
    let is_off = keyword(call, "enabled").is_some_and(is_off);
    reader
        .report(Hit::new(&AUTOCAST, call).note_if(is_off).fix(Safe, edits.into_iter().filter(|_| is_simple)));
}

/// A `.to(…)` that names a device other than the CPU, and no dtype.
fn moves_only(reader: &Reader, call: &ExprCall) -> bool {
    let device = call.arguments.find_argument_value("device", 0);
    call.arguments.find_argument_value("dtype", 1).is_none()
        && device.is_some_and(|device| mentions(reader.text(device), &["dev", "cuda", "mps", "gpu", "rank"]))
}

fn transfer(reader: &mut Reader, call: &ExprCall, receiver: &Expr) {
    let hit = Hit::new(&ARRAY64, call).fix(NeedsReview, wrap(receiver, "narrow"));
    let too_late = "If this is float64, the conversion that follows comes too late.";
    match reader.value(receiver) {
        Value::Tensor64 => reader.report(hit),
        Value::FromArray if is_narrowed_afterwards(reader) => {
            reader.report(hit.detail("The conversion that follows suggests float64, and comes too late."));
        }
        Value::Batch(field) if is_narrowed_afterwards(reader) => {
            reader.report(hit.when(When::NoteUnless(Fact::WideSample(field))).detail(too_late));
        }
        Value::Batch(field) if !sorts_by_type(reader, field) => {
            reader.report(hit.when(When::Beside(Fact::WideSample(field))));
        }
        Value::Unknown if is_narrowed_afterwards(reader) && may_be_wide(reader.text(receiver)) => {
            reader.report(hit.impact(Note).detail(too_late));
        }
        Value::FromArray => {
            reader.report(Hit::new(&ARRAY64, call).impact(Note).detail("The array's type is not known."))
        }
        _ => {}
    }
}

/// A loop over the parts of a batch may give float64 a treatment of its own.
fn sorts_by_type(reader: &Reader, field: Field) -> bool {
    field == Field::Each
        && reader.function.is_some_and(|it| mentions(reader.text(it), &["float64", "double"]))
}

/// Torch's own constructors make float32, and what was narrowed needs it no more.
fn may_be_wide(code: &str) -> bool {
    let takes_data = mentions(code, &["tensor(", "numpy", "stack(", "cat(", "load("])
        && !code.starts_with("torch.Tensor(");
    !code.contains(".narrow(") && (!code.starts_with("torch.") || takes_data)
}

fn is_narrowed_afterwards(reader: &Reader) -> bool {
    let mut chain = reader
        .parents
        .iter()
        .rev()
        .take_while(|parent| parent.is_attribute_expr() || parent.is_subscript_expr());
    chain.any(|parent| last_name(parent) == Some("float"))
}

fn is_placed(call: &ExprCall) -> bool {
    keyword(call, "device").is_some_and(|device| string(device) != Some("cpu"))
}

fn made_on_device(reader: &mut Reader, call: &ExprCall) {
    let is_wide = call.arguments.args.first().is_some_and(|data| reader.value(data) == Value::Array64);
    if is_wide && keyword(call, "dtype").is_none() && (is_placed(call) || reader.parents.is_empty()) {
        reader.report(match is_placed(call) {
            true => Hit::new(&ARRAY64, call),
            false => {
                Hit::new(&FLOAT64, call).impact(Note).detail("It is made on the CPU, and must stay there.")
            }
        });
    }
}

/// A buffer moves to the device with its module.
fn buffer(reader: &mut Reader, call: &ExprCall) {
    if call
        .arguments
        .find_argument_value("tensor", 1)
        .is_some_and(|tensor| reader.value(tensor) == Value::Tensor64)
    {
        reader.report(Hit::new(&ARRAY64, call).detail("A buffer moves with its module."));
    }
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
    mentions(reader.text(test), &["cuda", "gpu"])
}

pub fn choice(reader: &mut Reader, choice: &ExprIf, truth: Truth) {
    let narrows = [&choice.body, &choice.orelse].iter().any(|arm| mentions(reader.text(&***arm), NARROWING));
    if narrows && matches!(truth, Truth::Yes | Truth::No) && is_about_cuda(reader, &choice.test) {
        reader.report(Hit::new(&BRANCH, choice));
    }
}

pub fn branch(reader: &mut Reader, branch: &StmtIf) {
    let narrows = branch.body.iter().filter(|statement| value_of(statement).is_some()).any(|statement| {
        let text = reader.text(statement);
        mentions(text, NARROWING) && !mentions(text, &["print(", "warn", "log", "\"-d", "'-d"])
    });
    if narrows && is_about_cuda(reader, &branch.test) {
        reader.report(Hit::new(&BRANCH, &*branch.test));
    }
}
