//! The outside programs that a script starts.

use portproof_model::scan::FindingKind::Filesystem;
use portproof_model::scan::Impact::Note;
use ruff_python_ast::helpers::any_over_body;
use ruff_python_ast::{Expr, ExprCall};
use ruff_text_size::{Ranged, TextRange};

use super::dependencies::{CUDA_BUILD, DEPENDENCY};
use super::native::BINARY;
use super::{Impacts, Rule, python, scripts};
use crate::files::file_name;
use crate::hit::{Hit, Tie, When};
use crate::python::facts::Word;
use crate::python::syntax::{self, elements, keyword, leading_text};
use crate::python::{Reader, launches};

pub const PROGRAM: Rule = Rule {
    code: "outside-program",
    title: "Calls an outside program",
    kind: Filesystem,
    impacts: Impacts::everywhere(Note),
    reason: "It must be installed on the new machine, where its version or options may differ.",
    remedy: "Install it, or do the same from Python.",
    example: python("os.system(\"wget \" + url)", "urllib.request.urlretrieve(url, path)"),
};

/// Of one command.
const MOST_WORDS: usize = 60;

#[rustfmt::skip]
const STARTERS: &[&str] = &[
    "os.system", "os.popen", "subprocess.run", "subprocess.call", "subprocess.Popen", "subprocess.check_call",
    "subprocess.check_output", "subprocess.getoutput",
];

pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    if STARTERS.contains(&name) || hands_on_command(reader, call) {
        program(reader, call);
    }
}

/// A written command goes to a function of this file that starts its first parameter.
fn hands_on_command(reader: &Reader, call: &ExprCall) -> bool {
    let is_command = call.arguments.args.first().and_then(leading_text).is_some_and(|it| it.contains(' '));
    let Some(callee) = call.func.as_name_expr().filter(|_| is_command) else { return false };
    reader.function_named(&callee.id).is_some_and(|function| {
        let Some(first) = function.parameters.iter().next() else { return false };
        let starts_it = |inner: &ExprCall| {
            inner.arguments.args.first().is_some_and(|it| reader.text(it) == first.name().as_str())
                && reader.names.qualified(&inner.func).is_some_and(|it| STARTERS.contains(&it.as_str()))
        };
        any_over_body(&function.body, |it: &Expr| it.as_call_expr().is_some_and(starts_it))
    })
}

/// The text or list behind `line.split()`, `shlex.split(line)` or a variable.
fn written_command<'e, 'a: 'e>(reader: &Reader<'a>, command: &'e Expr) -> &'e Expr {
    let split = command.as_call_expr().and_then(|call| match syntax::method(call)? {
        (_, "split") if reader.names.is(&call.func, "shlex.split") => call.arguments.args.first(),
        (line, "split") => Some(line),
        _ => None,
    });
    let line = split.unwrap_or(command);
    line.as_name_expr().and_then(|it| reader.sole_value(&it.id)).unwrap_or(line)
}

fn program(reader: &mut Reader, call: &ExprCall) {
    let Some(command) = call.arguments.args.first().or_else(|| keyword(call, "args")) else { return };
    let written = written_command(reader, command);
    let first = elements(written).and_then(<[Expr]>::first).unwrap_or(written);
    let line = leading_text(first).unwrap_or_default();
    reader.outline.traits.may_start_python |= line.is_empty()
        || written.range() != command.range()
        || launches::may_start_python(reader.text(command));
    let mut hits = scripts::command(line, call.range(), reader.target);
    hits.retain(|hit| !hit.is(&BINARY));
    let whole = whole_command(reader, written);
    let later = scripts::command(&whole, call.range(), reader.target).into_iter().filter(is_about_program);
    let is_probe = ["which ", "command -v ", "where "].iter().any(|it| whole.starts_with(it));
    let later: Vec<Hit> = later.filter(|hit| !is_probe && !hits.iter().any(|it| it.is(hit.rule))).collect();
    hits.extend(later);
    let is_unknown = hits.iter().all(|hit| hit.is(&BINARY));
    let program = line.split_whitespace().next().filter(|program| !program.starts_with("python"));
    if is_unknown && (program.is_some() || line.is_empty() && !reader.text(first).contains("executable")) {
        let hit = Hit::new(&PROGRAM, call);
        reader.report(
            program.into_iter().fold(hit, |hit, program| hit.detail(format!("It runs `{program}`."))),
        );
    }
    // `os.system` raises nothing, and here nobody reads its result.
    let is_for_show = line.starts_with("nvidia-smi")
        && !line.contains(['>', '|'])
        && reader.names.is(&call.func, "os.system")
        && reader.parents.is_empty()
        && reader.statement.is_some_and(|it| it.is_expr_stmt());
    hits.into_iter().for_each(|hit| reader.report(hit.note_if(is_for_show).tie(Tie::Missing)));
}

/// As one line, with a `*` for each part that is not written out.
fn whole_command(reader: &Reader, command: &Expr) -> String {
    let parts = elements(command).unwrap_or(std::slice::from_ref(command));
    parts.iter().take(MOST_WORDS).map(|it| reader.written_path(it)).collect::<Vec<_>>().join(" ")
}

/// Paths, devices and variables in a command are reported at their strings.
fn is_about_program(hit: &Hit) -> bool {
    [&scripts::TOOL, &scripts::CONTAINER, &DEPENDENCY, &CUDA_BUILD, &BINARY].iter().any(|it| hit.is(it))
}

/// A command that starts a program by a relative path, which may be one that the project ships.
pub fn by_path(line: &str, range: TextRange) -> Option<Hit> {
    let path = line.split_whitespace().find(|it| !it.contains('='))?.trim_matches(['"', '\'']);
    let name = file_name(path);
    let is_own = path.contains('/') && !path.starts_with('/') && !name.contains(['.', '*']);
    is_own.then(|| Hit::new(&BINARY, range).when(When::Starts(Word::of(name))))
}
