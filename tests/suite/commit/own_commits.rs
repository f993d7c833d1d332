//! The git commits that were made in a scratch, as `-m` and `--branch` land them.

use crate::support::*;

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n";
const TWO: &str = "sed -i s/3/one/ a; git commit -qam one; echo two >c; git add c; git commit -qm two";

fn project() -> World {
    World::new(&[("a", LINES), ("b", "old\n")]).git()
}

fn inside(world: &World, script: &str) -> String {
    world.ok(&format!("sandbox run --scratch s -- sh -ec {}", quote(script)))
}

/// Each commit's subject and files, newest first.
fn history(world: &World, tip: &str) -> String {
    world.ok(&format!("git fsck --no-dangling; echo $(git log --format=%s: --name-only {tip})"))
}

#[test]
fn they_keep_their_ids_and_what_is_left_gets_the_message() {
    for backend in BACKENDS {
        let world = project();
        let tip = world.ok(&format!(
            "sandbox run --scratch s --backend {backend} -- sh -ec '{TWO}; echo rest >b; git rev-parse HEAD'"
        ));
        world.ok("sandbox commit s --check true -m rest");
        assert_eq!(history(&world, "main"), "rest: b two: c one: a base: a b\n");
        assert_eq!(world.ok("git rev-parse HEAD~; git status -s; sandbox list"), tip);
        world.sh("sandbox undo").exits(0).says("off the branch");
        assert_eq!(history(&world, "main") + &world.ok("git status -s; ls"), "base: a b\na\nb\n");
    }
}

#[test]
fn they_are_laid_on_what_the_user_has_committed_or_amended_since() {
    for verb in ["rebase s --commit -m unused", "commit s -m unused"] {
        let world = project();
        inside(&world, &format!("export GIT_AUTHOR_NAME=other; {TWO}"));
        world.ok(
            "echo amended >b; git commit -qa --amend -m amended; sed -i s/7/later/ a; git commit -qam later",
        );
        world.ok(&format!("sandbox {verb} --check 'grep one a && grep later a && grep amended b'"));
        let tip = "main";
        assert_eq!(history(&world, tip), "two: c one: a later: a amended: a b\n");
        let seen =
            world.ok(&format!("git log -1 --format=%an/%cn {tip}; echo $(git show {tip}~:a); git status -s"));
        assert_eq!(seen, "other/tests\n1 2 one 4 5 6 later\n");
    }
}

#[test]
fn the_users_work_that_they_swept_in_is_taken_out_again() {
    for (flags, tip) in [("-m unused", "main"), ("--branch topic", "topic")] {
        let world = project();
        world.ok("sed -i s/7/mine/ a; echo mine | tee b gone >kept; git add b");
        inside(
            &world,
            "sed -i s/3/one/ a; touch passing; git add -A; git commit -qm one; git rm -q passing; git commit -qm two",
        );
        world.ok(&format!("rm gone; sandbox commit s --check true {flags}"));
        assert_eq!(history(&world, tip), "two: passing one: a passing base: a b\n");
        world.sh(&format!("git log -p {tip}")).says("+one").never_says("mine");
        assert_eq!(world.ok("git status -s"), " M a\nM  b\n?? kept\n");
    }
}

#[test]
fn a_secret_that_only_their_history_holds_never_reaches_the_repository() {
    let world = project();
    let leak = "echo $MADE_UP_TOKEN >c; git add c; git commit -qm leak; git rm -q c; echo new >b; git commit -qam tidy";
    world.ok(&format!("sandbox run --scratch s --env MADE_UP_TOKEN -- sh -ec '{leak}'"));
    world.sh("sandbox commit s --reset-policy --check true --branch topic").exits(2).says("granted secret");
    let sealed = "sandbox apply --commit --check true --env MADE_UP_TOKEN";
    for flags in ["-m leak", "--branch topic"] {
        world.sh(&format!("{sealed} {flags} -- sh -c 'echo $MADE_UP_TOKEN >c'")).exits(1);
    }
    world.sh("git cat-file --batch --batch-all-objects").exits(0).never_says(TOKEN);
    inside(&world, "git reset -q --soft HEAD~2; git commit -qm whole");
    world.ok("sandbox commit s --check true --branch topic");
    assert_eq!(history(&world, "topic"), "whole: b base: a b\n");
}

#[test]
fn they_are_signed_on_the_host_where_nothing_of_the_scratchs_git_runs() {
    let world = project();
    world.ok("ssh-keygen -q -t ed25519 -N '' -f ../key; echo \"tests@example.invalid $(cat ../key.pub)\" >../signers");
    let trap = format!(
        "printf '#!/bin/sh\\ntouch {}\\n' >.git/trap; chmod +x .git/trap",
        world.path("ran").display()
    );
    let settings = "for key in core.fsmonitor gpg.ssh.program core.alternateRefsCommand; do git config $key $PWD/.git/trap; done";
    inside(&world, &format!("{TWO}; {trap}; cp .git/trap .git/hooks/reference-transaction; {settings}"));
    world.ok("git config commit.gpgSign true; git config gpg.format ssh; git config user.signingKey $W/key");
    world.ok("sandbox commit s --check true --branch topic");
    let signed = world.ok("git -c gpg.ssh.allowedSignersFile=$W/signers log --format=%s:%G? topic");
    assert_eq!(signed, "two:G\none:G\nbase:N\n");
    assert!(!world.has("../ran"));
}

#[test]
fn a_broken_repository_in_the_scratch_is_refused_and_costs_no_work() {
    let world = project();
    inside(
        &world,
        &format!(
            "{TWO}; rm -r .git/objects/[0-9a-f][0-9a-f]; git hash-object -w a c; echo broken >.git/HEAD"
        ),
    );
    world.untouched(|| world.sh("sandbox commit s --check true -m New").exits(2).says("without -m"));
    world.ok("sandbox commit s --check true; test -e c");
}

#[test]
fn they_land_on_an_unborn_branch_a_detached_head_and_in_a_linked_worktree() {
    for (layout, base) in [
        ("git init -q; rm a", ""),
        ("git init -q; git add a; git commit -qm base; git checkout -q --detach", " base: a"),
        (
            "git init -q; git add a; git commit -qm base; git worktree add -q ../linked; cd ../linked",
            " base: a",
        ),
    ] {
        let script = "sandbox run --scratch s -- sh -ec 'touch c; git add c; git commit -qm one; touch d'";
        let seen = World::new(&[("a", "")]).ok(&format!(
            "{layout}; {script} && sandbox commit s --check true -m rest >&2 && echo $(git log --format=%s: --name-only; git status -s)"
        ));
        assert_eq!(seen, format!("rest: d one: c{base}\n"), "{layout}");
    }
}

#[test]
fn those_of_several_scratches_follow_each_other() {
    let world = project();
    for (name, line) in [("x", 1), ("y", 7)] {
        world.ok(&format!(
            "sandbox run --scratch {name} -- sh -ec 'sed -i s/{line}/{name}/ a; git commit -qam {name}'"
        ));
    }
    world.ok("sandbox commit x y --check true -m unused");
    assert_eq!(history(&world, "main"), "y: a x: a base: a b\n");
    assert_eq!(world.ok("echo $(git show HEAD:a); git status -s"), "x 2 3 4 5 6 y\n");
}

#[test]
fn a_scratch_that_stays_lands_each_commit_once() {
    let world = project();
    let commits = |words| format!("for word in {words}; do echo $word >b; git commit -qam $word; done");
    inside(&world, &format!("echo aside >a; git stash -q; {}", commits("one two")));
    world.ok("git commit -qm later --allow-empty; sandbox commit s --check true -m unused");
    inside(&world, &commits("three"));
    world.ok("sandbox commit s -m unused");
    assert_eq!(history(&world, "main"), "three: b two: b one: b later: base: a b\n");
}

#[test]
fn a_landing_of_the_files_alone_says_how_to_keep_them() {
    let world = project();
    inside(&world, TWO);
    let report = world.sh("sandbox commit s --check true --json").exits(0).json();
    world.ok(&report["warnings"][0].as_str().unwrap().split('`').nth(1).unwrap().replace("NAME", "kept"));
    assert_eq!(history(&world, "kept") + &history(&world, "main"), "two: c one: a base: a b\nbase: a b\n");
}
