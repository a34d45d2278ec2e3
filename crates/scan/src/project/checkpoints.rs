//! Judges each `torch.load` by the files that it names, where those lie in the project.

use std::path::Path;

use portproof_model::Target;
use portproof_model::scan::Impact;
use rustc_hash::FxHashMap;

use super::File;
use super::saves::Saves;
use crate::files::checkpoint::{self, Checkpoint};
use crate::files::{ancestors, join, parent};
use crate::hit::{Hit, When};
use crate::python::outline::Load;
use crate::rules::float64::ARRAY64;
use crate::rules::loading::LOAD;
use crate::rules::pickles::refusal;
use crate::rules::torchscript::REMOVED_IN;
use crate::rules::versions::REMOVED;

/// For one path with blanks.
const MOST_MATCHES: usize = 50;
/// In the whole project: files read, and folders listed.
const MOST_READ: usize = 500;
const MOST_BYTES: u64 = 64 << 20;
/// Of one folder.
const MOST_ENTRIES: usize = 2_000;

/// What importing PyTorch Geometric lets `torch.load` accept. Its `Data` still holds other classes.
#[rustfmt::skip]
const ACCEPTED_FOR_GRAPHS: &[&str] = &[
    "dict", "list", "defaultdict", "Index", "EdgeIndex", "CatMetadata", "SortOrder", "HashTensor", "Data", "HeteroData",
    "TemporalData", "ClusterData", "TensorAttr", "EdgeAttr", "EdgeLayout",
];

/// The files that one load may come to.
#[derive(Default)]
struct Named {
    files: Vec<(String, Checkpoint)>,
    /// More fit its path than these.
    is_partial: bool,
}

struct Search<'a> {
    folder: &'a Path,
    budget: u64,
    read: FxHashMap<String, Option<Checkpoint>>,
    listed: FxHashMap<String, Vec<String>>,
}

pub fn settle(folder: &Path, files: &mut [File], target: Target) {
    let accepts_more = files.iter().any(|file| file.outline.traits.widens_loading);
    let mut search =
        Search { folder, budget: MOST_BYTES, read: FxHashMap::default(), listed: FxHashMap::default() };
    let uses_graphs =
        files.iter().flat_map(|file| &file.outline.paths).any(|it| it.starts_with("torch_geometric"));
    let saves = Saves::of(files);
    for file in files {
        for load in std::mem::take(&mut file.outline.loads) {
            let named = search.named(&file.path, &load.path);
            let is_its = |hit: &Hit| hit.range == load.range;
            let unplaced = file.hits.iter_mut().find(|hit| is_its(hit) && hit.is(&LOAD));
            match unplaced.filter(|_| !load.is_rewritten) {
                Some(hit) if named.files.is_empty() => saves.settle_location(hit, &load),
                Some(hit) => named.settle_location(hit, &load),
                None => {}
            }
            let refusal = named
                .refusal(&load, uses_graphs)
                .or_else(|| saves.refusal(&load).filter(|_| named.files.is_empty()));
            let refusal = refusal.filter(|_| !accepts_more);
            // This says more than what the code around the load suggests.
            file.hits.retain(|hit| !(refusal.is_some() && is_its(hit) && hit.is(&REMOVED)));
            let hits = refusal.or_else(|| named.old_format(&load)).into_iter().chain(named.float64(&load));
            file.hits.extend(hits.filter_map(|mut hit| {
                hit.block = load.block;
                hit.on(target)
            }));
        }
    }
}

impl Named {
    fn settle_location(&self, hit: &mut Hit, load: &Load) {
        let mut devices = self.files.iter().filter_map(|(path, it)| Some((path, it.device.as_ref()?)));
        let is_plain = |(_, it): &(String, Checkpoint)| it.device.is_none() && !it.hides_tensors;
        if let Some((path, device)) = devices.find(|(_, device)| device.starts_with("cuda")) {
            (hit.impact, hit.detail) =
                (Impact::Blocks, Some(format!("`{path}` holds tensors from {device}.")));
        } else if let [(path, _), others @ ..] = &self.files[..]
            && self.files.iter().all(is_plain)
            && !self.is_partial
            && !load.is_default
        {
            let subject = match others.len() {
                0 => format!("`{path}` holds"),
                more => format!("`{path}` and {more} more like it hold"),
            };
            (hit.impact, hit.detail) = (Impact::Note, Some(format!("{subject} only tensors from the CPU.")));
        }
    }

    fn refusal(&self, load: &Load, uses_graphs: bool) -> Option<Hit> {
        let is_refused = |name: &&String| {
            !uses_graphs || !ACCEPTED_FOR_GRAPHS.iter().any(|it| name.rsplit('.').next() == Some(it))
        };
        let (path, name) =
            self.files.iter().find_map(|(path, it)| Some((path, it.refused.iter().find(is_refused)?)))?;
        load.takes_only_weights.then(|| refusal(load.range, &format!("`{path}` needs `{name}`")))
    }

    fn old_format(&self, load: &Load) -> Option<Hit> {
        let (path, _) = self.files.iter().find(|(_, it)| it.is_old && load.takes_only_weights)?;
        let hit = Hit::new(&REMOVED, load.range).when(When::UnlessPinnedBelow(REMOVED_IN)).detail(format!(
            "`{path}` has the format from before torch 1.6, which `torch.load` refuses by default since torch 2.16."
        ));
        Some(hit.remedy("If you trust the file, pass `weights_only=False`, or save it anew."))
    }

    fn float64(&self, load: &Load) -> Option<Hit> {
        let (path, _) = self.files.iter().find(|(_, it)| it.has_float64 && load.goes_to_device)?;
        let hit = Hit::new(&ARRAY64, load.range).detail(format!("`{path}` holds float64."));
        let hit = hit.reason("Such a tensor cannot be loaded onto MPS or an Arc A-series GPU.");
        Some(hit.remedy("Load it with `map_location=\"cpu\"`, and move what you need as float32."))
    }
}

impl Search<'_> {
    /// The script may be started in its own folder or in any above it.
    fn named(&mut self, script: &str, pattern: &str) -> Named {
        let mut named = Named::default();
        if pattern.starts_with(['*', '/', '~']) {
            return named;
        }
        let mut paths = Vec::new();
        for start in ancestors(script) {
            let mut places = vec![start.to_owned()];
            for part in pattern.split('/').filter(|part| !matches!(*part, "" | ".")) {
                places = places.iter().flat_map(|place| self.step(place, part, &mut named)).collect();
                named.is_partial |= places.len() > MOST_MATCHES;
                places.truncate(MOST_MATCHES);
            }
            paths.extend(places.into_iter().filter(|path| self.folder.join(path).is_file()));
        }
        paths.sort();
        paths.dedup();
        for path in paths {
            if !self.read.contains_key(&path) && self.read.len() < MOST_READ {
                self.read.insert(path.clone(), checkpoint::read(&self.folder.join(&path), &mut self.budget));
            }
            match self.read.get(&path).cloned().flatten() {
                Some(checkpoint) => named.files.push((path, checkpoint)),
                None => named.is_partial = true,
            }
        }
        named
    }

    /// Where one part of a path leads from `place`, without leaving the project.
    fn step(&mut self, place: &str, part: &str, named: &mut Named) -> Vec<String> {
        if part == ".." {
            return Vec::from_iter((!place.is_empty()).then(|| parent(place).to_owned()));
        }
        if !part.contains('*') {
            return vec![join(place, part)];
        }
        let folder = self.folder.join(place);
        if !self.listed.contains_key(place) && self.listed.len() < MOST_READ {
            let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten().take(MOST_ENTRIES);
            let mut names: Vec<String> = entries.filter_map(|it| it.file_name().into_string().ok()).collect();
            names.sort();
            self.listed.insert(place.to_owned(), names);
        }
        let names = self.listed.get(place);
        named.is_partial |= names.is_none_or(|names| names.len() == MOST_ENTRIES);
        names
            .into_iter()
            .flatten()
            .filter(|name| !name.starts_with('.') && fits(part, name))
            .map(|name| join(place, name))
            .collect()
    }
}

fn fits(pattern: &str, name: &str) -> bool {
    let mut pieces = pattern.split('*');
    let (start, end) = (pieces.next().unwrap_or_default(), pieces.next_back().unwrap_or_default());
    let middle = name.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    middle.is_some_and(|middle| {
        pieces.try_fold(middle, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
    })
}
