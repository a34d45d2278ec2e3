//! Walks branches, and works out which of their arms the target takes.

use ruff_python_ast::visitor::Visitor;
use ruff_python_ast::{BoolOp, Expr, ExprBoolOp, ExprIf, MatchCase, Pattern, Stmt, StmtIf, StmtMatch};

use super::Reader;
use super::endings::leaves;
use super::facts::Fact;
use super::guards::Opening;
use super::outline::{Block, BlockId, Gate, MAIN};
use super::syntax::{device_kind, has_word, last_name, method, string};
use super::truth::{Truth, is_about_processes};
use super::value::Value;
use crate::rules::{self, fallbacks::Sides};

/// Words in a condition that chooses between a fast path and a plain one.
#[rustfmt::skip]
const SWITCHES: &[&str] = &[
    "use_", "enable", "disable", "fused", "flash", "triton", "kernel", "impl", "backend", "fast", "native", "ref",
];

pub fn names_switch(text: &str) -> bool {
    has_word(text, SWITCHES)
}

pub(super) struct Arm<'a> {
    pub test: Option<&'a Expr>,
    pub body: &'a [Stmt],
    pub gate: Gate,
    pub aborts: bool,
}

/// Gives each arm its gate, from the truth of its own test and of those before it.
#[derive(Default)]
struct Ladder {
    rest: Option<Gate>,
}

impl Ladder {
    fn step(&mut self, truth: Truth) -> Gate {
        let own = match truth {
            Truth::No => Gate::Skipped,
            Truth::Installed => Gate::IfInstalled,
            _ => Gate::Always,
        };
        let gate = own.max(self.rest.unwrap_or(Gate::Always));
        self.rest = self.rest.max(match truth {
            Truth::Yes => Some(Gate::Skipped),
            Truth::Missing => Some(Gate::IfInstalled),
            _ => None,
        });
        gate
    }
}

impl<'a> Reader<'a> {
    /// The block for code behind `gate`, which is the current one if there is no gate.
    pub(super) fn behind(&mut self, gate: Gate) -> BlockId {
        if gate == Gate::Always {
            return self.block;
        }
        let is_gated = self.current().is_gated || gate > Gate::Optional;
        let block = self.new_block(Block { is_conditional: true, is_gated, ..Block::default() });
        self.link(block, gate);
        block
    }

    /// A block for each gate. The ungated ones are alternatives, of which one runs.
    fn alternatives(&mut self, gates: &[Gate]) -> Vec<BlockId> {
        if gates.iter().filter(|&&gate| gate == Gate::Always).count() < 2 {
            return gates.iter().map(|&gate| self.behind(gate)).collect();
        }
        let arm = Block {
            is_conditional: true,
            follows_state: false,
            is_for_training: false,
            is_else: false,
            ..self.current()
        };
        let choice = self.new_block(Block { is_choice: true, ..arm });
        self.link(choice, Gate::Always);
        let block_for = |&gate: &Gate| {
            if gate != Gate::Always {
                return self.behind(gate);
            }
            let block = self.new_block(arm);
            self.within(choice, |reader| reader.link(block, Gate::Always));
            block
        };
        gates.iter().map(block_for).collect()
    }

    pub(super) fn if_statement(&mut self, statement: &'a Stmt, branch: &'a StmtIf, rest: &'a [Stmt]) {
        if is_main_guard(&branch.test) {
            self.outline.traits.has_main = true;
            self.within(MAIN, |reader| reader.visit_body(&branch.body));
            return branch.elif_else_clauses.iter().for_each(|clause| self.visit_body(&clause.body));
        }
        rules::flags::guard(self, &branch.test, branch.body.iter().filter_map(value_of));
        let mut arms = self.arms(branch, rest);
        self.settle_first_use(&mut arms);
        self.settle_empty_input(&mut arms);
        self.settle_empty_cache(&mut arms);
        self.settle_complaint(&mut arms);
        self.note_dormant(&arms);
        let has_else = branch.elif_else_clauses.last().is_some_and(|clause| clause.test.is_none());
        let mut takes_rest = !has_else && self.rest_is_an_arm(&arms);
        if arms.iter().filter(|arm| arm.gate == Gate::Always).all(|arm| arm.aborts) {
            // The target's own way ends in an error, so the test is a demand and no fallback.
            rules::device::demand(self, &branch.test, self.demanded(&branch.test, &arms));
            let mut later = arms[1..].iter().filter(|arm| !arm.aborts).filter_map(|arm| arm.test);
            if let Some(probe) = later.find(|test| self.value(test) == Value::CudaProbe) {
                rules::device::demand(self, probe, self.truth(probe));
            }
            let tests = arms.iter().filter_map(|arm| arm.test?.as_compare_expr());
            let names: Vec<&Expr> = tests.flat_map(|test| &test.comparators).collect();
            if !self.text(&*branch.test).contains("cuda") {
                rules::device_names::cases(self, &branch.test, &names);
            }
            arms.iter_mut().filter(|arm| !arm.aborts).for_each(|arm| arm.gate = Gate::Always);
            takes_rest = false;
        }
        if !has_else && !takes_rest && self.some_arm_runs(&arms) {
            arms.pop();
        } else if arms.len() == 2
            && arms[1].body.iter().all(|it| self.is_message(it))
            && (!has_else || arms[0].gate > Gate::Always)
            && self.is_needed_by(&arms[0], rest)
        {
            rules::device::needed_arm(self, &branch.test);
            arms.pop();
            (arms[0].gate, takes_rest) = (Gate::Always, false);
        }
        let gate = |arm: &Arm| if arm.aborts { arm.gate.max(Gate::Optional) } else { arm.gate };
        let blocks = self.alternatives(&arms.iter().map(gate).collect::<Vec<_>>());
        if arms.len() == 2 {
            self.note_state(&branch.test, &blocks);
        }
        self.note_process_switch(&branch.test, &blocks);
        let usable = arms.iter().zip(&blocks).filter(|(arm, _)| !arm.aborts && arm.gate == Gate::Always);
        self.note_ladder(usable.map(|(arm, &block)| (arm.test, block)));
        self.note_certain_arms(&arms, &blocks);
        self.require_imports(&arms);
        let variant = self.imported_by_each(&arms);
        let openings = self.openings(&arms);
        blocks.iter().zip(&openings).for_each(|(&block, opening)| self.note_guard(block, opening.clone()));
        for (index, (arm, &block)) in arms.iter().zip(&blocks).enumerate() {
            self.statement = Some(statement);
            self.locate(block, arm.test.unwrap_or(&branch.test));
            self.outline.blocks[block as usize].is_else |= arm.test.is_none() && block != self.block;
            let is_asked = index == 0 || arm.gate == Gate::Always;
            self.within(if is_asked { self.block } else { block }, |reader| {
                arm.test.into_iter().for_each(|test| reader.visit_expr(test));
            });
            self.within(block, |reader| {
                reader.visit_body(arm.body);
                variant.into_iter().for_each(|name| reader.use_variant(arm, name));
            });
        }
        if arms.iter().any(|arm| arm.gate == Gate::Skipped) {
            rules::branch(self, branch);
            self.latest_device_branch = Some(branch.range);
        }
        let guard = openings.iter().enumerate().find_map(|(index, it)| Some((index, it.as_ref()?)));
        if let Some((index, opening)) = guard.filter(|_| arms.len() == 2) {
            let (taken, skipped) = (arms[1 - index].body, arms[index].body);
            let sides = Sides { taken, skipped, block: blocks[index], asks: opening.asks() };
            rules::fallbacks::open_branch(self, branch, &sides);
        }
        if takes_rest {
            self.block = blocks[blocks.len() - 1];
        } else if has_else {
            // Where the target's arms all return, only the other arms come to the remaining statements.
            let going_on = arms.iter().zip(openings).filter(|(arm, _)| !arm.aborts && !leaves(arm.body));
            if let Some((arm, opening)) = going_on.min_by_key(|(arm, _)| arm.gate) {
                self.block = self.behind(arm.gate);
                self.note_guard(self.block, opening);
            }
        }
    }

    /// For each arm that the target skips, what would let it run.
    fn openings(&self, arms: &[Arm]) -> Vec<Option<Opening>> {
        let opening = |(index, arm): (usize, &Arm)| {
            let earlier = arms[..index].iter().filter_map(|arm| arm.test);
            (arm.gate == Gate::Skipped).then(|| self.opening_of_arm(earlier, arm.test)).flatten()
        };
        let mut openings: Vec<_> = arms.iter().enumerate().map(opening).collect();
        // If that ends in an error, the run must go one of the other ways, whatever they ask for.
        let dead_end = openings.last().cloned().flatten().filter(|_| arms.last().is_some_and(|it| it.aborts));
        for (_, opening) in arms.iter().zip(&mut openings).filter(|(arm, _)| arm.gate == Gate::Skipped) {
            *opening = opening.take().or_else(|| dead_end.clone());
        }
        openings
    }

    /// The arms of an `if`. The last is always an `else`, empty if none is written.
    fn arms(&self, branch: &'a StmtIf, rest: &'a [Stmt]) -> Vec<Arm<'a>> {
        let mut ladder = Ladder::default();
        let clauses = branch.elif_else_clauses.iter().map(|clause| (clause.test.as_ref(), &clause.body[..]));
        let mut arms: Vec<Arm> = std::iter::once((Some(&*branch.test), &branch.body[..]))
            .chain(clauses)
            .map(|(test, body)| {
                let gate = ladder.step(test.map_or(Truth::Yes, |test| self.truth(test)));
                Arm { test, body, gate, aborts: self.aborts(body) }
            })
            .collect();
        if arms.iter().all(|arm| arm.test.is_some()) {
            // After `if x.is_cuda … elif not x.is_cuda: raise`, no case is left.
            let is_closed = matches!(&arms[..], [first, second] if first.gate == Gate::Skipped && second.aborts && second.gate == Gate::Always && ladder.rest == Some(Gate::Skipped));
            let aborts = is_closed || arms.iter().all(|arm| leaves(arm.body)) && self.comes_to_nothing(rest);
            arms.push(Arm { test: None, body: &[], gate: ladder.step(Truth::Yes), aborts });
        }
        arms
    }

    /// What the one arm that does not abort would need to be true.
    fn demanded(&self, test: &Expr, arms: &[Arm]) -> Truth {
        if arms[0].aborts { self.truth(test).not() } else { self.truth(test) }
    }

    /// After `if not x.is_cuda: return plain(x)`, the remaining statements are the `else`.
    fn rest_is_an_arm(&self, arms: &[Arm]) -> bool {
        let Some((last, written)) = arms.split_last() else { return false };
        let mut open = written.iter().filter(|arm| arm.gate == Gate::Always && !arm.aborts).peekable();
        let is_fallback = |arm: &Arm| arm.test.is_some_and(|test| names_switch(self.text(test)));
        open.peek().is_some()
            && open.all(|arm| leaves(arm.body) && (last.gate > Gate::Always || is_fallback(arm)))
    }

    fn note_state(&mut self, test: &Expr, arms: &[BlockId]) {
        if !arms.contains(&self.block) && self.is_state(test) {
            arms.iter().for_each(|&arm| self.outline.blocks[arm as usize].follows_state = true);
        }
        let negated = self.text(test).strip_prefix("not ");
        let flag = negated.unwrap_or(self.text(test)).trim_start_matches("self.").trim_start_matches("is_");
        if !matches!(flag, "train" | "training") {
            return;
        }
        let training = arms[usize::from(negated.is_some())];
        self.outline.blocks[training as usize].is_for_training |= training != self.block;
    }

    /// `if distributed:` is taken to be off, but a parameter of that name may turn out to be on.
    fn note_process_switch(&mut self, test: &Expr, arms: &[BlockId]) {
        let (switch, arm) = match (test, arms) {
            (Expr::UnaryOp(negated), [_, other]) => (&*negated.operand, *other),
            (_, [first, ..]) => (test, *first),
            _ => return,
        };
        let is_parameter = |name: &str| match (switch, self.function) {
            (Expr::Name(_), Some(function)) => {
                function.parameters.includes(name) && (self.class.is_none() || &function.name == "__init__")
            }
            (Expr::Attribute(member), _) => self.text(&*member.value) == "self",
            _ => false,
        };
        let name =
            last_name(switch).filter(|it| self.outline.blocks[arm as usize].is_gated && is_parameter(it));
        let name = name.map(str::to_ascii_lowercase).filter(|it| it.split('_').any(is_about_processes));
        if self.value(switch) == Value::Unknown && self.truth(switch) == Truth::No {
            self.outline.behind_switches.extend(name.map(|name| (arm, name)));
        }
    }

    /// A flag of the function or its object, such as `self.training`, that is not named like a switch.
    fn is_state(&self, test: &Expr) -> bool {
        let flag = match test {
            Expr::UnaryOp(negated) => return self.is_state(&negated.operand),
            Expr::Attribute(flag) if self.text(&*flag.value) == "self" => flag.attr.as_str(),
            Expr::Name(flag) if self.names.is_local(&flag.id) => flag.id.as_str(),
            _ => return false,
        };
        !flag.starts_with("with_") && !names_switch(flag)
    }

    pub(super) fn match_statement(&mut self, choice: &'a StmtMatch) {
        self.visit_expr(&choice.subject);
        let is_for_others = |case: &MatchCase| {
            let names = matched_by(&case.pattern);
            let is_other =
                |name: &&Expr| string(name).and_then(device_kind).is_some_and(|it| it != self.device_name());
            !names.is_empty() && names.iter().all(is_other)
        };
        let gate = |case: &MatchCase| match () {
            () if is_for_others(case) => Gate::Skipped,
            () if self.aborts(&case.body) => Gate::Optional,
            () => Gate::Always,
        };
        let gates: Vec<Gate> = choice.cases.iter().map(gate).collect();
        let gives_value =
            |case: &MatchCase| matches!(case.body.last(), Some(Stmt::Assign(_) | Stmt::Return(_)));
        if !gates.contains(&Gate::Always)
            && (gates.contains(&Gate::Optional) || choice.cases.iter().all(gives_value))
        {
            let names: Vec<&Expr> = choice.cases.iter().flat_map(|case| matched_by(&case.pattern)).collect();
            rules::device_names::cases(self, &choice.subject, &names);
        }
        let blocks = self.alternatives(&gates);
        let usable = choice
            .cases
            .iter()
            .zip(&blocks)
            .filter(|(case, _)| case.guard.is_none() && !self.aborts(&case.body));
        let cases: Vec<_> = usable.map(|(case, &block)| (matched_by(&case.pattern), block)).collect();
        self.note_cases(&choice.subject, cases.into_iter());
        for (case, block) in choice.cases.iter().zip(blocks) {
            self.locate(block, case);
            self.within(block, |reader| reader.visit_body(&case.body));
        }
    }

    pub(super) fn conditional_expression(&mut self, expr: &'a Expr, choice: &'a ExprIf) {
        rules::flags::guard(self, &choice.test, std::iter::once(&*choice.body));
        let truth = self.truth(&choice.test);
        if truth != Truth::Unknown && rules::choice(self, expr, choice, truth) {
            return;
        }
        let mut ladder = Ladder::default();
        let blocks = self.alternatives(&[ladder.step(truth), ladder.step(Truth::Yes)]);
        self.note_state(&choice.test, &blocks);
        self.note_process_switch(&choice.test, &blocks);
        blocks.iter().for_each(|&block| self.locate(block, &*choice.test));
        self.outline.blocks[blocks[1] as usize].is_else |= blocks[1] != self.block;
        self.beneath(expr, |reader| {
            reader.visit_expr(&choice.test);
            reader.within(blocks[0], |reader| reader.visit_expr(&choice.body));
            reader.within(blocks[1], |reader| reader.visit_expr(&choice.orelse));
        });
        let filled = [&choice.orelse, &choice.body].iter().position(|other| other.is_none_literal_expr());
        if let Some((assign, arm)) = self.assignment_of(expr).zip(filled) {
            self.within(blocks[arm], |reader| reader.note_optional_member(&assign.targets[0]));
        }
        if matches!(truth, Truth::Yes | Truth::No) {
            let (arms, index) = ([&*choice.body, &*choice.orelse], usize::from(truth == Truth::Yes));
            let opening = self.opening(&choice.test, truth == Truth::No);
            let asks = opening.as_ref().is_some_and(Opening::asks);
            self.note_guard(blocks[index], opening);
            let sides = Sides { taken: arms[1 - index], skipped: arms[index], block: blocks[index], asks };
            rules::fallbacks::open_choice(self, expr, &sides);
        }
    }

    /// In `x.is_cuda and build()`, the call is guarded.
    pub(super) fn short_circuit(&mut self, expr: &'a Expr, chain: &'a ExprBoolOp) {
        let (outer, earlier) = (self.block, self.hits.len());
        self.beneath(expr, |reader| {
            reader.within(reader.block, |reader| {
                for (at, part) in chain.values.iter().enumerate() {
                    let next = chain.values.get(at + 1);
                    reader.visit_expr(part);
                    let truth = reader.truth(part);
                    let goes_on = if chain.op == BoolOp::And { truth } else { truth.not() };
                    reader.block = reader.behind(Ladder::default().step(goes_on));
                    // `use_cuda and net.cuda()`
                    if goes_on == Truth::No
                        && next
                            .is_some_and(|it| matches!(it.as_call_expr().and_then(method), Some((_, "cuda"))))
                    {
                        reader.locate(reader.block, part);
                        reader.note_guard(reader.block, reader.opening(part, chain.op == BoolOp::And));
                    }
                }
            });
        });
        // In `args.cuda and torch.cuda.is_available()` the question lies behind the very switch that it vets.
        if self.hits.iter().skip(earlier).any(|hit| hit.sets_switch) {
            self.outline.facts.push((outer, Fact::GpuIsAskedFor));
        }
    }
}

/// The values in `case "a" | "b"`.
fn matched_by(pattern: &Pattern) -> Vec<&Expr> {
    match pattern {
        Pattern::MatchValue(only) => vec![&only.value],
        Pattern::MatchOr(any) => any.patterns.iter().flat_map(matched_by).collect(),
        _ => Vec::new(),
    }
}

fn is_main_guard(test: &Expr) -> bool {
    test.as_compare_expr().is_some_and(|test| {
        let sides = || std::iter::once(&*test.left).chain(&*test.comparators);
        !test.ops.iter().any(|op| op.is_not_eq())
            && sides().any(|side| last_name(side) == Some("__name__"))
            && sides().any(|side| string(side) == Some("__main__"))
    })
}

/// Those of every arm, without what they hold.
pub fn statements_in(branch: &StmtIf) -> impl Iterator<Item = &Stmt> {
    branch.body.iter().chain(branch.elif_else_clauses.iter().flat_map(|clause| &clause.body))
}

pub fn value_of(statement: &Stmt) -> Option<&Expr> {
    match statement {
        Stmt::Assign(assign) => Some(&assign.value),
        Stmt::AnnAssign(assign) => assign.value.as_deref(),
        Stmt::Expr(expr) => Some(&expr.value),
        Stmt::Return(result) => result.value.as_deref(),
        _ => None,
    }
}
