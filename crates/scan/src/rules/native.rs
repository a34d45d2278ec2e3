//! CUDA C++, CMake, compiler options, submodules and prebuilt binaries.

use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use portproof_model::Target;
use portproof_model::scan::FindingKind::{Build, CustomKernel, NvidiaLibrary};
use portproof_model::scan::Impact::{Blocks, Note};
use regex::Regex;
use ruff_python_ast::Expr;
use ruff_text_size::TextRange;

use super::{Example, Impacts, Rule};
use crate::files::{Format, Source, file_name, parent};
use crate::hit::{Hit, When};
use crate::python::Reader;
use crate::python::slot::Slot;
use crate::python::syntax::mentions;

pub const RULES: &[&Rule] = &[&SOURCE, &HEADER, &CMAKE, &SUBMODULE, &BINARY, &LINUX_BINARY, &COMPILER_OPTION];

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

const CMAKE: Rule = Rule {
    code: "cmake-cuda",
    title: "CMake asks for CUDA",
    kind: Build,
    impacts: Impacts::everywhere(Blocks),
    reason: "Configuration fails without the CUDA toolkit.",
    remedy: "Make CUDA an option of the build.",
    example: Example {
        file: "CMakeLists.txt",
        before: "enable_language(CUDA)",
        after: "if(WITH_CUDA)\n  enable_language(CUDA)\nendif()",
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

/// A script that knows of Macs, or tries its options out, may well leave this one out there.
pub fn compiler_option(reader: &mut Reader, expr: &Expr, text: &str) {
    let is_refused =
        matches!(text, "-fopenmp" | "-lgomp") || text.starts_with("-mavx") || text.starts_with("-msse");
    if is_refused && !matches!(reader.slot(expr), Slot::Examined) {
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
fn outside_conditionals(
    source: &Source,
    rule: &'static Rule,
    (opens, closes): (&[&str], &str),
    matches: impl Fn(&str) -> bool,
) -> Vec<Hit> {
    let mut conditionals: Vec<bool> = Vec::new();
    let mut hits = Vec::new();
    for (range, line) in source.lines() {
        let line = line.trim().to_ascii_lowercase();
        if opens.iter().any(|open| line.starts_with(open)) {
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

/// torch's own CUDA headers are often copied from a template, and then never used.
pub fn calls_cuda(source: &Source, headers: &[Hit]) -> bool {
    let is_torchs = |hit: &Hit| mentions(&source.text[hit.range], &["aten/cuda/", "c10/cuda/"]);
    !headers.iter().all(is_torchs)
        || ["::cuda::", "cudaMalloc", "cudaStream", "cublas", "cusparse"]
            .iter()
            .any(|name| source.text.contains(name))
}

pub fn cmake(source: &Source) -> Vec<Hit> {
    let asks =
        ["project", "enable_language", "find_package", "cuda_add_", "target_link_libraries", "languages"];
    let is_cuda = |line: &str| {
        asks.iter().any(|command| line.starts_with(command))
            && line
                .split(|c: char| !c.is_alphanumeric())
                .any(|word| matches!(word, "cuda" | "cudatoolkit" | "cudnn"))
    };
    let only_looks = |hit: &Hit| {
        let line = source.text[hit.range].trim().to_ascii_lowercase();
        line.starts_with("find_package")
            && line.contains(')')
            && !line.contains("required")
            && mentions(&source.text, &["cuda_found", "toolkit_found", "quiet"])
    };
    let hits = outside_conditionals(source, &CMAKE, (&["if(", "if ("], "endif"), is_cuda).into_iter();
    hits.map(|hit| if only_looks(&hit) { hit.note_if(true) } else { hit }).collect()
}

/// The Python modules that it builds in any case, from CUDA source or in a project that cannot be configured without CUDA.
pub fn cmake_modules(source: &Source) -> Vec<String> {
    let adds =
        |line: &str| line.starts_with("pybind11_add_module") || line.starts_with("nanobind_add_module");
    let always = outside_conditionals(source, &CMAKE, (&["if(", "if ("], "endif"), adds);
    let asks_for_cuda = cmake(source).into_iter().filter_map(|it| it.on(Target::Cpu)).any(|it| {
        let line = source.text[it.range].to_ascii_lowercase();
        it.impact == Blocks && (!line.contains("find_package") || line.contains("required"))
    });
    let module = |hit: Hit| {
        let arguments = source.text[hit.range.start().to_usize()..].split(['(', ')']).nth(1)?;
        let mut words = arguments.split_whitespace();
        let name = words.next().filter(|_| asks_for_cuda || words.any(|it| it.ends_with(".cu")))?;
        let project =
            || source.text.split_once("project(")?.1.split([' ', ')', '\r', '\n']).find(|it| !it.is_empty());
        let name = if name == "${PROJECT_NAME}" { project()? } else { name };
        hit.on(Target::Cpu).filter(|it| it.impact == Blocks).map(|_| name.to_owned())
    };
    always.into_iter().filter_map(module).collect()
}

/// Whether it has steps for a build without CUDA, other than to stop.
pub fn cmake_goes_on_without_cuda(source: &Source) -> bool {
    static TEST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?im)^\s*if\s*\(\s*NOT\s+\w*(?:WITH|USE|ENABLE)_CUDA\s*\)\s*(.*)")
            .expect("a valid pattern")
    });
    TEST.captures_iter(&source.text).any(|test| !mentions(&test[1], &["fatal_error", "return"]))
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
