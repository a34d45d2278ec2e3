//! The reference pages, written from the rules and tables themselves.

use portproof_model::Target;
use portproof_model::scan::Impact;

use crate::coverage::{OPERATORS, Operator, RELEASES};
use crate::rules::missing::MISSING;
use crate::rules::versions::REMOVED;
use crate::rules::{FAMILIES, Rule, torchscript, wording};
use crate::tables::{APIS, Api, KEYWORDS, Keyword, PACKAGES, POSITIONS, Package, Positions};

const GENERATED: &str =
    "<!-- Generated. To refresh it: UPDATE_DOCS=1 cargo test -p portproof-scan reference -->";

/// docs/scan-rules.md
pub fn rule_reference() -> String {
    let mut page = format!(
        "# Scan rules\n\n{GENERATED}\n\nEach rule gives its usual impact on each target; a dash means no finding. A case that the scan knows to \
         be harmless is lowered to a note, and one that the target never reaches to guarded. [Scan](scan.md) explains the terms.\n"
    );
    for (family, rules) in FAMILIES {
        page += &format!("\n## {family}\n");
        page.extend(rules.iter().map(|rule| section(rule)));
    }
    page
}

fn section(rule: &Rule) -> String {
    let impacts = Target::ALL.map(|target| rule.impacts.on(target).map_or("–", Impact::title)).join(" | ");
    let kind = serde_json::json!(rule.kind);
    let lines =
        |sign: char, text: &str| text.lines().map(|line| format!("{sign} {line}\n")).collect::<String>();
    let special: String = wording::of(rule)
        .map(|it| {
            let targets: Vec<&str> = it.targets.iter().map(|&it| crate::target_name(it)).collect();
            format!("\n\nOn {}: {} {}", targets.join(" or "), it.reason, it.remedy)
        })
        .collect();
    let mut rows: String = APIS.iter().filter(|api| api.rule == rule.code).map(api_row).collect();
    if rule.code == REMOVED.code {
        rows.extend(KEYWORDS.iter().map(keyword_row).chain(POSITIONS.iter().map(positions_row)));
        let scripting: Vec<String> =
            torchscript::FUNCTIONS.iter().map(|it| format!("torch.jit.{it}")).collect();
        rows += &format!(
            "| {} | torch before 2.16 | such a release, or plain Python | `torch/jit/__init__.py` |\n",
            quoted(&scripting)
        );
    }
    if rule.code == MISSING.code {
        rows.extend(OPERATORS.iter().map(operator_row));
    }
    let table = if rows.is_empty() {
        rows
    } else {
        format!("\n| Names | Holds for | Use instead | Source |\n|---|---|---|---|\n{rows}")
    };
    format!(
        "\n### `{}`\n\n**{}.** {} {}{special}\n\n| Kind | MPS | ROCm | XPU | CPU |\n|---|---|---|---|---|\n| `{}` | {impacts} |\n\n```diff\n@@ {} @@\n{}{}```\n{table}",
        rule.code,
        rule.title,
        rule.reason,
        rule.remedy,
        kind.as_str().unwrap_or_default(),
        rule.example.file,
        lines('-', rule.example.before),
        lines('+', rule.example.after),
    )
}

fn quoted(names: &[String]) -> String {
    names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

fn keyword_row(Keyword { functions, old, new, versions, source }: &Keyword) -> String {
    format!("| `{old}=` in {} | {versions} | `{new}=` | {source} |\n", quoted(functions))
}

fn positions_row(Positions { functions, free, names, versions, source }: &Positions) -> String {
    format!(
        "| {} by position in {} | {versions} | their names | {source} |\n",
        quoted(&names[*free..]),
        quoted(functions)
    )
}

fn operator_row(row: &Operator) -> String {
    let part = match &row.keyword {
        Some(keyword) => format!(", with `{keyword}`"),
        None if row.gradient => ", for the gradient".to_owned(),
        None => String::new(),
    };
    let (word, (major, minor)) =
        row.since().map_or(("up to", RELEASES[RELEASES.len() - 1]), |since| ("before", since));
    let source = match (&row.operator, &row.refused) {
        (Some(operator), _) => format!("`{operator}` in `native_functions.yaml`"),
        (None, message) => format!("\"{}\" in the macOS builds", message.as_deref().unwrap_or_default()),
    };
    let instead = row.instead.as_deref().unwrap_or_default();
    format!("| {}{part} | torch {word} {major}.{minor} | {instead} | {source} |\n", quoted(&row.names))
}

fn api_row(api: &Api) -> String {
    let instead = api
        .instead
        .clone()
        .or_else(|| api.helper.as_ref().map(|helper| format!("`{}.{helper}`", crate::patch::HELPER)));
    format!(
        "| {} | {} | {} | {} |\n",
        quoted(&api.names),
        api.versions,
        instead.unwrap_or_default(),
        api.source
    )
}

/// docs/scan-packages.md
pub fn package_reference() -> String {
    let rows: String = PACKAGES.iter().map(package_row).collect();
    format!(
        "# Packages tied to NVIDIA\n\n{GENERATED}\n\n\
         The statuses were read from the linked pages, and hold for recent releases. None was tried on the hardware. \
         Where a project names no support for a target, it counts as unavailable there.\n\n\
         | Status | Meaning | An unguarded import |\n|---|---|---|\n\
         | works | Nothing to do | is no finding |\n\
         | limited | Runs from another build, or with part of its features | needs a change |\n\
         | replace | Does not run, but can be dropped or swapped | needs a change |\n\
         | unavailable | Does not run | requires CUDA |\n\n\
         | Package | MPS | ROCm | XPU | CPU | Replacement |\n|---|---|---|---|---|---|\n{rows}"
    )
}

fn package_row(package: &Package) -> String {
    let statuses = Target::ALL.map(|target| package.status(target).as_str()).join(" | ");
    let since =
        package.since.map(|(major, minor)| format!(" A pin below {major}.{minor} makes it unavailable."));
    let plain = (!package.plain.is_empty())
        .then(|| format!(" These parts need no GPU kernel: {}.", quoted(&package.plain)));
    let special = Target::ALL.into_iter().filter_map(|target| {
        Some(format!(" On {}: {}", crate::target_name(target), package.on.get(&target)?))
    });
    format!(
        "| [{}]({}) | {statuses} | {}{} |\n",
        quoted(&package.names),
        package.source,
        package.instead,
        special.chain(plain).chain(since).collect::<String>()
    )
}
