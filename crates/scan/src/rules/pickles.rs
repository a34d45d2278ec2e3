//! What `torch.save` puts into a file, and what `torch.load` refuses to take out since torch 2.6.

use ruff_python_ast::{Expr, ExprCall};
use ruff_text_size::Ranged;

use super::loading::MOST_FOLLOWED;
use super::versions::REMOVED;
use crate::hit::{Hit, When};
use crate::python::Reader;
use crate::python::facts::Fact;
use crate::python::outline::Saved;
use crate::python::syntax::{after_each, has_unpacking, keyword, last_name, lines, mentions};
use crate::python::value::Value;

#[rustfmt::skip]
const SIGNS_OF_A_DEVICE: &[&str] = &[
    "cuda", "device", "gpu", "state_dict", "model", "net", "encoder", "lightning", "accelerat", "torch.load",
];

/// In the path of a file that the script has most likely written itself.
const OWN_CHECKPOINT: &[&str] = &["resume", "ckp", "checkpoint"];

/// `cause` ends in what is refused.
pub fn refusal(load: impl Ranged, cause: &str) -> Hit {
    let hit = Hit::new(&REMOVED, load)
        .detail(format!("{cause}, which `torch.load` refuses by default since torch 2.6."));
    hit.remedy("If you trust the file, pass `weights_only=False`.")
}

pub fn load(reader: &mut Reader, call: &ExprCall) {
    let beside = |fact, cause| refusal(call, cause).when(When::Beside(fact));
    let is_unsaid = keyword(call, "weights_only").is_none() && !has_unpacking(call);
    if is_unsaid && loads_whole_model(reader, call) {
        reader.report(refusal(call, "This file holds a whole pickled model"));
    } else if is_unsaid && loads_graphs(reader, call) {
        reader.report(refusal(call, "This file holds PyTorch Geometric's graphs"));
    } else if takes_only_weights(reader, call)
        && reader.assignment_of(call).is_some_and(|it| is_named_like_a_model(&it.targets[0]))
    {
        reader.report(beside(Fact::PickledModel, "This script saves a whole model"));
    } else if may_resume(reader, call) {
        // Weights to fine-tune are as often published ones, with nothing else in the file.
        let may_be_published = !mentions(reader.text(&call.arguments), OWN_CHECKPOINT);
        for (fact, cause) in [
            (Fact::PickledOptions, "This script's checkpoints hold its options"),
            (Fact::PickledArrays, "This script's checkpoints hold NumPy values"),
        ] {
            reader.report(beside(fact, cause).note_if(may_be_published));
        }
    }
}

pub fn save(reader: &mut Reader, call: &ExprCall) {
    if call
        .arguments
        .args
        .first()
        .is_some_and(|it| is_named_like_a_model(it) && !is_given_weights(reader, it))
    {
        reader.note_fact(Fact::PickledModel);
    }
    let (contents, file) =
        (call.arguments.find_argument_value("obj", 0), call.arguments.find_argument_value("f", 1));
    let Some((contents, file)) = contents.zip(file).filter(|_| reader.outline.saves.len() < MOST_FOLLOWED)
    else {
        return;
    };
    // A function that is handed what it saves may be called with anything.
    let is_given = contents.as_name_expr().is_some_and(|it| reader.has_parameter(&it.id));
    let saved = Saved {
        holds_objects: holds_objects(reader, contents, 2),
        is_from_host: !is_given && !mentions(reader.code(), SIGNS_OF_A_DEVICE),
    };
    reader.outline.saves.push((reader.written_path(file), saved));
}

fn holds_objects(reader: &Reader, contents: &Expr, depth: usize) -> bool {
    let inside = |it: &Expr| depth > 0 && holds_objects(reader, it, depth - 1);
    match contents {
        _ if matches!(reader.value(contents), Value::Array64 | Value::NarrowArray) => true,
        Expr::Dict(entries) => entries.iter_values().any(inside),
        Expr::Tuple(parts) => parts.iter().any(inside),
        Expr::DictComp(entries) => reader.text(&*entries.value).starts_with("self.__dict__["),
        Expr::Call(call) => is_of_own_class(reader, call),
        _ if is_named_like_a_model(contents) && !is_given_weights(reader, contents) => true,
        Expr::Name(variable) => reader.values_of(&variable.id).into_iter().any(inside),
        _ => false,
    }
}

/// `Corpus(path)`, as opposed to `OrderedDict()` or `torch.Tensor()`.
fn is_of_own_class(reader: &Reader, call: &ExprCall) -> bool {
    last_name(&call.func).is_some_and(|name| {
        reader.code().contains(&format!("class {name}(")) || reader.code().contains(&format!("class {name}:"))
    })
}

fn is_named_like_a_model(variable: &Expr) -> bool {
    last_name(variable)
        .filter(|_| !variable.is_subscript_expr())
        .is_some_and(|name| matches!(name.rsplit('_').next(), Some("model" | "net" | "network")))
}

/// `best_model = copy(net.state_dict())`, or a variable that only ever holds what was loaded.
fn is_given_weights(reader: &Reader, variable: &Expr) -> bool {
    let values: Vec<&str> = after_each(reader.code(), reader.text(variable))
        .filter_map(|rest| lines(rest.strip_prefix(" = ")?).next())
        .collect();
    values.iter().any(|it| {
        it.contains("state_dict")
            || it.starts_with('{')
            || it.starts_with("dict(")
            || it.contains("OrderedDict(")
    }) || !values.is_empty() && values.iter().all(|it| it.starts_with("torch.load("))
        || reader.code().contains(&format!("{}[", reader.text(variable)))
}

pub fn takes_only_weights(reader: &Reader, load: &ExprCall) -> bool {
    keyword(load, "weights_only").is_none() && !has_unpacking(load) && !reader.code().contains("safe_globals")
}

fn may_resume(reader: &Reader, call: &ExprCall) -> bool {
    let path = call.arguments.args.first();
    path.map(|it| reader.text(it))
        .is_some_and(|it| mentions(it, OWN_CHECKPOINT) || mentions(it, &["finetune"]))
        && takes_only_weights(reader, call)
}

/// `{"model": net.state_dict(), "args": args}`.
pub fn checkpoint(reader: &mut Reader, expr: &Expr) {
    let Some(entries) = expr.as_dict_expr() else { return };
    let holds_options = entries
        .iter_values()
        .any(|it| it.is_name_expr() && matches!(last_name(it), Some("args" | "opt" | "opts")));
    // Options that were read from YAML are a plain dictionary.
    let is_plain = || mentions(reader.code(), &["opt = yaml", "opt[", "opts[", "args['", "args[\""]);
    if holds_options && reader.text(expr).contains(".state_dict()") && !is_plain() {
        reader.note_fact(Fact::PickledOptions);
    }
    let is_saved = || {
        reader.function.is_some()
            && ["torch.save(", ".state_dict()"].iter().all(|it| reader.code_around().contains(it))
    };
    if entries.iter_values().any(|it| is_from_numpy(reader, it)) && is_saved() {
        reader.note_fact(Fact::PickledArrays);
    }
}

fn is_from_numpy(reader: &Reader, value: &Expr) -> bool {
    let name = value.as_call_expr().and_then(|it| reader.names.qualified(&it.func));
    name.is_some_and(|it| it.starts_with("numpy."))
        || matches!(reader.value(value), Value::Array64 | Value::NarrowArray)
}

/// `group["lr"] = …` after `np.cos` puts a NumPy number into the optimizer's state.
pub fn assignment(reader: &mut Reader, target: &Expr) {
    let code = reader.code_around();
    if target.is_subscript_expr()
        && last_name(target) == Some("lr")
        && reader.function.is_some()
        && ["np.cos(", "np.exp(", "np.sin(", "np.power(", "np.array("].iter().any(|it| code.contains(it))
        && !mentions(code, &["float(", ".item()"])
        && reader.code().contains("optimizer.state_dict()")
    {
        reader.note_fact(Fact::PickledArrays);
    }
}

/// `self.data, self.slices = torch.load(self.processed_paths[0])`.
pub fn loads_graphs(reader: &Reader, call: &ExprCall) -> bool {
    reader.assignment_of(call).is_some_and(|it| reader.text(&it.targets[0]).ends_with("self.slices"))
        && reader.code().contains("InMemoryDataset")
}

/// `model = torch.load(path)`, whose next mention, other than a move, is as in `model.eval()`.
fn loads_whole_model(reader: &Reader, call: &ExprCall) -> bool {
    reader.assignment_of(call).is_some_and(|assign| {
        let next = after_each(&reader.code()[assign.end().to_usize()..], reader.text(&assign.targets[0]))
            .find(|rest| ![".to(", ".cuda("].iter().any(|it| rest.starts_with(it)));
        next.is_some_and(|rest| [".eval(", ".train(", ".parameters("].iter().any(|it| rest.starts_with(it)))
    })
}
