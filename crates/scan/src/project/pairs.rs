//! Settles the hits that count only in a run which also comes to some fact, mostly in another file.

use portproof_model::scan::Impact;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Project;
use super::graph::Node;
use super::reach::State;
use crate::hit::When;
use crate::python::facts::Fact;

/// A file, and one of its hits.
type HitId = (usize, usize);

impl Project {
    pub(super) fn settle_pairs(&mut self) {
        let met = self.met_hits();
        let paths: FxHashMap<usize, String> =
            met.values().map(|&it| (it, self.files[it].path.clone())).collect();
        for (index, file) in self.files.iter_mut().enumerate() {
            let mut numbers = 0..;
            file.hits.retain_mut(|hit| {
                let source = numbers.next().and_then(|number| met.get(&(index, number)));
                match (hit.when, source) {
                    (
                        When::Beside(Fact::WideSample(_)) | When::NoteUnless(Fact::WideSample(_)),
                        Some(source),
                    ) => {
                        hit.detail =
                            Some(format!("The data set in {} hands this out as float64.", paths[source]));
                    }
                    (When::NoteUnless(_), None) => hit.impact = Impact::Note,
                    (When::Beside(_), None) => return false,
                    _ => {}
                }
                true
            });
        }
    }

    /// Each with the first file that holds its fact.
    fn met_hits(&self) -> FxHashMap<HitId, usize> {
        let own_files = || self.files.iter().enumerate().filter(|(_, file)| !file.is_test());
        let facts: Vec<(Node, Fact)> = own_files()
            .flat_map(|(index, file)| file.outline.facts.iter().map(move |&(block, it)| (index, block, it)))
            .map(|(index, block, fact)| (self.graph.node(index, block), fact))
            .collect();
        let kinds: FxHashSet<Fact> = facts.iter().map(|(_, fact)| *fact).collect();
        let mut waiting = Vec::new();
        for (index, file) in own_files() {
            for (number, hit) in file.hits.iter().enumerate() {
                if let When::Beside(wanted) | When::NoteUnless(wanted) = hit.when
                    && kinds.iter().any(|fact| fact.meets(wanted))
                {
                    waiting.push(((index, number), self.graph.node(index, hit.block), wanted));
                }
            }
        }
        // A wrapper that only CUDA gets is missed once the model has left the CPU.
        let is_patched = own_files().any(|(_, file)| file.outline.traits.picks_device);
        let met_in = |start: usize| {
            let reach = self.reach_of(start);
            let present: Vec<_> = facts
                .iter()
                .filter(|&&(node, fact)| match reach.of(node) {
                    State::Guarded => {
                        fact == Fact::DefaultTensorType || fact == Fact::DataParallel && is_patched
                    }
                    state => state == State::Runs,
                })
                .collect();
            let open = waiting.iter().filter(|(_, node, wanted)| {
                reach.of(*node) != State::Unreached
                    && present.iter().all(|(_, fact)| Some(*fact) != wanted.undone_by())
            });
            let source = |wanted| present.iter().find(|(_, fact)| fact.meets(wanted)).map(|(node, _)| *node);
            open.filter_map(|&(id, _, wanted)| Some((id, self.graph.file_of(source(wanted)?))))
                .collect::<Vec<_>>()
        };
        let starts = if waiting.is_empty() { Vec::new() } else { self.entry_files() };
        let met: Vec<(HitId, usize)> = starts.into_par_iter().flat_map_iter(met_in).collect();
        met.into_iter().rev().collect()
    }
}
