//! What an expression is for, judged by what surrounds it.

use ruff_python_ast::{Expr, ExprCall, Stmt, StmtAssign};
use ruff_text_size::Ranged;

use super::Reader;
use super::syntax::{last_name, pairs, string};

#[derive(Debug, Clone, Copy)]
pub enum Slot<'a> {
    /// Compared, tested or looked up: it selects nothing.
    Examined,
    /// The function of this call.
    Called(&'a ExprCall),
    /// Passed by position, or by the keyword given.
    Argument(&'a ExprCall, Option<&'a str>),
    /// Assigned to this name or dictionary key, or the default of this parameter.
    Named(&'a str),
    Returned,
    /// One of a list of things.
    Listed,
    Other,
}

impl<'a> Slot<'a> {
    /// The name that the value goes by.
    pub fn label(self) -> Option<&'a str> {
        match self {
            Self::Named(name) | Self::Argument(_, Some(name)) => Some(name),
            _ => None,
        }
    }

    /// The last word of the function that the value is passed to.
    pub fn callee(self) -> Option<&'a str> {
        match self {
            Self::Argument(call, _) => last_name(&call.func),
            _ => None,
        }
    }

    /// It is the default of a command-line option or of an environment variable.
    pub fn is_option_default(self) -> bool {
        self.label() == Some("default")
            || self.callee().is_some_and(|name| {
                name.starts_with("DEFINE_")
                    || matches!(name, "get" | "getenv" | "getattr" | "pop" | "setdefault")
            })
    }

    /// It is put to use, and not just tested, listed or printed.
    pub fn selects(self) -> bool {
        !self.is_prose() && !matches!(self, Self::Examined | Self::Listed)
    }

    /// It is text for people to read.
    pub fn is_prose(self) -> bool {
        #[rustfmt::skip]
        const SPEAKS: &[&str] = &["print", "info", "debug", "warn", "warning", "error", "log", "write", "echo"];
        matches!(
            self.label(),
            Some("help" | "description" | "desc" | "metavar" | "epilog" | "usage" | "reason")
        ) || self.callee().is_some_and(|name| SPEAKS.contains(&name) || name.ends_with("Error"))
    }
}

impl<'a> Reader<'a> {
    /// The statement being read, if it assigns just `value`.
    pub fn assignment_of(&self, value: impl Ranged) -> Option<&'a StmtAssign> {
        self.statement?.as_assign_stmt().filter(|it| it.value.range() == value.range())
    }

    /// The slot of the expression being visited, looking through `a if c else b`, `or` and formatting.
    pub fn slot(&self, expr: &Expr) -> Slot<'a> {
        let mut inner = expr.range();
        let mut is_listed = false;
        for &parent in self.parents.iter().rev() {
            match parent {
                Expr::If(choice) if choice.test.range() == inner => return Slot::Examined,
                Expr::If(_) | Expr::BoolOp(_) | Expr::BinOp(_) => {}
                Expr::Attribute(attribute) if attribute.attr.as_str() == "format" => {}
                Expr::Call(call) if call.func.range() == inner && inner != expr.range() => {}
                Expr::List(_) | Expr::Tuple(_) | Expr::Set(_) => is_listed = true,
                Expr::Compare(_) => return Slot::Examined,
                Expr::Subscript(item) if item.slice.range() == inner => return Slot::Examined,
                Expr::Call(call)
                    if matches!(
                        last_name(&call.func),
                        Some("isinstance" | "hasattr" | "callable" | "exists")
                    ) || self.text(&*call.func) == "super" && call.func.range() != inner
                        || matches!(self.text(&*call.func), "all" | "any" | "bool")
                            && !expr.is_call_expr()
                            && call.func.range() != inner =>
                {
                    return Slot::Examined;
                }
                _ if is_listed => return Slot::Listed,
                Expr::Call(call) if call.func.range() == inner => return Slot::Called(call),
                Expr::Call(call) => {
                    let keyword =
                        call.arguments.keywords.iter().find(|keyword| keyword.value.range() == inner);
                    return Slot::Argument(call, keyword.and_then(|keyword| keyword.arg.as_deref()));
                }
                Expr::Dict(dict) => {
                    return match dict.iter().find(|item| item.value.range() == inner) {
                        Some(item) => item.key.as_ref().and_then(string).map_or(Slot::Listed, Slot::Named),
                        None => Slot::Examined,
                    };
                }
                _ => return Slot::Other,
            }
            inner = parent.range();
        }
        match self.statement {
            Some(Stmt::Assign(assign))
                if let Some((target, _)) =
                    pairs(&assign.targets[0], &assign.value).find(|it| it.1.range() == expr.range()) =>
            {
                last_name(target).map_or(Slot::Listed, Slot::Named)
            }
            _ if is_listed => Slot::Listed,
            Some(Stmt::Assign(assign)) => {
                assign.targets.first().and_then(last_name).map_or(Slot::Other, Slot::Named)
            }
            Some(Stmt::AnnAssign(assign)) => last_name(&assign.target).map_or(Slot::Other, Slot::Named),
            Some(Stmt::Return(_)) => Slot::Returned,
            Some(Stmt::If(_) | Stmt::While(_) | Stmt::Assert(_) | Stmt::Match(_)) => Slot::Examined,
            Some(Stmt::FunctionDef(function)) => {
                let mut parameters = function.parameters.iter_non_variadic_params();
                let owner = parameters.find(|parameter| parameter.range().contains_range(inner));
                owner.map_or(Slot::Other, |parameter| Slot::Named(parameter.parameter.name.as_str()))
            }
            _ => Slot::Other,
        }
    }
}
