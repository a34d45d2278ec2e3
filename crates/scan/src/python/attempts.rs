//! Walks `try` statements, and works out whether the handler is a fallback.

use std::ops::Range;

use portproof_model::scan::Impact;
use ruff_python_ast::helpers::any_over_expr;
use ruff_python_ast::visitor::Visitor;
use ruff_python_ast::{
    ExceptHandler, ExceptHandlerExceptHandler, Expr, ExprCall, Stmt, StmtIf, StmtTry, StmtWith,
};
use ruff_text_size::Ranged;

use super::Reader;
use super::branches::{Arm, value_of};
use super::names::Meaning;
use super::optional::{does_nothing, repeated};
use super::outline::Gate;
use super::syntax::{after_each, elements, is_off, keyword, last_name, mentions, root, string};
use crate::rules;
use crate::rules::system::SCHEDULER;
use crate::rules::versions::REMOVED;
use crate::tables;

/// A `try` with more statements than this is there to report failures, not to fall back.
const LONGEST_ATTEMPT: usize = 6;

impl<'a> Reader<'a> {
    pub(super) fn try_statement(&mut self, attempt: &'a StmtTry, rest: &[Stmt]) {
        let cannot_fail = attempt.body.iter().all(imports_current_api);
        let gate = if cannot_fail { Gate::Always } else { self.attempt_gate(attempt, rest) };
        let (block, first_hit) = (self.behind(gate), self.hits.len());
        self.within(block, |reader| {
            reader.visit_body(&attempt.body);
            reader.visit_body(&attempt.orelse);
        });
        let after_attempt = self.hits.len();
        for handler in handlers(attempt) {
            handler.type_.iter().for_each(|caught| rules::api::handler(self, caught));
            let is_the_way = gate == Gate::IfInstalled && attempt.handlers.len() == 1;
            let block = self.behind(match () {
                () if cannot_fail => Gate::Skipped,
                () if is_the_way => Gate::Always,
                () => Gate::Optional,
            });
            self.within(block, |reader| reader.visit_body(&handler.body));
        }
        self.excuse_old_names(attempt, first_hit, after_attempt);
        self.excuse_scheduler(attempt, first_hit..after_attempt);
        if gate == Gate::IfInstalled {
            self.note_optional_names(attempt);
            self.note_attempted_imports(attempt);
            handlers(attempt).for_each(|handler| self.yield_to_star(&attempt.body, &handler.body));
            if let Some(used) = self.result_given_by(attempt) {
                self.within(used, |reader| reader.link(block, Gate::Always));
            }
        }
        self.visit_body(&attempt.finalbody);
        // Only a run whose import worked goes on.
        if gate == Gate::IfInstalled && self.returns_without_kernel(attempt) {
            self.block = block;
        }
    }

    /// A handler does without the scheduler's variables, or CUDA's.
    fn excuse_scheduler(&mut self, attempt: &StmtTry, attempted: Range<usize>) {
        let does_without = |it: &ExceptHandlerExceptHandler| {
            let caught = it.type_.as_deref().map_or("Exception", |caught| self.text(caught));
            (caught == "Exception" || caught.contains("KeyError"))
                && it.body.iter().any(Stmt::is_assign_stmt)
                && !self.aborts(&it.body)
        };
        if handlers(attempt).any(does_without) {
            let reads = self.hits[attempted]
                .iter_mut()
                .filter(|hit| hit.is(&SCHEDULER) || hit.is(&rules::variables::VARIABLE));
            reads.for_each(|hit| hit.impact = hit.impact.max(Impact::Guarded));
        }
    }

    /// The attempt uses the new name, and the handler the one that old releases have.
    fn excuse_old_names(&mut self, attempt: &StmtTry, first_hit: usize, after_attempt: usize) {
        let only_names = |it: &Stmt| {
            holds_import(it) || it.is_assign_stmt() && value_of(it).is_some_and(Expr::is_attribute_expr)
        };
        let misses_name = |it: &ExceptHandlerExceptHandler| {
            let caught = it.type_.as_deref();
            caught.is_some_and(|caught| mentions(self.text(caught), &["importerror", "attributeerror"]))
        };
        let is_about_names = attempt.body.len() <= 2
            && (attempt.body.iter().all(only_names) || handlers(attempt).all(misses_name));
        let (attempted, handled) = self.hits[first_hit..].split_at_mut(after_attempt - first_hit);
        if is_about_names && !attempted.iter().any(|hit| hit.is(&REMOVED)) {
            handled.iter_mut().filter(|hit| hit.is(&REMOVED)).for_each(|hit| hit.impact = Impact::Guarded);
        }
    }

    /// The attempt imports a kernel that the target lacks, and every handler returns another result.
    fn returns_without_kernel(&self, attempt: &StmtTry) -> bool {
        let gives_result = |it: &ExceptHandlerExceptHandler| {
            let returned = it.body.last().filter(|last| last.is_return_stmt()).and_then(value_of);
            returned.and_then(Expr::as_call_expr).is_some_and(|call| {
                call.arguments.args.iter().any(Expr::is_name_expr) && !self.text(call).starts_with("print(")
            })
        };
        let mut imported = attempt.body.iter().filter(|it| holds_import(it)).flat_map(bound_names);
        imported.any(|name| self.is_missing_kernel(name)) && handlers(attempt).all(gives_result)
    }

    /// `with contextlib.suppress(…):` around an import, or around a call or two of CUDA.
    pub(super) fn suppressing_gate(&self, attempt: &StmtWith) -> Option<Gate> {
        let [item] = &attempt.items[..] else { return None };
        let call =
            item.context_expr.as_call_expr().filter(|it| self.names.is(&it.func, "contextlib.suppress"))?;
        let catches = |errors| mentions(self.text(&call.arguments), errors);
        if catches(&["exception", "importerror", "modulenotfound"]) && attempt.body.iter().any(holds_import) {
            return Some(Gate::IfInstalled).filter(|_| attempt.body.len() <= LONGEST_ATTEMPT);
        }
        let only_calls_cuda = attempt.body.len() <= 2 && attempt.body.iter().all(|it| self.calls_cuda(it));
        (catches(&["exception", "runtimeerror", "assertionerror"]) && only_calls_cuda)
            .then_some(Gate::Skipped)
    }

    pub(super) fn suppressing_statement(&mut self, attempt: &'a StmtWith, gate: Gate) {
        let block = self.behind(gate);
        self.within(block, |reader| reader.visit_body(&attempt.body));
        if gate == Gate::IfInstalled {
            self.names.optional.extend(attempt.body.iter().flat_map(bound_names));
        }
    }

    /// MONAI's `module, has_it = optional_import("module", name="member")` is a `try` in one line.
    pub(super) fn optional_import(&mut self, targets: &'a [Expr], value: &'a Expr) -> Option<()> {
        let call = value.as_call_expr().filter(|call| last_name(&call.func) == Some("optional_import"))?;
        let [Expr::Name(name), Expr::Name(flag)] = elements(targets.first()?)? else { return None };
        let parts = [call.arguments.args.first()?].into_iter().chain(keyword(call, "name"));
        let path = parts.map(string).collect::<Option<Vec<_>>>()?.join(".");
        let block = self.behind(Gate::IfInstalled);
        self.within(block, |reader| reader.imported(&path, value.range()));
        self.bind(&name.id, Meaning::Import(path.into()));
        self.names.optional.insert(&flag.id);
        Some(())
    }

    fn attempt_gate(&self, attempt: &StmtTry, rest: &[Stmt]) -> Gate {
        let catching = |errors: &[&str]| {
            handlers(attempt).find(|handler| {
                let caught = handler.type_.as_ref().map_or("Exception", |caught| self.text(&**caught));
                errors.iter().any(|error| caught.contains(error)) && !self.gives_up(&handler.body)
            })
        };
        // A handler that only warns leaves the library's operators to be called all the same.
        let notes_failure = handlers(attempt).flat_map(|it| &it.body).any(Stmt::is_assign_stmt);
        let is_import = |statement: &&Stmt| {
            holds_import(statement)
                || self.builds_extension(statement)
                || notes_failure && self.text(*statement).starts_with("torch.ops.load_library(")
        };
        let others = attempt.body.len() - attempt.body.iter().filter(is_import).count();
        let sets_flag = |statement: &&Stmt| value_of(statement).is_some_and(Expr::is_literal_expr);
        if others - attempt.body.iter().filter(sets_flag).count() > LONGEST_ATTEMPT {
            return Gate::Always;
        }
        let broad = catching(&["Exception", "RuntimeError", "OSError", "AssertionError", "AttributeError"]);
        // A build without CUDA fails with other errors than an import.
        let fails_in_build = |it: &Stmt| self.builds_extension(it) && self.text(it).contains(".cu");
        let imports_package =
            |it: &Stmt| holds_import(it) && !mentions(self.text(it), &["torch", "import os"]);
        let only_builds =
            attempt.body.iter().any(fails_in_build) && !attempt.body.iter().any(imports_package);
        let catches_import =
            broad.is_some() || !only_builds && catching(&["ImportError", "ModuleNotFoundError"]).is_some();
        let code = self.text(attempt);
        let of_missing_tool = || {
            let error = if code.contains("shell=True") { "CalledProcessError" } else { "FileNotFoundError" };
            catching(&[error])
        };
        let asks_machine =
            attempt.body.first().is_some_and(|it| mentions(self.text(it), &["nvidia-smi", "/proc/"]));
        // Then the rest only reads the answer, and the handler gives one in its place.
        let has_other_answer = |handler: &ExceptHandlerExceptHandler| {
            asks_machine
                && !attempt.body.iter().any(Stmt::is_expr_stmt)
                && handler
                    .body
                    .iter()
                    .any(|it| !it.is_expr_stmt() && value_of(it).is_some_and(Expr::is_literal_expr))
        };
        let only_complains =
            handlers(attempt).flat_map(|it| &it.body).all(|it| it.is_pass_stmt() || self.is_message(it));
        let as_arm = Arm { test: None, body: &attempt.body, gate: Gate::IfInstalled, aborts: false };
        match broad.or_else(|| asks_machine.then(of_missing_tool)?) {
            _ if only_complains && self.is_needed_by(&as_arm, rest) => Gate::Always,
            _ if self.wraps_the_job(attempt) => Gate::Always,
            _ if others < attempt.body.len() && catches_import => Gate::IfInstalled,
            Some(_) if self.only_tries_cuda(&attempt.body) => Gate::Skipped,
            Some(handler)
                if self.leaves_member_out(attempt, handler)
                    || has_other_answer(handler)
                    || self.offers_a_result(attempt, handler, rest) =>
            {
                Gate::IfInstalled
            }
            // What a name raises whose import failed.
            None if catching(&["NameError", "TypeError"]).is_some_and(|it| {
                self.calls_optional_name(attempt) && self.offers_a_result(attempt, it, rest)
            }) =>
            {
                Gate::IfInstalled
            }
            _ => Gate::Always,
        }
    }

    /// The attempt starts the run or calls its model, and the handlers only say that this failed.
    fn wraps_the_job(&self, attempt: &StmtTry) -> bool {
        let gives_no_result = |it: &Stmt| {
            self.is_message(it)
                || it.is_pass_stmt()
                || it.is_return_stmt() && value_of(it).is_none_or(Expr::is_literal_expr)
        };
        // Beside an import of the kernel itself, a call of a model only tries that out.
        let tries_kernel =
            || {
                attempt.body.iter().filter(|it| holds_import(it)).any(|import| {
                    self.text(import).split_whitespace().any(|word| self.is_missing_module(word))
                })
            };
        let is_job = |call: &ExprCall| match last_name(&call.func) {
            Some("main") => true,
            Some("train") if call.func.is_name_expr() => true,
            Some("train" | "fit") => mentions(self.text(&*call.func), &["trainer"]),
            Some("model" | "net") => !tries_kernel(),
            _ => false,
        };
        handlers(attempt).flat_map(|it| &it.body).all(gives_no_result)
            && attempt
                .body
                .iter()
                .filter(|it| !it.is_return_stmt())
                .filter_map(value_of)
                .filter_map(Expr::as_call_expr)
                .any(is_job)
    }

    /// Whether the handler, or the `rest` after one that does nothing, returns or assigns what the attempt would have.
    fn offers_a_result(
        &self,
        attempt: &StmtTry,
        handler: &ExceptHandlerExceptHandler,
        rest: &[Stmt],
    ) -> bool {
        // `loss = None` or a record of the error skips the work. It does not do it another way.
        let is_error = |it: &Expr| {
            it.as_name_expr().is_some_and(|it| handler.name.as_ref().is_some_and(|name| name.id == it.id))
        };
        let is_empty = |it: &Expr| elements(it).is_some_and(|all| all.iter().all(Expr::is_literal_expr));
        let does_work = |it: &Expr| {
            it.as_call_expr().is_some_and(|call| {
                call.arguments.args.first().is_some_and(|input| input.is_name_expr() && !is_error(input))
                    && last_name(&call.func)
                        .is_some_and(|callee| !mentions(callee, &["err", "fail", "result", "response"]))
            })
        };
        let computes = |statement: &&Stmt| {
            value_of(statement).is_some_and(|it| {
                !it.is_literal_expr() && !is_empty(it) && (does_work(it) || !any_over_expr(it, is_error))
            })
        };
        let targets = |statement: &'_ Stmt| {
            let assigned = statement.as_assign_stmt().into_iter().flat_map(|it| &it.targets);
            assigned
                .flat_map(|it| elements(it).unwrap_or(std::slice::from_ref(it)))
                .map(|it| self.text(it))
                .collect::<Vec<_>>()
        };
        let attempted: Vec<&str> =
            attempt.body.iter().flat_map(|it| [bound_names(it), targets(it)].concat()).collect();
        let returns = |body: &[Stmt]| body.last().filter(computes).is_some_and(Stmt::is_return_stmt);
        let goes_on =
            handler.body.iter().all(|it| !it.is_return_stmt() && (does_nothing(it) || self.is_message(it)));
        returns(&attempt.body) && (returns(&handler.body) || goes_on && returns(rest))
            || handler
                .body
                .iter()
                .filter(computes)
                .flat_map(|it| {
                    if value_of(it).is_some_and(Expr::is_call_expr) { targets(it) } else { bound_names(it) }
                })
                .any(|name| attempted.contains(&name))
    }

    /// `try: self.fast = Kernel()`, with `None` in its place if that fails.
    fn leaves_member_out(&self, attempt: &StmtTry, handler: &ExceptHandlerExceptHandler) -> bool {
        let member =
            |body: &[Stmt]| body.iter().find_map(Stmt::as_assign_stmt).map(|it| self.text(&it.targets[0]));
        self.function.is_some_and(|it| &it.name == "__init__")
            && member(&attempt.body)
                .is_some_and(|it| it.starts_with("self.") && Some(it) == member(&handler.body))
            && handler.body.iter().any(clears)
    }

    fn calls_optional_name(&self, attempt: &StmtTry) -> bool {
        let call = attempt.body.first().and_then(value_of).and_then(Expr::as_call_expr);
        call.is_some_and(|it| self.names.optional.contains(self.text(root(&it.func))))
    }

    /// `if not building: raise` forgives the failure only in a special case. A handler that looks
    /// at the error itself raises only for errors other than the expected one.
    fn gives_up(&self, handler: &[Stmt]) -> bool {
        let usually_raises = |branch: &StmtIf| {
            let is_negative = branch.test.is_unary_op_expr()
                && !mentions(self.text(&*branch.test), &["str(", ".name", "isinstance"]);
            is_negative && self.aborts(&branch.body)
        };
        self.aborts(handler) || matches!(handler, [Stmt::If(branch)] if usually_raises(branch))
    }

    pub(super) fn builds_extension(&self, statement: &Stmt) -> bool {
        let call = value_of(statement).and_then(Expr::as_call_expr);
        call.and_then(|call| self.names.qualified(&call.func))
            .is_some_and(|name| name.contains("cpp_extension.") || name == "importlib.import_module")
    }

    /// A call or two of CUDA, which may follow some lines that work out a number for it.
    fn only_tries_cuda(&self, body: &[Stmt]) -> bool {
        let is_number = |it: &&Stmt| {
            it.is_assign_stmt()
                && !self.calls_cuda(it)
                && mentions(
                    self.text(*it).split('=').next().unwrap_or_default(),
                    &["_id", "name", "rank", "index"],
                )
        };
        let calls: Vec<&Stmt> = body.iter().skip_while(is_number).collect();
        matches!(calls.len(), 1 | 2) && calls.iter().all(|it| self.calls_cuda(it))
    }

    fn calls_cuda(&self, statement: &Stmt) -> bool {
        // Merely naming a part of `torch.cuda` works everywhere.
        let value = value_of(statement)
            .filter(|value| !self.names.qualified(value).is_some_and(|name| name.starts_with("torch.")));
        value.is_some_and(|value| mentions(self.text(value), &["cuda", "nvidia-smi", "nvcc"]))
    }

    /// `engine = "apex"`, where the target comes only if that optional import worked.
    pub(super) fn note_sign_of_import(&mut self, target: &'a Expr, value: &'a Expr) {
        let word =
            string(value).filter(|word| self.current().is_gated && tables::package_of_module(word).is_some());
        let is_only_here = |word: &&str| {
            let code = self.code_around();
            let values =
                after_each(code, self.text(target)).filter_map(|rest| rest.trim_start().strip_prefix("= "));
            values.filter(|value| value.get(1..).is_some_and(|it| it.starts_with(word))).count() == 1
        };
        self.names.signs_of_import.extend(word.filter(is_only_here).map(|word| (self.text(target), word)));
    }

    /// The flags and modules that a `try: import` binds, unless the handler binds a real fallback.
    fn note_optional_names(&mut self, attempt: &'a StmtTry) {
        let handled = handlers(attempt).flat_map(|handler| &handler.body);
        for statement in attempt.body.iter().chain(&attempt.orelse) {
            let is_flag = value_of(statement).is_some_and(Expr::is_boolean_literal_expr);
            for name in bound_names(statement) {
                self.names
                    .signs_of_import
                    .extend(value_of(statement).and_then(string).map(|word| (name, word)));
                let is_module = self.import_named(name).is_some();
                let is_cleared = handled
                    .clone()
                    .any(|statement| clears(statement) && bound_names(statement).contains(&name));
                let is_raised = is_flag && !value_of(statement).is_some_and(is_off);
                if is_module || is_cleared || is_raised {
                    self.names.optional.insert(name);
                }
            }
        }
        let keeps_error = |statement: &&Stmt| {
            value_of(statement).is_some_and(|it| {
                it.is_name_expr()
                    && handlers(attempt).any(|handler| handler.name.as_deref() == Some(self.text(it)))
            })
        };
        let errors = handled
            .clone()
            .filter(keeps_error)
            .flat_map(bound_names)
            .filter(|name| !self.names.optional.contains(name))
            .collect::<Vec<_>>();
        self.names.import_errors.extend(errors);
        let cleared = handled.filter(|statement| clears(statement));
        self.names.optional.extend(cleared.flat_map(bound_names));
    }
}

/// It gives `None`, `False` or 0 to each of its names.
pub(super) fn clears(statement: &Stmt) -> bool {
    value_of(statement).map(repeated).is_some_and(|all| !all.is_empty() && all.iter().all(is_off))
}

fn handlers(attempt: &StmtTry) -> impl Iterator<Item = &ExceptHandlerExceptHandler> + Clone {
    attempt.handlers.iter().map(|ExceptHandler::ExceptHandler(handler)| handler)
}

/// `from torch.cuda.amp import GradScaler` fails only in a torch that is too old for any other device.
fn imports_current_api(statement: &Stmt) -> bool {
    let module = statement.as_import_from_stmt().and_then(|import| import.module.as_deref());
    matches!(module, Some("torch.cuda.amp" | "torch.amp"))
}

fn holds_import(statement: &Stmt) -> bool {
    match statement {
        Stmt::Import(_) | Stmt::ImportFrom(_) => true,
        Stmt::If(branch) => branch.body.iter().any(holds_import),
        Stmt::With(with) => with.body.iter().any(holds_import),
        Stmt::Try(inner) => inner.body.iter().any(holds_import),
        _ => false,
    }
}

pub(super) fn bound_names(statement: &Stmt) -> Vec<&str> {
    let aliases = match statement {
        Stmt::Import(import) => &import.names,
        Stmt::ImportFrom(import) => &import.names,
        Stmt::If(branch) => return branch.body.iter().flat_map(bound_names).collect(),
        Stmt::Assign(assign) => {
            let targets = assign.targets.iter();
            let single = targets.flat_map(|target| elements(target).unwrap_or(std::slice::from_ref(target)));
            return single
                .filter(|target| std::ptr::eq(root(target), *target))
                .filter_map(last_name)
                .collect();
        }
        _ => return Vec::new(),
    };
    aliases.iter().map(|alias| alias.asname.as_ref().unwrap_or(&alias.name).as_str()).collect()
}
