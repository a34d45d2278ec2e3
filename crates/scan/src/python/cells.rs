//! Separates a notebook's Python from its shell commands, keeping every offset.

use std::sync::LazyLock;

use regex::Regex;
use ruff_text_size::{TextRange, TextSize};

use crate::files::{Format, Source};

/// Cell magics whose body is still Python.
const PYTHON_MAGICS: &[&str] = &["%%time", "%%capture", "%%prun", "%%debug", "%%python", "%%px"];
const SHELL_MAGICS: &[&str] = &["%%bash", "%%sh", "%%script", "%%system"];
/// Cell magics whose body is Python, but does not share the notebook's names.
const APART_MAGICS: &[&str] = &["%%timeit", "%%python", "%%px"];
/// IPython runs these without a `!`.
const BARE_COMMANDS: &[&str] = &["pip install ", "conda install ", "cd /", "cd .", "ls -", "ls /"];

pub struct Cells {
    pub python: String,
    pub ranges: Vec<TextRange>,
    pub shell_lines: Vec<TextRange>,
    /// The cells that cannot see an import made in another.
    pub apart: Vec<TextRange>,
}

pub fn prepare(source: &Source) -> Cells {
    let code = source.code();
    let range = |code: &std::ops::Range<usize>| {
        TextRange::new(TextSize::new(code.start as u32), TextSize::new(code.end as u32))
    };
    let ranges: Vec<TextRange> =
        source.cells().unwrap_or_default().iter().map(|cell| range(&cell.code)).collect();
    let stands_apart = |cell: &TextRange| {
        opens_with(&code[*cell], APART_MAGICS) || written_file(&code[*cell]) == Some(Format::Python)
    };
    let apart = ranges.iter().copied().filter(stands_apart).collect();
    let mut cells = Cells { python: code.to_owned(), ranges, shell_lines: Vec::new(), apart };
    let mut goes_on = false;
    for (place, line) in source.lines() {
        let cell = &code[cells.ranges[cells.ranges.partition_point(|cell| cell.end() < place.start())]];
        let (trimmed, written) = (line.trim_start(), written_file(cell));
        let is_bare = BARE_COMMANDS.iter().any(|command| line.starts_with(command));
        let is_shell = is_bare
            || opens_with(cell, SHELL_MAGICS)
            || written == Some(Format::Shell)
            || trimmed.starts_with(['!', '%']) && !trimmed.starts_with("% ");
        match cells.shell_lines.last_mut().filter(|_| goes_on) {
            Some(command) => *command = command.cover(place),
            None => cells.shell_lines.extend(is_shell.then_some(place)),
        }
        goes_on = (is_shell || goes_on) && line.ends_with('\\');
        let is_python =
            opens_with(cell, PYTHON_MAGICS) || written == Some(Format::Python) && !trimmed.starts_with("%%");
        let start = usize::from(place.end()) - trimmed.len();
        if is_bare || opens_with(cell, &["%%"]) && !is_python {
            cells.python.replace_range(std::ops::Range::<usize>::from(place), &" ".repeat(line.len()));
        } else if let Some(width) = timing(trimmed) {
            cells.python.replace_range(start..start + width, &format!("{:width$}", "pass;"));
        }
    }
    cells
}

fn opens_with(cell: &str, magics: &[&str]) -> bool {
    magics.iter().any(|magic| cell.trim_start().starts_with(magic))
}

/// The kind of file that a `%%writefile` cell makes.
fn written_file(cell: &str) -> Option<Format> {
    let first =
        cell.trim_start().lines().next().filter(|_| opens_with(cell, &["%%writefile ", "%%file "]))?;
    Format::of(first.split_whitespace().last()?.trim_matches(['"', '\'']))
}

/// The length of the `%time` or `%timeit -n 10` in front of a simple statement.
fn timing(line: &str) -> Option<usize> {
    static MAGIC: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^%time(?:it)?(?: +-[a-z](?: *[0-9]+)?)* ").expect("a valid pattern"));
    (line.starts_with("%time") && !line.contains(':')).then(|| MAGIC.find(line)).flatten().map(|it| it.end())
}
