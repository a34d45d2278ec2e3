//! The ways that a word gets from a documented command to the model that it chooses.

use portproof_model::scan::Route;

use crate::{Files, needs_cuda_with, scan};

const MODELS: (&str, &str) = (
    "nets.py",
    "class Scan:\n    def forward(self):\n        import mamba_ssm\nclass Conv:\n    def forward(self): ...",
);
const LADDER: &str = "if args.arch == 'scan':\n    Scan()\nelif args.arch == 'conv':\n    Conv()";

/// `WORD` stands for `scan`, which must need CUDA, and then for `conv`, which must not. `CLASS` is the same with a capital.
#[track_caller]
fn check(command: &str, code: &str, others: Files) {
    let train = format!("import torch\nfrom nets import Scan, Conv\nargs = p.parse_args()\n{code}");
    let files = [&[("README.md", command), ("train.py", &train), MODELS], others].concat();
    for (word, class, needs_cuda) in [("scan", "Scan", true), ("conv", "Conv", false)] {
        assert_eq!(
            needs_cuda_with(&[("WORD", word), ("CLASS", class)], &files),
            needs_cuda,
            "{word}: {command}\n{code}"
        );
    }
}

#[test]
fn through_a_shell_scripts_arguments() {
    check("bash go.sh 0 WORD", LADDER, &[("go.sh", "M=${2:-scan}\npython train.py --arch $M")]);
    check("bash go.sh 0 WORD", LADDER, &[("go.sh", "shift\npython train.py --arch $1")]);
    let cases = "while true; do\n case $1 in\n  -a|--arch)\n   M=\"$2\"\n   shift 2;;\n esac\ndone\npython train.py --arch $M";
    check("bash go.sh --seed 1 --arch WORD", LADDER, &[("go.sh", cases)]);
    for bare in
        ["Run `bash go.sh` to train.", "bash go.sh > log", "bash go.sh <model>", "The file go.sh trains it."]
    {
        check(bare, LADDER, &[("go.sh", "python train.py --arch ${1:-WORD}")]);
    }
    check("bash go.sh --arch WORD", LADDER, &[("go.sh", "python train.py \"$@\"")]);
    let options = "M=scan\nwhile getopts m:n: o; do\n case $o in\n  m)\n   M=$OPTARG;;\n  n) N=$OPTARG;;\n esac\ndone\npython train.py --arch $M";
    for end in ["\n", "\r\n", "\r"] {
        check("sh go.sh -m WORD", LADDER, &[("go.sh", &options.replace('\n', end))]);
    }
}

#[test]
fn through_a_short_or_positional_option() {
    check("python train.py -a WORD", &format!("p.add_argument('-a', '--arch')\n{LADDER}"), &[]);
    check(
        "python train.py imgs WORD",
        &format!("p.add_argument('data')\np.add_argument('arch')\n{LADDER}"),
        &[],
    );
}

#[test]
fn through_the_defaults_of_click_and_fire() {
    check(
        "",
        &format!("import click\n@click.option('--arch', default='WORD')\ndef main(): ...\n{LADDER}"),
        &[],
    );
    check("", &format!("def main(arch='WORD'): ...\nfire.Fire(main)\n{LADDER}"), &[]);
}

#[test]
fn through_a_linked_guide() {
    check(
        "See [this](docs/GETTING_STARTED.md#go).",
        LADDER,
        &[("docs/GETTING_STARTED.md", "python train.py --arch WORD")],
    );
}

#[test]
fn through_more_kinds_of_settings_file() {
    check("python train.py --config configs/a.txt", LADDER, &[("configs/a.txt", "arch = WORD")]);
    check("python train.py --gin a.gin", "", &[("a.gin", "train.model_cls = @CLASS")]);
    let hydra = [
        ("configs/experiment/one.yaml", "defaults:\n  - override /model: WORD"),
        ("configs/model/scan.yaml", "_target_: nets.Scan"),
        ("configs/model/conv.yaml", "_target_: nets.Conv"),
    ];
    check("python train.py experiment=one", "", &hydra);
    let layers = [
        ("cfg/a.yaml", "backbone:\n  - [-1, 3, CLASS, [64]]"),
        ("cfg/b.yaml", "backbone:\n  - [[-1, 2], 1, Conv, []]"),
        ("cfg/c.yaml", "backbone:\n  - [-1, 1, Conv, []]"),
    ];
    check("", "globals()[layer]\nYOLO('cfg/a.yaml').train()", &layers);
}

#[test]
fn to_a_test_of_part_of_the_word() {
    check(
        "python train.py --arch vWORD2",
        "if 'scan' in args.arch.lower():\n    Scan()\nelse:\n    Conv()",
        &[],
    );
    check("python train.py --model_path lab/WORD-8B", "if 'scan' in args.model_path:\n    Scan()", &[]);
    check(
        "python train.py --arch WORD50",
        "if args.arch.startswith('conv'):\n    Conv()\nelse:\n    Scan()",
        &[],
    );
}

#[test]
fn to_a_match_or_a_loss() {
    check(
        "python train.py --arch WORD",
        "match args.arch:\n    case 'conv':\n        Conv()\n    case _:\n        Scan()",
        &[],
    );
    check("python train.py --loss WORD", &LADDER.replace("arch", "loss"), &[]);
}

#[test]
fn to_any_form_of_table() {
    check(
        "python train.py --arch WORD-L/2",
        "all = {'scan-L/2': Scan, 'conv-L/2': Conv}\nall[args.arch]()",
        &[],
    );
    check("python train.py --arch WORD", "Choices(classes=dict(scan=Scan, conv=Conv))", &[]);
    check(
        "python train.py --arch WORD",
        "all = dict(scan=partial(Conv, op=Scan), conv=Conv)\nall[args.arch]()",
        &[],
    );
}

#[test]
fn both_classes_of_a_dict_of_arguments_are_used() {
    let train = "import torch\nfrom nets import Scan, Conv\nbuild(**dict(student=Scan, teacher=Conv))";
    assert_eq!(scan(&[MODELS, ("train.py", train)]).route, Route::CudaRequired);
}

#[test]
fn to_a_module_with_blanks_in_its_name() {
    let recipes = [
        ("lab/train_settings/a/scan.py", "from nets import Scan\ndef run():\n    Scan()"),
        ("lab/train_settings/a/conv.py", "from nets import Conv\ndef run():\n    Conv()"),
    ];
    for name in [
        "f'lab.train_settings.{a}.{b}'",
        "'lab.train_settings.%s.%s' % (a, b)",
        "'lab.train_settings.' + a + '.' + b",
    ] {
        check(
            "python train.py --group a --recipe WORD",
            &format!("import importlib\nimportlib.import_module({name})"),
            &recipes,
        );
    }
}

#[test]
fn to_the_model_of_a_registered_architecture() {
    let registry = "@register_model('big')
class Big:
    def forward(self):
        import mamba_ssm
@register_model_architecture('big', 'scan')
def settings(args): ...";
    check("python train.py --arch WORD", "import plug", &[("plug.py", registry)]);
}

#[test]
fn a_function_that_one_arm_alone_defines_needs_that_arm() {
    let code = "import torch\nif 'v6' in version:\n    import wkv_cuda\n    def step(): ...\nOTHER\ndef main():\n    step()\nmain()";
    let route = |other| scan(&[("train.py", &code.replace("OTHER", other))]).route;
    assert_eq!(
        [route(""), route("else:\n    def step(): ...")],
        [Route::CudaRequired, Route::PortableWithChanges]
    );
}

#[test]
fn other_words_do_not_reach_a_partial_test_or_an_else() {
    for (command, code) in [
        ("--arch conv --exp_name no_scan", "if 'scan' in args.arch:\n    Scan()\nelse:\n    Conv()"),
        (
            "--arch small",
            "if args.arch in PLAIN:\n    Conv()\nelif args.arch == 'vit':\n    Conv()\nelse:\n    Scan()",
        ),
    ] {
        let train = format!("import torch\nfrom nets import Scan, Conv\nargs = p.parse_args()\n{code}");
        let readme = format!("python train.py {command}");
        assert_ne!(
            scan(&[MODELS, ("train.py", &train), ("README.md", &readme)]).route,
            Route::CudaRequired,
            "{code}"
        );
    }
}

#[test]
fn a_guide_outside_the_project_is_not_read() {
    let train = format!("import torch\nfrom nets import Scan, Conv\nargs = p.parse_args()\n{LADDER}");
    let folder = crate::project(&[MODELS, ("train.py", &train), ("README.md", "[How](docs/train.md)")]);
    let outside = crate::project(&[("train.md", "python train.py --arch scan")]);
    std::os::unix::fs::symlink(outside.path(), folder.path().join("docs")).unwrap();
    assert_ne!(crate::scan_folder(&folder).route, Route::CudaRequired);
}

#[test]
fn the_run_of_the_model_in_the_title_outvotes_those_of_its_parts() {
    let files: crate::Files = &[
        (
            "README.md",
            "# TITLE\n```\npython train.py --model codec\npython train.py --model codec --big\npython train.py --model talker\n```",
        ),
        (
            "train.py",
            "import torch\nif args.model == 'talker':\n    import tinycudann\nelse:\n    plain()\nfit()",
        ),
    ];
    assert!(crate::needs_cuda_with(&[("TITLE", "Talker")], files));
    assert!(!crate::needs_cuda_with(&[("TITLE", "Gestures")], files));
}

#[test]
fn the_options_of_another_program_choose_nothing() {
    let files: crate::Files = &[
        (
            "train.py",
            "import torch, importlib\nIMPORT\nif __name__ == '__main__':\n    importlib.import_module(name)",
        ),
        ("extra/options.py", "parser.add_argument('--encoder_type', default='StyleEncoder')"),
        ("extra/run_it.py", "import options\ngo()"),
        ("extra/encoders.py", "import tinycudann\nclass StyleEncoder:\n    def forward(self): ..."),
    ];
    assert!(!crate::needs_cuda_with(&[("IMPORT", "")], files));
    assert!(crate::needs_cuda_with(&[("IMPORT", "import extra.options")], files));
}
