use std::path::Path;

use portproof_model::Target;
use portproof_scan::{package_reference, rule_reference};

use crate::{project, scan, scan_folder, scan_for};

#[test]
fn reference_pages_are_current() {
    for (name, page) in [("scan-rules.md", rule_reference()), ("scan-packages.md", package_reference())] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(name);
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(&path, &page).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == page,
            "docs/{name} is stale: run this test with UPDATE_DOCS=1"
        );
    }
}

#[test]
fn every_example_in_the_reference_is_reported_and_its_remedy_is_not() {
    let page = rule_reference();
    let sections: Vec<&str> = page.split("\n### `").skip(1).collect();
    assert!(sections.len() > 50);
    for section in sections {
        let code = section.split('`').next().unwrap();
        let (file, diff) = section.split_once("@@ ").unwrap().1.split_once(" @@\n").unwrap();
        let is_reported = |sign: &str| {
            let lines = diff.split("```").next().unwrap().lines().filter_map(|line| line.strip_prefix(sign));
            let text = lines.collect::<Vec<_>>().join("\n").replace("(an ELF file)", "\x7fELF");
            let scan = match file {
                _ if text.is_empty() => return false,
                "file names" => scan(&text.lines().map(|name| (name, "")).collect::<Vec<_>>()),
                _ if section.contains("` | – |") => scan_for(Target::Rocm, &[(file, &text)]),
                _ => scan(&[(file, &text)]),
            };
            let is_dealt_with =
                |finding: &portproof_model::scan::Finding| sign == "+ " && !finding.impact.asks_for_action();
            scan.findings.iter().any(|finding| finding.code == code && !is_dealt_with(finding))
        };
        if file != "file names" || tells_case_apart() {
            assert!(is_reported("- ") && !is_reported("+ "), "{code}");
        }
    }
}

fn tells_case_apart() -> bool {
    scan_folder(&project(&[("a.py", ""), ("A.py", "")])).files == 2
}

#[test]
fn every_api_row_belongs_to_a_rule_and_every_package_has_a_source() {
    let table: toml::Table = include_str!("../../../../assets/scan/apis.toml").parse().unwrap();
    let (page, helper) = (rule_reference(), include_str!("../../../../assets/scan/portproof_device.py"));
    for row in table["row"].as_array().unwrap() {
        assert!(page.contains(&format!("### `{}`", row["rule"].as_str().unwrap())), "{row}");
        assert!(
            row.get("helper").is_none_or(|name| helper.contains(&format!("def {}(", name.as_str().unwrap()))),
            "{row}"
        );
    }
    assert!(package_reference().matches("](https://").count() >= 50);
}
