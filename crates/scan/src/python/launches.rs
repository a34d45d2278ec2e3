//! Commands that start a Python script, written as a string, a list of words or a notebook's shell line.

use ruff_python_ast::Expr;
use ruff_text_size::{Ranged, TextRange};

use super::Reader;
use super::outline::{Launch, TOP};
use super::syntax::mentions;
use crate::rules::scripts;

const LAUNCHERS: &[&str] =
    &["python", "sys.executable", "torchrun", "accelerate", "deepspeed", "srun", "mpirun", "nohup"];

impl Reader<'_> {
    pub(super) fn note_launch(&mut self, command: &Expr) {
        if let Some(module) = launched(self.text(command)).filter(|_| !self.slot(command).is_prose()) {
            self.outline.launches.push(Launch { block: self.block, at: command.start(), module });
        }
    }

    pub(super) fn shell_line(&mut self, range: TextRange) {
        let line = self.text(range).trim();
        let escape = self.escapes.iter().find(|(start, _)| range.contains(*start));
        let block = escape.map_or(TOP, |(_, block)| *block);
        let run = line
            .strip_prefix("%run ")
            .and_then(|rest| rest.split_whitespace().find(|it| !it.starts_with('-')));
        let run = run.map(|path| {
            path.trim_matches(['"', '\'']).trim_start_matches(['.', '/']).trim_end_matches(".py")
        });
        let started = || line.trim_start_matches('!').split("&&").find_map(launched);
        if let Some(module) = run.map(str::to_owned).or_else(started) {
            self.outline.traits.may_start_python = true;
            self.outline.launches.push(Launch { block, at: range.start(), module });
        }
        for hit in scripts::notebook_command(line, range, self.target) {
            self.report_in(block, hit);
        }
    }
}

/// Directly, or through a shell script.
pub fn may_start_python(command: &str) -> bool {
    mentions(command, LAUNCHERS) || mentions(command, &[".py", ".sh", "bash", "sbatch"])
}

/// `code` is the command as the source spells it, with quotes, brackets and blanks to fill in.
fn launched(code: &str) -> Option<String> {
    let is_separator = |c: char| c.is_whitespace() || "\"',[]\\".contains(c);
    let mut words =
        code.split(is_separator).filter(|word| !matches!(*word, "" | "f" | "r") && !word.contains('='));
    let program =
        words.next()?.trim_matches(['{', '}']).trim_end_matches(|c: char| c == '.' || c.is_ascii_digit());
    LAUNCHERS.contains(&program).then_some(())?;
    while let Some(word) = words.next() {
        if let Some(script) = word.strip_suffix(".py") {
            return Some(script.rsplit('}').next()?.trim_start_matches(['.', '/']).to_owned());
        }
        if let Some(module) =
            (word == "-m").then(|| words.next()).flatten().filter(|it| !it.starts_with("torch."))
        {
            return Some(module.replace('.', "/"));
        }
    }
    None
}
