//! Whether a file that is loaded was written by the same function, and so holds no tensors from another device.

use ruff_python_ast::ExprCall;
use ruff_text_size::{Ranged, TextRange};

use crate::files::indentation;
use crate::python::Reader;
use crate::python::syntax::{is_assigned, mentions};

/// The function has just written it: in an arm that is no deeper than this one, or in a loop above it.
pub fn loads_own_file(reader: &Reader, call: &ExprCall) -> bool {
    let Some(written) = call.arguments.args.first().map(|it| reader.text(it)) else { return false };
    let start = reader.function.map(Ranged::start).unwrap_or_default();
    let mut lines = reader.text(TextRange::new(start.min(call.start()), call.start())).lines().rev();
    let own = lines.next().map(indentation).unwrap_or_default();
    let code = lines.filter(|line| !line.trim().is_empty() && !line.trim().starts_with('#'));
    let mut path = Path { written, made_of: None };
    // Going up from a save, the indentation of the outermost statement that is known to hold it.
    let mut save_depth = None;
    for line in code.take_while(|line| indentation(line) >= own) {
        let (text, depth) = (line.trim(), indentation(line));
        let saves = path.is_saved_by(text);
        if saves {
            save_depth = Some(depth);
        } else if save_depth.is_some_and(|inner| depth < inner) {
            // With a setting in front of the save, the loop may be one that only evaluates.
            save_depth = Some(depth).filter(|_| !tests_setting(text));
        }
        if depth == own && save_depth.take().is_some() && (saves || is_loop(text)) {
            return true;
        }
        if is_assigned(line, written) || is_assigned(line, path.name()) {
            if path.made_of.is_some() || depth > own {
                return false;
            }
            path.made_of = Some(text.split_once('=').unwrap_or_default().1);
        }
    }
    false
}

struct Path<'a> {
    /// As the call has it.
    written: &'a str,
    /// The value in its assignment, for the lines above that.
    made_of: Option<&'a str>,
}

impl<'a> Path<'a> {
    /// What the lines above call it.
    fn name(&self) -> &'a str {
        self.made_of.map_or(self.written, str::trim)
    }

    fn is_saved_by(&self, line: &str) -> bool {
        line.starts_with("torch.save(") && line.ends_with(&format!(", {})", self.name()))
            || folder_of_early_stopping(line).is_some_and(|folder| {
                let parts = self.made_of.unwrap_or(self.written);
                parts.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c)).any(|it| it == folder)
            })
    }
}

/// The `path` of `early_stopping(loss, model, path)`.
fn folder_of_early_stopping(line: &str) -> Option<&str> {
    let last_argument = line.strip_suffix(')')?.rsplit([',', '(']).next()?.trim();
    let is_call = mentions(line.split(['(', '=']).next()?, &["early_stopping", "earlystopping"]);
    (is_call && mentions(last_argument, &["path", "dir"])).then_some(last_argument)
}

fn tests_setting(line: &str) -> bool {
    line.starts_with("if ") && mentions(line, &["args.", "opt.", "cfg.", "config."])
}

fn is_loop(line: &str) -> bool {
    line.starts_with("for ") || line.starts_with("while ")
}
