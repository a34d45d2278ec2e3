//! Single messages of devices that the tests have no access to, and messages that must not be guessed at.

use portproof_model::Target;
use portproof_model::failure::Category;

use crate::{summary, triage};

#[test]
fn messages_give_their_kind_and_subject() {
    for (message, expected) in [
        (
            "RuntimeError: MPS backend out of memory (MPS allocated: 9 GB). Tried to allocate 1.50 GB on shared pool.",
            "device_out_of_memory 1.50 GB",
        ),
        ("AttributeError: module 'torch.jit' has no attribute 'script'", "torchscript_removed script"),
        ("RuntimeError: TorchScript archives are no longer supported by torch.load.", "torchscript_removed"),
        (
            "_pickle.UnpicklingError: Cannot use ``weights_only=True`` with a checkpoint that is not in the zipfile format",
            "old_checkpoint_format",
        ),
        ("RuntimeError: Invalid buffer size: 31.25 GB", "buffer_too_large 31.25 GB"),
        ("RuntimeError: invalid low watermark ratio 1.4", "watermark_ratio 1.4"),
        ("slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.", "killed_for_memory"),
        ("job.sh: line 4:  812 Killed                  python train.py", "killed"),
        (" 40%|####      | 4/10 [00:04<00:06, 1.00it/s]Killed", "killed"),
        ("RuntimeError: HIP error: an illegal memory access was encountered", "memory_access_fault"),
        (
            "NotImplementedError: The operator 'aten::mode' is not currently implemented for the XPU device.",
            "operator_missing aten::mode",
        ),
        ("RuntimeError: Required aspect fp64 is not supported on the device", "float64_unsupported fp64"),
        ("RuntimeError: MPS supports tensors with dimensions <= 16, but got 17.", "operator_limit"),
        (
            "MPSNDArray.mm:90: failed assertion `[MPSNDArraySort encode] bad layout'",
            "metal_rejected_operator MPSNDArraySort",
        ),
        ("RuntimeError: fold(): this layout is unimplemented for nested tensors", "not_supported fold"),
        ("RuntimeError: ranks above 5 cannot be used with XPU kernels", "device_restriction"),
        ("RuntimeError: Placeholder storage has not been allocated on MPS device!", "mixed_devices"),
        ("    assert(torch.cuda.is_available())\nAssertionError", "cuda_asserted"),
        ("RuntimeError: No HIP GPUs are available", "device_unavailable"),
        ("ValueError: unknown accelerator 'metal'", "device_rejected"),
        (
            "rocBLAS error: Cannot read /opt/x/TensileLibrary.dat: No such file or directory for GPU arch : gfx1032",
            "gpu_architecture gfx1032",
        ),
        (
            "ImportError: libcudnn.so.9: cannot open shared object file: No such file or directory",
            "shared_library libcudnn.so.9",
        ),
        ("RuntimeError: miopenStatusInternalError", "vendor_library_failed miopen"),
        (
            "ERROR: No matching distribution found for nvidia-nccl-cu12==2.21.5",
            "no_package_for_platform nvidia-nccl-cu12",
        ),
        ("ERROR: No matching distribution found for xformers", "kernel_library xformers"),
        (
            "ImportError: /env/ops.cpython-311.so: undefined symbol: _ZN3c104impl3cow",
            "extension_binary_mismatch ops",
        ),
        ("ModuleNotFoundError: No module named 'warp_cuda'", "extension_not_built warp_cuda"),
        (
            "AttributeError: module 'os' has no attribute 'sched_setaffinity'",
            "linux_only_call sched_setaffinity",
        ),
        ("ValueError: could not convert string to float: '.DS_Store'", "finder_files .DS_Store"),
        ("ModuleNotFoundError: No module named 'torch._six'", "removed_module torch._six"),
        ("NameError: name 'warp_ext' is not defined", "extension_not_built"),
        (
            "subprocess.CalledProcessError: Command '['nvcc', '-V']' returned non-zero exit status 1.",
            "needs_cuda_toolkit nvcc",
        ),
        (
            "File \"<x>\", line 1\n  y = warp_cuda.run(x)\nAttributeError: 'NoneType' object has no attribute 'run'",
            "extension_absent",
        ),
        (
            "File \"<x>\", line 1\n  n = size // torch.cuda.device_count()\nZeroDivisionError",
            "no_cuda_devices_to_count",
        ),
        ("ValueError: XPU was chosen, but is not available", "device_rejected"),
        ("RuntimeError: this trainer needs two GPUs", "about_device"),
        ("libc++abi: terminating due to uncaught exception: sparse tensors are unsupported", "not_supported"),
        ("job.sh: line 2: $'\\r': command not found", "script_line_ends"),
        (
            "File \"<x>\", line 1\n  self = pickle.load(from_parent)\nEOFError: Ran out of input",
            "worker_got_nothing",
        ),
        ("step 40: loss=nan lr=0.001", "!loss_not_finite"),
        ("UserWarning: Aten Op fallback from XPU to CPU happends.", "!cpu_fallback"),
    ] {
        assert_eq!(summary(message), [expected], "{message}");
    }
}

#[test]
fn a_programs_own_bug_is_unknown_whatever_words_it_holds() {
    for message in [
        "AttributeError: 'dict' object has no attribute 'cuda'",
        "AttributeError: 'Config' object has no attribute 'use_xformers'",
        "KeyError: 'memory'",
        "NameError: name 'nan' is not defined",
        "TypeError: unsupported operand type(s) for +: 'Tensor' and 'NoneType'",
        "TypeError: forward() missing 1 required positional argument: 'device'",
        "NotImplementedError: the scheduler 'cosine' is not supported",
        "RuntimeError: expected scalar type Long but found Float",
        "RuntimeError: a variable has been modified by an inplace operation: [torch.cuda.FloatTensor [4]]",
        "ValueError: invalid literal for int() with base 10: 'cuda:0'",
        "RuntimeError: the size of the GPU batch must match at dimension 1",
        "ZeroDivisionError: division by zero",
        "train.py: error: unrecognized arguments: --gpu 0",
    ] {
        let categories: Vec<_> = triage(message).iter().map(|failure| failure.category).collect();
        assert_eq!(categories, [Category::Unknown], "{message}");
    }
}

#[test]
fn healthy_output_is_no_failure() {
    let log = "GPU available: True (mps), used: True\n\
               Namespace(device='cuda', detect_nan=False, max_memory=None, use_flash_attn=True)\n\
               epoch 1: loss 0.69, error: 0.41, best loss: inf -> 0.69\n\
               Error: 0.12\n\
               checked the inputs: no NaN found\n\
               /proj/a.py:3: FutureWarning: `torch.cuda.amp.autocast(args...)` is deprecated.\n  with autocast():\n\
               import time:       830 |        830 |     triton.errors\n\
               WARNING: the output folder exists\n\
               peak memory 12.5 GB, loss_info 3, infinite loader ready\n";
    assert_eq!(summary(log), [""; 0]);
}

#[test]
fn the_wording_of_a_pasted_line_counts_but_not_inside_a_log() {
    let codes = |log: &str| -> Vec<String> {
        let failures = portproof_triage::triage_pasted(log.as_bytes(), Some(Target::Mps), None).unwrap();
        failures.into_iter().map(|failure| failure.code).collect()
    };
    let line = "[pool] not enough RAM for the cache\n";
    assert_eq!(codes(line), ["memory_shortage"]);
    assert_eq!(codes(&format!("{line}{}", "step done\n".repeat(9))), [""; 0]);
    let healthy = "Using device: mps\nGPU available: True (mps), used: True\nCUDA: no\nloss 0.3, error 0.1\nSaved to file a.pt\n";
    assert_eq!(codes(healthy), [""; 0]);
}

#[test]
fn the_remedy_is_for_the_target_and_the_library() {
    let remedy = |log: &str, target| {
        portproof_triage::triage(log.as_bytes(), Some(target), None).unwrap().remove(0).remedy
    };
    let no_cuda = "AssertionError: Torch not compiled with CUDA enabled";
    assert!(remedy(no_cuda, Target::Rocm).contains("ROCm build"));
    assert!(remedy(no_cuda, Target::Mps).contains(".to(device)"));
    let no_flash = "ModuleNotFoundError: No module named 'flash_attn'";
    assert!(remedy(no_flash, Target::Mps).contains("scaled_dot_product_attention"));
    assert!(remedy(no_flash, Target::Rocm).contains("ROCm backend"));
}
