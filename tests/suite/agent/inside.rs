//! What an agent can ask for from inside its fence, and what it cannot.

use super::{SHARING, agent, broken, counting};
use crate::support::*;

#[test]
fn a_verdict_from_inside_shows_the_gap_and_its_log_and_lands_nothing_in_either_tier() {
    let script = "sandbox verify; echo first=$?; cat $(sandbox verify --json | jq -r '.checks[0].full_log') | tr a-z A-Z; \
                  echo right >value; cd tests; bash -lc 'sandbox verify'; echo second=$?";
    for (wrapper, flags, tier) in
        [("", "", "VERIFY"), ("", "--backend copy", "VERIFY"), ("deny", "", "tier landlock")]
    {
        let world = broken().denying(&[libc::SYS_unshare, libc::SYS_mount]);
        let ran = world.untouched(|| world.sh(&format!("{wrapper} {}", agent(flags, script)))).exits(0);
        ran.says("the value is off").says("first=1").says("THE VALUE IS OFF").says("second=0").says(tier);
    }
}

#[test]
fn no_flag_and_no_other_verb_is_taken_inside() {
    let lines = [
        "verify --check true",
        "verify --guard off",
        "verify --allow-test-edits",
        "verify --from HEAD",
        "verify --network host",
        "-C / verify",
        "commit s",
        "run -- true",
        "agent -- true",
        "trust",
    ];
    let script = lines
        .map(|line| format!("sandbox {line}; test $? = 2 && "))
        .map(|line| line.replace("; test", " || test"));
    let world = broken();
    let script = format!("{} sandbox --help && sandbox --json list", script.concat());
    let ran = world.untouched(|| world.sh(&agent("--scratch s", &script))).exits(1);
    assert_eq!(ran.err.matches("error: inside an agent's scratch").count(), lines.len(), "{}", ran.err);
    ran.says("You are in an agent's scratch").says(r#""code":"inside_agent""#);
}

#[test]
fn the_checks_come_from_the_config_of_the_scratchs_base_whatever_either_side_edits() {
    let world = broken();
    let script = "printf \"[[check]]\\nrun = 'true'\" >sandbox.toml; sandbox verify; echo own=$?; git checkout -q sandbox.toml";
    world.sh(&agent("", script)).exits(1).says("own=1");
    let line = format!("sandbox agent {SHARING} -- sh -c \"$PAUSE; sandbox verify\"");
    let mend = |_: &_| world.write("sandbox.toml", "[[check]]\nname = 'mended'\nrun = 'true'\n");
    world.during(&line, mend).exits(1).says("VERIFY-test: fail").never_says("mended");
}

#[test]
fn nothing_of_a_holdout_shows_inside_and_it_still_decides_the_landing() {
    let world = broken();
    world.write("tests/holdout.sh", "echo hidden-words; grep -q exactly value\n");
    world.ok("sandbox run --scratch s -- touch begun");
    let holdout = "--holdout 'sh tests/holdout.sh' --fix-hook 'echo nearly >value'";
    world
        .sh(&format!(
            "echo Mend it >../prompt; sandbox loop --journal ../j --prompt-file ../prompt --check 'sh tests/test.sh' --scratch s {holdout}"
        ))
        .exits(3);
    let script = "echo right >value; { ls tests; sandbox verify; sandbox verify --json; } >$SHARED/seen 2>&1";
    let flags = format!("--scratch s --commit {SHARING}");
    world.untouched(|| world.sh(&agent(&flags, script)).exits(1).says("VERIFY-holdout: fail"));
    let seen = world.read("../shared/seen");
    assert!(
        seen.contains("green: ") && !seen.contains("holdout") && !seen.contains("hidden-words"),
        "{seen}"
    );
    world.ok(&agent(&flags, "echo exactly right >value"));
}

#[test]
fn a_green_from_inside_spares_the_last_run_only_while_it_holds() {
    let (world, flags) = (counting(), format!("--commit {SHARING}"));
    let runs = || world.ok("wc -l <$SHARED/runs; rm $SHARED/runs; git checkout -q value");
    let asked = "echo right >value; sandbox verify; sandbox hook codex";
    world.sh(&agent(&flags, asked)).exits(0).says("landed 1 file");
    assert_eq!(runs(), "1\n");
    world.untouched(|| world.sh(&agent(&flags, &format!("{asked}; echo spoilt >value"))).exits(1));
}

#[test]
fn an_asker_that_gives_up_does_not_hold_up_the_next_or_the_end() {
    let (world, sleep) = (broken(), sleeper());
    let slow =
        format!("if [ -e slow ]; then touch $SHARED/slow; exec {sleep}; fi; seq 30000; grep right value");
    let give_up = "touch slow; rm -f $SHARED/slow; sandbox verify & until [ -e $SHARED/slow ]; do sleep 0.01; done; \
                   kill $!; rm slow";
    let script = format!("{give_up}; sandbox verify >/dev/null; echo next=$?; {give_up}; echo right >value");
    let checks = format!("--check {} ", quote(&slow)) + &"--check 'seq 30000; grep right value' ".repeat(4);
    world
        .sh(&format!("timeout 90 {}", agent(&format!("{SHARING} {checks}"), &script)))
        .exits(0)
        .says("next=1");
    assert!(!is_running(&sleep));
}

#[test]
fn the_agent_is_judged_on_its_own_base_and_only_the_landing_merges() {
    let own = "--check 'grep first list'";
    for (flags, edit, code, inside, list) in [
        (own, "echo last >>list", 0, "green", "first 1 2 3 4 5 last"),
        (own, "sed -i 1ilast list", 7, "green", "last 1 2 3 4 5"),
        ("--check '! grep last list'", "echo last >>list", 1, "green", "1 2 3 4 5 last"),
        ("--check true --branch apart", "echo last >>list", 0, "green", "1 2 3 4 5 last"),
    ] {
        let world = World::new(&[("list", "1\n2\n3\n4\n5\n")]).git();
        let script = "sed -i 1ifirst list; $PAUSE; sandbox verify | tail -n 1 >$SHARED/inside";
        let line = format!("sandbox agent --commit {SHARING} {flags} -- sh -c \"{script}\"");
        world.during(&line, |_| drop(world.ok(edit))).exits(code);
        assert!(world.read("../shared/inside").starts_with(inside), "{flags}");
        assert_eq!(world.ok("xargs <list").trim(), list);
    }
}
