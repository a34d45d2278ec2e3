//! Loads that are judged by the code which writes their file.

use crate::{alarms, check, scan};

fn load_of(saver: &str, load: &str) -> Vec<String> {
    let load = format!("import os, torch\nprint({load})");
    let all =
        alarms(&scan(&[("prepare.py", &format!("import numpy as np, torch\n{saver}")), ("train.py", &load)]));
    all.iter().filter_map(|it| Some(it.strip_prefix("train.py:2 ")?.to_owned())).collect()
}

#[test]
fn a_file_from_a_script_without_a_device_loads_anywhere() {
    let (saver, load) =
        ("torch.save(tokens, f'{out}/train_{n}.pt')", "torch.load(os.path.join(root, 'train_%d.pt' % n))");
    assert_eq!(load_of(saver, load), [""; 0]);
    for (saver, load) in [
        (format!("tokens = embed(x).to(device)\n{saver}"), load),
        (format!("tokens = model(x)\n{saver}"), load),
        (format!("def keep(tokens):\n    {saver}\nkeep(x)"), load),
        (saver.to_owned(), "torch.load('valid.pt')"),
        ("torch.save(tokens, name + '.pt')".to_owned(), "torch.load(name + '.pt')"),
    ] {
        assert_eq!(load_of(&saver, load), ["load-without-location"], "{saver}");
    }
}

#[test]
fn a_file_of_objects_needs_leave_to_load() {
    let load = "torch.load(folder / 'cache.pt', map_location='cpu')";
    for (saved, is_refused) in [
        ("Corpus(path)", true),
        ("corpus", true),
        ("{'net': net.state_dict(), 'mean': np.zeros(3)}", true),
        ("{k: self.__dict__[k] for k in keys}", true),
        ("model", true),
        ("model.state_dict()", false),
        ("OrderedDict(a=torch.Tensor(2))", false),
    ] {
        let saver =
            format!("class Corpus:\n    pass\ncorpus = Corpus()\ntorch.save({saved}, out + '/cache.pt')");
        assert_eq!(load_of(&saver, load).len(), usize::from(is_refused), "{saved}");
        assert_eq!(load_of(&saver, &load.replace("')", "', weights_only=False)")), [""; 0]);
        assert_eq!(load_of(&format!("{saver}\ntorch.save(x, 'cache.pt')"), load), [""; 0]);
    }
}

#[test]
fn a_path_is_followed_through_the_file_that_is_open() {
    let saver = "with open('log.pt', 'wb') as f:\n    torch.save(log, f)\nwith open('net.pt', 'wb') as f:\n    torch.save(model, f)";
    assert_eq!(load_of(saver, "torch.load('net.pt', map_location='cpu')"), ["removed-api"]);
    assert_eq!(load_of(saver, "torch.load('log.pt', map_location='cpu')"), [""; 0]);
}

#[test]
fn graphs_are_refused_but_come_from_the_cpu() {
    check(
        "import torch
class Graphs(InMemoryDataset):
    def __init__(self):
        self.data, self.slices = torch.load(self.processed_paths[0]) # -> removed-api
        self.data, self.slices = torch.load(self.processed_paths[0], weights_only=False)",
    );
}

#[test]
fn weights_to_fine_tune_may_be_the_scripts_own() {
    let script = "import torch
torch.load(args.finetune, map_location='cpu')
torch.load(args.resume, map_location='cpu')
torch.save({'model': net.state_dict(), 'args': args}, path)";
    let found = crate::scan(&[("train.py", script)]).findings;
    assert_eq!(
        found.iter().map(|it| (it.line, it.impact.asks_for_action())).collect::<Vec<_>>(),
        [(2, false), (3, true)]
    );
}

#[test]
fn a_location_may_be_none_by_way_of_a_name() {
    let loader = "import torch\ndef load(path, map_location=None):\n    return torch.load(path, map_location=map_location)";
    crate::check(&format!("{loader} # -> load-without-location\nload(name)"));
    let caller = ("train.py", "from weights import load\nload(name, 'cpu')");
    assert_eq!(crate::alarms(&crate::scan(&[("weights.py", loader), caller])), [""; 0]);
    crate::check(&loader.replace("    return", "    map_location = map_location or 'cpu'\n    return"));
    let before = "where = None\ntorch.load(name, where)";
    crate::patches::check(false, &[(before, &before.replace("where)", "where or pd.map_location())"))]);
}
