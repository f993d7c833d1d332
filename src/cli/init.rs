//! `init`: looks at the project's files and writes a first `sandbox.toml`.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use super::Exit;
use super::invocation::Invocation;
use crate::ops::SCHEMA;
use crate::project::config::FILE;
use crate::support::error::{Context as _, Error, Result};

/// What `sandbox init --json` prints.
#[derive(Serialize, JsonSchema)]
pub(super) struct Initialised {
    schema: u32,
    path: String,
    /// The commands of the checks that it wrote.
    checks: Vec<String>,
}

struct Toolchain {
    name: &'static str,
    check: String,
    /// Its outputs, in case the project does not ignore them.
    ignore: &'static [&'static str],
    /// Steps for changes that add a dependency. They need the network, so the user turns them on.
    steps: &'static str,
}

const CARGO_STEPS: &str = r#"[[prepare]]
run = "cargo metadata --format-version 1 >/dev/null"
inputs = ["**/Cargo.toml"]
writes = ["Cargo.lock"]
allow_hosts = ["REGISTRY"]

[[setup]]
run = "cargo fetch --locked"
inputs = ["Cargo.lock"]
allow_hosts = ["REGISTRY"]"#;

const NPM_STEPS: &str = r#"[[prepare]]
run = "npm install --package-lock-only --ignore-scripts"
inputs = ["**/package.json"]
writes = ["package-lock.json"]
allow_hosts = ["REGISTRY"]

[[setup]]
run = "npm ci"
inputs = ["package-lock.json"]
allow_hosts = ["REGISTRY"]"#;

fn detect(top: &Path) -> Vec<Toolchain> {
    let has = |name: &str| top.join(name).exists();
    let read = |name: &str| fs::read_to_string(top.join(name)).ok();
    let mut found = Vec::new();
    let mut add =
        |name, check: &str, ignore, steps| found.push(Toolchain { name, check: check.into(), ignore, steps });
    if has("Cargo.toml") {
        add("cargo", "cargo test", &["/target/"], CARGO_STEPS);
    }
    if read("package.json").is_some_and(|manifest| manifest.contains("\"test\"")) {
        let runner = if has("pnpm-lock.yaml") {
            "pnpm"
        } else if has("yarn.lock") {
            "yarn"
        } else {
            "npm"
        };
        add(
            runner,
            &format!("{runner} test"),
            &["node_modules/"],
            if runner == "npm" { NPM_STEPS } else { "" },
        );
    }
    let python_tests = [".", "tests", "test"]
        .iter()
        .flat_map(|folder| crate::support::files::names(&top.join(folder)))
        .any(|name| name.starts_with("test") && name.ends_with(".py"));
    if python_tests || ["pyproject.toml", "setup.py", "pytest.ini", "tox.ini"].iter().any(|name| has(name)) {
        let python = [".venv/bin/python", "venv/bin/python"]
            .into_iter()
            .find(|python| has(python))
            .unwrap_or("python3");
        add("pytest", &format!("{python} -m pytest"), &["/.venv/", "/venv/", "*.egg-info/"], "");
    }
    if has("go.mod") {
        add("go", "go test ./...", &[], "");
    }
    if has("pom.xml") {
        add("maven", "mvn --offline --batch-mode test", &["target/"], "");
    }
    if let Some(makefile) =
        ["GNUmakefile", "makefile", "Makefile"].into_iter().find_map(read).filter(|_| found.is_empty())
    {
        let target = ["test", "check"].into_iter().find(|target| {
            makefile
                .lines()
                .any(|line| line.split_once(':').is_some_and(|(name, _)| name.trim_end() == *target))
        });
        let check = target.map_or("make".into(), |target| format!("make {target}"));
        found.push(Toolchain { name: "make", check, ignore: &["*.o"], steps: "" });
    }
    found
}

/// Dependencies that the manifests name by a path outside the project.
fn neighbours(top: &Path) -> Vec<String> {
    let text: String = ["Cargo.toml", "package.json", "go.mod", "pyproject.toml"]
        .iter()
        .filter_map(|name| fs::read_to_string(top.join(name)).ok())
        .collect();
    let words = text.split(|c: char| c.is_whitespace() || "\"':".contains(c));
    let mut paths: Vec<_> =
        words.filter(|word| word.starts_with("../") && top.join(word).is_dir()).map(String::from).collect();
    paths.sort();
    paths.dedup();
    paths
}

fn compose(toolchains: &[Toolchain], neighbours: &[String]) -> String {
    let commented = |text: &str| {
        text.lines().map(|line| format!("# {line}").trim_end().to_owned() + "\n").collect::<String>()
    };
    let ignore: Vec<_> = toolchains.iter().flat_map(|toolchain| toolchain.ignore).collect();
    let mut out = format!(
        "# How sandbox judges a change to this project.\nversion = 1\n\n\
         # The fence: default, strict, networked, or a file.\nprofile = \"default\"\n\n\
         # A change to these paths is red.\n# protect = [\"tests/**\"]\n\n\
         # Build outputs, besides those in .gitignore. A check may rewrite nothing else.\nignore = {ignore:?}\n"
    );
    if toolchains.is_empty() {
        out += "\n# No toolchain was recognised. A green needs at least one check.\n# [[check]]\n# name = \"test\"\n# run = \"./run-tests\"\n";
    }
    for Toolchain { name, check, steps, .. } in toolchains {
        let name = if toolchains.len() == 1 { "test" } else { name };
        out +=
            &format!("\n[[check]]\nname = {name:?}\nrun = {check:?}\nclass = \"test\"\ntimeout = \"30m\"\n");
        out += "# Fewer tests than this is no green.\n# judged = { pattern = '(\\d+) passed', min = 1 }\n";
        if !steps.is_empty() {
            out += &format!(
                "\n# To let a change add a dependency, name your registry's hosts and run `sandbox trust`.\n{}",
                commented(steps)
            );
        }
    }
    out += "\n# Keys that widen the fence take effect after `sandbox trust`.\n";
    out + &if neighbours.is_empty() {
        commented("[fence]\nread = [\"../a-neighbour\"]")
    } else {
        format!("[fence]\nread = {neighbours:?}\n")
    }
}

pub(super) fn run(context: &Invocation) -> Result<Exit> {
    let project = context.project()?;
    let top = project.root.path();
    let (path, toolchains, neighbours) = (top.join(FILE), detect(top), neighbours(top));
    match File::create_new(&path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            return Err(Error::refused(
                "config_exists",
                format_args!("{} exists already", path.display()),
                "edit it, or remove it first",
            ));
        }
        file => {
            let write = |mut file: File| {
                file.write_all(compose(&toolchains, &neighbours).as_bytes())
                    .inspect_err(|_| drop(fs::remove_file(&path)))
            };
            file.and_then(write).context(format_args!("write {}", path.display()))?;
        }
    }
    let checks = toolchains.into_iter().map(|toolchain| toolchain.check).collect();
    let done = Initialised { schema: SCHEMA, path: path.to_string_lossy().into_owned(), checks };
    context.console.show(&done, || {
        let trust = if neighbours.is_empty() {
            ""
        } else {
            "it names dependencies outside the project; `sandbox trust` lets the checks read them\n"
        };
        match &done.checks[..] {
            [] => format!("wrote {FILE}; no toolchain was recognised, so add a [[check]] to it\n"),
            checks => format!("wrote {FILE}, which checks with `{}`\n{trust}", checks.join("` and `")),
        }
    });
    Ok(Exit::Green)
}
