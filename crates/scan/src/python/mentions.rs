//! The names that each part of a file mentions, whatever they stand for.

use ruff_python_ast::visitor::{Visitor, walk_expr, walk_stmt};
use ruff_python_ast::{Decorator, Expr, InterpolatedStringElement, Stmt};
use ruff_python_parser::parse_module;
use ruff_text_size::{Ranged, TextRange};
use rustc_hash::FxHashSet;

use super::facts::Word;
use super::syntax::{last_name, words};

/// Decorators that hand their function to nobody.
#[rustfmt::skip]
const KEEPERS: &[&str] = &[
    "staticmethod", "classmethod", "property", "dataclass", "no_grad", "inference_mode", "enable_grad", "autocast",
    "contextmanager", "lru_cache", "cache",
];

/// A function or class at the top of the file, or a method of such a class.
pub struct Part {
    pub name: String,
    pub range: TextRange,
    /// For a method, the number of its class.
    pub class: Option<usize>,
    /// For a class, their last names.
    pub bases: Option<Vec<String>>,
    /// A decorator or a metaclass may hand it to anyone.
    pub is_handed_on: bool,
    pub mentions: FxHashSet<Word>,
}

#[derive(Default)]
pub struct Mentions {
    pub parts: Vec<Part>,
    /// By the code outside them.
    pub outside: FxHashSet<Word>,
    /// What it only imports, or lists in `__all__`.
    pub imported: FxHashSet<Word>,
    /// Such as the `forward_` of `f"forward_{mode}"`, from which names may be put together.
    pub fragments: FxHashSet<String>,
    inside: Option<usize>,
}

impl Mentions {
    pub fn read(code: &str) -> Option<Self> {
        let mut mentions = Self::default();
        mentions.visit_body(parse_module(code).ok()?.suite());
        Some(mentions)
    }

    fn add(&mut self, name: &str) {
        self.inside.map_or(&mut self.outside, |part| &mut self.parts[part].mentions).insert(Word::of(name));
    }

    fn add_text(&mut self, text: &str) {
        for word in words(text) {
            self.add(word);
            if word.len() > 3 && (word.starts_with('_') || word.ends_with('_')) {
                self.fragments.insert(word.to_owned());
            }
        }
    }

    fn part(&mut self, statement: &Stmt, name: &str, bases: Option<Vec<String>>, is_handed_on: bool) {
        let (class, range) = (self.inside, statement.range());
        self.parts.push(Part {
            name: name.to_owned(),
            range,
            class,
            bases,
            is_handed_on,
            mentions: FxHashSet::default(),
        });
        self.inside = Some(self.parts.len() - 1);
        walk_stmt(self, statement);
        self.inside = class;
    }
}

fn hands_on(decorators: &[Decorator]) -> bool {
    decorators.iter().any(|it| {
        let function = it.expression.as_call_expr().map_or(&it.expression, |call| &call.func);
        !last_name(function).is_some_and(|name| KEEPERS.contains(&name))
    })
}

impl<'a> Visitor<'a> for Mentions {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        match statement {
            Stmt::FunctionDef(function) if self.inside.is_none_or(|it| self.parts[it].bases.is_some()) => {
                self.part(statement, &function.name, None, hands_on(&function.decorator_list))
            }
            Stmt::ClassDef(class) if self.inside.is_none() => {
                let bases =
                    class.bases().iter().map(|it| last_name(it).unwrap_or_default().to_owned()).collect();
                self.part(
                    statement,
                    &class.name,
                    Some(bases),
                    hands_on(&class.decorator_list) || !class.keywords().is_empty(),
                )
            }
            Stmt::ImportFrom(import) => {
                for alias in &import.names {
                    match alias.asname {
                        Some(_) => self.add(&alias.name),
                        None => drop(self.imported.insert(Word::of(&alias.name))),
                    }
                }
            }
            Stmt::Assign(assign) if last_name(&assign.targets[0]) == Some("__all__") => {
                let mut list = Self::default();
                list.visit_expr(&assign.value);
                self.imported.extend(list.outside);
            }
            // A docstring.
            Stmt::Expr(text) if text.value.is_string_literal_expr() => {}
            _ => walk_stmt(self, statement),
        }
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        match expr {
            Expr::Name(name) => self.add(&name.id),
            Expr::Attribute(member) => self.add(&member.attr),
            Expr::StringLiteral(text) => self.add_text(text.value.to_str()),
            Expr::FString(text) => text
                .value
                .elements()
                .filter_map(InterpolatedStringElement::as_literal)
                .for_each(|it| self.add_text(&it.value)),
            _ => {}
        }
        walk_expr(self, expr);
    }
}
