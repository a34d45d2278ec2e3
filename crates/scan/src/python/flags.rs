//! Conditions on a flag that gets its value elsewhere, such as `if self.deformable:`.

use ruff_python_ast::{CmpOp, Expr, UnaryOp};

use super::syntax::{boolean, last_name};

/// The name of the flag, and whether `test` holds when that is on.
pub fn tested_by(test: &Expr) -> Option<(&str, bool)> {
    match test {
        Expr::UnaryOp(negated) if negated.op == UnaryOp::Not => {
            tested_by(&negated.operand).map(|(name, on)| (name, !on))
        }
        Expr::Compare(test) => {
            let ([op], [right]) = (&*test.ops, &*test.comparators) else { return None };
            let stands_for = boolean(right).or(right.is_none_literal_expr().then_some(false))?;
            Some((last_name(&test.left)?, stands_for == matches!(op, CmpOp::Eq | CmpOp::Is)))
        }
        _ => Some((last_name(test)?, true)),
    }
}
