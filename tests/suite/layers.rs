//! The source keeps to the table of modules in the manual.

use crate::support::*;

#[test]
fn no_module_uses_one_above_it() {
    let page = std::fs::read_to_string(source().join("docs/architecture.md")).unwrap();
    let table = page.split("## ").find(|section| section.starts_with("Modules")).unwrap();
    let rows: Vec<_> = table.lines().filter_map(|line| line.strip_prefix("| `")?.split('|').next()).collect();
    // What the table does not name lies below all that it does.
    let row_of = |module: &str| {
        rows.iter().position(|row| row.split('`').any(|name| name == module)).unwrap_or(rows.len())
    };
    assert!(row_of("cli") < row_of("engine") && row_of("tree") < row_of("error"));

    let uses = regex::Regex::new(r"crate::(\w+|\{[^}]*\})").unwrap();
    for (path, (_, bytes, _)) in tree(&source().join("src")) {
        let user = path.iter().next().unwrap_or_default().to_str().unwrap().trim_end_matches(".rs");
        for found in uses.captures_iter(&String::from_utf8_lossy(&bytes)) {
            for used in found[1].split(['{', ',', ' ', '}']) {
                assert!(row_of(used) >= row_of(user), "{} uses `{used}`", path.display());
            }
        }
    }
}
