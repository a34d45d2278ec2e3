//! Previews, applies and undoes the patch.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use portproof_model::problem::At;
use portproof_model::scan::{FixRequest, Patch, UndoRequest, Undone};
use portproof_model::{Problem, Result};
use portproof_scan::{Change, Draft, checksum};

use super::originals::Originals;
use crate::job::blocking;
use crate::{Job, app, disk, project};

/// Changes nothing in the project.
pub async fn preview_fix(job: Job, request: FixRequest) -> Result<Patch> {
    let Draft { scan, patch, .. } = draft(&request).await?;
    job.store().remember_scanned(&scan.folder, &scan.checksums).await?;
    Ok(Patch { can_undo: job.store().latest_patch(&scan.folder).await?.is_some(), ..patch })
}

/// Changes all of the patch's files, or none.
pub async fn apply_fix(job: Job, request: FixRequest) -> Result<Patch> {
    let _lock = lock(&job).await?;
    let Draft { mut patch, changes, .. } = draft(&request).await?;
    let scanned = job.store().scanned(&patch.folder).await?;
    let is_stale = |change: &&Change| {
        change
            .before
            .as_deref()
            .zip(scanned.get(&change.path))
            .is_some_and(|(now, then)| checksum(now) != *then)
    };
    let stale = changes.iter().find(is_stale).map(|change| change.path.as_str());
    let is_unexpected = request.expect.as_ref().is_some_and(|expected| *expected != patch.id);
    if let Some(what) = stale.or(is_unexpected.then_some("The project")) {
        return Err(Problem::new(
            "file_changed",
            format!("{what} has changed since the scan. Nothing was patched."),
        )
        .hint("Preview the patch again, then apply it."));
    }
    job.ensure_not_cancelled()?;
    let applied = !changes.is_empty();
    if applied {
        let stored = Originals::of(&job, &patch.folder).keep(&changes)?;
        let id = job.store().add_patch(&patch.folder, &app::now(), &stored).await?;
        let checksums = changes.iter().map(|change| (change.path.clone(), checksum(&change.after))).collect();
        let folder = PathBuf::from(&patch.folder);
        if let Err(Failure { problem, is_restored }) = blocking(move || Ok(apply(&folder, &changes))).await? {
            if is_restored {
                forget(&job, &patch.folder, id).await?;
            }
            return Err(problem);
        }
        job.store().remember_scanned(&patch.folder, &checksums).await?;
        // Lines have moved, and a model that has left the CPU may need more than it did there.
        match draft(&request).await {
            Ok(again) => patch.left = [again.patch.fixed, again.patch.left].concat(),
            Err(problem) => tracing::warn!("The patched project could not be scanned: {}", problem.message),
        }
    }
    Ok(Patch { applied, can_undo: job.store().latest_patch(&patch.folder).await?.is_some(), ..patch })
}

/// Takes back the folder's latest patch, unless that would lose later edits.
pub async fn undo_fix(job: Job, request: UndoRequest) -> Result<Undone> {
    let _lock = lock(&job).await?;
    let folder = project::folder(Path::new(&request.folder))?;
    let name = folder.to_string_lossy().into_owned();
    let id = job.store().latest_patch(&name).await?.ok_or_else(|| {
        Problem::new("nothing_to_undo", format!("No patch has been applied to {name}."))
            .hint("Undo needs the same folder and the same Portproof data folder as the patch.")
    })?;
    let changes = Originals::of(&job, &name).fetch(&job.store().patched_files(id).await?)?;
    let original = |change: &Change| Some((change.path.clone(), checksum(change.before.as_ref()?)));
    let checksums = changes.iter().filter_map(original).collect();
    let undone = blocking(move || restore(&folder, &changes)).await?;
    forget(&job, &name, id).await?;
    job.store().remember_scanned(&name, &checksums).await?;
    Ok(undone)
}

async fn forget(job: &Job, project: &str, patch: i64) -> Result<()> {
    job.store().remove_patch(patch).await?;
    if job.store().latest_patch(project).await?.is_none() {
        Originals::of(job, project).discard();
    }
    Ok(())
}

async fn draft(request: &FixRequest) -> Result<Draft> {
    let folder = project::folder(Path::new(&request.folder))?;
    let FixRequest { target, entry, review, .. } = request.clone();
    blocking(move || portproof_scan::draft_patch(&folder, target, entry.as_deref(), review)).await
}

/// The window and the command line may both be patching.
async fn lock(job: &Job) -> Result<File> {
    disk::lock(job.app.home().join("patch.lock")).await
}

struct Failure {
    problem: Problem,
    is_restored: bool,
}

fn apply(folder: &Path, changes: &[Change]) -> Result<(), Failure> {
    for (done, change) in changes.iter().enumerate() {
        let path = folder.join(&change.path);
        let written = match read(&path) {
            Ok(now) if now == change.before => write(&path, &change.after),
            Ok(_) => Err(Problem::new("file_changed", format!("{} changed during the patch.", change.path))
                .hint("Preview the patch again, then apply it.")),
            Err(problem) => Err(problem),
        };
        written
            .map_err(|problem| Failure { problem, is_restored: restore(folder, &changes[..done]).is_ok() })?;
    }
    Ok(())
}

fn restore(folder: &Path, changes: &[Change]) -> Result<Undone> {
    let mut pending = Vec::new();
    for change in changes {
        match read(&folder.join(&change.path))? {
            now if now == change.before => {}
            now if now.as_ref().is_none_or(|now| *now == change.after) => pending.push(change),
            _ => {
                let message = format!("{} was edited after the patch. Nothing was undone.", change.path);
                let hint = "Move that file aside and undo again: its original is then put back in its place.";
                return Err(Problem::new("file_changed", message).hint(hint));
            }
        }
    }
    let mut undone = Undone::default();
    for change in pending {
        let path = folder.join(&change.path);
        match &change.before {
            Some(original) => write(&path, original).map(|()| undone.restored.push(change.path.clone()))?,
            None => std::fs::remove_file(&path)
                .at("remove", &path)
                .map(|()| undone.removed.push(change.path.clone()))?,
        }
    }
    Ok(undone)
}

fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some).at("read", path),
    }
}

/// Keeps the file's permissions, and respects them although a rename would not have to.
fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let permissions = path.metadata().ok().map(|metadata| metadata.permissions());
    if permissions.as_ref().is_some_and(|permissions| permissions.readonly()) {
        return Err(Problem::io("write", path, &ErrorKind::PermissionDenied.into()));
    }
    disk::replace_with(path, |file| {
        file.write_all(bytes).at("write", path)?;
        permissions.map_or(Ok(()), |permissions| file.set_permissions(permissions)).at("write", path)
    })
}
