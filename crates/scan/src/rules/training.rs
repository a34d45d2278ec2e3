//! The calls by which a script is known to train, whatever its name.

use ruff_python_ast::ExprCall;

use crate::python::Reader;
use crate::python::facts::Fact;
use crate::python::syntax::{last_name, mentions, method};

pub fn call(reader: &mut Reader, call: &ExprCall) {
    let trains = match method(call) {
        Some((loss, "backward")) => mentions(reader.text(loss), &["loss", "accelerat", "engine", "fabric"]),
        Some((optimizer, "step")) => last_name(optimizer).is_some_and(|it| mentions(it, &["optim"])),
        Some((trainer, "fit" | "train")) => mentions(reader.text(trainer), &["trainer", "runner", "brain"]),
        _ => false,
    };
    if trains {
        reader.note_fact(Fact::Trains);
    }
}
