//! What breaks because the new machine needs a newer torch or NumPy than the project was written for.

use std::cmp::Ordering;

use portproof_model::Target;
use portproof_model::scan::FindingKind::Build;
use portproof_model::scan::Impact::{Blocks, ChangesResults};
use ruff_python_ast::{CmpOp, Expr, ExprCall};

use super::{Impacts, Rule, python};
use crate::formula::Scalar;
use crate::hit::Hit;
use crate::python::Reader;
use crate::python::syntax::{elements, integer, last_name, mentions, string};

pub const RULES: &[&Rule] = &[&REMOVED, &FRAGILE_TEST, &CUDA_VERSION];

/// The first releases with MPS.
pub const OLDEST_TORCH: (u32, u32) = (1, 12);
pub const OLDEST_VISION: (u32, u32) = (0, 13);

/// Beside torch, NumPy and Pillow, those with names that a recent torch leaves no way to keep.
pub const OTHER_LIBRARIES: &[&str] = &[
    "collections.",
    "inspect.",
    "fractions.",
    "time.clock",
    "scipy.misc.",
    "scipy.ndimage.imread",
    "matplotlib.cm.",
    "matplotlib.pyplot.cm.",
    "pandas.np.",
    "skimage.",
    "sklearn.",
    "librosa.",
];

pub const REMOVED: Rule = Rule {
    code: "removed-api",
    title: "API removed from newer releases",
    kind: Build,
    impacts: Impacts::everywhere(Blocks),
    reason: "Other devices need recent releases, so the old environment cannot simply be copied.",
    remedy: "Use its successor.",
    example: python("from torch._six import inf", "from math import inf"),
};

const FRAGILE_TEST: Rule = Rule {
    code: "fragile-version-test",
    title: "Fragile version test",
    kind: Build,
    impacts: Impacts::everywhere(ChangesResults),
    reason: "It reads the version as text, so it takes 2.10 for 2.1, or a new release for an unknown one, and goes the wrong way.",
    remedy: "Compare with `packaging.version.parse`.",
    example: python(
        "is_old = float(torch.__version__[:3]) < 1.7",
        "is_old = parse(torch.__version__) < parse(\"1.7\")",
    ),
};

const CUDA_VERSION: Rule = Rule {
    code: "cuda-version",
    title: "Reads the CUDA version",
    kind: Build,
    impacts: Impacts::everywhere(Blocks),
    reason: "`torch.version.cuda` is `None` in every other build, ROCm's included.",
    remedy: "Test it for `None` first.",
    example: python(
        "major = torch.version.cuda.split(\".\")[0]",
        "major = torch.version.cuda and torch.version.cuda.split(\".\")[0]",
    ),
};

/// A sum or an ordering, which `None` cannot be part of.
fn needs_a_value(user: &Expr) -> bool {
    match user {
        Expr::BinOp(operation) => !operation.op.is_mod(),
        Expr::Compare(test) => {
            test.ops.iter().any(|op| op.is_lt() || op.is_lt_e() || op.is_gt() || op.is_gt_e())
        }
        _ => false,
    }
}

pub fn name(reader: &mut Reader, expr: &Expr, name: &str) {
    let parent = reader.parents.last().copied();
    if let Some(rest) = name.strip_prefix("torch.version.cuda") {
        let is_parsed = parent.is_some_and(|parent| {
            parent.is_subscript_expr()
                || needs_a_value(parent)
                || parent
                    .as_call_expr()
                    .is_some_and(|call| matches!(last_name(&call.func), Some("parse" | "Version" | "float")))
        });
        if is_parsed || !rest.is_empty() {
            reader.report(Hit::new(&CUDA_VERSION, expr));
        }
    } else if name == "torch.backends.cudnn.version" {
        let is_used = matches!(reader.parents[..], [.., user, Expr::Call(_)] if needs_a_value(user));
        let hit = Hit::new(&CUDA_VERSION, expr).reason("cuDNN's version is `None` in a build without it.");
        reader.report_if(is_used && reader.target != Target::Rocm, hit);
    } else if let Some((package, rest)) = name.split_once(".__version__") {
        let is_fragile = match parent {
            // With its last dot, `"1.9."` means one release and no other.
            Some(Expr::Call(call)) if rest == ".startswith" => call
                .arguments
                .args
                .first()
                .and_then(string)
                .is_none_or(|start| start.matches('.').count() < 2),
            Some(Expr::Subscript(item)) => item.slice.as_slice_expr().is_some_and(|cut| {
                [&cut.lower, &cut.upper].into_iter().flatten().all(|end| integer(end).is_some())
                    && !is_cut_soundly(reader, package, reader.text(cut))
            }),
            // torch's own version object compares correctly; other packages have a plain string.
            Some(Expr::Compare(test)) => {
                package != "torch" && test.ops.iter().any(|op| !op.is_eq() && !op.is_not_eq())
            }
            _ => false,
        };
        if is_fragile {
            reader.report(
                Hit::new(&FRAGILE_TEST, expr).note_if(package == "torch" && asks_for_first_series(reader)),
            );
        }
    }
}

/// The major version with its dot, or both digits of the minor one in a package that is still at 0.
fn is_cut_soundly(reader: &Reader, package: &str, cut: &str) -> bool {
    let is_compared = matches!(reader.parents[..], [.., Expr::Compare(_), _]);
    matches!(cut, ":2" | "0:2") && is_compared || cut == "2:4" && package == "torchvision"
}

/// For a sound test against a release from before torch 1.12, the first with MPS, which every later one answers alike.
pub fn outcome_of_test(reader: &Reader, version: &Expr, op: CmpOp, limit: &Expr) -> Option<bool> {
    fn parsed(expr: &Expr) -> Option<&Expr> {
        let call = expr
            .as_call_expr()
            .filter(|it| last_name(&it.func).is_some_and(|it| mentions(it, &["version", "parse"])));
        call?.arguments.args.first()
    }
    if let Some(part) = reader.text(version).strip_prefix("sys.version_info") {
        return outcome_for_python(part, op, limit);
    }
    let asks_for_newer = match op {
        CmpOp::Gt | CmpOp::GtE => true,
        CmpOp::Lt | CmpOp::LtE => false,
        _ => return None,
    };
    if let (Scalar::Number(limit), Some(cut)) =
        (Scalar::of(limit), reader.text(version).strip_prefix("float("))
    {
        // Torch 2 is 2.0 or more, however its digits are cut.
        return (cut == "torch.__version__[:3])" && limit < 2.0).then_some(asks_for_newer);
    }
    let mut numbers = string(parsed(limit).unwrap_or(limit))?.split('.').map(str::parse::<u32>);
    let limit = (numbers.next()?.ok()?, numbers.next()?.ok()?);
    let oldest = match reader.names.qualified(parsed(version).unwrap_or(version))?.as_str() {
        "torch.__version__" => OLDEST_TORCH,
        "torchvision.__version__" if version.is_call_expr() => OLDEST_VISION,
        "skimage.__version__" if version.is_call_expr() => (0, 17),
        _ => return None,
    };
    (limit < oldest).then_some(asks_for_newer)
}

/// A test of `sys.version_info`, or of the `part` of it that follows, against a release up to 3.10, the oldest that recent torch runs on.
fn outcome_for_python(part: &str, op: CmpOp, limit: &Expr) -> Option<bool> {
    let order = match (part, elements(limit)) {
        ("[0]" | ".major", None) => 3.cmp(&integer(limit)?),
        ("[1]" | ".minor", None) => match (10.cmp(&integer(limit)?), op) {
            (Ordering::Equal, CmpOp::GtE | CmpOp::Lt) => Ordering::Equal,
            (order, _) => Some(order).filter(|it| it.is_gt())?,
        },
        ("" | "[:2]", Some(limit)) => {
            let limit: Vec<i64> = limit.iter().map(integer).collect::<Option<_>>()?;
            Some([3, 10, 0][..].cmp(&limit)).filter(|it| it.is_gt())?
        }
        _ => return None,
    };
    Scalar::Number(f64::from(order as i8)).compare(op, &Scalar::Number(0.0))
}

/// For `hasattr(owner, name)`.
pub fn is_in_every_new_release(owner: &str, name: &str) -> bool {
    match owner {
        "numpy" => matches!(name, "trapezoid" | "isin" | "bool_" | "exceptions"),
        "torch" => matches!(name, "linalg" | "fft"),
        "PIL.Image" => name == "Resampling",
        _ => false,
    }
}

/// `float(version[:3]) >= 1.3` comes out right for every torch 2, however its digits are cut.
fn asks_for_first_series(reader: &Reader) -> bool {
    let [.., Expr::Compare(test), Expr::Call(_), Expr::Subscript(_)] = reader.parents[..] else {
        return false;
    };
    test.comparators.iter().all(|limit| matches!(Scalar::of(limit), Scalar::Number(it) if it <= 2.0))
}

/// `int(torch.__version__.split(".")[1])` reads the minor version and forgets the major.
pub fn call(reader: &mut Reader, expr: &Expr, call: &ExprCall) {
    let takes_minor =
        matches!(reader.parents.last(), Some(Expr::Subscript(item)) if integer(&item.slice) == Some(1));
    if takes_minor
        && reader.names.is(&call.func, "torch.__version__.split")
        && !reader.code().contains("split(\".\")[0]")
        && !reader.code().contains("split('.')[0]")
    {
        reader.report(Hit::new(&FRAGILE_TEST, expr));
    }
}

/// `assert torch.__version__.split(".")[0] == "1"`.
pub fn asserted(reader: &mut Reader, test: &Expr) {
    let Some(test) = test.as_compare_expr().filter(|it| it.ops[..] == [CmpOp::Eq]) else { return };
    let wanted = reader.text(&test.comparators[0]).trim_matches(['"', '\'']);
    let asked = reader.text(&*test.left);
    let is_old = matches!(wanted.split('.').next(), Some("0" | "1")) && !asked.contains("[1]");
    if is_old && asked.contains("torch.__version__") {
        let hit = Hit::new(&FRAGILE_TEST, test).impact(Blocks).reason("It insists on a torch before 2.0.");
        reader.report(hit.remedy("Remove this line, and check the results."));
    }
}
