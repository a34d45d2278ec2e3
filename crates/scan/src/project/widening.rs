//! Keeps the patch from splitting a run between two devices.
//!
//! A model that moves under `if torch.cuda.is_available()` stays on the CPU while patched lines move
//! its data. So the tests in front of a script's moves are widened to any GPU all together, or not
//! at all if some line behind them has no fix.

use portproof_model::scan::{FixSafety, Impact};
use rayon::iter::Either;
use rayon::prelude::*;
use ruff_text_size::TextRange;
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{Edge, Node};
use super::reach::Ways;
use super::{Placed, Project};
use crate::hit::{Hit, Tie};
use crate::python::guards::Opening;
use crate::rules::fallbacks::{CPU_FALLBACK, SKIPPED_MOVE};
use crate::rules::{api, device, tensor_types, transfers};

/// What a guarded hit has to do with the widening.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// A test for CUDA that stands in front of a move.
    Question,
    /// A move to the GPU that the target skips.
    Stranded,
    /// Another call behind the same tests.
    Companion,
    /// It stands behind those tests too, would fail, and has no fix.
    Blocker,
}

impl Part {
    /// A reason, and a remedy in place of the rule's `own`.
    pub fn explain(self, fix: Option<FixSafety>, own: &str) -> (String, &str) {
        let reason = match self {
            Self::Question => "It asks for CUDA alone, and so keeps the code behind it on the CPU.",
            Self::Stranded => {
                "It runs only where CUDA is found or asked for. Elsewhere this stays on the CPU."
            }
            Self::Companion => {
                "It is skipped without CUDA, but must change with the moves to the GPU near it."
            }
            Self::Blocker => {
                "It is skipped without CUDA, but the tests that lead to the GPU lead here too, where another GPU would fail. \
                 The moves behind those tests are patched once this is mended and `portproof fix --review` is run again."
            }
        };
        let remedy = match self {
            Self::Blocker => own,
            _ if fix == Some(FixSafety::Manual) => {
                "To use the GPU, change this and the test in front of it to suit any device."
            }
            _ if fix.is_some() => {
                "To use the GPU, apply the fixes that need review. The tests then mean any GPU."
            }
            _ => {
                "To use the GPU, first make the manual changes that `portproof fix` lists, then run it again."
            }
        };
        (reason.to_owned(), remedy)
    }
}

/// For one script. The numbers are those of placed hits.
#[derive(Default)]
struct Survey {
    behind: Vec<usize>,
    questions: Vec<usize>,
    fallbacks: Vec<usize>,
    /// One of the tests is written in a way that the patch cannot widen.
    is_stuck: bool,
    is_vetoed: bool,
}

struct Index<'a> {
    project: &'a Project,
    placed: &'a [Placed<'a>],
    hits: FxHashMap<Node, Vec<usize>>,
    guards: FxHashMap<Node, &'a Opening>,
    tests: FxHashMap<(usize, TextRange), usize>,
}

fn is_move(hit: &Hit) -> bool {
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

/// A device's name that other runs come to gets its fix anyway, and then is no sign of a move.
fn stays_a_move(placed: &Placed) -> bool {
    is_move(placed.hit) && !(placed.hit.is(&device::DEVICE) && placed.fix == Some(FixSafety::Safe))
}

fn is_blocker(hit: &Hit) -> bool {
    hit.impact == Impact::Blocks && hit.fix.is_none()
}

impl Project {
    /// Sets the part and the fix of the hits concerned. `placed` is sorted.
    pub(super) fn widen(&self, placed: &mut Vec<Placed>, entry: Option<usize>) {
        let has_gpu = self.has_other_gpu();
        if has_gpu && placed.iter().any(|it| is_move(it.hit)) {
            let starts = entry.map_or_else(|| self.start_files(), |file| vec![file]);
            let index = Index::new(self, placed);
            let (mut surveys, finding): (Vec<Survey>, Vec<usize>) = index.survey_each(starts);
            // Such scripts seldom leave anything behind, and a large project has many, so they are taken as one.
            surveys.extend(index.survey(&finding, &index.runs_of(&finding, |_| false), true));
            spread_vetoes(&mut surveys);
            // With these moves fixed, nothing would tell a later patch why the choice of device must wait.
            let waiting = surveys.iter().filter(|it| it.is_vetoed && !it.fallbacks.is_empty());
            let held: FxHashSet<usize> = waiting.flat_map(|it| it.behind.iter().copied()).collect();
            surveys.iter().for_each(|survey| survey.mark(placed, &held));
        }
        placed.retain(|it| !it.hit.is(&SKIPPED_MOVE) || it.part.is_some());
        placed.chunk_by_mut(|a, b| a.file == b.file).for_each(|file| settle_enclosing(file, has_gpu));
    }
}

impl<'a> Index<'a> {
    fn new(project: &'a Project, placed: &'a [Placed<'a>]) -> Self {
        let mut hits: FxHashMap<Node, Vec<usize>> = FxHashMap::default();
        let mut tests = FxHashMap::default();
        for (at, placed) in placed.iter().enumerate() {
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
        Self { project, placed, hits, guards: guards.collect(), tests }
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
        let counts =
            |node: &Node| if has_own_way { self.strands_data(*node) } else { self.guards.contains_key(node) };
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
        let mut behind: Vec<usize> = self.hits_in(opened.nodes()).collect();
        let has_move = |behind: &[usize]| behind.iter().any(|&at| stays_a_move(&self.placed[at]));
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
            let roots: Vec<Node> = runs.nodes().collect();
            let reached = Ways::search(graph, &roots, is_followed);
            let is_reached = |node| reached.order(node).is_some();
            let sets_switch = |&&at: &&usize| {
                self.placed[at].hit.sets_switch && self.placed[at].node.is_some_and(is_reached)
            };
            survey.questions.extend(self.tests.values().filter(sets_switch));
        }
        // Behind a switch that the user sets, a move that suits any device, or is about to, needs nothing.
        if survey.questions.is_empty() && !survey.is_stuck {
            behind.retain(|&at| !self.placed[at].hit.is(&SKIPPED_MOVE));
        }
        if survey.questions.len() == in_front {
            let switched = search(&|node| self.guards.get(&node).is_some_and(|guard| !guard.asks()));
            let is_switched = |it: &Placed| it.node.is_some_and(|node| switched.order(node).is_some());
            behind
                .retain(|&at| self.placed[at].fix != Some(FixSafety::Safe) || !is_switched(&self.placed[at]));
        }
        if !has_move(&behind) {
            return None;
        }
        survey.is_vetoed = survey.is_stuck || behind.iter().any(|&at| is_blocker(self.placed[at].hit));
        let is_fallback = |&at: &usize| self.placed[at].hit.is(&CPU_FALLBACK);
        survey.fallbacks = self.hits_in(runs.nodes()).filter(is_fallback).collect();
        Some(Survey { behind, ..survey })
    }

    /// In a script that finds the target's device itself: a move that only CUDA gets, with none for the target beside it.
    fn strands_data(&self, node: Node) -> bool {
        let is_transfer =
            |at: usize| is_move(self.placed[at].hit) && !self.placed[at].hit.is(&device::DEVICE);
        self.guards
            .get(&node)
            .is_some_and(|guard| guard.asks() && !guard.has_switch && !guard.is_beside_target)
            && self.hits_in(std::iter::once(node)).any(is_transfer)
    }

    /// A switch opens all that stands behind it. A test is widened only for the sake of a move, and
    /// not where it chooses between a CUDA kernel and plain code.
    fn is_opened(&self, node: Node, runs: &Ways) -> bool {
        let graph = &self.project.graph;
        self.guards.get(&node).is_some_and(|guard| {
            !guard.asks() || {
                let behind = Ways::search(graph, &[node], |edge| {
                    let is_new = !edge.is_presumed && runs.order(edge.to()).is_none();
                    is_new && (graph.is_open(edge) || self.guards.contains_key(&edge.to()))
                });
                let hits = || self.hits_in(behind.nodes()).map(|at| &self.placed[at]);
                hits().any(|it| it.node == Some(node) && it.hit.is(&transfers::TRANSFER))
                    || hits().any(stays_a_move) && hits().all(|it| it.hit.tie == Tie::Editable)
            }
        })
    }
}

/// A line that one script needs left as it is cannot be changed for another.
fn spread_vetoes(surveys: &mut [Survey]) {
    let mut kept = FxHashSet::default();
    loop {
        let before = kept.len();
        for survey in surveys.iter_mut() {
            let shared = || survey.questions.iter().chain(&survey.fallbacks).copied();
            if survey.is_vetoed || shared().any(|at| kept.contains(&at)) {
                kept.extend(shared());
                survey.is_vetoed = true;
            }
        }
        if kept.len() == before {
            return;
        }
    }
}

impl Survey {
    fn mark(&self, placed: &mut [Placed], held: &FxHashSet<usize>) {
        // Moves that were fixed behind a test that stays would hide that the run is on the CPU.
        let only_switches = self.questions.is_empty() && !self.is_stuck;
        for &at in &self.behind {
            let is_offered = if only_switches { !held.contains(&at) } else { !self.is_vetoed };
            let it = &mut placed[at];
            if it.impact != Impact::Guarded || it.hit.is(&api::TEST) {
                continue;
            }
            if is_blocker(it.hit) {
                (it.part, it.fix) = (Some(Part::Blocker), Some(FixSafety::Manual));
            } else if is_move(it.hit) && self.is_stuck {
                (it.part, it.fix) = (Some(Part::Stranded), Some(FixSafety::Manual));
            } else if is_move(it.hit) || is_offered && it.hit.fix.is_some() {
                it.part = Some(if is_move(it.hit) { Part::Stranded } else { Part::Companion });
                it.fix = it.fix.or(is_offered.then_some(FixSafety::NeedsReview));
            }
        }
        for &at in self.questions.iter().filter(|_| !self.is_vetoed) {
            (placed[at].part, placed[at].fix) = (Some(Part::Question), Some(FixSafety::NeedsReview));
        }
        let least = if self.is_vetoed { FixSafety::Manual } else { FixSafety::NeedsReview };
        for &at in &self.fallbacks {
            placed[at].fix = placed[at].fix.map(|fix| fix.max(least));
        }
    }
}

/// Some hits have no edits of their own: a demand for CUDA is fixed by widening its test, and a
/// choice between CUDA and the CPU by the fix for its CUDA arm.
fn settle_enclosing(file: &mut [Placed], has_gpu: bool) {
    for at in 0..file.len() {
        let outer = file[at].hit;
        let is_offered = file[at].fix == Some(FixSafety::NeedsReview);
        if !is_offered || outer.fix.as_ref().is_none_or(|fix| !fix.edits.is_empty()) {
            continue;
        }
        let mut is_fixed = false;
        for inner in file.iter_mut().filter(|it| outer.range.contains_range(it.hit.range)) {
            if outer.is(&CPU_FALLBACK) {
                is_fixed |= is_move(inner.hit) && inner.fix == Some(FixSafety::NeedsReview);
            } else if has_gpu && inner.hit.is(&api::TEST) && inner.hit.fix.is_some() {
                (inner.fix, is_fixed) = (Some(FixSafety::NeedsReview), true);
            }
        }
        if !is_fixed {
            file[at].fix = file[at].impact.asks_for_action().then_some(FixSafety::Manual);
        }
    }
}
