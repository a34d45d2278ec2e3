//! TorchScript's functions, which torch 2.16 no longer has.

use portproof_model::scan::FixSafety::NeedsReview;
use ruff_python_ast::{Expr, Stmt};
use ruff_text_size::{Ranged, TextRange};

use super::versions::REMOVED;
use crate::coverage::Release;
use crate::hit::{Edit, Hit, Tie, When};
use crate::patch::{HELPER, helper_function};
use crate::python::Reader;

/// This release also stops reading the file format from before torch 1.6 with `weights_only`.
pub const REMOVED_IN: Release = (2, 16);

#[rustfmt::skip]
pub const FUNCTIONS: &[&str] = &[
    "script", "script_method", "trace", "trace_module", "load", "save", "freeze", "optimize_for_inference", "fork",
    "wait", "interface", "set_fusion_strategy",
];

fn removed(function: &str, range: TextRange) -> Hit {
    let instead = match function {
        "script" | "script_method" => "leave it out, and the code runs as plain Python",
        "load" | "save" => "save the weights alone, or use `torch.export`",
        _ => "use the model as it is, or `torch.compile`",
    };
    Hit::new(&REMOVED, range)
        .tie(Tie::Missing)
        .when(When::UnlessPinnedBelow(REMOVED_IN))
        .detail(format!("`torch.jit.{function}` exists only in torch before 2.16."))
        .reason("Nothing holds the project to such a release.")
        .remedy(format!("Install `torch<2.16`. Or {instead}."))
}

fn function_of(name: &str) -> Option<&str> {
    name.strip_prefix("torch.jit.").filter(|it| FUNCTIONS.contains(it))
}

pub fn name(reader: &mut Reader, expr: &Expr, name: &str) {
    let Some(function) =
        function_of(name).or((helper_function(name) == Some("load_script")).then_some("load"))
    else {
        return;
    };
    let is_decorator = reader.parents.is_empty() && reader.statement.is_some_and(Stmt::is_function_def_stmt);
    let edit =
        (is_decorator && function == "script").then(|| Edit::replace(expr, format!("{HELPER}.script")));
    // It is the import of a bare name that fails.
    if expr.as_attribute_expr().is_some_and(|it| it.ctx.is_load()) {
        reader.report(removed(function, expr.range()).fix(NeedsReview, edit));
    }
}

pub fn import(reader: &mut Reader, path: &str, range: TextRange) {
    function_of(path).into_iter().for_each(|function| reader.report(removed(function, range)));
}
