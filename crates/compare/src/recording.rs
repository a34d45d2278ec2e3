//! Reads what the recorder wrote. docs/recording-format.md defines the format.

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use portproof_model::comparison::Phase;
use portproof_model::facts::Place;
use portproof_model::problem::At;
use portproof_model::{Number, Problem, Result};
use portproof_tensors::{Dtype, Tensor, TensorFile};
use serde::Deserialize;

const FORMAT: u32 = 1;
const INDEX: &str = "tensors.jsonl";
/// How the operations that belong to no module are named.
pub const SCRIPT: &str = "(script)";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Input,
    Operation,
    Argument,
    Output,
    Loss,
    Branch,
    Weight,
    State,
    Expected,
    Gradient,
    Share,
    Probe,
    Applied,
    Header,
    Module,
    Note,
    Objective,
    Step,
    End,
    WrongCall,
    Kept,
    /// Written by a later release.
    #[default]
    #[serde(other)]
    Other,
}

impl Kind {
    /// These mean the same in any port of a program, whatever happens between them.
    pub fn is_boundary(self) -> bool {
        matches!(self, Self::Argument | Self::Output | Self::Loss)
    }
}

/// One tensor.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Record {
    pub kind: Kind,
    pub step: u32,
    pub module: Option<usize>,
    pub caller: Option<usize>,
    pub call: u32,
    pub op: String,
    pub slot: String,
    place: Option<(String, u32)>,
    pub sources: Vec<Option<usize>>,
    pub of: Vec<usize>,
    pub shape: Vec<u64>,
    dtype: String,
    pub device: String,
    norm: Number,
    pub unbounded: Option<[u64; 4]>,
    pub sketch: bool,
    file: usize,
    data: u64,
    pub constants: u32,
    pub draws: Option<String>,
    pub training: Option<bool>,
    pub outermost: bool,
    pub loose: bool,
    pub leaf: bool,
    pub buffer: bool,
    pub terms: Option<f64>,
    pub gain: Option<Number>,
    pub slope: Option<Number>,
    pub peak: Option<Number>,
    pub margins: Vec<u64>,
    pub previous: Option<usize>,
    pub expected: Option<usize>,
    pub settings: BTreeMap<String, Number>,
    id: Option<usize>,
}

impl Record {
    pub fn count(&self) -> f64 {
        self.shape.iter().map(|&size| size as f64).product::<f64>().max(1.0)
    }

    pub fn norm(&self) -> f64 {
        self.norm.0
    }

    pub fn rms(&self) -> f64 {
        self.norm.0 / self.count().sqrt()
    }

    pub fn dtype(&self) -> Dtype {
        Dtype::from_name(&self.dtype).unwrap_or(Dtype::F32)
    }

    pub fn place(&self) -> Option<Place> {
        self.place.clone().map(|(path, line)| Place { path, line })
    }

    pub fn sources(&self) -> impl Iterator<Item = usize> + '_ {
        self.sources.iter().flatten().copied()
    }

    pub fn source(&self, position: usize) -> Option<usize> {
        self.sources.get(position).copied().flatten()
    }

    /// For a share: which of its operation's inputs it is the gradient of.
    pub fn position(&self) -> Option<usize> {
        self.slot.trim_start_matches("probe.").parse().ok()
    }

    /// Part of a backward kernel's second run, on a gradient that is the same in every run.
    pub fn is_probe(&self) -> bool {
        self.kind == Kind::Probe || self.kind == Kind::Share && self.slot.starts_with("probe.")
    }

    /// A step inside the operation recorded just before it, which only the backward pass uses.
    pub fn is_inner(&self) -> bool {
        self.kind == Kind::Operation && self.slot == "inner"
    }

    /// It enters or leaves a module that another one called.
    pub fn is_between_parts(&self) -> bool {
        self.kind == Kind::Argument && self.caller.is_some() || self.kind == Kind::Output && !self.outermost
    }

    pub fn holds_same_values(&self, other: &Self) -> bool {
        (self.file, self.data) == (other.file, other.data)
    }

    fn references(&self) -> impl Iterator<Item = usize> + '_ {
        self.sources().chain(self.of.iter().copied()).chain(self.previous).chain(self.expected)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Module {
    id: usize,
    pub network: String,
    pub path: String,
    pub class: String,
    pub loss: bool,
}

impl Module {
    pub fn name(&self) -> &str {
        if self.path.is_empty() { &self.class } else { &self.path }
    }
}

/// A call whose result the shadow check found wrong for its own inputs.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct WrongCall {
    pub module: Option<usize>,
    pub phase: Phase,
    pub step: u32,
    pub op: String,
    pub place: Option<(String, u32)>,
    /// The latest record of the weight that it updated.
    pub weight: Option<usize>,
    /// Relative L2 against float64, of the update if there is a weight.
    pub error: Number,
    pub detail: String,
}

/// The lines that tell how the run went.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Remark {
    format: u32,
    step: u32,
    code: String,
    detail: String,
    value: Number,
    work: BTreeMap<String, f64>,
    optimizer: bool,
    modules: u64,
}

/// What one process computed. A record's number is its place in `records`, which is execution order.
#[derive(Default)]
pub struct Process {
    pub name: String,
    folder: PathBuf,
    files: BTreeMap<usize, TensorFile>,
    pub records: Vec<Record>,
    pub modules: Vec<Module>,
    pub wrong_calls: Vec<WrongCall>,
    /// The records whose values outlived the network's call. Empty in a recording that does not note them.
    pub kept: HashSet<usize>,
    /// What the recording lacks: a code and its detail.
    pub notes: Vec<(String, String)>,
    /// The sum of the values that backward passes started from, by step.
    pub losses: BTreeMap<u32, f64>,
    /// Elements computed by modules with weights, by device type and dtype, as in `cpu float32`.
    pub work: BTreeMap<String, f64>,
    pub steps: u32,
    pub has_optimizer: bool,
    pub built_modules: bool,
}

impl Process {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(INDEX);
        let text = std::fs::read(&path).at("read", &path)?;
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut process = Self { name, folder: folder.to_owned(), ..Self::default() };
        // A killed run may have left half a line.
        let lines = text.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        for (number, line) in lines.enumerate() {
            process.read_line(line).map_err(|why| match why {
                Unreadable::Problem(problem) => problem,
                Unreadable::Line(why) => damaged(&path, &format!("line {}: {why}", number + 1)),
            })?;
        }
        Ok(process)
    }

    fn read_line(&mut self, line: &[u8]) -> Result<(), Unreadable> {
        let record: Record = serde_json::from_slice(line)?;
        match record.kind {
            Kind::Module => {
                let module: Module = serde_json::from_slice(line)?;
                ensure(module.id == self.modules.len(), "a module is out of order")?;
                self.modules.push(module);
            }
            Kind::WrongCall => {
                let call: WrongCall = serde_json::from_slice(line)?;
                ensure(call.module.is_none_or(|id| id < self.modules.len()), "a call's module is missing")?;
                ensure(call.weight.is_none_or(|id| id < self.records.len()), "a call's weight is missing")?;
                self.wrong_calls.push(call);
            }
            Kind::Kept => {
                ensure(record.of.iter().all(|&id| id < self.records.len()), "a kept record is missing")?;
                let makers: Vec<usize> = record.of.iter().map(|&id| self.maker(id)).collect();
                self.kept.extend(makers);
            }
            Kind::Header | Kind::Note | Kind::Objective | Kind::Step | Kind::End => {
                self.read_remark(record.kind, serde_json::from_slice(line)?)?;
            }
            Kind::Other if record.id.is_none() => {}
            _ => self.read_record(record)?,
        }
        Ok(())
    }

    fn read_remark(&mut self, kind: Kind, remark: Remark) -> Result<(), Unreadable> {
        match kind {
            Kind::Header if remark.format > FORMAT => {
                let message = format!("{} was recorded by a newer Portproof.", self.folder.display());
                return Err(Problem::new("recording_too_new", message).hint("Update Portproof.").into());
            }
            Kind::Note => self.notes.push((remark.code, remark.detail)),
            Kind::Objective => *self.losses.entry(remark.step).or_default() += remark.value.0,
            Kind::Step => self.steps += 1,
            _ => {}
        }
        for (place, elements) in remark.work {
            *self.work.entry(place).or_default() += elements;
        }
        self.has_optimizer |= remark.optimizer;
        self.built_modules |= remark.modules > 0;
        Ok(())
    }

    fn read_record(&mut self, record: Record) -> Result<(), Unreadable> {
        let id = self.records.len();
        ensure(record.id == Some(id), "a record is out of order")?;
        ensure(record.references().all(|earlier| earlier < id), "a record refers to a later one")?;
        let mut modules = record.module.iter().chain(&record.caller);
        ensure(modules.all(|&module| module < self.modules.len()), "a record's module is missing")?;
        let is_derived = matches!(
            record.kind,
            Kind::Gradient | Kind::Share | Kind::Probe | Kind::Applied | Kind::Branch | Kind::Expected
        );
        ensure(!is_derived || !record.of.is_empty(), "a record belongs to no tensor")?;
        if !self.files.contains_key(&record.file) {
            let path = self.folder.join(format!("tensors-{}.safetensors", record.file));
            self.files.insert(record.file, TensorFile::open(&path)?);
        }
        let stored = self.files[&record.file].get(&record.data.to_string());
        let fits = |values: Tensor| match record.sketch {
            true => values.len().is_power_of_two(),
            false => !values.is_empty(),
        };
        ensure(stored.is_some_and(fits), "a record's values are missing")?;
        self.records.push(record);
        Ok(())
    }

    pub fn tensor(&self, record: &Record) -> Tensor<'_> {
        self.files[&record.file].get(&record.data.to_string()).expect("checked when the record was read")
    }

    pub fn weight_name(&self, weight: &Record) -> String {
        let path = self.module_of(weight).map_or("", |module| &module.path);
        if path.is_empty() { weight.slot.clone() } else { format!("{path}.{}", weight.slot) }
    }

    pub fn module_of(&self, record: &Record) -> Option<&Module> {
        record.module.map(|module| &self.modules[module])
    }

    /// The first record of the weight that `id` is a later state of.
    pub fn first_state(&self, mut id: usize) -> usize {
        while let Some(previous) = self.records[id].previous {
            id = previous;
        }
        id
    }

    /// The record that made the values which a module boundary merely passes on.
    pub fn maker(&self, mut id: usize) -> usize {
        while let (true, Some(source)) = (self.records[id].kind.is_boundary(), self.records[id].source(0)) {
            id = source;
        }
        id
    }

    pub fn has_boundaries(&self) -> bool {
        self.records.iter().any(|record| record.kind.is_boundary())
    }

    pub fn rank(&self) -> &str {
        self.name.split('-').next().unwrap_or_default()
    }
}

/// A run's processes, by rank and then in the order they began to compute.
pub fn open(run_folder: &Path) -> Result<Vec<Process>> {
    let recording = run_folder.join("recording");
    let entries = match std::fs::read_dir(&recording) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.at("read", &recording)?,
    };
    let mut folders: Vec<PathBuf> =
        entries.flatten().map(|entry| entry.path()).filter(|path| path.join(INDEX).is_file()).collect();
    folders.sort_by_key(|folder| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        name.trim_start_matches("rank").split('-').map(|part| part.parse().unwrap_or(0)).collect::<Vec<u32>>()
    });
    let mut processes = folders.iter().map(|folder| Process::open(folder)).collect::<Result<Vec<_>>>()?;
    // A script that only prepares data may run on one machine and find its cache on the other.
    let runs_a_model = |process: &Process| process.has_boundaries() || !process.work.is_empty();
    if processes.iter().any(runs_a_model) {
        processes.retain(runs_a_model);
    }
    Ok(processes)
}

enum Unreadable {
    Line(String),
    Problem(Problem),
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self::Line(error.to_string())
    }
}

impl From<Problem> for Unreadable {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

fn ensure(holds: bool, otherwise: &str) -> Result<(), Unreadable> {
    if holds { Ok(()) } else { Err(Unreadable::Line(otherwise.to_owned())) }
}

fn damaged(path: &Path, why: &str) -> Problem {
    Problem::new("recording_damaged", format!("{} is damaged ({why}).", path.display()))
        .hint("Import the run's file again, or record the run again.")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(lines: &str) -> Result<Process> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(INDEX), lines).unwrap();
        Process::open(folder.path())
    }

    #[test]
    fn half_a_line_and_unknown_kinds_are_passed_over() {
        let lines = "{\"kind\":\"step\"}\n{\"kind\":\"later\"}\n{\"kind\":\"st";
        assert_eq!(read(lines).unwrap().steps, 1);
    }

    #[test]
    fn a_damaged_or_newer_recording_is_refused() {
        for (line, code) in [
            (r#"{"kind":"header","format":2}"#, "recording_too_new"),
            (r#"{"kind":"output","id":0,"sources":[0]}"#, "recording_damaged"),
            (r#"{"kind":"output","id":0,"module":3}"#, "recording_damaged"),
            (r#"{"kind":"share","id":0}"#, "recording_damaged"),
            ("not JSON", "recording_damaged"),
        ] {
            assert_eq!(read(&format!("{line}\n")).err().unwrap().code, code, "{line}");
        }
    }
}
