//! `check --project`: runs the checks on the untouched tree, and on a red finds what the fence kept from them. It
//! grants nothing, since what a command asks for is the project's word and not the user's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

use super::report::Report;
use super::verify::verify_tree;
use crate::fence::{Denials, Witness};
use crate::project::Project;
use crate::project::policy::Terms;
use crate::scratch::Runner;

#[derive(Serialize, JsonSchema)]
pub(crate) struct ProjectDiagnosis {
    pub report: Report,
    /// What the failing commands asked for and did not get, as the fence saw it.
    pub denied: Denials,
    /// Variables of yours that do not pass, and that a failing check names in its command or its output.
    pub variables: BTreeSet<String>,
    /// The table for `sandbox.toml` that would grant all this, credentials aside.
    pub config: Option<String>,
}

pub(crate) fn diagnose_project(runner: &Runner) -> ProjectDiagnosis {
    let report = verify_tree(runner, &Terms::default());
    let (witness, mut variables) = (Witness::default(), BTreeSet::new());
    let failed: Vec<_> = report.steps.iter().chain(&report.checks).filter(|run| !run.is_green()).collect();
    if !failed.is_empty() {
        // A witness slows a command down and gives it a proxy, so this second run decides nothing.
        let mut witnessed = runner.clone();
        witnessed.grants.witness = Some(witness.clone());
        verify_tree(&witnessed, &Terms::default());
        let has_failed = |name: &str| failed.iter().any(|run| run.name == name);
        let commands = runner.project.config.check.iter().filter(|check| has_failed(&check.name));
        let texts = commands.map(|check| &check.run).chain(failed.iter().map(|run| &run.gap));
        variables = withheld_variables(runner, texts);
    }
    let denied = witness.denials();
    let config = mending(&denied, &variables, &runner.project);
    ProjectDiagnosis { report, denied, variables, config }
}

/// The fence cannot see a variable being read, so this goes by words.
fn withheld_variables<'a>(runner: &Runner, texts: impl Iterator<Item = &'a String>) -> BTreeSet<String> {
    let words = texts.flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    let is_withheld = |name: &&str| {
        runner.project.host.var(name).is_some() && !runner.grants.env.contains_key(std::ffi::OsStr::new(name))
    };
    words
        .filter(|word| !["_", "PWD", "OLDPWD", "SHLVL"].contains(word))
        .filter(is_withheld)
        .map(String::from)
        .collect()
}

fn mending(denied: &Denials, variables: &BTreeSet<String>, project: &Project) -> Option<String> {
    let paths = |paths: BTreeSet<PathBuf>| {
        let outermost =
            paths.iter().filter(|path| !path.ancestors().skip(1).any(|above| paths.contains(above)));
        Vec::from_iter(outermost.map(|path| toml::Value::from(spell(path, project))))
    };
    let host = |name: &String| {
        let usual = [":443", ":80"].iter().find_map(|port| name.strip_suffix(port));
        toml::Value::from(usual.unwrap_or(name))
    };
    let mut hosts: Vec<_> = denied.hosts.iter().map(host).collect();
    hosts.dedup();
    let keys = [
        ("read", paths(denied.hidden.iter().map(|path| widen(path, project)).collect())),
        ("cache", paths(denied.read_only.clone())),
        ("env", variables.iter().map(|name| name.as_str().into()).collect()),
        ("allow_hosts", hosts),
        ("forward_ports", denied.ports.iter().map(|&port| i64::from(port).into()).collect()),
    ];
    let lines = keys.into_iter().filter(|(_, values)| !values.is_empty());
    let lines: String =
        lines.map(|(key, values)| format!("{key} = {}\n", toml::Value::Array(values))).collect();
    (!lines.is_empty()).then(|| format!("[fence]\n{lines}"))
}

/// A command stops at the first file that it misses. Where that lies behind a link in the project's root, or in a
/// project beside this one, it will want the rest too.
fn widen(path: &Path, project: &Project) -> PathBuf {
    let top = project.root.path();
    let links =
        std::fs::read_dir(top).into_iter().flatten().flatten().filter(|entry| entry.path().is_symlink());
    let linked = links.filter_map(|link| link.path().canonicalize().ok());
    let is_plain =
        |folder: &&Path| folder.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."));
    let neighbour = path.ancestors().find(|above| above.parent() == top.parent()).filter(is_plain);
    let home = project.host.home().map(|home| project.host.resolve(home));
    let fits = |folder: &PathBuf| {
        path.starts_with(folder)
            && !top.starts_with(folder)
            && !home.as_ref().is_some_and(|home| home.starts_with(folder))
    };
    linked.chain(neighbour.map(PathBuf::from)).find(fits).unwrap_or(path.into())
}

/// As a config that others share would name it.
fn spell(path: &Path, project: &Project) -> String {
    let home = project.host.home().map(|home| project.host.resolve(home));
    let below =
        |start: &str, folder: Option<&Path>| Some(Path::new(start).join(path.strip_prefix(folder?).ok()?));
    let beside = below("..", project.root.path().parent().filter(|above| above.parent().is_some()));
    let spelled = match below("~", home.as_deref()) {
        Some(in_home) if beside.as_ref().is_none_or(|beside| beside.iter().count() > 2) => Some(in_home),
        _ => beside,
    };
    spelled.as_deref().unwrap_or(path).to_string_lossy().into_owned()
}
