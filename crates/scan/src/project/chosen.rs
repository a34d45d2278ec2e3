//! Where settings choose what runs, finds the choices that need CUDA in most of the project's runs.

use rustc_hash::FxHashSet;

use super::File;
use super::graph::{Graph, Node};
use super::named::Names;
use super::runs::{Run, Standing};
use super::{patterns, registries};
use crate::choices::{MODEL_KEYS, Setting, is_choosing};
use crate::files::is_yaml;
use crate::python::outline::{Offer, TOP};
use crate::python::syntax::mentions;

/// Code that needs CUDA and is run because of a setting.
#[derive(Debug, Clone)]
pub struct Chosen {
    /// The block that makes the choice. Nothing, where the code is fetched by its name.
    pub from: Option<Node>,
    pub to: Node,
    /// Empty where there is nothing else to choose.
    pub value: String,
    /// The file that holds the setting.
    pub path: String,
}

/// What one run comes to at one place: CUDA, or with `None` something else.
pub type Vote = (Standing, Option<Chosen>);

pub fn needy_choices(files: &[File], graph: &Graph, runs: &[Run]) -> Vec<Chosen> {
    if !graph.needs.to_train.contains(&true) {
        return Vec::new();
    }
    let offers = files
        .iter()
        .enumerate()
        .flat_map(|(index, file)| file.outline.offers.iter().map(move |it| (index, it)));
    // A word that an offer knows may name a class too. It does not count as one against the script's own word.
    let words: FxHashSet<&str> =
        offers.clone().flat_map(|(_, offer)| &offer.arms).map(|(word, _)| word.trim_matches('*')).collect();
    let own = runs.iter().filter(|run| run.standing.is_own()).flat_map(|run| &run.settings);
    let own_keys: FxHashSet<&str> = own.map(|(it, _)| it.key.as_str()).collect();
    let is_settled =
        |it: &Setting| own_keys.contains(it.key.as_str()) && words.contains(it.value.to_lowercase().as_str());
    let filled = patterns::fill(files, graph, runs);
    let is_candidate = |run: &Run| run.files.last().is_some_and(|file| filled.candidates.contains(file));
    // Where the script is given YAML files, settings in Python that the code imports are those of other code.
    let own_files = || runs.iter().filter(|run| run.standing.is_own()).flat_map(|run| &run.files);
    let takes_yaml = own_files().next().is_some() && own_files().all(|&file| is_yaml(&files[file].path));
    let is_for_others = |run: &Run| {
        let is_imported =
            |&file: &usize| files[file].format.is_python() && graph.is_used[graph.node(file, TOP)];
        takes_yaml && !run.is_command && run.files.last().is_some_and(is_imported)
    };
    let has_say = |run: &&Run| {
        run.standing.is_own()
            || !is_candidate(run) && !is_for_others(run) && !run.settings.iter().any(|(it, _)| is_settled(it))
    };
    let at_offers = offers.flat_map(|(file, offer)| winners(votes_at(graph, file, offer, runs)));
    let (at_offers, names) = rayon::join(|| at_offers.collect::<Vec<_>>(), || Names::new(files, graph));
    at_offers
        .into_iter()
        .chain(winners(runs.iter().filter(has_say).filter_map(|run| names.vote(run)).collect()))
        .chain(filled.chosen.iter().cloned())
        .chain(names.folders.iter().flat_map(|folder| names.only_needy_in(folder)))
        .chain(registries::needy_fetches(files, graph))
        .collect()
}

/// Where the script's own runs settle the choice, no others have a say. Where the README's make it, the other
/// configurations have none. A default breaks a tie.
pub(super) fn winners(mut votes: Vec<Vote>) -> Vec<Chosen> {
    let weight = |(standing, chosen): &Vote| {
        (if *standing == Standing::Default { 3 } else { 2 }) * if chosen.is_some() { 1 } else { -1 }
    };
    let is_own = |(standing, _): &Vote| standing.is_own();
    if votes.iter().filter(|vote| is_own(vote)).map(weight).sum::<i32>() != 0 {
        votes.retain(is_own);
    } else if votes.iter().any(|(standing, _)| standing.is_documented()) {
        votes.retain(|(standing, _)| standing.is_documented() || *standing == Standing::Default);
    }
    let lead: i32 = votes.iter().map(weight).sum();
    let mut seen = FxHashSet::default();
    votes.into_iter().filter_map(|(_, chosen)| chosen).filter(|it| lead >= 0 && seen.insert(it.to)).collect()
}

/// `word` is an arm's, with a `*` at its end or at both. A letter or two could be in any value.
fn has_part(value: &str, word: &str) -> bool {
    let start = word.strip_suffix('*').filter(|it| it.trim_start_matches('*').len() > 2);
    start.is_some_and(|start| {
        start.strip_prefix('*').map_or(value.starts_with(start), |part| value.contains(part))
    })
}

fn votes_at(graph: &Graph, file: usize, offer: &Offer, runs: &[Run]) -> Vec<Vote> {
    let needs = |block| graph.needs.to_train[graph.node(file, block)];
    if needs(offer.from) || !offer.arms.iter().map(|(_, arm)| *arm).chain(offer.otherwise).any(needs) {
        return Vec::new();
    }
    // `dla_34` chooses `dla`, unless it has an arm of its own.
    let arm_of = |setting: &Setting| {
        let value = setting.value.to_lowercase();
        // The name of an experiment may hold any word.
        let names_the_model = || match &offer.key {
            Some(key) => *key == setting.key,
            None => mentions(&setting.key, MODEL_KEYS),
        };
        let named = |name: &str| {
            offer
                .arms
                .iter()
                .find(|(word, _)| word.trim_matches('*') == name || has_part(name, word) && names_the_model())
                .map(|(_, arm)| *arm)
        };
        named(&value).or_else(|| named(value.split(['_', '-']).next()?)).filter(|_| is_choosing(&setting.key))
    };
    let settings = || runs.iter().flat_map(|run| &run.settings).map(|(setting, _)| *setting);
    let keys: FxHashSet<&str> = settings()
        .filter(|it| arm_of(it).is_some())
        .map(|it| it.key.as_str())
        .chain(offer.key.as_deref())
        .collect();
    let vote = |run: &Run| {
        let mut settings = run.settings.iter().filter(|(setting, _)| keys.contains(setting.key.as_str()));
        let named = settings.clone().find_map(|it| Some((it, arm_of(it.0)?)));
        let ((setting, path), arm) = named.or_else(|| Some((settings.next()?, offer.otherwise?)))?;
        let chosen = needs(arm).then(|| Chosen {
            from: Some(graph.node(file, offer.from)),
            to: graph.node(file, arm),
            value: setting.value.clone(),
            path: (*path).to_owned(),
        });
        Some((run.standing, chosen))
    };
    runs.iter().filter_map(vote).collect()
}
