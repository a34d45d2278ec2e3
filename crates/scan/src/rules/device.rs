//! Choosing a device: naming CUDA, falling back to the CPU, and refusing to go on without CUDA.

use portproof_model::Target;
use portproof_model::scan::FindingKind::{CudaApi, DeviceCall};
use portproof_model::scan::FixSafety::{self, NeedsReview, Safe};
use portproof_model::scan::Impact::{Blocks, ChangesResults, Guarded};
use ruff_python_ast::{Expr, ExprIf, StmtIf};
use ruff_text_size::{Ranged, TextRange};

use super::edits::{pick, wrap};
use super::{Impacts, Rule, api, python, settings};
use crate::hit::{Edit, Hit};
use crate::patch::{HELPER, helper_function};
use crate::python::Reader;
use crate::python::branches::value_of;
use crate::python::slot::Slot;
use crate::python::syntax::{device_kind, leading_text, mentions, string as literal};
use crate::python::truth::Truth;
use crate::python::value::Value;

pub const RULES: &[&Rule] = &[&DEVICE, &CPU_FALLBACK, &DEMAND];

pub const DEVICE: Rule = Rule {
    code: "cuda-device",
    title: "CUDA named as the device",
    kind: DeviceCall,
    impacts: Impacts::except_rocm(Blocks),
    reason: "The first tensor placed on this device raises an error where there is no CUDA.",
    remedy: "Choose the device in one function, from those that are available.",
    example: python("device = torch.device(\"cuda:0\")", "device = torch.device(portproof_device.pick(0))"),
};

pub const CPU_FALLBACK: Rule = Rule {
    code: "cpu-fallback",
    title: "Falls back to the CPU",
    kind: DeviceCall,
    impacts: Impacts([Some(ChangesResults), None, Some(ChangesResults), Some(Guarded)]),
    reason: "Without CUDA this picks the CPU and says nothing, so a run proves nothing about another GPU.",
    remedy: "Try the other accelerators before the CPU.",
    example: python(
        "device = \"cuda\" if torch.cuda.is_available() else \"cpu\"",
        "device = portproof_device.pick()",
    ),
};

const DEMAND: Rule = Rule {
    code: "cuda-demanded",
    title: "Stops without CUDA",
    kind: CudaApi,
    impacts: Impacts::everywhere(Blocks),
    reason: "This test is no fallback: the program ends here when it fails.",
    remedy: "Remove the test once the code after it is device-neutral.",
    example: python("assert torch.cuda.is_available()", "print(\"Running on\", device)"),
};

/// Names under which the string "cuda" is something other than a device.
const NOT_DEVICES: &[&str] = &[
    "impl",
    "backend",
    "mode",
    "name",
    "key",
    "tag",
    "dest",
    "lang",
    "dir",
    "path",
    "suffix",
    "provider",
    "accelerator",
];
#[rustfmt::skip]
const TAKE_TEXT: &[&str] = &[
    "join", "getattr", "setattr", "startswith", "endswith", "find", "replace", "split", "add_argument", "pop",
    "append", "Path", "setdefault", "count", "index", "sub", "search",
];
/// These have rules of their own, or merely ask about a kind of device.
#[rustfmt::skip]
const TAKE_A_KIND: &[&str] = &[
    "autocast", "GradScaler", "custom_fwd", "custom_bwd", "is_autocast_enabled", "get_autocast_dtype", "pick",
    "register_kernel", "register_backend", "custom_op",
];

/// The kind of device that a call of the helper's `pick` stands for.
const PICKED: &str = "picked";

fn safe_if(is_safe: bool) -> FixSafety {
    if is_safe { Safe } else { NeedsReview }
}

pub fn name(reader: &mut Reader, name: &str) {
    let module = name.split('.').skip(1).find(|&part| part != "backends");
    if reader.target != Target::Cpu
        && (module == Some(reader.target.as_str()) || module == Some("accelerator"))
    {
        reader.outline.traits.selects_target = true;
    }
}

pub fn string(reader: &mut Reader, expr: &Expr, text: &str) {
    match device_kind(text) {
        Some("cuda") => cuda_string(reader, expr, text),
        Some(kind) if kind == reader.device_name() && kind != "cpu" => {
            reader.outline.traits.selects_target = true
        }
        _ => {}
    }
}

fn cuda_string(reader: &mut Reader, expr: &Expr, text: &str) {
    let slot = reader.slot(expr);
    let is_option = |word: &str| match slot {
        Slot::Argument(call, _) if slot.is_option_default() => {
            call.arguments.args.iter().filter_map(literal).any(|flag| flag != text && mentions(flag, &[word]))
        }
        _ => false,
    };
    let label = slot.label().unwrap_or_default();
    let is_certain = mentions(label, &["dev", "map_location", "gpu"])
        || matches!(slot.callee(), Some("device" | "to" | "set_default_device" | "Generator" | "to_empty"))
        || is_option("dev");
    let is_something_else = match slot {
        _ if slot.is_prose() || slot.callee().is_some_and(|callee| TAKE_A_KIND.contains(&callee)) => true,
        Slot::Examined | Slot::Called(_) => true,
        // `x.device == torch.device("cuda")` is a test, and a fix would turn its answer round.
        _ if slot.callee() == Some("device")
            && matches!(reader.parents.as_slice(), [.., Expr::Compare(_), _]) =>
        {
            true
        }
        Slot::Listed | Slot::Other => text == "cuda",
        _ if is_certain => false,
        _ if slot.callee().is_some_and(|callee| TAKE_TEXT.contains(&callee)) => true,
        _ => slot.is_option_default() && text == "cuda" || mentions(label, NOT_DEVICES),
    };
    if is_something_else {
        if matches!(slot, Slot::Examined) {
            let is_compared = reader.parents.last().is_some_and(|parent| parent.is_compare_expr());
            let is_widened = is_compared && literal(expr) == Some("cuda");
            api::question(reader, expr, is_widened.then(|| Edit::replace(expr, format!("{HELPER}.kind()"))));
        }
        return;
    }
    let whole = whole_string(reader, expr);
    let edits = match text.split_once(':') {
        _ if !whole.is_string_literal_expr() => wrap(whole, "pick").to_vec(),
        Some((_, index)) => index
            .parse::<u8>()
            .map(|index| Edit::replace(expr, pick(&index.to_string())))
            .into_iter()
            .collect(),
        None if label == "device_type" => vec![Edit::replace(expr, format!("{HELPER}.kind()"))],
        None => vec![Edit::replace(expr, pick(""))],
    };
    let has_choices = matches!(slot, Slot::Argument(call, _) if mentions(reader.text(call), &["choice"]));
    // `torch.device("cuda", 1)` would ask a Mac for a second GPU.
    let has_index = matches!(slot, Slot::Argument(call, _) if slot.callee() == Some("device") && call.arguments.len() > 1);
    let mut hit = Hit::new(&DEVICE, whole).fix(safe_if(is_certain && !has_choices && !has_index), edits);
    if slot.is_option_default() {
        hit = hit.detail("This is only a default: another device can be given at launch.");
    }
    reader.report(hit);
}

/// All of `"cuda:%d" % index`, given its string.
fn whole_string<'e>(reader: &'e Reader, string: &'e Expr) -> &'e Expr {
    let builds_on = |parent: &&&Expr| {
        let is_format = parent.as_attribute_expr().is_some_and(|attribute| &attribute.attr == "format");
        parent.start() == string.start() && (is_format || leading_text(parent).is_some())
    };
    reader.parents.iter().rev().take_while(builds_on).last().copied().unwrap_or(string)
}

/// The string in `"cpu"` or `torch.device("cuda:0")`, with its kind of device.
fn named_device<'e>(reader: &Reader, expr: &'e Expr) -> Option<(&'e Expr, &'e str)> {
    let inner = expr.as_call_expr().filter(|call| reader.names.is(&call.func, "torch.device"));
    let string = inner.and_then(|call| call.arguments.args.first()).unwrap_or(expr);
    let function = string.as_call_expr().and_then(|call| reader.names.qualified(&call.func));
    if function.as_deref().and_then(helper_function) == Some("pick") {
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
        let is_bare = literal(skipped) == Some("cuda") && taken.is_string_literal_expr();
        let place = if is_bare { choice.range() } else { cpu.range() };
        reader.report(hit.fix(Safe, [Edit::replace(place, pick(""))]));
    } else {
        // The test may ask for the CPU, as `--no-cuda` does, so that arm must stay.
        reader.report(hit.fixed_from_within());
        return false;
    }
    true
}

pub fn branch(reader: &mut Reader, branch: &StmtIf) {
    let clauses = branch.elif_else_clauses.iter().map(|clause| &clause.body);
    let values = std::iter::once(&branch.body).chain(clauses).flatten().filter_map(value_of);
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
    let hit = if is_plain { hit.fix(Safe, [Edit::replace(last, pick(""))]) } else { hit.fixed_from_within() };
    reader.report_if(kind != PICKED, hit);
    // The other arm finds the target's device, now or once it is fixed, so this one strands nothing.
    let named = reader.hits.iter_mut().rev().find(|hit| hit.is(&DEVICE) && hit.range.start() == cuda.start());
    named
        .into_iter()
        .filter(|_| is_plain || kind == PICKED)
        .for_each(|hit| (hit.impact, hit.fix) = (Guarded, None));
}

/// A test that ends the program unless it holds.
pub fn demand(reader: &mut Reader, test: &Expr, truth: Truth) {
    if truth == Truth::No && mentions(reader.text(test), &["cuda", "gpu"]) {
        // A test of a tensor mostly stands in front of a kernel, which no other GPU can run.
        let is_probe = |range: &TextRange| mentions(reader.text(range), &["is_available", "device_count"]);
        let opening = reader.opening(test, reader.truth(test) == Truth::No);
        let can_widen = opening.is_some_and(|it| !it.has_switch && it.questions.iter().all(is_probe));
        let hit = Hit::new(&DEMAND, test);
        reader.report(if can_widen { hit.fixed_from_within() } else { hit });
    }
}

pub fn finish(reader: &mut Reader) {
    let selects_target = reader.outline.traits.selects_target;
    let visibility = reader.hits.iter().filter(|hit| hit.is(&settings::VARIABLE));
    let visibility_set_at = visibility.map(|hit| hit.range.start()).max();
    for hit in &mut reader.hits {
        if hit.is(&CPU_FALLBACK) && selects_target {
            hit.impact = Guarded;
        }
        // In older torch, looking for a GPU fixes which ones are visible.
        let looks_too_early = hit.is(&DEVICE) && visibility_set_at.is_some_and(|at| hit.range.start() < at);
        if let Some(fix) = hit.fix.as_mut().filter(|_| looks_too_early) {
            fix.safety = NeedsReview;
        }
    }
}
