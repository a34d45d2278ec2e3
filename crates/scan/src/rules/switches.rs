//! A switch such as `--cuda` that is on by default, in front of moves that nothing else guards.

use std::iter::once;

use portproof_model::Target;
use portproof_model::scan::Impact::Blocks;
use ruff_python_ast::{CmpOp, Expr, ExprCall, ExprIf, Stmt, StmtFunctionDef, StmtIf, UnaryOp};
use ruff_text_size::{Ranged, TextRange};

use super::fallbacks::named_device;
use super::settings::{GPU_OPTION, is_gpu_option};
use crate::formula::Scalar;
use crate::hit::{Hit, Tie, When};
use crate::patch::helper_function;
use crate::python::Reader;
use crate::python::branches::{statements_in, value_of};
use crate::python::constants::span;
use crate::python::facts::{Asked, Fact, Word};
use crate::python::slot::Slot;
use crate::python::syntax::{boolean, elements, has_unpacking, integer, last_name, mentions, method};

fn trusted(option: &str, asked: Asked) -> Fact {
    Fact::TrustedSwitch(Word::of(option), asked)
}

fn is_switch(name: &str) -> bool {
    mentions(name, &["cuda", "gpu"])
        && is_gpu_option(
            name.trim_start_matches("no_").trim_start_matches("disable_").to_ascii_lowercase().as_str(),
        )
        && !mentions(name, &["multi"])
}

/// The ways in which a test finds a switch with this value to be on or off.
fn answers(value: &Scalar) -> impl Iterator<Item = Asked> + use<> {
    // As text, -1 is parsed into an empty list of GPUs.
    let by_truth = value
        .is_on()
        .filter(|_| *value != Scalar::Text("-1".to_owned()))
        .map(|is_on| if is_on { Asked::True } else { Asked::False });
    let by_number = matches!(value, Scalar::Number(index) if *index >= 0.0).then_some(Asked::Number);
    let by_count = matches!(value, Scalar::Number(count) if *count > 0.0).then_some(Asked::Count);
    by_truth.into_iter().chain(by_number).chain(by_count)
}

/// A default or a setting, which blocks in a run that takes its word for CUDA.
pub fn hits(place: TextRange, name: &str, value: &Scalar, wanted: fn(Word, Asked) -> Fact) -> Vec<Hit> {
    let hit = |asked| {
        let hit =
            Hit::new(&GPU_OPTION, place).impact(Blocks).when(When::Beside(wanted(Word::of(name), asked)));
        hit.detail("This value leads to CUDA in a script that never asks whether there is a GPU.")
            .remedy("For the GPU, make the changes that `portproof fix --review` shows or lists. For the CPU, switch it off, and in patched code set `PORTPROOF_DEVICE=cpu`.")
    };
    answers(value).filter(|_| is_switch(name)).map(hit).collect()
}

pub fn option(reader: &mut Reader, place: impl Ranged, name: &str, default: &Scalar) {
    if is_switch(name) {
        reader.note_fact(Fact::OtherValue(Word::of(name)));
        hits(place.range(), name, default, Fact::TrustedSwitch)
            .into_iter()
            .for_each(|hit| reader.report(hit));
    }
}

/// A literal that a parameter, a keyword, an entry or a variable outside the functions is given.
pub fn given(reader: &mut Reader, name: &str, value: &Expr) {
    if !(value.is_boolean_literal_expr() || value.is_number_literal_expr()) || !is_switch(name) {
        return;
    }
    if boolean(value) == Some(name.starts_with("no_") || name.starts_with("disable_")) {
        reader.note_fact(Fact::OtherValue(Word::of(name)));
    } else if !reader.current().is_conditional {
        let found = hits(value.range(), name, &Scalar::of(value), Fact::SoleSwitch);
        found.into_iter().for_each(|hit| reader.report(hit));
    }
}

/// A keyword's value may also be worked out, as in `use_gpu=device.startswith("cuda")`.
pub fn passed(reader: &mut Reader, name: &str, value: &Expr) {
    given(reader, name, value);
    if matches!(value, Expr::Call(_) | Expr::Compare(_) | Expr::BoolOp(_) | Expr::If(_)) && is_switch(name) {
        reader.note_fact(Fact::GpuIsAskedFor);
    }
}

/// `train(3, True)`, for a function of the file.
pub fn by_position(reader: &mut Reader, call: &ExprCall) {
    let is_asked = call.arguments.args.iter().any(Expr::is_boolean_literal_expr) && !has_unpacking(call);
    let called = call.func.as_name_expr().filter(|_| is_asked).and_then(|it| reader.function_named(&it.id));
    let parameters = called.into_iter().flat_map(|it| it.parameters.iter_non_variadic_params());
    for (parameter, value) in parameters.skip_while(|it| it.name() == "self").zip(&call.arguments.args) {
        given(reader, parameter.name(), value);
    }
}

/// The calls of a method are not known, so its defaults may well be replaced. One that is off yields to any caller.
pub fn parameters(reader: &mut Reader, function: &StmtFunctionDef) {
    if function.parameters.includes("self") && &function.name != "__init__" {
        return;
    }
    for parameter in function.parameters.iter_non_variadic_params() {
        let default = parameter.default().filter(|it| boolean(it) != Some(false));
        default.into_iter().for_each(|default| given(reader, parameter.name(), default));
    }
}

/// The option that `test` reads, and what it must be for the test to hold.
fn asked_by(test: &Expr) -> Option<(&str, Asked)> {
    let (option, asked) = match test {
        Expr::UnaryOp(negated) if negated.op == UnaryOp::Not => (&*negated.operand, Asked::False),
        Expr::Compare(test) => match (&*test.left, &*test.ops, &*test.comparators) {
            (Expr::Call(size), [CmpOp::Gt], [least]) if integer(least) == Some(0) => {
                (size.arguments.args.first().filter(|_| last_name(&size.func) == Some("len"))?, Asked::True)
            }
            (option, [CmpOp::Gt], [least]) if integer(least) == Some(0) => (option, Asked::Count),
            (option, [CmpOp::GtE], [least]) if integer(least) == Some(1) => (option, Asked::Count),
            (option, [CmpOp::IsNot], [none]) if none.is_none_literal_expr() => (option, Asked::Number),
            (option, [CmpOp::GtE], [least]) if integer(least) == Some(0) => (option, Asked::Number),
            (option, [CmpOp::Gt | CmpOp::NotEq], [off]) if integer(off) == Some(-1) => {
                (option, Asked::Number)
            }
            _ => return None,
        },
        test => (test, Asked::True),
    };
    last_name(option).filter(|name| is_switch(name)).map(|name| (name, asked))
}

fn needs_cuda(reader: &Reader, value: &Expr) -> bool {
    named_device(reader, value).is_some_and(|(_, kind)| kind == "cuda")
        || value.as_call_expr().is_some_and(|call| {
            matches!(method(call), Some((_, "cuda"))) || reader.names.is(&call.func, "torch.cuda.set_device")
        })
}

/// `test` leads to `taken` if it holds, and else to `other`.
fn note_arms<'e>(
    reader: &mut Reader,
    test: &Expr,
    mut taken: impl Iterator<Item = &'e Expr>,
    mut other: impl Iterator<Item = &'e Expr>,
) {
    let Some((option, asked)) = asked_by(test) else { return };
    if taken.any(|it| needs_cuda(reader, it)) {
        reader.note_fact(trusted(option, asked));
    } else if matches!(asked, Asked::True | Asked::False) && other.any(|it| needs_cuda(reader, it)) {
        reader.note_fact(trusted(option, if asked == Asked::True { Asked::False } else { Asked::True }));
    }
}

pub fn branch(reader: &mut Reader, branch: &StmtIf) {
    let otherwise = branch.elif_else_clauses.first().filter(|it| it.test.is_none());
    let other = otherwise.into_iter().flat_map(|it| &it.body).filter_map(value_of);
    note_arms(reader, &branch.test, branch.body.iter().filter_map(value_of), other);
    let arm = span(&branch.body).unwrap_or_default();
    let mut inside = reader.hits.iter().rev().take_while(|it| it.range.start() >= branch.start());
    let runs_kernel = inside.any(|it| it.tie == Tie::Required && arm.contains_range(it.range));
    if let Some((option, asked)) = asked_by(&branch.test).filter(|_| runs_kernel) {
        reader.note_fact(trusted(option, asked));
    }
}

pub fn choice(reader: &mut Reader, choice: &ExprIf) {
    note_arms(reader, &choice.test, once(&*choice.body), once(&*choice.orelse));
    // `args.gpu if args.gpu >= 0 else "cpu"`: a number finds any GPU, but never the CPU.
    if let Some((option, Asked::Number)) = asked_by(&choice.test)
        && last_name(&choice.body) == Some(option)
        && reader.target == Target::Cpu
        && matches!(named_device(reader, &choice.orelse), Some((_, "cpu")))
    {
        reader.note_fact(trusted(option, Asked::Number));
    }
}

pub fn name(reader: &mut Reader, expr: &Expr, name: &str) {
    // The helper's answer is yes on another GPU, so it switches nothing off.
    if (name.ends_with(".is_available") || name.ends_with(".device_count"))
        && !name.starts_with("torch.distributed.")
        && (helper_function(name).is_none() || reader.target == Target::Cpu)
        && !sets_nothing(reader, expr)
    {
        reader.note_fact(Fact::GpuIsAskedFor);
    }
}

/// The answer is only printed, or leads only to torch's own settings and to messages.
fn sets_nothing(reader: &Reader, question: &Expr) -> bool {
    let is_message = |it: &Expr| it.as_call_expr().is_some_and(|call| Slot::Argument(call, None).is_prose());
    let is_torchs = |it: &Expr| reader.names.qualified(it).is_some_and(|name| name.starts_with("torch."));
    let is_idle = |statement: &Stmt| match statement {
        Stmt::Expr(it) => {
            is_message(&it.value) || it.value.as_call_expr().is_some_and(|it| is_torchs(&it.func))
        }
        Stmt::Assign(it) => it.targets.iter().all(is_torchs),
        _ => false,
    };
    match reader.statement {
        Some(Stmt::Expr(it)) => is_message(&it.value),
        Some(Stmt::If(branch)) => {
            branch.test.range().contains_range(question.range()) && statements_in(branch).all(is_idle)
        }
        _ => false,
    }
}

/// `os.environ.get("USE_CUDA", "1") == "1"`, `int(os.getenv("GPU", 1))` and their like.
fn is_on_by_default(reader: &Reader, value: &Expr) -> bool {
    let is_on = |it: &Expr| {
        let text = reader.text(it).trim_matches(['"', '\'']);
        ["1", "true", "yes"].iter().any(|on| text.eq_ignore_ascii_case(on))
    };
    match value {
        Expr::Compare(test) if let ([CmpOp::Eq | CmpOp::In], [wanted]) = (&*test.ops, &*test.comparators) => {
            elements(wanted).map_or(is_on(wanted), |all| all.iter().any(is_on))
                && is_on_by_default(reader, &test.left)
        }
        Expr::Call(call) => match (last_name(&call.func), &*call.arguments.args) {
            (Some("int" | "bool"), [inner]) => is_on_by_default(reader, inner),
            (Some("lower" | "strip"), []) => method(call).is_some_and(|(it, _)| is_on_by_default(reader, it)),
            (_, [_, default]) => is_on(default) && reader.names.gets_from_environment(&call.func),
            _ => false,
        },
        _ => false,
    }
}

/// `self.cuda = args.cuda` only hands the option on, and a list is what its text was parsed into.
pub fn assignment(reader: &mut Reader, target: &Expr, value: &Expr) {
    if let Some(name) = last_name(target).filter(|it| is_on_by_default(reader, value) && is_switch(it)) {
        option(reader, value, name, &Scalar::Flag(true));
    } else if let Some(name) = target.as_name_expr().filter(|_| reader.function.is_none()) {
        // Where the file tests its own constant, the lines behind that test are reported.
        if is_switch(&name.id) && !reader.code().contains(&format!("if {}", name.id)) {
            given(reader, &name.id, value);
        }
    } else if !target.is_name_expr()
        && last_name(target).is_some_and(is_switch)
        && !last_name(value).is_some_and(is_switch)
        && !matches!(value, Expr::List(_) | Expr::ListComp(_))
    {
        reader.note_fact(Fact::GpuIsAskedFor);
    }
}
