//! What `check --project` found, as text for people.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::fence::Denials;
use crate::ops::ProjectDiagnosis;
use crate::project::config::FILE;
use crate::support::text;

/// For a red.
pub(super) fn advice(diagnosis: &ProjectDiagnosis) -> String {
    let Denials { hidden, credentials, read_only, hosts, ports, network } = &diagnosis.denied;
    let paths = |paths: &BTreeSet<PathBuf>| text::some(paths.iter().map(|path| path.display()));
    let direct = if *network { "which only --network host would show" } else { "" };
    let rows = [
        ("hidden:", paths(hidden)),
        ("hidden as credentials:", paths(credentials)),
        ("not writable:", paths(read_only)),
        ("hosts that are not allowed:", text::some(hosts)),
        ("ports of the host:", text::some(ports)),
        ("the network without a proxy,", direct.into()),
        ("variables that it names:", text::some(&diagnosis.variables)),
    ];
    let rows = rows.iter().filter(|(_, list)| !list.is_empty());
    let rows: String = rows.map(|(label, list)| format!("  {label} {list}\n")).collect();
    if rows.is_empty() && diagnosis.report.checks.iter().any(|run| !run.hints.is_empty()) {
        return "the fence hid nothing from it; the hint above names the likely cause\n".into();
    } else if rows.is_empty() {
        return "the fence saw nothing that it denied or hid; see whether the check passes on the host\n"
            .into();
    }
    let mend = diagnosis.config.as_ref().map(|config| {
        format!("programs also look for what they can do without. Add what the check needs to {FILE}, and run `sandbox trust`:\n\n{config}")
    });
    text::visible(&format!(
        "the failing check asked for this, and the fence kept it back:\n{rows}{}",
        mend.unwrap_or_default()
    ))
}
