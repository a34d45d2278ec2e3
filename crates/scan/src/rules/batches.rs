//! What goes wrong between a data loader and the model.

use portproof_model::scan::FindingKind::DeviceCall;
use portproof_model::scan::Impact::Blocks;
use ruff_python_ast::helpers::any_over_expr;
use ruff_python_ast::{Expr, ExprCall, Keyword, StmtFunctionDef};
use ruff_text_size::Ranged;

use super::float64::ARRAY64;
use super::{Impacts, Rule, python};
use crate::hit::{Hit, When};
use crate::python::Reader;
use crate::python::batches::{Field, WideParts};
use crate::python::branches::value_of;
use crate::python::facts::Fact;
use crate::python::syntax::{keyword, last_name, mentions, method};
use crate::python::value::Value;

pub const UNMOVED: Rule = Rule {
    code: "unmoved-batch",
    title: "Batch that only DataParallel moves",
    kind: DeviceCall,
    impacts: Impacts([Some(Blocks), None, None, None]),
    reason: "On MPS, DataParallel calls the model with its inputs where they are. A model on the GPU then fails, and one that only DataParallel moved stays on the CPU.",
    remedy: "Move the model and each batch yourself.",
    example: python(
        "model = nn.DataParallel(model)\nfor x, y in loader:\n    model(x)",
        "model = nn.DataParallel(model.to(device))\nfor x, y in loader:\n    model(x.to(device))",
    ),
};

pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    if keyword(call, "collate_fn").is_some_and(|it| !it.is_none_literal_expr()) {
        reader.note_fact(Fact::OwnCollation);
    }
    let callee = last_name(&call.func).unwrap_or_default();
    if callee == "TensorDataset" {
        let parts = &call.arguments.args;
        let wide = parts.iter().enumerate().filter(|(_, part)| reader.is_wide(part));
        let wide = wide.map(|(at, part)| (Field::Position(at, Some(parts.len())), part.range())).collect();
        sample(reader, wide);
    }
    let is_loader = |it: &Expr| mentions(reader.text(it), &["loader", "_dl"]);
    if callee == "prepare" && call.arguments.args.iter().any(is_loader) {
        reader.note_fact(Fact::TrainerMovesBatches);
    }
    let is_whole = |it: &Keyword| it.arg.is_none() && reader.value(&it.value) == Value::Batch(Field::Whole);
    let is_part = reader.has_loaded_batch
        && (call.arguments.args.first().is_some_and(|it| reader.value(it).is_loaded_part())
            || reader.is_batch_intact() && call.arguments.keywords.iter().any(is_whole));
    // Such as `model` or `netG`, but not `model_forward` or `set_input`, which may move it themselves.
    let is_model = |name: &str| {
        let lower = name.to_ascii_lowercase();
        lower.ends_with("model")
            || lower.ends_with("net")
            || lower == "network"
            || lower.starts_with("net") && name.len() <= 5
    };
    let is_wrapped = || reader.wrapped.iter().any(|(model, _)| *model == reader.text(&*call.func));
    let is_all = || {
        reader.has_loaded_batch
            && call.arguments.args.first().is_some_and(|it| reader.value(it) == Value::Batch(Field::Whole))
            && reader.is_batch_intact()
    };
    if name.is_empty() && (is_part && is_model(callee) || is_wrapped() && (is_part || is_all())) {
        reader.report(Hit::new(&UNMOVED, call).when(When::Beside(Fact::DataParallel)));
    }
}

pub fn definition(reader: &mut Reader, function: &StmtFunctionDef) {
    match function.name.as_str() {
        "transfer_batch_to_device" | "on_before_batch_transfer" => reader.note_fact(Fact::OwnCollation),
        "forward" if moves_input(reader, function) => reader.note_fact(Fact::MovesOwnInput),
        name if name.contains("collate")
            && mentions(reader.text(function), &[".cuda(", ".to(", ".move("]) =>
        {
            reader.note_fact(Fact::MovesOwnInput);
        }
        _ => {}
    }
}

/// A data set that builds on another and converts its samples. `function` is the `__getitem__` being read.
pub fn wrapper(reader: &mut Reader, function: &StmtFunctionDef) {
    let code = reader.text(function);
    let takes_samples = mentions(code, &["super().__getitem__", ").__getitem__(", "dataset[", "base["]);
    if takes_samples && mentions(code, &[".float()", "float32", "floattensor("]) {
        reader.note_fact(Fact::OwnCollation);
    }
}

fn moves_input(reader: &Reader, forward: &StmtFunctionDef) -> bool {
    let Some(input) = forward.parameters.iter().nth(1) else { return false };
    let is_move = |call: &ExprCall| match method(call) {
        Some((moved, name @ ("cuda" | "to"))) if reader.text(moved) == input.name().as_str() => {
            name == "cuda" || mentions(reader.text(&call.arguments), &["dev"])
        }
        // `to_cuda(inputs)`
        _ => {
            last_name(&call.func).is_some_and(|it| mentions(it, &["cuda", "device", "gpu", "move"]))
                && call.arguments.args.first().is_some_and(|it| reader.text(it) == input.name().as_str())
        }
    };
    forward
        .body
        .iter()
        .take(3)
        .filter_map(value_of)
        .any(|value| any_over_expr(value, |it: &Expr| it.as_call_expr().is_some_and(is_move)))
}

pub fn sample(reader: &mut Reader, parts: WideParts) {
    for (field, place) in parts {
        reader.note_fact(Fact::WideSample(field));
        let hit = Hit::new(&ARRAY64, place).when(When::Beside(Fact::TrainerMovesBatches));
        let hit = hit.detail("A loader makes float64 of this, and the trainer moves all of each batch.");
        reader.report(hit.remedy("Hand out float32, as with `np.float32(x)`."));
    }
}
