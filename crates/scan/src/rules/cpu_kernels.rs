//! A compiled kernel for the CPU, which gets every tensor that is not on CUDA.

use portproof_model::scan::FindingKind::CustomKernel;
use portproof_model::scan::Impact::Blocks;
use ruff_python_ast::{Expr, Stmt, StmtIf};

use super::{Impacts, Rule, python};
use crate::hit::Hit;
use crate::python::Reader;
use crate::python::branches::value_of;
use crate::python::syntax::{mentions, root};
use crate::python::value::Value;

pub const CPU_KERNEL: Rule = Rule {
    code: "cpu-kernel",
    title: "CPU kernel behind a test for CUDA",
    kind: CustomKernel,
    impacts: Impacts([Some(Blocks), None, Some(Blocks), None]),
    reason: "A tensor on another GPU comes here too, and compiled code for the CPU cannot read its memory.",
    remedy: "Copy the inputs to the CPU for this call, and the results back.",
    example: python(
        "import ops\nif x.is_cuda:\n    ops.sort_cuda(x)\nelse:\n    ops.sort_cpu(x)",
        "import ops\nif x.is_cuda:\n    ops.sort_cuda(x)\nelse:\n    ops.sort_cpu(x.cpu())",
    ),
};

/// The two arms call twins from one extension, as `ops.sort_cuda` and `ops.sort_cpu` or `ops.sort` are.
pub fn branch(reader: &mut Reader, branch: &StmtIf) {
    let [other] = &branch.elif_else_clauses[..] else { return };
    let test = reader.text(&*branch.test);
    if other.test.is_some() || !test.ends_with(".is_cuda") {
        return;
    }
    let (on_cuda, elsewhere) =
        if test.starts_with("not ") { (&other.body, &branch.body) } else { (&branch.body, &other.body) };
    let is_twin = |plain: &Expr, cuda: &Expr| {
        let (plain_name, cuda_name) = (reader.text(plain), reader.text(cuda));
        let is_compiled = reader.value(root(plain)) == Value::Compiled;
        cuda_name.contains("cuda")
            && (is_compiled
                || reader.names.qualified(plain).is_some_and(|it| {
                    plain.is_attribute_expr() || mentions(&it, &["wrapper", "_ext", "cpp"])
                }))
            && (plain_name == cuda_name.replace("cuda", "cpu")
                || is_compiled && plain_name == cuda_name.replace("_cuda", ""))
    };
    let kernel = callees(elsewhere).find(|plain| callees(on_cuda).any(|cuda| is_twin(plain, cuda)));
    if let Some(kernel) = kernel.filter(|_| !elsewhere.iter().any(|it| reader.text(it).contains(".cpu()"))) {
        reader.report(Hit::new(&CPU_KERNEL, kernel));
    }
}

fn callees(body: &[Stmt]) -> impl Iterator<Item = &Expr> {
    body.iter().filter_map(value_of).filter_map(Expr::as_call_expr).map(|call| &*call.func)
}
