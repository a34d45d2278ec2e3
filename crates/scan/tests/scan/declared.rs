//! The commands and plugins that a project's build files declare.

use portproof_model::scan::Route::CudaRequired;

use crate::{needs_cuda_with, scan};

const COMMANDS: [(&str, &str); 3] = [
    (
        "pyproject.toml",
        "[project.scripts]\nfit-net = \"lab.cli:start\"\n[tool.other]\nx = \"lab.other:start\"",
    ),
    ("setup.py", "setup(entry_points={'console_scripts': ['fit-net=lab.cli:start']})"),
    ("setup.cfg", "[options.entry_points]\nconsole_scripts =\n    fit-net = lab.cli:start"),
];

#[test]
fn a_declared_command_is_an_entry_point() {
    let code = "import torch\ndef start():\n    import scan_cuda";
    for build in COMMANDS {
        let found =
            scan(&[build, ("lab/__init__.py", "import torch"), ("lab/cli.py", code), ("lab/other.py", code)]);
        let needy = found.entry_points.iter().filter(|it| it.route == CudaRequired);
        assert_eq!(needy.map(|it| &it.path).collect::<Vec<_>>(), ["lab/cli.py"], "{}", build.0);
    }
}

#[test]
fn the_readme_starts_it_by_its_name() {
    let code = "import torch\ndef start():\n    if args.model == 'big':\n        import scan_cuda";
    let files = [
        COMMANDS[0],
        ("lab/__init__.py", "import torch"),
        ("lab/cli.py", code),
        ("README.md", "$ fit-net --model KIND"),
    ];
    assert!(needs_cuda_with(&[("KIND", "big")], &files));
    assert!(!needs_cuda_with(&[("KIND", "small")], &files));
}

#[test]
fn a_method_for_nerfstudio_runs_the_model_that_its_settings_name() {
    let files = [
        ("pyproject.toml", "[project.entry-points.'nerfstudio.method_configs']\nsplat = 'lab.method:splat'"),
        ("lab/method.py", "from lab.model import Settings\nsplat = Method(model=Settings())"),
        (
            "lab/model.py",
            "import torch\nclass Settings:\n    _target: type = field(default_factory=lambda: NAME)\n\
             class Splat(Model):\n    def get_outputs(self):\n        import scan_cuda\nclass Plain:\n    pass",
        ),
    ];
    assert!(needs_cuda_with(&[("NAME", "Splat")], &files));
    assert!(!needs_cuda_with(&[("NAME", "Plain")], &files));
}
