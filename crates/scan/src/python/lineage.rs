//! Notes the bases of classes, and the calls that lead into them.

use ruff_python_ast::{Expr, ExprAttribute, StmtClassDef};
use ruff_text_size::Ranged;

use super::Reader;
use super::facts::Word;
use super::outline::BlockId;
use super::syntax::{last_name, root};

impl<'a> Reader<'a> {
    pub(super) fn note_bases(&mut self, block: BlockId, class: &StmtClassDef) {
        if matches!(class.bases(), [base] if last_name(base) == Some("Module")) {
            self.outline.lineage.plain.push(block);
        }
        for base in class.bases() {
            match self.definition_named(base) {
                Some(own) => self.outline.lineage.own_bases.push((block, own)),
                None => self.outline.lineage.imported_bases.push((block, base.start())),
            }
        }
    }

    /// `super().forward` or `Base.forward`, called or not, in a class that has a `forward` of its own.
    pub(super) fn note_delegation(&mut self, member: &'a ExprAttribute) {
        let is_of_self = is_self(root(&member.value));
        // In the class's own body, not all of its methods are known yet.
        if let Some(class) =
            self.class.filter(|_| !is_of_self && (self.function.is_none() || self.has_method(&member.attr)))
        {
            self.outline.lineage.delegated.push((class, Word::of(&member.attr)));
        }
    }

    /// `self.core = self.mix`, where `mix` may be a method of a base.
    pub(super) fn note_inherited_reference(&mut self, member: &ExprAttribute) {
        let lineage = &mut self.outline.lineage;
        let heir = self.class.filter(|it| is_self(&member.value) && lineage.plain.binary_search(it).is_err());
        lineage.inherited_calls.extend(heir.map(|class| (class, self.block, Word::of(&member.attr))));
    }

    pub(super) fn note_method_call(&mut self, receiver: &Expr, name: &str) {
        let own = self.own_method(receiver, name);
        let is_conditional = self.current().is_conditional;
        // A call of an abstract method is one of whatever takes its place.
        let is_open = own.is_none_or(|it| self.abstract_methods.contains(&it));
        let is_of_torch = || self.names.is(receiver, "torch.distributed");
        if is_open && !is_conditional && !self.outline.methods_called.contains(name) && !is_of_torch() {
            self.outline.methods_called.insert(name.to_owned());
        }
        let is_of_object = || !is_self(receiver) && !self.names.is_imported(receiver);
        if is_conditional && !name.starts_with("__") && is_of_object() {
            self.outline.lineage.open_calls.push((self.block, Word::of(name)));
        }
        let Some(class) = self.class else { return };
        let is_super = receiver.as_call_expr().is_some_and(|it| last_name(&it.func) == Some("super"));
        if is_conditional && (is_super || own.is_none() && is_self(receiver)) {
            self.outline.lineage.inherited_calls.push((class, self.block, Word::of(name)));
        }
    }
}

fn is_self(expr: &Expr) -> bool {
    expr.as_name_expr().is_some_and(|it| it.id == "self")
}
