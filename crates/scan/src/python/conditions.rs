//! Reads the conditions of one file as formulas over settings. Few files need this, so they are parsed again for it.

use ruff_python_ast::visitor::{Visitor, walk_expr, walk_stmt};
use ruff_python_ast::{BoolOp, CmpOp, Expr, ExprCall, PySourceType, Stmt, StmtFunctionDef, UnaryOp};
use ruff_python_parser::parse_unchecked_source;
use ruff_text_size::{Ranged, TextSize};
use rustc_hash::FxHashMap;

use super::syntax::{elements, last_name, method, string};
use crate::formula::{Formula, Scalar};

/// A variable that is built from itself again and again would grow without bound.
const LARGEST_FORMULA: usize = 60;

/// What leads into each arm, by where its test starts. An `else` goes by the first test, and `true`.
pub type Conditions = FxHashMap<(TextSize, bool), Formula>;

pub fn read(code: &str) -> Conditions {
    let parsed = parse_unchecked_source(code, PySourceType::Python);
    let mut walker =
        Walker { code, variables: FxHashMap::default(), found: Conditions::default(), is_certain: true };
    walker.visit_body(parsed.suite());
    walker.found
}

/// Whether `test` holds, given the values of some variables and of no setting.
pub fn outcome<'a>(code: &'a str, test: &Expr, known: Vec<(&'a str, Scalar)>) -> Option<bool> {
    let variables = known.into_iter().map(|(name, value)| (name, Formula::Fixed(value))).collect();
    let walker = Walker { code, variables, found: Conditions::default(), is_certain: true };
    walker.formula(test).value(&|_| Some(&Scalar::Unknown)).is_on()
}

struct Walker<'a> {
    code: &'a str,
    /// By their source text.
    variables: FxHashMap<&'a str, Formula>,
    found: Conditions,
    /// The statement runs whenever its function does.
    is_certain: bool,
}

impl<'a> Walker<'a> {
    fn formula(&self, expr: &Expr) -> Formula {
        if let Some(known) = self.variables.get(&self.code[expr.range()]) {
            return known.clone();
        }
        match expr {
            Expr::UnaryOp(negated) if negated.op == UnaryOp::Not => self.formula(&negated.operand).not(),
            Expr::BoolOp(chain) => {
                let parts = chain.values.iter().map(|part| self.formula(part));
                match chain.op {
                    BoolOp::And => Formula::All(parts.collect()),
                    BoolOp::Or => Formula::All(parts.map(Formula::not).collect()).not(),
                }
            }
            Expr::Compare(test) => match (&*test.ops, &*test.comparators) {
                ([op], [right]) => self.comparison(&test.left, *op, right),
                _ => Formula::UNKNOWN,
            },
            Expr::Attribute(_) | Expr::Subscript(_) => {
                last_name(expr).map_or(Formula::UNKNOWN, Formula::setting)
            }
            Expr::Call(call) => look_up(call).unwrap_or(Formula::UNKNOWN),
            _ => Formula::Fixed(Scalar::of(expr)),
        }
    }

    fn comparison(&self, left: &Expr, op: CmpOp, right: &Expr) -> Formula {
        let compare = |op, right| Formula::Compare(Box::new([self.formula(left), self.formula(right)]), op);
        match (op, elements(right)) {
            (CmpOp::In | CmpOp::NotIn, Some(listed)) => {
                let is_absent = Formula::All(listed.iter().map(|it| compare(CmpOp::NotEq, it)).collect());
                if op == CmpOp::In { is_absent.not() } else { is_absent }
            }
            _ => compare(op, right),
        }
    }

    fn assign(&mut self, target: &Expr, value: Formula) {
        if let Some(targets) = elements(target) {
            return targets.iter().for_each(|target| self.assign(target, Formula::UNKNOWN));
        }
        let is_replaced = self.is_certain
            || !self.variables.contains_key(&self.code[target.range()]) && target.is_name_expr();
        let value =
            if is_replaced { value } else { Formula::Either(Box::new([self.formula(target), value])) };
        let value = if value.size() <= LARGEST_FORMULA { value } else { Formula::UNKNOWN };
        self.variables.insert(&self.code[target.range()], value);
    }

    fn ladder<'e>(&mut self, first: &'e Expr, others: impl Iterator<Item = &'e Expr>) {
        let mut failed = Vec::new();
        for test in std::iter::once(first).chain(others).take(LARGEST_FORMULA) {
            let own = self.formula(test);
            self.found.insert(
                (test.start(), false),
                Formula::All([&failed[..], std::slice::from_ref(&own)].concat()),
            );
            failed.push(own.not());
        }
        if failed.len() < LARGEST_FORMULA {
            self.found.insert((first.start(), true), Formula::All(failed));
        }
    }

    /// A parameter is taken to get the setting of its own name.
    fn function(&mut self, function: &'a StmtFunctionDef) {
        self.variables.retain(|name, _| name.starts_with("self."));
        for parameter in function.parameters.iter() {
            self.variables.insert(parameter.name().as_str(), Formula::setting(parameter.name()));
        }
        self.is_certain = true;
        self.visit_body(&function.body);
        self.variables.retain(|name, _| name.starts_with("self."));
    }
}

/// `settings.get("key", default)` and `getattr(settings, "key", default)`.
fn look_up(call: &ExprCall) -> Option<Formula> {
    let arguments = match (method(call), last_name(&call.func)) {
        (Some((_, "get" | "getenv")), _) => &call.arguments.args[..],
        (None, Some("getattr")) => call.arguments.args.get(1..)?,
        _ => return None,
    };
    let default = arguments.get(1).map_or(Scalar::Unknown, Scalar::of);
    Some(Formula::Setting(string(arguments.first()?)?.to_lowercase(), default))
}

impl<'a> Visitor<'a> for Walker<'a> {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        let was_certain = self.is_certain;
        match statement {
            Stmt::FunctionDef(function) => self.function(function),
            Stmt::ClassDef(class) => {
                self.variables.clear();
                self.visit_body(&class.body);
            }
            Stmt::Assign(assign) => {
                self.visit_expr(&assign.value);
                let value = self.formula(&assign.value);
                assign.targets.iter().for_each(|target| self.assign(target, value.clone()));
            }
            Stmt::AugAssign(change) => self.assign(&change.target, Formula::UNKNOWN),
            _ => {
                match statement {
                    Stmt::If(branch) => {
                        self.ladder(
                            &branch.test,
                            branch.elif_else_clauses.iter().filter_map(|it| it.test.as_ref()),
                        );
                    }
                    Stmt::For(repeat) => self.assign(&repeat.target, Formula::UNKNOWN),
                    _ => {}
                }
                self.is_certain = false;
                walk_stmt(self, statement);
            }
        }
        self.is_certain = was_certain;
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        if let Expr::If(choice) = expr {
            self.ladder(&choice.test, std::iter::empty());
        }
        walk_expr(self, expr);
    }
}
