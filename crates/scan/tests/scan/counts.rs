//! Without CUDA the count of GPUs is 0, a list of them is empty, and none has a number.

use portproof_model::scan::FixSafety::{Manual, Safe};

use crate::{check, patches, scan};

#[test]
fn nothing_is_done_for_each_of_no_gpus() {
    check(
        "import torch
names = [torch.cuda.get_device_properties(i).name for i in range(torch.cuda.device_count())]
total = sum(torch.cuda.mem_get_info(i)[0] for i in range(torch.cuda.device_count()))
some = [torch.cuda.get_device_properties(i) for i in range(2)]  # -> cuda-query
if (count := torch.cuda.device_count()) > 0:
    torch.cuda.get_device_properties(0)",
    );
}

#[test]
fn an_empty_list_has_no_first_gpu() {
    check(
        "import torch
gpus = list(range(torch.cuda.device_count()))
run(gpus[0])  # -> cuda-query
if gpus:
    run(gpus[0])
devices = [torch.device(f'cuda:{i}') for i in range(torch.cuda.device_count())]
run(devices[0])  # -> cuda-query
net = torch.nn.DataParallel(net).to(device)
run(net.device_ids[0], args.device_ids[0])  # -> cuda-query",
    );
    let code = |module| format!("gpus = list(range({module}.device_count()))\nrun(gpus[0], gpus[0])");
    patches::check(true, &[(&code("torch.cuda"), &code("pd"))]);
}

#[test]
fn the_current_device_has_no_fix_where_it_must_be_a_number() {
    let fix = |used: &str| {
        scan(&[("train.py", &format!("import torch\ngpu = torch.cuda.current_device()\n{used}"))]).findings[0]
            .fix
    };
    for used in ["if gpu == 0:\n    save()", "seed(42 + gpu)", "run(shares[gpu])"] {
        assert_eq!(fix(used), Some(Manual), "{used}");
    }
    assert_eq!(fix("print('on %s' % gpu, x.to(gpu))"), Some(Safe));
}

#[test]
fn a_loop_that_puts_work_on_each_gpu_does_none() {
    check(
        "import torch\nfor gpu in range(torch.cuda.device_count()):  # -> cuda-query\n    run(x.to(f'{kind}:{gpu}'))",
    );
}

#[test]
fn a_count_of_zero_is_reported_where_the_code_computes_with_it() {
    check(
        "import torch
n = torch.cuda.device_count()
print('%d GPUs' % n, 64 // max(1, n))
batch = 32 * n  # -> cuda-query
each = 64 // n  # -> cuda-query
if n > 1:
    batch = batch * n
if torch.cuda.device_count() >= i + 1:  # -> cuda-query
    device = f'cuda:{i}'  # -> cuda-device",
    );
}

#[test]
fn an_empty_list_of_gpus_is_handed_to_a_function() {
    crate::check(
        "import torch
def place(net, gpus):
    return net.to(gpus[0])
def look_first(net, gpus):
    return net.to(gpus[0]) if gpus else net
gpus = list(range(torch.cuda.device_count()))
place(net, gpus) # -> cuda-query
look_first(net, gpus)",
    );
}
