//! The helper module's text: whole for a new copy, and what is missing for a copy that is there already.

use portproof_model::{Problem, Result};
use ruff_python_ast::helpers::any_over_body;
use ruff_python_ast::statement_visitor::{StatementVisitor, walk_stmt};
use ruff_python_ast::{Expr, Stmt};
use ruff_python_parser::parse_module;
use ruff_text_size::Ranged;
use rustc_hash::FxHashSet;

use super::{Change, HELPER, diff, is_read_whole, line_end};
use crate::files::{Format, Source, is_reached_without_links};
use crate::project::Project;
use crate::python::syntax::after_each;

const SOURCE: &str = include_str!("../../../../assets/scan/portproof_device.py");

/// The functions of the helper that `code` calls.
pub fn called_in(code: &str) -> impl Iterator<Item = String> {
    let names = after_each(code, HELPER).filter_map(|rest| rest.strip_prefix('.'));
    names.map(|rest| rest.chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect())
}

/// With its diff. Nothing, if the file at `path` has all the functions that are `wanted`.
pub fn change(project: &Project, path: String, wanted: &[String]) -> Result<Option<(Change, String)>> {
    let place = project.folder.join(&path);
    if place.symlink_metadata().is_err() {
        let diff = diff(&path, None, SOURCE);
        return Ok(Some((Change { path, before: None, after: SOURCE.into() }, diff)));
    }
    let refuse = |why: &str| {
        Problem::new("unusable_helper", format!("The patch needs {path}, but that {why}."))
            .hint("Move the file aside and try again: the patch then writes a new one.")
    };
    let source = Source::load(&project.folder, &path, Format::Python)
        .ok()
        .filter(|it| is_read_whole(project, &path, it));
    let source = source.ok_or_else(|| refuse("cannot be read as Python"))?;
    let added = missing_from(source.code(), wanted).replace('\n', line_end(source.code()));
    if added.is_empty() {
        return Ok(None);
    }
    let text = source.text.clone() + &added;
    let after = source.encode(&text).filter(|_| is_reached_without_links(&place));
    let after = after.ok_or_else(|| refuse("lacks some functions and cannot be extended"))?;
    let diff = diff(&path, Some(&source.text), &text);
    Ok(Some((Change { path, before: Some(source.bytes), after }, diff)))
}

/// The definitions to append, with the functions and imports that they need in turn. The user's own stay as they are.
fn missing_from(copy: &str, wanted: &[String]) -> String {
    let (Ok(copy), Ok(own)) = (parse_module(copy), parse_module(SOURCE)) else { return String::new() };
    let mut bound = Bound::default();
    bound.visit_body(copy.suite());
    let Bound(mut present) = bound;
    if present.contains("*") {
        return String::new();
    }
    let mut added: Vec<&Stmt> = Vec::new();
    loop {
        let is_needed = |name: &str| {
            let is_it = |expr: &Expr| expr.as_name_expr().is_some_and(|it| it.id == name);
            wanted.iter().any(|it| it == name)
                || added
                    .iter()
                    .any(|user| !takes(user, name) && any_over_body(std::slice::from_ref(*user), is_it))
        };
        let is_missing =
            |it: &&Stmt| bound_by(it).iter().any(|name| !present.contains(name) && is_needed(name));
        let Some(next) = own.suite().iter().find(is_missing) else { break };
        present.extend(bound_by(next));
        added.push(next);
    }
    // A line at the top that binds no name marks a function.
    let marks = |it: &&Stmt| {
        it.is_assign_stmt()
            && bound_by(it).is_empty()
            && added
                .iter()
                .flat_map(|it| bound_by(it))
                .any(|name| after_each(&SOURCE[it.range()], name).next().is_some())
    };
    let mut added: Vec<&Stmt> = own.suite().iter().filter(marks).chain(added.iter().copied()).collect();
    added.sort_by_key(|it| it.start());
    // An annotation such as `str | None` needs Python 3.10, unless its evaluation is put off.
    let text = |it: &Stmt| match it.as_function_def_stmt().and_then(|it| it.returns.as_deref()) {
        Some(result) if result.is_bin_op_expr() && !present.contains("annotations") => {
            SOURCE[it.range()].replacen(&format!(" -> {}", &SOURCE[result.range()]), "", 1)
        }
        _ => SOURCE[it.range()].to_owned(),
    };
    added.into_iter().map(|it| format!("\n\n{}\n", text(it))).collect()
}

/// The names of a module, also those that it binds under an `if` or a `try`.
#[derive(Default)]
struct Bound<'a>(FxHashSet<&'a str>);

impl<'a> StatementVisitor<'a> for Bound<'a> {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        self.0.extend(bound_by(statement));
        if !statement.is_function_def_stmt() && !statement.is_class_def_stmt() {
            walk_stmt(self, statement);
        }
    }
}

fn takes(function: &Stmt, parameter: &str) -> bool {
    function.as_function_def_stmt().is_some_and(|it| it.parameters.includes(parameter))
}

fn bound_by(statement: &Stmt) -> Vec<&str> {
    let aliases = match statement {
        Stmt::FunctionDef(function) => return vec![&function.name],
        Stmt::ClassDef(class) => return vec![&class.name],
        Stmt::Assign(assign) => {
            return assign.targets.iter().filter_map(|it| Some(it.as_name_expr()?.id.as_str())).collect();
        }
        Stmt::Import(import) => &import.names[..],
        Stmt::ImportFrom(import) => &import.names[..],
        _ => &[],
    };
    aliases.iter().map(|alias| alias.asname.as_ref().unwrap_or(&alias.name).as_str()).collect()
}
