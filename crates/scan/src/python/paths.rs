//! The path that an expression stands for, with a `*` for each part that is not written out.

use ruff_python_ast::{Expr, ExprCall, Operator};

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
