//! A landed green's outputs serve new scratches, and `gc` leaves them what they need.

use super::{MAKE, noted, on_both};
use crate::support::*;

fn land(world: &World, apply: &str, name: &str, text: &str) {
    world.ok(&format!("{apply} --commit --check make {}", writes(&[(name, text)])));
}

/// Runs a line in a scratch, on the back end that `apply` names, and gives what that built.
#[track_caller]
fn builds(world: &World, apply: &str, scratch: &str, line: &str) -> String {
    noted(world, "built");
    world.ok(&format!("{} --scratch {scratch} -- sh -ec {}", apply.replace("apply", "run"), quote(line)));
    noted(world, "built")
}

#[test]
fn a_scratch_builds_only_its_own_work_and_what_the_host_has_edited() {
    on_both(&MAKE, |world, apply| {
        world.ok("make");
        land(world, apply, "b.in", "landed\n");
        assert_eq!(builds(world, apply, "first", "make; grep landed all; touch own.o"), "");
        // These come after the scratches' copy of the source was made.
        land(world, apply, "c.in", "later\n");
        land(world, apply, "b.in", "again\n");
        assert_eq!(
            builds(world, apply, "second", "sleep 0.02; echo own >c.in; make; grep again all"),
            "c.in"
        );
        assert_eq!(builds(world, apply, "first", "make; grep again all"), "b.in c.in");
        world.ok("echo edited >b.in; touch -d 2001-01-01 b.in");
        assert_eq!(builds(world, apply, "third", "make; grep edited all; grep later all"), "b.in");
        assert_eq!(world.read("all"), "needed\nb\n");
    });
}

#[test]
fn a_scratch_has_nothing_of_an_undone_landing_or_of_a_build_with_secrets() {
    let (world, apply) = (World::new(&MAKE).git(), "sandbox apply --write $SHARED");
    land(&world, &format!("{apply} --env MADE_UP_TOKEN"), "c.in", "c\n");
    assert_eq!(builds(&world, apply, "first", "make"), "a.in b.in c.in");
    land(&world, apply, "b.in", "undone\n");
    world.ok("sandbox undo");
    assert_eq!(builds(&world, apply, "second", "make; ! grep undone all"), "b.in");
}

#[test]
fn a_scratch_never_sees_kept_outputs_over_another_build_of_their_folder() {
    on_both(&MAKE, |world, apply| {
        let run = apply.replace("apply --json", "run");
        let sees = |scratch: &str| world.ok(&format!("{run} --scratch {scratch} -- sh -c 'echo out/*'"));
        world.ok("mkdir out; touch out/a out/b");
        world.ok(&format!("{apply} --commit --check 'rm out/a; touch out/kept' -- touch README"));
        for scratch in ["follows", "pinned --pin"] {
            assert_eq!(sees(scratch), "out/b out/kept\n");
        }
        world.ok("touch out/hosts");
        assert_eq!(sees("new"), "out/a out/b out/hosts\n");
        // A copy holds still.
        let now = if apply.ends_with("copy") { "out/b out/kept\n" } else { "out/a out/b out/hosts\n" };
        assert_eq!([sees("follows"), sees("pinned")], [now; 2]);
    });
}

#[test]
fn scratches_share_the_outputs_and_gc_frees_them_only_with_the_last() {
    let (world, apply) = (World::new(&MAKE).git(), "sandbox apply --write $SHARED");
    let build = |mark: &str| {
        let check = format!("mkdir -p out; head -c 2M /dev/urandom >out/big; echo {mark} >out/mark");
        world.ok(&format!("{apply} --commit --check '{check}' -- touch {mark}"));
    };
    let gc = |flags: &str, field: &str| {
        world.sh(&format!("sandbox gc --json {flags}")).json()[field].as_u64().unwrap()
    };
    build("first");
    builds(&world, apply, "one", "echo own >>out/mark");
    let before = gc("--dry-run", "total_bytes");
    builds(&world, apply, "two", "test $(cat out/mark) = first");
    assert!(before < 3 << 20 && gc("--dry-run", "total_bytes") < before + (256 << 10));
    world.ok("sandbox discard two");
    assert!(gc("--dry-run", "freed_bytes") < 1 << 20);
    build("second");
    let (told, total) = (gc("--dry-run", "freed_bytes"), gc("--dry-run", "total_bytes"));
    assert!(told > 2 << 20 && gc("", "freed_bytes") == told && gc("", "total_bytes") == total - told);
    builds(&world, apply, "one", "test \"$(xargs <out/mark)\" = 'first own'; test -s out/big; git status");
    world.sh("sandbox discard one; sandbox gc --bin").says("bases");
    assert_eq!(world.ok("ls $W/state/projects/*/bases"), "");
}
