//! Turns hits into findings, now that it is known which of them the target reaches.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use portproof_model::Target;
use portproof_model::scan::{Finding, FixSafety, Impact, Unread};
use rayon::prelude::*;
use ruff_text_size::TextSize;

use super::graph::Node;
use super::reach::{Reach, State};
use super::widening::Part;
use super::{File, Project, builds};
use crate::files::{Source, checksum, unread};
use crate::hit::{Hit, Tie, When};
use crate::python::facts::Fact;
use crate::rules::{api, device, distributed, kernels, native, transfers, wording};

/// Of one rule in one file. The patch still fixes them all.
const MOST_REPEATS: usize = 100;

/// Of one rule outside Python, as in thousands of generated job scripts.
const MOST_NOTES: usize = 2_000;

/// A hit with its final impact.
pub struct Placed<'a> {
    pub file: usize,
    pub hit: &'a Hit,
    /// Absent outside Python.
    pub node: Option<Node>,
    pub impact: Impact,
    /// Absent where nothing needs doing.
    pub fix: Option<FixSafety>,
    pub part: Option<Part>,
    /// The finding that shows it.
    pub finding: Option<u32>,
}

#[derive(Default)]
pub struct Listed {
    pub findings: Vec<Finding>,
    pub checksums: BTreeMap<String, String>,
    pub shortened: Vec<Unread>,
}

/// Outside Python nothing is fixed, so of each rule's notes only those are kept that may be listed, and one to show that there are more.
pub fn without_surplus_notes(hits: impl Iterator<Item = Hit>) -> impl Iterator<Item = Hit> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    hits.filter(move |hit| {
        let count = counts.entry(hit.rule.code).or_default();
        *count += usize::from(hit.impact == Impact::Note);
        hit.impact != Impact::Note || *count <= MOST_REPEATS + 1
    })
}

/// Beyond the limit, each file keeps only its first note of a rule. Returns what was left out.
pub fn thin_notes(files: &mut [File]) -> Vec<Unread> {
    // For each rule: its notes so far, and the last file that kept one.
    let mut seen: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
    for (index, file) in files.iter_mut().enumerate().filter(|(_, file)| !file.format.is_python()) {
        file.hits.retain(|hit| {
            hit.impact != Impact::Note || {
                let (count, last) = seen.entry(hit.rule.code).or_default();
                *count += 1;
                std::mem::replace(last, index) != index || *count <= MOST_NOTES
            }
        });
    }
    let thinned = seen.into_iter().filter(|(_, (count, _))| *count > MOST_NOTES);
    thinned
        .map(|(code, _)| {
            unread(
                ".",
                "repeated_findings",
                format!("After {MOST_NOTES} {code} notes, only the first in each file is listed."),
            )
        })
        .collect()
}

impl Project {
    /// Sorted by file and offset. For an `entry`, what `reach` does not touch is left out.
    pub(super) fn place_hits(&self, reach: &Reach, entry: Option<usize>) -> Vec<Placed<'_>> {
        let on_import = self.run_on_import();
        let may_load = entry.map(|script| self.device_settings_of(script, reach));
        let mut placed = Vec::new();
        for (index, file) in self.files.iter().enumerate() {
            for hit in &file.hits {
                let is_code = file.format.is_python() && !hit.is(&crate::rules::system::CASE_CLASH);
                let node = is_code.then(|| self.graph.node(index, hit.block));
                let state = node.map_or(State::Unreached, |node| reach.of(node));
                let is_moot =
                    hit.when == When::RunsOnImport && node.and_then(|node| on_import.order(node)).is_none();
                let is_wanted = may_load
                    .as_ref()
                    .is_none_or(|may_load| state != State::Unreached || may_load(index, hit));
                if !is_moot && is_wanted {
                    let impact = if state == State::Guarded { Impact::Guarded } else { hit.impact };
                    placed.push(Placed {
                        file: index,
                        hit,
                        node,
                        impact,
                        fix: None,
                        part: None,
                        finding: None,
                    });
                }
            }
        }
        self.settle_native_code(&mut placed);
        self.settle_backends(&mut placed, reach);
        for placed in &mut placed {
            placed.fix = match &placed.hit.fix {
                _ if placed.impact == Impact::Guarded => None,
                Some(fix) => Some(fix.safety),
                None => placed.impact.asks_for_action().then_some(FixSafety::Manual),
            };
        }
        placed.sort_by_key(|placed| (placed.file, placed.hit.range.start(), placed.hit.rule.code));
        self.widen(&mut placed, entry);
        placed
    }

    /// A backend's name in the settings does no harm if every start of a process group is guarded.
    fn settle_backends(&self, placed: &mut [Placed], reach: &Reach) {
        let starts = self.files.iter().enumerate().flat_map(|(index, file)| {
            let starts = file.outline.facts.iter().filter(|(_, fact)| *fact == Fact::ProcessGroup);
            starts.map(move |(block, _)| reach.of(self.graph.node(index, *block)))
        });
        let mut starts = starts.filter(|state| *state != State::Unreached).peekable();
        if starts.peek().is_some() && starts.all(|state| state == State::Guarded) {
            let names =
                placed.iter_mut().filter(|it| it.hit.is(&distributed::NCCL) && it.hit.tie == Tie::Editable);
            names.for_each(|placed| placed.impact = placed.impact.max(Impact::Guarded));
        }
    }

    /// Native code is an obstacle only if Python needs it, which counting `.cu` files cannot tell.
    fn settle_native_code(&self, placed: &mut [Placed]) {
        if !placed.iter().any(|it| it.hit.when == When::KernelIsNeeded) {
            return;
        }
        let uses = [&kernels::EXTENSION_IMPORT, &kernels::CALL, &kernels::RUN_TIME_BUILD];
        let is_use = |placed: &&Placed| {
            uses.iter().any(|rule| placed.hit.is(rule))
                && !placed.hit.is_only_an_import
                && !self.files[placed.file].is_test()
        };
        if placed.iter().filter(is_use).map(|placed| placed.impact).min() == Some(Impact::Guarded) {
            let native = placed.iter_mut().filter(|placed| placed.hit.when == When::KernelIsNeeded);
            native.for_each(|placed| placed.impact = Impact::Guarded);
        }
        // A build that does without its CUDA half leaves those sources out.
        if !placed
            .iter()
            .filter(is_use)
            .any(|it| it.hit.when == When::OnlyRaises && it.impact.asks_for_action())
        {
            let sources =
                placed.iter_mut().filter(|it| it.hit.is(&native::SOURCE) && it.impact == Impact::Blocks);
            let builds = LazyCell::new(|| builds::Builds::new(&self.files));
            for placed in sources.filter(|it| builds.leave_out(&self.files[it.file].path)) {
                placed.impact = Impact::Guarded;
            }
        }
    }

    pub(super) fn list_findings(&self, placed: &mut [Placed]) -> Listed {
        let mut groups: Vec<&mut [Placed]> = placed.chunk_by_mut(|a, b| a.file == b.file).collect();
        let per_file: Vec<Listed> = groups.par_iter_mut().map(|group| self.list_file(group)).collect();
        let mut all = Listed::default();
        for (group, listed) in groups.into_iter().zip(per_file) {
            group
                .iter_mut()
                .filter_map(|placed| placed.finding.as_mut())
                .for_each(|index| *index += all.findings.len() as u32);
            all.findings.extend(listed.findings);
            all.checksums.extend(listed.checksums);
            all.shortened.extend(listed.shortened);
        }
        all
    }

    fn list_file(&self, group: &mut [Placed]) -> Listed {
        let path = &self.files[group[0].file].path;
        let source = self.source(group[0].file);
        let mut listed = Listed::default();
        listed.checksums.extend(source.as_ref().map(|source| (path.clone(), checksum(&source.bytes))));
        let lines: Vec<u32> = group
            .iter()
            .map(|placed| source.as_ref().map_or(1, |source| source.line(placed.hit.range.start())))
            .collect();
        let is_implied = |at: usize, group: &[Placed]| {
            let near = at.saturating_sub(4)..group.len().min(at + 5);
            group[at].hit.is(&api::TEST)
                && near.into_iter().any(|other| lines[other] == lines[at] && !group[other].hit.is(&api::TEST))
        };
        // For each rule and impact: how many findings there are, and the latest of them.
        let mut seen: BTreeMap<(&str, Impact), (usize, usize)> = BTreeMap::new();
        for at in 0..group.len() {
            if is_implied(at, group) {
                continue;
            }
            let placed = &mut group[at];
            let (count, latest) = seen.entry((placed.hit.rule.code, placed.impact)).or_default();
            let is_same_line = *count > 0
                && listed.findings[*latest].line == lines[at]
                && listed.findings[*latest].cell
                    == source.as_ref().and_then(|source| source.cell(placed.hit.range.start()));
            *count += usize::from(!is_same_line);
            if is_same_line {
                listed.findings[*latest].fix = listed.findings[*latest].fix.max(placed.fix);
            } else if *count <= MOST_REPEATS {
                *latest = listed.findings.len();
                listed.findings.push(finding(path, source.as_ref(), placed, self.target));
            }
            placed.finding = Some(*latest as u32);
        }
        for ((code, _), _) in seen.into_iter().filter(|(_, (count, _))| *count > MOST_REPEATS) {
            let reason = format!("Only the first {MOST_REPEATS} {code} findings are listed.");
            listed.shortened.push(unread(path, "repeated_findings", reason));
        }
        listed
    }
}

fn finding(path: &str, source: Option<&Source>, placed: &Placed, target: Target) -> Finding {
    let Placed { hit, impact, .. } = *placed;
    let line = |offset| source.map_or(1, |source| source.line(offset));
    let last = hit.range.end().checked_sub(TextSize::new(1)).unwrap_or_default().max(hit.range.start());
    // A need for CUDA is the same on every target.
    let (reason, remedy) = if hit.tie == Tie::Required {
        (hit.rule.reason, hit.rule.remedy)
    } else {
        wording::on(hit.rule, target)
    };
    let reason = hit
        .detail
        .iter()
        .map(String::as_str)
        .chain([hit.reason.unwrap_or(reason)])
        .collect::<Vec<_>>()
        .join(" ");
    let remedy = hit.remedy.as_deref().unwrap_or(remedy);
    let explained = placed.part.map(|part| part.explain(placed.fix, remedy));
    let (reason, remedy) = explained.unwrap_or_else(|| match impact {
        Impact::Guarded if hit.rule.impacts.0.contains(&Some(Impact::Guarded)) => (reason, "Nothing."),
        Impact::Guarded if hit.is(&transfers::TRANSFER) || hit.is(&device::DEVICE) => (
            "It is skipped without CUDA, so the data stays wherever the other path leaves it.".to_owned(),
            "Nothing, unless that is the CPU and you want the GPU.",
        ),
        Impact::Guarded => ("The project goes another way where this cannot run.".to_owned(), "Nothing."),
        _ => (reason, remedy),
    });
    Finding {
        code: hit.rule.code.to_owned(),
        title: hit.rule.title.to_owned(),
        path: path.to_owned(),
        line: line(hit.range.start()),
        end_line: line(last),
        cell: source.and_then(|source| source.cell(hit.range.start())),
        kind: hit.rule.kind,
        impact,
        requires_cuda: hit.tie == Tie::Required && impact == Impact::Blocks,
        source: source.map(|source| source.snippet(hit.range.start())).unwrap_or_default(),
        reason,
        remedy: remedy.to_owned(),
        fix: placed.fix,
        reached: false,
    }
}
