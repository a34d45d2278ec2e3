//! Modules whose name has several parts, with blanks that a run's settings fill: `import_module(f"recipes.{kind}.{name}")`.

use super::File;
use super::chosen::{Chosen, winners};
use super::graph::{Graph, Node};
use super::runs::Run;
use crate::files::Format;
use crate::python::outline::TOP;

/// What a loader is likely to call in such a module.
const STARTS: &[&str] =
    &["run", "main", "train", "Model", "Net", "Network", "Trainer", "build_model", "get_model", "make_model"];

#[derive(Default)]
pub struct Filled {
    /// The modules that most runs load, and that need CUDA.
    pub chosen: Vec<Chosen>,
    /// All that they were chosen among. Being there is then no sign that one is run.
    pub candidates: Vec<usize>,
}

pub fn fill(files: &[File], graph: &Graph, runs: &[Run]) -> Filled {
    let mut filled = Filled::default();
    for (index, file) in files.iter().enumerate() {
        for loader in &file.outline.loaders {
            let from = graph.node(index, loader.block);
            loader.pattern.iter().for_each(|pattern| filled.add(files, graph, runs, from, pattern));
        }
    }
    filled
}

impl Filled {
    fn add(&mut self, files: &[File], graph: &Graph, runs: &[Run], from: Node, pattern: &str) {
        // The name may go on to a class in the module.
        let (pattern, class) = match pattern.rsplit_once('.') {
            Some((module, class)) if class.starts_with(char::is_uppercase) && module.contains('*') => {
                (module, Some(class))
            }
            _ => (pattern, None),
        };
        let modules = files.iter().enumerate().filter(|(_, file)| file.format == Format::Python);
        let fitting: Vec<(usize, Vec<&str>, Option<Node>)> = modules
            .filter_map(|(index, file)| {
                Some((index, blanks(pattern, file.module())?, needy_part(graph, index, file, class)))
            })
            .collect();
        let vote = |run: &Run| {
            let holder = |blank: &str| run.words().find(|(word, _)| word.eq_ignore_ascii_case(blank));
            let named = fitting.iter().filter(|(_, blanks, _)| blanks.iter().all(|it| holder(it).is_some()));
            // A word may be meant for another blank, so a module that runs has the benefit of the doubt.
            let (_, blanks, needy) = named.min_by_key(|(.., needy)| needy.is_some())?;
            let (value, path) = holder(blanks.last()?)?;
            Some((
                run.standing,
                needy.map(|to| Chosen {
                    from: Some(from),
                    to,
                    value: value.to_owned(),
                    path: path.to_owned(),
                }),
            ))
        };
        let votes: Vec<_> = runs.iter().filter_map(vote).collect();
        if !votes.is_empty() {
            self.candidates.extend(fitting.iter().map(|(index, ..)| index));
            self.chosen.extend(winners(votes));
        }
    }
}

fn needy_part(graph: &Graph, index: usize, file: &File, class: Option<&str>) -> Option<Node> {
    let is_start = |name: &str| class.map_or(STARTS.contains(&name), |class| blanks(class, name).is_some());
    let starts = file.outline.outermost().filter(|it| is_start(&it.name));
    let mut nodes = [TOP].into_iter().chain(starts.map(|it| it.block)).map(|block| graph.node(index, block));
    nodes.find(|&node| graph.needs.to_train[node])
}

/// What stands for each `*` of `pattern`, if the module's path ends like that.
fn blanks<'m>(pattern: &str, module: &'m str) -> Option<Vec<&'m str>> {
    let mut parts = module.rsplit('/');
    let mut found = Vec::new();
    for wanted in pattern.rsplit('.') {
        let part = parts.next()?;
        match wanted.split_once('*') {
            Some((start, end)) => found.insert(0, part.strip_prefix(start)?.strip_suffix(end)?),
            None if wanted == part => {}
            None => return None,
        }
    }
    Some(found)
}
