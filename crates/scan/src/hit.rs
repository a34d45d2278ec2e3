//! What a rule reports about one file, before the rest of the project is known.

use portproof_model::Target;
use portproof_model::scan::{FixSafety, Impact};
use ruff_text_size::{Ranged, TextRange, TextSize};

use crate::coverage::Release;
use crate::patch::HELPER;
use crate::python::facts::{Fact, Word};
use crate::python::outline::BlockId;
use crate::rules::Rule;
use crate::tables::Package;

#[derive(Debug, Clone)]
pub struct Hit {
    pub rule: &'static Rule,
    pub range: TextRange,
    pub block: BlockId,
    pub impact: Impact,
    pub tie: Tie,
    pub when: When,
    /// A sentence about this case, put before the rule's reason.
    pub detail: Option<String>,
    /// In place of the rule's.
    pub reason: Option<&'static str>,
    pub remedy: Option<String>,
    pub fix: Option<Fix>,
    /// What fixes a transfer in a project whose classes have `cuda` or `to` methods of their own.
    pub edits_for_any_class: Vec<Edit>,
    /// The package that this requirement holds at a release for CUDA alone.
    pub pins: Option<&'static Package>,
    /// The first release of torch that this requirement rules out.
    pub rules_out: Option<Release>,
    /// It is a test for CUDA whose answer goes into a switch such as `args.cuda`.
    pub sets_switch: bool,
    /// Such as that of the function which compiles extensions. Its calls have hits of their own.
    pub is_only_an_import: bool,
    /// Set by a rule that knows better than its own table of impacts.
    chosen_impact: Option<Impact>,
}

/// How firmly a hit holds the code to CUDA.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tie {
    Editable,
    /// Editable too, but it fails the way a missing package does, so `try: import` guards it.
    Missing,
    Required,
}

/// What must hold of the whole project for a hit to count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum When {
    Always,
    LoadersHaveWorkers,
    RunsOnImport,
    /// No module has a function `cuda`, which `util.cuda(x)` would call.
    NoCudaFunction,
    HasCudaSource,
    /// As `HasCudaSource`, but no obstacle if the build can leave out its CUDA half.
    LoadsOwnBuild,
    /// Always shown, but only an obstacle while some Python code lacks a fallback.
    KernelIsNeeded,
    /// Always shown. It calls an extension whose build without CUDA only raises errors.
    OnlyRaises,
    /// Always shown. Its fix stands in for a tensor type that is handed on, so no code may need a real one.
    TypeIsOnlyCalled,
    /// It comes from the parameter's default at this place, and is only a note if every call gives another value.
    DefaultIsTaken(TextSize),
    /// It gives the global variable of this name a value that its own file never reads.
    OthersRead(Word),
    /// An operator that older releases lack. It is a note in the end, and counts against a pin.
    NeedsRelease {
        since: Release,
        for_training: bool,
    },
    /// A pin of torch, which counts only if some operator needs a release that it rules out.
    OperatorNeedsMore,
    /// Always shown, but no obstacle if the project can keep its pin of torch below this release.
    UnlessPinnedBelow(Release),
    /// Always shown, but no obstacle if the project lets missing operators run on the CPU.
    NoFallback,
    /// It starts a program of this name, and counts if the project ships one that the target cannot run.
    Starts(Word),
    /// It is in the optional group of this name, and a note unless a script installs that.
    Requested(Word),
    /// It needs the environment variable of this name, and is a note if the project sets that.
    NeverSet(Word),
    /// It stands for a test for CUDA, behind which a function may move data.
    LeadsToMove,
    /// Some script comes both to it and to this.
    Beside(Fact),
    /// As `Beside`, but worth a note in any case.
    NoteUnless(Fact),
}

#[derive(Debug, Clone)]
pub struct Fix {
    pub safety: FixSafety,
    pub edits: Vec<Edit>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Edit {
    pub range: TextRange,
    pub text: String,
}

impl Fix {
    /// One without edits is made of other fixes, which do.
    pub fn needs_helper(&self) -> bool {
        self.edits.is_empty() || self.edits.iter().any(Edit::calls_helper)
    }
}

impl Edit {
    pub fn calls_helper(&self) -> bool {
        self.text.contains(HELPER)
    }

    pub fn replace(place: impl Ranged, text: impl Into<String>) -> Self {
        Self { range: place.range(), text: text.into() }
    }

    pub fn insert(at: TextSize, text: impl Into<String>) -> Self {
        Self::replace(TextRange::empty(at), text)
    }
}

impl Hit {
    pub fn new(rule: &'static Rule, place: impl Ranged) -> Self {
        Self {
            rule,
            range: place.range(),
            block: 0,
            impact: Impact::Note,
            tie: Tie::Editable,
            when: When::Always,
            detail: None,
            reason: None,
            remedy: None,
            fix: None,
            edits_for_any_class: Vec::new(),
            pins: None,
            rules_out: None,
            sets_switch: false,
            is_only_an_import: false,
            chosen_impact: None,
        }
    }

    /// Nothing, if the rule does not concern `target`.
    pub fn on(self, target: Target) -> Option<Self> {
        let usual = self.rule.impacts.on(target)?;
        let impact = self.chosen_impact.unwrap_or(usual);
        let tie = if impact == Impact::Blocks { self.tie } else { self.tie.min(Tie::Missing) };
        Some(Self { impact, tie, ..self })
    }

    pub fn is(&self, rule: &Rule) -> bool {
        self.rule.code == rule.code
    }

    pub fn harmless_import(self) -> Self {
        Self { is_only_an_import: true, ..self.impact(Impact::Note).detail("The import itself is harmless.") }
    }

    pub fn impact(self, impact: Impact) -> Self {
        Self { impact, chosen_impact: Some(impact), ..self }
    }

    /// Lowers the hit to a note if `harmless`.
    pub fn note_if(self, harmless: bool) -> Self {
        if harmless { self.impact(Impact::Note) } else { self }
    }

    pub fn tie(self, tie: Tie) -> Self {
        Self { tie, ..self }
    }

    pub fn when(self, when: When) -> Self {
        Self { when, ..self }
    }

    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    pub fn reason(self, reason: &'static str) -> Self {
        Self { reason: Some(reason), ..self }
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    /// The fixes for the hits inside its range are its fix, and need review.
    pub fn fixed_from_within(self) -> Self {
        Self { fix: Some(Fix { safety: FixSafety::NeedsReview, edits: Vec::new() }), ..self }
    }

    /// No edits means that this case has no fix.
    pub fn fix(self, safety: FixSafety, edits: impl IntoIterator<Item = Edit>) -> Self {
        let edits: Vec<Edit> = edits.into_iter().collect();
        Self { fix: (!edits.is_empty()).then_some(Fix { safety, edits }), ..self }
    }
}
