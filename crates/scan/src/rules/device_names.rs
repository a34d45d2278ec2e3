//! Code that takes every device's name to be `cpu`, `cuda` or `cuda:N`.

use portproof_model::scan::FindingKind::DeviceCall;
use portproof_model::scan::FixSafety::NeedsReview;
use portproof_model::scan::Impact::{Blocks, ChangesResults};
use ruff_python_ast::{CmpOp, Expr, ExprBinOp, ExprSubscript, StmtIf};
use ruff_text_size::Ranged;

use super::fallbacks::holds_device;
use super::{Impacts, Rule, python};
use crate::hit::{Edit, Hit, When};
use crate::patch::HELPER;
use crate::python::Reader;
use crate::python::facts::Fact;
use crate::python::syntax::{device_kind, elements, integer, last_name, mentions, method, string as literal};

pub const CLOSED_LIST: Rule = Rule {
    code: "device-list",
    title: "Only CUDA and the CPU are allowed",
    kind: DeviceCall,
    impacts: Impacts([Some(Blocks), None, Some(Blocks), None]),
    reason: "The target's device is not in this list, so naming it is an error.",
    remedy: "Add the device to the list.",
    example: python(
        "parser.add_argument(\"--device\", choices=[\"cuda\", \"cpu\"])",
        "parser.add_argument(\"--device\", choices=[\"cuda\", \"mps\", \"cpu\"])",
    ),
};

pub const PARSED: Rule = Rule {
    code: "device-number",
    title: "Number read from a device's name",
    kind: DeviceCall,
    impacts: Impacts::except_rocm(Blocks),
    reason: "`cuda:0` ends in a number, but `mps`, `xpu` and `cpu` need not, and then this raises an error.",
    remedy: "Ask `torch.device(name).index`, which is `None` for a device without a number.",
    example: python("index = int(device.split(\":\")[1])", "index = torch.device(device).index or 0"),
};

/// An option's choices, or a table that is looked up on the spot, with CUDA and the CPU but not the target.
pub fn list(reader: &mut Reader, expr: &Expr) {
    let (names, is_closed): (Vec<&Expr>, _) = match expr {
        Expr::Dict(table) if table.len() <= 4 => {
            let is_looked_up = reader.parents.last().is_some_and(|it| it.is_subscript_expr());
            (table.iter_keys().flatten().collect(), is_looked_up)
        }
        _ => match elements(expr)
            .filter(|names| names.iter().any(|name| literal(name).and_then(device_kind) == Some("cuda")))
        {
            Some(names) => {
                let slot = reader.slot(expr);
                (names.iter().collect(), slot.label() == Some("choices") || slot.callee() == Some("Choice"))
            }
            None => return,
        },
    };
    if is_closed && leaves_target_out(reader, &names) {
        let last = names.last().filter(|_| !expr.is_dict_expr());
        let edit = last.map(|last| Edit::insert(last.end(), format!(", {HELPER}.kind()")));
        reader.report(Hit::new(&CLOSED_LIST, expr).fix(NeedsReview, edit));
    }
}

fn leaves_target_out(reader: &Reader, names: &[&Expr]) -> bool {
    let has = |kind| names.iter().any(|name| literal(name).and_then(device_kind) == Some(kind));
    names.iter().all(|name| name.is_string_literal_expr())
        && has("cuda")
        && has("cpu")
        && !has(reader.device_name())
}

/// A `match` or a ladder with a case for CUDA, none for the target, and no other way to go on.
pub fn cases(reader: &mut Reader, subject: &Expr, names: &[&Expr]) {
    let is_for_profiler = mentions(reader.text(subject), &["activit"]);
    reader.report_if(leaves_target_out(reader, names) && !is_for_profiler, Hit::new(&CLOSED_LIST, subject));
}

/// `if device == "cuda": … elif device == "cpu": …`, with no `else`.
pub fn branch(reader: &mut Reader, branch: &StmtIf) {
    let tests = std::iter::once(Some(&*branch.test))
        .chain(branch.elif_else_clauses.iter().map(|it| it.test.as_ref()));
    let named = tests.map(|test| match test?.as_compare_expr()? {
        test if let ([CmpOp::Eq], [name]) = (&*test.ops, &*test.comparators) => Some(name),
        _ => None,
    });
    let is_open = named.collect::<Option<Vec<_>>>().is_some_and(|names| leaves_target_out(reader, &names));
    if is_open && mentions(reader.text(&*branch.test), &["dev"]) {
        let hit = Hit::new(&CLOSED_LIST, &*branch.test).impact(ChangesResults);
        reader.report(
            hit.reason("No arm is for the target's device, so all are skipped.")
                .remedy("Make one of them an `else`."),
        );
    }
}

/// `seed + device.index`.
pub fn arithmetic(reader: &mut Reader, operation: &ExprBinOp) {
    let is_index = |side: &Expr| matches!(side, Expr::Attribute(it) if &it.attr == "index" && last_name(&it.value).is_some_and(holds_device));
    if !operation.left.is_string_literal_expr() && (is_index(&operation.left) || is_index(&operation.right)) {
        let hit = Hit::new(&PARSED, operation).note_if(reader.current().is_conditional);
        reader.report(
            hit.reason("The index is `None` for a device without a number.")
                .remedy("Use `(device.index or 0)`."),
        );
    }
}

pub fn import(reader: &mut Reader, path: &str) {
    const CHECKERS: &[&str] =
        &["pydantic", "pydantic_settings", "tyro", "jsonargparse", "cyclopts", "beartype", "tap"];
    if CHECKERS.contains(&path.split('.').next().unwrap_or(path)) || path.ends_with(".LightningCLI") {
        reader.note_fact(Fact::AnnotationsAreChecked);
    }
}

/// `Literal["cuda", "cpu"]` restricts nothing unless a library checks it.
pub fn annotation(reader: &mut Reader, annotation: &Expr) {
    let Expr::Subscript(item) = annotation else { return };
    let names: Vec<&Expr> = elements(&item.slice).into_iter().flatten().collect();
    match last_name(&item.value) {
        Some("Literal") if leaves_target_out(reader, &names) => {
            reader.report(Hit::new(&CLOSED_LIST, item).when(When::Beside(Fact::AnnotationsAreChecked)));
        }
        Some("Optional") => self::annotation(reader, &item.slice),
        _ => {}
    }
}

/// The `device` of `device.split(":")`.
fn split_at_colon(expr: &Expr) -> Option<&Expr> {
    let call =
        expr.as_call_expr().filter(|call| call.arguments.args.first().and_then(literal) == Some(":"))?;
    method(call).filter(|(_, name)| name.ends_with("split")).map(|(text, _)| text)
}

/// The variable in `args.device` or `str(device)`.
fn device_in(text: &Expr) -> Option<&Expr> {
    let as_text = text.as_call_expr().filter(|call| last_name(&call.func) == Some("str"));
    Some(as_text.and_then(|call| call.arguments.args.first()).unwrap_or(text))
        .filter(|it| last_name(it).is_some_and(holds_device))
}

/// `kind, index = device.split(":")`.
pub fn assignment(reader: &mut Reader, target: &Expr, value: &Expr) {
    let is_pair = matches!(elements(target), Some([first, second]) if !first.is_starred_expr() && !second.is_starred_expr());
    if let Some(device) = split_at_colon(value).filter(|_| is_pair).and_then(device_in) {
        reader.report_if(!looks_at_name(reader, device), Hit::new(&PARSED, value));
    }
}

/// `device.split(":")[1]` and `int(device[-1])`.
pub fn subscript(reader: &mut Reader, item: &ExprSubscript) {
    let split = split_at_colon(&item.value);
    let Some(device) = device_in(split.unwrap_or(&item.value)) else { return };
    let is_number =
        matches!(reader.parents.last(), Some(Expr::Call(call)) if last_name(&call.func) == Some("int"));
    let fails = match integer(&item.slice) {
        Some(1) => split.is_some(),
        Some(-1) => is_number,
        _ => is_number && reader.text(&*item.slice) == "5:",
    };
    reader.report_if(fails && !looks_at_name(reader, device), Hit::new(&PARSED, item));
}

/// Whether the code around makes sure of the name's form, as with `":" in device` or by catching the error.
fn looks_at_name(reader: &Reader, device: &Expr) -> bool {
    let around = reader.code_around();
    let name = reader.text(device);
    mentions(around, &["indexerror", "valueerror:", "except:"])
        || ["\":\" in ", "':' in ", "\":\" not in ", "':' not in ", "len("].iter().any(|test| {
            around.contains(&format!("{test}{name}")) || around.contains(&format!("{test}str({name}"))
        })
}
