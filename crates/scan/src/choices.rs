//! What a configuration file or a written command chooses, read from its text.

use std::sync::LazyLock;

use regex::Regex;

use crate::files::{Source, indentation};
use crate::formula::Scalar;
use crate::python::branches::names_switch;
use crate::python::syntax::mentions;

/// A file with more holds data, not settings.
pub const MOST_VALUES: usize = 200;

#[rustfmt::skip]
const CHOOSING_KEYS: &[&str] = &[
    "model", "arch", "net", "task", "type", "name", "method", "algo", "backbone", "encoder", "encoding", "decoder", "agent",
    "trainer", "class", "module", "target", "template", "loss", "script",
    "variant", "mixer",
];
/// Those of them that stand for the model or its main part.
pub const MODEL_KEYS: &[&str] = &["model", "arch", "backbone", "net", "encoder"];
/// Keys whose value is imported, whatever it holds.
const IMPORTING_KEYS: &[&str] = &["plugin", "imports", "user_dir"];
const CITED_ENDINGS: &[&str] =
    &[".yaml", ".yml", ".json", ".toml", ".gin", ".txt", ".conf", ".py", ".ipynb", ".sh"];

#[derive(Debug, Clone)]
pub struct Setting {
    /// In lower case.
    pub key: String,
    /// One word, or a dotted name. A path is given as the module that it stands for.
    /// Empty for an import whose path is held in a variable.
    pub value: String,
}

impl Setting {
    pub fn is_import(&self) -> bool {
        mentions(&self.key, IMPORTING_KEYS)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Choices {
    pub settings: Vec<Setting>,
    /// The files that it names, as written: a base configuration, or a command's script.
    pub cited: Vec<String>,
    /// Every setting by its key, numbers and flags too.
    pub values: Vec<(String, Scalar)>,
    /// In a command, the script that it starts and the words after that.
    pub call: Vec<String>,
    /// In a command, the first word that sets no variable.
    pub program: String,
}

/// Whether a setting of this name says what is run, as opposed to how fast.
pub fn is_choosing(key: &str) -> bool {
    mentions(key, CHOOSING_KEYS) && !names_switch(key) && !mentions(key, &["dtype", "data", "optim", "file"])
}

impl Choices {
    pub fn is_empty(&self) -> bool {
        self.settings.is_empty() && self.cited.is_empty()
    }

    fn is_full(&self) -> bool {
        self.settings.len() + self.cited.len() >= MOST_VALUES
    }

    /// Of a dotted key, the last word is what the code reads.
    pub fn give(&mut self, key: &str, value: Scalar) {
        if self.values.len() < MOST_VALUES {
            self.values.push((plain_key(key.rsplit('.').next().unwrap_or(key)), value));
        }
    }

    pub fn add(&mut self, key: &str, value: &str) {
        if self.is_full() {
            return;
        }
        let key = plain_key(key);
        self.cite(value);
        let is_path = value.ends_with(".py") || mentions(&key, IMPORTING_KEYS);
        let name = if is_path {
            value.trim_end_matches(".py").trim_matches(['.', '/'])
        } else {
            value.trim_start_matches('@')
        };
        let separators = ['.', ':', '@', if is_path { '/' } else { '.' }];
        let is_word = |part: &str| {
            part.contains(char::is_alphabetic)
                && part.chars().all(|c| c.is_alphanumeric() || "_-+".contains(c))
        };
        let is_class = name.contains(char::is_uppercase) && name.contains(char::is_lowercase);
        let is_wanted = is_path || name.contains(separators) || is_class || is_choosing(&key);
        if is_wanted && name.split(separators).all(is_word) {
            self.settings.push(Setting { key, value: name.replace(separators, ".") });
        } else if is_choosing(&key) && is_model_name(value) {
            self.settings.push(Setting { key, value: value.to_owned() });
        } else if value.contains('$') && mentions(&key, IMPORTING_KEYS) {
            self.settings.push(Setting { key, value: String::new() });
        }
    }

    fn cite(&mut self, word: &str) {
        if CITED_ENDINGS.iter().any(|ending| word.ends_with(ending)) && self.cited.len() < MOST_VALUES {
            self.cited.push(word.to_owned());
        }
    }

    pub fn cite_all(&mut self, text: &str) {
        text.split(|c: char| !c.is_alphanumeric() && !"_-./+".contains(c)).for_each(|word| self.cite(word));
    }
}

/// Such as `DiT-XL/2`, or a hub's `owner/Model-8B`.
fn is_model_name(value: &str) -> bool {
    value.split_once('/').is_some_and(|(owner, name)| {
        owner.starts_with(char::is_alphabetic)
            && !name.contains(['/', '$'])
            && name.contains(|c: char| c.is_ascii_digit())
    })
}

pub fn plain_key(written: &str) -> String {
    written.trim_start_matches('-').replace('-', "_").to_lowercase()
}

/// The lines that have opened a section, such as `model:` or `config.net = dict(`, each with its indentation.
#[derive(Default)]
struct Sections<'a>(Vec<(usize, &'a str)>);

impl<'a> Sections<'a> {
    /// The key of the innermost one that holds `line`, or nothing.
    fn around(&mut self, line: &'a str) -> &'a str {
        let (text, depth) = (line.trim(), indentation(line));
        while !text.is_empty() && self.0.pop_if(|(outer, _)| *outer >= depth).is_some() {}
        let section = self.0.last().map_or("", |(_, key)| key);
        if text.ends_with([':', '(', '{']) {
            self.0.push((depth, text.split([':', '=']).next().unwrap_or(text)));
        }
        section
    }
}

/// YAML, JSON, TOML, INI, Gin, or settings written in Python, where only quoted values count.
pub fn of_config(source: &Source, is_python: bool) -> Choices {
    static PAIR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)([A-Za-z_][\w-]*)["']?\s*[:=]\s*[\[(]?\s*(["']?)([\w./@:+-]+)"#)
            .expect("a valid pattern")
    });
    // YOLO lists its layers as `- [from, repeats, Class, arguments]`.
    static LAYER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)^[\s\[-]*\[\s*(?:-?\d+|\[[-\d, ]+\])\s*,\s*\d+\s*,\s*([A-Z]\w*)\s*,")
            .expect("a valid pattern")
    });
    let mut choices = Choices::default();
    let mut sections = Sections::default();
    for (_, line) in source.lines() {
        let line = line.split('#').next().unwrap_or_default();
        let section = sections.around(line);
        let mut has_setting = false;
        for pair in PAIR.captures_iter(line) {
            let is_code = is_python && pair[2].is_empty();
            let value = match Scalar::parse(&pair[3]) {
                Scalar::Text(_) if is_code => Scalar::Unknown,
                _ if pair[0].contains(['[', '(']) => Scalar::Unknown,
                value => value,
            };
            choices.give(&pair[1], value);
            if !is_code {
                let names_model = matches!(&pair[1], "name" | "type") && mentions(section, MODEL_KEYS);
                choices.add(if names_model { "model.name" } else { &pair[1] }, &pair[3]);
                has_setting = true;
            }
        }
        if !has_setting {
            choices.cite_all(line);
            LAYER.captures(line).into_iter().for_each(|layer| choices.add("module", &layer[1]));
        }
        if choices.is_full() {
            break;
        }
    }
    choices
}

/// One for each value that a README gives for a placeholder such as `MODEL_NAME`, on its line or in a list below.
pub fn of_placeholders(readme: &Source) -> Vec<Choices> {
    let is_placeholder = |span: &&str| {
        span.chars().all(|c| c.is_ascii_uppercase() || "_${}<>".contains(c))
            && is_choosing(&span.to_lowercase())
    };
    let mut offered = Vec::new();
    let mut key = None;
    for (_, line) in readme.lines().filter(|(_, line)| !line.trim().is_empty()) {
        let mut spans = line.split('`').skip(1).step_by(2);
        let is_item = line.trim_start().starts_with(['-', '*', '+']);
        let values: Vec<&str> = if is_item && key.is_some() && !spans.clone().any(|it| is_placeholder(&it)) {
            spans.take(1).collect()
        } else {
            key = spans.find(is_placeholder);
            spans.take_while(|span| span.contains(char::is_lowercase)).collect()
        };
        offered.extend(key.into_iter().flat_map(|key| values.iter().map(move |value| (key, *value))));
    }
    let choose = |(key, value): (&str, &str)| {
        let mut choices = Choices::default();
        choices.add(key.trim_matches(['$', '{', '}', '<', '>']), value);
        choices
    };
    offered.into_iter().take(MOST_VALUES).map(choose).collect()
}
