//! The lines at which a run turns towards code that requires CUDA, where reading cannot tell whether it does.

use portproof_model::scan::Fork;
use ruff_text_size::TextSize;
use rustc_hash::FxHashSet;

use super::Project;
use super::graph::{Edge, Graph};
use super::reach::Ways;
use super::route::Judged;
use crate::hit::Tie;
use crate::python::outline::{Gate, TOP};

const MOST_FORKS: usize = 10;

impl Project {
    /// The last undecided step on each way from `file` to a block that `needs` CUDA.
    pub(super) fn forks_of(&self, file: usize, graph: &Graph, needs: &[bool]) -> Vec<Fork> {
        let own = self.graph.node(file, TOP);
        let ways = Ways::search(graph, &self.roots_of(file), |edge| {
            !needs[edge.from()] && self.graph.is_open(edge) && edge.counts_for(|top| top == own)
        });
        let mut steps = ways.steps_into(|node| needs[node]);
        // Where the import of a module needs CUDA, its parts add nothing.
        steps.retain(|step| {
            let module = self.graph.node(self.graph.file_of(step.to()), TOP);
            step.to() == module || !needs[module]
        });
        // A condition says more than the class or module behind it.
        let is_condition = |step: &Edge| self.graph.block(&self.files, step.to()).is_conditional;
        steps.sort_by_key(|step| !is_condition(step));
        let places = steps.iter().filter_map(|step| {
            let place = self.place_of(step, needs);
            // Retired or vendored code that nothing is seen to choose raises no question.
            (is_condition(step) || !self.is_side_matter(place.0) || self.is_side_matter(file))
                .then_some(place)
        });
        // Every file has its turn before any has a second.
        let mut seen = FxHashSet::default();
        let (first, further): (Vec<_>, Vec<_>) = places.partition(|(file, _)| seen.insert(*file));
        distinct(first.into_iter().chain(further).filter_map(|(file, at)| self.fork(file, at)))
    }

    /// Those of the entry points that stand for the project, its main jobs first.
    pub(super) fn overall_forks(&self, principal: &[&Judged]) -> Vec<Fork> {
        let mut principal = principal.to_vec();
        principal.sort_by_key(|judged| !judged.is_main_job);
        distinct(principal.into_iter().flat_map(|judged| judged.entry.forks.iter().cloned()))
    }

    /// The reference that makes the step, or else the condition or definition that it leads to.
    /// For a module, that is the import which needs CUDA.
    fn place_of(&self, step: &Edge, needs: &[bool]) -> (usize, TextSize) {
        let from = self.graph.file_of(step.from());
        let is_by_name = self.files[from].outline.loaders.iter().any(|loader| loader.at == step.at);
        if step.at.to_u32() > 0 && !is_by_name {
            return (from, step.at);
        }
        let file = self.graph.file_of(step.to());
        if step.to() != self.graph.node(file, TOP) {
            return (file, self.graph.block(&self.files, step.to()).at);
        }
        let hits = self.files[file].hits.iter().filter(|hit| hit.block == TOP && hit.tie == Tie::Required);
        let edges =
            self.graph.edges_from(step.to()).iter().filter(|it| it.gate == Gate::Always && needs[it.to()]);
        (file, hits.map(|hit| hit.range.start()).chain(edges.map(|edge| edge.at)).min().unwrap_or_default())
    }

    fn fork(&self, file: usize, at: TextSize) -> Option<Fork> {
        let source = self.source(file)?;
        Some(Fork {
            path: self.files[file].path.clone(),
            line: source.line(at),
            cell: source.cell(at),
            source: source.snippet(at),
        })
    }
}

fn distinct(forks: impl Iterator<Item = Fork>) -> Vec<Fork> {
    let mut seen = FxHashSet::default();
    forks.filter(|fork| seen.insert((fork.path.clone(), fork.line))).take(MOST_FORKS).collect()
}
