//! Lowers to notes the hits that do no harm as the project stands. They keep their fixes.

use portproof_model::scan::Impact;
use rustc_hash::FxHashSet;

use super::imports::WHOLE;
use super::reach::State;
use super::runs::runs;
use super::uncalled::Uncalled;
use super::{File, Project};
use crate::files::file_name;
use crate::formula::Scalar;
use crate::hit::{Hit, Tie, When};
use crate::python::facts::Word;
use crate::rules::unread::NEVER_READ;
use crate::rules::workers::{LAMBDA, STATE, UNGUARDED_MAIN};

const NO_WORKERS: &str = "It does no harm while the option for the number of workers is 0.";

impl Project {
    /// The graph is made first, so a need for CUDA in such code still counts where every arm has one.
    pub(super) fn settle_idle(&mut self) {
        let changed: FxHashSet<Word> = self
            .files
            .iter()
            .flat_map(|file| file.outline.changed_constants.iter().chain(&file.outline.opened_modules))
            .copied()
            .collect();
        let loads_files =
            self.files.iter().any(|file| !file.outline.loaders.is_empty() || file.outline.traits.runs_text);
        let uncalled = self.uncalled();
        // What is guarded must keep its impact, by which the patch knows the moves that change together.
        let reach = (!uncalled.is_empty()).then(|| self.overall_reach());
        let has_no_workers = self.has_no_workers();
        let why = |index: usize, hit: &Hit| {
            let is_open = || {
                reach.as_ref().is_some_and(|it| it.of(self.graph.node(index, hit.block)) != State::Guarded)
            };
            let needs_workers = [&UNGUARDED_MAIN, &LAMBDA, &STATE].iter().any(|it| hit.is(it));
            self.why_idle(index, hit, &changed, loads_files)
                .or_else(|| why_uncalled(index, hit, &uncalled).filter(|_| is_open()))
                .or_else(|| (has_no_workers && needs_workers).then(|| NO_WORKERS.to_owned()))
        };
        let hits = self.files.iter().enumerate().flat_map(|(index, file)| {
            file.hits.iter().enumerate().map(move |(number, hit)| (index, number, hit))
        });
        let alarms = hits.filter(|(.., hit)| hit.impact.asks_for_action());
        let idle: Vec<_> =
            alarms.filter_map(|(index, number, hit)| Some((index, number, why(index, hit)?))).collect();
        for (index, number, why) in idle {
            let hit = &mut self.files[index].hits[number];
            let rest = hit.detail.take().map(|it| format!(" {it}")).unwrap_or_default();
            (hit.impact, hit.detail) = (Impact::Note, Some(why + &rest));
        }
    }

    /// Only options start any, and every default, command and settings file leaves those at 0.
    fn has_no_workers(&self) -> bool {
        let options: FxHashSet<&String> =
            self.files.iter().flat_map(|file| &file.outline.worker_options).collect();
        let insists = |file: &File| file.outline.traits.insists_on_workers || file.outline.traits.starts_pool;
        if options.is_empty() || self.files.iter().any(insists) {
            return false;
        }
        let runs = runs(&self.files, &self.readme);
        let choices =
            || self.files.iter().flat_map(|file| file.choices.iter().chain([&file.outline.defaults]));
        let is_off = |option: &String| {
            // A short flag is an option under another name.
            let aliases =
                self.files.iter().flat_map(|file| &file.outline.aliases).filter(|it| it.option == *option);
            let keys: FxHashSet<&String> = aliases.map(|it| &it.flag).chain([option]).collect();
            let written = choices().flat_map(|it| &it.values).filter(|(key, _)| keys.contains(key));
            let run = runs.iter().flat_map(|run| keys.iter().filter_map(|key| Some(run.value_of(key)?.0)));
            let mut counts = written.map(|(_, count)| count).chain(run).peekable();
            counts.peek().is_some() && counts.all(|count| *count == Scalar::Number(0.0))
        };
        options.into_iter().all(is_off)
    }

    fn why_idle(
        &self,
        index: usize,
        hit: &Hit,
        changed: &FxHashSet<Word>,
        loads_files: bool,
    ) -> Option<String> {
        let file = &self.files[index];
        let is_fixed = |name: &String| {
            [name, file_name(file.module())].iter().all(|it| !changed.contains(&Word::of(it)))
        };
        let mut arms = file.outline.dormant.iter().filter(|arm| arm.range.contains_range(hit.range));
        if let Some(arm) = arms.find(|arm| arm.constants.iter().all(is_fixed)) {
            return Some(arm.constants.first().map_or_else(
                || "No run comes to this line.".to_owned(),
                |name| format!("It does not run until `{name}` is changed."),
            ));
        }
        if let When::OthersRead(name) = hit.when
            && !loads_files
            && !self.may_be_read_elsewhere(index, name)
        {
            return Some(NEVER_READ.to_owned());
        }
        (hit.is(&LAMBDA) && self.is_made_for_each_sample(index, hit))
            .then(|| "It is made anew for each sample, inside the worker.".to_owned())
    }

    /// Settings and a library's variables are there to be read, and so is all of a module that is handed on whole.
    fn may_be_read_elsewhere(&self, index: usize, variable: Word) -> bool {
        if self.files[index].is_settings() {
            return true;
        }
        if !self.imports.is_imported[index] {
            return !self.is_script(index) && (self.is_installable(&self.top) || !self.has_script());
        }
        let mut paths = self.files.iter().flat_map(|file| &file.outline.paths);
        let mut crossings = self.imports.crossings.iter().flatten();
        let mut stars = self.files.iter().flat_map(|file| &file.outline.star_imports);
        let name = file_name(self.files[index].module());
        self.is_installable(&self.top)
            || stars.any(|path| path.rsplit('.').next() == Some(name))
            || paths.any(|path| path.split('.').any(|part| Word::of(part) == variable))
            || crossings.any(|it| it.file == index && it.to == WHOLE && it.from != WHOLE)
    }

    fn has_script(&self) -> bool {
        (0..self.files.len()).any(|file| self.is_script(file))
    }

    /// The function that holds `hit` is called by `__getitem__` methods alone.
    fn is_made_for_each_sample(&self, home: usize, hit: &Hit) -> bool {
        let maker = self.files[home].outline.definition_around(hit.range.start());
        maker.filter(|it| it.class.is_none()).is_some_and(|maker| {
            let mut uses = self.uses_of(home, maker.block).filter(|(_, from, _)| *from != WHOLE).peekable();
            uses.peek().is_some()
                && uses.all(|(file, from, _)| {
                    let outline = &self.files[file].outline;
                    let user = outline.definition_around(outline.blocks[from as usize].at);
                    user.is_some_and(|it| it.name == "__getitem__")
                })
        })
    }
}

fn why_uncalled(index: usize, hit: &Hit, uncalled: &Uncalled) -> Option<String> {
    let (_, name) = uncalled.get(&index)?.iter().find(|(range, _)| range.contains_range(hit.range))?;
    (hit.tie != Tie::Required).then(|| format!("Nothing that the project runs uses `{name}`."))
}
