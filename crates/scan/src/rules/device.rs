//! Choosing a device: naming CUDA, and refusing to go on without CUDA.

use std::sync::LazyLock;

use portproof_model::Target;
use portproof_model::scan::FindingKind::{CudaApi, DeviceCall};
use portproof_model::scan::FixSafety::{self, NeedsReview, Safe};
use portproof_model::scan::Impact::{Blocks, Guarded, Note};
use regex::Regex;
use ruff_python_ast::{Expr, ExprCall, Stmt};
use ruff_text_size::{Ranged, TextRange};

use super::device_names::{CLOSED_LIST, PARSED};
use super::edits::{pick, wrap};
use super::fallbacks::{CPU_FALLBACK, SKIPPED_MOVE, holds_device};
use super::{Impacts, Rule, api, precision, python, unread};
use crate::hit::{Edit, Hit, When};
use crate::patch::HELPER;
use crate::python::Reader;
use crate::python::slot::Slot;
use crate::python::syntax::{
    device_kind, elements, keyword, last_name, leading_text, mentions, string as literal,
};
use crate::python::truth::Truth;

pub const RULES: &[&Rule] = &[&DEVICE, &CPU_FALLBACK, &SKIPPED_MOVE, &CLOSED_LIST, &PARSED, &DEMAND];

pub const DEVICE: Rule = Rule {
    code: "cuda-device",
    title: "CUDA named as the device",
    kind: DeviceCall,
    impacts: Impacts::except_rocm(Blocks),
    reason: "The first tensor placed on this device raises an error where there is no CUDA.",
    remedy: "Choose the device in one function, from those that are available.",
    example: python("device = torch.device(\"cuda:0\")", "device = torch.device(portproof_device.pick(0))"),
};

/// For a settings file or a command, which can call no function.
pub fn in_settings(range: TextRange, target: Target) -> Hit {
    Hit::new(&DEVICE, range).remedy(format!("Write `{}` here.", target.as_str()))
}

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
    "join", "getattr", "setattr", "endswith", "find", "replace", "split", "add_argument", "pop",
    "append", "Path", "setdefault", "count", "index", "sub", "search",
];
/// These have rules of their own, or merely ask about a kind of device.
#[rustfmt::skip]
const TAKE_A_KIND: &[&str] = &[
    "autocast", "GradScaler", "is_autocast_enabled", "get_autocast_dtype", "pick",
    "register_kernel", "register_backend", "custom_op",
];

/// Libraries that take `device="cuda"`, but do not hand it to torch.
const OWN_DEVICE_NAMES: &[&str] =
    &["xgboost", "lightgbm", "faster_whisper", "ctranslate2", "warp", "taichi", "mxnet"];

fn safe_if(is_safe: bool) -> FixSafety {
    if is_safe { Safe } else { NeedsReview }
}

pub fn name(reader: &mut Reader, name: &str) {
    let module = name.split('.').skip(1).find(|&part| part != "backends");
    if reader.target != Target::Cpu
        && (module == Some(reader.target.as_str()) || module == Some("accelerator"))
    {
        reader.outline.traits.selects_target = true;
        reader.looks_for_target = true;
    }
}

pub fn string(reader: &mut Reader, expr: &Expr, text: &str) {
    match device_kind(text) {
        Some("cuda") => cuda_string(reader, expr, text),
        Some(kind) if kind == reader.device_name() && kind != "cpu" => {
            reader.outline.traits.selects_target = true;
            reader.looks_for_target |= !matches!(reader.slot(expr), Slot::Examined);
        }
        _ => {}
    }
}

fn cuda_string(reader: &mut Reader, expr: &Expr, text: &str) {
    let slot = reader.slot(expr);
    let is_compared =
        slot.callee() == Some("device") && matches!(reader.parents[..], [.., Expr::Compare(_), _]);
    if is_compared || matches!(slot, Slot::Examined) || slot.callee() == Some("startswith") {
        let edit =
            (literal(expr) == Some("cuda")).then(|| Edit::replace(expr, format!("{HELPER}.gpu_kind()")));
        return api::question(reader, expr, edit);
    }
    let is_option = |word: &str| match slot {
        Slot::Argument(call, _) if slot.is_option_default() => {
            call.arguments.args.iter().filter_map(literal).any(|flag| flag != text && mentions(flag, &[word]))
        }
        _ => false,
    };
    let label = slot.label().unwrap_or_default();
    let is_certain = mentions(label, &["dev", "map_location", "gpu"])
        || matches!(slot.callee(), Some("device" | "to" | "set_default_device" | "Generator" | "to_empty"))
        || is_option("dev")
        || is_option("gpu_type");
    if matches!(slot.callee(), Some("custom_fwd" | "custom_bwd")) {
        let edit = Edit::replace(expr, format!("{HELPER}.kind()"));
        return reader.report(Hit::new(&precision::AUTOCAST, expr).impact(Note).fix(Safe, [edit]));
    }
    // Stable Diffusion's `precision_scope` and its like are autocast or nothing.
    if text == "cuda" && label.is_empty() && slot.callee().is_some_and(stands_for_autocast) {
        let hit = Hit::new(&precision::AUTOCAST, expr);
        let edit = (!precision::stays_off(reader, &hit))
            .then(|| Edit::replace(expr, format!("{HELPER}.gpu_kind()")));
        return reader.report(hit.fix(Safe, edit));
    }
    let is_something_else = match slot {
        _ if slot.is_prose() || slot.callee().is_some_and(|callee| TAKE_A_KIND.contains(&callee)) => true,
        Slot::Called(_) => true,
        // A folder in a path.
        _ if matches!(reader.parents.last(), Some(Expr::BinOp(path)) if path.op.is_div()) => true,
        Slot::Listed if is_gone_through(reader, expr) => false,
        Slot::Listed if is_a_choice(reader, expr) => true,
        Slot::Listed | Slot::Other => text == "cuda",
        _ if is_certain => false,
        _ if slot.callee().is_some_and(|callee| TAKE_TEXT.contains(&callee)) => true,
        _ => slot.is_option_default() && text == "cuda" || mentions(label, NOT_DEVICES),
    };
    if is_something_else {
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
    let call = if let Slot::Argument(call, _) = slot { Some(call) } else { None };
    let has_choices = call.is_some_and(|call| mentions(reader.text(call), &["choice"]));
    // `torch.device("cuda", 1)` would ask a Mac for a second GPU.
    let numbered = call.filter(|call| slot.callee() == Some("device") && call.arguments.len() > 1);
    let is_foreign = call
        .and_then(|call| reader.names.qualified(&call.func))
        .is_some_and(|name| OWN_DEVICE_NAMES.contains(&name.split('.').next().unwrap_or_default()))
        // A compiler such as TVM has targets where torch has devices.
        || label == "target" && reader.code().contains("tvm");
    let hit = Hit::new(&DEVICE, whole);
    let mut hit = if is_foreign {
        hit.remedy("This library has devices of its own. Name one that it knows, such as `cpu`.")
    } else if slot.callee() == Some("DEFINE_enum") {
        hit.remedy("Add the device to the flag's values, which even its default must be among.")
    } else if let Some(joined) = numbered.and_then(|call| joined_with_index(reader, expr, call)) {
        hit.fix(Safe, joined)
    } else {
        hit.fix(safe_if(is_certain && !has_choices && numbered.is_none()), edits)
    };
    if slot.is_option_default() {
        hit = hit.detail("This is only a default: another device can be given at launch.");
    } else if matches!(slot, Slot::Named(_)) && reader.statement.is_some_and(Stmt::is_function_def_stmt) {
        hit = hit.when(When::DefaultIsTaken(whole.start()));
    }
    if reader.target == Target::Cpu
        && (label == "device" || is_option("device"))
        && is_reset_without_cuda(reader, expr)
    {
        hit = hit.impact(Note).detail("A later line takes the CPU where there is no CUDA.");
    }
    reader.report(unread::weigh(reader, hit));
}

/// The next use of the variable or option is `if not torch.cuda.is_available(): device = "cpu"`, or its like.
fn is_reset_without_cuda(reader: &Reader, name: &Expr) -> bool {
    static RESET: LazyLock<Regex> = LazyLock::new(|| {
        let (asked, cpu) = (r"torch\.cuda\.is_available\(\)", r#"["']cpu["']"#);
        let branch = format!(
            r#"if (?:[\w.]*device *== *["']cuda["'] and )?not {asked}:\s*(?:print\(.*\s*)?([\w.]*device) *= *{cpu}"#
        );
        Regex::new(&format!(r"(?m)^\s*(?:{branch}|([\w.]*device) *= *([\w.]*device) if {asked} else {cpu})"))
            .expect("a valid pattern")
    });
    let after = &reader.code()[name.end().to_usize()..];
    RESET.captures(after).is_some_and(|found| {
        let variable = found.get(1).or(found.get(2)).map_or("", |it| it.as_str());
        let between = &after[..found.get(0).map_or(0, |it| it.start())];
        let is_same = match reader.statement.and_then(Stmt::as_assign_stmt) {
            Some(assign) => reader.text(&assign.targets[0]) == variable,
            None => variable.contains('.'),
        };
        is_same && found.get(3).is_none_or(|it| it.as_str() == variable) && !between.contains(variable)
    })
}

fn stands_for_autocast(callee: &str) -> bool {
    callee == "precision_scope" || callee.starts_with("autocast_")
}

/// `"cuda", index` as `pick(index)`.
fn joined_with_index(reader: &Reader, kind: &Expr, call: &ExprCall) -> Option<[Edit; 2]> {
    let [first, index] = &*call.arguments.args else { return None };
    let start = TextRange::new(first.start(), index.start());
    (first.range() == kind.range()
        && !reader.text(start).contains(['#', '(', ')'])
        && !index.is_starred_expr())
    .then(|| [Edit::replace(start, format!("{HELPER}.pick(")), Edit::insert(index.end(), ")")])
}

/// `for device in ["cpu", "cuda"]:`, with no test inside.
fn is_gone_through(reader: &Reader, name: &Expr) -> bool {
    reader.statement.and_then(Stmt::as_for_stmt).is_some_and(|repeat| {
        elements(&repeat.iter).is_some_and(|all| all.iter().any(|it| it.range() == name.range()))
            && last_name(&repeat.target).is_some_and(holds_device)
            && !mentions(reader.text(repeat), &["available", "try:", "continue"])
    })
}

/// One of the values that an option accepts, among which is the CPU.
fn is_a_choice(reader: &Reader, name: &Expr) -> bool {
    let [.., Expr::Call(call), _] = reader.parents[..] else { return false };
    keyword(call, "choices")
        .is_some_and(|it| it.range().contains_range(name.range()) && reader.text(it).contains("cpu"))
}

/// All of `"cuda:%d" % index`, given its string.
fn whole_string<'e>(reader: &'e Reader, string: &'e Expr) -> &'e Expr {
    let builds_on = |parent: &&&Expr| {
        let is_format = parent.as_attribute_expr().is_some_and(|attribute| &attribute.attr == "format");
        parent.start() == string.start() && (is_format || leading_text(parent).is_some())
    };
    reader.parents.iter().rev().take_while(builds_on).last().copied().unwrap_or(string)
}

/// Only a part whose outcome is known counts: `per_gpu == 8 and world_size == 4` asks for no GPU.
fn asks_for_gpu(reader: &Reader, test: &Expr) -> bool {
    if let Expr::BoolOp(chain) = test {
        return chain.values.iter().any(|part| asks_for_gpu(reader, part));
    }
    let counted = test.as_compare_expr().map_or(test, |it| &it.left);
    reader.truth(test) != Truth::Unknown && mentions(reader.text(test), &["cuda", "gpu"])
        || reader.counts_gpus(counted)
}

/// A test that ends the program unless it holds.
pub fn demand(reader: &mut Reader, test: &Expr, truth: Truth) {
    // On ROCm a tensor may still be on the host.
    let asks_for_host = reader.target == Target::Rocm && reader.text(test).contains(".is_cuda");
    // Such a test asks only that the user has given the option.
    let asks_for_list = reader.text(test).ends_with(".gpu_ids")
        && !reader.code().contains("device_count")
        && !reader.text(test).contains(" and ")
        && !reader.text(test).contains(" or ");
    if truth == Truth::No && asks_for_gpu(reader, test) && !asks_for_host && !asks_for_list {
        // A test of a tensor mostly stands in front of a kernel, which no other GPU can run.
        let is_probe = |range: &TextRange| mentions(reader.text(range), &["is_available", "device_count"]);
        let opening = reader.opening(test, reader.truth(test) == Truth::No);
        let can_widen = opening.is_some_and(|it| !it.has_switch && it.questions.iter().all(is_probe));
        let mut hit = Hit::new(&DEMAND, test);
        if reader.target == Target::Rocm && reader.text(test).contains("CUDA_HOME") {
            hit = hit.remedy("Accept `ROCM_HOME` too.");
        }
        reader.report(if can_widen { hit.fixed_from_within() } else { hit });
    }
}

/// The test of the only arm that makes what the code after it uses.
pub fn needed_arm(reader: &mut Reader, test: &Expr) {
    if !reader.opening(test, true).is_some_and(|it| it.asks() || it.is_answered) {
        return;
    }
    let before = reader.hits.len();
    demand(reader, test, reader.truth(test));
    for hit in &mut reader.hits[before..] {
        hit.reason =
            Some("This test is no fallback: only the code behind it sets a variable that later lines use.");
        hit.remedy = Some("Run that code on any device.".to_owned());
    }
}

pub fn finish(reader: &mut Reader) {
    let selects_target = reader.looks_for_target;
    let visibility = reader.hits.iter().filter(|hit| hit.is(&super::variables::VARIABLE));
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
