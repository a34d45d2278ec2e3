//! Routes that depend on what the project's settings choose.

use portproof_model::scan::Route::{self, CudaRequired, PortableWithChanges};

use crate::routes::route_of_training;
use crate::{Files, project, scan, scan_folder, write};

const FUSED: (&str, &str) =
    ("nets/fused.py", "class Fused:\n    def forward(self):\n        import flash_attn");
const PLAIN: (&str, &str) = ("nets/plain.py", "class Plain:\n    def forward(self): ...");
const IMPORTS: &str = "import torch\nfrom nets.fused import Fused\nfrom nets.plain import Plain\n";
const LADDER: &str = "if args.model == 'big':\n    net = Fused()\nelse:\n    net = Plain()\nfit(net)";

fn route(train: &str, others: Files) -> Route {
    route_of_training(&[&[("train.py", &format!("{IMPORTS}{train}")[..]), FUSED, PLAIN], others].concat())
}

#[test]
fn a_word_chooses_an_arm_or_an_entry_of_a_table() {
    for train in [
        LADDER,
        "if cfg['arch'] in ('big', 'huge'):\n    fit(Fused())\nelif cfg['arch'] == 'small':\n    fit(Plain())\nrun()",
        "NETS = {'big': Fused, 'small': Plain}\nfit(NETS[args.model]())",
        "NETS = {'big': (Fused, 8), 'small': partial(Plain, 4)}\nfit(NETS[args.model])",
        "fit({'big': Fused, 'small': Plain}[args.model]())",
        "NETS = {'big': 'nets.fused.Fused', 'small': 'nets.plain.Plain'}\nfit(locate(NETS[args.model]))",
    ] {
        assert_eq!(route(train, &[]), PortableWithChanges, "{train}");
        assert_eq!(route(train, &[("a.yaml", "model: small")]), PortableWithChanges, "{train}");
        for settings in [
            ("a.yaml", "model: big"),
            ("a.json", "{\"rate\": 0.1, \"arch\": \"Big_34\"}"),
            ("configs/a.py", "net = dict(depth=3, type='big')"),
            ("go.sh", "python train.py --rate 0.1 \\\n  --model big"),
            ("README.md", "Run `python train.py model=big`"),
            ("options.py", "parser.add_argument('--model', default='big')"),
        ] {
            assert_eq!(route(train, &[settings]), CudaRequired, "{train} {settings:?}");
        }
    }
}

#[test]
fn a_model_that_every_arm_makes_is_needed_however_the_word_is_tested() {
    for test in ["start == 'gpt'", "start.startswith('gpt')", "start in ('gpt', 'old')", "'gpt' in start"] {
        let train =
            format!("if start == 'new':\n    net = Fused()\nelif {test}:\n    net = Fused(1)\nfit(net)");
        assert_eq!(route(&train, &[]), CudaRequired, "{test}");
        assert_eq!(route(&train.replace("Fused(1)", "Plain()"), &[]), PortableWithChanges, "{test}");
    }
}

#[test]
fn making_an_object_runs_all_of_its_constructors() {
    for (method, expected) in
        [("__new__", CudaRequired), ("__post_init__", CudaRequired), ("spare", PortableWithChanges)]
    {
        let train = format!("class Maker:\n    def {method}(self):\n        Fused()\nfit(Maker())");
        assert_eq!(route(&train, &[]), expected, "{method}");
    }
}

#[test]
fn a_word_that_only_asks_for_a_faster_kernel_can_be_changed() {
    for (setting, word) in [("attn_backend", "big"), ("model_impl", "big"), ("attn_type", "flash_v2")] {
        let train = LADDER.replace("model", setting).replace("big", word);
        assert_eq!(
            route(&train, &[("a.yaml", &format!("{setting}: {word}"))]),
            PortableWithChanges,
            "{setting}"
        );
    }
}

#[test]
fn runs_that_take_the_else_count_too_and_a_default_breaks_a_tie() {
    let (big, other) = (("a.yaml", "model: big"), ("b.yaml", "model: tiny"));
    assert_eq!(route(LADDER, &[big, other]), CudaRequired);
    assert_eq!(route(LADDER, &[big, other, ("c.yaml", "model: small")]), PortableWithChanges);
    let default = "parser.add_argument('--model', default='tiny')";
    assert_eq!(route(LADDER, &[big, ("options.py", default)]), PortableWithChanges);
    let side_script = format!("if __name__ == '__main__':\n    {default}");
    assert_eq!(route(LADDER, &[big, ("plot.py", &side_script)]), CudaRequired);
}

#[test]
fn the_runs_that_the_readme_gives_outvote_the_other_settings() {
    let settings = [
        ("configs/base.yaml", "model: big"),
        ("configs/ours.yaml", "_base_: ./base.yaml"),
        ("configs/x.yaml", "model: tiny"),
        ("configs/y.yaml", "model: tiny"),
        ("configs/z.yaml", "model: tiny"),
        ("go.sh", "python train.py configs/ours.yaml"),
        ("old.sh", "python train.py --config=configs/x.yaml"),
    ];
    let with = |readme| route(LADDER, &[&settings[..], &[("README.md", readme)]].concat());
    assert_eq!(with(""), PortableWithChanges);
    assert_eq!(with("bash old.sh"), PortableWithChanges);
    for readme in
        ["python train.py -c configs/ours.yaml", "| [ours](configs/ours.yaml) | 91.2 |", "bash go.sh"]
    {
        assert_eq!(with(readme), CudaRequired, "{readme}");
    }
}

#[test]
fn a_readme_gives_the_same_route_however_it_was_saved() {
    let text = "# Net\r\n\r\n    python train.py \\\r\n      --model big\r\n";
    let wide: Vec<u8> =
        "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for (name, bytes) in [
        ("readme.md", text.as_bytes()),
        ("README", &wide),
        ("README.rst", &[b"caf\xe9\n", text.as_bytes()].concat()),
    ] {
        let folder = project(&[("train.py", &format!("{IMPORTS}{LADDER}")), FUSED, PLAIN]);
        write(folder.path(), name, bytes);
        let scan = scan_folder(&folder);
        assert_eq!((scan.route, scan.complete), (CudaRequired, true), "{name}");
    }
}

#[test]
fn a_registered_model_holds_back_the_scripts_that_run_models_and_the_advice_names_the_setting() {
    let fused = format!("@MODELS.register_module('ours')\n{}", FUSED.1.replace("Fused", "FusedNet"));
    let script = "import torch, nets.fused\nrun(cfg)";
    let with = |settings| {
        let scripts = [("tools/convert.py", script), ("tools/train.py", script)];
        scan(&[&scripts[..], &[(FUSED.0, &fused), PLAIN, ("configs/a.py", settings)]].concat())
    };
    assert_eq!(with("model = dict(type='Plain')").route, PortableWithChanges);
    assert_eq!(with("model = dict(type='ours')").route, CudaRequired);
    let scan = with("model = dict(type='Plain', neck=dict(type='FusedNet'))");
    let routes: Vec<Route> = scan.entry_points.iter().map(|entry| entry.route).collect();
    assert_eq!(routes, [PortableWithChanges, CudaRequired]);
    assert!(scan.advice.contains("comes with FusedNet, which configs/a.py chooses"), "{}", scan.advice);
    assert!(scan.entry_points[1].import_chain.is_empty(), "no line of the script leads to the model");
}

#[test]
fn the_advice_offers_no_other_choice_where_none_would_help() {
    let train = format!("{IMPORTS}def setup():\n    import apex\nsetup()\n{LADDER}");
    let scan = scan(&[("train.py", &train), FUSED, PLAIN, ("a.yaml", "model: big")]);
    assert_eq!(scan.route, CudaRequired);
    assert!(!scan.advice.contains("choice"), "{}", scan.advice);
    assert_eq!(scan.findings[scan.deciding[0] as usize].source, "import apex");
}

#[test]
fn a_value_with_control_characters_chooses_nothing_and_so_is_never_printed() {
    assert_eq!(route(LADDER, &[("README.md", "python train.py --model big_\x1b[2J")]), PortableWithChanges);
}

#[test]
fn a_choice_inside_a_choice_is_followed() {
    let outer = format!("{IMPORTS}def wide():\n    return {{'big': Fused, 'small': Plain}}[cfg.encoder]\n");
    let train = ("train.py", &format!("{outer}fit({{'wide': wide, 'thin': Plain}}[cfg.model])")[..]);
    let route = |settings| route_of_training(&[train, FUSED, PLAIN, ("a.yaml", settings)]);
    assert_eq!(route("model: wide\nencoder: big"), CudaRequired);
    assert_eq!(route("model: wide\nencoder: small"), PortableWithChanges);
    assert_eq!(route("model: thin\nencoder: big"), PortableWithChanges);
}

#[test]
fn a_choice_needs_cuda_whatever_is_chosen_if_every_alternative_does() {
    let ladder =
        "if args.model == 'a':\n    net = Fused()\nelif args.model == 'b':\n    net = Fused(2)\nfit(net)";
    assert_eq!(route(ladder, &[]), CudaRequired);
    assert_eq!(route(&format!("net = Plain()\n{ladder}"), &[]), PortableWithChanges);
    assert_eq!(route("NETS = {'a': Fused, 'b': Fused}\nfit(NETS[name])", &[]), CudaRequired);
    assert_eq!(route("NETS = {'a': Fused, 'b': Fused}\nfit(Plain())", &[]), PortableWithChanges);
    let namesakes = "if args.wide:\n    from nets.fused import Fused as Net\n    fit(Net(2))\nelse:\n    from nets.copy import Fused as Net\n    fit(Net())\nrun()";
    assert_eq!(route(namesakes, &[("nets/copy.py", FUSED.1)]), CudaRequired);
}

#[test]
fn a_plugin_that_the_settings_import_is_needed() {
    let plugin = ("projects/extra/__init__.py", "import apex");
    for settings in ["plugin_dir = 'projects/extra/'", "custom_imports = dict(imports=['projects.extra'])"] {
        assert_eq!(route("fit(cfg)", &[plugin, ("configs/a.py", settings)]), CudaRequired, "{settings}");
    }
    assert_eq!(
        route("fit(cfg)", &[plugin, ("configs/a.py", "work_dir = 'projects/extra/'")]),
        Route::Portable
    );
}

#[test]
fn the_settings_of_a_vendored_package_have_no_say() {
    let with = |build| {
        let copies = [("kit/a.yaml", "model: tiny"), ("kit/b.yaml", "model: tiny"), (build, "")];
        route(LADDER, &[&copies[..], &[("setup.py", ""), ("a.yaml", "model: big")]].concat())
    };
    assert_eq!(with("kit/setup.py"), CudaRequired);
    assert_eq!(with("kit/notes.py"), PortableWithChanges);
}

#[test]
fn a_model_that_the_settings_choose_decides_if_most_settings_need_cuda() {
    let train = ("train.py", "import torch, importlib\nimportlib.import_module(config.model).Net()");
    let fused = ("nets/fused.py", "import flash_attn\nclass Net:\n    def forward(self): ...");
    let plain = ("nets/plain.py", "class Net:\n    def forward(self): ...");
    let route = |settings: Files| route_of_training(&[&[train, fused, plain], settings].concat());
    assert_eq!(route(&[]), PortableWithChanges);
    for value in ["nets.fused", "'nets.fused.Net'  # big", "fused@Net", "./nets/fused.py"] {
        assert_eq!(route(&[("big.yaml", &format!("model:\n  type: {value}"))]), CudaRequired, "{value}");
    }
    let mostly_plain = [
        ("a.yaml", "type: nets.fused"),
        ("b.yaml", "type: nets.plain"),
        ("c.json", "\"type\": \"nets.plain\","),
    ];
    assert_eq!(route(&mostly_plain), PortableWithChanges);

    let train = ("train.py", "import nets\np.add_argument('--model', default='Fused')\nnets.build(args)");
    let build =
        "import importlib\ndef build(args):\n    importlib.import_module('nets.' + args.model.lower())";
    assert_eq!(route_of_training(&[train, fused, ("nets/__init__.py", build)]), CudaRequired);
}

#[test]
fn settings_written_in_python_choose_a_model_too() {
    let files = [
        ("train.py", "import torch, importlib\nimportlib.import_module(args.settings)"),
        ("nets/fused.py", "import flash_attn\nclass Net:\n    def forward(self): ..."),
        ("nets/plain.py", "class Net:\n    def forward(self): ..."),
        ("configs/a.py", "from nets.fused import Net"),
        ("configs/rates.py", "rate = 0.1"),
        ("configs/seeds.py", "seed = 1"),
    ];
    assert_eq!(route_of_training(&files), CudaRequired);
    let plain = [("configs/b.py", "from nets.plain import Net"), ("configs/c.py", "import nets.plain")];
    assert_eq!(route_of_training(&[&files[..], &plain].concat()), PortableWithChanges);
}

#[test]
fn a_single_word_in_the_settings_chooses_from_the_folder_that_is_loaded_from() {
    let route = |load: &str, settings| {
        let train = format!("import importlib, imp, os\ndef main():\n    {load}\nmain()");
        let fused = ("lib/nets/fused/__init__.py", "import flash_attn");
        route_of_training(&[("train.py", &train), fused, ("lib/nets/plain.py", ""), settings])
    };
    for load in [
        "importlib.import_module(f'lib.nets.{cfg.task}')",
        "name = '.'.join(['lib.nets', cfg.task])\n    importlib.import_module(name)",
        "path = os.path.join('lib/nets', cfg.task, '__init__.py')\n    imp.load_source(name, path)",
        "importlib.util.spec_from_file_location(name, './lib/nets/' + cfg.task + '.py')",
    ] {
        assert_eq!(route(load, ("a.yaml", "task: 'fused'")), CudaRequired, "{load}");
        assert_eq!(route(load, ("a.toml", "model = \"Fused\"")), CudaRequired, "{load}");
        assert_eq!(route(load, ("a.yaml", "task: plain\noutput: fused")), PortableWithChanges, "{load}");
    }
    let elsewhere = "importlib.import_module('lib.plots.' + cfg.task)";
    assert_ne!(route(elsewhere, ("a.yaml", "task: fused")), CudaRequired);
}

#[test]
fn a_model_that_each_arm_imports_under_one_name_is_the_one_that_runs() {
    let build = |setting: &str, word: &str| {
        let train = format!(
            "def build():\n    if args.{setting} == 'big':\n        from nets.fused import Fused as Net\n    \
             elif args.{setting} == 'small':\n        from nets.plain import Plain as Net\n    return Net()\nfit(build())"
        );
        route(&train, &[("a.yaml", &format!("{setting}: {word}"))])
    };
    assert_eq!(build("model", "big"), CudaRequired);
    assert_eq!(build("model", "small"), PortableWithChanges);
    assert_eq!(build("model_impl", "big"), PortableWithChanges);
}

#[test]
fn a_name_that_only_the_arms_import_needs_one_of_them() {
    let layers = [("new.py", "import tinycudann"), ("old.py", "import tinycudann"), ("soft.py", "Norm = 1")];
    let with = |before: &str, second: &str| {
        let ladder = "if release == '2':\n    from new import Norm\nelif release == '1':\n    from";
        route(&format!("{before}{ladder} {second}\nfit(Norm)"), &layers)
    };
    assert_eq!(with("", "old import Norm"), CudaRequired);
    assert_eq!(with("", "soft import Norm"), PortableWithChanges);
    assert_eq!(with("", "old import Other"), PortableWithChanges);
    assert_eq!(with("from soft import Norm\n", "old import Norm"), PortableWithChanges);
}

#[test]
fn a_variant_is_not_forgotten_because_a_later_arm_imports_the_same_name() {
    let train = "if args.big:\n    from nets.fused import Fused as Net\nelse:\n    from nets.plain import Plain as Net";
    assert_eq!(route(&format!("{train}\nfit(Net())"), &[]), PortableWithChanges);
}

#[test]
fn a_word_chooses_the_class_in_the_file_named_after_it() {
    let train = "import importlib, torch\nfit(importlib.import_module('models.' + opt.model + '_model'))";
    let (big, small) = (FUSED.1.replace("Fused", "BigGANModel"), PLAIN.1.replace("Plain", "SmallModel"));
    let route = |command| {
        let models = [("models/big_gan_model.py", &big[..]), ("models/small_model.py", &small[..])];
        route_of_training(&[&models[..], &[("train.py", train), ("go.sh", command)]].concat())
    };
    assert_eq!(route("python train.py --model big_gan"), CudaRequired);
    assert_eq!(route("python train.py --model small"), PortableWithChanges);
}

#[test]
fn a_branch_that_alone_makes_the_model_is_no_option() {
    let route = |before: &str, after: &str| {
        route(&format!("{before}\nif cfg.distributed:\n    net = Fused()\n{after}"), &[])
    };
    assert_eq!(route("", "fit(net)"), CudaRequired);
    for (before, after) in [
        ("net = Plain()", "fit(net)"),
        ("net = None", "fit(net)"),
        ("", "if not cfg.distributed:\n    net = Plain()\nfit(net)"),
        ("", "if cfg.distributed:\n    fit(net)\nrun()"),
        ("", "fit(net if cfg.distributed else Plain())"),
    ] {
        assert_ne!(route(before, after), CudaRequired, "{before} {after}");
    }
}

#[test]
fn the_values_that_a_readme_gives_for_a_placeholder_are_its_runs() {
    let route = |readme: &str| route(LADDER, &[("README.md", readme)]);
    assert_eq!(route("Here `MODEL_NAME` can be:\n\n- `big`: ours, unlike `small` or `tiny`"), CudaRequired);
    assert_eq!(route("`$MODEL` is `big`."), CudaRequired);
    assert_eq!(route("`MODEL` is `big`, `small` or `tiny`."), PortableWithChanges);
    assert_eq!(route("`DATA_NAME` can be:\n- `big`"), PortableWithChanges);
    assert_eq!(route("Set `MODEL`.\nThe folders:\n- `big`"), PortableWithChanges);
}

#[test]
fn experiments_that_are_loaded_by_name_vote_with_what_they_build() {
    let recipe = |class: &str| format!("{IMPORTS}def run():\n    fit({class}())");
    let (fused, plain) = (recipe("Fused"), recipe("Plain"));
    let ours = ("settings/a/ours.py", &fused[..]);
    let others = [ours, ("settings/b/one.py", &plain), ("settings/b/two.py", &plain)];
    for name in [
        "'settings.{}.{}'.format(a, b)",
        "'settings.%s.%s' % (a, b)",
        "f'settings.{a}.{b}'",
        "'settings.' + a + '.' + b",
    ] {
        let loads = format!("import importlib\nimportlib.import_module({name}).run()");
        assert_eq!(route(&loads, &[ours]), CudaRequired, "{name}");
        assert_eq!(route(&loads, &others), PortableWithChanges, "{name}");
    }
    assert_ne!(route("fit(Plain())", &[ours]), CudaRequired);
}

#[test]
fn a_plugin_of_an_installed_trainer_stands_for_the_project() {
    for command in [
        ("README.md", "fairseq-train data --user-dir lab/plugin"),
        ("go.sh", "fairseq-train data --user-dir ${PLUGIN_DIR}"),
        ("configs/base.py", "custom_imports = dict(imports=['lab.plugin'])"),
    ] {
        let route = |model: &str| {
            let found = scan(&[
                command,
                ("lab/plugin/__init__.py", "from . import model"),
                ("lab/plugin/model.py", &format!("from fairseq.models import register_model\n{model}")),
                ("utils/average.py", "import torch\nif __name__ == '__main__':\n    torch.ones(1).cuda()"),
            ]);
            found.route
        };
        assert_eq!(route("import torch, flash_attn"), CudaRequired, "{command:?}");
        assert_eq!(
            route("import torch\ndef unused():\n    import flash_attn"),
            PortableWithChanges,
            "{command:?}"
        );
    }
}

#[test]
fn the_advice_names_the_code_that_needs_cuda_where_no_run_is_seen_to_reach_it() {
    let found = scan(&[("train.py", &format!("{IMPORTS}{LADDER}")), FUSED, PLAIN]);
    assert_eq!(found.route, PortableWithChanges);
    assert!(
        found.advice.contains("no caller in sight: nets/fused.py. A run that uses it"),
        "{}",
        found.advice
    );
}

#[test]
fn a_side_script_that_stays_does_not_silence_the_advice_on_other_kernels() {
    let export = ("tools/export.py", "import torch, tensorrt\nexport()");
    let found = scan(&[("train.py", &format!("{IMPORTS}{LADDER}")), FUSED, PLAIN, export]);
    assert_eq!(found.route, PortableWithChanges);
    for part in ["fallback: tools/export.py. Can move: train.py", "no caller in sight: nets/fused.py. A run"]
    {
        assert!(found.advice.contains(part), "{}", found.advice);
    }
}

#[test]
fn the_advice_takes_only_setup_py_itself_for_a_build_script() {
    let train = ("train.py", "import torch, model_setup\nfit()");
    let optional = ("model_setup.py", "def fused():\n    import flash_attn");
    let advice = scan(&[train, optional, ("tools/export.py", "import torch, tensorrt\nexport()")]).advice;
    assert!(advice.contains("no caller in sight: model_setup.py. A run"), "{advice}");
}

#[test]
fn a_table_of_modules_is_chosen_from_by_their_names() {
    for (model, needs_cuda) in [("Scan", true), ("Linear", false)] {
        let readme = format!("python run.py --model {model}");
        let scan = crate::scan(&[
            ("README.md", &readme),
            ("run.py", "import torch, exp\nif __name__ == '__main__':\n    exp.Exp()"),
            (
                "exp.py",
                "from models import Scan, Linear\nclass Exp:\n    def __init__(self):\n        self.all = {'Scan': Scan, 'Linear': Linear}",
            ),
            ("models/Scan.py", "class Model:\n    def forward(self):\n        import mamba_ssm"),
            ("models/Linear.py", "class Model:\n    def forward(self): ..."),
        ]);
        assert_eq!(scan.route == portproof_model::scan::Route::CudaRequired, needs_cuda, "{model}");
    }
}

#[test]
fn a_registry_may_take_the_name_under_any_keyword() {
    let models = "@BUILDERS.register_with_name(module_name='wkv')
def build():
    return Net()
class Net:
    def forward(self, x, train=True):
        if train:
            import mamba_ssm
        else:
            pass";
    for (name, needs_cuda) in [("wkv", true), ("other", false)] {
        let config = format!("model_name: {name}");
        let train = ("train.py", "import torch, models\nif __name__ == '__main__':\n    run()");
        let scan = crate::scan(&[("a.yaml", &config), train, ("models.py", models)]);
        assert_eq!(scan.route == portproof_model::scan::Route::CudaRequired, needs_cuda, "{name}");
    }
}

#[test]
fn a_module_that_eval_picks() {
    let model = "import torch\nclass Body(torch.nn.Module):\n    def forward(self, x):\n        WORK\ndef model():\n    return Body()";
    let (fused, plain) = (model.replace("WORK", "import tinycudann"), model.replace("WORK", "return x"));
    for (import, package) in
        [("from nets import fused, plain", ""), ("from nets import *", "from . import fused, plain")]
    {
        let route = |default: &str| {
            let train = format!(
                "import torch\n{import}\nparser.add_argument('--arch', default='{default}')\nif __name__ == '__main__':\n    eval(args.arch).model()"
            );
            let files = [
                ("train.py", &*train),
                ("nets/__init__.py", package),
                ("nets/fused.py", &fused),
                ("nets/plain.py", &plain),
            ];
            crate::scan_entry("train.py", &files).route
        };
        assert_eq!(route("fused"), CudaRequired, "{import}");
        assert_eq!(route("plain"), PortableWithChanges, "{import}");
    }
}
