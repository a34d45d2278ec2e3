//! Which methods run for a class: its own, and those of its bases that it does not replace.

use rustc_hash::{FxHashMap, FxHashSet};

use super::File;
use super::graph::{Edge, Graph, Node};
use super::imports::{Imports, WHOLE};
use crate::hit::Tie;
use crate::python::facts::Word;
use crate::python::outline::{Gate, TOP};

/// Of one class. A file that is wrong may even make it its own base.
const MOST_ANCESTORS: usize = 30;

/// What objects from libraries have too, so that a call says nothing about the project's method of that name.
#[rustfmt::skip]
const COMMON_METHODS: &[&str] = &[
    "forward", "backward", "step", "update", "load", "save", "get", "add", "append", "extend", "pop", "items", "keys",
    "values", "to", "cuda", "cpu", "train", "eval", "encode", "decode", "generate", "fit", "predict", "sample", "run",
    "reset", "close", "write", "read", "log", "transform", "render", "view", "reshape", "clone", "copy", "split",
    "sum", "mean", "max", "min", "norm", "apply", "state_dict", "load_state_dict", "zero_grad", "from_pretrained",
    "search", "query", "compute", "build", "init", "test", "evaluate", "process", "normalize", "resize", "crop",
];

#[derive(Default)]
pub struct Families {
    bases: FxHashMap<Node, Vec<Node>>,
    methods: FxHashMap<Node, Vec<(Word, Node)>>,
    delegated: FxHashSet<(Node, Word)>,
}

impl Families {
    pub fn new(files: &[File], imports: &Imports, graph: &Graph) -> Self {
        let mut families = Self::default();
        for (index, file) in files.iter().enumerate() {
            let (node, lineage) = (|block| graph.node(index, block), &file.outline.lineage);
            let own = lineage.own_bases.iter().map(|&(class, base)| (node(class), node(base)));
            let imported = imports.crossings[index].iter().filter(|it| {
                it.gate == Gate::Always
                    && !matches!(it.to, TOP | WHOLE)
                    && lineage.imported_bases.binary_search(&(it.from, it.at)).is_ok()
            });
            for (class, base) in own.chain(imported.map(|it| (node(it.from), graph.node(it.file, it.to)))) {
                families.bases.entry(class).or_default().push(base);
            }
            for (class, method) in file.outline.definitions.iter().filter_map(|it| Some((it.class?, it))) {
                let entry = (Word::of(&method.name), node(method.block));
                families.methods.entry(node(class)).or_default().push(entry);
            }
            families.delegated.extend(lineage.delegated.iter().map(|&(class, name)| (node(class), name)));
        }
        families
    }

    /// Nearest first.
    fn ancestors(&self, class: Node) -> Vec<Node> {
        let mut found = self.bases.get(&class).cloned().unwrap_or_default();
        for next in 0..MOST_ANCESTORS {
            let Some(ancestor) = found.get(next) else { break };
            let further = self.bases.get(ancestor).into_iter().flatten();
            found.extend(further.filter(|it| !found.contains(it)).collect::<Vec<_>>());
        }
        found
    }

    fn methods_of(&self, class: Node) -> &[(Word, Node)] {
        self.methods.get(&class).map_or(&[], Vec::as_slice)
    }

    fn inherited(&self, ancestors: &[Node], name: Word) -> Vec<Node> {
        let methods = ancestors.iter().flat_map(|&it| self.methods_of(it));
        methods.filter(|(it, _)| *it == name).map(|(_, method)| *method).collect()
    }

    /// From each arm that calls an inherited method to that method.
    pub fn add_calls(&self, files: &[File], graph: &Graph, edges: &mut Vec<Edge>) {
        for (index, file) in files.iter().enumerate() {
            for calls in file.outline.lineage.inherited_calls.chunk_by(|a, b| a.0 == b.0) {
                let ancestors = self.ancestors(graph.node(index, calls[0].0));
                for &(_, from, name) in calls {
                    let at = file.outline.blocks[from as usize].at;
                    let method = self.inherited(&ancestors, name).first().copied();
                    edges.extend(method.map(|to| Edge::certain(graph.node(index, from), to).placed(at)));
                }
            }
        }
    }

    /// From each arm that calls a method of another object to that method, if only one class in use has it.
    pub fn add_open_calls(&self, files: &[File], graph: &Graph, edges: &mut Vec<Edge>) {
        let mut owners: FxHashMap<Word, Option<(Node, Node)>> = FxHashMap::default();
        for (&class, methods) in &self.methods {
            for &(name, method) in methods {
                owners.entry(name).and_modify(|it| *it = None).or_insert(Some((class, method)));
            }
        }
        for name in COMMON_METHODS {
            owners.remove(&Word::of(name));
        }
        for (index, file) in files.iter().enumerate() {
            for &(from, name) in &file.outline.lineage.open_calls {
                let owner = owners.get(&name).copied().flatten().filter(|(class, _)| graph.is_used[*class]);
                let at = file.outline.blocks[from as usize].at;
                edges.extend(
                    owner.map(|(_, method)| Edge::certain(graph.node(index, from), method).placed(at)),
                );
            }
        }
    }

    /// The graph's edges, corrected where a method that needs CUDA replaces one or is replaced. Nothing, if none does.
    pub fn with_overrides(&self, files: &[File], graph: &Graph) -> Option<Vec<Edge>> {
        let needs = |node: Node| graph.needs.to_train[node];
        let mut classes: Vec<Node> = self.bases.keys().copied().collect();
        classes.sort_unstable();
        let (mut added, mut loosened) = (Vec::new(), Vec::new());
        for class in classes {
            let own = self.methods_of(class);
            if !needs(class) && !own.iter().any(|(_, method)| needs(*method)) {
                continue;
            }
            let ancestors = self.ancestors(class);
            let mut replaced = Vec::new();
            for &(name, method) in own {
                let earlier = self.inherited(&ancestors, name);
                let is_run = |&it: &Node| graph.always_leads(files, class, it);
                if needs(method) && earlier.iter().any(is_run) {
                    added.push(Edge::certain(class, method));
                }
                if ![class].iter().chain(&ancestors).any(|it| self.delegated.contains(&(*it, name))) {
                    replaced.extend(earlier);
                }
            }
            if replaced.iter().copied().any(needs) {
                added.extend(self.inheritance_without(files, graph, class, &ancestors, &replaced));
                loosened.extend(self.bases[&class].iter().map(|&base| (class, base)));
            }
        }
        let correct = |edge: &Edge| {
            let mut edge = *edge;
            if loosened.contains(&(edge.from(), edge.to())) {
                edge.gate = Gate::Optional;
            }
            edge
        };
        let is_changed = !added.is_empty() || !loosened.is_empty();
        is_changed.then(|| graph.edges().iter().map(correct).chain(added).collect())
    }

    /// Edges straight from `class` to all that its bases run, past the methods that are `replaced`.
    fn inheritance_without(
        &self,
        files: &[File],
        graph: &Graph,
        class: Node,
        ancestors: &[Node],
        replaced: &[Node],
    ) -> Vec<Edge> {
        let is_inherited = |node: Node| {
            ancestors
                .iter()
                .any(|&it| it == node || self.methods_of(it).iter().any(|(_, method)| *method == node))
        };
        let holds_need = |node: Node| {
            let mut hits = files[graph.file_of(node)].hits.iter();
            hits.any(|it| it.tie == Tie::Required && it.block as usize == graph.block_of(node))
        };
        let to_bases = graph.edges_from(class).iter().filter(|it| self.bases[&class].contains(&it.to()));
        let mut waiting: Vec<Edge> = to_bases.copied().collect();
        let (mut seen, mut edges) = (FxHashSet::default(), Vec::new());
        while let Some(step) = waiting.pop() {
            if replaced.contains(&step.to()) || !seen.insert(step.to()) {
                continue;
            }
            if is_inherited(step.to()) && graph.needs.to_train[step.to()] && !holds_need(step.to()) {
                let next = graph.edges_from(step.to()).iter().filter(|it| it.gate == Gate::Always);
                waiting.extend(next.map(|it| Edge::certain(class, it.to()).placed(step.at)));
            } else {
                edges.push(step);
            }
        }
        edges
    }
}
