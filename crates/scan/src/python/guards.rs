//! Tests that keep code from the target only because they ask for CUDA, where any GPU would do.

use ruff_python_ast::{BoolOp, CmpOp, Expr, ExprCompare, Stmt, StmtFunctionDef, StmtIf, UnaryOp};
use ruff_text_size::{Ranged, TextRange};

use super::Reader;
use super::branches::statements_in;
use super::facts::Word;
use super::names::is_common;
use super::outline::BlockId;
use super::slot::Slot;
use super::syntax::{
    boolean, device_kind, elements, has_word, integer, last_name, lines, mentions, method, string,
};
use super::truth::{Truth, option_fetched_by};
use super::value::Value;

/// What must change for a test to come out the other way.
#[derive(Debug, Clone, Default)]
pub struct Opening {
    /// The `cuda-test` hits to widen.
    pub questions: Vec<TextRange>,
    /// It reads a switch such as `args.cuda`, which gets its value elsewhere.
    pub has_switch: bool,
    /// The file sets that switch by a test for CUDA.
    pub is_answered: bool,
    /// The branch, or the code just after it, names the target's device, or its `else` moves to the run's.
    pub is_beside_target: bool,
}

impl Opening {
    const SWITCH: Self =
        Self { questions: Vec::new(), has_switch: true, is_answered: false, is_beside_target: false };

    fn of(question: TextRange) -> Self {
        Self { questions: vec![question], ..Self::default() }
    }

    /// It asks the machine or a tensor, and not just a switch.
    pub fn asks(&self) -> bool {
        !self.questions.is_empty()
    }

    fn and(mut self, other: Self) -> Self {
        self.questions.extend(other.questions);
        Self {
            has_switch: self.has_switch || other.has_switch,
            is_answered: self.is_answered || other.is_answered,
            ..self
        }
    }
}

fn all(mut parts: impl Iterator<Item = Option<Opening>>) -> Option<Opening> {
    parts.try_fold(Opening::default(), |all, part| Some(all.and(part?)))
}

impl<'a> Reader<'a> {
    /// What lets `test` come out as `wanted` on the target. Nothing, if widening is not enough.
    pub fn opening(&self, test: &Expr, wanted: bool) -> Option<Opening> {
        match test {
            Expr::UnaryOp(negated) if negated.op == UnaryOp::Not => self.opening(&negated.operand, !wanted),
            Expr::Named(kept) => self.opening(&kept.value, wanted),
            Expr::Call(call)
                if let ("bool" | "int", [inner]) = (self.text(&*call.func), &*call.arguments.args) =>
            {
                self.opening(inner, wanted)
            }
            Expr::BoolOp(chain) => {
                let parts = chain.values.iter().map(|part| self.opening(part, wanted));
                if (chain.op == BoolOp::And) == wanted {
                    all(parts)
                } else {
                    parts.flatten().reduce(Opening::and)
                }
            }
            _ => match self.truth(test).not_if(!wanted) {
                Truth::No => self.part_opening(test, wanted),
                Truth::Installed => None,
                _ => (!self.describes_cuda(test)).then(Opening::default),
            },
        }
    }

    /// For a test without `and`, `or` or `not`, which does not come out as `wanted`.
    fn part_opening(&self, test: &Expr, wanted: bool) -> Option<Opening> {
        if let Expr::Compare(comparison) = test {
            return self.comparison_opening(comparison, wanted);
        }
        match (self.question(test), self.switch(test)) {
            (Some(question), _) if wanted => Some(Opening::of(question)),
            (_, Some(name)) => ((self.truth_by_name(name) == Truth::No) == wanted).then(|| Opening {
                is_answered: self.answers.get(self.text(test)).is_some_and(Opening::asks),
                ..Opening::SWITCH
            }),
            _ if !wanted => self.answers.get(self.text(test)).cloned(),
            // No hit stands at the call of a function of the file's own, so that test is left to the user.
            _ if self.is_own_predicate(test) => Some(Opening::of(test.range())),
            _ => self.answers.get(self.text(test)).cloned(),
        }
    }

    /// `count > 0`, `args.gpu is not None` and `device.type == "cuda"`, but not `count > 1`.
    fn comparison_opening(&self, comparison: &ExprCompare, wanted: bool) -> Option<Opening> {
        let ([op], [right]) = (&*comparison.ops, &*comparison.comparators) else { return None };
        let asks_for_several = integer(right)
            .is_some_and(|count| count > 1 || count == 1 && matches!(op, CmpOp::Gt | CmpOp::LtE));
        let named = [right, &comparison.left].into_iter().find_map(|side| self.cuda_named_by(side));
        match string(right) {
            Some("gpu") => Some(Opening::SWITCH),
            _ if named.is_some() => {
                named.filter(|_| wanted == matches!(op, CmpOp::Eq | CmpOp::In)).map(Opening::of)
            }
            _ if asks_for_several || self.truth(&comparison.left) != Truth::No => None,
            _ => self.opening(&comparison.left, true),
        }
    }

    /// The string in `"cuda:0"` or `torch.device("cuda")`, or the first in a list.
    fn cuda_named_by(&self, side: &Expr) -> Option<TextRange> {
        if let Some(listed) = elements(side) {
            return listed.iter().find_map(|it| self.cuda_named_by(it));
        }
        let name = self.names.inside_device(side);
        (device_kind(string(name)?) == Some("cuda")).then(|| name.range())
    }

    /// The place of the `cuda-test` hit, which has a fix if the patch can widen the test.
    fn question(&self, test: &Expr) -> Option<TextRange> {
        match test {
            Expr::Call(call) => {
                if let (Some((_, "startswith")), [prefix]) = (method(call), &*call.arguments.args) {
                    return self.cuda_named_by(prefix);
                }
                let name = self.names.qualified(&call.func)?;
                let is_asked =
                    matches!(&*name, "torch.backends.cuda.is_built" | "torch.backends.cudnn.is_available");
                (is_asked || is_probe(&name)).then(|| call.func.range())
            }
            Expr::Attribute(_) => {
                (is_about_tensor(test) || self.names.is(test, "torch.version.cuda")).then(|| test.range())
            }
            _ => None,
        }
    }

    fn is_own_predicate(&self, test: &Expr) -> bool {
        self.property_truth(test).is_some()
            || test
                .as_call_expr()
                .map(|call| self.text(&*call.func))
                .is_some_and(|name| self.predicates.contains_key(name) && !self.asks_for_processes(name))
    }

    /// Such a function says no with any GPU.
    fn asks_for_processes(&self, function: &str) -> bool {
        let code = self.function_named(function).map(|it| self.text(it)).unwrap_or_default();
        mentions(code, &["is_initialized", "world_size"]) && !mentions(code, &["cuda", "gpu"])
    }

    /// Such as `torch.cuda.get_device_capability()[0] > 7`, which only the test before it keeps from failing.
    fn describes_cuda(&self, test: &Expr) -> bool {
        let text = self.text(test);
        let rest = |(at, _): (usize, _)| &text[at + "torch.cuda.".len()..];
        text.match_indices("torch.cuda.")
            .map(rest)
            .any(|name| !name.starts_with("is_available") && !name.starts_with("device_count"))
    }

    /// The name in `args.cuda`, `use_gpu()` or `len(gpu_ids)`.
    fn switch<'e>(&self, test: &'e Expr) -> Option<&'e str> {
        let Expr::Call(call) = test else { return last_name(test).filter(|name| self.is_switch(name)) };
        match (last_name(&call.func), &*call.arguments.args) {
            (Some("len" | "bool"), [inner]) => self.switch(inner),
            _ => option_fetched_by(call)
                .filter(|name| self.is_switch(name))
                .or_else(|| self.switch(&call.func)),
        }
    }

    fn is_switch(&self, name: &str) -> bool {
        mentions(name, &["cuda", "gpu"])
            && !mentions(name, &["multi"])
            && matches!(self.truth_by_name(name), Truth::Yes | Truth::No)
    }

    /// An arm runs if the tests of the `earlier` ones fail and its `own` holds.
    pub(super) fn opening_of_arm<'e>(
        &self,
        earlier: impl Iterator<Item = &'e Expr>,
        own: Option<&'e Expr>,
    ) -> Option<Opening> {
        let tests = earlier.map(|test| (test, false)).chain(own.map(|test| (test, true)));
        all(tests.map(|(test, wanted)| self.opening(test, wanted)))
    }

    pub(super) fn note_guard(&mut self, block: BlockId, opening: Option<Opening>) {
        let Some(opening) = opening else { return };
        let is_beside_target = self.statement.is_some_and(|branch| {
            let after = self.code().get(branch.end().to_usize()..).unwrap_or_default();
            let mut near =
                lines(after).filter(|line| !line.trim().is_empty()).take(2).chain([self.text(branch)]);
            let otherwise =
                branch.as_if_stmt().and_then(|it| it.elif_else_clauses.last()).filter(|it| it.test.is_none());
            let moves_to_device = |code: &str| {
                code.split(".to(")
                    .skip(1)
                    .any(|rest| mentions(rest.split(')').next().unwrap_or_default(), &["dev"]))
            };
            near.any(|code| has_word(code, &[self.device_name()]))
                || !self.outline.blocks[block as usize].is_else
                    && otherwise.is_some_and(|it| moves_to_device(self.text(it)))
        });
        self.outline.guards.push((block, Opening { is_beside_target, ..opening }));
    }

    /// After `found = torch.cuda.is_available()`, a test of that variable is widened on this line.
    pub(super) fn note_answer(&mut self, variable: &Expr, value: &Expr, known: Value) {
        let is_denial = known == Value::Test(Truth::Yes);
        if is_denial || matches!(known, Value::CudaProbe | Value::Test(Truth::No)) {
            match self.opening(value, !is_denial).filter(|it| !is_denial || it.asks()) {
                Some(opening) => self.answers.insert(self.text(variable), opening),
                None => self.answers.remove(self.text(variable)),
            };
        }
    }

    /// Whether `expr` is `torch.cuda.device_count()`, or a variable that holds it.
    pub fn counts_gpus(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Call(call) => self.names.is(&call.func, "torch.cuda.device_count"),
            Expr::Name(_) | Expr::Attribute(_) if !self.answers.is_empty() => {
                let asked =
                    self.answers.get(self.text(expr)).filter(|_| self.value(expr) == Value::Test(Truth::No));
                asked.is_some_and(
                    |it| matches!(it.questions[..], [only] if self.text(only).ends_with("device_count")),
                )
            }
            _ => false,
        }
    }

    /// The formula around the test being visited, what it is for, and whether it is all of a statement's test.
    fn formula<'e>(&mut self, question: &'e Expr) -> (&'e Expr, Slot<'a>, bool)
    where
        'a: 'e,
    {
        let formula = self.parents.iter().rev().take_while(|parent| is_logic(parent)).count();
        let inner = self.parents.split_off(self.parents.len() - formula);
        let whole = inner.first().copied().unwrap_or(question);
        let found = (whole, self.slot(whole), self.parents.is_empty());
        self.parents.extend(inner);
        found
    }

    /// The positions at which the file's functions and classes take a parameter of this name.
    pub fn places_of(&self, parameter: &str) -> Vec<Word> {
        let place = |(name, function): &(Word, &StmtFunctionDef)| {
            let names = function.parameters.iter().map(|it| it.name().as_str());
            let position =
                names.skip_while(|it| matches!(*it, "self" | "cls")).position(|it| it == parameter)?;
            Some(name.at(position))
        };
        self.signatures.iter().filter_map(place).collect()
    }

    /// Where the answer to the test being visited goes, if that is no on the target.
    pub fn answer_slot(&mut self, question: &Expr) -> Slot<'a> {
        let (whole, slot, _) = self.formula(question);
        let is_widened = self.truth(whole) == Truth::No && self.opening(whole, true).is_some();
        if is_widened { slot } else { Slot::Other }
    }

    /// After `found = torch.cuda.is_available()`, `Net(use_cuda=found)` sets a switch as the test itself would.
    pub(super) fn pass_on_answer(&mut self, variable: &Expr) {
        let Some(answer) = self.answers.get(self.text(variable)).cloned() else { return };
        let is_handed_on = |slot| matches!(slot, Slot::Argument(..) | Slot::Named(_));
        if !is_handed_on(self.slot(variable)) && !is_handed_on(self.answer_slot(variable)) {
            return;
        }
        crate::rules::flags::handed_on(self, variable, &answer.questions);
        if self.sets_switch(variable) {
            let asked = self.hits.iter_mut().filter(|hit| answer.questions.contains(&hit.range));
            asked.for_each(|hit| hit.sets_switch = true);
        }
    }

    /// Whether the answer to the test being visited goes into a switch, as in
    /// `args.cuda = args.cuda and torch.cuda.is_available()`, or vets one.
    pub fn sets_switch(&mut self, question: &Expr) -> bool {
        let (whole, slot, is_whole_test) = self.formula(question);
        // The name may change on its way to the test, as from `options.HP_gpu` to `self.gpu`.
        let is_setting = |name: &str| {
            let last = name.rsplit(['_', '.']).next().unwrap_or(name);
            self.is_switch(name) || self.is_switch(last) && !mentions(name, &["multi"])
        };
        let sets = match (slot, self.statement) {
            (_, Some(Stmt::AugAssign(change))) if is_whole_test => {
                last_name(&change.target).is_some_and(is_setting)
            }
            (Slot::Returned, _) => self.function.is_some_and(|function| self.is_switch(&function.name)),
            (Slot::Examined, Some(Stmt::If(branch))) => {
                let stays_off = self.truth(whole) == Truth::No && self.opening(whole, true).is_none();
                is_whole_test && !stays_off && self.vets_switch(branch)
            }
            // `assert not args.cuda or torch.cuda.is_available()`
            (Slot::Examined, Some(Stmt::Assert(_))) => is_whole_test && self.truth(whole) == Truth::Yes,
            (Slot::Argument(call, Some("default")), _) => {
                let mut flags = call.arguments.args.iter().filter_map(string);
                flags.any(|flag| self.is_switch(&flag.replace('-', "_")))
            }
            // The parameter that gets it may well be named like one.
            (Slot::Argument(call, None), _) => {
                let is_own = self.names.qualified(&call.func).is_none_or(|name| !is_common(&name));
                is_own
                    && !slot.is_prose()
                    && !self.text(whole).contains("range(")
                    && !matches!(slot.callee(), Some("format" | "str" | "range"))
            }
            _ => slot.label().is_some_and(is_setting),
        };
        sets && !self.describes_cuda(whole)
    }

    /// `if not torch.cuda.is_available():` and then `args.cuda = False`, or an error.
    fn vets_switch(&self, branch: &StmtIf) -> bool {
        let assigns = |statement: &Stmt| {
            let mut targets = statement.as_assign_stmt().into_iter().flat_map(|assign| &assign.targets);
            targets.any(|target| self.switch(target).is_some())
        };
        statements_in(branch).any(assigns)
            || self.aborts(&branch.body) && !self.text(&*branch.test).contains("is_cuda")
    }
}

pub fn is_probe(name: &str) -> bool {
    matches!(name, "torch.cuda.is_available" | "torch.cuda.device_count")
}

/// `x.is_cuda`, but not `self.is_cuda`, which is a switch.
pub fn is_about_tensor(expr: &Expr) -> bool {
    expr.as_attribute_expr().is_some_and(|attribute| {
        &attribute.attr == "is_cuda"
            && !matches!(last_name(&attribute.value), Some("self" | "args" | "opt" | "config" | "cfg"))
    })
}

/// It passes on the answer of a test inside it, and nothing else.
fn is_logic(parent: &Expr) -> bool {
    match parent {
        Expr::BoolOp(_) | Expr::Compare(_) | Expr::Lambda(_) => true,
        Expr::UnaryOp(negated) => negated.op == UnaryOp::Not,
        Expr::If(choice) => [&choice.body, &choice.orelse].iter().any(|arm| {
            boolean(arm).is_some()
                || integer(arm).is_some()
                || arm.is_none_literal_expr()
                || elements(arm).is_some_and(<[_]>::is_empty)
        }),
        Expr::Call(call) => {
            call.arguments.is_empty()
                || matches!(last_name(&call.func), Some("bool" | "int" | "list" | "range" | "startswith"))
        }
        _ => false,
    }
}
