//! How the tests of a shell script or a Makefile come out on the target, and so which commands it runs.

use portproof_model::Target;

use crate::python::syntax::{after_each, mentions, words};

const PROBES: &[&str] = &["command -v nv", "which nv", "hash nv", "type nv", "type -p nv"];
const MAKE_TESTS: &[&str] = &["ifeq", "ifneq", "ifdef", "ifndef"];
const OFF: &[&str] = &["0", "false", "off", "no"];

/// An `if` or a `case` that has not ended yet.
#[derive(Default)]
struct Branch {
    is_skipped: bool,
    /// One of its arms so far is surely taken.
    is_decided: bool,
    is_case: bool,
}

impl Branch {
    fn enter_arm(&mut self, outcome: Option<bool>) {
        self.is_skipped = self.is_decided || outcome == Some(false);
        self.is_decided |= outcome == Some(true);
    }
}

pub struct Flow<'a> {
    code: &'a str,
    is_mac: Option<bool>,
    open: Vec<Branch>,
}

impl<'a> Flow<'a> {
    pub fn new(code: &'a str, target: Target, is_container: bool) -> Self {
        let is_mac = (target != Target::Cpu && !is_container).then_some(target == Target::Mps);
        Self { code, is_mac, open: Vec::new() }
    }

    /// The part of the next line whose failure would matter on the target. `line` is trimmed.
    pub fn part_run<'l>(&mut self, line: &'l str) -> &'l str {
        if line.starts_with('#') {
            return if self.is_skipped() { "" } else { line };
        }
        let code = line.trim_start_matches('@').split(" #").next().unwrap_or(line).trim_end();
        let (first, rest) = code.split_at(code.find([' ', '\t', ';', '(']).unwrap_or(code.len()));
        let mut part = line;
        match first {
            // Python, in a here-document.
            _ if code.ends_with(':') => {}
            "if" | "elif" => {
                self.open.extend((first == "if").then(Branch::default));
                let (test, arms) =
                    rest.split_once(" then").or(rest.split_once(";then")).unwrap_or((rest, ""));
                let outcome = self.outcome(test);
                self.enter_arm(outcome);
                part = match (outcome, arms.split_once(" else ")) {
                    (Some(false), Some((_, other))) => {
                        self.enter_arm(Some(true));
                        other
                    }
                    (Some(true), Some((own, _))) => own,
                    _ if asks_for_tool(test) => arms,
                    _ => line,
                };
            }
            _ if MAKE_TESTS.contains(&first) => {
                self.open.push(Branch::default());
                self.enter_arm(self.single_outcome(code));
                part = "";
            }
            "else" if rest.trim_start().starts_with("if") => self.enter_arm(self.single_outcome(rest.trim())),
            "else" => self.enter_arm(Some(true)),
            "case" => self.open.push(Branch { is_case: true, ..Branch::default() }),
            _ => {
                self.enter_case(code);
                part = self.part_of_chain(line);
            }
        }
        let is_skipped = self.is_skipped();
        let ends = |it: &str| matches!(it.split_whitespace().next(), Some("fi" | "endif" | "esac"));
        if ends(first) || rest.split(';').skip(1).any(ends) {
            self.open.pop();
        }
        if is_skipped { "" } else { part }
    }

    fn is_skipped(&self) -> bool {
        self.open.iter().any(|it| it.is_skipped)
    }

    fn enter_arm(&mut self, outcome: Option<bool>) {
        self.open.last_mut().into_iter().for_each(|it| it.enter_arm(outcome));
    }

    /// For a line such as `Darwin*)`.
    fn enter_case(&mut self, code: &str) {
        let patterns = self.open.last().filter(|it| it.is_case).and_then(|_| Some(code.split_once(')')?.0));
        if let Some(patterns) = patterns.filter(|it| !it.contains(['(', '$', '='])) {
            self.enter_arm(any(patterns.split('|').map(|it| self.is_system(it))));
        }
    }

    /// `test && work`, and `work || fallback` unless that only gives up.
    fn part_of_chain<'l>(&self, line: &'l str) -> &'l str {
        if let Some((tried, fallback)) = line.rsplit_once("|| ") {
            let gives_up = words(fallback).any(|it| matches!(it, "exit" | "die" | "false" | "return"))
                && !fallback.contains("exit 0");
            return match self.test_in_front(tried) {
                Some(true) => tried,
                _ if gives_up => line,
                _ => fallback,
            };
        }
        let is_idle = self.test_in_front(line).map_or_else(|| mentions(line, PROBES), |it| !it);
        if is_idle { "" } else { line }
    }

    fn test_in_front(&self, line: &str) -> Option<bool> {
        let test = line.split("&&").next().filter(|it| it.starts_with('[') || mentions(it, PROBES))?;
        self.single_outcome(test)
    }

    fn outcome(&self, test: &str) -> Option<bool> {
        let all = |chain: &str| any(chain.split("&&").map(|it| self.single_outcome(it).map(|it| !it)));
        any(test.split("||").map(|it| all(it).map(|it| !it)))
    }

    /// For a test without `&&` or `||`.
    fn single_outcome(&self, test: &str) -> Option<bool> {
        let test = test.trim();
        let is_make = MAKE_TESTS.iter().any(|it| test.starts_with(it));
        let tokens = || test.split_whitespace();
        if tokens().any(|it| matches!(it, "-a" | "-o" | "-eq" | "-ne" | "-lt" | "-le")) {
            return None;
        }
        let bare = test.replace([' ', '"', '\''], "");
        let is_compared_with_nothing = is_make && (bare.contains("(,") || bare.ends_with(",)"))
            || tokens().any(|it| matches!(it, "\"\"" | "''"));
        let negations = tokens().filter(|it| matches!(*it, "!" | "!=" | "-z")).count()
            + usize::from(test.starts_with("ifneq") || test.starts_with("ifndef"))
            + usize::from(is_compared_with_nothing);
        let holds = if asks_for_tool(test) {
            Some(false)
        } else if is_make || test.contains('=') || test.contains("grep") {
            self.is_system(test).or_else(|| self.switch_outcome(test).filter(|_| is_make))
        } else {
            None
        };
        Some(holds? == negations.is_multiple_of(2))
    }

    /// Whether the system that `text` names is the target's.
    fn is_system(&self, text: &str) -> Option<bool> {
        words(text).find_map(|word| match word.to_ascii_lowercase().as_str() {
            "darwin" | "macos" => self.is_mac,
            "linux" | "x86_64" | "windows_nt" | "msys" | "cygwin" => {
                self.is_mac.filter(|it| *it).map(|_| false)
            }
            _ => None,
        })
    }

    /// `ifeq ($(WITH_CUDA),1)`, where nothing may have switched that on.
    fn switch_outcome(&self, test: &str) -> Option<bool> {
        let is_switch = |name: &&str| {
            let name = name.to_ascii_lowercase();
            let subject = ["use_", "with_", "enable_"].iter().find_map(|it| name.strip_prefix(it));
            matches!(subject.unwrap_or(&name), "cuda" | "gpu" | "cudnn" | "nccl")
        };
        let rests = after_each(self.code, words(test).find(is_switch)?);
        let mut given = rests.filter_map(|it| it.trim_start_matches([' ', '?', ':', '+']).strip_prefix('='));
        let is_off = |value: &str| OFF.iter().any(|it| value.eq_ignore_ascii_case(it));
        let value = words(test).last()?;
        let is_on = matches!(value.to_ascii_lowercase().as_str(), "1" | "true" | "on" | "yes");
        // To `ifdef`, 0 is a value like any other.
        let stays_off = if is_on || is_off(value) {
            given.all(|it| it.split_whitespace().next().is_some_and(is_off))
        } else {
            given.next().is_none()
        };
        (stays_off
            && !is_off(value)
            && !self.code.lines().any(|it| it.trim_start_matches('-').starts_with("include ")))
        .then_some(false)
    }
}

fn asks_for_tool(test: &str) -> bool {
    mentions(test, PROBES)
        || test.trim_start_matches([' ', '!']).starts_with("nvidia-smi")
        || test.contains("/usr/local/cuda") && mentions(test, &["-d ", "-e ", "-f ", "-x ", "wildcard "])
}

fn any(outcomes: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let outcomes: Vec<_> = outcomes.collect();
    if outcomes.contains(&Some(true)) { Some(true) } else { (!outcomes.contains(&None)).then_some(false) }
}
