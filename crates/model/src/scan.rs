//! What ties a project to CUDA, the route that follows from it, and the patch.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::Target;
use crate::facts::Place;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
#[serde(default)]
pub struct Scan {
    pub folder: String,
    pub target: Target,
    /// The script that the scan was narrowed to. `findings` then holds only what it imports.
    pub entry: Option<String>,
    pub route: Route,
    /// The few findings that decide the route, as indices into `findings`.
    pub deciding: Vec<u32>,
    /// Those of the entry points that stand for the project. Empty if it requires CUDA.
    pub forks: Vec<Fork>,
    /// Advice from reading alone. Only a passed check confirms `target_only`.
    pub track: Track,
    /// The route and the track in a few sentences.
    pub advice: String,
    /// False when `gaps` is not empty: what could not be read may hide more.
    pub complete: bool,
    pub gaps: Vec<Unread>,
    /// Left out on purpose, such as virtual environments.
    pub skipped: Vec<Unread>,
    pub entry_points: Vec<EntryPoint>,
    pub twins: Vec<Twin>,
    /// Sorted by path and line.
    pub findings: Vec<Finding>,
    /// The recorded run that `Finding::reached` refers to.
    pub run: Option<String>,
    pub files: u32,
    pub lines: u64,
    /// The SHA-256 of each file that has a finding.
    pub checksums: BTreeMap<String, String>,
}

impl Default for Scan {
    fn default() -> Self {
        Self {
            folder: String::new(),
            target: Target::Mps,
            entry: None,
            route: Route::default(),
            deciding: Vec::new(),
            forks: Vec::new(),
            track: Track::default(),
            advice: String::new(),
            complete: false,
            gaps: Vec::new(),
            skipped: Vec::new(),
            entry_points: Vec::new(),
            twins: Vec::new(),
            findings: Vec::new(),
            run: None,
            files: 0,
            lines: 0,
            checksums: BTreeMap::new(),
        }
    }
}

impl Scan {
    /// The most serious finding that covers a line. `place.path` is relative to the folder.
    pub fn finding_at(&self, place: &Place) -> Option<&Finding> {
        self.findings.iter().filter(|finding| finding.covers(place)).min_by_key(|finding| finding.impact)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Portable,
    #[default]
    PortableWithChanges,
    CudaRequired,
}

impl Route {
    pub fn title(self) -> &'static str {
        match self {
            Self::Portable => "Portable",
            Self::PortableWithChanges => "Portable with changes",
            Self::CudaRequired => "CUDA required",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Track {
    TargetOnly,
    #[default]
    Dual,
    StayOnNvidia,
}

impl Track {
    pub fn title(self) -> &'static str {
        match self {
            Self::TargetOnly => "Target only",
            Self::Dual => "Dual track",
            Self::StayOnNvidia => "Stay on NVIDIA",
        }
    }
}

/// A script or notebook that can be started, judged with everything that it imports.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(default)]
pub struct EntryPoint {
    pub path: String,
    pub route: Route,
    /// Indices into `Scan::findings`.
    pub deciding: Vec<u32>,
    /// At most ten. Empty if no run of it comes to code that requires CUDA, or if every run does.
    pub forks: Vec<Fork>,
    /// The imports that lead from `path` to the first deciding finding.
    pub import_chain: Vec<Place>,
    /// Under the recommended track, this one stays on NVIDIA.
    pub stays: bool,
    pub complete: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(default)]
pub struct Finding {
    /// Stable, such as `cuda-transfer`.
    pub code: String,
    pub title: String,
    pub path: String,
    /// Physical lines from 1, in notebooks too.
    pub line: u32,
    pub end_line: u32,
    /// The notebook cell, counting all cells from 1.
    pub cell: Option<u32>,
    pub kind: FindingKind,
    pub impact: Impact,
    /// No small edit removes it: whatever reaches it needs CUDA.
    pub requires_cuda: bool,
    /// The first line of the code, trimmed.
    pub source: String,
    pub reason: String,
    pub remedy: String,
    /// Absent where nothing needs doing.
    pub fix: Option<FixSafety>,
    /// `Scan::run` executed this line. False means not seen, which does not mean not executed.
    pub reached: bool,
}

impl Finding {
    pub fn covers(&self, place: &Place) -> bool {
        self.path == place.path && (self.line..=self.end_line).contains(&place.line)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    #[default]
    DeviceCall,
    CudaApi,
    CustomKernel,
    NvidiaLibrary,
    Distributed,
    Precision,
    Build,
    Filesystem,
}

/// Most serious first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Impact {
    Blocks,
    ChangesResults,
    Guarded,
    #[default]
    Note,
}

impl Impact {
    pub fn asks_for_action(self) -> bool {
        self <= Self::ChangesResults
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Blocks => "Blocks",
            Self::ChangesResults => "Changes results",
            Self::Guarded => "Guarded",
            Self::Note => "Note",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum FixSafety {
    Safe,
    NeedsReview,
    #[default]
    Manual,
}

/// A condition, table entry or definition past which a run needs CUDA. Reading cannot tell whether a run goes that way.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(default)]
pub struct Fork {
    pub path: String,
    /// As in `Finding`.
    pub line: u32,
    pub cell: Option<u32>,
    pub source: String,
}

/// A file or folder that the scan did not read, or not all of.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, TS)]
#[serde(default)]
pub struct Unread {
    pub path: String,
    /// Stable, such as `syntax_error`, `empty_submodule` or `virtual_environment`.
    pub code: String,
    pub reason: String,
}

/// A plain PyTorch version of a kernel, which the project holds but does not fall back to.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(default)]
pub struct Twin {
    pub name: String,
    pub place: Place,
    /// The function or class that it could replace.
    pub replaces: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(default)]
pub struct Patch {
    /// A checksum of every file before and after. Pass it back to apply exactly what was shown.
    pub id: String,
    pub folder: String,
    pub applied: bool,
    /// An earlier patch of this folder can be undone.
    pub can_undo: bool,
    pub files: Vec<FilePatch>,
    /// The findings that this patch fixes.
    pub fixed: Vec<Finding>,
    /// The findings that still ask for action: manual ones, and those held back for review.
    pub left: Vec<Finding>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(default)]
pub struct FilePatch {
    pub path: String,
    pub created: bool,
    /// A unified diff, with its `---` and `+++` header.
    pub diff: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
pub struct ScanRequest {
    pub folder: String,
    pub target: Target,
    #[serde(default)]
    pub entry: Option<String>,
    /// A run id or run file whose executed lines are marked. Absent: the folder's latest run.
    #[serde(default)]
    pub run: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
pub struct FixRequest {
    pub folder: String,
    pub target: Target,
    #[serde(default)]
    pub entry: Option<String>,
    /// Include the fixes that need review.
    #[serde(default)]
    pub review: bool,
    /// When applying: the `Patch::id` of the preview.
    #[serde(default)]
    pub expect: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
pub struct UndoRequest {
    pub folder: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(default)]
pub struct Undone {
    pub restored: Vec<String>,
    pub removed: Vec<String>,
}

/// Asks for the lines around a finding.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, TS)]
pub struct ExcerptRequest {
    pub folder: String,
    pub path: String,
    pub line: u32,
    /// How many lines to show on each side.
    pub context: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(default)]
pub struct Excerpt {
    pub lines: Vec<ExcerptLine>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(default)]
pub struct ExcerptLine {
    pub number: u32,
    pub text: String,
}
