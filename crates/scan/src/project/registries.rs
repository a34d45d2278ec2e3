//! Fetches from a registry that can only come to code which needs CUDA.

use rustc_hash::FxHashMap;

use super::File;
use super::chosen::Chosen;
use super::graph::{Graph, Node};
use crate::python::facts::Word;
use crate::python::outline::{BlockId, Export, Key};

pub fn needy_fetches(files: &[File], graph: &Graph) -> Vec<Chosen> {
    let placed = |list: fn(&File) -> &[(Key, BlockId)]| {
        let own = files.iter().enumerate().filter(|(_, file)| !file.is_test());
        own.flat_map(move |(index, file)| {
            list(file).iter().map(move |&(key, block)| (key, graph.node(index, block)))
        })
    };
    // The first entry of each registry and of each name in it, unless one of them can do without CUDA.
    let mut needy: FxHashMap<(Word, Option<Word>), Option<Node>> = FxHashMap::default();
    for (key, entry) in placed(|file| &file.outline.registered) {
        for name in [None, key.name] {
            let first = needy.entry((key.registry, name)).or_insert(Some(entry));
            *first = first.filter(|_| graph.needs.to_train[entry]);
        }
    }
    // One that is imported from an installed package has entries that cannot be seen.
    let is_own = |registry: Word| {
        let mut exports = files.iter().flat_map(|file| &file.outline.exports);
        exports.any(|(name, export)| matches!(export, Export::Value) && Word::of(name) == registry)
    };
    let fetched = |(Key { registry, name }, from)| {
        let to = (*needy.get(&(registry, name))?).filter(|_| name.is_some() || is_own(registry))?;
        Some(Chosen { from: Some(from), to, value: String::new(), path: String::new() })
    };
    placed(|file| &file.outline.fetches).filter_map(fetched).collect()
}
