//! Adjusts the fixes that are right for most projects to what this one does.

use std::collections::BTreeSet;

use portproof_model::scan::FixSafety;

use super::File;
use super::file::position;
use super::graph::{Graph, Node};
use super::imports::WHOLE;
use super::reach::Ways;
use crate::files::{Format, join, parent};
use crate::hit::{Fix, Hit, When};
use crate::patch::HELPER;
use crate::python::outline::{BlockId, TOP};
use crate::rules::api::SEED;
use crate::rules::transfers::TRANSFER;

pub fn adjust(files: &mut [File], graph: &Graph) {
    respect_own_methods(files);
    respect_real_types(files);
    respect_tested_scaler(files);
    respect_other_seeds(files);
    respect_import_order(files);
    respect_early_variables(files, graph);
    respect_listed_modules(files);
    respect_listed_scripts(files);
    respect_remote_code(files, graph);
    respect_settings(files, graph);
    respect_torchscript(files, graph);
}

/// `batch.cuda()` cannot become `batch.to(…)` if the batch's class may have its own idea of either.
fn respect_own_methods(files: &mut [File]) {
    let mut definitions =
        files.iter().filter(|file| !file.is_test()).flat_map(|file| &file.outline.definitions);
    if definitions.any(|it| matches!(it.name.as_str(), "cuda" | "to") && it.class.is_some()) {
        for hit in files.iter_mut().flat_map(|file| &mut file.hits).filter(|hit| hit.is(&TRANSFER)) {
            let edits = std::mem::take(&mut hit.edits_for_any_class);
            hit.fix = hit.fix.take().filter(|_| !edits.is_empty()).map(|fix| Fix { edits, ..fix });
        }
    }
}

/// The helper's tensor types can be called, and nothing else.
fn respect_real_types(files: &mut [File]) {
    if files.iter().any(|file| file.outline.traits.needs_real_type) {
        let hits = files.iter_mut().flat_map(|file| &mut file.hits);
        hits.filter(|hit| hit.when == When::TypeIsOnlyCalled).for_each(|hit| hit.fix = None);
    }
}

/// The helper's scaler is of another class than `torch.cuda.amp.GradScaler`, also on CUDA.
fn respect_tested_scaler(files: &mut [File]) {
    if files.iter().any(|file| file.outline.traits.tests_for_scaler) {
        let makes_one = |fix: &Fix| fix.edits.iter().any(|edit| edit.text.ends_with(".GradScaler"));
        let hits = files
            .iter_mut()
            .flat_map(|file| &mut file.hits)
            .filter(|it| it.fix.as_ref().is_some_and(makes_one));
        hold_back_all(hits, true, "The project tests for this class, so change that test too.");
    }
}

/// On the CPU the helper seeds torch's own generator, which would undo a seed from another file.
fn respect_other_seeds(files: &mut [File]) {
    if files.iter().any(|file| file.outline.traits.seeds_torch && !file.is_test()) {
        let hits = files.iter_mut().flat_map(|file| &mut file.hits).filter(|it| it.is(&SEED));
        hold_back_all(hits, false, "On the CPU the fix may replace a seed that another file has set.");
    }
}

/// The fix then needs review, or with `is_ruled_out` is not offered at all. One that does without the helper stays.
fn hold_back(hit: &mut Hit, is_ruled_out: bool) {
    if hit.fix.as_ref().is_some_and(|fix| !fix.needs_helper()) {
        return;
    }
    hit.fix =
        hit.fix.take().filter(|_| !is_ruled_out).map(|fix| Fix { safety: FixSafety::NeedsReview, ..fix });
}

/// Settings that are taken whole may be copied or saved, which a module among them cannot be. MMEngine refuses an import there.
fn respect_settings(files: &mut [File], graph: &Graph) {
    let uses_engine = files
        .iter()
        .flat_map(|file| &file.outline.paths)
        .any(|it| it.starts_with("mmengine") || it.starts_with("mmcv"));
    for (index, file) in files.iter_mut().enumerate() {
        let is_taken_whole =
            || graph.is_used[graph.node(index, WHOLE)] || !graph.is_used[graph.node(index, TOP)];
        let is_data = file.format == Format::Python
            && file.outline.definitions.is_empty()
            && !file.outline.traits.uses_torch;
        if !is_data || !file.is_settings() || !is_taken_whole() {
            continue;
        }
        let is_refused = uses_engine || file.outline.exports.contains_key("_base_");
        file.hits.iter_mut().for_each(|hit| hold_back(hit, is_refused));
    }
}

/// Isaac Gym refuses to load after torch, and the helper would bring torch into a file that had none.
fn respect_import_order(files: &mut [File]) {
    if files.iter().flat_map(|file| &file.outline.paths).any(|path| path == "isaacgym") {
        let plain = files.iter_mut().filter(|file| !file.outline.traits.uses_torch);
        plain.flat_map(|file| &mut file.hits).for_each(|hit| hold_back(hit, false));
    }
}

/// Holds back the fixes of these hits, and says why.
fn hold_back_all<'h>(hits: impl Iterator<Item = &'h mut Hit>, is_ruled_out: bool, why: &str) {
    for hit in hits.filter(|hit| hit.fix.as_ref().is_some_and(Fix::needs_helper)) {
        hold_back(hit, is_ruled_out);
        hit.detail.get_or_insert_with(|| why.to_owned());
    }
}

/// The files that these blocks lead to.
fn files_behind(graph: &Graph, roots: &[Node]) -> BTreeSet<usize> {
    Ways::search(graph, roots, |_| true).nodes().map(|node| graph.file_of(node)).collect()
}

/// Torch reads variables such as `OMP_NUM_THREADS` as it loads, so the helper must not load it before they are set.
fn respect_early_variables(files: &mut [File], graph: &Graph) {
    const WHY: &str = "The fix would import torch before the script has set its environment.";
    let mut early = Vec::new();
    for (index, file) in files.iter_mut().enumerate() {
        let Some(set_at) = file.outline.sets_environment_at else { continue };
        let imports = graph.edges_from(graph.node(index, TOP)).iter().filter(|edge| edge.at < set_at);
        early.extend(imports.map(|edge| edge.to()).filter(|&node| graph.file_of(node) != index));
        let first_late = file.outline.import_sites.iter().find(|&&site| site > set_at);
        let hits = file.hits.iter_mut().filter(|hit| first_late.is_none_or(|&site| hit.range.start() < site));
        hold_back_all(hits, false, WHY);
    }
    let loaded = files_behind(graph, &early);
    for index in loaded {
        if !files[index].outline.traits.uses_torch {
            hold_back_all(files[index].hits.iter_mut(), false, WHY);
        }
    }
}

/// `setup(scripts=[…])` installs each file by itself, and so may a container's `COPY`.
fn respect_listed_scripts(files: &mut [File]) {
    let listed = |file: &File| -> Vec<String> {
        file.installed_scripts.iter().map(|it| join(parent(&file.path), it)).collect()
    };
    let scripts: Vec<String> = files.iter().flat_map(listed).collect();
    let is_alone = |file: &&mut File| {
        scripts.contains(&file.path) && !scripts.contains(&join(parent(&file.path), &format!("{HELPER}.py")))
    };
    let hits = files.iter_mut().filter(is_alone).flat_map(|file| &mut file.hits);
    hold_back_all(
        hits,
        false,
        &format!("With the fix, add the `{HELPER}.py` beside it wherever this file is listed by name."),
    );
}

/// Hugging Face copies the modules that `auto_map` names into a cache, with only their relative imports.
fn respect_remote_code(files: &mut [File], graph: &Graph) {
    let maps = files.iter().filter(|file| !file.remote_modules.is_empty());
    let mut copied = BTreeSet::new();
    for map in maps {
        let folder = parent(&map.path);
        let named = map
            .remote_modules
            .iter()
            .filter_map(|it| position(files, &join(folder, &format!("{it}.py"))).ok());
        let roots: Vec<Node> =
            named.flat_map(|file| [TOP, WHOLE].map(|block| graph.node(file, block))).collect();
        copied
            .extend(files_behind(graph, &roots).into_iter().filter(|&it| parent(&files[it].path) == folder));
    }
    for index in copied {
        let why = "Hugging Face loads this file apart from the project, so take the device from the model.";
        hold_back_all(files[index].hits.iter_mut(), true, why);
    }
}

/// A project that installs single modules by name would leave the helper behind.
fn respect_listed_modules(files: &mut [File]) {
    let lists: Vec<(String, Vec<String>)> = files
        .iter()
        .filter(|it| !it.installed_modules.is_empty())
        .map(|it| (parent(&it.path).to_owned(), it.installed_modules.clone()))
        .collect();
    for (folder, modules) in lists.iter().filter(|(_, modules)| !modules.iter().any(|it| it == HELPER)) {
        let is_listed = |file: &&mut File| {
            modules.iter().any(|it| it == file.stem())
                && [folder.clone(), join(folder, "src")].iter().any(|it| it == parent(&file.path))
        };
        let hits = files.iter_mut().filter(is_listed).flat_map(|file| &mut file.hits);
        hold_back_all(hits, false, &format!("With the fix, add `{HELPER}` to `py-modules`."));
    }
}

/// TorchScript cannot compile a call of the helper. It compiles all that a scripted function or a `forward` calls,
/// and which modules it gets is not known.
fn respect_torchscript(files: &mut [File], graph: &Graph) {
    let scripts_modules = files.iter().any(|file| file.outline.traits.scripts_code && !file.is_test());
    let called_by = |blocks: &dyn Fn(&File) -> Vec<BlockId>| {
        let of_file = |(index, file)| blocks(file).into_iter().map(move |block| graph.node(index, block));
        let roots: Vec<Node> = files.iter().enumerate().flat_map(of_file).collect();
        Ways::search(graph, &roots, |edge| graph.block_of(edge.to()) != TOP as usize)
    };
    let certain = called_by(&|file| file.outline.scripted.clone());
    let possible = called_by(&|file| {
        let passes = file.outline.definitions.iter().filter(|it| scripts_modules && it.name == "forward");
        passes.map(|it| it.block).collect()
    });
    for (index, file) in files.iter_mut().enumerate() {
        let is_likely = file.outline.traits.scripts_code;
        // The decorator itself is not compiled.
        let is_decorator = |hit: &Hit| matches!(hit.when, When::UnlessPinnedBelow(_));
        for hit in file.hits.iter_mut().filter(|hit| hit.fix.is_some() && !is_decorator(hit)) {
            let node = graph.node(index, hit.block);
            let is_certain = certain.order(node).is_some();
            if is_certain || possible.order(node).is_some() {
                hold_back(hit, is_certain || is_likely);
                hit.detail.get_or_insert_with(|| {
                    "If `torch.jit.script` gets this code, take the device from an input.".to_owned()
                });
            }
        }
    }
}
