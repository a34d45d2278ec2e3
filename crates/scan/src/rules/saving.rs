//! What a call of `torch.save` puts into its file.

use ruff_python_ast::{Expr, ExprCall};

use super::loading::MOST_FOLLOWED;
use super::outdated::{is_given_weights, is_named_like_a_model};
use crate::python::Reader;
use crate::python::outline::Saved;
use crate::python::syntax::{last_name, mentions};
use crate::python::value::Value;

#[rustfmt::skip]
const SIGNS_OF_A_DEVICE: &[&str] = &[
    "cuda", "device", "gpu", "state_dict", "model", "net", "encoder", "lightning", "accelerat", "torch.load",
];

pub fn call(reader: &mut Reader, call: &ExprCall) {
    let (contents, file) =
        (call.arguments.find_argument_value("obj", 0), call.arguments.find_argument_value("f", 1));
    let Some((contents, file)) = contents.zip(file).filter(|_| reader.outline.saves.len() < MOST_FOLLOWED)
    else {
        return;
    };
    // A function that is handed what it saves may be called with anything.
    let is_given = contents
        .as_name_expr()
        .zip(reader.function)
        .is_some_and(|(it, function)| function.parameters.includes(&it.id));
    let saved = Saved {
        holds_objects: holds_objects(reader, contents, 2),
        is_from_host: !is_given && !mentions(reader.code(), SIGNS_OF_A_DEVICE),
    };
    reader.outline.saves.push((reader.written_path(file), saved));
}

fn holds_objects(reader: &Reader, contents: &Expr, depth: usize) -> bool {
    let inside = |it: &Expr| depth > 0 && holds_objects(reader, it, depth - 1);
    match contents {
        _ if matches!(reader.value(contents), Value::Array64 | Value::NarrowArray) => true,
        Expr::Dict(entries) => entries.iter_values().any(inside),
        Expr::Tuple(parts) => parts.iter().any(inside),
        Expr::DictComp(entries) => reader.text(&*entries.value).starts_with("self.__dict__["),
        Expr::Call(call) => is_of_own_class(reader, call),
        _ if is_named_like_a_model(contents) && !is_given_weights(reader, contents) => true,
        Expr::Name(variable) => reader.values_of(&variable.id).into_iter().any(inside),
        _ => false,
    }
}

/// `Corpus(path)`, as opposed to `OrderedDict()` or `torch.Tensor()`.
fn is_of_own_class(reader: &Reader, call: &ExprCall) -> bool {
    last_name(&call.func).is_some_and(|name| {
        reader.code().contains(&format!("class {name}(")) || reader.code().contains(&format!("class {name}:"))
    })
}
