//! An option such as `--cuda` that is on by default, in front of moves that nothing else guards.

use std::iter::once;

use portproof_model::Target;
use portproof_model::scan::Impact::Blocks;
use ruff_python_ast::{CmpOp, Expr, ExprCall, ExprIf, StmtIf, UnaryOp};

use super::fallbacks::named_device;
use super::settings::{GPU_OPTION, is_gpu_option};
use crate::formula::Scalar;
use crate::hit::{Hit, When};
use crate::patch::helper_function;
use crate::python::Reader;
use crate::python::branches::value_of;
use crate::python::facts::{Asked, Fact, Word};
use crate::python::syntax::{integer, last_name, mentions, method};

fn trusted(option: &str, asked: Asked) -> Fact {
    Fact::TrustedSwitch(Word::of(option), asked)
}

fn is_switch(name: &str) -> bool {
    mentions(name, &["cuda", "gpu"])
        && is_gpu_option(name.trim_start_matches("no_").trim_start_matches("disable_"))
        && !name.contains("multi")
}

pub fn option(reader: &mut Reader, call: &ExprCall, name: &str, default: &Scalar) {
    if !is_switch(name) {
        return;
    }
    // As text, -1 is parsed into an empty list of GPUs.
    let by_truth = default
        .is_on()
        .filter(|_| *default != Scalar::Text("-1".to_owned()))
        .map(|is_on| if is_on { Asked::True } else { Asked::False });
    let by_number = matches!(default, Scalar::Number(index) if *index >= 0.0).then_some(Asked::Number);
    for asked in by_truth.into_iter().chain(by_number) {
        let hit = Hit::new(&GPU_OPTION, call).impact(Blocks).when(When::Beside(trusted(name, asked)));
        let hit = hit.detail("Its default leads to CUDA in a script that never asks whether there is a GPU.");
        reader
            .report(hit.remedy("For the GPU, make the changes that `portproof fix --review` shows or lists. For the CPU, switch it off, and in patched code set `PORTPROOF_DEVICE=cpu`."));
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
            (option, [CmpOp::IsNot], [none]) if none.is_none_literal_expr() => (option, Asked::Number),
            (option, [CmpOp::GtE], [least]) if integer(least) == Some(0) => (option, Asked::Number),
            (option, [CmpOp::Gt | CmpOp::NotEq], [off]) if integer(off) == Some(-1) => {
                (option, Asked::Number)
            }
            _ => return None,
        },
        test => (test, Asked::True),
    };
    option.as_attribute_expr().map(|it| (it.attr.as_str(), asked)).filter(|(name, _)| is_switch(name))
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
    } else if asked != Asked::Number && other.any(|it| needs_cuda(reader, it)) {
        reader.note_fact(trusted(option, if asked == Asked::True { Asked::False } else { Asked::True }));
    }
}

pub fn branch(reader: &mut Reader, branch: &StmtIf) {
    let otherwise = branch.elif_else_clauses.first().filter(|it| it.test.is_none());
    let other = otherwise.into_iter().flat_map(|it| &it.body).filter_map(value_of);
    note_arms(reader, &branch.test, branch.body.iter().filter_map(value_of), other);
}

pub fn choice(reader: &mut Reader, choice: &ExprIf) {
    note_arms(reader, &choice.test, once(&*choice.body), once(&*choice.orelse));
}

pub fn name(reader: &mut Reader, name: &str) {
    // The helper's answer is yes on another GPU, so it switches nothing off.
    if (name.ends_with(".is_available") || name.ends_with(".device_count"))
        && !name.starts_with("torch.distributed.")
        && (helper_function(name).is_none() || reader.target == Target::Cpu)
    {
        reader.note_fact(Fact::GpuIsAskedFor);
    }
}

/// `self.cuda = args.cuda` only hands the option on, and a list is what its text was parsed into.
pub fn assignment(reader: &mut Reader, target: &Expr, value: &Expr) {
    if target.as_attribute_expr().is_some_and(|it| is_switch(&it.attr))
        && !last_name(value).is_some_and(is_switch)
        && !matches!(value, Expr::List(_) | Expr::ListComp(_))
    {
        reader.note_fact(Fact::GpuIsAskedFor);
    }
}
