//! Code that does not run as the file stands, such as an arm that `DEBUG = False` switches off.

use ruff_python_ast::helpers::any_over_expr;
use ruff_python_ast::{Expr, Stmt};
use ruff_text_size::{Ranged, TextRange};

use super::branches::Arm;
use super::facts::Word;
use super::names::is_common;
use super::outline::{Dormant, Gate};
use super::syntax::{after_each, lines};
use super::{Reader, conditions};
use crate::formula::Scalar;

fn is_constant_name(name: &str) -> bool {
    name.bytes().any(|byte| byte.is_ascii_uppercase()) && !name.bytes().any(|byte| byte.is_ascii_lowercase())
}

impl<'a> Reader<'a> {
    /// Called before `target` is bound.
    pub(super) fn note_constant(&mut self, target: &'a Expr, value: &Expr) {
        if let Expr::Name(name) = target
            && is_constant_name(&name.id)
            && self.runs_on_import()
            && self.names.get(&name.id).is_none()
            && let value @ (Scalar::Flag(_) | Scalar::Number(_) | Scalar::Text(_)) = Scalar::of(value)
        {
            self.constants.insert(&name.id, value);
        }
        self.note_changed_constant(target);
    }

    /// `settings.DEBUG`, where it is given a value.
    pub(super) fn note_changed_constant(&mut self, target: &Expr) {
        if let Expr::Attribute(member) = target
            && member.ctx.is_store()
            && is_constant_name(&member.attr)
        {
            self.outline.changed_constants.push(Word::of(&member.attr));
        }
    }

    /// `setattr(settings, key, value)` and `settings.__dict__` may change any constant of an imported module.
    pub(super) fn note_open_module(&mut self, module: &Expr) {
        let name = self.names.qualified(module).filter(|it| !is_common(it));
        self.outline.opened_modules.extend(name.and_then(|it| it.rsplit('.').next().map(Word::of)));
    }

    /// The constants that `test` reads.
    fn constants_in(&self, test: &Expr) -> Vec<(&'a str, Scalar)> {
        let found = std::cell::RefCell::new(Vec::new());
        any_over_expr(test, |it: &Expr| {
            let name = it.as_name_expr().filter(|name| !self.names.is_local(&name.id));
            let known = name.and_then(|name| self.constants.get_key_value(name.id.as_str()));
            found.borrow_mut().extend(known.map(|(name, value)| (*name, value.clone())));
            false
        });
        let mut found = found.into_inner();
        found.retain(|(name, _)| !self.may_be_rebound(name));
        found
    }

    fn may_be_rebound(&self, name: &str) -> bool {
        let declares = |rest: &str| after_each(lines(rest).next().unwrap_or_default(), name).next().is_some();
        self.code().contains("exec(")
            || self.code().contains("globals()")
            || after_each(self.code(), "global").any(declares)
    }

    pub(super) fn note_dormant(&mut self, arms: &[Arm]) {
        if self.constants.is_empty() && !arms[0].test.is_some_and(Expr::is_literal_expr) {
            return;
        }
        let (mut names, mut dormant, mut is_decided) = (Vec::new(), Vec::new(), false);
        let mut goes_on = false;
        for arm in arms {
            let holds = arm.test.map_or(Some(true), |test| {
                let known = self.constants_in(test);
                names.extend(known.iter().map(|(name, _)| (*name).to_owned()));
                (!known.is_empty() || test.is_literal_expr())
                    .then(|| conditions::outcome(self.code(), test, known))?
            });
            if is_decided || holds == Some(false) {
                dormant.extend(span(arm.body).filter(|_| arm.gate == Gate::Always));
            } else {
                goes_on |= !arm.aborts && arm.gate == Gate::Always;
            }
            is_decided |= holds == Some(true);
        }
        // Where the way that is left ends in an error, the constant is there to be changed.
        let dormant = dormant.into_iter().filter(|_| goes_on);
        self.outline.dormant.extend(dormant.map(|range| Dormant { range, constants: names.clone() }));
    }

    /// What follows a `return` or `raise` in the same body.
    pub(super) fn note_unreachable(&mut self, body: &[Stmt]) {
        let exit = body.iter().position(|it| it.is_return_stmt() || it.is_raise_stmt());
        let range = exit.and_then(|exit| span(&body[exit + 1..]));
        self.outline.dormant.extend(range.map(|range| Dormant { range, constants: Vec::new() }));
    }
}

pub fn span(body: &[Stmt]) -> Option<TextRange> {
    Some(body.first()?.range().cover(body.last()?.range()))
}
