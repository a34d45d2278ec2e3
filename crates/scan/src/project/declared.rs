//! The commands and plugins that installing the project adds, which its build files declare.

use std::sync::LazyLock;

use regex::Regex;

use super::File;
use super::readme::Readme;
use crate::choices::MOST_VALUES;
use crate::files::{Format, Source, ends_in, is_below, parent};
use crate::python::outline::{Export, Gate, Link, MAIN};

/// `command = "package.module:member"`.
#[derive(Debug, Clone)]
pub struct Declared {
    command: String,
    /// As a path.
    module: String,
    member: String,
    /// It is listed for nerfstudio's trainer.
    is_method: bool,
}

/// Of `setup.py`, `setup.cfg` or `pyproject.toml`.
pub fn read(source: &Source) -> Vec<Declared> {
    static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)([\w.-]+)["']?\s*=\s*["']?([A-Za-z_][\w.]*):([A-Za-z_]\w*)"#)
            .expect("a valid pattern")
    });
    let (mut group, mut found) = ("", Vec::new());
    for line in source.lines().filter_map(|(_, line)| line.split('#').next()) {
        let opened = ["method_configs", "scripts"].into_iter().find(|it| line.contains(it));
        let opens_other =
            line.starts_with('[') || line.trim_end().ends_with(['=', '[']) && line.contains('.');
        group = opened.or(opens_other.then_some("")).unwrap_or(group);
        found.extend(ENTRY.captures_iter(line).filter(|_| !group.is_empty()).map(|entry| Declared {
            command: entry[1].to_owned(),
            module: entry[2].replace('.', "/"),
            member: entry[3].to_owned(),
            is_method: group == "method_configs",
        }));
    }
    found.truncate(MOST_VALUES);
    found
}

/// Makes a script of each command's module, which the README's commands of that name then start.
pub fn mark(files: &mut [File], readme: &mut Readme) {
    let own = files.iter().filter(|file| !file.is_side_matter());
    let declared =
        own.flat_map(|file| file.declared.iter().map(|it| (parent(&file.path).to_owned(), it.clone())));
    for (folder, Declared { command, module, member, is_method }) in declared.collect::<Vec<_>>() {
        let fits = |it: &&mut File| {
            it.format == Format::Python && is_below(&folder, &it.path) && ends_in(it.module(), &module)
        };
        let Some(file) = files.iter_mut().filter(fits).min_by_key(|it| it.path.len()) else { continue };
        if is_method {
            file.is_plugin = true;
            continue;
        }
        file.outline.traits.has_main = true;
        if let Some(&Export::Definition(to)) = file.outline.exports.get(&member) {
            file.outline.links.push(Link { from: MAIN, to, gate: Gate::Always });
        }
        for started in readme.commands.iter_mut().filter(|it| it.program == command) {
            started.cited.insert(0, file.path.clone());
        }
    }
}
