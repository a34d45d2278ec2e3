//! What quietly stays on the CPU without CUDA: the choice of device, and moves behind a test.

use portproof_model::scan::FindingKind::DeviceCall;
use portproof_model::scan::FixSafety::{NeedsReview, Safe};
use portproof_model::scan::Impact::{ChangesResults, Guarded};
use ruff_python_ast::{Expr, ExprCall, ExprIf, ExprSubscript, Stmt, StmtIf};
use ruff_text_size::{Ranged, TextRange};

use super::device::DEVICE;
use super::edits::{from_method_name, wrap};
use super::{Impacts, Rule, python, unread};
use crate::hit::{Edit, Hit};
use crate::patch::{HELPER, helper_function};
use crate::python::Reader;
use crate::python::branches::{statements_in, value_of};
use crate::python::constants::span;
use crate::python::outline::BlockId;
use crate::python::slot::Slot;
use crate::python::syntax::{
    boolean, device_kind, elements, integer, keyword, last_name, leading_text, mentions, method,
    string as literal,
};
use crate::python::truth::Truth;
use crate::python::value::Value;

pub const CPU_FALLBACK: Rule = Rule {
    code: "cpu-fallback",
    title: "Falls back to the CPU",
    kind: DeviceCall,
    impacts: Impacts([Some(ChangesResults), None, Some(ChangesResults), Some(Guarded)]),
    reason: "Without CUDA this picks the CPU, so a run proves nothing about another GPU.",
    remedy: "Try the other accelerators before the CPU.",
    example: python(
        "device = \"cuda\" if torch.cuda.is_available() else \"cpu\"",
        "device = portproof_device.best()",
    ),
};

/// Listed only where the test in front of it asks for CUDA alone.
pub const SKIPPED_MOVE: Rule = Rule {
    code: "skipped-move",
    title: "Move that only CUDA gets",
    kind: DeviceCall,
    impacts: Impacts([Some(Guarded), None, Some(Guarded), None]),
    reason: "It would work on any GPU, but stands behind a test for CUDA, so the data stays where it was.",
    remedy: "Move the data whatever the device is.",
    example: python("if torch.cuda.is_available():\n    y = y.cpu()", "y = y.cpu()"),
};

/// The kind of device that a call of the helper's `pick` stands for.
const PICKED: &str = "picked";

/// The two arms, statements or expressions, that a test for CUDA divides.
pub struct Sides<Arm> {
    pub taken: Arm,
    pub skipped: Arm,
    /// Of the skipped arm.
    pub block: BlockId,
    /// The test asks the machine or a tensor, and not just a switch.
    pub asks: bool,
}

pub fn call(reader: &mut Reader, call: &ExprCall) {
    if !reader.current().is_gated {
        return;
    }
    let is_device = |it: &Expr| mentions(reader.text(it), &["dev", "gpu"]) && !it.is_string_literal_expr();
    let is_move = match (method(call), last_name(&call.func)) {
        (Some((_, "cpu")), _) => true,
        (Some((_, "to")), _) => call.arguments.find_argument_value("device", 0).is_some_and(is_device),
        (_, Some(name)) => {
            mentions(name, &["to_dev", "move", "send"]) && call.arguments.args.iter().any(is_device)
        }
        _ => false,
    };
    reader.report_if(is_move, Hit::new(&SKIPPED_MOVE, from_method_name(call)));
}

/// A move is not skipped if the arm that the target takes makes it too.
fn excuse(reader: &mut Reader, skipped: TextRange, taken: TextRange) {
    let (code, taken) = (reader.code(), reader.text(taken));
    reader.hits.retain(|hit| {
        let is_made = || {
            code[hit.range]
                .split_inclusive('(')
                .next()
                .is_some_and(|call| call.ends_with('(') && taken.contains(&format!(".{call}")))
        };
        !(hit.is(&SKIPPED_MOVE) && skipped.contains_range(hit.range) && is_made())
    });
}

/// A device that is worked out as the program runs, such as `args.device`, and may well be CUDA.
fn worked_out(reader: &Reader, device: &Expr) -> Option<Hit> {
    let has_one_argument = device.as_call_expr().is_some_and(|call| call.arguments.len() == 1);
    let device = if has_one_argument { reader.names.inside_device(device) } else { device };
    let text = reader.text(device);
    let is_value = matches!(device, Expr::Name(_) | Expr::Attribute(_) | Expr::Subscript(_) | Expr::Call(_));
    let is_unknown = is_value && named_device(reader, device).is_none() && !mentions(text, &["name"]);
    (is_unknown || integer(device).is_some_and(|index| index >= 0)).then(|| {
        let has_own_fix = text.contains(HELPER) || text.starts_with("torch.cuda.");
        Hit::new(&SKIPPED_MOVE, device)
            .fix(NeedsReview, wrap(device, "translate").into_iter().filter(|_| !has_own_fix))
    })
}

fn best() -> String {
    format!("{HELPER}.best()")
}

/// The best device in place of `cpu`. Where the test `may_widen` to any GPU, the other arm must suit any GPU too.
fn any_device(may_widen: bool, cpu: &Expr, cuda: &Expr) -> Vec<Edit> {
    let is_picked = cuda.as_call_expr().is_some_and(|it| last_name(&it.func) != Some("format"));
    let wrapped = wrap(cuda, "pick").into_iter().filter(|_| may_widen && !is_picked);
    wrapped.chain([Edit::replace(cpu, best())]).collect()
}

/// `Accelerator(cpu=not torch.cuda.is_available())`, given the function's name in that test.
pub fn asks_for_cpu(reader: &Reader, probe: &Expr) -> Option<Hit> {
    let [.., Expr::Call(call), negated @ Expr::UnaryOp(_), _] = reader.parents[..] else { return None };
    let is_given = |name| keyword(call, name).is_some_and(|value| value.range() == negated.range());
    let edit = Edit::replace(probe, format!("{HELPER}.is_available"));
    (is_given("cpu") || is_given("use_cpu"))
        .then(|| Hit::new(&CPU_FALLBACK, negated).fix(NeedsReview, [edit]))
}

pub fn holds_device(name: &str) -> bool {
    name == "dev" || name.to_ascii_lowercase().ends_with("device")
}

/// `args.device if torch.cuda.is_available() else "cpu"`.
pub fn open_choice(reader: &mut Reader, expr: &Expr, sides: &Sides<&Expr>) {
    let Sides { taken, skipped, block, asks } = *sides;
    excuse(reader, skipped.range(), taken.range());
    let slot = reader.slot(expr);
    let is_for_loading = slot.label() == Some("map_location");
    let is_device = is_for_loading
        || slot.label().is_some_and(holds_device)
        || matches!(slot.callee(), Some("device" | "to"))
        || matches!(slot, Slot::Returned);
    let takes_cpu = matches!(named_device(reader, taken), Some((_, "cpu")))
        || integer(taken) == Some(-1) && slot.label() == Some("device");
    if let Some(hit) = worked_out(reader, skipped).filter(|_| is_device && takes_cpu) {
        reader.report_if(asks && !is_for_loading, Hit::new(&CPU_FALLBACK, expr).fixed_from_within());
        reader.report_in(block, hit);
    }
}

/// `if not torch.cuda.is_available(): args.device = "cpu"`, and its mirror image.
pub fn open_branch(reader: &mut Reader, branch: &StmtIf, sides: &Sides<&[Stmt]>) {
    excuse(reader, span(sides.skipped).unwrap_or_default(), span(sides.taken).unwrap_or_default());
    let mut named = assignments(sides.skipped).filter(|(name, _)| holds_device(name));
    let is_cpu = |value| matches!(named_device(reader, value), Some((_, "cpu")));
    let takes_cpu = assignments(sides.taken).any(|(name, value)| {
        holds_device(name) && is_cpu(value)
            || matches!(name, "cpu" | "use_cpu") && boolean(value) == Some(true)
    });
    let hit = match named.next() {
        Some((_, value)) if takes_cpu || sides.taken.is_empty() => worked_out(reader, value),
        None if takes_cpu => Some(Hit::new(&SKIPPED_MOVE, &*branch.test)),
        _ => None,
    };
    if let Some(hit) = hit {
        reader.report_if(sides.asks, Hit::new(&CPU_FALLBACK, branch).fixed_from_within());
        reader.report_in(sides.block, hit);
    }
}

fn assignments(body: &[Stmt]) -> impl Iterator<Item = (&str, &Expr)> {
    let all = body.iter().filter_map(Stmt::as_assign_stmt);
    all.filter_map(|assign| Some((last_name(assign.targets.first()?)?, &*assign.value)))
}

/// The string in `"cpu"` or `torch.device("cuda:0")`, with its kind of device.
pub fn named_device<'e>(reader: &Reader, expr: &'e Expr) -> Option<(&'e Expr, &'e str)> {
    let string = reader.names.inside_device(expr);
    let function = string.as_call_expr().and_then(|call| reader.names.qualified(&call.func));
    if matches!(function.as_deref().and_then(helper_function), Some("pick" | "best")) {
        return Some((string, PICKED));
    }
    Some((string, device_kind(leading_text(string)?)?))
}

pub fn choice(reader: &mut Reader, choice: &ExprIf, truth: Truth) -> bool {
    let (taken, skipped) = match truth {
        Truth::No => (&choice.orelse, &choice.body),
        Truth::Yes => (&choice.body, &choice.orelse),
        _ => return false,
    };
    let (Some((cpu, kind @ ("cpu" | PICKED))), Some((cuda, "cuda"))) =
        (named_device(reader, taken), named_device(reader, skipped))
    else {
        return false;
    };
    let hit = Hit::new(&CPU_FALLBACK, choice);
    if kind == PICKED {
        return true;
    } else if choice.test.is_compare_expr() && reader.text(&*choice.test).contains(reader.text(cuda)) {
        // `"cuda" if "cuda" in device else "cpu"` describes a device that was chosen earlier.
        let hit = hit.detail("Every other device is taken for the CPU here.");
        reader.report(hit.remedy("Use the device's own type."));
    } else if reader.value(&choice.test) == Value::CudaProbe {
        let is_bare = literal(skipped) == Some("cuda")
            && taken.is_string_literal_expr()
            && !reader.text(choice).contains('#');
        let edits = if is_bare {
            vec![Edit::replace(choice, best())]
        } else {
            any_device(!choice.test.is_call_expr(), cpu, cuda)
        };
        reader.report(unread::weigh(reader, hit.fix(Safe, edits)));
    } else {
        // The test may ask for the CPU, as `--no-cuda` does, so that arm must stay.
        reader.report(behind_any_test(reader, hit, &choice.test));
        return false;
    }
    true
}

/// For a `test` other than the plain question whether there is CUDA.
fn behind_any_test(reader: &Reader, hit: Hit, test: &Expr) -> Hit {
    let opening = reader.opening(test, reader.truth(test) == Truth::No);
    if opening.is_some_and(|it| it.has_switch && !it.asks()) && !reader.code().contains("is_available") {
        return hit.fixed_from_within().reason("A setting chooses between CUDA, which fails here, and the CPU, which proves nothing about another GPU.");
    }
    hit.fixed_from_within()
}

/// `["cpu", "cuda"][test]` and `{True: "cuda", False: "cpu"}[test]`.
pub fn look_up(reader: &mut Reader, item: &ExprSubscript) {
    let is_on = |key: &Expr| boolean(key).or_else(|| Some(integer(key)? != 0));
    let (off, on) = match (&*item.value, elements(&item.value)) {
        (_, Some([off, on])) => (off, on),
        (Expr::Dict(table), _) if table.len() == 2 => {
            let value = |state| table.iter().find(|it| it.key.as_ref().and_then(is_on) == Some(state));
            let Some((off, on)) = value(false).zip(value(true)) else { return };
            (&off.value, &on.value)
        }
        _ => return,
    };
    let (taken, skipped) = match reader.truth(&item.slice) {
        Truth::No => (off, on),
        Truth::Yes => (on, off),
        _ => return,
    };
    if let (Some((cpu, "cpu")), Some((cuda, "cuda" | PICKED))) =
        (named_device(reader, taken), named_device(reader, skipped))
    {
        // Any other test may ask for the CPU.
        let number = item.slice.as_call_expr().filter(|call| last_name(&call.func) == Some("int"));
        let test = number.and_then(|call| call.arguments.args.first()).unwrap_or(&item.slice);
        let edit =
            (reader.value(test) == Value::CudaProbe).then(|| any_device(!test.is_call_expr(), cpu, cuda));
        reader.report(Hit::new(&CPU_FALLBACK, item).fix(Safe, edit.unwrap_or_default()));
    }
}

pub fn branch(reader: &mut Reader, branch: &StmtIf) {
    let values = statements_in(branch).filter_map(value_of);
    let devices: Vec<_> = values.filter_map(|value| named_device(reader, value)).collect();
    let (Some(&(cuda, _)), Some(&(last, kind))) = (
        devices.iter().find(|(_, kind)| *kind == "cuda"),
        devices.iter().rfind(|(_, kind)| matches!(*kind, "cpu" | PICKED)),
    ) else {
        return;
    };
    let is_plain = reader.value(&branch.test) == Value::CudaProbe
        && matches!(&branch.elif_else_clauses[..], [only] if only.test.is_none() && only.start() < last.start());
    let hit = Hit::new(&CPU_FALLBACK, branch);
    // It is widened for a variable that holds it, or for whatever else its arms do.
    let may_widen = !branch.test.is_call_expr() || statements_in(branch).count() > 2;
    let hit = if is_plain {
        hit.fix(Safe, any_device(may_widen, last, cuda))
    } else {
        behind_any_test(reader, hit, &branch.test)
    };
    reader.report_if(kind != PICKED, hit);
    // The other arm finds the target's device, now or once it is fixed, so this one strands nothing.
    let named = reader.hits.iter_mut().rev().find(|hit| hit.is(&DEVICE) && hit.range.start() == cuda.start());
    named
        .into_iter()
        .filter(|hit| (is_plain || kind == PICKED) && reader.outline.blocks[hit.block as usize].is_gated)
        .for_each(|hit| (hit.impact, hit.fix) = (Guarded, None));
}
