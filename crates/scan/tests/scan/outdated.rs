//! Old ways of using names that still exist.

use portproof_model::Target;

use crate::{check, check_for};

#[test]
fn old_forms_of_calls() {
    check(
        "import numpy as np
from PIL import Image
from torchvision import transforms
np.fromstring(data, dtype=np.uint8, sep='')  # -> removed-api
np.fromstring(text, sep=',')
width = np.fromfile(file, np.int32, count=1)  # -> removed-api
magic = np.fromfile(file, np.float32, count=1)
print(int(width), magic[0])
jitter = transforms.ColorJitter.get_params(a, b, c, d)  # -> removed-api
factors = transforms.ColorJitter.get_params(a, b, c, d)
print(jitter(image), factors[0])
image.resize(size, Image.ANTIALIAS)  # -> removed-api
",
    );
}

#[test]
fn a_checkpoint_that_holds_the_options_needs_leave_to_load() {
    let code = "import torch
torch.save({'model': net.state_dict(), 'args': SAVED}, path)
torch.load(args.resume, map_location='cpu')  #MARK
torch.load(args.resume, map_location='cpu', weights_only=False)
torch.load(args.features, map_location='cpu')
";
    check(&code.replace("SAVED", "args").replace("#MARK", "# -> removed-api"));
    check(&code.replace("SAVED", "vars(args)"));
}

#[test]
fn an_autograd_function_cannot_be_called_like_a_module() {
    check(
        "from torch.autograd import Function
class Reverse(Function):  # -> removed-api
    def __init__(self): self.weight = 0.5
    def forward(self, x): ...
class Round(Function):
    def forward(self, x): ...
Round.apply(reverse(x))
",
    );
}

#[test]
fn an_old_timm_cannot_import_a_new_torch() {
    check_for(Target::Mps, "requirements.txt", "timm==0.3.2 # -> removed-api");
    check_for(Target::Mps, "requirements.txt", "timm==0.4.5");
    check_for(Target::Mps, "requirements.txt", "timm>=0.3.2");
}

#[test]
fn the_usual_accuracy_function_fails_beyond_the_top_one() {
    let code = "def accuracy(output, target, topk):
    correct = output.topk(max(topk), 1)[1].t().eq(target)
    return [correct[:k].view(-1).sum() for k in topk]  #MARK
accuracy(output, target, topk=RANKS)
";
    check(&code.replace("RANKS", "(1, 5)").replace("#MARK", "# -> removed-api"));
    check(&code.replace("RANKS", "(1,)"));
    check(&code.replace("RANKS", "(1, 5)").replace(".view(", ".reshape("));
}

#[test]
fn arguments_that_newer_torch_refuses() {
    check(
        "import torch
torch.autograd.profiler.profile(False, use_cuda=flag)  # -> removed-api
class Endless(torch.utils.data.Sampler):
    def __init__(self, data):
        super().__init__(data)  # -> removed-api
class Shuffled(torch.utils.data.RandomSampler):
    def __init__(self, data):
        super().__init__(data)",
    );
}

#[test]
fn names_that_python_and_other_libraries_have_dropped() {
    check(
        "import collections, sys
from scipy.misc import imread  # -> removed-api
isinstance(x, collections.Mapping)  # -> removed-api
isinstance(x, collections.abc.Mapping)
try:
    check = torch._assert
except AttributeError:
    check = torch.Assert
if sys.version_info < (3, 3):
    Sequence = collections.Sequence
if sys.version_info >= (3, 10):
    from collections.abc import Iterator
else:
    from collections import Iterator
isinstance(x, Iterator)
if sys.version_info[0] == 2:
    Sequence = collections.Sequence
if sys.version_info < (3, 12):
    Sequence = collections.Sequence  # -> removed-api
if sys.version_info.major >= 3:
    Sequence = collections.Sequence  # -> removed-api",
    );
}

#[test]
fn a_keyword_that_became_a_reserved_word() {
    let found = crate::scan(&[("train.py", "import torch\nx = y.to(device, async=True)\n")]);
    assert_eq!(crate::alarms(&found), ["train.py:2 removed-api"]);
}

#[test]
fn a_whole_model_that_the_script_has_saved() {
    check("import torch\nm = torch.load(path, map_location='cpu')  # -> removed-api\nm.to(device)\nm.eval()");
    check("import torch\nnet = torch.load(path, map_location='cpu')\ntorch.save(net, path)");
    let load = "best_model = torch.load(path, map_location='cpu')";
    check(&format!("import torch\ntorch.save(model, path)\n{load}  # -> removed-api"));
    check(&format!("import torch\ntorch.save(model.state_dict(), path)\n{load}"));
    check(&format!("import torch\nkept_model = net.state_dict()\ntorch.save(kept_model, path)\n{load}"));
}

#[test]
fn arguments_that_need_their_names_get_them() {
    let start = "from librosa.filters import mel\nimport librosa\n";
    let cases = [
        ("mel(sr, 1024, n_mels=80)", "mel(sr=sr, n_fft=1024, n_mels=80)"),
        ("librosa.resample(y, a,\n  f(b))", "librosa.resample(y, orig_sr=a,\n  target_sr=f(b))"),
        ("librosa.load(path, (a + b))", "librosa.load(path, (a + b))"),
    ];
    for (before, after) in cases {
        let folder = crate::project(&[("a.py", &format!("{start}{before}"))]);
        crate::patches::apply(folder.path(), false);
        assert_eq!(std::fs::read_to_string(folder.path().join("a.py")).unwrap(), format!("{start}{after}"));
    }
    check(&format!(
        "{start}librosa.load(path, (a + b)) # -> removed-api\nlibrosa.load(path, sr=8)\nmel(**options)\nfigure.canvas.tostring_rgb() # -> removed-api"
    ));
}

#[test]
fn numpy_values_in_a_checkpoint_need_leave_to_load() {
    let script = |value: &str, rate: &str, mark: &str| {
        check(&format!(
            "import numpy as np, torch
def step(group):
    group['lr'] = {rate}
def save():
    torch.save({{'state': optimizer.state_dict(), 'more': {value}}}, path)
torch.load(args.resume, map_location='cpu') {mark}
torch.load(args.resume, map_location='cpu', weights_only=False)
step(group), save()"
        ))
    };
    script("np.packbits(mask)", "0.1", "# -> removed-api");
    script("epoch", "rate * np.cos(t)", "# -> removed-api");
    script("float(np.mean(scores))", "float(np.cos(t))", "");
}

#[test]
fn an_old_macs_line_ends_hide_no_value() {
    let code = "import torch\rbeta1, beta2 = 0, 0.9\rtorch.optim.Adam(weights, betas=(beta1, beta2))\r";
    assert_eq!(crate::alarms(&crate::scan(&[("a.py", code)])), ["a.py:3 removed-api"]);
}

#[test]
fn what_python_and_its_tools_have_removed() {
    crate::check(
        "import imp  # -> removed-api
from lib2to3.pgen2 import token  # -> removed-api
from pkg_resources import packaging  # -> removed-api
import random, timm, importlib
from . import imp
try:
    import imghdr
except ImportError:
    pass
seed = random.randint(0, 1e9)  # -> removed-api
seed = random.randint(0, int(1e9))
assert timm.__version__ == '0.3.2'  # -> removed-api
assert timm.__version__ == '0.9.2'
import matplotlib.pyplot as plt, numpy as np, pandas as pd, scipy.ndimage
from matplotlib import cm
cm.get_cmap('jet')  # -> removed-api
plt.cm.get_cmap('jet')  # -> removed-api
plt.get_cmap('jet'), cm.jet
np.linalg.linalg.svd(x)  # -> removed-api
pd.np.zeros(1)  # -> removed-api
scipy.ndimage.imread(path)  # -> removed-api",
    );
}

#[test]
fn any_rank_but_the_first_breaks_the_flat_view() {
    let is_alarm = |ranks: &str| {
        let script = format!(
            "def accuracy(x, topk):\n    correct = x.topk(5)[1].t().eq(y)\n    return correct[:k].view(-1)\naccuracy(x, topk={ranks})"
        );
        !crate::alarms(&crate::scan(&[("train.py", &script)])).is_empty()
    };
    assert_eq!(["(1,)", "(5,)", "(k,)", "(1, 5)"].map(is_alarm), [false, true, true, true]);
}

#[test]
fn a_learning_rate_from_an_array_ends_up_in_the_checkpoint() {
    crate::check(
        "import numpy as np, torch
def adjust(epoch):
    group['lr'] = 0.1 ** sum(epoch >= np.array(steps))
torch.load(args.resume, map_location='cpu')  # -> removed-api
adjust(0)
torch.save(optimizer.state_dict(), path)",
    );
}

#[test]
fn a_scheduler_hands_on_verbose_and_a_script_insists_on_torch_1() {
    crate::check(
        "import torch
class Warm(torch.optim.lr_scheduler._LRScheduler):
    def __init__(self, optimizer, verbose=False):
        super().__init__(optimizer, -1, verbose) # -> removed-api
class Logger(Base):
    def __init__(self, verbose):
        super().__init__(verbose)
assert torch.__version__.split('.')[0] == '1' # -> fragile-version-test
assert torch.__version__.split('.')[0] == '2'
Warm(optimizer), Logger(True)",
    );
}
