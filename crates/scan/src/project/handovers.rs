//! Code that runs though no import statement leads to it: it is loaded by name, or started as another process.

use super::graph::{Edge, Graph};
use super::imports::{Imports, WHOLE};
use super::reach::{Reach, State};
use super::runs::Run;
use super::{File, Project, named};
use crate::files::{Format, ancestors, ends_in, parent, shared_folders};
use crate::python::outline::{BlockId, Gate, Loader, MAIN, TOP};

impl Graph {
    pub(super) fn add_handovers(
        &self,
        files: &[File],
        imports: &Imports,
        runs: &[Run],
        edges: &mut Vec<Edge>,
    ) {
        self.add_loads_by_name(files, imports, runs, edges);
        self.add_loads_by_path(files, edges);
        self.add_loads_below_folders(files, edges);
        self.add_loads_of_folders(files, edges);
        self.add_launches(files, imports, edges);
        self.add_default_files(files, edges);
    }

    /// Code that imports by name may come to whatever the settings name, and to any module that nothing imports.
    fn add_loads_by_name(&self, files: &[File], imports: &Imports, runs: &[Run], edges: &mut Vec<Edge>) {
        let mut loaders =
            files.iter().enumerate().filter(|(_, file)| file.outline.traits.loads_by_name).peekable();
        if loaders.peek().is_none() {
            return;
        }
        let is_orphan = |&file: &usize| {
            is_module(&files[file]) && !imports.is_imported[file] && !files[file].outline.traits.does_work
        };
        let orphans: Vec<_> = (0..files.len()).filter(is_orphan).flat_map(whole_module).collect();
        let named = named::named_in(files, self, runs);
        for (index, file) in loaders {
            let calls = &file.outline.loaders;
            let load = |from, to, at| self.edge((index, from), to, Gate::Optional).placed(at);
            let first = calls.first().map(|call| call.at).unwrap_or_default();
            edges.extend(orphans.iter().map(|&to| load(TOP, to, first)));
            for call in calls.iter().filter(|call| call.loads_all.is_none()) {
                edges.extend(named.iter().map(|&to| load(call.block, to, call.at)));
            }
        }
    }

    fn add_loads_by_path(&self, files: &[File], edges: &mut Vec<Edge>) {
        for (index, file) in files.iter().enumerate() {
            for loader in &file.outline.loaders {
                let Some(loaded) = loader.module.as_ref().and_then(|it| find_module(files, it, index)) else {
                    continue;
                };
                for (block, gate) in [(TOP, Gate::Always), (WHOLE, Gate::Optional)] {
                    edges.push(self.edge((index, loader.block), (loaded, block), gate).placed(loader.at));
                }
            }
        }
    }

    /// `import_module(f"apps.{name}.train")` may come to any module below `apps`.
    fn add_loads_below_folders(&self, files: &[File], edges: &mut Vec<Edge>) {
        for (index, file) in files.iter().enumerate() {
            for loader in file.outline.loaders.iter().filter(|loader| loader.goes_deeper) {
                let is_below = |&other: &usize| {
                    is_module(&files[other])
                        && ancestors(&files[other].path).any(|it| ends_in(it, &loader.within))
                };
                let loaded = (0..files.len()).filter(is_below).flat_map(whole_module);
                edges.extend(
                    loaded.map(|to| self.edge((index, loader.block), to, Gate::Optional).placed(loader.at)),
                );
            }
        }
    }

    /// A package may import every module beside its `__init__.py`, to fill a registry.
    fn add_loads_of_folders(&self, files: &[File], edges: &mut Vec<Edge>) {
        for (index, package) in files.iter().enumerate().filter(|(_, file)| file.stem() == "__init__") {
            let folder = parent(&package.path);
            let is_beside = |&other: &usize| {
                files[other].format == Format::Python && parent(&files[other].path) == folder
            };
            for loader in package
                .outline
                .loaders
                .iter()
                .filter(|it| it.loads_all.is_some() && folder.ends_with(&it.within))
            {
                let load =
                    |other| self.edge((index, loader.block), (other, TOP), Gate::Always).placed(loader.at);
                let is_loaded =
                    |&other: &usize| loader.loads_all.iter().all(|it| it.let_through(&files[other].path));
                edges.extend((0..files.len()).filter(is_beside).filter(is_loaded).map(load));
            }
        }
    }

    /// A command counts if its file, or one that this imports, starts programs.
    fn add_launches(&self, files: &[File], imports: &Imports, edges: &mut Vec<Edge>) {
        let starts = |file: usize| files[file].outline.traits.may_start_python;
        let can_start =
            |file: usize| starts(file) || imports.crossings[file].iter().any(|it| starts(it.file));
        for (index, file) in files.iter().enumerate().filter(|(index, _)| can_start(*index)) {
            for launch in &file.outline.launches {
                let as_package = || find_module(files, &format!("{}/__main__", launch.module), index);
                let script = as_package().or_else(|| find_module(files, &launch.module, index));
                for to in script.into_iter().flat_map(|script| [(script, TOP), (script, MAIN)]) {
                    edges.push(self.edge((index, launch.block), to, Gate::Always).placed(launch.at));
                }
            }
        }
    }

    /// An option whose default is a Python file, such as `--config exps/base.py`, has that file loaded.
    fn add_default_files(&self, files: &[File], edges: &mut Vec<Edge>) {
        for (index, file) in files.iter().enumerate() {
            let modules = file.outline.defaults.cited.iter().filter_map(|path| path.strip_suffix(".py"));
            let loaded =
                modules.filter_map(|it| find_module(files, it.trim_start_matches(['.', '/']), index));
            edges.extend(loaded.flat_map(whole_module).map(|to| self.edge((index, TOP), to, Gate::Optional)));
        }
    }
}

impl Project {
    /// Whether a script that trains or tries a model hands over to code that cannot be told, and so comes to none of the models that are its own.
    pub(super) fn loses_trail(&self, job: usize, reach: &Reach) -> bool {
        let hands_over = |(index, file): (usize, &File)| {
            let is_called = |it: &Loader| reach.of(self.graph.node(index, it.block)) != State::Unreached;
            self.is_reached(index, reach) && file.outline.traits.may_start_python
                || file.outline.loaders.iter().any(is_called)
        };
        let own = self.files.iter().enumerate().filter(|(_, file)| !file.is_side_matter());
        let mut models = own
            .flat_map(|(index, file)| file.passes().map(move |block| (file, self.graph.node(index, block))))
            .filter(|(file, _)| self.files[job].runs_models_in(&file.path))
            .peekable();
        self.files[job].is_job()
            && self.files.iter().enumerate().any(hands_over)
            && models.peek().is_some()
            && models.all(|(_, pass)| reach.of(pass) == State::Unreached)
    }
}

fn is_module(file: &File) -> bool {
    file.format == Format::Python && !file.is_test() && !file.outline.traits.has_main
}

fn whole_module(file: usize) -> [(usize, BlockId); 2] {
    [(file, TOP), (file, WHOLE)]
}

/// The nearest other file whose path ends so. A build script has findings of its own, and runs no model.
fn find_module(files: &[File], ending: &str, from: usize) -> Option<usize> {
    let fits = |&index: &usize| {
        let file = &files[index];
        index != from && file.format.is_python() && file.stem() != "setup" && ends_in(file.module(), ending)
    };
    let nearness = |&index: &usize| {
        (shared_folders(&files[index].path, &files[from].path), std::cmp::Reverse(files[index].path.len()))
    };
    (0..files.len()).filter(fits).max_by_key(nearness)
}
