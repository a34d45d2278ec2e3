//! Places where a word chooses between alternatives: a ladder of comparisons, or a dictionary.

use ruff_python_ast::{BoolOp, CmpOp, Expr, ExprDict, ExprSubscript};
use ruff_text_size::Ranged;

use super::Reader;
use super::names::{Meaning, is_common};
use super::outline::{Block, BlockId, Gate, Offer, Usage};
use super::syntax::{elements, is_dotted_name, last_name, method, string};
use crate::choices::is_choosing;

pub const KERNEL_WORDS: &[&str] = &["cuda", "cupy", "flash", "fused", "triton", "xformers", "apex", "native"];

impl<'a> Reader<'a> {
    /// `arms` are the tests of an `if` with their blocks, less those that the target cannot finish. An `else` has no test.
    pub(super) fn note_ladder(&mut self, arms: impl Iterator<Item = (Option<&'a Expr>, BlockId)>) {
        let mut offer = Offer { from: self.block, ..Offer::default() };
        for (test, block) in arms.filter(|&(_, block)| block != self.block) {
            match test {
                Some(test) => {
                    offer.arms.extend(self.words(test).into_iter().map(|word| (word.to_lowercase(), block)))
                }
                None => offer.otherwise = Some(block),
            }
        }
        self.offer(offer);
    }

    /// A word that asks for a faster kernel chooses no other model, and the user is free to change it.
    fn offer(&mut self, offer: Offer) {
        let is_switch =
            |(word, _): &(String, _)| word.split(['_', '-']).any(|part| KERNEL_WORDS.contains(&part));
        if !offer.arms.is_empty() && !offer.arms.iter().any(is_switch) {
            self.outline.offers.push(offer);
        }
    }

    /// The values of a setting such as `args.model` that make `test` true.
    fn words(&self, test: &'a Expr) -> Vec<&'a str> {
        match (test, compared_with_words(test)) {
            (Expr::BoolOp(any), _) if any.op == BoolOp::Or => {
                any.values.iter().flat_map(|test| self.words(test)).collect()
            }
            (_, Some((setting, words))) if is_choosing(self.text(setting)) => words,
            _ => Vec::new(),
        }
    }

    /// `{…}[word]`, or `METHODS[word].config.build`, which takes that member of whichever module is chosen.
    pub(super) fn look_up(&mut self, item: &'a ExprSubscript) {
        let named = || self.tables.get(&self.definition_named(&item.value)?).copied();
        let Some(table) = item.value.as_dict_expr().or_else(named) else { return };
        let members = self.parents.iter().rev().map_while(|parent| parent.as_attribute_expr());
        let member: String = members.map(|it| format!(".{}", it.attr)).collect();
        if item.value.is_dict_expr() || !member.is_empty() {
            self.table(table, &member).into_iter().for_each(|lookup| self.link(lookup, Gate::Always));
        }
    }

    /// The block for one look-up in a dictionary of classes, functions or dotted names, if it is one.
    pub(super) fn table(&mut self, table: &'a ExprDict, member: &str) -> Option<BlockId> {
        let has_words = table.iter().all(|item| item.key.as_ref().and_then(string).is_some());
        if !has_words || !table.iter_values().flat_map(parts).any(|part| self.leads_on(part)) {
            return None;
        }
        let choice = self.new_block(Block { is_choice: true, ..Block::default() });
        let lookup = self.new_block(Block::default());
        self.within(lookup, |reader| reader.link(choice, Gate::Always));
        let mut offer = Offer { from: lookup, ..Offer::default() };
        for item in table {
            let arm = self.new_block(Block::default());
            self.locate(arm, item);
            let is_optional =
                item.key.as_ref().and_then(string).is_some_and(|it| self.names.is_optional_variant(it));
            self.within(choice, |reader| {
                reader.link(arm, if is_optional { Gate::IfInstalled } else { Gate::Always })
            });
            self.within(arm, |reader| parts(&item.value).iter().for_each(|part| reader.follow(part, member)));
            offer.arms.extend(item.key.as_ref().and_then(string).map(|word| (word.to_lowercase(), arm)));
        }
        self.offer(offer);
        self.tables.insert(lookup, table);
        Some(lookup)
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

/// What an entry stands for: itself, the members of a tuple, or the function inside `partial`.
fn parts(entry: &Expr) -> &[Expr] {
    match entry.as_call_expr().filter(|call| last_name(&call.func) == Some("partial")) {
        Some(call) => call.arguments.args.get(..1).unwrap_or_default(),
        None => elements(entry).unwrap_or(std::slice::from_ref(entry)),
    }
}
