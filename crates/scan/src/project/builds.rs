//! What a build script's extensions come to on a machine without CUDA.

use super::File;
use crate::files::{Format, ancestors, file_name, is_below, parent};
use crate::hit::{Hit, Tie, When};
use crate::python::syntax::mentions;
use crate::rules::kernels::{EXTENSION_BUILD, RUN_TIME_BUILD};
use crate::rules::native::CpuCode;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Build {
    NeedsCuda,
    /// The CUDA half is left out, and there is code for the CPU.
    CpuHalf,
    /// The CUDA half is left out, and what stands in for it only raises errors.
    Stub,
    /// It asks for the toolkit, but there is no CUDA source to compile.
    PlainCpp,
}

/// Checks what each build script says against the sources in and below its folder.
pub fn settle(files: &mut [File]) {
    for index in 0..files.len() {
        let build = build_of(&files[index], files);
        files[index].build = build;
        if build == Build::PlainCpp {
            for hit in files[index].hits.iter_mut().filter(|hit| hit.is(&EXTENSION_BUILD)) {
                hit.remedy = Some("It has no CUDA source, so build it as a `CppExtension`.".to_owned());
            }
        }
    }
    if files.iter().any(|file| file.build == Build::CpuHalf) {
        let loads =
            files.iter_mut().flat_map(|file| &mut file.hits).filter(|hit| hit.when == When::LoadsOwnBuild);
        loads.for_each(|hit| hit.tie = hit.tie.min(Tie::Missing));
    }
}

fn build_of(script: &File, files: &[File]) -> Build {
    let traits = script.outline.traits;
    if !script.format.is_python() && !script.outline.extensions.is_empty() && has_cpu_build(script, files) {
        return Build::CpuHalf;
    }
    if !script.format.is_python() || !traits.builds_without_cuda && script.outline.extensions.is_empty() {
        return Build::NeedsCuda;
    }
    let folder = parent(&script.path);
    if traits.builds_without_cuda {
        let best = below(folder, files).map(|file| file.cpu_code).max();
        return if best == Some(CpuCode::Refuses) { Build::Stub } else { Build::CpuHalf };
    }
    if !traits.names_cuda_source && is_plain_cpp(folder, files) { Build::PlainCpp } else { Build::NeedsCuda }
}

/// Whether CMake builds the module that `source` binds without CUDA too, from code that does the work.
fn has_cpu_build(source: &File, files: &[File]) -> bool {
    let mut lists =
        files.iter().filter(|it| it.format == Format::CMake && is_below(parent(&it.path), &source.path));
    let Some(outermost) = lists.clone().min_by_key(|it| it.path.len()) else { return false };
    lists.clone().any(|it| it.outline.traits.builds_without_cuda)
        && lists.all(|it| it.hits.iter().all(|hit| !hit.impact.asks_for_action()))
        && below(parent(&outermost.path), files)
            .any(|it| it.cpu_code == CpuCode::Computes && mentions(&it.path, &["cpu"]))
}

/// The scripts that compile CUDA source.
pub struct Builds<'a>(Vec<&'a File>);

impl<'a> Builds<'a> {
    pub fn new(files: &'a [File]) -> Self {
        let builds = |hit: &Hit| hit.is(&EXTENSION_BUILD) || hit.is(&RUN_TIME_BUILD);
        Self(files.iter().filter(|file| file.hits.iter().any(builds)).collect())
    }

    /// Whether the nearest of them above `source` all do without their CUDA half.
    pub fn leave_out(&self, source: &str) -> bool {
        let inside = |folder: &'_ str| {
            self.0.iter().filter(|it| is_below(folder, &it.path)).copied().collect::<Vec<_>>()
        };
        let nearest = ancestors(source).map(inside).find(|scripts| !scripts.is_empty()).unwrap_or_default();
        nearest.iter().any(|it| is_below(parent(&it.path), source))
            && nearest.iter().all(|it| it.build == Build::CpuHalf && it.outline.gated_extensions.is_empty())
    }
}

/// The packages that build a module of their own without CUDA, whatever an extension of the same name elsewhere needs.
pub fn plain_packages(files: &[File]) -> Vec<&str> {
    let scripts = files.iter().filter(|file| {
        matches!(file_name(&file.path), "setup.py" | "build.py")
            && file.outline.extensions.is_empty()
            && !file.hits.iter().any(|hit| hit.is(&EXTENSION_BUILD))
    });
    scripts.map(|script| parent(&script.path)).filter(|folder| is_plain_cpp(folder, files)).collect()
}

/// The Python names of the operators that refuse the CPU, in extensions that may run others there.
pub fn cuda_only_operators(files: &[File]) -> Vec<&str> {
    let (mut refused, mut others) = (Vec::new(), Vec::new());
    for file in files {
        for (name, function) in &file.operators.bound {
            let refuses =
                below(parent(&file.path), files).any(|file| file.operators.refusing.contains(function));
            if refuses { &mut refused } else { &mut others }.push(name.as_str());
        }
    }
    refused.retain(|name| !others.contains(name));
    refused
}

fn below<'a>(folder: &'a str, files: &'a [File]) -> impl Iterator<Item = &'a File> {
    files.iter().filter(move |file| is_below(folder, &file.path))
}

/// A copy of Eigen has CUDA code that few projects switch on.
fn is_plain_cpp(folder: &str, files: &[File]) -> bool {
    let mut gaps = files.iter().flat_map(|file| &file.gaps);
    below(folder, files).any(|file| file.format == Format::NativeSource)
        && !below(folder, files).any(|file| file.is_cuda_code() || file.calls_cuda && !file.is_in(&["Eigen"]))
        && !gaps.any(|gap| gap.code == "empty_submodule" && is_below(folder, &gap.path))
}
