//! `sandbox agent`, with scripts in place of the agents.

mod hook;
mod inside;
mod presets;
mod question;
mod unattended;

use rustix::process::Signal;

use crate::support::*;

const CONFIG: &str = "[[check]]\nname = 'test'\nrun = 'sh tests/test.sh'\n";
const TEST: &str = "grep -q right value || { echo the value is off; exit 1; }\n";
/// Shows the folder in which a test and its commands meet.
const SHARING: &str = "--write $SHARED --check-env SHARED";

/// A project whose check wants `right` in the file `value`.
fn broken() -> World {
    World::new(&[("sandbox.toml", CONFIG), ("value", "wrong\n"), ("tests/test.sh", TEST)]).git()
}

/// The same, with a line in `../shared/runs` for each run of the check on the agent's work.
fn counting() -> World {
    let test = format!("grep -q wrong value || echo >>$SHARED/runs; {TEST}");
    World::new(&[("sandbox.toml", CONFIG), ("value", "wrong\n"), ("tests/test.sh", &test)]).git()
}

fn agent(flags: &str, script: &str) -> String {
    format!("sandbox agent {flags} -- sh -c {}", quote(script))
}

#[test]
fn red_work_stays_for_the_next_visit_and_a_green_lands_as_one_git_commit() {
    let world = broken();
    let red = world.untouched(|| world.sh(&agent("--scratch s --commit", "echo half >notes")));
    red.exits(1).says(" notes |    1 +").says("the value is off").says("kept as s");
    world
        .sh(&agent("--scratch s --commit -m 'Mend it'", "grep -q half notes && echo right >value"))
        .exits(0)
        .says("2 files changed")
        .says("landed 2 files, and committed as");
    assert_eq!(
        world.ok("git status -s; git show --format=%s --name-only; sandbox list"),
        "Mend it\n\nnotes\nvalue\n"
    );
}

#[test]
fn without_a_terminal_a_green_lands_only_with_commit() {
    let world = broken();
    world.untouched(|| {
        world.sh(&agent("", "echo right >value")).exits(0).says("kept as agent-1");
        world.sh(&agent("-m why", "true")).exits(2).says("add --commit");
        world.sh(&agent("--commit --branch mend", "echo right >value")).exits(0);
    });
    assert_eq!(world.ok("git show mend:value; sandbox commit agent-1 >&2; cat value"), "right\nright\n");
}

#[test]
fn the_exit_code_is_the_verdicts_and_json_is_the_only_output() {
    let world = broken();
    let ran = world.sh(&agent("--json --commit", "echo chatter; echo right >value; exit 9")).exits(0);
    ran.has("/committed", true).has("/checks/0/result", "green").has("/warnings/0", "sh exited with code 9");
    world.sh(&agent("--json --check no-such-program", "touch new")).exits(6).has("/scratch", "agent-1");
}

#[test]
fn the_guard_is_enforced_now_and_at_a_later_commit() {
    let world = broken();
    world.untouched(|| {
        world.sh(&agent("--scratch s --commit", "echo true >tests/test.sh")).exits(3).says("held: ");
        world.sh("sandbox commit s").exits(3);
    });
    world.ok(&agent("--scratch s --commit --allow-edit tests/test.sh", "true"));
}

#[test]
fn the_agents_keys_and_hosts_never_reach_the_checks_or_the_project() {
    let (world, address) = (broken(), format!("127.0.0.1:{}", serve("right")));
    let probe = format!("test -n \"$MADE_UP_TOKEN\" && curl -sf http://{address}/");
    let blind = quote(&format!("test -z \"$MADE_UP_TOKEN\" && ! curl -sf http://{address}/"));
    let own = format!("--env MADE_UP_TOKEN --allow-host {address}");
    world.ok(&agent(
        &format!("--scratch s {own} --check {blind}"),
        &format!("{probe} >value && sandbox verify"),
    ));
    world.ok("sandbox commit s --no-cache --drift-retries 1; grep right value");
    let shared = format!("--check-env MADE_UP_TOKEN --check-allow-host {address} --check {}", quote(&probe));
    world.ok(&agent(&shared, "true"));
    let leak = agent(&format!("--commit {own}"), "echo $MADE_UP_TOKEN >leak");
    world.untouched(|| world.sh(&leak).exits(1).says("granted secret").never_says(TOKEN));
}

#[test]
fn agents_work_side_by_side_on_one_file_and_each_lands() {
    let world =
        World::new(&[("sandbox.toml", "[[check]]\nrun = 'true'\n"), ("list", "a\n1\n2\nb\n3\n4\nc\n")]);
    let meet = "sed -i s/$0/new-$0/ list; touch $SHARED/$0; \
                until [ -e $SHARED/a -a -e $SHARED/b -a -e $SHARED/c ]; do sleep 0.02; done; \
                test $(grep -c new list) = 1";
    let start = |line| world.spawn(&format!("{} {line}", agent(&format!("--commit {SHARING}"), meet)));
    for child in ["a", "b", "c"].map(start) {
        Ran::of(child, meet).exits(0).says("landed 1 file").never_says("exited with");
    }
    assert_eq!(world.ok("xargs <list; sandbox list"), "new-a 1 2 new-b 3 4 new-c\n");
}

#[test]
fn work_is_merged_again_if_its_file_changes_while_the_merge_is_judged() {
    let check = "touch $SHARED/judging; until [ -e $SHARED/saved ]; do sleep 0.02; done";
    let world = World::new(&[("list", "a\n1\n2\nb\n3\n4\nc\n")]);
    let work = "sed -i s/a/A/ list; touch $SHARED/working; until [ -e $SHARED/edited ]; do sleep 0.02; done";
    let child = world.spawn(&agent(&format!("--commit {SHARING} --check {}", quote(check)), work));
    for (awaited, edit, done) in [("working", "s/b/B/", "edited"), ("judging", "s/c/C/", "saved")] {
        until(awaited, || world.has(&format!("../shared/{awaited}")));
        world.ok(&format!("sed -i {edit} list; touch $SHARED/{done}"));
    }
    Ran::of(child, work).exits(0);
    assert_eq!(world.ok("xargs <list"), "A 1 2 B 3 4 C\n");
}

#[test]
fn an_agent_that_is_told_to_stop_keeps_its_work_and_lands_nothing() {
    for (sent, code) in [(Signal::TERM, 5), (Signal::HUP, 5), (Signal::KILL, 137)] {
        let (world, sleep) = (broken(), sleeper());
        let script = format!("echo right >value; exec {sleep}");
        let child = world.spawn(&format!("exec {}", agent("--scratch s --commit", &script)));
        until("the agent", || is_running(&sleep));
        signal(&child, sent);
        Ran::of(child, &script).exits(code);
        assert_eq!(world.read("value"), "wrong\n");
        world.ok(&agent("--scratch s --commit", "grep right value"));
    }
}

#[test]
fn what_cannot_start_is_refused_and_leaves_no_scratch() {
    let world = broken();
    world.sh("sandbox agent").exits(2).says("claude-code");
    world.sh("sandbox agent bash").exits(2).says("any command after --");
    world.sh("PATH=$W/bin sandbox agent codex").exits(2).says("`codex`, which is not on PATH");
    world.sh("sandbox agent -- no-such-program").exits(2).says("could not start");
    world.sh("sandbox agent --scratch ../up -- true").exits(2).says("cannot name a scratch");
    world.sh("sandbox agent -- true").exits(1).says("unchanged").never_says("kept as");
    world.sh("rm sandbox.toml; sandbox agent --commit -- touch new").exits(2).says("sandbox init");
    assert_eq!(world.ok("sandbox list; ls $W/state/projects/*/named"), "");
    world.sh(&agent("", "touch new; sandbox verify; echo got $?")).exits(0).says("got 2").says("unverified");
}

#[test]
fn what_a_prepare_step_writes_is_judged_and_lands() {
    let world = broken();
    let prepare = "[[prepare]]\nrun = 'cp source value'\ninputs = ['source']\nwrites = ['value']\n";
    world.write("sandbox.toml", format!("{CONFIG}{prepare}"));
    let script = "echo right >source; sandbox verify && grep wrong value";
    world.sh(&agent("--commit", script)).exits(0).says("2 files changed").never_says("exited with");
    assert_eq!(world.read("value"), "right\n");
}
