//! What torch's translation of CUDA source for ROCm cannot carry over, and what answers otherwise on an AMD GPU.

use std::sync::LazyLock;

use portproof_model::Target;
use portproof_model::scan::FindingKind::{Build, CudaApi};
use portproof_model::scan::Impact::{Blocks, ChangesResults, Note};
use regex::Regex;
use ruff_python_ast::{Expr, ExprCall};
use ruff_text_size::TextRange;
use rustc_hash::FxHashSet;

use super::{Example, Impacts, Rule, python};
use crate::files::{Format, Source, file_name};
use crate::hit::{Hit, Tie, When};
use crate::python::Reader;
use crate::python::slot::Slot;
use crate::python::syntax::{self, last_name, mentions};

pub const RULES: &[&Rule] = &[&UNTRANSLATED, &NVIDIA_TEST];

pub const UNTRANSLATED: Rule = Rule {
    code: "not-translated",
    title: "Not translated for ROCm",
    kind: Build,
    impacts: Impacts::only_rocm(Blocks),
    reason: "torch translates CUDA source for ROCm word by word, and leaves this as it is.",
    remedy: "Write this part in plain CUDA C++ under `#ifdef USE_ROCM`, or the whole operation in PyTorch.",
    example: Example {
        file: "exp.cu",
        before: "asm(\"ex2.approx.f32 %0, %1;\" : \"=f\"(y) : \"f\"(x));",
        after: "y = exp2f(x);",
    },
};

const NVIDIA_TEST: Rule = Rule {
    code: "nvidia-test",
    title: "Answers otherwise on ROCm",
    kind: CudaApi,
    impacts: Impacts::only_rocm(ChangesResults),
    reason: "`torch.cuda` works on ROCm, but this is about NVIDIA's GPUs or about another machine.",
    remedy: "Ask `torch.cuda.is_available()`, or test `torch.version.hip` too.",
    example: python("on_gpu = torch.version.cuda is not None", "on_gpu = torch.cuda.is_available()"),
};

/// Options that clang, which compiles for ROCm, refuses.
#[rustfmt::skip]
const NVCC_OPTIONS: &[&str] = &[
    "--use_fast_math", "-Xptxas", "--ptxas-options", "--extra-device-vectorization", "--extended-lambda",
    "--expt-extended-lambda", "--generate-line-info", "--threads",
];
const NVIDIA_LIBRARIES: &[&str] = &["cutlass/", "cute/", "<mma.h>", "optix"];

/// Code that tells ROCm apart has been ported.
fn is_ported(code: &str) -> bool {
    mentions(code, &["use_rocm", "__hip_", "__hipcc__", "version.hip", "rocm_home", "is_hip"])
}

/// Where `code` has inline assembly with a dotted instruction, as in `ex2.approx.f32`. An x86 processor has none such.
fn ptx_in(code: &str) -> impl Iterator<Item = usize> {
    static PTX: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(?-u:\b)(?:__)?asm(?:__)?\s*(?:(?:__)?volatile(?:__)?\s*)?\((?:[\s\\]|//[^\n]*)*R?"[^)]*?[a-z0-9]\.[a-z]"#,
        )
        .expect("a valid pattern")
    });
    PTX.find_iter(code).map(|it| it.start())
}

/// The path that an `#include` line names.
fn included_by(line: &str) -> Option<&str> {
    let path = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
    path.split(['<', '>', '"']).nth(1).map(|it| it.trim_start_matches(['.', '/']))
}

/// The paths that native source includes. For a build script, how the names of its sources start, up to any blank.
pub fn named_sources(format: Format, source: &Source) -> Vec<String> {
    let included = source.lines().filter_map(|(_, line)| included_by(line));
    if matches!(format, Format::CudaSource | Format::NativeSource) {
        return included.map(str::to_owned).collect();
    }
    let code = source.code();
    let ends = [".cu", ".cpp", ".cc"].into_iter().flat_map(|ending| code.match_indices(ending));
    let ends = ends.map(|(at, ending)| at + ending.len()).filter(|&end| code[end..].starts_with(['"', '\'']));
    let names =
        ends.filter_map(|end| code[..end].rsplit(['/', '"', '\'']).next()?.split(['{', '*', '%']).next());
    // Inline source is in no file, which torch calls `cuda.cu`.
    let inline = code.contains("load_inline").then_some("cuda.cu");
    let starts = names.map(|it| if it.starts_with('.') { "" } else { it });
    starts.chain(inline).chain(included.map(file_name)).map(str::to_owned).collect()
}

/// The first obstacle of each kind in a native source file. One that is `Required` has no small remedy.
pub fn obstacles(source: &Source, is_cuda: bool) -> Vec<Hit> {
    if is_ported(&source.text) || !is_cuda && !mentions(&source.text, &["__device__", "__global__", "cuda"]) {
        return Vec::new();
    }
    let first = |is_obstacle: &dyn Fn(&str, TextRange) -> bool| {
        let mut code =
            source.lines().map(|(range, line)| (range, line.split("//").next().unwrap_or(line).trim()));
        let (range, _) =
            code.find(|(range, line)| !line.starts_with(['*', '/']) && is_obstacle(line, *range))?;
        Some(Hit::new(&UNTRANSLATED, range).when(When::KernelIsNeeded))
    };
    let includes = |line: &str, headers| included_by(line).is_some() && mentions(line, headers);
    let full_masks = full_masks_in(&source.text);
    let assembly: Vec<usize> = ptx_in(&source.text).collect();
    let holds_assembly =
        |range: TextRange| assembly.iter().any(|at| std::ops::Range::<usize>::from(range).contains(at));
    let hits = [
        first(&|line, range| line.contains("asm") && holds_assembly(range))
            .map(|hit| hit.tie(Tie::Required).detail("It is inline PTX, which only NVIDIA's GPUs run.")),
        first(&|line, _| includes(line, NVIDIA_LIBRARIES))
            .map(|hit| hit.tie(Tie::Required).detail("This library exists only for NVIDIA's GPUs.")),
        first(&|line, _| {
            let masks = line.split("_sync(").skip(1).filter_map(|it| it.split([',', ')']).next());
            masks.map(str::trim).any(|mask| is_full_mask(mask) || full_masks.contains(&mask))
        })
        .map(|hit| {
            let hit = hit.detail("HIP wants a mask of 64 bits, and on some AMD GPUs a warp has 64 threads.");
            hit.remedy("Widen the mask, and use `warpSize` wherever the kernel counts on 32.")
        }),
        first(&|line, _| includes(line, &["device_launch_parameters.h"]))
            .map(|hit| hit.detail("ROCm has no such header.").remedy("Delete the line.")),
    ];
    hits.into_iter().flatten().collect()
}

fn is_full_mask(number: &str) -> bool {
    number.trim_end_matches(['u', 'U']).eq_ignore_ascii_case("0xffffffff")
}

/// The names in `#define FULL_MASK 0xffffffff`, or of constants with that value.
fn full_masks_in(code: &str) -> FxHashSet<&str> {
    static MASK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)(?:#define +(\w+) +\(?|(\w+) *= *)0xffffffffu?\b").expect("a valid pattern")
    });
    MASK.captures_iter(code).filter_map(|it| Some(it.get(1).or(it.get(2))?.as_str())).collect()
}

/// Whether CUDA source that stands in a Python file holds PTX.
pub fn holds_ptx(code: &str) -> bool {
    !is_ported(code) && ptx_in(code).next().is_some()
}

pub fn string(reader: &mut Reader, expr: &Expr, text: &str) {
    let is_refused = reader.target == Target::Rocm
        && text.split([' ', '=']).next().is_some_and(|it| NVCC_OPTIONS.contains(&it))
        && matches!(reader.parents.last(), Some(Expr::List(_)))
        && reader.code().contains("cpp_extension")
        && !is_ported(reader.code());
    if is_refused {
        let hit = Hit::new(&UNTRANSLATED, expr).detail("ROCm's compiler refuses this option of nvcc.");
        reader.report(hit.remedy("Leave it out where `torch.version.hip` is set."));
    }
}

pub fn name(reader: &mut Reader, expr: &Expr, name: &str) {
    if reader.target != Target::Rocm {
        return;
    }
    let is_tested = || {
        let is_joined = |chain: &Expr| chain.as_bool_op_expr().is_some_and(|it| it.op.is_and());
        let is_shown = reader.parents.iter().any(|it| it.is_f_string_expr()) || reader.slot(expr).is_prose();
        !is_shown
            && (matches!(reader.slot(expr), Slot::Examined)
                || reader.parents.last().copied().is_some_and(is_joined))
    };
    match name {
        "torch.version.cuda" if is_tested() && !is_ported(reader.code()) => {
            reader.report(Hit::new(&NVIDIA_TEST, expr).detail("It is `None` on ROCm."));
        }
        "torch.cuda.get_device_capability" => {
            let hit = Hit::new(&NVIDIA_TEST, expr).impact(Note);
            let hit = hit.detail(
                "It gives the first digits of the gfx target, which pass most tests for a recent GPU.",
            );
            reader
                .report(hit.remedy("Ask for the feature itself, as `torch.cuda.is_bf16_supported()` does."));
        }
        _ => {}
    }
}

/// ROCm obeys `CUDA_VISIBLE_DEVICES`, so a list without 0 hides the only GPU.
pub fn assignment(reader: &mut Reader, target: &Expr, value: &Expr) {
    let hides_first =
        |list: &str| list.split(',').all(|it| it.trim().parse::<u8>().is_ok_and(|index| index > 0));
    if last_name(target) == Some("CUDA_VISIBLE_DEVICES") && syntax::string(value).is_some_and(hides_first) {
        let hit =
            Hit::new(&NVIDIA_TEST, value).detail("ROCm obeys this variable, which here hides the first GPU.");
        reader.report(hit.remedy(super::variables::VARIABLE.remedy));
    }
}

/// torch hands cuDNN's attention to no AMD GPU.
pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    let allowed = reader.text(&call.arguments);
    if name.ends_with(".sdpa_kernel")
        && mentions(allowed, &["cudnn_att"])
        && !mentions(allowed, &["math", "flash_att", "efficient_att"])
    {
        let hit =
            Hit::new(&NVIDIA_TEST, call).impact(Blocks).detail("It allows only cuDNN's attention kernel.");
        reader.report(hit.remedy("Allow the other kernels too."));
    }
}
