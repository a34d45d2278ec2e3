//! Walks functions and classes, each of which becomes a block.

use ruff_python_ast::helpers::any_over_body;
use ruff_python_ast::visitor::Visitor;
use ruff_python_ast::{Decorator, Expr, Identifier, Stmt, StmtClassDef, StmtFunctionDef};
use ruff_text_size::{Ranged, TextRange};

use super::Reader;
use super::branches::value_of;
use super::facts::Word;
use super::names::Meaning;
use super::optional::does_nothing;
use super::outline::{Block, BlockId, Definition, Gate, MAIN};
use super::reader::Deferred;
use super::registries::key_in;
use super::syntax::{after_each, last_name, mentions, root, string};
use super::truth::Truth;
use super::value::Value;
use crate::rules;

impl<'a> Reader<'a> {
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
        let arguments = calls.flat_map(|call| {
            let named = call
                .arguments
                .keywords
                .iter()
                .filter(|it| it.arg.as_ref().is_some_and(|key| mentions(key, &["name", "key"])));
            call.arguments.args.iter().chain(named.map(|it| &it.value))
        });
        // A registry may file `model.Net` under `Net`.
        let aliases =
            arguments.filter_map(string).filter_map(|it| it.rsplit('.').next()).map(str::to_owned).collect();
        self.outline
            .registered
            .extend(decorators.iter().filter_map(|it| Some((key_in(&it.expression)?, block))));
        self.outline.definitions.push(Definition {
            name: name.to_string(),
            block,
            at: name.start(),
            end: self.statement.map_or(name.end(), Ranged::end),
            class,
            is_registered,
            aliases,
        });
        block
    }

    /// `forward = mix` in the body of a class makes a method that calls the other.
    pub(super) fn note_method_alias(&mut self, target: &'a Expr, value: &Expr) {
        let Some(class) = self.class.filter(|it| *it == self.block && self.class_depth == 1) else { return };
        if let Some((name, &method)) = target.as_name_expr().zip(self.methods.get(&(class, self.text(value))))
        {
            let alias = self.define(&Identifier::new(name.id.clone(), name.range), &[]);
            self.methods.insert((class, &name.id), alias);
            self.within(alias, |reader| reader.link(method, Gate::Always));
        }
    }

    pub(super) fn function_definition(&mut self, statement: &'a Stmt, function: &'a StmtFunctionDef) {
        if self.function.is_some() {
            return self.nested_function(statement, function);
        }
        let class = self.class.filter(|_| &function.name == "__init__");
        let class = class.and_then(|class| self.outline.definitions.iter().rfind(|it| it.block == class));
        let made = class.map(|class| class.name.as_str());
        self.signatures.push((Word::of(made.unwrap_or(&function.name)), function));
        rules::batches::definition(self, function);
        rules::kernels::decorators(self, function);
        let block = self.define(&function.name, &function.decorator_list);
        if self.is_scripted(function) {
            self.outline.scripted.push(block);
        }
        // Sacred starts the function that it marks so.
        if function.decorator_list.iter().any(|it| last_name(&it.expression) == Some("automain")) {
            self.outline.traits.has_main = true;
            self.within(MAIN, |reader| reader.link(block, Gate::Always));
        }
        if rules::kernels::compiles_at_once(self, function) {
            self.link(block, Gate::Always);
        }
        self.note_result(block, function);
        self.note_parameters(function);
        self.note_configuration(function);

        if self.class.is_none() && matches!(function.body[..], [Stmt::Raise(_)]) && self.runs_on_import() {
            self.raisers.insert(&function.name);
        }
        match self.class {
            Some(class) => {
                self.methods.insert((class, function.name.as_str()), block);
                self.abstract_methods.extend(is_abstract(function).then_some(block));
                if function.decorator_list.iter().any(|it| last_name(&it.expression) == Some("property")) {
                    self.properties
                        .insert((class, function.name.as_str()), self.returned_truth(&function.body));
                }
            }
            None if self.is_stub(function) || self.only_mimics_kernel(function) => {
                self.bind(&function.name, Meaning::Value(Value::Placeholder))
            }
            None => {
                self.bind(&function.name, Meaning::Definition(block));
                match self.returned_truth(&function.body) {
                    _ if self.note_getter(block, function) => {}
                    Truth::Unknown => drop(self.predicates.remove(function.name.as_str())),
                    truth => drop(self.predicates.insert(function.name.as_str(), truth)),
                }
            }
        }
        self.deferred.push(Deferred { statement, function, block, class: self.class });
    }

    /// It counts as a part of the function around it, unless it names a kernel that may be missing.
    fn nested_function(&mut self, statement: &'a Stmt, function: &'a StmtFunctionDef) {
        let is_named_above = || {
            let start = self.function.map(Ranged::start).unwrap_or_default();
            after_each(self.text(TextRange::new(start, statement.start())), &function.name).next().is_some()
        };
        let is_apart = !self.names.optional.is_empty()
            && self.class_depth == 0
            && function.decorator_list.is_empty()
            && any_over_body(&function.body, |it: &Expr| self.is_optional_kernel(it))
            && !is_named_above();
        if !is_apart {
            self.bind(&function.name, Meaning::Value(Value::LocalFunction));
            return self.function_body(statement, function);
        }
        let block = self.new_block(Block { is_gated: self.current().is_gated, ..Block::default() });
        self.link(block, Gate::IfInstalled);
        self.bind(&function.name, Meaning::Definition(block));
        self.within(block, |reader| reader.function_body(statement, function));
    }

    /// It does nothing, where the function of that name in another arm returns what a kernel computes.
    fn only_mimics_kernel(&self, function: &StmtFunctionDef) -> bool {
        let calls_kernel = |statement: &Stmt| {
            let call =
                value_of(statement).and_then(Expr::as_call_expr).filter(|_| statement.is_return_stmt());
            call.map(|call| root(&call.func)).is_some_and(|module| {
                self.value(module) == Value::Compiled || self.text(module).ends_with("_cuda")
            })
        };
        function.body.iter().all(does_nothing)
            && self.deferred.iter().any(|other| {
                other.function.name.id == function.name.id && other.function.body.iter().any(calls_kernel)
            })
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
        rules::switches::parameters(self, function);
        let annotations = function.parameters.iter().filter_map(|parameter| parameter.annotation());
        annotations.for_each(|annotation| rules::device_names::annotation(self, annotation));
        let outer = self.function.replace(function);
        self.samples.clear();
        self.replaced_parts.clear();
        let declared_outside = std::mem::take(&mut self.names.declared_global);
        self.enter_function(function);
        self.bind_batch_parameter(function);
        if self.is_making_sample() {
            rules::batches::wrapper(self, function);
        }
        let block = self.behind(if self.is_skipped_test(function) { Gate::Skipped } else { Gate::Always });
        self.within(block, |reader| reader.visit_body(&function.body));
        self.names.leave();
        (self.function, self.names.declared_global) = (outer, declared_outside);
    }

    /// Opens its scope, in which nothing is known of the parameters.
    pub(super) fn enter_function(&mut self, function: &'a StmtFunctionDef) {
        self.names.enter();
        function.parameters.iter().for_each(|it| self.set_local(it.name(), Value::Unknown));
    }

    pub(super) fn set_local(&mut self, name: &'a str, value: Value) {
        self.note_hidden(name);
        self.names.bind(name, Meaning::Value(value), (self.block, Block::default()));
    }

    fn is_skipped_test(&self, function: &StmtFunctionDef) -> bool {
        self.class.is_some_and(|class| self.skipped_classes.contains(&class))
            || self.is_skipped(&function.name, &function.decorator_list)
    }

    fn is_skipped(&self, name: &str, decorators: &[Decorator]) -> bool {
        let requires_gpu = |it: &Decorator| {
            last_name(&it.expression)
                .is_some_and(|it| it.starts_with("require") && mentions(it, &["gpu", "cuda"]))
        };
        let has_gpu = self.device_name() == "cuda";
        !has_gpu && mentions(name, &["test"]) && decorators.iter().any(requires_gpu)
            || decorators.iter().filter_map(|it| it.expression.as_call_expr()).any(|call| {
                let skips_if = match last_name(&call.func) {
                    Some("skipif" | "skipIf") => Truth::Yes,
                    Some("skipUnless") => Truth::No,
                    _ => return false,
                };
                call.arguments.args.first().is_some_and(|test| match test {
                    Expr::Starred(pair) => {
                        !has_gpu
                            && skips_if == Truth::Yes
                            && mentions(self.text(pair), &["gpu_unavail", "cuda_unavail"])
                    }
                    _ => self.truth(test) == skips_if,
                })
            })
    }

    pub(super) fn class_definition(&mut self, class: &'a StmtClassDef) {
        let read = |reader: &mut Self| {
            class.decorator_list.iter().for_each(|decorator| reader.visit_expr(&decorator.expression));
            class.bases().iter().for_each(|base| reader.visit_expr(base));
            rules::outdated::class(reader, class);
            reader.names.enter();
            reader.class_depth += 1;
            reader.visit_body(&class.body);
            reader.class_depth -= 1;
            reader.names.leave();
        };
        if self.function.is_some() || self.class.is_some() {
            return read(self);
        }
        let block = self.define(&class.name, &class.decorator_list);
        self.skipped_classes.extend(self.is_skipped(&class.name, &class.decorator_list).then_some(block));
        self.note_bases(block, class);
        self.note_fields(class);
        self.class = Some(block);
        self.within(block, read);
        self.class = None;
        let is_stand_in = self.is_stub_class(class);
        self.bind(
            &class.name,
            if is_stand_in { Meaning::Value(Value::Placeholder) } else { Meaning::Definition(block) },
        );
    }
}

fn is_abstract(function: &StmtFunctionDef) -> bool {
    let first = function
        .body
        .iter()
        .find(|it| !it.is_expr_stmt() || !value_of(it).is_some_and(Expr::is_literal_expr));
    first.is_none_or(|it| it.is_raise_stmt() || it.is_pass_stmt())
}
