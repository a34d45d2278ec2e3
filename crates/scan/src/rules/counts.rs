//! Code that computes with the number of GPUs, which is 0 without CUDA, or with the number of one.

use portproof_model::Target;
use portproof_model::scan::FixSafety::NeedsReview;
use portproof_model::scan::Impact::ChangesResults;
use ruff_python_ast::helpers::any_over_body;
use ruff_python_ast::{Expr, ExprBinOp, ExprCall, ExprSubscript, Stmt, StmtFor};

use super::api::QUERY;
use crate::hit::{Edit, Hit};
use crate::patch::HELPER;
use crate::python::Reader;
use crate::python::syntax::{after_each, integer, last_name, mentions, method};

/// `args.nprocs = torch.cuda.device_count()`, in a file that never tests that number.
pub fn counts_processes(reader: &Reader, count: &ExprCall) -> bool {
    let name = reader.assignment_of(count).and_then(|it| last_name(&it.targets[0]));
    name.filter(|it| matches!(*it, "nprocs" | "world_size") && !reader.current().is_conditional).is_some_and(
        |name| {
            let is_used = ["range(", "/ ", "/= ", "nprocs=", ", args.", ", "]
                .iter()
                .any(|before| reader.code().contains(&format!("{before}{name}")));
            is_used
                && !reader.code().contains(&format!("max(1, {name}"))
                && !reader.code().contains(&format!("max({name}"))
                && !after_each(reader.code(), name).any(|rest| {
                    [">", "<", "==", "!=", ":"].iter().any(|it| rest.trim_start().starts_with(it))
                })
        },
    )
}

/// `if torch.cuda.device_count() > index:` in front of a CUDA device.
pub fn is_a_bound(reader: &Reader) -> bool {
    let ([Expr::Compare(test), _], Some(Stmt::If(branch))) = (&reader.parents[..], reader.statement) else {
        return false;
    };
    let names_device = |statement: &Stmt| reader.text(statement).contains("cuda:");
    !test.comparators.iter().chain([&*test.left]).any(|side| integer(side).is_some())
        && branch.body.iter().any(names_device)
}

/// Without CUDA the count of GPUs is 0, which empties a batch or ends in a division by zero.
pub fn arithmetic(reader: &mut Reader, operation: &ExprBinOp) {
    let divides = operation.op.is_mod() || operation.op.is_div() || operation.op.is_floor_div();
    let hit = match () {
        () if divides && !operation.left.is_string_literal_expr() && reader.counts_gpus(&operation.right) => {
            Hit::new(&QUERY, operation).detail("The count is 0 here, and the code divides by it.")
        }
        () if operation.op.is_mult()
            && [&operation.left, &operation.right].iter().any(|it| reader.counts_gpus(it)) =>
        {
            Hit::new(&QUERY, operation)
                .impact(ChangesResults)
                .detail("The count is 0 here, and the code multiplies by it.")
        }
        () => return,
    };
    reader.report(hit.remedy("Use `max(1, count)`."));
}

/// One worker for each GPU makes none.
pub fn workers(reader: &mut Reader, count: &Expr) {
    let hit =
        Hit::new(&QUERY, count).detail("The count is 0 here, so no process is started and nothing is done.");
    reader.report_if(
        reader.counts_gpus(count),
        hit.remedy("Use `max(1, count)`, or call the function directly."),
    );
}

/// The `count` of `range(count)`, if that is the number of GPUs.
pub fn gone_through<'e>(reader: &Reader, source: &'e Expr) -> Option<&'e Expr> {
    let range = source.as_call_expr().filter(|call| last_name(&call.func) == Some("range"))?;
    range.arguments.args.last().filter(|it| reader.counts_gpus(it))
}

/// A loop that puts work on each GPU does none.
pub fn empty_loop(reader: &mut Reader, repeat: &StmtFor, count: &Expr) {
    let code = reader.text(repeat);
    let is_work = mentions(code, &[".cuda(", ".to("]) && !code.contains("Process(");
    let hit = Hit::new(&QUERY, count)
        .impact(ChangesResults)
        .detail("The count is 0 here, so this loop does nothing.");
    reader.report_if(is_work, hit.remedy("Use `max(1, count)`.").note_if(reader.current().is_conditional));
}

/// The count in a list with an entry for each CUDA device.
fn listed<'e>(reader: &Reader, list: &'e Expr) -> Option<&'e Expr> {
    match list {
        Expr::ListComp(list) => gone_through(reader, &list.generators.first()?.iter),
        Expr::Call(call) if let ("list", [source]) = (reader.text(&*call.func), &*call.arguments.args) => {
            gone_through(reader, source)
        }
        _ => gone_through(reader, list),
    }
}

/// `gpus[0]` of such a list, or of DataParallel's.
pub fn first_gpu(reader: &mut Reader, item: &ExprSubscript) {
    if integer(&item.slice) != Some(0) {
        return;
    }
    let is_wrapper =
        |it: &Expr| it.as_call_expr().and_then(|call| last_name(&call.func)) == Some("DataParallel");
    let edit = match &*item.value {
        Expr::Name(name) if mentions(&name.id, &["gpu", "dev", "cuda"]) => {
            let Some(list) = reader.sole_value(&name.id) else { return };
            let Some(count) = listed(reader, list) else { return };
            // The entries of a comprehension may name CUDA.
            let count =
                count.as_call_expr().filter(|_| reader.target != Target::Cpu && !list.is_list_comp_expr());
            count.map(|count| Edit::replace(&*count.func, format!("{HELPER}.device_count")))
        }
        Expr::Attribute(list)
            if let ("device_ids", Expr::Name(owner)) = (list.attr.as_str(), &*list.value)
                && reader.target != Target::Xpu
                && reader.values_of(&owner.id).pop().map(moved_by).is_some_and(is_wrapper) =>
        {
            None
        }
        _ => return,
    };
    let hit =
        Hit::new(&QUERY, item).detail("The list is empty here.").note_if(reader.current().is_conditional);
    let edit = edit.filter(|_| !reader.current().is_conditional);
    reader.report(hit.remedy("Use the device that the run has chosen.").fix(NeedsReview, edit));
}

/// Such a list goes to a function of the file that takes its first entry without looking.
pub fn handed_on(reader: &mut Reader, call: &ExprCall) {
    let is_list =
        |it: &Expr| it.as_name_expr().is_some_and(|name| mentions(&name.id, &["gpu", "dev", "cuda"]));
    let Some(callee) = call.func.as_name_expr() else { return };
    let Some(position) = call.arguments.args.iter().position(is_list) else { return };
    let Some(function) = reader.function_named(&callee.id) else {
        return;
    };
    let Some(parameter) = function.parameters.iter_non_variadic_params().nth(position) else { return };
    let (given, code) = (&call.arguments.args[position], reader.text(function));
    let takes_first = code.contains(&format!("{}[0]", parameter.name()))
        && !["if ", "len(", "not "].iter().any(|it| code.contains(&format!("{it}{}", parameter.name())));
    if takes_first && reader.sole_value(reader.text(given)).and_then(|it| listed(reader, it)).is_some() {
        let hit =
            Hit::new(&QUERY, given).detail("The list is empty here, and the function takes its first entry.");
        reader.report(
            hit.remedy("Use the device that the run has chosen.").note_if(reader.current().is_conditional),
        );
    }
}

/// The `x` of `x.cuda()`, `x.to(device)` or the helper's `move(x)`.
fn moved_by(value: &Expr) -> &Expr {
    match value.as_call_expr().and_then(|call| Some((call, method(call)?))) {
        Some((_, (moved, "cuda" | "to"))) => moved,
        Some((call, (_, "move"))) => call.arguments.args.first().unwrap_or(value),
        _ => value,
    }
}

/// Whether the code computes with the result of the call being visited, compares it or looks something up by it.
pub fn is_used_as_number(reader: &Reader) -> bool {
    let is_numeric = |parent: &Expr| matches!(parent, Expr::BinOp(_) | Expr::Compare(_) | Expr::Subscript(_));
    let variable = match reader.parents[..] {
        [.., parent, _] if is_numeric(parent) => return true,
        [.., Expr::BinOp(_), Expr::Tuple(_), _] => return true,
        [.., Expr::Call(call), _] if matches!(reader.text(&*call.func), "int" | "range") => return true,
        [call] => reader.assignment_of(call).map(|it| reader.text(&it.targets[0])),
        _ => None,
    };
    let Some(variable) = variable else { return false };
    let is_it = |it: &Expr| reader.text(it) == variable;
    any_over_body(reader.module, |it: &Expr| match it {
        Expr::BinOp(sum) => is_it(&sum.left) || is_it(&sum.right) && !sum.left.is_string_literal_expr(),
        Expr::Compare(test) => is_it(&test.left) && test.comparators.iter().any(|it| integer(it).is_some()),
        Expr::Subscript(item) => is_it(&item.slice),
        _ => false,
    })
}
