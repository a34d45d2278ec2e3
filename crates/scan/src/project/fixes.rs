//! Adjusts the fixes that are right for most projects to what this one does.

use portproof_model::scan::FixSafety;

use super::File;
use crate::hit::Fix;
use crate::rules::transfers::TRANSFER;

pub fn adjust(files: &mut [File]) {
    respect_own_methods(files);
    respect_torchscript(files);
}

/// `batch.cuda()` cannot become `batch.to(…)` if the batch's class may have its own idea of either.
fn respect_own_methods(files: &mut [File]) {
    let mut definitions =
        files.iter().filter(|file| !file.is_test()).flat_map(|file| &file.outline.definitions);
    if definitions.any(|it| matches!(it.name.as_str(), "cuda" | "to") && it.class.is_some()) {
        for hit in files.iter_mut().flat_map(|file| &mut file.hits).filter(|hit| hit.is(&TRANSFER)) {
            let edits = std::mem::take(&mut hit.edits_for_any_class);
            hit.fix = hit.fix.take().filter(|_| !edits.is_empty()).map(|fix| Fix { edits, ..fix });
        }
    }
}

/// TorchScript cannot compile a call of the helper, and which modules it gets is not known.
fn respect_torchscript(files: &mut [File]) {
    if !files.iter().any(|file| file.outline.traits.scripts_code && !file.is_test()) {
        return;
    }
    for file in files {
        let is_likely = file.outline.traits.scripts_code;
        for hit in file.hits.iter_mut().filter(|hit| hit.is_in_forward && hit.fix.is_some()) {
            hit.fix = hit
                .fix
                .take()
                .filter(|_| !is_likely)
                .map(|fix| Fix { safety: FixSafety::NeedsReview, ..fix });
            hit.detail.get_or_insert_with(|| {
                "If `torch.jit.script` gets this module, take the device from an input.".to_owned()
            });
        }
    }
}
