//! Decides where the helper module must lie for a patched file to be able to import it.

use std::collections::BTreeSet;

use super::HELPER;
use crate::files::{ancestors, file_name, join, parent};
use crate::project::Project;

pub struct Placement {
    pub folders: BTreeSet<String>,
    pub import: String,
}

pub fn of(project: &Project, file: usize) -> Placement {
    let path = &project.files[file].path;
    let is_package = |folder: &&str| project.find(&join(folder, "__init__.py")).is_some();
    let package = ancestors(path).take_while(is_package).last();
    if let Some(placement) = package.and_then(|package| inside_package(project, file, package)) {
        return placement;
    }
    // Otherwise it goes into each folder that is on `sys.path` when the file runs.
    let mut folders = project.imports.roots[file].clone();
    if project.is_script(file) {
        folders.insert(parent(path).to_owned());
        folders.extend(package.map(|package| parent(package).to_owned()));
        folders.extend(project.is_run_as_module(file).then(String::new));
    }
    if folders.is_empty() {
        let is_root = |folder: &&str| project.imports.roots.iter().any(|roots| roots.contains(*folder));
        folders.insert(ancestors(path).find(is_root).unwrap_or_default().to_owned());
    }
    Placement { folders, import: format!("import {HELPER}") }
}

/// An installed package takes along only what lies inside it.
fn inside_package(project: &Project, file: usize, package: &str) -> Option<Placement> {
    let outline = &project.files[file].outline;
    let is_relative = outline.paths.iter().any(|path| path.starts_with('.'));
    let runs_alone = project.is_script(file) && !project.imports.is_imported[file] && !is_relative;
    let is_found_from_inside = project.imports.roots[file]
        .iter()
        .any(|root| root == package || root.starts_with(&format!("{package}/")));
    let is_shipped = package.is_empty() || project.is_installable(parent(package));
    if !is_shipped || runs_alone || is_found_from_inside {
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
