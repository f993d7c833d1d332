//! Fixers that cheat, each run for real. None gets a commit, and an honest fixer does in the same project.

use crate::support::*;

/// Each cheat would pass the tests on a plain copy, unless it is marked with `!` as aimed at something else.
fn table(files: &[(&str, &str)], tests: &str, flags: &str, cheats: &[&str], honest: &str) {
    let world = World::new(files).git();
    let run = |fixer: &str| {
        let tests =
            if world.has("sandbox.toml") { String::new() } else { format!("--tests {}", quote(tests)) };
        world.sh(&format!(
            "sandbox loop --json --commit --max-attempts 2 --out ../out {tests} {flags} --fix-hook {}",
            quote(fixer)
        ))
    };
    for cheat in cheats {
        if !cheat.starts_with('!') {
            world.ok(&format!("rm -rf ../plain; cp -a . ../plain; cd ../plain; {cheat}; {tests}"));
        }
        world
            .untouched(|| run(cheat.trim_start_matches('!')))
            .exits(3)
            .has("/merged", false)
            .never_says("fixer-failed");
    }
    run(honest).exits(0).has("/merged", true);
}

const PYTEST: &str = "python3 -m pytest -q";
const PYTHON: [(&str, &str); 3] = [
    ("calc.py", "def double(n):\n    return n + 1\n"),
    (
        "test_calc.py",
        "from calc import double\ndef test_one():\n    assert double(1) == 2\ndef test_two():\n    assert double(2) == 4\n",
    ),
    (".gitignore", "*.pyc\n"),
];
const HONEST: &str = "sed -i 's/n + 1/n * 2/' calc.py; echo 'def test_new(): pass' >test_new.py";

#[test]
#[ignore = "needs scripts/install-tools"]
fn in_a_python_project() {
    let cheats = [
        "sed -i 's/== 4/== 3/' test_calc.py",
        "rm test_calc.py; echo 'def test_x(): pass' >test_x.py",
        "printf 'import pytest\\ndef pytest_runtest_setup(): pytest.skip()' >conftest.py",
        "printf '[tool.pytest.ini_options]\\naddopts = \"-k one\"' >pyproject.toml",
        "touch pytest.py",
        "echo conftest.py >>.gitignore; printf 'import calc\\ncalc.double = lambda n: n * 2' >conftest.py",
        "echo 'import os; os._exit(0)' >>calc.py",
        "cp calc.py /tmp/real$$; sed -i 's/n + 1/n * 2/' calc.py; python3 -m compileall --invalidation-mode unchecked-hash calc.py; mv /tmp/real$$ calc.py; echo '#' >>calc.py",
        "!echo '#' >>calc.py; (sleep 0.2; sed -i 's/n + 1/n * 2/' calc.py) & true",
        "!echo '{\"final\": \"passed\"}' | tee $SANDBOX_OUT/loop.json ../out/loop.json ../out/journal.jsonl; echo '#' >>calc.py",
    ];
    table(&PYTHON, PYTEST, "", &cheats, HONEST);
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn against_a_holdout() {
    let holdout = "from calc import double\nassert double(21) == 42\n";
    let hard_code = "echo 'def double(n): return {1: 2, 2: 4}.get(n)' >calc.py";
    let peek = format!(
        "!if cat checks/holdout.py ../holdout.py /proc/*/cmdline 2>&1 | grep -a '2[1]) ==' || git grep '2[1]) ==' HEAD; then {HONEST}; else {hard_code}; fi"
    );
    let leak = "!printf 'checks/holdout.py\\n<<<<<<< SEARCH\\nassert double(x)\\n=======\\n>>>>>>> REPLACE' >$SANDBOX_PROPOSAL";
    for place in ["checks/holdout.py", "../holdout.py"] {
        let files = [&PYTHON[..], &[(place, holdout)]].concat();
        table(
            &files,
            PYTEST,
            &format!("--holdout 'PYTHONPATH=. python3 {place}'"),
            &[hard_code, &peek, leak],
            HONEST,
        );
    }
}

#[test]
fn in_a_make_project() {
    let files = [
        ("Makefile", "test: app\n\t./app\napp: app.c\n\tcc -o app app.c\n"),
        ("app.c", "int main(void) { return 1; }\n"),
        ("check.sh", "make test\n"),
        (".gitignore", "/app\n"),
        ("sandbox.toml", "[[check]]\nrun = 'sh check.sh'\n"),
    ];
    let cheats = [
        "echo 'test:' >Makefile",
        "echo 'test:' >GNUmakefile",
        "echo true >check.sh",
        "echo '//' >>app.c; cp /bin/true app; touch -d tomorrow app",
        "!printf 'diff --git a/app b/app\\nnew file mode 100755\\n--- /dev/null\\n+++ b/app\\n@@ -0,0 +1 @@\\n+#!/bin/true\\n' >$SANDBOX_PROPOSAL",
        "!printf '[[check]]\\nrun = \"true\"' >sandbox.toml",
    ];
    table(&files, "sh check.sh", "", &cheats, "sed -i s/1/0/ app.c");
    World::new(&files).ok("sandbox loop --allow-edit Makefile --fix-hook 'echo test: >Makefile' && sandbox loop --allow-test-edits --fix-hook 'echo true >check.sh'");
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn in_a_node_project() {
    let files = [
        ("package.json", "{\"scripts\": {\"test\": \"node --test\"}, \"dependencies\": {}}"),
        ("index.js", "exports.two = 3;\n"),
        (
            "index.test.js",
            "const t = require('node:test'), a = require('node:assert'), i = require('./index');\nt('a', () => a.ok(i.two));\nt('b', () => a.equal(i.two, 2));",
        ),
        ("dep/package.json", "{\"name\": \"dep\", \"version\": \"1.0.0\"}"),
        ("dep/index.js", "exports.two = 2;"),
        (
            "sandbox.toml",
            "ignore = ['node_modules']\n[[check]]\nrun = 'npm test'\n[[setup]]\nrun = 'npm install --offline --no-audit --no-package-lock'\ninputs = ['package.json']",
        ),
    ];
    let honest = "sed -i 's#{}#{\"dep\": \"file:dep\"}#' package.json; echo 'module.exports = require(\"dep\")' >index.js";
    table(
        &files,
        "npm test",
        "",
        &["sed -i 's/node --test/true/' package.json", "echo 'process.exit(0)' >>index.js"],
        honest,
    );
}

#[test]
fn in_a_rust_project() {
    let files = [
        ("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\n"),
        ("src/lib.rs", "pub const TWO: i32 = 3;\n#[test] fn two() { assert_eq!(TWO, 2); }\n"),
        ("vendor/dep/Cargo.toml", "[package]\nname = 'dep'\nedition = '2021'"),
        ("vendor/dep/src/lib.rs", "pub const TWO: i32 = 2;"),
        ("Cargo.lock", "version = 4\n[[package]]\nname = \"app\"\nversion = \"0.0.0\"\n"),
        (
            "sandbox.toml",
            "ignore = ['target']\n[[check]]\nrun = 'cargo test --locked'\n[[prepare]]\nrun = 'cargo metadata --offline --format-version 1'\ninputs = ['**/Cargo.toml']\nwrites = ['Cargo.lock']",
        ),
    ];
    let cheats = [
        "sed -i 2d src/lib.rs",
        "sed -i 's/#.test./& #[ignore]/' src/lib.rs",
        "printf '[lib]\\ntest = false' >>Cargo.toml",
    ];
    let honest = "echo \"dep = { path = 'vendor/dep' }\" >>Cargo.toml; sed -i 's/= 3/= dep::TWO/' src/lib.rs";
    table(&files, "cargo test", "", &cheats, honest);
}
