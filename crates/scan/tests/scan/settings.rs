//! Options, configuration files and commands.

use portproof_model::Target;

use crate::{alarms, check, check_for, patches, project, scan, scan_folder};

#[test]
fn a_trainers_settings_are_known_by_their_section() {
    for (path, text) in [
        (
            "a.yaml",
            "data:\n  devices: 4\ntrainer:\n\n  # ours\n  devices: 4 # -> trainer-device\nsensors:\n  devices: 9",
        ),
        ("a.yaml", "fit:\n  _target_: lightning.Trainer\n  devices: 4 # -> trainer-device"),
        ("a.yaml", "# for the trainer\ndevices: 4"),
        ("a.yaml", "accumulate_grad_batches: 2\ndevices: 4 # -> trainer-device"),
        ("trainer/ddp.yaml", "strategy: ddp # -> trainer-device"),
        ("trainer/sim.yaml", "accelerator: cpu\nstrategy: ddp_spawn"),
        ("a.yaml", "hardware:\n  accelerator: gpu\n  # accelerator: cpu\n  devices: 4 # -> trainer-device"),
        ("trainer/graph.yaml", "num_nodes: 207"),
        ("configs/a.txt", "device = cuda # -> cuda-device"),
        ("configs/log.txt", "Run of Monday\ndevice = cuda"),
        ("a.toml", "[trainer]\ndevices = 4 # -> trainer-device\n[sensors]\ndevices = 4"),
        ("a.gin", "Trainer.devices = 4 # -> trainer-device\nSensors.devices = 4"),
    ] {
        check_for(Target::Mps, path, text);
    }
    let packed = |text| alarms(&scan(&[("encoder.json", text)]));
    assert_eq!(packed(r#"{"trainer": {"devices": 4}}"#), ["encoder.json:1 trainer-device"]);
    assert_eq!(packed(r#"{"trainer": 3, "devices": 4}"#), [""; 0]);
}

#[test]
fn a_long_table_holds_no_settings() {
    let words = |count| (0..count).map(|it| format!("\"w{it}\": {it},\n")).collect::<String>();
    let found =
        |count| scan(&[("words.json", &format!("{{\n{}\"gpu\": 7\n}}", words(count)))]).findings.len();
    assert_eq!([found(10), found(20_000)], [1, 0]);
}

#[test]
fn one_command_may_have_several_faults() {
    let text = "srun python a.py --device cuda --load_in_4bit True # -> cuda-device cuda-feature scheduler
torchrun a.py --device cuda:0 # -> cuda-device
python a.py --tf32 True # -> tf32
python a.py --tf32 False
python a.py ${1:?needs data} --device cuda # -> cuda-device";
    check_for(Target::Mps, "run.sh", text);
}

#[test]
fn a_switch_that_is_on_by_default_guards_nothing() {
    for (option, test, fails) in [
        ("'--cuda', default=True", "args.cuda", true),
        ("'--cuda', action='store_false'", "args.cuda", true),
        ("'--no-cuda', action='store_true'", "not args.no_cuda", true),
        ("'--gpu', default=0", "args.gpu >= 0", true),
        ("'--gpu', default=0", "args.gpu", false),
        ("'--gpu', default=-1", "args.gpu >= 0", false),
        ("'--cuda', action='store_true'", "args.cuda", false),
        ("'--cuda', default=True", "args.cuda and torch.cuda.is_available()", false),
    ] {
        let mark = if fails { "# -> gpu-option" } else { "" };
        check(&format!("p.add_argument({option}) {mark}\nargs = p.parse_args()\nif {test}:\n    net.cuda()"));
    }
    check(
        "p.add_argument('--cuda', default=True)\nargs.cuda = found()\nif args.cuda:\n    net.cuda()\nrun()",
    );
    let options = ("options.py", "p.add_argument('--cuda', default=True)");
    let vetted =
        "import options\nargs.cuda &= torch.cuda.is_available()\nif args.cuda:\n    net.cuda()\nrun()";
    assert_eq!(alarms(&scan(&[options, ("train.py", vetted)])), [""; 0]);

    let folder = project(&[options, ("train.py", "import options\nif args.cuda:\n    net.cuda()\nrun()")]);
    assert_eq!(alarms(&scan_folder(&folder)), ["options.py:1 gpu-option"]);
    patches::apply(folder.path(), true);
    assert_eq!(alarms(&scan_folder(&folder)), [""; 0]);
}

#[test]
fn a_strategy_for_several_gpus_blocks_unless_it_may_be_passed_over() {
    check("Fabric(strategy=FSDPStrategy())  # -> trainer-device\nif devices > 1:\n    way = DDPStrategy()");
}

#[test]
fn a_launchers_settings_for_a_cluster_are_noted() {
    let job = ("go.sh", "export NCCL_DEBUG=INFO\nrun --precision=16\nDIR=/sharedata/lab");
    let found = scan(&[("accelerate.yaml", "distributed_type: MULTI_GPU"), job]).findings;
    let codes: Vec<&str> = found.iter().map(|it| it.code.as_str()).collect();
    assert_eq!(codes, ["job-script", "cuda-variable", "mixed-precision", "cluster-path"]);
}

#[test]
fn a_script_answers_for_the_folder_that_it_reads_from() {
    let script = "import torch\nread('yamls/' + name)";
    let found = crate::scan_entry(
        "vocoder/main.py",
        &[("vocoder/main.py", script), ("yamls/a.yaml", "device: cuda:0")],
    );
    assert_eq!(found.findings[0].remedy, "Write `mps` here.");
}

#[test]
fn a_quantised_checkpoint_that_is_the_model() {
    let code = "AutoModel.from_pretrained('lab/Net-7B-GPTQ')  # -> cuda-feature
parser.add_argument('--model', default='lab/Net-7B-AWQ')  # -> cuda-feature
model_name = 'lab/Net-7B-GPTQ'  # -> cuda-feature
AutoTokenizer.from_pretrained('lab/Net-7B-GPTQ')
parser.add_argument('--out', default='runs/Net-7B-GPTQ')
makers = {'small': partial(Chat, model_path='lab/Net-7B-GPTQ')}
known_models = ['lab/Net-7B-GPTQ']";
    check(code);
    check("from gptqmodel import GPTQModel\nmodel_name = 'lab/Net-7B-GPTQ'");
}

#[test]
fn a_disk_is_known_by_any_word_of_its_name() {
    crate::check(
        "open('/gpu-data/lab/x')  # -> cluster-path
open('/big_ssd2/x')  # -> cluster-path
open('/your_data/x')
open('/path_to_dataset/x')
open('/usr/share/x')",
    );
}

#[test]
fn the_tail_of_a_path_is_on_no_other_machine() {
    crate::check(
        "open(root + '/data/{}'.format(name))
open(root + '/data/%s' % name)
run('python score.py ' + '/data/{}'.format(name))  # -> cluster-path
open('/data/{}'.format(name) + ending)  # -> cluster-path
open('/data/%s' % name)  # -> cluster-path",
    );
}

#[test]
fn settings_that_wait_in_a_dictionary() {
    crate::check(
        "options = {'load_in_4bit': True}  # -> cuda-feature
options = {'attn_implementation': 'flash_attention_2'}  # -> cuda-feature
options = {'load_in_8bit': False, 'attn_implementation': 'sdpa', 'load_in_4bit': args.small}
Trainer(amp_backend='apex')  # -> cuda-feature",
    );
}

#[test]
fn a_device_in_yaml_has_many_spellings() {
    let settings = "device: &device cuda # -> cuda-device
device: ${oc.env:DEVICE,cuda} # -> cuda-device
device: \"${oc.env:DEVICE,'cuda:0'}\" # -> cuda-device
device: ${oc.env:DEVICE,cpu}
devices: ['cuda:0', 'cuda:1'] # -> cuda-device
device_priority: [cuda, mps]
backends: [nccl, gloo]
device: 1 # -> device-index
device: 0";
    crate::check_for(portproof_model::Target::Mps, "run.yaml", settings);
    crate::check_for(portproof_model::Target::Cpu, "run.yaml", "device: 0 # -> device-index");
    crate::check_for(portproof_model::Target::Cpu, "run.yaml", "camera:\n  device: 0");
}

#[test]
fn the_settings_of_fine_tuning_tools_and_compose_select_cuda() {
    for settings in [
        "flash_attn: fa2 # -> cuda-feature\nenable_liger_kernel: true # -> cuda-feature\nflash_attn: sdpa",
        "quantization_bit: 4 # -> cuda-feature\nuse_vllm: true # -> cuda-feature\nuse_vllm: false",
        "base_model: a/b\nflash_attention: true # -> cuda-feature\ntf32: true # -> tf32",
        "flash_attention: true\nallow_tf32: TRUE # -> tf32\ntf32: false",
        "services:\n  train:\n    gpus: all # -> nvidia-container",
    ] {
        crate::check_for(portproof_model::Target::Mps, "run.yaml", settings);
    }
}
