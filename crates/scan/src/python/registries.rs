//! Registries, which classes enter under a name and code elsewhere fetches them from.

use ruff_python_ast::{Expr, ExprCall};

use super::Reader;
use super::facts::Word;
use super::outline::{Gate, Offer};
use super::syntax::{last_name, method, string};

/// The `HEADS` of `HEADS.register("wide")` or `registry.HEADS.register`.
pub(super) fn registry_in(entering: &Expr) -> Option<&str> {
    let function = entering.as_call_expr().map_or(entering, |call| &call.func).as_attribute_expr()?;
    last_name(&function.value).filter(|_| function.attr.starts_with("register"))
}

impl<'a> Reader<'a> {
    /// `MODELS.register("big", Big)` makes one entry of a table that is looked up out of sight.
    pub(super) fn note_registry_call(&mut self, expr: &'a Expr, call: &'a ExprCall) {
        if let Some(entry) = self.registered_by(call) {
            let arms = self.arms_for(vec![entry], "", Gate::Optional);
            self.outline.registered.extend(registry_in(expr).map(|name| (Word::of(name), arms[0].1)));
            self.offer(Offer { from: self.block, arms, ..Offer::default() });
        } else if let (Some((registry, "get")), [key]) = (method(call), &*call.arguments.args) {
            self.note_fetch(registry, key);
        }
    }

    pub(super) fn registered_by(&self, call: &'a ExprCall) -> Option<(&'a str, &'a Expr)> {
        let [name, value] = &*call.arguments.args else { return None };
        let is_filed = method(call)?.1 == "register" && self.function.is_none() && self.leads_on(value);
        string(name).filter(|_| is_filed).map(|name| (name, value))
    }

    pub(super) fn note_fetch(&mut self, registry: &Expr, key: &Expr) {
        let is_constant = |name: &&str| !name.contains(char::is_lowercase);
        if let Some(name) = last_name(registry).filter(is_constant).filter(|_| !key.is_literal_expr()) {
            self.outline.fetches.push((Word::of(name), self.block));
        }
    }
}
