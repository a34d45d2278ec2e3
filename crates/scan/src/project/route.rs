//! Chooses the route of each entry point, and puts the scan together.

use std::borrow::Cow;

use portproof_model::Result;
use portproof_model::facts::Place;
use portproof_model::scan::{EntryPoint, Route, Scan, Unread};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::chosen::Chosen;
use super::graph::Edge;
use super::reach::{Reach, State, Ways};
use super::readme::launchers;
use super::runs::{self, Run};
use super::widening::Part;
use super::{File, Placed, Project, advice};
use crate::files::{file_name, unread};
use crate::hit::Tie;
use crate::python::facts::Fact;
use crate::python::outline::{Gate, TOP};
use crate::rules::{device, distributed, loading, precision, settings, transfers};

const DECIDING_LINES: usize = 3;

pub struct Assessment<'a> {
    pub scan: Scan,
    pub placed: Vec<Placed<'a>>,
}

pub struct Judged {
    pub file: usize,
    pub entry: EntryPoint,
    pub uses_torch: bool,
    /// It is named like a training script, or stands in for one.
    pub is_main_job: bool,
    /// It comes to a backward pass or a trainer.
    pub trains: bool,
    /// Of the files that it loads, its own included.
    pub lines: u64,
    /// The setting without which it might not need CUDA.
    pub chosen: Option<Chosen>,
}

impl Project {
    pub fn assess(&self, entry: Option<&str>) -> Result<Assessment<'_>> {
        let entry = entry.map(|entry| self.find_entry(entry)).transpose()?;
        let reach = entry.map_or_else(|| self.overall_reach(), |file| self.reach_of(file));
        let (mut placed, (files, runs)) = rayon::join(
            || self.place_hits(&reach, entry),
            || {
                (
                    entry.map_or_else(|| self.entry_files(), |file| vec![file]),
                    runs::runs(&self.files, &self.readme),
                )
            },
        );
        let listed = self.list_findings(&mut placed);
        let mut judged: Vec<Judged> =
            files.into_par_iter().map(|file| self.judge(file, &placed, &runs)).collect();
        if entry.is_none() && !judged.iter().any(|judged| judged.uses_torch) {
            let mut members = self.library_members();
            members.retain(|&member| judged.iter().all(|judged| judged.file != member));
            judged.par_extend(members.into_par_iter().map(|file| self.judge(file, &placed, &runs)));
            judged.sort_by_key(|judged| judged.file);
        }
        judged.retain(|judged| entry.is_some() || judged.uses_torch || self.is_script(judged.file));
        let gaps: Vec<_> = self
            .gaps
            .iter()
            .filter(|gap| entry.is_none() || self.concerns(&gap.path, &reach))
            .cloned()
            .chain(
                entry
                    .filter(|&file| self.loses_trail(file, &reach))
                    .map(|file| lost_trail(&self.files[file].path)),
            )
            .collect();
        self.mark_unnamed_jobs(&mut judged);
        let principal = self.principal(&judged);
        let (route, deciding) = match entry {
            Some(_) => (judged[0].entry.route, judged[0].entry.deciding.clone()),
            None => self.overall_route(&principal, &judged, &placed),
        };
        let forks = match (route, entry) {
            (Route::CudaRequired, _) => Vec::new(),
            (_, Some(_)) => judged[0].entry.forks.clone(),
            (_, None) => self.overall_forks(&principal.scripts),
        };
        let mut scan = Scan {
            folder: self.folder.to_string_lossy().into_owned(),
            target: self.target,
            entry: entry.map(|file| self.files[file].path.clone()),
            route,
            deciding,
            forks,
            complete: gaps.is_empty(),
            gaps,
            skipped: self.skipped.iter().cloned().chain(listed.shortened).collect(),
            twins: self.twins(&reach),
            findings: listed.findings,
            files: self.files.len() as u32,
            lines: self.files.iter().map(|file| file.lines).sum(),
            checksums: listed.checksums,
            ..Scan::default()
        };
        // A helper script that happens to run is no reason to speak of two tracks.
        let ranked =
            if scan.route == Route::CudaRequired { principal.scripts } else { self.by_importance(&judged) };
        advice::recommend(&mut scan, &ranked);
        scan.entry_points = judged.into_iter().map(|judged| judged.entry).collect();
        Ok(Assessment { scan, placed })
    }

    pub(super) fn reach_of(&self, file: usize) -> Reach {
        let mut reach = Reach::new(&self.graph);
        reach.extend(&self.graph, self.roots_of(file), |module| module == self.graph.node(file, TOP));
        reach
    }

    pub(super) fn is_reached(&self, file: usize, reach: &Reach) -> bool {
        self.files[file].format.is_python() && reach.of(self.graph.node(file, TOP)) != State::Unreached
    }

    fn trains_in(&self, file: usize, reach: &Reach) -> bool {
        let mut facts = self.files[file].outline.facts.iter();
        facts.any(|&(block, fact)| {
            fact == Fact::Trains && reach.of(self.graph.node(file, block)) == State::Runs
        })
    }

    /// Whether a gap may hide something from `reach`. A folder that was not read may hide anything.
    fn concerns(&self, gap: &str, reach: &Reach) -> bool {
        self.find(gap).is_none_or(|file| self.is_reached(file, reach))
    }

    fn judge(&self, file: usize, placed: &[Placed], runs: &[Run]) -> Judged {
        let reach = self.reach_of(file);
        let loaded: Vec<usize> =
            (0..self.files.len()).filter(|&file| self.is_reached(file, &reach)).collect();
        let traits = || loaded.iter().map(|&file| self.files[file].outline.traits);
        let in_state = |state| {
            let reach = &reach;
            placed.iter().filter(move |placed| placed.node.is_some_and(|node| reach.of(node) == state))
        };
        let complete =
            !self.gaps.iter().any(|gap| self.concerns(&gap.path, &reach)) && !self.loses_trail(file, &reach);
        let mut obstacles: Vec<&Placed> = in_state(State::Runs)
            .filter(|it| it.impact.asks_for_action() || it.hit.tie == Tie::Required)
            .collect();
        let needs_several_gpus = self.always_spreads_model(file, &obstacles);
        if obstacles.is_empty() && traits().any(|traits| traits.uses_torch) {
            let settings = placed.iter().filter(|it| it.node.is_none() && it.impact.asks_for_action());
            let may_load = self.device_settings_of(file, &reach);
            obstacles.extend(settings.filter(|it| may_load(it.file, it.hit)));
        }
        if obstacles.is_empty() {
            obstacles = self.obstacles_to_launch(file, placed);
        }
        if obstacles.is_empty() && self.has_other_gpu() {
            // It runs, but some of it, or all, gets off the CPU only by way of CUDA.
            let picks_device = traits().any(|traits| traits.picks_device || traits.selects_target);
            obstacles.extend(in_state(State::Guarded).filter(|placed| {
                let is_move = placed.hit.is(&transfers::TRANSFER) || placed.hit.is(&device::DEVICE);
                matches!(placed.part, Some(Part::Stranded | Part::Blocker)) || is_move && !picks_device
            }));
        }
        // These two fail only with some files or settings, so a certain failure tells more.
        let is_doubtful =
            |placed: &Placed| placed.hit.is(&loading::LOAD) || placed.hit.is(&distributed::NCCL);
        let is_optional = |placed: &Placed| {
            placed.node.is_some()
                && self.files[placed.file].outline.blocks[placed.hit.block as usize].is_conditional
        };
        obstacles.sort_by_key(|it| (it.impact, is_doubtful(it), is_optional(it), it.file != file));
        let plain = self.plain_graph();
        let follows_settings = self.roots_needing_cuda(file, self.needs_of(file, &plain.needs)).is_empty();
        let may_need_cuda = obstacles.iter().any(|it| it.hit.tie == Tie::Required);
        let graph = if follows_settings && may_need_cuda {
            self.graph_of(file, &reach, runs)
        } else {
            Cow::Borrowed(plain)
        };
        let needs = self.needs_of(file, &graph.needs);
        let needy = self.roots_needing_cuda(file, needs);
        let (route, ways) = if needy.is_empty() {
            let route =
                if obstacles.is_empty() && complete { Route::Portable } else { Route::PortableWithChanges };
            let elsewhere = obstacles.first().filter(|first| first.file != file).and_then(|first| first.node);
            let roots = if elsewhere.is_some() { self.roots_of(file) } else { Vec::new() };
            let passes = |edge: &Edge| edge.gate < Gate::Skipped && !edge.is_presumed;
            (route, Ways::search_until(&self.graph, &roots, passes, |node| Some(node) == elsewhere))
        } else {
            let ways = Ways::search(&graph, &needy, |edge| edge.gate == Gate::Always && needs[edge.to()]);
            let order =
                |placed: &Placed| ways.order(placed.node?).filter(|_| placed.hit.tie == Tie::Required);
            obstacles = placed.iter().filter(|placed| order(placed).is_some()).collect();
            obstacles.sort_by_key(|placed| (placed.hit.is(&crate::rules::kernels::CALL), order(placed)));
            (Route::CudaRequired, ways)
        };
        let way =
            obstacles.first().and_then(|first| first.node).map(|node| ways.to(node)).unwrap_or_default();
        let chosen = graph
            .chosen
            .iter()
            .find(|chosen| way.iter().any(|edge| edge.is_chosen && edge.to() == chosen.to));
        let entry = EntryPoint {
            path: self.files[file].path.clone(),
            route,
            deciding: deciding(&obstacles, route),
            forks: if may_need_cuda && needy.is_empty() {
                self.forks_of(file, &graph, needs)
            } else {
                Vec::new()
            },
            import_chain: self.chain(&way),
            stays: route == Route::CudaRequired || needs_several_gpus,
            complete,
        };
        Judged {
            file,
            entry,
            chosen: chosen.filter(|it| route == Route::CudaRequired && !it.value.is_empty()).cloned(),
            uses_torch: route == Route::CudaRequired || traits().any(|traits| traits.uses_torch),
            is_main_job: self.is_main_job(file),
            trains: loaded.iter().any(|&file| self.trains_in(file, &reach)),
            lines: loaded.iter().map(|&file| self.files[file].lines).sum(),
        }
    }

    /// The options for CUDA in the shell scripts that start `file`, if each of those has one.
    fn obstacles_to_launch<'p>(&self, file: usize, placed: &'p [Placed<'p>]) -> Vec<&'p Placed<'p>> {
        let is_option = |it: &&Placed| {
            it.impact.asks_for_action()
                && [&settings::FEATURE, &precision::TF32, &device::DEVICE].iter().any(|rule| it.hit.is(rule))
        };
        let in_script = |script: &File| {
            let index = self.find(&script.path)?;
            let own = placed[placed.partition_point(|it| it.file < index)..]
                .iter()
                .take_while(|it| it.file == index);
            let starts_only_it = script
                .choices
                .iter()
                .flat_map(|it| &it.cited)
                .all(|it| !it.ends_with(".py") || file_name(it) == file_name(&self.files[file].path));
            own.filter(|_| starts_only_it).find(is_option)
        };
        launchers(&self.files[file].path, &self.files)
            .map(in_script)
            .collect::<Option<_>>()
            .unwrap_or_default()
    }

    /// A default such as `backend = "nccl"` is no sign of several GPUs. A model wrapped on every run is.
    fn always_spreads_model(&self, file: usize, obstacles: &[&Placed]) -> bool {
        let mut wrappers = obstacles.iter().filter(|placed| placed.hit.is(&distributed::WRAPPER)).peekable();
        wrappers.peek().is_some() && {
            let always = Ways::search(&self.graph, &self.roots_of(file), |edge| edge.gate == Gate::Always);
            wrappers.any(|placed| placed.node.and_then(|node| always.order(node)).is_some())
        }
    }

    fn chain(&self, way: &[Edge]) -> Vec<Place> {
        let crossings =
            way.iter().filter(|edge| self.graph.file_of(edge.from()) != self.graph.file_of(edge.to()));
        let place = |file: usize, at| {
            Some(Place { path: self.files[file].path.clone(), line: self.source(file)?.line(at) })
        };
        // A script that only names its model in the settings has no line to point at.
        let written = crossings.filter(|edge| !edge.is_chosen || edge.at.to_u32() > 0);
        written.filter_map(|edge| place(self.graph.file_of(edge.from()), edge.at)).collect()
    }
}

fn lost_trail(path: &str) -> Unread {
    let reason = "It starts or loads code that the scan cannot name, and no model was found on the way. \
                  Scan the script that it starts, or the whole project.";
    unread(path, "lost_trail", reason)
}

/// One line of each kind tells more than three of the same.
pub fn deciding(obstacles: &[&Placed], route: Route) -> Vec<u32> {
    let mut kinds = FxHashSet::default();
    let kind =
        |placed: &Placed| (placed.hit.rule.code, (route == Route::CudaRequired).then_some(placed.file));
    first_few(
        obstacles.iter().filter(|placed| kinds.insert(kind(placed))).filter_map(|placed| placed.finding),
    )
}

pub fn first_few(findings: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut few = Vec::new();
    for finding in findings {
        if few.len() < DECIDING_LINES && !few.contains(&finding) {
            few.push(finding);
        }
    }
    few
}
