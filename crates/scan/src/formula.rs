//! A condition in terms of settings, and how it comes out for given values of them.

use std::cmp::Ordering;

use ruff_python_ast::{CmpOp, Expr, Number};

use crate::python::syntax::{boolean, elements, integer, last_name, string};

#[derive(Debug, Clone, PartialEq)]
pub enum Scalar {
    Unknown,
    None,
    Flag(bool),
    Number(f64),
    Text(String),
    /// A list or table that is not empty.
    Filled,
}

impl Scalar {
    pub fn of(literal: &Expr) -> Self {
        let is_filled = match literal {
            Expr::Dict(table) => !table.is_empty(),
            Expr::Call(call) => !call.arguments.keywords.is_empty() && last_name(&call.func) == Some("dict"),
            _ => elements(literal).is_some_and(|all| !all.is_empty()),
        };
        let known = match literal {
            Expr::NoneLiteral(_) => Some(Self::None),
            Expr::NumberLiteral(number) if let Number::Float(value) = number.value => {
                Some(Self::Number(value))
            }
            _ if is_filled => Some(Self::Filled),
            _ => boolean(literal)
                .map(Self::Flag)
                .or_else(|| Some(Self::Number(integer(literal)? as f64)))
                .or_else(|| Some(Self::Text(string(literal)?.to_owned()))),
        };
        known.unwrap_or(Self::Unknown)
    }

    /// As written in a command or a configuration file.
    pub fn parse(text: &str) -> Self {
        match text.to_ascii_lowercase().as_str() {
            "none" | "null" => Self::None,
            "true" | "yes" => Self::Flag(true),
            "false" | "no" => Self::Flag(false),
            // A placeholder.
            _ if text.contains(['$', '<', '{', '['])
                || text.len() > 1 && text.chars().all(|c| c.is_ascii_uppercase() || c == '_') =>
            {
                Self::Unknown
            }
            _ => text.parse().map_or_else(|_| Self::Text(text.to_owned()), Self::Number),
        }
    }

    pub fn is_on(&self) -> Option<bool> {
        match self {
            Self::Unknown => None,
            Self::None => Some(false),
            Self::Text(text) => Some(!text.is_empty()),
            Self::Filled => Some(true),
            _ => Some(self.number()? != 0.0),
        }
    }

    fn number(&self) -> Option<f64> {
        match self {
            Self::Flag(flag) => Some(f64::from(*flag)),
            Self::Number(number) => Some(*number),
            // A command's `1` is the text that the code reads from its environment.
            Self::Text(text) => text.parse().ok(),
            _ => None,
        }
    }

    pub fn compare(&self, op: CmpOp, other: &Self) -> Option<bool> {
        let order = || self.number()?.partial_cmp(&other.number()?);
        match (op, self, other) {
            (_, Self::Unknown, _) | (_, _, Self::Unknown) => None,
            (CmpOp::Eq | CmpOp::Is, ..) => Some(self == other || order() == Some(Ordering::Equal)),
            (CmpOp::NotEq | CmpOp::IsNot | CmpOp::NotIn, ..) => {
                self.compare(op.negate(), other).map(|it| !it)
            }
            (CmpOp::In, Self::Text(part), Self::Text(whole)) => Some(whole.contains(part)),
            (CmpOp::In, ..) => None,
            (CmpOp::Lt, ..) => order().map(Ordering::is_lt),
            (CmpOp::LtE, ..) => order().map(Ordering::is_le),
            (CmpOp::Gt, ..) => order().map(Ordering::is_gt),
            (CmpOp::GtE, ..) => order().map(Ordering::is_ge),
        }
    }

    /// For the advice.
    pub fn describe(&self, key: &str) -> String {
        match self {
            Self::Number(number) => format!("{key} = {number}"),
            Self::Text(text) => format!("{key} = {text}"),
            _ if self.is_on() == Some(true) => key.to_owned(),
            _ => format!("{key} left off"),
        }
    }
}

#[derive(Debug, Clone)]
pub enum Formula {
    Fixed(Scalar),
    /// Its name in lower case, and the value that the code takes where it is not given.
    Setting(String, Scalar),
    Not(Box<Self>),
    All(Vec<Self>),
    Compare(Box<[Self; 2]>, CmpOp),
    /// A variable that may have been given either.
    Either(Box<[Self; 2]>),
}

impl Formula {
    pub const UNKNOWN: Self = Self::Fixed(Scalar::Unknown);

    pub fn setting(name: &str) -> Self {
        Self::Setting(name.to_lowercase(), Scalar::Unknown)
    }

    pub fn not(self) -> Self {
        Self::Not(Box::new(self))
    }

    pub fn value<'v>(&self, given: &impl Fn(&str) -> Option<&'v Scalar>) -> Scalar {
        let flag = |known: Option<bool>| known.map_or(Scalar::Unknown, Scalar::Flag);
        match self {
            Self::Fixed(value) => value.clone(),
            Self::Setting(name, default) => given(name).unwrap_or(default).clone(),
            Self::Not(inner) => flag(inner.value(given).is_on().map(|on| !on)),
            Self::All(parts) => {
                let states: Vec<Option<bool>> = parts.iter().map(|part| part.value(given).is_on()).collect();
                flag(if states.contains(&Some(false)) {
                    Some(false)
                } else {
                    (!states.contains(&None)).then_some(true)
                })
            }
            Self::Compare(sides, op) => flag(sides[0].value(given).compare(*op, &sides[1].value(given))),
            Self::Either(both) => {
                Some(both[0].value(given)).filter(|it| *it == both[1].value(given)).unwrap_or(Scalar::Unknown)
            }
        }
    }

    fn parts(&self) -> &[Self] {
        match self {
            Self::Fixed(_) | Self::Setting(..) => &[],
            Self::Not(inner) => std::slice::from_ref(inner),
            Self::All(parts) => parts,
            Self::Compare(both, _) | Self::Either(both) => &both[..],
        }
    }

    pub fn size(&self) -> usize {
        1 + self.parts().iter().map(Self::size).sum::<usize>()
    }

    /// The names of its settings, the arm's own test first.
    pub fn keys(&self) -> Vec<&str> {
        match self {
            Self::Setting(name, _) => vec![name],
            _ => self.parts().iter().rev().flat_map(Self::keys).collect(),
        }
    }

    /// Whether a setting's name, or a word that it is compared with, passes `test`. That is also told whether the
    /// condition asks for the word, or for its absence.
    pub fn has_word(&self, is_wanted: bool, test: &impl Fn(&str, bool) -> bool) -> bool {
        let is_wanted =
            is_wanted != matches!(self, Self::Not(_) | Self::Compare(_, CmpOp::NotEq | CmpOp::NotIn));
        match self {
            Self::Setting(word, _) | Self::Fixed(Scalar::Text(word)) => test(word, is_wanted),
            _ => self.parts().iter().any(|part| part.has_word(is_wanted, test)),
        }
    }
}
