//! Works out the patched files. Writing them, and undoing that, is the caller's business.

mod helper;
mod placement;

use std::collections::{BTreeMap, BTreeSet};

use portproof_model::scan::{FilePatch, Finding, FixSafety, Patch, Scan};
use portproof_model::{Problem, Result};
use ruff_text_size::TextRange;
use similar::TextDiff;

use crate::files::{Source, checksum, join};
use crate::hit::{Edit, Fix};
use crate::project::{Assessment, Placed, Project};
use crate::python;

/// The module that the patch adds, and that its fixes for devices call.
pub const HELPER: &str = "portproof_device";

/// The `pick` of `portproof_device.pick`, however the helper was imported.
pub fn helper_function(name: &str) -> Option<&str> {
    let dot = name.bytes().rposition(|byte| byte == b'.')?;
    name[..dot].ends_with(HELPER).then(|| &name[dot + 1..])
}

pub struct Draft {
    pub scan: Scan,
    pub patch: Patch,
    pub changes: Vec<Change>,
}

pub struct Change {
    pub path: String,
    /// Absent for a new file.
    pub before: Option<Vec<u8>>,
    pub after: Vec<u8>,
}

pub fn draft(project: &Project, Assessment { scan, placed }: Assessment, review: bool) -> Result<Draft> {
    let allowed = if review { FixSafety::NeedsReview } else { FixSafety::Safe };
    let is_chosen = |placed: &&Placed| placed.fix.is_some_and(|safety| safety <= allowed);
    let mut changes: Vec<(Change, String)> = Vec::new();
    // For each folder that needs the helper, the functions that are called from it.
    let mut helpers: BTreeMap<String, Vec<String>> = BTreeMap::new();
    let mut patched_files = BTreeSet::new();
    for group in placed.chunk_by(|a, b| a.file == b.file) {
        let edits = in_order(group.iter().filter(is_chosen).flat_map(|placed| &placed.hit.fix));
        if edits.is_empty() {
            continue;
        }
        let file = group[0].file;
        let placement = placement::of(project, file);
        let called: Vec<String> = edits.iter().flat_map(|edit| helper::called_in(&edit.text)).collect();
        if let Some(change) = patch_file(project, file, edits, &placement.import)? {
            changes.push(change);
            placement
                .folders
                .into_iter()
                .filter(|_| !called.is_empty())
                .for_each(|it| helpers.entry(it).or_default().extend(called.clone()));
            patched_files.insert(project.files[file].path.as_str());
        }
    }
    for (folder, called) in helpers {
        changes.extend(helper::change(project, join(&folder, &format!("{HELPER}.py")), &called)?);
    }
    let is_fixed = |finding: &Finding| {
        finding.fix.is_some_and(|safety| safety <= allowed) && patched_files.contains(finding.path.as_str())
    };
    let (fixed, mut left): (Vec<Finding>, Vec<Finding>) = scan.findings.iter().cloned().partition(is_fixed);
    left.retain(|finding| finding.impact.asks_for_action() || finding.fix.is_some());
    if left.is_empty() && fixed.is_empty() {
        // A move that is guarded in some other way may be all that keeps the run on the CPU.
        left.extend(scan.deciding.iter().map(|&index| scan.findings[index as usize].clone()));
    }
    let shown = |(change, diff): &(Change, String)| FilePatch {
        path: change.path.clone(),
        created: change.before.is_none(),
        diff: diff.clone(),
    };
    let files = changes.iter().map(shown).collect();
    let changes: Vec<Change> = changes.into_iter().map(|(change, _)| change).collect();
    let patch =
        Patch { id: identify(&changes), folder: scan.folder.clone(), files, fixed, left, ..Patch::default() };
    Ok(Draft { scan, patch, changes })
}

/// Where several fixes add text at one place, the outer one opens first and closes last.
fn in_order<'a>(fixes: impl Iterator<Item = &'a Fix>) -> Vec<Edit> {
    let mut ranked = Vec::new();
    for fix in fixes {
        let span = fix.edits.iter().map(|edit| edit.range).reduce(TextRange::cover).unwrap_or_default();
        let size = i64::from(span.len().to_u32());
        ranked
            .extend(fix.edits.iter().map(|edit| (edit, if edit.text.ends_with('(') { -size } else { size })));
    }
    ranked.sort_by_key(|&(edit, rank)| (edit.range.start(), edit.range.end(), rank));
    // Two findings may ask for one test to be widened.
    ranked.dedup_by(|(edit, _), (other, _)| edit == other && !edit.range.is_empty());
    ranked.into_iter().map(|(edit, _)| edit.clone()).collect()
}

/// Nothing, if the edits cannot be made to yield a file that still parses.
fn patch_file(
    project: &Project,
    index: usize,
    mut edits: Vec<Edit>,
    import: &str,
) -> Result<Option<(Change, String)>> {
    let file = &project.files[index];
    let source = project.source(index).filter(|source| file.checksum == Some(checksum(&source.bytes)));
    let source = source.ok_or_else(|| {
        Problem::new("file_changed", format!("{} changed while it was being scanned.", file.path))
            .hint("Try again.")
    })?;
    // An earlier patch may have put the import below this one's first edit.
    if let Some(first) = edits.iter().find(|it| it.calls_helper())
        && file.outline.traits.imports_helper_at.is_none_or(|at| at > first.range.start())
    {
        let Some(&site) = file.outline.import_sites.iter().rfind(|&&site| site <= first.range.start()) else {
            return Ok(None);
        };
        edits.insert(
            edits.partition_point(|it| it.range.start() < site),
            Edit::insert(site, format!("{import}\n").replace('\n', line_end(source.code()))),
        );
    }
    if edits.windows(2).any(|pair| pair[0].range.end() > pair[1].range.start()) {
        return Ok(None);
    }
    let text = source.edited(&edits);
    let parses = |bytes: &Vec<u8>| {
        Source::new(bytes.clone(), &file.path, file.format)
            .is_ok_and(|it| is_read_whole(project, &file.path, &it))
    };
    let Some(after) = source.encode(&text).filter(parses) else { return Ok(None) };
    let diff = diff(&file.path, Some(&source.text), &text);
    Ok(Some((Change { path: file.path.clone(), before: Some(source.bytes), after }, diff)))
}

fn is_read_whole(project: &Project, path: &str, source: &Source) -> bool {
    python::read(path, source, project.target).is_ok_and(|reading| reading.gap.is_none())
}

fn line_end(code: &str) -> &'static str {
    match code.find(['\r', '\n']).map(|at| &code[at..]) {
        Some(rest) if rest.starts_with("\r\n") => "\r\n",
        Some(rest) if rest.starts_with('\r') => "\r",
        _ => "\n",
    }
}

fn diff(path: &str, before: Option<&str>, after: &str) -> String {
    let old_name = if before.is_some() { format!("a/{path}") } else { "/dev/null".to_owned() };
    TextDiff::from_lines(before.unwrap_or_default(), after)
        .unified_diff()
        .header(&old_name, &format!("b/{path}"))
        .to_string()
}

fn identify(changes: &[Change]) -> String {
    let line = |change: &Change| {
        format!(
            "{} {} {}\n",
            change.before.as_deref().map(checksum).unwrap_or_default(),
            checksum(&change.after),
            change.path
        )
    };
    checksum(changes.iter().map(line).collect::<String>().as_bytes())
}
