//! Routes that depend on the values of one script's own settings.

use portproof_model::scan::Route::{self, CudaRequired, PortableWithChanges};

use crate::{Files, scan, scan_entry};

const NETS: (&str, &str) = (
    "nets.py",
    "class Wide:\n    def forward(self):\n        import flash_attn\nclass Plain:\n    def forward(self): ...",
);
const IMPORTS: &str = "import torch\nfrom nets import Wide, Plain\n";

fn script(code: &str) -> String {
    format!("{IMPORTS}if __name__ == '__main__':\n    {}", code.replace('\n', "\n    "))
}

fn route(train: &str, others: Files) -> Route {
    scan_entry("train.py", &[&[("train.py", &script(train)[..]), NETS], others].concat()).route
}

fn route_of_command(train: &str, options: &str) -> Route {
    route(train, &[("README.md", &format!("python train.py {options}"))])
}

#[test]
fn a_condition_is_worked_out_from_the_readmes_command() {
    for (test, on, off) in [
        ("args.deform", "--deform", "--seed 1"),
        ("args.deform", "--deform --seed 1", "--deform False"),
        ("args.bits < 16", "--bits 4", "--bits=16"),
        ("args.weight > 0 and not args.frozen", "--weight 0.5 --frozen no", "--weight 0.5 --frozen"),
        ("args.layer >= 0", "--layer 0", "--layer -1"),
        ("cfg['head'] is not None", "net.head=wide", "net.head=null"),
        ("cfg.get('pool', 'max') in ('roi', 'psroi')", "--pool roi", "--pool mean"),
    ] {
        let train = format!("if {test}:\n    Wide()");
        assert_eq!(route_of_command(&train, on), CudaRequired, "{test}");
        assert_eq!(route_of_command(&train, off), PortableWithChanges, "{test}");
        let otherwise = format!("Plain() if {test} else Wide()");
        assert_eq!(route_of_command(&otherwise, on), PortableWithChanges, "{test}");
    }
}

#[test]
fn a_default_holds_until_a_command_or_its_configuration_changes_it() {
    let train = "p.add_argument('-w', '--weight', default=1.0)\nif args.weight > 0:\n    Wide()";
    assert_eq!(route(train, &[]), CudaRequired);
    assert_eq!(route_of_command(train, "--seed 1"), CudaRequired);
    for options in ["--weight 0", "--weight $WEIGHT", "--weight <weight>", "--weight WEIGHT"] {
        assert_eq!(route_of_command(train, options), PortableWithChanges, "{options}");
    }
    let command = ("README.md", "python train.py --config a.yaml");
    assert_eq!(route(train, &[command, ("a.yaml", "loss:\n  weight: 0")]), PortableWithChanges);
    assert_eq!(route(train, &[("README.md", "python other.py --weight 0")]), CudaRequired);
    let simple = "p.add_argument('--simple', action='store_true')\nPlain() if args.simple else Wide()";
    assert_eq!(route(simple, &[]), CudaRequired);
    assert_eq!(route_of_command(simple, "--simple"), PortableWithChanges);
}

#[test]
fn commands_are_read_as_a_shell_would() {
    let train = "p.add_argument('-b', '--wbits', dest='bits', default=16)\nif args.bits < 16:\n    Wide()";
    for (expected, scripts) in [
        (
            CudaRequired,
            &[
                "python train.py -b 4",
                "python -m train --wbits 4",
                "python train.py MODEL.BITS 4",
                "BITS=${1:-4}\npython train.py --wbits $BITS",
                "for b in 2 3; do\n  python train.py --wbits $b\ndone",
                "OPTIONS=\"--wbits 4\"\nSEED=1 python train.py $OPTIONS",
                "OPTIONS=(\n  --wbits 4\n)\npython train.py \"${OPTIONS[@]}\"",
            ][..],
        ),
        (
            PortableWithChanges,
            &["python train.py  # or --wbits 4", "python train.py && python pack.py --wbits 4"],
        ),
    ] {
        scripts.iter().for_each(|it| assert_eq!(route(train, &[("go.sh", it)]), expected, "{it}"));
    }
    let doubling = format!("a=x\n{}python train.py $a", "a=x$a$a$a\n".repeat(150));
    assert_eq!(route(train, &[("go.sh", &doubling)]), PortableWithChanges);
}

#[test]
fn a_flag_may_switch_an_option_off() {
    for option in [
        "p.add_argument('--no-deform', dest='deform', action='store_false')",
        "p.add_argument('--deform', action=argparse.BooleanOptionalAction, default=True)",
        "p.add_argument('--no-deform', dest='deform', action='store_false', default=False)\np.set_defaults(deform=True)",
    ] {
        let train = format!("{option}\nif args.deform:\n    Wide()");
        assert_eq!(route_of_command(&train, ""), CudaRequired, "{option}");
        assert_eq!(route_of_command(&train, "--no-deform"), PortableWithChanges, "{option}");
    }
}

#[test]
fn without_a_command_most_of_the_configurations_must_agree() {
    let train = "if cfg.deform:\n    Wide()";
    let (on, silent) = (("a.yaml", "model: a\ndeform: true"), ("b.yaml", "model: b"));
    assert_eq!(route(train, &[on]), CudaRequired);
    assert_eq!(route(train, &[on, silent, ("c.yaml", "model: c\ndeform: false")]), PortableWithChanges);
    let advice = scan(&[("train.py", &script(train)), NETS, on]).advice;
    assert!(advice.contains("comes with deform, which a.yaml chooses"), "{advice}");
}

#[test]
fn a_switch_for_speed_or_for_side_work_can_be_left_off() {
    for flag in ["use_deform", "flash", "sync_bn", "eval_map", "fp16"] {
        let train = format!("if args.{flag}:\n    Wide()");
        assert_eq!(route_of_command(&train, &format!("--{flag}")), PortableWithChanges, "{flag}");
    }
}

#[test]
fn a_value_that_the_code_changes_is_not_the_setting() {
    for change in ["args.deform = pick()", "if small():\n    args.deform = False"] {
        let train = format!("{change}\nif args.deform:\n    Wide()");
        assert_eq!(route_of_command(&train, "--deform"), PortableWithChanges, "{change}");
    }
}

#[test]
fn a_keyword_is_followed_through_the_calls_that_hand_it_on() {
    let resnet = "from nets import Wide, Plain
class Block:
    def __init__(self, dcn=None):
        self.with_dcn = dcn is not None
        self.conv = Plain() if not self.with_dcn else Wide()
def layer(dcn):
    return Block(dcn=dcn)
def plain():
    return layer(dcn=None)
def deformable():
    return layer(dcn=dict(groups=1))
def unrelated():
    return log(dcn=True)";
    for (name, expected) in [("plain", PortableWithChanges), ("deformable", CudaRequired)] {
        let train = format!("import resnet\nresnet.unrelated()\nresnet.{name}()");
        assert_eq!(route(&train, &[("resnet.py", resnet)]), expected, "{name}");
    }
}

#[test]
fn what_is_left_when_evaluation_is_off_is_no_side_work() {
    let option =
        "p.add_argument('--eval', action='store_true')\np.add_argument('--no-eval', action='store_true')";
    for (branch, expected) in [
        ("if args.eval:\n    Plain()\nelse:\n    Wide()", CudaRequired),
        ("if not args.no_eval:\n    Wide()", PortableWithChanges),
    ] {
        assert_eq!(route(&format!("{option}\n{branch}"), &[]), expected, "{branch}");
    }
}

#[test]
fn an_argument_counts_by_position_and_by_its_default() {
    let detector = "from nets import Wide
class Detector:
    def __init__(self, cfg, test=False, rounds=0, fused=True):
        self.rounds = rounds
        if not test:
            Wide()
        if fused:
            Wide()
    def forward(self):
        if self.rounds > 1:
            Wide()";
    for (calls, expected) in [
        ("Detector(cfg)", CudaRequired),
        ("Detector(cfg, True, 2)", CudaRequired),
        ("Detector(cfg, True)", PortableWithChanges),
        ("Detector(cfg, test=True, rounds=1)", PortableWithChanges),
        ("Detector(cfg, test=is_late())", PortableWithChanges),
        ("Detector(cfg, **options)", PortableWithChanges),
        ("if late():\n    Detector(cfg)", PortableWithChanges),
    ] {
        let train = format!("from detector import Detector\n{calls}");
        assert_eq!(route(&train, &[("detector.py", detector)]), expected, "{calls}");
    }
}

#[test]
fn an_arm_for_empty_input_is_no_fallback() {
    for (body, expected) in [
        ("Plain()\n        if x.numel() > 0: Wide()", CudaRequired),
        ("if len(x) == 0: Plain()\n        else: Wide()", CudaRequired),
        ("if x.shape[0] == 0: Wide()", PortableWithChanges),
        ("if len(self.extras) > 0: Wide()", PortableWithChanges),
        ("if mode == 'bicubic': Wide()", PortableWithChanges),
    ] {
        let layer = format!("{IMPORTS}class Layer:\n    def forward(self, x, mode):\n        {body}");
        assert_eq!(route("import layer\nlayer.Layer()", &[("layer.py", &layer)]), expected, "{body}");
    }
}

#[test]
fn a_stand_in_that_does_nothing_is_no_fallback() {
    for (fallback, expected) in
        [("return None", CudaRequired), ("pass", CudaRequired), ("return x.cumsum(0)", Route::Portable)]
    {
        let ops = format!(
            "import torch\nif torch.cuda.is_available():\n    import scan_cuda\n    def scan(x): return scan_cuda.run(x)\nelse:\n    def scan(x): {fallback}"
        );
        let scan = scan(&[("train.py", "import ops\nops.scan(x)"), ("ops.py", &ops)]);
        assert_eq!(scan.route, expected, "{fallback}");
    }
}

#[test]
fn a_cuda_version_beside_the_plain_one_can_be_passed_over() {
    let (plain, fused) = (script("Plain()"), script("Wide()"));
    let files = [NETS, ("net/train.py", &plain), ("net-cu/train.py", &fused), ("net-cu/infer.py", &fused)];
    assert_eq!(scan(&files).route, PortableWithChanges);
    let readme = ("README.md", "python net-cu/train.py");
    assert_eq!(scan(&[&files[..], &[readme]].concat()).route, CudaRequired);
    let files = [NETS, ("main.py", &plain), ("main_cuda.py", &fused), ("plot.py", &fused)];
    assert_eq!(scan(&[&files[..], &[("README.md", "python main_cuda.py")]].concat()).route, CudaRequired);
}

#[test]
fn each_script_follows_its_own_runs() {
    let build = format!(
        "{IMPORTS}def build(c):\n    if c.model == 'Wide':\n        return Wide()\n    else:\n        return Plain()"
    );
    let start = script("from build import build\nbuild(c)");
    let picking = |kind| {
        script(&format!(
            "if a:\n    import configs.{kind}1\nelse:\n    import configs.{kind}2\nfrom build import build\nbuild(c)"
        ))
    };
    let by_command: Files = &[
        ("train_a.py", &start),
        ("train_b.py", &start),
        ("a.sh", "kind=Wide\npython train_a.py --model ${kind}\npython train_a.py --model $kind --seed 1"),
        ("b.sh", "python ./train_b.py --model small"),
    ];
    let by_import: Files = &[
        ("train_a.py", &picking("a")),
        ("train_b.py", &picking("b")),
        ("configs/a1.py", "model = 'Wide'"),
        ("configs/a2.py", "model = 'Wide'"),
        ("configs/b1.py", "model = 'small'"),
        ("configs/b2.py", "model = 'small'"),
    ];
    for files in [by_command, by_import] {
        let scan = scan(&[files, &[NETS, ("build.py", &build)]].concat());
        let routes: Vec<_> = scan.entry_points.iter().map(|it| (it.path.as_str(), it.route)).collect();
        assert_eq!(routes, [("train_a.py", CudaRequired), ("train_b.py", PortableWithChanges)]);
    }
}

#[test]
fn a_model_is_found_in_the_ways_that_projects_fetch_one() {
    let model = "class Model:\n    def forward(self):\n        import flash_attn";
    let exp = "from nets import Wide\nclass Exp:\n    def __init__(self):\n        if getattr(self, 'model', None) is None:\n            self.model = Wide()";
    let ways: &[(&str, Files)] = &[
        ("NETS = {'only': Wide}\nNETS[name]()", &[]),
        (
            "import a\nMETHODS = {'a': a}\nMETHODS[name].parts.build()",
            &[
                ("a/__init__.py", "from . import parts"),
                ("a/parts.py", "from nets import Wide\ndef build():\n    Wide()"),
            ],
        ),
        ("build(class_name='nets.Wide')", &[]),
        (
            "import sys\ngetattr(sys.modules[__name__], name)()",
            &[("config.py", "settings = {'net': 'Wide'}")],
        ),
        (
            "import importlib\nimportlib.import_module('models.' + name)",
            &[("models/volumetric.py", model), ("a.json", "{\"arch\": \"volumetric\"}")],
        ),
        (
            "load_source('m', 'models/{}.py'.format(name))",
            &[("models/wide.py", model), ("config.py", "model = 'wide'")],
        ),
        (
            "load_source('m', args.file)",
            &[("exps/big.py", exp), ("README.md", "python train.py -f exps/big.py")],
        ),
        (
            "import zoo",
            &[("zoo.py", &format!("@register('model.Tall')\n{model}")), ("a.yaml", "class: Tall")],
        ),
    ];
    for (train, files) in ways {
        assert_eq!(route(train, files), CudaRequired, "{train}");
    }
}

#[test]
fn helpers_do_not_outvote_the_documented_training() {
    let (plain, fused) = (script("Plain()"), script("Wide()"));
    let files = [NETS, ("main.py", &plain), ("main_large.py", &fused), ("plot.py", &fused)];
    assert_eq!(scan(&files).route, CudaRequired);
    assert_eq!(scan(&[&files[..], &[("README.md", "python main.py")]].concat()).route, PortableWithChanges);
}

#[test]
fn the_readmes_first_training_breaks_a_tie_however_deep_it_lies() {
    let (plain, fused) = (script("Plain()"), script("Wide()"));
    let files = [NETS, ("graph/train.py", &plain), ("gym/scripts/train.py", &fused)];
    for (readme, expected) in [
        ("python gym/scripts/train.py\npython graph/train.py", CudaRequired),
        ("python graph/train.py\npython gym/scripts/train.py", PortableWithChanges),
        ("python train.py", PortableWithChanges),
    ] {
        let scan = scan(&[&files[..], &[("README.md", readme)]].concat());
        assert_eq!((scan.route, scan.deciding.is_empty()), (expected, false), "{readme}");
    }
}

#[test]
fn without_training_the_scripts_that_get_started_decide() {
    let (plain, fused) = (script("Plain()"), script("Wide()"));
    let files = [NETS, ("data/a.py", &plain), ("data/b.py", &plain), ("work/score.py", &fused)];
    assert_eq!(scan(&files).route, PortableWithChanges);
    assert_eq!(scan(&[&files[..], &[("go.sh", "python work/score.py")]].concat()).route, CudaRequired);
}

#[test]
fn any_script_follows_its_own_default_model() {
    let code = script(
        "import importlib\np.add_argument('--model', default='wide')\nimportlib.import_module('models.' + a)",
    );
    let model = "import flash_attn\nclass Model:\n    def forward(self): ...";
    assert_eq!(
        scan_entry("blend.py", &[("blend.py", &code), NETS, ("models/wide.py", model)]).route,
        CudaRequired
    );
}

#[test]
fn packages_imported_through_src_are_no_library() {
    let job = script("from src.net import Wide\nWide()");
    let files = [
        NETS,
        ("pyproject.toml", ""),
        ("experiments/supervised.py", &job),
        ("src/net/__init__.py", "from nets import Wide"),
        ("src/data/__init__.py", "import torch"),
        ("src/plots/__init__.py", "import torch"),
    ];
    assert_eq!(scan(&files).route, CudaRequired);
}

#[test]
fn an_arm_is_taken_if_no_value_in_the_project_avoids_it() {
    let net = "from nets import Wide
class Block:
    def __init__(self, ratio=2.0):
        self.is_wide = ratio > 0
        if self.is_wide:
            Wide()
class Stage:
    def __init__(self, ratio=1):
        Block(ratio=ratio)";
    for (call, settings, expected) in [
        ("Stage()", "", CudaRequired),
        ("Stage(ratio=cfg.RATIO)", "ratio: 4", CudaRequired),
        ("Stage(ratio=cfg.RATIO)", "ratio: 0", PortableWithChanges),
        ("Stage(ratio=0)", "", PortableWithChanges),
        ("Stage(ratio=pick())", "", PortableWithChanges),
    ] {
        let train = format!("from net import Stage\n{call}");
        assert_eq!(route(&train, &[("net.py", net), ("a.yaml", settings)]), expected, "{call} {settings}");
    }
}

#[test]
fn a_base_class_calls_the_method_that_replaces_its_abstract_one() {
    let exp = format!(
        "{IMPORTS}class Base:\n    def __init__(self):\n        self._build()\n    def _build(self):\n        raise NotImplementedError
class Big(Base):\n    def _build(self):\n        Wide()\nclass Small(Base):\n    def _build(self):\n        Plain()"
    );
    for (made, expected) in [("Big", CudaRequired), ("Small", Route::Portable)] {
        assert_eq!(route(&format!("import exp\nexp.{made}()"), &[("exp.py", &exp)]), expected, "{made}");
    }
}

#[test]
fn a_complaint_is_no_other_model() {
    let ladder = "if kind == 0:\n    net = Wide()\nelif kind == 1:\n    net = Wide(2)\nelse:\n    ";
    assert_eq!(route(&format!("{ladder}print('No such model')"), &[]), CudaRequired);
    assert_eq!(route(&format!("{ladder}net = Plain()"), &[]), PortableWithChanges);
}

#[test]
fn a_loader_needs_cuda_if_every_model_of_its_folder_does() {
    let maker = |model| format!("{IMPORTS}def make_model(args):\n    return {model}()");
    let (wide, plain) = (maker("Wide"), maker("Plain"));
    for load in [
        "import importlib\nimportlib.import_module('models.' + name)",
        "import models\neval('models.' + name + '.make_model')",
    ] {
        let files = [("models/__init__.py", "from . import a, b"), ("models/a.py", &wide[..])];
        assert_eq!(route(load, &[&files[..], &[("models/b.py", &wide)]].concat()), CudaRequired, "{load}");
        assert_eq!(
            route(load, &[&files[..], &[("models/b.py", &plain)]].concat()),
            PortableWithChanges,
            "{load}"
        );
    }
}

#[test]
fn a_model_may_be_chosen_by_its_second_name() {
    let zoo = format!(
        "{}\ndef wide_8():\n    return Wide()\ndef plain():\n    return Plain()\nwide = wide_8",
        NETS.1
    );
    for (name, expected) in [("wide", CudaRequired), ("plain", PortableWithChanges)] {
        let train =
            format!("import zoo\np.add_argument('--model', default='{name}')\nzoo.__dict__[args.model]()");
        assert_eq!(route(&train, &[("zoo.py", &zoo)]), expected, "{name}");
    }
}

#[test]
fn the_only_process_is_the_first() {
    for (test, expected) in
        [("opt.global_rank in [-1, 0]", CudaRequired), ("rank not in (-1, 0)", PortableWithChanges)]
    {
        assert_eq!(route(&format!("x.cuda()\nif {test}:\n    Wide()"), &[]), expected, "{test}");
    }
}

#[test]
fn only_a_test_that_can_say_no_vets_a_switch() {
    let is_reported = |test: &str| {
        let script = format!(
            "import torch, portproof_device\np.add_argument('--use_cuda', default=True)\nassert {test}.is_available() or x\nif args.use_cuda:\n    net.cuda()"
        );
        crate::alarms(&crate::scan(&[("train.py", &script)])) == ["train.py:2 gpu-option"]
    };
    assert!(is_reported("torch.distributed") && is_reported("portproof_device"));
    assert!(!is_reported("torch.cuda"));
}
