//! The functions of a program that nothing in it calls or names.

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::Project;
use super::graph::Node;
use super::imports::WHOLE;
use super::reach::Ways;
use crate::files::{Format, Source, indentation};
use crate::hit::Tie;
use crate::python::outline::{Definition, MAIN, TOP};

impl Project {
    /// Those that raise an alarm. A library has none, since its callers are elsewhere.
    pub(super) fn uncalled_functions(&self, loads_files: bool) -> FxHashSet<Node> {
        let mut found =
            if !loads_files && self.shows_all_callers() { self.unreached_functions() } else { Vec::new() };
        let names: FxHashSet<&str> = found.iter().map(|(_, name)| *name).collect();
        if !names.is_empty() {
            let named: FxHashSet<&str> =
                (0..self.files.len()).into_par_iter().flat_map_iter(|it| self.named_in(it, &names)).collect();
            let readme = Source::load(&self.folder, &self.readme.path, Format::Config);
            found.retain(|(_, name)| {
                !named.contains(name) && !readme.as_ref().is_ok_and(|it| it.text.contains(name))
            });
        }
        found.into_iter().map(|(node, _)| node).collect()
    }

    fn shows_all_callers(&self) -> bool {
        let has_hidden_calls = self.files.iter().any(|file| {
            let traits = file.outline.traits;
            traits.loads_by_name
                || traits.looks_up_names
                || traits.looks_up_modules
                || file.format.is_python() && !file.gaps.is_empty()
        });
        !has_hidden_calls
            && !self.is_installable(&self.top)
            && (0..self.files.len()).any(|file| self.is_script(file) && self.is_main_job(file))
    }

    fn unreached_functions(&self) -> Vec<(Node, &str)> {
        let python = || (0..self.files.len()).filter(|&file| self.files[file].format.is_python());
        let is_part = |file: usize| {
            self.imports.is_imported[file] && !self.is_script(file) && !self.files[file].is_settings()
        };
        let starts = python().flat_map(|file| {
            let blocks = [Some(TOP), Some(MAIN), (!is_part(file)).then_some(WHOLE)];
            blocks.into_iter().flatten().map(move |block| self.graph.node(file, block))
        });
        let ways = Ways::search(&self.graph, &starts.collect::<Vec<_>>(), |edge| !edge.is_presumed);
        let mut found = Vec::new();
        for index in python().filter(|&file| is_part(file)) {
            let file = &self.files[index];
            let alarms =
                file.hits.iter().filter(|hit| hit.impact.asks_for_action() && hit.tie != Tie::Required);
            let around = alarms.filter_map(|hit| file.outline.definition_around(hit.range.start()));
            let mut unreached: Vec<&Definition> = around
                .filter(|it| it.class.is_none() && ways.order(self.graph.node(index, it.block)).is_none())
                .collect();
            let Some(source) = unreached.first().and_then(|_| self.source(index)) else { continue };
            unreached.retain(|it| is_plain_function(source.code(), it));
            found.extend(unreached.iter().map(|it| (self.graph.node(index, it.block), it.name.as_str())));
        }
        found
    }

    /// Anywhere but in a comment, their own definition or an import. A setting or a command may name one.
    fn named_in<'n>(&self, file: usize, names: &FxHashSet<&'n str>) -> Vec<&'n str> {
        let Some(source) = self.source(file) else { return Vec::new() };
        let lines = source.code().lines().map(str::trim_start).filter(|line| !line.starts_with('#'));
        let uses = lines.filter(|line| !line.starts_with("from ") || line.contains(" as "));
        let words = uses.flat_map(|line| {
            line.split(|c: char| !c.is_alphanumeric() && c != '_').skip(if line.starts_with("def ") {
                2
            } else {
                0
            })
        });
        words.filter_map(|word| names.get(word).copied()).collect()
    }
}

/// No decorator may hand it on.
fn is_plain_function(code: &str, definition: &Definition) -> bool {
    let Some(above) = code.get(..definition.at.to_usize()).and_then(|it| it.strip_suffix("\ndef ")) else {
        return false;
    };
    let statement = above
        .lines()
        .rfind(|line| indentation(line) == 0 && !line.starts_with([')', '#']) && !line.is_empty());
    !statement.is_some_and(|line| line.starts_with('@'))
}
