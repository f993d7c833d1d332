//! A named scratch is a place to work for hours, and nothing that is done in it is lost.

mod conflicts;
mod faults;
mod git;
mod history;
mod model;
mod sharing;

use rustix::process::Signal;

use crate::support::*;

/// Each back end, and the `landlock` tier, as what stands before `sandbox` and as its flags.
const WAYS: [(&str, &str); 3] = [("", ""), ("", "--backend copy"), ("deny", "")];

fn lines() -> String {
    (1..=20).map(|number| format!("line {number}\n")).collect()
}

/// A git project. In it, `inside SCRIPT [FLAGS]` runs a script in the scratch `s`.
fn project((wrapper, flags): (&str, &str)) -> World {
    let files = [("a", &*lines()), ("b", "b\n"), ("d/e", "e\n"), (".gitignore", "build/\n*.o\n")];
    let world = World::new(&files).git().denying(&[libc::SYS_unshare]);
    let run = format!(
        "exec {wrapper} sandbox run --scratch s --write $SHARED {flags} \"${{@:2}}\" -- sh -ec \"$1\""
    );
    world.write("../bin/inside", format!("#!/bin/bash\n{run}"));
    world
}

fn each_way(test: impl Fn(World) + Sync) {
    std::thread::scope(|scope| {
        WAYS.map(|way| {
            scope.spawn({
                let test = &test;
                move || test(project(way))
            })
        })
        .map(|thread| thread.join().unwrap())
    });
}

fn inside(world: &World, script: &str) -> String {
    world.ok(&format!("inside {}", quote(script)))
}

#[test]
fn the_source_holds_still_under_a_command_and_an_edit_of_the_same_file_merges() {
    each_way(|world| {
        let script = "exec inside \"sed -i 1s/.*/ours/ a; $PAUSE; cat b; ls -A | xargs; tail -1 a\"";
        let ran = world
            .during(script, |_| _ = world.ok("sed -i '20s/.*/theirs/' a; echo new >b; touch added; rm -r d"));
        assert_eq!(ran.exits(0).out, "b\n.git .gitignore a b d\nline 20\n");
        assert_eq!(inside(&world, "cat b"), "b\n", "it stays on its base while both have changed a file");
        world.sh("sandbox list").says("pinned: the project has changed its files too");
        world.ok("sandbox rebase s --check true");
        assert_eq!(inside(&world, "cat b; ls | xargs; sed -n '1p;$p' a"), "new\na added b\nours\ntheirs\n");
        world.ok("sandbox commit s");
        assert_eq!(world.read("a"), lines().replace("line 1\n", "ours\n").replace("line 20", "theirs"));
    });
}

#[test]
fn it_follows_the_project_between_commands_unless_it_is_pinned() {
    each_way(|world| {
        inside(&world, "echo work >c; touch b; rm -r d; mkdir d; echo e >d/e");
        world.ok("echo new >b; echo f >d/f; rm a; mkdir -p a/a empty; touch a/a/a");
        assert_eq!(inside(&world, "cat b c d/f; ls -d a/a/* empty"), "new\nwork\nf\na/a/a\nempty\n");
        world.ok("git checkout -q . && git clean -fdq");
        assert_eq!(inside(&world, "cat b; wc -l <a; ls d"), "b\n20\ne\n");
        world.sh("sandbox diff s --stat").says(" c |").says("1 file changed, 1 insertion(+), 0 deletions(-)");
        world.ok("inside true --pin; echo later >b");
        assert_eq!(inside(&world, "cat b"), "b\n");
        world.sh("sandbox list --json").has("/scratches/0/state", "pinned");
        assert_eq!(world.ok("sandbox rebase s >&2; echo latest >b; inside 'cat b'"), "later\n");
    });
}

#[test]
fn it_follows_onto_a_new_snapshot_and_the_old_one_goes() {
    each_way(|world| {
        inside(&world, "echo work >c; touch d/e; mkdir build; touch build/out");
        world.ok("mkdir many; (cd many; seq 300 | xargs touch); rm -r d; echo new >b; touch -d 2001-01-01 b");
        assert_eq!(
            inside(&world, "cat b c; ls | xargs; ls many | wc -l; test b -nt build/out"),
            "new\nwork\na b build c many\n300\n"
        );
        assert_eq!(world.ok("ls $W/state/projects/*/bases | grep -c snapshot"), "1\n");
        world.sh("sandbox diff s --json").has("/change/files/0/path", "c").never_says("many");
    });
}

#[test]
fn work_survives_a_signal_a_kill_and_a_limit() {
    each_way(|world| {
        for (name, how) in [("term", Signal::TERM), ("kill", Signal::KILL)] {
            let script = format!("exec inside \"echo {name} >{name}; $PAUSE; sleep 60\"");
            world.during(&script, |child| signal(child, how)).fails();
            world.sh("sandbox diff s").says(&format!("+{name}"));
        }
        world.sh("inside 'echo time >time; sleep 60' --timeout 2").exits(124);
        assert_eq!(inside(&world, "cat term kill time"), "term\nkill\ntime\n");
        world.sh("sandbox log s").says("a command that was cut short");
    });
}

#[test]
fn an_interrupted_proposal_keeps_its_writes() {
    for scratch in ["", "--scratch s"] {
        let world = project(WAYS[0]);
        let script = format!(
            "exec sandbox apply {scratch} --check true --write $SHARED -- sh -c \"echo hours >d/c; $PAUSE; sleep 60\""
        );
        world.during(&script, |child| signal(child, Signal::TERM)).exits(5).says("kept as s");
        world.sh("sandbox diff").says("+hours");
    }
}

#[test]
fn a_secret_costs_no_work_and_keeps_the_verdict_red_until_it_is_gone() {
    let world = project(WAYS[0]);
    world.ok("inside 'echo a $API_TOKEN >leak; echo work >c' --env API_TOKEN=made-up-value-1234");
    world
        .untouched(|| world.sh("sandbox commit s --check true --reset-policy"))
        .exits(1)
        .says("granted secret in leak");
    inside(&world, "mv leak moved");
    world.untouched(|| world.sh("sandbox commit s")).exits(1).says("granted secret in moved");
    world.ok("inside 'rm moved' && sandbox commit s && grep work c");
}

#[test]
fn outputs_last_and_reach_neither_the_project_nor_a_verdict() {
    each_way(|world| {
        world.ok("mkdir build; echo hosts >build/warm; echo hosts >x.o; touch -d 2001-01-01 x.o");
        assert_eq!(inside(&world, "cat build/warm x.o; date -r x.o +%Y"), "hosts\nhosts\n2001\n");
        world.untouched(|| {
            inside(&world, "echo own | tee build/out build/warm y.o; echo work >c; mv d renamed")
        });
        assert_eq!(inside(&world, "cat build/out build/warm y.o renamed/e"), "own\nown\nown\ne\n");
        world.ok(
            "sandbox commit s --check 'test ! -e build/out -a ! -e y.o -a ! -e d && grep hosts build/warm'",
        );
    });
}

#[test]
fn what_a_profile_hides_is_out_of_the_view_and_no_part_of_the_change() {
    each_way(|world| {
        world.ok(
            "mkdir build; touch build/key build/other; echo 'hide = [\"b\", \"build/key\"]' >../hiding.toml",
        );
        inside(&world, "echo own >b; test -e build/key");
        world
            .ok("inside 'test ! -e b -a ! -e build/key -a -e build/other; touch c' --profile ../hiding.toml");
        assert_eq!(inside(&world, "cat b; ls build | xargs"), "own\nkey other\n");
        world.sh("sandbox diff s --stat").says("2 files changed");
    });
}

#[test]
fn a_scratch_on_an_overlay_becomes_a_copy_with_all_that_it_holds() {
    let world = project(WAYS[0]);
    world.ok("mkdir build; touch build/old build/warm");
    inside(&world, "rm -r d build/old; echo work >b; git commit -qam own; echo more >>b; touch build/new");
    let seen =
        world.ok("deny sandbox run --scratch s -- sh -c 'ls . build | xargs; git log -1 --format=%s; cat b'");
    assert_eq!(seen, ".: a b build build: new warm\nown\nwork\nmore\n");
}

#[test]
fn scratches_and_landings_follow_a_moved_project_and_not_a_copied_one() {
    let world = project(WAYS[0]);
    world.ok("sandbox apply --check true --commit -- touch landed");
    inside(&world, "echo work >c; git add c; git commit -qm own");
    assert_eq!(world.ok("cp -a . ../copied; sandbox -C ../copied list"), "");
    for how in ["mv project moved", "cp -a moved again; rm -r moved; mv again moved2"] {
        let script =
            format!("cd ..; {how}; cd moved*; sandbox run --scratch s -- sh -c 'cat c; git log --format=%s'");
        assert_eq!(world.ok(&script), "work\nown\nbase\n");
        std::fs::create_dir_all(&world.project).unwrap();
    }
    world.ok("cd ../moved2; sandbox undo && test ! -e landed");
}

#[test]
fn a_further_scratch_shares_the_copy_of_the_source() {
    let world = World::new(&[]);
    world.ok("head -c 3M /dev/urandom >large; echo 1 >a; sleep 0.1");
    let world = world.git();
    let used = |name: &str| {
        let script = format!(
            "sandbox run --scratch {name} -- sh -c 'echo 2 >a; git status -s' >&2; du -sk $W/state | cut -f1"
        );
        world.ok(&script).trim().parse::<u64>().unwrap()
    };
    let (first, second) = (used("one"), used("two"));
    assert!(first > 3000 && second - first < 500, "{first} {second}");
    assert!(
        world.sh("sandbox list --json").json()["scratches"][0]["disk_bytes"]
            .as_u64()
            .is_some_and(|bytes| (1..500_000).contains(&bytes))
    );
}

#[test]
fn the_projects_new_ignore_rules_neither_hide_work_nor_turn_outputs_into_work() {
    each_way(|world| {
        world.ok("echo one >kept.o; git add -f kept.o; git commit -qm kept");
        let script = "exec inside \"echo work >new.c; echo two >kept.o; touch out.o; $PAUSE\"";
        let rules = "echo '*.c' >.gitignore; git rm -q --cached kept.o; echo kept.o >.git/info/exclude";
        world.during(script, |_| _ = world.ok(rules)).exits(0);
        world.sh("sandbox diff s").says("+work").says("+two").never_says("out.o");
    });
}

#[test]
fn a_file_that_the_host_has_put_back_looks_newer_than_what_was_built_in_between() {
    each_way(|world| {
        world.ok("touch -d '3 hours ago' d/e; inside true; sandbox discard s");
        world.ok("echo other >d/e; cp d/e e.o; touch -d '1 hour ago' e.o; git checkout -q d/e");
        assert_eq!(inside(&world, "test d/e -nt e.o; git status -s; cat d/e"), "e\n");
    });
}
