//! How a test in a shell script or a Makefile comes out on the target.

use portproof_model::Target;
use rustc_hash::FxHashMap;

use crate::python::syntax::{after_each, has_word, mentions, words};

const PROBES: &[&str] = &["command -v nv", "which nv", "hash nv", "type nv", "type -p nv"];
const OFF: &[&str] = &["0", "false", "off", "no"];

pub struct Tests<'a> {
    code: &'a str,
    is_mac: Option<bool>,
    /// For each switch that has been looked up: whether it is never set, and whether it is never on.
    switches: FxHashMap<String, (bool, bool)>,
}

impl<'a> Tests<'a> {
    pub fn new(code: &'a str, target: Target, is_container: bool) -> Self {
        let is_mac = (target != Target::Cpu && !is_container).then_some(target == Target::Mps);
        Self { code, is_mac, switches: FxHashMap::default() }
    }

    pub fn outcome(&mut self, test: &str) -> Option<bool> {
        let mut all = |chain: &str| any(chain.split("&&").map(|it| self.single_outcome(it).map(|it| !it)));
        any(test.split("||").map(|it| all(it).map(|it| !it)))
    }

    /// For a test without `&&` or `||`.
    fn single_outcome(&mut self, test: &str) -> Option<bool> {
        let test = test.trim_matches([' ', '\t', '\\']);
        let is_make = is_for_make(test);
        let tokens = || test.split_whitespace();
        let counts_one = test.contains("wc -l") && test.contains("-eq 1");
        if tokens().any(|it| matches!(it, "-a" | "-o" | "-eq" | "-ne" | "-lt" | "-le")) && !counts_one {
            return None;
        }
        let bare = test.replace([' ', '"', '\''], "");
        let is_compared_with_nothing = is_make && (bare.contains("(,") || bare.ends_with(",)"))
            || tokens().any(|it| matches!(it, "\"\"" | "''" | "\"x\"" | "x"));
        let negations = tokens().filter(|it| matches!(*it, "!" | "!=" | "-z")).count()
            + usize::from(test.starts_with("ifneq") || test.starts_with("ifndef"))
            + usize::from(is_compared_with_nothing);
        let is_about_system = (is_make || test.contains('=') || test.contains("grep"))
            && has_word(test, &["uname", "os", "platform", "sys", "arch", "machine", "kernel"]);
        let holds = if asks_for_tool(test) {
            Some(false)
        } else {
            let system = is_about_system.then(|| self.is_system(test)).flatten();
            system.or_else(|| (is_make && self.stays_off(test) == Some(true)).then_some(false))
        };
        Some(holds? == negations.is_multiple_of(2))
    }

    /// Whether one of the systems that `text` names is the target's.
    pub fn is_system(&self, text: &str) -> Option<bool> {
        let named = words(text).filter_map(|word| match word.to_ascii_lowercase().as_str() {
            "darwin" | "macos" => Some(self.is_mac),
            "linux" | "x86_64" | "windows_nt" | "msys" | "cygwin" => {
                Some(self.is_mac.filter(|it| *it).map(|_| false))
            }
            "arm64" => Some(None),
            _ => None,
        });
        let mut named = named.peekable();
        named.peek()?;
        any(named)
    }

    /// For `ifeq ($(WITH_CUDA),1)` or `ifdef WITH_CUDA`: whether nothing can have switched that on.
    fn stays_off(&mut self, test: &str) -> Option<bool> {
        let is_switch = |name: &&str| {
            let lower = name.to_ascii_lowercase();
            let subject = ["use_", "with_", "enable_"].iter().find_map(|it| lower.strip_prefix(it));
            matches!(subject.unwrap_or(&lower), "cuda" | "gpu" | "cudnn" | "nccl")
                && ["$(", "${", "def "].iter().any(|it| test.contains(&format!("{it}{name}")))
        };
        let is_off = |value: &str| OFF.iter().any(|it| value.eq_ignore_ascii_case(it));
        let name = words(test).find(is_switch)?;
        let (is_unset, is_never_on) = *self.switches.entry(name.to_owned()).or_insert_with(|| {
            let rests =
                after_each(self.code, name).map(|it| it.trim_start_matches([' ', '\t', '?', ':', '+']));
            let given: Vec<_> = rests.filter_map(|it| it.strip_prefix('=')).collect();
            let is_closed = !self.code.lines().any(|it| it.trim_start_matches('-').starts_with("include "));
            let is_never_on = given.iter().all(|it| it.split_whitespace().next().is_some_and(is_off));
            (is_closed && given.is_empty(), is_closed && is_never_on)
        });
        // To `ifdef`, 0 is a value like any other.
        match words(test).last()?.to_ascii_lowercase().as_str() {
            "1" | "true" | "on" | "yes" => Some(is_never_on),
            value => Some(is_unset && !is_off(value)),
        }
    }
}

pub fn is_for_make(test: &str) -> bool {
    ["ifeq", "ifneq", "ifdef ", "ifndef "].iter().any(|it| test.starts_with(it))
}

pub fn asks_for_tool(test: &str) -> bool {
    only_looks(test)
        || test.trim_start_matches("if ").trim_start_matches([' ', '!']).starts_with("nvidia-smi")
        || test.contains("/usr/local/cuda") && mentions(test, &["-d ", "-e ", "-f ", "-x ", "wildcard "])
}

pub fn any(outcomes: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let outcomes: Vec<_> = outcomes.collect();
    if outcomes.contains(&Some(true)) { Some(true) } else { (!outcomes.contains(&None)).then_some(false) }
}

/// `command -v nvcc && …`, which does nothing without the tool.
pub fn only_looks(line: &str) -> bool {
    mentions(line, PROBES)
}
