//! Whether a file that is loaded was written by the same function, and so holds no tensors from another device.

use ruff_python_ast::comparable::ComparableExpr;
use ruff_python_ast::helpers::{any_over_body, any_over_expr};
use ruff_python_ast::{Expr, ExprCall, Stmt};
use ruff_text_size::Ranged;

use crate::python::Reader;
use crate::python::branches::value_of;
use crate::python::syntax::{last_name, mentions};

/// A statement above it in the same body has written it, by itself or in a loop.
pub fn loads_own_file(reader: &Reader, call: &ExprCall) -> bool {
    let Some(written) = call.arguments.args.first() else { return false };
    if is_written_in_same_loop(reader, written) {
        return true;
    }
    let mut path = written;
    for statement in reader.earlier.iter().rev() {
        let stores =
            |it: &Expr| is_stored(it) && [written, path].iter().any(|name| is_same(reader, it, name));
        if any_over_body(std::slice::from_ref(statement), stores) {
            // The lines above know the path by what it was made of.
            match statement.as_assign_stmt().filter(|_| std::ptr::eq(path, written)) {
                Some(assign) => path = &assign.value,
                None => return false,
            }
        } else if saves(reader, statement, path, false) {
            return true;
        }
    }
    false
}

/// A loop goes back to its best epoch: it loads `path_of(best)`, and saves to `path_of(epoch)`.
fn is_written_in_same_loop(reader: &Reader, path: &Expr) -> bool {
    let latest = reader
        .earlier
        .iter()
        .rev()
        .filter_map(Stmt::as_assign_stmt)
        .find(|it| is_same(reader, &it.targets[0], path));
    let Some(maker) = latest.map_or(path, |it| &it.value).as_call_expr().filter(|it| it.func.is_name_expr())
    else {
        return false;
    };
    let saves_there = |it: &Expr| {
        let save = it.as_call_expr().filter(|call| reader.names.is(&call.func, "torch.save"));
        let file = save.and_then(|call| call.arguments.args.get(1)?.as_call_expr());
        file.is_some_and(|it| is_same(reader, &it.func, &maker.func))
    };
    let mut loops = reader.function.map_or(reader.module, |it| &it.body).iter().filter_map(Stmt::as_for_stmt);
    mentions(reader.text(maker), &["best"])
        && loops.any(|it| it.range.contains_range(path.range()) && any_over_body(&it.body, saves_there))
}

/// With a setting in front of the save, the loop may be one that only evaluates.
fn saves(reader: &Reader, statement: &Stmt, path: &Expr, is_in_loop: bool) -> bool {
    let in_body = |body: &[Stmt]| body.iter().any(|it| saves(reader, it, path, true));
    let is_open = |test: &Expr| !mentions(reader.text(test), &["args.", "opt.", "cfg.", "config."]);
    match statement {
        Stmt::For(repeat) => in_body(&repeat.body),
        Stmt::While(repeat) => in_body(&repeat.body),
        Stmt::With(inside) if is_in_loop => in_body(&inside.body),
        Stmt::Try(attempt) if is_in_loop => in_body(&attempt.body),
        Stmt::If(branch) if is_in_loop && is_open(&branch.test) => {
            let mut others = branch.elif_else_clauses.iter();
            in_body(&branch.body)
                || others.any(|it| it.test.as_ref().is_none_or(is_open) && in_body(&it.body))
        }
        Stmt::Expr(_) => value_of(statement)
            .and_then(Expr::as_call_expr)
            .is_some_and(|it| writes(reader, it, path, is_in_loop)),
        _ => false,
    }
}

/// `torch.save(state, path)`, or `early_stopping(loss, model, folder)` with a folder that the path is made of.
fn writes(reader: &Reader, call: &ExprCall, path: &Expr, is_in_loop: bool) -> bool {
    let Some(last) = call.arguments.args.last() else { return false };
    if reader.names.is(&call.func, "torch.save") {
        return is_same(reader, last, path) || is_in_loop && fills_same_blanks(reader, last, path);
    }
    last_name(&call.func).is_some_and(|it| mentions(it, &["early_stopping", "earlystopping"]))
        && last_name(last).is_some_and(|it| mentions(it, &["path", "dir"]))
        && any_over_expr(path, |part: &Expr| is_same(reader, part, last))
}

/// A loop saves each epoch as `f"{out}/epoch_{n}.pt"`, and the best is then loaded by the same start and end.
fn fills_same_blanks(reader: &Reader, one: &Expr, other: &Expr) -> bool {
    let start = |path: &Expr| reader.text(path).split(['+', ',', '%', '}']).next().unwrap_or_default().trim();
    let pattern = reader.written_path(one);
    pattern.contains("epoch")
        && pattern == reader.written_path(other)
        && start(one) == start(other)
        && mentions(reader.text(other), &["best"])
}

fn is_stored(expr: &Expr) -> bool {
    expr.as_name_expr().is_some_and(|it| it.ctx.is_store())
        || expr.as_attribute_expr().is_some_and(|it| it.ctx.is_store())
}

fn is_same(reader: &Reader, one: &Expr, other: &Expr) -> bool {
    reader.text(one) == reader.text(other) || ComparableExpr::from(one) == ComparableExpr::from(other)
}
