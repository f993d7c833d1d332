//! What users stored with each released format still opens. `tests/stored` is never made again: a new format gets a
//! folder of its own.

use crate::support::*;

/// `files` lay in /tmp/v1, and `state` in the project's part of the state folder.
fn version_1() -> World {
    let world = World::new(&[("a", "1\n"), ("b", "landed\n")]);
    world.ok(
        "sandbox trust && cp -r $SOURCE/tests/stored/v1/files/* $W && cp -r $SOURCE/tests/stored/v1/state/* $W/state/projects/*/ \
         && chmod -R u+w $W && chmod 644 * && sed -i \"s#/tmp/v1/#$W#g\" $W/state/projects/*/loops/*/flags.json",
    );
    world
}

#[test]
fn a_scratch_and_an_undo_record_of_version_1_open() {
    let world = version_1();
    world.ok("rm sandbox.toml");
    world.sh("sandbox diff kept").exits(0).says("-1\n+2\n");
    world.sh("sandbox commit kept").exits(0).says("VERIFY-check: pass");
    assert_eq!(world.ok("sandbox undo >&2; sandbox undo >&2; test ! -e b && cat a"), "1\n");
}

#[test]
fn a_config_a_profile_a_task_and_the_trust_of_version_1_hold() {
    let world = version_1();
    world.sh("sandbox apply -- sed -i s/0/1/ n").exits(0).says("modified made").never_says("sandbox trust");
    world.ok("sandbox loop --task ../task.toml --fix-hook 'echo 1 >n' --commit");
    assert_eq!(world.read("made"), "1\n");
}

#[test]
fn a_repair_of_version_1_replays_and_resumes() {
    let world = version_1();
    world.sh("sandbox replay --json ../ledger").has("/final", "capped").has("/integrity", "VERIFIED");
    world
        .sh("sandbox loop --json --resume --out ../ledger --max-attempts 4 --commit")
        .exits(0)
        .has("/attempts_run", 4);
    assert_eq!(world.read("n"), "3\n");
}

#[test]
fn a_campaign_of_version_1_resumes_with_its_work_and_its_memory() {
    let world = version_1();
    world.ok(
        "sandbox loop --journal ../campaign.jsonl --prompt-file ../prompt --keep true --check 'sed -n 3p lines | grep .' \
         --commit --fix-hook 'grep -q guessing && echo $GRIND_ITERATION >>lines'",
    );
    assert_eq!(world.read("lines"), "1\n2\n3\n");
}

/// The archive holds what lay in /tmp/v2, with the project's part of the state folder as `state`. A view needs its marks and
/// its special files.
fn version_2() -> World {
    let world = World::new(&[]);
    world.ok(
        "sandbox trust && mkdir ../old && tar --xattrs --xattrs-include='user.*' --no-same-owner -C ../old -xpzf $SOURCE/tests/stored/v2/all.tar.gz \
         && own=$(echo $W/state/projects/*) && rm -r $own/*/ && mv ../old/state/*/ $own && cp -a ../old/project/. . && mv ../old/{campaign.jsonl,ledger,prompt} .. \
         && sed -i \"s#/tmp/v2/state/projects/[0-9a-f]*#$own#; s#/tmp/v2/#$W/#g\" $own/loops/*/flags.json $own/named/*/view/mask/.git/objects/info/alternates",
    );
    world
}

#[test]
fn a_scratch_of_version_2_keeps_its_work_its_commits_its_ignored_files_and_its_checkpoints() {
    let world = version_2();
    let seen = world.ok(
        "sandbox run --scratch work -- sh -c 'cat x.o later d/*; test ! -e gone && git log -1 --format=%s'",
    );
    assert_eq!(seen, "built\nlater\nnew\nIn the scratch\n");
    world.sh("sandbox log work").says("echo later");
    world.ok("sandbox commit work -m Rest && git log --format=%s | grep 'In the scratch' && test ! -e d/e");
}

#[test]
fn the_trust_the_terms_and_the_undo_records_of_version_2_hold() {
    let world = version_2();
    world.sh("sandbox apply --scratch kept -- sh -c 'echo 9 >n'").exits(1).says("protected paths: n");
    world
        .sh("sandbox rewind kept && sandbox commit kept")
        .exits(0)
        .says("VERIFY-test: pass")
        .never_says("sandbox trust");
    world.ok(
        "sandbox undo && sandbox show && sandbox undo && sandbox undo && test ! -e landed -a ! -e committed",
    );
    assert_eq!(world.ok("git log --format=%s; git status -s"), "base\n");
    // What it remembered of runs is in no format that counts any more, and takes no room.
    assert_eq!(world.ok("sandbox gc >&2; find $W/state/projects/* -maxdepth 1 -name reds"), "");
}

#[test]
fn a_repair_and_a_campaign_of_version_2_resume() {
    let world = version_2();
    world.sh("sandbox replay --json ../ledger").has("/final", "capped").has("/integrity", "VERIFIED");
    world.ok("sandbox loop --resume --out ../ledger --max-attempts 4 --commit");
    world.ok(
        "sandbox loop --journal ../campaign.jsonl --prompt-file ../prompt --keep true --check 'sed -n 3p lines | grep .' \
         --commit --fix-hook 'echo $GRIND_ITERATION >>lines'",
    );
    assert_eq!(world.read("n") + &world.read("lines"), "3\n1\n2\n3\n");
}

#[test]
fn a_newer_format_is_refused() {
    let world = version_1();
    world.ok("sed -i 's/\"version\":1/\"version\":99/' $W/state/projects/*/named/kept/scratch.json");
    world.sh("sandbox diff kept").exits(2).says("upgrade");
}
