//! Dictionaries of classes, functions or modules, and what a look-up in one comes to.

use ruff_python_ast::{Expr, ExprCall, ExprSubscript, Keyword};
use ruff_text_size::Ranged;

use super::Reader;
use super::names::{Meaning, is_common};
use super::outline::{Block, BlockId, Gate, Offer, Usage};
use super::syntax::{after_each, elements, is_dotted_name, last_name, string};

/// The words and values of a dictionary, written with braces or as `dict(…)`.
type Entries<'a> = Vec<(&'a str, &'a Expr)>;

impl<'a> Reader<'a> {
    /// `{…}[word]`, or `METHODS[word].config.build`, which takes that member of whichever module is chosen.
    pub(super) fn look_up(&mut self, item: &'a ExprSubscript) {
        self.note_fetch(&item.value, &item.slice, item.ctx.is_store());
        let is_called = self
            .parents
            .last()
            .and_then(|it| it.as_call_expr())
            .is_some_and(|it| it.func.range() == item.range());
        if let Some(entry) = self.entry_under(item) {
            // What is not called on the spot may be tested first.
            self.arms_for(vec![entry], "", if is_called { Gate::Always } else { Gate::Optional });
        }
        let named = || self.tables.get(&self.definition_named(&item.value)?).copied();
        let Some(table) = item.value.is_dict_expr().then_some(&*item.value).or_else(named) else { return };
        let members = self.parents.iter().rev().map_while(|parent| parent.as_attribute_expr());
        let member: String = members.map(|it| format!(".{}", it.attr)).collect();
        if item.value.is_dict_expr() || !member.is_empty() {
            self.table(table, &member).into_iter().for_each(|lookup| self.link(lookup, Gate::Always));
        }
    }

    /// The entry that `TABLE["word"]` takes, unless the file stores another there.
    fn entry_under(&self, item: &'a ExprSubscript) -> Option<(&'a str, &'a Expr)> {
        let word = string(&item.slice).filter(|_| item.ctx.is_load())?;
        if let Some(filed) = self.filed.get(self.text(item)) {
            return filed
                .filter(|_| !self.names.is_local(self.text(&*item.value)))
                .map(|value| (word, value));
        }
        let lookup = self.definition_named(&item.value).filter(|it| !self.changed_tables.contains(it))?;
        self.entries(self.tables.get(&lookup)?)?.into_iter().rfind(|(key, _)| *key == word)
    }

    pub(super) fn note_filed(&mut self, target: &Expr, value: &'a Expr) {
        let place = target
            .as_subscript_expr()
            .filter(|it| it.value.is_name_expr() && it.slice.is_string_literal_expr());
        if place.is_some_and(|it| !self.names.is_local(self.text(&*it.value))) {
            let entry = Some(value).filter(|it| self.runs_on_import() && self.leads_on(it));
            self.filed.entry(self.text(target)).and_modify(|it| *it = None).or_insert(entry);
        }
    }

    /// `TABLE["word"] = plain` and `TABLE.update(…)` take no entry. From then on it is open what the table holds.
    pub(super) fn is_changing_table(&mut self, expr: &Expr, lookup: BlockId) -> bool {
        let is_stored = matches!(self.parents.last(), Some(Expr::Subscript(item)) if !item.ctx.is_load());
        let is_changed = (is_stored || matches!(last_name(expr), Some("update" | "pop")))
            && self.tables.contains_key(&lookup);
        if is_changed {
            self.changed_tables.insert(lookup);
        }
        is_changed
    }

    /// A table runs one of its entries only where it is looked up as it was written.
    pub(super) fn is_left_open(&self, expr: &Expr, lookup: BlockId) -> bool {
        self.changed_tables.contains(&lookup)
            || self.tables.contains_key(&lookup) && last_name(expr) == Some("keys")
    }

    /// Most calls of `dict` only gather arguments. One is a table if a word picks from it.
    pub(super) fn note_called_table(&mut self, expr: &Expr, call: &ExprCall) {
        let is_option = |it: &Keyword| {
            parts(&it.value).next().is_some_and(|it| !it.is_string_literal_expr() && self.leads_on(it))
        };
        if self.text(&*call.func) != "dict"
            || call.arguments.keywords.len() < 2
            || !call.arguments.keywords.iter().all(is_option)
        {
            return;
        }
        let is_picked = |rest: &str| {
            rest.strip_prefix('[')
                .or(rest.strip_prefix(".get("))
                .is_some_and(|key| !key.starts_with(['"', '\'']))
        };
        let variable = self.assignment_of(expr).map(|it| self.text(&it.targets[0]));
        if self.is_handed_over_as_choices(expr)
            || variable.is_some_and(|name| after_each(self.code(), name).any(is_picked))
        {
            self.called_tables.insert(expr.range());
        }
    }

    fn is_handed_over_as_choices(&self, table: &Expr) -> bool {
        matches!(self.slot(table).label(), Some("classes" | "choices"))
    }

    pub(super) fn may_be_table(&self, expr: &Expr) -> bool {
        expr.is_dict_expr() || expr.is_call_expr() && self.called_tables.contains(&expr.range())
    }

    /// Those of a dictionary of classes, functions or dotted names.
    fn entries(&self, table: &'a Expr) -> Option<Entries<'a>> {
        let leads_on = |value: &Expr| parts(value).any(|part| self.leads_on(part));
        match table {
            Expr::Dict(table) if table.iter_values().any(leads_on) => {
                table.iter().map(|item| Some((string(item.key.as_ref()?)?, &item.value))).collect()
            }
            Expr::Call(call) if self.called_tables.contains(&table.range()) => {
                call.arguments.keywords.iter().map(|it| Some((it.arg.as_deref()?, &it.value))).collect()
            }
            _ => None,
        }
    }

    /// The block for one look-up in `table`, if it has such entries.
    pub(super) fn table(&mut self, table: &'a Expr, member: &str) -> Option<BlockId> {
        let entries = self.entries(table)?;
        let choice = self.new_block(Block { is_choice: true, ..Block::default() });
        let lookup = self.new_block(Block::default());
        self.within(lookup, |reader| reader.link(choice, Gate::Always));
        self.within(choice, |reader| {
            let arms = reader.arms_for(entries, member, Gate::Always);
            reader.offer(Offer { from: lookup, arms, ..Offer::default() });
        });
        self.tables.insert(lookup, table);
        Some(lookup)
    }

    /// A table that is stored in an object or handed over as choices is looked up out of sight, by the code that it stands in.
    pub(super) fn note_stored_table(&mut self, table: &'a Expr) {
        let is_stored = match self.parents.last() {
            Some(_) => self.is_handed_over_as_choices(table),
            None => self.assignment_of(table).is_some_and(|it| it.targets[0].is_attribute_expr()),
        };
        if let Some(entries) = is_stored.then(|| self.entries(table)).flatten() {
            let arms = self.arms_for(entries, "", Gate::Optional);
            self.offer(Offer { from: self.block, arms, ..Offer::default() });
        }
    }

    pub(super) fn arms_for(&mut self, entries: Entries, member: &str, gate: Gate) -> Vec<(String, BlockId)> {
        let arm_for = |(word, value): (&str, &Expr)| {
            let arm = self.new_block(Block::default());
            self.locate(arm, value);
            self.link(arm, if self.names.is_optional_variant(word) { Gate::IfInstalled } else { gate });
            self.within(arm, |reader| parts(value).for_each(|part| reader.follow(part, member)));
            (word.to_lowercase(), arm)
        };
        entries.into_iter().map(arm_for).collect()
    }

    pub(super) fn leads_on(&self, part: &Expr) -> bool {
        string(part).is_some_and(is_dotted_name)
            || self.definition_named(part).is_some()
            || self.names.qualified(part).is_some_and(|name| !is_common(&name))
    }

    fn follow(&mut self, part: &Expr, member: &str) {
        match (self.definition_named(part), self.names.qualified(part), string(part)) {
            (Some(block), ..) => self.link(block, Gate::Always),
            (_, Some(name), _) => self.refer(&(name + member), Usage::Entry, part.range()),
            (_, _, Some(name)) if is_dotted_name(name) => self.refer(name, Usage::Offered, part.range()),
            _ => {}
        }
    }

    pub(super) fn definition_named(&self, name: &Expr) -> Option<BlockId> {
        match self.names.get(&name.as_name_expr()?.id)?.meaning {
            Meaning::Definition(block) => Some(block),
            _ => None,
        }
    }
}

/// What an entry stands for: itself, the members of a tuple, or all that `partial` is given.
fn parts(entry: &Expr) -> impl Iterator<Item = &Expr> {
    let (listed, named) = match entry.as_call_expr().filter(|_| is_partial(entry)) {
        Some(call) => (&call.arguments.args[..], &call.arguments.keywords[..]),
        None => (elements(entry).unwrap_or(std::slice::from_ref(entry)), &[][..]),
    };
    listed.iter().chain(named.iter().map(|it| &it.value))
}

pub(super) fn is_partial(entry: &Expr) -> bool {
    entry.as_call_expr().is_some_and(|call| last_name(&call.func) == Some("partial"))
}
