//! A device that is put into a variable which nothing reads.

use ruff_python_ast::helpers::any_over_expr;
use ruff_python_ast::{Expr, Stmt};
use ruff_text_size::Ranged;

use crate::hit::{Hit, When};
use crate::python::Reader;
use crate::python::facts::Word;
use crate::python::slot::Slot;
use crate::python::syntax::{after_each, last_name, mentions};

pub const NEVER_READ: &str = "Nothing reads this variable.";

/// What reads variables without naming them.
const READS_ALL: &[&str] = &[
    "locals()",
    "globals()",
    "vars()",
    "exec(",
    " eval(",
    "(eval(",
    "store_attr(",
    "hyperparameters(",
    "frame",
    "getargvalues",
];

/// `hit` stands in the statement being read.
pub fn weigh(reader: &Reader, hit: Hit) -> Hit {
    if is_only_printed(reader) {
        return hit.note_if(true).detail("It is only printed here.");
    }
    let (name, scope) = match reader.statement {
        Some(Stmt::FunctionDef(function)) if function.decorator_list.is_empty() => {
            let mut parameters = function.parameters.iter_non_variadic_params();
            let Some(parameter) = parameters.find(|it| it.range.contains_range(hit.range)) else {
                return hit;
            };
            let body = reader.code().get(function.parameters.end().to_usize()..function.end().to_usize());
            (parameter.name().as_str(), body.unwrap_or_default())
        }
        Some(Stmt::Assign(assign)) if only_names_device(&assign.value) => match &assign.targets[..] {
            [Expr::Name(name)]
                if reader.is_in_function_or_module()
                    && reader.function.is_none_or(|it| it.decorator_list.is_empty()) =>
            {
                (name.id.as_str(), reader.code_around())
            }
            _ => return hit,
        },
        _ => return hit,
    };
    if is_read(scope, name) || mentions(scope, READS_ALL) {
        hit
    } else if reader.function.is_none() && reader.statement.is_some_and(Stmt::is_assign_stmt) {
        hit.when(When::OthersRead(Word::of(name)))
    } else {
        hit.note_if(true).detail(NEVER_READ)
    }
}

fn is_only_printed(reader: &Reader) -> bool {
    match reader.parents[..] {
        [Expr::Call(call), ref inside @ ..] => {
            Slot::Argument(call, None).is_prose() && inside.iter().all(|it| it.is_f_string_expr())
        }
        _ => false,
    }
}

fn only_names_device(value: &Expr) -> bool {
    !any_over_expr(value, |it: &Expr| {
        it.is_dict_expr()
            || it.is_list_expr()
            || it.as_call_expr().is_some_and(|call| {
                !matches!(last_name(&call.func), Some("device" | "is_available" | "format"))
            })
    })
}

/// Comments and strings count too, which errs on the side of the alarm.
fn is_read(code: &str, name: &str) -> bool {
    after_each(code, name).any(|rest| {
        let (before, after) = (&code[..code.len() - rest.len() - name.len()], rest.trim_start());
        !before.ends_with('.') && (!after.starts_with('=') || after.starts_with("=="))
    })
}
