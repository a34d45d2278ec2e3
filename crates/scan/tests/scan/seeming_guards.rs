//! Tests that look as if they kept a run from CUDA, and do not.

use portproof_model::Target::{Cpu, Mps};

use crate::{alarms, check_for, scan_for};

const CHOICE: &str = "import torch\ndevice = torch.device('cuda' if torch.cuda.is_available() else 'cpu')\n";

fn on_cpu(code: &str) {
    check_for(Cpu, "train.py", code);
}

#[test]
fn a_question_for_seeding_or_for_show_switches_nothing_off() {
    let script = "import torch, utils\np.add_argument('--gpu', default=0)\nutils.prepare()\nif args.gpu >= 0:\n    net.cuda()";
    for (question, count) in [
        ("print(f'CUDA: {torch.cuda.is_available()}')", 1),
        ("if torch.cuda.is_available():\n        torch.cuda.manual_seed_all(1)", 1),
        ("if torch.cuda.is_available():\n        torch.backends.cudnn.benchmark = True", 1),
        ("if not torch.cuda.is_available():\n        switch_off(args)", 0),
    ] {
        let utils = format!("import torch\ndef prepare():\n    {question}");
        let found = alarms(&scan_for(Cpu, &[("train.py", script), ("utils.py", &utils)]));
        assert_eq!(found, vec!["train.py:2 gpu-option"; count], "{question}");
    }
}

#[test]
fn a_device_object_equals_no_string() {
    on_cpu(&format!("{CHOICE}if device != 'cpu':\n    net.cuda() # -> cuda-transfer\nfit(net)"));
    on_cpu(&format!("{CHOICE}if device.type != 'cpu':\n    net.cuda()\nfit(net)"));
    on_cpu("import torch\ndevice = args.device\nif device != 'cpu':\n    net.cuda()\nfit(net)");
}

#[test]
fn a_test_against_the_cpu_may_choose_the_precision() {
    for code in [
        "half = device.type != 'cpu'\nif half: #\n    net.half()",
        "if device.type == 'cpu': #\n    net.float()\nelse:\n    net.half()",
        "dtype = torch.float32 if device.type == 'cpu' else torch.float16 #",
    ] {
        on_cpu(&format!("{CHOICE}{}", code.replace('#', "# -> cuda-only-numerics")));
        check_for(Mps, "train.py", &format!("import torch\n{code}"));
    }
}

#[test]
fn a_trainer_s_precision_may_follow_cuda() {
    on_cpu(
        "import torch
TrainingArguments(fp16=torch.cuda.is_available()) # -> cuda-only-numerics
Trainer(precision=16 if torch.cuda.is_available() else 32) # -> cuda-only-numerics
TrainingArguments(fp16=args.fp16)
size = 16 if torch.cuda.is_available() else 2",
    );
}

#[test]
fn a_device_that_only_cuda_s_arm_names_is_missing_afterwards() {
    on_cpu(
        "import torch\nif torch.cuda.is_available(): # -> cuda-demanded\n    device = 'cuda' # -> cuda-device\nnet.to(device)",
    );
    on_cpu(
        "import torch\ndevice = 'cpu'\nif torch.cuda.is_available():\n    device = 'cuda'\nnet.to(device)",
    );
}

#[test]
fn a_first_rank_by_default_leads_to_the_code_for_several_processes() {
    let script =
        "import torch\np.add_argument('--local_rank', default=RANK\nif args.local_rank != -1:\n    start()";
    on_cpu(&script.replace("RANK", "0) # -> process-group"));
    on_cpu(&script.replace("RANK", "-1)"));
    let saving = "import torch.distributed as dist\nif dist.get_rank() == 0:\n    save()\nfit()";
    assert_eq!(alarms(&scan_for(Cpu, &[("train.py", saving)])), ["train.py:2 process-group"]);
}

#[test]
fn cuda_s_name_is_harmless_on_the_cpu_if_it_is_replaced_before_its_use() {
    let option = "import torch\np.add_argument('--device', default='cuda')";
    let reset = "if not torch.cuda.is_available():\n    args.device = 'cpu'";
    on_cpu(&format!("{option}\n{reset}\nnet.to(args.device)"));
    on_cpu(&format!(
        "{option}\nargs.device = args.device if torch.cuda.is_available() else 'cpu'\nfit(args)"
    ));
    on_cpu(&format!("import torch\ndevice = 'cuda'\n{}\nnet.to(device)", reset.replace("args.", "")));
    for other in [format!("# {reset}").replace("\n", "\n#"), reset.replace("if ", "if args.lenient and ")] {
        on_cpu(&format!("{option} # -> cuda-device\n{other}\nnet.to(args.device)"));
    }
    on_cpu(&format!("{option} # -> cuda-device\nnet.to(args.device)\n{reset}"));
    on_cpu(&format!("import torch\ndevice = 'cuda' # -> cuda-device\n{reset}\nnet.to(device)"));
}

#[test]
fn numba_s_own_question_is_a_true_guard() {
    on_cpu("from numba import cuda\nif cuda.is_available():\n    cuda.select_device(0)\nfit()");
}
