//! Recommends a track, and puts the result into words.

use portproof_model::scan::{Route, Scan, Track};

use super::chosen::Chosen;
use super::route::Judged;
use crate::files::file_name;
use crate::target_name;

const MOST_NAMED: usize = 4;

/// `entries` are those that use torch, most important first.
pub fn recommend(scan: &mut Scan, entries: &[&Judged]) {
    let target = target_name(scan.target);
    let paths = |wanted: fn(&Judged) -> bool| -> Vec<&str> {
        entries.iter().filter(|judged| wanted(judged)).map(|judged| judged.entry.path.as_str()).collect()
    };
    let needing = paths(|judged| judged.entry.route == Route::CudaRequired);
    let spread = paths(|judged| judged.entry.stays && judged.entry.route != Route::CudaRequired);
    let moving = paths(|judged| !judged.entry.stays);
    scan.track = match scan.route {
        Route::CudaRequired if moving.is_empty() && spread.is_empty() => Track::StayOnNvidia,
        _ if needing.is_empty() && spread.is_empty() => Track::TargetOnly,
        _ => Track::Dual,
    };
    let mut sentences = vec![match scan.route {
        Route::Portable => format!("Nothing in the source stands in the way of {target}."),
        Route::PortableWithChanges if scan.deciding.is_empty() => {
            format!("Nothing that could be read stands in the way of {target}.")
        }
        Route::PortableWithChanges => {
            format!("The work can move to {target} after changes to the code or its settings.")
        }
        Route::CudaRequired => format!(
            "The main work needs kernels or libraries that do not run on {target}, and has no fallback."
        ),
    }];
    if let Some(Chosen { value, path, .. }) = entries.iter().find_map(|judged| judged.chosen.as_ref()) {
        sentences.push(format!(
            "The need for CUDA comes with {value}, which {path} chooses. Another choice may avoid it."
        ));
    }
    if scan.track == Track::Dual {
        let parts = [
            ("Keep on NVIDIA, for want of a fallback", &needing),
            ("Keep on NVIDIA at full size, being written for several GPUs", &spread),
            ("Can move", &moving),
        ];
        sentences.extend(
            parts
                .iter()
                .filter(|(_, paths)| !paths.is_empty())
                .map(|(lead, paths)| format!("{lead}: {}.", named(paths))),
        );
    }
    if scan.route != Route::CudaRequired {
        sentences.extend(unplaced_need(scan, entries));
        sentences.extend(open_question(scan));
    }
    if !scan.complete {
        sentences.push("The scan is incomplete, and what it could not read may change this.".to_owned());
    }
    if scan.track != Track::StayOnNvidia {
        sentences.push("Only a passed check shows that the results are the same.".to_owned());
    }
    scan.advice = sentences.join(" ");
}

/// A route is most often wrong through code that the scan could not tie to a run, so the user is told where to look.
fn unplaced_need(scan: &Scan, entries: &[&Judged]) -> Option<String> {
    let staying =
        entries.iter().map(|judged| &judged.entry).filter(|entry| entry.route == Route::CudaRequired);
    let placed: Vec<&str> = staying
        .flat_map(|entry| &entry.deciding)
        .map(|&at| scan.findings[at as usize].path.as_str())
        .collect();
    let needy = scan.findings.iter().filter(|finding| finding.requires_cuda);
    let mut paths: Vec<&str> = needy.map(|finding| finding.path.as_str()).collect();
    // Native sources and build scripts may belong to the kernels that are accounted for.
    paths.retain(|path| {
        placed.is_empty() || !placed.contains(path) && path.ends_with(".py") && file_name(path) != "setup.py"
    });
    paths.sort_by_key(|path| (!path.ends_with(".py"), path.matches('/').count(), *path));
    paths.dedup();
    (!paths.is_empty()).then(|| {
        format!(
            "Some code does require CUDA, behind an option or with no caller in sight: {}. A run that uses it cannot move.",
            named(&paths)
        )
    })
}

/// Only the user knows which settings the run will have.
fn open_question(scan: &Scan) -> Option<String> {
    let places: Vec<String> = scan.forks.iter().map(|fork| format!("{}:{}", fork.path, fork.line)).collect();
    let places: Vec<&str> = places.iter().map(String::as_str).collect();
    (!places.is_empty())
        .then(|| format!("Whether your run needs CUDA depends on what it does at {}.", named(&places)))
}

fn named(paths: &[&str]) -> String {
    match paths.split_at_checked(MOST_NAMED) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => paths.join(", "),
    }
}
