//! Moving data to a device.

use portproof_model::Target;
use portproof_model::scan::FindingKind::DeviceCall;
use portproof_model::scan::FixSafety::Safe;
use portproof_model::scan::Impact::{Blocks, Note};
use ruff_python_ast::{Expr, ExprCall};
use ruff_text_size::{Ranged, TextRange, TextSize};

use super::edits::{as_function, from_method_name, pick, wrap};
use super::loading::LOAD;
use super::{Impacts, Rule, python};
use crate::formula::Scalar;
use crate::hit::{Edit, Hit, When};
use crate::python::Reader;
use crate::python::syntax::{
    boolean, has_unpacking, integer, is_assigned, keyword, last_name, mentions, method, names_options,
    string as literal,
};
use crate::python::value::Value;

pub const RULES: &[&Rule] = &[&TRANSFER, &INDEX, &LOAD, &PINNED, &SPARSE];

pub const TRANSFER: Rule = Rule {
    code: "cuda-transfer",
    title: "Transfer to CUDA",
    kind: DeviceCall,
    impacts: Impacts::except_rocm(Blocks),
    reason: "`.cuda()` raises an error where there is no CUDA.",
    remedy: "Choose the device in one place and call `.to(device)`.",
    example: python("model.cuda()", "model.to(device)"),
};

pub const INDEX: Rule = Rule {
    code: "device-index",
    title: "Device given as a number",
    kind: DeviceCall,
    impacts: Impacts::except_rocm(Blocks),
    reason: "A bare number means a GPU that may not be there: in older torch only a CUDA device, and never the CPU.",
    remedy: "Name the device.",
    example: python("batch.to(1)", "batch.to(portproof_device.pick(1))"),
};

const PINNED: Rule = Rule {
    code: "pinned-transfer",
    title: "Pinned or asynchronous transfer",
    kind: DeviceCall,
    impacts: Impacts::except_rocm(Note),
    reason: "Pinning needs an accelerator that supports it, and a non-blocking copy can be read before it has finished.",
    remedy: "Pin memory and copy asynchronously only on CUDA.",
    example: python("x = x.pin_memory().to(device)", "x = x.to(device)"),
};

const SPARSE: Rule = Rule {
    code: "sparse-tensor",
    title: "Sparse tensor",
    kind: DeviceCall,
    impacts: Impacts([Some(Note), None, None, None]),
    reason: "MPS holds sparse COO tensors only since torch 2.9, and lacks some of their operators. It cannot convert to CSR.",
    remedy: "If it fails on the device, keep it on the CPU, or use `index_add_` over its indices.",
    example: python(
        "y = torch.sparse.mm(graph, x)",
        "y = torch.zeros_like(x).index_add_(0, rows, weights[:, None] * x[columns])",
    ),
};

pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    match (name, method(call).map(|(_, name)| name)) {
        ("", None) if reader.text(&*call.func) == "getattr" => looked_up(reader, call),
        ("torch.device" | "torch.set_default_device", _) | (_, Some("to")) => index(reader, call),
        (_, Some("cuda")) if name != "torch.cuda" && !is_own_callable(reader, call) => {
            transfer(reader, call, name)
        }
        (_, Some("to_sparse" | "to_sparse_coo" | "to_sparse_csr")) => {
            reader.report(Hit::new(&SPARSE, from_method_name(call)))
        }
        (_, Some("pin_memory")) => {
            let impact = if reader.target == Target::Cpu { Blocks } else { Note };
            reader.report(Hit::new(&PINNED, from_method_name(call)).impact(impact));
        }
        _ if name.ends_with("DataLoader") => {
            if let Some(pinning) = call.arguments.find_keyword("pin_memory") {
                reader.report_if(boolean(&pinning.value) != Some(false), Hit::new(&PINNED, pinning));
            }
        }
        _ if name.starts_with("torch.") => {
            // The functions of `torch.cuda` have rules of their own, and take a number.
            let device = keyword(call, "device").filter(|_| !name.starts_with("torch.cuda."));
            device.into_iter().for_each(|device| maybe_numbered(reader, device, device.range()));
            let pinning =
                call.arguments.find_keyword("pin_memory").filter(|it| boolean(&it.value) == Some(true));
            if let Some(pinning) = pinning.filter(|_| name.matches('.').count() == 1) {
                reader
                    .report(Hit::new(&PINNED, pinning).impact(Blocks).note_if(reader.target != Target::Cpu));
            }
        }
        // These libraries take a number for whichever GPU there is.
        _ if reader.target == Target::Cpu => {
            let is_library = name.starts_with("safetensors.") || name.starts_with("transformers.");
            numbered(reader, keyword(call, "device").filter(|_| is_library));
            let placed = keyword(call, "device_map").and_then(Expr::as_dict_expr);
            placed
                .into_iter()
                .flat_map(|map| map.iter_values())
                .for_each(|device| numbered(reader, Some(device)));
        }
        _ => {}
    }
}

/// `getattr(x, "cuda")()`, or `getattr(torch.cuda, name)` with no default.
fn looked_up(reader: &mut Reader, call: &ExprCall) {
    let [owner, member] = &*call.arguments.args else { return };
    let is_called = matches!(reader.parents.last(), Some(Expr::Call(it)) if it.func.range() == call.range());
    if reader.names.is(owner, "torch.cuda") && reader.text(member).contains("Tensor") {
        reader.report(Hit::new(&super::tensor_types::TENSOR_TYPE, call));
    } else if is_called && literal(member) == Some("cuda") {
        reader.report(Hit::new(&TRANSFER, call));
    }
}

/// After `self.cuda = lambda x: …`.
fn is_own_callable(reader: &Reader, call: &ExprCall) -> bool {
    reader.text(&*call.func) == "self.cuda"
        && !call.arguments.is_empty()
        && is_assigned(reader.code(), "self.cuda")
}

/// `name` is the resolved name of the function, or empty.
fn transfer(reader: &mut Reader, call: &ExprCall, name: &str) {
    let range = from_method_name(call);
    let mut edits = vec![Edit::replace(TextRange::new(range.start(), call.func.end()), "to")];
    match call.arguments.find_argument_value("device", 0) {
        Some(device) => edits.extend(wrap(device, "pick")),
        None => {
            let separator = if call.arguments.is_empty() { "" } else { ", " };
            edits.push(Edit::insert(call.arguments.start() + TextSize::new(1), pick("") + separator));
        }
    }
    let receiver = method(call).map(|(receiver, _)| receiver);
    // `.to` reads a second positional argument as a dtype.
    let is_plain = call.arguments.args.len() <= 1 && !has_unpacking(call);
    // `super().cuda()` belongs to an override, and a `to` that calls `cuda` would come to call itself.
    let is_override = receiver
        .is_some_and(|it| reader.text(it).starts_with("super(") || reader.text(it).ends_with("Module"))
        || reader.function.is_some_and(|function| &function.name == "to");
    // What `map_location=lambda storage, _: storage.cuda()` moves is not a tensor.
    let is_storage = receiver.and_then(last_name) == Some("storage")
        || reader
            .parents
            .iter()
            .filter_map(|parent| parent.as_call_expr())
            .any(|call| keyword(call, "map_location").is_some());
    let may_be_function =
        !name.is_empty() && call.arguments.args.first().is_some_and(|it| integer(it).is_none());
    let mut hit =
        Hit::new(&TRANSFER, range).when(if may_be_function { When::NoCudaFunction } else { When::Always });
    // Such a loss or layer holds no tensor, so nothing is moved.
    let is_empty_loss = |made: &ExprCall| {
        reader.names.qualified(&made.func).is_some_and(|it| {
            it.strip_prefix("torch.nn.").is_some_and(|name| {
                name.ends_with("Loss") && !name.contains("Adaptive") && made.arguments.args.is_empty()
                    || holds_nothing(name)
            })
        }) && !has_unpacking(made)
            && !mentions(reader.text(&made.arguments), &["weight"])
    };
    hit = hit.note_if(receiver.and_then(Expr::as_call_expr).is_some_and(is_empty_loss));
    if is_storage && is_in_location(reader) {
        let edits = as_function(reader.code(), call, "move_storage");
        hit = hit.fix(Safe, edits.clone());
        hit.edits_for_any_class = edits;
    } else if is_plain && !is_override && !is_storage {
        hit = hit.fix(Safe, edits);
        hit.edits_for_any_class = as_function(reader.code(), call, "move");
    }
    reader.report(hit);
}

/// The body of `map_location=lambda storage, _: …`.
fn is_in_location(reader: &Reader) -> bool {
    matches!(reader.parents[..], [.., Expr::Call(load), Expr::Lambda(_)] if reader.names.is(&load.func, "torch.load"))
}

fn holds_nothing(layer: &str) -> bool {
    matches!(
        layer,
        "ReLU" | "LeakyReLU" | "GELU" | "Sigmoid" | "Tanh" | "Identity" | "Upsample" | "CosineSimilarity"
    ) || ["Softmax", "Pool1d", "Pool2d", "Pool3d", "Dropout"].iter().any(|end| layer.ends_with(end))
}

/// `torch.Tensor.cuda`, handed on as a function.
pub fn name(reader: &mut Reader, expr: &Expr, name: &str) {
    let is_method = matches!(name, "torch.Tensor.cuda" | "torch.nn.Module.cuda");
    if is_method && reader.slot(expr).callee().is_some_and(|callee| callee != "wraps") {
        reader.report(Hit::new(&TRANSFER, expr));
    }
}

fn index(reader: &mut Reader, call: &ExprCall) {
    let device = call.arguments.find_argument_value("device", 0);
    device.into_iter().for_each(|device| maybe_numbered(reader, device, from_method_name(call)));
    let is_to_host = device.and_then(literal) == Some("cpu");
    if is_to_host && keyword(call, "non_blocking").and_then(boolean) == Some(true) {
        reader.report(Hit::new(&PINNED, from_method_name(call)));
    }
}

/// One that is only named like a number gets a note at `place`.
fn maybe_numbered(reader: &mut Reader, device: &Expr, place: TextRange) {
    numbered(reader, Some(device));
    let is_reported = reader.hits.last().is_some_and(|hit| hit.range == device.range());
    if last_name(device).is_some_and(|name| mentions(name, &["rank", "gpu", "device_id"])) && !is_reported {
        reader.report(Hit::new(&INDEX, place).impact(Note));
    }
}

fn numbered(reader: &mut Reader, device: Option<&Expr>) {
    let Some(device) = device else { return };
    // Recent torch reads 0, which is also the number of a tensor on another GPU, as that GPU.
    let is_of_tensor = reader.value(device) == Value::TensorsIndex;
    let is_first = integer(device) == Some(0);
    let hit = Hit::new(&INDEX, device).note_if((is_of_tensor || is_first) && reader.target != Target::Cpu);
    if integer(device).is_some_and(|index| index >= 0) {
        reader.report(hit.fix(Safe, wrap(device, "pick")));
    } else if is_number(reader, device) {
        reader.report(hit.fix(Safe, wrap(device, "translate")));
    }
}

pub fn is_number(reader: &Reader, device: &Expr) -> bool {
    integer(device).is_some_and(|index| index >= 0)
        || matches!(reader.value(device), Value::TensorsIndex | Value::Index)
        || is_numbered_option(reader, device)
        || reader.target == Target::Cpu && last_name(device).is_some_and(|name| name.ends_with("rank"))
}

/// `args.gpu`, where that is a number by default and the file gives it no other value.
fn is_numbered_option(reader: &Reader, device: &Expr) -> bool {
    let Some(option) = device.as_attribute_expr().filter(|it| names_options(reader.text(&*it.value))) else {
        return false;
    };
    let mut defaults = reader.outline.defaults.values.iter();
    defaults.any(|(name, value)| *name == *option.attr && matches!(value, Scalar::Number(it) if *it >= 0.0))
        && !is_assigned(reader.code(), reader.text(device))
}
