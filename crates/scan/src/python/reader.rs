//! The state of a walk through one file, and the outline that it builds.

use portproof_model::Target;
use ruff_python_ast::visitor::Visitor;
use ruff_python_ast::{Comprehension, Expr, Stmt, StmtFunctionDef};
use ruff_text_size::{Ranged, TextRange, TextSize};
use rustc_hash::{FxHashMap, FxHashSet};

use super::batches::{Field, WideParts};
use super::facts::{Fact, Word};
use super::getters::Getters;
use super::guards::Opening;
use super::names::{Meaning, Names, is_common};
use super::outline::{Block, BlockId, Export, Gate, Link, Outline, Reference, TOP, Usage};
use super::truth::Truth;
use super::value::Value;
use crate::formula::Scalar;
use crate::hit::{Edit, Hit};
use crate::patch::helper_function;
use crate::rules::{self, tensor_types::NamedType};

/// Statements and expressions inside one another.
const DEEPEST_NESTING: usize = 500;

/// A function whose body is read after the top level, when every global is known.
pub(super) struct Deferred<'a> {
    pub statement: &'a Stmt,
    pub function: &'a StmtFunctionDef,
    pub block: BlockId,
    pub class: Option<BlockId>,
}

pub struct Reader<'a> {
    code: &'a str,
    pub module: &'a [Stmt],
    pub target: Target,
    pub is_notebook: bool,
    pub names: Names<'a>,
    pub outline: Outline,
    pub hits: Vec<Hit>,
    /// The expressions around the one being visited, outermost first.
    pub parents: Vec<&'a Expr>,
    pub statement: Option<&'a Stmt>,
    /// Those before it in the same body.
    pub earlier: &'a [Stmt],
    pub function: Option<&'a StmtFunctionDef>,
    pub went_too_deep: bool,
    /// The last `if` read that has an arm which the target skips.
    pub latest_device_branch: Option<TextRange>,
    /// The variables that hold a CUDA tensor type.
    pub named_types: Vec<NamedType<'a>>,
    pub(super) block: BlockId,
    pub(super) class: Option<BlockId>,
    /// The bodies of classes around the statement being read.
    pub(super) class_depth: usize,
    pub(super) methods: FxHashMap<(BlockId, &'a str), BlockId>,
    pub(super) abstract_methods: Vec<BlockId>,
    /// The classes of tests that the target skips.
    pub(super) skipped_classes: Vec<BlockId>,
    pub(super) deferred: Vec<Deferred<'a>>,
    /// The names that a lambda returns before the file has defined them, as in `default_factory=lambda: Net`.
    pub(super) named_early: Vec<(BlockId, &'a str)>,
    /// The file's functions whose answer on the target is known.
    pub(super) predicates: FxHashMap<&'a str, Truth>,
    /// Its functions that only raise an error.
    pub(super) raisers: FxHashSet<&'a str>,
    /// The properties of its classes whose answer is known.
    pub(super) properties: FxHashMap<(BlockId, &'a str), Truth>,
    /// The functions that return float64, or what an optional import gave.
    pub(super) results: FxHashMap<BlockId, Value>,
    /// The variables that hold the answer to a test for CUDA, by their source text.
    pub(super) answers: FxHashMap<&'a str, Opening>,
    /// The variables in which the `__getitem__` being read puts a sample together.
    pub(super) samples: FxHashMap<&'a str, WideParts>,
    /// The parts of the latest batch that have been given another value.
    pub(super) replaced_parts: Vec<Field>,
    /// The dictionaries of classes, functions or modules, by the block for a look-up in each.
    pub(super) tables: FxHashMap<BlockId, &'a Expr>,
    /// Those of them whose entries some code replaces.
    pub(super) changed_tables: FxHashSet<BlockId>,
    /// What an assignment such as `TABLE["word"] = scan` stores, by the text of its target, if that is certain.
    pub(super) filed: FxHashMap<&'a str, Option<&'a Expr>>,
    /// The calls of `dict` that make such a dictionary.
    pub(super) called_tables: FxHashSet<TextRange>,
    /// The functions defined so far, each with the name that it is called by.
    pub(super) signatures: Vec<(Word, &'a StmtFunctionDef)>,
    /// The function takes its batches from a loader itself, so no caller can have moved them.
    pub has_loaded_batch: bool,
    /// The file can come to the target's device, and does not just allow for it in a test.
    pub looks_for_target: bool,
    /// The names such as `str` that the file gives a meaning of its own, in any scope.
    pub hidden_built_ins: Vec<&'a str>,
    /// A dictionary of options for a loader asks for workers.
    pub has_worker_options: bool,
    /// The models that DataParallel wraps, by their source text, and whether the target gets to that.
    pub wrapped: Vec<(&'a str, bool)>,
    /// Where each of a notebook's `!` and `%` lines starts, and the block that it stands in.
    pub(super) escapes: Vec<(TextSize, BlockId)>,
    /// For each name that a `try` binds, all that this imports.
    pub(super) attempted: FxHashMap<&'a str, Vec<String>>,
    /// The attributes of each class that only a gated arm fills, with that arm.
    pub(super) optional_members: FxHashMap<(BlockId, &'a str), BlockId>,
    pub(super) getters: Getters<'a>,
    /// The module of kernels whose star import is allowed to fail.
    pub(super) starred_kernel: Option<String>,
    /// The names in capitals that the top of the file gives a literal, once.
    pub(super) constants: FxHashMap<&'a str, Scalar>,
    path_numbers: FxHashMap<String, u32>,
    /// The text defaults of the file's command-line options.
    pub(super) option_defaults: FxHashMap<String, &'a str>,
    depth: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(code: &'a str, target: Target, is_notebook: bool) -> Self {
        Self {
            code,
            module: &[],
            target,
            is_notebook,
            names: Names::default(),
            outline: Outline { blocks: vec![Block::default(); 2], ..Outline::default() },
            hits: Vec::new(),
            parents: Vec::new(),
            statement: None,
            earlier: &[],
            function: None,
            went_too_deep: false,
            latest_device_branch: None,
            named_types: Vec::new(),
            block: TOP,
            class: None,
            class_depth: 0,
            methods: FxHashMap::default(),
            abstract_methods: Vec::new(),
            skipped_classes: Vec::new(),
            deferred: Vec::new(),
            named_early: Vec::new(),
            predicates: FxHashMap::default(),
            raisers: FxHashSet::default(),
            properties: FxHashMap::default(),
            results: FxHashMap::default(),
            answers: FxHashMap::default(),
            samples: FxHashMap::default(),
            replaced_parts: Vec::new(),
            tables: FxHashMap::default(),
            changed_tables: FxHashSet::default(),
            filed: FxHashMap::default(),
            called_tables: FxHashSet::default(),
            signatures: Vec::new(),
            has_loaded_batch: false,
            looks_for_target: false,
            hidden_built_ins: Vec::new(),
            has_worker_options: false,
            wrapped: Vec::new(),
            escapes: Vec::new(),
            attempted: FxHashMap::default(),
            optional_members: FxHashMap::default(),
            getters: Getters::default(),
            starred_kernel: None,
            constants: FxHashMap::default(),
            path_numbers: FxHashMap::default(),
            option_defaults: FxHashMap::default(),
            depth: 0,
        }
    }

    pub(super) fn read(&mut self, module: &'a [Stmt]) {
        self.module = module;
        self.find_import_sites(module);
        self.visit_body(module);
        for (from, name) in std::mem::take(&mut self.named_early) {
            if let Some(&Meaning::Definition(to)) = self.names.get(name).map(|it| &it.meaning) {
                self.within(from, |reader| reader.link(to, Gate::Always));
            }
        }
        for deferred in std::mem::take(&mut self.deferred) {
            (self.block, self.class) = (deferred.block, deferred.class);
            self.function_body(deferred.statement, deferred.function);
        }
        self.block = TOP;
        self.link_results();
    }

    pub(super) fn finish(mut self) -> (Outline, Vec<Hit>) {
        rules::finish(&mut self);
        let export = |meaning: &Meaning| match meaning {
            Meaning::Definition(block) => Export::Definition(*block),
            Meaning::Import(path) if !is_common(path) => Export::Import(path.to_string()),
            Meaning::Value(Value::Compiled) => Export::Compiled,
            _ => Export::Value,
        };
        let globals = self.names.globals.iter();
        self.outline.exports =
            globals.map(|(name, bound)| ((*name).to_owned(), export(&bound.meaning))).collect();
        (self.outline, self.hits)
    }

    pub fn code(&self) -> &'a str {
        self.code
    }

    pub fn text(&self, place: impl Ranged) -> &'a str {
        self.code.get(std::ops::Range::<usize>::from(place.range())).unwrap_or_default()
    }

    /// The function being read, or else the whole file.
    pub fn code_around(&self) -> &'a str {
        self.function.map_or(self.code, |function| self.text(function))
    }

    pub fn report(&mut self, hit: Hit) {
        self.report_in(self.block, hit);
    }

    pub fn report_in(&mut self, block: BlockId, mut hit: Hit) {
        hit.block = block;
        // A nested function has no block of its own.
        if self.function.is_some_and(|function| self.is_scripted(function)) {
            hit.fix = None;
        }
        let drops_comment = |edit: &Edit| self.text(edit.range).contains('#') && !edit.text.contains('#');
        hit.fix = hit.fix.filter(|fix| !fix.edits.iter().any(drops_comment));
        self.hits.extend(hit.on(self.target));
    }

    pub(super) fn is_scripted(&self, function: &StmtFunctionDef) -> bool {
        function.decorator_list.iter().any(|decorator| {
            let name = self.names.qualified(&decorator.expression).unwrap_or_default();
            matches!(name.as_str(), "torch.jit.script" | "torch.jit.script_method" | "torch.jit.export")
                || helper_function(&name) == Some("script")
        })
    }

    pub fn report_if(&mut self, applies: bool, hit: Hit) {
        if applies {
            self.report(hit);
        }
    }

    pub fn note_fact(&mut self, fact: Fact) {
        self.outline.facts.push((self.block, fact));
    }

    /// As opposed to the body of a class, whose variables are read as attributes.
    pub fn is_in_function_or_module(&self) -> bool {
        self.class_depth == 0
    }

    /// Of the function being read.
    pub fn has_parameter(&self, name: &str) -> bool {
        self.function.is_some_and(|function| function.parameters.includes(name))
    }

    /// The file's function that this name stands for.
    pub fn function_named(&self, name: &str) -> Option<&'a StmtFunctionDef> {
        let word = matches!(self.names.get(name)?.meaning, Meaning::Definition(_)).then(|| Word::of(name))?;
        self.signatures.iter().rfind(|(known, _)| *known == word).map(|(_, function)| *function)
    }

    /// Of the class being read.
    pub fn has_method(&self, name: &'a str) -> bool {
        self.class.is_some_and(|class| self.methods.contains_key(&(class, name)))
    }

    pub fn block(&self) -> BlockId {
        self.block
    }

    pub fn current(&self) -> Block {
        self.outline.blocks[self.block as usize]
    }

    pub fn block_mut(&mut self) -> &mut Block {
        &mut self.outline.blocks[self.block as usize]
    }

    pub(super) fn new_block(&mut self, block: Block) -> BlockId {
        self.outline
            .blocks
            .push(Block { at: self.statement.map(Ranged::start).unwrap_or_default(), ..block });
        self.outline.blocks.len() as BlockId - 1
    }

    /// Gives a block that was just made a nearer place than the start of its statement.
    pub(super) fn locate(&mut self, block: BlockId, place: impl Ranged) {
        if block != self.block {
            self.outline.blocks[block as usize].at = place.start();
        }
    }

    pub(super) fn link(&mut self, to: BlockId, gate: Gate) {
        self.outline.links.push(Link { from: self.block, to, gate });
    }

    pub(super) fn within(&mut self, block: BlockId, visit: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.block, block);
        visit(self);
        self.block = outer;
    }

    pub(super) fn deeper(&mut self, visit: impl FnOnce(&mut Self)) {
        if self.depth == DEEPEST_NESTING {
            self.went_too_deep = true;
            return;
        }
        self.depth += 1;
        visit(self);
        self.depth -= 1;
    }

    pub fn refer(&mut self, path: &str, usage: Usage, range: TextRange) {
        if is_common(path) {
            return;
        }
        let path = self.path_numbers.get(path).copied().unwrap_or_else(|| {
            let number = self.outline.paths.len() as u32;
            self.outline.paths.push(path.to_owned());
            self.path_numbers.insert(path.to_owned(), number);
            number
        });
        self.outline.references.push(Reference { block: self.block, path, usage, range });
    }

    pub(super) fn beneath(&mut self, parent: &'a Expr, visit: impl FnOnce(&mut Self)) {
        self.parents.push(parent);
        visit(self);
        self.parents.pop();
    }
}

impl<'a> Visitor<'a> for Reader<'a> {
    fn visit_body(&mut self, body: &'a [Stmt]) {
        self.note_unreachable(body);
        // An early return moves `self.block` to the branch that the remaining statements form.
        self.within(self.block, |reader| {
            for (index, statement) in body.iter().enumerate() {
                reader.earlier = &body[..index];
                reader.deeper(|reader| reader.read_statement(statement, &body[index + 1..]));
            }
        });
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        self.deeper(|reader| reader.expression(expr));
    }

    fn visit_comprehension(&mut self, part: &'a Comprehension) {
        self.loop_head(&part.target, &part.iter);
        part.ifs.iter().for_each(|test| self.visit_expr(test));
    }

    fn visit_annotation(&mut self, _: &'a Expr) {}

    fn visit_pattern(&mut self, _: &'a ruff_python_ast::Pattern) {}
}
