//! A model that only DataParallel brings to the GPU.

use portproof_model::Target;
use portproof_model::scan::Impact::ChangesResults;
use ruff_python_ast::{Expr, ExprCall};
use ruff_text_size::Ranged;

use super::distributed::DATA_PARALLEL;
use crate::hit::{Hit, When};
use crate::patch::{HELPER, helper_function};
use crate::python::Reader;
use crate::python::facts::Fact;
use crate::python::syntax::{self, mentions};

pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    if reader.target != Target::Mps {
        return;
    }
    if moves_given_model(reader, call, name) {
        reader.note_fact(Fact::MovesGivenModel);
    } else if name.starts_with("torch.") && name.ends_with(".DataParallel") && is_never_moved(reader, call) {
        reader.note_fact(Fact::UnmovedModel);
        let hit =
            Hit::new(&DATA_PARALLEL, call).impact(ChangesResults).when(When::Beside(Fact::UnmovedModel));
        let hit = hit
            .detail("Nothing else moves this model.")
            .remedy("Move the model, and each batch, with `.to(device)`.");
        reader.report(
            hit.reason("DataParallel moves it to a single CUDA device, but on MPS leaves it on the CPU."),
        );
    }
}

fn moves_given_model(reader: &Reader, call: &ExprCall, name: &str) -> bool {
    let moved = match syntax::method(call) {
        _ if name.ends_with(".move") && helper_function(name).is_some() => call.arguments.args.first(),
        Some((model, "to" | "cuda")) => Some(model),
        _ => None,
    };
    moved
        .and_then(Expr::as_name_expr)
        .is_some_and(|it| reader.has_parameter(&it.id) && mentions(&it.id, &["model", "net"]))
}

/// The model is made and wrapped in one function, and only called from then on.
fn is_never_moved(reader: &Reader, wrapping: &ExprCall) -> bool {
    let wrapper = reader.assignment_of(wrapping).and_then(|it| it.targets[0].as_name_expr());
    let Some((wrapper, model)) = wrapper.zip(wrapping.arguments.args.first().and_then(Expr::as_name_expr))
    else {
        return false;
    };
    let code = reader.code_around();
    let is_moved = |name: &str| {
        code.contains(&format!("return {name}"))
            || syntax::after_each(code, name).any(|rest| {
                [".to(", ".cuda(", ".module.to(", ".module.cuda(", ".type("]
                    .iter()
                    .any(|it| rest.starts_with(it))
            })
            || code.contains(&format!("{HELPER}.move({name}"))
    };
    let mut sources =
        reader.values_of(&model.id).into_iter().filter(|it| it.range() != wrapping.range()).peekable();
    sources.peek().is_some()
        && sources.all(|it| {
            it.is_call_expr()
                && !mentions(reader.text(it), &["cuda", "device", "gpu", ".to(", "load", "args", "opt"])
        })
        && !is_moved(&wrapper.id)
        && !is_moved(&model.id)
        && !reader.current().is_conditional
        && !reader.code().contains("set_default_")
}
