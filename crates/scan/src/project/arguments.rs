//! Finds the arms that need CUDA and that an argument on the way there switches on.

use super::chosen::Chosen;
use super::graph::{Graph, Node};
use super::runs::Run;
use super::switched::Turn;
use super::{File, Project};
use crate::formula::Scalar;
use crate::python::calls::{Call, Calls};
use crate::python::facts::Word;
use crate::python::outline::{BlockId, Gate, TOP};

/// Calls of one function or with one keyword, beyond which the rest are not followed.
const MOST_CALLS: usize = 100;

impl Project {
    pub(super) fn by_arguments(&self, turn: &Turn, graph: &Graph, runs: &[Run]) -> Vec<Chosen> {
        let mut chosen = self.by_keywords(turn, graph);
        chosen.extend(self.by_callers(turn, graph).into_iter().flatten());
        chosen.extend(self.by_all_values(turn, graph, runs));
        chosen
    }

    /// `ResNet(dcn=True)` takes the arm under `if self.dcn:`, however many calls hand the value on.
    fn by_keywords(&self, turn: &Turn, graph: &Graph) -> Vec<Chosen> {
        let is_enough = |key: &&str| {
            turn.condition.value(&|name| (name == *key).then_some(&Scalar::Filled)).is_on() == Some(true)
        };
        let keys = turn.condition.keys();
        let is_open = turn.condition.value(&|_| None) == Scalar::Unknown;
        let Some(key) = keys.into_iter().find(is_enough).filter(|_| is_open) else { return Vec::new() };
        let word = Word::of(key);
        let calls = self.files.iter().enumerate().flat_map(|(index, file)| {
            let passing = file.outline.keywords.iter().filter(move |(_, it)| *it == word);
            passing.map(move |(block, _)| (graph.node(index, *block), file))
        });
        let chosen = |(from, file): (Node, &File)| Chosen {
            from: Some(from),
            to: turn.to,
            value: key.to_owned(),
            path: file.path.clone(),
        };
        calls
            .take(MOST_CALLS)
            .filter(|(from, _)| graph.always_leads(&self.files, *from, turn.from))
            .map(chosen)
            .collect()
    }

    /// `Detector(cfg)` takes the arm under `if not test:`, given `test=False` in the signature. All of a file's calls must agree.
    fn by_callers(&self, turn: &Turn, graph: &Graph) -> Option<Vec<Chosen>> {
        let home = graph.file_of(turn.to);
        let signature = self.calls_in(home).signature_around(turn.at)?;
        let block = self.files[home].outline.outermost().rfind(|it| it.name == signature.name)?.block;
        let cause = |call: &Call| {
            let bound = |key: &str| signature.bound(call, key);
            let is_taken = turn.condition.value(&|key| bound(key).or(Some(&Scalar::Unknown))).is_on()?;
            turn.condition
                .keys()
                .into_iter()
                .find_map(|key| Some(bound(key)?.describe(key)))
                .filter(|_| is_taken)
        };
        let chosen = |(file, from)| {
            let causes: Option<Vec<String>> = self.calls_in(file).to(signature).iter().map(cause).collect();
            let (from, path) = (Some(graph.node(file, from)), self.files[file].path.clone());
            Some(Chosen { from, to: turn.to, value: causes?.pop()?, path })
        };
        let certain = self.uses_of(home, block).filter(|(.., gate)| *gate == Gate::Always);
        let users = certain.map(|(file, from, _)| (file, from)).take(MOST_CALLS);
        graph
            .always_leads(&self.files, graph.node(home, block), turn.from)
            .then(|| users.filter_map(chosen).collect())
    }

    /// Every value that the name is given, in this file, in those that use it and in the settings, takes the arm.
    fn by_all_values(&self, turn: &Turn, graph: &Graph, runs: &[Run]) -> Option<Chosen> {
        let home = graph.file_of(turn.to);
        let signature = self.calls_in(home).signature_around(turn.at)?;
        let key = turn.condition.keys().into_iter().find(|key| signature.takes(key))?;
        let takes = |value: &Scalar| {
            turn.condition.value(&|name| Some(if name == key { value } else { &Scalar::Unknown })).is_on()
        };
        let first = self.calls_in(home).values_of(key).first().filter(|it| takes(it) == Some(true))?;
        let agrees = |file: usize| {
            let calls = self.calls_in(file);
            let mut passed = calls.to(signature).iter().filter(|call| !call.names(key));
            let options = self.files[file].outline.defaults.values.iter().filter(|(name, _)| name == key);
            calls
                .values_of(key)
                .iter()
                .chain(options.map(|(_, value)| value))
                .all(|it| takes(it) == Some(true))
                && passed.all(|call| signature.bound(call, key).and_then(takes) == Some(true))
        };
        let is_chosen =
            runs.iter().filter_map(|run| run.value_of(key)).all(|(it, _)| takes(it) == Some(true))
                && self.users_of(home)?.into_iter().all(agrees);
        let path = self.files[home].path.clone();
        is_chosen.then(|| Chosen { from: Some(turn.from), to: turn.to, value: first.describe(key), path })
    }

    /// The file, and all outside the tests that lead to it. Nothing, if they are too many to read again.
    fn users_of(&self, home: usize) -> Option<Vec<usize>> {
        let mut users = vec![home];
        for next in 0..MOST_CALLS {
            let Some(&used) = users.get(next) else { return Some(users) };
            let uses = |&file: &usize| {
                !users.contains(&file)
                    && self.imports.crossings[file].iter().any(|it| it.file == used && it.to != TOP)
                    && !self.files[file].is_test()
            };
            users.extend((0..self.files.len()).filter(uses).collect::<Vec<_>>());
        }
        None
    }

    /// Each file and block that refers to a definition.
    pub(super) fn uses_of(
        &self,
        home: usize,
        block: BlockId,
    ) -> impl Iterator<Item = (usize, BlockId, Gate)> {
        let own = self.files[home].outline.links.iter().filter(move |it| it.to == block);
        let others = self.imports.crossings.iter().enumerate().flat_map(move |(file, crossings)| {
            let uses = crossings.iter().filter(move |it| (it.file, it.to) == (home, block));
            uses.map(move |it| (file, it.from, it.gate))
        });
        own.map(move |it| (home, it.from, it.gate)).chain(others)
    }

    pub(super) fn calls_in(&self, index: usize) -> &Calls {
        let source = || self.source(index).filter(|_| self.files[index].can_be_parsed_again());
        self.files[index].calls.get_or_init(|| source().map(|it| Calls::read(it.code())).unwrap_or_default())
    }
}
