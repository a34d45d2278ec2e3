//! Code that counts on several processes: one for each GPU, or the workers of a loader.

use crate::check;

#[test]
fn a_count_of_no_gpus_starts_nothing_and_describes_nothing() {
    check(
        "def main():
    n = torch.cuda.device_count()
    torch.multiprocessing.spawn(work, nprocs=n)  # -> cuda-query
    torch.multiprocessing.spawn(work, nprocs=max(1, n))
    for rank in range(n):  # -> cuda-query
        Process(target=work).start()
    for i in range(n):
        print(torch.cuda.get_device_properties(i))
    assert n >= 1  # -> cuda-demanded",
    );
}

#[test]
fn a_model_that_is_not_wrapped_has_no_module() {
    let wrap = "net = Net()\nif torch.cuda.is_available():\n    net = nn.DataParallel(net)";
    check(&format!(
        "{wrap}\nsave(net.module.state_dict())  # -> missing-wrapper\nnet.modules()\nother.module"
    ));
    check(&format!("{wrap}\nsave(net.module if is_parallel(net) else net)"));
    check("net = nn.DataParallel(Net())\nsave(net.module)");
    check(
        "p.add_argument('--distributed', default=True)  # -> process-group\np.add_argument('--ddp', default=False)",
    );
}

#[test]
fn what_fails_after_a_test_that_has_nothing_to_do_with_it() {
    check(
        "import torch
net = Net()
if torch.cuda.is_available():
    net = torch.nn.DataParallel(net)
def save(net):
    if args.save_every:
        keep(net.module)  # -> missing-wrapper
def save_either(net):
    if args.several_gpus:
        keep(net.module)
args.nprocs = torch.cuda.device_count()  # -> cuda-query
mean(loss, args.nprocs)",
    );
    check("import torch\nworld_size = torch.cuda.device_count()\nif world_size > 1:\n    spread()");
}

#[test]
fn a_distributed_sampler_needs_a_group_that_the_target_starts() {
    let code = "import os, torch\nSTART\ntorch.utils.data.DistributedSampler(rows)";
    let start = "torch.distributed.init_process_group('gloo')";
    check(&code.replace("START", start));
    check(
        &(code.replace("START", &format!("if 'RANK' in os.environ:\n    {start}")) + "  # -> process-group"),
    );
    check("import torch\nif args.split:\n    torch.utils.data.DistributedSampler(rows)");
}

#[test]
fn several_processes_unless_an_option_says_otherwise() {
    check(
        "if 'WORLD_SIZE' in os.environ:\n    args.apex = int(os.environ['WORLD_SIZE']) > 1\nif args.apex:\n    x.cuda()  # -> cuda-transfer",
    );
    check(
        "parser.add_argument('--disable_ddp', action='store_true')  # -> process-group\nfolder = here / 'cuda'\nbuild(folder)",
    );
    check(
        "if int(os.environ.get('WORLD_SIZE', 1)) >= 1:\n    x.cuda()  # -> cuda-transfer\nif int(os.getenv('WORLD_SIZE', 1)) > 1:\n    x.cuda()",
    );
}

#[test]
fn workers_get_neither_local_functions_nor_open_files_nor_the_main_guards_values() {
    check(
        "import h5py
SIZE = 8
class Data:
    def __init__(self):
        self.file = h5py.File(path)  # -> spawn-state
        self.rows = h5py.File(path)['x'][:]
    def __getitem__(self, i):
        return load(args.root, SIZE)  # -> spawn-state
def main():
    def pad(rows): ...
    DataLoader(Data(), num_workers=2, collate_fn=pad)  # -> spawn-lambda
    DataLoader(Data(), collate_fn=pad)
if __name__ == '__main__':
    args = parse()
    main()",
    );
    check(
        "options = {'num_workers': 4}\nfor x in DataLoader(data, **options): ...  # -> spawn-unguarded-main",
    );
    check("options = {'num_workers': 4} if args.cuda else {}\nfor x in DataLoader(data, **options): ...");
}

#[test]
fn a_forked_process_may_run_a_nested_function() {
    check(
        "def main():\n    def work(): ...\n    multiprocessing.get_context('fork').Process(target=work)\nimport multiprocessing",
    );
}

#[test]
fn a_parameter_for_several_processes_that_every_call_leaves_on() {
    let wrap = "torch.nn.parallel.DistributedDataParallel(net)";
    for home in [
        "def fit(net, distributed=DEFAULT):\n    START\n    if distributed:\n        net = WRAP",
        "def fit(net, distributed=DEFAULT):\n    START\n    if not distributed:\n        return net\n    return WRAP",
        "class fit:\n  def __init__(self, net, distributed=DEFAULT):\n    START\n    self.distributed = distributed\n  def run(self):\n    return WRAP if self.distributed else net",
    ] {
        let is_reported = |default, start, calls: &str| {
            let home = home.replace("DEFAULT", default).replace("START", start).replace("WRAP", wrap);
            let train = format!("import torch\nfrom parts import fit\n{calls}");
            let found = crate::alarms(&crate::scan(&[("parts.py", &home), ("train.py", &train)]));
            found.iter().any(|it| it.ends_with("distributed-model"))
        };
        assert!(is_reported("True", "pass", "fit(net)"), "{home}");
        assert!(is_reported("False", "pass", "fit(net, True)\nfit(net, distributed=True)"), "{home}");
        assert!(!is_reported("False", "pass", "fit(net)"), "{home}");
        assert!(!is_reported("True", "pass", "fit(net, args.distributed)"), "{home}");
        assert!(!is_reported("True", "pass", "fit(net, **options)"), "{home}");
        assert!(!is_reported("True", "distributed = distributed and has_group()", "fit(net)"), "{home}");
        assert!(!is_reported("True", "pass", "if world_size > 1:\n    fit(net)\nrun()"), "{home}");
    }
}

#[test]
fn a_trainers_step_has_no_process_group_on_one_device() {
    crate::check(
        "import torch.distributed as dist
class Model(pl.LightningModule):
    def validation_step(self, batch):
        rank = dist.get_rank() # -> process-group
    def test_step(self, batch):
        rank = dist.get_rank() if dist.is_initialized() else 0",
    );
}

#[test]
fn workers_that_every_run_leaves_off_do_no_harm() {
    let script = "import torch\np.add_argument('--num_workers', default=0)\nargs = p.parse_args()\n\
        for batch in DataLoader(data, num_workers=args.num_workers):\n    step(batch)";
    let count =
        |script: &str, path, text| crate::alarms(&crate::scan(&[("train.py", script), (path, text)])).len();
    assert_eq!(count(script, "run.sh", "python train.py --lr 1"), 0);
    assert_eq!(count(script, "run.sh", "python train.py --num_workers 4"), 1);
    assert_eq!(count(script, "README.md", "```\npython train.py --num_workers 4\n```"), 1);
    assert_eq!(count(script, "a.yaml", "num_workers: 4"), 1);
    assert_eq!(count(script, "b.py", "def set_up(args):\n    args.num_workers = 4"), 1);
    assert_eq!(count(&script.replace("default=0", "default=2"), "run.sh", ""), 1);
}

#[test]
fn the_option_for_workers_may_have_any_name() {
    let script = "import torch\np.add_argument('-j', '--nThreads', default=0)\nopt = p.parse_args()\n\
        for batch in DataLoader(data, num_workers=int(opt.nThreads)):\n    step(batch)";
    let count = |text| crate::alarms(&crate::scan(&[("train.py", script), ("run.sh", text)])).len();
    assert_eq!(["", "python train.py --nThreads 2", "python train.py -j 2"].map(count), [0, 1, 1]);
}

#[test]
fn a_worker_lacks_what_the_main_guard_defines() {
    crate::check(
        "def pad(rows):
    return rows
if __name__ == '__main__':
    for stage in stages:
        def seed(worker):
            pass
        DataLoader(data, num_workers=2, collate_fn=pad)
        DataLoader(data, num_workers=0, worker_init_fn=seed)
        DataLoader(data, num_workers=2, worker_init_fn=seed) # -> spawn-state",
    );
}

#[test]
fn data_parallel_does_not_move_a_model_to_mps() {
    let start = "from torch import nn\ndef main():\n    net = make(width)\n    net = nn.DataParallel(net, device_ids=ids)";
    crate::check(&format!("{start} # -> data-parallel\n    fit(net)\nmain()"));
    crate::check(&format!("{start}\n    fit(net)\ndef fit(model):\n    model.to(device)\nmain()"));
    crate::check(&format!("{start}\n    net.to(device)\nmain()"));
    crate::check(&format!("{start}\n    return net\nmain()"));
    crate::check(&format!("{}\nmain()", start.replace("width", "width, device")));
    crate::check_for(portproof_model::Target::Cpu, "train.py", &format!("{start}\nmain()"));
    crate::check("from torch import nn\nnn.parallel.data_parallel(net, x) # -> data-parallel");
}

#[test]
fn a_collective_fails_on_mps_where_the_group_falls_back_to_gloo() {
    let script = |backend: &str| {
        format!(
            "import torch, torch.distributed as dist
dist.init_process_group({backend})
dist.broadcast(weight, 0)
dist.all_reduce(torch.zeros(1)), dist.all_reduce(loss.cpu()), dist.barrier()
if dist.get_world_size() > 1:
    dist.all_reduce(loss)"
        )
    };
    let found = |target, backend| crate::alarms(&crate::scan_for(target, &[("train.py", &script(backend))]));
    let fallback = "'nccl' if torch.cuda.is_available() else 'gloo'";
    assert_eq!(found(portproof_model::Target::Mps, fallback), ["train.py:3 process-group"]);
    assert_eq!(found(portproof_model::Target::Cpu, fallback), [""; 0]);
    assert_eq!(found(portproof_model::Target::Mps, "'gloo'"), [""; 0]);
}

#[test]
fn a_collective_blocks_in_a_run_that_starts_no_group() {
    let found = |start: &str, call: &str| {
        let script = format!(
            "import os, torch.distributed as dist
class Meter:
    def barrier(self):
        dist.barrier()
{start}
    dist.init_process_group('gloo')
meter = Meter()
{call}"
        );
        crate::alarms(&crate::scan(&[("train.py", &script)]))
    };
    let for_launcher = "if 'RANK' in os.environ:";
    assert_eq!(found(for_launcher, "meter.barrier()"), ["train.py:4 process-group"]);
    assert_eq!(found(for_launcher, "if args.distributed:\n    meter.barrier()"), [""; 0]);
    assert_eq!(found("with quiet():", "meter.barrier()"), [""; 0]);
}

#[test]
fn a_handler_may_do_without_the_scheduler() {
    crate::check(
        "import os
try:
    rank = int(os.environ['SLURM_PROCID'])
except KeyError:
    rank = 0
try:
    rank = int(os.environ['SLURM_PROCID'])  # -> scheduler
except ValueError:
    rank = 0
try:
    rank = int(os.environ['SLURM_PROCID'])  # -> scheduler
except KeyError:
    raise SystemExit('Use srun.')",
    );
}
