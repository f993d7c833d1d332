//! Checks, exits, evidence, and the steps that prepare for them.

mod runners;

use serde_json::json;

use crate::support::*;

fn judged(config: &str) -> Ran {
    World::new(&[("sandbox.toml", &format!("[[check]]\nname = 'it'\n{config}"))])
        .sh("sandbox apply --json --commit -- touch a")
}

#[test]
fn each_result_of_a_check_has_its_exit_code() {
    for (config, result, code) in [
        ("run = 'true'", "green", 0),
        ("run = 'exit 3'\nexpect = 3", "green", 0),
        ("run = 'true'\nexpect = 3", "red", 1),
        ("run = 'kill -SEGV $$'", "red", 1),
        ("run = 'sleep 50'\ntimeout = 0.2\nexpect = 124", "timed-out", 1),
        ("run = 'kill -9 $$'\nexpect = 137", "killed", 6),
        ("run = 'no-such-program'", "failed", 6),
        ("run = 'echo 2 passed; echo 3 passed'\njudged = { pattern = '(\\d+) passed', min = 5 }", "green", 0),
        ("run = 'echo 4 passed'\njudged = { pattern = '(\\d+) passed', min = 5 }", "crashed", 1),
        ("run = 'true'\njudged = { pattern = 'ok' }", "crashed", 1),
    ] {
        judged(config).exits(code).has("/checks/0/result", result).has("/committed", code == 0);
    }
    for class in ["test", "typecheck", "lint", "compile", "diff", "schema-validate", "parser", "env-feedback"]
    {
        judged(&format!("run = 'true'\nclass = '{class}'")).has("/checks/0/class", class);
    }
}

#[test]
fn checks_run_in_order_in_one_layer_and_an_empty_change_is_unchanged() {
    let world = World::new(&[(".gitignore", "built")]);
    world
        .sh("sandbox apply --json --commit --check 'touch built' --check 'cat built' -- true")
        .exits(0)
        .has("/verdict", "unchanged")
        .has("/committed", false);
    world
        .sh("sandbox apply --json --check false --check no-such-program -- true")
        .exits(1)
        .has("/verdict", "unchanged");
}

#[test]
fn protected_paths_are_red_and_test_edits_are_warned_of() {
    let world = World::new(&[("sandbox.toml", "protect = ['spec/**']"), ("spec/a", ""), ("tests/b.py", "")]);
    world.untouched(|| {
        world.sh("sandbox apply --commit --check true -- rm spec/a").exits(1).says("protected paths: spec/a")
    });
    world.sh("sandbox apply --protect $PWD/tests --check true -- rm tests/b.py").exits(1);
    world
        .sh("sandbox apply --guard report --check true -- rm tests/b.py")
        .exits(0)
        .says("touches tests or files that define the checks: tests/b.py");
}

#[test]
fn all_exits_are_evaluated_and_show_no_content() {
    let config = "[[check]]\nname = 'it'\nrun = 'echo the gap; test -e src/a'\n\
        [[exit]]\ntype = 'tree-changed'\nscope = 'src'\n\
        [[exit]]\ntype = 'artifact-written'\npath = 'r.md'\npattern = '^## Result\\n.+'\n\
        [[exit]]\ntype = 'json-valid'\npath = 'r.json'\nschema = 'schema.json'\n\
        [[exit]]\ntype = 'check-passes'\nname = 'it'";
    let world = World::new(&[
        ("sandbox.toml", config),
        ("schema.json", r#"{"properties": {"n": {"type": "integer"}}}"#),
    ]);
    let bad = writes(&[("r.md", "private"), ("r.json", r#"{"n": "private"}"#), ("schema.json", "{}")]);
    let ran = world.sh(&format!("sandbox apply --json --check true {bad}")).exits(1).never_says("private");
    assert!(
        ran.json()["exits"]
            .as_array()
            .unwrap()
            .iter()
            .all(|exit| exit["pass"] == false && exit["fault"] == false)
    );
    assert!(ran.json()["exits"][3]["detail"].as_str().unwrap().contains("the gap"));
    let good = writes(&[("src/a", ""), ("r.md", "# R\n## Result\nok"), ("r.json", r#"{"n": 1}"#)]);
    world.ok(&format!("sandbox apply {good}"));
    world.sh(&format!("sandbox apply --exit artifact-written:src/a {good}")).exits(1).says("src/a is empty");
    world
        .sh(&format!("sandbox apply --json --exit check-passes:other {good}"))
        .exits(6)
        .has("/exits/4/fault", true);
    world
        .sh(&format!("echo '{{' >schema.json; sandbox apply --json {good}"))
        .exits(6)
        .has("/exits/2/fault", true);
}

#[test]
fn a_long_output_is_cut_to_its_head_kept_lines_and_tail() {
    let world = World::new(&[(
        "sandbox.toml",
        "[[check]]\nrun = 'echo first; seq 200000 | sed \"s/.*000$/KEEP &/\"; printf \"\\033[31mlast\\033[2J\\t\\007\"; false'\nkeep = '^KEEP'",
    )]);
    let json = world.sh("sandbox apply --json -- true").json();
    let gap = json["checks"][0]["gap"].as_str().unwrap();
    assert!(
        gap.starts_with("first\n") && gap.ends_with("last\t\\x07") && gap.chars().count() <= 12_000,
        "{gap}"
    );
    assert!(gap.contains("KEEP 50000\n") && !gap.contains("KEEP 51000"));
    assert_eq!(
        std::fs::read_to_string(json["checks"][0]["full_log"].as_str().unwrap()).unwrap().lines().count(),
        200_002
    );
    judged("run = 'printf %2000s x; false'").has("/checks/0/gap", format!("{:>2000}", "x"));
    world.sh("sandbox apply --replace-checks --check true -- touch $'a\\e[2Jb'").exits(0).never_says("\x1b");
}

#[test]
fn secrets_are_masked_in_all_that_is_stored_and_never_land() {
    let world = World::new(&[]);
    let check =
        "printf %s ${MADE_UP_TOKEN:0:9}; sleep 0.1; echo ${MADE_UP_TOKEN:9} ghp_$(printf %020d 7); false";
    world
        .sh(&format!("sandbox apply --json --env MADE_UP_TOKEN={TOKEN} --check {} -- touch a", quote(check)))
        .has("/checks/0/gap", "[masked] [masked]\n");
    world
        .sh("sandbox apply --commit --env MADE_UP_TOKEN --check true -- sh -c 'env >leak'")
        .exits(1)
        .says("granted secret in leak");
    world.sh("grep -r $MADE_UP_TOKEN $W/state .").exits(1);
    world.ok("sandbox apply --commit --env MODE=production --check true -- sh -c 'echo $MODE >mode'");
}

#[test]
fn evidence_is_found_in_the_output_of_real_tools() {
    for (tool, locus, test, assertion) in [
        ("cargo-test", "src/lib.rs:12", "tests::it_works", "assertion `left == right` failed"),
        ("cargo-build", "src/lib.rs:2", "", "error[E0425]: cannot find value `missing` in this scope"),
        ("pytest", "test_calc.py:3", "test_calc.py::test_sum", "assert 3 == 4"),
        ("jest", "calc.test.js:3", "calc › adds", "Expected: 4"),
        ("node-tap", "sum.js:4", "adds", "expected: 4"),
        (
            "node-spec",
            "sum.js:4",
            "adds",
            "AssertionError [ERR_ASSERTION]: Expected values to be strictly equal:",
        ),
        ("go", "calc_test.go:6", "TestSum", "got 3, want 4"),
        ("bats", "calc.bats:2", "adds numbers", "`[ 3 -eq 4 ]' failed"),
        ("gcc", "calc.c:2", "", "error: ‘total’ undeclared (first use in this function)"),
        ("tsc", "calc.ts:1", "", "error TS2322: Type 'string' is not assignable to type 'number'."),
        (
            "shellcheck",
            "calc.sh:2",
            "",
            "SC2086 (info): Double quote to prevent globbing and word splitting.",
        ),
    ] {
        let json = World::new(&[]).sh(&format!("sed \"s#@PROJECT@#$PWD#\" $SOURCE/tests/captured/{tool}.txt | sandbox run --json -- sh -c 'cat; false'")).json();
        let list = |key: &str| json[key].as_array().unwrap().clone();
        assert!(
            list("loci").contains(&json!(locus))
                && list("assertion").contains(&json!(assertion))
                && !list("failing").is_empty(),
            "{tool}: {json:#}"
        );
        assert_eq!(list("test_name"), Vec::from_iter((!test.is_empty()).then(|| json!(test))), "{tool}");
    }
}

#[test]
fn a_change_that_adds_a_dependency_goes_green_from_a_local_package_source() {
    let port = serve("echo from the package");
    let config = |port| {
        format!(
            "ignore = ['vendor']\n[[check]]\nrun = 'sh vendor/dep | grep package && cat ~/.cache/fetched lock && ! curl -sf http://127.0.0.1:{port}/'\n\
             [[prepare]]\nrun = 'cp deps lock; touch stray'\ninputs = ['deps']\nwrites = ['lock']\n\
             [[setup]]\nrun = 'mkdir -p vendor; curl -sSf http://127.0.0.1:{port}/$(cat lock) >vendor/dep && touch ~/.cache/fetched'\n\
             inputs = ['lock']\nallow_hosts = ['127.0.0.1:{port}']"
        )
    };
    for backend in BACKENDS {
        let world = World::new(&[
            ("sandbox.toml", &config(port)),
            ("deps", ""),
            ("lock", ""),
            ("../home/.cache/x", ""),
        ]);
        let apply = |flags: &str| {
            world.sh(&format!(
                "sandbox apply --json --backend {backend} {flags} {}",
                writes(&[("deps", "dep")])
            ))
        };
        apply("").exits(6).has("/steps/0/result", "failed").says("sandbox trust");
        world.ok("sandbox trust");
        apply("").exits(0).has("/change/files/1/path", "lock").says("dropped: stray");
        let setups = || world.ok("ls $W/state/projects/*/logs | grep -c setup");
        let before = setups();
        apply("--commit").exits(0);
        assert_eq!(
            (setups(), world.ok("ls . ~/.cache | xargs")),
            (before, format!(".: deps lock sandbox.toml {}: x\n", world.path("home/.cache").display()))
        );
    }
}
