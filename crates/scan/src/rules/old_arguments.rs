//! Arguments that newer releases refuse: by their name, their type or their shape.

use std::sync::LazyLock;

use portproof_model::scan::FixSafety::{NeedsReview, Safe};
use regex::Regex;
use ruff_python_ast::{Expr, ExprCall, ExprSubscript};
use ruff_text_size::{Ranged, TextRange, TextSize};

use super::edits::pass_to;
use super::versions::REMOVED;
use crate::hit::{Edit, Hit};
use crate::python::Reader;
use crate::python::syntax::{boolean, elements, has_unpacking, integer, keyword, last_name, lines, method};
use crate::tables::{KEYWORDS, POSITIONS};

/// Methods that keep a mask's type.
#[rustfmt::skip]
const RESHAPES: &[&str] = &[
    "unsqueeze", "squeeze", "view", "reshape", "expand", "expand_as", "repeat", "transpose", "t", "contiguous",
    "cuda", "detach", "triu", "tril", "triu_", "tril_",
];

pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    renamed_keywords(reader, call, name);
    match name {
        _ if name.starts_with("torch.optim.Adam") && name != "torch.optim.Adamax" => betas(reader, call),
        "numpy.stack" | "numpy.vstack" | "numpy.hstack" | "numpy.dstack" | "numpy.column_stack" => {
            lazy_arrays(reader, call)
        }
        "random.sample" => population(reader, call),
        "random.randint" | "random.randrange" => bounds(reader, call),
        "torch.nn.Conv1d" => two_sided_kernel(reader, call),
        _ if name.starts_with("librosa.") => positions(reader, call, name),
        "numpy.array" if keyword(call, "copy").and_then(boolean) == Some(false) => no_copy(reader, call),
        "" if call.arguments.is_empty() && matches!(method(call), Some((_, "tostring"))) => {
            let edit = call.func.as_attribute_expr().map(|it| Edit::replace(&it.attr, "tobytes"));
            let hit =
                Hit::new(&REMOVED, call).detail("An array has `tostring` only in older releases of NumPy.");
            // Other classes have such a method too.
            let is_of_array = reader.code().contains("numpy") && !reader.code().contains("def tostring");
            reader.report_if(is_of_array, hit.remedy("Use `tobytes`.").fix(NeedsReview, edit));
        }
        _ => {}
    }
}

fn renamed_keywords(reader: &mut Reader, call: &ExprCall, name: &str) {
    if !name.starts_with("torchvision.") && !name.starts_with("numpy.") {
        return;
    }
    for given in call.arguments.keywords.iter().filter_map(|it| it.arg.as_ref()) {
        for row in KEYWORDS
            .iter()
            .filter(|row| row.old == given.as_str() && row.functions.iter().any(|it| it == name))
        {
            let hit = Hit::new(&REMOVED, given)
                .detail(format!("`{name}` takes `{}` only in {}.", row.old, row.versions));
            // The release on the NVIDIA machine may not know the new name.
            reader.report(
                hit.remedy(format!("Use `{}`.", row.new)).fix(NeedsReview, [Edit::replace(given, &row.new)]),
            );
        }
    }
}

fn positions(reader: &mut Reader, call: &ExprCall, name: &str) {
    let given = &call.arguments.args;
    let row = POSITIONS.iter().find(|row| row.functions.iter().any(|it| it == name));
    let Some(row) = row.filter(|row| given.len() > row.free && !has_unpacking(call)) else { return };
    // A name cannot go inside an argument's own brackets.
    let starts =
        std::iter::once(call.arguments.start() + TextSize::new(1)).chain(given.iter().map(Ranged::end));
    let is_plain = starts
        .zip(given)
        .all(|(from, it)| from <= it.start() && !reader.text(TextRange::new(from, it.start())).contains('('));
    let named =
        given.iter().zip(&row.names).skip(row.free).filter(|_| is_plain && given.len() <= row.names.len());
    let edits = named.map(|(it, name)| Edit::insert(it.start(), format!("{name}=")));
    let hit = Hit::new(&REMOVED, call)
        .detail(format!("`{name}` takes these by position only in {}.", row.versions));
    reader.report(hit.remedy("Name the arguments.").fix(Safe, edits));
}

/// `betas=(0, 0.99)`.
fn betas(reader: &mut Reader, call: &ExprCall) {
    let written = call.arguments.find_argument_value("betas", 2).and_then(elements);
    for beta in written.into_iter().flatten() {
        let whole = Some(beta).filter(|it| integer(it).is_some());
        let is_whole = whole.is_some() || beta.as_name_expr().is_some_and(|it| is_given_zero(reader, &it.id));
        let hit = Hit::new(&REMOVED, beta).detail("Recent torch refuses a whole number among Adam's betas.");
        let edits = match whole {
            Some(_) => vec![Edit::insert(beta.end(), ".0")],
            None => pass_to(beta, "float").to_vec(),
        };
        reader.report_if(is_whole, hit.remedy("Write it as a float.").fix(Safe, edits));
    }
}

/// `beta1 = 0` or `beta1, beta2 = 0, 0.9`, in the function being read.
fn is_given_zero(reader: &Reader, name: &str) -> bool {
    lines(reader.code_around()).filter_map(|line| line.trim().split_once('=')).any(|(targets, values)| {
        targets.split(',').next().map(str::trim) == Some(name)
            && values.split([',', '#']).next().map(str::trim) == Some("0")
    })
}

/// `np.stack(row for row in rows)`.
fn lazy_arrays(reader: &mut Reader, call: &ExprCall) {
    let is_lazy = |it: &&Expr| {
        it.is_generator_expr() || it.as_call_expr().is_some_and(|it| reader.text(&*it.func) == "map")
    };
    if let Some(arrays) = call.arguments.args.first().filter(is_lazy) {
        let hit = Hit::new(&REMOVED, call).detail("Only older releases of NumPy stack a generator.");
        reader.report(hit.remedy("Pass a list.").fix(Safe, pass_to(arrays, "list")));
    }
}

/// `random.sample(set(names), 3)`. Older releases made a tuple of it, so the draws stay the same.
fn population(reader: &mut Reader, call: &ExprCall) {
    if let Some(items) = call.arguments.args.first().filter(|it| is_a_set(reader, it, 3)) {
        let hit = Hit::new(&REMOVED, call)
            .detail("`random.sample` takes a set or a dictionary's keys only in Python before 3.11.");
        reader.report(hit.remedy("Pass a list.").fix(Safe, pass_to(items, "list")));
    }
}

fn is_a_set(reader: &Reader, items: &Expr, depth: usize) -> bool {
    let inside = |it: &Expr| depth > 0 && is_a_set(reader, it, depth - 1);
    match items {
        Expr::Set(_) | Expr::SetComp(_) => true,
        Expr::Name(variable) => reader.sole_value(&variable.id).is_some_and(inside),
        Expr::BinOp(operation) => inside(&operation.left),
        Expr::Call(call) => match method(call) {
            Some((_, "keys" | "items")) => call.arguments.is_empty(),
            Some((set, "union" | "difference" | "intersection")) => inside(set),
            _ => matches!(reader.text(&*call.func), "set" | "frozenset"),
        },
        _ => false,
    }
}

/// `random.randint(0, 1e9)`.
fn bounds(reader: &mut Reader, call: &ExprCall) {
    let is_float = |it: &&Expr| it.as_number_literal_expr().is_some_and(|it| it.value.is_float());
    for bound in call.arguments.args.iter().filter(is_float) {
        let hit = Hit::new(&REMOVED, bound)
            .detail("`random` takes a float as this bound only in Python before 3.12.");
        reader.report(hit.remedy("Pass a whole number.").fix(Safe, pass_to(bound, "int")));
    }
}

/// `Conv1d(a, b, kernel_size=(1, 2))`, which old releases ran in two dimensions.
fn two_sided_kernel(reader: &mut Reader, call: &ExprCall) {
    let sides = call.arguments.find_argument_value("kernel_size", 2).and_then(elements);
    let hit = Hit::new(&REMOVED, call)
        .detail("`Conv1d` takes a kernel with two sides only in older releases of torch.");
    let edit = call.func.as_attribute_expr().map(|it| Edit::replace(&it.attr, "Conv2d"));
    let hit = hit.remedy("Use `Conv2d`, whose weights have the same shape.").fix(NeedsReview, edit);
    reader.report_if(sides.is_some_and(|it| it.len() == 2), hit);
}

/// It fails only where a copy is needed, which the source seldom shows.
fn no_copy(reader: &mut Reader, call: &ExprCall) {
    let is_list =
        call.arguments.args.first().is_some_and(|it| elements(it).is_some() || it.is_list_comp_expr());
    let hit = Hit::new(&REMOVED, call).detail("Since NumPy 2, `copy=False` is an error if a copy is needed.");
    reader.report(hit.note_if(!is_list).remedy("Use `numpy.asarray`."));
}

/// `loss.data[0]`.
pub fn subscript(reader: &mut Reader, item: &ExprSubscript) {
    let Some(data) = item.value.as_attribute_expr().filter(|it| &it.attr == "data") else { return };
    let is_loss = last_name(&data.value).is_some_and(|it| it == "loss" || it.ends_with("_loss"));
    if is_loss && item.ctx.is_load() && integer(&item.slice) == Some(0) {
        let hit = Hit::new(&REMOVED, item).detail("A loss has had no dimension to index since torch 0.4.");
        let edit = Edit::replace(item.range().add_start(data.attr.start() - item.start()), "item()");
        reader.report(hit.remedy("Use `.item()`.").fix(NeedsReview, [edit]));
    }
}

/// `mask = ….byte()`, in a file that fills or selects by a mask of that name.
pub fn assignment(reader: &mut Reader, target: &Expr, value: &Expr) {
    static USE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"masked_(?:fill|select|scatter)_?\(\s*(?:self\.)?([A-Za-z0-9_]+)(?:\[[^\]]*\]|\.unsqueeze\(-?[0-9]\))*\s*[,)]")
            .expect("a valid pattern")
    });
    let Some(name) = last_name(target).filter(|it| it.ends_with("mask") && is_made_of_bytes(reader, value))
    else {
        return;
    };
    let is_meant = |used: &str| {
        (used == name || used != "mask" && name.ends_with(&format!("_{used}")))
            && !reader.code().contains(&format!("{used}.bool()"))
    };
    // A plain `mask` is a name that every function has.
    let code = if name == "mask" { reader.code_around() } else { reader.code() };
    if USE.captures_iter(code).any(|found| is_meant(&found[1])) {
        let hit =
            Hit::new(&REMOVED, value).detail("Recent torch fills and selects only by a mask of booleans.");
        reader.report(hit.remedy("Add `.bool()`.").fix(NeedsReview, [Edit::insert(value.end(), ".bool()")]));
    }
}

fn is_made_of_bytes(reader: &Reader, mut value: &Expr) -> bool {
    loop {
        value = match value {
            Expr::Subscript(part) => &part.value,
            Expr::Call(call) => match method(call) {
                Some((_, "byte" | "ByteTensor")) => return true,
                _ if keyword(call, "dtype").is_some_and(|it| reader.names.is(it, "torch.uint8")) => {
                    return true;
                }
                Some((tensor, "to"))
                    if call.arguments.len() == 1 && reader.text(&call.arguments).contains("device") =>
                {
                    tensor
                }
                Some((tensor, name)) if RESHAPES.contains(&name) => tensor,
                _ => return false,
            },
            _ => return false,
        };
    }
}
