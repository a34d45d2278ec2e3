//! Resolves every reference: to a link between files, or to a hit on something that needs CUDA.

use std::collections::BTreeSet;
use std::path::Path;

use portproof_model::Target;
use rayon::prelude::*;
use ruff_text_size::TextSize;

use super::File;
use super::foreign::{Foreign, Foreigners};
use super::modules::{Modules, Resolved, Symbol};
use crate::files::{Format, parent};
use crate::hit::Hit;
use crate::python::outline::{BlockId, Export, Gate, Outline, Reference, TOP, Usage};

/// Stands for a module handed around whole, which may run any of its public definitions.
pub const WHOLE: BlockId = BlockId::MAX;

#[derive(Debug, Clone, Copy)]
pub struct Crossing {
    pub from: BlockId,
    pub file: usize,
    pub to: BlockId,
    pub gate: Gate,
    pub at: TextSize,
}

/// Indexed like the project's files.
#[derive(Default)]
pub struct Imports {
    pub crossings: Vec<Vec<Crossing>>,
    /// By a file other than a test.
    pub is_imported: Vec<bool>,
    /// The folders on `sys.path` through which each file is found, or finds others.
    pub roots: Vec<BTreeSet<String>>,
}

#[derive(Default)]
struct Findings {
    crossings: Vec<Crossing>,
    hits: Vec<Hit>,
    roots: Vec<(usize, String)>,
}

impl Imports {
    /// Also adds the hits on packages and extensions to `files`.
    pub fn resolve(folder: &Path, files: &mut [File], target: Target) -> Self {
        let resolver = Resolver {
            files,
            modules: Modules::new(folder, files),
            foreigners: Foreigners::new(files, target),
            looks_up_modules: files.iter().any(|it| it.outline.traits.looks_up_modules),
        };
        let found: Vec<Findings> = (0..files.len()).into_par_iter().map(|file| resolver.file(file)).collect();
        let count = files.len();
        let mut imports =
            Self { is_imported: vec![false; count], roots: vec![BTreeSet::new(); count], ..Self::default() };
        for (index, (file, found)) in files.iter_mut().zip(found).enumerate() {
            if !file.is_test() {
                let others = found.crossings.iter().filter(|crossing| crossing.file != index);
                others.for_each(|crossing| imports.is_imported[crossing.file] = true);
            }
            for (reached, root) in found.roots {
                imports.roots[reached].insert(root);
            }
            file.hits.extend(found.hits);
            file.outline.references = Vec::new();
            imports.crossings.push(found.crossings);
        }
        imports
    }
}

struct Resolver<'a> {
    files: &'a [File],
    modules: Modules<'a>,
    foreigners: Foreigners<'a>,
    /// Some file picks one of the imported modules by a setting.
    looks_up_modules: bool,
}

impl Resolver<'_> {
    fn file(&self, index: usize) -> Findings {
        let outline = &self.files[index].outline;
        let mut found = Findings::default();
        let resolved: Vec<Resolved> =
            outline.paths.iter().map(|path| self.modules.resolve(index, path)).collect();
        let mut foreign: Vec<Option<Option<Foreign>>> = vec![None; resolved.len()];
        for reference in &outline.references {
            let (path, resolved) = (reference.path as usize, &resolved[reference.path as usize]);
            if reference.usage == Usage::Result {
                found.crossings.extend(self.way_to_result(reference, &resolved.symbol));
                continue;
            }
            self.link(index, reference, resolved, &mut found);
            let is_first_hand = !reference.usage.is_import() || !resolved.is_reexport;
            if reference.usage != Usage::Mention && is_first_hand {
                let foreign = *foreign[path].get_or_insert_with(|| self.foreigners.of(&resolved.symbol));
                let hit = |it| self.foreigners.hit(it, &weighed(reference, resolved, outline), outline);
                found.hits.extend(foreign.and_then(hit));
            }
        }
        self.link_reexports(index, &mut found);
        found
    }

    fn way_to_result(&self, reference: &Reference, function: &Symbol) -> Option<Crossing> {
        let &Symbol::Definition(file, block) = function else { return None };
        let to = self.files[file].outline.result_of(block)?;
        Some(Crossing { from: reference.block, file, to, gate: Gate::Always, at: reference.range.start() })
    }

    fn link(&self, index: usize, reference: &Reference, resolved: &Resolved, found: &mut Findings) {
        let is_certain = !matches!(reference.usage, Usage::MaybeUse | Usage::Loose | Usage::Mention);
        let is_by_name = matches!(reference.usage, Usage::Mention | Usage::Offered | Usage::Entry);
        let gate = if is_certain { Gate::Always } else { Gate::Optional };
        let mut cross = |file, to, gate| {
            found.crossings.push(Crossing {
                from: reference.block,
                file,
                to,
                gate,
                at: reference.range.start(),
            });
        };
        if is_by_name && matches!(resolved.symbol, Symbol::Absent { .. } | Symbol::Value) {
            return;
        }
        if is_by_name || reference.usage.is_import() {
            resolved.runs.iter().for_each(|&file| cross(file, TOP, gate));
        } else if let Some(&home) = resolved.runs.last().filter(|_| resolved.is_lazy) {
            cross(home, TOP, gate);
        }
        match &resolved.symbol {
            _ if reference.usage.is_import() => {}
            Symbol::Definition(file, block) => cross(*file, *block, gate),
            Symbol::Module(file) => cross(*file, WHOLE, Gate::Optional),
            Symbol::Absent { package, name, .. } if name == "__dict__" => {
                let members = self.importable_by_name(&Symbol::Folder(package.clone()));
                members.into_iter().for_each(|file| cross(file, WHOLE, Gate::Optional));
            }
            _ => {}
        }
        if reference.usage == Usage::Mention {
            for file in self.importable_by_name(&resolved.symbol) {
                cross(file, TOP, Gate::Optional);
                cross(file, WHOLE, Gate::Optional);
            }
        }
        if let Some(root) = resolved.root.as_ref().filter(|_| reference.usage == Usage::Import) {
            let importer = self.files[index].outline.traits.has_main.then_some(&index);
            found.roots.extend(resolved.runs.iter().chain(importer).map(|&file| (file, root.clone())));
        }
    }

    /// `import_module("models." + name)` may bring in any module or package of `models`.
    fn importable_by_name(&self, symbol: &Symbol) -> Vec<usize> {
        let folder = match symbol {
            Symbol::Outside(name) if name.contains('.') => return Vec::new(),
            Symbol::Folder(folder) | Symbol::Outside(folder) => folder,
            Symbol::Module(file) if self.files[*file].stem() == "__init__" => parent(&self.files[*file].path),
            _ => return Vec::new(),
        };
        let is_inside = |file: &File| file.format == Format::Python && parent(file.module()) == folder;
        (0..self.files.len()).filter(|&file| is_inside(&self.files[file])).collect()
    }

    /// Whoever holds a package whole can reach what its `__init__.py` imports.
    fn link_reexports(&self, index: usize, found: &mut Findings) {
        let file = &self.files[index];
        if !matches!(file.stem(), "__init__" | "hubconf") && !file.outline.traits.looks_up_names {
            return;
        }
        let imported = file.outline.exports.values().filter_map(|export| match export {
            Export::Import(path) => match self.modules.resolve(index, path).symbol {
                Symbol::Definition(file, block) => Some((file, block)),
                Symbol::Module(file) if self.looks_up_modules => Some((file, WHOLE)),
                _ => None,
            },
            _ => None,
        });
        let mut offered: Vec<_> =
            imported.chain(self.modules.stars(index).iter().map(|&file| (file, WHOLE))).collect();
        offered.sort_unstable();
        let at = TextSize::default();
        found.crossings.extend(offered.into_iter().map(|(file, to)| Crossing {
            from: WHOLE,
            file,
            to,
            gate: Gate::Optional,
            at,
        }));
    }
}

/// A kernel in a table needs no alarm where its import has one. Another file's import may have been allowed to fail.
fn weighed(reference: &Reference, resolved: &Resolved, outline: &Outline) -> Reference {
    let may_be_missing = || resolved.is_reexport || outline.may_lack(&outline.paths[reference.path as usize]);
    let usage = match reference.usage {
        Usage::Entry if !may_be_missing() => Usage::Offered,
        Usage::Loose if !may_be_missing() => Usage::MaybeUse,
        usage => usage,
    };
    Reference { usage, ..*reference }
}
