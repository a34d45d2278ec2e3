//! Finds the requirements in each kind of file that lists them.

use portproof_model::Target;
use portproof_model::scan::Impact::Guarded;
use ruff_text_size::{TextRange, TextSize};
use rustc_hash::FxHashSet;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Rule;
use super::dependencies::{CUDA_BUILD, PLATFORM, excludes, in_group, optional, requested, requirement};
use super::system::PATH;
use crate::files::Source;
use crate::hit::{Hit, When};
use crate::python::facts::Word;
use crate::python::syntax::mentions;

fn without_comment(line: &str) -> &str {
    if line.trim_start().starts_with('#') { "" } else { line.split(" #").next().unwrap_or(line).trim() }
}

pub fn requirements(source: &Source, target: Target) -> Vec<Hit> {
    let hits = source.lines().filter_map(|(range, line)| requirement(without_comment(line), range, target));
    with_one_alarm(hits.collect(), &PATH)
}

/// An exported environment lists many such packages for one cause.
fn with_one_alarm(hits: Vec<Hit>, rule: &Rule) -> Vec<Hit> {
    let mut causes = FxHashSet::default();
    let demote_repeats = |hit: Hit| {
        let is_repeat = hit.is(rule) && !causes.insert(hit.reason);
        hit.note_if(is_repeat)
    };
    hits.into_iter().map(demote_repeats).collect()
}

pub fn is_conda_environment(source: &Source) -> bool {
    source.lines().any(|(_, line)| line.starts_with("dependencies:"))
}

pub fn conda_environment(source: &Source, target: Target) -> Vec<Hit> {
    let (mut section, mut is_in_brackets) = ("", false);
    let mut hits: Vec<Hit> = Vec::new();
    for (range, line) in source.lines() {
        let mut rest = without_comment(line);
        if line.starts_with(char::is_alphabetic) {
            (section, rest) = rest.split_once(':').unwrap_or_default();
        }
        let list = rest.trim_start_matches([' ', '-']).trim_start_matches("pip:").trim().strip_prefix('[');
        let items = match (list.or(is_in_brackets.then_some(rest)), rest.strip_prefix('-')) {
            (Some(list), _) => {
                is_in_brackets = list.matches(']').count() <= list.matches('[').count();
                list.strip_suffix(']').filter(|_| !is_in_brackets).unwrap_or(list).split(',').collect()
            }
            (None, item) => Vec::from_iter(item),
        };
        for item in items.into_iter().map(|it| it.trim().trim_matches(['"', '\''])) {
            hits.extend(match section {
                "channels" => item.starts_with("nvidia").then(|| Hit::new(&CUDA_BUILD, range).note_if(true)),
                "dependencies" => requirement(item, range, target),
                _ => None,
            });
        }
    }
    with_one_alarm(hits, &PLATFORM)
}

pub fn setup_config(source: &Source, target: Target) -> Vec<Hit> {
    let (mut section, mut key) = ("", "");
    let mut hits = Vec::new();
    for (range, line) in source.lines() {
        let mut value = without_comment(line);
        if line.starts_with('[') {
            section = line;
        } else if let Some(pair) = value.split_once('=').filter(|_| !line.starts_with([' ', '\t'])) {
            (key, value) = (pair.0.trim(), pair.1);
        }
        if section.contains("extras_require") {
            hits.extend(requirement(value, range, target).map(|hit| in_group(hit, key, target)));
        } else if key.ends_with("_requires") {
            hits.extend(requirement(value, range, target));
        }
    }
    hits
}

fn range_of<T>(spanned: &Spanned<T>) -> TextRange {
    TextRange::new(TextSize::new(spanned.span().start as u32), TextSize::new(spanned.span().end as u32))
}

fn parse(text: &str) -> Result<DeTable<'_>, String> {
    DeTable::parse(text).map(Spanned::into_inner).map_err(|error| error.message().to_owned())
}

fn field<'a>(value: &'a DeValue, name: &str) -> Option<&'a str> {
    value.get(name)?.get_ref().as_str()
}

/// pyproject.toml in the standard, Poetry, uv and PDM layouts, Pipfile and pixi.toml.
pub fn manifest(text: &str, target: Target) -> Result<Vec<Hit>, String> {
    let mut hits = Vec::new();
    let document = parse(text)?;
    search_table(&document, "", target, &mut hits);
    for (group, place) in default_groups(&document) {
        let members = hits.iter_mut().filter(|hit| {
            hit.when == When::Requested(Word::of(group))
                && place.is_none_or(|it| it.contains_range(hit.range))
        });
        members.for_each(|hit| *hit = requested(hit.clone(), "Its group is installed by default."));
    }
    let (uv, poetry) = (tool(&document, "uv"), tool(&document, "poetry"));
    hits.extend(uv.and_then(|uv| sources_in_indexes(uv, target)).into_iter().flatten());
    hits.extend(poetry.and_then(|it| sources_in_poetry(it, target)).into_iter().flatten());
    Ok(hits)
}

fn tool<'t, 'i>(document: &'t DeTable<'i>, name: &str) -> Option<&'t DeValue<'i>> {
    Some(document.get("tool")?.get_ref().get(name)?.get_ref())
}

/// Those that uv or Poetry installs unasked. uv's come with their place, since an extra may have the same name.
fn default_groups<'t>(document: &'t DeTable) -> Vec<(&'t str, Option<TextRange>)> {
    let named = tool(document, "uv").and_then(|uv| uv.get("default-groups")?.get_ref().as_array());
    let of_uv = named.map_or(vec!["dev"], |all| all.iter().filter_map(|it| it.get_ref().as_str()).collect());
    let placed = |name| Some((name, Some(range_of(document.get("dependency-groups")?.get_ref().get(name)?))));
    let of_poetry = tool(document, "poetry").and_then(|it| it.get("group")?.get_ref().as_table());
    let plain = of_poetry.into_iter().flatten().filter(|(_, group)| !is_marked_optional(group.get_ref()));
    of_uv.into_iter().filter_map(placed).chain(plain.map(|(name, _)| (&**name.get_ref(), None))).collect()
}

fn is_marked_optional(entry: &DeValue) -> bool {
    entry.get("optional").and_then(|flag| flag.get_ref().as_bool()) == Some(true)
}

/// The TOML in a script's `# /// script` comment, which uv and pipx install from.
pub fn script_header(source: &Source, target: Target) -> Vec<Hit> {
    let Some(start) = memchr::memmem::find(source.code().as_bytes(), b"# /// script") else {
        return Vec::new();
    };
    let lines = source.code()[start..].split_inclusive(['\n', '\r']);
    let mut text = " ".repeat(start);
    for line in lines.take_while(|it| it.trim_end() != "# ///" && it.starts_with(['#', '\n'])) {
        // Each byte keeps its place.
        text += &if text.len() == start { line.to_owned() } else { line.replacen('#', " ", 1) };
    }
    manifest(&text.replace('\r', "\n"), target).unwrap_or_default()
}

/// Poetry takes a package from the source that its entry names.
fn sources_in_poetry(poetry: &DeValue, target: Target) -> Option<Vec<Hit>> {
    let sources = poetry.get("source")?.get_ref().as_array()?;
    let check = |entry: &DeValue| {
        let source = sources.iter().find(|it| field(it.get_ref(), "name") == field(entry, "source"))?;
        let text = format!("{};{}", field(source.get_ref(), "url")?, marker_of(entry));
        let hit = requirement(&text, range_of(entry.get("source")?), target)?;
        Some(if entry.get("optional").is_some() { optional(hit) } else { hit })
    };
    Some(entries_of(poetry.get("dependencies")?.get_ref())?.filter_map(check).collect())
}

/// Poetry has `platform` as a short form.
fn marker_of(entry: &DeValue) -> String {
    let platform = || field(entry, "platform").map(|platform| format!("sys_platform=={platform}"));
    field(entry, "markers").map(str::to_owned).or_else(platform).unwrap_or_default()
}

/// A package has one entry, or one for each marker.
fn entries_of<'t, 'i>(packages: &'t DeValue<'i>) -> Option<impl Iterator<Item = &'t DeValue<'i>>> {
    let all = packages.as_table()?.values();
    let entries = all.flat_map(|it| it.get_ref().as_array().map_or(std::slice::from_ref(it), |all| all));
    Some(entries.map(Spanned::get_ref))
}

/// uv takes a package from an index if `tool.uv.sources` says so.
fn sources_in_indexes(uv: &DeValue, target: Target) -> Option<Vec<Hit>> {
    let indexes = uv.get("index")?.get_ref().as_array()?;
    let check = |entry: &DeValue| {
        let index = indexes.iter().find(|it| field(it.get_ref(), "name") == field(entry, "index"))?;
        let text =
            format!("{};{}", field(index.get_ref(), "url")?, field(entry, "marker").unwrap_or_default());
        let hit = requirement(&text, range_of(entry.get("index")?), target)?;
        Some(if entry.get("extra").or(entry.get("group")).is_some() { optional(hit) } else { hit })
    };
    Some(entries_of(uv.get("sources")?.get_ref())?.filter_map(check).collect())
}

fn search_table(table: &DeTable, path: &str, target: Target, hits: &mut Vec<Hit>) {
    let lists_packages =
        |path: &str| mentions(path, &["dependencies", "dependency-groups"]) || path.ends_with(".requires");
    let is_optional =
        |path: &str| mentions(path, &["optional", "group", "dev", "extra", "feature", ".target."]);
    let add = |hits: &mut Vec<Hit>, hit: Option<Hit>, is_optional: bool| {
        hits.extend(hit.map(|hit| if is_optional { optional(hit) } else { hit }));
    };
    for (key, value) in table {
        let (name, own_path) = (key.get_ref(), format!("{path}.{}", key.get_ref()));
        let is_keyed_by_package =
            path.ends_with("dependencies") && !path.contains("optional") || path == ".packages";
        match value.get_ref() {
            DeValue::Array(items)
                if !is_keyed_by_package
                    || lists_packages(path) && items.iter().all(|item| item.get_ref().is_str()) =>
            {
                for item in items {
                    match item.get_ref() {
                        DeValue::String(text) if lists_packages(&own_path) => {
                            let hit = requirement(text, range_of(item), target);
                            hits.extend(hit.map(|it| {
                                if is_optional(&own_path) { in_group(it, name, target) } else { it }
                            }));
                        }
                        DeValue::Table(inner) => search_table(inner, &own_path, target, hits),
                        _ => {}
                    }
                }
            }
            spec if is_keyed_by_package => {
                let version = spec
                    .as_str()
                    .or_else(|| field(spec, "version"))
                    .or_else(|| field(spec, "url"))
                    .unwrap_or_default();
                let text = format!("{name} {version};{}", marker_of(spec));
                let hit = requirement(&text, range_of(key), target);
                match path.strip_prefix(".tool.poetry.group.").and_then(|it| it.split('.').next()) {
                    Some(group) if spec.get("optional").is_none() => {
                        hits.extend(hit.map(|it| in_group(it, group, target)))
                    }
                    _ => add(hits, hit, is_optional(path) || spec.get("optional").is_some()),
                }
            }
            DeValue::Table(inner) => search_table(inner, &own_path, target, hits),
            DeValue::String(address)
                if name.ends_with("url") && mentions(path, &["index", "source", ".uv"]) =>
            {
                let is_explicit = table.contains_key("explicit")
                    || table.get("priority").and_then(|it| it.get_ref().as_str()) == Some("explicit");
                add(hits, requirement(address, range_of(value), target), is_explicit);
            }
            _ => {}
        }
    }
}

/// uv.lock, poetry.lock, pdm.lock and pylock.toml.
pub fn lock(source: &Source, target: Target) -> Result<Vec<Hit>, String> {
    let document = parse(&source.text)?;
    let packages = document.get("package").or_else(|| document.get("packages"));
    let packages: Vec<&DeValue> = packages
        .and_then(|list| list.get_ref().as_array())
        .into_iter()
        .flatten()
        .map(Spanned::get_ref)
        .collect();
    let check = |package: &&DeValue| {
        let name = field(package, "name")?;
        let text = format!("{name}=={}", field(package, "version").unwrap_or_default());
        let hit = requirement(&text, range_of(package.get("name")?), target)?;
        let own_marker = field(package, "markers").or_else(|| field(package, "marker")).unwrap_or_default();
        let is_optional = is_marked_optional(package);
        let needs = packages.iter().filter_map(|user| Some((field(user, "name")?, needed_by(user, name)?)));
        let needs: Vec<(&str, &str)> = needs.collect();
        // torch brings its own NVIDIA libraries, and its other builds do not.
        let is_avoided = |(user, marker): &(&str, &str)| {
            *user == "torch"
                || user.starts_with("nvidia-")
                || user.starts_with("cuda-")
                || excludes(marker, target)
        };
        Some(match () {
            () if excludes(own_marker, target) || !needs.is_empty() && needs.iter().all(is_avoided) => {
                hit.impact(Guarded)
            }
            () if is_optional || needs.is_empty() && is_only_an_extra(&packages, name) => optional(hit),
            () => hit,
        })
    };
    Ok(packages.iter().filter_map(check).collect())
}

/// The marker under which `user` depends on `name`, if it does. uv lists dependencies; Poetry keys them.
fn needed_by<'a>(user: &'a DeValue, name: &str) -> Option<&'a str> {
    let dependencies = user.get("dependencies")?.get_ref();
    let need = match dependencies.as_array() {
        Some(list) => list.iter().find(|need| field(need.get_ref(), "name") == Some(name))?,
        None => dependencies.get(name)?,
    };
    Some(field(need.get_ref(), "marker").or_else(|| field(need.get_ref(), "markers")).unwrap_or_default())
}

fn is_only_an_extra(packages: &[&DeValue], name: &str) -> bool {
    let groups =
        packages.iter().flat_map(|user| [user.get("optional-dependencies"), user.get("dev-dependencies")]);
    let lists =
        groups.flatten().filter_map(|groups| groups.get_ref().as_table()).flat_map(|groups| groups.values());
    let mut needs = lists.filter_map(|list| list.get_ref().as_array()).flatten();
    needs.any(|need| field(need.get_ref(), "name") == Some(name))
}
