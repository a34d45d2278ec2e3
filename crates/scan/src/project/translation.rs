//! Which builds come to source that ROCm cannot translate.

use super::File;
use crate::files::{Format, ancestors, ends_in, file_name, is_below, parent, shared_folders};
use crate::hit::{Hit, When};
use crate::rules::kernels::{CALL, EXTENSION_BUILD, RUN_TIME_BUILD, beyond_translation};

/// Follows the sources that `script` names through their includes. Where it names none, those nearest to it count.
pub fn is_defied_by(script: &File, files: &[File]) -> bool {
    if !files.iter().any(File::defies_translation) {
        return false;
    }
    let native = || files.iter().filter(|it| matches!(it.format, Format::CudaSource | Format::NativeSource));
    let nearest_named = |start: &str| {
        let is_built = |it: &File| {
            [".cu", ".cpp", ".cc"].iter().any(|ending| it.path.ends_with(ending)) && !it.is_test()
        };
        let fitting = native().filter(|it| {
            file_name(&it.path).starts_with(start) && (is_built(it) || file_name(&it.path) == start)
        });
        let folder =
            ancestors(&script.path).find(|folder| fitting.clone().any(|it| is_below(folder, &it.path)));
        fitting.filter(|it| is_below(folder.unwrap_or_default(), &it.path)).collect::<Vec<_>>()
    };
    let mut sources = match &script.named_sources[..] {
        [] => nearest_named(""),
        starts => starts.iter().flat_map(|it| nearest_named(it)).collect(),
    };
    for next in 0.. {
        let Some(&source) = sources.get(next) else { break };
        if source.defies_translation() {
            return true;
        }
        for name in &source.named_sources {
            // Such a file is not read, so it may include any header beside it.
            if [".inl", ".inc", ".tpp"].iter().any(|ending| name.ends_with(ending)) {
                let beside = native()
                    .filter(|it| is_below(parent(&source.path), &it.path) && !it.path.ends_with(".cu"));
                sources.extend(
                    beside.filter(|new| sources.iter().all(|old| old.path != new.path)).collect::<Vec<_>>(),
                );
            }
            let header = native()
                .filter(|it| ends_in(&it.path, name))
                .max_by_key(|it| shared_folders(&it.path, &source.path));
            sources.extend(header.filter(|new| sources.iter().all(|old| old.path != new.path)));
        }
    }
    false
}

/// Makes a need of each such build.
pub fn settle(files: &mut [File]) {
    let is_build = |hit: &Hit| {
        (hit.is(&RUN_TIME_BUILD) || hit.is(&EXTENSION_BUILD))
            && hit.impact.asks_for_action()
            && hit.when != When::LoadsOwnBuild
    };
    for index in 0..files.len() {
        if files[index].hits.iter().any(is_build) && is_defied_by(&files[index], files) {
            let hits = files[index].hits.iter_mut();
            for hit in hits.filter(|hit| is_build(hit) || hit.is(&CALL) && hit.when == When::HasCudaSource) {
                // Installing is no run of the model.
                let tie = Some(hit.tie).filter(|_| hit.is(&EXTENSION_BUILD));
                *hit = beyond_translation(hit.clone());
                hit.tie = tie.unwrap_or(hit.tie);
            }
        }
    }
}
