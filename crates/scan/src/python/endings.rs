//! How a run of statements ends: in an error, in a return, or with nothing but a message.

use ruff_python_ast::{Expr, Stmt};

use super::Reader;
use super::branches::value_of;
use super::syntax::{has_word, is_off, last_name, mentions, method};

impl Reader<'_> {
    pub(super) fn aborts(&self, body: &[Stmt]) -> bool {
        match body.last() {
            Some(Stmt::Raise(_)) => true,
            Some(Stmt::If(branch)) => {
                let clauses = &branch.elif_else_clauses;
                clauses.last().is_some_and(|last| last.test.is_none())
                    && self.aborts(&branch.body)
                    && clauses.iter().all(|clause| self.aborts(&clause.body))
            }
            Some(Stmt::Assert(assert)) => is_off(&assert.test),
            Some(Stmt::Expr(expr)) => expr.value.as_call_expr().is_some_and(|call| {
                matches!(self.text(&*call.func), "sys.exit" | "exit" | "quit" | "os._exit" | "parser.error")
                    || call.func.as_name_expr().is_some_and(|it| self.raisers.contains(it.id.as_str()))
            }),
            Some(Stmt::Return(_)) => {
                body.len() <= 2 && self.function.is_some_and(|function| &function.name == "main")
            }
            _ => false,
        }
    }

    /// What is left of a function ends in an error, or leaves its caller without the model that it was to make.
    pub(super) fn comes_to_nothing(&self, rest: &[Stmt]) -> bool {
        let rest = &rest[rest.iter().take_while(|it| self.only_words(it)).count()..];
        let makes_model = self.function.is_some_and(|it| {
            has_word(&it.name, &["build", "create", "make"]) && mentions(&it.name, &["model", "net"])
        });
        self.aborts(rest.get(..1).unwrap_or_default())
            || makes_model
                && matches!(rest, [last @ Stmt::Return(_)] if value_of(last).is_some_and(Expr::is_none_literal_expr))
    }

    /// It gives a message, or puts one together.
    pub(super) fn only_words(&self, statement: &Stmt) -> bool {
        self.is_message(statement)
            || statement.is_assign_stmt()
                && value_of(statement).is_some_and(|it| it.is_string_literal_expr() || it.is_f_string_expr())
    }

    pub(super) fn is_message(&self, statement: &Stmt) -> bool {
        let call = statement.as_expr_stmt().and_then(|it| it.value.as_call_expr());
        call.is_some_and(|call| has_word(self.text(&*call.func), &["print", "log", "warn"]))
    }
}

pub(super) fn leaves(body: &[Stmt]) -> bool {
    let skips_test = |it: &Stmt| {
        let call = it.as_expr_stmt().and_then(|it| it.value.as_call_expr()).and_then(method);
        call.is_some_and(|(owner, name)| {
            matches!((last_name(owner), name), (Some("pytest"), "skip") | (Some("self"), "skipTest"))
        })
    };
    body.last().is_some_and(|it| it.is_return_stmt() || it.is_continue_stmt() || skips_test(it))
}
