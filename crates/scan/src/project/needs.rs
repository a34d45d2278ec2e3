//! Spreads the need for CUDA, and the chance of a failing import, from each block to those that run it.

use super::File;
use super::graph::{Adjacency, Edge, Graph, Node};
use crate::hit::{Hit, Tie, When};
use crate::python::outline::{Block, Gate};

/// For each block, whether running it cannot avoid something that requires CUDA.
#[derive(Default, Clone)]
pub struct Needs {
    /// With the model in evaluation mode, or in either.
    pub to_run: Vec<bool>,
    pub to_train: Vec<bool>,
}

impl Graph {
    pub(super) fn spread_needs(&self, files: &[File], incoming: &Adjacency) -> Needs {
        Needs {
            to_run: self.spread_need(files, incoming, false),
            to_train: self.spread_need(files, incoming, true),
        }
    }

    fn tied_nodes(&self, files: &[File], is_tied: impl Fn(&Hit) -> bool) -> Vec<Node> {
        let of_file = |(index, file): (usize, &File)| -> Vec<Node> {
            file.hits.iter().filter(|hit| is_tied(hit)).map(|hit| self.node(index, hit.block)).collect()
        };
        files.iter().enumerate().flat_map(of_file).collect()
    }

    pub(super) fn block(&self, files: &[File], node: Node) -> Block {
        files[self.file_of(node)].outline.blocks.get(self.block_of(node)).copied().unwrap_or_default()
    }

    /// A block needs CUDA if something it always runs does. A choice needs it only if every arm does.
    ///
    /// A project whose extension builds anywhere, if only to raise errors, never learns that the kernel is missing.
    /// Plain code in another arm is then no fallback, unless a switch or a test of the device leads to it.
    fn spread_need(&self, files: &[File], incoming: &Adjacency, is_training: bool) -> Vec<bool> {
        let mut needs = vec![false; self.len()];
        for only_raises in [true, false] {
            let mut waiting = self.tied_nodes(files, |hit| {
                hit.tie == Tie::Required && (hit.when == When::OnlyRaises) == only_raises
            });
            while let Some(node) = waiting.pop() {
                if !std::mem::replace(&mut needs[node], true) {
                    let users =
                        incoming.at(node).iter().filter(|edge| edge.gate == Gate::Always).map(Edge::from);
                    waiting.extend(users.filter(|&user| {
                        !self.block(files, user).is_choice
                            || only_raises && self.block(files, node).follows_state
                            || is_training && self.block(files, node).is_for_training
                            || self.edges_from(user).iter().all(|arm| needs[arm.to()])
                    }));
                }
            }
        }
        needs
    }

    pub(super) fn spread_failure(&self, files: &[File], incoming: &Adjacency) -> Vec<bool> {
        let mut may_fail = vec![false; self.len()];
        let mut waiting = self.tied_nodes(files, |hit| hit.tie >= Tie::Missing);
        while let Some(node) = waiting.pop() {
            if !std::mem::replace(&mut may_fail[node], true) {
                let users =
                    incoming.at(node).iter().filter(|edge| edge.gate <= Gate::Optional && !edge.is_presumed);
                waiting.extend(users.map(Edge::from));
            }
        }
        may_fail
    }
}
