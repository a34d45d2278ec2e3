//! Walks expressions: shows each to the rules, and records what it refers to.

use ruff_python_ast::visitor::{Visitor, walk_expr};
use ruff_python_ast::{Comprehension, Expr, ExprBoolOp, ExprCall};
use ruff_text_size::Ranged;

use super::Reader;
use super::facts::Word;
use super::lookups::is_partial;
use super::names::{Meaning, is_common};
use super::outline::{Block, BlockId, Gate, Usage};
use super::slot::Slot;
use super::syntax::{elements, is_dotted_name, last_name, leading_text, mentions, method, root, string};
use super::truth::Truth;
use super::value::Value;
use crate::formula::Scalar;
use crate::{rules, tables};

impl<'a> Reader<'a> {
    pub(super) fn expression(&mut self, expr: &'a Expr) {
        if let Expr::Attribute(member) = expr {
            self.note_delegation(member);
            self.note_changed_constant(expr);
            let members = [Some(member), member.value.as_attribute_expr()].into_iter().flatten();
            members.filter(|it| &it.attr == "__dict__").for_each(|it| self.note_open_module(&it.value));
        }
        match expr {
            Expr::Name(name) if name.ctx.is_store() => self.bind(&name.id, Meaning::Value(Value::Unknown)),
            Expr::Name(_) | Expr::Attribute(_) if root(expr).is_name_expr() => return self.dotted_name(expr),
            Expr::If(choice) => return self.conditional_expression(expr, choice),
            Expr::BoolOp(chain) => return self.short_circuit(expr, chain),
            Expr::Call(call) => self.call(expr, call),
            Expr::Subscript(item) => {
                self.look_up(item);
                rules::expression(self, expr);
            }
            Expr::StringLiteral(_) | Expr::FString(_) => self.string(expr),
            _ => rules::expression(self, expr),
        }
        if matches!(expr, Expr::StringLiteral(_) | Expr::FString(_) | Expr::List(_)) {
            self.note_launch(expr);
        }
        if self.may_be_table(expr) {
            self.note_stored_table(expr);
        }
        let has_scope =
            matches!(expr, Expr::ListComp(_) | Expr::DictComp(_) | Expr::Generator(_) | Expr::Lambda(_));
        if has_scope {
            self.names.enter();
            let parameters = expr.as_lambda_expr().and_then(|it| it.parameters.as_deref());
            parameters.into_iter().flatten().for_each(|it| self.note_hidden(it.name()));
        }
        if let Some((element, part)) = self.empty_loop_in(expr) {
            self.beneath(expr, |reader| {
                reader.visit_expr(&part.iter);
                let skipped = reader.behind(Gate::Skipped);
                reader.within(skipped, |reader| {
                    [&part.target, element].into_iter().for_each(|it| reader.visit_expr(it))
                });
            });
        } else {
            self.beneath(expr, |reader| walk_expr(reader, expr));
        }
        if has_scope {
            self.names.leave();
        }
    }

    /// The element and the loop of `[describe(i) for i in range(torch.cuda.device_count())]`, which has nothing to go through.
    fn empty_loop_in(&self, expr: &'a Expr) -> Option<(&'a Expr, &'a Comprehension)> {
        let (element, parts) = match expr {
            Expr::ListComp(list) => (&*list.elt, &list.generators[..]),
            Expr::Generator(lazy) => (&*lazy.elt, &lazy.generators[..]),
            _ => return None,
        };
        let [part] = parts else { return None };
        let count = rules::counts::gone_through(self, &part.iter).filter(|_| part.ifs.is_empty())?;
        let is_asked_here = count.is_call_expr() && self.truth(count) == Truth::No;
        (is_asked_here && !mentions(self.text(expr), &["process(", ".cuda(", ".to("]))
            .then_some((element, part))
    }

    fn call(&mut self, expr: &'a Expr, call: &'a ExprCall) {
        let name = self.names.qualified(&call.func);
        self.outline.traits.extends_path |= name.as_ref().is_some_and(|name| name.starts_with("sys.path."));
        rules::call(self, expr, call, name.as_deref().unwrap_or_default());
        match method(call) {
            Some((receiver, name)) => self.note_method_call(receiver, name),
            None => {
                self.outline.traits.looks_up_names |=
                    matches!(last_name(&call.func), Some("globals" | "eval"))
            }
        }
        if matches!(self.text(&*call.func), "setattr" | "vars") {
            call.arguments.args.first().into_iter().for_each(|it| self.note_open_module(it));
        }
        self.outline.traits.runs_text |= self.text(&*call.func) == "exec";
        self.take_by_name(call);
        self.note_fetch_of_result(expr, call, name.as_deref());
        if !self.optional_members.is_empty() {
            self.call_optional_member(call);
        }
        self.note_registry_call(expr, call);
        self.note_called_table(expr, call);
        self.note_loading(call, name.as_deref());
        if name.is_none_or(|name| !is_common(&name)) && last_name(&call.func) != Some("set_defaults") {
            let is_on = |value: &Expr| {
                !value.is_string_literal_expr()
                    && matches!(Scalar::of(value), Scalar::Flag(true) | Scalar::Filled)
            };
            let names = call
                .arguments
                .keywords
                .iter()
                .filter(|it| is_on(&it.value))
                .filter_map(|it| it.arg.as_deref());
            self.outline.keywords.extend(names.map(|name| (self.block, Word::of(name))));
        }
    }

    /// `getattr(module, "run")` is `module.run`. With a default, it is a test for it.
    fn take_by_name(&mut self, call: &ExprCall) {
        let (Expr::Name(function), [owner @ Expr::Name(name), member]) = (&*call.func, &*call.arguments.args)
        else {
            return;
        };
        let Some(member) = string(member).filter(|_| function.id == "getattr") else { return };
        if let Some(method) = self.own_method(owner, member) {
            self.link(method, Gate::Always);
        } else if let Some(module) = self.names.qualified(owner) {
            match self.names.get(&name.id).is_some_and(|it| !it.is_certain_in(self.block)) {
                true => self.use_variants(&name.id, &format!(".{member}"), call.range()),
                false => self.refer(&format!("{module}.{member}"), Usage::Offered, call.range()),
            }
        }
    }

    fn string(&mut self, expr: &'a Expr) {
        let Some(text) = leading_text(expr) else { return };
        rules::string(self, expr, text);
        if is_dotted_name(text) {
            let is_loaded = matches!(self.slot(expr).label(), Some("class_name" | "func_name" | "_target_"));
            self.refer(text, if is_loaded { Usage::Offered } else { Usage::Mention }, expr.range());
        }
        self.note_path_pattern(expr, text);
    }

    pub(super) fn own_method(&self, receiver: &Expr, name: &str) -> Option<BlockId> {
        let is_self = receiver.as_name_expr().is_some_and(|name| matches!(name.id.as_str(), "self" | "cls"));
        self.methods.get(&(self.class.filter(|_| is_self)?, name)).copied()
    }

    /// `a` or `a.b.c`.
    fn dotted_name(&mut self, expr: &'a Expr) {
        let Expr::Name(first) = root(expr) else { return };
        rules::api::attribute(self, expr);
        if let Expr::Attribute(member) = expr
            && self.is_callback(expr)
        {
            self.note_method_call(&member.value, &member.attr);
        }
        self.outline.traits.looks_up_names |=
            first.id == "__name__" && matches!(self.parents.last(), Some(Expr::Subscript(_)));
        if !self.answers.is_empty() {
            self.pass_on_answer(expr);
        }
        rules::variable(self, expr, &first.id);
        self.note_mention_of_result(expr);
        let binding = self
            .names
            .get(&first.id)
            .map(|binding| (binding.meaning.clone(), binding.is_certain_in(self.block)));
        let is_certain = |reader: &Self| {
            binding.as_ref().is_none_or(|(_, is_certain)| *is_certain)
                && !reader.is_stored(expr, &first.id)
                && !reader.is_kept_for_a_test(expr, &first.id)
        };
        let may_be_imported =
            binding.as_ref().is_none_or(|(meaning, _)| matches!(meaning, Meaning::Import(_)));
        if may_be_imported && let Some(name) = self.names.qualified(expr) {
            rules::name(self, expr, &name);
            if !is_common(&name) && !self.is_only_examined(expr) {
                let name = rules::dependencies::part_used(self, expr, &name).unwrap_or(&name);
                let usage = match () {
                    () if is_certain(self) => Usage::Use,
                    () if self.is_stored(expr, &first.id) && !self.is_optional_entry(expr) => Usage::Loose,
                    () => Usage::MaybeUse,
                };
                self.refer(name, usage, expr.range());
                if usage == Usage::Use
                    && self.names.optional.contains(first.id.as_str())
                    && tables::package_of_module(name).is_none()
                    && (expr.is_attribute_expr() || matches!(self.slot(expr), Slot::Called(_)))
                {
                    // The project's own module has been imported, if this line is to work.
                    self.refer(name, Usage::Offered, expr.range());
                }
                if binding.as_ref().is_some_and(|(_, is_certain)| !is_certain) && !self.is_in_table() {
                    self.use_variants(&first.id, self.member_in(expr), expr.range());
                }
            }
            return;
        }
        match &binding {
            Some((Meaning::Definition(block), _)) if !self.is_only_examined(expr) => {
                let gate = match () {
                    () if self.is_changing_table(expr, *block) || self.is_left_open(expr, *block) => {
                        Gate::Optional
                    }
                    () if is_certain(self) => Gate::Always,
                    () if self.is_optional_entry(expr) => Gate::IfInstalled,
                    () => Gate::Optional,
                };
                self.link(*block, gate);
                if gate == Gate::Always {
                    self.link_defining_arm(&first.id);
                } else if binding.as_ref().is_some_and(|(_, is_certain)| !is_certain) && !self.is_in_table() {
                    self.use_variants(&first.id, self.member_in(expr), expr.range());
                }
            }
            Some((Meaning::Value(Value::Compiled), _)) if expr.is_attribute_expr() => {
                rules::kernels::use_of_compiled(self, expr);
            }
            None if self.function.is_none() && self.parents.iter().any(|it| it.is_lambda_expr()) => {
                self.named_early.push((self.block, &first.id));
            }
            None if !self.outline.star_imports.is_empty() => self.starred_name(expr),
            _ => {
                let attribute = expr.as_attribute_expr();
                if let Some(block) = attribute.and_then(|own| self.own_method(&own.value, &own.attr)) {
                    self.link(block, Gate::Always);
                } else if let Some(member) = attribute.filter(|_| self.assignment_of(expr).is_some()) {
                    self.note_inherited_reference(member);
                }
            }
        }
    }

    /// The `.b.c` of `a.b.c`.
    fn member_in(&self, expr: &Expr) -> &'a str {
        self.text(expr).find('.').map_or("", |dot| &self.text(expr)[dot..])
    }

    /// The `self.block.run` of `checkpoint(self.block.run, x)`.
    fn is_callback(&self, expr: &Expr) -> bool {
        matches!(self.parents.last(), Some(Expr::Call(call)) if last_name(&call.func) == Some("checkpoint") && call.arguments.args.first().is_some_and(|it| it.range() == expr.range()))
    }

    /// What only one arm at the top of the file defines is of use only if that arm has run.
    fn link_defining_arm(&mut self, name: &str) {
        let Some(arm) = self.names.get(name).map(|bound| bound.block) else { return };
        let Block { is_conditional, is_gated, .. } = self.outline.blocks[arm as usize];
        if is_conditional && !is_gated && self.function.is_some() && !self.names.is_local(name) {
            self.link(arm, Gate::Always);
        }
    }

    /// Testing a name, as in `kernel is None` or `isinstance(x, Fused)`, does not run it.
    pub(super) fn is_only_examined(&self, expr: &Expr) -> bool {
        let has_substitute = |chain: &ExprBoolOp| {
            chain.values[0].range() == expr.range() && self.names.optional.contains(self.text(expr))
        };
        matches!(self.slot(expr), Slot::Examined)
            || self
                .parents
                .last()
                .is_some_and(|it| it.is_unary_op_expr() || it.as_bool_op_expr().is_some_and(has_substitute))
    }

    /// An entry of a table is not run there, nor is a name whose import may have failed in `table[key] = fused`.
    fn is_stored(&self, expr: &Expr, name: &str) -> bool {
        self.is_in_table()
            || self.assignment_of(expr).is_some_and(|it| it.targets[0].is_subscript_expr())
                && self.names.optional.contains(name)
    }

    fn is_optional_entry(&self, value: &Expr) -> bool {
        let is_entry = self.parents.last().is_some_and(|it| it.is_dict_expr());
        is_entry && self.slot(value).label().is_some_and(|key| self.names.is_optional_variant(key))
    }

    /// A dictionary of classes or functions offers a choice.
    fn is_in_table(&self) -> bool {
        match self.parents[..] {
            [.., parent] if self.may_be_table(parent) => true,
            [Expr::Call(call)] => self.registered_by(call).is_some(),
            [.., outer, parent] => {
                (elements(parent).is_some() || is_partial(parent) && outer.is_call_expr())
                    && self.may_be_table(outer)
            }
            _ => false,
        }
    }
}
