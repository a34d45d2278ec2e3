//! Reads one Python file or notebook: runs the rules over its syntax tree and outlines it.

mod assignments;
mod attempts;
pub mod batches;
pub mod branches;
pub mod calls;
mod cells;
pub mod conditions;
pub mod constants;
mod definitions;
mod endings;
mod expressions;
pub mod facts;
mod getters;
pub mod guards;
mod import_sites;
pub mod launches;
mod lineage;
mod loaders;
mod lookups;
pub mod mentions;
pub mod names;
mod nesting;
pub mod offers;
mod optional;
pub mod options;
pub mod outline;
mod paths;
mod reader;
mod registries;
mod results;
pub mod slot;
mod stars;
mod statements;
pub mod syntax;
pub mod truth;
pub mod value;
mod variants;

use portproof_model::Target;
use portproof_model::scan::Unread;
use ruff_python_ast::PySourceType;
use ruff_python_parser::{ParseError, parse_cells_unchecked, parse_unchecked_source};
use ruff_text_size::Ranged;

use crate::files::{Source, unread};
use crate::hit::Hit;
use outline::Outline;
pub use reader::Reader;

pub struct Reading {
    pub outline: Outline,
    pub hits: Vec<Hit>,
    /// Set where only part of the file could be understood.
    pub gap: Option<Unread>,
}

pub fn read(path: &str, source: &Source, target: Target) -> Result<Reading, Unread> {
    let too_deep = || unread(path, "too_deep", "Its code is nested more deeply than the limit allows.");
    let cells = source.cells().map(|_| cells::prepare(source));
    if nesting::is_excessive(cells.as_ref().map_or(source.code(), |cells| &cells.python)) {
        return Err(too_deep());
    }
    let parsed = match &cells {
        Some(cells) => {
            parse_cells_unchecked(&cells.python, cells.ranges.clone(), &PySourceType::Ipynb.into())
        }
        None => parse_unchecked_source(source.code(), PySourceType::Python),
    };
    let mut reader = Reader::new(source.code(), target, cells.is_some());
    reader.read(parsed.suite());
    cells.iter().flat_map(|cells| &cells.shell_lines).for_each(|&line| reader.shell_line(line));
    if !parsed.errors().is_empty() {
        crate::rules::outdated::reserved_word(&mut reader);
    }
    let syntax_error = parsed.errors().first().map(|error| syntax_gap(path, source, error));
    let gap = syntax_error.or_else(|| reader.went_too_deep.then(too_deep));
    let (mut outline, mut hits) = reader.finish();
    for cell in cells.iter().flat_map(|cells| &cells.apart) {
        outline.import_sites.retain(|&site| !cell.contains_inclusive(site));
        hits.iter_mut().filter(|hit| cell.contains_range(hit.range)).for_each(|hit| hit.fix = None);
    }
    if gap.is_some() {
        // An edit to a file that was only half understood cannot be called safe.
        hits.iter_mut().for_each(|hit| hit.fix = None);
    }
    Ok(Reading { outline, hits, gap })
}

fn syntax_gap(path: &str, source: &Source, error: &ParseError) -> Unread {
    let (line, code) = (source.line(error.start()), source.snippet(error.start()));
    let is_python_2 = code.starts_with("print ") || code.starts_with("except ") && code.contains(',');
    let what =
        if is_python_2 { "is Python 2".to_owned() } else { format!("has a syntax error ({})", error.error) };
    unread(path, "syntax_error", format!("Line {line} {what}. The rest was read as far as possible."))
}
