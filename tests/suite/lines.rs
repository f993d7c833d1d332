//! A scratch is its own line of work: the user's edits, branch and drafts are not the agent's.

use serde_json::json;

use crate::support::*;

/// Its check wants each of `a` and `b` to be a number, and counts its runs where it may.
fn project() -> World {
    let config =
        "[[check]]\nname = 'test'\nrun = '{ echo >>../shared/runs; } 2>/dev/null; ! grep -v ^[0-9] a b'\n";
    World::new(&[("sandbox.toml", config), ("a", "1\n"), ("b", "1\n"), (".gitignore", "notes/\n")]).git()
}

fn inside(world: &World, flags: &str, script: &str) -> String {
    world.ok(&format!("sandbox run --scratch s {flags} -- sh -ec {}", quote(script)))
}

#[test]
fn the_users_half_typed_edit_neither_turns_an_agent_red_nor_runs_its_checks_again() {
    let world = project();
    let line = "sandbox agent --scratch s --write $SHARED -- sh -c \"echo 2 >a; sandbox verify; $PAUSE; sandbox hook codex </dev/null\"";
    world.during(line, |_| world.write("b", "half")).exits(0).says("green, the checks pass");
    assert_eq!(world.read("../shared/runs"), "\n");
    world.untouched(|| world.sh("sandbox commit s")).exits(1).says("passes by itself").says("since: b");
    world.sh("sandbox show s --json").has("/verdict", "green");
    world.ok("echo 3 >b; sandbox commit s && grep 2 a");
}

#[test]
fn work_lands_on_its_own_branch_or_where_the_user_names_it() {
    let world = project();
    inside(&world, "", "echo 2 >a");
    world.ok("git switch -qc release; echo 5 >b; git commit -qam release");
    assert_eq!(inside(&world, "", "cat b"), "1\n");
    world.sh("sandbox list --json").has("/scratches/0/branch", "main");
    world.untouched(|| {
        world.sh("sandbox commit s").exits(2).says("began on the branch main").says("--here");
        world.sh("sandbox commit s -m Two").exits(0).says("left your files alone");
    });
    assert_eq!(world.ok("git show main:a release:a"), "2\n1\n");
    world.ok("sandbox undo && sandbox commit s --here && grep 2 a");
    assert_eq!(world.ok("git show main:a"), "1\n");
}

#[test]
fn a_scratch_from_a_branch_lacks_the_users_drafts_and_a_second_round_joins_that_branch() {
    let world = project();
    world.ok(
        "git switch -qc topic; echo 7 >b; git commit -qam topic; git switch -q main; echo 9 >a; touch draft",
    );
    assert_eq!(
        inside(&world, "--from topic", "test ! -e draft; cat a b; git status -s; echo 8 >b"),
        "1\n7\n"
    );
    world.untouched(|| world.ok("sandbox commit s --branch topic -m Round"));
    assert_eq!(world.ok("git log --format=%s topic | xargs; git show topic:a"), "Round topic base\n1\n");
}

#[test]
fn an_agent_never_chooses_which_ref_moves() {
    let world = project();
    world.ok("git switch -qc release; echo 5 >b; git commit -qam release; git switch -q main");
    inside(&world, "", "git switch -q release; echo 2 >a");
    let refs = world.ok("git for-each-ref");
    for flags in ["", "-m Two"] {
        world.untouched(|| world.sh(&format!("sandbox commit s {flags}"))).exits(2).says("--branch release");
    }
    assert_eq!(world.ok("git for-each-ref"), refs);
    assert_eq!(
        world.ok("sandbox commit s --branch release >&2; git diff --name-only release~ release"),
        "a\n"
    );
    inside(&world, "", "git switch -qc its-own; echo 3 >a");
    world.ok("sandbox commit s && grep 3 a");
}

#[test]
fn a_branch_that_another_worktree_has_is_refused_before_the_agent_starts() {
    let world = project();
    world.ok("git worktree add -q -b busy ../other");
    world
        .sh("sandbox agent --commit --branch busy -- echo started")
        .exits(2)
        .says("busy")
        .never_says("started");
}

#[test]
fn taking_back_the_users_uncommitted_work_is_held_and_building_on_it_is_not() {
    for (script, code) in [
        ("git checkout .", 3),
        ("git stash -qu", 3),
        ("git clean -qfd", 3),
        ("echo 1 >a", 3),
        ("echo 3 >>a; echo more >>draft", 0),
    ] {
        let world = project();
        world.ok("echo 2 >a; echo mine >draft");
        inside(&world, "", script);
        world.sh("sandbox commit s").exits(code);
        world.ok("grep 2 a && grep mine draft");
        if code == 3 {
            world
                .sh("sandbox commit s --accept --json")
                .has("/guard/findings/0/kind", "takes-back-work")
                .has("/committed", true);
        }
    }
}

#[test]
fn work_lands_while_its_agent_stays_open_and_goes_on() {
    let world = project();
    let line = "sandbox agent --scratch s --write $SHARED -- sh -c \"echo 2 >a; $PAUSE; echo 3 >b\"";
    world
        .during(line, |_| _ = world.sh("sandbox land s && grep 2 a").exits(0).says("goes on from there"))
        .exits(0);
    world.sh("sandbox show s --json").has("/files/0/path", "b").never_says("\"a\"");
}

#[test]
fn what_is_discarded_or_landed_comes_back_with_its_ignored_files_and_its_git_work() {
    let world = project();
    inside(&world, "", "mkdir notes; echo plan >notes/plan.md; echo 2 >a; git commit -qam Two; git tag mark");
    world.ok("sandbox run --scratch other -- touch c; sandbox discard --all");
    world.sh("sandbox status --bin --json").has("/scratches", json!([])).has("/bin/0/reason", "discarded");
    assert_eq!(inside(&world, "", "ls").matches("notes").count(), 0);
    world.ok("sandbox discard s; sandbox restore s; sandbox discard s; sandbox gc; sandbox restore other");
    world.sh("cd /; sandbox list --all").says("other");

    let world = project();
    inside(&world, "", "mkdir notes; echo plan >notes/plan.md; echo 2 >a; git commit -qam Two");
    world.sh("sandbox commit s -m unused").exits(0).says("do not land: notes");
    world.ok("sandbox undo");
    assert_eq!(inside(&world, "", "cat notes/plan.md; git log -1 --format=%s"), "plan\nTwo\n");
    world.ok("sandbox discard s; sandbox restore s");
    assert_eq!(inside(&world, "", "cat notes/plan.md a"), "plan\n2\n");
}

#[test]
fn a_commit_or_an_undo_that_would_leave_a_red_tree_is_held() {
    let world = World::new(&[("sandbox.toml", "[[check]]\nrun = 'sh main'"), ("main", "")]).git();
    world.write("helper", "");
    world
        .sh("sandbox apply --commit -m Use --allow-test-edits -- sh -c 'echo . ./helper >main'")
        .exits(3)
        .says("uncommitted");

    let world = World::new(&[("sandbox.toml", "[[check]]\nrun = 'test ! -e user -o -e helper'")]).git();
    let first = world.sh("sandbox apply --json --commit -- touch helper").json()["landing"]["id"].to_string();
    world.ok("sandbox apply --commit -- touch user");
    world.untouched(|| world.sh(&format!("sandbox undo {first}"))).exits(3);
    world.ok(&format!("sandbox undo {first} --accept && test ! -e helper"));
}
