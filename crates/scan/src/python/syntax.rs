//! Small questions about syntax that need no knowledge of names.

use ruff_python_ast::{Expr, ExprCall, InterpolatedStringElement, Number};

/// Up to this length, a plain search is done before a clever one is set up.
const LONGEST_NAME: usize = 40;

pub fn string(expr: &Expr) -> Option<&str> {
    expr.as_string_literal_expr().map(|literal| literal.value.to_str())
}

/// The text that a string, an f-string or a string being built starts with.
pub fn leading_text(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::FString(string) => match string.value.elements().next()? {
            InterpolatedStringElement::Literal(literal) => Some(&literal.value),
            InterpolatedStringElement::Interpolation(_) => None,
        },
        Expr::BinOp(operation) => leading_text(&operation.left),
        Expr::Call(call) => {
            method(call).filter(|(_, name)| *name == "format").and_then(|(text, _)| string(text))
        }
        _ => string(expr),
    }
}

pub fn integer(expr: &Expr) -> Option<i64> {
    match expr {
        Expr::NumberLiteral(literal) => match &literal.value {
            Number::Int(int) => int.as_i64(),
            _ => None,
        },
        Expr::UnaryOp(negated) if negated.op.is_u_sub() => integer(&negated.operand).map(|int| -int),
        _ => None,
    }
}

pub fn boolean(expr: &Expr) -> Option<bool> {
    expr.as_boolean_literal_expr().map(|literal| literal.value)
}

/// `False`, `None` or `0`.
pub fn is_off(expr: &Expr) -> bool {
    expr.is_none_literal_expr() || boolean(expr) == Some(false) || integer(expr) == Some(0)
}

/// The last word of `a`, `x.a` or `x["a"]`.
pub fn last_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Name(name) => Some(name.id.as_str()),
        Expr::Attribute(attribute) => Some(attribute.attr.as_str()),
        Expr::Subscript(item) => string(&item.slice),
        _ => None,
    }
}

/// The receiver and the name of a method call.
pub fn method(call: &ExprCall) -> Option<(&Expr, &str)> {
    call.func.as_attribute_expr().map(|attribute| (&*attribute.value, attribute.attr.as_str()))
}

pub fn keyword<'a>(call: &'a ExprCall, name: &str) -> Option<&'a Expr> {
    call.arguments.find_keyword(name).map(|keyword| &keyword.value)
}

/// Whether `*args` or `**kwargs` may hide arguments.
pub fn has_unpacking(call: &ExprCall) -> bool {
    call.arguments.args.iter().any(Expr::is_starred_expr)
        || call.arguments.keywords.iter().any(|keyword| keyword.arg.is_none())
}

/// The elements of a list, tuple or set.
pub fn elements(expr: &Expr) -> Option<&[Expr]> {
    match expr {
        Expr::List(list) => Some(&list.elts),
        Expr::Tuple(tuple) => Some(&tuple.elts),
        Expr::Set(set) => Some(&set.elts),
        _ => None,
    }
}

/// The targets and values of `a, b = x, y`.
pub fn pairs<'e>(targets: &'e Expr, values: &'e Expr) -> impl Iterator<Item = (&'e Expr, &'e Expr)> {
    let is_plain = |all: &&[Expr]| !all.iter().any(Expr::is_starred_expr);
    let both = elements(targets).filter(is_plain).zip(elements(values).filter(is_plain));
    both.into_iter().flat_map(|(targets, values)| targets.iter().zip(values))
}

/// Whether `text` holds one of `words`, which are in lower case.
pub fn mentions(text: &str, words: &[&str]) -> bool {
    if text.len() <= LONGEST_NAME {
        return words.iter().any(|word| word.is_empty() || places_of(word, text).next().is_some());
    }
    let lower = text.to_ascii_lowercase();
    words.iter().any(|word| lower.contains(word))
}

/// Where `word` starts in `text`, in any letter case.
fn places_of(word: &str, text: &str) -> impl Iterator<Item = usize> {
    let word = word.as_bytes();
    let is_word = move |part: &[u8]| part[0] | 0x20 == word[0] | 0x20 && part.eq_ignore_ascii_case(word);
    text.as_bytes().windows(word.len()).enumerate().filter(move |(_, part)| is_word(part)).map(|(at, _)| at)
}

/// As [`mentions`], where a word starts: `eval` in `run_eval` and `runEval`, but not in `retrieval`.
pub fn has_word(text: &str, starts: &[&str]) -> bool {
    let bytes = text.as_bytes();
    let is_start = |at: usize| {
        at == 0
            || !bytes[at - 1].is_ascii_alphabetic()
            || bytes[at].is_ascii_uppercase() && bytes[at - 1].is_ascii_lowercase()
    };
    starts.iter().any(|start| !start.is_empty() && places_of(start, text).any(is_start))
}

/// Such as `args`, `self.opt` or `FLAGS`.
pub fn names_options(text: &str) -> bool {
    has_word(text, &["arg", "opt", "flags", "param", "cfg", "conf"])
}

/// Whether `text` reads like `nets.big.Net`.
pub fn is_dotted_name(text: &str) -> bool {
    let is_name =
        |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    text.len() < 120 && text.contains('.') && text.split('.').all(is_name)
}

/// The kind of device in `cuda`, `cuda:1` or the start of `cuda:{}`.
pub fn device_kind(text: &str) -> Option<&str> {
    let (kind, index) = text.split_once(':').unwrap_or((text, ""));
    let is_index = index.bytes().all(|byte| byte.is_ascii_digit()) || index.starts_with(['{', '%', '$']);
    (is_index && matches!(kind, "cuda" | "cpu" | "mps" | "xpu")).then_some(kind)
}

/// The `a` of `a.b.c`.
pub fn root(mut expr: &Expr) -> &Expr {
    while let Expr::Attribute(attribute) = expr {
        expr = &attribute.value;
    }
    expr
}

/// What follows each place in `code` where `name` stands as a whole word.
pub fn after_each<'a>(code: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    let places = code.match_indices(name).filter(move |(at, _)| !code[..*at].ends_with(is_letter));
    places.map(|(at, _)| &code[at + name.len()..]).filter(move |rest| !rest.starts_with(is_letter))
}

/// Whether `name = …` stands anywhere in `code`.
pub fn is_assigned(code: &str, name: &str) -> bool {
    after_each(code, name).map(str::trim_start).any(|rest| rest.starts_with('=') && !rest.starts_with("=="))
}

/// Python also ends a line with a lone carriage return.
pub fn lines(code: &str) -> impl DoubleEndedIterator<Item = &str> {
    code.lines().flat_map(|line| line.split('\r'))
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}
