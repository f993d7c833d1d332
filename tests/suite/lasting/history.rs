//! Checkpoints, and what `list` and `diff` say.

use super::*;

#[test]
fn rewind_goes_back_and_forth_and_leaves_outputs_and_git_alone() {
    each_way(|world| {
        inside(&world, "echo good >c; mkdir build; touch build/out");
        inside(&world, "rm -r c a d; echo bad >b; touch d; mkdir -p n/n; touch n/n/n; git commit -qam bad");
        inside(&world, "true");
        let newest = world.sh("sandbox log s --json").has("/checkpoints/0/what", "$ sh -ec true").json()["checkpoints"][0]["id"].clone();
        let look = "ls | xargs; cat b; git log -1 --format=%s; ls -F build d | xargs";
        let (good, bad) =
            ("a b build c d\nb\nbad\nbuild: out d: e\n", "b build d n\nbad\nbad\nd build: out\n");
        for (flags, seen) in
            [("".into(), good), ("".into(), bad), ("--to 1".into(), good), (format!("--to {newest}"), bad)]
        {
            world.ok(&format!("sandbox rewind s {flags}"));
            assert_eq!(inside(&world, look), seen, "{flags}");
        }
        world.sh("sandbox rewind s --to 99").exits(2).says("sandbox log s");
    });
}

#[test]
fn each_verdict_is_a_checkpoint_and_equal_bytes_are_stored_once() {
    let world = project(WAYS[0]);
    inside(&world, "head -c 2M /dev/urandom >large");
    world.ok("for i in 1 2 3; do inside \"echo $i >c\"; done; sandbox rewind s --to 1");
    world.sh("sandbox commit s --check false").exits(1);
    world
        .sh("sandbox log s --json")
        .has("/checkpoints/0/verdict", "red")
        .has("/checkpoints/1/what", "rewind to 1");
    assert_eq!(world.ok("cat $W/state/projects/*/named/s/*.pack | wc -c"), format!("{}\n", (2 << 20) + 6));
}

#[test]
fn list_tells_how_each_scratch_stands_today() {
    let world = project(WAYS[0]);
    let state = |state: &str| _ = world.sh("sandbox list --json").has("/scratches/0/state", state);
    inside(&world, "echo ours >b");
    state("unverified");
    world.sh("sandbox rebase s --check false").exits(1);
    state("red");
    world.ok("sleep 0.05; sandbox rebase s --replace-checks --check true && inside 'cat b'");
    state("green");
    world.write("a", "other\n");
    state("stale");
    world.write("b", "theirs\n");
    state("conflict");
}

#[test]
fn diff_takes_paths_and_is_coloured_only_at_a_terminal() {
    let world = project(WAYS[0]);
    inside(&world, "echo new | tee b d/e; printf '\\0' >binary");
    for paths in ["s d", "-- d/", "s 'd/*'", "s $PWD/d"] {
        world.sh(&format!("sandbox diff {paths}")).says("d/e").never_says("a/b").never_says("\x1b");
    }
    world.sh("cd d; sandbox diff s ../b").says("a/b").never_says("d/e");
    world.sh("cd d; sandbox diff s .").says("d/e").never_says("a/b");
    world.sh("sandbox diff s --stat").says(" b      |    2 +-\n binary |  Bin\n");
    world.sh("TERM=xterm script -qec 'sandbox diff s b' /dev/null").says("\x1b[32m+new");
}

#[test]
fn work_that_is_taken_back_after_a_rewind_does_not_undo_the_projects_edit() {
    each_way(|world| {
        inside(&world, "echo mine >b");
        inside(&world, "echo b >b");
        world.ok("echo theirs >b");
        inside(&world, "grep theirs b");
        world.ok("sandbox rewind s");
        inside(&world, "grep mine b; echo b >b");
        assert_eq!(inside(&world, "cat b"), "theirs\n");
        assert_eq!(world.ok("sandbox diff s"), "");
    });
}
