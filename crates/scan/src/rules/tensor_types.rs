//! The old tensor types, which carry the device along with the dtype.

use portproof_model::Target;
use portproof_model::scan::FindingKind::DeviceCall;
use portproof_model::scan::FixSafety::{NeedsReview, Safe};
use portproof_model::scan::Impact::Blocks;
use ruff_python_ast::helpers::any_over_body;
use ruff_python_ast::{Expr, ExprCall, Stmt};
use ruff_text_size::{Ranged, TextRange};

use super::edits::{as_function, from_method_name};
use super::loading::MOST_FOLLOWED;
use super::{Impacts, Rule, python};
use crate::hit::{Edit, Fix, Hit, When};
use crate::patch::{HELPER, helper_function};
use crate::python::Reader;
use crate::python::facts::Fact;
use crate::python::slot::Slot;
use crate::python::syntax::{elements, last_name, mentions, method};

pub const RULES: &[&Rule] = &[&TENSOR_TYPE, &DEFAULT_TYPE, &CONSTRUCTOR];

pub const TENSOR_TYPE: Rule = Rule {
    code: "cuda-tensor-type",
    title: "CUDA tensor type",
    kind: DeviceCall,
    impacts: Impacts::except_rocm(Blocks),
    reason: "The type carries the device, and other accelerators have no such types.",
    remedy: "Give the device and the dtype apart, as in `x.to(device, torch.float32)`.",
    example: python("x = x.type(torch.cuda.FloatTensor)", "x = x.to(device, torch.float32)"),
};

pub const DEFAULT_TYPE: Rule = Rule {
    code: "cuda-default-type",
    title: "CUDA as the default tensor type",
    kind: DeviceCall,
    impacts: Impacts::except_rocm(Blocks),
    reason: "Every tensor made after this line is placed on CUDA, with no sign of it at that place.",
    remedy: "Use `torch.set_default_device(device)`, then see to the constructors that ignore it.",
    example: python(
        "torch.set_default_tensor_type(\"torch.cuda.FloatTensor\")",
        "torch.set_default_device(device)",
    ),
};

const CONSTRUCTOR: Rule = Rule {
    code: "default-type-constructor",
    title: "Constructor that relies on the default tensor type",
    kind: DeviceCall,
    impacts: Impacts([Some(Blocks), None, Some(Blocks), None]),
    reason: "`torch.Tensor(…)` follows the default tensor type but not the default device, so it will stay on the CPU.",
    remedy: "Use `torch.tensor(data, dtype=torch.float32)` or `torch.empty(shape)`.",
    example: python(
        "torch.set_default_tensor_type(\"torch.cuda.FloatTensor\")\nbounds = torch.Tensor([2, 6])",
        "torch.set_default_device(device)\nbounds = torch.tensor([2.0, 6.0])",
    ),
};

/// The helper's function in place of `set_default_tensor_type`.
const AS_DEFAULT: &str = "set_as_default";

/// A variable such as `Tensor = torch.cuda.FloatTensor`.
pub struct NamedType<'a> {
    name: &'a str,
    /// The function that it is local to.
    function: Option<TextRange>,
    place: TextRange,
}

pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    reader.outline.traits.needs_real_type |= needs_real_type(reader, call);
    if reader.target == Target::Mps {
        cast_by_name(reader, call);
    }
    if name == "torch.Tensor" {
        let edit = Edit::replace(&*call.func, format!("{HELPER}.default_tensor"));
        let after = reader.code().get(call.end().to_usize()..).unwrap_or_default();
        let is_moved = [".cuda(", ".to(dev", ".to(self.dev", &format!(".to({HELPER}.")]
            .iter()
            .any(|start| after.starts_with(start))
            || reader.code()[..call.start().to_usize()].ends_with(&format!("{HELPER}.move("));
        reader.report(
            Hit::new(&CONSTRUCTOR, &*call.func)
                .note_if(is_moved)
                .when(When::Beside(Fact::DefaultTensorType))
                .fix(NeedsReview, [edit]),
        );
    }
    if name == "torch.set_default_device" {
        reader.note_fact(Fact::DefaultDevice);
    }
    if helper_function(name) == Some(AS_DEFAULT) {
        reader.note_fact(Fact::DefaultTensorType);
    }
    if matches!(helper_function(name), Some(AS_DEFAULT | "tensor_type")) {
        reader.block_mut().moves = true;
    }
}

/// `x.type(y.type())`. Torch's `options_from_string` knows the names of CUDA's and XPU's types, but not those of MPS.
fn cast_by_name(reader: &mut Reader, call: &ExprCall) {
    fn asked(name: &Expr) -> Option<&Expr> {
        let question = name.as_call_expr().filter(|it| it.arguments.is_empty())?;
        method(question).filter(|(_, name)| *name == "type").map(|(tensor, _)| tensor)
    }
    let (Some((_, "type")), [kind]) = (method(call), &*call.arguments.args) else { return };
    let held = kind
        .as_name_expr()
        .filter(|_| reader.hits.len() < MOST_FOLLOWED && reader.code().contains(".type()"));
    if asked(kind).is_none() && held.and_then(|it| reader.sole_value(&it.id)).and_then(asked).is_none() {
        return;
    }
    let edits =
        asked(kind).filter(|it| reader.text(kind) == format!("{}.type()", reader.text(*it))).map(|tensor| {
            let name = TextRange::new(from_method_name(call).start(), call.func.end());
            [Edit::replace(name, "to"), Edit::replace(TextRange::new(tensor.end(), kind.end()), "")]
        });
    let hit = Hit::new(&TENSOR_TYPE, from_method_name(call)).fix(NeedsReview, edits.into_iter().flatten());
    let hit = hit.reason("On MPS `.type()` gives a name that `.type(name)` does not accept.");
    reader.report(hit.remedy("Use `.to(other)`, which takes both the device and the dtype from a tensor."));
}

/// `name` is a resolved name or the text of a string.
pub fn name(reader: &mut Reader, expr: &Expr, name: &str) {
    if !name.starts_with("torch.cuda.") || !name.ends_with("Tensor") {
        return;
    }
    let kind = name.rsplit('.').next().unwrap_or_default();
    // MPS has no float64, and the sparse types have no counterpart.
    let has_fix = name.matches('.').count() == 2
        && matches!(
            kind,
            "FloatTensor" | "HalfTensor" | "LongTensor" | "IntTensor" | "ByteTensor" | "BoolTensor"
        );
    // Before Python 3.12, an f-string cannot hold its own quotes.
    let is_in_double_quotes =
        reader.parents.iter().any(|it| it.is_f_string_expr() && reader.text(*it).ends_with('"'));
    let quote = if is_in_double_quotes { '\'' } else { '"' };
    let through_helper = || Edit::replace(expr, format!("{HELPER}.tensor_type({quote}{kind}{quote})"));
    let slot = reader.slot(expr);
    let hit = Hit::new(&TENSOR_TYPE, expr);
    let hit = match (slot, has_fix) {
        (Slot::Examined, _) if guards_move(reader) => hit
            .reason("No tensor on another GPU has this type, so what the test moves stays where it is.")
            .remedy("Move it with `.to(x.device)`, whatever the device is."),
        (Slot::Examined, _) => return,
        (Slot::Argument(call, _), _) if slot.callee() == Some("set_default_tensor_type") => {
            let is_simple =
                has_fix && kind == "FloatTensor" && call.arguments.len() == 1 && reader.parents.len() == 1;
            let edit = is_simple.then(|| Edit::replace(call, format!("{HELPER}.{AS_DEFAULT}()")));
            reader.note_fact(Fact::DefaultTensorType);
            let hit = Hit::new(&DEFAULT_TYPE, call).fix(NeedsReview, edit);
            if kind == "FloatTensor" {
                hit
            } else {
                hit.remedy("Use `torch.set_default_device(device)` and, to keep the type, `torch.set_default_dtype`.")
            }
        }
        (Slot::Argument(call, None), true) if is_sole_argument(call, "type", expr) => {
            let cast = as_function(reader.code(), call, "cast");
            let replaced = (!cast.is_empty()).then(through_helper);
            hit.fix(Safe, cast.into_iter().chain(replaced))
        }
        (Slot::Called(_), true) => hit.fix(Safe, [through_helper()]),
        (Slot::Named(_), true) => match sole_variable(reader) {
            None if is_kept_in_attribute(reader) => {
                hit.when(When::TypeIsOnlyCalled).fix(NeedsReview, [through_helper()])
            }
            None => hit,
            Some(name) => {
                let function = reader.function.map(Ranged::range);
                reader.named_types.push(NamedType { name, function, place: expr.range() });
                hit.fix(NeedsReview, [through_helper()])
            }
        },
        _ => hit,
    };
    reader.block_mut().moves = true;
    reader.report(hit);
}

/// `if isinstance(x, torch.cuda.FloatTensor): pad = pad.cuda()`, on a target with a GPU of another name.
fn guards_move(reader: &Reader) -> bool {
    let branch = reader
        .statement
        .and_then(Stmt::as_if_stmt)
        .filter(|it| it.test.is_call_expr() || it.test.as_compare_expr().is_some_and(|it| it.ops[0].is_eq()));
    let is_move = |it: &Expr| match it.as_call_expr().and_then(method) {
        Some((owner, "pick" | "move")) => reader.text(owner) == HELPER,
        called => matches!(called, Some((_, "cuda" | "cpu"))),
    };
    reader.target != Target::Cpu && branch.is_some_and(|it| any_over_body(&it.body, is_move))
}

/// The `a` of `a = …` or `a = … if test else …`, outside a class body.
fn sole_variable<'a>(reader: &Reader<'a>) -> Option<&'a str> {
    let Some(Stmt::Assign(assign)) = reader.statement else { return None };
    let [Expr::Name(name)] = &assign.targets[..] else { return None };
    let is_in_class = reader.function.is_none() && !reader.names.is_top_level();
    let is_plain = reader.parents.iter().all(|parent| parent.is_if_expr());
    (is_plain && !is_in_class && !reader.names.declared_global.contains(name.id.as_str())).then_some(&name.id)
}

/// `self.Tensor = …` or `self.Tensor = … if test else …`.
fn is_kept_in_attribute(reader: &Reader) -> bool {
    let targets = reader.statement.and_then(Stmt::as_assign_stmt).map(|it| &it.targets[..]);
    matches!(targets, Some([Expr::Attribute(_)])) && reader.parents.iter().all(|parent| parent.is_if_expr())
}

/// `x.type(kind)`, `isinstance(x, self.Tensor)` and the like, except where [`variable`] sees to them.
fn needs_real_type(reader: &Reader, call: &ExprCall) -> bool {
    let kind = match (last_name(&call.func), &*call.arguments.args) {
        (Some("type"), [kind, ..]) if call.func.is_attribute_expr() => kind,
        (Some("set_default_tensor_type"), [kind]) => kind,
        (Some("isinstance"), [_, kind]) if mentions(reader.text(kind), &["tensor"]) => kind,
        _ => return false,
    };
    let is_of_tensor = matches!(kind, Expr::Attribute(it) if &it.attr == "dtype"
        && !mentions(reader.text(&*it.value), &["self", "opt", "arg", "cfg", "conf"]));
    let is_plain = |it: &Expr| {
        it.is_string_literal_expr() || reader.names.qualified(it).is_some_and(|it| it.starts_with("torch."))
    };
    let is_seen_to = kind.as_name_expr().is_some_and(|it| named_type(reader, kind, &it.id).is_some());
    let is_plain = elements(kind).unwrap_or(std::slice::from_ref(kind)).iter().all(is_plain);
    !(is_plain || is_of_tensor || is_seen_to || reader.text(kind).ends_with(".type()"))
}

/// Where the tensor type stands that this variable holds.
fn named_type(reader: &Reader, expr: &Expr, name: &str) -> Option<TextRange> {
    let is_meant = |named: &&NamedType| {
        named.name == name
            && named.function.map_or(!reader.names.is_local(name), |it| it.contains_range(expr.range()))
    };
    reader.named_types.iter().rfind(is_meant).map(|named| named.place)
}

/// What replaces a named type can only be called. So `x.type(T)` becomes `cast(x, T)`, and any other
/// use leaves the type without a fix, but for handing it on.
pub fn variable(reader: &mut Reader, expr: &Expr, name: &str) {
    let Some(place) = named_type(reader, expr, name) else { return };
    let slot = reader.slot(expr);
    let is_handed_on = matches!(slot, Slot::Argument(..) | Slot::Named(_))
        && !matches!(slot.callee(), Some("type" | "to" | "set_default_tensor_type"))
        && slot.label() != Some("dtype");
    let edits = match slot {
        _ if !expr.is_name_expr() => None,
        _ if is_handed_on => Some(Vec::new()),
        Slot::Called(_) => Some(Vec::new()),
        Slot::Argument(call, None) if is_sole_argument(call, "type", expr) => {
            Some(as_function(reader.code(), call, "cast")).filter(|edits| !edits.is_empty())
        }
        _ => None,
    };
    if let Some(hit) = reader.hits.iter_mut().rfind(|hit| hit.range == place) {
        if is_handed_on {
            hit.when = When::TypeIsOnlyCalled;
        }
        hit.fix =
            hit.fix.take().zip(edits).map(|(fix, more)| Fix { edits: [fix.edits, more].concat(), ..fix });
    }
}

/// Other files may use a module's named types in any way.
pub fn finish(reader: &mut Reader) {
    let traits = reader.outline.traits;
    let is_script = traits.has_main || traits.does_work || reader.is_notebook;
    for named in reader.named_types.iter().filter(|named| named.function.is_none() && !is_script) {
        reader
            .hits
            .iter_mut()
            .filter(|hit| hit.range == named.place)
            .for_each(|hit| hit.when = When::TypeIsOnlyCalled);
    }
}

fn is_sole_argument(call: &ExprCall, method_name: &str, argument: &Expr) -> bool {
    method(call).is_some_and(|(_, name)| name == method_name)
        && call.arguments.len() == 1
        && call.arguments.args[0].range() == argument.range()
}
