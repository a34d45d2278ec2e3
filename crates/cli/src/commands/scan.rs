//! `portproof scan` and `portproof fix`.

use std::fmt::Write;

use clap::{Args, Subcommand, ValueEnum};
use portproof_core::scan;
use portproof_model::scan::{
    EntryPoint, Finding, FixRequest, FixSafety, Impact, Patch, Route, Scan, ScanRequest, UndoRequest, Undone,
};
use portproof_model::{Result, Target};

use crate::shell::{self, Exit, Shell};

/// Of each rule's findings, and of the entry points, without `--all`.
const PLACES_SHOWN: usize = 5;
const ENTRY_POINTS_SHOWN: usize = 15;

#[derive(Subcommand)]
pub enum Command {
    /// Find what ties a project to CUDA, and choose its route; runs none of its code
    Scan {
        #[command(flatten)]
        subject: Subject,
        /// Mark the findings that this run (an id or a file) reached [default: the project's latest]
        #[arg(long)]
        run: Option<String>,
        #[arg(long, value_enum, default_value_t = Format::Text)]
        format: Format,
        /// List every finding, notes and guarded code included
        #[arg(long)]
        all: bool,
    },
    /// Preview, apply or undo a patch that makes the code device-neutral
    Fix {
        #[command(flatten)]
        subject: Subject,
        /// Write the patch; without this it is only shown
        #[arg(long)]
        apply: bool,
        /// Include the fixes that need review
        #[arg(long)]
        review: bool,
        /// Take back the latest patch
        #[arg(long, conflicts_with_all = ["apply", "review", "entry"])]
        undo: bool,
    },
}

#[derive(Args)]
pub struct Subject {
    /// The project's folder
    #[arg(value_name = "DIR", default_value = ".")]
    folder: String,
    /// The device to move to: mps, rocm, xpu or cpu
    #[arg(long, default_value = "mps")]
    target: Target,
    /// Only this script or notebook, and what it reaches
    #[arg(long, value_name = "FILE")]
    entry: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Sarif,
}

impl Command {
    pub async fn run(self, shell: &Shell) -> Result<Exit> {
        // The next file's tree needs the last one's memory, which the system would have to clear again.
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, -1);
        match self {
            Self::Scan { subject: Subject { folder, target, entry }, run, format, all } => {
                let scan = scan::scan(shell.job(), ScanRequest { folder, target, entry, run }).await?;
                let as_json = Shell { job: shell.job(), json: true };
                match format {
                    Format::Text => shell.show(&scan, |scan| describe_scan(scan, all)),
                    Format::Json => as_json.show(&scan, |_| String::new()),
                    Format::Sarif => as_json.show(&scan::sarif(&scan), |_| String::new()),
                }
            }
            Self::Fix { subject, undo: true, .. } => {
                let undone = scan::undo_fix(shell.job(), UndoRequest { folder: subject.folder }).await?;
                shell.show(&undone, describe_undone);
            }
            Self::Fix { subject: Subject { folder, target, entry }, apply, review, .. } => {
                let request = FixRequest { folder, target, entry, review, expect: None };
                let patch = if apply {
                    scan::apply_fix(shell.job(), request).await?
                } else {
                    scan::preview_fix(shell.job(), request).await?
                };
                shell.show(&patch, describe_patch);
            }
        }
        Ok(Exit::Success)
    }
}

fn position(path: &str, line: u32, cell: Option<u32>) -> String {
    let cell = cell.map(|cell| format!(" (cell {cell})")).unwrap_or_default();
    format!("{path}:{line}{cell}")
}

fn place(finding: &Finding) -> String {
    let reached = if finding.reached { " [reached]" } else { "" };
    format!("{}{reached}  {}", position(&finding.path, finding.line, finding.cell), finding.source)
}

fn describe_scan(scan: &Scan, all: bool) -> String {
    let subject = scan.entry.as_deref().unwrap_or("the project");
    let incomplete = if scan.complete { "" } else { " (incomplete scan)" };
    let mut text =
        format!("Route for {subject} on {}: {}{incomplete}\n", scan.target.as_str(), scan.route.title());
    let _ = writeln!(text, "Track: {}\n{}", scan.track.title(), scan.advice);
    let deciding = scan.deciding.iter().map(|&index| &scan.findings[index as usize]);
    section(
        &mut text,
        "Deciding lines",
        deciding.map(|finding| format!("{}\n    {}", place(finding), finding.title)),
    );
    let chain =
        scan.entry_points.iter().filter(|_| scan.entry.is_some()).flat_map(|entry| &entry.import_chain);
    section(&mut text, "Reached through", chain.map(|step| format!("{}:{}", step.path, step.line)));
    let forks =
        scan.forks.iter().map(|it| format!("{}  {}", position(&it.path, it.line, it.cell), it.source));
    section(&mut text, "Lines that decide whether a run needs CUDA", forks);
    let twins = scan
        .twins
        .iter()
        .map(|it| format!("{}:{}  {} for {}", it.place.path, it.place.line, it.name, it.replaces));
    section(&mut text, "Plain PyTorch versions that could replace a kernel", twins);
    section(&mut text, "Not read", scan.gaps.iter().map(|gap| format!("{}: {}", gap.path, gap.reason)));
    if scan.entry.is_none() {
        section(&mut text, "Entry points", entry_points(scan, all).into_iter());
    }
    // Guarded code matters where it keeps the run on the CPU.
    let is_shown = |finding: &Finding| {
        let decides = || scan.deciding.iter().any(|&index| scan.findings[index as usize] == *finding);
        finding.impact.asks_for_action()
            || finding.impact == Impact::Guarded && (finding.fix.is_some() || decides())
    };
    for impact in [Impact::Blocks, Impact::ChangesResults, Impact::Note, Impact::Guarded] {
        let findings =
            scan.findings.iter().filter(|finding| finding.impact == impact && (all || is_shown(finding)));
        section(&mut text, impact.title(), by_rule(findings.collect(), all).into_iter());
    }
    let skipped = scan.skipped.iter().filter(|_| all);
    section(&mut text, "Left out", skipped.map(|skipped| format!("{}: {}", skipped.path, skipped.reason)));
    let harmless = scan.findings.iter().filter(|finding| !finding.impact.asks_for_action()).count();
    let _ = write!(
        text,
        "\nFiles: {}. Lines: {}. Notes and guarded findings: {harmless}",
        scan.files, scan.lines
    );
    text += if all || harmless == 0 { "." } else { " (--all lists them)." };
    if let Some(run) = &scan.run {
        let _ = write!(text, "\n[reached] marks the lines that run {run} was seen to execute.");
    }
    text += match scan.findings.iter().filter_map(|finding| finding.fix).min() {
        Some(FixSafety::Safe) => "\n`portproof fix` previews a patch.",
        Some(FixSafety::NeedsReview) => "\n`portproof fix --review` previews a patch.",
        _ => "",
    };
    text
}

fn section(text: &mut String, title: &str, items: impl Iterator<Item = String>) {
    for (index, item) in items.enumerate() {
        let heading = if index == 0 { format!("\n{title}\n") } else { String::new() };
        let _ = writeln!(text, "{heading}  {item}");
    }
}

fn entry_points(scan: &Scan, all: bool) -> Vec<String> {
    let mut entries: Vec<&EntryPoint> = scan.entry_points.iter().collect();
    entries.sort_by_key(|entry| entry.path.matches('/').count());
    let hidden = if all { 0 } else { entries.split_off(entries.len().min(ENTRY_POINTS_SHOWN)).len() };
    let row = |entry: &&EntryPoint| {
        let first = entry.deciding.first().map(|&index| &scan.findings[index as usize]);
        let decided_by = first.map(|finding| format!("{}:{}", finding.path, finding.line));
        let fork = entry.forks.first().map(|fork| format!("{}:{}", fork.path, fork.line));
        let partly =
            if entry.complete || entry.route == Route::CudaRequired { "" } else { ", as far as read" };
        let route = format!("{}{partly}", entry.route.title());
        [entry.path.clone(), route, decided_by.unwrap_or_default(), fork.unwrap_or_default()]
    };
    let last = if entries.iter().all(|entry| entry.forks.is_empty()) { "" } else { "May need CUDA at" };
    let table = shell::table(["File", "Route", "Decided at", last], entries.iter().map(row));
    let rows = table.lines().map(str::to_owned).filter(|_| !entries.is_empty());
    rows.chain((hidden > 0).then(|| format!("and {hidden} more"))).collect()
}

/// Findings with the same explanation share it.
fn by_rule(mut findings: Vec<&Finding>, all: bool) -> Vec<String> {
    findings.sort_by_key(|finding| {
        (!finding.requires_cuda, &finding.code, &finding.reason, &finding.remedy, !finding.reached)
    });
    let describe = |group: &[&Finding]| {
        let first = group[0];
        let mut text =
            format!("{} [{}]\n    {}\n    Remedy: {}", first.title, first.code, first.reason, first.remedy);
        let (shown, hidden) = group.split_at(if all { group.len() } else { group.len().min(PLACES_SHOWN) });
        text.extend(shown.iter().map(|finding| format!("\n      {}", place(finding))));
        text.extend((!hidden.is_empty()).then(|| format!("\n      and {} more", hidden.len())));
        text
    };
    findings
        .chunk_by(|a, b| (&a.code, &a.reason, &a.remedy) == (&b.code, &b.reason, &b.remedy))
        .map(describe)
        .collect()
}

fn describe_patch(patch: &Patch) -> String {
    let edited = patch.files.iter().filter(|file| !file.created);
    let mut text: String = edited.map(|file| file.diff.replace("\r\n", "\n")).collect();
    let created = patch.files.iter().filter(|file| file.created).map(|file| file.path.clone());
    section(&mut text, "New, with the function that chooses the device", created);
    for (safety, title) in [
        (FixSafety::NeedsReview, "Left for review (--review includes these)"),
        (FixSafety::Manual, "Left to do by hand"),
    ] {
        let is_manual = |finding: &Finding| finding.fix != Some(FixSafety::NeedsReview);
        let left = patch.left.iter().filter(|finding| is_manual(finding) == (safety == FixSafety::Manual));
        section(&mut text, title, by_rule(left.collect(), false).into_iter());
    }
    let count = patch.fixed.len();
    text += &match (patch.files.is_empty(), patch.applied) {
        (true, _) if patch.left.is_empty() => "\nThere is nothing to patch.".to_owned(),
        (true, _) => "\nThe patch is empty, as all that remains is listed above.".to_owned(),
        (false, true) => format!("\nFindings fixed: {count}. `portproof fix --undo` restores every byte."),
        (false, false) => {
            format!("\nFindings that this would fix: {count}. Nothing is written without --apply.")
        }
    };
    text.trim_start().to_owned()
}

fn describe_undone(undone: &Undone) -> String {
    let restored = undone.restored.iter().map(|path| format!("Restored {path}\n"));
    let removed = undone.removed.iter().map(|path| format!("Removed {path}\n"));
    restored.chain(removed).chain(["The patch is undone.".to_owned()]).collect()
}
