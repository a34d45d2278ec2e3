//! Compiled libraries that Python loads by their file's name.

use portproof_model::Target;
use portproof_model::scan::Impact::Blocks;
use ruff_python_ast::ExprCall;
use ruff_text_size::Ranged;

use super::kernels::{RUN_TIME_BUILD, WRITE_A_FALLBACK, tie_of_cuda_source};
use super::system::LINUX;
use crate::files::file_name;
use crate::hit::{Hit, Tie, When};
use crate::python::Reader;
use crate::python::outline::Usage;
use crate::python::syntax::{mentions, method};

#[rustfmt::skip]
const LOADERS: &[&str] = &[
    "ctypes.CDLL", "ctypes.PyDLL", "ctypes.cdll.LoadLibrary", "ctypes.pydll.LoadLibrary",
    "numpy.ctypeslib.load_library",
];
const OF_LINUX: &[&str] =
    &["libc", "libm", "libdl", "librt", "libpthread", "libgcc_s", "libstdc++", "libgomp"];

pub fn call(reader: &mut Reader, call: &ExprCall, name: &str) {
    let is_torchs = matches!(name, "torch.ops.load_library" | "torch.classes.load_library");
    if is_torchs {
        let hit = Hit::new(&RUN_TIME_BUILD, call).tie(tie_of_cuda_source(reader.target));
        reader.report(hit.when(When::LoadsOwnBuild));
    }
    // Only on ROCm does it matter whether torch's library is built here or comes prebuilt.
    let loads = is_torchs && reader.target == Target::Rocm
        || LOADERS.contains(&name)
        || matches!(method(call), Some((_, "dlopen")));
    let first = loads.then(|| call.arguments.iter_source_order().next()).flatten();
    let Some(library) = first.map(|it| reader.taken_arm(it.value())) else { return };
    let path = reader.written_path(library);
    let written = Some(reader.text(library)).filter(|_| !is_torchs).unwrap_or_default();
    let file =
        if path == "*" { written.split(['"', '\'']).find(|it| it.contains(".so")) } else { Some(&*path) };
    let file = file_name(file.unwrap_or_default()).trim_start_matches('*');
    let stem = file.split_once(".so").map(|it| it.0).or(name.starts_with("numpy.").then_some(file));
    if !is_torchs
        && [written, file].iter().any(|it| mentions(it, &["cuda", "libnv", "libcublas", "libcudnn"]))
    {
        let hit = Hit::new(&RUN_TIME_BUILD, call).impact(Blocks).tie(Tie::Required);
        reader.report(hit.remedy(WRITE_A_FALLBACK));
    } else if stem.is_some_and(|it| OF_LINUX.contains(&it)) {
        let is_caught = mentions(reader.code_around(), &["oserror", "except exception", "except:"]);
        let hit = Hit::new(&LINUX, call)
            .note_if(is_caught)
            .tie(Tie::Missing)
            .reason("A Mac has no library of this name.");
        reader.report(hit.remedy("Look it up with `ctypes.util.find_library`, or do without it."));
    } else if let Some(stem) = stem.filter(|it| !it.is_empty() && !it.contains(['.', '*'])) {
        // The project's own library is known by its name, as an extension is.
        reader.refer(stem, Usage::Import, call.range());
    }
}
