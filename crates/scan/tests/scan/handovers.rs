//! Code that a script runs without importing it: as another process, or by a name from its settings.

use portproof_model::Target;
use portproof_model::scan::Route::{CudaRequired, Portable, PortableWithChanges};

use crate::{Files, alarms, project, scan, scan_entry};

const NET: (&str, &str) = ("lab/net.py", "class Net:\n    def forward(self, x):\n        return x.cuda()");
const ALARM: &str = "lab/net.py:3 cuda-transfer";
/// With it, the model is no longer a module that nothing imports.
const PLOT: (&str, &str) = ("plot.py", "import lab.net\nif __name__ == '__main__':\n    draw()");
const FIT: (&str, &str) = (
    "lab/fit.py",
    "import torch\ndef main():\n    import flash_attn\nif __name__ == '__main__':\n    main()",
);

fn alarms_of_training(files: Files) -> Vec<String> {
    alarms(&scan_entry("train.py", files))
}

#[test]
fn a_launcher_needs_what_its_script_needs() {
    let jobs = ("jobs.py", "import subprocess\ndef submit(words):\n    subprocess.Popen(args=words)");
    for start in [
        "os.system('python lab/fit.py --rate 1')",
        "command = 'python3.10 -u ./lab/fit.py --rate %d' % rate\nos.system(command)",
        "os.system(f'OMP_NUM_THREADS={n} python {root}/fit.py')",
        "os.system('python -m torch.distributed.launch --nproc_per_node 2 lab/fit.py')",
        "submit(['python', 'lab/fit.py'])\nfrom jobs import submit",
        "subprocess.run(['torchrun', '--standalone', 'lab/fit.py'])",
        "subprocess.run([sys.executable, '-m', 'lab.fit'])",
    ] {
        let found =
            scan_entry("go.py", &[("go.py", &format!("import os, subprocess, sys\n{start}")), FIT, jobs]);
        assert_eq!(found.route, CudaRequired, "{start}");
        assert_eq!(found.entry_points[0].import_chain[0].line, 2, "{start}");
    }
}

#[test]
fn a_command_that_is_only_shown_or_names_another_file_starts_nothing() {
    for code in [
        "print('python lab/fit.py')\nos.system(other)",
        "hint = 'python lab/fit.py'\nos.system('git status')",
        "os.system('python misfit.py')",
        "os.system('python other/fit.py')",
        "os.system('cp lab/fit.py backup')",
    ] {
        let found = scan_entry("go.py", &[("go.py", &format!("import os\n{code}")), FIT]);
        assert_eq!(found.route, Portable, "{code}");
    }
}

#[test]
fn a_launched_script_keeps_its_main_guard() {
    let work = ("work.py", "import multiprocessing\nif __name__ == '__main__':\n    multiprocessing.Pool()");
    assert_eq!(alarms(&scan(&[("go.py", "import os\nos.system('python work.py')"), work])), [""; 0]);
}

#[test]
fn a_loader_comes_to_what_the_settings_name() {
    for load in ["hydra.utils.get_class(name)", "pydoc.locate(name)", "importlib.import_module(name)"] {
        let train = format!("import torch, hydra, importlib, pydoc\n{load}.run()");
        for settings in ["_target_: lab.net.Net", "class: Net", "source: lab.net"] {
            let files = [("train.py", &train[..]), ("a.yaml", settings), NET, PLOT];
            assert_eq!(alarms_of_training(&files), [ALARM], "{load} {settings}");
        }
        assert_eq!(
            alarms_of_training(&[("train.py", &train), ("a.yaml", "class: Other"), NET, PLOT]),
            [""; 0]
        );
    }
}

#[test]
fn a_script_that_the_readme_runs_is_not_loaded_by_name() {
    let train = ("train.py", "import torch, pydoc\npydoc.locate(name).run()");
    let viewer = ("viewer.py", "class Viewer:\n    x.cuda()\nif __name__ == '__main__':\n    Viewer()");
    let readme = ("README.md", "python -u viewer.py --title Viewer");
    assert_eq!(alarms_of_training(&[train, viewer, readme]), [""; 0]);
}

#[test]
fn other_ways_to_a_model_are_followed() {
    let listing = "import glob\n__all__ = [stem(path) for path in glob.glob('*.py')]";
    let registered =
        NET.1.replace("class Net:", "@register('net')\nclass Net:").replace("x):\n       ", "x):");
    let ways: [Files; 4] = [
        &[("train.py", "import lab, lab.net\nlab.__dict__[name].Net().run()"), NET],
        &[("train.py", "import importlib\nimportlib.import_module(f'lab.{app}.net').run()"), NET, PLOT],
        &[("train.py", "parser.add_argument('--config', default='lab/net.py')\nrun()"), NET, PLOT],
        &[("train.py", "from lab import *\nrun()"), ("lab/__init__.py", listing), (NET.0, &registered)],
    ];
    for files in ways {
        assert_eq!(alarms_of_training(files), [ALARM], "{}", files[0].1);
    }
}

#[test]
fn a_file_that_is_loaded_by_its_written_path_counts_as_imported() {
    let route = |load: &str| {
        let train = format!("import torch\n{load}");
        scan_entry("train.py", &[("train.py", &train), ("lab/net.py", "import flash_attn"), PLOT]).route
    };
    assert_eq!(route("run_path(os.path.join(root, 'lab', 'net.py'))"), CudaRequired);
    assert_eq!(route("spec_from_file_location('net', './lab/net.py')"), CudaRequired);
    assert_ne!(route("run_path('other/net.py')"), CudaRequired);
}

#[test]
fn a_job_whose_trail_is_lost_is_not_called_portable() {
    for start in ["os.system(sweep['command'])", "os.system('sh all.sh')", "pydoc.locate(name).run()"] {
        let files = [("train.py", &format!("import os, pydoc\n{start}")[..]), NET, PLOT];
        let found = scan_entry("train.py", &files);
        assert_eq!((found.route, found.complete), (PortableWithChanges, false), "{start}");
        assert_eq!(found.gaps[0].code, "lost_trail");
        let whole = scan(&files);
        assert!(whole.complete && !whole.entry_points[1].complete, "the project's scan reads every file");
    }
    let own_model = "import os\nclass Own:\n    def forward(self): ...\nos.system(notify)\nOwn()";
    for train in ["import os, torch\nos.system('mkdir out')", own_model] {
        assert_eq!(scan_entry("train.py", &[("train.py", train), NET, PLOT]).route, Portable, "{train}");
    }
}

#[test]
fn the_name_of_the_projects_folder_hides_no_package() {
    let (train, net) = ("import torch\nimport lab.nets.wide\nfit()", "import flash_attn");
    for (folder, wide) in [("other", "lab/nets"), ("lab", "lab/nets"), ("lab", "nets")] {
        let paths =
            ["train.py", "__init__.py", &format!("{wide}/wide.py")].map(|it| format!("{folder}/{it}"));
        let root = project(&[(&paths[0], train), (&paths[1], ""), (&paths[2], net)]);
        let found = portproof_scan::scan(&root.path().join(folder), Target::Mps, Some("train.py")).unwrap();
        assert_eq!(found.route, CudaRequired, "{folder} {wide}");
    }
}

#[test]
fn a_name_that_each_arm_imports_needs_cuda_if_each_of_them_does() {
    let (fused, plain) = ("def run():\n    import flash_attn", "def run(): ...");
    for start in [
        "if kind == 1:\n    from a import net\nelse:\n    from b import net\nnet.run()",
        "if kind == 1:\n    net = importlib.import_module('a.net')\nelse:\n    net = importlib.import_module('b.net')\ngetattr(net, 'run')()",
    ] {
        let train = format!("import torch, importlib\n{start}");
        for (second, needs_cuda) in [(fused, true), (plain, false)] {
            let scan = crate::scan(&[("train.py", &train), ("a/net.py", fused), ("b/net.py", second)]);
            assert_eq!(scan.route == CudaRequired, needs_cuda, "{start}");
        }
    }
}

#[test]
fn a_neighbour_may_put_a_folder_on_the_path() {
    for (config, needs_cuda) in [("import sys\nsys.path.insert(0, common)", true), ("", false)] {
        let scan = crate::scan_entry(
            "main/train.py",
            &[
                ("main/train.py", "import torch, config\nfrom base import Trainer\nTrainer()"),
                ("main/config.py", config),
                ("main/model.py", "import flash_attn"),
                ("common/base.py", "import model\nclass Trainer: ..."),
            ],
        );
        assert_eq!(scan.route == CudaRequired, needs_cuda);
    }
}

#[test]
fn mmengines_runner_builds_what_the_configuration_names() {
    let found = crate::scan_entry(
        "tools/train.py",
        &[
            (
                "tools/train.py",
                "from mmengine.runner import Runner\nif __name__ == '__main__':\n    Runner.from_cfg(cfg).train()",
            ),
            ("det/__init__.py", "from .heads import Head"),
            ("det/heads.py", "class Head:\n    def forward(self, x):\n        return x.cuda()"),
            ("configs/base.py", "model = dict(type='Head')"),
        ],
    );
    assert_eq!(crate::alarms(&found), ["det/heads.py:3 cuda-transfer"]);
}

#[test]
fn a_script_answers_for_options_that_all_its_launchers_give() {
    let route = |second: &str| {
        let files =
            [("train.py", "import torch\nfit()"), ("a.sh", "python train.py --tf32 True"), ("b.sh", second)];
        crate::scan(&files).entry_points[0].route
    };
    assert_eq!(route("python train.py --device cuda"), portproof_model::scan::Route::PortableWithChanges);
    assert_eq!(route("python train.py"), portproof_model::scan::Route::Portable);
}

#[test]
fn a_name_with_a_fixed_last_word_loads_no_other_module() {
    let route = |name: &str| {
        let script = format!("import importlib, torch\nimportlib.import_module({name})");
        let model = "import tinycudann\nclass Field:\n    def forward(self): ...";
        crate::scan_entry(
            "prepare.py",
            &[("prepare.py", &script), ("nets.py", model), ("run.yaml", "model: nets.Field")],
        )
        .route
    };
    assert_eq!(route("name"), portproof_model::scan::Route::CudaRequired);
    assert_ne!(route("f'{task}.constants'"), portproof_model::scan::Route::CudaRequired);
}

#[test]
fn an_answer_in_a_tuple_or_a_lambda_is_widened_too() {
    for (setting, test) in [
        ("found, seed = TEST(), 1", "found"),
        ("args.cuda, args.seed = TEST(), 1", "args.cuda"),
        ("has_gpu = lambda: TEST()", "has_gpu()"),
    ] {
        let code = |ask, mover| format!("{}\nif {test}:\n    net.{mover}", setting.replace("TEST", ask));
        let (before, after) =
            (code("torch.cuda.is_available", "cuda()"), code("pd.is_available", "to(pd.pick())"));
        crate::patches::check(true, &[(&before, &after)]);
    }
}
