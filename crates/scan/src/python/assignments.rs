//! What a variable is given, looked up in the syntax tree of its function or file.

use ruff_python_ast::helpers::any_over_body;
use ruff_python_ast::statement_visitor::{StatementVisitor, walk_stmt};
use ruff_python_ast::{Expr, ExprName, Stmt};
use ruff_text_size::Ranged;

use super::Reader;

impl<'a> Reader<'a> {
    /// What a variable is given, if that happens once in the function being read, or else once in the file.
    pub fn sole_value(&self, name: &str) -> Option<&'a Expr> {
        let is_store = |it: &Expr| it.as_name_expr().is_some_and(|it| it.ctx.is_store() && it.id == name);
        let mut stores = 0;
        let is_repeated = any_over_body(self.scope_of(name), |it: &Expr| {
            stores += usize::from(is_store(it));
            stores > 1
        });
        self.values_of(name).pop().filter(|_| !is_repeated)
    }

    /// All that is plainly assigned to a variable that is no parameter.
    pub fn values_of(&self, name: &str) -> Vec<&'a Expr> {
        let mut search = Assignments { name, values: Vec::new() };
        search.visit_body(self.scope_of(name));
        search.values
    }

    /// What the `with` statement around this use has opened under its name.
    pub(super) fn opened_as(&self, variable: &ExprName) -> Option<&'a Expr> {
        let mut search = Opened { variable, value: None };
        search.visit_body(self.scope_of(&variable.id));
        search.value
    }

    fn scope_of(&self, name: &str) -> &'a [Stmt] {
        match self.function.filter(|_| self.names.is_local(name)) {
            Some(function) if function.parameters.includes(name) => &[],
            Some(function) => &function.body,
            None => self.module,
        }
    }
}

struct Assignments<'a, 'n> {
    name: &'n str,
    values: Vec<&'a Expr>,
}

impl<'a> StatementVisitor<'a> for Assignments<'a, '_> {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        let is_it = |target: &Expr| target.as_name_expr().is_some_and(|it| it.id == self.name);
        let value = match statement {
            Stmt::Assign(assign) if assign.targets.iter().any(is_it) => Some(&*assign.value),
            Stmt::AnnAssign(assign) if is_it(&assign.target) => assign.value.as_deref(),
            // Their variables are their own.
            Stmt::FunctionDef(_) | Stmt::ClassDef(_) => return,
            _ => None,
        };
        self.values.extend(value);
        walk_stmt(self, statement);
    }
}

struct Opened<'a, 'n> {
    variable: &'n ExprName,
    value: Option<&'a Expr>,
}

impl<'a> StatementVisitor<'a> for Opened<'a, '_> {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        if statement.range().contains_range(self.variable.range()) {
            let is_it = |target: &Expr| target.as_name_expr().is_some_and(|it| it.id == self.variable.id);
            let mut items = statement.as_with_stmt().into_iter().flat_map(|it| &it.items);
            let opened = items.find(|it| it.optional_vars.as_deref().is_some_and(is_it));
            self.value = opened.map(|it| &it.context_expr).or(self.value);
            walk_stmt(self, statement);
        }
    }
}
