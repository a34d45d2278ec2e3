//! Configuration files, entry by entry.

use std::sync::LazyLock;

use portproof_model::Target;
use portproof_model::scan::Impact::Note;
use regex::Regex;
use ruff_text_size::TextRange;

use super::scripts::{CONTAINER, JOB};
use super::settings::{FEATURE, GPU_OPTION, setting};
use super::{dependencies, device, distributed, precision, switches, system, transfers};
use crate::files::{Source, indentation};
use crate::formula::Scalar;
use crate::hit::{Hit, Tie};
use crate::python::facts::Fact;
use crate::python::syntax::mentions;
use crate::tables;

const TRAINER_WORDS: &[&str] = &["trainer", "lightning", "fabric", "training_arg"];
const TRAINER_SIGNS: &[&str] =
    &["lightning", "check_val_every_n_epoch", "accumulate_grad_batches", "per_device_train_batch_size"];
/// A file with none of these, no trainer and no path has nothing to report.
#[rustfmt::skip]
const TELLING_WORDS: &[&str] = &[
    "cuda", "cupy", "gpu", "device", "dtype", "precision: amp", "precision: bf16", "precision: fp16", "nccl", "nvidia",
    "flash_att", "xformers", "8bit", "4bit", "slurm", "_target_", "liger", "fp8", "distributed_type", "tf32", "vllm",
    "unsloth", "quantization_bit",
];
/// A JSON file with more holds data, such as a tokenizer's words, and its keys may be anything.
const MOST_ENTRIES: usize = 10_000;

/// A text file holds settings only if it holds nothing else.
pub fn is_data(path: &str, source: &Source) -> bool {
    let is_prose = |line: &str| {
        !line.is_empty()
            && !line.starts_with(['#', ';', '-', '['])
            && line.split('=').next().is_some_and(|key| key.trim().contains(' '))
    };
    path.ends_with(".txt") && source.lines().any(|(_, line)| is_prose(line.trim()))
        || path.ends_with(".json") && memchr::memchr_iter(b':', source.text.as_bytes()).count() > MOST_ENTRIES
}

/// Follows a file's sections, to tell which entries a trainer gets.
#[derive(Default)]
struct Sections {
    /// The least indentation of a line inside the trainer's section, while that lasts.
    inside: Option<usize>,
    /// A header such as `[trainer]` holds until the next one.
    is_under_header: bool,
}

impl Sections {
    fn start_line(&mut self, line: &str) {
        let text = line.trim_start();
        if text.starts_with('[') && !text.contains([':', '=', '{']) {
            self.is_under_header = mentions(text, TRAINER_WORDS);
        } else if !text.is_empty() && !text.starts_with('#') {
            self.inside = self.inside.filter(|&least| indentation(line) >= least);
        }
    }

    fn is_for_trainer(&mut self, line: &str, entry: &str) -> bool {
        let (key, value) =
            entry.split('#').next().and_then(|it| it.split_once([':', '='])).unwrap_or_default();
        let (value, names_trainer) = (value.trim(), mentions(key, TRAINER_WORDS));
        if names_trainer && (value.is_empty() || value.starts_with(['{', '&', '!'])) {
            self.inside.get_or_insert(indentation(line) + 1);
        }
        names_trainer || self.is_under_header || self.inside.is_some()
    }
}

fn accelerator_in(line: &str) -> Option<&str> {
    let value = line
        .trim_start_matches([' ', '-', '"'])
        .strip_prefix("accelerator")?
        .trim_start_matches([' ', '"'])
        .strip_prefix([':', '='])?;
    value.split(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty())
}

/// The line, or each of its entries where JSON was written on one line.
fn entries(line: &str) -> impl Iterator<Item = &str> {
    let is_packed = line.starts_with(['{', '[']) || line.contains(": {") && !line.contains(['#', '$']);
    line.split(move |c| is_packed && "{},".contains(c))
}

/// YAML, JSON, TOML, INI and Gin.
pub fn read(path: &str, source: &Source, target: Target) -> Vec<Hit> {
    static PAIR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^[\s\-{]*["']?(?:override )?(?:\w+\.)*([A-Za-z_/][A-Za-z0-9_/]*)["']?\s*[:=]\s*(?:&\S+\s+|!!\w+\s+)?["']?(?:\$\{oc\.env:\w+,\s*["']?)?(\[[^\]]*\]|[A-Za-z0-9_:.\-]+(?:\$\{[^}]*\})?)["']?(?:\}["'])?\s*,?\s*\}?\s*(#.*)?$"#)
            .expect("a valid pattern")
    });
    let accelerators: Vec<&str> = source.lines().filter_map(|(_, line)| accelerator_in(line)).collect();
    // Such a file may hand the trainer its settings from anywhere.
    let is_all_for_trainer =
        !accelerators.is_empty() || mentions(path, &["trainer"]) || mentions(&source.text, TRAINER_SIGNS);
    let is_for_cpu = accelerators == ["cpu"];
    let check = |range: TextRange, line: &str, for_trainer: bool| {
        let written =
            line.split_once([':', '=']).map(|(_, value)| value).or(line.trim_start().strip_prefix("- "));
        let written = written.map(|value| value.trim_matches([' ', '[', '"', '\'', ',']));
        // Here even a disk's name alone is a path.
        if written.is_some_and(|it| it.starts_with('/') && system::is_cluster_path(&format!("{it}/")))
            && !line.trim_start().starts_with('#')
        {
            return Some(Hit::new(&system::PATH, range).impact(Note));
        }
        let (key, value) =
            PAIR.captures(line).map(|pair| (pair[1].to_ascii_lowercase(), pair[2].to_owned()))?;
        let is_list_of_devices = value.starts_with('[')
            && matches!(key.as_str(), "device" | "devices" | "device_ids" | "capabilities");
        let first = if is_list_of_devices { value.trim_start_matches(['[', ' ', '"', '\'']) } else { &value };
        let is_on = value.eq_ignore_ascii_case("true");
        let has = |keys: &[&str]| keys.iter().any(|it| source.text.contains(it));
        match (key.as_str(), first.split([':', '"', '\'', ',', ']']).next()?) {
            (_, "cuda") if key.contains("device") || matches!(key.as_str(), "cuda" | "gpu" | "dev") => {
                Some(device::in_settings(range, target))
            }
            // A camera or a microphone has a number too.
            ("device", number) if let Ok(index) = number.parse::<u8>() => {
                let is_harmless = index == 0 && target != Target::Cpu
                    || indentation(line) > 0 && mentions(&source.text, &["camera", "webcam", "audio:"]);
                let hit = Hit::new(&transfers::INDEX, range).note_if(is_harmless);
                Some(hit.remedy(format!("Write `{}` here, if the code takes a name.", target.as_str())))
            }
            ("tf32" | "allow_tf32", _) if is_on && (!for_trainer || key != "tf32") => {
                let is_hugging_faces = has(&["num_train_epochs", "output_dir", "base_model:"]);
                setting(&key, &value, is_hugging_faces, range, target)
                    .or(Some(Hit::new(&precision::TF32, range)))
            }
            // Elsewhere than in Axolotl, these may well mean torch's own attention.
            ("flash_attention" | "xformers_attention", _) if is_on && has(&["base_model:"]) => {
                Some(Hit::new(&FEATURE, range))
            }
            ("_target_", name) if let Some(package) = tables::package_of_module(name) => {
                dependencies::package_hit(&dependencies::IMPORT, package, range, target)
                    .map(|hit| hit.tie(Tie::Editable))
            }
            ("distributed_type", "MULTI_GPU" | "FSDP" | "DEEPSPEED") => Some(Hit::new(&JOB, range)),
            (_, "nccl") => {
                let before = source.text[..range.start().to_usize()]
                    .trim_end()
                    .rsplit(['\n', '\r'])
                    .next()
                    .unwrap_or_default();
                Some(Hit::new(&distributed::NCCL, range).note_if(
                    distributed::names_launcher_settings(before) && source.text.contains("num_gpu:"),
                ))
            }
            ("runtime" | "driver", "nvidia") => Some(Hit::new(&CONTAINER, range)),
            ("gpus", "all") | ("capabilities", "gpu") if has(&["services:"]) && !has(&["driver: nvidia"]) => {
                Some(Hit::new(&CONTAINER, range))
            }
            _ if mentions(&value, &["slurm"]) => Some(Hit::new(&system::SCHEDULER, range).impact(Note)),
            _ => setting(
                &key,
                &value,
                for_trainer,
                range,
                if for_trainer && is_for_cpu { Target::Cpu } else { target },
            ),
        }
    };
    let is_relevant = is_all_for_trainer
        || mentions(&source.text, TRAINER_WORDS)
        || [" /", "\"/", "'/", "=/"].iter().any(|start| source.text.contains(start))
        || mentions(&source.text, TELLING_WORDS);
    let (mut hits, mut sections) = (Vec::new(), Sections::default());
    for (range, line) in source.lines().filter(|_| is_relevant) {
        sections.start_line(line);
        for entry in entries(line) {
            let for_trainer = sections.is_for_trainer(line, entry)
                || is_all_for_trainer && (!accelerators.is_empty() || !entry.contains("num_nodes"));
            let hit = check(range, entry, for_trainer);
            if let Some(pair) =
                hit.as_ref().filter(|it| it.is(&GPU_OPTION)).and_then(|_| PAIR.captures(entry))
            {
                hits.extend(switches::hits(range, &pair[1], &Scalar::parse(&pair[2]), Fact::SoleSwitch));
            }
            hits.extend(hit);
        }
    }
    hits
}
