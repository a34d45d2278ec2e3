//! Star imports that bring in a kernel which may be missing, or that stand in for one.

use ruff_python_ast::{Expr, Stmt};
use ruff_text_size::Ranged;

use super::Reader;
use super::attempts::bound_names;
use super::outline::Usage;
use super::slot::Slot;
use super::syntax::root;

/// Those that can be called, less the classes of errors and warnings.
#[rustfmt::skip]
const BUILT_INS: &[&str] = &[
    "abs", "all", "any", "ascii", "bin", "bool", "breakpoint", "bytearray", "bytes", "callable", "chr", "classmethod",
    "compile", "complex", "delattr", "dict", "dir", "divmod", "enumerate", "eval", "exec", "exit", "filter", "float",
    "format", "frozenset", "getattr", "globals", "hasattr", "hash", "help", "hex", "id", "input", "int", "isinstance",
    "issubclass", "iter", "len", "list", "locals", "map", "max", "memoryview", "min", "next", "object", "oct", "open",
    "ord", "pow", "print", "property", "quit", "range", "repr", "reversed", "round", "set", "setattr", "slice", "sorted",
    "staticmethod", "str", "sum", "super", "tuple", "type", "vars", "zip", "__import__", "StopIteration", "SystemExit",
    "KeyboardInterrupt",
];

fn is_built_in(name: &str) -> bool {
    BUILT_INS.contains(&name) || ["Error", "Exception", "Warning"].iter().any(|end| name.ends_with(end))
}

impl<'a> Reader<'a> {
    /// `expr` starts with a name that the file does not define.
    pub(super) fn starred_name(&mut self, expr: &Expr) {
        let name = self.text(root(expr));
        self.refer(&format!("*.{name}"), Usage::Use, expr.range());
        let Some(kernel) = self.starred_kernel.clone() else { return };
        if is_built_in(name) || !matches!(self.slot(expr), Slot::Called(_)) {
            return;
        }
        // What the package exports is not known, so only a name like its own is sure to be one of them.
        let lower = name.to_ascii_lowercase();
        let is_alike = kernel.split(['.', '_']).any(|word| word.len() > 3 && lower.contains(word));
        let usage = match (is_alike, self.outline.star_imports.len() == 1) {
            (true, true) => Usage::Use,
            (false, false) => return,
            _ => Usage::Loose,
        };
        self.refer(&format!("{kernel}.{name}"), usage, expr.range());
    }

    /// A handler with a star import of plain code gives the kernels of `attempt` their meaning from there.
    pub(super) fn yield_to_star(&mut self, attempt: &'a [Stmt], handler: &[Stmt]) {
        let mut imports = handler.iter().filter_map(Stmt::as_import_from_stmt);
        let has_other_source = imports.any(|it| {
            it.names.iter().any(|alias| &alias.name == "*")
                && !it.module.as_deref().is_some_and(|it| self.is_missing_module(it))
        });
        if has_other_source && self.names.is_top_level() {
            self.starred_kernel = None;
            for name in attempt.iter().flat_map(bound_names) {
                if self.is_missing_kernel(name) {
                    self.names.globals.remove(name);
                }
            }
        }
    }
}
