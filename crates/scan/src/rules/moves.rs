//! Marks the blocks that move data to the GPU, so that a test for CUDA can answer for the functions behind it.
//!
//! A line and its patched form must get the same mark. Otherwise a second patch would judge the tests differently.

use ruff_python_ast::{Expr, ExprCall, Stmt};
use ruff_text_size::{Ranged, TextRange};

use super::fallbacks::SKIPPED_MOVE;
use super::transfers;
use crate::hit::{Hit, When};
use crate::patch::{HELPER, helper_function};
use crate::python::Reader;
use crate::python::syntax::{
    after_each, device_kind, has_word, keyword, leading_text, mentions, method, names_options, root,
};

/// `name` is the resolved name of the function, or empty.
pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    let first = call.arguments.args.first();
    let is_gpu_type = |it: &Expr| mentions(reader.text(it), &["torch.cuda.", ".tensor_type("]);
    let moved = match method(call) {
        Some((moved, "cuda")) => Some(moved),
        Some((moved, "type")) if first.is_some_and(is_gpu_type) => Some(moved),
        Some((_, "cast")) if helper_function(name).is_some() => {
            first.filter(|_| call.arguments.args.last().is_some_and(is_gpu_type))
        }
        Some((_, "move" | "move_storage")) if helper_function(name).is_some() => first,
        Some((moved, "to")) => match call.arguments.find_argument_value("device", 0) {
            Some(device) if is_gpu(reader, device) => Some(moved),
            Some(device) if reader.function.is_some() && is_chosen_device(reader, device) => {
                return neutral_move(reader, call, moved);
            }
            _ => None,
        },
        _ if name.starts_with("torch.cuda.") => first.filter(|_| name.ends_with("Tensor")),
        _ if name.starts_with("torch.") => {
            keyword(call, "device").filter(|it| is_gpu(reader, it)).map(|_| first.unwrap_or(&call.func))
        }
        None if call.func.is_call_expr()
            && reader.text(&*call.func).contains(&format!("{HELPER}.tensor_type(")) =>
        {
            first
        }
        _ => None,
    };
    if let Some(moved) = moved {
        reader.block_mut().moves = true;
        note_mover(reader, call, moved);
    } else if reader.function.is_some_and(|it| it.body.len() <= 2)
        && first.is_some_and(|it| hands_back(reader, call, it))
    {
        reader.block_mut().hands_on = true;
    }
}

/// It counts only if the caller is left with the moved thing.
fn neutral_move(reader: &mut Reader, call: &ExprCall, moved: &Expr) {
    let is_given = root(moved).as_name_expr().is_some_and(|it| reader.has_parameter(&it.id));
    let is_in_place = match reader.statement {
        Some(Stmt::Expr(statement)) => statement.value.range() == call.range(),
        _ => moved.is_attribute_expr() && replaces(reader, call, moved),
    };
    let is_kept = note_mover(reader, call, moved) || is_given && is_in_place;
    // In an arm for CUDA it has a hit of its own, unless the other arm makes it too.
    if is_kept && !reader.current().is_gated {
        reader.block_mut().moves = true;
    }
}

/// Returns whether the function is one: it returns its parameter moved, or is named like `to_gpu`.
fn note_mover(reader: &mut Reader, call: &ExprCall, moved: &Expr) -> bool {
    let Some(function) = reader.function else { return false };
    let is_named = |name: &str| has_word(name, &["cuda", "gpu", "dev", "move"]);
    let is_handed_back = hands_back(reader, call, moved);
    if !is_handed_back && !is_named(&function.name) {
        return false;
    }
    // A nested function has no block, and counts for the one around it.
    let own = reader.outline.definition_around(call.start());
    if let Some(block) =
        own.filter(|it| it.at == function.name.start() || is_named(&it.name)).map(|it| it.block)
    {
        reader.outline.blocks[block as usize].is_mover = true;
    }
    true
}

/// CUDA by name or number, or what the patch puts there.
fn is_gpu(reader: &Reader, device: &Expr) -> bool {
    let device = reader.names.inside_device(device);
    let function = device.as_call_expr().and_then(|call| reader.names.qualified(&call.func));
    matches!(function.as_deref().and_then(helper_function), Some("pick" | "translate"))
        || leading_text(device).and_then(device_kind) == Some("cuda")
        || transfers::is_number(reader, device)
}

/// The run's device, and not that of another tensor.
fn is_chosen_device(reader: &Reader, device: &Expr) -> bool {
    let is_of_tensor = device.as_attribute_expr().is_some_and(|it| {
        let owner = reader.text(&*it.value);
        owner != "self" && !names_options(owner)
    });
    !is_of_tensor && mentions(reader.text(device), &["dev", "gpu", "cuda"])
}

/// `x = x.to(…)`.
fn replaces(reader: &Reader, call: &ExprCall, moved: &Expr) -> bool {
    reader.assignment_of(call).is_some_and(|it| reader.text(&it.targets[0]) == reader.text(moved))
}

/// The function returns what `call` makes of its parameter.
fn hands_back(reader: &Reader, call: &ExprCall, given: &Expr) -> bool {
    let Expr::Name(name) = given else { return false };
    let is_returned = || {
        after_each(reader.code_around(), &format!("return {}", name.id))
            .any(|rest| rest.is_empty() || rest.starts_with(['\n', '\r']))
    };
    let is_result =
        reader.statement.is_some_and(Stmt::is_return_stmt) && reader.parents.iter().all(|it| it.is_if_expr());
    reader.has_parameter(&name.id) && (is_result || replaces(reader, call, given) && is_returned())
}

/// Whether a test leads to a move in a function is known only once all files are read.
pub fn finish(reader: &mut Reader) {
    for at in 0..reader.outline.guards.len() {
        let block = reader.outline.guards[at].0;
        let hit = Hit::new(&SKIPPED_MOVE, TextRange::empty(reader.outline.blocks[block as usize].at));
        reader.report_in(block, hit.when(When::LeadsToMove));
    }
}
