//! The commands in a shell script or a README, and the settings that each gives.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use rustc_hash::FxHashMap;

use crate::choices::{Choices, MOST_VALUES};
use crate::files::Source;
use crate::formula::Scalar;

/// Of a shell variable, which could otherwise double on every line.
const LONGEST_VALUE: usize = 2_000;
const MOST_ARGUMENTS: usize = 30;

/// One for each command that starts a program or names a file.
pub fn read(source: &Source) -> Vec<Choices> {
    read_lines(source.lines().map(|(_, line)| line), Variables::default())
}

/// The commands of a shell script that is started with `arguments`, which it takes by position or with `getopts`.
pub fn read_called(script: &Source, arguments: &[String]) -> Vec<Choices> {
    static OPTION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)(\w)\s*\)\s*(\w+)="?\$\{?OPTARG\}?"?"#).expect("a valid pattern")
    });
    let assignment = |option: &Captures| {
        let given = arguments.windows(2).find(|pair| pair[0].strip_prefix('-') == Some(&option[1]));
        given.map(|pair| format!("{}={}", &option[2], pair[1])).unwrap_or_default()
    };
    let numbered =
        arguments.iter().zip(1..).map(|(value, number): (_, u32)| (number.to_string(), value.clone()));
    let variables = Variables(numbered.chain([("@".to_owned(), arguments.join(" "))]).collect());
    read_lines(OPTION.replace_all(&script.text, assignment).lines(), variables)
}

fn read_lines<'a>(lines: impl Iterator<Item = &'a str>, mut variables: Variables) -> Vec<Choices> {
    let mut commands = Vec::new();
    let mut joined = String::new();
    for line in lines.filter(|line| !line.trim_start().starts_with('#')) {
        let line = line.split(" #").next().unwrap_or_default().trim_end();
        joined = joined + " " + line.trim_end_matches('\\');
        let is_in_array = joined.contains("=(") && !joined.contains(')') && joined.len() < LONGEST_VALUE;
        if !line.ends_with('\\') && !is_in_array {
            for command in std::mem::take(&mut joined).split("&&").flat_map(|part| part.split(';')) {
                let command = variables.fill_in(command);
                variables.note(&command);
                commands.extend(Some(settings_of(&command)).filter(|it| !it.is_empty()));
            }
        }
        if commands.len() >= MOST_VALUES {
            break;
        }
    }
    // A line that only sets a variable is no run of its own, if a command takes the value.
    let started = commands.iter().filter(|it| !it.cited.is_empty()).flat_map(|it| &it.settings);
    let taken: Vec<String> = started.map(|it| it.value.clone()).collect();
    commands.retain(|it| {
        !it.cited.is_empty() || !matches!(&it.settings[..], [only] if taken.contains(&only.value))
    });
    commands
}

#[derive(Default)]
struct Variables(FxHashMap<String, String>);

impl Variables {
    /// Replaces `$name`, `${name}`, `${name[@]}` and `${name:-default}` where the value is known.
    fn fill_in(&self, command: &str) -> String {
        static USE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\$(?:\{(?-u:(\w+))(?:\[@\]|:[-=]([^}]*))?\}|(?-u:(\w+|@)))")
                .expect("a valid pattern")
        });
        let mut room = LONGEST_VALUE * 10;
        let value_of = |used: &Captures| {
            let known = used.get(1).or(used.get(3)).and_then(|name| self.0.get(name.as_str()));
            let value = known.map(String::as_str).or(used.get(2).map(|default| default.as_str()));
            let value = value.filter(|value| value.len() <= room).unwrap_or(&used[0]);
            room = room.saturating_sub(value.len());
            value.to_owned()
        };
        USE.replace_all(command, value_of).into_owned()
    }

    /// A loop's variable is given its first value.
    fn note(&mut self, command: &str) {
        let command = command.trim().trim_start_matches("export ");
        let looped = command.strip_prefix("for ").and_then(|head| head.split_once(" in "));
        let looped = looped.and_then(|(name, values)| Some((name, values.split_whitespace().next()?)));
        let Some((name, written)) =
            looped.or(command.split_once('=')).filter(|(name, _)| !name.contains(' '))
        else {
            return;
        };
        let value = written.trim_matches(['"', '\'', '(', ')']);
        // In `SEED=1 python train.py` the value ends at the space, and holds for that command alone.
        let is_whole = !value.contains(' ') || written.starts_with(['"', '\'', '(']);
        if is_whole && !value.is_empty() && value.len() < LONGEST_VALUE && !value.starts_with(['$', '`']) {
            self.0.insert(name.to_owned(), value.to_owned());
        } else if is_whole {
            self.0.remove(name);
        }
    }
}

fn settings_of(command: &str) -> Choices {
    let mut choices = Choices::default();
    let words: Vec<&str> =
        command.split_whitespace().map(|word| word.trim_matches(['"', '\'', '`'])).collect();
    let is_flag =
        |word: &str| word.starts_with('-') && word.trim_start_matches('-').starts_with(char::is_alphabetic);
    // yacs takes `MODEL.NAME big`.
    let is_key = |word: &str| {
        word.contains('.')
            && word.starts_with(char::is_alphabetic)
            && !word.contains(|c: char| c.is_lowercase() || c == '/')
    };
    for (index, &word) in words.iter().enumerate() {
        let key = index.checked_sub(1).map(|before| words[before]);
        let key = key.filter(|&it| (is_flag(it) || is_key(it)) && !it.contains('='));
        let has_value =
            words.get(index + 1).is_some_and(|next| !is_flag(next) && !next.starts_with(['>', '|', '&']));
        match word.split_once('=').or(key.zip(Some(word))) {
            Some(("-m", module)) if choices.cited.is_empty() => {
                choices.cite_all(&format!("{}.py", module.replace('.', "/")));
            }
            Some((key, value)) if !is_flag(value) && !key.contains(['(', '<']) => {
                let value = value.trim_matches(['"', '\'']);
                choices.add(key, value);
                choices.give(key, Scalar::parse(value));
            }
            _ if is_flag(word) && !has_value => choices.give(word, Scalar::Flag(true)),
            _ => choices.cite_all(word),
        }
    }
    let call = words.iter().skip_while(|word| !word.ends_with(".py") && !word.ends_with(".sh"));
    choices.call = call.take(MOST_ARGUMENTS).map(|&word| word.to_owned()).collect();
    choices
}
