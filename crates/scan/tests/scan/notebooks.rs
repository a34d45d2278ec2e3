//! Magics and shell lines.

use portproof_model::scan::Route::{self, CudaRequired, Portable, PortableWithChanges};

use crate::patches::apply;
use crate::{Files, notebook, project, scan_entry};

fn route(cells: &[&str], others: Files) -> Route {
    scan_entry("a.ipynb", &[&[("a.ipynb", &notebook(cells)[..])], others].concat()).route
}

#[test]
fn code_and_commands_count_whatever_magic_they_stand_under() {
    for (cell, expected) in [
        ("%%writefile train.py\nimport flash_attn", CudaRequired),
        ("%%writefile train.py\nx.cuda()", PortableWithChanges),
        ("%%writefile notes.txt\nx.cuda()", Portable),
        ("%%writefile go.sh\nnvcc a.cu", PortableWithChanges),
        ("%timeit -n 10 -r2 -q x.cuda()", PortableWithChanges),
        ("!pip install numpy \\\n  flash-attn", PortableWithChanges),
        ("%load_ext cudf.pandas", CudaRequired),
        ("%%cuda\n__global__ void f() {}", CudaRequired),
        ("!nvidia-smi", Portable),
        ("from google.colab import files", PortableWithChanges),
        (
            "import sys\nif 'google.colab' in sys.modules:\n    from google.colab import drive\n    !pip install flash-attn",
            Portable,
        ),
    ] {
        assert_eq!(route(&["import torch", cell], &[]), expected, "{cell}");
    }
}

#[test]
fn a_notebook_needs_what_it_starts() {
    let fused = notebook(&["import flash_attn"]);
    let others = [("pkg/go.py", "import flash_attn"), ("common.ipynb", &fused[..])];
    for cell in [
        "!python pkg/go.py --seed 1",
        "!cd . && python -m pkg.go",
        "%run -i pkg/go.py",
        "%run ./common.ipynb",
    ] {
        assert_eq!(route(&[cell], &others), CudaRequired, "{cell}");
    }
    assert_eq!(route(&["!cat pkg/go.py"], &others), Portable);
}

#[test]
fn a_cell_with_names_of_its_own_gets_neither_the_import_nor_a_fix() {
    for magic in ["%%timeit", "%%writefile b.py"] {
        let apart = format!("{magic}\nimport torch\nx.cuda()");
        let folder = project(&[("a.ipynb", &notebook(&[&apart, "import torch\ny.cuda()"]))]);
        apply(folder.path(), true);
        let text = std::fs::read_to_string(folder.path().join("a.ipynb")).unwrap();
        assert!(text.find("x.cuda()").unwrap() < text.find("import portproof_device").unwrap(), "{text}");
        assert!(!text.contains("y.cuda()"));
    }
}

#[test]
fn the_helper_is_there_after_a_change_of_folder() {
    let folder = project(&[("notebooks/a.ipynb", &notebook(&["%cd ..", "import torch\nx.cuda()"]))]);
    apply(folder.path(), false);
    assert!(folder.path().join("portproof_device.py").exists());
}
