//! Which releases of torch run a function on MPS.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::tables::rows;

/// Major and minor version.
pub type Release = (u32, u32);

/// A row of `assets/scan/operators.toml`, which explains the fields.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Operator {
    pub names: Vec<String>,
    pub methods: Vec<String>,
    pub operator: Option<String>,
    pub gradient: bool,
    pub keyword: Option<String>,
    pub refused: Option<String>,
    since: Option<Release>,
    pub instead: Option<String>,
}

pub static OPERATORS: LazyLock<Vec<Operator>> =
    LazyLock::new(|| rows(include_str!("../../../assets/scan/operators.toml")));

/// The column for MPS in the table of `scripts/operator-coverage.py`.
fn on_mps(operator: &str) -> &'static str {
    let mut lines = include_str!("../../../assets/operator-coverage.tsv").lines();
    let row = lines.find_map(|line| line.strip_prefix(operator)?.strip_prefix('\t'));
    row.and_then(|it| it.split('\t').next()).expect("the embedded tables are checked by tests")
}

/// Oldest first.
pub static RELEASES: LazyLock<Vec<Release>> = LazyLock::new(|| {
    let release = |text: &str| {
        let (major, minor) = text.split_once('.')?;
        Some((major.parse().ok()?, minor.parse().ok()?))
    };
    on_mps("operator").split(' ').filter_map(release).collect()
});

impl Operator {
    /// Nothing, if the newest release lacks it too.
    pub fn since(&self) -> Option<Release> {
        let Some(operator) = &self.operator else { return self.since };
        RELEASES.get(on_mps(operator).rfind('m').map_or(0, |last| last + 1)).copied()
    }
}

pub fn operator(name: &str) -> Option<&'static Operator> {
    static BY_NAME: LazyLock<FxHashMap<&str, &Operator>> = LazyLock::new(|| {
        OPERATORS.iter().flat_map(|row| row.names.iter().map(move |name| (name.as_str(), row))).collect()
    });
    BY_NAME.get(name).copied()
}

pub fn method(name: &str) -> Option<&'static Operator> {
    OPERATORS.iter().find(|row| row.methods.iter().any(|it| it == name))
}
