//! What the user does to the project between runs and during them.

use crate::support::*;

const COUNTED: &str = "--write $SHARED --check \"echo >>$SHARED/runs\"";

fn runs(world: &World) -> usize {
    world.read("../shared/runs").len()
}

/// How many runs `commit` needs for a green that was kept before `meanwhile`.
fn runs_after(world: &World, meanwhile: &str) -> usize {
    world.ok(&format!("sandbox apply --scratch s {COUNTED} {}", writes(&[("a", "new")])));
    world.ok(&format!("{meanwhile}; : >$SHARED/runs; sandbox commit s && sandbox undo"));
    runs(world)
}

#[test]
fn a_kept_green_outlasts_the_same_bytes_and_no_other() {
    let world = World::new(&[("a", "old"), ("b", "1"), ("d/c", "2")]);
    world.ok("ln -s b link");
    assert_eq!(runs_after(&world, "cp b x; mv x b; touch a; cp -r d e; rm -r d; mv e d; ln -sf b link"), 0);
    for edit in ["touch -r b ../t; printf 9 >b; touch -r ../t b", "chmod +x b", "mv d/c d/e", "ln -sf a link"]
    {
        assert_eq!(runs_after(&world, edit), 1, "{edit}");
    }
}

#[test]
fn gits_index_vouches_only_for_files_that_git_has_seen_as_they_are() {
    let world = World::new(&[("a", "old"), ("b", "1")]);
    // Enough that reading the index pays.
    world.ok("truncate -s 9M large; touch -d '1 hour ago' *");
    let world = world.git();
    world.ok("sleep 0.05; git update-index --force-write-index; printf 2 >b");
    assert_eq!(runs_after(&world, "touch large; git stash -q; git stash pop -q"), 0);
    world.ok("rm $W/state/projects/*/hashes/*; printf 4 >b; git commit -qam four; printf 3 >b");
    assert_eq!(runs_after(&world, "printf 4 >b"), 1);
}

#[test]
fn a_file_that_comes_and_goes_during_a_run_makes_no_green() {
    for (come, go) in
        [("touch d/guest", "rm d/guest"), ("mkdir d/guest", "rmdir d/guest"), ("echo 2 >d/b", "echo 1 >d/b")]
    {
        let world = World::new(&[("a", "old"), ("d/b", "1\n")]);
        let wait = "for i in \\$(seq 3000); do [ -e $SHARED/gone ] && break; sleep 0.01; done";
        let check = format!("$PAUSE; test -e d/guest || grep 2 d/b || exit 1; touch $SHARED/seen; {wait}");
        let line =
            format!("sandbox apply --commit --write $SHARED --check \"{check}\" {}", writes(&[("a", "new")]));
        let ran = world.during(&line, |_| {
            world.ok(&format!("{come}; touch $SHARED/resume"));
            until("the check to see it", || world.has("../shared/seen"));
            world.ok(&format!("{go}; touch $SHARED/gone"));
        });
        ran.exits(1).says("ran again");
        assert_eq!(world.read("a"), "old");
    }
}

/// An `apply --commit` with no retry to spare, which does `meanwhile` on the host during each of its runs.
fn beside(world: &World, flags: &str, meanwhile: impl Fn(usize) -> String) -> Ran {
    let check = "echo >>$SHARED/runs; for i in \\$(seq 3000); do cmp -s $SHARED/runs $SHARED/done && break; sleep 0.01; done";
    world.ok(": >$SHARED/runs; : >$SHARED/done");
    let line =
        format!("exec sandbox apply --write $SHARED --check \"{check}\" {} {flags}", writes(&[("a", "new")]));
    let (mut child, mut served) = (world.spawn(&line), 0);
    until("the command to end", || {
        if runs(world) > served {
            served += 1;
            world.ok(&format!("{}; echo >>$SHARED/done", meanwhile(served)));
        }
        child.try_wait().unwrap().is_some()
    });
    Ran::of(child, &line)
}

#[test]
fn a_busy_build_and_our_own_output_use_up_no_retry() {
    let world = World::new(&[("a", "old"), (".gitignore", "*.o")]);
    let build = |n| format!("touch {n}.o .a.swp; echo progress | tee -a out.log >>err.log; rm .a.swp");
    beside(&world, "--commit --drift-retries 0 >>out.log 2>>err.log", build).exits(0);
    assert_eq!((runs(&world), &*world.read("a")), (3, "new"));
}

#[test]
fn output_that_reaches_the_project_through_a_pipe_is_no_drift() {
    let world = World::new(&[("a", "old")]).git();
    let check = "echo $RANDOM | tee $SHARED/said; for i in \\$(seq 3000); do [ -e $SHARED/logged ] && break; sleep 0.01; done";
    for flags in ["--branch topic", ""] {
        world.ok("rm -f $SHARED/* out.log; touch out.log");
        let line = format!(
            "sandbox --verbose apply --commit --drift-retries 0 {flags} --write $SHARED --check \"{check}\" {} 2>&1 | cat | tee -a out.log",
            writes(&[("a", "new")])
        );
        let child = world.spawn(&line);
        until("the log to grow", || world.has("../shared/said") && !world.read("out.log").is_empty());
        world.write("../shared/logged", "");
        Ran::of(child, &line).exits(0).never_says("ran again");
    }
    assert_eq!(world.ok("cat a; git show topic:a; git ls-tree --name-only topic"), "newnewa\n");
}

#[test]
fn on_a_pinned_base_only_other_bytes_are_drift() {
    let world = World::new(&[("a", "old"), ("b", "")]);
    let edit = |n| format!("echo {n} >>b");
    beside(&world, "--commit", edit).exits(7).says("kept changing").says("sandbox rebase");
    assert_eq!((runs(&world), &*world.read("a")), (3, "old"));
    // A verdict that is not to land stands for the base that it was reached on.
    beside(&world, "", edit).exits(0);
    assert_eq!(runs(&world), 2);
    beside(&world, "--commit", |_| "touch a b".into()).exits(0);
    assert_eq!((runs(&world), &*world.read("a")), (2, "new"));
}

#[test]
fn a_build_that_keeps_writing_the_same_bytes_costs_one_run() {
    let world = World::new(&[("a", "old"), ("made", "same")]);
    let mut build = world.spawn(
        "mkfifo $W/quiet; for i in $(seq 20000); do printf same 1<>made; read -t 0.003 <>$W/quiet; done",
    );
    let ran = beside(&world, "--commit --drift-retries 1", |_| "touch made".into());
    build.kill().and_then(|()| build.wait()).unwrap();
    ran.exits(0);
    assert_eq!((runs(&world), &*world.read("a")), (2, "new"));
}

#[test]
fn a_conflict_names_the_ways_out() {
    let world = World::new(&[("a", "old")]);
    world.ok(&format!("sandbox apply --scratch s --check true {}; echo mine >a", writes(&[("a", "new")])));
    world.sh("sandbox commit s").exits(7).says("`sandbox rebase --markers s`");
}
