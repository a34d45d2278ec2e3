//! CUDA C++, compiler options, submodules and prebuilt binaries.

use std::io::Read;
use std::path::Path;

use portproof_model::Target;
use portproof_model::scan::FindingKind::{Build, CustomKernel, NvidiaLibrary};
use portproof_model::scan::Impact::{Blocks, Note};
use ruff_python_ast::Expr;
use ruff_text_size::TextRange;

use super::{Example, Impacts, Rule};
use crate::files::{Format, Source, file_name, parent};
use crate::hit::{Hit, When};
use crate::python::Reader;
use crate::python::slot::Slot;
use crate::python::syntax::mentions;

pub const RULES: &[&Rule] =
    &[&SOURCE, &HEADER, &super::cmake::CMAKE, &SUBMODULE, &BINARY, &LINUX_BINARY, &COMPILER_OPTION];

pub const SOURCE: Rule = Rule {
    code: "cuda-source",
    title: "CUDA source file",
    kind: CustomKernel,
    impacts: Impacts::blocks_unless_translated(Note),
    reason: "Only nvcc compiles it, or ROCm after translation. It matters only if Python code needs it without a fallback.",
    remedy: "See the findings at the Python code that uses it.",
    example: Example {
        file: "add.cu",
        before: "__global__ void add(float *x) { x[threadIdx.x] += 1; }",
        after: "",
    },
};

const HEADER: Rule = Rule {
    code: "cuda-header",
    title: "CUDA header",
    kind: CustomKernel,
    impacts: Impacts::blocks_unless_translated(Note),
    reason: "The file does not compile without the CUDA toolkit.",
    remedy: "Put the CUDA parts under `#ifdef WITH_CUDA`.",
    example: Example {
        file: "ops.cpp",
        before: "#include <cuda_runtime.h>",
        after: "#ifdef WITH_CUDA\n#include <cuda_runtime.h>\n#endif",
    },
};

pub const SUBMODULE: Rule = Rule {
    code: "empty-submodule",
    title: "Empty submodule",
    kind: Build,
    impacts: Impacts::everywhere(Blocks),
    reason: "Its code is missing from this copy, so the scan could not read it. CUDA extensions often live in submodules.",
    remedy: "Run `git submodule update --init --recursive`, then scan again.",
    example: Example {
        file: ".gitmodules",
        before: "[submodule \"ops\"]\n\tpath = third_party/ops",
        after: "",
    },
};

pub const BINARY: Rule = Rule {
    code: "cuda-binary",
    title: "Prebuilt binary for NVIDIA GPUs",
    kind: NvidiaLibrary,
    impacts: Impacts::everywhere(Blocks),
    reason: "It links NVIDIA's libraries, so it cannot be loaded beside another device.",
    remedy: "Rebuild it from its source, or replace what it computes.",
    example: Example { file: "ops.so", before: "(links libcudart.so.12)", after: "" },
};

pub const LINUX_BINARY: Rule = Rule {
    code: "linux-binary",
    title: "Prebuilt binary for Linux",
    kind: Build,
    impacts: Impacts::on_a_mac(Blocks),
    reason: "The project's copy of this library was compiled for Linux, and a Mac cannot load it.",
    remedy: "Build it from its source on the Mac, or replace what it computes.",
    example: Example { file: "metric.so", before: "(an ELF file)", after: "" },
};

const COMPILER_OPTION: Rule = Rule {
    code: "compiler-option",
    title: "Compiler option for Linux or Intel processors",
    kind: Build,
    impacts: Impacts::on_a_mac(Blocks),
    reason: "Apple's compiler takes no `-fopenmp`, and Apple silicon has no AVX or SSE, so the build fails.",
    remedy: "Pass it only on Linux. For OpenMP on a Mac, install libomp and pass `-Xpreprocessor -fopenmp -lomp`.",
    example: Example {
        file: "setup.py",
        before: "options = [\"-O3\", \"-fopenmp\"]",
        after: "options = [\"-O3\"]",
    },
};

#[rustfmt::skip]
const CUDA_HEADERS: &[&str] = &[
    "cuda", "cublas", "cudnn", "cufft", "curand", "cusparse", "cusolver", "nccl", "nvrtc", "nvinfer", "thc/",
    "cutlass/", "cub/", "thrust/", "optix", ".cuh",
];
#[rustfmt::skip]
const CUDA_LIBRARIES: &[&str] = &[
    "libcudart", "libcuda.so", "libcublas", "libcudnn", "libnccl", "libnvinfer", "libnvrtc", "libtorch_cuda",
    "libc10_cuda", "cudart64_", "nvcuda.dll", "c10_cuda.dll", ".nv_fatbin", "__cudaRegisterFatBinary",
];

fn is_refused_option(text: &str) -> bool {
    matches!(text, "-fopenmp" | "-lgomp") || text.starts_with("-mavx") || text.starts_with("-msse")
}

/// A script that knows of Macs, or tries its options out, may well leave this one out there.
pub fn compiler_option(reader: &mut Reader, expr: &Expr, text: &str) {
    if is_refused_option(text) && !matches!(reader.slot(expr), Slot::Examined) {
        let may_be_left_out = reader.current().is_conditional
            || mentions(reader.code(), &["darwin", "macos", "-xpreprocessor"]);
        reader.report(Hit::new(&COMPILER_OPTION, expr).note_if(may_be_left_out));
    } else if ["arch=compute_", "-gencode=", "-arch=sm_"].iter().any(|start| text.starts_with(start)) {
        let hit = Hit::new(&super::scripts::TOOL, expr).impact(Note).detail("It is an option of nvcc.");
        // On ROCm the translation has a finding for it.
        reader.report_if(reader.target != Target::Rocm, hit.remedy("Leave it out of a build without CUDA."));
    }
}

pub fn cuda_source(source: &Source) -> Hit {
    let kernel = source.lines().find(|(_, line)| line.contains("__global__"));
    Hit::new(&SOURCE, kernel.map(|(range, _)| range).unwrap_or_default()).when(When::KernelIsNeeded)
}

/// The name under which Python imports what is compiled from this file, where the file itself gives it.
pub fn module_name(source: &Source) -> Option<String> {
    let rest =
        ["PYBIND11_MODULE(", "NB_MODULE(", "PyInit_"].iter().find_map(|mark| source.text.split_once(mark))?.1;
    let name = rest.trim_start().split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?;
    name.contains(|c: char| c.is_ascii_lowercase()).then(|| name.to_owned())
}

/// What a C or C++ file offers to a build without CUDA, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CpuCode {
    /// Declarations, bindings, or the host side of CUDA kernels.
    Nothing,
    /// It raises an error such as "not implemented on the CPU", and does no work.
    Refuses,
    Computes,
}

pub fn cpu_code(path: &str, source: &Source, needs_toolkit: bool) -> CpuCode {
    let place = format!("{}/{}", file_name(parent(path)), file_name(path));
    let is_for_cpu = mentions(&place, &["cpu"]);
    let is_for_cuda = !is_for_cpu && (needs_toolkit || mentions(&place, &["cuda", "gpu"]));
    let mut found = CpuCode::Nothing;
    let mut returns = false;
    let mut follows_raise = false;
    for line in source.lines().map(|(_, line)| line.trim()).filter(|line| !line.starts_with(['/', '*'])) {
        if !is_for_cuda && does_work(line) {
            return CpuCode::Computes;
        }
        let raises = ["throw ", "AT_ERROR(", "TORCH_CHECK(false"].iter().any(|start| line.starts_with(start));
        if (raises || follows_raise) && mentions(line, &["cpu", "cuda", "gpu", "not implement"]) {
            found = CpuCode::Refuses;
        }
        follows_raise = raises && !line.ends_with(';');
        returns |= line.starts_with("return ");
    }
    if found == CpuCode::Nothing && is_for_cpu && returns { CpuCode::Computes } else { found }
}

/// A loop, or a call of one of torch's operators.
fn does_work(line: &str) -> bool {
    let calls_operator = |space: &str| {
        line.split(space).skip(1).any(|rest| {
            let after =
                rest.trim_start_matches(|c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
            after.len() < rest.len() && after.starts_with('(')
        })
    };
    ["for (", "for(", "while (", "while("].iter().any(|start| line.starts_with(start))
        || calls_operator("at::")
        || calls_operator("torch::")
}

/// The lines that match, lowered to notes inside a conditional, which `opens` and `closes` delimit.
pub fn outside_conditionals(
    source: &Source,
    rule: &'static Rule,
    (opens, closes): (&[&str], &str),
    matches: impl Fn(&str) -> bool,
) -> Vec<Hit> {
    let mut conditionals: Vec<bool> = Vec::new();
    let mut hits = Vec::new();
    let mut is_comment = false;
    for (range, line) in source.lines() {
        let line = line.trim().to_ascii_lowercase();
        if is_comment || line.starts_with("/*") {
            is_comment = !line.contains("*/");
        } else if opens.iter().any(|open| line.starts_with(open)) {
            conditionals
                .push(mentions(&line, &["cuda", "gpu"]) && !line.ends_with("_h") && !line.ends_with("_h_"));
        } else if line.starts_with(closes) {
            conditionals.pop();
        } else if matches(&line) {
            hits.push(Hit::new(rule, range).note_if(conditionals.contains(&true)).when(When::KernelIsNeeded));
        }
    }
    hits
}

pub fn headers(source: &Source) -> Vec<Hit> {
    let is_cuda = |line: &str| {
        line.starts_with("#include") && mentions(line.split("//").next().unwrap_or(line), CUDA_HEADERS)
    };
    let explain = |hit: Hit| {
        let header = source.text[hit.range].split('"').nth(1).unwrap_or_default();
        let is_own = header.ends_with("_cuda.h") || header.starts_with("cuda/");
        if is_own {
            hit.reason("It calls the project's CUDA code, and cannot be built without that.")
        } else {
            hit
        }
    };
    outside_conditionals(source, &HEADER, (&["#if"], "#endif"), is_cuda).into_iter().map(explain).collect()
}

/// torch 1.11 dropped its old C library, which was before MPS came. Two of the headers live on.
pub fn removed_headers(source: &Source) -> Vec<Hit> {
    let is_removed = |line: &str| {
        let header = line.strip_prefix("#include").unwrap_or_default().trim_start_matches([' ', '<', '"']);
        (header.starts_with("th/") || header.starts_with("thc/"))
            && !mentions(header, &["thcatomics", "thcdeviceutils"])
    };
    let explain = |hit: Hit| {
        let hit = hit.detail("This header exists only before torch 1.11.");
        hit.remedy("Delete the line if nothing uses it, or else port the file to ATen.")
    };
    outside_conditionals(source, &super::versions::REMOVED, (&["#if"], "#endif"), is_removed)
        .into_iter()
        .map(explain)
        .collect()
}

/// The first header of Intel's vector instructions that no conditional encloses.
pub fn intel_header(source: &Source) -> Option<Hit> {
    let mut depth = 0;
    let (range, _) = source.lines().find(|(_, line)| {
        let line = line.trim_start().strip_prefix('#').unwrap_or_default().trim_start();
        depth += i32::from(line.starts_with("if")) - i32::from(line.starts_with("endif"));
        depth == 0 && line.starts_with("include") && mentions(line, &["mmintrin.h", "x86intrin.h"])
    })?;
    let hit = Hit::new(&COMPILER_OPTION, range).when(When::KernelIsNeeded);
    let hit = hit.reason("Apple silicon has no AVX or SSE, so the file does not compile.");
    Some(hit.remedy("Write a plain version of the code under `#ifndef __x86_64__`."))
}

/// The first such option in a Makefile or for CMake, unless the file knows of Macs.
pub fn build_option(source: &Source) -> Option<Hit> {
    let (range, _) = source.lines().find(|(_, line)| {
        line.split('#')
            .next()
            .is_some_and(|it| it.split([' ', '\t', '"', '=', '(', ')']).any(is_refused_option))
    })?;
    let before = source.text[..range.start().to_usize()].lines().map(|it| it.trim().to_ascii_lowercase());
    let depth: i32 =
        before.map(|it| i32::from(it.starts_with("if")) - i32::from(it.starts_with("endif"))).sum();
    let may_be_left_out = depth > 0 || mentions(&source.text, &["darwin", "apple", "-xpreprocessor"]);
    Some(Hit::new(&COMPILER_OPTION, range).note_if(may_be_left_out).when(When::KernelIsNeeded))
}

/// torch's own CUDA headers are often copied from a template, and then never used.
pub fn calls_cuda(source: &Source, headers: &[Hit]) -> bool {
    let is_torchs = |hit: &Hit| mentions(&source.text[hit.range], &["aten/cuda/", "c10/cuda/"]);
    !headers.iter().all(is_torchs)
        || ["::cuda::", "cudaMalloc", "cudaStream", "cublas", "cusparse"]
            .iter()
            .any(|name| source.text.contains(name))
}

/// Each submodule's path, with the line that gives it.
pub fn submodules(source: &Source) -> Vec<(TextRange, String)> {
    let path = |(range, line): (TextRange, &str)| {
        let (key, path) = line.split_once('=')?;
        (key.trim() == "path").then(|| (range, path.trim().trim_matches(['"', '/']).to_owned()))
    };
    source.lines().filter_map(path).collect()
}

/// A binary names the libraries that it links near its start.
pub fn binary(file: &Path) -> std::io::Result<Option<Hit>> {
    let mut head = Vec::new();
    std::fs::File::open(file)?.take(Format::Binary.size_limit()).read_to_end(&mut head)?;
    let is_gpu_code = file.extension().is_some_and(|extension| extension == "cubin" || extension == "fatbin");
    let library =
        CUDA_LIBRARIES.iter().find(|library| memchr::memmem::find(&head, library.as_bytes()).is_some());
    let hit = Hit::new(&BINARY, TextRange::default()).when(When::KernelIsNeeded);
    Ok(match library {
        Some(library) => Some(hit.detail(format!("It refers to `{library}`."))),
        None if is_gpu_code => Some(hit),
        // What blocks is the line that loads it.
        None => {
            head.starts_with(b"\x7fELF").then(|| Hit::new(&LINUX_BINARY, TextRange::default()).impact(Note))
        }
    })
}
