//! Loading tensors from a file, and saving them.

use portproof_model::scan::FindingKind::DeviceCall;
use portproof_model::scan::FixSafety::Safe;
use portproof_model::scan::Impact::{Blocks, Note};
use ruff_python_ast::helpers::any_over_body;
use ruff_python_ast::{Expr, ExprCall};
use ruff_text_size::{Ranged, TextRange, TextSize};

use super::own_files::loads_own_file;
use super::pickles::{self, loads_graphs, takes_only_weights};
use super::{Impacts, Rule, python};
use crate::hit::{Edit, Hit, When};
use crate::patch::HELPER;
use crate::python::Reader;
use crate::python::outline::Load;
use crate::python::syntax::{boolean, has_unpacking, keyword, last_name, mentions, method};

pub const LOAD: Rule = Rule {
    code: "load-without-location",
    title: "torch.load without map_location",
    kind: DeviceCall,
    impacts: Impacts::except_rocm(Blocks),
    reason: "Tensors return to the device they were saved from, so a file written on CUDA fails to load.",
    remedy: "Pass `map_location`.",
    example: python("state = torch.load(path)", "state = torch.load(path, map_location=\"cpu\")"),
};

/// Of one file. Each costs a few walks through it.
pub const MOST_FOLLOWED: usize = 200;

pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    match (name, method(call)) {
        ("torch.load" | "torch.jit.load", _) => load(reader, call, name),
        ("torch.save", _) => pickles::save(reader, call),
        ("torch.hub.load_state_dict_from_url" | "torch.utils.model_zoo.load_url", _) => {
            let is_unplaced =
                call.arguments.find_argument("map_location", 2).is_none() && !has_unpacking(call);
            let hit =
                Hit::new(&LOAD, call).impact(Note).detail("Published weights are mostly saved from the CPU.");
            reader.report_if(is_unplaced, hit);
        }
        ("torch.serialization.add_safe_globals", _) | (_, Some((_, "add_safe_globals"))) => {
            reader.outline.traits.widens_loading = true
        }
        _ => {}
    }
}

fn load(reader: &mut Reader, call: &ExprCall, name: &str) {
    let location = call.arguments.find_argument_value("map_location", 1);
    let is_rewritten = loads_own_file(reader, call);
    note_file(reader, call, location, name == "torch.load", is_rewritten);
    if name == "torch.jit.load" {
        let is_plain = call.arguments.args.len() == 1 && !has_unpacking(call);
        let edit = is_plain.then(|| Edit::replace(&*call.func, format!("{HELPER}.load_script")));
        return reader.report_if(call.arguments.len() == 1, Hit::new(&LOAD, call).fix(Safe, edit));
    }
    pickles::load(reader, call);
    let when = match location {
        _ if has_unpacking(call) => None,
        Some(Expr::Name(variable)) => when_none(reader, &variable.id),
        location => location.is_none_or(Expr::is_none_literal_expr).then_some(When::Always),
    };
    let Some(when) = when else { return };
    let locations = format!("{HELPER}.map_location()");
    let edit = match location {
        Some(Expr::Name(variable)) => Some(Edit::insert(variable.end(), format!(" or {locations}"))),
        Some(none) => Some(Edit::replace(none, locations)),
        None => append_argument(reader, call, &format!("map_location={locations}")),
    };
    reader.report(
        Hit::new(&LOAD, call)
            .note_if(
                is_rewritten
                    || loads_sample(reader)
                    || loads_graphs(reader, call)
                    || loads_schedule(reader)
                    || is_made_an_array(reader),
            )
            .when(when)
            .fix(Safe, edit),
    );
}

/// For a variable that holds nothing but `None`, or a parameter with that default which is only handed on.
fn when_none(reader: &Reader, variable: &str) -> Option<When> {
    let Some(function) = reader.function.filter(|_| reader.has_parameter(variable)) else {
        return reader.sole_value(variable)?.is_none_literal_expr().then_some(When::Always);
    };
    let default = function.parameters.find(variable)?.default().filter(|it| it.is_none_literal_expr());
    // Callers nearly always give a `device`.
    let default = default.filter(|_| mentions(variable, &["loc"]))?;
    let is_open = |it: &Expr| match it {
        Expr::Name(name) => name.id == variable && name.ctx.is_store(),
        Expr::Compare(test) => reader.text(&*test.left) == variable,
        _ => false,
    };
    let is_tested = reader.text(function).contains(&format!("if {variable}:"));
    (!is_tested && !any_over_body(&function.body, is_open)).then_some(When::DefaultIsTaken(default.start()))
}

fn note_file(
    reader: &mut Reader,
    call: &ExprCall,
    location: Option<&Expr>,
    is_pickle: bool,
    is_rewritten: bool,
) {
    let file = call.arguments.find_argument_value("f", 0);
    let Some(file) = file.filter(|_| reader.outline.loads.len() < MOST_FOLLOWED) else { return };
    let variable = file.as_name_expr().and_then(|it| reader.sole_value(&it.id));
    let location =
        location.map(|it| it.as_name_expr().and_then(|it| reader.sole_value(&it.id)).unwrap_or(it));
    let load = Load {
        block: reader.block(),
        range: call.range(),
        path: reader.written_path(file),
        is_default: reader.option_default(variable.unwrap_or(file)).is_some(),
        is_rewritten,
        takes_only_weights: is_pickle
            && keyword(call, "pickle_module").is_none()
            && (takes_only_weights(reader, call)
                || keyword(call, "weights_only").and_then(boolean) == Some(true)
                    && !reader.code().contains("safe_globals")),
        goes_to_device: location.is_some_and(|it| {
            let text = reader.text(it);
            !it.is_lambda_expr()
                && !it.is_dict_expr()
                && (mentions(text, &["cuda", "mps"])
                    || mentions(text, &["device"]) && !mentions(text, &["cpu"]))
        }),
    };
    reader.outline.loads.push(load);
}

/// `.numpy()` follows at once, which has only ever worked for a tensor on the CPU.
pub fn is_made_an_array(reader: &Reader) -> bool {
    matches!(reader.parents.last(), Some(Expr::Attribute(member)) if &member.attr == "numpy")
}

/// The state of a learning-rate scheduler holds no tensors.
fn loads_schedule(reader: &Reader) -> bool {
    let taker = reader.parents.last().and_then(|it| it.as_call_expr()).and_then(method);
    matches!(taker, Some((owner, "load_state_dict")) if last_name(owner).is_some_and(|it| it == "scheduler" || it.ends_with("lr_scheduler")))
}

/// A forked worker cannot load tensors that were saved from CUDA, so a data set's files seldom hold any.
fn loads_sample(reader: &Reader) -> bool {
    reader.is_making_sample()
        || reader.has_method("process") && reader.function.is_some_and(|it| &it.name == "get")
}

fn append_argument(reader: &Reader, call: &ExprCall, argument: &str) -> Option<Edit> {
    let last_end = call.arguments.iter_source_order().last()?.end();
    let tail = reader.text(TextRange::new(last_end, call.end() - TextSize::new(1)));
    // The last argument may stand in brackets of its own, which its range leaves out.
    let brackets = tail.split([',', '#']).next()?.rfind(')').map_or(0, |at| at + 1);
    Some(Edit::insert(last_end + TextSize::new(brackets as u32), format!(", {argument}")))
}
