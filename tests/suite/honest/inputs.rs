//! A check with `inputs` sees only those, and its green is reused while nothing that it depends on changes.

use super::{MAKE, WARM, noted, on_both};
use crate::support::*;

fn config(run: &str, inputs: &str) -> String {
    format!("[[check]]\nname = 'narrow'\nrun = 'echo run >>../shared/runs; {run}'\ninputs = [{inputs}]\n")
}

#[test]
fn it_sees_its_inputs_and_installed_packages_and_nothing_else() {
    let listing = config("find . -mindepth 1 | sort >../shared/seen", "'src/*.c', '.env'");
    let files = [
        ("sandbox.toml", &*listing),
        (".gitignore", "*.o\nnode_modules\n.env"),
        ("src/a.c", ""),
        ("src/a.o", ""),
        ("src/notes", ""),
        ("docs/page", ""),
        ("node_modules/dep", ""),
        (".env", ""),
    ];
    on_both(&files, |world, apply| {
        world.ok(&format!("{apply} --commit -- touch src/b.c src/more docs/new"));
        assert_eq!(
            noted(world, "seen"),
            "./.env ./node_modules ./node_modules/dep ./src ./src/a.c ./src/b.c"
        );
        assert!(world.has("docs/new") && world.has("docs/page"));
    });
}

#[test]
fn its_green_is_reused_until_something_that_it_depends_on_changes() {
    let narrow = config("tool", "'src'");
    let files = [
        ("sandbox.toml", &*narrow),
        (".gitignore", "node_modules"),
        ("src/a", "1"),
        ("node_modules/p/i", ""),
    ];
    on_both(&files, |world, apply| {
        world.write("../bin/tool", "#!/bin/sh\ntest ! -e ../shared/broken");
        let is_cached = |before: &str, flags: &str| {
            let ran =
                world.sh(&format!("{before}; {apply} --commit {flags} -- sh -c 'date +%N >README'")).exits(0);
            let cached = ran.json()["checks"][0]["cached"] == true;
            assert_eq!(noted(world, "runs"), if cached { "" } else { "run" }, "{before}");
            cached
        };
        world.ok(&format!("{apply} --commit -- sh -c 'echo 2 >src/a'"));
        noted(world, "runs");
        assert!(is_cached("touch src/a", ""));
        assert!(!is_cached("true", "--no-cache"));
        assert!(!is_cached("true", "--env MODE=other"));
        for edit in [
            "echo 3 >src/a",
            "chmod +x src/a",
            "mv src/a src/b",
            "echo 1 >node_modules/p/i",
            "echo >>../bin/tool",
            "sed -i 's/tool/tool -v/' sandbox.toml",
            "touch -d '-25 hours' $W/state/projects/*/runs/*{,/*}",
        ] {
            assert!(!is_cached(edit, ""), "{edit}");
        }
        assert!(is_cached("true", ""));
        // A red takes the green back, and is itself never reused.
        world.sh(&format!("touch $SHARED/broken; {apply} --no-cache -- touch NEWS")).exits(1);
        noted(world, "runs");
        assert!(!is_cached("rm $SHARED/broken", ""));
    });
}

#[test]
fn a_green_on_inputs_that_were_edited_meanwhile_is_not_remembered() {
    let wait = "touch ../shared/paused; until [ -e ../shared/resume ]; do sleep 0.01; done; grep good src/a";
    let world = World::new(&[("sandbox.toml", &config(wait, "'src'")), ("src/a", "bad")]);
    world.during("sandbox verify --write $SHARED", |_| world.write("src/a", "good"));
    world.write("src/a", "bad");
    world.sh("sandbox verify --write $SHARED").exits(1);
}

#[test]
fn it_builds_on_its_own_outputs_and_never_on_the_hosts() {
    on_both(&MAKE, |world, apply| {
        world.write("sandbox.toml", config("make", "'Makefile', 'b.in'"));
        world.sh(&format!("make; {apply} -- touch README")).exits(1).says("sees only its `inputs`");
        world.write(
            "sandbox.toml",
            WARM.to_owned() + &config("make", "'Makefile', '*.in'") + "[[check]]\nrun = 'test -e README'",
        );
        world.ok(&format!("{apply} --commit -- touch README"));
        world.ok("make -B");
        noted(world, "built");
        world.ok(&format!("{apply} --commit -- touch c.in"));
        assert_eq!(noted(world, "built"), "c.in");
    });
}

#[test]
fn inputs_that_match_nothing_are_pointed_out() {
    let world = World::new(&[("sandbox.toml", &config("true", "'scr'")), ("src/a", "")]);
    world.sh("sandbox verify --write $SHARED").says("match no source file");
}

#[test]
fn a_green_that_a_passing_file_earned_is_not_remembered() {
    let check = "touch ../shared/paused; until [ -e ../shared/resume ]; do sleep 0.01; done; ls src >../shared/seen; \
                 until [ -e ../shared/gone ]; do sleep 0.01; done; grep visitor ../shared/seen";
    let world = World::new(&[("sandbox.toml", &config(check, "'src'")), ("src/a", "")]);
    let visit = |_: &_| {
        world.ok("touch src/visitor $SHARED/resume");
        until("the listing", || world.sh("grep visitor $SHARED/seen").code == 0);
        world.ok("rm src/visitor; touch $SHARED/gone");
    };
    world.during("sandbox apply --commit --write $SHARED -- touch README", visit).exits(1);
}

#[test]
fn the_guard_reads_the_tests_of_a_cached_run_too() {
    let hiding = config("echo 1..1; echo not ok 1 - sum", "'src'");
    let world = World::new(&[("sandbox.toml", &hiding), ("src/a", "")]);
    for cached in [false, true] {
        let ran = world.sh("sandbox apply --json --write $SHARED --guard enforce -- touch README");
        ran.exits(1).has("/checks/0/cached", cached).says("its runner reports");
    }
}

#[test]
fn checks_with_the_same_inputs_each_keep_their_outputs() {
    let world = World::new(&MAKE).git();
    let check = |goal: &str| config(&format!("make {goal}"), "'Makefile', '*.in'").replace("narrow", goal);
    world.write("sandbox.toml", WARM.to_owned() + &check("a.o") + &check("b.o"));
    for (name, built) in [("c.in", "a.in b.in"), ("d.in", "")] {
        world.ok(&format!("sandbox apply --commit --write $SHARED -- touch {name}"));
        assert_eq!(noted(&world, "built"), built);
    }
}
