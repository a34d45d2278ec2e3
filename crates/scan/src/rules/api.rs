//! Calls into `torch.cuda` and its relatives. Which name belongs to which rule is in `assets/scan/apis.toml`.

use portproof_model::Target;
use portproof_model::scan::FindingKind::CudaApi;
use portproof_model::scan::FixSafety::{NeedsReview, Safe};
use portproof_model::scan::Impact::{Blocks, ChangesResults, Guarded, Note};
use ruff_python_ast::{Expr, ExprCall, Stmt};
use ruff_text_size::{Ranged, TextRange, TextSize};

use super::edits::{as_function, from_method_name};
use super::{
    Impacts, Rule, counts, distributed, fallbacks, kernels, precision, python, renames, tensor_types,
    versions,
};
use crate::hit::{Edit, Hit, Tie};
use crate::patch::HELPER;
use crate::python::Reader;
use crate::python::guards::{is_about_tensor, is_probe};
use crate::python::outline::TOP;
use crate::python::slot::Slot;
use crate::python::syntax::{is_assigned, is_off, keyword, mentions, method, root, string};
use crate::tables::{self, Api};

pub const RULES: &[&Rule] = &[&TEST, &SYNCHRONIZE, &SEED, &MEMORY, &STREAM, &GRAPH, &QUERY, &FLAG, &OTHER];

pub const TEST: Rule = Rule {
    code: "cuda-test",
    title: "Test for CUDA",
    kind: CudaApi,
    impacts: Impacts::except_rocm(Guarded),
    reason: "The answer is no on this target, so the code takes its other path.",
    remedy: "Nothing, if that path does what you want.",
    example: python("on_gpu = torch.cuda.is_available()", "on_gpu = device.type != \"cpu\""),
};

const SYNCHRONIZE: Rule = Rule {
    code: "cuda-synchronize",
    title: "CUDA synchronisation",
    kind: CudaApi,
    impacts: Impacts::except_rocm(Blocks),
    reason: "It raises an error without CUDA. Deleting it would make timings meaningless on any other GPU.",
    remedy: "Synchronise the device in use.",
    example: python("torch.cuda.synchronize()", "portproof_device.synchronize()"),
};

pub const SEED: Rule = Rule {
    code: "cuda-seed",
    title: "Seeds only CUDA",
    kind: CudaApi,
    impacts: Impacts::except_rocm(ChangesResults),
    reason: "Without CUDA it does nothing, and leaves the device's own generator unseeded.",
    remedy: "Call `torch.manual_seed`, which seeds every device.",
    example: python("torch.cuda.manual_seed_all(7)", "torch.manual_seed(7)"),
};

const MEMORY: Rule = Rule {
    code: "cuda-memory",
    title: "CUDA memory call",
    kind: CudaApi,
    impacts: Impacts::except_rocm(Blocks),
    reason: "It concerns CUDA's allocator. Elsewhere it raises an error, does nothing or reports zero.",
    remedy: "Ask the device in use.",
    example: python("torch.cuda.reset_peak_memory_stats()", "portproof_device.reset_peak_memory_stats()"),
};

const STREAM: Rule = Rule {
    code: "cuda-stream",
    title: "CUDA stream or event",
    kind: CudaApi,
    impacts: Impacts::except_rocm(Blocks),
    reason: "Streams and events belong to one backend, and CUDA's cannot be made without it.",
    remedy: "For timing, synchronise and read `time.perf_counter()`. For prefetching, copy on the default stream.",
    example: python(
        "start = torch.cuda.Event(enable_timing=True)",
        "start = portproof_device.Event(enable_timing=True)",
    ),
};

pub const GRAPH: Rule = Rule {
    code: "cuda-graph",
    title: "CUDA graph",
    kind: CudaApi,
    impacts: Impacts::except_rocm(Blocks),
    reason: "Graph capture is a CUDA feature. It saves launch time and does not change results.",
    remedy: "Call the model directly on other devices.",
    example: python("graph = torch.cuda.CUDAGraph()", "output = model(batch)"),
};

pub const QUERY: Rule = Rule {
    code: "cuda-query",
    title: "Selects or describes a CUDA device",
    kind: CudaApi,
    impacts: Impacts::except_rocm(Blocks),
    reason: "There is no CUDA device to select or describe.",
    remedy: "Call it only when the device is CUDA.",
    example: python("torch.cuda.set_device(0)", "if device.type == \"cuda\":\n    torch.cuda.set_device(0)"),
};

const FLAG: Rule = Rule {
    code: "cuda-flag",
    title: "cuDNN or CUDA setting",
    kind: CudaApi,
    impacts: Impacts::except_rocm(Note),
    reason: "Other devices ignore it. In particular, `cudnn.deterministic` does not make them deterministic.",
    remedy: "Leave it. For determinism, add `torch.use_deterministic_algorithms(True)`.",
    example: python("torch.backends.cudnn.deterministic = True", "torch.use_deterministic_algorithms(True)"),
};

pub const OTHER: Rule = Rule {
    code: "cuda-api",
    title: "Other CUDA call",
    kind: CudaApi,
    impacts: Impacts::except_rocm(Blocks),
    reason: "It needs a CUDA build of torch and a GPU.",
    remedy: "Call it only when the device is CUDA.",
    example: python(
        "torch.cuda.nvtx.range_push(\"step\")",
        "if x.is_cuda:\n    torch.cuda.nvtx.range_push(\"step\")",
    ),
};

fn hit(api: &'static Api, name: &str, range: TextRange) -> Option<Hit> {
    let rule = super::all().find(|rule| rule.code == api.rule)?;
    let mut hit = Hit::new(rule, range).note_if(api.harmless);
    hit.remedy = api.instead.as_ref().map(|instead| format!("Use {instead}."));
    if hit.is(&versions::REMOVED) {
        hit = hit.detail(format!("`{name}` exists only in {}.", api.versions)).tie(Tie::Missing);
    }
    Some(hit)
}

pub fn name(reader: &mut Reader, expr: &Expr, name: &str) {
    let Some(api) = tables::api(name).filter(|_| !name.ends_with("Tensor")) else { return };
    let Some(mut hit) = hit(api, name, expr.range()) else { return };
    let slot = reader.slot(expr);
    let call = if let Slot::Called(call) = slot { Some(call) } else { None };
    reader.outline.traits.tests_for_scaler |= name.ends_with(".GradScaler") && matches!(slot, Slot::Examined);
    let is_read_only = call.is_none()
        && (hit.is(&precision::TF32) || matches!(slot, Slot::Examined) && !hit.is(&versions::REMOVED));
    if let Some(call) = call.filter(|_| hit.is(&kernels::EXTENSION_BUILD)) {
        hit.range = call.range();
    }
    if name == "torch.cuda"
        && matches!(slot, Slot::Named(_))
        && reader.parents.iter().all(|it| it.is_if_expr())
    {
        let detail = "The module is kept in a variable, most likely for its tensor types.";
        return reader.report(Hit::new(&tensor_types::TENSOR_TYPE, expr).detail(detail));
    }
    let is_restored = || hit.is(&versions::REMOVED) && is_assigned(reader.code(), reader.text(expr));
    // The import of such a name has its own finding, and its fix mends every use.
    let first = reader.text(root(expr));
    let is_imported = name.starts_with("torch._six.")
        && matches!(first, "inf" | "nan" | "container_abcs")
        && !reader.names.optional.contains(first);
    let is_stored = expr.as_attribute_expr().is_some_and(|it| it.ctx.is_store());
    if is_read_only || name == "torch.cuda" || is_restored() || is_imported || is_stored {
        return;
    }
    if hit.is(&versions::REMOVED) {
        // It is the import of a bare name that fails.
        let is_moot = expr.is_name_expr() && !reader.names.optional.contains(first);
        return reader.report(hit.note_if(is_moot).fix(Safe, renames::of_use(reader, api, expr, name)));
    }
    let is_switched_off = call.is_some_and(|call| {
        let is_amp = hit.is(&precision::AUTOCAST) && precision::is_disabled(call);
        is_amp || hit.is(&precision::TF32) && call.arguments.args.first().and_then(string) == Some("highest")
    });
    // In a table with an entry for each kind of device.
    let is_one_of_several = matches!((slot, reader.parents.last()), (Slot::Named("cuda"), Some(Expr::Dict(table))) if table.len() > 1);
    hit = hit.note_if(is_switched_off || is_one_of_several);
    if name == "torch.cuda.memory_stats" && matches!(reader.parents[..], [.., Expr::Subscript(_), _]) {
        hit = hit.impact(Blocks).reason("Without CUDA the result is empty, so it has no such key.");
    }
    if let Some(call) = call.filter(|_| hit.is(&distributed::COLLECTIVE)) {
        hit = distributed::collective(reader, hit, call, name);
    }
    if reader.target == Target::Cpu && call.is_some_and(|call| allows_only_gpu_attention(reader, call, name))
    {
        hit = Hit::new(&OTHER, expr).detail("It rules out every attention kernel that the CPU has.");
    }
    if name == "torch.cuda.device_count" && counts::is_a_bound(reader) {
        hit = Hit::new(&QUERY, expr)
            .impact(ChangesResults)
            .detail("The count is 0 here, so the CPU is chosen.");
        return reader.report(hit.fix(NeedsReview, [Edit::replace(expr, format!("{HELPER}.device_count"))]));
    }
    if let Some(call) =
        call.filter(|call| name == "torch.cuda.device_count" && counts::counts_processes(reader, call))
    {
        let hit = Hit::new(&QUERY, call)
            .impact(ChangesResults)
            .detail("The count is 0 here, and is taken for the number of processes.");
        return reader.report(hit.remedy("Use `max(1, count)`."));
    }
    let is_decorator = reader.parents.is_empty() && reader.statement.is_some_and(Stmt::is_function_def_stmt);
    // Off CUDA the helper gives a device's name, and no number.
    let needs_number = name.ends_with(".current_device") && counts::is_used_as_number(reader);
    let has_fix = (matches!(slot, Slot::Called(_) | Slot::Named(_)) || is_decorator)
        && !needs_number
        && (!hit.is(&STREAM)
            || call.is_some() && api.names.iter().any(|it| it == name) && !needs_real_stream(reader.code()));
    if let Some(helper) = api.helper.as_ref().filter(|_| has_fix && !precision::stays_off(reader, &hit)) {
        hit = hit.fix(Safe, [Edit::replace(expr, format!("{HELPER}.{helper}"))]);
    }
    if call.is_some() && hit.is(&TEST) && is_probe(name) {
        if let Some(fallback) = fallbacks::asks_for_cpu(reader, expr) {
            return reader.report(fallback);
        }
        let widen = Edit::replace(expr, name.replace("torch.cuda", HELPER));
        super::flags::handed_on(reader, expr, &[expr.range()]);
        return question(reader, expr, [widen]);
    }
    reader.report(hit);
}

/// `except torch.cuda.OutOfMemoryError`.
pub fn handler(reader: &mut Reader, caught: &Expr) {
    let hit = Hit::new(&MEMORY, caught)
        .impact(Note)
        .remedy("Catch `RuntimeError`, and look for \"out of memory\".");
    let hit = hit.reason("Only a GPU's allocator raises this, and on MPS it may be a plain `RuntimeError`.");
    reader.report_if(reader.names.is(caught, "torch.cuda.OutOfMemoryError"), hit);
}

pub fn attribute(reader: &mut Reader, expr: &Expr) {
    let Some(attribute) = expr.as_attribute_expr().filter(|it| &it.attr == "is_cuda") else { return };
    let suffix = reader.text(expr).ends_with(".is_cuda").then(|| expr.end() - TextSize::of(".is_cuda"));
    let edits = suffix.filter(|_| attribute.ctx.is_load() && is_about_tensor(expr)).map(|dot| {
        [
            Edit::insert(expr.start(), format!("{HELPER}.holds(")),
            Edit::replace(TextRange::new(dot, expr.end()), ")"),
        ]
    });
    question(reader, expr, edits.into_iter().flatten());
}

/// A test for CUDA, with the edits that widen it to any GPU. They are made only where the project needs them.
pub fn question(reader: &mut Reader, expr: &Expr, edits: impl IntoIterator<Item = Edit>) {
    let mut hit = Hit::new(&TEST, expr).fix(NeedsReview, edits);
    hit.sets_switch = reader.sets_switch(expr);
    if hit.sets_switch && reader.function.is_none() && !reader.is_in_function_or_module() {
        // A class's body runs with its file, whether or not the class is ever made.
        return reader.report_in(TOP, hit);
    }
    reader.report(hit);
}

fn allows_only_gpu_attention(reader: &Reader, call: &ExprCall, name: &str) -> bool {
    let allowed = reader.text(&call.arguments);
    let is_refused = |kernel| keyword(call, kernel).is_some_and(is_off);
    name.ends_with(".sdp_kernel") && is_refused("enable_math") && is_refused("enable_flash")
        || name.ends_with(".sdpa_kernel")
            && mentions(allowed, &["efficient_att", "cudnn_att"])
            && !mentions(allowed, &["math", "flash_att"])
}

/// The helper's streams are made by functions, and have no handle for a kernel.
fn needs_real_stream(code: &str) -> bool {
    [
        ".cuda_stream",
        "._as_parameter_",
        ", torch.cuda.Stream)",
        ", torch.cuda.Event)",
        "record_stream(s=",
        "Tensor.record_stream(",
    ]
    .iter()
    .any(|it| code.contains(it))
}

/// `x.record_stream(stream)`, which only CUDA's allocator needs. `name` is the resolved name of the function, or empty.
pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    let (Some((_, "record_stream")), [stream]) = (method(call), &*call.arguments.args) else { return };
    if name.is_empty()
        && !stream.is_starred_expr()
        && reader.outline.traits.uses_torch
        && reader.code().contains("cuda")
        && !mentions(reader.text(stream), &["xpu", "npu", "mlu"])
    {
        reader.report(
            Hit::new(&STREAM, from_method_name(call))
                .fix(Safe, as_function(reader.code(), call, "record_stream")),
        );
    }
}

pub fn import(reader: &mut Reader, path: &str, range: TextRange) {
    if matches!(path, "torch.utils.cpp_extension.load" | "torch.utils.cpp_extension.load_inline")
        && mentions(reader.code(), kernels::CU_ENDINGS)
    {
        return reader.report(Hit::new(&kernels::RUN_TIME_BUILD, range).harmless_import());
    }
    let Some(hit) = tables::api(path).and_then(|api| hit(api, path, range)) else { return };
    if hit.is(&versions::REMOVED) || hit.is(&distributed::NCCL) {
        reader.report(hit.fix(Safe, renames::of_import(reader)));
    } else if path.starts_with("torch.cuda.") && !hit.is(&TEST) || hit.is(&kernels::EXTENSION_BUILD) {
        reader.report(hit.harmless_import());
    }
}

pub fn assignment(reader: &mut Reader, target: &Expr, name: &str, value: &Expr) {
    let hit = tables::api(name).and_then(|api| hit(api, name, target.range()));
    // `np.float = float` brings back what was removed.
    if let Some(hit) = hit.filter(|hit| !hit.is(&versions::REMOVED)) {
        let is_off = is_off(value) || hit.is(&OTHER) || matches!(string(value), Some("ieee" | "none"));
        reader.report(hit.note_if(is_off));
    }
}

/// `torch.manual_seed` seeds every device, which leaves nothing for CUDA's own seed to do.
pub fn finish(reader: &mut Reader) {
    let code = reader.code();
    let seeds = reader.hits.iter_mut().filter(|hit| hit.is(&SEED) && hit.impact == ChangesResults);
    for hit in seeds {
        let mut calls = code.match_indices("manual_seed(").map(|(at, _)| &code[..at]);
        if calls.any(|before| !before.ends_with("cuda.")) || code.contains("seed_everything(") {
            // On the CPU the fix would seed torch's own generator a second time.
            (hit.impact, hit.fix) = (Note, None);
        }
    }
}
