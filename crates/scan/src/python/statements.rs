//! Walks the statements that bind names: imports, assignments and definitions.

use ruff_python_ast::helpers::is_docstring_stmt;
use ruff_python_ast::visitor::{Visitor, walk_stmt};
use ruff_python_ast::{
    Decorator, Expr, Identifier, Stmt, StmtClassDef, StmtFunctionDef, StmtImport, StmtImportFrom,
};
use ruff_text_size::{Ranged, TextRange, TextSize};

use super::Reader;
use super::batches::Field;
use super::facts::Word;
use super::names::{Meaning, is_common};
use super::outline::{Block, BlockId, Definition, Gate, MAIN, TOP, Usage};
use super::reader::{Deferred, root};
use super::syntax::{boolean, elements, keyword, last_name, mentions, string};
use super::truth::Truth;
use super::value::Value;
use crate::{patch, rules};

impl<'a> Reader<'a> {
    pub(super) fn read_statement(&mut self, statement: &'a Stmt, rest: &'a [Stmt]) {
        self.statement = Some(statement);
        if self.runs_on_import() {
            self.outline.traits.does_work |= self.does_work(statement);
        }
        match statement {
            Stmt::Expr(text) if text.value.is_string_literal_expr() => {}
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
            Stmt::With(attempt) if self.suppresses_cuda_errors(attempt) => {
                let block = self.behind(Gate::Skipped);
                self.within(block, |reader| reader.visit_body(&attempt.body));
            }
            Stmt::Try(attempt) => self.try_statement(attempt),
            Stmt::Global(global) => {
                self.names.declared_global.extend(global.names.iter().map(Identifier::as_str))
            }
            Stmt::Match(choice) => self.match_statement(choice),
            Stmt::Assert(assert) => {
                rules::device::demand(self, &assert.test, self.truth(&assert.test));
                self.visit_expr(&assert.test);
            }
            Stmt::For(repeat) => {
                self.loop_head(&repeat.target, &repeat.iter);
                self.visit_body(&repeat.body);
                self.visit_body(&repeat.orelse);
            }
            Stmt::Return(result) if self.is_making_sample() => {
                let parts = result.value.as_deref().map(|sample| self.wide_parts(sample));
                rules::batches::sample(self, parts.unwrap_or_default());
                walk_stmt(self, statement);
            }
            Stmt::Expr(work) => {
                self.visit_expr(&work.value);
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

    /// At the top of the module, and under no condition.
    fn runs_on_import(&self) -> bool {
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
        self.names.bind(name, meaning, block);
    }

    fn imported(&mut self, path: &str, range: TextRange) {
        self.outline.traits.uses_torch |= rules::is_torch_or_built_on_it(path);
        self.outline.traits.imports_helper |= path.ends_with(patch::HELPER) && self.names.is_top_level();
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
            return self.bind(&name.id, meaning);
        }
        if let [Expr::Name(name)] = targets
            && let Some(block) = self.collection(value)
        {
            return self.bind(&name.id, Meaning::Definition(block));
        }
        self.visit_expr(value);
        if let ([Expr::Name(name)], Some(module)) = (targets, self.module_imported_by(value)) {
            return self.bind(&name.id, Meaning::Import(module.into()));
        }
        if let ([Expr::Name(name)], Expr::Dict(table)) = (targets, value)
            && let Some(lookup) = self.table(table, "")
        {
            return self.bind(&name.id, Meaning::Definition(lookup));
        }
        for target in targets {
            rules::assignment(self, target, value);
            let assigned = self.assigned(target, value);
            self.note_answer(target, value, assigned);
            if self.is_making_sample() {
                self.note_sample(target, value);
            }
            match target {
                Expr::Name(name) => self.bind(&name.id, Meaning::Value(assigned)),
                Expr::Attribute(_) => match assigned {
                    Value::Unknown => drop(self.names.attributes.remove(self.text(target))),
                    known => drop(self.names.attributes.insert(self.text(target), known)),
                },
                _ => {
                    self.visit_expr(target);
                    if assigned == Value::Batch(Field::Whole) {
                        self.bind_batch(target, Field::Whole);
                    }
                    let item = target.as_subscript_expr();
                    item.into_iter().for_each(|item| self.replace_part(&item.value, Field::at(&item.slice)));
                }
            }
        }
    }

    /// A list of classes or functions at the top of a module, such as `OPS = [scan, fused_scan]`, runs none of them.
    /// They count in the block that this returns, for the code that uses the list.
    fn collection(&mut self, value: &'a Expr) -> Option<BlockId> {
        fn members(value: &Expr) -> Vec<&Expr> {
            elements(value).map_or_else(|| vec![value], |all| all.iter().flat_map(members).collect())
        }
        if !self.runs_on_import() || elements(value).is_none() {
            return None;
        }
        let members = members(value);
        if !members.iter().all(|it| it.is_name_expr() || it.is_literal_expr())
            || !members.iter().any(|it| it.is_name_expr() && self.leads_on(it))
        {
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
            (Some(path), _) if is_top => Some(Meaning::Import(path.into())),
            (None, definition @ Meaning::Definition(_)) if is_top => Some(definition.clone()),
            _ => None,
        }
    }

    fn assigned(&self, target: &Expr, value: &Expr) -> Value {
        let is_switch = || last_name(target).is_some_and(|name| self.truth_by_name(name) == Truth::No);
        match self.value(value) {
            // `USE_CUDA = True` is no guard, whatever its name says.
            _ if boolean(value) == Some(true) && !self.current().is_conditional && is_switch() => {
                Value::Test(Truth::Yes)
            }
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

    fn define(&mut self, name: &Identifier, decorators: &[Decorator]) -> BlockId {
        let block = self.new_block(Block::default());
        self.locate(block, name);
        if self.current().is_gated {
            // What is defined only where CUDA is found shares that guard.
            self.link(block, Gate::Optional);
        }
        let registers =
            |decorator| mentions(self.text(decorator), &["regist", "command", "route", "configurable"]);
        let (is_registered, class) = (decorators.iter().any(registers), self.class);
        let calls =
            decorators.iter().filter(|it| registers(it)).filter_map(|it| it.expression.as_call_expr());
        let arguments = calls.flat_map(|call| call.arguments.args.iter().chain(keyword(call, "name")));
        // A registry may file `model.Net` under `Net`.
        let aliases =
            arguments.filter_map(string).filter_map(|it| it.rsplit('.').next()).map(str::to_owned).collect();
        self.outline.definitions.push(Definition {
            name: name.to_string(),
            block,
            at: name.start(),
            class,
            is_registered,
            aliases,
        });
        block
    }

    fn function_definition(&mut self, statement: &'a Stmt, function: &'a StmtFunctionDef) {
        if self.function.is_some() {
            self.bind(&function.name, Meaning::Value(Value::Unknown));
            return self.function_body(statement, function);
        }
        let class = self.class.filter(|_| &function.name == "__init__");
        let class = class.and_then(|class| self.outline.definitions.iter().rfind(|it| it.block == class));
        let made = class.map(|class| class.name.as_str());
        self.signatures.push((Word::of(made.unwrap_or(&function.name)), function));
        rules::batches::definition(self, function);
        let block = self.define(&function.name, &function.decorator_list);
        // Sacred starts the function that it marks so.
        if function.decorator_list.iter().any(|it| last_name(&it.expression) == Some("automain")) {
            self.outline.traits.has_main = true;
            self.within(MAIN, |reader| reader.link(block, Gate::Always));
        }
        if rules::kernels::compiles_at_once(self, function) {
            self.link(block, Gate::Always);
        }
        let only_raises = matches!(function.body.as_slice(), [Stmt::Raise(_)]);
        match self.class {
            Some(class) => {
                self.methods.insert((class, function.name.as_str()), block);
                if function.decorator_list.iter().any(|it| last_name(&it.expression) == Some("property")) {
                    self.properties
                        .insert((class, function.name.as_str()), self.returned_truth(&function.body));
                }
            }
            None if only_raises => self.bind(&function.name, Meaning::Value(Value::Placeholder)),
            None => {
                self.bind(&function.name, Meaning::Definition(block));
                match self.returned_truth(&function.body) {
                    Truth::Unknown => drop(self.predicates.remove(function.name.as_str())),
                    truth => drop(self.predicates.insert(function.name.as_str(), truth)),
                }
            }
        }
        self.deferred.push(Deferred { statement, function, block, class: self.class });
    }

    pub(super) fn function_body(&mut self, statement: &'a Stmt, function: &'a StmtFunctionDef) {
        self.statement = Some(statement);
        if rules::kernels::definition(self, function) {
            return;
        }
        function.decorator_list.iter().for_each(|decorator| self.visit_expr(&decorator.expression));
        let defaults =
            function.parameters.iter_non_variadic_params().filter_map(|with| with.default.as_deref());
        defaults.for_each(|default| self.visit_expr(default));
        let annotations = function.parameters.iter().filter_map(|parameter| parameter.annotation());
        annotations.for_each(|annotation| rules::device_names::annotation(self, annotation));
        let outer = self.function.replace(function);
        self.samples.clear();
        self.replaced_parts.clear();
        let declared_outside = std::mem::take(&mut self.names.declared_global);
        self.names.enter();
        for parameter in function.parameters.iter() {
            self.names.bind(parameter.name(), Meaning::Value(Value::Unknown), (self.block, Block::default()));
        }
        self.bind_batch_parameter(function);
        self.visit_body(&function.body);
        self.names.leave();
        (self.function, self.names.declared_global) = (outer, declared_outside);
    }

    fn class_definition(&mut self, class: &'a StmtClassDef) {
        let read = |reader: &mut Self| {
            class.decorator_list.iter().for_each(|decorator| reader.visit_expr(&decorator.expression));
            class.bases().iter().for_each(|base| reader.visit_expr(base));
            reader.names.enter();
            reader.visit_body(&class.body);
            reader.names.leave();
        };
        if self.function.is_some() || self.class.is_some() {
            return read(self);
        }
        let block = self.define(&class.name, &class.decorator_list);
        self.class = Some(block);
        self.within(block, read);
        self.class = None;
        self.bind(&class.name, Meaning::Definition(block));
    }

    /// Line starts: before the first statement that may be preceded, and after each torch import.
    pub(super) fn find_import_sites(&mut self, module: &[Stmt]) {
        let is_future = |statement: &Stmt| {
            statement
                .as_import_from_stmt()
                .is_some_and(|import| import.module.as_deref() == Some("__future__"))
        };
        let mut follows_torch = false;
        for (index, statement) in module.iter().enumerate() {
            let must_lead = index == 0 && is_docstring_stmt(statement)
                || is_future(statement)
                || self.text(statement).starts_with("%%");
            let previous = index.checked_sub(1).map(|index| module[index].end());
            if !must_lead && (follows_torch || self.outline.import_sites.is_empty()) {
                let after_torch = previous.filter(|_| follows_torch).and_then(|end| self.next_line(end));
                let site = after_torch.filter(|&site| site <= statement.start()).unwrap_or(statement.start());
                if site == TextSize::new(0)
                    || self.code().as_bytes()[usize::from(site) - 1].is_ascii_control()
                {
                    self.outline.import_sites.push(site);
                }
            }
            let is_import = statement.is_import_stmt() || statement.is_import_from_stmt();
            follows_torch = is_import && self.text(statement).split([' ', '.', ',']).nth(1) == Some("torch");
        }
    }

    /// Not in notebooks, where the next line may belong to no cell.
    fn next_line(&self, offset: TextSize) -> Option<TextSize> {
        let rest = self.code().get(usize::from(offset)..).filter(|_| !self.is_notebook)?;
        Some(offset + TextSize::new(rest.find('\n')? as u32 + 1))
    }
}
