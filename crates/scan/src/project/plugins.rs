//! Projects without a training script, which an installed trainer loads as a plugin.

use super::file::{File, position};
use super::readme::Readme;
use crate::choices::Choices;
use crate::files::{Format, ancestors, join};

/// Marks the packages that the README or a shell script hands to the trainer, or else that its settings import. They stand
/// in for a training script.
pub fn mark(files: &mut [File], readme: &Readme, top: &str) {
    let own = || files.iter().filter(|file| !file.is_side_matter());
    if own().any(|file| file.outline.traits.has_main && file.is_job()) {
        return;
    }
    let scripted = own().filter(|file| file.format == Format::Shell).flat_map(|file| &file.choices);
    let mut plugins = imported(readme.commands.iter().chain(scripted));
    if plugins.is_empty() {
        plugins = imported(own().filter(|file| file.format == Format::Python).flat_map(|file| &file.choices));
    }
    if plugins.iter().any(String::is_empty) {
        plugins.retain(|plugin| !plugin.is_empty());
        let registering =
            own().filter(|file| file.outline.paths.iter().any(|it| it.ends_with(".register_model")));
        plugins.extend(registering.filter_map(|file| outermost_package(file, files)).map(str::to_owned));
    }
    for file in files.iter_mut().filter(|file| file.format == Format::Python) {
        file.is_plugin =
            plugins.iter().any(|plugin| plugin == file.module() || join(top, plugin) == file.module());
    }
}

fn imported<'a>(choices: impl Iterator<Item = &'a Choices>) -> Vec<String> {
    let imports = choices.flat_map(|it| &it.settings).filter(|it| it.is_import());
    imports.map(|it| it.value.replace('.', "/")).collect()
}

fn outermost_package<'a>(file: &'a File, files: &[File]) -> Option<&'a str> {
    let is_package = |folder: &&str| position(files, &join(folder, "__init__.py")).is_ok();
    ancestors(&file.path).filter(is_package).last()
}
