//! Branches whose arms are variants of one thing, so that every useful run takes one of them.

use ruff_python_ast::helpers::{any_over_body, any_over_expr};
use ruff_python_ast::{CmpOp, Expr, ExprContext, ExprSubscript, Stmt};
use ruff_text_size::TextRange;

use super::Reader;
use super::branches::{Arm, names_switch, value_of};
use super::endings::leaves;
use super::names::Meaning;
use super::offers::compared_with_words;
use super::outline::{Block, BlockId, Gate, Usage};
use super::syntax::{after_each, has_word, integer, lines, mentions};
use super::value::Value;

/// Words in a condition without which the script would have nothing to do.
const MAIN_JOBS: &[&str] = &["train", "is_main", "master"];
/// The same, in the value of a `mode` or `phase`. Other modes are those of an operation, such as `"bilinear"`.
const MODES: &[&str] = &["fit", "test", "eval", "infer", "sampl", "predict", "generat", "run"];
/// Words in the name of a variable that a run cannot do without.
const WORKERS: &[&str] = &["model", "net", "trainer", "agent", "runner", "solver", "backbone", "encoder"];

impl<'a> Reader<'a> {
    /// `if mode == "train" … elif mode == "test"` has no `else`, yet no useful run skips it.
    pub(super) fn some_arm_runs(&self, arms: &[Arm<'a>]) -> bool {
        let tests =
            || arms.iter().filter(|arm| arm.gate == Gate::Always && !arm.aborts).filter_map(|arm| arm.test);
        match (tests().next(), tests().count()) {
            (Some(test), 1) => {
                let is_job = |(_, words): (_, Vec<&str>)| words.iter().any(|word| mentions(word, MODES));
                let names_job = || compared_with_words(test).is_none_or(is_job);
                let text = self.text(test);
                arms.len() == 2
                    && (mentions(text, MAIN_JOBS)
                        || asks_for_first_process(text)
                        || mentions(text, &["mode ", "phase"]) && names_job())
                    && !mentions(text, &["pretrain", " and ", "self.training"])
                    && !names_switch(text)
            }
            (Some(_), 2..) => {
                let written = &arms[..arms.len() - 1];
                self.follow_one_setting(written)
                    && (self.define_variants(written)
                        || self.build_one_thing(written)
                        || self.imported_by_each(written).is_some())
            }
            _ => false,
        }
    }

    /// The arms that a run cannot avoid though they have alternatives: both sides of `if i == 0` in a loop over `i`, and
    /// for training, the one under `if mode == "train"`.
    pub(super) fn note_certain_arms(&mut self, arms: &[Arm<'a>], blocks: &[BlockId]) {
        if blocks.contains(&self.block) {
            return;
        }
        if arms.len() == 2
            && arms.iter().all(does_work)
            && arms[0].test.is_some_and(|it| self.asks_for_first_turn(it))
        {
            blocks.iter().for_each(|&arm| self.link(arm, Gate::Always));
        }
        let asks_for_training = |(setting, words): (&Expr, Vec<&str>)| {
            has_word(self.text(setting), &["mode", "phase", "action", "command"])
                && !mentions(self.text(setting), &["model"])
                && words.contains(&"train")
        };
        if let Some(at) =
            arms.iter().position(|arm| arm.test.and_then(compared_with_words).is_some_and(asks_for_training))
        {
            self.outline.blocks[blocks[at] as usize].is_for_training = true;
        }
    }

    fn asks_for_first_turn(&self, test: &Expr) -> bool {
        let counter = [" == 0", " != 0", " > 0"].iter().find_map(|end| self.text(test).strip_suffix(end));
        counter.filter(|name| self.names.is_local(name)).is_some_and(|name| {
            let mut loops =
                after_each(self.code_around(), "for").filter_map(|rest| rest.trim_start().strip_prefix(name));
            loops.any(|rest| {
                rest.starts_with(" in range(")
                    || rest.starts_with(',')
                        && lines(rest).next().is_some_and(|it| it.contains(" in enumerate("))
            })
        })
    }

    /// A function that fills a `global` on its first call cannot skip the arm in which that is still `None`.
    pub(super) fn settle_first_use(&self, arms: &mut [Arm<'a>]) {
        let [first, second] = arms else { return };
        let asks = |ending| {
            let name = first.test.and_then(|test| self.text(test).strip_suffix(ending));
            name.is_some_and(|name| {
                self.names.declared_global.contains(name) || self.is_filled_on_first_use(name, first.body)
            })
        };
        let is_first_use = first.test.is_some_and(|test| {
            self.makes_own_worker(test, first.body) || self.fills_what_is_missing(test, first.body)
        });
        let (unset, set) = match (is_first_use || asks(" is None"), asks(" is not None")) {
            (true, _) => (first, second),
            (_, true) => (second, first),
            _ => return,
        };
        let only_returns = matches!(set.body, [] | [Stmt::Return(_)]);
        if unset.gate == Gate::Always
            && !unset.aborts
            && !matches!(unset.body, [Stmt::Return(_)])
            && only_returns
        {
            set.gate = set.gate.max(Gate::Optional);
        }
    }

    /// `if not _kernel:` or `if "scan" not in _cache:`, and then an assignment to that global or entry.
    fn fills_what_is_missing(&self, test: &Expr, body: &[Stmt]) -> bool {
        let mut targets = body.iter().filter_map(Stmt::as_assign_stmt).map(|it| &it.targets[0]);
        match test {
            Expr::UnaryOp(negated) if negated.op.is_not() => {
                let name = self.text(&*negated.operand);
                self.names.declared_global.contains(name)
                    && self.is_unset(name)
                    && targets.any(|it| self.text(it) == name)
            }
            Expr::Compare(test)
                if let ([CmpOp::NotIn], [Expr::Name(cache)]) = (&*test.ops, &*test.comparators) =>
            {
                let is_entry = |it: &ExprSubscript| {
                    self.text(&*it.value) == cache.id && self.text(&*it.slice) == self.text(&*test.left)
                };
                self.function.is_some()
                    && !self.names.is_local(&cache.id)
                    && targets.filter_map(Expr::as_subscript_expr).any(is_entry)
            }
            _ => false,
        }
    }

    /// An attribute that starts as `None`, and gets from `body` what that imports.
    fn is_filled_on_first_use(&self, name: &str, body: &[Stmt]) -> bool {
        name.starts_with("self.")
            && body.iter().any(|it| it.is_import_from_stmt() || it.is_import_stmt())
            && body.iter().filter_map(Stmt::as_assign_stmt).any(|it| self.text(&it.targets[0]) == name)
            && self.code().contains(&format!("{name} = None"))
    }

    /// A language model starts every sequence with an empty cache and a whole prompt, so the arm for later steps is no way round the other.
    pub(super) fn settle_empty_cache(&self, arms: &mut [Arm<'a>]) {
        let [first, second] = arms else { return };
        let Some((name, question)) = first.test.and_then(|test| self.text(test).split_once(' ')) else {
            return;
        };
        let (empty, filled) = match question {
            "> 1" if name == "q_len" => (first, second),
            "== 1" if name == "q_len" => (second, first),
            _ if !matches!(name, "past_key_value" | "past_key_values" | "layer_past" | "past_kv") => return,
            "is None" => (first, second),
            "is not None" => (second, first),
            _ => return,
        };
        leave_no_way_round(empty, filled);
    }

    /// An `else` that only prints a complaint leaves the run without the model that every other arm makes.
    pub(super) fn settle_complaint(&self, arms: &mut [Arm<'a>]) {
        let [makers @ .., last] = arms else { return };
        last.aborts |= makers.len() > 1
            && !last.body.is_empty()
            && last.body.iter().all(|it| self.is_message(it))
            && self.build_one_thing(makers);
    }

    /// No useful run has only empty inputs, so the arm for those is no way round the other.
    pub(super) fn settle_empty_input(&self, arms: &mut [Arm<'a>]) {
        let [first, second] = arms else { return };
        let Some(test) = first.test.and_then(Expr::as_compare_expr) else { return };
        let ([op], [limit]) = (&*test.ops, &*test.comparators) else { return };
        let (empty, filled) = match (op, integer(limit)) {
            (CmpOp::Eq, Some(0)) | (CmpOp::Lt, Some(1)) => (first, second),
            (CmpOp::Gt | CmpOp::NotEq, Some(0)) | (CmpOp::GtE, Some(1)) => (second, first),
            _ => return,
        };
        if self.counts_data(&test.left) {
            leave_no_way_round(filled, empty);
        }
    }

    /// The size of a tensor. A `len` may be that of a list of settings, except in a method at work on its input.
    fn counts_data(&self, size: &Expr) -> bool {
        let is_at_work = self.class.is_some() && self.function.is_some_and(|it| &it.name != "__init__");
        let size = self.text(size);
        let counted = size.strip_prefix("len(").and_then(|rest| rest.strip_suffix(')'));
        [".numel()", ".nelement()", ".shape[0]", ".size(0)"].iter().any(|end| size.ends_with(end))
            || is_at_work && counted.is_some_and(|name| self.names.is_local(name))
    }

    /// `if getattr(self, "model", None) is None:` or `if not hasattr(self, "model"):`, and then `self.model = …`.
    fn makes_own_worker(&self, test: &Expr, body: &[Stmt]) -> bool {
        let test = self.text(test);
        let asks = test.starts_with("getattr(self,") && test.ends_with(" is None")
            || test.starts_with("not hasattr(self,")
            || test.ends_with(" not in self.__dict__");
        let is_asked_for = |name: &str| {
            name.strip_prefix("self.").is_some_and(|name| test.split(['"', '\'']).nth(1) == Some(name))
        };
        let mut assigned = body.iter().filter_map(Stmt::as_assign_stmt).map(|it| self.text(&it.targets[0]));
        asks && (self.workers_made_in(body).any(is_asked_for)
            || body.iter().any(Stmt::is_import_from_stmt) && assigned.any(is_asked_for))
    }

    /// On import, one setting picks which version of the file's definitions exists. With none of them, the
    /// rest of the file has nothing to call.
    fn define_variants(&self, arms: &[Arm]) -> bool {
        self.names.is_top_level()
            && arms.iter().filter(|arm| holds_definition(arm.body)).count() * 2 > arms.len()
    }

    /// Every arm makes the same variable, which has no usable value without them.
    fn build_one_thing(&self, arms: &[Arm]) -> bool {
        self.workers_made_in(arms[0].body)
            .any(|name| arms[1..].iter().all(|arm| self.workers_made_in(arm.body).any(|it| it == name)))
    }

    /// Only `arm` makes a variable that the statements after it use in any case, so no run gets far without it.
    pub(super) fn is_needed_by(&self, arm: &Arm, rest: &[Stmt]) -> bool {
        let is_used_in_any_case = |name: &str| {
            if self.names.get(name).is_some() || !self.outline.star_imports.is_empty() {
                // `None` is a value that the rest may allow for, and a star import may give one.
                return false;
            }
            let holds = |statement: &Stmt, context: ExprContext| {
                let is_it =
                    |expr: &Expr| expr.as_name_expr().is_some_and(|it| it.id == name && it.ctx == context);
                any_over_body(std::slice::from_ref(statement), is_it)
            };
            let mut before_next_value = rest.iter().take_while(|it| !holds(it, ExprContext::Store));
            before_next_value.any(|it| is_plain(it) && holds(it, ExprContext::Load))
        };
        // Behind a setting, any other variable may be one that the runs without it never get to.
        let is_vital = |name: &&str| {
            arm.gate > Gate::Always && (self.function.is_some() || *name == "device")
                || mentions(name, WORKERS)
        };
        !leaves(arm.body) && self.made_in(arm.body).filter(is_vital).any(is_used_in_any_case)
    }

    /// The variables such as `model` that have no usable value before `body` gives them one.
    fn workers_made_in(&self, body: &[Stmt]) -> impl Iterator<Item = &'a str> {
        self.made_in(body).filter(|name| mentions(name, WORKERS))
    }

    fn made_in(&self, body: &[Stmt]) -> impl Iterator<Item = &'a str> {
        let calls = body
            .iter()
            .filter_map(Stmt::as_assign_stmt)
            .filter(|it| it.value.is_call_expr() || self.text(&it.targets[0]) == "device");
        calls.map(|it| self.text(&it.targets[0])).filter(|name| self.is_unset(name))
    }

    /// The name that each arm imports from another place, and that has no meaning without them.
    pub(super) fn imported_by_each(&self, arms: &[Arm<'a>]) -> Option<&'a str> {
        let mut filled = arms.iter().filter(|arm| !arm.aborts && !arm.body.is_empty());
        let mut names = imported_names(filled.next()?.body).map(|(name, _)| name);
        let is_shared = |name: &&str| {
            filled.clone().next().is_some()
                && filled.clone().all(|arm| imported_names(arm.body).any(|(other, _)| other == *name))
        };
        names.find(is_shared).filter(|name| self.is_unset(name))
    }

    /// After the branch nobody knows which variant the name holds, so each counts as used in its own arm.
    /// A function imports it in order to use it. A module may only pass it on.
    pub(super) fn use_variant(&mut self, arm: &Arm<'a>, name: &str) {
        let import = imported_names(arm.body).find(|(imported, _)| *imported == name);
        let meaning = self.names.get(name).map(|bound| bound.meaning.clone());
        if let (Some((_, range)), Some(Meaning::Import(path))) = (import, meaning) {
            let usage = if self.function.is_some() { Usage::Offered } else { Usage::Mention };
            self.refer(&path, usage, range);
        }
    }

    /// A use of a name that several arms have imported or defined is a use of one of them. `member` follows the name, as in `.Net`.
    pub(super) fn use_variants(&mut self, name: &str, member: &str, range: TextRange) {
        let Some(variants) = self.names.get(name).and_then(|bound| bound.variants.clone()) else { return };
        let choice = self.new_block(Block { is_choice: true, ..Block::default() });
        self.link(choice, Gate::Always);
        for variant in variants.iter() {
            let arm = self.new_block(Block::default());
            if let Meaning::Definition(block) = variant {
                self.outline.blocks[arm as usize].at = self.outline.blocks[*block as usize].at;
            }
            self.within(choice, |reader| reader.link(arm, Gate::Always));
            self.within(arm, |reader| match variant {
                Meaning::Import(path) => reader.refer(&format!("{path}{member}"), Usage::Offered, range),
                Meaning::Definition(block) => reader.link(*block, Gate::Always),
                Meaning::Value(_) => {}
            });
        }
    }

    fn is_unset(&self, name: &str) -> bool {
        self.names.get(name).is_none_or(|bound| bound.meaning == Meaning::Value(Value::Placeholder))
    }

    fn follow_one_setting(&self, arms: &[Arm]) -> bool {
        let setting = |arm: &Arm| Some(self.text(compared_with_words(arm.test?)?.0));
        setting(&arms[0])
            .is_some_and(|first| !names_switch(first) && arms.iter().all(|arm| setting(arm) == Some(first)))
    }
}

fn does_work(arm: &Arm) -> bool {
    arm.gate == Gate::Always && !arm.aborts && !arm.body.is_empty()
}

/// If `usual` does work on the target, every run comes to it, and only some to `other`.
fn leave_no_way_round(usual: &Arm, other: &mut Arm) {
    if does_work(usual) {
        other.gate = other.gate.max(Gate::Optional);
    }
}

/// `rank == 0` or `opt.global_rank in [-1, 0]`, which holds for the only process there is.
fn asks_for_first_process(test: &str) -> bool {
    let (subject, rest) = test.split_once(' ').unwrap_or_default();
    let values = rest.strip_prefix("in ").map(|list| list.trim_matches(['[', ']', '(', ')', '{', '}']));
    subject.trim_end_matches("()").to_ascii_lowercase().ends_with("rank")
        && (matches!(rest, "== 0" | "<= 0") || matches!(values, Some("-1, 0" | "0, -1")))
}

/// A call or an assignment, all of which is evaluated.
fn is_plain(statement: &Stmt) -> bool {
    let may_skip = |expr: &Expr| matches!(expr, Expr::If(_) | Expr::BoolOp(_) | Expr::Lambda(_));
    value_of(statement).is_some_and(|value| !any_over_expr(value, may_skip))
}

fn holds_definition(body: &[Stmt]) -> bool {
    body.iter().any(|statement| match statement {
        Stmt::If(branch) => holds_definition(&branch.body),
        _ => statement.is_function_def_stmt() || statement.is_class_def_stmt(),
    })
}

fn imported_names(body: &[Stmt]) -> impl Iterator<Item = (&str, TextRange)> {
    body.iter().filter_map(Stmt::as_import_from_stmt).flat_map(|import| {
        let named = import.names.iter().filter(|alias| alias.name.as_str() != "*");
        named.map(|alias| (alias.asname.as_ref().unwrap_or(&alias.name).as_str(), import.range))
    })
}
