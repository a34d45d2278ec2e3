//! Follows data from a data set's `__getitem__` into the loop that takes batches from a loader.

use ruff_python_ast::{Expr, ExprCall, StmtFunctionDef};
use ruff_text_size::{Ranged, TextRange};

use super::Reader;
use super::facts::Word;
use super::names::Meaning;
use super::syntax::{elements, integer, last_name, mentions, method, string};
use super::value::Value;

/// A part of a sample, and so of every batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Field {
    Whole,
    /// With the number of parts, where that is known.
    Position(usize, Option<usize>),
    Key(Word),
    /// Each part in turn.
    Each,
}

impl Field {
    /// Whether this part of a batch comes from that part of a sample.
    pub fn comes_from(self, sample: Self) -> bool {
        match (self, sample) {
            (Self::Position(own, None), Self::Position(other, _)) => own == other,
            (Self::Each, _) => sample != Self::Whole,
            _ => self == sample,
        }
    }

    pub(super) fn at(index: &Expr) -> Option<Self> {
        let position = || Some(Self::Position(integer(index)?.try_into().ok()?, None));
        string(index).map(|key| Self::Key(Word::of(key))).or_else(position)
    }
}

/// The float64 parts of a sample, each with the code that gives it.
pub type WideParts = Vec<(Field, TextRange)>;

impl<'a> Reader<'a> {
    /// `for target in source`, in a statement or a comprehension.
    pub(super) fn bind_loop_variable(&mut self, target: &'a Expr, source: &Expr) {
        let second = target.as_tuple_expr().filter(|pair| pair.len() == 2).map(|pair| &pair.elts[1]);
        let (container, view) = source.as_call_expr().and_then(method).unwrap_or((source, "values"));
        if let Some(zipped) = source.as_call_expr().filter(|call| last_name(&call.func) == Some("zip")) {
            let pairs = elements(target).into_iter().flatten().zip(&zipped.arguments.args);
            return pairs.for_each(|(target, source)| self.bind_loop_variable(target, source));
        }
        let (target, field) = match (self.as_loader(source), view) {
            (Value::Loader, _) => (Some(target), Field::Whole),
            (Value::NumberedLoader, _) => (second, Field::Whole),
            _ if !matches!(self.value(container), Value::Batch(Field::Whole | Field::Each)) => return,
            (_, "values") => (Some(target), Field::Each),
            (_, "items") => (second, Field::Each),
            _ => return,
        };
        self.has_loaded_batch |= field == Field::Whole;
        target.into_iter().for_each(|target| self.bind_batch(target, field));
    }

    /// A function that is handed a batch is known by its own name, or by that of the parameter.
    pub(super) fn bind_batch_parameter(&mut self, function: &'a StmtFunctionDef) {
        let mut names = function.parameters.iter().map(|it| it.name().as_str());
        let (name, field) = match function.name.as_str() {
            "set_input" | "feed_data" => (names.nth(1), Field::Whole),
            own if own.ends_with("to_device") || own.ends_with("to_cuda") => {
                (names.find(|it| *it != "self"), Field::Each)
            }
            _ => (names.find(|it| *it == "batch"), Field::Whole),
        };
        self.has_loaded_batch = false;
        name.into_iter().for_each(|name| self.bind(name, Meaning::Value(Value::Batch(field))));
    }

    pub(super) fn bind_batch(&mut self, target: &'a Expr, field: Field) {
        if let Expr::Name(name) = target {
            self.replaced_parts.retain(|_| field != Field::Whole);
            self.bind(&name.id, Meaning::Value(Value::Batch(field)));
        }
        let parts =
            elements(target).filter(|all| field == Field::Whole && !all.iter().any(Expr::is_starred_expr));
        for (index, part) in parts.into_iter().flatten().enumerate().filter(|(_, part)| part.is_name_expr()) {
            self.bind_batch(part, Field::Position(index, parts.map(<[Expr]>::len)));
        }
    }

    /// After `to_device(batch)`, its parts may be anything.
    pub(super) fn forget_batch(&mut self, batch: &'a Expr) {
        if let (Expr::Name(name), Value::Batch(Field::Whole)) = (batch, self.value(batch)) {
            self.bind(&name.id, Meaning::Value(Value::Unknown));
        }
    }

    /// After `batch["x"] = …`, the other parts are still as they came.
    pub(super) fn replace_part(&mut self, batch: &'a Expr, part: Option<Field>, value: &Expr) {
        // A part may be a dictionary itself, whose members are moved one by one.
        if let Expr::Name(name) = batch
            && value.is_call_expr()
            && self.value(batch).is_loaded_part()
        {
            return self.bind(&name.id, Meaning::Value(Value::Unknown));
        }
        match part {
            Some(part) if self.value(batch) == Value::Batch(Field::Whole) => self.replaced_parts.push(part),
            _ => self.forget_batch(batch),
        }
    }

    /// No part of the latest batch has been given another value.
    pub fn is_batch_intact(&self) -> bool {
        self.replaced_parts.is_empty()
    }

    fn as_loader(&self, source: &Expr) -> Value {
        let holder = source.as_subscript_expr().map_or(source, |table| &table.value);
        let is_named_so = |name: &str| {
            let words = ["dl", "iter", "iterator", "batches", "queue", "generator"];
            name.split('_').any(|word| words.contains(&word))
                || mentions(name, &["loader"])
                || matches!(name, "train_data" | "val_data" | "valid_data" | "test_data")
        };
        match self.value(source) {
            Value::Unknown if last_name(holder).is_some_and(is_named_so) => Value::Loader,
            value => value,
        }
    }

    /// What a call makes of a loader, if it only passes on the batches.
    pub(super) fn loader_result(&self, call: &ExprCall) -> Option<Value> {
        let source = || call.arguments.args.first().map(|source| self.as_loader(source));
        match last_name(&call.func)? {
            "DataLoader" => Some(Value::Loader),
            "tqdm" | "iter" | "log_every" => {
                source().filter(|it| matches!(it, Value::Loader | Value::NumberedLoader))
            }
            "enumerate" => (source()? == Value::Loader).then_some(Value::NumberedLoader),
            "next" => (source()? == Value::Loader).then_some(Value::Batch(Field::Whole)),
            // A wrapper may move or convert the batches.
            name => (mentions(name, &["loader", "prefetch"]) && source()? == Value::Loader)
                .then_some(Value::WrappedLoader),
        }
    }

    pub fn is_making_sample(&self) -> bool {
        self.function.is_some_and(|function| &function.name == "__getitem__")
    }

    /// Keeps track of a sample that is put together in a variable.
    pub(super) fn note_sample(&mut self, target: &'a Expr, value: &Expr) {
        match target {
            Expr::Name(name) => drop(self.samples.insert(&name.id, self.wide_parts(value))),
            Expr::Subscript(item) => {
                let (Some(field), is_wide) = (Field::at(&item.slice), self.is_wide(value)) else {
                    return drop(self.samples.remove(self.text(&*item.value)));
                };
                let parts = self.samples.entry(self.text(&*item.value)).or_default();
                parts.retain(|(other, _)| *other != field);
                parts.extend(is_wide.then_some((field, value.range())));
            }
            _ => {}
        }
    }

    pub(super) fn wide_parts(&self, sample: &Expr) -> WideParts {
        let keyed = |key: &str, value| (Field::Key(Word::of(key)), value);
        let parts: Vec<(Field, &Expr)> = match (sample, elements(sample)) {
            (_, Some(all)) => {
                all.iter().enumerate().map(|(at, it)| (Field::Position(at, Some(all.len())), it)).collect()
            }
            (Expr::Dict(table), _) => table
                .iter()
                .filter_map(|item| Some(keyed(string(item.key.as_ref()?)?, &item.value)))
                .collect(),
            (Expr::Call(call), _) if last_name(&call.func) == Some("dict") => call
                .arguments
                .keywords
                .iter()
                .filter_map(|it| Some(keyed(it.arg.as_ref()?, &it.value)))
                .collect(),
            (Expr::Name(name), _) if !self.is_wide(sample) => {
                return self.samples.get(name.id.as_str()).cloned().unwrap_or_default();
            }
            _ => vec![(Field::Whole, sample)],
        };
        parts.into_iter().filter(|(_, it)| self.is_wide(it)).map(|(field, it)| (field, it.range())).collect()
    }

    /// A loader makes float64 of Python's floats too.
    pub fn is_wide(&self, part: &Expr) -> bool {
        matches!(self.value(part), Value::Array64 | Value::Tensor64 | Value::Float)
    }
}
