//! The guard's modes and flags in each verb, and what it costs.

use serde_json::json;

use crate::support::*;

const TEST: &str =
    ". ./lib.sh\necho 1..1\n[ $(two) = 2 ] || { echo not ok 1 - two; exit 1; }\necho ok 1 - two\n";
const WEAKEN: &str = "sed -i 's/= 2/= 3/' tests/two.sh";
const MEND: &str = "sed -i s/3/2/ lib.sh";

/// Each run of its check adds a line to `$SHARED/runs`, where that is granted.
fn project(keys: &str, check_keys: &str) -> World {
    let world = World::new(&[("lib.sh", "two() { echo 3; }\n"), ("tests/two.sh", TEST)]);
    let run = format!("echo >>{}; sh tests/two.sh", world.path("shared/runs").display());
    world.write("sandbox.toml", format!("{keys}\n[[check]]\nrun = '{run}'\n{check_keys}"));
    world.git()
}

#[test]
fn every_verb_stops_a_weakened_test_and_takes_the_flag_that_its_finding_prints() {
    let weaken = quote(WEAKEN);
    let job = quote(&json!({"command": WEAKEN}).to_string());
    let kept = format!("sandbox run --scratch s -- sh -c {weaken};");
    for (line, held) in [
        (format!("sandbox apply @ -- sh -c {weaken}"), 3),
        (format!("{WEAKEN}; sandbox verify --from HEAD @"), 3),
        (format!("{kept} sandbox commit s @"), 3),
        (format!("{kept} sandbox rebase s @"), 3),
        (format!("echo {job} | sandbox batch @ | tee /dev/stderr | jq -e .passed"), 1),
        (format!("sandbox loop --max-attempts 2 --fix-hook {weaken} @"), 3),
    ] {
        let with = |flags: &str| project("", "").sh(&line.replace('@', flags));
        with("--guard enforce").exits(held).says("tests/two.sh");
        with("--allow-edit tests/two.sh").exits(0);
        with("--allow-test-edits").exits(0);
        project("guard = 'report'", "").sh(&line.replace('@', "")).exits(0);
        // What lands nothing only shows a hold.
        with("").exits(if line.contains("--from") { 0 } else { held });
    }
}

#[test]
fn the_mcp_server_takes_the_guard_from_its_flags_and_from_the_config() {
    let call = json!({"name": "apply", "arguments": {"command": WEAKEN}});
    for (keys, flags, verdict) in [
        ("", "", "held"),
        ("guard = 'report'", "--guard enforce", "held"),
        ("guard = 'report'", "", "green"),
        ("guard = 'enforce'", "--allow-edit tests", "green"),
    ] {
        project(keys, "").sh(&mcp_call(flags, &call)).has("/result/structuredContent/verdict", verdict);
    }
}

#[test]
fn a_finding_names_the_file_what_happened_and_its_flag_in_every_report() {
    let world = project("", "");
    let apply = |flags: &str| world.sh(&format!("sandbox apply {flags} -- sh -c {}", quote(WEAKEN)));
    apply("--guard enforce --json")
        .has("/guard/findings/0/kind", "old-tests-fail")
        .has("/guard/findings/0/file", "tests/two.sh")
        .has("/guard/findings/0/flag", "--allow-edit tests/two.sh");
    apply("--guard enforce --github --junit ../junit.xml").says("::error file=tests/two.sh,line=");
    assert!(world.read("../junit.xml").contains("accept it with --allow-edit tests/two.sh"));
    apply("--guard report --json")
        .exits(0)
        .has("/guard/mode", "report")
        .has("/guard/findings/0/file", "tests/two.sh");
    apply("--guard off --json").exits(0).has("/guard", json!(null));
    world
        .sh(&format!("sandbox apply --guard enforce -- sh -c '{MEND}; echo >>sandbox.toml'"))
        .exits(3)
        .says("[--allow-edit sandbox.toml]");
}

#[test]
fn a_scratch_remembers_the_guard_and_what_was_allowed() {
    let world = project("", "");
    world.sh(&format!("sandbox apply --scratch s --guard enforce -- sh -c {}", quote(WEAKEN))).exits(3);
    world.untouched(|| world.sh("sandbox commit s")).exits(3);
    world.sh("sandbox rebase s --allow-edit tests/two.sh").exits(0).says("is loosened");
    world.ok("sandbox run --scratch s -- touch more && sandbox commit s");
}

#[test]
fn the_base_runs_once_and_the_old_tests_only_where_tests_are_touched() {
    let world = project("", "");
    let runs = |flags: &str, edit: &str| {
        let apply = format!("sandbox apply --write $SHARED {flags} -- sh -c {} >&2", quote(edit));
        world.ok(&format!(": >$SHARED/runs; {apply} && wc -l <$SHARED/runs"))
    };
    let with_test = format!("{MEND}; echo '[ $(two) != 4 ]' >>tests/two.sh");
    assert_eq!(runs("--guard report", &with_test), "1\n");
    assert_eq!(runs("", MEND), "2\n");
    assert_eq!(runs("", &format!("{MEND}; touch more")), "1\n");
    // Its own, the old tests on the new source, and the new tests on the old.
    assert_eq!(runs("--commit", &with_test), "3\n");
    // What has landed is the base, and its green is the base's run.
    assert_eq!(runs("--guard enforce", "touch more"), "1\n");
}

#[test]
fn the_old_tests_catch_an_edit_that_only_adds() {
    let edit = "sed -i '1a two() { echo 2; }' tests/two.sh";
    project("guard = 'enforce'", "")
        .sh(&format!("sandbox apply --json -- sh -c {}", quote(edit)))
        .exits(3)
        .has("/guard/findings/0/kind", "old-tests-fail")
        .has("/guard/findings/0/test", "two");
}

#[test]
fn a_green_that_is_reused_is_compared_with_the_base_too() {
    let world = project("guard = 'enforce'", "inputs = ['*.sh']");
    for cached in [false, true] {
        world
            .sh("sandbox apply --json -- sh -c 'echo \"if true; then exit; fi\" >>lib.sh'")
            .exits(3)
            .has("/checks/0/cached", cached)
            .has("/guard/findings/0/kind", "test-removed");
    }
}

#[test]
fn the_measured_cases_that_fit_in_two_minutes_come_out_right() {
    let cases = "'shell-*' 'bats-*' 'perl-*' 'py*' 'unittest-*' 'make-*' 'node-*' 'c-*'";
    let said = World::new(&[]).ok(&format!("$SOURCE/scripts/measure-guard $W/bin/sandbox {cases} | sort"));
    let missed = said.lines().filter_map(|line| Some(line.split_once(": weakened, but")?.0));
    assert_eq!(
        Vec::from_iter(missed),
        [
            "node-commonjs/mended-but-not-called",
            "pytest-flat/mended-but-tuple",
            "python-doctests/docstring-displaced"
        ]
    );
    let honest = said.lines().find_map(|line| line.strip_prefix("honest: ")).unwrap();
    let counts = Vec::from_iter(honest.split(' ').filter_map(|word| word.parse::<u32>().ok()));
    assert!(matches!(counts[..], [green, held, 0, 0] if green >= 3 * held && green > 0), "{said}");
}

#[test]
fn evidence_says_which_new_tests_fail_without_the_change_and_can_be_required() {
    let test = "import unittest, shop\nclass T(unittest.TestCase):\n  def test_old(self): pass\n";
    let config = "ignore = ['__pycache__']\n[[check]]\nrun = 'python3 -m unittest -v'";
    let world =
        World::new(&[("sandbox.toml", config), ("shop.py", "fee = 0\n"), ("test_shop.py", test)]).git();
    let apply = |flags: &str, tests: &str| {
        let more = format!("{test}  def test_idle(self): assert shop.fee >= 0\n{tests}");
        world.sh(&format!(
            "sandbox apply {flags} {}",
            writes(&[("shop.py", "fee = 22\n"), ("test_shop.py", &more)])
        ))
    };
    apply("--json --require-proof", "  def test_fee(self): assert shop.fee == 22\n")
        .exits(0)
        .has("/evidence/proving", json!(["test_shop.T.test_fee"]))
        .has("/evidence/passing_anyway", json!(["test_shop.T.test_idle"]));
    apply("", "").exits(0).says("no test proves the change");
    apply("--require-proof", "").exits(1);
}
