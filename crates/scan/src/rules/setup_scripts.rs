//! The requirements that a setup script gives.

use ruff_python_ast::{Expr, ExprCall, Stmt};
use ruff_text_size::Ranged;

use super::dependencies::{in_group, optional, requirement};
use crate::hit::Hit;
use crate::python::Reader;
use crate::python::syntax::{after_each, elements, keyword, mentions, method, string};

/// Of variables that hold requirements.
const NAMES: &[&str] = &["req", "deps", "dependencies"];

pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    if let (Some((Expr::Name(list), "append" | "extend")), [added]) = (method(call), &*call.arguments.args) {
        return requirement_list(reader, &list.id, added);
    }
    if name != "setuptools.setup" && name != "distutils.core.setup" {
        return;
    }
    let target = reader.target;
    let listed =
        |list| entries(list).into_iter().filter_map(|it| requirement(string(it)?, it.range(), target));
    let required = keyword(call, "install_requires");
    let getter = required.and_then(|it| reader.function_named(&it.as_call_expr()?.func.as_name_expr()?.id));
    let returned = getter.and_then(|it| it.body.last()?.as_return_stmt()?.value.as_deref());
    let mut hits: Vec<Hit> = returned.or(required).into_iter().flat_map(listed).collect();
    for extra in keyword(call, "extras_require").and_then(Expr::as_dict_expr).into_iter().flatten() {
        let name = extra.key.as_ref().and_then(string).unwrap_or_default();
        hits.extend(listed(&extra.value).map(|hit| in_group(hit, name, target)));
    }
    hits.into_iter().for_each(|hit| reader.report(hit));
}

/// Those of a list, or of the lists in a sum.
fn entries(list: &Expr) -> Vec<&Expr> {
    match list {
        Expr::BinOp(sum) => [entries(&sum.left), entries(&sum.right)].concat(),
        _ => elements(list).unwrap_or_default().iter().collect(),
    }
}

/// `install_requires=base + name`.
fn is_required(code: &str, name: &str) -> bool {
    let given = after_each(code, "install_requires").filter_map(|it| it.trim_start().strip_prefix('='));
    given
        .filter_map(|it| it.split([',', '\n', ')']).next())
        .any(|sum| sum.split('+').any(|it| it.trim() == name))
}

/// `REQUIRED = ["triton"]`, which a setup script passes on by name.
pub fn requirement_list(reader: &mut Reader, name: &str, value: &Expr) {
    let is_added = matches!(reader.statement, Some(Stmt::Expr(_) | Stmt::AugAssign(_)));
    let items = elements(value).or(is_added.then_some(std::slice::from_ref(value)));
    let Some(items) = items.filter(|_| {
        reader.names.get("setup").or(reader.names.get("setuptools")).is_some() || mentions(name, NAMES)
    }) else {
        return;
    };
    if reader.code().contains("setup(") && (mentions(name, NAMES) || is_required(reader.code(), name)) {
        for item in items {
            if let Some(hit) = string(item).and_then(|text| requirement(text, item.range(), reader.target)) {
                reader.report(
                    if mentions(name, &["extra", "dev", "test", "optional"])
                        || is_added && reader.current().is_conditional
                    {
                        optional(hit)
                    } else {
                        hit
                    },
                );
            }
        }
    }
}
