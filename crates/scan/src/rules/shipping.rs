//! The files that a project ships by name, and so without the patch's helper.

use crate::files::Source;
use crate::python::syntax::words;

/// The entries under one of these keys, as a list in brackets or, in setup.cfg, as indented lines.
fn listed_under<'s>(source: &'s Source, keys: &[&str]) -> impl Iterator<Item = &'s str> + use<'s> {
    let is_key = |&(at, _): &(usize, _)| {
        !source.text[..at].ends_with(|c: char| c == '_' || c == '-' || c.is_alphanumeric())
    };
    let mut places = keys.iter().flat_map(|key| source.text.match_indices(key).filter(is_key));
    let rest = places.find_map(|(at, key)| source.text[at + key.len()..].trim_start().strip_prefix('='));
    let rest = rest.unwrap_or_default();
    let list = match rest.trim_start().strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next().into_iter().collect(),
        None => rest
            .lines()
            .enumerate()
            .take_while(|(at, line)| *at == 0 || line.starts_with([' ', '\t']))
            .map(|it| it.1)
            .collect::<Vec<_>>(),
    };
    list.into_iter()
}

pub fn listed_modules(source: &Source) -> Vec<String> {
    let lines = listed_under(source, &["py_modules", "py-modules"]);
    let listed: Vec<String> = lines.flat_map(words).map(str::to_owned).collect();
    // With no list, the build tools look for a module of the project's name.
    let own_name = || listed_under(source, &["name"]).next()?.split(['"', '\'']).nth(1);
    if listed.is_empty() {
        own_name().map(|it| it.to_lowercase().replace('-', "_")).into_iter().collect()
    } else {
        listed
    }
}

/// The Python files that a Dockerfile copies by name, unless it also takes all of them.
pub fn copied_scripts(source: &Source) -> Vec<String> {
    let commands =
        source.lines().filter_map(|(_, line)| line.strip_prefix("COPY ").or(line.strip_prefix("ADD ")));
    let copied: Vec<&str> = commands.flat_map(|it| it.split_whitespace().rev().skip(1)).collect();
    let takes_all = copied.iter().any(|it| matches!(*it, "." | "./" | "*.py" | "*"));
    let named = copied.into_iter().filter(|it| !takes_all && it.ends_with(".py"));
    named.map(|it| it.trim_start_matches("./").to_owned()).collect()
}

pub fn listed_scripts(source: &Source) -> Vec<String> {
    let parts = listed_under(source, &["scripts", "script-files"]).flat_map(|it| it.split([',', '"', '\'']));
    parts.map(|it| it.trim().trim_start_matches("./").to_owned()).filter(|it| !it.is_empty()).collect()
}

/// The `modeling_x` of `"auto_map": {"AutoModel": "modeling_x.Net"}`.
pub fn remote_modules(source: &Source) -> Vec<String> {
    let map = source.text.split_once("\"auto_map\"").and_then(|(_, rest)| rest.split('}').next());
    let names = map.unwrap_or_default().split('"').filter_map(|it| it.split_once('.'));
    // A name may start with the repository that the file is published in.
    names.filter_map(|(module, _)| module.rsplit("--").next()).map(str::to_owned).collect()
}
