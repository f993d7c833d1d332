//! What a landed green has built serves later verdicts, and never makes a false green.

use super::{MAKE, noted, on_both};
use crate::support::*;

/// Lands one file under `make`, and gives what that built.
#[track_caller]
fn land(world: &World, apply: &str, name: &str, text: &str) -> String {
    noted(world, "built");
    world.ok(&format!("{apply} --commit --check make {}", writes(&[(name, text)])));
    noted(world, "built")
}

fn kept_bytes(world: &World) -> u64 {
    world.sh("sandbox gc --json --dry-run").exits(0).json()["kinds"][0]["freed_bytes"].as_u64().unwrap()
}

#[test]
fn each_landing_builds_only_its_own_change_and_the_host_builds_them_all() {
    on_both(&MAKE, |world, apply| {
        world.ok("make");
        let built = world.read("all");
        assert_eq!(land(world, apply, "b.in", "1\n"), "b.in");
        assert_eq!(land(world, apply, "c.in", "2\n"), "c.in");
        assert_eq!(land(world, apply, "README", "3\n"), "");
        assert_eq!(land(world, apply, "a.in", "needed too\n"), "a.in");
        assert!(world.read("all") == built && !world.has("c.o"));
        world.ok("make");
        assert_eq!(noted(world, "built"), "a.in b.in c.in");
        assert_eq!(land(world, apply, "b.in", "4\n"), "b.in");
    });
}

#[test]
fn a_green_serves_others_only_once_it_has_landed() {
    on_both(&MAKE, |world, apply| {
        let flags = apply.split_once("apply").unwrap().1;
        let verify = format!("sandbox verify {flags} --check make");
        world.ok(&format!("{apply} --scratch s --check make {}", writes(&[("b.in", "1\n")])));
        noted(world, "built");
        world.ok(&verify);
        assert_eq!(noted(world, "built"), "a.in b.in");
        world.ok(&format!("sandbox commit s {flags} && {verify}"));
        assert_eq!(noted(world, "built"), "");
        for cold in ["--clean", "--no-cache", "--env CFLAGS=-O3"] {
            world.ok(&format!("{verify} {cold}"));
            assert_eq!(noted(world, "built"), "a.in b.in", "{cold}");
        }
    });
}

#[test]
fn neither_a_red_nor_a_holdout_leaves_outputs() {
    let world = World::new(&MAKE).git();
    let change = writes(&[("b.in", "1\n")]);
    world.sh(&format!("sandbox apply --check 'touch red.o; false' {change}")).exits(1);
    world.ok(&format!("sandbox apply --commit --check true {change}"));
    world
        .ok("sandbox loop --commit --tests 'grep 2 b.in' --holdout 'touch held.o' --fix-hook 'echo 2 >b.in'");
    world.ok("sandbox apply --commit --check 'touch green.o' -- touch c.in");
    world.ok("sandbox verify --check 'test $(echo *.o) = green.o'");
}

#[test]
fn whatever_happens_to_the_source_after_a_landing_is_seen() {
    for (edit, expected) in [
        ("sandbox undo", 1),
        ("echo bad >b.in; touch -d 2001-01-01 b.in", 1),
        ("echo broken >a.in; touch -d 2001-01-01 a.in", 1),
        ("rm a.in", 1),
        ("ln -sf ../old b.in", 1),
        ("cp b.in saved; mv saved b.in", 0),
    ] {
        on_both(&MAKE, |world, apply| {
            world.ok("echo bad | tee b.in ../old; touch -d 2001-01-01 ../old");
            let apply = format!("{apply} --read ../old");
            land(world, &apply, "b.in", "good\n");
            world.ok(edit);
            // A landing whose check builds something else must not forget what is still to be built.
            world.ok(&format!("{apply} --commit --check 'touch other.o' -- touch README"));
            world.sh(&format!("{apply} --check make -- touch NEWS")).exits(expected);
        });
    }
}

#[test]
fn a_kept_output_never_outlives_its_source() {
    on_both(&[("Makefile", "a.o: $(wildcard a.in)\n\tcp a.in a.o"), MAKE[1], MAKE[2]], |world, apply| {
        land(world, apply, "README", "");
        world.sh(&format!("{apply} --check make -- rm a.in")).exits(1);
    });
}

#[test]
fn a_host_build_between_a_green_and_its_commit_hides_nothing() {
    on_both(&MAKE, |world, apply| {
        let flags = apply.split_once("apply").unwrap().1;
        world.ok(&format!("{apply} --scratch s --check 'make a.o' {}", writes(&[("b.in", "bad")])));
        world.ok(&format!("sleep 0.02; make b.o; sandbox commit s {flags}"));
        world.sh(&format!("sandbox verify {flags} --check make")).exits(1);
    });
}

#[test]
fn two_builds_of_one_folder_are_never_mixed() {
    on_both(&MAKE, |world, apply| {
        let sees = |check: &str, files: &str| {
            let check = format!("test \"$(echo out/*)\" = \"{files}\" && {check}");
            world.ok(&format!("{apply} --commit --check '{check}' -- sh -c 'date +%N >README'"));
        };
        world.ok("mkdir out; touch out/a out/b");
        sees("rm out/a; touch out/c", "out/a out/b");
        sees("touch out/d", "out/b out/c");
        sees("rm -r out; mkdir out; touch out/e", "out/b out/c out/d");
        sees("touch out/f", "out/e");
        sees("true", "out/e out/f");
        world.ok("echo again >out/b");
        sees("true", "out/a out/b");
    });
}

#[test]
fn outputs_that_a_running_check_lies_on_survive_a_landing_and_gc() {
    let (world, apply) = (World::new(&MAKE).git(), "sandbox apply --write $SHARED");
    land(&world, apply, "b.in", "first\n");
    let check = "grep first b.o && cp b.o $SHARED/seen";
    world.during(&format!("sandbox verify --write $SHARED --check \"$PAUSE; {check}\""), |_| {
        world.sh("sandbox gc --json").has("/kinds/0/freed_bytes", 0);
        assert_eq!(land(&world, apply, "b.in", "second\n"), "b.in");
    });
    assert_eq!(noted(&world, "seen"), "first");
    assert_eq!(land(&world, apply, "c.in", "third\n"), "c.in");
}

#[test]
fn outputs_are_not_kept_without_the_unignored_files_that_belong_to_them() {
    let world = World::new(&MAKE).git();
    world.ok("sandbox apply --commit --check 'touch a.o a.d' -- touch README");
    world.ok("sandbox verify --check 'test ! -e a.o'");
}

#[test]
fn the_size_limit_prunes_outputs_and_a_bad_one_is_refused() {
    let world = World::new(&MAKE).git();
    let build = |limit: &str, name: &str| {
        let apply = format!("sandbox apply --commit --check 'head -c 400K /dev/urandom >{name}.o'");
        world.sh(&format!("SANDBOX_OUTPUTS_LIMIT={limit} {apply} -- sh -c 'date +%N >README'"))
    };
    for name in ["one", "one", "one", "two"] {
        build("1300K", name).exits(0);
    }
    assert!((800 << 10..900 << 10).contains(&kept_bytes(&world)));
    build("1M", "three").exits(0);
    assert!(kept_bytes(&world) < 1 << 20);
    build("lots", "four").exits(2).says("SANDBOX_OUTPUTS_LIMIT");
}

#[test]
fn gc_frees_what_can_be_built_again_and_no_work() {
    let (world, apply) = (World::new(&MAKE).git(), "sandbox apply --write $SHARED");
    land(&world, apply, "b.in", "1\n");
    world.ok("sandbox run --scratch s -- touch work; mkdir ../second");
    let before = kept_bytes(&world);
    assert!(before > 0);
    world.sh("sandbox -C ../second gc --json").has("/freed_bytes", 0);
    world.sh("sandbox -C ../second gc --json --all --dry-run").has("/freed_bytes", before);
    world.untouched(|| world.sh("sandbox gc").exits(0).says("runs").says("freed"));
    assert_eq!(kept_bytes(&world), 0);
    world.ok("sandbox diff s | grep work && sandbox undo");
    assert_eq!(land(&world, apply, "README", ""), "a.in b.in");
}

#[test]
fn every_kind_of_landing_keeps_its_outputs() {
    let world = World::new(&MAKE).git();
    let flags = "--write $SHARED --check make";
    let edit = |name: &str| format!("sh -c 'date +%N >{name}.in'");
    let named = |name: &str| format!("sandbox run --scratch {name} -- {}", edit(name));
    let repair = "--tests 'make && test -e looped.in' --fix-hook 'touch looped.in'";
    for landing in [
        format!("sandbox apply {flags} --commit -m Edit -- {}", edit("b")),
        format!("sandbox apply {flags} -- {} && sandbox commit {flags}", edit("b")),
        format!("{} && sandbox commit c {flags}", named("c")),
        format!("{} && {} && sandbox commit --all {flags}", named("d"), named("e")),
        format!("printf '%s.in\\n' f g h | xargs -P3 -n1 sandbox apply {flags} --commit -- touch"),
        format!("sandbox loop --write $SHARED --commit {repair}"),
    ] {
        world.ok(&landing);
        assert_ne!(noted(&world, "built"), "", "{landing}");
        world.ok(&format!("sandbox verify {flags}"));
        assert_eq!(noted(&world, "built"), "", "{landing}");
    }
}

#[test]
fn after_an_undo_only_the_undone_edit_is_built_again() {
    let (world, apply) = (World::new(&MAKE).git(), "sandbox apply --write $SHARED");
    land(&world, apply, "c.in", "stays\n");
    land(&world, apply, "b.in", "undone\n");
    world.ok("sandbox undo; sandbox verify --write $SHARED --check 'make && ! grep undone all'");
    assert_eq!(noted(&world, "built"), "b.in");
}

#[test]
fn an_overlay_and_a_copy_go_on_from_each_others_outputs() {
    let world = World::new(&MAKE).git();
    world.ok("mkdir -p out/d; touch out/a out/b out/d/old");
    for (backend, listing, build) in [
        ("overlay", "out/a out/b out/d/old", "rm -r out/a out/d; mkdir out/d; touch out/d/new"),
        ("copy", "out/b out/d/new", "rm out/b; touch out/c"),
        ("overlay", "out/c out/d/new", "touch out/e"),
        ("copy", "out/c out/d/new out/e", "true"),
    ] {
        let check = format!("find out -type f | sort >../shared/seen; {build}; make");
        let name = format!("{}.in", fastrand::u32(..));
        world.ok(&format!(
            "sandbox apply --write $SHARED --backend {backend} --commit --check '{check}' -- touch {name}"
        ));
        assert_eq!(noted(&world, "seen"), listing);
        assert_eq!(noted(&world, "built").replace(" a.in b.in", ""), name);
    }
}

#[test]
fn a_run_that_saw_a_passing_file_leaves_no_outputs() {
    let world = World::new(&MAKE).git();
    let check = "$PAUSE; test ! -e visitor || touch visitor.o; touch ../shared/built; \
                 until [ -e ../shared/gone ]; do sleep 0.01; done";
    let line = format!("sandbox apply --write $SHARED --commit --check \"{check}\" -- touch README");
    let visit = |_: &_| {
        world.ok("touch visitor $SHARED/go");
        until("the build", || world.has("../shared/built"));
        world.ok("rm visitor; touch $SHARED/gone");
    };
    world.during(&line, visit).exits(0);
    world.ok("sandbox verify --check 'test ! -e visitor.o'");
}
