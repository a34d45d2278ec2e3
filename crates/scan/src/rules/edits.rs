//! The pieces that fixes are made of.

use ruff_python_ast::ExprCall;
use ruff_text_size::{Ranged, TextRange, TextSize};

use crate::hit::Edit;
use crate::patch::HELPER;

pub fn pick(argument: &str) -> String {
    format!("{HELPER}.pick({argument})")
}

pub fn wrap(place: impl Ranged, function: &str) -> [Edit; 2] {
    pass_to(place, &format!("{HELPER}.{function}"))
}

pub fn pass_to(place: impl Ranged, function: &str) -> [Edit; 2] {
    [Edit::insert(place.start(), format!("{function}(")), Edit::insert(place.end(), ")")]
}

/// From the method's name to the closing bracket, which keeps a long chain's finding on its own line.
pub fn from_method_name(call: &ExprCall) -> TextRange {
    let start = call.func.as_attribute_expr().map_or(call.start(), |attribute| attribute.attr.start());
    TextRange::new(start, call.end())
}

/// `x.method(a)` as `function(x, a)` of the helper. Nothing, if spaces or comments are in the way.
pub fn as_function(code: &str, call: &ExprCall, function: &str) -> Vec<Edit> {
    let name = from_method_name(call).start();
    let dot = name.checked_sub(TextSize::new(1)).filter(|&dot| code.as_bytes()[dot.to_usize()] == b'.');
    let Some(dot) = dot.filter(|_| call.func.end() == call.arguments.start()) else { return Vec::new() };
    let opening = TextRange::new(dot, call.arguments.start() + TextSize::new(1));
    let separator = if call.arguments.is_empty() { "" } else { ", " };
    vec![Edit::insert(call.start(), format!("{HELPER}.{function}(")), Edit::replace(opening, separator)]
}
