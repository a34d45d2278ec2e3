//! Which files are entry points, and how their routes make the project's route and track.

use portproof_model::scan::Route::{self, CudaRequired, Portable, PortableWithChanges};
use portproof_model::scan::Track;

use crate::routes::{SETUP, SOURCE, TRAIN, TRY_IMPORT, deciding};
use crate::{Files, scan};

#[test]
fn each_entry_point_has_its_own_route_and_deciding_lines() {
    let ops = "import torch\nimport fastscan\ndef scan(x):\n    return fastscan.run(x)\ndef scan_ref(x):\n    return x.cumsum(0)";
    let plot = ("plot.py", "import torch\nprint(torch.ones(1))");
    let scan = scan(&[TRAIN, SOURCE, SETUP, plot, ("net/__init__.py", ""), ("net/ops.py", ops)]);
    assert_eq!((scan.route, scan.track), (CudaRequired, Track::Dual));
    assert_eq!(deciding(&scan)[0], "net/ops.py:2");
    let entries: Vec<_> =
        scan.entry_points.iter().map(|entry| (entry.path.as_str(), entry.route, entry.stays)).collect();
    assert_eq!(entries, [("plot.py", Portable, false), ("train.py", CudaRequired, true)]);
    let chain = &scan.entry_points[1].import_chain;
    assert_eq!(
        chain.iter().map(|step| (step.path.as_str(), step.line)).collect::<Vec<_>>(),
        [("train.py", 2)]
    );
    assert!(scan.advice.contains("fallback: train.py. Can move: plot.py."), "{}", scan.advice);
    assert_eq!((scan.twins[0].name.as_str(), scan.twins[0].replaces.as_str()), ("scan_ref", "scan"));
}

#[test]
fn training_on_several_gpus_gives_two_tracks() {
    let train = ("train.py", "import torch\nfit(torch.nn.parallel.DistributedDataParallel(model))");
    let scan = scan(&[train, ("sample.py", "import torch\nrun(model.cuda())")]);
    assert_eq!((scan.route, scan.track), (PortableWithChanges, Track::Dual));
}

#[test]
fn a_web_demo_does_not_outrank_the_training_below_it() {
    let demo = ("app.py", "import torch, gradio, vllm\nserve()");
    let mixed = scan(&[demo, ("model/train.py", "import torch\nfit()")]);
    assert_eq!((mixed.route, mixed.track), (PortableWithChanges, Track::Dual));
    assert_eq!(scan(&[demo, ("tools/plot.py", "import torch\nplot()")]).route, CudaRequired);
}

#[test]
fn every_folder_of_a_collection_has_a_say() {
    let (plain, fused) = ("import torch\nfit()", "import torch, apex\nfit()");
    let near =
        [("v1/train.py", plain), ("v1/sample.py", plain), ("v1/score.py", plain), ("v2/train.py", fused)];
    let route = |deeper| scan(&[&near[..], &[(deeper, fused)]].concat()).route;
    assert_eq!(route("v3/code/train.py"), CudaRequired);
    assert_eq!(route("v2/old/train.py"), PortableWithChanges);
    assert_eq!(route("third_party/v3/train.py"), PortableWithChanges);
}

#[test]
fn a_library_with_a_bare_init_file_is_judged_by_its_modules() {
    let with = |ops: &str| {
        scan(&[SOURCE, ("setup.py", SETUP.1), ("net/__init__.py", ""), ("net/ops/__init__.py", ops)])
    };
    let optional = with(&format!("import torch\n{TRY_IMPORT}def scan(x):\n    return x.cuda()"));
    assert_eq!(
        (optional.route, optional.entry_points[0].path.as_str()),
        (PortableWithChanges, "net/ops/__init__.py")
    );
    let required = with("import torch\nimport fastscan");
    assert_eq!((required.route, deciding(&required)[0].as_str()), (CudaRequired, "net/ops/__init__.py:2"));
}

#[test]
fn a_run_script_beside_the_training_is_not_the_main_job() {
    let (plain, fused) = ("import torch\nfit()", "import torch, apex\nfit()");
    let helpers = [("plot.py", plain), ("score.py", plain)];
    let route = |files: Files| scan(&[files, &helpers].concat()).route;
    assert_eq!(route(&[("train.py", fused), ("run.py", plain)]), CudaRequired);
    assert_eq!(route(&[("train.py", plain), ("run.py", fused)]), PortableWithChanges);
    assert_eq!(route(&[("run.py", fused)]), CudaRequired);
    assert_eq!(scan(&[("run.py", plain), ("tools/train.py", fused)]).route, CudaRequired);
}

#[test]
fn a_helper_with_a_self_test_does_not_outrank_the_training_that_imports_it() {
    let helper = ("batches.py", "import torch\nif __name__ == '__main__':\n    show()");
    let route = |train| scan(&[helper, ("README.md", "python batches.py"), ("jobs/train.py", train)]).route;
    assert_eq!(route("import torch, apex, batches\nfit()"), CudaRequired);
    assert_eq!(route("import torch, apex\nfit()"), PortableWithChanges);
}

#[test]
fn training_below_a_few_helpers_decides_unless_the_readme_passes_it_over() {
    let (plain, fused) = ("import torch\nfit()", "import torch, apex\nfit()");
    let helpers = [("convert.py", plain), ("go.sh", "python convert.py")];
    let route = |job, readme| scan(&[&helpers[..], &[(job, fused), ("README.md", readme)]].concat()).route;
    assert_eq!(route("pkg/train.py", "bash go.sh"), PortableWithChanges);
    assert_eq!(route("pkg/cli/run_training.py", ""), CudaRequired);
    assert_eq!(route("pkg/train.py", "python convert.py\npython pkg/train.py"), CudaRequired);
    assert_eq!(route("pkg/train.py", "python convert.py"), PortableWithChanges);
    assert_eq!(route("pkg/3_train.py", ""), CudaRequired);
    assert_eq!(route("examples/train.py", ""), PortableWithChanges);
}

#[test]
fn training_that_can_move_breaks_a_tie() {
    let (plain, fused) = ("import torch\nfit()", "import torch, apex\nfit()");
    assert_eq!(scan(&[("train.py", plain), ("score.py", fused)]).route, PortableWithChanges);
    assert_eq!(scan(&[("train_a.py", plain), ("train_b.py", fused)]).route, CudaRequired);
}

#[test]
fn the_packages_beside_a_training_script_in_src_are_no_library() {
    let parts = [
        ("setup.py", ""),
        ("src/data/__init__.py", "import torch"),
        ("src/tools/__init__.py", "import torch"),
    ];
    let scan = scan(&[&parts[..], &[("src/main.py", "import torch, apex\nfit()")]].concat());
    assert_eq!((scan.route, scan.entry_points.len()), (CudaRequired, 1));
}

#[test]
fn a_kernel_for_training_only_holds_back_the_training() {
    let net = format!(
        "{TRY_IMPORT}class Net:\n    def forward(self, x):\n        if self.training:\n            x = fastscan.run(x)"
    );
    let job = "import torch\nfrom net import Net\nfit(Net())";
    let routes = |net: &str| -> Vec<Route> {
        let scan = scan(&[SOURCE, SETUP, ("net.py", net), ("predict.py", job), ("train.py", job)]);
        scan.entry_points.iter().map(|entry| entry.route).collect()
    };
    assert_eq!(routes(&net), [PortableWithChanges, CudaRequired]);
    assert_eq!(routes(&net.replace("self.training", "self.debug")), [PortableWithChanges; 2]);
}

#[test]
fn a_function_that_sacred_starts_makes_a_script() {
    let scan = scan(&[
        ("run.py", "import torch\n@ex.automain\ndef main():\n    import apex"),
        ("plot.py", "plot()"),
    ]);
    assert_eq!((scan.route, scan.entry_points[1].path.as_str()), (CudaRequired, "run.py"));
}

#[test]
fn a_library_may_lie_in_a_namespace() {
    let library = ("lab/net/__init__.py", "import torch, apex");
    let scan = scan(&[("setup.py", ""), library, ("scripts/plot.py", "import torch\nplot()")]);
    assert_eq!((scan.route, scan.entry_points[0].path.as_str()), (CudaRequired, library.0));
}

#[test]
fn the_baselines_of_a_paper_do_not_outvote_its_method() {
    let (plain, fused) = ("import torch\nfit()", "import torch, apex\nfit()");
    let route = |ours, theirs| {
        let rivals = [("dgl_baseline/dgl_main.py", theirs), ("baselines/train.py", theirs)];
        scan(&[&rivals[..], &[("ours/net_main.py", ours)]].concat()).route
    };
    assert_eq!(route(fused, plain), CudaRequired);
    assert_eq!(route(plain, fused), PortableWithChanges);
    assert_eq!(scan(&[("baseline/train.py", fused), ("tools/plot.py", plain)]).route, CudaRequired);
}

#[test]
fn a_training_script_is_known_by_the_end_of_its_name_too() {
    let helpers = [("plot.py", "import torch\nplot()"), ("count.py", "import torch\ncount()")];
    let route = |name| scan(&[&helpers[..], &[(name, "import torch, flash_attn\nfit()")]].concat()).route;
    assert_eq!(route("ddp_train.py"), CudaRequired);
    assert_eq!(route("lab_training_script.py"), CudaRequired);
    assert_eq!(route("constrain.py"), PortableWithChanges);
}

#[test]
fn the_plainly_named_training_script_breaks_a_tie() {
    let route = |needy: &str, free: &str| {
        let plain = "import torch\nif __name__ == '__main__':\n    x.cuda()";
        let rasterises = format!("import diff_gauss_pose\n{plain}");
        scan(&[(needy, &rasterises), (free, plain), ("export.py", plain), ("view.py", plain)]).route
    };
    assert_eq!(route("train.py", "train_depth.py"), CudaRequired);
    assert_eq!(route("train_depth.py", "train.py"), PortableWithChanges);
}

#[test]
fn a_plain_name_wins_only_in_its_own_folder_and_never_against_the_readme() {
    let route = |needy: &str, readme: &str| {
        let plain = "import torch\nif __name__ == '__main__':\n    x.cuda()";
        let fused = format!("import apex\n{plain}");
        let others = ["tools/train_amp.py", "tools/export.py", "tools/view.py"].map(|path| (path, plain));
        scan(&[&others[..], &[(needy, &fused), ("README.md", readme)]].concat()).route
    };
    assert_eq!(route("tools/train.py", ""), CudaRequired);
    assert_eq!(route("first/train.py", ""), PortableWithChanges);
    assert_eq!(route("tools/train.py", "    python tools/train_amp.py"), PortableWithChanges);
    let both = "    python tools/train.py\n    python tools/train_amp.py";
    assert_eq!(route("tools/train.py", both), CudaRequired);
}

#[test]
fn retired_code_decides_only_if_there_is_no_other() {
    let (plain, fused) = ("import torch\nfit()", "import torch, apex\nfit()");
    for retired in ["old/train.py", "legacy/train.py", "deprecated/train.py", "archive/train.py"] {
        assert_eq!(
            scan(&[(retired, fused), ("lab/train.py", plain)]).route,
            PortableWithChanges,
            "{retired}"
        );
        assert_eq!(scan(&[(retired, plain), ("lab/cli/train.py", fused)]).route, CudaRequired, "{retired}");
        assert_eq!(scan(&[(retired, fused)]).route, CudaRequired, "{retired}");
    }
}

#[test]
fn a_twin_bears_the_name_of_the_whole_operation() {
    let is_twin = |plain: &str, kernel: &str| {
        let ops = format!(
            "import fastscan\ndef {kernel}(x):\n    fastscan.run(x)\ndef {plain}(x): ...\ndef scan(x):\n    {kernel}(x)"
        );
        let twins = scan(&[TRAIN, SOURCE, SETUP, ("net/ops.py", &ops)]).twins;
        twins.iter().any(|twin| twin.name == plain && twin.replaces == kernel)
    };
    assert!(is_twin("nms_pytorch", "nms_gpu"));
    assert!(is_twin("deform_attn_core_pytorch", "DeformAttnFunction"));
    assert!(!is_twin("load_ref", "load_library"));
    assert!(!is_twin("compute_decay_ref", "compute_delta_triton"));
}

#[test]
fn a_script_that_reads_yaml_answers_for_the_device_named_there() {
    let files = [
        ("lab/train.py", "import torch, yaml\nrun(yaml.safe_load(text))"),
        ("lab/plot.py", "import torch\nrun()"),
        ("lab/configs/base.yaml", "device: cuda:0"),
        ("other/train.py", "import torch, yaml\nrun(yaml.safe_load(text))"),
    ];
    let whole = crate::scan(&files);
    let held: Vec<&str> =
        whole.entry_points.iter().filter(|it| !it.deciding.is_empty()).map(|it| it.path.as_str()).collect();
    assert_eq!(held, ["lab/train.py"]);
    assert_eq!(
        crate::alarms(&crate::scan_entry("lab/train.py", &files)),
        ["lab/configs/base.yaml:1 cuda-device"]
    );
}

#[test]
fn the_script_that_bears_the_projects_name_outvotes_its_baselines() {
    let plain = "import torch\nif __name__ == '__main__':\n    run()";
    let needy = format!("import mamba_ssm\n{plain}");
    for (title, needs_cuda) in [("# [MICCAI 2024] Scan-Net: a study", true), ("# Other work", false)] {
        let readme = format!("{title}\npython train_cnn.py\npython train_vit.py\npython train_scan_net.py");
        let scripts = [("train_cnn.py", plain), ("train_vit.py", plain), ("train_scan_net.py", &needy)];
        let scan = crate::scan(&[&scripts[..], &[("README.md", &readme)]].concat());
        assert_eq!(scan.route == portproof_model::scan::Route::CudaRequired, needs_cuda, "{title}");
    }
}

fn large_model(kernel: &str) -> String {
    format!(
        "import torch\n{kernel}\nclass Net(torch.nn.Module):\n    def forward(self, x): ...\n{}",
        "pass\n".repeat(300)
    )
}

#[test]
fn a_script_that_trains_stands_for_the_project_whatever_its_name() {
    let helper = "import torch\nprint(torch.ones(1))";
    for step in ["loss.backward()", "optimizer.step()", "trainer.fit(net)"] {
        for (job, other, route) in
            [("import apex.x, flash_attn", "", CudaRequired), ("", "import flash_attn", PortableWithChanges)]
        {
            let (job, other) = (format!("import torch\n{job}\n{step}"), format!("{helper}\n{other}"));
            let files = [("lab/exp1.py", &*job), ("curves.py", &*other)];
            assert_eq!(scan(&files).route, route, "{job}");
        }
    }
    let needy = "import torch, flash_attn\nloss.backward()";
    assert_eq!(scan(&[("attack.py", needy), ("train.py", helper)]).route, PortableWithChanges);
    assert_eq!(scan(&[("eval.py", needy), ("a.py", helper), ("b.py", helper)]).route, PortableWithChanges);
    let (second, third) = (("net_train_2.py", needy), ("net_train_3.py", needy));
    assert_eq!(scan(&[second, third, ("main.py", helper)]).route, CudaRequired);
}

#[test]
fn a_script_that_trains_follows_the_settings_whatever_its_name() {
    let job =
        "import torch\nif __name__ == '__main__':\n    net = MODELS.build(cfg.model)\n    loss.backward()";
    let model = "import flash_attn\n@MODELS.register_module()\nclass FastNet:\n    def forward(self, x): ...";
    let files = [("exp1.py", job), ("nets/fast.py", model), ("configs/a.yaml", "model:\n  type: FastNet\n")];
    assert_eq!(crate::scan_entry("exp1.py", &files).route, CudaRequired);
}

#[test]
fn small_helpers_do_not_outvote_the_script_that_runs_the_model() {
    let job = ("lab/generate.py", "import torch\nfrom lab.net import Net\nNet()(x)");
    let route = |kernel: &str, helper: &str, readme: &str| {
        let (model, helper) = (large_model(kernel), format!("import torch\n{helper}\nprint(1)"));
        scan(&[job, ("lab/net.py", &model), ("curves.py", &helper), ("README.md", readme)]).route
    };
    assert_eq!(route("import flash_attn", "", ""), CudaRequired);
    assert_eq!(route("", "import flash_attn", ""), PortableWithChanges);
    assert_eq!(route("", "import flash_attn", "```\npython curves.py\n```"), CudaRequired);
}

#[test]
fn without_training_the_readmes_own_command_comes_before_the_steps_of_a_shell_script() {
    let helper = "import torch\nprint(1)";
    let files = [
        ("README.md", "```\n./prepare.sh\npython -m lab.score\n```"),
        ("prepare.sh", "python -m lab.first\npython -m lab.second"),
        ("lab/first.py", helper),
        ("lab/second.py", helper),
        ("lab/score.py", "import torch, flash_attn\nprint(1)"),
    ];
    assert_eq!(scan(&files).route, CudaRequired);
}

#[test]
fn a_project_inside_an_unpacked_archives_folder_has_the_same_route() {
    let train = "import torch\nif args.model == 'fast':\n    import flash_attn\nelse:\n    print(1)\nfit()";
    let chosen: Files = &[
        ("README.md", "See [usage](docs/usage.md)."),
        ("docs/usage.md", "```\npython train.py --model fast\n```"),
        ("train.py", train),
    ];
    let library: Files = &[
        ("setup.py", ""),
        ("net/__init__.py", "import torch, flash_attn"),
        ("tools/plot.py", "import torch\nplot()"),
    ];
    for (files, above) in
        [chosen, library].into_iter().flat_map(|it| ["", "net-main/", "a/b/"].map(|above| (it, above)))
    {
        let folder = crate::project(&[]);
        files.iter().for_each(|(path, text)| crate::write(folder.path(), &format!("{above}{path}"), text));
        assert_eq!(crate::scan_folder(&folder).route, CudaRequired, "{above} {files:?}");
    }
}

#[test]
fn an_experiment_in_the_folder_of_tests_counts_if_the_readme_runs_it() {
    let needs_cuda = |name: &str, imports: &str, command: &str| {
        let found = scan(&[
            ("README.md", command),
            (
                &format!("test/{name}.py"),
                &format!("import torch, {imports}\nif __name__ == '__main__':\n    torch.ones(1)"),
            ),
            ("data/prepare.py", "import torch\nif __name__ == '__main__':\n    torch.ones(1).cuda()"),
        ]);
        found.route == Route::CudaRequired
    };
    assert!(needs_cuda("on_chip", "flash_attn", "python test/on_chip.py"));
    assert!(needs_cuda("test_long", "flash_attn", "python test/test_long.py --budget 4096"));
    assert!(!needs_cuda("on_chip", "flash_attn", "Install it."));
    assert!(!needs_cuda("test_install", "flash_attn", "python test/test_install.py"));
    assert!(!needs_cuda("kernels", "flash_attn, unittest", "python test/kernels.py -v"));
}
