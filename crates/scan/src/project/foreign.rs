//! What a name without Python source stands for: a package tied to NVIDIA, or one of the project's compiled modules.

use std::cell::LazyCell;

use portproof_model::Target;
use ruff_text_size::TextRange;

use super::builds::{self, Build};
use super::modules::Symbol;
use super::{File, translation};
use crate::files::{Format, ends_in, file_name, parent, shared_folders};
use crate::hit::{Hit, Tie, When};
use crate::python::outline::{Outline, Reference, Usage};
use crate::python::syntax::mentions;
use crate::rules::{dependencies, kernels, native};
use crate::tables::{self, Package, Status};

#[derive(Clone, Copy)]
pub enum Foreign {
    Package(&'static Package),
    Extension(Tie),
    /// An extension that can be built and imported without CUDA, but not called.
    Stub(Tie),
    /// A library without a tie to CUDA, which the project holds as it was compiled for Linux.
    ForLinux,
}

/// One of the project's compiled modules.
struct Extension<'a> {
    name: String,
    /// The file that declares it.
    script: &'a str,
    /// Nothing, if it has no tie to CUDA.
    kind: Option<Foreign>,
}

pub struct Foreigners<'a> {
    files: &'a [File],
    target: Target,
    extensions: Vec<Extension<'a>>,
    /// What an undeclared compiled module is taken for, if there is CUDA code at all.
    undeclared: Option<Foreign>,
    pinned_to_cuda: Vec<&'static str>,
    plain_packages: Vec<&'a str>,
    cuda_only_operators: Vec<&'a str>,
    linux_binaries: Vec<&'a File>,
    /// How firmly the project's CUDA source holds on the target.
    tie: Tie,
}

impl<'a> Foreigners<'a> {
    pub fn new(files: &'a [File], target: Target) -> Self {
        let tie_if = |defies_translation| {
            if defies_translation { Tie::Required } else { kernels::tie_of_cuda_source(target) }
        };
        let tie = tie_if(files.iter().any(File::defies_translation));
        let built_by = |build, tie| match build {
            Build::NeedsCuda => Some(Foreign::Extension(tie)),
            Build::CpuHalf => Some(Foreign::Extension(Tie::Missing)),
            Build::Stub => Some(Foreign::Stub(tie)),
            Build::PlainCpp => None,
        };
        let mut extensions = Vec::new();
        for file in files {
            let declared = |name, kind| Extension { name, script: &file.path, kind };
            let build = |name| {
                if file.outline.gated_extensions.contains(name) && file.build != Build::PlainCpp {
                    Build::NeedsCuda
                } else {
                    file.build
                }
            };
            let own_tie =
                LazyCell::new(|| tie_if(target == Target::Rocm && translation::is_defied_by(file, files)));
            extensions.extend(
                file.outline
                    .extensions
                    .iter()
                    .map(|name| declared(name.clone(), built_by(build(name), *own_tie))),
            );
            let is_rebuilt = || {
                let mut declared = files.iter().flat_map(|it| &it.outline.extensions);
                declared.any(|name| {
                    ends_in(file.path.split('.').next().unwrap_or_default(), &name.replace('.', "/"))
                })
            };
            if file.format == Format::Binary && file.is_cuda_code() && !is_rebuilt() {
                extensions.push(declared(file.stem().to_owned(), Some(Foreign::Extension(Tie::Required))));
            }
            let unfetched =
                file.gaps.iter().filter(|gap| gap.code == "empty_submodule").map(|gap| file_name(&gap.path));
            let kernels = unfetched.filter(|name| {
                mentions(name, &["cuda", "raster", "kernel", "knn", "_ops", "-ops", "chamfer"])
            });
            extensions.extend(
                kernels.map(|name| declared(name.replace('-', "_"), built_by(Build::NeedsCuda, tie))),
            );
        }
        let has_cuda_code = files
            .iter()
            .any(|file| file.is_cuda_code() || file.format == Format::Submodules && !file.gaps.is_empty());
        let mildest = [Build::CpuHalf, Build::Stub]
            .into_iter()
            .find(|&build| files.iter().any(|file| file.build == build));
        let undeclared = built_by(mildest.unwrap_or(Build::NeedsCuda), tie).filter(|_| has_cuda_code);
        let pinned_to_cuda = files
            .iter()
            .filter(|file| !mentions(file_name(&file.path), &["test", "dev"]))
            .flat_map(|file| &file.hits)
            .filter_map(|hit| hit.pins)
            .map(Package::name)
            .collect();
        Self {
            files,
            target,
            extensions,
            undeclared,
            pinned_to_cuda,
            plain_packages: builds::plain_packages(files),
            cuda_only_operators: builds::cuda_only_operators(files),
            linux_binaries: files
                .iter()
                .filter(|it| {
                    it.format == Format::Binary && it.hits.iter().any(|hit| hit.is(&native::LINUX_BINARY))
                })
                .collect(),
            tie,
        }
    }

    pub fn of(&self, symbol: &Symbol) -> Option<Foreign> {
        self.tied_to_cuda(symbol).or_else(|| {
            self.linux_binaries.iter().any(|it| is_named(it, symbol)).then_some(Foreign::ForLinux)
        })
    }

    fn tied_to_cuda(&self, symbol: &Symbol) -> Option<Foreign> {
        let (name, is_own) = match symbol {
            Symbol::Outside(path) => (path.as_str(), false),
            Symbol::Absent { package, .. } if self.plain_packages.contains(&package.as_str()) => return None,
            Symbol::Absent { name, .. } => (name.as_str(), true),
            Symbol::Compiled(file) if self.target == Target::Rocm => {
                let defies = translation::is_defied_by(&self.files[*file], self.files);
                return self
                    .undeclared
                    .map(|_| Foreign::Extension(if defies { Tie::Required } else { Tie::Missing }));
            }
            Symbol::Compiled(_) => return self.undeclared,
            _ => return None,
        };
        // A set of kernels may be meant to be cloned into the project.
        if let Some(package) = tables::package_of_module(name).filter(|package| !is_own || package.kernel) {
            return Some(Foreign::Package(package));
        }
        if let Symbol::Absent { rest, .. } = symbol
            && let Some(package) =
                rest.iter().filter_map(|it| tables::package_of_module(it)).find(|it| it.kernel)
        {
            return Some(Foreign::Package(package));
        }
        // `mamba.mamba_ssm` is the package in the folder that the README says to clone.
        let inner = name.split_once('.').and_then(|(_, inner)| tables::package_of_module(inner));
        if let Some(package) = inner.filter(|it| it.kernel && !is_own) {
            return Some(Foreign::Package(package));
        }
        let first = name.split('.').next().unwrap_or(name);
        let is_declared = |declared: &&Extension| {
            let mut parts = declared.name.split('.');
            match symbol {
                // It may be built into a folder that holds no Python, and so is absent itself.
                Symbol::Absent { rest, .. } => (0..=rest.len()).any(|count| {
                    let ending = rest[..count].iter().rev().map(String::as_str).chain([name]);
                    parts.clone().rev().take(count + 1).eq(ending)
                }),
                _ => parts.next() == Some(first),
            }
        };
        // Several may have one name, such as `_ext`, each in a folder of its own.
        let nearness = |it: &&Extension| match symbol {
            Symbol::Absent { package, .. } => shared_folders(it.script, &format!("{package}/")),
            _ => 0,
        };
        if let Some(extension) = self.extensions.iter().rev().filter(is_declared).max_by_key(nearness) {
            return extension.kind;
        }
        let is_predicate =
            ["is_", "use_", "has_", "to_", "require", "with_"].iter().any(|start| first.starts_with(start));
        let is_rasterizer = !is_own
            && first.contains("gauss")
            && first.contains("rasteriz")
            && !mentions(first, &["mps", "metal", "cpu", "torch"]);
        if (first.ends_with("_cuda")
            || first.starts_with("cuda_")
            || first.contains("_cuda_")
            || is_rasterizer)
            && !is_predicate
        {
            return self.undeclared.or((!is_own).then_some(Foreign::Extension(Tie::Required)));
        }
        // Inside another package, such a name is a module if something is taken from it.
        if !is_own && name.split('.').skip(1).any(|it| it.ends_with("_cuda")) && name.contains("_cuda.") {
            return Some(Foreign::Extension(Tie::Required));
        }
        // torch's old foreign-function builds leave `_ext/ops/_ops.so`.
        let is_in_ext =
            matches!(symbol, Symbol::Absent { package, .. } if package.split('/').any(|it| it == "_ext"));
        let looks_compiled = is_own && name.ends_with("_ext")
            || first == "_ext"
            || is_in_ext
            || name.split('.').take(2).any(|part| part == "_C");
        self.undeclared.filter(|_| looks_compiled)
    }

    /// `import apex` for the sake of `apex.amp` alone goes away with the switch to `torch.amp`.
    fn uses_only_replaceable_parts(&self, outline: &Outline, imported: &str) -> bool {
        let is_part = |path: &&String| path.strip_prefix(imported).is_some_and(|rest| rest.starts_with('.'));
        let mut parts =
            outline.paths.iter().filter(is_part).map(|part| tables::package_of_module(part)).peekable();
        parts.peek().is_some()
            && parts.all(|part| part.is_some_and(|part| part.status(self.target) == Status::Replace))
    }

    fn is_cuda_only_operator(&self, path: &str) -> bool {
        path.rsplit_once('.').is_some_and(|(_, name)| self.cuda_only_operators.contains(&name))
    }

    /// `reference` is one of `outline`'s.
    pub fn hit(&self, foreign: Foreign, reference: &Reference, outline: &Outline) -> Option<Hit> {
        // Of any other, the import tells all.
        if reference.usage == Usage::Offered && !matches!(foreign, Foreign::Stub(_)) {
            return None;
        }
        let path = &outline.paths[reference.path as usize];
        let mut hit = self.plain_hit(foreign, reference, path)?;
        if hit.is(&dependencies::IMPORT)
            && hit.reason.is_none()
            && outline.definition_around(hit.range.start()).is_some()
        {
            hit = hit.reason("A run that comes to this line needs the package.");
        }
        let is_editable = hit.tie == Tie::Required && self.uses_only_replaceable_parts(outline, path);
        Some(if is_editable { hit.tie(Tie::Missing) } else { hit })
    }

    fn plain_hit(&self, foreign: Foreign, reference: &Reference, path: &str) -> Option<Hit> {
        let range: TextRange = reference.range;
        let is_import = reference.usage.is_import();
        let mut hit = match foreign {
            // The import and the kernels say all there is to say about Triton's helpers, or a version.
            Foreign::Package(_)
                if !is_import && (path.starts_with("triton") || path.ends_with(".__version__")) =>
            {
                return None;
            }
            Foreign::Package(package) if is_import && package.imports_anywhere => {
                dependencies::package_hit(&dependencies::IMPORT, package, range, self.target)?
                    .tie(Tie::Editable)
                    .note_if(true)
            }
            Foreign::Package(package) if !is_import && package.is_plain(path) => {
                let hit =
                    dependencies::package_hit(&kernels::CALL, package, range, self.target)?.note_if(true);
                hit.reason("This part of it needs no GPU kernel.")
                    .remedy("Nothing, once the package is installed.")
            }
            Foreign::Package(package) => {
                let imported = if package.kernel && package.status(self.target) != Status::Limited {
                    &kernels::EXTENSION_IMPORT
                } else {
                    &dependencies::IMPORT
                };
                let rule = if is_import { imported } else { &kernels::CALL };
                let hit = dependencies::module_hit(rule, package, path, range, self.target)?;
                if self.pinned_to_cuda.contains(&package.name()) {
                    hit.tie(Tie::Required).detail(format!(
                        "The release of {} that the project pins runs only on CUDA.",
                        package.name()
                    ))
                } else if hit.is(&kernels::EXTENSION_IMPORT) && package.status(Target::Cpu) == Status::Limited
                {
                    hit.reason(
                        "The module is compiled, and its build without CUDA is not known to work here.",
                    )
                } else {
                    hit
                }
            }
            Foreign::ForLinux if is_import => Hit::new(&native::LINUX_BINARY, range).tie(Tie::Missing),
            Foreign::ForLinux => return None,
            Foreign::Stub(_) if is_import => {
                return self.plain_hit(Foreign::Extension(Tie::Missing), reference, path);
            }
            Foreign::Stub(tie) => Hit::new(&kernels::CALL, range).tie(tie).when(When::OnlyRaises).detail(
                "Built without CUDA, the extension can be imported, but its functions only raise errors.",
            ),
            Foreign::Extension(Tie::Missing) if !is_import && self.is_cuda_only_operator(path) => {
                let hit = Hit::new(&kernels::CALL, range).tie(self.tie).when(When::OnlyRaises);
                hit.detail(
                    "The extension builds without CUDA, but this function of it then only raises an error.",
                )
            }
            Foreign::Extension(tie) => {
                let hit =
                    Hit::new(if is_import { &kernels::EXTENSION_IMPORT } else { &kernels::CALL }, range)
                        .tie(tie);
                if tie == Tie::Required {
                    hit
                } else {
                    let mut hit = hit.note_if(self.target == Target::Rocm && !is_import);
                    if is_import {
                        hit = hit.reason(
                            "The module is compiled, so the import fails until it has been built here.",
                        );
                    }
                    hit.remedy("Rebuild it on this machine, and see which of its operators it then has.")
                }
            }
        };
        hit = match reference.usage {
            Usage::Demand => hit.reason("The run stops here if its import has failed."),
            Usage::MaybeUse => hit.note_if(true),
            Usage::Loose => {
                let tie = hit.tie.min(Tie::Missing);
                hit.tie(tie).reason("A run that calls this fails, and the scan cannot tell whether any does.")
            }
            _ => hit,
        };
        hit.block = reference.block;
        hit.on(self.target)
    }
}

/// A binary may lie in a folder without Python, which is then not known as one of the project's packages.
fn is_named(binary: &File, symbol: &Symbol) -> bool {
    let folder = parent(&binary.path);
    match symbol {
        Symbol::Outside(path) => {
            let packages: Vec<&str> = path.split('.').take_while(|part| *part != binary.stem()).collect();
            packages.len() < path.split('.').count()
                && (packages.is_empty() || ends_in(folder, &packages.join("/")))
        }
        Symbol::Absent { package, name, .. } => name == binary.stem() && package == folder,
        _ => false,
    }
}
