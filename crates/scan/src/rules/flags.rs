//! A test for CUDA whose answer reaches a move in another function, under a name that says nothing of GPUs.

use portproof_model::scan::FixSafety::NeedsReview;
use ruff_python_ast::{CmpOp, Expr, UnaryOp};
use ruff_text_size::{Ranged, TextRange};

use super::fallbacks::{CPU_FALLBACK, named_device};
use crate::hit::{Edit, Hit, When};
use crate::patch::HELPER;
use crate::python::Reader;
use crate::python::facts::{Fact, Word};
use crate::python::slot::Slot;
use crate::python::syntax::{boolean, last_name, mentions, method};
use crate::python::truth::Truth;

/// `if self.accelerated:` in front of `values`, where nothing in this file says what the flag holds.
pub fn guard<'e>(reader: &mut Reader, test: &Expr, mut values: impl Iterator<Item = &'e Expr>) {
    let Some((flag, true)) = tested_by(test) else { return };
    let is_move = |value: &Expr| match value.as_call_expr().map(|call| (call, method(call))) {
        Some((_, Some((_, "cuda")))) => true,
        Some((call, Some((_, "to")))) => mentions(reader.text(&call.arguments), &["dev", "cuda"]),
        Some((_, Some((owner, "move")))) => reader.text(owner) == HELPER,
        _ => named_device(reader, value).is_some_and(|(_, kind)| !matches!(kind, "cpu" | "mps" | "xpu")),
    };
    if values.any(is_move) && matches!(reader.truth(test), Truth::Unknown | Truth::Installed) {
        for word in reader.places_of(flag).into_iter().chain([Word::of(flag)]) {
            reader.note_fact(Fact::MoveBehind(word));
        }
    }
}

/// `Net(accelerated=torch.cuda.is_available())`. `answer` is the test being visited, or a variable that holds it.
pub fn handed_on(reader: &mut Reader, answer: &Expr, questions: &[TextRange]) {
    let word = match reader.answer_slot(answer) {
        Slot::Argument(call, None) => {
            let position =
                call.arguments.args.iter().position(|it| it.range().contains_range(answer.range()));
            last_name(&call.func).zip(position).map(|(function, position)| Word::of(function).at(position))
        }
        Slot::Returned => reader.function.map(|function| Word::of(&function.name)),
        slot => slot.label().map(Word::of),
    };
    for (word, &question) in word.into_iter().flat_map(|word| questions.iter().map(move |it| (word, it))) {
        let function = reader
            .text(question)
            .rsplit('.')
            .next()
            .filter(|it| matches!(*it, "is_available" | "device_count"));
        let edit = function.map(|function| Edit::replace(question, format!("{HELPER}.{function}")));
        let hit = Hit::new(&CPU_FALLBACK, question).when(When::Beside(Fact::MoveBehind(word)));
        reader.report(
            hit.detail("The answer is handed to code that uses the GPU only if it is yes.")
                .fix(NeedsReview, edit),
        );
    }
}

/// The name of the flag, and whether `test` holds when that is on.
fn tested_by(test: &Expr) -> Option<(&str, bool)> {
    match test {
        Expr::UnaryOp(negated) if negated.op == UnaryOp::Not => {
            tested_by(&negated.operand).map(|(name, on)| (name, !on))
        }
        Expr::Compare(test) => {
            let ([op], [right]) = (&*test.ops, &*test.comparators) else { return None };
            let stands_for = boolean(right).or(right.is_none_literal_expr().then_some(false))?;
            Some((last_name(&test.left)?, stands_for == matches!(op, CmpOp::Eq | CmpOp::Is)))
        }
        Expr::Call(call) if call.arguments.is_empty() => tested_by(&call.func),
        _ => Some((last_name(test)?, true)),
    }
}
