//! Finds, for each script, the moves to the GPU that it skips and the tests for CUDA in front of them.

use portproof_model::scan::Impact;
use rayon::iter::Either;
use rayon::prelude::*;
use ruff_text_size::TextRange;
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{Edge, Node};
use super::reach::Ways;
use super::{Placed, Project};
use crate::hit::{Hit, Tie, When};
use crate::python::guards::Opening;
use crate::rules::fallbacks::{CPU_FALLBACK, SKIPPED_MOVE};
use crate::rules::{api, device, settings, tensor_types, transfers};

/// Functions that only hand their parameter on, between a call and the one that moves it.
const MOST_WRAPPERS: usize = 2;

/// For one script. The numbers are those of placed hits.
#[derive(Default)]
pub struct Survey {
    pub behind: Vec<usize>,
    pub questions: Vec<usize>,
    pub fallbacks: Vec<usize>,
    /// One of the tests is written in a way that the patch cannot widen.
    pub is_stuck: bool,
    pub is_vetoed: bool,
}

struct Index<'a> {
    project: &'a Project,
    placed: &'a [Placed<'a>],
    hits: FxHashMap<Node, Vec<usize>>,
    guards: FxHashMap<Node, &'a Opening>,
    /// For each guard, the hit that shows it if its move lies in a function that others call too.
    stand_ins: FxHashMap<Node, usize>,
    tests: FxHashMap<(usize, TextRange), usize>,
}

pub fn is_move(hit: &Hit) -> bool {
    let rules = [
        &transfers::TRANSFER,
        &transfers::INDEX,
        &device::DEVICE,
        &tensor_types::TENSOR_TYPE,
        &tensor_types::DEFAULT_TYPE,
    ];
    hit.is(&SKIPPED_MOVE)
        || hit.is(&transfers::INDEX) && hit.fix.is_some()
        || hit.impact == Impact::Blocks && rules.iter().any(|rule| hit.is(rule))
}

/// A move that other runs come to is fixed anyway and leaves no hit behind, so it counts by its block's mark.
fn is_skipped_move(placed: &Placed) -> bool {
    is_move(placed.hit) && placed.impact == Impact::Guarded
}

/// A switch that is on needs no fix of its own: it is mended with the moves behind it.
pub fn is_blocker(hit: &Hit) -> bool {
    hit.impact == Impact::Blocks && hit.fix.is_none() && !hit.is(&settings::GPU_OPTION)
}

/// `placed` and `starts` are sorted.
pub fn of(project: &Project, placed: &[Placed], starts: Vec<usize>) -> Vec<Survey> {
    let index = Index::new(project, placed);
    let (mut surveys, finding) = index.survey_each(starts);
    // Such scripts seldom leave anything behind, and a large project has many, so they are taken as one.
    let runs = index.runs_of(&finding, |_| false);
    let (by_tests, by_switches) =
        rayon::join(|| index.survey(&finding, &runs, true), || index.survey_switches(&runs));
    surveys.extend(by_tests.into_iter().chain([by_switches]));
    surveys
}

impl<'a> Index<'a> {
    fn new(project: &'a Project, placed: &'a [Placed<'a>]) -> Self {
        let mut hits: FxHashMap<Node, Vec<usize>> = FxHashMap::default();
        let (mut tests, mut stand_ins) = (FxHashMap::default(), FxHashMap::default());
        for (at, placed) in placed.iter().enumerate() {
            if placed.hit.when == When::LeadsToMove {
                stand_ins.extend(placed.node.map(|node| (node, at)));
                continue;
            }
            placed.node.into_iter().for_each(|node| hits.entry(node).or_default().push(at));
            if placed.hit.is(&api::TEST) && placed.hit.fix.is_some() {
                tests.insert((placed.file, placed.hit.range), at);
            }
        }
        let guards = project.files.iter().enumerate().flat_map(|(index, file)| {
            file.outline
                .guards
                .iter()
                .map(move |(block, opening)| (project.graph.node(index, *block), opening))
        });
        Self { project, placed, hits, guards: guards.collect(), stand_ins, tests }
    }

    fn has_skipped_move(&self, node: Node) -> bool {
        self.hits_in(std::iter::once(node)).any(|at| is_skipped_move(&self.placed[at]))
    }

    /// By a line of its own, or by calling a function that is there for that, whoever else calls it.
    fn moves(&self, node: Node) -> bool {
        self.project.graph.block(&self.project.files, node).moves || self.calls_mover(node, MOST_WRAPPERS)
    }

    fn calls_mover(&self, node: Node, wrappers: usize) -> bool {
        let Project { graph, files, .. } = self.project;
        graph.edges_from(node).iter().filter(|edge| graph.is_open(edge) && !edge.is_presumed).any(|edge| {
            let called = graph.block(files, edge.to());
            called.is_mover || called.hands_on && wrappers > 0 && self.calls_mover(edge.to(), wrappers - 1)
        })
    }

    /// Those of the last guards in front of the moves that have no hit to show for them.
    fn stand_ins_for(&self, ways: &Ways) -> Vec<usize> {
        let unshown = ways.nodes().filter(|&node| self.moves(node) && !self.has_skipped_move(node));
        let last_guard = |node| {
            let before = ways.to(node).into_iter().rev().map(|edge| edge.from());
            std::iter::once(node).chain(before).find(|it| self.guards.contains_key(it))
        };
        let guards = unshown.filter_map(last_guard).filter(|&guard| !self.has_skipped_move(guard));
        guards.filter_map(|guard| self.stand_ins.get(&guard).copied()).collect()
    }

    fn hits_in(&self, nodes: impl Iterator<Item = Node>) -> impl Iterator<Item = usize> {
        nodes.flat_map(|node| self.hits.get(&node)).flatten().copied()
    }

    fn questions_of(&self, node: Node) -> impl Iterator<Item = (usize, TextRange)> {
        let ranges = self.guards.get(&node).into_iter().flat_map(|guard| &guard.questions);
        ranges.map(move |&range| (self.project.graph.file_of(node), range))
    }

    /// Also the scripts that have a way of their own to the target's device, which are left out.
    fn survey_each(&self, starts: Vec<usize>) -> (Vec<Survey>, Vec<usize>) {
        let Project { graph, files, .. } = self.project;
        let finds_device = |node| files[graph.file_of(node)].outline.traits.selects_target;
        let (surveys, finding): (Vec<_>, _) = starts.into_par_iter().partition_map(|start| {
            let runs = self.runs_of(&[start], finds_device);
            if runs.nodes().any(finds_device) {
                Either::Right(start)
            } else {
                Either::Left(self.survey(&[start], &runs, false))
            }
        });
        (surveys.into_iter().flatten().collect(), finding)
    }

    /// `starts` is sorted.
    fn is_followed(&self, edge: &Edge, starts: &[usize]) -> bool {
        edge.counts_for(|top| starts.binary_search(&self.project.graph.file_of(top)).is_ok())
    }

    fn runs_of(&self, starts: &[usize], is_goal: impl Fn(Node) -> bool) -> Ways {
        let graph = &self.project.graph;
        let roots: Vec<Node> = starts.iter().flat_map(|&start| self.project.roots_of(start)).collect();
        Ways::search_until(
            graph,
            &roots,
            |edge| self.is_followed(edge, starts) && graph.is_open(edge),
            is_goal,
        )
    }

    /// Nothing, if these scripts skip no move.
    fn survey(&self, starts: &[usize], runs: &Ways, has_own_way: bool) -> Option<Survey> {
        let graph = &self.project.graph;
        let is_followed = |edge: &Edge| self.is_followed(edge, starts);
        let next = runs.nodes().flat_map(|node| graph.edges_from(node)).map(Edge::to);
        let counts = |node: &Node| {
            self.guards.contains_key(node)
                && (!has_own_way
                    || !self.stranded_by(*node, runs, |it| it.asks() && !it.has_switch).is_empty())
        };
        let frontier: Vec<Node> = next.filter(counts).collect();
        let search = |is_opened: &dyn Fn(Node) -> bool| {
            let roots: Vec<Node> = frontier.iter().copied().filter(|&node| is_opened(node)).collect();
            Ways::search(graph, &roots, |edge| {
                let is_new = is_followed(edge) && runs.order(edge.to()).is_none();
                is_new && (graph.is_open(edge) || is_opened(edge.to()))
            })
        };
        let wanted = search(&|node| self.is_opened(node, runs));
        // A test that is widened for one block opens the others that share its answer.
        let widened: FxHashSet<_> = wanted.nodes().flat_map(|node| self.questions_of(node)).collect();
        let opened = search(&|node| {
            self.guards.contains_key(&node) && self.questions_of(node).all(|it| widened.contains(&it))
        });
        let mut behind: Vec<usize> =
            self.hits_in(opened.nodes()).chain(self.stand_ins_for(&opened)).collect();
        let has_move = |behind: &[usize]| behind.iter().any(|&at| is_skipped_move(&self.placed[at]));
        if !has_move(&behind) {
            return None;
        }
        let mut survey = Survey::default();
        for question in opened.nodes().flat_map(|node| self.questions_of(node)).map(|it| self.tests.get(&it))
        {
            survey.is_stuck |= question.is_none();
            survey.questions.extend(question);
        }
        let in_front = survey.questions.len();
        if opened.nodes().any(|node| self.guards.get(&node).is_some_and(|guard| guard.has_switch)) {
            survey.questions.extend(self.setters(starts, runs));
        }
        // Behind a switch that the user sets, a move that suits any device, or is about to, needs nothing.
        if survey.questions.is_empty() && !survey.is_stuck {
            behind.retain(|&at| !self.placed[at].hit.is(&SKIPPED_MOVE));
        }
        if survey.questions.len() == in_front {
            let switched = search(&|node| self.guards.get(&node).is_some_and(|guard| !guard.asks()));
            let is_switched = |it: &Placed| it.node.is_some_and(|node| switched.order(node).is_some());
            behind.retain(|&at| {
                self.placed[at].hit.when != When::LeadsToMove || !is_switched(&self.placed[at])
            });
        }
        if !has_move(&behind) {
            return None;
        }
        survey.is_vetoed = survey.is_stuck || behind.iter().any(|&at| is_blocker(self.placed[at].hit));
        let is_fallback = |&at: &usize| self.placed[at].hit.is(&CPU_FALLBACK);
        survey.fallbacks = self.hits_in(runs.nodes()).filter(is_fallback).collect();
        Some(Survey { behind, ..survey })
    }

    /// The tests for CUDA whose answer these scripts keep in a switch.
    fn setters(&self, starts: &[usize], runs: &Ways) -> Vec<usize> {
        let roots: Vec<Node> = runs.nodes().collect();
        let reached = Ways::search(&self.project.graph, &roots, |edge| self.is_followed(edge, starts));
        let sets_switch =
            |it: &Placed| it.hit.sets_switch && it.node.and_then(|node| reached.order(node)).is_some();
        self.tests.values().copied().filter(|&at| sets_switch(&self.placed[at])).collect()
    }

    /// What only a guard leads to, through the further guards that are `passed`.
    fn behind(&self, guard: Node, runs: &Ways, passed: impl Fn(&Opening) -> bool) -> Ways {
        let graph = &self.project.graph;
        Ways::search(graph, &[guard], |edge| {
            let is_new = !edge.is_presumed && runs.order(edge.to()).is_none();
            is_new && (graph.is_open(edge) || self.guards.get(&edge.to()).is_some_and(|it| passed(it)))
        })
    }

    /// In a script that finds the target's device itself: the moves that only CUDA gets, with none for the target beside them.
    fn stranded_by(&self, node: Node, runs: &Ways, is_passed: impl Fn(&Opening) -> bool) -> Vec<usize> {
        let is_passed = |guard: &Opening| is_passed(guard) && !guard.is_beside_target;
        if !self.guards.get(&node).is_some_and(|guard| is_passed(guard)) {
            return Vec::new();
        }
        let behind = self.behind(node, runs, is_passed);
        let is_transfer = |&at: &usize| {
            let it = &self.placed[at];
            is_skipped_move(it)
                && (!it.hit.is(&device::DEVICE) || it.node.is_some_and(|node| self.moves(node)))
        };
        self.hits_in(behind.nodes()).filter(is_transfer).chain(self.stand_ins_for(&behind)).collect()
    }

    /// Those behind a switch. It may also choose the script's device, so it is left to the user.
    fn survey_switches(&self, runs: &Ways) -> Survey {
        let next = runs.nodes().flat_map(|node| self.project.graph.edges_from(node)).map(Edge::to);
        let guards = next.filter(|&node| runs.order(node).is_none());
        let mut behind = Vec::new();
        for (node, guard) in guards.filter_map(|node| Some((node, *self.guards.get(&node)?))) {
            if guard.is_answered || guard.has_switch {
                // One that the user sets can be switched on, which is enough for a move that suits any device.
                let counts = |&at: &usize| guard.is_answered || !self.placed[at].hit.is(&SKIPPED_MOVE);
                behind.extend(self.stranded_by(node, runs, |_| true).into_iter().filter(counts));
            }
        }
        behind.retain(|&at| !is_blocker(self.placed[at].hit));
        Survey { behind, is_stuck: true, is_vetoed: true, ..Survey::default() }
    }

    /// A switch opens all that stands behind it. A test is widened only for the sake of a move, and
    /// not where it chooses between a CUDA kernel and plain code.
    fn is_opened(&self, node: Node, runs: &Ways) -> bool {
        self.guards.get(&node).is_some_and(|guard| {
            !guard.asks() || {
                let behind = self.behind(node, runs, |_| true);
                let hits = || self.hits_in(behind.nodes()).map(|at| &self.placed[at]);
                hits().any(|it| it.node == Some(node) && it.hit.is(&transfers::TRANSFER))
                    || behind.nodes().any(|it| self.has_skipped_move(it) || self.moves(it))
                        && hits().all(|it| it.hit.tie == Tie::Editable)
            }
        })
    }
}
