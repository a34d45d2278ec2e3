//! Code written for several GPUs.

use portproof_model::Target;
use portproof_model::scan::FindingKind::Distributed;
use portproof_model::scan::Impact::{Blocks, Note};
use ruff_python_ast::{Expr, ExprCall};
use ruff_text_size::Ranged;

use super::{Impacts, Rule, python};
use crate::hit::Hit;
use crate::python::Reader;
use crate::python::facts::Fact;
use crate::python::slot::Slot;
use crate::python::syntax::{self, keyword};

pub const RULES: &[&Rule] = &[&NCCL, &WRAPPER, &COLLECTIVE, &DATA_PARALLEL, &super::batches::UNMOVED];

pub const NCCL: Rule = Rule {
    code: "nccl",
    title: "NCCL backend",
    kind: Distributed,
    impacts: Impacts::except_rocm(Blocks),
    reason: "NCCL joins NVIDIA GPUs and exists in no other build of torch. ROCm answers to the name with RCCL.",
    remedy: "Run one process without a process group. For several, use `gloo` on CPUs or `xccl` on Intel GPUs.",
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
    remedy: "Wrap the model only when there are several processes, and accumulate gradients to keep the batch size.",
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

const DATA_PARALLEL: Rule = Rule {
    code: "data-parallel",
    title: "DataParallel or SyncBatchNorm",
    kind: Distributed,
    impacts: Impacts::everywhere(Note),
    reason: "With one device the batch is no longer split, so batch normalisation sees other statistics. On MPS, DataParallel does not move its inputs to the device.",
    remedy: "Record the baseline on one GPU, and move each batch yourself.",
    example: python("model = nn.DataParallel(model)", "model = model.to(device)"),
};

pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    match name.strip_prefix("torch.").and_then(|name| name.rsplit('.').next()) {
        Some("DistributedDataParallel") => {
            let suits_cpu = reader.target == Target::Cpu && keyword(call, "device_ids").is_none();
            reader.report(Hit::new(&WRAPPER, call).note_if(suits_cpu));
        }
        Some("DataParallel") => reader.note_fact(Fact::DataParallel),
        Some("FullyShardedDataParallel" | "fully_shard" | "parallelize_module") => {
            reader.report(Hit::new(&WRAPPER, call));
        }
        Some("DistributedSampler") if call.arguments.find_argument("num_replicas", 1).is_none() => {
            reader.report(Hit::new(&COLLECTIVE, call));
        }
        Some("spawn") => {
            reader.report(Hit::new(&COLLECTIVE, call).detail("This usually starts one process for each GPU."))
        }
        Some("init_process_group" | "init_device_mesh") => {
            let backend = call.arguments.find_argument_value("backend", 0).and_then(syntax::string);
            if backend != Some("nccl") {
                reader.report(Hit::new(&COLLECTIVE, call));
            }
        }
        _ => {}
    }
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
            reader.report(Hit::new(&NCCL, range).note_if(is_setting && slot.is_option_default()));
        }
    }
}
