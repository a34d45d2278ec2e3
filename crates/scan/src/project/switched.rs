//! Finds the arms that need CUDA and that a script's own settings switch on.

use std::borrow::Cow;
use std::cell::LazyCell;

use ruff_text_size::TextSize;

use super::chosen::{self, Chosen};
use super::graph::{Graph, Node};
use super::reach::{Reach, State, Ways};
use super::readme::ends_with_path;
use super::runs::{self, Given, Run, Standing, agreed};
use super::{File, Project};
use crate::files::is_below;
use crate::formula::{Formula, Scalar};
use crate::python::branches::names_switch;
use crate::python::conditions;
use crate::python::offers::KERNEL_WORDS;
use crate::python::outline::{Gate, TOP};
use crate::python::syntax::{has_word, mentions};

/// Settings that change how fast a model runs or what is done around it, and that the user is free to change.
#[rustfmt::skip]
const NOT_THE_MODEL: &[&str] = &[
    "torch", "pytorch", "amp", "fp16", "half", "sync", "abn", "norm", "gpu", "distributed", "parallel", "optim", "eval", "test",
    "valid", "metric", "vis", "log", "save", "bench", "export",
];

/// A switch such as `use_mamba` takes away the model itself.
const ARCHITECTURES: &[&str] = &["mamba", "ssm", "rwkv", "xlstm", "hyena"];

/// An arm that needs CUDA, in a block that does not.
pub struct Turn<'a> {
    pub from: Node,
    pub to: Node,
    pub condition: &'a Formula,
    pub at: TextSize,
}

/// The files in which a script declares its command-line options.
struct Options<'a>(Vec<&'a File>);

impl<'a> Options<'a> {
    /// Where the YAML file of a run is not known, nor is what it leaves unsaid.
    fn default(&self, run: Option<&Run>, key: &str) -> Option<Given<'a>> {
        let has_file = run.is_some_and(|run| !run.files.is_empty());
        agreed(self.0.iter().filter(|it| has_file || !it.outline.traits.has_node_defaults).flat_map(|file| {
            let values = file.outline.defaults.values.iter().filter(|(name, _)| name == key);
            values.map(|(_, value)| (value, file.path.as_str()))
        }))
    }

    fn given_by(&self, run: &Run<'a>, key: &str) -> Option<Given<'a>> {
        let mut aliases = self.0.iter().flat_map(|file| &file.outline.aliases).filter(|it| it.option == key);
        let by_flag = aliases.find_map(|alias| {
            let (written, path) = run.value_of(&alias.flag)?;
            let is_bare = run.is_command && *written == Scalar::Flag(true);
            Some((alias.value.as_ref().filter(|_| is_bare).unwrap_or(written), path))
        });
        by_flag.or_else(|| run.value_of(key))
    }
}

impl Project {
    /// With what the runs of `script` choose, where they have a say, and with the project's choices elsewhere.
    pub(super) fn graph_of(&self, script: usize, reach: &Reach, runs: &[Run]) -> Cow<'_, Graph> {
        let crossings = self.imports.crossings[script].iter();
        let mut picks: Vec<usize> = crossings
            .filter(|it| it.from != TOP && self.files[it.file].is_settings())
            .map(|it| it.file)
            .collect();
        picks.retain(|&file| self.files[file].stem() != "__init__");
        picks.dedup();
        let file = &self.files[script];
        if picks.len() == 1 {
            picks.clear();
        }
        let is_fixed = |&it: &usize| {
            file.outline.fixed_settings.iter().any(|path| ends_with_path(&self.files[it].path, path))
        };
        picks.extend((0..self.files.len()).filter(is_fixed));
        let is_known = file.is_job() || runs.iter().any(|run| run.starts(file));
        if !is_known && file.outline.defaults.settings.is_empty() {
            return Cow::Borrowed(&self.graph);
        }
        let mut runs = runs::for_script(runs, file, &picks);
        // The options of another program in the same project choose nothing for this one.
        let imported = LazyCell::new(|| {
            Ways::search(&self.graph, &self.roots_of(script), |edge| edge.gate == Gate::Always)
        });
        let is_own = |options: usize| {
            imported.order(self.graph.node(options, TOP)).is_some()
                || self.is_reached(options, reach) && is_below(file.home(), &self.files[options].path)
        };
        let is_apart = |run: &Run| {
            run.standing == Standing::Default
                && self.find(run.path()).is_some_and(|it| !is_own(it) && self.imports.is_imported[it])
        };
        runs.retain(|run| !is_apart(run));
        runs.extend((!is_known).then(|| Run::of_defaults(file)));
        self.plain_graph().with_choices(&self.files, |graph| {
            [chosen::needy_choices(&self.files, graph, &runs), self.switched_on(graph, reach, &runs)].concat()
        })
    }

    fn switched_on(&self, graph: &Graph, reach: &Reach, runs: &[Run]) -> Vec<Chosen> {
        let reached = || self.files.iter().enumerate().filter(|(index, _)| self.is_reached(*index, reach));
        let options = Options(
            reached().map(|(_, file)| file).filter(|it| !it.outline.defaults.values.is_empty()).collect(),
        );
        let turns = reached().flat_map(|(index, _)| self.turns_in(index, graph));
        let open = turns.filter(|turn| reach.of(turn.to) == State::Runs);
        let chosen = |turn: Turn| {
            by_runs(&turn, runs, &options).into_iter().chain(self.by_arguments(&turn, graph, runs))
        };
        open.flat_map(chosen).collect()
    }

    fn turns_in(&self, index: usize, graph: &Graph) -> Vec<Turn<'_>> {
        let (file, needs) = (&self.files[index], |block| graph.needs.to_train[graph.node(index, block)]);
        if !file.can_be_parsed_again() {
            return Vec::new();
        }
        let (blocks, links) = (&file.outline.blocks, &file.outline.links);
        let arms =
            links.iter().filter(|it| blocks[it.from as usize].is_choice && needs(it.to) && !needs(it.from));
        let read = || self.source(index).map(|source| conditions::read(source.code())).unwrap_or_default();
        // Where a word chooses a model, other rules say who has a say.
        let is_offered = |arm| {
            let mut offers = file.outline.offers.iter();
            offers.any(|it| it.otherwise == Some(arm) || it.arms.iter().any(|(_, block)| *block == arm))
        };
        arms.filter(|arm| !is_offered(arm.to))
            .filter_map(|arm| {
                let from = links.iter().find(|it| it.to == arm.from).filter(|it| !needs(it.from))?.from;
                let block = blocks[arm.to as usize];
                let condition = file.conditions.get_or_init(read).get(&(block.at, block.is_else))?;
                let (from, to) = (graph.node(index, from), graph.node(index, arm.to));
                (!condition.has_word(true, &is_free)).then_some(Turn { from, to, condition, at: block.at })
            })
            .collect()
    }
}

/// Whether the user can avoid an arm that asks for this word, or for its absence, and still do the main job.
fn is_free(word: &str, is_wanted: bool) -> bool {
    // What is left when `eval` is off is the training.
    let is_training = !is_wanted
        && matches!(
            word.trim_start_matches("is_").trim_end_matches("_only").trim_end_matches("_mode"),
            "eval" | "evaluate" | "test" | "testing"
        );
    let is_architecture = has_word(word, ARCHITECTURES)
        && !mentions(word, KERNEL_WORDS)
        && !mentions(word, &["fast", "kernel"]);
    !is_training
        && !is_architecture
        && (names_switch(word) || mentions(word, KERNEL_WORDS) || has_word(word, NOT_THE_MODEL))
}

/// The script's own commands decide, or else its defaults. Where those leave it open, the configuration files do.
fn by_runs<'a>(turn: &Turn, runs: &[Run<'a>], options: &Options<'a>) -> Option<Chosen> {
    let vote = |run: Option<&Run<'a>>| {
        let given =
            |key: &str| run.and_then(|run| options.given_by(run, key)).or_else(|| options.default(run, key));
        let (key, (value, path)) =
            turn.condition.keys().into_iter().find_map(|key| Some((key, given(key)?)))?;
        let is_taken = turn.condition.value(&|key| Some(given(key)?.0)).is_on()?;
        Some(is_taken.then(|| Chosen {
            from: Some(turn.from),
            to: turn.to,
            value: value.describe(key),
            path: path.to_owned(),
        }))
    };
    let mut votes: Vec<_> = runs.iter().filter(|run| run.standing.is_own()).map(Some).map(vote).collect();
    if votes.is_empty() {
        votes.push(vote(None));
    }
    if votes.iter().all(Option::is_none) {
        votes = runs.iter().filter(|run| !run.files.is_empty()).map(Some).map(vote).collect();
    }
    let count = votes.len();
    let mut taken: Vec<Chosen> = votes.into_iter().flatten().flatten().collect();
    (taken.len() * 2 >= count && count > 0).then(|| taken.swap_remove(0))
}
