//! Names that still exist in newer releases, but cannot be used in the old way.

use portproof_model::scan::FixSafety::{NeedsReview, Safe};
use ruff_python_ast::{Expr, ExprCall, Stmt, StmtClassDef};
use ruff_text_size::{Ranged, TextRange, TextSize};

use super::versions::REMOVED;
use crate::hit::{Edit, Hit, When};
use crate::python::Reader;
use crate::python::facts::Fact;
use crate::python::syntax::{
    after_each, elements, has_unpacking, integer, keyword, last_name, lines, mentions, method, string,
};
use crate::python::value::Value;

pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    if let Some((detail, remedy)) = outdated_form(reader, call, name) {
        reader.report(
            Hit::new(&REMOVED, call).note_if(is_second_try(reader, call)).detail(detail).remedy(remedy),
        );
    } else if matches!(name, "torchaudio.load" | "torchaudio.save") {
        let hit =
            Hit::new(&REMOVED, call).note_if(true).detail("Since torchaudio 2.9 this needs TorchCodec.");
        reader.report(hit.remedy("Install `torchcodec` and FFmpeg, or use soundfile."));
    } else if name.is_empty() && asks_loader_for_next(reader, call) {
        let hit =
            Hit::new(&REMOVED, call).detail("A loader's iterator has `.next()` only in torch before 1.13.");
        // The variable may also hold a prefetcher that has only `next`.
        let edit = call.func.as_attribute_expr().map(|it| Edit::replace(&it.attr, "__next__"));
        reader.report(hit.remedy("Use `next(iterator)`.").fix(NeedsReview, edit));
    } else if flattens_ranking(reader, call) {
        let hit = Hit::new(&REMOVED, call)
            .when(When::Beside(Fact::SeveralRanks))
            .remedy("Use `reshape(-1)`.")
            .fix(Safe, call.func.as_attribute_expr().map(|it| Edit::replace(&it.attr, "reshape")));
        reader.report(hit.detail("A comparison keeps the layout of a transposed tensor in newer torch, so this `view` fails beyond the top 1."));
    } else if keyword(call, "topk")
        .and_then(elements)
        .is_some_and(|ranks| ranks.iter().any(|it| integer(it) != Some(1)))
    {
        reader.note_fact(Fact::SeveralRanks);
    }
}

/// The first line of a handler, for the releases in which the same function has just failed in another form.
fn is_second_try(reader: &Reader, call: &ExprCall) -> bool {
    let above =
        reader.statement.and_then(|it| reader.code().get(..it.start().to_usize())).unwrap_or_default();
    let mut above = lines(above).rev().map(str::trim).filter(|line| !line.is_empty());
    above.next().is_some_and(|line| line.starts_with("except"))
        && above.next().is_some_and(|line| line.contains(reader.text(&*call.func)))
}

/// `x.cuda(async=True)`, in a file that does not parse.
pub fn reserved_word(reader: &mut Reader) {
    for (at, word) in reader
        .code()
        .match_indices("async=")
        .filter(|(at, _)| reader.code()[..*at].trim_end().ends_with(['(', ',']))
        .collect::<Vec<_>>()
    {
        let place = TextRange::at(TextSize::new(at as u32), TextSize::of(word));
        reader.report(
            Hit::new(&REMOVED, place)
                .detail("`async` is a reserved word since Python 3.7.")
                .remedy("Use `non_blocking`."),
        );
    }
}

/// `correct[:k].view(-1)` in the usual function for top-k accuracy.
fn flattens_ranking(reader: &Reader, call: &ExprCall) -> bool {
    let is_sliced = |it: &Expr| it.as_subscript_expr().is_some_and(|it| it.slice.is_slice_expr());
    matches!(method(call), Some((rows, "view")) if is_sliced(rows))
        && reader.text(&call.arguments) == "(-1)"
        && reader.function.is_some()
        && [".topk(", ".t()", ".eq("].iter().all(|step| reader.code_around().contains(step))
        && !reader.code_around().contains(".contiguous(")
}

/// An autograd function that is made and called like a module.
pub fn class(reader: &mut Reader, class: &StmtClassDef) {
    sampler(reader, class);
    let is_function = |base: &Expr| {
        reader
            .names
            .qualified(base)
            .is_some_and(|it| it.starts_with("torch.autograd") && it.ends_with(".Function"))
    };
    if !class.bases().iter().any(is_function) {
        return;
    }
    let mut methods = class.body.iter().filter_map(Stmt::as_function_def_stmt);
    let is_made = methods.clone().any(|it| &it.name == "__init__" && reader.text(it).contains("self."))
        && !reader.code().contains(&format!("{}.apply", class.name))
        || reader.code().contains(&format!("{}()(", class.name));
    if is_made && methods.any(|it| &it.name == "forward" && it.decorator_list.is_empty()) {
        let hit = Hit::new(&REMOVED, &class.name)
            .detail("An instance of an autograd function can be called only in early releases of torch 1.");
        reader.report(hit.remedy("Make `forward` and `backward` static, and call `apply`."));
    }
}

/// `super().__init__(data)` in a subclass of `Sampler`.
fn sampler(reader: &mut Reader, class: &StmtClassDef) {
    let is_sampler = |base: &Expr| {
        let base = base.as_subscript_expr().map_or(base, |it| &it.value);
        reader
            .names
            .qualified(base)
            .is_some_and(|it| it.starts_with("torch.utils.data") && it.ends_with(".Sampler"))
    };
    if !matches!(class.bases(), [base] if is_sampler(base)) {
        return;
    }
    let start = class.body.iter().filter_map(Stmt::as_function_def_stmt).find(|it| &it.name == "__init__");
    let calls =
        start.into_iter().flat_map(|it| &it.body).filter_map(|it| it.as_expr_stmt()?.value.as_call_expr());
    for call in calls.filter(|it| !it.arguments.is_empty() && !has_unpacking(it)) {
        let is_super =
            matches!(method(call), Some((base, "__init__")) if reader.text(base).starts_with("super("));
        let hit = Hit::new(&REMOVED, call)
            .detail("`Sampler` takes its data source only in older releases of torch.");
        reader.report_if(is_super, hit.remedy("Call `super().__init__()` without it."));
    }
}

/// `super().__init__(optimizer, last_epoch, verbose)`, in a subclass of one of torch's schedulers.
fn hands_on_verbose(reader: &Reader, call: &ExprCall) -> bool {
    let is_for_base = |class: &StmtClassDef| {
        let mut bases = class.bases().iter().filter_map(|it| reader.names.qualified(it));
        class.range.contains_range(call.range())
            && bases.any(|it| it.starts_with("torch.optim.lr_scheduler."))
    };
    matches!(method(call), Some((_, "__init__")))
        && (keyword(call, "verbose").is_some()
            || call.arguments.args.last().and_then(last_name) == Some("verbose"))
        && reader.module.iter().filter_map(|it| it.as_class_def_stmt()).any(is_for_base)
}

/// For a name that still exists, but cannot be called like this: what has changed, and what to do.
fn outdated_form(reader: &Reader, call: &ExprCall, name: &str) -> Option<(&'static str, &'static str)> {
    let lacks = |parameter, position| {
        call.arguments.find_argument(parameter, position).is_none() && !has_unpacking(call)
    };
    Some(match name {
        _ if name.starts_with("torch.optim.lr_scheduler.") && keyword(call, "verbose").is_some() => (
            "Schedulers take `verbose` only in torch before 2.7.",
            "Leave it out, and print `get_last_lr()`.",
        ),
        "" if hands_on_verbose(reader, call) => {
            ("Schedulers take `verbose` only in torch before 2.7.", "Do not hand it on to the base class.")
        }
        "torch.backends.mps.empty_cache" => {
            ("No release of torch has this function.", "Use `torch.mps.empty_cache`.")
        }
        "torch.autograd.profiler.profile" | "torch.profiler.profile"
            if keyword(call, "use_cuda").is_some() =>
        {
            (
                "The profiler takes `use_cuda` only in older releases of torch.",
                "Leave it out, and name the device in `use_device` or `activities`.",
            )
        }
        "yaml.load" if lacks("Loader", 1) => (
            "Since PyYAML 6, `yaml.load` needs a `Loader`.",
            "Use `yaml.safe_load`, or pass `Loader=yaml.FullLoader`.",
        ),
        "torch.fft" => (
            "`torch.fft` is a function only in torch before 1.8.",
            "Use `torch.fft.fftn`, which returns complex tensors.",
        ),
        "torch.stft" if lacks("return_complex", 9) => (
            "Since torch 2.0, `stft` of a real signal needs `return_complex`.",
            "Pass `return_complex=True`, and `torch.view_as_real` for the old layout.",
        ),
        // The call inside has a finding, whose remedy does away with this one.
        "numpy.fromstring" if reader.text(call).contains(".tostring_rgb(") => return None,
        "numpy.fromstring" if lacks("sep", 3) || keyword(call, "sep").and_then(string) == Some("") => {
            ("`fromstring` reads bytes only in NumPy before 2.3.", "Use `numpy.frombuffer`.")
        }
        "numpy.fromfile"
            if keyword(call, "count").and_then(integer) == Some(1) && is_made_a_number(reader, call) =>
        {
            ("`int` takes an array of one element only in NumPy before 2.4.", "Take the element with `[0]`.")
        }
        "torchvision.transforms.ColorJitter.get_params" if is_taken_for_a_transform(reader, call) => (
            "`get_params` returns a transform only in torchvision before 0.9.",
            "Apply the order and the factors that it returns with `transforms.functional`.",
        ),
        "" if matches!(method(call), Some((_, "tostring_rgb"))) => (
            "A canvas has `tostring_rgb` only in older releases of Matplotlib.",
            "Use `numpy.asarray(canvas.buffer_rgba())[..., :3]`, which has the picture's shape.",
        ),
        _ => return None,
    })
}

fn asks_loader_for_next(reader: &Reader, call: &ExprCall) -> bool {
    let Some((source, "next")) = method(call) else { return false };
    let is_made_by_iter = || {
        let made = source.as_name_expr().and_then(|it| reader.sole_value(&it.id));
        made.is_some_and(|it| reader.text(it).starts_with("iter("))
    };
    reader.value(source) == Value::Loader && (mentions(reader.text(source), &["iter"]) || is_made_by_iter())
}

/// The variable that `call` is assigned to.
fn variable<'a>(reader: &Reader<'a>, call: &ExprCall) -> Option<&'a str> {
    Some(reader.assignment_of(call)?.targets[0].as_name_expr()?.id.as_str())
}

fn is_made_a_number(reader: &Reader, call: &ExprCall) -> bool {
    variable(reader, call).is_some_and(|name| reader.code_around().contains(&format!("int({name})")))
}

fn is_taken_for_a_transform(reader: &Reader, call: &ExprCall) -> bool {
    variable(reader, call)
        .is_some_and(|name| after_each(reader.code(), name).any(|rest| rest.starts_with('(')))
}
