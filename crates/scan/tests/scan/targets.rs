//! What holds only for ROCm, for XPU or for the CPU.

use portproof_model::Target::{Cpu, Mps, Rocm, Xpu};
use portproof_model::scan::Route::{CudaRequired, PortableWithChanges};

use crate::routes::{TRAIN, route_of_training};
use crate::{alarms, check, check_for, scan_for};

const PLAIN: &str = "#include <cuda_runtime.h>\n// No asm volatile(\"ex2.approx.f32\") or OptiX here.\n__global__ void k() {}";
const PTX: &str =
    "__device__ float f(float x) {\n  asm volatile(\n    \"ex2.approx.f32 %0, %1;\" : \"=f\"(x));\n}";
const LOAD: &str = "from torch.utils.cpp_extension import load\nops = load('ops', sources=['k.cu'])";
const BUILD: &str = "from torch.utils.cpp_extension import CUDAExtension\nsetup(ext_modules=[CUDAExtension('NAME', ['k.cu'])])";

#[test]
fn plain_cuda_source_asks_for_one_thing_on_rocm() {
    let scan =
        scan_for(Rocm, &[("train.py", &format!("{LOAD}\nops.run(x)")), ("k.cu", PLAIN), ("bind.cpp", PLAIN)]);
    assert_eq!(
        (scan.route, alarms(&scan)),
        (PortableWithChanges, vec!["train.py:2 run-time-build".to_owned()])
    );
    assert!(scan.findings[scan.deciding[0] as usize].remedy.contains("ROCm"));
}

#[test]
fn ptx_requires_cuda_however_it_is_built() {
    let inline = format!(
        "from torch.utils.cpp_extension import load_inline\nsource = \"\"\"{PTX}\"\"\"\nload_inline('ops', '', cuda_sources=source).run()"
    );
    let (loads, setup) = (format!("{LOAD}\nops.run(x)"), BUILD.replace("NAME", "ops"));
    for files in [
        &[("train.py", loads.as_str()), ("k.cu", PTX)][..],
        &[
            ("net/train.py", &loads),
            ("net/other.cu", PLAIN),
            ("src/k.cu", "#include \"fast.h\""),
            ("include/fast.h", PTX),
        ],
        &[("train.py", &loads), ("k.cu", "#define EXP asm volatile( \\\n  \"ex2.approx.f32 %0, %1;\")")],
        &[("train.py", &loads), ("k.cu", "asm volatile(  // fast\n  R\"(ex2.approx.f32 %0, %1;)\");")],
        &[("train.py", &loads), ("k.cu", "# include <mma.h>")],
        &[
            ("train.py", &loads.replace("'k.cu'", "'k.cu', 'b.cpp'")),
            ("k.cu", PLAIN),
            ("b.cpp", "#include <optix.h>\n#include <cuda.h>"),
        ],
        &[("train.py", &loads), ("k.cu", "#include \"ptx/u.cuh\""), ("u.cuh", PLAIN), ("ptx/u.cuh", PTX)],
        &[("train.py", &loads), ("k.cu", "#include \"body.inl\""), ("fast.cuh", PTX)],
        &[("train.py", &inline.replace(PTX, "\n#include \"fast.cuh\"\n")), ("fast.cuh", PTX)],
        &[("train.py", &loads), ("k.cu", "#include <cutlass/gemm.h>")],
        &[("train.py", "import torch, ops\nops.run(x)"), ("setup.py", &setup), ("k.cu", PTX)],
        &[("train.py", &inline)],
    ] {
        assert_eq!(scan_for(Rocm, files).route, CudaRequired, "{files:?}");
    }
}

#[test]
fn ptx_holds_back_only_its_own_extension() {
    let setups = ["first", "second"].map(|name| BUILD.replace("NAME", name));
    for (import, route) in [
        ("import first", PortableWithChanges),
        ("import second", CudaRequired),
        ("from a.build import ops\nops.run(x)", PortableWithChanges),
        ("from b.build import ops\nops.run(x)", CudaRequired),
    ] {
        let files = [
            ("train.py", &*format!("import torch\n{import}\nrun()")),
            ("a/setup.py", &setups[0]),
            ("a/build.py", LOAD),
            ("a/k.cu", PLAIN),
            ("b/setup.py", &setups[1]),
            ("b/build.py", LOAD),
            ("b/k.cu", PTX),
        ];
        assert_eq!(scan_for(Rocm, &files).route, route, "{import}");
    }
}

#[test]
fn ptx_in_a_file_that_is_not_built_holds_nothing_back() {
    let inline =
        "from torch.utils.cpp_extension import load_inline\nload_inline('ops', '', cuda_sources=source)";
    for train in [LOAD, inline] {
        let files =
            [("train.py", &*format!("{train}\nrun()")), ("k.cu", PLAIN), ("fast.cu", PTX), ("fast.h", PTX)];
        assert_eq!(scan_for(Rocm, &files).route, PortableWithChanges);
    }
}

#[test]
fn small_obstacles_to_translation_are_named() {
    let kernel = "#include <device_launch_parameters.h> // # -> not-translated\n\
                  v += __shfl_down_sync(0xffffffff, v, 1); // # -> not-translated\n\
                  asm volatile(\"pause\" ::: \"memory\");";
    check_for(Rocm, "k.cu", kernel);
    check_for(Rocm, "k.cu", &format!("#ifndef USE_ROCM\n{}\n#endif", kernel.replace("# -> ", "")));
    let build =
        "import torch.utils.cpp_extension\nflags = ['-O3',\n  '--use_fast_math',  # -> not-translated\n]";
    check_for(Rocm, "build.py", build);
    check_for(Mps, "build.py", &build.replace("# -> ", "# "));
}

#[test]
fn tests_for_nvidia_answer_otherwise_on_rocm() {
    let code = "import os, torch
os.environ['CUDA_VISIBLE_DEVICES'] = '2,3'  # -> nvidia-test
os.environ['CUDA_VISIBLE_DEVICES'] = '0,1'
device = 'cuda' if torch.version.cuda is not None else 'cpu'  # -> nvidia-test
wide = torch.version.cuda and torch.cuda.is_bf16_supported()  # -> nvidia-test
print(torch.version.cuda or 'none')
assert not (a.is_cuda or b.is_cuda)
torch.nn.attention.sdpa_kernel(SDPBackend.CUDNN_ATTENTION)  # -> nvidia-test
";
    check_for(Rocm, "train.py", code);
    check_for(Rocm, "train.py", "import torch\non_gpu = torch.version.cuda or torch.version.hip");
}

#[test]
fn lightning_finds_no_intel_gpu() {
    let code = "import lightning as L\nL.Trainer(accelerator='auto')  # -> cpu-fallback\nL.Trainer(accelerator='cpu')";
    check_for(Xpu, "train.py", code);
    check(&code.replace("# -> ", "# "));
    check_for(Xpu, "train.py", "import transformers\ntransformers.Trainer(model)");
}

#[test]
fn ddp_takes_no_gloo_on_xpu_and_no_synchronised_norm_on_the_cpu() {
    let start = "import torch\ntorch.distributed.init_process_group('gloo')  #GLOO\n\
                 net = torch.nn.SyncBatchNorm.convert_sync_batchnorm(net)  #NORM\n";
    let wrapped = format!("{start}net = torch.nn.parallel.DistributedDataParallel(net)");
    check_for(Xpu, "train.py", &wrapped.replace("#GLOO", "# -> process-group"));
    check_for(Cpu, "train.py", &wrapped.replace("#NORM", "# -> data-parallel"));
    check_for(Xpu, "train.py", start);
    check_for(Cpu, "train.py", start);
}

#[test]
fn some_calls_fail_only_without_any_gpu() {
    let code = "import torch
torch.empty(2, pin_memory=True)  # -> pinned-transfer
torch.nn.parallel.data_parallel(net, x)  # -> data-parallel
torch.backends.cuda.sdp_kernel(enable_flash=False, enable_math=False)  # -> cuda-api
torch.backends.cuda.sdp_kernel(enable_math=False)
torch.utils.data.DataLoader(rows, pin_memory=True)
";
    check_for(Cpu, "train.py", code);
    check_for(Xpu, "train.py", &code.replace("# -> ", "# "));
}

#[test]
fn autocast_has_no_fix_for_the_cpu() {
    let code = "import torch, portproof_device
torch.cuda.amp.autocast()  # -> cuda-amp
torch.autocast('cuda')  # -> cuda-amp
portproof_device.autocast()  # -> cuda-amp
portproof_device.autocast(enabled=False)
";
    check_for(Cpu, "train.py", code);
    let fixes = scan_for(Cpu, &[("train.py", code)]).findings.into_iter().filter_map(|it| it.fix);
    assert_eq!(fixes.collect::<Vec<_>>(), [portproof_model::scan::FixSafety::Manual; 3]);
}

#[test]
fn no_finding_for_another_target_speaks_of_a_mac() {
    let code = "import torch\ntorch.distributed.all_reduce(x)\ntorch.nn.DataParallel(net)\n\
                torch.nn.parallel.DistributedDataParallel(net, device_ids=[0])";
    for target in [Rocm, Xpu, Cpu] {
        let findings =
            scan_for(target, &[("train.py", code), ("Dockerfile", "FROM nvidia/cuda:12.4.0")]).findings;
        assert!(findings.len() >= 3);
        assert!(
            findings.iter().all(|it| !it.reason.contains("MPS") && !it.reason.contains("Mac")),
            "{findings:?}"
        );
    }
}

#[test]
fn a_reason_is_true_of_the_line_at_hand() {
    for (file, text, expected) in [
        ("a.py", "import MinkowskiEngine", "its build without CUDA is not known to work here"),
        ("a.py", "import tinycudann", "built from CUDA source"),
        ("a.py", "drive.mount('/content/drive')", "Only Colab can mount"),
        ("a.py", "open('/content/drive/x')", "an absolute path"),
        ("environment.yml", "dependencies:\n  - pytorch-cuda=12.1", "pytorch-cuda does not"),
    ] {
        let reason = &crate::scan(&[(file, text)]).findings[0].reason;
        assert!(reason.contains(expected), "{reason}");
    }
}

#[test]
fn the_parts_of_taichi_that_only_cuda_has() {
    let files: crate::Files = &[(
        "train.py",
        "import torch\nimport taichi as ti\n@ti.kernel\ndef add():\n    ti.simt.PART(x)\nadd()",
    )];
    for (part, needs_cuda) in
        [("warp.shfl_up_i32", true), ("block.sync_all_nonzero", true), ("block.sync", false)]
    {
        assert_eq!(crate::needs_cuda_with(&[("PART", part)], files), needs_cuda, "{part}");
    }
}

#[test]
fn a_mac_cannot_load_a_library_that_was_compiled_for_linux() {
    const LINUX: &str = "\x7fELF\0libm.so.6\0";
    let alarms_with = |target, binary, ops| alarms(&scan_for(target, &[TRAIN, binary, ("net/ops.py", ops)]));
    let module = ("net/overlap.cpython-38-x86_64-linux-gnu.so", LINUX);
    for (binary, ops) in [
        (module, "from .overlap import area\ndef scan(x):\n    return area(x)"),
        (module, "from net import overlap"),
        (("overlap.so", LINUX), "import overlap"),
        (("metric.so", LINUX), "import ctypes; library = ctypes.CDLL('./metric.so')"),
    ] {
        assert_eq!(alarms_with(Mps, binary, ops), ["net/ops.py:1 linux-binary"], "{ops}");
        assert_eq!(route_of_training(&[TRAIN, binary, ("net/ops.py", ops)]), PortableWithChanges, "{ops}");
        assert!(alarms_with(Cpu, binary, ops).is_empty(), "{ops}");
    }
    for (binary, ops) in [
        (module, "import numpy"),
        (module, "from shapely import overlap"),
        (
            module,
            "try:\n    from .overlap import area\nexcept ImportError:\n    def area(x):\n        return x",
        ),
        (("other/overlap.so", LINUX), "from .overlap import area"),
        (("net/overlap.so", "not compiled for Linux"), "from .overlap import area"),
    ] {
        assert!(alarms_with(Mps, binary, ops).is_empty(), "{ops}");
    }
}
