//! What a script takes from outside Python: programs, shared libraries and environment variables.

use portproof_model::Target::{Cpu, Mps, Rocm};
use portproof_model::scan::Route::{CudaRequired, Portable, PortableWithChanges};

use crate::{alarms, check, scan, scan_for};

const FOR_LINUX: &str = "\x7fELF";
const FOR_CUDA: &str = "\x7fELF libcudart.so.12";
const START: &str = "import ctypes, os, subprocess, sys, cffi, numpy, torch\n";

#[test]
fn the_whole_of_a_command_is_read() {
    check(&format!(
        "{START}subprocess.run(['ffmpeg', '-i', name, '-c:v', 'h264_nvenc', out]) # -> nvidia-tool
os.system(f'ffmpeg -i {{name}} -c:v hevc_nvenc out.mp4') # -> nvidia-tool
subprocess.run(['ffmpeg', '-i', name, '-c:v', 'libx264', out])
subprocess.check_call([sys.executable, '-m', 'pip', 'install', 'flash-attn']) # -> nvidia-dependency
subprocess.check_output([home + '/bin/nvcc', '-V']) # -> nvidia-tool
subprocess.run(['which', 'nvcc'])
subprocess.run(['docker', 'run', '--gpus', 'all', image]) # -> nvidia-container"
    ));
}

#[test]
fn a_program_that_the_project_ships_must_suit_the_target() {
    let scripts = [
        ("train.py", format!("{START}subprocess.run(['./bin/fuse', name], check=True)")),
        ("train.py", format!("{START}os.system(os.path.join(root, 'bin/fuse') + ' ' + name)")),
        ("run.sh", "cd work\nTHREADS=2 ../bin/fuse scan1".to_owned()),
    ];
    for (path, script) in &scripts {
        let with = |target, program| {
            scan_for(target, &[(path, script), ("bin/fuse", program), ("tool.py", "import torch\nfit()")])
        };
        assert_eq!(alarms(&with(Mps, FOR_LINUX)), [format!("{path}:2 linux-binary")]);
        assert_eq!(with(Rocm, FOR_LINUX).route, Portable);
        assert_eq!(with(Mps, "#!/bin/sh\necho").route, Portable);
        assert!(alarms(&with(Rocm, FOR_CUDA)).contains(&format!("{path}:2 cuda-binary")));
        assert_eq!(with(Cpu, FOR_CUDA).route == CudaRequired, *path == "train.py");
    }
    let unused = scan(&[("train.py", &format!("{START}os.system('./other')")), ("bin/fuse", FOR_LINUX)]);
    assert_eq!(unused.route, Portable);
}

#[test]
fn a_prebuilt_library_requires_cuda_however_it_is_loaded() {
    for (load, file) in [
        ("cffi.FFI().dlopen('./libops.so')", "libops.so"),
        ("numpy.ctypeslib.load_library('libops', '.')", "libops.so"),
        ("path = os.path.join(os.path.dirname(__file__), 'libops.so')\nctypes.CDLL(path)", "libops.so"),
        ("ctypes.CDLL(folder + 'libops.so')", "libops.so"),
        ("ctypes.PyDLL('./libops.so.1')", "libops.so.1"),
        ("torch.ops.load_library('libops.so')", "libops.so"),
    ] {
        let route = |target, code: &str, library| {
            scan_for(target, &[("train.py", &format!("{START}{code}\nfit()")), (file, library)]).route
        };
        assert_eq!([route(Mps, load, FOR_CUDA), route(Rocm, load, FOR_CUDA)], [CudaRequired; 2], "{load}");
        assert_eq!(route(Rocm, load, FOR_LINUX), Portable, "{load}");
        let guarded = format!("if torch.version.cuda:\n    {}", load.replace('\n', "\n    "));
        assert_ne!(route(Mps, &guarded, FOR_CUDA), CudaRequired, "{load}");
    }
}

#[test]
fn a_mac_has_none_of_linux_s_own_libraries() {
    check(&format!(
        "{START}ctypes.CDLL('libc.so.6').malloc_trim(0) # -> linux-only
ctypes.CDLL('libc.dylib' if sys.platform == 'darwin' else 'libc.so.6')
ctypes.CDLL(ctypes.util.find_library('c'))"
    ));
    check(&format!("{START}try:\n    ctypes.CDLL('libc.so.6').malloc_trim(0)\nexcept OSError:\n    pass"));
}

#[test]
fn a_variable_that_is_read_without_a_default_must_be_set_somewhere() {
    let route = |code: &str, other| {
        let code = format!("{START}{}", code.replace("NAME", "'CUDA_VISIBLE_DEVICES'"));
        scan(&[("train.py", &code), other]).route
    };
    let nothing = ("run.sh", "echo $CUDA_VISIBLE_DEVICES");
    for code in ["gpus = os.environ[NAME]", "gpus = os.getenv(NAME).split(',')"] {
        assert_eq!(route(code, nothing), PortableWithChanges, "{code}");
        assert_eq!(route(code, ("run.sh", "export CUDA_VISIBLE_DEVICES=0")), Portable);
        assert_eq!(route(code, ("main.py", "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '0'")), Portable);
        assert_eq!(route(code, ("run.sh", "export CUDA_HOME=/opt")), PortableWithChanges);
    }
    for code in [
        "gpus = os.getenv(NAME, '0').split(',')",
        "print(os.environ.get(NAME))",
        "if os.environ.get(NAME) is None:\n    exit()\ngpus = os.environ[NAME]",
        "if NAME in os.environ:\n    gpus = os.environ[NAME]",
        "try:\n    gpus = os.environ[NAME]\nexcept KeyError:\n    gpus = '0'",
    ] {
        assert_eq!(route(code, nothing), Portable, "{code}");
    }
}
