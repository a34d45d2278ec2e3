//! What a data set hands out decides whether its batches can move.

use portproof_model::Target;
use portproof_model::scan::Route;

use crate::patches::apply;
use crate::{alarms, check, check_for, project, scan, scan_folder};

fn data(body: &str) -> String {
    let body = body.replace('\n', "\n        ");
    format!("import cv2, pandas as pd\nclass Data:\n    def __getitem__(self, i):\n        {body}\n")
}

fn train(body: &str) -> String {
    format!("import torch\nfrom data import Data\nloader = DataLoader(Data())\n{body}\n")
}

const PAIR: &str = "return np.zeros(3), i";
const MOVES_X: &str = "for x, y in loader:\n    x.to(device)";

#[test]
fn float64_in_a_sample_stops_the_move_of_that_part() {
    for (sample, moves) in [
        (PAIR, MOVES_X),
        (PAIR, "for x, y in loader:\n    x.to(device).float()"),
        (PAIR, "for i, (x, y) in enumerate(tqdm(loader)):\n    x.view(-1).to(device)"),
        (PAIR, "for batch in loader:\n    batch[0].to(device)"),
        (PAIR, "for batch in loader:\n    x, y = batch; x.to(device)"),
        (PAIR, "for batch in loader:\n    [part.to(device) for part in batch]"),
        (PAIR, "x, y = next(iter(loader))\nx.to(device)"),
        (PAIR, "def run(iterator):\n    for x, y in iterator: x.to(device)"),
        (PAIR, "for (x, y), z in zip(loader, other):\n    x.to(device)"),
        (PAIR, "def step(batch):\n    batch[0].to(device)"),
        (
            PAIR,
            "def to_device(b):\n    return [to_device(it) for it in b] if many(b) else b.to(device)\nto_device(next(loader))",
        ),
        ("return i", "TensorDataset(torch.from_numpy(np.ones(3)), y)\nfor x, y in loader: x.to(device)"),
        ("return float(i), i", MOVES_X),
        ("return scaler.fit_transform(pd.read_csv(i).drop('y').values)[i], i", MOVES_X),
        ("return pd.read_csv(i).iloc[:, 1:].to_numpy() / 255, i", MOVES_X),
        ("return cv2.imread(i)[:, :, ::-1] / 255, i", MOVES_X),
        ("return torch.from_numpy(np.random.rand(3)), i", MOVES_X),
        ("return np.ones(3)", "for x in loader:\n    x.to(device)"),
        ("return {'x': np.ones(3)}", "for b in loader:\n    b['x'].to(device)"),
        ("return dict(x=np.ones(3))", "for b in loader:\n    {k: v.to(device) for k, v in b.items()}"),
        ("s = {}\ns['x'] = np.ones(3)\nreturn s", "for b in loader:\n    b['y'] = 1; b['x'].to(device)"),
    ] {
        let folder = project(&[("data.py", &data(sample)), ("train.py", &train(moves))]);
        let before = scan_folder(&folder);
        assert_eq!(alarms(&before), ["train.py:5 float64-transfer"], "{sample} {moves}");
        assert!(before.findings.iter().any(|it| it.reason.starts_with(if sample == "return i" {
            "The data set in train.py"
        } else {
            "The data set in data.py"
        })));
        apply(folder.path(), true);
        assert_eq!(scan_folder(&folder).route, Route::Portable, "{sample} {moves}");
    }
}

#[test]
fn other_parts_and_narrowed_ones_may_move() {
    for (sample, moves) in [
        (PAIR, "for x, y in loader:\n    y.to(device)"),
        (PAIR, "for x, y, z in loader:\n    x.to(device)"),
        (PAIR, "for x, y in loader:\n    x.float().to(device)"),
        (PAIR, "for x, y in loader:\n    x.to(device, torch.float32)"),
        (PAIR, "for x, y in loader:\n    x = x.float()\n    x.to(device)"),
        (PAIR, "for x, y in pairs:\n    x.to(device)"),
        (PAIR, "for batch in loader:\n    prepare(batch)\n    batch[0].to(device)"),
        (PAIR, "for x, y in DataLoader(Data(), collate_fn=pad):\n    x.to(device)"),
        (PAIR, "loader = DeviceLoader(loader)\nfor x, y in loader:\n    x.to(device)"),
        (PAIR, "import accelerate\nmodel = accelerate.Accelerator().prepare(model)"),
        ("return {'meta': np.ones(3)}", "for b in loader:\n    [b[k].to(device) for k in b if k != 'meta']"),
        ("return np.zeros(3, np.float32), i", MOVES_X),
        ("return pd.read_csv(i)['label'].values, i", MOVES_X),
        ("return scaler.transform(np.load(i)), i", MOVES_X),
        ("return pd.read_csv(i).to_numpy('float32') / 255, i", MOVES_X),
        (
            PAIR,
            "class Narrow(Data):\n    def __getitem__(self, i):\n        x, y = super().__getitem__(i)\n        return x.astype('float32'), y\nfor x, y in DataLoader(Narrow()):\n    x.to(device)",
        ),
        ("return cv2.imread(i).astype('float32') / 255, i", MOVES_X),
        ("return self.transform(np.zeros(3)), i", MOVES_X),
        ("s = {'x': np.ones(3)}\ns = self.transform(s)\nreturn s", "for b in loader:\n    b['x'].to(device)"),
        ("return {'x': np.ones(3)}", "for b in loader:\n    b['x'] = b['x'].float()\n    b['x'].to(device)"),
    ] {
        let scan = scan(&[("data.py", &data(sample)), ("train.py", &train(moves))]);
        assert_eq!(scan.route, Route::Portable, "{sample} {moves}");
    }
}

#[test]
fn a_data_set_counts_only_for_the_scripts_that_use_it() {
    let other = format!("import torch\n{MOVES_X}");
    let scan = scan(&[("data.py", &data(PAIR)), ("train.py", &train(MOVES_X)), ("other.py", &other)]);
    assert_eq!(alarms(&scan), ["train.py:5 float64-transfer"]);
}

#[test]
fn a_trainer_moves_every_part() {
    let alarms_with = |code: &str| alarms(&scan(&[("data.py", &data(PAIR)), ("train.py", &train(code))]));
    let fit = "import lightning\nlightning.Trainer().fit(model, loader)";
    assert_eq!(alarms_with(fit), ["data.py:4 float64-transfer"]);
    assert_eq!(alarms_with("accelerator.prepare(model, loader)"), ["data.py:4 float64-transfer"]);
    let hook = format!("class Model:\n    def on_before_batch_transfer(self, b): ...\nModel()\n{fit}");
    assert_eq!(alarms_with(&hook), [""; 0]);
}

#[test]
fn data_parallel_moves_no_inputs_on_a_mac() {
    let code = "model = nn.DataParallel(model)
for x, y in loader:
    model(x)  # -> unmoved-batch
    model(x.to(device))
    augment(x)
    if args.cuda:
        x = x.cuda()
    model(x)";
    check(code);
    check_for(Target::Xpu, "train.py", &code.replace("# -> ", "# "));
    check("for x, y in loader:\n    model(x)");
    check("nn.DataParallel(model)\nfor b in loader:\n    model(b['x'])  # -> unmoved-batch");
    check("nn.DataParallel(model)\nfor b in loader:\n    model(**b)  # -> unmoved-batch");
    check("nn.DataParallel(model)\nfor b in loader:\n    b['x'] = b['x'].to(device)\n    model(**b)");
    check("nn.DataParallel(model)\nfor x, y in loader:\n    x = x.float()\n    model(x)  # -> unmoved-batch");
    check(
        "def collate(b):\n    return b.to(device)\nnn.DataParallel(model)\nfor x, y in loader:\n    model(x)",
    );
    check("nn.DataParallel(model)\ndef step(batch):\n    model(batch[0])");
    check(
        "class Net:\n    def forward(self, x):\n        x = x.to(device)\nnn.DataParallel(Net())\nfor x, y in loader:\n    model(x)",
    );
}

#[test]
fn float64_comes_out_of_the_files_own_functions() {
    crate::check(
        "def grid(n):
    points = np.zeros((n, 2))
    points[:, 0] = 1
    return points
def narrowed(n, small):
    points = np.zeros(n)
    if small:
        points = points.astype(np.float32)
    return points
class Net:
    def forward(self):
        return self.table().to(device)  # -> float64-transfer
    def table(self):
        return torch.from_numpy(np.linspace(0, 1))
torch.from_numpy(grid(3)).to(device)  # -> float64-transfer
torch.from_numpy(grid(3)).float().to(device)
torch.from_numpy(narrowed(3, True)).to(device)",
    );
}

#[test]
fn data_of_unknown_type_is_narrowed_on_review() {
    let moves = [
        ("torch.from_numpy(a).to(device)", "pd.narrow(torch.from_numpy(a)).to(device)"),
        (
            "for batch in loader:\n    [x.to(device) for x in batch]",
            "for batch in loader:\n    [pd.narrow(x).to(device) for x in batch]",
        ),
    ];
    crate::patches::check(true, &moves);
    crate::patches::check(false, &moves.map(|(before, _)| (before, before)));
}

#[test]
fn float64_is_followed_into_the_function_that_gets_it() {
    let model = "import torch
class Net:
    def sample(self, bias, mask, scale):
        a = torch.tensor(bias, device=device)
        b = torch.from_numpy(mask).to(device)
        scale = scale.astype('f')
        return torch.tensor(scale, device=device), torch.tensor(bias, device=device, dtype=torch.float32)";
    let run = |arguments: &str| {
        let script = format!(
            "import numpy as np\nfrom net import Net\nmask = scale = np.zeros(3)\nNet().sample({arguments})"
        );
        crate::alarms(&crate::scan(&[("net.py", model), ("train.py", &script)]))
    };
    assert_eq!(run("bias=scale, mask=other, scale=scale"), ["net.py:4 float64-transfer"]);
    assert_eq!(run("other, mask, scale"), ["net.py:5 float64-transfer"]);
    assert_eq!(run("a, b, c"), [""; 0]);
}

#[test]
fn float64_is_followed_out_of_another_files_function() {
    let tools = "import numpy as np\ndef levels(n):\n    return np.exp(np.linspace(0, 1, n))\ndef narrow(n):\n    return np.zeros(n, 'f')";
    let script = "import torch, tools
def main():
    net.register_buffer('a', torch.tensor(tools.levels(9)))
    net.register_buffer('b', torch.tensor(tools.narrow(9)))
    steps = tools.levels(9)
    torch.from_numpy(steps).to(device)
    torch.from_numpy(steps).float().to(device)
main()";
    let found = crate::alarms(&crate::scan(&[("tools.py", tools), ("train.py", script)]));
    assert_eq!(found, ["train.py:3 float64-transfer", "train.py:6 float64-transfer"]);
}

#[test]
fn a_wrapper_that_only_cuda_gets_is_missed_once_the_model_has_moved() {
    let found = |place: &str, test: &str, wrapper: &str| {
        let script = format!(
            "import torch, portproof_device
from sync_batchnorm import DataParallelWithCallback
whole = Whole()
{place}
if torch.cuda.{test}:
    whole = {wrapper}(whole)
for x in loader:
    whole(x)"
        );
        crate::alarms(&crate::scan(&[("train.py", &script)]))
    };
    for wrapper in ["torch.nn.DataParallel", "DataParallelWithCallback"] {
        let moved = "whole.to(portproof_device.pick())";
        assert_eq!(found(moved, "is_available()", wrapper), ["train.py:8 unmoved-batch"]);
        assert_eq!(found(moved, "device_count() > 1", wrapper), [""; 0]);
        assert_eq!(found("", "is_available()", wrapper), [""; 0]);
    }
}

#[test]
fn a_model_may_hand_its_whole_batch_to_a_function_that_moves_it() {
    let is_alarm = |first: &str| {
        let script = format!(
            "import torch
class Net:
    def forward(self, inputs):
        inputs = {first}(inputs)
model = torch.nn.DataParallel(Net().to(device))
for sample in loader:
    model(sample)"
        );
        crate::alarms(&crate::scan(&[("train.py", &script)])) == ["train.py:7 unmoved-batch"]
    };
    assert_eq!(["tocuda", "normalise"].map(is_alarm), [false, true]);
}
