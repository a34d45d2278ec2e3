//! A script's command-line options: their defaults, and the flags that set each.

use ruff_python_ast::{Expr, ExprCall, Stmt, StmtClassDef, StmtFunctionDef};

use super::Reader;
use super::syntax::{keyword, last_name, root, string};
use crate::choices::plain_key;
use crate::files::is_yaml;
use crate::formula::Scalar;

/// A flag that sets an option of another name, or to a value of its own.
#[derive(Debug, Clone)]
pub struct Alias {
    pub flag: String,
    pub option: String,
    /// The command gives its value without the flag.
    pub is_positional: bool,
    /// Nothing, if the command gives it.
    pub value: Option<Scalar>,
}

impl<'a> Reader<'a> {
    pub(super) fn note_option(&mut self, call: &'a ExprCall) {
        let flags = || call.arguments.args.iter().filter_map(string);
        let long = || flags().find(|flag| flag.starts_with("--")).or(flags().next());
        let Some(option) = keyword(call, "dest").and_then(string).or_else(long) else { return };
        let key = plain_key(option);
        crate::rules::distributed::option(self, call, &key);
        let default = keyword(call, "default");
        default.into_iter().for_each(|it| crate::rules::settings::option(self, &key, it));
        if let Some(default) = default.and_then(string) {
            self.outline.defaults.add(option, default);
            self.option_defaults.insert(option.trim_start_matches('-').replace('-', "_"), default);
        }
        let action = keyword(call, "action").and_then(|it| string(it).or_else(|| last_name(it)));
        let (value, usual) = match action {
            None | Some("store") => (None, Scalar::Unknown),
            Some("store_true" | "BooleanOptionalAction") => (Some(Scalar::Flag(true)), Scalar::Flag(false)),
            Some("store_false") => (Some(Scalar::Flag(false)), Scalar::Flag(true)),
            Some(_) => (Some(Scalar::Unknown), Scalar::Unknown),
        };
        let default = default.map_or(usual, Scalar::of);
        crate::rules::switches::option(self, call, &key, &default);
        self.outline.defaults.give(option, default);
        let alias = |flag: &str, value| Alias {
            flag: plain_key(flag),
            option: key.clone(),
            is_positional: !flag.starts_with('-'),
            value,
        };
        self.outline.aliases.extend(flags().map(|flag| alias(flag, value.clone())));
        if action == Some("BooleanOptionalAction") {
            self.outline.aliases.push(alias(&format!("no_{key}"), Some(Scalar::Flag(false))));
        }
    }

    /// Fire and Typer make options of a function's parameters.
    pub(super) fn note_parameters(&mut self, function: &StmtFunctionDef) {
        let name = function.name.as_str();
        if !matches!(name, "main" | "train" | "run")
            || !["Fire(", "typer.run(", "CLI("]
                .iter()
                .any(|call| self.code().contains(&format!("{call}{name})")))
        {
            return;
        }
        for parameter in function.parameters.iter_non_variadic_params() {
            parameter.default().into_iter().for_each(|default| self.note_default(parameter.name(), default));
        }
    }

    /// Sacred makes options of the variables in a function that is marked as `@experiment.config`.
    pub(super) fn note_configuration(&mut self, function: &StmtFunctionDef) {
        let is_mark = |it: &Expr| it.is_attribute_expr() && last_name(it) == Some("config");
        if !function.decorator_list.iter().any(|it| is_mark(&it.expression)) {
            return;
        }
        for assign in function.body.iter().filter_map(Stmt::as_assign_stmt) {
            last_name(&assign.targets[0]).into_iter().for_each(|name| self.note_default(name, &assign.value));
        }
    }

    /// Several parsers make options of the fields of a data class.
    pub(super) fn note_fields(&mut self, class: &StmtClassDef) {
        let is_parsed = || {
            ["tyro", "HfArgumentParser", "draccus", "pyrallis", "simple_parsing"]
                .iter()
                .any(|it| self.names.get(it).is_some())
        };
        if !class.decorator_list.iter().any(|it| self.text(it).contains("dataclass")) || !is_parsed() {
            return;
        }
        for field in class.body.iter().filter_map(Stmt::as_ann_assign_stmt) {
            if let Some((name, value)) = last_name(&field.target).zip(field.value.as_deref()) {
                self.note_default(
                    name,
                    value.as_call_expr().and_then(|it| keyword(it, "default")).unwrap_or(value),
                );
            }
        }
    }

    /// yacs takes `_C.MODEL.DEPTH = 50` for the default of what a YAML file may set.
    pub(super) fn note_node_default(&mut self, target: &Expr, value: &Expr) {
        let is_node = matches!(self.text(root(target)), "_C" | "__C") && self.function.is_none();
        if let Some(key) = target.as_attribute_expr().filter(|_| is_node && !value.is_call_expr()) {
            self.outline.defaults.give(&key.attr, Scalar::of(value));
            self.outline.traits.has_node_defaults = true;
        }
    }

    /// An environment variable that is read with a default is an option like any other.
    pub(super) fn note_variable(&mut self, call: &ExprCall) {
        if let [name, default] = &*call.arguments.args {
            string(name).into_iter().for_each(|name| self.note_default(name, default));
        }
    }

    fn note_default(&mut self, option: &str, default: &Expr) {
        string(default).into_iter().for_each(|word| self.outline.defaults.add(option, word));
        self.outline.defaults.give(option, Scalar::of(default));
    }

    /// `YOLO("cfg/big.yaml")` leaves no choice.
    pub(super) fn note_fixed_settings(&mut self, call: &ExprCall) {
        let path = call.arguments.args.first().and_then(string).filter(|it| is_yaml(it));
        if let Some(path) = path.filter(|_| !self.current().is_conditional) {
            self.outline.fixed_settings.push(path.to_owned());
        }
    }

    pub(super) fn note_defaults(&mut self, call: &ExprCall) {
        for (option, value) in
            call.arguments.keywords.iter().filter_map(|it| Some((it.arg.as_deref()?, &it.value)))
        {
            self.outline.defaults.values.retain(|(key, _)| *key != plain_key(option));
            self.outline.defaults.give(option, Scalar::of(value));
        }
    }
}
