//! Operators that MPS lacks, in every release of torch or in older ones. They are listed in `assets/scan/operators.toml`.

use portproof_model::Target;
use portproof_model::scan::FindingKind::DeviceCall;
use portproof_model::scan::Impact::Blocks;
use ruff_python_ast::{Expr, ExprCall};
use ruff_text_size::Ranged;

use super::edits::from_method_name;
use super::loading::is_made_an_array;
use super::{Impacts, Rule, api, python};
use crate::coverage::{self, Operator};
use crate::hit::{Hit, When};
use crate::python::Reader;
use crate::python::facts::Fact;
use crate::python::syntax::{elements, has_word, integer, is_off, keyword, last_name, method};

pub const MISSING: Rule = Rule {
    code: "missing-operator",
    title: "Operator that MPS lacks",
    kind: DeviceCall,
    impacts: Impacts([Some(Blocks), None, None, None]),
    reason: "Without a kernel, the call raises an error on the device.",
    remedy: "Do this step on the CPU, or start Python with `PYTORCH_ENABLE_MPS_FALLBACK=1` and record with `--fallback`.",
    example: python("label = torch.mode(votes).values", "label = torch.mode(votes.cpu()).values"),
};

pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    if name == "torch.nn.attention.flex_attention.flex_attention" {
        return flex_attention(reader, call);
    }
    if reader.target != Target::Mps {
        return;
    }
    let (row, input, place) = match method(call) {
        _ if name.starts_with("torch.") => {
            (coverage::operator(name), call.arguments.args.first(), call.func.range())
        }
        Some((tensor, name)) if reader.outline.traits.uses_torch && has_dimension(call) => {
            (coverage::method(name), Some(tensor), from_method_name(call))
        }
        _ => return,
    };
    let Some(row) = row.filter(|row| runs_operator(reader, call, row)) else { return };
    if input.is_some_and(|it| reader.value(it).is_on_host())
        || reader.is_making_sample()
        || is_made_an_array(reader)
    {
        return;
    }
    let callee = last_name(&call.func).unwrap_or_default();
    let subject = match (&row.keyword, row.gradient) {
        (Some(keyword), _) => format!("`{callee}` with `{keyword}`"),
        (None, true) => format!("the gradient of `{callee}`"),
        (None, false) => format!("`{callee}`"),
    };
    // Such as one activation among many that a setting chooses from.
    let is_a_choice = callee.starts_with(char::is_uppercase)
        && (reader.current().is_conditional || reader.parents.iter().any(|it| it.is_dict_expr()));
    let hit = Hit::new(&MISSING, place).note_if(is_a_choice || row.gradient && !is_in_model(reader, call));
    let hit = match row.since() {
        Some(since @ (major, minor)) => hit
            .when(When::NeedsRelease { since, for_training: row.gradient })
            .detail(format!("MPS has {subject} only since torch {major}.{minor}."))
            .remedy(format!("Use torch {major}.{minor} or newer.")),
        None if row.refused.is_some() => hit
            .detail(format!("MPS refuses {subject}."))
            .reason("The CPU fallback does not help.")
            .remedy("Keep this layer on the CPU."),
        None => {
            let hit = hit.when(When::NoFallback).detail(format!("MPS lacks {subject}."));
            row.instead.iter().fold(hit, |hit, instead| hit.remedy(format!("{instead} {}", otherwise())))
        }
    };
    reader.report(hit);
}

/// Its `_validate_device` refuses inputs with a gradient on MPS and the CPU.
fn flex_attention(reader: &mut Reader, call: &ExprCall) {
    let hit = Hit::new(&api::OTHER, &*call.func).when(When::NoteUnless(Fact::Trains));
    let hit = hit.reason("FlexAttention has no backward pass on this device.");
    let hit = hit.remedy("For training, use `scaled_dot_product_attention` with a mask.");
    let is_a_choice = reader.current().is_conditional;
    reader.report_if(reader.target != Target::Xpu, hit.note_if(is_a_choice || !needs_gradient(reader)));
}

fn needs_gradient(reader: &Reader) -> bool {
    !["no_grad", "inference_mode"].iter().any(|it| reader.code_around().contains(it))
}

fn otherwise() -> String {
    MISSING.remedy.replacen("Do", "Or do", 1)
}

/// Torch reads the variable as it is imported.
pub fn string(reader: &mut Reader, text: &str) {
    reader.outline.traits.allows_fallback |=
        text == "PYTORCH_ENABLE_MPS_FALLBACK" && !reader.outline.traits.uses_torch;
}

/// Unlike the `mode` of a distribution or a data frame.
fn has_dimension(call: &ExprCall) -> bool {
    keyword(call, "dim").is_some() || call.arguments.args.first().and_then(integer).is_some()
}

fn runs_operator(reader: &Reader, call: &ExprCall, row: &Operator) -> bool {
    let is_one = |size: &Expr| integer(size) == Some(1);
    let size = keyword(call, "output_size").or(call.arguments.args.last());
    let is_plain_mean = row.operator.as_deref() == Some("_adaptive_avg_pool3d")
        && size.is_some_and(|it| is_one(it) || elements(it).is_some_and(|sizes| sizes.iter().all(is_one)));
    !is_plain_mean
        && row.keyword.as_ref().is_none_or(|name| keyword(call, name).is_some_and(|it| !is_off(it)))
        && (!row.gradient || needs_gradient(reader))
}

/// Helpers and augmentations mostly work on data, which has no gradient.
fn is_in_model(reader: &Reader, call: &ExprCall) -> bool {
    let mut classes = reader.outline.outermost().filter(|it| it.at <= call.start() && call.end() <= it.end);
    reader.has_method("forward") && classes.all(|it| !has_word(&it.name, &["aug"]))
}
