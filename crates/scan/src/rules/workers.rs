//! What breaks because macOS starts workers afresh, where Linux copies the running process.

use portproof_model::scan::FindingKind::Filesystem;
use portproof_model::scan::Impact::{Blocks, Note};
use ruff_python_ast::{Expr, ExprCall, Stmt, StmtIf};

use super::{Impacts, Rule, python};
use crate::choices::plain_key;
use crate::hit::{Hit, When};
use crate::python::Reader;
use crate::python::names::Meaning;
use crate::python::outline::{BlockId, MAIN};
use crate::python::slot::Slot;
use crate::python::syntax::{self, is_off, keyword, last_name, mentions};
use crate::python::truth::Truth;
use crate::python::value::Value;

pub const UNGUARDED_MAIN: Rule = Rule {
    code: "spawn-unguarded-main",
    title: "Workers started on import",
    kind: Filesystem,
    impacts: Impacts::on_a_mac(Blocks),
    reason: "macOS starts each worker by importing the script again, and so would start workers without end.",
    remedy: "Move the script's work under `if __name__ == \"__main__\":`, and leave its definitions outside. Or use no workers.",
    example: python(
        "for batch in DataLoader(data, num_workers=4):\n    step(batch)",
        "if __name__ == \"__main__\":\n    for batch in DataLoader(data, num_workers=4):\n        step(batch)",
    ),
};

pub const LAMBDA: Rule = Rule {
    code: "spawn-lambda",
    title: "Lambda sent to a worker",
    kind: Filesystem,
    impacts: Impacts::on_a_mac(Blocks),
    reason: "macOS pickles the data set for each worker, and a lambda or nested function cannot be pickled.",
    remedy: "Use a top-level function or `functools.partial`, or use no workers.",
    example: python(
        "DataLoader(data, num_workers=4, collate_fn=lambda rows: pad(rows))",
        "DataLoader(data, num_workers=4, collate_fn=pad)",
    ),
};

pub const STATE: Rule = Rule {
    code: "spawn-state",
    title: "State that a worker does not get",
    kind: Filesystem,
    impacts: Impacts::on_a_mac(Blocks),
    reason: "On macOS a worker gets only what importing the script defines, and what can be pickled with the data set.",
    remedy: "Keep plain values in the data set, and open files on first use in `__getitem__`. Or use no workers.",
    example: python(
        "class Data:\n    def __getitem__(self, i):\n        return load(args.root, i)\nif __name__ == \"__main__\":\n    args = parse()\n    DataLoader(Data(), num_workers=4)",
        "class Data:\n    def __getitem__(self, i):\n        return load(self.root, i)\nif __name__ == \"__main__\":\n    args = parse()\n    DataLoader(Data(args.root), num_workers=4)",
    ),
};

pub fn call(reader: &mut Reader, expr: &Expr, call: &ExprCall, name: &str) {
    let callee = last_name(&call.func).unwrap_or_default();
    let has_workers = match keyword(call, "num_workers") {
        _ if forks_its_workers(call) => false,
        Some(workers) => !is_none_here(reader, workers),
        None if callee == "DataLoader" => syntax::has_unpacking(call) && reader.has_worker_options,
        None => starts_processes(name, callee) && keyword(call, "mp_context").is_none(),
    };
    if name.ends_with(".Pool") || callee == "ProcessPoolExecutor" {
        reader.outline.traits.starts_pool |= has_workers;
    } else {
        let option =
            keyword(call, "num_workers").filter(|_| has_workers).and_then(|it| option_in(reader, it));
        reader.outline.traits.starts_workers |= has_workers;
        reader.outline.traits.insists_on_workers |= has_workers && option.is_none();
        reader.outline.worker_options.extend(option);
    }
    if has_workers && (callee.ends_with("Loader") || starts_processes(name, callee)) {
        reader.report(Hit::new(&UNGUARDED_MAIN, call).when(When::RunsOnImport));
    }
    if has_workers && callee == "DataLoader" {
        unimportable_class(reader, call);
    }
    if matches!(callee, "share_memory" | "share_memory_")
        && mentions(reader.code_around(), &["device", "cuda"])
    {
        let hit = Hit::new(&STATE, call)
            .impact(Note)
            .reason("Processes can share tensors on CUDA or the CPU, but not on MPS.");
        reader.report(hit.remedy("Keep what is shared on the CPU."));
    }
    unpicklable_member(reader, call, name, callee);
    if matches!(reader.parents.last(), Some(Expr::Call(_))) && makes_closure(reader, call) {
        lambda(reader, expr);
    }
}

/// A function of the file that returns a lambda, or a function defined inside it.
fn makes_closure(reader: &Reader, call: &ExprCall) -> bool {
    let maker = call.func.as_name_expr().and_then(|it| reader.function_named(&it.id));
    maker.is_some_and(|maker| match maker.body.last().and_then(|it| it.as_return_stmt()?.value.as_deref()) {
        Some(Expr::Name(made)) => {
            maker.body.iter().filter_map(Stmt::as_function_def_stmt).any(|it| it.name.id == made.id)
        }
        made => made.is_some_and(Expr::is_lambda_expr),
    })
}

/// `self.file = h5py.File(…)` or `self.names = table.keys()` in a data set.
fn unpicklable_member(reader: &mut Reader, call: &ExprCall, name: &str, callee: &str) {
    let member = reader.assignment_of(call).map(|it| &it.targets[0]).filter(|it| it.is_attribute_expr());
    let Some(member) = member.filter(|_| makes_pickled_data_set(reader)) else { return };
    let (code, hit) = (reader.code_around(), Hit::new(&STATE, call).when(When::LoadersHaveWorkers));
    let is_replaced = || code.matches(&format!("{} = ", reader.text(member))).count() > 1;
    let is_table = |it: &Expr| reader.value(it) == Value::Table || syntax::has_word(reader.text(it), &["df"]);
    let hit = match (name, callee) {
        ("h5py.File" | "lmdb.open", _) | ("", "open") if call.func.is_name_expr() || !name.is_empty() => {
            (!code.contains(".close()")).then(|| hit.detail("An open file cannot be pickled."))
        }
        ("threading.Lock" | "threading.RLock", _) => Some(hit.detail("A thread's lock cannot be pickled.")),
        (_, "keys") if syntax::method(call).is_some_and(|(owner, _)| !is_table(owner)) => {
            Some(hit.detail("A dictionary's keys cannot be pickled.").remedy("Keep `list(…)` of them."))
        }
        _ => None,
    };
    hit.filter(|_| !is_replaced()).into_iter().for_each(|hit| reader.report(hit));
}

fn forks_its_workers(loader: &ExprCall) -> bool {
    keyword(loader, "multiprocessing_context").and_then(syntax::string) == Some("fork")
}

/// The file may then start its processes as Linux does.
fn names_fork(reader: &Reader) -> bool {
    mentions(reader.code(), &["fork\"", "fork'"])
}

/// The pools of `multiprocessing.dummy` have threads.
fn starts_processes(name: &str, callee: &str) -> bool {
    name.contains("multiprocessing.")
        && !name.contains(".dummy.")
        && matches!(callee, "Pool" | "Process" | "spawn")
        || name == "concurrent.futures.ProcessPoolExecutor"
}

/// Also `4 if torch.cuda.is_available() else 0`, or a variable that holds that.
fn is_none_here(reader: &Reader, workers: &Expr) -> bool {
    let held = workers.as_name_expr().and_then(|it| reader.sole_value(&it.id)).filter(|it| it.is_if_expr());
    is_off(reader.taken_arm(held.unwrap_or(workers))) || reader.value(workers) == Value::Test(Truth::No)
}

/// A worker finds a data set's class by importing it.
fn unimportable_class(reader: &mut Reader, loader: &ExprCall) {
    let Some(data) = loader.arguments.find_argument_value("dataset", 0) else { return };
    let made = data.as_name_expr().and_then(|it| reader.values_of(&it.id).pop()).unwrap_or(data);
    let class = made.as_call_expr().and_then(|it| it.func.as_name_expr()).map(|it| it.id.as_str());
    let is_defined_in = |code: &str| {
        class.is_some_and(|it| syntax::after_each(code, &format!("class {it}")).next().is_some())
    };
    // What is split or wrapped mostly comes from the notebook's own class, if it has one.
    let is_derived =
        !made.is_call_expr() || mentions(reader.text(made), &["subset(", "concatdataset(", "random_split("]);
    let place = match () {
        () if reader.is_notebook => {
            let is_own =
                is_defined_in(reader.code()) || is_derived && reader.code().contains("def __getitem__");
            (is_own && !reader.code().contains("%%writefile")).then_some("in the notebook")
        }
        () if reader.function.is_some() && is_defined_in(reader.code_around()) => Some("inside a function"),
        () => main_guards(reader).any(|it| is_defined_in(reader.text(it))).then_some("under the main guard"),
    };
    if let Some(place) = place.filter(|_| !names_fork(reader)) {
        let hit = Hit::new(&STATE, data).detail(format!("The data set's class is defined {place}."));
        let hit = hit.remedy("Define it at the top of a `.py` file, or use no workers.");
        reader.report(hit.when(When::LoadersHaveWorkers));
    }
}

/// The function being read is handed to a pool of processes.
fn runs_in_pool(reader: &Reader) -> bool {
    let code = reader.code();
    let is_handed = |name: &str| {
        ["map(", "map_unordered(", "apply_async(", "submit("]
            .iter()
            .any(|it| code.contains(&format!("{it}{name},")))
    };
    let has_pool = || code.contains("Pool(") || code.contains("ProcessPoolExecutor(");
    reader.function.is_some_and(|it| has_pool() && is_handed(&it.name))
        && !mentions(code, &["thread", "dummy", "initializer"])
        && !names_fork(reader)
}

/// The key in `args.workers` or `int(opt.nThreads)`.
fn option_in(reader: &Reader, count: &Expr) -> Option<String> {
    let cast = count.as_call_expr().filter(|it| reader.text(&*it.func) == "int");
    let option = cast.and_then(|it| it.arguments.args.first()).unwrap_or(count).as_attribute_expr()?;
    let is_of_options = syntax::names_options(reader.text(&*option.value));
    (is_of_options && names_workers(&option.attr)).then(|| plain_key(&option.attr))
}

fn names_workers(name: &str) -> bool {
    let name = name.strip_suffix(['s', 'S']).unwrap_or(name);
    let end = name.get(name.len().saturating_sub("worker".len())..).unwrap_or_default();
    end.eq_ignore_ascii_case("worker") || end.eq_ignore_ascii_case("thread")
}

/// The `__init__` of a data set that goes to each worker with all that it keeps.
fn makes_pickled_data_set(reader: &Reader) -> bool {
    reader.function.is_some_and(|it| &it.name == "__init__")
        && reader.has_method("__getitem__")
        && !reader.has_method("__getstate__")
}

/// `args.num_workers = 4` overrules the option.
pub fn assignment(reader: &mut Reader, target: &Expr, value: &Expr) {
    reader.outline.traits.insists_on_workers |=
        last_name(target).is_some_and(names_workers) && !is_off(value);
}

/// The key in `{"num_workers": 4}`.
pub fn string(reader: &mut Reader, text: &str) {
    if text == "num_workers" {
        (reader.outline.traits.starts_workers, reader.outline.traits.insists_on_workers) = (true, true);
        let options = reader.parents.last().and_then(|it| it.as_dict_expr());
        let mut entries = options.into_iter().flat_map(|options| options.iter());
        let is_on =
            entries.any(|it| it.key.as_ref().and_then(syntax::string) == Some(text) && !is_off(&it.value));
        reader.has_worker_options |= is_on && !reader.current().is_gated;
    }
}

/// `name` is the first word of `expr`.
pub fn variable(reader: &mut Reader, expr: &Expr, name: &str) {
    let Some(bound) = reader.names.get(name) else { return };
    if bound.meaning == Meaning::Value(Value::LocalFunction) && expr.is_name_expr() {
        lambda(reader, expr);
    } else if let Meaning::Definition(block) = bound.meaning
        && expr.is_name_expr()
        && let Slot::Argument(call, Some("collate_fn" | "worker_init_fn")) = reader.slot(expr)
        && keyword(call, "num_workers").is_some_and(|it| !is_off(it))
        && is_under_main_guard(reader, block)
    {
        let hit = Hit::new(&STATE, expr).detail(format!("`{name}` is defined only under the main guard."));
        reader.report(
            hit.remedy("Define it at the top of the file, and bind what it needs with `functools.partial`."),
        );
    } else if bound.block == MAIN
        && !reader.names.is_local(name)
        && (reader.is_making_sample() || runs_in_pool(reader))
    {
        let hit =
            Hit::new(&STATE, expr).detail(format!("`{name}` gets its value only under the main guard."));
        reader.report(hit.when(if reader.is_making_sample() {
            When::LoadersHaveWorkers
        } else {
            When::Always
        }));
    } else if bound.meaning == Meaning::Value(Value::Placeholder) && is_filled_by_parent(reader, name) {
        let hit = Hit::new(&STATE, expr)
            .detail(format!("`{name}` gets its value only in the process that starts the pool."));
        reader.report(hit.remedy("Set it in the pool's `initializer`, or pass it as an argument."));
    }
}

/// Another function, which starts the pool that runs this one, declares `name` global.
fn is_filled_by_parent(reader: &Reader, name: &str) -> bool {
    let fills = |code: &str| syntax::after_each(code, &format!("global {name}")).next().is_some();
    let mut functions = reader.module.iter().filter(|it| it.is_function_def_stmt()).map(|it| reader.text(it));
    !reader.names.is_local(name)
        && runs_in_pool(reader)
        && !fills(reader.code_around())
        && functions.any(|code| code.contains("Pool") && fills(code))
}

fn is_under_main_guard(reader: &Reader, definition: BlockId) -> bool {
    let at = reader.outline.blocks[definition as usize].at;
    main_guards(reader).any(|it| it.range.contains(at))
}

fn main_guards<'a>(reader: &Reader<'a>) -> impl Iterator<Item = &'a StmtIf> {
    reader.module.iter().filter_map(Stmt::as_if_stmt).filter(|it| reader.text(&*it.test).contains("__main__"))
}

pub fn lambda(reader: &mut Reader, expr: &Expr) {
    let slot = reader.slot(expr);
    let is_inside = |name| {
        reader
            .parents
            .iter()
            .filter_map(|it| it.as_call_expr())
            .any(|call| last_name(&call.func) == Some(name))
    };
    let is_own_layer = || reader.code().contains("class Lambda(nn.Module)");
    let is_sent =
        matches!(slot.label(), Some("collate_fn" | "worker_init_fn" | "transform" | "target_transform"))
            || slot.label() == Some("target") && slot.callee() == Some("Process") && !names_fork(reader)
            || slot.callee() == Some("Lambda")
                && !is_inside("Sequential")
                && (!is_own_layer() || is_inside("Compose"))
            || matches!(slot, Slot::Listed) && is_inside("Compose");
    let holder =
        reader.parents.last().copied().filter(|_| slot.callee() == Some("defaultdict")).unwrap_or(expr);
    let is_kept = makes_pickled_data_set(reader)
        && reader.assignment_of(holder).is_some_and(|it| reader.text(&it.targets[0]).starts_with("self."));
    let is_single_process = matches!(slot, Slot::Argument(call, _) if slot.callee() == Some("DataLoader")
        && !syntax::has_unpacking(call) && (keyword(call, "num_workers").is_none_or(|it| is_none_here(reader, it))
            || forks_its_workers(call)));
    // torchvision's transforms, and their many copies, make these anew for each sample.
    let is_used_at_once = reader
        .function
        .is_some_and(|it| matches!(it.name.as_str(), "get_params" | "__call__" | "__getitem__"));
    let is_unread_default = matches!((slot, reader.statement), (Slot::Named(name), Some(Stmt::FunctionDef(function)))
        if syntax::after_each(reader.text(function), name).count() == 1);
    if (is_sent || is_kept) && !is_single_process && !is_used_at_once && !is_unread_default {
        reader.report(Hit::new(&LAMBDA, expr).when(When::LoadersHaveWorkers));
    }
}
