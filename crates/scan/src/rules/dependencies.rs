//! Packages, whether imported or declared. What each can do where is in `assets/scan/packages.toml`.

use portproof_model::Target;
use portproof_model::scan::FindingKind::{Build, NvidiaLibrary};
use portproof_model::scan::Impact::{Blocks, Guarded, Note};
use ruff_python_ast::{CmpOp, Expr};
use ruff_text_size::TextRange;

use super::versions::{OLDEST_TORCH, OLDEST_VISION, REMOVED};
use super::{Example, Impacts, Rule, python};
use crate::coverage::RELEASES;
use crate::hit::{Hit, Tie, When};
use crate::python::Reader;
use crate::python::facts::Word;
use crate::python::slot::Slot;
use crate::python::syntax::{has_unpacking, mentions, string};
use crate::tables::{self, Package, Status};

pub const RULES: &[&Rule] = &[&IMPORT, &DEPENDENCY, &CUDA_BUILD, &OTHER_BUILD, &OLD_TORCH, &PLATFORM];

pub const IMPORT: Rule = Rule {
    code: "nvidia-import",
    title: "Import of a package tied to NVIDIA",
    kind: NvidiaLibrary,
    impacts: Impacts::everywhere(Blocks),
    reason: "Everything that imports this file needs the package too.",
    remedy: "Import it only where it is used, and use its replacement elsewhere.",
    example: python(
        "from xformers.ops import memory_efficient_attention",
        "from torch.nn.functional import scaled_dot_product_attention",
    ),
};

const fn requirements(before: &'static str, after: &'static str) -> Example {
    Example { file: "requirements.txt", before, after }
}

pub const DEPENDENCY: Rule = Rule {
    code: "nvidia-dependency",
    title: "Dependency tied to NVIDIA",
    kind: NvidiaLibrary,
    impacts: Impacts::everywhere(Blocks),
    reason: "Installing the project's dependencies fails, or installs something that cannot run.",
    remedy: "Make it optional, or limit it to Linux with a marker.",
    example: requirements("flash-attn==2.6.3", "flash-attn==2.6.3; sys_platform == \"linux\""),
};

pub const CUDA_BUILD: Rule = Rule {
    code: "cuda-build",
    title: "Asks for a CUDA build",
    kind: Build,
    impacts: Impacts::everywhere(Blocks),
    reason: "This version, index or channel gives packages built for CUDA.",
    remedy: "Install the build of torch that is made for the device.",
    example: requirements("torch==2.4.0+cu121", "torch==2.4.0"),
};

const OTHER_BUILD: Rule = Rule {
    code: "other-build",
    title: "Asks for torch's build for another device",
    kind: Build,
    impacts: Impacts([None, Some(Blocks), Some(Blocks), None]),
    reason: "This build of torch installs, but does not find the GPU.",
    remedy: "Install the build of torch that is made for the device.",
    example: requirements("torch==2.8.0+cpu", "torch==2.8.0"),
};

pub const OLD_TORCH: Rule = Rule {
    code: "old-torch",
    title: "Pinned torch is too old for the device",
    kind: Build,
    impacts: Impacts::everywhere(Blocks),
    reason: "The environment cannot be copied, and a newer torch is a second change beside the device.",
    remedy: "Upgrade on the NVIDIA machine first and check that, then change the device.",
    example: requirements("torch==1.7.1", "torch>=2.5"),
};

pub const PLATFORM: Rule = Rule {
    code: "platform-package",
    title: "Package for Linux or Intel processors",
    kind: Build,
    impacts: Impacts::on_a_mac(Blocks),
    reason: "It has no build for Apple silicon, so the environment cannot be solved.",
    remedy: "Remove it. `conda env export --from-history` lists only what was asked for.",
    example: Example {
        file: "environment.yml",
        before: "dependencies:\n  - mkl",
        after: "dependencies:\n  - numpy",
    },
};

#[rustfmt::skip]
const PLATFORM_PACKAGES: &[&str] = &[
    "mkl", "mkl-service", "mkl_fft", "mkl_random", "mkl-fft", "mkl-random", "intel-openmp", "libgcc-ng",
    "libstdcxx-ng", "libgomp", "_libgcc_mutex", "ld_impl_linux-64", "gxx_linux-64", "gcc_linux-64",
];

/// Torch's index has its builds for macOS without a suffix.
const LINUX_BUILDS: &[&str] = &["+cpu", "+rocm", "+xpu", "_x86_64.whl", "win_amd64.whl"];

/// A hit that carries the package's status and replacement, unless it simply works.
pub fn package_hit(rule: &'static Rule, package: &Package, range: TextRange, target: Target) -> Option<Hit> {
    module_hit(rule, package, "", range, target)
}

/// The same, for a package that is known by `module`.
pub fn module_hit(
    rule: &'static Rule,
    package: &Package,
    module: &str,
    range: TextRange,
    target: Target,
) -> Option<Hit> {
    let (state, tie) = match package.status(target) {
        Status::Works => return None,
        Status::Limited => ("needs another build, or lacks features,", Tie::Missing),
        Status::Replace => ("does not work", Tie::Missing),
        Status::Unavailable => ("does not run", Tie::Required),
    };
    let detail = format!("{} {state} on {}.", package.name_for(module), crate::target_name(target));
    Some(Hit::new(rule, range).tie(tie).detail(detail).remedy(package.replacement(target)))
}

/// `scatter` is whichever of its siblings `reduce` names, and the sum by default.
pub fn part_used(reader: &Reader, expr: &Expr, name: &str) -> Option<&'static str> {
    let Slot::Called(call) = (name == "torch_scatter.scatter").then(|| reader.slot(expr))? else {
        return None;
    };
    let reduction = call.arguments.find_argument_value("reduce", 5);
    let sums =
        reduction.map_or(!has_unpacking(call), |it| matches!(string(it), Some("sum" | "add" | "mean")));
    sums.then_some("torch_scatter.scatter_sum")
}

/// One requirement as pip or conda writes it, or an option or address from such a list.
pub fn requirement(text: &str, range: TextRange, target: Target) -> Option<Hit> {
    let (text, marker) = text.split_once(';').unwrap_or((text, ""));
    let text = text.trim().trim_start_matches("-e ").trim();
    let text = text.rsplit_once("::").map_or(text, |(_, package)| package);
    let (name, version) = split_name(text);
    let by_address = || tables::package_named(split_name(version.split_once('@')?.1.trim()).0);
    let mut hit = match tables::package_named(name).or_else(by_address) {
        Some(package) => {
            let mut hit = module_hit(&DEPENDENCY, package, name, range, target)?.tie(Tie::Editable);
            hit.pins = package.since.is_some_and(|since| is_pinned_below(version, since)).then_some(package);
            hit
        }
        None if names_cuda_build(text) => Hit::new(&CUDA_BUILD, range),
        None if target == Target::Mps && mentions(text, LINUX_BUILDS) => Hit::new(&PLATFORM, range)
            .remedy("Ask for the plain release, without the address or the `+` suffix."),
        None if name == "torch" && is_for_other_gpu(version, target) => Hit::new(&OTHER_BUILD, range),
        None if is_in_build_folder(version) => Hit::new(&super::system::PATH, range)
            .reason("`pip freeze` wrote down where conda built this package, and that folder is gone.")
            .remedy("Keep only the name, here and in each line like it, or export again with `pip list --format=freeze`."),
        None if name == "python" && is_pinned_below(version, (3, 8)) => Hit::new(&PLATFORM, range)
            .reason("Python for Apple silicon begins with 3.8.")
            .remedy("Upgrade on the NVIDIA machine first and check that, then change the device."),
        None if name == "decord" => Hit::new(&PLATFORM, range)
            .reason("It has no wheel for Apple silicon, and no source release.")
            .remedy("Build it from its repository, or install the fork `decord2`."),
        None if matches!(name, "torch" | "pytorch" | "torchvision" | "torchaudio") => {
            old_torch(name, version, range, target)
        }
        None if name == "timm" => old_timm(version, range)?.remedy(format!("Use {NEAREST_TIMM}")),
        None if PLATFORM_PACKAGES.contains(&name) => Hit::new(&PLATFORM, range),
        None => return None,
    };
    if matches!(name, "torch" | "pytorch") && !is_pinned_below(version, OLDEST_TORCH) {
        hit.rules_out = RELEASES.iter().copied().find(|&release| is_pinned_below(version, release));
    }
    Some(if excludes(marker, target) { hit.impact(Guarded) } else { hit })
}

fn is_for_other_gpu(version: &str, target: Target) -> bool {
    let suffix = version.split_once('+').map_or("", |(_, suffix)| suffix);
    matches!(target, Target::Rocm | Target::Xpu)
        && ["cpu", "rocm", "xpu"].iter().any(|it| suffix.starts_with(it) && *it != target.as_str())
}

/// `numpy @ file:///croot/numpy_1682520569166/work`.
fn is_in_build_folder(version: &str) -> bool {
    version.contains("@ file:///") && (version.ends_with("/work") || version.contains("/work/"))
}

const NEAREST_TIMM: &str =
    "timm 0.4.12 with a torch before 2.16, or a recent timm, which has moved many names.";

fn old_timm(version: &str, range: TextRange) -> Option<Hit> {
    let detail = "This release of timm imports `torch._six`, which exists only in torch before 2.0.";
    is_pinned_below(version, (0, 4)).then(|| Hit::new(&REMOVED, range).detail(detail))
}

/// `assert timm.__version__ == "0.3.2"`.
pub fn asserted(reader: &mut Reader, test: &Expr) {
    let Some(test) = test.as_compare_expr().filter(|it| reader.names.is(&it.left, "timm.__version__")) else {
        return;
    };
    if let ([CmpOp::Eq], [version]) = (&*test.ops, &*test.comparators)
        && let Some(hit) = string(version).and_then(|it| old_timm(it, test.range))
    {
        reader.report(hit.remedy(format!("Remove this line, and use {NEAREST_TIMM}")));
    }
}

/// The name of a package, also where it is given by address or folder, and the text after it.
fn split_name(text: &str) -> (&str, &str) {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    let (name, rest) = text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len()));
    if !rest.starts_with(['/', '+', ':']) {
        return (name, rest);
    }
    let address = text.rsplit_once("#egg=").map_or(text, |(_, name)| name);
    let last = address.split(['@', '#']).find(|part| part.contains('/')).unwrap_or(address);
    let last = last.trim_end_matches('/').rsplit('/').next().unwrap_or(last).trim_end_matches(".git");
    (if last.ends_with(".whl") { last.split('-').next().unwrap_or(last) } else { last }, "")
}

/// `+cu118`, `+pt21cu121`, `/whl/cu121`, `=py3.8_cuda11.3`, `jax[cuda12]`.
fn names_cuda_build(text: &str) -> bool {
    let is_tag = |word: &str| {
        let digits = word.strip_prefix("cuda").or_else(|| word.strip_prefix("cu"));
        let digits = digits.or_else(|| Some(word.strip_prefix("pt")?.split_once("cu")?.1));
        digits.is_some_and(|digits| digits.starts_with(|c: char| c.is_ascii_digit()))
    };
    text.split(|c: char| !c.is_ascii_alphanumeric()).any(is_tag)
        || mentions(
            text,
            &[
                "[cuda",
                "[and-cuda",
                "pytorch-gpu",
                ".nvidia.com",
                "[gpu]",
                "-gpu]",
                "%2bcu1",
                "=*cuda",
                "=cuda",
            ],
        )
        || ["tensorflow-gpu", "paddlepaddle-gpu"].contains(&split_name(text).0)
}

/// Each release of torchvision and torchaudio asks for one release of torch.
fn old_torch(name: &str, version: &str, range: TextRange, target: Target) -> Hit {
    let (needed, vision, audio) = match target {
        Target::Mps => (OLDEST_TORCH, OLDEST_VISION, (0, 12)),
        Target::Rocm => ((1, 8), (0, 9), (0, 8)),
        Target::Xpu => ((2, 5), (0, 20), (2, 5)),
        Target::Cpu => ((0, 0), (0, 0), (0, 0)),
    };
    let first = match name {
        "torchvision" => vision,
        "torchaudio" => audio,
        _ => needed,
    };
    let detail =
        format!("Support for {} begins with torch {}.{}.", crate::target_name(target), needed.0, needed.1);
    if is_pinned_below(version, first) {
        return Hit::new(&OLD_TORCH, range).detail(detail);
    }
    Hit::new(&OLD_TORCH, range).when(When::OperatorNeedsMore)
}

fn is_pinned_below(version: &str, needed: (u32, u32)) -> bool {
    let is_too_old = |clause: &str| {
        let clause = clause.trim_matches([' ', '(', ')']);
        let number = clause.trim_start_matches(['=', '<', '~', ' ']);
        let mut parts = number.split(|c: char| !c.is_ascii_digit()).map(str::parse::<u32>);
        let pinned = (parts.next()?.ok()?, parts.next().and_then(Result::ok).unwrap_or(0));
        // `~=1.8` and `1.*` allow every later release of that series.
        let is_whole_series = number.split('.').nth(1) == Some("*");
        if is_whole_series || clause.starts_with("~=") && parts.next().is_none() {
            return Some(pinned.0 < needed.0);
        }
        let is_strict = clause.starts_with('<') && !clause.starts_with("<=");
        Some(pinned < needed || is_strict && pinned == needed)
    };
    version.split(',').any(|clause| is_too_old(clause) == Some(true))
}

/// Whether an environment marker keeps a requirement off the target.
pub fn excludes(marker: &str, target: Target) -> bool {
    let marker = marker.to_ascii_lowercase().replace(['"', '\'', ' ', '\\'], "");
    let rules_out_macs = |clause: &str| {
        mentions(
            clause,
            &["==linux", "!=darwin", "==win", "==x86_64", "!=arm64", "os_name==nt", "linuxinsys"],
        )
    };
    marker.contains("extra==")
        || matches!(marker.as_str(), "sys_platform==win32" | "platform_system==windows" | "os_name==nt")
        || target == Target::Mps && !marker.is_empty() && marker.split("orsys").all(rules_out_macs)
}

/// What is installed only on request, or only as torch's own dependency on Linux.
pub fn optional(hit: Hit) -> Hit {
    hit.impact(Note).detail("It is installed only on request or on some platforms.")
}

/// A member of an extra or another named group.
pub fn in_group(hit: Hit, group: &str, target: Target) -> Hit {
    let would_block =
        hit.when == When::Always && hit.clone().on(target).is_some_and(|it| it.impact == Blocks);
    if would_block { optional(hit).when(When::Requested(Word::of(group))) } else { optional(hit) }
}

/// Such a member, once it is known to be installed.
pub fn requested(hit: Hit, why: &str) -> Hit {
    hit.impact(Blocks).when(When::Always).detail(why)
}
