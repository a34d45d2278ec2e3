//! What a function of the file returns, where its own lines show that to be float64.

use ruff_python_ast::helpers::any_over_body;
use ruff_python_ast::visitor::{Visitor, walk_expr};
use ruff_python_ast::{Expr, ExprCall, Stmt, StmtFunctionDef};

use super::Reader;
use super::facts::{Fact, Word};
use super::outline::BlockId;
use super::syntax::{after_each, method};
use super::value::Value;

/// The variables that a statement assigns, however deep inside it.
#[derive(Default)]
struct Assigned<'a>(Vec<&'a str>);

impl<'a> Visitor<'a> for Assigned<'a> {
    fn visit_expr(&mut self, expr: &'a Expr) {
        self.0.extend(expr.as_name_expr().filter(|it| it.ctx.is_store()).map(|it| it.id.as_str()));
        walk_expr(self, expr);
    }
}

impl<'a> Reader<'a> {
    pub(super) fn note_result(&mut self, block: BlockId, function: &'a StmtFunctionDef) {
        let [steps @ .., Stmt::Return(result)] = &function.body[..] else { return };
        let is_numpy = |expr: &Expr| expr.is_name_expr() && self.names.is(expr, "numpy");
        let code = self.text(function);
        let widens = code.contains(".astype(float)");
        if !(widens || code.contains("np.") || code.contains("numpy."))
            || function.decorator_list.iter().any(|it| self.text(&it.expression) != "staticmethod")
            || after_each(code, "return").count() > 1
            || !widens && !any_over_body(&function.body, is_numpy)
        {
            return;
        }
        self.enter_function(function);
        for step in steps {
            if let Stmt::Assign(assign) = step
                && let [Expr::Name(name)] = &assign.targets[..]
            {
                self.set_local(&name.id, self.value(&assign.value));
            } else if !step.is_aug_assign_stmt() {
                let mut assigned = Assigned::default();
                assigned.visit_stmt(step);
                assigned.0.into_iter().for_each(|name| self.set_local(name, Value::Unknown));
            }
        }
        if let Some(wide @ (Value::Array64 | Value::Tensor64)) =
            result.value.as_ref().map(|it| self.value(it))
        {
            self.results.insert(block, wide);
            if wide == Value::Array64 {
                self.outline.facts.push((block, Fact::WideResult(Word::of(&function.name))));
            }
        }
        self.names.leave();
    }

    pub(super) fn own_result(&self, call: &ExprCall) -> Option<Value> {
        if self.results.is_empty() {
            return None;
        }
        let block = match method(call) {
            Some((receiver, name)) => self.own_method(receiver, name),
            None => self.definition_named(&call.func),
        };
        self.results.get(&block?).copied()
    }
}
