//! Which blocks run on the target, starting from given ones.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::Project;
use super::graph::{Edge, Graph, Node};
use crate::files::Format;
use crate::python::outline::{Gate, MAIN, TOP};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Unreached,
    Runs,
    /// Every way to it passes a test for CUDA or an import that is allowed to fail.
    Guarded,
}

pub struct Reach(Vec<State>);

impl Reach {
    pub fn new(graph: &Graph) -> Self {
        Self(vec![State::Unreached; graph.len()])
    }

    pub fn of(&self, node: Node) -> State {
        self.0[node]
    }

    /// Leaves what has a state already as it is. `presume_use` picks the modules whose uncalled
    /// definitions count.
    pub fn extend(&mut self, graph: &Graph, roots: Vec<Node>, presume_use: impl Fn(Node) -> bool) {
        let is_followed = |edge: &Edge| edge.counts_for(&presume_use);
        let behind_guards =
            self.flood(graph, roots, State::Runs, |edge| is_followed(edge).then(|| graph.is_open(edge)));
        self.flood(graph, behind_guards, State::Guarded, |edge| is_followed(edge).then_some(true));
    }

    /// `passes` says whether to cross an edge now, later, or (with `None`) never. Returns the later ones.
    fn flood(
        &mut self,
        graph: &Graph,
        mut waiting: Vec<Node>,
        state: State,
        passes: impl Fn(&Edge) -> Option<bool>,
    ) -> Vec<Node> {
        let mut later = Vec::new();
        while let Some(node) = waiting.pop() {
            if self.0[node] != State::Unreached {
                continue;
            }
            self.0[node] = state;
            for edge in graph.edges_from(node) {
                match passes(edge) {
                    Some(true) => waiting.push(edge.to()),
                    Some(false) => later.push(edge.to()),
                    None => {}
                }
            }
        }
        later
    }
}

/// The shortest ways from some blocks to all that they lead to.
pub struct Ways {
    arrivals: FxHashMap<Node, (usize, Option<Edge>)>,
}

impl Ways {
    pub fn search(graph: &Graph, roots: &[Node], passes: impl Fn(&Edge) -> bool) -> Self {
        Self::search_until(graph, roots, passes, |_| false)
    }

    /// Stops on coming to a block that `is_goal`.
    pub fn search_until(
        graph: &Graph,
        roots: &[Node],
        passes: impl Fn(&Edge) -> bool,
        is_goal: impl Fn(Node) -> bool,
    ) -> Self {
        let mut arrivals: FxHashMap<_, _> = roots.iter().map(|&root| (root, (0, None))).collect();
        let mut waiting: VecDeque<Node> = roots.iter().copied().collect();
        while let Some(node) = waiting.pop_front().filter(|&node| !is_goal(node)) {
            for edge in graph.edges_from(node).iter().filter(|edge| passes(edge)) {
                let order = arrivals.len();
                arrivals.entry(edge.to()).or_insert_with(|| {
                    waiting.push_back(edge.to());
                    (order, Some(*edge))
                });
            }
        }
        Self { arrivals }
    }

    /// Lower for nearer blocks.
    pub fn order(&self, node: Node) -> Option<usize> {
        self.arrivals.get(&node).map(|(order, _)| *order)
    }

    pub fn nodes(&self) -> impl Iterator<Item = Node> {
        self.arrivals.keys().copied()
    }

    /// The last step of each way that ends in a wanted block, nearest first.
    pub fn steps_into(&self, is_wanted: impl Fn(Node) -> bool) -> Vec<Edge> {
        let mut arrivals: Vec<_> = self.arrivals.iter().filter(|(node, _)| is_wanted(**node)).collect();
        arrivals.sort_by_key(|(_, (order, _))| *order);
        arrivals.into_iter().filter_map(|(_, (_, edge))| *edge).collect()
    }

    pub fn to(&self, node: Node) -> Vec<Edge> {
        let arrival = |node: Node| self.arrivals.get(&node).and_then(|(_, edge)| *edge);
        let mut edges: Vec<Edge> =
            std::iter::successors(arrival(node), |edge| arrival(edge.from())).collect();
        edges.reverse();
        edges
    }
}

impl Project {
    /// Tests call kernels directly, so they count only for code that nothing else reaches.
    pub(super) fn overall_reach(&self) -> Reach {
        let python = || (0..self.files.len()).filter(|&file| self.files[file].format.is_python());
        let starts = |file| [self.graph.node(file, TOP), self.graph.node(file, MAIN)];
        let is_start = |&file: &usize| !self.files[file].is_test() && !self.imports.is_imported[file];
        let is_main_script =
            |&file: &usize| self.files[file].outline.traits.has_main && self.is_main_job(file);
        let mut reach = Reach::new(&self.graph);
        reach.extend(
            &self.graph,
            python().filter(|file| is_start(file) || is_main_script(file)).flat_map(starts).collect(),
            |_| true,
        );
        reach.extend(&self.graph, python().flat_map(starts).collect(), |_| true);
        // What only dead code names, as `super(Net, self)` does its own class, still has its guards.
        let definitions =
            |file: usize| self.files[file].outline.outermost().map(move |it| self.graph.node(file, it.block));
        let left =
            python().flat_map(definitions).filter(|&node| reach.of(node) == State::Unreached).collect();
        reach.extend(&self.graph, left, |_| true);
        reach
    }

    /// What scripts without a main guard run, and so run again in each spawned worker.
    pub(super) fn run_on_import(&self) -> Ways {
        let is_unguarded = |&index: &usize| {
            let file = &self.files[index];
            file.format == Format::Python
                && !file.outline.traits.has_main
                && !file.is_settings()
                && self.is_script(index)
        };
        let roots: Vec<Node> =
            (0..self.files.len()).filter(is_unguarded).map(|file| self.graph.node(file, TOP)).collect();
        let is_arm = |node| {
            let blocks = &self.files[self.graph.file_of(node)].outline.blocks;
            blocks.get(self.graph.block_of(node)).is_some_and(|block| block.is_conditional)
        };
        Ways::search(&self.graph, &roots, |edge| {
            // A script that is launched runs its main code in another process.
            self.graph.block_of(edge.to()) != MAIN as usize
                && (edge.gate == Gate::Always || edge.gate == Gate::Optional && is_arm(edge.to()))
        })
    }
}
