//! The rules, one file for each family. This file says what a rule is and shows the syntax to each family.

pub mod api;
pub mod batches;
pub mod cmake;
pub mod configs;
pub mod counts;
mod cpu_kernels;
pub mod dependencies;
pub mod device;
pub mod device_names;
pub mod distributed;
mod edits;
pub mod fallbacks;
pub mod flags;
pub mod float64;
pub mod installs;
pub mod kernels;
mod libraries;
pub mod loading;
pub mod manifests;
pub mod missing;
mod moves;
pub mod native;
mod old_arguments;
pub mod operators;
pub mod outdated;
mod own_files;
pub mod pickles;
pub mod precision;
mod programs;
pub mod renames;
pub mod scripts;
pub mod settings;
pub mod setup_scripts;
mod shared_libraries;
mod shell_flow;
mod shell_tests;
pub mod shipping;
pub mod switches;
pub mod system;
pub mod tensor_types;
pub mod torchscript;
mod training;
pub mod transfers;
pub mod translation;
mod unmoved_model;
pub mod unread;
pub mod variables;
pub mod versions;
pub mod wording;
pub mod workers;

use portproof_model::Target;
use portproof_model::scan::{FindingKind, Impact};
use ruff_python_ast::{Expr, ExprCall, ExprIf, StmtIf};
use ruff_text_size::TextRange;

use crate::patch::helper_function;
use crate::python::Reader;
use crate::python::facts::Fact;
use crate::python::truth::Truth;

#[derive(Debug)]
pub struct Rule {
    pub code: &'static str,
    pub title: &'static str,
    pub kind: FindingKind,
    pub impacts: Impacts,
    pub reason: &'static str,
    pub remedy: &'static str,
    pub example: Example,
}

/// A file that the rule reports, and the same file put right. Tests run both.
#[derive(Debug)]
pub struct Example {
    pub file: &'static str,
    pub before: &'static str,
    pub after: &'static str,
}

pub const fn python(before: &'static str, after: &'static str) -> Example {
    Example { file: "train.py", before, after }
}

/// The usual impact on each target, in the order of [`Target::ALL`]. `None` is no finding.
#[derive(Debug, Clone, Copy)]
pub struct Impacts(pub [Option<Impact>; 4]);

impl Impacts {
    pub const fn everywhere(impact: Impact) -> Self {
        Self([Some(impact); 4])
    }

    /// ROCm builds of torch keep `torch.cuda` and the device name `cuda`.
    pub const fn except_rocm(impact: Impact) -> Self {
        Self([Some(impact), None, Some(impact), Some(impact)])
    }

    pub const fn only_rocm(impact: Impact) -> Self {
        Self([None, Some(impact), None, None])
    }

    /// For CUDA source and its builds, which ROCm translates and no other target can use.
    pub const fn blocks_unless_translated(on_rocm: Impact) -> Self {
        Self([Some(Impact::Blocks), Some(on_rocm), Some(Impact::Blocks), Some(Impact::Blocks)])
    }

    /// For what is a matter of macOS or of Metal, and at most worth knowing elsewhere.
    pub const fn on_a_mac(impact: Impact) -> Self {
        Self([Some(impact), None, None, Some(Impact::Note)])
    }

    pub fn on(self, target: Target) -> Option<Impact> {
        self.0[target as usize]
    }
}

pub const FAMILIES: &[(&str, &[&Rule])] = &[
    ("Choosing a device", device::RULES),
    ("Transfers and loads", transfers::RULES),
    ("Tensor types", tensor_types::RULES),
    ("The CUDA API", api::RULES),
    ("Precision", precision::RULES),
    ("Operators", &[&missing::MISSING]),
    ("Settings", settings::RULES),
    ("Several GPUs", distributed::RULES),
    ("Kernels and extensions", kernels::RULES),
    ("Native code", native::RULES),
    ("ROCm", translation::RULES),
    ("Dependencies", dependencies::RULES),
    ("Scripts and containers", scripts::RULES),
    ("Processes, paths and programs", system::RULES),
    ("Versions", versions::RULES),
];

pub fn all() -> impl Iterator<Item = &'static Rule> {
    FAMILIES.iter().flat_map(|(_, rules)| rules.iter().copied())
}

pub fn is_torch_or_built_on_it(module: &str) -> bool {
    let first = module.split('.').next().unwrap_or_default();
    first.contains("torch")
        || matches!(first, "lightning" | "transformers" | "diffusers" | "accelerate" | "timm")
}

/// `name` is the resolved name of the function, or empty.
pub fn call<'a>(reader: &mut Reader<'a>, expr: &'a Expr, call: &'a ExprCall, name: &str) {
    reader.outline.traits.scripts_code |= name == "torch.jit.script";
    reader.outline.traits.seeds_torch |= name == "torch.manual_seed";
    training::call(reader, call);
    transfers::call(reader, call, name);
    loading::call(reader, call, name);
    api::call(reader, call, name);
    batches::call(reader, call, name);
    fallbacks::call(reader, call);
    moves::call(reader, call, name);
    tensor_types::call(reader, call, name);
    precision::call(reader, call, name);
    float64::call(reader, call, name);
    missing::call(reader, call, name);
    settings::call(reader, call);
    switches::by_position(reader, call);
    counts::handed_on(reader, call);
    libraries::call(reader, call, name);
    distributed::call(reader, call, name);
    unmoved_model::call(reader, call, name);
    kernels::call(reader, call, name);
    shared_libraries::call(reader, call, name);
    translation::call(reader, call, name);
    system::call(reader, call, name);
    programs::call(reader, call, name);
    workers::call(reader, expr, call, name);
    versions::call(reader, expr, call);
    outdated::call(reader, call, name);
    old_arguments::call(reader, call, name);
    setup_scripts::call(reader, call, name);
}

pub fn name(reader: &mut Reader, expr: &Expr, name: &str) {
    switches::name(reader, expr, name);
    torchscript::name(reader, expr, name);
    if name.starts_with("torch") || name.starts_with("numpy.") || name.starts_with("PIL.") {
        device::name(reader, name);
        transfers::name(reader, expr, name);
        tensor_types::name(reader, expr, name);
        precision::name(reader, expr, name);
        versions::name(reader, expr, name);
        translation::name(reader, expr, name);
        api::name(reader, expr, name);
    } else if expr.is_attribute_expr()
        && versions::OTHER_LIBRARIES.iter().any(|start| name.starts_with(start))
    {
        api::name(reader, expr, name);
    } else if name == "taichi.cuda" {
        settings::taichi(reader, expr);
    } else if let Some(part) = name.strip_prefix("taichi.simt.") {
        kernels::taichi(reader, expr, part);
    } else if matches!(helper_function(name), Some("pick" | "best" | "move")) {
        reader.outline.traits.picks_device = true;
    } else if settings::finds_device(reader, expr, name) {
        reader.outline.traits.picks_device = true;
        settings::lightning_on_xpu(reader, expr, name);
        // The collators of `transformers` make float32 of Python's floats.
        if name.contains("lightning") {
            reader.note_fact(Fact::TrainerMovesBatches);
        }
    }
}

/// `a` or `a.b.c`, whose first word is `name`.
pub fn variable(reader: &mut Reader, expr: &Expr, name: &str) {
    tensor_types::variable(reader, expr, name);
    workers::variable(reader, expr, name);
    distributed::variable(reader, expr);
}

/// `text` is the string, or the start of an f-string.
pub fn string(reader: &mut Reader, expr: &Expr, text: &str) {
    device::string(reader, expr, text);
    tensor_types::name(reader, expr, text);
    distributed::string(reader, expr, text);
    settings::string(reader, expr, text);
    variables::string(reader, expr, text);
    libraries::optimizer_name(reader, expr, text);
    system::string(reader, expr, text);
    translation::string(reader, expr, text);
    workers::string(reader, text);
    missing::string(reader, text);
    native::compiler_option(reader, expr, text);
    kernels::inline_source(reader, expr, text);
}

pub fn expression(reader: &mut Reader, expr: &Expr) {
    match expr {
        Expr::Attribute(_) => api::attribute(reader, expr),
        Expr::BinOp(operation) => {
            counts::arithmetic(reader, operation);
            device_names::arithmetic(reader, operation);
        }
        Expr::List(_) | Expr::Tuple(_) | Expr::Dict(_) => {
            device_names::list(reader, expr);
            pickles::checkpoint(reader, expr);
            settings::dictionary(reader, expr);
        }
        Expr::Lambda(_) => workers::lambda(reader, expr),
        Expr::Subscript(item) => {
            system::subscript(reader, item);
            counts::first_gpu(reader, item);
            old_arguments::subscript(reader, item);
            fallbacks::look_up(reader, item);
            device_names::subscript(reader, item);
        }
        _ => {}
    }
}

pub fn import(reader: &mut Reader, path: &str, range: TextRange) {
    reader.outline.traits.imports_numpy |= path.starts_with("numpy");
    api::import(reader, path, range);
    torchscript::import(reader, path, range);
    system::import(reader, path, range);
    device_names::import(reader, path);
}

pub fn assignment(reader: &mut Reader, target: &Expr, value: &Expr) {
    switches::assignment(reader, target, value);
    pickles::assignment(reader, target);
    workers::assignment(reader, target, value);
    old_arguments::assignment(reader, target, value);
    if let Some(name) = target.is_attribute_expr().then(|| reader.names.qualified(target)).flatten() {
        api::assignment(reader, target, &name, value);
    } else if let Expr::Name(name) = target {
        setup_scripts::requirement_list(reader, &name.id, value);
    } else {
        system::assignment(reader, target, value);
        settings::entry(reader, target, value);
        translation::assignment(reader, target, value);
        device_names::assignment(reader, target, value);
    }
}

/// `a if test else b`, with a test whose outcome is known. True if nothing inside needs a visit.
pub fn choice(reader: &mut Reader, expr: &Expr, choice: &ExprIf, truth: Truth) -> bool {
    precision::choice(reader, expr, choice, truth);
    switches::choice(reader, choice);
    settings::choice(reader, expr, choice, truth) || fallbacks::choice(reader, choice, truth)
}

/// An `if` with an arm that the target never takes.
pub fn branch(reader: &mut Reader, branch: &StmtIf) {
    fallbacks::branch(reader, branch);
    precision::branch(reader, branch);
    switches::branch(reader, branch);
    cpu_kernels::branch(reader, branch);
    device_names::branch(reader, branch);
}

/// What depends on the whole file.
pub fn finish(reader: &mut Reader) {
    device::finish(reader);
    moves::finish(reader);
    tensor_types::finish(reader);
    api::finish(reader);
    renames::finish(reader);
    kernels::finish(reader);
}
