//! Reads what the calls in one file pass, and what its classes and functions take. Few files need this, so they are
//! parsed again for it.

use ruff_python_ast::visitor::{Visitor, walk_expr, walk_stmt};
use ruff_python_ast::{Expr, Keyword, ParameterWithDefault, PySourceType, Stmt, StmtFunctionDef};
use ruff_python_parser::parse_unchecked_source;
use ruff_text_size::{Ranged, TextRange, TextSize};
use rustc_hash::FxHashMap;

use super::syntax::{has_unpacking, last_name};
use crate::formula::Scalar;

#[derive(Debug, Default)]
pub struct Calls {
    signatures: Vec<Signature>,
    /// By the last word of what is called.
    made: FxHashMap<String, Vec<Call>>,
    /// What each name in lower case is given as a default, a keyword or a variable, other than by a namesake.
    values: FxHashMap<String, Vec<Scalar>>,
}

/// Of a function at the top of the file, or of a class's `__init__`.
#[derive(Debug)]
pub struct Signature {
    pub name: String,
    range: TextRange,
    /// In order and in lower case, each with its default.
    parameters: Vec<(String, Scalar)>,
    /// Where each of them is written.
    places: Vec<TextRange>,
}

#[derive(Debug)]
pub struct Call {
    by_position: Vec<Scalar>,
    by_name: Vec<(String, Scalar)>,
    /// `*args` or `**kwargs` may give any other.
    is_open: bool,
}

impl Calls {
    pub fn read(code: &str) -> Self {
        let parsed = parse_unchecked_source(code, PySourceType::Python);
        let mut calls =
            Self { signatures: parsed.suite().iter().filter_map(Signature::of).collect(), ..Self::default() };
        calls.visit_body(parsed.suite());
        calls
    }

    pub fn signature_around(&self, at: TextSize) -> Option<&Signature> {
        self.signatures.iter().find(|it| it.range.contains(at))
    }

    /// A class may make one of itself without its name.
    pub fn makes_own_kind(&self) -> bool {
        ["cls", "__class__", "type"].iter().any(|it| self.made.contains_key(*it))
    }

    pub fn values_of(&self, name: &str) -> &[Scalar] {
        self.values.get(name).map_or(&[], Vec::as_slice)
    }

    fn give(&mut self, name: &str, value: &Expr) {
        if last_name(value).is_none_or(|source| !source.eq_ignore_ascii_case(name)) {
            self.values.entry(name.to_lowercase()).or_default().push(Scalar::of(value));
        }
    }

    pub fn to(&self, signature: &Signature) -> &[Call] {
        self.made.get(&signature.name).map_or(&[], Vec::as_slice)
    }
}

impl Call {
    pub fn names(&self, parameter: &str) -> bool {
        self.by_name.iter().any(|(name, _)| name == parameter)
    }
}

impl Signature {
    fn of(statement: &Stmt) -> Option<Self> {
        let (name, function, own): (_, &StmtFunctionDef, _) = match statement {
            Stmt::FunctionDef(function) => (&function.name, function, 0),
            Stmt::ClassDef(class) => {
                let mut methods = class.body.iter().filter_map(Stmt::as_function_def_stmt);
                (&class.name, methods.find(|it| &it.name == "__init__")?, 1)
            }
            _ => return None,
        };
        let parameter = |it: &ParameterWithDefault| {
            (it.name().to_lowercase(), it.default().map_or(Scalar::Unknown, Scalar::of))
        };
        let written = || function.parameters.iter_non_variadic_params().skip(own);
        let (parameters, places) =
            (written().map(parameter).collect(), written().map(Ranged::range).collect());
        Some(Self { name: name.to_string(), range: statement.range(), parameters, places })
    }

    pub fn takes(&self, name: &str) -> bool {
        self.default_of(name).is_some()
    }

    /// Unknown for a parameter without one, and nothing if there is no such parameter.
    pub fn default_of(&self, name: &str) -> Option<&Scalar> {
        self.parameters.iter().find(|(it, _)| it == name).map(|(_, default)| default)
    }

    /// Whether `call` gives a value to the parameter whose default stands at `at`.
    pub fn is_given(&self, call: &Call, at: TextSize) -> bool {
        let position = self.places.iter().position(|it| it.contains(at));
        position.is_some_and(|it| it < call.by_position.len() || call.names(&self.parameters[it].0))
    }

    /// The value that `call` gives the parameter `name`, if only by leaving it out.
    pub fn bound<'a>(&'a self, call: &'a Call, name: &str) -> Option<&'a Scalar> {
        let position = self.parameters.iter().position(|(it, _)| it == name)?;
        let by_name = call.by_name.iter().find(|(it, _)| it == name).map(|(_, value)| value);
        let default = Some(&self.parameters[position].1).filter(|_| !call.is_open);
        by_name.or(call.by_position.get(position)).or(default)
    }
}

impl<'a> Visitor<'a> for Calls {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        match statement {
            Stmt::FunctionDef(function) => {
                for parameter in function.parameters.iter_non_variadic_params() {
                    parameter.default().into_iter().for_each(|value| self.give(parameter.name(), value));
                }
            }
            Stmt::Assign(assign) => {
                assign.targets.iter().filter_map(last_name).for_each(|name| self.give(name, &assign.value));
            }
            _ => {}
        }
        walk_stmt(self, statement);
    }

    fn visit_keyword(&mut self, keyword: &'a Keyword) {
        keyword.arg.iter().for_each(|name| self.give(name, &keyword.value));
        self.visit_expr(&keyword.value);
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        if let Expr::Call(call) = expr
            && let Some(name) = last_name(&call.func)
        {
            let placed = call.arguments.args.iter().take_while(|it| !it.is_starred_expr());
            let named = call.arguments.keywords.iter();
            self.made.entry(name.to_owned()).or_default().push(Call {
                by_position: placed.map(Scalar::of).collect(),
                by_name: named
                    .filter_map(|it| Some((it.arg.as_ref()?.to_lowercase(), Scalar::of(&it.value))))
                    .collect(),
                is_open: has_unpacking(call),
            });
        }
        walk_expr(self, expr);
    }
}
