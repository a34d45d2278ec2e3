//! Functions that return what an optional import gave, or `None`, and what their callers do with that.

use ruff_python_ast::{ExceptHandler, Expr, ExprCall, Stmt, StmtFunctionDef, StmtTry};
use ruff_text_size::{Ranged, TextRange, TextSize};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Reader;
use super::attempts::{bound_names, clears};
use super::branches::{statements_in, value_of};
use super::names::{Meaning, is_common};
use super::outline::{Block, BlockId, Gate, Usage};
use super::syntax::{is_off, last_name, root};
use super::truth::Truth;
use super::value::Value;

/// In statements, at every depth.
const LONGEST_GETTER: usize = 40;

/// The start of a function, or nothing for the whole file.
type Scope = Option<TextSize>;

/// A call or a variable, by its source text.
type Holder<'a> = (Scope, &'a str);

/// A call that may be one of a getter. Of an imported function, only the whole project can tell.
#[derive(Clone)]
struct Fetch {
    getter: Meaning,
    block: BlockId,
    range: TextRange,
}

#[derive(Default)]
pub struct Getters<'a> {
    /// The `try` statements and `return` statements that give a result, each with the block for a use of that.
    sources: Vec<(TextSize, BlockId)>,
    holders: FxHashMap<Holder<'a>, Fetch>,
    /// Those that get a second value.
    replaced: FxHashSet<Holder<'a>>,
    /// Those that the code tests, each with the functions that do.
    tested: FxHashMap<Holder<'a>, Vec<Scope>>,
    uses: Vec<(Holder<'a>, Scope, BlockId, Gate)>,
}

impl<'a> Reader<'a> {
    /// Called where the function is defined. Returns whether it is a getter.
    pub(super) fn note_getter(&mut self, block: BlockId, function: &'a StmtFunctionDef) -> bool {
        let mut statements = Vec::new();
        if !function.parameters.is_empty() || !flatten(&function.body, &mut statements) {
            return false;
        }
        let returns = statements.iter().filter(|it| it.is_return_stmt());
        let results: Vec<_> =
            returns.filter_map(|&it| Some((it.start(), usual_value(value_of(it)?)?))).collect();
        let Some(&(_, result)) = results.first() else { return false };
        if !names_code(result) || results.iter().any(|(_, it)| self.text(*it) != self.text(result)) {
            return false;
        }
        let name = self.text(root(result));
        let gives = |it: &&Stmt| !it.is_if_stmt() && !clears(it) && bound_names(it).contains(&name);
        let givers: Vec<&Stmt> = statements.iter().copied().filter(gives).collect();
        let holds_all = |attempt: &&StmtTry| {
            let is_inside = |giver: &&Stmt| {
                attempt.body.iter().chain(&attempt.orelse).any(|it| it.range().contains_range(giver.range()))
            };
            givers.iter().all(|giver| is_inside(giver) && self.gives_import(giver))
        };
        let path = self.names.qualified(result).filter(|_| self.names.optional.contains(name));
        let is_unset = self.names.get(name).is_none_or(|it| it.meaning == Meaning::Value(Value::Placeholder));
        let mut attempts = statements.iter().filter_map(|it| it.as_try_stmt());
        let attempt = match (givers.is_empty(), &path) {
            (true, Some(_)) => None,
            (false, None) if is_unset && let Some(attempt) = attempts.find(holds_all) => {
                Some(attempt.start())
            }
            _ => return false,
        };
        let sources = results.iter().map(|(at, _)| *at).chain(attempt);
        let used = self.new_block(Block::default());
        self.locate(used, &function.name);
        self.within(block, |reader| reader.link(used, Gate::IfInstalled));
        for usage in [Usage::Use, Usage::Offered] {
            path.iter()
                .for_each(|path| self.within(used, |reader| reader.refer(path, usage, result.range())));
        }
        self.getters.sources.extend(sources.map(|at| (at, used)));
        self.outline.getters.push((block, used));
        self.predicates.insert(&function.name, Truth::Installed);
        self.results.insert(block, Value::Test(Truth::Installed));
        true
    }

    fn gives_import(&self, statement: &Stmt) -> bool {
        value_of(statement).is_none_or(names_code) || self.builds_extension(statement)
    }

    /// The block for a use of the result that `statement` gives a getter.
    pub(super) fn result_given_by(&self, statement: impl Ranged) -> Option<BlockId> {
        self.getters.sources.iter().find(|(at, _)| *at == statement.start()).map(|(_, used)| *used)
    }

    /// At the top of the file, `kernel = get()` is as good as an optional import. Returns the block for a use of it.
    pub(super) fn taken_from_getter(&mut self, value: &Expr) -> Option<BlockId> {
        let getter = self.definition_named(&value.as_call_expr()?.func).filter(|_| self.runs_on_import())?;
        let used = self.outline.result_of(getter)?;
        self.link(getter, Gate::Always);
        Some(used)
    }

    /// `name` is the resolved name of the function, if it has one.
    pub(super) fn note_fetch_of_result(&mut self, expr: &'a Expr, call: &ExprCall, name: Option<&str>) {
        if !call.arguments.is_empty()
            || last_name(&call.func).is_none_or(|it| it.starts_with(char::is_uppercase))
        {
            return;
        }
        let getter = match (name, self.definition_named(&call.func)) {
            (Some(path), _) if !is_common(path) => Meaning::Import(path.into()),
            (_, Some(own)) if let Some(used) = self.outline.result_of(own) => Meaning::Definition(used),
            _ => return,
        };
        let variable = match self.parents.last() {
            // `if (kernel := get()) is not None`
            Some(Expr::Named(_)) => return,
            Some(_) => None,
            None if self.statement.is_some_and(Stmt::is_expr_stmt) => return,
            None => self.assignment_of(expr).map(|it| &it.targets[0]),
        };
        let holder = match variable {
            Some(Expr::Name(own)) if !self.names.declared_global.contains(own.id.as_str()) => {
                (self.function.map(Ranged::start), own.id.as_str())
            }
            Some(shared) => (None, self.text(shared)),
            None => self.holder(expr),
        };
        self.getters.holders.insert(holder, Fetch { getter, block: self.block, range: expr.range() });
        if variable.is_none() {
            self.note_mention_of_result(expr);
        }
    }

    fn holder(&self, expr: &Expr) -> Holder<'a> {
        let is_local = expr.is_call_expr() || expr.is_name_expr() && self.names.is_local(self.text(expr));
        (self.function.filter(|_| is_local).map(Ranged::start), self.text(expr))
    }

    /// The holder that `expr` is, or is a member of.
    fn holder_in(&self, expr: &Expr) -> Option<Holder<'a>> {
        if self.getters.holders.is_empty() {
            return None;
        }
        let owners = std::iter::successors(Some(expr), |it| it.as_attribute_expr().map(|it| &*it.value));
        owners.map(|it| self.holder(it)).find(|it| self.getters.holders.contains_key(it))
    }

    pub(super) fn note_mention_of_result(&mut self, expr: &Expr) {
        let Some(holder) = self.holder_in(expr) else { return };
        let is_run = holder.1 != self.text(expr)
            || match self.parents.last() {
                Some(Expr::Call(call)) => call.func.range() == expr.range(),
                parent => parent.is_some_and(|it| it.is_attribute_expr()),
            };
        let is_tested =
            self.is_only_examined(expr) || self.parents.last().is_some_and(|it| it.is_bool_op_expr());
        let scope = self.function.map(Ranged::start);
        if is_tested && !is_run {
            let branch = self.statement.and_then(Stmt::as_if_stmt);
            let only_warns = branch.is_some_and(|it| statements_in(it).all(|it| self.is_message(it)));
            if !only_warns {
                self.getters.tested.entry(holder).or_default().push(scope);
            }
            return;
        }
        let home = self.getters.holders[&holder].block;
        let is_filled = home == self.block || !self.outline.blocks[home as usize].is_conditional;
        if is_filled || !self.outline.blocks[home as usize].is_gated {
            let gate = if is_run && is_filled { Gate::Always } else { Gate::Optional };
            self.getters.uses.push((holder, scope, self.block, gate));
        }
    }

    /// Called before `value` is visited.
    pub(super) fn note_other_value(&mut self, target: &Expr, value: &Expr) {
        let is_other = |it: &Holder| {
            it.1 == self.text(target)
                && !is_off(value)
                && self.text(self.getters.holders[it].range) != self.text(value)
        };
        let holder = self.holder_in(target).filter(is_other);
        self.getters.replaced.extend(holder);
    }

    /// The run ends unless `expr` holds something.
    pub(super) fn require_result(&mut self, expr: &Expr) {
        if let Some(holder) = self.holder_in(expr) {
            self.use_result(&self.getters.holders[&holder].clone());
        }
    }

    /// Called when all tests have been seen.
    pub(super) fn link_results(&mut self) {
        let Getters { holders, replaced, tested, mut uses, .. } = std::mem::take(&mut self.getters);
        // What this file does not use is kept for another.
        let mentioned: FxHashSet<Holder> = uses.iter().map(|(holder, ..)| *holder).collect();
        let mut kept: Vec<_> =
            holders.iter().filter(|(it, _)| it.0.is_none() && !mentioned.contains(it)).collect();
        kept.sort_by_key(|(_, fetch)| fetch.range.start());
        uses.extend(kept.into_iter().map(|(holder, fetch)| (*holder, None, fetch.block, Gate::Optional)));
        for (holder, scope, block, gate) in uses {
            let gate = match tested.get(&holder) {
                _ if replaced.contains(&holder) => continue,
                Some(testers) if scope.is_none() || testers.contains(&scope) => continue,
                // That test may or may not stand in front of this use.
                Some(_) => Gate::Optional,
                None => gate,
            };
            self.within(block, |reader| {
                let place = reader.behind(gate);
                reader.locate(place, holders[&holder].range);
                reader.within(place, |reader| reader.use_result(&holders[&holder]));
            });
        }
    }

    fn use_result(&mut self, fetch: &Fetch) {
        match &fetch.getter {
            Meaning::Import(path) => self.refer(path, Usage::Result, fetch.range),
            Meaning::Definition(used) => self.link(*used, Gate::Always),
            Meaning::Value(_) => {}
        }
    }
}

/// Collects the statements of `body` at every depth. Returns whether they are of the kinds that a getter has.
fn flatten<'a>(body: impl IntoIterator<Item = &'a Stmt>, all: &mut Vec<&'a Stmt>) -> bool {
    body.into_iter().all(|statement| {
        all.push(statement);
        let inner: Vec<&Stmt> = match statement {
            Stmt::If(branch) => statements_in(branch).collect(),
            Stmt::Try(attempt) => {
                let handled = attempt.handlers.iter().flat_map(|ExceptHandler::ExceptHandler(it)| &it.body);
                attempt.body.iter().chain(handled).chain(&attempt.orelse).chain(&attempt.finalbody).collect()
            }
            Stmt::Import(_) | Stmt::ImportFrom(_) | Stmt::Global(_) | Stmt::Pass(_) => Vec::new(),
            Stmt::Assign(_) | Stmt::Expr(_) | Stmt::Return(_) => Vec::new(),
            _ => return false,
        };
        all.len() <= LONGEST_GETTER && flatten(inner, all)
    })
}

/// `kernels` or `kernels.scan`, but not a version.
fn names_code(value: &Expr) -> bool {
    root(value).is_name_expr() && last_name(value).is_some_and(|it| !it.ends_with("__"))
}

/// The `kernel` of `kernel if found else None`, and nothing for `None` itself.
fn usual_value(result: &Expr) -> Option<&Expr> {
    match result {
        Expr::If(choice) if is_off(&choice.orelse) => Some(&choice.body),
        _ => Some(result).filter(|it| !is_off(it)),
    }
}
