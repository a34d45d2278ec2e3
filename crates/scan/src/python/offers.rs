//! Places where a word chooses between alternatives: a ladder of comparisons, or a dictionary.

use ruff_python_ast::{BoolOp, CmpOp, Expr, ExprCall, ExprSubscript, Keyword};
use ruff_text_size::Ranged;

use super::Reader;
use super::names::{Meaning, is_common};
use super::outline::{Block, BlockId, Gate, Offer, Usage};
use super::syntax::{after_each, elements, is_dotted_name, last_name, method, string};
use crate::choices::is_choosing;

pub const KERNEL_WORDS: &[&str] = &["cuda", "cupy", "flash", "fused", "triton", "xformers", "apex", "native"];

/// The words and values of a dictionary, written with braces or as `dict(…)`.
type Entries<'a> = Vec<(&'a str, &'a Expr)>;

impl<'a> Reader<'a> {
    /// `arms` are the tests of an `if` with their blocks, less those that the target cannot finish. An `else` has no test.
    pub(super) fn note_ladder(&mut self, arms: impl Iterator<Item = (Option<&'a Expr>, BlockId)>) {
        let mut offer = Offer { from: self.block, ..Offer::default() };
        let mut is_understood = true;
        for (test, block) in arms.filter(|&(_, block)| block != self.block) {
            match test {
                Some(test) => is_understood &= self.add_arms(&mut offer, test, block),
                None => offer.otherwise = Some(block),
            }
        }
        offer.key = offer.key.filter(|_| is_understood);
        self.offer(offer);
    }

    /// The same for the cases of a `match`, each with the values that it takes.
    pub(super) fn note_cases(
        &mut self,
        subject: &Expr,
        cases: impl Iterator<Item = (Vec<&'a Expr>, BlockId)>,
    ) {
        if !is_choosing(self.text(subject)) {
            return;
        }
        let mut offer = Offer { from: self.block, key: option_in(subject), ..Offer::default() };
        for (values, block) in cases.filter(|&(_, block)| block != self.block) {
            offer.otherwise = offer.otherwise.or(values.is_empty().then_some(block));
            offer.arms.extend(values.into_iter().filter_map(string).map(|word| (word.to_lowercase(), block)));
        }
        self.offer(offer);
    }

    /// A word that asks for a faster kernel chooses no other model, and the user is free to change it.
    pub(super) fn offer(&mut self, offer: Offer) {
        let is_switch =
            |(word, _): &(String, _)| word.split(['_', '-', '*']).any(|part| KERNEL_WORDS.contains(&part));
        if !offer.arms.is_empty() && !offer.arms.iter().any(is_switch) {
            self.outline.offers.push(offer);
        }
    }

    /// The values of a setting such as `args.model` that make `test` true. Returns whether those are all.
    fn add_arms(&self, offer: &mut Offer, test: &Expr, block: BlockId) -> bool {
        match (test, compared_with_words(test)) {
            (Expr::BoolOp(any), _) if any.op == BoolOp::Or => {
                any.values.iter().filter(|test| !self.add_arms(offer, test, block)).count() == 0
            }
            (_, Some((setting, words))) if is_choosing(self.text(setting)) => {
                let (before, after) = match test {
                    Expr::Compare(test) if test.ops[0].is_in() && test.left.is_string_literal_expr() => {
                        ("*", "*")
                    }
                    Expr::Call(_) => ("", "*"),
                    _ => ("", ""),
                };
                offer.key = offer.key.take().or_else(|| option_in(setting));
                offer.arms.extend(
                    words.iter().map(|word| (format!("{before}{}{after}", word.to_lowercase()), block)),
                );
                true
            }
            _ => false,
        }
    }

    /// `{…}[word]`, or `METHODS[word].config.build`, which takes that member of whichever module is chosen.
    pub(super) fn look_up(&mut self, item: &'a ExprSubscript) {
        self.note_fetch(&item.value, &item.slice, item.ctx.is_store());
        let named = || self.tables.get(&self.definition_named(&item.value)?).copied();
        let Some(table) = item.value.is_dict_expr().then_some(&*item.value).or_else(named) else { return };
        let members = self.parents.iter().rev().map_while(|parent| parent.as_attribute_expr());
        let member: String = members.map(|it| format!(".{}", it.attr)).collect();
        if item.value.is_dict_expr() || !member.is_empty() {
            self.table(table, &member).into_iter().for_each(|lookup| self.link(lookup, Gate::Always));
        }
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
            (_, Some(name), _) => self.refer(&(name + member), Usage::Offered, part.range()),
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

/// The setting and the words of `kind == "a"`, `kind in ("a", "b")`, `"a" in kind` or `kind.startswith("a")`.
pub(super) fn compared_with_words(test: &Expr) -> Option<(&Expr, Vec<&str>)> {
    let (setting, values) = match test {
        Expr::Compare(test) => match (&*test.left, &*test.ops, &*test.comparators) {
            (word, [CmpOp::Eq | CmpOp::In], [setting]) if string(word).is_some() => (setting, word),
            (setting, [CmpOp::Eq | CmpOp::In], [values]) => (setting, values),
            _ => return None,
        },
        Expr::Call(call) => match (method(call), &*call.arguments.args) {
            (Some((setting, "startswith")), [start]) => (setting, start),
            _ => return None,
        },
        _ => return None,
    };
    let values = elements(values).unwrap_or(std::slice::from_ref(values));
    let words: Vec<&str> = values.iter().filter_map(string).collect();
    (!words.is_empty()).then_some((setting, words))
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

/// The `model` of `args.model` or `args.model.lower()`. A `name` or `type` could be that of anything.
fn option_in(setting: &Expr) -> Option<String> {
    let setting = setting.as_call_expr().and_then(method).map_or(setting, |(text, _)| text);
    let option = setting
        .as_attribute_expr()
        .filter(|it| matches!(last_name(&it.value), Some("args" | "opt" | "opts")))?;
    Some(option.attr.to_lowercase()).filter(|key| !matches!(key.as_str(), "name" | "type"))
}
