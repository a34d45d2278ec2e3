//! Opens the arms behind a parameter such as `distributed`, where every call leaves that on or switches it on.

use super::Project;
use super::imports::WHOLE;
use crate::formula::Scalar;
use crate::python::outline::{BlockId, Gate};

/// Files that use one function, beyond which they are not read again.
const MOST_USERS: usize = 20;

impl Project {
    /// Called before the graph is made. The user may switch the parameter off, so no such arm is certain.
    pub(super) fn open_process_switches(&mut self) {
        for home in 0..self.files.len() {
            for (arm, name) in std::mem::take(&mut self.files[home].outline.behind_switches) {
                if self.is_always_on(home, arm, &name) == Some(true) {
                    let links = self.files[home].outline.links.iter_mut();
                    links.filter(|it| it.to == arm).for_each(|it| it.gate = Gate::Optional);
                }
            }
        }
    }

    fn is_always_on(&self, home: usize, arm: BlockId, name: &str) -> Option<bool> {
        let outline = &self.files[home].outline;
        let signature = self.calls_in(home).signature_around(outline.blocks[arm as usize].at)?;
        let is_on = |value: &Scalar| value.is_on() == Some(true);
        // Any value that is not on, other than the default, may be one that takes the parameter's place.
        let others = self.calls_in(home).values_of(name).iter().filter(|it| !is_on(it)).count();
        if others > usize::from(signature.default_of(name).map(|it| *it != Scalar::Unknown && !is_on(it))?) {
            return None;
        }
        let definition = outline.outermost().rfind(|it| it.name == signature.name)?;
        let uses =
            self.uses_of(home, definition.block).filter(|it| it.1 != WHOLE && !self.files[it.0].is_test());
        let mut users: Vec<usize> = uses.map(|(file, ..)| file).collect();
        users.sort_unstable();
        users.dedup();
        let mut calls =
            users.iter().take(MOST_USERS).flat_map(|&file| self.calls_in(file).to(signature)).peekable();
        Some(calls.peek().is_some() && calls.all(|call| signature.bound(call, name).is_some_and(is_on)))
    }
}
