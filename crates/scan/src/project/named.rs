//! The modules and definitions that a setting names, where the code fetches them by that name.

use rustc_hash::{FxHashMap, FxHashSet};

use super::File;
use super::chosen::{Chosen, Vote};
use super::graph::{Graph, Node};
use super::imports::WHOLE;
use super::runs::Run;
use crate::choices::{Setting, is_choosing};
use crate::files::{Format, ancestors, ends_in, file_name, parent, shared_folders};
use crate::python::outline::{BlockId, Export, Gate, TOP};
use crate::python::syntax::{has_word, mentions};

/// Modules with these in their path have a `forward` too, but are not what gets trained.
const NOT_MODELS: &[&str] = &["loss", "criteri", "data", "augment", "transforms", "callback", "lpips"];

/// What a loader adds to a setting to find its file: `--model gan` for `gan_model.py`.
const ROLES: &[&str] = &["_model", "_net", "_network", "_arch", "_trainer"];

/// What every module of a folder of models offers to its loader, in lower case and without underscores.
#[rustfmt::skip]
const MAKERS: &[&str] = &[
    "model", "network", "net", "exp", "makemodel", "getmodel", "buildmodel", "createmodel", "getposenet", "getsegmodel",
    "getclsnet", "getmodelspec", "get", "build",
];

/// The modules and definitions that any run names by a dotted name, a path or a class's name.
pub fn named_in(files: &[File], graph: &Graph, runs: &[Run]) -> Vec<(usize, BlockId)> {
    let settings = runs.iter().flat_map(|run| &run.settings).map(|(setting, _)| *setting);
    let values: FxHashSet<&str> = settings
        .filter(|it| it.is_import() || it.value.contains(|c: char| c == '.' || c.is_uppercase()))
        .map(|it| it.value.as_str())
        .collect();
    if values.is_empty() {
        return Vec::new();
    }
    let names = Names::new(files, graph);
    let mut blocks = Vec::new();
    for value in values {
        // A script is started, and only a full name can mean a part of it.
        let is_script = |file: usize| files[file].outline.traits.has_main;
        let module = names.module(value).filter(|&file| !is_script(file));
        blocks.extend(module.into_iter().flat_map(|file| [(file, TOP), (file, WHOLE)]));
        for &(file, node) in
            names.defining(value).filter(|(file, _)| value.contains('.') || !is_script(*file))
        {
            blocks.extend([(file, TOP), (file, graph.block_of(node) as BlockId)]);
        }
    }
    blocks.sort_unstable();
    blocks.dedup();
    blocks
}

/// The modules and definitions that a setting can name.
pub struct Names<'a> {
    files: &'a [File],
    graph: &'a Graph,
    /// By the last word of their dotted name.
    modules: FxHashMap<&'a str, Vec<usize>>,
    /// By their own name, and by the one that they are registered under.
    definitions: FxHashMap<&'a str, Vec<(usize, Node)>>,
    /// The modules and packages directly inside a folder that is loaded from by name, in lower case.
    members: FxHashMap<String, Vec<usize>>,
    /// Those folders.
    pub folders: FxHashSet<&'a str>,
}

impl<'a> Names<'a> {
    pub fn new(files: &'a [File], graph: &'a Graph) -> Self {
        let loaders = files.iter().flat_map(|file| &file.outline.loaders);
        let patterns = files.iter().flat_map(|file| &file.outline.loaded_folders);
        let mut names = Self {
            files,
            graph,
            modules: FxHashMap::default(),
            definitions: FxHashMap::default(),
            members: FxHashMap::default(),
            folders: loaders
                .map(|loader| &loader.within)
                .chain(patterns)
                .map(String::as_str)
                .filter(|it| !it.is_empty())
                .collect(),
        };
        let by_eval = files.iter().any(|it| it.outline.traits.looks_up_modules);
        for (index, file) in
            files.iter().enumerate().filter(|(_, it)| it.format == Format::Python && !it.is_test())
        {
            let module = file.module();
            names.modules.entry(file_name(module)).or_default().push(index);
            // A module that is handed around whole, as in a table of models, is picked by its name too. `eval` may pick
            // any that is imported.
            let is_loaded = names.folders.iter().any(|folder| parent(module).ends_with(folder))
                || graph.is_used[graph.node(index, if by_eval { TOP } else { WHOLE })] && is_model(file);
            if is_loaded && may_hold_model(module) {
                let name = file_name(module).to_lowercase();
                let word = ROLES.iter().find_map(|role| name.strip_suffix(role)).map(str::to_owned);
                word.into_iter()
                    .chain([name])
                    .for_each(|name| names.members.entry(name).or_default().push(index));
            }
            for definition in file.outline.outermost() {
                // fairseq registers an architecture under its model's name and then its own.
                let model = match &definition.aliases[..] {
                    [model, _] => {
                        file.outline.definitions.iter().find(|it| it.aliases == std::slice::from_ref(model))
                    }
                    _ => None,
                };
                let meant = model.unwrap_or(definition);
                for name in [&definition.name].into_iter().chain(&definition.aliases) {
                    names.definitions.entry(name).or_default().push((index, graph.node(index, meant.block)));
                }
            }
            // `vit_base = vit_base_patch16` gives a model a second name.
            let exports = is_model(file).then_some(&file.outline.exports);
            for (name, export) in exports.into_iter().flatten() {
                if let Export::Definition(block) = export
                    && file.outline.definitions.iter().any(|it| it.block == *block && it.name != *name)
                {
                    names.definitions.entry(name).or_default().push((index, graph.node(index, *block)));
                }
            }
        }
        names
    }

    fn needs(&self, node: Node) -> bool {
        self.graph.needs.to_train[node]
    }

    /// The models of a folder that is loaded from by name, if all of them need CUDA.
    pub fn only_needy_in(&self, folder: &str) -> Vec<Chosen> {
        let is_inside = |&index: &usize| {
            let file = &self.files[index];
            file.format == Format::Python
                && ends_in(parent(file.module()), folder)
                && may_hold_model(&file.path)
        };
        let chosen = |(file, made): (usize, Node)| {
            let to = [self.graph.node(file, TOP), made].into_iter().find(|&it| self.needs(it))?;
            Some(Chosen { from: None, to, value: String::new(), path: String::new() })
        };
        let models =
            (0..self.files.len()).filter(is_inside).filter_map(|it| Some((it, self.namesake(it).next()?)));
        models.map(chosen).collect::<Option<_>>().unwrap_or_default()
    }

    /// Nothing, for a run that names no model.
    pub fn vote(&self, run: &Run) -> Option<Vote> {
        let mut names_model = false;
        let named = run.settings.iter().flat_map(|(setting, path)| {
            self.named_by(setting, path).into_iter().map(move |node| (node, setting.value.as_str(), *path))
        });
        let imported = run.files.iter().flat_map(|&file| {
            let path = self.files[file].path.as_str();
            self.models_imported_by(file)
                .chain(self.recipes_in(file))
                .map(move |node| (node, self.files[self.graph.file_of(node)].stem(), path))
        });
        let needy =
            named.chain(imported).inspect(|_| names_model = true).find(|(node, ..)| self.needs(*node));
        let chosen = needy.map(|(to, value, path)| Chosen {
            from: None,
            to,
            value: value.to_owned(),
            path: path.to_owned(),
        });
        names_model.then_some((run.standing, chosen))
    }

    /// The blocks that run because of `setting`, if it names a model or something that needs CUDA.
    fn named_by(&self, setting: &Setting, path: &str) -> Vec<Node> {
        let top = |file| self.graph.node(file, TOP);
        let (package, last) = setting.value.rsplit_once('.').unwrap_or(("", &setting.value));
        if setting.is_import() {
            return self
                .module(&setting.value)
                .map(top)
                .filter(|&node| self.needs(node))
                .into_iter()
                .collect();
        }
        let makes_model =
            |&file: &usize| is_model(&self.files[file]) || self.namesake(file).any(|it| self.needs(it));
        if let Some(file) = self.module(&setting.value).filter(|_| !package.is_empty()).filter(makes_model) {
            return self.namesake(file).chain([top(file)]).collect();
        }
        let definitions = self.defining(&setting.value);
        // Of several with one name the nearest is meant, and among equals one that runs.
        let nearness = |(file, _): &(usize, Node)| shared_folders(&self.files[*file].path, path);
        let nearest = definitions.clone().map(nearness).max();
        let definitions = definitions.filter(|it| Some(nearness(it)) == nearest);
        let blocks = |&(file, node): &(usize, Node)| [top(file), node];
        let is_needy = |it: &&(usize, Node)| blocks(it).into_iter().any(|node| self.needs(node));
        let meant = definitions.clone().find(|it| !is_needy(it)).or(definitions.clone().next());
        let is_class_or_path = !package.is_empty() || last.contains(char::is_uppercase);
        let only_measures_or_loads =
            |file: usize| has_word(&self.files[file].path, &["metric", "eval", "data"]);
        let meant = meant.filter(|it| {
            is_model(&self.files[it.0]) || is_needy(it) && is_class_or_path && !only_measures_or_loads(it.0)
        });
        let members = self.members.get(&setting.value.to_lowercase()).filter(|_| is_choosing(&setting.key));
        meant
            .into_iter()
            .flat_map(blocks)
            .chain(members.into_iter().flatten().flat_map(|&file| self.namesake(file).chain([top(file)])))
            .collect()
    }

    /// The definitions of that name, inside the package that it starts with, if any.
    fn defining(&self, name: &str) -> impl Iterator<Item = &(usize, Node)> + Clone {
        let (package, last) = name.rsplit_once('.').unwrap_or(("", name));
        let home = self.module(package);
        self.definitions.get(last).into_iter().flatten().filter(move |(file, _)| {
            package.is_empty()
                || home.is_some_and(|home| self.files[*file].path.starts_with(self.files[home].module()))
        })
    }

    /// What a loader takes from a module: `GanModel` from `gan_model.py`, or one that every such module has.
    fn namesake(&self, file: usize) -> impl Iterator<Item = Node> {
        let bare = |name: &str| name.replace('_', "").to_lowercase();
        let definitions = self.files[file].outline.outermost();
        let named = |name: &str| definitions.clone().find(|it| bare(&it.name) == name);
        let own = bare(file_name(self.files[file].module()));
        let taken = [own.as_str()].iter().chain(MAKERS).find_map(|name| named(name));
        taken.map(|it| self.graph.node(file, it.block)).into_iter()
    }

    /// The settings may leave out the first packages of a name.
    fn module(&self, name: &str) -> Option<usize> {
        let tail = name.replace('.', "/");
        let is_meant = |&file: &usize| ends_in(self.files[file].module(), &tail);
        self.modules.get(file_name(&tail))?.iter().copied().find(is_meant)
    }

    /// An experiment that is loaded by name from a folder of settings builds its model in a function.
    fn recipes_in(&self, index: usize) -> impl Iterator<Item = Node> {
        let file = &self.files[index];
        let is_loaded = file.stem() != "__init__"
            && ancestors(&file.path).any(|above| self.folders.iter().any(|folder| above.ends_with(folder)));
        let recipes = file.outline.outermost().filter(move |_| is_loaded);
        recipes.map(move |it| self.graph.node(index, it.block))
    }

    /// A configuration written in Python chooses a model by importing it.
    fn models_imported_by(&self, file: usize) -> impl Iterator<Item = Node> {
        let is_python = self.files[file].format.is_python();
        let edges = if is_python { self.graph.edges_from(self.graph.node(file, TOP)) } else { &[] };
        edges.iter().filter(|edge| edge.gate == Gate::Always).map(|edge| edge.to()).filter(|&node| {
            let file = &self.files[self.graph.file_of(node)];
            is_model(file) && !file.is_settings()
        })
    }
}

fn is_model(file: &File) -> bool {
    file.passes().next().is_some() && may_hold_model(&file.path)
}

fn may_hold_model(path: &str) -> bool {
    !mentions(path, NOT_MODELS) && !has_word(path, &["metric"])
}
