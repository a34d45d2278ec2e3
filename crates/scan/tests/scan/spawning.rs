//! What a worker on macOS cannot import or unpickle.

use crate::{alarms, check, notebook, scan};

const DATA: &str = "class Data:\n    def __getitem__(self, i): ...";

#[test]
fn a_data_sets_class_must_be_importable() {
    let inside = DATA.replace('\n', "\n    ");
    let start = "if __name__ == '__main__':";
    check(&format!(
        "import torch\n{start}\n    {inside}\n    DataLoader(Data(), num_workers=2)  # -> spawn-state"
    ));
    check(&format!(
        "import torch\ndef main():\n    {inside}\n    data = Data()\n    DataLoader(data, num_workers=2)  # -> spawn-state\n{start}\n    main()"
    ));
    check(&format!("import torch\n{DATA}\n{start}\n    DataLoader(Data(), num_workers=2)"));

    let in_notebook =
        |loader| alarms(&scan(&[("a.ipynb", &notebook(&["import torch", DATA, loader]))])).len();
    assert_eq!(in_notebook("DataLoader(Data(), num_workers=2)"), 1);
    assert_eq!(in_notebook("DataLoader(part, num_workers=2)"), 1);
    assert_eq!(in_notebook("DataLoader(Data(), num_workers=0)"), 0);
    assert_eq!(in_notebook("DataLoader(MNIST(root), num_workers=2)"), 0);
}

#[test]
fn a_pool_gets_nothing_from_under_the_main_guard() {
    check(
        "import torch, multiprocessing
def look_up(key):
    return table[key]  # -> spawn-state
def show(key):
    return table[key]
if __name__ == '__main__':
    table = load()
    show(multiprocessing.Pool(2).map(look_up, keys))",
    );
}

#[test]
fn a_data_set_cannot_keep_a_lambda_in_a_dictionary() {
    check(
        "import torch
class Data:
    def __init__(self):
        self.counts = defaultdict(lambda: 0)  # -> spawn-lambda
        seen = defaultdict(lambda: 0)
    def __getitem__(self, i): ...
if __name__ == '__main__':
    DataLoader(Data(), num_workers=2)",
    );
}

#[test]
fn only_new_processes_import_the_script_again() {
    check(
        "import sys, torch, concurrent.futures, multiprocessing.dummy
concurrent.futures.ProcessPoolExecutor(2)  # -> spawn-unguarded-main
multiprocessing.dummy.Pool(2)
DataLoader(data, num_workers=0 if sys.platform == 'darwin' else 4)
DataLoader(data, num_workers=4 if sys.platform == 'darwin' else 0)  # -> spawn-unguarded-main
workers = 4 if torch.cuda.is_available() else 0
DataLoader(data, num_workers=workers, collate_fn=lambda rows: rows)
DataLoader(data, num_workers=2, collate_fn=lambda rows: rows, multiprocessing_context='fork')",
    );
}

#[test]
fn a_data_set_keeps_what_cannot_be_pickled() {
    crate::check(
        "import threading
class Rows:
    def __init__(self, table, df):
        self.names = table.keys() # -> spawn-state
        self.file = open('rows.txt') # -> spawn-state
        self.lock = threading.Lock() # -> spawn-state
        self.listed = list(table.keys())
        self.columns = df.keys()
        self.image = Image.open('a.png')
        self.order = table.keys()
        self.order = sorted(self.order)
    def __getitem__(self, at): ...
if __name__ == '__main__':
    DataLoader(Rows(table, df), num_workers=2)",
    );
}

#[test]
fn a_worker_gets_no_closure_and_no_global_that_the_parent_fills() {
    crate::check(
        "import multiprocessing
cache = None
def make_collate(pad):
    def collate(rows): ...
    return collate
def make_object(pad):
    return Collate(pad)
def work(at):
    return cache[at] # -> spawn-state
def main():
    global cache
    cache = load()
    multiprocessing.Pool().map(work, range(2))
    DataLoader(data, num_workers=2, collate_fn=make_collate(0)) # -> spawn-lambda
    DataLoader(data, num_workers=2, collate_fn=make_object(0))
    DataLoader(data, collate_fn=make_collate(0))
if __name__ == '__main__':
    main()",
    );
}
