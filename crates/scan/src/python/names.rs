//! What each name stands for, so that rules match `torch.cuda` however it was imported.

use std::rc::Rc;

use ruff_python_ast::Expr;
use rustc_hash::{FxHashMap, FxHashSet};

use super::outline::{Block, BlockId, TOP};
use super::syntax::root;
use super::value::Value;

/// Each use of a name costs a block for each.
const MOST_VARIANTS: usize = 20;

#[derive(Debug, Clone, PartialEq)]
pub enum Meaning {
    Import(Rc<str>),
    Definition(BlockId),
    Value(Value),
}

#[derive(Debug, Clone)]
pub struct Binding {
    pub meaning: Meaning,
    /// Made where the target may never get, so any other binding of the name is the fallback.
    is_weak: bool,
    /// Another branch binds the name to something else.
    has_rival: bool,
    /// What the name stands for in each of those branches, if all are imports or definitions.
    pub variants: Option<Rc<[Meaning]>>,
    pub block: BlockId,
}

impl Binding {
    /// Whether code in `block` sees this meaning and no other.
    pub fn is_certain_in(&self, block: BlockId) -> bool {
        !self.has_rival || self.block == block
    }

    fn variants_with(&self, new: &Meaning) -> Option<Rc<[Meaning]>> {
        let old = &self.meaning;
        if matches!((old, new), (Meaning::Value(_), _) | (_, Meaning::Value(_))) {
            return None;
        }
        let earlier = if self.has_rival { self.variants.as_deref()? } else { std::slice::from_ref(old) };
        (earlier.len() < MOST_VARIANTS).then(|| earlier.iter().chain([new]).cloned().collect())
    }
}

type Scope<'a> = FxHashMap<&'a str, Binding>;

#[derive(Default)]
pub struct Names<'a> {
    pub globals: Scope<'a>,
    locals: Vec<Scope<'a>>,
    /// Values of `self.x` and `args.x`, by their source text.
    pub attributes: FxHashMap<&'a str, Value>,
    /// What the function being read has declared `global`.
    pub declared_global: FxHashSet<&'a str>,
    /// Names bound by a `try: import`. Testing one asks whether the import worked.
    pub optional: FxHashSet<&'a str>,
    /// The variables that keep the error of such an import.
    pub import_errors: Vec<&'a str>,
    /// The variables that get a word only if such an import worked, each with that word.
    pub signs_of_import: Vec<(&'a str, &'a str)>,
}

impl<'a> Names<'a> {
    pub fn enter(&mut self) {
        self.locals.push(Scope::default());
    }

    pub fn leave(&mut self) {
        self.locals.pop();
    }

    pub fn is_top_level(&self) -> bool {
        self.locals.is_empty()
    }

    pub fn is_local(&self, name: &str) -> bool {
        self.locals.iter().any(|scope| scope.contains_key(name))
    }

    pub fn get(&self, name: &str) -> Option<&Binding> {
        self.locals.iter().rev().chain([&self.globals]).find_map(|scope| scope.get(name))
    }

    pub fn bind(&mut self, name: &'a str, meaning: Meaning, (id, block): (BlockId, Block)) {
        // A module that is compiled or imported on first use is there for the file's other functions too.
        let outlives_call = matches!(meaning, Meaning::Value(Value::Compiled) | Meaning::Import(_))
            && self.declared_global.contains(name);
        let scope = self.locals.last_mut().filter(|_| !outlives_call).unwrap_or(&mut self.globals);
        let is_placeholder = meaning == Meaning::Value(Value::Placeholder);
        let old = scope.get(name);
        let is_repeated = |old: &Binding| {
            old.block == TOP && old.meaning == meaning && matches!(meaning, Meaning::Import(_))
        };
        let keeps_old = old.is_some_and(is_repeated)
            || old.is_some_and(|old| {
                // A batch that moves only on CUDA is a matter for the test in front of that move.
                block.is_gated
                    && !old.is_weak
                    && !matches!(old.meaning, Meaning::Value(Value::Batch(_) | Value::CastBatch))
                    || is_placeholder
                        && !matches!(old.meaning, Meaning::Value(value) if value != Value::Compiled)
            });
        if !keeps_old {
            let has_rival =
                block.is_conditional && old.is_some_and(|old| !old.is_weak && old.meaning != meaning);
            let variants = old.filter(|_| has_rival).and_then(|old| old.variants_with(&meaning));
            let is_weak = block.is_gated || is_placeholder;
            scope.insert(name, Binding { meaning, is_weak, has_rival, variants, block: id });
        }
    }

    /// A word such as `softmax-xformers` stands for a variant that the file picks where that optional import worked.
    pub fn is_optional_variant(&self, word: &str) -> bool {
        word.contains('-') && word.split('-').any(|part| self.optional.contains(part))
    }

    /// The full dotted name of `expr`, if it starts from an import.
    pub fn qualified(&self, expr: &Expr) -> Option<String> {
        self.qualified_with_room(expr, 0)
    }

    /// The string is made once, with room for the `more` bytes that will follow.
    fn qualified_with_room(&self, expr: &Expr, more: usize) -> Option<String> {
        match expr {
            Expr::Name(name) => {
                let path = match self.get(&name.id).map(|binding| &binding.meaning) {
                    Some(Meaning::Import(path)) => path,
                    Some(_) => return None,
                    None => by_convention(&name.id)?,
                };
                Some(String::with_capacity(path.len() + more) + path)
            }
            Expr::Attribute(member) => Some(
                self.qualified_with_room(&member.value, more + 1 + member.attr.len())? + "." + &member.attr,
            ),
            _ => None,
        }
    }

    /// Whether `expr` has a [`Self::qualified`] name.
    pub fn is_imported(&self, expr: &Expr) -> bool {
        root(expr).as_name_expr().is_some_and(|name| {
            self.get(&name.id).map_or_else(
                || by_convention(&name.id).is_some(),
                |it| matches!(it.meaning, Meaning::Import(_)),
            )
        })
    }

    pub fn is(&self, expr: &Expr, name: &str) -> bool {
        self.qualified(expr).is_some_and(|qualified| qualified == name)
    }

    pub fn gets_from_environment(&self, function: &Expr) -> bool {
        matches!(self.qualified(function).as_deref(), Some("os.environ.get" | "os.getenv"))
    }

    /// The `name` of `torch.device(name)`, and anything else as it is.
    pub fn inside_device<'e>(&self, expr: &'e Expr) -> &'e Expr {
        let made = expr.as_call_expr().filter(|call| self.is(&call.func, "torch.device"));
        made.and_then(|call| call.arguments.args.first()).unwrap_or(expr)
    }
}

/// Star imports and `%run` bring these in unseen.
fn by_convention(name: &str) -> Option<&'static str> {
    match name {
        "torch" => Some("torch"),
        "nn" => Some("torch.nn"),
        "np" => Some("numpy"),
        "os" => Some("os"),
        _ => None,
    }
}

/// Packages that are never part of the project and never a kernel, so uses of them need no record.
pub fn is_common(path: &str) -> bool {
    #[rustfmt::skip]
    const COMMON: &[&str] = &[
        "torch", "typing", "numpy", "os", "sys", "math", "re", "json", "collections", "functools", "itertools",
        "dataclasses", "warnings", "time", "argparse", "pathlib", "subprocess", "__future__",
    ];
    COMMON.contains(&&path[..path.bytes().position(|byte| byte == b'.').unwrap_or(path.len())])
}
