//! Finds the file and the definition behind a dotted name, as Python would.

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use super::File;
use crate::files::{Format, ancestors, file_name, is_below, join, parent};
use crate::python::outline::{BlockId, Export};
use crate::tables;

/// Re-exports are followed this far.
const LONGEST_TRAIL: usize = 12;
/// Installed modules whose names projects also give to files inside their own packages.
#[rustfmt::skip]
const OFTEN_SHADOWED: &[&str] = &[
    "logging", "types", "io", "random", "copy", "queue", "abc", "enum", "tokenize", "inspect", "platform", "string",
    "csv", "pickle", "yaml", "wandb", "tensorboard", "timm", "torchvision", "transformers", "tokenizers", "onnx",
];

#[derive(Debug, Clone, PartialEq)]
pub enum Symbol {
    Definition(usize, BlockId),
    Module(usize),
    /// A package without `__init__.py`.
    Folder(String),
    Value,
    /// A function of a module that this file compiles at run time.
    Compiled(usize),
    /// From an installed package, by its full name.
    Outside(String),
    /// The project's package has no source for this name, as with a module that gets compiled.
    Absent {
        package: String,
        name: String,
        /// What follows `name` in the dotted name.
        rest: Vec<String>,
    },
}

#[derive(Debug)]
pub struct Resolved {
    /// The files that importing the name runs, outermost first.
    pub runs: Vec<usize>,
    /// The folder that must be on `sys.path`, for an absolute name.
    pub root: Option<String>,
    pub symbol: Symbol,
    /// The name leads to `symbol` through another file's import.
    pub is_reexport: bool,
    /// The last of `runs` is imported only when the name is used.
    pub is_lazy: bool,
}

pub struct Modules<'a> {
    files: &'a [File],
    /// `a/b` for both `a/b.py` and `a/b/__init__.py`.
    by_stem: FxHashMap<&'a str, usize>,
    /// The same in lower case.
    by_lower_stem: FxHashMap<String, usize>,
    folders: FxHashSet<&'a str>,
    /// For each name, the folders that hold a module or package of that name.
    holders: FxHashMap<&'a str, Vec<&'a str>>,
    /// The folders with a file that adds to `sys.path`.
    extending: FxHashSet<&'a str>,
    /// The scanned folder's name, if it is itself a package.
    own_name: Option<String>,
    stars: Vec<Vec<usize>>,
}

impl<'a> Modules<'a> {
    pub fn new(folder: &Path, files: &'a [File]) -> Self {
        let mut by_stem = FxHashMap::default();
        let mut folders = FxHashSet::default();
        for (index, file) in files.iter().enumerate().filter(|(_, file)| file.format == Format::Python) {
            let Some(stem) = file.path.strip_suffix(".py") else { continue };
            by_stem.insert(if file_name(stem) == "__init__" { parent(stem) } else { stem }, index);
            folders.extend(ancestors(&file.path));
        }
        let mut holders: FxHashMap<&str, Vec<&str>> = FxHashMap::default();
        by_stem.keys().for_each(|stem: &&str| holders.entry(file_name(stem)).or_default().push(parent(stem)));
        let bare = folders.iter().filter(|folder: &&&str| !by_stem.contains_key(**folder));
        bare.for_each(|folder| holders.entry(file_name(folder)).or_default().push(parent(folder)));
        holders.values_mut().for_each(|holders| holders.sort_unstable());
        let own_name =
            folder.file_name().filter(|_| by_stem.contains_key("")).map(|name| name.to_string_lossy().into());
        let modules = files.iter().enumerate().filter(|(_, file)| file.format == Format::Python);
        let by_lower_stem = modules.map(|(index, file)| (file.module().to_lowercase(), index)).collect();
        let extending = files.iter().filter(|it| it.outline.traits.extends_path && !it.is_side_matter());
        let extending = extending.map(|it| parent(&it.path)).collect();
        let mut modules = Self {
            files,
            by_stem,
            by_lower_stem,
            folders,
            holders,
            extending,
            own_name,
            stars: vec![Vec::new(); files.len()],
        };
        let stars_of = |from: usize| {
            let imports = files[from].outline.star_imports.iter();
            imports.filter_map(|path| modules.resolve(from, path).runs.pop()).collect()
        };
        modules.stars = (0..files.len()).map(stars_of).collect();
        modules
    }

    fn is_package(&self, folder: &str) -> bool {
        self.by_stem.get(folder).is_some_and(|&file| self.files[file].stem() == "__init__")
    }

    pub fn stars(&self, file: usize) -> &[usize] {
        &self.stars[file]
    }

    pub fn resolve(&self, from: usize, path: &str) -> Resolved {
        self.follow(from, path, 0)
    }

    fn follow(&self, from: usize, path: &str, steps: usize) -> Resolved {
        let bare =
            |symbol| Resolved { runs: Vec::new(), root: None, symbol, is_reexport: true, is_lazy: false };
        if let Some(name) = path.strip_prefix("*.") {
            return bare(self.starred(from, &[name], steps).unwrap_or(Symbol::Value));
        }
        let name = path.trim_start_matches('.');
        let parts: Vec<&str> = name.split('.').filter(|part| !part.is_empty()).collect();
        let outside = || Resolved { is_reexport: false, ..bare(Symbol::Outside(name.to_owned())) };
        match path.len() - name.len() {
            0 if parts.is_empty() => bare(Symbol::Value),
            0 => self
                .absolute(from, &parts, steps)
                .or_else(|| self.miscased(from, &parts, steps))
                .unwrap_or_else(outside),
            level => match ancestors(&self.files[from].path).nth(level - 1) {
                Some(package) => self.descend(package, true, &parts, steps),
                None => bare(Symbol::Value),
            },
        }
    }

    fn absolute(&self, from: usize, parts: &[&str], steps: usize) -> Option<Resolved> {
        let file = &self.files[from];
        let under = |root: &str| {
            let top = join(root, parts[0]);
            let exists =
                self.by_stem.get(top.as_str()).is_some_and(|&found| found != from || self.is_package(&top))
                    || !self.by_stem.contains_key(top.as_str()) && self.folders.contains(top.as_str());
            let resolved = exists.then(|| self.descend(root, false, parts, steps))?;
            // A bare folder is as likely to hold the sources of a compiled module of that name.
            let is_real = !resolved.runs.is_empty()
                || matches!(resolved.symbol, Symbol::Folder(_)) && parts.len() > 1
                || matches!(&resolved.symbol, Symbol::Absent { name, package, .. } if name == "_ext" || name == "__dict__" || *package != top || self.is_built_in(package, name));
            is_real.then(|| Resolved { root: Some(root.to_owned()), ..resolved })
        };
        let likely = ancestors(&file.path).filter(|folder| folder.is_empty() || !self.is_package(folder));
        if self.own_name.as_deref() == Some(parts[0]) && !self.by_stem.contains_key(parts[0]) {
            // The package may be a bare folder of the same name inside it.
            return under("").or_else(|| Some(self.descend("", true, &parts[1..], steps)));
        }
        let is_installed =
            || OFTEN_SHADOWED.contains(&parts[0]) || tables::package_of_module(parts[0]).is_some();
        let beside_script =
            file.outline.traits.has_main.then(|| parent(&file.path)).filter(|_| !is_installed());
        if let Some(found) =
            self.best_of(parts[0], beside_script.into_iter().chain(likely).chain(["src"]).filter_map(under))
        {
            return Some(found);
        }
        // What is left was put on the path by hand, or installed from a subfolder.
        let is_compiled =
            || self.files.iter().flat_map(|file| &file.outline.extensions).any(|name| name == parts[0]);
        let holders = self.holders.get(parts[0]).filter(|_| !is_installed() && !is_compiled())?.iter();
        let is_plausible = |holder: &&&str| {
            file.outline.traits.extends_path
                || (!self.is_package(holder) || matches!(file_name(holder), "lib" | "src"))
                    && [parent(&file.path), holder].iter().any(|folder| self.extending.contains(folder))
                || ancestors(&file.path).any(|folder| folder == **holder)
                || !self.is_package(holder) && self.is_package(&join(holder, parts[0]))
                || !self.is_package(holder)
                    && parts.len() > 1
                    && self.by_stem.contains_key(&*join(holder, &parts[..2].join("/")))
        };
        let shared =
            |holder: &&&str| holder.bytes().zip(file.path.bytes()).take_while(|(a, b)| a == b).count();
        let mut holders: Vec<&&str> = holders.filter(is_plausible).collect();
        holders.sort_by_key(|holder| std::cmp::Reverse(shared(holder)));
        self.best_of(parts[0], holders.into_iter().filter_map(|holder| under(holder)))
    }

    /// The first, but inside the folder `net`, the name `net.layers` does not mean the neighbour `net.py`.
    fn best_of(&self, top: &str, mut found: impl Iterator<Item = Resolved>) -> Option<Resolved> {
        let is_dead_end = |it: &Resolved| {
            matches!((&it.symbol, &it.runs[..]), (Symbol::Absent { .. }, [file]) if self.files[*file].stem() == top)
                && !it.is_reexport
        };
        let first = found.next()?;
        Some(if is_dead_end(&first) { found.find(|it| !is_dead_end(it)).unwrap_or(first) } else { first })
    }

    /// A build script in `folder` declares an extension of this name.
    fn is_built_in(&self, folder: &str, name: &str) -> bool {
        let script = self.by_stem.get(join(folder, "setup").as_str());
        script.is_some_and(|&it| self.files[it].outline.extensions.iter().any(|declared| declared == name))
    }

    /// `from Mynet import Net` beside `MyNet.py` means that file, if it defines `Net`. The user will correct the name.
    fn miscased(&self, from: usize, parts: &[&str], steps: usize) -> Option<Resolved> {
        let [module, name, ..] = parts else { return None };
        let folder = parent(&self.files[from].path);
        let &found = self.by_lower_stem.get(&join(folder, module).to_lowercase())?;
        let stem = self.files[found].module();
        let defines = matches!(self.files[found].outline.exports.get(*name), Some(Export::Definition(_)));
        (defines && found != from && file_name(stem) != *module)
            .then(|| self.descend(stem, true, &parts[1..], steps))
    }

    fn descend(&self, start: &str, start_is_package: bool, parts: &[&str], steps: usize) -> Resolved {
        let mut stem = start.to_owned();
        let mut module = self.by_stem.get(start).copied().filter(|_| start_is_package);
        let mut runs: Vec<usize> = module.into_iter().collect();
        let mut rest = parts;
        while let [part, after @ ..] = rest {
            let next = join(&stem, part);
            let found = self.by_stem.get(next.as_str()).copied();
            if found.is_none() && !self.folders.contains(next.as_str()) {
                break;
            }
            runs.extend(found);
            (stem, module, rest) = (next, found, after);
        }
        let home = module.zip(rest.first()).and_then(|(package, name)| self.lazy_home(package, name));
        runs.extend(home);
        let module = home.or(module);
        let (symbol, is_reexport) = match (module, rest) {
            (Some(module), []) => self.module_or_namesake(module, steps),
            (Some(module), _) => self.member(module, rest, steps),
            (None, []) => (Symbol::Folder(stem), false),
            (None, _) => (absent(&stem, rest), false),
        };
        Resolved { runs, root: None, symbol, is_reexport, is_lazy: home.is_some() }
    }

    /// A package with a `__getattr__` imports a name when it is asked for, from the one module that defines it.
    fn lazy_home(&self, package: usize, name: &str) -> Option<usize> {
        let exports = &self.files[package].outline.exports;
        if self.files[package].stem() != "__init__"
            || !exports.contains_key("__getattr__")
            || exports.contains_key(name)
        {
            return None;
        }
        let folder = parent(&self.files[package].path);
        let mut homes = (0..self.files.len()).filter(|&it| {
            matches!(self.files[it].outline.exports.get(name), Some(Export::Definition(_)))
                && is_below(folder, &self.files[it].path)
        });
        homes.next().filter(|_| homes.next().is_none())
    }

    /// After `from .render import render`, the package's `render` is the function.
    fn module_or_namesake(&self, module: usize, steps: usize) -> (Symbol, bool) {
        match self.files[module].outline.exports.get(self.files[module].stem()) {
            Some(Export::Import(path)) if path.contains("_C.") && steps < LONGEST_TRAIL => {
                (self.follow(module, path, steps + 1).symbol, true)
            }
            Some(Export::Definition(block)) => (Symbol::Definition(module, *block), false),
            _ => (Symbol::Module(module), false),
        }
    }

    fn member(&self, module: usize, parts: &[&str], steps: usize) -> (Symbol, bool) {
        match self.exported(module, parts, steps).or_else(|| self.starred(module, parts, steps)) {
            Some(symbol @ Symbol::Absent { .. }) if self.imports_from_itself(module, parts[0]) => {
                (symbol, false)
            }
            Some(symbol) => (symbol, true),
            None if parts[0].starts_with("__") => (Symbol::Module(module), false),
            None => (absent(parent(&self.files[module].path), parts), false),
        }
    }

    /// `from . import _C` in a package's `__init__.py` leads back to the same file.
    fn imports_from_itself(&self, module: usize, name: &str) -> bool {
        let file = &self.files[module];
        let whole = format!(".{}.{name}", parent(&file.path).replace('/', "."));
        let is_own = |path: &String| {
            *path == format!(".{name}")
                || path.contains('.') && whole.ends_with(&format!(".{}", path.trim_start_matches('.')))
        };
        match file.outline.exports.get(name) {
            Some(Export::Import(path)) => is_own(path),
            // So does a star import of a module that asks the package for the name.
            None if file.stem() == "__init__" => {
                let mut starred = self.stars[module].iter().map(|&it| &self.files[it].outline.exports);
                starred.any(|it| matches!(it.get(name), Some(Export::Import(path)) if is_own(path)))
            }
            _ => false,
        }
    }

    fn exported(&self, module: usize, parts: &[&str], steps: usize) -> Option<Symbol> {
        Some(match self.files[module].outline.exports.get(parts[0])? {
            Export::Definition(block) => Symbol::Definition(module, *block),
            Export::Import(path) if steps < LONGEST_TRAIL => {
                let full = parts[1..].iter().fold(path.clone(), |path, part| path + "." + part);
                self.follow(module, &full, steps + 1).symbol
            }
            Export::Import(_) => absent(parent(&self.files[module].path), parts),
            Export::Compiled if parts.len() > 1 => Symbol::Compiled(module),
            Export::Compiled | Export::Value => Symbol::Value,
        })
    }

    fn starred(&self, module: usize, parts: &[&str], steps: usize) -> Option<Symbol> {
        let mut waiting = self.stars[module].clone();
        let mut seen = FxHashSet::default();
        while let Some(next) = waiting.pop() {
            if self.files[next].outline.exports.contains_key(parts[0]) {
                return self.exported(next, parts, steps);
            }
            if !self.stars[next].is_empty() && seen.insert(next) {
                waiting.extend(&self.stars[next]);
            }
        }
        None
    }
}

/// A compiled module may be imported straight from the folder that its build leaves, as `build.lib.ops`.
fn absent(package: &str, parts: &[&str]) -> Symbol {
    let at = parts.iter().position(|part| !matches!(*part, "build" | "lib")).unwrap_or(0);
    let rest = parts[at + 1..].iter().map(|&part| part.to_owned()).collect();
    Symbol::Absent { package: package.to_owned(), name: parts[at].to_owned(), rest }
}
