//! Fixes for removed names that have an exact counterpart, which old releases know too.

use portproof_model::scan::FixSafety::NeedsReview;
use ruff_python_ast::{Expr, Stmt};
use ruff_text_size::{Ranged, TextRange};

use super::versions::REMOVED;
use crate::hit::Edit;
use crate::python::Reader;
use crate::tables::{self, Api};

/// `expr` is a use of the row's `name`.
pub fn of_use(reader: &Reader, api: &Api, expr: &Expr, name: &str) -> Option<Edit> {
    let member = expr.as_attribute_expr().filter(|_| api.names.iter().any(|it| it == name))?;
    match api.becomes.as_deref() {
        Some("*") => Some(Edit::replace(expr, member.attr.as_str())),
        Some(successor) => Some(Edit::replace(&member.attr, successor.trim_start_matches('.'))),
        // The submodule is loaded with torch.
        None if name.starts_with("collections.") && reader.outline.traits.uses_torch => {
            Some(Edit::replace(&member.attr, format!("abc.{}", member.attr)))
        }
        None => None,
    }
}

/// For the statement being read, if all that it imports has moved to one module.
pub fn of_import(reader: &Reader) -> Option<Edit> {
    let Some(Stmt::ImportFrom(import)) = reader.statement else { return None };
    let module = import.module.as_ref().filter(|_| import.level == 0)?;
    let mut names = import.names.iter().map(|it| it.name.as_str());
    match (module.as_str(), &import.names[..]) {
        ("collections", _) if names.all(|it| tables::api(&format!("collections.{it}")).is_some()) => {
            Some(Edit::replace(module, "collections.abc"))
        }
        ("torch._six", _) if names.all(|it| matches!(it, "inf" | "nan")) => {
            Some(Edit::replace(module, "math"))
        }
        ("torch._six", [only])
            if &only.name == "container_abcs" && only.asname.is_none() && only.end() == import.end() =>
        {
            Some(Edit::replace(TextRange::new(module.start(), only.start()), "collections import abc as "))
        }
        _ => None,
    }
}

/// The names of Python's own that a fix may bring in.
pub fn is_built_in(name: &str) -> bool {
    matches!(name, "int" | "float" | "complex" | "str" | "object")
}

/// Such a name must not have another meaning anywhere in the file, nor one that a star import may give.
pub fn finish(reader: &mut Reader) {
    for hit in reader.hits.iter_mut().filter(|hit| hit.is(&REMOVED)) {
        let Some(fix) = hit.fix.as_mut().filter(|fix| is_built_in(&fix.edits[0].text)) else { continue };
        if !reader.outline.star_imports.is_empty() {
            fix.safety = NeedsReview;
        }
        if reader.hidden_built_ins.contains(&fix.edits[0].text.as_str())
            || reader.outline.star_imports.iter().any(|it| it == "torch")
        {
            hit.fix = None;
        }
    }
}
