//! The knowledge tables under `assets/scan`.

use std::sync::LazyLock;

use portproof_model::Target;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Works,
    /// Runs from another build, or with part of its features.
    Limited,
    /// Does not run, but computes no result: drop it or swap it.
    Replace,
    Unavailable,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Works => "works",
            Self::Limited => "limited",
            Self::Replace => "replace",
            Self::Unavailable => "unavailable",
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Package {
    /// Distribution names. `*` stands for any text.
    pub names: Vec<String>,
    #[serde(default)]
    pub modules: Vec<String>,
    /// In the order of [`Target::ALL`].
    status: [Status; 4],
    /// The replacement on each target that `on` does not name.
    pub instead: String,
    #[serde(default)]
    pub on: FxHashMap<Target, String>,
    /// It is itself a set of compiled kernels, as opposed to a library or tool.
    #[serde(default)]
    pub kernel: bool,
    /// Importing it succeeds without CUDA. Only using it fails.
    #[serde(default)]
    pub imports_anywhere: bool,
    /// Its parts that need no GPU kernel, and so nothing but its installation.
    #[serde(default)]
    pub plain: Vec<String>,
    /// The first release that runs without CUDA. A project pinned to an earlier one cannot move.
    pub since: Option<(u32, u32)>,
    pub source: String,
}

impl Package {
    pub fn name(&self) -> &str {
        &self.names[0]
    }

    /// One row may stand for several packages.
    pub fn name_for(&self, module: &str) -> &str {
        let first = module.split('.').next().unwrap_or(module).replace('_', "-");
        let is_meant = |name: &&String| name.eq_ignore_ascii_case(&first) || *name == module;
        self.names.iter().find(is_meant).map_or(self.name(), String::as_str)
    }

    pub fn status(&self, target: Target) -> Status {
        self.status[target as usize]
    }

    pub fn is_plain(&self, part: &str) -> bool {
        prefixes(part).any(|prefix| self.plain.iter().any(|known| matches(known, prefix)))
    }

    pub fn replacement(&self, target: Target) -> &str {
        self.on.get(&target).unwrap_or(&self.instead)
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Api {
    pub names: Vec<String>,
    pub rule: String,
    /// It does nothing, and raises nothing, where CUDA is absent.
    #[serde(default)]
    pub harmless: bool,
    pub instead: Option<String>,
    /// The function of the patch's helper module that takes the same arguments.
    pub helper: Option<String>,
    /// For a removed name, one that means the same in every release: `.x` in the same module, or `*` for Python's own.
    pub becomes: Option<String>,
    /// The releases that the row holds for.
    pub versions: String,
    pub source: String,
}

/// A keyword argument that has been renamed.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keyword {
    pub functions: Vec<String>,
    pub old: String,
    pub new: String,
    /// The releases that take the old name.
    pub versions: String,
    pub source: String,
}

/// Arguments that can no longer be given by position.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Positions {
    pub functions: Vec<String>,
    /// So many still can.
    pub free: usize,
    /// In their old order.
    pub names: Vec<String>,
    pub versions: String,
    pub source: String,
}

#[derive(Deserialize)]
struct Table<Row> {
    row: Vec<Row>,
}

pub fn rows<Row: serde::de::DeserializeOwned>(text: &str) -> Vec<Row> {
    toml::from_str::<Table<Row>>(text).expect("the embedded tables are checked by tests").row
}

pub static PACKAGES: LazyLock<Vec<Package>> =
    LazyLock::new(|| rows(include_str!("../../../assets/scan/packages.toml")));

pub static APIS: LazyLock<Vec<Api>> = LazyLock::new(|| rows(include_str!("../../../assets/scan/apis.toml")));

pub static KEYWORDS: LazyLock<Vec<Keyword>> =
    LazyLock::new(|| rows(include_str!("../../../assets/scan/keywords.toml")));

pub static POSITIONS: LazyLock<Vec<Positions>> =
    LazyLock::new(|| rows(include_str!("../../../assets/scan/positions.toml")));

/// The row for a dotted name, or for the longest prefix of it that has one.
pub fn api(name: &str) -> Option<&'static Api> {
    static BY_NAME: LazyLock<FxHashMap<&str, &Api>> = LazyLock::new(|| {
        APIS.iter().flat_map(|api| api.names.iter().map(move |name| (name.as_str(), api))).collect()
    });
    prefixes(name).find_map(|prefix| BY_NAME.get(prefix).copied())
}

/// The names of the rows that lie directly in `module`, each also in full.
pub fn members(module: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let names =
        APIS.iter().flat_map(|api| &api.names).filter_map(|it| Some((it.rsplit_once('.')?, it.as_str())));
    names.filter(move |((home, _), _)| *home == module).map(|((_, name), whole)| (name, whole))
}

pub fn package_of_module(module: &str) -> Option<&'static Package> {
    // Most names are none of these, and their first three letters tell.
    static STARTS: LazyLock<FxHashSet<&[u8]>> =
        LazyLock::new(|| PACKAGES.iter().flat_map(|it| &it.modules).map(|known| start_of(known)).collect());
    if !STARTS.contains(start_of(module)) {
        return None;
    }
    let provides = |package: &&Package, prefix| package.modules.iter().any(|known| matches(known, prefix));
    prefixes(module).find_map(|prefix| PACKAGES.iter().find(|package| provides(package, prefix)))
}

pub fn package_named(name: &str) -> Option<&'static Package> {
    let name = name.to_lowercase().replace(['_', '.'], "-");
    PACKAGES.iter().find(|package| package.names.iter().any(|known| matches(known, &name)))
}

/// What takes the place of a package that cannot run on `target`, if this is one.
pub fn replacement_of_package(name: &str, target: Target) -> Option<String> {
    advice(package_named(name)?, target)
}

/// As [`replacement_of_package`], by the name under which it is imported.
pub fn replacement_of_module(module: &str, target: Target) -> Option<String> {
    advice(package_of_module(module)?, target)
}

fn advice(package: &Package, target: Target) -> Option<String> {
    matches!(package.status(target), Status::Replace | Status::Unavailable).then(|| {
        format!("It does not run on {}. {}", crate::target_name(target), package.replacement(target))
    })
}

fn start_of(module: &str) -> &[u8] {
    let first = module.split('.').next().unwrap_or(module).as_bytes();
    first.get(..3).unwrap_or(first)
}

/// `a.b.c`, `a.b`, `a`.
fn prefixes(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| name.rsplit_once('.').map(|(prefix, _)| prefix))
}

fn matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_module_is_found() {
        for pattern in PACKAGES.iter().flat_map(|package| &package.modules) {
            assert!(
                package_of_module(&format!("{}.part", pattern.replace('*', "any"))).is_some(),
                "{pattern}"
            );
        }
    }
}
