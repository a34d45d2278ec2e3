//! Decides where the helper module must lie for a patched file to be able to import it.

use std::collections::BTreeSet;

use super::HELPER;
use crate::files::{Format, ancestors, ends_in, file_name, join, parent};
use crate::project::{File, Project};
use crate::python::syntax::mentions;

pub struct Placement {
    pub folders: BTreeSet<String>,
    pub import: String,
}

pub fn of(project: &Project, file: usize) -> Placement {
    let path = &project.files[file].path;
    let is_package = |folder: &&str| project.find(&join(folder, "__init__.py")).is_some();
    let package = ancestors(path).take_while(is_package).last();
    let shipped = package.filter(|it| it.is_empty() || project.is_installable(parent(it)));
    if let Some(placement) = shipped.and_then(|package| inside_package(project, file, package)) {
        return placement;
    }
    // Otherwise it goes into each folder that is on `sys.path` when the file runs.
    let mut folders = project.imports.roots[file].clone();
    if project.is_script(file) {
        folders.insert(parent(path).to_owned());
        folders.extend(package.map(|package| parent(package).to_owned()));
        folders.extend(project.is_run_as_module(file).then(String::new));
    }
    folders.extend(loaders_of(project, file).map(|loader| parent(&loader.path).to_owned()));
    let is_notebook = project.files[file].format == Format::Notebook;
    if is_notebook && project.source(file).is_some_and(|it| mentions(it.code(), &["%cd ", "chdir("])) {
        folders.extend(ancestors(path).map(str::to_owned));
    }
    if folders.is_empty() {
        let is_root = |folder: &&str| project.imports.roots.iter().any(|roots| roots.contains(*folder));
        folders.insert(ancestors(path).find(is_root).unwrap_or_default().to_owned());
    }
    if shipped.is_none() || parent(path).is_empty() {
        return Placement { folders, import: format!("import {HELPER}") };
    }
    // It may also run as part of the installed package.
    folders.insert(parent(path).to_owned());
    let import = format!("try:\n    from . import {HELPER}\nexcept ImportError:\n    import {HELPER}");
    Placement { folders, import }
}

/// An installed package takes along only what lies inside it. Nothing, if the file may also run outside the package.
fn inside_package(project: &Project, file: usize, package: &str) -> Option<Placement> {
    let outline = &project.files[file].outline;
    let is_relative = outline.paths.iter().any(|path| path.starts_with('.'));
    let names_package = outline.paths.iter().any(|path| path.split('.').next() == Some(file_name(package)));
    let runs_alone =
        project.is_script(file) && !project.imports.is_imported[file] && !is_relative && !names_package;
    let is_inside = |root: &String| root == package || root.starts_with(&format!("{package}/"));
    // A stray `__init__.py` beside `setup.py` makes no package.
    let is_stray = package.is_empty() && project.is_installable("");
    if runs_alone
        || is_stray
        || project.imports.roots[file].iter().any(is_inside)
        || loaders_of(project, file).next().is_some()
    {
        return None;
    }
    let levels = ancestors(&project.files[file].path).position(|folder| folder == package)? + 1;
    let origin = match () {
        () if is_relative || !project.is_script(file) => ".".repeat(levels),
        () if package.is_empty() => return None,
        () => file_name(package).to_owned(),
    };
    Some(Placement {
        folders: BTreeSet::from([package.to_owned()]),
        import: format!("from {origin} import {HELPER}"),
    })
}

/// The files that load this one by its path.
fn loaders_of(project: &Project, file: usize) -> impl Iterator<Item = &File> {
    project.files.iter().filter(move |other| {
        let mut loaded = other.outline.loaders.iter().filter_map(|it| it.module.as_ref());
        loaded.any(|it| ends_in(project.files[file].module(), it))
    })
}
