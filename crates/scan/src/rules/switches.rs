//! An option such as `--cuda` that is on by default, in front of moves that nothing else guards.

use portproof_model::scan::Impact::Blocks;
use ruff_python_ast::{CmpOp, Expr, ExprCall, StmtIf, UnaryOp};

use super::settings::{GPU_OPTION, is_gpu_option};
use crate::formula::Scalar;
use crate::hit::{Hit, When};
use crate::python::Reader;
use crate::python::branches::value_of;
use crate::python::facts::{Asked, Fact, Word};
use crate::python::syntax::{integer, last_name, method};

fn trusted(option: &str, asked: Asked) -> Fact {
    Fact::TrustedSwitch(Word::of(option), asked)
}

fn is_switch(name: &str) -> bool {
    is_gpu_option(name.trim_start_matches("no_").trim_start_matches("disable_")) && !name.contains("multi")
}

pub fn option(reader: &mut Reader, call: &ExprCall, name: &str, default: &Scalar) {
    if !is_switch(name) {
        return;
    }
    let by_truth = default.is_on().map(|is_on| if is_on { Asked::True } else { Asked::False });
    let by_number = matches!(default, Scalar::Number(index) if *index >= 0.0).then_some(Asked::Number);
    for asked in by_truth.into_iter().chain(by_number) {
        let hit = Hit::new(&GPU_OPTION, call).impact(Blocks).when(When::Beside(trusted(name, asked)));
        let hit =
            hit.detail("Its default leads to `.cuda()` in a script that never asks whether there is a GPU.");
        reader
            .report(hit.remedy("Switch it off for the CPU. For the GPU, apply the fixes that need review."));
    }
}

pub fn branch(reader: &mut Reader, branch: &StmtIf) {
    let mut calls = branch.body.iter().filter_map(value_of).filter_map(Expr::as_call_expr);
    let (option, asked) = match &*branch.test {
        Expr::UnaryOp(negated) if negated.op == UnaryOp::Not => (&*negated.operand, Asked::False),
        Expr::Compare(test) => match (&*test.ops, &*test.comparators) {
            ([CmpOp::IsNot], [none]) if none.is_none_literal_expr() => (&*test.left, Asked::Number),
            ([CmpOp::GtE], [least]) if integer(least) == Some(0) => (&*test.left, Asked::Number),
            ([CmpOp::Gt | CmpOp::NotEq], [off]) if integer(off) == Some(-1) => (&*test.left, Asked::Number),
            _ => return,
        },
        test => (test, Asked::True),
    };
    if let Some(option) = option.as_attribute_expr().filter(|it| is_switch(&it.attr))
        && calls.any(|call| matches!(method(call), Some((_, "cuda"))))
    {
        reader.note_fact(trusted(&option.attr, asked));
    }
}

pub fn name(reader: &mut Reader, name: &str) {
    if name.ends_with(".is_available") || name.ends_with(".device_count") {
        reader.note_fact(Fact::GpuIsAskedFor);
    }
}

/// `self.cuda = args.cuda` only hands the option on.
pub fn assignment(reader: &mut Reader, target: &Expr, value: &Expr) {
    if target.as_attribute_expr().is_some_and(|it| is_switch(&it.attr))
        && !last_name(value).is_some_and(is_switch)
    {
        reader.note_fact(Fact::GpuIsAskedFor);
    }
}
