//! Places where a word chooses between alternatives, as in a ladder of comparisons.

use ruff_python_ast::{BoolOp, CmpOp, Expr};

use super::Reader;
use super::outline::{BlockId, Offer};
use super::syntax::{elements, last_name, method, string};
use crate::choices::is_choosing;

pub const KERNEL_WORDS: &[&str] = &["cuda", "cupy", "flash", "fused", "triton", "xformers", "apex", "native"];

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

/// The `model` of `args.model` or `args.model.lower()`. A `name` or `type` could be that of anything.
fn option_in(setting: &Expr) -> Option<String> {
    let setting = setting.as_call_expr().and_then(method).map_or(setting, |(text, _)| text);
    let option = setting
        .as_attribute_expr()
        .filter(|it| matches!(last_name(&it.value), Some("args" | "opt" | "opts")))?;
    Some(option.attr.to_lowercase()).filter(|key| !matches!(key.as_str(), "name" | "type"))
}
