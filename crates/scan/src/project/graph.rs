//! Every block of every file, and which leads to which.

use std::borrow::Cow;

use ruff_text_size::TextSize;
use rustc_hash::FxHashSet;

use super::File;
use super::chosen::Chosen;
use super::imports::{Imports, WHOLE};
use super::inheritance::Families;
use super::needs::Needs;
use super::reach::Ways;
use super::runs::Run;
use crate::files::ends_in;
use crate::python::outline::{BlockId, Definition, Gate, MAIN, TOP};

pub type Node = usize;

/// Choices inside one another, such as a model, its backbone and a layer of that.
const DEEPEST_CHOICE: usize = 5;

/// The methods that Python, torch or a trainer calls on every run, with no call in the project.
const HOOKS: &[&str] = &[
    "__new__",
    "__init__",
    "__post_init__",
    "__call__",
    "__getitem__",
    "__iter__",
    "forward",
    "backward",
    "training_step",
    "train_step",
];
/// Those that a library calls on the subclasses of its own classes.
#[rustfmt::skip]
const LIBRARY_HOOKS: &[&str] = &[
    "configure_optimizers", "compute_loss", "forward_train", "extract_feat", "populate_modules",
    "get_outputs", "get_loss_dict", "configure", "message", "setup", "configure_model", "validation_step",
];

#[derive(Debug, Clone, Copy)]
pub struct Edge {
    from: u32,
    to: u32,
    pub gate: Gate,
    /// No code was seen to use this definition. It may be dead, or meant for other projects.
    pub is_presumed: bool,
    /// It is taken because of what the project's settings choose.
    pub is_chosen: bool,
    /// Where the reference stands, if it leads into another file.
    pub at: TextSize,
}

impl Edge {
    pub fn certain(from: Node, to: Node) -> Self {
        let (from, to) = (from as u32, to as u32);
        Self { from, to, gate: Gate::Always, is_presumed: false, is_chosen: false, at: TextSize::default() }
    }

    pub fn from(&self) -> Node {
        self.from as Node
    }

    pub fn to(&self) -> Node {
        self.to as Node
    }

    /// Whether it counts in a run of the scripts whose tops pass `is_start`. Only their own unused definitions do.
    pub fn counts_for(&self, is_start: impl Fn(Node) -> bool) -> bool {
        !self.is_presumed || is_start(self.from())
    }

    pub fn placed(self, at: TextSize) -> Self {
        Self { at, ..self }
    }
}

/// Edges grouped by one of their ends.
#[derive(Default, Clone)]
pub struct Adjacency {
    edges: Vec<Edge>,
    starts: Vec<u32>,
}

impl Adjacency {
    fn new(edges: &[Edge], nodes: usize, end: impl Fn(&Edge) -> Node) -> Self {
        let mut starts = vec![0; nodes + 1];
        edges.iter().for_each(|edge| starts[end(edge)] += 1);
        (1..=nodes).for_each(|node| starts[node] += starts[node - 1]);
        // Each group is filled from its end, which leaves its start behind and keeps the edges' order.
        let mut grouped = edges.to_vec();
        for edge in edges.iter().rev() {
            starts[end(edge)] -= 1;
            grouped[starts[end(edge)] as usize] = *edge;
        }
        Self { edges: grouped, starts }
    }

    pub fn at(&self, node: Node) -> &[Edge] {
        &self.edges[self.starts[node] as usize..self.starts[node + 1] as usize]
    }
}

#[derive(Default, Clone)]
pub struct Graph {
    /// Each file's first node, and one more. A file's last node is the module taken whole.
    firsts: Vec<Node>,
    outgoing: Adjacency,
    pub needs: Needs,
    /// Running it may come to a failing import.
    pub may_fail: Vec<bool>,
    /// Some code outside the tests refers to it.
    pub is_used: Vec<bool>,
    pub chosen: Vec<Chosen>,
}

impl Graph {
    pub fn new(files: &[File], imports: &Imports, runs: &[Run]) -> Self {
        let mut graph = Self { firsts: vec![0], ..Self::default() };
        for file in files {
            graph.firsts.push(graph.len() + file.outline.blocks.len() + 1);
        }
        let mut edges = graph.written_edges(files, imports);
        graph.add_implied_edges(files, &mut edges);
        graph.add_handovers(files, imports, runs, &mut edges);
        let families = Families::new(files, imports, &graph);
        families.add_calls(files, &graph, &mut edges);
        families.add_open_calls(files, &graph, &mut edges);
        graph.connect(files, edges);
        if let Some(edges) = families.with_overrides(files, &graph) {
            graph.connect(files, edges);
        }
        graph
    }

    /// With certain edges to what `choose` finds to be chosen.
    pub fn with_choices(&self, files: &[File], choose: impl Fn(&Self) -> Vec<Chosen>) -> Cow<'_, Self> {
        let mut graph = Cow::Borrowed(self);
        // What was chosen may hold a further choice.
        for _ in 0..DEEPEST_CHOICE {
            let mut chosen = choose(&graph);
            chosen.retain(|new| graph.chosen.iter().all(|old| (old.from, old.to) != (new.from, new.to)));
            if chosen.is_empty() {
                break;
            }
            let graph = graph.to_mut();
            let mut edges = std::mem::take(&mut graph.outgoing.edges);
            let added = chosen.iter().flat_map(|chosen| graph.edges_to(chosen, files));
            edges.extend(added.map(|edge| Edge { is_chosen: true, ..edge }));
            graph.chosen.extend(chosen);
            graph.connect(files, edges);
        }
        graph
    }

    fn connect(&mut self, files: &[File], edges: Vec<Edge>) {
        let nodes = self.len();
        let incoming;
        (incoming, self.outgoing) = rayon::join(
            || Adjacency::new(&edges, nodes, Edge::to),
            || Adjacency::new(&edges, nodes, Edge::from),
        );
        self.needs = self.spread_needs(files, &incoming);
        self.may_fail = self.spread_failure(files, &incoming);
    }

    /// What is fetched by name is run by each call that can load it, and by the scripts that run the project's models.
    fn edges_to(&self, chosen: &Chosen, files: &[File]) -> Vec<Edge> {
        let to = (self.file_of(chosen.to), self.block_of(chosen.to) as BlockId);
        let path = &files[to.0].path;
        if let Some(from) = chosen.from {
            return vec![self.edge((self.file_of(from), self.block_of(from) as BlockId), to, Gate::Always)];
        }
        let mut edges = Vec::new();
        for (index, file) in files.iter().enumerate() {
            let loaders = file.outline.loaders.iter().filter(|loader| {
                loader.loads_all.is_none()
                    && path.contains(&loader.within)
                    && loader.last_word.as_ref().is_none_or(|word| ends_in(files[to.0].module(), word))
            });
            edges.extend(loaders.map(|it| self.edge((index, it.block), to, Gate::Always).placed(it.at)));
            if file.runs_models_in(path) {
                edges.push(self.edge((index, MAIN), to, Gate::Always));
            }
        }
        edges
    }

    pub fn len(&self) -> usize {
        self.firsts[self.firsts.len() - 1]
    }

    pub fn node(&self, file: usize, block: BlockId) -> Node {
        if block == WHOLE { self.firsts[file + 1] - 1 } else { self.firsts[file] + block as Node }
    }

    pub fn file_of(&self, node: Node) -> usize {
        self.firsts.partition_point(|&first| first <= node) - 1
    }

    pub fn block_of(&self, node: Node) -> usize {
        node - self.firsts[self.file_of(node)]
    }

    pub fn edges(&self) -> &[Edge] {
        &self.outgoing.edges
    }

    /// Whether every run of one block comes to the other.
    pub fn always_leads(&self, files: &[File], from: Node, to: Node) -> bool {
        let is_certain = |edge: &Edge| edge.gate == Gate::Always && !self.block(files, edge.from()).is_choice;
        Ways::search_until(self, &[from], is_certain, |node| node == to).order(to).is_some()
    }

    pub fn edges_from(&self, node: Node) -> &[Edge] {
        self.outgoing.at(node)
    }

    /// Whether some run on the target can take it.
    pub fn is_open(&self, edge: &Edge) -> bool {
        match edge.gate {
            Gate::Always | Gate::Optional => true,
            Gate::IfInstalled => !self.may_fail[edge.to()],
            Gate::Skipped => false,
        }
    }

    pub(super) fn edge(
        &self,
        (from_file, from): (usize, BlockId),
        (to_file, to): (usize, BlockId),
        gate: Gate,
    ) -> Edge {
        Edge { gate, ..Edge::certain(self.node(from_file, from), self.node(to_file, to)) }
    }

    fn written_edges(&mut self, files: &[File], imports: &Imports) -> Vec<Edge> {
        let mut edges = Vec::new();
        let mut is_used = vec![false; self.len()];
        for (index, file) in files.iter().enumerate() {
            let start = edges.len();
            edges.extend(
                file.outline
                    .links
                    .iter()
                    .map(|link| self.edge((index, link.from), (index, link.to), link.gate)),
            );
            edges.extend(imports.crossings[index].iter().map(|crossing| Edge {
                at: crossing.at,
                ..self.edge((index, crossing.from), (crossing.file, crossing.to), crossing.gate)
            }));
            if !file.is_test() {
                let whole = self.node(index, WHOLE);
                let uses = edges[start..].iter().filter(|edge| edge.from != edge.to && edge.from() != whole);
                uses.for_each(|edge| is_used[edge.to()] = true);
            }
        }
        self.is_used = is_used;
        edges
    }

    /// From classes to their methods, and from modules to definitions that are found by name.
    fn add_implied_edges(&self, files: &[File], edges: &mut Vec<Edge>) {
        let outside_tests = files.iter().filter(|file| !file.is_test());
        let called: FxHashSet<&str> =
            outside_tests.flat_map(|file| &file.outline.methods_called).map(String::as_str).collect();
        for (index, file) in files.iter().enumerate() {
            let edge = |from, to, gate| self.edge((index, from), (index, to), gate);
            if file.outline.traits.looks_up_names {
                edges.push(edge(TOP, WHOLE, Gate::Optional));
            }
            for Definition { name, block, class, is_registered, .. } in &file.outline.definitions {
                let is_used = self.is_used[self.node(index, *block)];
                let is_plain = |class| file.outline.lineage.plain.binary_search(&class).is_ok();
                let is_hook = HOOKS.contains(&name.as_str())
                    || LIBRARY_HOOKS.contains(&name.as_str()) && !class.is_some_and(is_plain);
                match class {
                    Some(class) if is_hook || called.contains(name.as_str()) => {
                        edges.push(edge(*class, *block, Gate::Always))
                    }
                    Some(_) if is_used => {}
                    Some(class) => edges.push(edge(*class, *block, Gate::Optional)),
                    None if *is_registered => edges.push(edge(TOP, *block, Gate::Optional)),
                    None if !is_used => {
                        edges.push(Edge { is_presumed: true, ..edge(TOP, *block, Gate::Optional) })
                    }
                    None => {}
                }
                if class.is_none() && !name.starts_with('_') {
                    edges.push(edge(WHOLE, *block, Gate::Optional));
                }
            }
        }
    }
}
