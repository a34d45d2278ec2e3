//! Follows the branches of a shell script or a Makefile, to tell which commands the target runs.

use portproof_model::Target;

use super::shell_tests::{Tests, any, asks_for_tool, is_for_make, only_looks};
use crate::python::syntax::words;

/// An `if` or a `case`.
#[derive(Default)]
struct Branch {
    /// Its present arm.
    is_skipped: bool,
    /// One of its arms so far is surely taken.
    is_decided: bool,
    is_case: bool,
    has_ended: bool,
    /// The target's own arm ends in an error, so the others are no option.
    gives_up: bool,
}

/// What becomes of one line.
pub struct Step<'l> {
    /// The part whose failure would matter, if the target comes here.
    pub part: &'l str,
    /// The outermost branch that passes it over. See [`Flow::is_guard`].
    pub skipped_by: Option<usize>,
}

pub struct Flow<'a> {
    tests: Tests<'a>,
    branches: Vec<Branch>,
    open: Vec<usize>,
    /// An `if` or `elif` whose `then` has not come yet. Those of Python and awk never get one.
    head: Option<String>,
}

impl<'a> Flow<'a> {
    pub fn new(code: &'a str, target: Target, is_container: bool) -> Self {
        Self {
            tests: Tests::new(code, target, is_container),
            branches: Vec::new(),
            open: Vec::new(),
            head: None,
        }
    }

    /// Known once all lines are read. A branch without an end has been misread.
    pub fn is_guard(&self, branch: usize) -> bool {
        self.branches[branch].has_ended && !self.branches[branch].gives_up
    }

    pub fn is_in_branch(&self) -> bool {
        !self.open.is_empty()
    }

    /// `line` is the next one, trimmed.
    pub fn step<'l>(&mut self, line: &'l str) -> Step<'l> {
        let code = if line.starts_with('#') { "" } else { line.split(" #").next().unwrap_or(line) };
        let code = code.trim_start_matches(['@', '(', ' ']).trim_end();
        let first = words(code).next().filter(|it| code.starts_with(it)).unwrap_or_default();
        let goes_on = |head: &String| first == "then" || head.ends_with(['\\', '&', '|']);
        let head = self.head.take().filter(goes_on);
        let part = match first {
            _ if head.is_some() || matches!(first, "if" | "elif") => {
                self.read_head(head.unwrap_or_default(), code)
            }
            _ if is_for_make(code) => {
                self.begin(false);
                let outcome = self.tests.outcome(code);
                self.enter_arm(outcome);
                ""
            }
            "else" if !code.ends_with(':') => {
                let test = Some(code["else".len()..].trim()).filter(|it| is_for_make(it));
                let outcome = test.map_or(Some(true), |it| self.tests.outcome(it));
                self.enter_arm(outcome);
                line
            }
            "case" if words(code).any(|it| it == "in") => {
                self.begin(true);
                line
            }
            _ => {
                self.enter_case(code);
                self.part_of_chain(line)
            }
        };
        let skipped_by = self.open.iter().copied().find(|&it| self.branches[it].is_skipped);
        if let Some(&innermost) = self.open.last() {
            let branch = &mut self.branches[innermost];
            branch.gives_up |=
                branch.is_decided && !branch.is_skipped && !code.contains(['|', '&']) && gives_up(code);
            let ends =
                |it: &str| matches!(it.trim().split([' ', ')', '\\']).next(), Some("fi" | "endif" | "esac"));
            if code.split(';').any(ends) {
                branch.has_ended = true;
                self.open.pop();
            }
        }
        Step { part, skipped_by }
    }

    /// `code` starts a test, or goes on with the one in `earlier`.
    fn read_head<'l>(&mut self, earlier: String, code: &'l str) -> &'l str {
        let split = code.strip_prefix("then").map(|arms| ("", arms));
        let Some((end, arms)) = split.or(code.split_once(" then")).or(code.split_once(";then")) else {
            self.head = Some(format!("{earlier} {code}").trim_start().to_owned());
            return if asks_for_tool(code) { "" } else { code };
        };
        let head = format!("{earlier} {end}");
        let (keyword, test) =
            head.trim_start().split_at(if head.trim_start().starts_with("if") { 2 } else { 4 });
        if keyword == "if" {
            self.begin(false);
        }
        let outcome = self.tests.outcome(test);
        self.enter_arm(outcome);
        match (outcome, arms.split_once(" else ")) {
            (Some(false), Some((_, other))) => {
                self.enter_arm(Some(true));
                if gives_up(other) { code } else { other }
            }
            (Some(true), Some((own, _))) => own,
            _ if asks_for_tool(test) => arms,
            _ => code,
        }
    }

    fn begin(&mut self, is_case: bool) {
        self.open.push(self.branches.len());
        self.branches.push(Branch { is_case, ..Branch::default() });
    }

    fn enter_arm(&mut self, outcome: Option<bool>) {
        if let Some(branch) = self.open.last().map(|&it| &mut self.branches[it]) {
            branch.is_skipped = branch.is_decided || outcome == Some(false);
            branch.is_decided |= outcome == Some(true);
        }
    }

    /// For a line such as `Darwin*)`.
    fn enter_case(&mut self, code: &str) {
        let is_case = self.open.last().is_some_and(|&it| self.branches[it].is_case);
        let patterns =
            code.split_once(')').map(|it| it.0).filter(|it| is_case && !it.contains(['(', '$', '=']));
        if let Some(patterns) = patterns {
            self.enter_arm(any(patterns
                .split('|')
                .map(|it| if it == "*" { Some(true) } else { self.tests.is_system(it) })));
        }
    }

    /// `test && work`, and `work || fallback` unless that only gives up.
    fn part_of_chain<'l>(&mut self, line: &'l str) -> &'l str {
        if let Some((tried, fallback)) = line.rsplit_once("|| ") {
            return match self.test_in_front(tried) {
                Some(true) => tried,
                _ if gives_up(fallback) => line,
                _ => fallback,
            };
        }
        let is_idle = self.test_in_front(line).map_or_else(|| only_looks(line), |it| !it);
        if is_idle { "" } else { line }
    }

    fn test_in_front(&mut self, line: &str) -> Option<bool> {
        let test = line.split("&&").next().filter(|it| it.starts_with(['[', '!']))?;
        self.tests.outcome(test)
    }
}

fn gives_up(code: &str) -> bool {
    let mut commands = code.split([';', '{', ')']).map(str::trim);
    commands.any(|it| {
        it.starts_with("$(error")
            || matches!(it.split(' ').next(), Some("exit" | "die")) && it != "exit 0" && it != "exit"
    })
}
