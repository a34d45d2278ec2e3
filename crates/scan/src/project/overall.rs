//! The project's route, from those of the entry points that stand for it.

use portproof_model::Target;
use portproof_model::scan::{Impact, Route};
use rustc_hash::FxHashSet;

use super::builds::Build;
use super::readme::launchers;
use super::route::{Judged, deciding, first_few};
use super::{Placed, Project};
use crate::files::{join, parent};
use crate::hit::{Tie, When};
use crate::python::syntax::{has_word, mentions};

/// A script is a helper if another loads this many times as much of the project.
const MINOR_BY: u64 = 4;
/// Below this, one script is as small as another.
const FEWEST_LINES: u64 = 50;

/// The entry points that stand for the project.
pub struct Principal<'j> {
    pub scripts: Vec<&'j Judged>,
    need_cuda: bool,
}

impl Project {
    /// The entry points that use torch, those that stand for the project first.
    pub(super) fn by_importance<'j>(&self, judged: &'j [Judged]) -> Vec<&'j Judged> {
        let mut ranked: Vec<&Judged> = judged.iter().filter(|judged| judged.uses_torch).collect();
        ranked.sort_by_key(|judged| (self.remoteness(judged.file), !judged.is_main_job));
        ranked
    }

    /// A main job that is no test, benchmark or vendored code.
    fn is_own_job(&self, judged: &Judged) -> bool {
        judged.is_main_job && !self.is_side_matter(judged.file)
    }

    /// A script that is seen to train is a main job if its name hints at that, or if no script is named like one.
    pub(super) fn mark_unnamed_jobs(&self, judged: &mut [Judged]) {
        let has_named = judged.iter().any(|it| it.uses_torch && self.is_own_job(it));
        for judged in judged.iter_mut().filter(|it| it.trains) {
            let file = judged.file;
            judged.is_main_job |= self.is_script(file)
                && !self.only_applies(file)
                && !self.is_example(file)
                && !self.imports.is_imported[file]
                && (!has_named || has_word(self.files[file].stem(), &["train"]));
        }
    }

    /// A small helper says little about a project, however near the top it lies.
    fn is_minor(&self, judged: &Judged, most_lines: u64) -> bool {
        !judged.is_main_job
            && judged.lines.max(FEWEST_LINES) * MINOR_BY < most_lines
            && !self.readme.names(&self.files[judged.file].path, &self.files)
    }

    pub(super) fn principal<'j>(&self, judged: &'j [Judged]) -> Principal<'j> {
        let nearest = self.nearest(judged);
        if self.most_need_cuda(&nearest) {
            return Principal { scripts: nearest, need_cuda: true };
        }
        let put_forward = self.put_forward(judged);
        Principal { need_cuda: put_forward.is_some(), scripts: put_forward.unwrap_or(nearest) }
    }

    fn nearest<'j>(&self, judged: &'j [Judged]) -> Vec<&'j Judged> {
        let mut principal = self.by_importance(judged);
        let own = principal.iter().filter(|it| !self.is_side_matter(it.file));
        let most_lines = own.map(|it| it.lines).max().unwrap_or_default();
        principal.retain(|it| !self.is_minor(it, most_lines));
        if principal.iter().any(|judged| self.is_own_job(judged)) {
            // What the training imports is its helper, even with a self-test at its end.
            let jobs = principal.iter().filter(|judged| judged.is_main_job);
            let imported: FxHashSet<usize> = jobs
                .flat_map(|job| &self.imports.crossings[job.file])
                .map(|crossing| crossing.file)
                .collect();
            let is_helper = |file| self.is_web_demo(file) || self.is_script(file) && imported.contains(&file);
            principal.retain(|judged| judged.is_main_job || !is_helper(judged.file));
        }
        // The methods that a paper compares itself with do not stand for it.
        let is_rival = |file: usize| mentions(parent(&self.files[file].path), &["baseline"]);
        if principal.iter().any(|it| self.is_own_job(it) && !is_rival(it.file)) {
            principal.retain(|judged| !is_rival(judged.file));
        }
        principal
            .retain(|judged| !self.has_plain_version(judged.file) && !self.only_wraps_training(judged.file));
        let nearest = principal.first().map(|first| self.remoteness(first.file));
        let (mut principal, further): (Vec<_>, Vec<_>) =
            principal.into_iter().partition(|judged| Some(self.remoteness(judged.file)) == nearest);
        // A name like `run.py` says too little to silence a training script below it.
        if !principal.iter().any(|it| it.is_main_job && self.files[it.file].stem() != "run") {
            principal.extend(self.jobs_below(&principal, &further));
        }
        // In a collection of projects, a folder each, every folder's training script counts however deep it lies.
        let job_folder = |judged: &Judged| {
            let (folder, _) = self.files[judged.file].path.split_once('/')?;
            self.is_own_job(judged).then_some(folder)
        };
        let mut folders: FxHashSet<&str> = principal.iter().filter_map(|judged| job_folder(judged)).collect();
        if folders.len() > 1 {
            principal
                .extend(further.into_iter().filter(|it| job_folder(it).is_some_and(|it| folders.insert(it))));
        }
        principal
    }

    /// `net-cuda/train.py` beside `net/train.py`, or `train_cuda.py` beside `train.py`, is a faster version that can be
    /// passed over, unless the README runs only that.
    fn has_plain_version(&self, file: usize) -> bool {
        let path = &self.files[file].path;
        let is_documented = |path: &str| self.readme.names(path, &self.files);
        ["_cuda", "-cuda", "_cu", "-cu", "_triton", "-triton"]
            .iter()
            .flat_map(|mark| ["/", "."].map(|end| path.replacen(&format!("{mark}{end}"), end, 1)))
            .filter(|plain| plain != path && self.find(plain).is_some_and(|it| self.is_script(it)))
            .any(|plain| is_documented(&plain) || !is_documented(path))
    }

    /// `train_fast.py` that imports the `train.py` beside it and defines nothing, where the README runs other things.
    fn only_wraps_training(&self, index: usize) -> bool {
        let file = &self.files[index];
        let plain = self.find(&join(parent(&file.path), "train.py")).filter(|&it| self.is_script(it));
        file.stem().starts_with("train_")
            && file.outline.definitions.is_empty()
            && self.imports.crossings[index].iter().any(|it| Some(it.file) == plain)
            && self.readme.commands.iter().any(|it| !it.call.is_empty())
            && !self.readme.names(&file.path, &self.files)
    }

    /// Where only helpers lie at the top, the nearest training scripts have a say too, unless the README passes them over.
    fn jobs_below<'j>(&self, top: &[&'j Judged], further: &[&'j Judged]) -> Vec<&'j Judged> {
        let is_job = |it: &&Judged| self.is_own_job(it) && !self.is_example(it.file);
        let mut jobs: Vec<&Judged> = further.iter().copied().filter(is_job).collect();
        let nearest = jobs.first().map(|first| self.remoteness(first.file));
        jobs.retain(|judged| Some(self.remoteness(judged.file)) == nearest);
        let is_documented = |judged: &&Judged| self.readme.names(&self.files[judged.file].path, &self.files);
        if jobs.iter().any(is_documented) || !top.iter().any(is_documented) { jobs } else { Vec::new() }
    }

    /// `train_other.py` comes second to the `train.py` beside it, unless the README runs only the former.
    fn is_variant_of(&self, other: usize, plain: usize) -> bool {
        let (other, plain) = (&self.files[other], &self.files[plain]);
        let is_documented = |path| self.readme.names(path, &self.files);
        plain.stem() == "train"
            && other.stem().starts_with("train_")
            && parent(&other.path) == parent(&plain.path)
            && (is_documented(&plain.path) || !is_documented(&other.path))
    }

    fn most_need_cuda(&self, principal: &[&Judged]) -> bool {
        let is_required = |judged: &&&Judged| judged.entry.route == Route::CudaRequired;
        let main_jobs = || principal.iter().filter(|judged| judged.is_main_job);
        let plainest = main_jobs().filter(is_required).any(|plain| {
            main_jobs().all(|other| is_required(&other) || self.is_variant_of(other.file, plain.file))
        });
        let main_job_needs_cuda =
            main_jobs().filter(is_required).count() * 2 + usize::from(plainest) > main_jobs().count();
        let required = principal.iter().filter(is_required).count();
        // If all of the training can move, that breaks a tie.
        let tie_breaker =
            usize::from(main_jobs().next().is_some() && main_jobs().all(|judged| !is_required(&judged)));
        // Without any training, the work is what applies a model, or the modules of a library.
        let is_work = |it: &&&Judged| match main_jobs().next() {
            Some(_) => it.is_main_job,
            None => {
                is_required(it)
                    || self.only_applies(it.file)
                    || !self.is_script(it.file) && self.files[it.file].passes().next().is_some()
            }
        };
        let documented: Vec<_> = principal
            .iter()
            .filter(is_work)
            .filter(|it| self.readme.names(&self.files[it.file].path, &self.files))
            .collect();
        let documented_work_moves = !documented.is_empty() && !documented.iter().any(is_required);
        main_job_needs_cuda
            || !documented_work_moves && required > 0 && required * 2 >= principal.len() + tie_breaker
    }

    /// The scripts that the project itself puts forward, if that settles that it needs CUDA: the README's training,
    /// starting with its first, or where there is no training, whatever the README or a shell script starts.
    fn put_forward<'j>(&self, judged: &'j [Judged]) -> Option<Vec<&'j Judged>> {
        let own = || judged.iter().filter(|it| it.uses_torch && !self.is_side_matter(it.file));
        let path = |it: &Judged| self.files[it.file].path.as_str();
        let mention = |it: &Judged| self.readme.first_mention(path(it), &self.files);
        let is_required = |it: &&Judged| it.entry.route == Route::CudaRequired;
        own().find(is_required)?;
        let mut started: Vec<&Judged> = if own().any(|it| it.is_main_job) {
            own().filter(|it| it.is_main_job && mention(it).is_some()).collect()
        } else {
            own()
                .filter(|it| mention(it).is_some() || launchers(path(it), &self.files).next().is_some())
                .collect()
        };
        // Without training, what the README runs itself comes before the steps of its shell scripts.
        let is_run_directly = |it: &&Judged| !it.is_main_job && self.readme.runs(path(it), &self.files);
        if started.iter().any(is_run_directly) {
            started.retain(is_run_directly);
        }
        // Beside the script that bears the project's name, the others are its baselines.
        let is_namesake = |it: &&Judged| self.readme.is_title_in(self.files[it.file].stem());
        let is_plain = |it: &&Judged| matches!(self.files[it.file].stem(), "train" | "main");
        if started.iter().any(is_namesake) && !started.iter().any(is_plain) {
            started.retain(is_namesake);
        }
        // One command may fit several scripts. It then says nothing against the one that can move.
        started.sort_by_cached_key(|it| (mention(it).unwrap_or(usize::MAX), is_required(it)));
        let lead = usize::from(is_required(started.first()?));
        (started.iter().copied().filter(is_required).count() * 2 + lead > started.len()).then_some(started)
    }

    pub(super) fn overall_route(
        &self,
        Principal { scripts: principal, need_cuda }: &Principal,
        judged: &[Judged],
        placed: &[Placed],
    ) -> (Route, Vec<u32>) {
        if *need_cuda {
            let required = principal.iter().filter(|it| it.entry.route == Route::CudaRequired);
            return (
                Route::CudaRequired,
                first_few(required.flat_map(|judged| judged.entry.deciding.clone())),
            );
        }
        let mut obstacles: Vec<&Placed> = placed
            .iter()
            .filter(|placed| placed.impact.asks_for_action() && !self.files[placed.file].is_test())
            .collect();
        let is_native =
            |placed: &&Placed| placed.hit.when == When::KernelIsNeeded && placed.impact == Impact::Blocks;
        let has_other_build =
            self.target == Target::Rocm || self.files.iter().any(|file| file.build == Build::CpuHalf);
        if principal.is_empty() && !has_other_build && obstacles.iter().any(is_native) {
            obstacles.retain(is_native);
            return (Route::CudaRequired, deciding(&obstacles, Route::CudaRequired));
        }
        obstacles.sort_by_key(|placed| {
            (self.is_side_matter(placed.file), placed.hit.tie != Tie::Required, placed.impact)
        });
        let of_entries = principal.iter().flat_map(|judged| judged.entry.deciding.clone());
        let deciding = first_few(of_entries.chain(deciding(&obstacles, Route::PortableWithChanges)));
        let is_clean = deciding.is_empty()
            && self.gaps.is_empty()
            && judged.iter().all(|judged| judged.entry.route == Route::Portable);
        let of_others = judged.iter().flat_map(|judged| judged.entry.deciding.clone());
        (
            if is_clean { Route::Portable } else { Route::PortableWithChanges },
            first_few(deciding.into_iter().chain(of_others)),
        )
    }
}
