//! Shell scripts, job scripts, Makefiles and container recipes, line by line.

use std::borrow::Cow;

use portproof_model::Target;
use portproof_model::scan::FindingKind::{Build, Distributed};
use portproof_model::scan::Impact::{Blocks, Guarded, Note};
use ruff_text_size::TextRange;
use rustc_hash::FxHashMap;

use super::installs::{build_for_cuda, installed, installs};
use super::shell_flow::Flow;
use super::{Example, Impacts, Rule, dependencies, device, precision, programs, settings, system, variables};
use crate::files::{Source, file_name};
use crate::hit::{Hit, Tie};
use crate::python::syntax::{device_kind, mentions};
use crate::tables;

pub const RULES: &[&Rule] = &[&TOOL, &JOB, &CONTAINER];

pub const TOOL: Rule = Rule {
    code: "nvidia-tool",
    title: "NVIDIA's toolkit or tools",
    kind: Build,
    impacts: Impacts::everywhere(Blocks),
    reason: "nvcc, nvidia-smi and the CUDA libraries exist only beside NVIDIA's driver.",
    remedy: "Run this step only where the tool is found.",
    example: Example {
        file: "run.sh",
        before: "nvcc -c ops.cu",
        after: "if command -v nvcc; then\n  nvcc -c ops.cu\nfi",
    },
};

pub const JOB: Rule = Rule {
    code: "job-script",
    title: "Cluster job or multi-GPU launch",
    kind: Distributed,
    impacts: Impacts::everywhere(Note),
    reason: "It shows the hardware that the full task was written for.",
    remedy: "Keep it for the cluster, and start the Python command directly on this machine.",
    example: Example {
        file: "job.sh",
        before: "#SBATCH --gres=gpu:4\npython train.py",
        after: "python train.py",
    },
};

pub const CONTAINER: Rule = Rule {
    code: "nvidia-container",
    title: "Container for NVIDIA GPUs",
    kind: Build,
    impacts: Impacts::everywhere(Blocks),
    reason: "The image holds the CUDA build of everything, and containers on a Mac cannot reach its GPU.",
    remedy: "Install into a virtual environment, or start from AMD's or Intel's PyTorch image.",
    example: Example {
        file: "Dockerfile",
        before: "FROM nvidia/cuda:12.4.0-runtime-ubuntu22.04",
        after: "FROM python:3.12",
    },
};

/// Of the `&&` in a message's text.
const MOST_SKIPPED: usize = 20;
/// Their tags say so only if they are not for CUDA.
const CUDA_IMAGES: &[&str] = &["pytorch/pytorch", "vllm/vllm-openai", "lmsysorg/sglang"];

/// Generated scripts repeat a few lines thousands of times.
#[derive(Default)]
struct KnownLines<'a>(FxHashMap<&'a str, Vec<Hit>>);

impl<'a> KnownLines<'a> {
    fn hits(&mut self, line: &'a str, range: TextRange, target: Target) -> Vec<Hit> {
        let mut hits = self.0.entry(line).or_insert_with(|| command(line, range, target)).clone();
        hits.iter_mut().for_each(|hit| hit.range = range);
        hits
    }
}

pub fn script(source: &Source, target: Target, is_container: bool) -> Vec<Hit> {
    let mut hits: Vec<Hit> = Vec::new();
    let mut job_goes_on = false;
    let mut flow = Flow::new(&source.text, target, is_container);
    let (mut is_installing, mut skipped) = (false, Vec::new());
    let mut known = KnownLines::default();
    for (range, line) in source.lines() {
        // A shell goes on after a failed command, unless it is told not to. Make does not.
        let only_shows = matches!(line.trim_matches(' '), "nvidia-smi" | "nvcc --version" | "nvcc -V")
            && !mentions(&source.text, &["set -e", "sh -e"]);
        let line = line.trim();
        let step = flow.step(line);
        is_installing &= !line.starts_with("&&");
        let found =
            if is_installing { installs(line, range, target) } else { known.hits(line, range, target) };
        let is_whole = found.is_empty() || step.part.len() == line.len();
        let in_part = (!is_whole).then(|| command(step.part, range, target));
        let is_guarded =
            |hit: &Hit| in_part.as_ref().is_some_and(|all| !all.iter().any(|it| it.is(hit.rule)));
        skipped.extend(step.skipped_by.map(|branch| (branch, hits.len()..hits.len() + found.len())));
        if let Some(job) = hits.last_mut().filter(|_| job_goes_on) {
            job.range = job.range.cover(range);
        }
        let starts_job = found.last().is_some_and(|hit| hit.is(&JOB) || hit.is(&system::SCHEDULER));
        job_goes_on = line.ends_with('\\') && (starts_job || job_goes_on && found.is_empty());
        hits.extend(
            found
                .into_iter()
                .map(|hit| if is_guarded(&hit) { hit.impact(Guarded) } else { hit.note_if(only_shows) }),
        );
        is_installing =
            line.ends_with('\\') && (is_installing && !line.contains("&&") || installed(line).is_some());
    }
    for (_, behind) in skipped.into_iter().filter(|(branch, _)| flow.is_guard(*branch)) {
        hits[behind].iter_mut().for_each(|hit| *hit = hit.clone().impact(Guarded));
    }
    hits
}

/// A `!` or `%` line, whose failure does not stop the notebook unless it builds or loads something.
pub fn notebook_command(line: &str, range: TextRange, target: Target) -> Vec<Hit> {
    let first = line.split_whitespace().next().unwrap_or_default();
    if matches!(first, "%%cuda" | "%%cu") {
        return vec![Hit::new(&TOOL, range).tie(Tie::Required)];
    }
    if let Some(package) = line.strip_prefix("%load_ext ").and_then(|it| tables::package_of_module(it.trim()))
    {
        return dependencies::package_hit(&dependencies::IMPORT, package, range, target)
            .into_iter()
            .collect();
    }
    let only_shows = first == "!nvidia-smi" || matches!(line, "!nvcc --version" | "!nvcc -V");
    command(line, range, target).into_iter().map(|hit| hit.note_if(only_shows)).collect()
}

/// The shared libraries that nvcc builds, by their names without the ending.
pub fn libraries(source: &Source) -> Vec<String> {
    let built = |line: &str| {
        let path = line.split_once(" -o ")?.1.split_whitespace().next()?.strip_suffix(".so")?;
        (!line.starts_with('#') && mentions(line, &["nvcc"])).then(|| file_name(path).to_owned())
    };
    source.lines().filter_map(|(_, line)| built(line.trim())).collect()
}

pub fn command(line: &str, range: TextRange, target: Target) -> Vec<Hit> {
    let line = line.trim().trim_start_matches(['!', '%', '@']);
    if ["#SBATCH", "#PBS", "#BSUB", "#$ -"].iter().any(|directive| line.starts_with(directive)) {
        return vec![Hit::new(&JOB, range)];
    }
    let line = &*without_usage(line.split(" #").next().unwrap_or(line));
    if line.starts_with('#') {
        return Vec::new();
    }
    if is_message(line) {
        // The next command starts at the first `&&` outside quotes.
        let is_outside =
            |at: usize| ['"', '\''].iter().all(|it| line[..at].matches(*it).count().is_multiple_of(2));
        let next = line.match_indices("&&").take(MOST_SKIPPED).find(|(at, _)| is_outside(*at));
        let rest = next.into_iter().flat_map(|(at, _)| line[at + 2..].split("&&"));
        return rest.flat_map(|part| command(part, range, target)).collect();
    }
    if line.contains(" install ") && commands_in(line).nth(1).is_some() {
        return commands_in(line).flat_map(|part| command(part, range, target)).collect();
    }
    if let Some(packages) = installed(line) {
        let packages = installs(packages, range, target);
        return if packages.is_empty() { Vec::from_iter(build_for_cuda(line, range)) } else { packages };
    }
    let words: Vec<&str> = line
        .split([' ', '\t', '=', '(', ')', '`', ';', '|', '"', '\''])
        .filter(|word| !word.is_empty())
        .collect();
    let names: Vec<&str> = words.iter().map(|word| file_name(word)).collect();
    let (words, lower) = (|| words.iter().copied(), line.to_ascii_lowercase());
    let runs = |wanted: &[&str]| names.iter().any(|name| wanted.contains(name));
    let starts = |start: &str| line.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start));
    let is_image = (starts("from ") || starts("from:") || starts("arg base"))
        && (mentions(&lower, &["nvidia/", "nvcr.io", "cuda", "-gpu"])
            || mentions(&lower, CUDA_IMAGES) && !mentions(&lower, &["rocm", "cpu", "xpu"]));
    if is_image || runs(&["nvidia-docker"]) || line.contains("docker") && line.contains("--gpus") {
        return vec![Hit::new(&CONTAINER, range)];
    }
    let found = |applies: bool, rule| applies.then(|| Hit::new(rule, range));
    let noted = |applies: bool, rule| found(applies, rule).map(|hit| hit.impact(Note));
    let mut options =
        words().zip(words().skip(1)).filter_map(|(key, value)| Some((key.strip_prefix("--")?, value)));
    let is_path = words().any(system::is_cluster_path)
        && line.starts_with(|c: char| !c.is_uppercase() || line.contains('='));
    // A job comes last, because it takes in the lines that continue it.
    let hits = [
        options.find_map(|(key, value)| settings::feature(key, value, range, target)).or_else(|| {
            let pairs = words().zip(words().skip(1));
            let found = pairs.filter_map(|(key, value)| settings::for_trainer(key, value, range, target));
            found.filter_map(|hit| hit.on(target)).min_by_key(|hit| hit.impact)
        }),
        found(
            runs(&["nvcc", "nvidia-smi", "nsys", "nvprof", "NVCC"])
                || mentions(&lower, &["-lcuda", "-lcublas", "-lcudnn"]),
            &TOOL,
        )
        .or(noted(mentions(&lower, &["cuda_home", "cuda_arch", "/usr/local/cuda", "force_cuda"]), &TOOL)),
        (line.contains("device") && words().any(|word| device_kind(word) == Some("cuda")))
            .then(|| device::in_settings(range, target)),
        found(line.contains("CUDA_VISIBLE_DEVICES") || line.contains("NCCL_"), &variables::VARIABLE).or(
            found(
                words().any(|word| word.starts_with("--") && settings::is_gpu_option(word)),
                &settings::GPU_OPTION,
            ),
        ),
        found(
            words().any(|word| matches!(word, "--fp16" | "--bf16" | "--amp" | "--mixed_precision"))
                || mentions(&lower, &["--precision=16", "--precision 16"]),
            &precision::MIXED,
        ),
        words().zip(words().skip(1)).find_map(|(key, value)| system::renderer(key, value, range)),
        gpu_program(&names, range, target),
        programs::by_path(line, range),
        runs(&["make", "cmake"]).then(|| build_for_cuda(line, range)).flatten(),
        noted(is_path, &system::PATH),
        found(
            runs(&["sbatch", "srun", "salloc", "scontrol", "qsub", "bsub"]) || starts("module load"),
            &system::SCHEDULER,
        )
        .or(found(
            runs(&["torchrun", "torch.distributed.launch", "torch.distributed.run", "mpirun", "deepspeed"])
                || line.contains("--gres=gpu"),
            &JOB,
        )),
    ];
    hits.into_iter().flatten().collect()
}

pub fn is_message(line: &str) -> bool {
    let program = line.trim_start_matches(['{', ' ']).split_once(' ').map_or("", |it| it.0);
    matches!(program, "echo" | "printf" | "log" | "info" | "warn" | "error" | "die")
        || program.starts_with("log_") && !program.contains('=')
}

/// A `;` inside quotes starts a requirement's marker.
fn commands_in(line: &str) -> impl Iterator<Item = &str> {
    line.split("&&").flat_map(|part| part.split(move |c| c == ';' && !part.contains(['"', '\''])))
}

/// A part of another program that exists only for NVIDIA's GPUs.
fn gpu_program(programs: &[&str], range: TextRange, target: Target) -> Option<Hit> {
    let has = |wanted: &str| programs.contains(&wanted);
    let is_codec = |word: &&str| word.ends_with("_nvenc") || word.ends_with("_cuvid");
    let (reason, remedy) = if has("patch_match_stereo") {
        let remedy = match target {
            Target::Rocm => "Build a recent COLMAP with HIP, or do this step on an NVIDIA machine.",
            _ => "Do this step on an NVIDIA machine, and copy its results.",
        };
        ("COLMAP's dense stereo has no code for the CPU.", remedy)
    } else if has("ffmpeg")
        && (programs.iter().any(is_codec) || programs.windows(2).any(|it| it == ["-hwaccel", "cuda"]))
    {
        ("This codec runs on NVIDIA's video hardware.", "Use one in software, such as `libx264`.")
    } else {
        return None;
    };
    Some(Hit::new(&TOOL, range).reason(reason).remedy(remedy))
}

/// In `${1:?…}` stands the message for a missing argument.
fn without_usage(line: &str) -> Cow<'_, str> {
    let parts = line.split_once(":?").and_then(|(before, rest)| Some((before, rest.split_once('}')?.1)));
    parts.map_or(line.into(), |(before, after)| format!("{before}}}{after}").into())
}
