//! Shell scripts and Makefiles: which arms the target takes, and what their commands ask for.

use portproof_model::Target::{self, Cpu, Mps, Rocm};

use crate::{alarms, check_for, scan, scan_for};

const INSTALL: &str = "pip install xformers flash-attn-4";

fn is_run(target: Target, path: &str, script: &str) -> bool {
    let script = script.replace("WORK", INSTALL);
    let results = [script.clone(), script.replace('\n', "\r\n")].map(|script| {
        let found = scan_for(target, &[(path, &script), ("train.py", "")]).findings;
        let mut installs = found.iter().filter(|it| it.code == "nvidia-dependency").peekable();
        assert!(installs.peek().is_some(), "{script}");
        installs.any(|it| it.impact.asks_for_action())
    });
    assert_eq!(results[0], results[1], "{script}");
    results[0]
}

#[test]
fn a_test_guards_only_the_arms_that_the_target_skips() {
    for script in [
        "if command -v nvcc; then\n  WORK\nfi",
        "if [ -n \"$(which nvcc)\" ] && [ -f a ]; then\n  if true; then\n    echo\n  fi\n  WORK\nfi",
        "if ! command -v nvcc; then\n  echo\nelse\n  WORK\nfi",
        "if [ -d /usr/local/cuda ]\nthen\n  WORK\nfi",
        "if [ \"$(uname)\" = Darwin ]; then\n  echo\nelif [ -f a ]; then\n  WORK\nfi",
        "if [[ \"$OSTYPE\" == linux* ]]; then WORK; fi",
        "[ \"$(uname -s)\" != Darwin ] && WORK",
        "case \"$(uname)\" in\n  Darwin*)\n    echo ;;\n  *)\n    WORK ;;\nesac",
        "WORK || echo 'going on without it'",
        "WORK || HAS_GPU=false",
        "if [ \"x$(which nvcc)\" != \"x\" ]; then\n  WORK\nfi",
        "if [ $(which nvcc | wc -l) -eq 1 ]; then\n  WORK\nfi",
        "if [ $OS = Linux ]; then\n  python - <<END\nif a: pass\nelse:\n  pass\nEND\n  WORK\nfi",
        "if which nvcc; then\n  WORK\nelse\n  make || exit 1\nfi",
    ] {
        assert!(!is_run(Mps, "run.sh", script), "{script}");
    }
    for script in [
        "if ! command -v nvcc; then\n  WORK\nfi",
        "if [ -z \"$(which nvcc)\" ]; then\n  WORK\nfi",
        "if command -v nvcc; then\n  echo\nelif [ -f a ]; then\n  WORK\nfi",
        "if command -v nvcc || [ -f a ]; then\n  WORK\nfi",
        "if command -v nvcc; then echo; fi  # show it\nWORK",
        "if command -v nvcc; then\n  echo; fi\nWORK",
        "if command -v nvcc; then echo; else WORK; fi",
        "if [ \"$(uname)\" = Darwin ]; then\n  WORK\nfi",
        "case \"$(uname)\" in\n  Linux) echo ;;\n  Darwin)\n    WORK ;;\nesac",
        "case $1 in\n  linux) echo ;;\nesac\nWORK",
        "python - <<END\nif sys.platform == 'linux':\n  pass\nEND\nWORK",
        "WORK || exit 1",
        "WORK || { echo failed; exit 2; }",
        "python - <<END\nif sys.platform == 'linux': pass\nEND\nWORK",
        "(if which nvcc; then\n  echo\nfi)\nWORK",
        "if which nvcc; then\n  WORK",
        "if which nvcc; then\n  WORK\nelse\n  echo 'CUDA is needed'\n  exit 1\nfi",
        "if which nvcc; then WORK; else exit 1; fi",
        "case $(uname) in\n  Linux)\n    WORK ;;\n  *) exit 1 ;;\nesac",
        "if [[ $OSTYPE =~ ^(linux|darwin) ]]; then\n  WORK\nfi",
        "if [ $OS = Linux ] \\\n  || [ $OS = Darwin ]; then\n  WORK\nfi",
        "if grep -q x86_64-linux-gnu ~/.bashrc; then\n  WORK\nfi",
        "pip install wheel || WORK",
    ] {
        assert!(is_run(Mps, "run.sh", script), "{script}");
    }
}

#[test]
fn only_mps_is_sure_to_be_on_a_mac_and_no_container_is() {
    let for_linux = "if [ \"$(uname)\" = Linux ]; then\n  WORK\nfi";
    assert!(is_run(Rocm, "run.sh", for_linux) && is_run(Cpu, "run.sh", for_linux));
    assert!(is_run(Mps, "image.def", for_linux));
    let for_macs = for_linux.replace("Linux", "Darwin");
    assert!(!is_run(Rocm, "run.sh", &for_macs) && is_run(Cpu, "run.sh", &for_macs));
}

#[test]
fn a_makefile_s_switch_guards_while_it_is_off() {
    for (test, runs) in [
        ("ifeq ($(USE_CUDA),1)", false),
        ("GPU ?= 0\nifeq ($(GPU), 1)", false),
        ("GPU=1\nifeq ($(GPU), 1)", true),
        ("include local.mk\nifeq ($(GPU), 1)", true),
        ("GPU\t:= 1\nifeq ($(GPU), 1)", true),
        ("DEVICE ?= cuda\nifeq ($(DEVICE),cuda)", true),
        ("ifndef WITH_CUDA\n$(error CUDA is needed)\nelse", true),
        ("ifdef WITH_CUDA", false),
        ("WITH_CUDA = 0\nifdef WITH_CUDA", true),
        ("ifndef WITH_CUDA", true),
        ("ifneq ($(USE_CUDA),0)", true),
        ("ifneq (,$(shell which nvcc))", false),
        ("ifeq (,$(shell which nvcc))", true),
        ("ifeq ($(UNAME),Darwin)\nelse", false),
        ("ifeq ($(UNAME),Linux)\nelse ifeq ($(UNAME),Darwin)", true),
    ] {
        assert_eq!(is_run(Mps, "Makefile", &format!("{test}\nall:\n\tWORK\nendif")), runs, "{test}");
    }
}

#[test]
fn each_command_of_a_line_counts() {
    check_for(
        Mps,
        "run.sh",
        "pip install triton && pip install tqdm # -> nvidia-dependency
pip install tqdm && python train.py --device cuda # -> cuda-device
pip install \\
  tqdm && pip install triton # -> nvidia-dependency
command -v nvcc || exit 1 # -> nvidia-tool
nvcc -c a.cu; python setup.py install # -> nvidia-tool
log_warn 'nvidia-smi is missing'
echo 'then && nvcc' && pip install triton # -> nvidia-dependency
echo 'then && nvcc'
make GPU=1 # -> nvidia-tool
cmake -DUSE_CUDA=OFF ..
uv add triton # -> nvidia-dependency
CMAKE_ARGS=-DGGML_CUDA=on pip install llama-cpp-python # -> nvidia-tool
python setup.py install --cuda_ext # -> nvidia-tool
python train.py fit --trainer.accelerator gpu --trainer.devices 4 # -> trainer-device
python train.py trainer.strategy=ddp # -> trainer-device
python train.py trainer.accelerator=gpu trainer.devices=1
python train.py trainer.devices=$COUNT",
    );
}

#[test]
fn an_extra_counts_once_a_script_installs_it() {
    let manifests = [
        ("pyproject.toml", "[project.optional-dependencies]\nfast = ['triton']\ndocs = ['apex']"),
        ("setup.cfg", "[options.extras_require]\nfast = triton\ndocs = apex"),
        (
            "setup.py",
            "from setuptools import setup\nsetup(extras_require={'fast': ['triton'],\n'docs': ['apex']})",
        ),
    ];
    for (path, text) in manifests {
        let found = |script| alarms(&scan(&[(path, text), ("install.sh", script), ("train.py", "")]));
        for script in ["pip install -e \".[test,fast]\"", "uv sync --extra fast"] {
            assert_eq!(found(script), [format!("{path}:2 nvidia-dependency")]);
        }
        for script in [
            "pip install -e .",
            "# pip install .[fast]",
            "echo run pip install .[fast]",
            "if [ $1 ]; then\n  pip install .[fast]\nfi",
            "which nvcc && pip install .[fast]",
        ] {
            assert_eq!(found(script), [""; 0], "{script}");
        }
    }
}
