//! Registries, which classes enter under a name and code elsewhere fetches them from.

use ruff_python_ast::{Expr, ExprCall, Stmt};

use super::Reader;
use super::facts::Word;
use super::outline::{Gate, Key, Offer, TOP};
use super::syntax::{last_name, method, string};

/// Of `HEADS.register("wide")` or `registry.HEADS.register`.
pub(super) fn key_in(entering: &Expr) -> Option<Key> {
    let function = entering.as_call_expr().map_or(entering, |call| &call.func).as_attribute_expr()?;
    let registry = last_name(&function.value).filter(|_| function.attr.starts_with("register"))?;
    let name = entering.as_call_expr().and_then(|call| string(call.arguments.args.first()?));
    Some(Key { registry: Word::of(registry), name: name.map(Word::of) })
}

impl<'a> Reader<'a> {
    /// `MODELS.register("big", Big)` makes one entry of a table that is looked up out of sight.
    pub(super) fn note_registry_call(&mut self, expr: &'a Expr, call: &'a ExprCall) {
        if let Some(entry) = self.registered_by(call) {
            let arms = self.arms_for(vec![entry], "", Gate::Optional);
            self.outline.registered.extend(key_in(expr).map(|key| (key, arms[0].1)));
            self.offer(Offer { from: self.block, arms, ..Offer::default() });
        } else if let (Some((registry, "get")), [key]) = (method(call), &*call.arguments.args) {
            self.note_fetch(registry, key, false);
        } else if self.statement.is_some_and(Stmt::is_expr_stmt) {
            self.outline.registered.extend(key_in(expr).map(|key| (key, TOP)));
        }
    }

    pub(super) fn registered_by(&self, call: &'a ExprCall) -> Option<(&'a str, &'a Expr)> {
        let [name, value] = &*call.arguments.args else { return None };
        let is_filed = method(call)?.1 == "register" && self.function.is_none() && self.leads_on(value);
        string(name).filter(|_| is_filed).map(|name| (name, value))
    }

    /// With `is_stored`, `HEADS[name] = …` makes an entry.
    pub(super) fn note_fetch(&mut self, registry: &Expr, name: &Expr, is_stored: bool) {
        let Some(registry) = last_name(registry).filter(|it| !it.contains(char::is_lowercase)) else {
            return;
        };
        let key = Key { registry: Word::of(registry), name: string(name).map(Word::of) };
        match is_stored {
            true => self.outline.registered.push((key, TOP)),
            false => self.outline.fetches.push((key, self.block)),
        }
    }
}
