//! What a script assumes of the machine around it: Linux, a cluster and its disks.

use portproof_model::scan::FindingKind::{Distributed, Filesystem};
use portproof_model::scan::Impact::{Blocks, Note};
use ruff_python_ast::{Expr, ExprCall, ExprSubscript};
use ruff_text_size::{Ranged, TextRange};

use super::programs::PROGRAM;
use super::workers::{LAMBDA, STATE, UNGUARDED_MAIN};
use super::{Example, Impacts, Rule, python};
use crate::hit::{Hit, Tie};
use crate::python::Reader;
use crate::python::slot::Slot;
use crate::python::syntax::{self, last_name};
use crate::python::truth::{is_launcher_variable, is_set_by_torchrun};

pub const RULES: &[&Rule] =
    &[&UNGUARDED_MAIN, &LAMBDA, &STATE, &LINUX, &PATH, &SCHEDULER, &PROGRAM, &CASE_CLASH];

pub const LINUX: Rule = Rule {
    code: "linux-only",
    title: "Exists only on Linux",
    kind: Filesystem,
    impacts: Impacts::on_a_mac(Blocks),
    reason: "macOS has no processor affinity, no /proc and no /dev/shm, and forking after Metal has started is unsafe.",
    remedy: "Use `os.cpu_count()`, `tempfile` and the default start method.",
    example: python("workers = len(os.sched_getaffinity(0))", "workers = os.cpu_count()"),
};

pub const PATH: Rule = Rule {
    code: "cluster-path",
    title: "Path on another machine",
    kind: Filesystem,
    impacts: Impacts::everywhere(Blocks),
    reason: "It is an absolute path of the kind that exists on one cluster, on one disk or in one person's home.",
    remedy: "Make it an option, or a path relative to the project.",
    example: python("data = load(\"/scratch/lab/imagenet\")", "data = load(args.data)"),
};

pub const SCHEDULER: Rule = Rule {
    code: "scheduler",
    title: "Depends on a scheduler or launcher",
    kind: Distributed,
    impacts: Impacts::everywhere(Blocks),
    reason: "Its variables and commands exist only inside a cluster job, or under a launcher such as torchrun.",
    remedy: "Give each variable a default for one process, and start the script directly.",
    example: python(
        "rank = int(os.environ[\"SLURM_PROCID\"])",
        "rank = int(os.environ.get(\"SLURM_PROCID\", 0))",
    ),
};

pub const CASE_CLASH: Rule = Rule {
    code: "case-clash",
    title: "Names that differ only in case",
    kind: Filesystem,
    impacts: Impacts::on_a_mac(Blocks),
    reason: "A Mac's disk normally takes them for one name, so copying the project loses one of the two.",
    remedy: "Rename one of them before copying.",
    example: Example { file: "file names", before: "Model.py\nmodel.py", after: "base_model.py\nmodel.py" },
};

#[rustfmt::skip]
const CLUSTER_ROOTS: &[&str] = &[
    "home", "mnt", "data", "dataset", "datasets", "gpfs", "lustre", "cluster", "checkpoint",
    "checkpoints", "work", "workspace", "project", "projects", "private", "fsx", "raid", "ssd", "hdd", "media",
    "export", "net", "storage", "global", "beegfs", "ceph", "vol", "nas", "root", "content",
    "kaggle", "disk", "afs", "fs", "public", "local", "n", "u", "scr", "srv",
];
/// The same, whatever follows: `/sharedata`, `/nfshome`.
const CLUSTER_ROOT_STARTS: &[&str] = &["share", "scratch", "nfs", "datadrive", "datadisk"];

const NO_COLAB: &str = "Use local files in place of the mounted drive, uploads and secrets.";

/// Such as `D:\data\train`, but not a program of the system, which code for Windows alone looks for.
fn is_on_windows_drive(text: &str) -> bool {
    matches!(text.as_bytes(), [drive, b':', b'/' | b'\\', rest @ ..] if drive.is_ascii_alphabetic() && rest.len() > 2)
        && !text.contains(['\n', '<'])
        && !syntax::mentions(text, &["://", "program files", "windows", ".dll", ".exe", "path/to", "your"])
}

pub fn is_cluster_path(text: &str) -> bool {
    if is_on_windows_drive(text) {
        return true;
    }
    let Some((root, rest)) = text.strip_prefix('/').and_then(|path| path.split_once('/')) else {
        return false;
    };
    let mut words = root.split(['_', '-']).map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()));
    let is_root = |word: &str| {
        CLUSTER_ROOTS.contains(&word)
            || word.ends_with("scratch")
            || CLUSTER_ROOT_STARTS.iter().any(|start| word.starts_with(start))
    };
    // `/gpu-data` is a disk, but `/your_data` and `/path_to_data` are blanks to fill in.
    !["your", "path", "my"].iter().any(|blank| root.starts_with(blank))
        && words.any(is_root)
        && !rest.contains(['\n', '<'])
        && !rest.starts_with("path/to")
}

pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    let callee = last_name(&call.func).unwrap_or_default();
    let first = call.arguments.args.first();
    match name {
        "os.sched_getaffinity" | "os.sched_setaffinity" => {
            reader.report(Hit::new(&LINUX, call).tie(Tie::Missing))
        }
        _ if matches!(callee, "set_start_method" | "get_context")
            && first.and_then(syntax::string) == Some("fork") =>
        {
            reader.report(Hit::new(&LINUX, call).impact(Note));
        }
        "os.environ.get" | "os.getenv"
            if first.and_then(syntax::string).is_some_and(is_launcher_variable) =>
        {
            // Without a default the result is `None`, which is no number.
            let is_parsed =
                matches!(reader.parents.last(), Some(Expr::Call(it)) if reader.text(&*it.func) == "int");
            let is_needed = is_parsed && call.arguments.len() == 1 && !reader.current().is_conditional;
            let is_from_torchrun = first.and_then(syntax::string).is_some_and(is_set_by_torchrun);
            reader.report(Hit::new(&SCHEDULER, call).note_if(!is_needed || is_from_torchrun));
        }
        "torch.multiprocessing.set_sharing_strategy"
            if first.and_then(syntax::string) == Some("file_descriptor") =>
        {
            reader.report(
                Hit::new(&LINUX, call)
                    .reason("A Mac shares tensors only through `file_system`.")
                    .remedy("Use `file_system`."),
            );
        }
        "os.environ.setdefault" | "os.putenv" => {
            first.into_iter().for_each(|name| note_early_variable(reader, name));
            let texts =
                first.and_then(syntax::string).zip(call.arguments.args.get(1).and_then(syntax::string));
            let hit = texts.and_then(|(key, value)| renderer(key, value, call.range()));
            hit.into_iter().for_each(|hit| reader.report(hit));
        }
        _ => {}
    }
}

pub fn string(reader: &mut Reader, expr: &Expr, text: &str) {
    if is_launcher_variable(text) && matches!(reader.parents.last(), Some(Expr::Compare(_))) {
        return reader.report(Hit::new(&SCHEDULER, expr).impact(Note));
    }
    let is_linux = text.starts_with("/proc/") || text.starts_with("/dev/shm");
    if !is_linux && !is_cluster_path(text) {
        return;
    }
    let slot = reader.slot(expr);
    let is_tested = matches!(slot, Slot::Examined)
        || reader
            .parents
            .iter()
            .any(|parent| matches!(last_name(parent), Some("is_dir" | "is_file" | "exists")))
        || matches!(slot.callee(), Some("isdir" | "isfile" | "startswith" | "replace" | "split" | "route"));
    if !is_tail(reader, expr) && !is_tested && !slot.is_prose() {
        let is_default = slot.is_option_default()
            || reader.statement.is_some_and(|statement| statement.is_function_def_stmt());
        let hit = if is_linux { Hit::new(&LINUX, expr).tie(Tie::Missing) } else { Hit::new(&PATH, expr) };
        let is_mounted = slot.callee() == Some("mount") && text.starts_with("/content/");
        let hit =
            if is_mounted { hit.reason("Only Colab can mount this drive.").remedy(NO_COLAB) } else { hit };
        // These stores name their arrays like files.
        let may_be_key = text == "/data/" && ["zarr", "h5py"].iter().any(|it| reader.names.get(it).is_some());
        let is_looked_for = reader.current().is_conditional
            && ["exists", "isdir"]
                .iter()
                .any(|it| reader.code_around().contains(&format!("if os.path.{it}({}):", reader.text(expr))));
        reader.report(hit.note_if(is_default || may_be_key || is_looked_for));
    }
}

/// In `root + "/data/train"` the string is only the tail of a path, also if its blanks are filled in first.
fn is_tail(reader: &Reader, path: &Expr) -> bool {
    let around = reader.parents.iter().rfind(|it| it.start() != path.start());
    let Some(Expr::BinOp(sum)) = around else { return false };
    let is_new_argument = syntax::string(&sum.left).is_some_and(|it| it.ends_with(' '));
    sum.right.start() == path.start() && !is_new_argument
}

pub fn subscript(reader: &mut Reader, item: &ExprSubscript) {
    let Some(variable) = syntax::string(&item.slice).filter(|variable| is_launcher_variable(variable)) else {
        return;
    };
    if item.ctx.is_load() && reader.names.is(&item.value, "os.environ") {
        let is_from_torchrun = is_set_by_torchrun(variable);
        reader
            .report(Hit::new(&SCHEDULER, item).note_if(is_from_torchrun || reader.current().is_conditional));
    }
}

/// `os.environ["MUJOCO_GL"] = "egl"`.
pub fn assignment(reader: &mut Reader, target: &Expr, value: &Expr) {
    if let Some(item) = target.as_subscript_expr().filter(|it| reader.names.is(&it.value, "os.environ")) {
        note_early_variable(reader, &item.slice);
    }
    let default = value.as_call_expr().filter(|it| matches!(last_name(&it.func), Some("get" | "getenv")));
    let value = default.and_then(|it| it.arguments.args.get(1)).unwrap_or(value);
    let hit = last_name(target)
        .zip(syntax::string(value))
        .and_then(|(key, value)| renderer(key, value, target.range()));
    hit.into_iter().for_each(|hit| reader.report(hit));
}

fn note_early_variable(reader: &mut Reader, name: &Expr) {
    // These are read when the first GPU is started.
    let is_read_late = matches!(syntax::string(name), Some("CUDA_VISIBLE_DEVICES" | "CUDA_DEVICE_ORDER"));
    if !is_read_late {
        let first_import =
            ["import torch", "from torch"].iter().filter_map(|it| reader.code().find(it)).min();
        if first_import.is_some_and(|at| at > name.start().to_usize()) {
            reader.outline.sets_environment_at = reader.outline.sets_environment_at.max(Some(name.start()));
        }
    }
}

pub fn renderer(variable: &str, value: &str, range: TextRange) -> Option<Hit> {
    let is_for_linux = matches!((variable, value), ("MUJOCO_GL" | "PYOPENGL_PLATFORM", "egl" | "osmesa"));
    let hit = is_for_linux.then(|| Hit::new(&LINUX, range))?;
    let hit = hit.reason("This way of rendering without a screen does not exist on a Mac.");
    Some(hit.remedy("Leave the variable unset on a Mac."))
}

pub fn import(reader: &mut Reader, path: &str, range: TextRange) {
    if matches!(path.split('.').next(), Some("submitit" | "simple_slurm" | "dask_jobqueue" | "mpi4py")) {
        reader.report(Hit::new(&SCHEDULER, range).impact(Note));
    } else if matches!(path, "ffmpeg" | "sox") {
        reader.report(Hit::new(&PROGRAM, range).detail(format!("This module runs the program `{path}`.")));
    } else if path.starts_with("google.colab") {
        let hit = Hit::new(&PATH, range).tie(Tie::Missing).reason("This module exists only on Colab.");
        reader.report(hit.remedy(NO_COLAB));
    }
}
