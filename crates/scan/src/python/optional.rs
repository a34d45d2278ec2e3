//! Names whose import is allowed to fail: what stands in for them, and where the code insists on them after all.

use ruff_python_ast::{BoolOp, CmpOp, Expr, ExprCall, Stmt, StmtClassDef, StmtFunctionDef, StmtTry, UnaryOp};
use ruff_text_size::{Ranged, TextRange};

use super::Reader;
use super::attempts::bound_names;
use super::branches::{Arm, value_of};
use super::names::Meaning;
use super::outline::{Gate, Usage};
use super::syntax::{after_each, boolean, elements, has_word, last_name, mentions, root};
use super::truth::Truth;
use crate::tables::{self, Status};

impl<'a> Reader<'a> {
    pub(super) fn import_named(&self, name: &str) -> Option<&str> {
        match &self.names.get(name)?.meaning {
            Meaning::Import(path) => Some(path),
            _ => None,
        }
    }

    /// What it stands for has work to do, and cannot be had on the target.
    pub(super) fn is_missing_kernel(&self, name: &str) -> bool {
        self.import_named(name).is_some_and(|path| self.is_missing_module(path))
    }

    pub(super) fn is_missing_module(&self, path: &str) -> bool {
        let package = tables::package_of_module(path);
        package.map_or(path.contains("_cuda"), |it| it.status(self.target) == Status::Unavailable)
    }

    pub(super) fn is_optional_kernel(&self, expr: &Expr) -> bool {
        expr.as_name_expr()
            .is_some_and(|it| self.names.optional.contains(it.id.as_str()) && self.is_missing_kernel(&it.id))
    }

    /// A kernel, as opposed to what only patches, marks or sets up, and can be left out.
    fn has_result(&self, name: &str) -> bool {
        self.is_missing_kernel(name)
            && !has_word(
                name,
                &["apply_", "patch", "push", "pop", "range", "mark", "init", "enable", "set", "regist"],
            )
    }

    /// `ops = MissingModule()` in place of an import that failed puts the error off, and is no fallback.
    pub(super) fn stands_in_for_import(&self, target: &Expr, value: &Expr) -> bool {
        let Some(name) = target.as_name_expr().filter(|it| self.import_named(&it.id).is_some()) else {
            return false;
        };
        match value {
            Expr::Call(call) => last_name(&call.func)
                .is_some_and(|it| mentions(it, &["error", "missing", "unavailable", "raise"])),
            Expr::Lambda(function) => function.body.is_none_literal_expr() && self.has_result(&name.id),
            _ if self.names.is(value, "torch.nn.Identity") => {
                self.is_missing_kernel(&name.id) && !has_word(&name.id, &["drop"])
            }
            _ if !self.is_missing_kernel(&name.id)
                && self.import_named(&name.id).and_then(tables::package_of_module).is_none() =>
            {
                false
            }
            _ => {
                boolean(value) == Some(false)
                    || value.is_name_expr()
                        && self.code().contains(&format!("Error as {}:", self.text(value)))
                    || self.text(value) == "object"
                    || self.names.is(value, "torch.nn.Module")
            }
        }
    }

    /// The names that `a, b = None, None` or `a, b = [None] * 2` leaves without a real value.
    pub(super) fn stand_ins(&self, target: &'a Expr, value: &Expr) -> Vec<&'a str> {
        let names = elements(target).into_iter().flatten().zip(repeated(value).iter().cycle());
        let idle = names
            .filter(|(name, value)| value.is_none_literal_expr() || self.stands_in_for_import(name, value));
        idle.filter_map(|(name, _)| Some(name.as_name_expr()?.id.as_str())).collect()
    }

    /// It only raises an error, or does nothing in place of a kernel.
    pub(super) fn is_stub(&self, function: &StmtFunctionDef) -> bool {
        let body = without_docstring(&function.body);
        matches!(body, [words @ .., Stmt::Raise(_)] if words.iter().all(|it| self.only_words(it)))
            || body.iter().all(does_nothing) && self.has_result(&function.name)
    }

    pub(super) fn is_stub_class(&self, class: &StmtClassDef) -> bool {
        let refuses = |it: &StmtFunctionDef| {
            matches!(it.name.as_str(), "__init__" | "forward")
                && it.body.last().is_some_and(Stmt::is_raise_stmt)
        };
        self.names.get(&class.name).is_some()
            && class.body.iter().filter_map(Stmt::as_function_def_stmt).any(refuses)
            || without_docstring(&class.body).iter().all(does_nothing) && self.is_missing_kernel(&class.name)
    }

    /// Whoever insists on one of the names that `attempt` binds insists on all of its imports up to there.
    pub(super) fn note_attempted_imports(&mut self, attempt: &'a StmtTry) {
        let mut paths: Vec<String> = Vec::new();
        for statement in attempt.body.iter().chain(&attempt.orelse) {
            let names = bound_names(statement);
            if statement.is_import_stmt() || statement.is_import_from_stmt() {
                paths.extend(names.iter().filter_map(|name| self.import_named(name)).map(str::to_owned));
            }
            for name in names.into_iter().filter(|name| self.names.optional.contains(name)) {
                // A name that two attempts bind may come from either.
                let paths = if self.attempted.contains_key(name) { Vec::new() } else { paths.clone() };
                self.attempted.insert(name, paths);
            }
        }
    }

    /// `if not HAS_KERNEL: raise`, and any other test of which one outcome ends the run.
    pub(super) fn require_imports(&mut self, arms: &[Arm<'a>]) {
        if let [Arm { test: Some(test), aborts, .. }, other] = arms
            && *aborts != other.aborts
        {
            self.require_import(test, other.aborts);
        }
    }

    /// The name has since been given a definition or an import that the target has.
    fn has_fallback(&self, name: &str) -> bool {
        match self.names.get(name).map(|it| &it.meaning) {
            Some(Meaning::Import(path)) => {
                self.attempted.get(name).is_some_and(|paths| !paths.iter().any(|it| **it == **path))
            }
            other => matches!(other, Some(Meaning::Definition(_))),
        }
    }

    /// The run ends unless `test` comes out as `wanted`.
    pub(super) fn require_import(&mut self, test: &Expr, wanted: bool) {
        if wanted {
            self.require_result(test);
        }
        match test {
            Expr::UnaryOp(negated) if negated.op == UnaryOp::Not => {
                self.require_import(&negated.operand, !wanted)
            }
            Expr::BoolOp(chain) if (chain.op == BoolOp::And) == wanted => {
                chain.values.iter().for_each(|part| self.require_import(part, wanted));
            }
            Expr::Compare(test) if matches!(&*test.comparators, [Expr::NoneLiteral(_)]) => {
                self.require_import(&test.left, wanted == matches!(test.ops[0], CmpOp::IsNot | CmpOp::NotEq));
            }
            Expr::Name(name) if wanted && !self.names.is_local(&name.id) && !self.has_fallback(&name.id) => {
                for path in self.attempted.get(name.id.as_str()).cloned().unwrap_or_default() {
                    self.refer(&path, Usage::Demand, name.range);
                }
            }
            _ => {}
        }
    }

    /// `kernel = compile(kernel)` and `run = kernel if HAS_KERNEL else None` stand for that kernel.
    pub(super) fn passed_on<'e>(&self, target: &Expr, value: &'e Expr) -> Option<&'e Expr> {
        let kernel = match value {
            Expr::If(choice)
                if choice.orelse.is_none_literal_expr() && self.truth(&choice.test) == Truth::Installed =>
            {
                &*choice.body
            }
            Expr::Call(call) if self.current().is_gated => {
                call.arguments.args.first().filter(|it| self.text(*it) == self.text(target))?
            }
            _ => return None,
        };
        self.is_missing_kernel(self.text(root(kernel))).then_some(kernel)
    }

    /// `self.mixer = Mamba()`, where the object gets a usable one only if an optional import worked.
    pub(super) fn note_optional_member(&mut self, target: &'a Expr) {
        let Some(class) = self.class.filter(|_| target.is_attribute_expr() && self.current().is_gated) else {
            return;
        };
        let name = self.text(target);
        let Some(member) = name.strip_prefix("self.") else { return };
        if self.has_method(member) || self.outline.lineage.plain.binary_search(&class).is_err() {
            return;
        }
        let rests = || after_each(self.code(), name);
        let is_only_called = rests().all(|rest| rest.starts_with('(') || rest.starts_with(" = "))
            && rests().filter(|rest| rest.starts_with(" = ") && !rest.starts_with(" = None")).count() == 1
            && !["\"", "'"].iter().any(|quote| self.code().contains(&format!("{quote}{member}{quote}")));
        if is_only_called {
            self.optional_members.insert((class, name), self.block);
        }
    }

    /// A call of such a member, with no test in front of it, works only if the arm that made it has run.
    pub(super) fn call_optional_member(&mut self, call: &ExprCall) {
        let arm =
            self.class.and_then(|class| self.optional_members.get(&(class, self.text(&*call.func)))).copied();
        let is_certain = || {
            let before =
                self.function.map(|it| self.text(TextRange::new(it.start().min(call.start()), call.start())));
            let mut lines = super::syntax::lines(before.unwrap_or_default()).rev().skip(1);
            !self.current().is_conditional && !lines.any(|line| line.trim_start().starts_with("return"))
        };
        if let Some(arm) = arm.filter(|_| is_certain()) {
            self.link(arm, Gate::Always);
        }
    }

    /// `self.fast = kernel` calls nothing, if the code asks whether that holds anything before it does.
    pub(super) fn is_kept_for_a_test(&self, expr: &Expr, name: &str) -> bool {
        let holder = self.assignment_of(expr).filter(|_| self.names.optional.contains(name));
        holder.is_some_and(|it| {
            let holder = self.text(&it.targets[0]);
            let guards_call = |rest: &str| {
                super::syntax::lines(rest).take(4).any(|line| line.contains(&format!("{holder}(")))
            };
            let mut rests = after_each(self.code(), holder);
            rests.any(|rest| {
                (rest.starts_with(" is not None:") || rest.starts_with(" is not None and"))
                    && guards_call(rest)
                    || rest.starts_with(" is not None else")
                    || rest.strip_prefix(" is None:").is_some_and(|it| it.trim_start().starts_with("return "))
            })
        })
    }
}

fn without_docstring(body: &[Stmt]) -> &[Stmt] {
    let has_one =
        body.first().and_then(Stmt::as_expr_stmt).is_some_and(|it| it.value.is_string_literal_expr());
    &body[usize::from(has_one)..]
}

pub(super) fn does_nothing(statement: &Stmt) -> bool {
    statement.is_pass_stmt()
        || statement.is_expr_stmt() && value_of(statement).is_some_and(Expr::is_ellipsis_literal_expr)
        || statement.is_return_stmt() && value_of(statement).is_none_or(Expr::is_none_literal_expr)
}

/// The values in `a, b` or `[a] * 2`, or else the value itself.
pub(super) fn repeated(value: &Expr) -> &[Expr] {
    let listed = value.as_bin_op_expr().filter(|it| it.op.is_mult()).map_or(value, |it| &it.left);
    elements(listed).unwrap_or(std::slice::from_ref(value))
}
