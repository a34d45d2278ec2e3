//! Settles the hits that count only in a run which also comes to some fact, mostly in another file.

use portproof_model::scan::Impact;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::Node;
use super::reach::{Reach, State};
use super::{File, Project};
use crate::hit::{Hit, When};
use crate::python::facts::Fact;
use crate::rules::settings::GPU_OPTION;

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
                    // It may be a parameter's default.
                    (When::Beside(Fact::SoleSwitch(..)), Some(_)) => {
                        hit.when = When::DefaultIsTaken(hit.range.start())
                    }
                    (When::NoteUnless(_), None) => hit.impact = Impact::Note,
                    (When::Beside(_), None) => return false,
                    _ => {}
                }
                true
            });
            // The note that a switch gets in any case says nothing more.
            let blocking = file.hits.iter().filter(|it| it.is(&GPU_OPTION) && it.impact == Impact::Blocks);
            let ends: Vec<_> = blocking.map(|it| it.range.end()).collect();
            file.hits.retain(|it| {
                !(it.impact == Impact::Note && it.is(&GPU_OPTION) && ends.contains(&it.range.end()))
            });
        }
    }

    /// All methods of a class in use count as run, even one that is called only under `if args.distributed`.
    fn is_surely_called(&self, file: &File, hit: &Hit) -> bool {
        let method = file.outline.definition_around(hit.range.start()).filter(|it| it.class.is_some());
        method
            .is_none_or(|method| self.files.iter().any(|it| it.outline.methods_called.contains(&method.name)))
    }

    /// A wrapper that any CUDA device gets, and not only several, is missed once the model has left the CPU.
    fn is_missed(&self, wrapper: Node, reach: &Reach) -> bool {
        let guards = &self.files[self.graph.file_of(wrapper)].outline.guards;
        guards.iter().any(|(block, _)| *block as usize == self.graph.block_of(wrapper))
            && (0..self.files.len())
                .any(|it| self.files[it].outline.traits.picks_device && self.is_reached(it, reach))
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
                    && (wanted != Fact::AsksGroup || self.is_surely_called(file, hit))
                {
                    waiting.push(((index, number), self.graph.node(index, hit.block), wanted));
                }
            }
        }
        let met_in = |start: usize| {
            let reach = self.reach_of(start);
            let present: Vec<_> = facts
                .iter()
                .filter(|&&(node, fact)| match reach.of(node) {
                    State::Guarded if fact == Fact::DataParallel => self.is_missed(node, &reach),
                    State::Guarded => fact == Fact::DefaultTensorType,
                    state => state == State::Runs,
                })
                .collect();
            let may_load = self.device_settings_of(start, &reach);
            let open = waiting.iter().filter(|((file, number), node, wanted)| {
                (reach.of(*node) != State::Unreached || may_load(*file, &self.files[*file].hits[*number]))
                    && present.iter().all(|(_, fact)| !wanted.is_undone_by(*fact))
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
