//! A scratch remembers how it is judged, and only a flag of the user's loosens that.

mod guard;

use crate::support::*;

const TEST: &str = "sh tests/test.sh";
const BROKEN: [(&str, &str); 2] = [("value", "wrong\n"), ("tests/test.sh", "grep -q right value\n")];

/// No verb lands the scratch `s` as it is. Without what it remembers, it does land.
#[track_caller]
fn only_a_yes_lands(world: &World, code: i32, yes: &str) {
    world.untouched(|| {
        for verb in ["commit s", "rebase s --commit", "apply --scratch s --commit -- true"] {
            world.sh(&format!("sandbox {verb}")).exits(code);
        }
        world.sh("sandbox loop --scratch s --commit --max-attempts 2 --fix-hook true").fails();
        world.ok("sandbox run --scratch s -- true");
        world.sh("sandbox commit s").exits(code);
    });
    world.ok(&format!("sandbox commit s {yes}"));
}

fn only_a_reset_lands(world: &World, check: &str) {
    only_a_yes_lands(
        world,
        1,
        &format!("--reset-policy --allow-test-edits --check {} 2>&1 | grep 'is loosened'", quote(check)),
    );
}

#[test]
fn a_failed_holdout_holds_for_every_verb() {
    let world = World::new(&BROKEN);
    let flags = "--holdout 'grep -qx right value' --fix-hook 'echo not right >value'";
    world.ok("echo Mend it >../prompt");
    world.sh(&format!("sandbox loop --journal ../j --prompt-file ../prompt --check '{TEST}' --scratch s --commit {flags}")).exits(3);
    world
        .sh("sandbox commit s --replace-checks --check true")
        .exits(1)
        .says("VERIFY-holdout: fail")
        .says("is loosened");
    only_a_reset_lands(&world, TEST);
}

#[test]
fn a_dropped_test_count_holds_for_every_verb() {
    let script =
        ". ./lib.sh; echo 1..1; [ $value = right ] && echo ok 1 - value || { echo not ok 1 - value; false; }";
    let world = World::new(&[("lib.sh", "value=wrong\n"), ("tests/test.sh", script)]);
    world.ok(&format!("sandbox loop --tests '{TEST}' --scratch s --max-attempts 2 --fix-hook 'echo : >>lib.sh'; sandbox run --scratch s -- sh -c 'echo exit >>lib.sh'"));
    only_a_yes_lands(&world, 3, "--accept");
}

#[test]
fn a_flaky_result_is_not_outlasted_by_trying_again() {
    let world = World::new(&BROKEN);
    // It fails on the second run of the fix, and never again.
    let check =
        format!("{TEST} && echo >>{0} && [ $(wc -l <{0}) != 2 ]", world.path("shared/runs").display());
    let flags = "--write $SHARED --scratch s --k 2 --max-attempts 2 --fix-hook 'echo right >value'";
    world
        .sh(&format!("sandbox loop --json --tests {} {flags}", quote(&check)))
        .exits(3)
        .has("/final", "flaky");
    world.sh("sandbox commit s").exits(1).says("flaky");
    only_a_reset_lands(&world, TEST);
}

#[test]
fn a_loop_judges_what_its_scratch_held_before_it_began() {
    let world = World::new(&BROKEN);
    world.ok("sandbox run --scratch s -- sh -c 'echo true >tests/test.sh'");
    world
        .untouched(|| {
            world.sh(&format!("sandbox loop --tests '{TEST}' --fix-hook 'touch more' --scratch s --commit"))
        })
        .exits(3);
    only_a_yes_lands(&world, 3, "--accept");
}

#[test]
fn protection_adds_up_and_outlasts_other_verbs() {
    let world = World::new(&BROKEN);
    world.ok(&format!(
        "sandbox apply --scratch s --check '{TEST}' --protect tests {}",
        writes(&[("value", "right\n")])
    ));
    world.ok("sandbox run --scratch s -- sh -c 'echo true >tests/test.sh'");
    world.sh("sandbox commit s --protect elsewhere").exits(1).says("protected paths: tests/test.sh");
    only_a_reset_lands(&world, TEST);
}

#[test]
fn the_config_is_read_afresh_and_the_checks_grants_are_remembered() {
    let world = World::new(&[("sandbox.toml", "[[check]]\nrun = 'false'"), ("../answer", "42")]);
    world.sh("sandbox apply --scratch s --read ../answer -- touch a").exits(1);
    world.write("sandbox.toml", "[[check]]\nrun = 'cat ../answer'");
    world.sh("sandbox apply -- touch a").exits(1);
    world.ok("sandbox apply --scratch s -- touch b && sandbox commit s && test -e a -a -e b");
}

#[test]
fn a_protect_glob_that_matches_nothing_is_named_and_a_loop_protects_each_word() {
    let world = World::new(&BROKEN);
    let apply =
        |glob| world.sh(&format!("sandbox apply --check true --protect '{glob}' -- touch a")).exits(0);
    for idle in ["tests value", "test/**", "*.lock"] {
        apply(idle).says(&format!("--protect `{idle}` matches nothing"));
    }
    for matching in ["tests", "tests/**", "*.sh", "/value"] {
        apply(matching).never_says("matches nothing");
    }
    world
        .sh(&format!(
            "sandbox loop --json --tests '{TEST}' --protect 'tests value' --fix-hook 'echo right >value'"
        ))
        .has("/final", "protected-tests-mutated")
        .never_says("matches nothing");
}

#[test]
fn commit_and_rebase_prepare_where_it_is_due_and_a_digest_holds_them_to_it() {
    let config = "[[check]]\nrun = 'cmp manifest lock'\n\
                  [[prepare]]\nrun = 'cp manifest lock; date +%N >stamp'\ninputs = ['manifest']\nwrites = ['lock', 'stamp']";
    let world = World::new(&[("sandbox.toml", config), ("manifest", "0\n"), ("lock", "0\n")]);
    let edit = |value| world.ok(&format!("sandbox run --scratch s -- sh -c 'echo {value} >manifest'"));
    for (value, verb) in [(1, "commit s"), (2, "rebase s --commit")] {
        edit(value);
        assert_eq!(world.ok(&format!("sandbox {verb} >&2; cat lock")), format!("{value}\n"));
    }
    edit(3);
    let by_digest = "sandbox commit s --digest $(sandbox diff s --json | jq -r .change.digest)";
    world.untouched(|| world.sh(by_digest)).exits(2).says("[[prepare]] has made it");
    world.ok(by_digest);
}

#[test]
fn the_commands_own_grants_never_reach_the_checks() {
    let world = World::new(&[("../answer", "42")]);
    world.write("../own.toml", format!("read = [{:?}]", world.path("answer")));
    let port = serve("served");
    let fetch = format!("curl -fsm 20 http://127.0.0.1:{port}");
    for (flag, grant, use_it) in [
        ("env", "MADE_UP_TOKEN".into(), "test -n \"$MADE_UP_TOKEN\""),
        ("profile", "../own.toml".into(), "cat ../answer"),
        ("allow-host", format!("127.0.0.1:{port}"), &*fetch),
    ] {
        let apply = |flags: String| {
            world.sh(&format!("sandbox apply --json {flags} --check {0} -- sh -c {0}", quote(use_it)))
        };
        apply(format!("--command-{flag} {grant}"))
            .has("/steps", serde_json::json!([]))
            .has("/checks/0/result", "red");
        apply(format!("--{flag} {grant}")).exits(0);
    }
    world
        .sh("sandbox apply --check true --commit --command-env MADE_UP_TOKEN -- sh -c 'echo $MADE_UP_TOKEN >leak'")
        .exits(1)
        .says("granted secret");
}

#[test]
fn verify_alone_judges_the_tree_as_it_stands() {
    let world = World::new(&BROKEN);
    world.sh("sandbox verify").exits(2).says("no check");
    world.sh(&format!("sandbox verify --json --check '{TEST}'")).exits(1).has("/verdict", "red");
    world.write("value", "right\n");
    world.untouched(|| world.sh(&format!("sandbox verify --check '{TEST}'"))).exits(0).says("as it stands");
    assert_eq!(world.ok("sandbox list"), "");
}

#[test]
fn a_given_check_joins_the_configured_ones_in_every_verb_unless_it_is_told_to_replace_them() {
    let world = World::new(&[
        ("sandbox.toml", "[[check]]\nname = 'own'\nrun = 'grep right value'"),
        ("value", "right\n"),
    ]);
    let work = "echo wrong >value; touch other";
    for verb in [
        format!("apply --commit --check 'test -e other' -- sh -c '{work}'"),
        format!("agent --commit --check 'test -e other' -- sh -c '{work}'"),
        format!("loop --commit --check 'test -e other' --fix-hook '{work}'"),
        format!("loop --commit --regression 'test -e other' --fix-hook '{work}'"),
        format!("loop --commit --reproduction 'test -e other' --fix-hook '{work}'"),
    ] {
        world.untouched(|| world.sh(&format!("sandbox {verb}")).fails().says("VERIFY-own: fail"));
    }
    let said = "replace the configured ones, which do not run: own";
    world.sh(&format!("sandbox apply --replace-checks --check true -- sh -c '{work}'")).exits(0).says(said);
    world.sh(&format!("sandbox loop --tests 'test -e other' --fix-hook '{work}'")).exits(0).says(said);
}

#[test]
fn the_name_of_a_check_gives_it_no_role() {
    for name in ["holdout", "judge", "lint"] {
        let config = format!("[[check]]\nname = '{name}'\nrun = 'grep -q right value'");
        let world = World::new(&[("sandbox.toml", &config), ("value", "wrong\n")]);
        world.ok("sandbox loop --commit --fix-hook 'grep -q closer value && echo right >value || echo closer >value'");
        assert_eq!(world.read("value"), "right\n");
    }
}
