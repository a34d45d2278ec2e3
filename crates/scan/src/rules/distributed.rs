//! Code written for several GPUs.

use portproof_model::Target;
use portproof_model::scan::FindingKind::Distributed;
use portproof_model::scan::Impact::{Blocks, Note};
use ruff_python_ast::{Expr, ExprCall, Stmt};
use ruff_text_size::Ranged;

use super::{Impacts, Rule, python};
use crate::hit::{Hit, When};
use crate::python::Reader;
use crate::python::facts::Fact;
use crate::python::slot::Slot;
use crate::python::syntax::{self, has_unpacking, keyword, mentions};
use crate::python::truth::Truth;
use crate::python::value::Value;

pub const RULES: &[&Rule] =
    &[&NCCL, &WRAPPER, &COLLECTIVE, &DATA_PARALLEL, &UNWRAPPED, &super::batches::UNMOVED];

pub const NCCL: Rule = Rule {
    code: "nccl",
    title: "NCCL backend",
    kind: Distributed,
    impacts: Impacts::except_rocm(Blocks),
    reason: "NCCL joins NVIDIA GPUs and exists in no other build of torch. ROCm answers to the name with RCCL.",
    remedy: "Run one process without a process group, and skip each line that needs one: they are the `process-group` notes. Or use `gloo` on CPUs or `xccl` on Intel GPUs, and then the guarded code behind `is_initialized()` runs too.",
    example: python(
        "torch.distributed.init_process_group(\"nccl\")",
        "if world_size > 1:\n    torch.distributed.init_process_group(\"nccl\")",
    ),
};

pub const WRAPPER: Rule = Rule {
    code: "distributed-model",
    title: "Model spread over processes",
    kind: Distributed,
    impacts: Impacts([Some(Blocks), Some(Note), Some(Note), Some(Blocks)]),
    reason: "MPS has no collective operations, and the CPU takes no `device_ids`. Fewer processes also mean a smaller total batch.",
    remedy: "Wrap the model only when there are several processes, and do without its `.module` and its moving of every tensor that the model is called with. Accumulate gradients to keep the batch size.",
    example: python(
        "model = nn.parallel.DistributedDataParallel(model, device_ids=[rank])",
        "if world_size > 1:\n    model = nn.parallel.DistributedDataParallel(model, device_ids=[rank])",
    ),
};

pub const COLLECTIVE: Rule = Rule {
    code: "process-group",
    title: "Process group or collective",
    kind: Distributed,
    impacts: Impacts::except_rocm(Note),
    reason: "It needs a process group. On MPS tensors it raises an error, with no fallback to the CPU.",
    remedy: "Skip it when there is one process.",
    example: python(
        "torch.distributed.all_reduce(loss)",
        "if world_size > 1:\n    torch.distributed.all_reduce(loss)",
    ),
};

pub const DATA_PARALLEL: Rule = Rule {
    code: "data-parallel",
    title: "DataParallel or SyncBatchNorm",
    kind: Distributed,
    impacts: Impacts::everywhere(Note),
    reason: "With one device the batch is no longer split, so batch normalisation sees other statistics. On MPS, DataParallel does not move its inputs to the device.",
    remedy: "Record the baseline on one GPU, and move each batch yourself.",
    example: python("model = nn.DataParallel(model)", "model = model.to(device)"),
};

const UNWRAPPED: Rule = Rule {
    code: "missing-wrapper",
    title: "Needs a wrapper that only CUDA gets",
    kind: Distributed,
    impacts: Impacts::except_rocm(Blocks),
    reason: "`.module` belongs to DataParallel and DDP, and on this target the model is not wrapped in either.",
    remedy: "Use `getattr(model, \"module\", model)`.",
    example: python(
        "model = Net()\nif torch.cuda.device_count() > 1:\n    model = nn.DataParallel(model)\nsave(model.module)",
        "model = Net()\nif torch.cuda.device_count() > 1:\n    model = nn.DataParallel(model)\nsave(getattr(model, \"module\", model))",
    ),
};

/// The functions of torch and of libraries that may start a process group.
const GROUP_STARTERS: &[&str] = &[
    "init_process_group",
    "init_device_mesh",
    "init_dist",
    "launch",
    "Accelerator",
    "PartialState",
    "Trainer",
    "Fabric",
    "LightningCLI",
];

pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    let callee = name.rsplit('.').next().unwrap_or_default();
    if GROUP_STARTERS.contains(&callee) || name.starts_with("deepspeed.") {
        reader.note_fact(Fact::ProcessGroup);
    }
    // Libraries hand torch's wrapper on, or a subclass of it.
    let is_wrapper =
        matches!(callee, "DDP" | "MMDistributedDataParallel") && keyword(call, "device_ids").is_some();
    let of_torch = match callee {
        // Of the widely copied `sync_batchnorm`.
        "DataParallelWithCallback" => Some("DataParallel"),
        _ => name.starts_with("torch.").then_some(callee),
    };
    match if is_wrapper { Some("DistributedDataParallel") } else { of_torch } {
        Some("DistributedDataParallel") => {
            reader.note_fact(Fact::DistributedDataParallel);
            note_wrapped(reader);
            let suits_cpu = reader.target == Target::Cpu
                && keyword(call, "device_ids")
                    .is_none_or(|it| reader.value(it) == Value::Test(Truth::No) || it.is_none_literal_expr());
            reader.report(Hit::new(&WRAPPER, call).note_if(suits_cpu));
        }
        Some("DataParallel") => {
            reader.note_fact(Fact::DataParallel);
            note_wrapped(reader);
        }
        Some("SyncBatchNorm" | "convert_sync_batchnorm") if reader.target == Target::Cpu => {
            let hit = Hit::new(&DATA_PARALLEL, call)
                .impact(Blocks)
                .when(When::Beside(Fact::DistributedDataParallel));
            let hit = hit.detail("DistributedDataParallel refuses SyncBatchNorm on the CPU.");
            reader.report(hit.remedy("Keep the plain batch normalisation."));
        }
        Some("data_parallel") if reader.target == Target::Cpu => {
            let hit = Hit::new(&DATA_PARALLEL, call)
                .impact(Blocks)
                .detail("This function raises an error without a GPU.");
            reader.report(hit.remedy("Call the model directly."));
        }
        Some("data_parallel") if reader.target == Target::Mps => {
            let hit = Hit::new(&DATA_PARALLEL, call).impact(Blocks).remedy("Call the model directly.");
            reader.report(hit.reason(
                "Unlike the class, this function splits the batch with code that only CUDA's builds have.",
            ));
        }
        Some("FullyShardedDataParallel" | "fully_shard" | "parallelize_module") => {
            reader.report(Hit::new(&WRAPPER, call));
        }
        Some("DistributedSampler") if call.arguments.find_argument("num_replicas", 1).is_none() => {
            if !reader.current().is_conditional
                && !has_unpacking(call)
                && !reader.code_around().contains("world_size")
            {
                reader.note_fact(Fact::SamplerAsksGroup);
                let hit =
                    Hit::new(&COLLECTIVE, call).impact(Blocks).when(When::Beside(Fact::SamplerAsksGroup));
                let hit =
                    hit.detail("This script starts no process group here, so the sampler raises an error.");
                reader.report(hit.remedy("Pass `num_replicas=1` and `rank=0`, or use a plain sampler."));
            }
            reader.report(Hit::new(&COLLECTIVE, call));
        }
        Some("get_rank" | "get_world_size") if is_in_trainers_step(reader) => {
            let hit = Hit::new(&COLLECTIVE, call)
                .impact(Blocks)
                .detail("On one device the trainer starts no process group.");
            reader.report(hit.remedy("Use `self.global_rank` and `self.trainer.world_size`."));
        }
        Some("barrier" | "all_reduce" | "all_gather" | "broadcast" | "get_rank")
            if takes_group_for_granted(reader, name) =>
        {
            reader.note_fact(Fact::AsksGroup);
            let hit = Hit::new(&COLLECTIVE, &*call.func).impact(Blocks).when(When::Beside(Fact::AsksGroup));
            reader.report(hit.detail("This script starts no process group here."));
        }
        Some("spawn") => {
            call.arguments
                .find_argument_value("nprocs", 2)
                .into_iter()
                .for_each(|count| super::counts::workers(reader, count));
            reader.report(Hit::new(&COLLECTIVE, call).detail("This usually starts one process for each GPU."))
        }
        Some("init_process_group" | "init_device_mesh") => {
            let backend = call.arguments.find_argument_value("backend", 0).and_then(syntax::string);
            if backend == Some("gloo") && reader.target == Target::Xpu {
                let hit = Hit::new(&COLLECTIVE, call)
                    .impact(Blocks)
                    .when(When::Beside(Fact::DistributedDataParallel));
                reader.report(hit.detail("`gloo` takes no tensors on an Intel GPU.").remedy("Use `xccl`."));
            }
            if backend.is_none() && ["gloo", "nccl"].iter().all(|it| reader.code_around().contains(it)) {
                reader.note_fact(Fact::GlooInPlaceOfNccl);
            }
            if backend != Some("nccl") {
                reader.report(Hit::new(&COLLECTIVE, call));
            }
        }
        _ => {}
    }
}

fn takes_group_for_granted(reader: &Reader, collective: &str) -> bool {
    collective.starts_with("torch.distributed.")
        && !reader.current().is_conditional
        && !mentions(reader.code_around(), &["initiali", "world_size", "try:", "group"])
}

/// A group that falls back to `gloo` starts on a Mac, and the first collective on the device then fails.
pub fn collective(reader: &Reader, hit: Hit, call: &ExprCall, name: &str) -> Hit {
    let takes_tensors = matches!(
        name.strip_prefix("torch.distributed."),
        Some("all_reduce" | "reduce" | "broadcast" | "all_gather" | "gather" | "all_gather_into_tensor")
    );
    let is_on_host = |it: &Expr| matches!(reader.value(it), Value::HostTensor | Value::Unplaced);
    if reader.target == Target::Mps && takes_tensors && !call.arguments.args.iter().any(is_on_host) {
        return hit.impact(Blocks).when(When::NoteUnless(Fact::GlooInPlaceOfNccl));
    }
    hit
}

/// Of a Lightning module that never asks whether there are several processes.
fn is_in_trainers_step(reader: &Reader) -> bool {
    let is_step = |name: &str| {
        matches!(name, "training_step" | "validation_step" | "test_step") || name.ends_with("_epoch_end")
    };
    reader.function.is_some_and(|it| is_step(&it.name))
        && reader.code().contains("LightningModule")
        && !mentions(reader.code_around(), &["is_initialized", "try:", "distributed", "ddp", "world_size >"])
}

fn note_wrapped(reader: &mut Reader) {
    let target = reader.statement.and_then(Stmt::as_assign_stmt).map(|it| reader.text(&it.targets[0]));
    let is_reached = !reader.current().is_gated;
    reader.wrapped.extend(target.map(|model| (model, is_reached)));
}

/// `model.module`, where the wrapper that has a `module` was left out.
pub fn variable(reader: &mut Reader, expr: &Expr) {
    if reader.wrapped.is_empty() {
        return;
    }
    let owner =
        reader.text(expr).split_once(".module").filter(|(_, rest)| rest.is_empty() || rest.starts_with('.'));
    let mut wrappings =
        reader.wrapped.iter().filter(|(model, _)| owner.is_some_and(|it| it.0 == *model)).peekable();
    let is_caught = || {
        reader.code_around().contains("except")
            || reader.current().is_conditional && may_ask_for_wrapper(reader)
    };
    if wrappings.peek().is_some() && wrappings.all(|(_, is_reached)| !is_reached) && !is_caught() {
        reader.report(Hit::new(&UNWRAPPED, expr));
    }
}

fn may_ask_for_wrapper(reader: &Reader) -> bool {
    let signs = [
        "parallel",
        "gpu",
        "cuda",
        "module",
        "isinstance",
        "hasattr",
        "dist",
        "dp",
        "multi",
        "world",
        "device",
        "wrap",
        "> 1",
    ];
    let mut tests = syntax::after_each(reader.code_around(), "if")
        .chain(syntax::after_each(reader.code_around(), "elif"));
    reader.current().is_gated
        || tests.any(|rest| syntax::mentions(syntax::lines(rest).next().unwrap_or_default(), &signs))
}

/// Code behind an option such as `--distributed` is taken to be off, so a default that turns it on is reported.
pub fn option(reader: &mut Reader, call: &ExprCall, name: &str) {
    if name == "local_rank" {
        return first_rank(reader, call);
    }
    let default = keyword(call, "default").and_then(syntax::boolean);
    let turned_off = ["no_", "disable_"].iter().find_map(|start| name.strip_prefix(start));
    let is_on = match turned_off {
        Some(_) => {
            default != Some(true)
                && !reader.code().contains("device_count()")
                && keyword(call, "action").and_then(syntax::string) == Some("store_true")
        }
        None => default == Some(true),
    };
    // These find out for themselves how many processes there are.
    let is_overruled = || syntax::mentions(reader.code(), &["init_distributed_mode(", "lightning"]);
    if is_on
        && matches!(turned_off.unwrap_or(name), "distributed" | "ddp" | "use_ddp")
        && !is_overruled()
        && !syntax::is_assigned(reader.code(), &format!("args.{name}"))
    {
        let hit = Hit::new(&COLLECTIVE, call).impact(Blocks);
        reader.report(match turned_off {
            Some(_) => hit
                .detail("Without this option, the script takes the way for several processes.")
                .remedy("Give it."),
            None => hit
                .detail("This option is on by default.")
                .remedy("Switch it off, if need be by changing the default."),
        });
    }
}

/// A default of 0, where the script takes -1 to mean one process.
fn first_rank(reader: &mut Reader, option: &ExprCall) {
    let is_on = keyword(option, "default").and_then(syntax::integer) >= Some(0);
    let mut tests = syntax::after_each(reader.code(), "local_rank").map(str::trim_start);
    let is_tested = tests.any(|it| {
        it.strip_prefix(['!', '='])
            .and_then(|it| it.strip_prefix('='))
            .is_some_and(|it| it.trim_start().starts_with("-1"))
    });
    let hit = Hit::new(&COLLECTIVE, option).impact(Blocks).remedy("Pass `--local_rank=-1`.");
    let hit = hit.detail("With this default, the script takes the way for several processes.");
    reader.report_if(is_on && is_tested && !syntax::is_assigned(reader.code(), "args.local_rank"), hit);
}

pub fn string(reader: &mut Reader, expr: &Expr, text: &str) {
    if text.eq_ignore_ascii_case("nccl") || text.ends_with("cuda:nccl") {
        let slot = reader.slot(expr);
        // In `{"cuda": "nccl", "cpu": "gloo"}` only CUDA gets it.
        if slot.selects() && slot.label() != Some("cuda") {
            // A name given to a setting does harm only where a process group is started with it.
            let starts_group =
                slot.callee().is_some_and(|callee| callee.contains("init") || callee.ends_with("group"));
            let is_setting = !starts_group && !reader.code().contains("init_process_group");
            let range = match slot {
                Slot::Argument(call, _) if starts_group => call.range(),
                _ => expr.range(),
            };
            let is_for_launcher =
                reader.statement.is_some_and(|it| is_setting && names_launcher_settings(reader.text(it)));
            reader.report(
                Hit::new(&NCCL, range).note_if(is_for_launcher || is_setting && slot.is_option_default()),
            );
        }
    }
}

/// MMCV, MMEngine and BasicSR read these only when a launcher is named.
pub fn names_launcher_settings(text: &str) -> bool {
    ["dist_params", "env_cfg"].iter().any(|start| text.starts_with(start))
}
