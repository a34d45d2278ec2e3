//! Walks statements, and binds the names that imports and assignments give.

use ruff_python_ast::helpers::any_over_expr;
use ruff_python_ast::visitor::{Visitor, walk_stmt};
use ruff_python_ast::{Expr, Identifier, Stmt, StmtFor, StmtImport, StmtImportFrom};
use ruff_text_size::{Ranged, TextRange};

use super::Reader;
use super::batches::Field;
use super::facts::Word;
use super::lookups::is_partial;
use super::names::{Meaning, is_common};
use super::outline::{Block, BlockId, Gate, TOP, Usage};
use super::syntax::{boolean, elements, integer, last_name, mentions, pairs, root, string};
use super::truth::Truth;
use super::value::Value;
use crate::rules::fallbacks::holds_device;
use crate::{patch, rules, tables};

impl<'a> Reader<'a> {
    pub(super) fn read_statement(&mut self, statement: &'a Stmt, rest: &'a [Stmt]) {
        self.statement = Some(statement);
        if self.runs_on_import() {
            self.outline.traits.does_work |= self.does_work(statement);
        }
        match statement {
            Stmt::Expr(text) if text.value.is_string_literal_expr() => {}
            Stmt::IpyEscapeCommand(command) => self.escapes.push((command.start(), self.block)),
            Stmt::Import(import) => self.import(import),
            Stmt::ImportFrom(import) => self.import_from(import),
            Stmt::Assign(assign) => self.assignment(&assign.targets, &assign.value),
            Stmt::AnnAssign(assign) => {
                rules::device_names::annotation(self, &assign.annotation);
                if let Some(value) = &assign.value {
                    self.assignment(std::slice::from_ref(&assign.target), value);
                }
            }
            Stmt::FunctionDef(function) => self.function_definition(statement, function),
            Stmt::ClassDef(class) => self.class_definition(class),
            Stmt::If(branch) => self.if_statement(statement, branch, rest),
            Stmt::With(attempt) if let Some(gate) = self.suppressing_gate(attempt) => {
                self.suppressing_statement(attempt, gate);
            }
            Stmt::Try(attempt) => self.try_statement(attempt, rest),
            Stmt::Global(global) => {
                self.names.declared_global.extend(global.names.iter().map(Identifier::as_str))
            }
            Stmt::Match(choice) => self.match_statement(choice),
            Stmt::Assert(assert) => {
                rules::device::demand(self, &assert.test, self.truth(&assert.test));
                rules::dependencies::asserted(self, &assert.test);
                rules::versions::asserted(self, &assert.test);
                self.require_import(&assert.test, true);
                self.visit_expr(&assert.test);
            }
            Stmt::For(repeat) => {
                self.loop_head(&repeat.target, &repeat.iter);
                self.loop_body(repeat);
                self.visit_body(&repeat.orelse);
            }
            Stmt::Return(result) if self.is_making_sample() => {
                let parts = result.value.as_deref().map(|sample| self.wide_parts(sample));
                rules::batches::sample(self, parts.unwrap_or_default());
                walk_stmt(self, statement);
            }
            Stmt::AugAssign(change)
                if let Expr::Name(list) = &*change.target
                    && change.value.is_list_expr() =>
            {
                rules::setup_scripts::requirement_list(self, &list.id, &change.value);
                walk_stmt(self, statement);
            }
            // A getter's result is used by its callers.
            Stmt::Return(_) if self.result_given_by(statement).is_some() => {}
            Stmt::Expr(work) => {
                self.visit_expr(&work.value);
                if work.value.as_call_expr().is_some_and(|it| last_name(&it.func) == Some("importorskip")) {
                    self.block = self.behind(Gate::IfInstalled);
                }
                let passed = work.value.as_call_expr().into_iter().flat_map(|call| &call.arguments.args);
                passed.for_each(|it| self.forget_batch(it));
            }
            _ => walk_stmt(self, statement),
        }
    }

    pub(super) fn loop_head(&mut self, target: &'a Expr, source: &'a Expr) {
        self.visit_expr(source);
        self.visit_expr(target);
        self.bind_loop_variable(target, source);
    }

    /// A loop over the GPUs has nothing to go through.
    fn loop_body(&mut self, repeat: &'a StmtFor) {
        let count = rules::counts::gone_through(self, &repeat.iter);
        let is_empty = count.is_some_and(|it| self.truth(it) == Truth::No);
        if let Some(count) = count.filter(|_| self.text(repeat).contains("Process(")) {
            rules::counts::workers(self, count);
        }
        if let Some(count) = count.filter(|_| is_empty) {
            rules::counts::empty_loop(self, repeat, count);
        }
        let only_describes = || !mentions(self.text(repeat), &["process(", ".cuda(", ".to(", "append("]);
        let block = self.behind(if is_empty && only_describes() { Gate::Skipped } else { Gate::Always });
        if let Some(count) = count.filter(|_| block != self.block) {
            // A count that is kept in a switch grows when the patch widens the test that sets it.
            self.note_guard(block, self.opening(count, true).filter(|it| !it.asks()));
        }
        self.within(block, |reader| reader.visit_body(&repeat.body));
    }

    /// At the top of the module, and under no condition.
    pub(super) fn runs_on_import(&self) -> bool {
        self.block == TOP && self.names.is_top_level()
    }

    fn does_work(&self, statement: &Stmt) -> bool {
        let call = match statement {
            Stmt::For(_) | Stmt::While(_) | Stmt::With(_) => return true,
            Stmt::Expr(expr) => expr.value.as_call_expr(),
            Stmt::Assign(assign) => assign.value.as_call_expr().filter(|call| {
                matches!(last_name(&call.func), Some("parse_args" | "cuda" | "to" | "load" | "DataLoader"))
            }),
            _ => None,
        };
        call.is_some_and(|call| {
            let name = self.text(&*call.func);
            !["sys.path", "warnings.", "logging.", "matplotlib.", "register"]
                .iter()
                .any(|idle| name.contains(idle))
        })
    }

    pub(super) fn bind(&mut self, name: &'a str, meaning: Meaning) {
        let block = (self.block, self.current());
        self.note_hidden(name);
        if !self.constants.is_empty()
            && self.names.is_top_level()
            && self.names.get(name).is_some()
            && self.constants.remove(name).is_some()
        {
            self.outline.changed_constants.push(Word::of(name));
        }
        self.names.bind(name, meaning, block);
    }

    pub(super) fn note_hidden(&mut self, name: &'a str) {
        self.hidden_built_ins.extend(rules::renames::is_built_in(name).then_some(name));
    }

    pub(super) fn imported(&mut self, path: &str, range: TextRange) {
        self.outline.traits.uses_torch |= rules::is_torch_or_built_on_it(path);
        if path.ends_with(patch::HELPER) && self.names.is_top_level() {
            self.outline.traits.imports_helper_at.get_or_insert(range.start());
        }
        rules::import(self, path, range);
        self.refer(path, Usage::Import, range);
    }

    fn import(&mut self, import: &'a StmtImport) {
        for alias in &import.names {
            let path = alias.name.as_str();
            self.imported(path, alias.range());
            let first = path.split('.').next().unwrap_or(path);
            let (name, meaning) = alias.asname.as_ref().map_or((first, first), |name| (name.as_str(), path));
            self.bind(name, Meaning::Import(meaning.into()));
        }
    }

    fn import_from(&mut self, import: &'a StmtImportFrom) {
        let module = ".".repeat(import.level as usize) + import.module.as_deref().unwrap_or_default();
        for alias in &import.names {
            if alias.name.as_str() == "*" {
                self.imported(&module, import.range());
                if crate::tables::package_of_module(&module).is_some_and(|it| it.imports_anywhere) {
                    // Its uses cannot be told from other names.
                    self.refer(&module, Usage::Use, import.range());
                }
                if self.current().is_gated && self.is_missing_module(&module) {
                    self.starred_kernel = Some(module.clone());
                }
                if module.starts_with("torch.cuda") {
                    tables::members(&module)
                        .for_each(|(name, whole)| self.bind(name, Meaning::Import(whole.into())));
                }
                self.constants.clear();
                self.outline.star_imports.push(module.clone());
            } else {
                let path =
                    format!("{module}{}{}", if import.module.is_some() { "." } else { "" }, alias.name);
                self.imported(&path, import.range());
                self.bind(alias.asname.as_ref().unwrap_or(&alias.name), Meaning::Import(path.into()));
            }
        }
    }

    fn assignment(&mut self, targets: &'a [Expr], value: &'a Expr) {
        if matches!(targets, [Expr::Name(name)] if name.id == "__all__") {
            self.note_listed_exports(value);
        }
        if let ([Expr::Name(name)], Some(meaning)) = (targets, self.alias(value)) {
            if self.names.optional.contains(self.text(root(value))) {
                self.names.optional.insert(&name.id);
            }
            return self.bind(&name.id, meaning);
        }
        if let [Expr::Name(name)] = targets
            && let Some(block) = self.collection(value)
        {
            return self.bind(&name.id, Meaning::Definition(block));
        }
        if let [Expr::Name(name)] = targets
            && let Some(block) = self.taken_from_getter(value)
        {
            self.names.optional.insert(&name.id);
            return self.bind(&name.id, Meaning::Definition(block));
        }
        targets.iter().for_each(|target| self.note_other_value(target, value));
        self.visit_expr(value);
        if self.optional_import(targets, value).is_some() {
            return;
        }
        if let [target @ Expr::Name(name)] = targets
            && let Some(path) = self.passed_on(target, value).and_then(|it| self.names.qualified(it))
        {
            self.names.optional.insert(&name.id);
            return self.bind(&name.id, Meaning::Import(path.into()));
        }
        if let ([Expr::Name(name)], Some(module)) = (targets, self.module_imported_by(value)) {
            return self.bind(&name.id, Meaning::Import(module.into()));
        }
        if let [Expr::Name(name)] = targets
            && let Some(lookup) = self.table(value, "")
        {
            return self.bind(&name.id, Meaning::Definition(lookup));
        }
        for target in targets {
            rules::assignment(self, target, value);
            self.note_constant(target, value);
            self.note_optional_member(target);
            self.note_filed(target, value);
            self.note_method_alias(target, value);
            self.note_node_default(target, value);
            self.note_sign_of_import(target, value);
            let assigned = self.assigned(target, value);
            self.note_answer(target, value, assigned);
            if self.is_making_sample() {
                self.note_sample(target, value);
            }
            match target {
                Expr::Name(name) => self.bind(&name.id, Meaning::Value(assigned)),
                Expr::Attribute(_) => match assigned {
                    // The target does not come here, so the option keeps what the user gave it.
                    Value::Test(Truth::No) if self.current().is_gated => {}
                    Value::Unknown => drop(self.names.attributes.remove(self.text(target))),
                    known => drop(self.names.attributes.insert(self.text(target), known)),
                },
                _ => {
                    let stand_ins = self.stand_ins(target, value);
                    match elements(target).filter(|_| !stand_ins.is_empty()) {
                        Some(all) => {
                            let others: Vec<_> =
                                all.iter().filter(|it| !stand_ins.contains(&self.text(*it))).collect();
                            others.into_iter().for_each(|it| self.visit_expr(it))
                        }
                        None => self.visit_expr(target),
                    }
                    stand_ins
                        .into_iter()
                        .for_each(|name| self.bind(name, Meaning::Value(Value::Placeholder)));
                    pairs(target, value).for_each(|(target, value)| self.bind_answer(target, value));
                    if assigned == Value::Batch(Field::Whole) {
                        self.bind_batch(target, Field::Whole);
                    } else if assigned == Value::Array64 {
                        let rows = elements(target).into_iter().flatten().filter_map(Expr::as_name_expr);
                        rows.for_each(|row| self.bind(&row.id, Meaning::Value(assigned)));
                    }
                    let parts = elements(target).unwrap_or(std::slice::from_ref(target));
                    for item in parts.iter().filter_map(Expr::as_subscript_expr) {
                        self.replace_part(&item.value, Field::at(&item.slice), value);
                    }
                }
            }
        }
    }

    /// One part of `found, seed = torch.cuda.is_available(), 1`.
    fn bind_answer(&mut self, target: &'a Expr, value: &'a Expr) {
        if let (Expr::Name(name), Value::CudaProbe) = (target, self.value(value)) {
            self.note_answer(target, value, Value::CudaProbe);
            self.bind(&name.id, Meaning::Value(Value::CudaProbe));
        }
    }

    /// A list of classes or functions at the top of a module, such as `OPS = [scan, fused_scan]`, runs none of them.
    /// Nor does a lambda or `partial` run the optional kernel in it. They count in the block that this returns, for the
    /// code that uses the name.
    fn collection(&mut self, value: &'a Expr) -> Option<BlockId> {
        fn members(value: &Expr) -> Vec<&Expr> {
            elements(value).map_or_else(|| vec![value], |all| all.iter().flat_map(members).collect())
        }
        let is_kept = |members: &[&Expr]| members.iter().all(|it| it.is_name_expr() || it.is_literal_expr());
        let puts_off = match value {
            _ if !self.runs_on_import() => false,
            Expr::Lambda(_) => any_over_expr(value, |it: &Expr| self.is_optional_kernel(it)),
            Expr::Call(call) if is_partial(value) => {
                let given: Vec<&Expr> = call.arguments.iter_source_order().map(|it| it.value()).collect();
                is_kept(&given) && given.iter().any(|it| self.is_optional_kernel(it))
            }
            _ if elements(value).is_some() => {
                let members = members(value);
                is_kept(&members) && members.iter().any(|it| it.is_name_expr() && self.leads_on(it))
            }
            _ => false,
        };
        if !puts_off {
            return None;
        }
        let block = self.new_block(Block::default());
        self.link(block, Gate::Optional);
        self.within(block, |reader| reader.visit_expr(value));
        Some(block)
    }

    /// The `a.b` of `import_module("a.b")`.
    fn module_imported_by(&self, value: &'a Expr) -> Option<&'a str> {
        let call = value.as_call_expr().filter(|call| last_name(&call.func) == Some("import_module"))?;
        let [name] = &*call.arguments.args else { return None };
        string(name)
            .filter(|name| !name.starts_with('.') && self.names.is(&call.func, "importlib.import_module"))
    }

    /// `apply = Kernel.apply` and `amp = torch.cuda.amp` give a second name and run nothing.
    fn alias(&self, value: &Expr) -> Option<Meaning> {
        let is_top = self.runs_on_import();
        match (self.names.qualified(value), &self.names.get(&root(value).as_name_expr()?.id)?.meaning) {
            (Some(path), _) if is_common(&path) => {
                let last = path.rsplit('.').next()?;
                matches!(last, "torch" | "cuda" | "amp" | "backends" | "cudnn" | "distributed" | "nn")
                    .then(|| Meaning::Import(path.as_str().into()))
            }
            // Made only where an optional import worked, it gives way to any fallback.
            (Some(path), _) if is_top || self.names.is_top_level() && self.current().is_gated => {
                Some(Meaning::Import(path.into()))
            }
            (None, definition @ Meaning::Definition(_)) if is_top => Some(definition.clone()),
            _ => None,
        }
    }

    fn assigned(&self, target: &Expr, value: &Expr) -> Value {
        let is_switch = || last_name(target).is_some_and(|name| self.truth_by_name(name) == Truth::No);
        match self.value(value) {
            _ if self.stands_in_for_import(target, value) => Value::Placeholder,
            // `USE_CUDA = True` is no guard, whatever its name says.
            _ if boolean(value) == Some(true) && !self.current().is_conditional && is_switch() => {
                Value::Test(Truth::Yes)
            }
            _ if integer(value) == Some(0)
                && !self.current().is_conditional
                && last_name(target).is_some_and(|it| it.ends_with("workers")) =>
            {
                Value::Test(Truth::No)
            }
            _ if integer(value) >= Some(0) && last_name(target).is_some_and(holds_device) => Value::Index,
            Value::Unknown if self.is_test(value) => match self.truth(value) {
                Truth::Unknown => Value::Unknown,
                truth => Value::Test(truth),
            },
            value => value,
        }
    }

    pub(super) fn is_test(&self, value: &Expr) -> bool {
        match value {
            Expr::Compare(_) | Expr::BoolOp(_) | Expr::UnaryOp(_) => true,
            Expr::Attribute(attribute) => attribute.attr.as_str() == "is_cuda",
            Expr::Call(call) => last_name(&call.func)
                .is_some_and(|name| name.starts_with("is_") || matches!(name, "device_count" | "find_spec")),
            _ => false,
        }
    }
}
