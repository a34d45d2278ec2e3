//! Float64 on its way to a device that has none.

use portproof_model::scan::FindingKind::Precision;
use portproof_model::scan::FixSafety::NeedsReview;
use portproof_model::scan::Impact::{Blocks, Note};
use ruff_python_ast::helpers::any_over_expr;
use ruff_python_ast::{Expr, ExprCall};

use super::edits::{from_method_name, wrap};
use super::loading::is_made_an_array;
use super::{Impacts, Rule, python};
use crate::hit::{Hit, When};
use crate::patch::helper_function;
use crate::python::Reader;
use crate::python::batches::Field;
use crate::python::facts::{Fact, Word};
use crate::python::names::is_common;
use crate::python::syntax::{has_unpacking, is_assigned, keyword, last_name, mentions, method, string};
use crate::python::value::Value;

/// Metal has no float64 at all. Of Intel's GPUs, only the Arc A-series lacks it.
const NEEDS_FLOAT64: Impacts = Impacts([Some(Blocks), None, Some(Note), None]);

pub const FLOAT64: Rule = Rule {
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

pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    let converted =
        call.arguments.args.last().filter(|_| matches!((name, method(call)), ("", Some((_, "to")))));
    let made = keyword(call, "dtype").filter(|_| name.starts_with("torch.") && is_placed(call));
    if let Some(dtype) = converted.or(made).filter(|dtype| reader.is_wide_type(dtype)) {
        let is_on_host = method(call)
            .is_some_and(|(it, _)| matches!(reader.value(it), Value::HostTensor | Value::FromArray));
        reader.report_if(!is_on_host, Hit::new(&FLOAT64, dtype));
    }
    if reader.outline.traits.imports_numpy {
        note_wide_arguments(reader, call, name);
    }
    match (name, method(call)) {
        ("torch.tensor" | "torch.as_tensor" | "torch.asarray", _) => made_on_device(reader, call),
        ("torchdiffeq.odeint" | "torchdiffeq.odeint_adjoint", _) => solver(reader, call),
        ("", Some((receiver, "double" | "cdouble"))) => {
            let is_on_host = reader.value(receiver).is_on_host();
            let hit = Hit::new(&FLOAT64, from_method_name(call));
            let may_move = || {
                reader.function.is_none()
                    || mentions(reader.code_around(), &["device", "cuda", "parameter", "buffer"])
            };
            let is_local = reader.assignment_of(call).is_some_and(|it| it.targets[0].is_name_expr());
            let stays =
                reader.value(receiver) == Value::Unplaced && is_local || works_on_host(reader, receiver);
            if stays && !may_move() {
                reader.report(hit.when(When::NoteUnless(Fact::DefaultDevice)));
            } else if !is_on_host {
                reader.report(hit.note_if(is_made_an_array(reader)));
            }
        }
        ("", Some((_, "register_buffer"))) => member(
            reader,
            call,
            call.arguments.find_argument_value("tensor", 1),
            "A buffer moves with its module.",
        ),
        ("torch.nn.Parameter" | "torch.nn.parameter.Parameter", _) if !is_narrowed_afterwards(reader) => {
            member(
                reader,
                call,
                call.arguments.find_argument_value("data", 0),
                "A parameter moves with its module.",
            )
        }
        ("torch.nn.Embedding.from_pretrained", _) if !is_narrowed_afterwards(reader) => member(
            reader,
            call,
            call.arguments.find_argument_value("embeddings", 0),
            "The table moves with its module.",
        ),
        ("", Some((receiver, "cuda"))) => transfer(reader, call, receiver),
        ("", Some((receiver, "to"))) if moves_only(reader, call) => transfer(reader, call, receiver),
        _ if helper_function(name) == Some("move") => {
            call.arguments.args.first().into_iter().for_each(|moved| transfer(reader, call, moved));
        }
        _ => {}
    }
}

fn parameter_word(function: &str, parameter: &str) -> Word {
    Word::of(&format!("{function}({parameter})"))
}

/// A variable that is passed by position is taken to keep its name.
fn note_wide_arguments(reader: &mut Reader, call: &ExprCall, name: &str) {
    let Some(callee) =
        last_name(&call.func).filter(|_| !name.starts_with("numpy.") && !name.starts_with("torch."))
    else {
        return;
    };
    let by_position = call.arguments.args.iter().map(|it| (last_name(it), it));
    for (parameter, value) in
        by_position.chain(call.arguments.keywords.iter().map(|it| (it.arg.as_deref(), &it.value)))
    {
        if let Some(parameter) =
            parameter.filter(|_| value.is_name_expr() && reader.value(value) == Value::Array64)
        {
            reader.note_fact(Fact::WideArgument(parameter_word(callee, parameter)));
        }
    }
}

/// A hit for an array that comes from a caller or from another file's function, in case that is float64.
fn if_handed_wide(reader: &Reader, array: &Expr, hit: Hit) -> Option<Hit> {
    if let Some(call) = array.as_call_expr() {
        let maker = reader.names.qualified(&call.func).filter(|it| !is_common(it))?;
        let name = maker.rsplit('.').next()?;
        let hit = hit.detail(format!("`{name}` returns a float64 array."));
        return Some(hit.when(When::Beside(Fact::WideResult(Word::of(name)))));
    }
    let (name, function) = (&array.as_name_expr()?.id, reader.function?);
    if !function.parameters.includes(name) {
        return if_handed_wide(reader, reader.sole_value(name).filter(|it| it.is_call_expr())?, hit);
    }
    let hit = hit.when(When::Beside(Fact::WideArgument(parameter_word(&function.name, name))));
    let is_replaced = function.body.iter().any(|it| is_assigned(reader.text(it), name));
    (!is_replaced).then(|| hit.detail(format!("A caller passes a float64 array as `{name}`.")))
}

/// The same for `torch.from_numpy(array)` or `torch.tensor(array)`, which keep its type.
fn report_if_handed_wide(reader: &mut Reader, tensor: &Expr, hit: Hit) {
    let keeps_type = |call: &&ExprCall| {
        call.arguments.len() == 1
            && ["torch.from_numpy", "torch.tensor"].iter().any(|name| reader.names.is(&call.func, name))
    };
    let array = tensor.as_call_expr().filter(keeps_type).and_then(|it| it.arguments.args.first());
    if let Some(hit) = array.and_then(|it| if_handed_wide(reader, it, hit)) {
        reader.report(hit);
    }
}

/// The function reads its tensors with `.numpy()` and never fetches one, or it is a constructor's step that ends in float32.
fn works_on_host(reader: &Reader, tensor: &Expr) -> bool {
    let (Some(function), Some(statement)) = (reader.function, reader.statement) else { return false };
    let code = reader.text(function);
    let is_given = |it: &Expr| {
        it.as_name_expr().is_some_and(|it| it.id != "self" && function.parameters.includes(&it.id))
    };
    code.contains(".numpy()")
        && !mentions(code, &["cpu", ".to(", "model", "net"])
        && !function.parameters.includes("self")
        || &function.name == "__init__"
            && reader.text(statement).ends_with(".float()")
            && !any_over_expr(tensor, is_given)
}

/// torchdiffeq's adaptive solvers, the default among them, keep their times in float64 on the input's device.
fn solver(reader: &mut Reader, call: &ExprCall) {
    let chosen = keyword(call, "method");
    let has_fixed_steps = chosen.and_then(string).is_some_and(|it| {
        matches!(it, "euler" | "midpoint" | "heun2" | "heun3" | "rk4") || it.contains("_adams")
    });
    if !has_fixed_steps && !keyword(call, "options").is_some_and(|it| reader.text(it).contains("dtype")) {
        let is_open = chosen.is_some_and(|it| !it.is_string_literal_expr()) || has_unpacking(call);
        let hit = Hit::new(&FLOAT64, &*call.func)
            .note_if(is_open)
            .detail("The adaptive solvers keep their times in float64.");
        reader.report(hit.remedy("Pass `options={\"dtype\": torch.float32}`, on both machines."));
    }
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
    report_if_handed_wide(reader, receiver, hit.clone());
    match reader.value(receiver) {
        Value::Tensor64 => reader.report(hit),
        // What TensorFlow hands out is float32 as a rule.
        Value::FromArray
            if is_narrowed_afterwards(reader) && !reader.text(receiver).contains("._numpy()") =>
        {
            reader.report(hit.detail("The conversion that follows suggests float64, and comes too late."));
        }
        Value::Batch(field) if is_narrowed_afterwards(reader) || is_made_a_mask(reader) => {
            reader.report(hit.when(When::NoteUnless(Fact::WideSample(field))).detail(too_late));
        }
        // One line moves all that a batch holds, masks and scores too.
        Value::Batch(Field::Each) if !picks_parts(reader) => reader.report(
            hit.when(When::NoteUnless(Fact::WideSample(Field::Each)))
                .detail("The types of the batch's parts are not known."),
        ),
        Value::Batch(field) => {
            reader.report(hit.when(When::Beside(Fact::WideSample(field))).note_if(field == Field::Each))
        }
        Value::Unknown | Value::Unplaced
            if is_narrowed_afterwards(reader) && may_be_wide(reader.text(receiver)) =>
        {
            reader.report(hit.impact(Note).detail(too_late));
        }
        Value::FromArray => reader.report(hit.impact(Note).detail("The array's type is not known.")),
        _ => {}
    }
}

/// A loop over the parts of a batch may leave some out, or give float64 a treatment of its own.
fn picks_parts(reader: &Reader) -> bool {
    let signs = ["float64", "double", ".pop(", " not in ", "k != ", "key != ", "if k in ", "if key in "];
    mentions(reader.code_around(), &signs)
}

/// Torch's own constructors make float32, and what was narrowed needs it no more.
fn may_be_wide(code: &str) -> bool {
    let takes_data = mentions(code, &["tensor(", "numpy", "stack(", "cat(", "load("])
        && !["torch.Tensor(", "torch.FloatTensor(", "torch.cuda.FloatTensor("]
            .iter()
            .any(|it| code.starts_with(it));
    let is_patched = [".narrow(", ".default_tensor(", ".tensor_type("].iter().any(|call| code.contains(call));
    !is_patched && (!code.starts_with("torch.") || takes_data)
}

fn is_narrowed_afterwards(reader: &Reader) -> bool {
    let mut chain = reader
        .parents
        .iter()
        .rev()
        .take_while(|parent| parent.is_attribute_expr() || parent.is_subscript_expr());
    chain.any(|parent| last_name(parent) == Some("float"))
}

fn is_made_a_mask(reader: &Reader) -> bool {
    let statement = reader.statement.filter(|it| it.is_assign_stmt()).map(|it| reader.text(it));
    let is_in_chain = matches!(reader.parents.last(), Some(Expr::Attribute(_)));
    is_in_chain && statement.is_some_and(|it| it.ends_with(".to(torch.bool)") || it.ends_with(".bool()"))
}

pub fn is_placed(call: &ExprCall) -> bool {
    keyword(call, "device").is_some_and(|device| string(device) != Some("cpu"))
}

fn made_on_device(reader: &mut Reader, call: &ExprCall) {
    let array = call.arguments.args.first().filter(|_| is_placed(call) && keyword(call, "dtype").is_none());
    let handed = array.and_then(|it| if_handed_wide(reader, it, Hit::new(&ARRAY64, call)));
    handed.into_iter().for_each(|hit| reader.report(hit));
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

fn member(reader: &mut Reader, call: &ExprCall, tensor: Option<&Expr>, detail: &str) {
    let Some(tensor) = tensor else { return };
    let hit = Hit::new(&ARRAY64, call).detail(detail);
    match reader.value(tensor) {
        Value::Tensor64 => reader.report(hit),
        _ => report_if_handed_wide(reader, tensor, hit),
    }
}
