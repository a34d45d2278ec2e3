//! CUDA's environment variables.

use portproof_model::scan::FindingKind::DeviceCall;
use portproof_model::scan::Impact::{Blocks, Note};
use ruff_python_ast::Expr;

use super::{Impacts, Rule, python};
use crate::files::Source;
use crate::hit::{Hit, Tie, When};
use crate::python::Reader;
use crate::python::facts::Word;
use crate::python::syntax::words;

pub const VARIABLE: Rule = Rule {
    code: "cuda-variable",
    title: "Environment variable for CUDA",
    kind: DeviceCall,
    impacts: Impacts::everywhere(Note),
    reason: "Other backends ignore it. On a machine with fewer GPUs, CUDA_VISIBLE_DEVICES can hide the only one.",
    remedy: "Set it when launching, not in the project.",
    example: python("os.environ[\"CUDA_VISIBLE_DEVICES\"] = \"3\"", "device = args.device"),
};

fn is_for_cuda(name: &str) -> bool {
    let starts = ["CUDA_", "NCCL_", "CUBLAS_", "CUDNN_", "PYTORCH_CUDA_", "TORCH_CUDA_", "NVIDIA_"];
    starts.iter().any(|start| name.starts_with(start))
        && !name.contains(|c: char| c.is_lowercase() || c == ' ')
}

pub fn string(reader: &mut Reader, expr: &Expr, text: &str) {
    if !is_for_cuda(text) {
        return;
    }
    let (is_read, is_needed) = match reader.parents[..] {
        [.., Expr::Subscript(item)] if item.ctx.is_load() => {
            (true, reader.names.is(&item.value, "os.environ"))
        }
        // Without a default the result is `None`, which has no methods.
        [.., Expr::Attribute(_), Expr::Call(call)] if reader.names.gets_from_environment(&call.func) => {
            (true, call.arguments.len() == 1)
        }
        [.., Expr::Call(call)] => (
            reader.names.gets_from_environment(&call.func)
                && !reader.statement.is_some_and(|it| it.is_if_stmt()),
            false,
        ),
        _ => (false, false),
    };
    let hit = Hit::new(&VARIABLE, expr);
    if !is_read {
        reader.outline.variables_set.push(Word::of(text));
    }
    reader.report(if is_needed && !reader.current().is_conditional {
        let hit = hit.impact(Blocks).tie(Tie::Missing).when(When::NeverSet(Word::of(text)));
        hit.reason("This line fails unless the variable is set, as on a cluster it may be.")
            .remedy("Give it a default, as in `os.environ.get(name, \"0\")`.")
    } else {
        hit
    });
}

pub fn set_by_script(source: &Source) -> Vec<Word> {
    let before_signs =
        source.text.split('=').rev().skip(1).filter_map(|it| it.rsplit([' ', '\t', '\n', '\r']).next());
    let mut names: Vec<&str> =
        before_signs.filter_map(|it| words(it).last()).filter(|it| is_for_cuda(it)).collect();
    names.sort_unstable();
    names.dedup();
    names.into_iter().map(Word::of).collect()
}
