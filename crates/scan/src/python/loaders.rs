//! Calls that load a module by a name or path that is worked out as the program runs.

use std::sync::LazyLock;

use regex::Regex;
use ruff_python_ast::{Expr, ExprCall};
use ruff_text_size::Ranged;

use super::Reader;
use super::outline::{Endings, Loader, TOP, Usage};
use super::syntax::{elements, last_name, leading_text, mentions, string};
use crate::choices::is_choosing;

/// Library functions that import whatever a dotted name stands for.
#[rustfmt::skip]
const LOCATORS: &[&str] = &[
    "hydra.utils.get_class", "hydra.utils.get_method", "hydra.utils.get_object", "hydra.utils.call", "pydoc.locate",
    "pkgutil.resolve_name", "runpy.run_module",
];
const FOLDER_LISTINGS: &[&str] = &["listdir(", "scandir(", "glob(", "iter_modules("];

impl<'a> Reader<'a> {
    /// `name` is the resolved name of the function, if it has one.
    pub(super) fn note_loading(&mut self, call: &'a ExprCall, name: Option<&str>) {
        match last_name(&call.func).unwrap_or_default() {
            _ if name == Some("importlib.import_module") => self.import_by_name(call),
            "__import__" => self.import_by_name(call),
            // `eval("models." + name)` takes a module that the package has imported.
            "eval" if call.func.is_name_expr() => {
                let package = call.arguments.args.first().and_then(|name| self.fixed_folder(name));
                package.into_iter().for_each(|package| self.note_loader(call, package));
                self.outline.traits.looks_up_modules |= package.is_none()
                    && self.parents.last().is_some_and(|it| it.is_attribute_expr())
                    && is_choosing(self.text(&call.arguments));
            }
            "add_argument" => self.note_option(call),
            "option" if name == Some("click.option") => self.note_option(call),
            "set_defaults" => self.note_defaults(call),
            _ if matches!(name, Some("os.getenv" | "os.environ.get")) => self.note_variable(call),
            "instantiate" | "LightningCLI" => self.note_loader(call, ""),
            // MMEngine's runner builds all that its configuration names.
            _ if name.is_some_and(|it| it.ends_with("Runner.from_cfg") || it.ends_with("RUNNERS.build"))
                && call.arguments.args.first().is_some_and(Expr::is_name_expr) =>
            {
                self.note_loader(call, "")
            }
            _ if name.is_some_and(|name| LOCATORS.contains(&name)) => self.note_loader(call, ""),
            "spec_from_file_location" | "load_source" | "SourceFileLoader" | "run_path" => {
                self.outline.traits.loads_by_name = true;
                let folder = call.arguments.args.last().and_then(|path| self.fixed_folder(path));
                self.note_loader(call, folder.unwrap_or_default());
            }
            _ => self.note_fixed_settings(call),
        }
    }

    /// With an `__all__` that lists the package's folder, a star import loads every module in it.
    pub(super) fn note_listed_exports(&mut self, value: &Expr) {
        if value.is_list_comp_expr() && self.function.is_none() && mentions(self.code(), FOLDER_LISTINGS) {
            self.outline.loaders.push(Loader {
                block: TOP,
                at: value.start(),
                within: String::new(),
                goes_deeper: false,
                pattern: None,
                last_word: None,
                module: None,
                loads_all: Some(Endings::default()),
            });
        }
    }

    fn note_loader(&mut self, call: &ExprCall, package: &str) {
        self.outline.traits.loads_by_name |= package.is_empty();
        let within = package.trim_matches(['.', '/']).replace('.', "/");
        let loads_all = self.function.is_none() && mentions(self.code(), FOLDER_LISTINGS);
        let goes_deeper = !within.is_empty() && mentions(self.text(call), &["}.", "%s.", "'.'", "\".\""]);
        let name = call.arguments.args.first().map(|name| self.only_value_of(name).unwrap_or(name));
        let pattern = name.map(with_blanks).filter(|it| !it.starts_with('*') && it.contains("*."));
        let last_word = name.filter(|_| last_name(&call.func) == Some("import_module")).map(with_blanks);
        let last_word = last_word
            .and_then(|it| Some(it.strip_prefix("*.")?.to_owned()))
            .filter(|it| !it.contains(['*', '.']));
        let module = call.arguments.args.last().and_then(written_file);
        // An `if` around such a call only picks the files, which the endings account for.
        let block = if loads_all && !self.current().is_gated { TOP } else { self.block };
        let loads_all = loads_all.then(|| file_endings(self.code()));
        self.outline.loaders.push(Loader {
            block,
            at: call.start(),
            within,
            goes_deeper,
            pattern,
            last_word,
            module,
            loads_all,
        });
    }

    /// `"models/{}.py".format(name)` names the folder that some other call loads from.
    pub(super) fn note_path_pattern(&mut self, string: &Expr, start: &str) {
        let folder = start.split(['{', '%']).next().and_then(|it| it.strip_suffix('/'));
        if let Some(folder) = folder.filter(|_| {
            ["}.py", "%s.py"].iter().any(|end| self.text(string).trim_end_matches(['"', '\'']).ends_with(end))
        }) {
            self.outline.loaded_folders.push(folder.trim_start_matches(['.', '/']).to_owned());
        }
    }

    fn import_by_name(&mut self, call: &'a ExprCall) {
        let Some(argument) = call.arguments.args.first() else { return };
        if let Some(name) = string(argument) {
            return self.refer(name, Usage::Import, call.range());
        }
        let start = fixed_start(argument).unwrap_or_default();
        let package = self.fixed_folder(argument);
        // What was seen of a variable may not be its only value, and a second blank leads into subfolders.
        let has_subfolder = mentions(self.text(argument), &["}.{", "%s.%s", "'.'", "\".\""]);
        self.outline.traits.loads_by_name |= start.is_empty() || has_subfolder;
        package.into_iter().for_each(|package| self.refer(package, Usage::Mention, call.range()));
        self.note_loader(call, package.unwrap_or_default());
        // `import_module(args.model)` loads the option's default unless told otherwise.
        let variable = argument.as_bin_op_expr().map_or(argument, |sum| &*sum.right);
        if let Some(default) = last_name(variable).and_then(|name| self.option_defaults.get(name)).copied() {
            for usage in [Usage::Import, Usage::Mention] {
                self.refer(&format!("{start}{default}"), usage, call.range());
            }
        }
    }

    /// The `nets` of `"nets." + name`, `".".join(["nets", name])` or `join("nets", name)`, also through a variable.
    fn fixed_folder(&self, name: &'a Expr) -> Option<&'a str> {
        let name = self.only_value_of(name).unwrap_or(name);
        match name.as_call_expr().filter(|call| last_name(&call.func) == Some("join")) {
            Some(join) => {
                let first = join.arguments.args.first()?;
                string(elements(first).and_then(<[Expr]>::first).unwrap_or(first))
            }
            None if name.is_string_literal_expr() => None,
            None => {
                let start = fixed_start(name)?;
                start.rsplit_once('/').or_else(|| start.rsplit_once('.')).map(|(folder, _)| folder)
            }
        }
    }

    /// What the function assigns to a variable, if it does so once among its outermost statements.
    fn only_value_of(&self, variable: &Expr) -> Option<&'a Expr> {
        let variable = &variable.as_name_expr()?.id;
        let assignments = self.function?.body.iter().filter_map(|statement| statement.as_assign_stmt());
        let mut values = assignments
            .filter(|assign| matches!(&assign.targets[..], [Expr::Name(name)] if name.id == *variable));
        values.next().filter(|_| values.next().is_none()).map(|assign| &*assign.value)
    }
}

/// The `nets/wide` of `"nets/wide.py"` or `join(root, "nets", "wide.py")`.
fn written_file(path: &Expr) -> Option<String> {
    let join = path.as_call_expr().filter(|call| last_name(&call.func) == Some("join"));
    let parts = join.map_or(std::slice::from_ref(path), |join| &join.arguments.args);
    let mut written: Vec<&str> = parts.iter().rev().map_while(string).collect();
    written.reverse();
    Some(written.join("/").strip_suffix(".py")?.trim_start_matches(['.', '/']).to_owned())
}

/// A string that is being put together, with a `*` for each part that is not written out.
pub(super) fn with_blanks(text: &Expr) -> String {
    static BLANK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{[^}]*\}|%[0-9.]*[sdif]").expect("a valid pattern"));
    match text {
        Expr::BinOp(sum) if sum.op.is_add() => with_blanks(&sum.left) + &with_blanks(&sum.right),
        Expr::FString(text) => {
            text.value.elements().map(|part| part.as_literal().map_or("*", |it| &it.value)).collect()
        }
        _ => leading_text(text).map_or_else(|| "*".to_owned(), |it| BLANK.replace_all(it, "*").into_owned()),
    }
}

/// The text before the first blank that is filled in.
fn fixed_start(name: &Expr) -> Option<&str> {
    leading_text(name)?.split(['{', '%']).next()
}

/// Reads `name.endswith("_net.py")` and `glob("*_net.py")`. A `not` before the test or a `continue` after it leaves files out.
fn file_endings(code: &str) -> Endings {
    static TEST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(?-u:(?:(\bnot )?[\w.]+\.endswith\(["']|\*)(\w*\.py)["'])(\)[^:\n]*:\s*continue(?-u:\b))?"#,
        )
        .expect("a valid pattern")
    });
    let mut endings = Endings::default();
    for test in TEST.captures_iter(code) {
        let leaves_out = test.get(1).is_some() != test.get(3).is_some();
        if leaves_out { &mut endings.left_out } else { &mut endings.taken }.push(test[2].to_owned());
    }
    endings
}
