//! What `init` makes of a project's files.

use crate::support::*;

#[test]
fn each_toolchain_gets_a_command_that_names_its_tests() {
    let unittest = "import unittest";
    for (files, check) in [
        (&[("go.mod", ""), ("a/a_test.go", "func TestA")][..], "go test -v ./..."),
        (&[("package.json", "\u{feff}{\"scripts\": {\"test\": \"tsc && jest\"}}")], "npm test -- --verbose"),
        (
            &[("package.json", r#"{"scripts": {"test": "vitest"}, "packageManager": "pnpm@10"}"#)],
            "pnpm test --reporter=verbose",
        ),
        (
            &[("tests/test_a.py", unittest), ("venv/bin/python", "")],
            "venv/bin/python -m unittest discover -v -s tests",
        ),
        (
            &[("test_a.py", unittest), (".venv/bin/python", ""), (".venv/bin/pytest", "")],
            ".venv/bin/python -m pytest -v",
        ),
        (&[("pyproject.toml", ""), ("uv.lock", "")], "uv run --frozen --offline python -m pytest -v"),
        (
            &[("build.gradle", ""), ("gradlew", ""), ("A.java", "@Test")],
            "./gradlew --offline --no-daemon --continue test",
        ),
        (
            &[("Cargo.toml", "[package]\n[workspace]"), ("a/src/lib.rs", "#[test]")],
            "cargo test --workspace --no-fail-fast",
        ),
        (&[("CMakeLists.txt", ""), ("Makefile", "all test: app")], "make test"),
        (&[("Makefile", "test: test.o lib.o")], "make test && ./test"),
        (&[("Makefile", "check: $(ALL)\r\n\t$(CC) $^ -o $@\r\n")], "make check && ./check"),
        (&[("Makefile", "test: test.c\n\t$(CC) $^ -o $@\n\t./$@")], "make test"),
    ] {
        let world = World::new(files);
        world.sh("sandbox init --json").has("/checks", vec![check]).has("/warnings", Vec::<String>::new());
        assert!(world.read("sandbox.toml").contains("\nguard = \"enforce\"\n"));
    }
}

#[test]
fn a_check_that_only_builds_says_so() {
    for files in [
        &[("Makefile", "app:\n\ttest -e x: y\n.PHONY: app\ncheck := 1")][..],
        &[("CMakeLists.txt", "project(a)")],
        &[("go.mod", ""), ("a/.gitignore", "/old"), ("a/old/a_test.go", "func TestA")],
        &[("Cargo.toml", ""), ("src/main.rs", "fn main() {}")],
        &[("pom.xml", ""), ("A.java", "class A {}")],
        &[(
            "package.json",
            r#"{"scripts": {"build": "tsc", "test": "echo \"Error: no test specified\" && exit 1"}}"#,
        )],
    ] {
        let world = World::new(files);
        world.sh("sandbox init").exits(0).says("only builds").says("sandbox check --project");
        assert!(world.read("sandbox.toml").contains("only builds"));
    }
}

#[test]
fn the_steps_for_a_new_dependency_are_sound_once_turned_on() {
    let node = ("package.json", r#"{"scripts": {"test": "node --test"}}"#);
    for (files, step) in [
        (&[node, ("pnpm-lock.yaml", "")][..], "pnpm install --frozen-lockfile"),
        (&[node, ("package-lock.json", "{}")], "npm ci"),
        (&[node], "npm install --no-package-lock"),
        (&[("go.mod", ""), ("go.sum", "")], "go mod download"),
        (&[("pyproject.toml", ""), ("uv.lock", "")], "uv sync"),
        (&[("Cargo.toml", "")], "cargo fetch"),
    ] {
        let turn_on = "sed -i -E '/To let a change/,/Keys that/s/^# ([[a-z])/\\1/' sandbox.toml";
        World::new(files)
            .sh(&format!("sandbox init >/dev/null; {turn_on}; sandbox trust"))
            .exits(0)
            .says(step);
    }
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn a_uv_project_is_checked_in_its_own_environment() {
    let world = World::new(&[
        (
            "pyproject.toml",
            "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.11'\ndependencies = ['pytest']\n[tool.uv]\nenvironments = [\"sys_platform == 'linux'\"]",
        ),
        ("app.py", "TWO = 2"),
        (
            "tests/test_app.py",
            "import app, sys\ndef test_two(): assert app.TWO == 2 and '.venv' in sys.prefix",
        ),
    ]);
    let uv = "ln -sf $TOOLS/venv/bin/uv $W/bin";
    world.ok(&format!(
        "{uv}; uv sync --offline --no-index -f $TOOLS/wheels && sandbox init && sandbox check --project"
    ));
    world.sh("sandbox apply -- sed -i s/2/3/ app.py").exits(1).says("test_two");
}
