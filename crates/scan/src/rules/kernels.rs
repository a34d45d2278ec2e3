//! GPU kernels that the project brings along, or builds.

use std::sync::LazyLock;

use portproof_model::Target;
use portproof_model::scan::FindingKind::{Build, CustomKernel};
use portproof_model::scan::Impact::{Blocks, ChangesResults, Note};
use regex::Regex;
use ruff_python_ast::{Expr, ExprCall, StmtFunctionDef};
use ruff_text_size::Ranged;

use super::{Example, Impacts, Rule, python, translation};
use crate::hit::{Hit, Tie, When};
use crate::python::Reader;
use crate::python::syntax::{elements, keyword, last_name, mentions, root, string};
use crate::python::value::Value;

pub const RULES: &[&Rule] = &[
    &EXTENSION_IMPORT,
    &CALL,
    &super::cpu_kernels::CPU_KERNEL,
    &TRITON,
    &PYTHON_KERNEL,
    &RUN_TIME_BUILD,
    &EXTENSION_BUILD,
];

pub const WRITE_A_FALLBACK: &str =
    "Write the operation in plain PyTorch for other devices, and compare the two.";

pub const EXTENSION_IMPORT: Rule = Rule {
    code: "extension-import",
    title: "Import of a compiled CUDA extension",
    kind: CustomKernel,
    impacts: Impacts::everywhere(Blocks),
    reason: "The module is built from CUDA source, so the import fails wherever that cannot be compiled.",
    remedy: WRITE_A_FALLBACK,
    example: python(
        "import scan_cuda",
        "try:\n    import scan_cuda\nexcept ImportError:\n    scan_cuda = None",
    ),
};

pub const CALL: Rule = Rule {
    code: "kernel-call",
    title: "Use of a CUDA kernel or library",
    kind: CustomKernel,
    impacts: Impacts::everywhere(Blocks),
    reason: "This line runs code that exists only for CUDA, so catching a failed import is not enough.",
    remedy: WRITE_A_FALLBACK,
    example: python(
        "try:\n    import scan_cuda\nexcept ImportError:\n    scan_cuda = None\ny = scan_cuda.forward(x)",
        "try:\n    import scan_cuda\nexcept ImportError:\n    scan_cuda = None\ny = scan_cuda.forward(x) if x.is_cuda else x.cumsum(0)",
    ),
};

const TRITON: Rule = Rule {
    code: "triton-kernel",
    title: "Triton kernel",
    kind: CustomKernel,
    impacts: Impacts([Some(Blocks), Some(Note), Some(Note), Some(Blocks)]),
    reason: "Triton compiles for NVIDIA, AMD and Intel GPUs, each with its own code generator, and for nothing else.",
    remedy: WRITE_A_FALLBACK,
    example: python("import triton\n@triton.jit\ndef add(x, y): ...", "def add(x, y):\n    return x + y"),
};

const PYTHON_KERNEL: Rule = Rule {
    code: "python-kernel",
    title: "CuPy or Numba kernel",
    kind: CustomKernel,
    impacts: Impacts::everywhere(Blocks),
    reason: "The kernel is compiled for an NVIDIA GPU when it is first used.",
    remedy: WRITE_A_FALLBACK,
    example: python(
        "from numba import cuda\n@cuda.jit\ndef add(x, y): ...",
        "def add(x, y):\n    return x + y",
    ),
};

pub const RUN_TIME_BUILD: Rule = Rule {
    code: "run-time-build",
    title: "CUDA code compiled or loaded at run time",
    kind: Build,
    impacts: Impacts::blocks_unless_translated(ChangesResults),
    reason: "It needs nvcc or NVIDIA's libraries.",
    remedy: "Build it only for CUDA tensors, and use plain PyTorch otherwise.",
    example: python(
        "from torch.utils.cpp_extension import load\nops = load(\"ops\", sources=[\"ops.cu\"])",
        "from torch.utils.cpp_extension import load\nif torch.version.cuda:\n    ops = load(\"ops\", sources=[\"ops.cu\"])",
    ),
};

pub const EXTENSION_BUILD: Rule = Rule {
    code: "extension-build",
    title: "CUDA extension in the build",
    kind: Build,
    impacts: Impacts::blocks_unless_translated(ChangesResults),
    reason: "Installing it needs the CUDA toolkit.",
    remedy: "Build the extension only where CUDA is found, and make sure that the code runs without it.",
    example: Example {
        file: "setup.py",
        before: "from torch.utils.cpp_extension import CUDAExtension\nmodules = [CUDAExtension(\"ops\", [\"ops.cu\"])]",
        after: "from torch.utils.cpp_extension import CUDA_HOME, CUDAExtension\nmodules = [CUDAExtension(\"ops\", [\"ops.cu\"])] if CUDA_HOME else []",
    },
};

/// torch's build tools translate CUDA source for ROCm.
pub fn tie_of_cuda_source(target: Target) -> Tie {
    if target == Target::Rocm { Tie::Missing } else { Tie::Required }
}

/// On ROCm, for a build or a use of source that cannot be translated.
pub fn beyond_translation(hit: Hit) -> Hit {
    let detail = "Its source holds PTX or one of NVIDIA's own libraries, which ROCm cannot translate.";
    let mut hit = hit.impact(Blocks).tie(Tie::Required).detail(detail).remedy(WRITE_A_FALLBACK);
    hit.reason = None;
    hit
}

/// True for a kernel, whose body is not Python that runs.
pub fn definition(reader: &mut Reader, function: &StmtFunctionDef) -> bool {
    for decorator in &function.decorator_list {
        let called = decorator.expression.as_call_expr().map_or(&decorator.expression, |call| &call.func);
        let rule = match reader.names.qualified(called).as_deref() {
            Some("triton.jit") => &TRITON,
            Some("numba.cuda.jit" | "cupyx.jit.rawkernel") => &PYTHON_KERNEL,
            Some("torch.library.custom_op") => {
                custom_operator(reader, &decorator.expression);
                continue;
            }
            // Warp compiles these for whichever device they are launched on.
            Some("warp.kernel" | "warp.func") => return true,
            _ => continue,
        };
        let range = decorator.range().cover(function.name.range());
        let mut hit = Hit::new(rule, range).tie(Tie::Required);
        if holds_ptx(reader.text(function)) {
            hit = hit.impact(Blocks).detail("It holds inline PTX, which only NVIDIA's GPUs run.");
        }
        reader.report(hit);
        return true;
    }
    false
}

/// `custom_op(…, device_types="cuda")`, with no kernel for other devices in the file.
fn custom_operator(reader: &mut Reader, decorator: &Expr) {
    let Some(kinds) = decorator.as_call_expr().and_then(|it| keyword(it, "device_types")) else { return };
    let named = elements(kinds).unwrap_or(std::slice::from_ref(kinds));
    let is_for_cuda = !named.is_empty() && named.iter().all(|it| string(it) == Some("cuda"));
    let hit =
        Hit::new(&super::device::DEVICE, kinds).reason("The operator can be called only with CUDA tensors.");
    let hit = hit.remedy("If its code suits any device, leave out `device_types`. Otherwise add a kernel with `register_kernel`.");
    reader.report_if(is_for_cuda && !reader.code().contains("register_kernel"), hit);
}

/// PTX gives each instruction a type, as in `tanh.approx.f32`, where AMD's assembly has `v_exp_f32`.
fn holds_ptx(kernel: &str) -> bool {
    kernel.contains("inline_asm_elementwise(")
        && mentions(
            kernel,
            &[".f32 ", ".f16 ", ".f16x2 ", ".bf16x2 ", ".b32 ", ".u32 ", ".s32 ", ".b64 ", ".u64 "],
        )
        && !mentions(kernel, &["hip", "amd"])
}

/// A decorator runs where its function is defined, whether or not anything calls that.
pub fn decorators(reader: &mut Reader, function: &StmtFunctionDef) {
    let Some(first) = function.decorator_list.first().map(|it| &it.expression) else { return };
    let called = first.as_call_expr().map_or(first, |call| &call.func);
    let fails = reader.names.optional.contains(reader.text(root(called)))
        && reader.names.qualified(called).is_some_and(|name| name.starts_with("triton."))
        && TRITON.impacts.on(reader.target) == Some(Blocks);
    if fails {
        let hit = Hit::new(&CALL, called).tie(Tie::Missing).detail("The decorator runs on import.");
        reader.report(hit.remedy("Define the kernel only if Triton's import worked."));
    }
}

/// Given a signature, Numba compiles a kernel where it is defined.
pub fn compiles_at_once(reader: &Reader, function: &StmtFunctionDef) -> bool {
    let mut calls = function.decorator_list.iter().filter_map(|it| it.expression.as_call_expr());
    calls.any(|call| !call.arguments.args.is_empty() && reader.names.is(&call.func, "numba.cuda.jit"))
}

pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    let tie = tie_of_cuda_source(reader.target);
    match name {
        "torch.utils.cpp_extension.load" | "torch.utils.cpp_extension.load_inline" => {
            let holds_ptx = reader.target == Target::Rocm
                && name.ends_with("inline")
                && translation::holds_ptx(reader.code());
            let hit = run_time_build(reader, call, name);
            hit.into_iter()
                .for_each(|hit| reader.report(if holds_ptx { beyond_translation(hit) } else { hit }));
        }
        "cupy.RawKernel"
        | "cupy.RawModule"
        | "cupy.ElementwiseKernel"
        | "cupy.ReductionKernel"
        | "cupy.cuda.compile_with_cache" => reader.report(Hit::new(&PYTHON_KERNEL, call).tie(tie)),
        _ if is_cudnn_operator(call) => {
            let hit = Hit::new(&CALL, &*call.func).impact(Blocks).tie(Tie::Required);
            let remedy =
                "Call the general operator, such as `F.conv2d`, or `torch.nn.grad` for its gradients.";
            reader.report(hit.reason("This operator exists only with NVIDIA's cuDNN.").remedy(remedy));
        }
        _ => note_extension(reader, call),
    }
}

/// Called in torch, or through a wrapper in plain C++, whose build shows no sign of CUDA.
fn is_cudnn_operator(call: &ExprCall) -> bool {
    let Some(function) = call.func.as_attribute_expr() else { return false };
    let operator = function.attr.trim_start_matches('_').strip_prefix("cudnn_").unwrap_or_default();
    ["convolution", "batch_norm", "grid_sampler", "affine_grid", "ctc_loss"]
        .iter()
        .any(|it| operator.starts_with(it))
        && function.value.as_name_expr().is_none_or(|name| name.id != "self")
}

/// Taichi has other backends, but only CUDA's has these parts of `taichi.simt`.
pub fn taichi(reader: &mut Reader, expr: &Expr, part: &str) {
    if part.starts_with("warp.") || part.starts_with("block.sync_") {
        let hit = Hit::new(&CALL, expr).tie(Tie::Required).reason("Taichi has this operation only on CUDA.");
        reader.report(hit.remedy("Write the kernel without it, and compare the two."));
    }
}

/// CUDA source in a string. What compiles it has the alarm.
pub fn inline_source(reader: &mut Reader, expr: &Expr, text: &str) {
    if text.len() > 60 && text.contains("__global__ void") {
        reader.report(Hit::new(&super::native::SOURCE, expr).impact(Note));
    }
}

pub const CU_ENDINGS: &[&str] = &[".cu'", ".cu\""];

/// Whether the module that `call` builds exists only with CUDA. `name` is that of torch's function.
pub fn builds_for_cuda(reader: &Reader, call: &ExprCall, name: &str) -> bool {
    run_time_build(reader, call, name).is_some_and(|hit| hit.tie == tie_of_cuda_source(reader.target))
}

fn run_time_build(reader: &Reader, call: &ExprCall, name: &str) -> Option<Hit> {
    let is_inline = name.ends_with("inline");
    let sources = call.arguments.find_argument_value("sources", 1);
    let is_changed_in = |code: &str, ways: &[&str]| {
        sources.is_some_and(|sources| {
            ways.iter().any(|way| code.contains(&format!("{}{way}", reader.text(sources))))
        })
    };
    let lists_every_source = is_inline
        || sources.is_some_and(|sources| {
            sources.as_list_expr().is_some_and(|list| list.iter().all(|file| shows_its_ending(reader, file)))
                || reader.value(sources) == Value::CppSources
                    && !is_changed_in(reader.code(), &[".append(", ".extend(", ".insert("])
        });
    let inline_cuda = call.arguments.find_argument_value("cuda_sources", 2).filter(|_| is_inline);
    let arguments = reader.text(&call.arguments);
    let names_cuda = mentions(arguments, CU_ENDINGS)
        || inline_cuda.is_some_and(|sources| !matches!(reader.text(sources), "[]" | "None"))
        || !lists_every_source
            && mentions(arguments, &["cuda_cflags"])
            && mentions(reader.code(), CU_ENDINGS);
    // The sources are picked by a test for CUDA, so there is a build without it.
    let follows_device = reader.latest_device_branch.is_some_and(|branch| {
        reader.function.is_none_or(|function| function.range().contains_range(branch))
            && is_changed_in(reader.text(branch), &[" = ", " += ", ".append(", ".extend(", ".remove("])
    });
    (names_cuda || !lists_every_source).then(|| {
        let tie = if follows_device { Tie::Missing } else { tie_of_cuda_source(reader.target) };
        let when = if names_cuda { When::Always } else { When::HasCudaSource };
        Hit::new(&RUN_TIME_BUILD, call).tie(tie).when(when).note_if(follows_device && !names_cuda)
    })
}

/// Whether a source file is written out as far as its ending, as opposed to held in a variable.
fn shows_its_ending(reader: &Reader, file: &Expr) -> bool {
    match reader.text_value(file) {
        Some(name) => !name.ends_with(".cu"),
        None if reader.value(file) == Value::CppSources => true,
        None => mentions(reader.text(file), &[".cpp", ".cc", ".cxx", ".c'", ".c\"", ".mm"]),
    }
}

/// Build scripts call `CUDAExtension` through aliases and wrappers, which keep a telling name.
fn note_extension(reader: &mut Reader, call: &ExprCall) {
    let callee = last_name(&call.func).unwrap_or_default();
    // Whatever it is called, torch gives a `.cu` source to nvcc.
    let lists_cuda_source = callee == "CppExtension" && mentions(reader.text(&call.arguments), CU_ENDINGS);
    let links_cuda = callee.ends_with("Extension")
        && callee != "CUDAExtension"
        && keyword(call, "libraries").and_then(elements).is_some_and(|all| {
            all.iter()
                .filter_map(string)
                .any(|it| matches!(it, "cudart" | "cuda" | "cublas" | "cudnn" | "cufft"))
        });
    let is_misnamed = lists_cuda_source || links_cuda;
    reader.report_if(is_misnamed, Hit::new(&EXTENSION_BUILD, call));
    let builds = callee.ends_with("xtension") && callee != "CppExtension" || callee.ends_with("_ext");
    // A script that calls nvcc for one module may build others from plain C or Cython.
    let is_plain = || {
        callee == "Extension"
            && call.arguments.find_argument_value("sources", 1).is_some_and(Expr::is_list_expr)
            && !mentions(reader.text(call), &[".cu", "cuda", "gpu"])
    };
    let uses_nvcc =
        || mentions(reader.text(call), CU_ENDINGS) || mentions(reader.code(), &["cudaextension", "nvcc"]);
    if is_misnamed || builds && !is_plain() && uses_nvcc() {
        let name = call.arguments.find_argument_value("name", 0);
        let text = name.and_then(|name| reader.text_value(name)).map(str::to_owned);
        reader.outline.traits.computes_extension_name |= name.is_some() && text.is_none();
        reader.outline.traits.names_cuda_source = mentions(reader.code(), CU_ENDINGS);
        let package = keyword(call, "module").and_then(string).map(|module| format!("{module}."));
        let is_only_here = |name: &String| {
            reader.code().matches(&format!("{name}\"")).count()
                + reader.code().matches(&format!("{name}'")).count()
                == 1
        };
        if callee == "CUDAExtension"
            && reader.current().is_gated
            && name.is_some_and(Expr::is_string_literal_expr)
        {
            reader.outline.gated_extensions.extend(text.clone().filter(is_only_here));
        }
        let name = text.map(|name| package.unwrap_or_default() + &name);
        // A helper that can do without CUDA takes the `.cu` files apart from the others, or sorts them out.
        let lists_cuda = keyword(call, "sources")
            .is_some_and(|it| it.is_list_expr() && mentions(reader.text(it), CU_ENDINGS));
        if callee.ends_with("_ext") && lists_cuda && !reader.code().contains("endswith(") {
            reader.outline.gated_extensions.extend(name.clone());
        }
        reader.outline.extensions.extend(name);
    }
}

/// The last words of a build script's dotted strings, each with a leading dot. Where names are put together in a
/// loop or a helper, a module that the project imports from itself, yet has no source for, is one of these.
fn possible_extensions(code: &str) -> Vec<String> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(CppExtension\(\s*(?:name\s*=\s*)?f?)?["'](?:[\w.{}%]*\.)?([A-Za-z_]\w*)["']"#)
            .expect("a valid pattern")
    });
    let names = NAME.captures_iter(code).filter(|name| name.get(1).is_none() && !name[2].contains("version"));
    names.map(|name| format!(".{}", &name[2])).collect()
}

pub fn use_of_compiled(reader: &mut Reader, expr: &Expr) {
    let tie = tie_of_cuda_source(reader.target);
    reader.report(Hit::new(&CALL, expr).tie(tie).when(When::HasCudaSource).note_if(tie != Tie::Required));
}

pub fn finish(reader: &mut Reader) {
    if reader.outline.traits.computes_extension_name {
        reader.outline.extensions.extend(possible_extensions(reader.code()));
    }
    let blocks = &reader.outline.blocks;
    let mut builds =
        reader.hits.iter().filter(|hit| hit.is(&EXTENSION_BUILD) && hit.impact.asks_for_action());
    let is_optional = builds.any(|hit| blocks[hit.block as usize].is_conditional);
    reader.outline.traits.builds_without_cuda =
        is_optional && reader.code().matches("CppExtension").count() > 1;
}
