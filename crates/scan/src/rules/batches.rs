//! What goes wrong between a data loader and the model.

use portproof_model::scan::FindingKind::DeviceCall;
use portproof_model::scan::Impact::Blocks;
use ruff_python_ast::ExprCall;

use super::precision::ARRAY64;
use super::{Impacts, Rule, python};
use crate::hit::{Hit, When};
use crate::python::Reader;
use crate::python::batches::{Field, WideParts};
use crate::python::facts::Fact;
use crate::python::syntax::{keyword, last_name};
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
    let first = call.arguments.args.first();
    let is_part = first.is_some_and(|it| matches!(reader.value(it), Value::Batch(Field::Position(..))));
    // Such as `model` or `netG`, but not `model_forward` or `set_input`, which may move it themselves.
    let is_model = |name: &str| {
        let lower = name.to_ascii_lowercase();
        lower.ends_with("model")
            || lower.ends_with("net")
            || lower == "network"
            || lower.starts_with("net") && name.len() <= 5
    };
    if is_part && name.is_empty() && last_name(&call.func).is_some_and(is_model) {
        reader.report(Hit::new(&UNMOVED, call).when(When::Beside(Fact::DataParallel)));
    }
}

pub fn sample(reader: &mut Reader, parts: WideParts) {
    for (field, place) in parts {
        reader.note_fact(Fact::WideSample(field));
        let hit = Hit::new(&ARRAY64, place).when(When::Beside(Fact::TrainerMovesBatches));
        let hit = hit.detail("A loader makes float64 of this, and the trainer moves all of each batch.");
        reader.report(hit.remedy("Hand out float32, as with `np.float32(x)`."));
    }
}
