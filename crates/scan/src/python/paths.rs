//! The path that an expression stands for, with a `*` for each part that is not written out.

use ruff_python_ast::helpers::any_over_body;
use ruff_python_ast::statement_visitor::{StatementVisitor, walk_stmt};
use ruff_python_ast::{Expr, ExprCall, ExprName, Operator, Stmt};
use ruff_text_size::Ranged;

use super::Reader;
use super::loaders::with_blanks;
use super::syntax::{is_assigned, last_name, method, root, string};

/// Parts and variables inside one another.
const DEEPEST: usize = 8;
/// Of one path, each of which costs a walk through the file.
const MOST_VARIABLES: usize = 8;

impl<'a> Reader<'a> {
    pub fn written_path(&self, path: &Expr) -> String {
        let mut letters: Vec<char> = Writing { reader: self, variables: 0 }.of(path, 0).chars().collect();
        letters.dedup_by(|letter, before| (*letter, *before) == ('*', '*'));
        letters.into_iter().collect()
    }

    /// The default of `args.weights`, unless the file gives that another value.
    pub fn option_default(&self, option: &Expr) -> Option<&'a str> {
        let name =
            last_name(option).filter(|_| !option.is_name_expr() && self.text(root(option)) != "self")?;
        self.option_defaults.get(name).copied().filter(|_| !is_assigned(self.code(), self.text(option)))
    }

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
    fn opened_as(&self, variable: &ExprName) -> Option<&'a Expr> {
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

struct Writing<'r, 'a> {
    reader: &'r Reader<'a>,
    variables: usize,
}

impl Writing<'_, '_> {
    fn of(&mut self, path: &Expr, depth: usize) -> String {
        let depth = depth + 1;
        let is_folder = matches!(last_name(path), Some("parent"))
            || path.as_call_expr().is_some_and(|call| last_name(&call.func) == Some("dirname"));
        match path {
            _ if depth > DEEPEST => "*".to_owned(),
            // The file's own folder and those above it are searched in any case.
            _ if is_folder && self.reader.text(path).contains("__file__") => ".".to_owned(),
            Expr::Name(variable) if self.variables < MOST_VARIABLES => {
                self.variables += 1;
                let value = self.reader.opened_as(variable).or_else(|| self.reader.sole_value(&variable.id));
                value.map_or_else(|| "*".to_owned(), |it| self.of(it, depth))
            }
            Expr::BinOp(sum) if matches!(sum.op, Operator::Add | Operator::Div) => {
                let between = if sum.op.is_div() { "/" } else { "" };
                self.of(&sum.left, depth) + between + &self.of(&sum.right, depth)
            }
            Expr::FString(text) => {
                let parts = text.value.elements().map(|part| match part.as_interpolation() {
                    Some(blank) => self.of(&blank.expression, depth),
                    None => part.as_literal().map(|it| it.value.to_string()).unwrap_or_default(),
                });
                parts.collect()
            }
            Expr::Call(call) => self.of_call(call, depth).unwrap_or_else(|| with_blanks(path)),
            _ => string(path)
                .or(self.reader.option_default(path))
                .map_or_else(|| with_blanks(path), str::to_owned),
        }
    }

    fn of_call(&mut self, call: &ExprCall, depth: usize) -> Option<String> {
        let arguments = &call.arguments.args[..];
        let parts = match last_name(&call.func)? {
            "join" if method(call).is_some_and(|(it, _)| it.is_string_literal_expr()) => return None,
            "join" | "Path" => arguments,
            "open" | "str" | "abspath" | "realpath" | "normpath" => arguments.get(..1)?,
            _ => return None,
        };
        Some(parts.iter().map(|part| self.of(part, depth)).collect::<Vec<_>>().join("/"))
    }
}
