//! Follows a command's arguments into the script that it starts, which gives them their meaning.

use std::path::Path;

use super::File;
use super::readme::{Readme, ends_with_path};
use crate::choices::{Choices, MOST_VALUES};
use crate::commands;
use crate::files::{Format, Source};
use crate::formula::Scalar;
use crate::python::options::Alias;
use crate::python::syntax::mentions;

/// Of one shell script, beyond which the rest are not followed.
const MOST_CALLS: usize = 20;

pub fn complete(folder: &Path, files: &mut [File], readme: &mut Readme) {
    fill_shell_scripts(folder, files, readme);
    let scripts: Vec<usize> = (0..files.len()).filter(|&it| !files[it].outline.aliases.is_empty()).collect();
    readme.commands.iter_mut().for_each(|command| name_arguments(command, files, &scripts));
    for index in 0..files.len() {
        if files[index].format == Format::Shell {
            let mut commands = std::mem::take(&mut files[index].choices);
            commands.iter_mut().for_each(|command| name_arguments(command, files, &scripts));
            files[index].choices = commands;
        }
    }
}

/// Finds the scripts among the tests that the README starts as the project's work. One that checks the installation is
/// named for a test, and takes no arguments.
pub fn mark_experiments(files: &mut [File], readme: &Readme) {
    let scripts: Vec<usize> = (0..files.len()).filter(|&it| files[it].format == Format::Python).collect();
    for command in &readme.commands {
        let Some((script, arguments)) = started(command, files, &scripts) else { continue };
        let file = &mut files[script];
        let is_check = arguments.is_empty() && mentions(file.stem(), &["test", "check", "verify"]);
        file.is_experiment |= !is_check && !file.imports_test_framework();
    }
}

/// Which script it is `among` some files, and its arguments.
fn started<'c>(command: &'c Choices, files: &[File], among: &[usize]) -> Option<(usize, &'c [String])> {
    let (script, arguments) = command.call.split_first()?;
    let fitting = among.iter().copied().filter(|&file| ends_with_path(&files[file].path, script));
    Some((fitting.min_by_key(|&file| files[file].path.len())?, arguments))
}

/// A script that the README starts with arguments has the commands that those make of it, in place of its blank ones.
fn fill_shell_scripts(folder: &Path, files: &mut [File], readme: &Readme) {
    let scripts: Vec<usize> = (0..files.len()).filter(|&it| files[it].format == Format::Shell).collect();
    let mut calls: Vec<_> = readme.commands.iter().filter_map(|it| started(it, files, &scripts)).collect();
    calls.sort_by_key(|(script, _)| *script);
    for calls in calls.chunk_by(|a, b| a.0 == b.0).filter(|calls| calls.iter().any(|it| !it.1.is_empty())) {
        let script = &mut files[calls[0].0];
        if let Ok(source) = Source::load(folder, &script.path, Format::Shell) {
            let filled = calls
                .iter()
                .take(MOST_CALLS)
                .flat_map(|(_, arguments)| commands::read_called(&source, arguments));
            script.choices = filled.take(MOST_VALUES).collect();
        }
    }
}

/// `-a big`, and a `big` that stands first, may both mean `--arch big`.
fn name_arguments(command: &mut Choices, files: &[File], scripts: &[usize]) {
    let Some((script, arguments)) = started(command, files, scripts) else { return };
    let aliases = files[script].outline.aliases.iter().filter(|it| it.value.is_none());
    let positional = arguments.iter().take_while(|word| !word.starts_with('-'));
    let by_position = aliases.clone().filter(|it| it.is_positional).zip(positional);
    let by_flag = |alias: &Alias| match command.values.iter().find(|(flag, _)| *flag == alias.flag)? {
        (_, Scalar::Text(value)) if alias.flag != alias.option => Some((alias.option.clone(), value.clone())),
        _ => None,
    };
    let named = by_position.map(|(alias, value)| (alias.option.clone(), value.clone()));
    for (option, value) in named.chain(aliases.filter_map(by_flag)).collect::<Vec<_>>() {
        command.add(&option, &value);
        command.give(&option, Scalar::parse(&value));
    }
}
