//! The commands in a shell script or a README, and the settings that each gives.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::choices::{Choices, MOST_VALUES, plain_key};
use crate::files::Source;
use crate::formula::Scalar;
use crate::python::syntax::mentions;

/// Of a shell variable, which could otherwise double on every line.
const LONGEST_VALUE: usize = 2_000;
const MOST_ARGUMENTS: usize = 30;
const SAMPLED_SHARE: f64 = 0.2;

/// One for each command that starts a program or names a file.
pub fn read(source: &Source) -> Vec<Choices> {
    read_lines(source.lines().map(|(_, line)| line), Variables::default())
}

/// Of a sweep that is too long to be read whole, a sample stands for the rest, with the first command for each script.
pub fn thinned(commands: Vec<Choices>) -> Vec<Choices> {
    if commands.len() < MOST_VALUES {
        return commands;
    }
    // Steps of the golden ratio fall in with no period of the sweep.
    let is_drawn = |index: usize| (index as f64 * 0.618_034).fract() < SAMPLED_SHARE;
    let mut started = FxHashSet::default();
    let is_kept = |(index, command): &(usize, Choices)| {
        started.insert(command.cited.first().cloned()) | is_drawn(*index)
    };
    commands.into_iter().enumerate().filter(is_kept).map(|(_, command)| command).collect()
}

/// The commands of a shell script that is started with `arguments`, which it takes by position or in a `case` for each option.
pub fn read_called(script: &Source, arguments: &[String]) -> Vec<Choices> {
    static OPTION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u)([\w|-]+)\s*\)\s*(\w+)="?\$\{?(?:OPTARG|2)\}?"?"#).expect("a valid pattern")
    });
    let assignment = |option: &Captures| {
        let given = arguments.windows(2).find(|pair| {
            pair[0].starts_with('-')
                && option[1].split('|').any(|flag| plain_key(flag) == plain_key(&pair[0]))
        });
        given.map(|pair| format!("{}={}", &option[2], pair[1])).unwrap_or_default()
    };
    let mut variables = Variables::default();
    variables.take_arguments(arguments);
    let lines: Vec<&str> = script.lines().map(|(_, line)| line).collect();
    read_lines(OPTION.replace_all(&lines.join("\n"), assignment).lines(), variables)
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
                // One that is indented belongs to a loop over the options.
                let shifted = command.trim().strip_prefix("shift").filter(|_| !line.starts_with([' ', '\t']));
                shifted.into_iter().for_each(|count| variables.shift(count));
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
    fn take_arguments(&mut self, arguments: &[impl AsRef<str>]) {
        self.0.retain(|name, _| !name.starts_with(|c: char| c.is_ascii_digit()));
        let arguments: Vec<&str> = arguments.iter().map(AsRef::as_ref).collect();
        self.0.extend(
            (1..).zip(&arguments).map(|(number, value): (u32, _)| (number.to_string(), (*value).to_owned())),
        );
        self.0.insert("@".to_owned(), arguments.join(" "));
    }

    fn shift(&mut self, count: &str) {
        if let Some(all) = self.0.get("@").cloned() {
            self.take_arguments(
                &all.split_whitespace().skip(count.trim().parse().unwrap_or(1)).collect::<Vec<_>>(),
            );
        }
    }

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
    choices.call = call_in(command);
    choices.program =
        words.iter().find(|it| !it.contains(['=', '$'])).copied().unwrap_or_default().to_owned();
    choices
}

/// The script that `command` starts, and its arguments up to a redirection, a placeholder or the end of a code span.
fn call_in(command: &str) -> Vec<String> {
    let is_script = |word: &str| word.ends_with(".py") || word.ends_with(".sh");
    let is_starter = |word: &str| {
        matches!(word, "sh" | "bash" | "zsh" | "source" | "sbatch" | "torchrun" | "deepspeed" | "launch")
            || mentions(word, &["python"])
            || word.starts_with("./") && is_script(word)
    };
    let span = command.split('`').find(|span| span.split_whitespace().any(is_script)).unwrap_or_default();
    let started = span
        .split_whitespace()
        .map(|word| word.trim_matches(['"', '\'']))
        .skip_while(|word| !is_starter(word));
    let is_argument =
        |word: &&str| !word.trim_start_matches(['1', '2']).starts_with(['>', '<', '|', '&', '[']);
    started
        .skip_while(|word| !is_script(word))
        .take_while(is_argument)
        .take(MOST_ARGUMENTS)
        .map(str::to_owned)
        .collect()
}
