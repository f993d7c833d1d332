//! A set-up result serves every change that it can honestly serve, and no other.

use super::{noted, on_both};
use crate::support::*;

const PROJECT: [(&str, &str); 5] = [
    (
        "sandbox.toml",
        "[[check]]\nrun = 'grep -q right deps/value'\n[[setup]]\nrun = 'sh install.sh'\ninputs = ['lock']",
    ),
    ("install.sh", "echo run >>../shared/runs; mkdir -p deps; cat mirror >deps/value"),
    (".gitignore", "deps/"),
    ("mirror", "right"),
    ("lock", "1"),
];

#[test]
fn it_runs_again_only_for_its_inputs_and_its_script() {
    on_both(&PROJECT, |world, apply| {
        let runs = |flags: &str, change: &str| {
            world.ok(&format!("{apply} {flags} -- sh -c '{change}'"));
            noted(world, "runs")
        };
        assert_eq!(runs("", "echo 1 >README"), "run");
        assert_eq!(runs("--commit", "echo 2 >README"), "");
        assert_eq!(runs("--commit", "echo 2 >lock"), "run");
        assert_eq!(runs("--commit --allow-edit README", "rm README"), "");
        assert_eq!(runs("--commit", "echo >>install.sh"), "run");
        world.write("lock", "3");
        assert_eq!(runs("", "touch NEWS"), "run");
    });
}

#[test]
fn a_change_that_has_not_landed_leaves_nothing_in_it() {
    on_both(&PROJECT, |world, apply| {
        world.write("mirror", "wrong");
        world.sh(&format!("{apply} -- sh -c 'echo right >mirror'")).exits(1);
        world.ok(&format!("{apply} -- sh -c 'echo right >mirror; echo 2 >lock'"));
        world.sh(&format!("{apply} -- sh -c 'echo 2 >lock'")).exits(1);
        world.sh(&format!("echo 2 >lock; {apply} -- touch README")).exits(1);
    });
}

#[test]
fn a_change_outside_its_inputs_can_mend_it() {
    on_both(&PROJECT, |world, apply| {
        world.ok(&format!(
            "git rm -q mirror; git commit -qm less; {apply} --commit {}",
            writes(&[("mirror", "right")])
        ));
    });
}

#[test]
fn it_is_never_mixed_with_what_the_host_installs_later() {
    on_both(&PROJECT, |world, apply| {
        let sees = |flags, files| {
            let check = format!("test \"$(echo deps/*)\" = \"{files}\"");
            world.ok(&format!("{apply} {flags} --check '{check}' -- touch README"));
        };
        world.ok("mkdir deps; touch deps/first");
        sees("", "deps/first deps/value");
        sees("--clean", "deps/value");
        world.ok("mv deps/first deps/second");
        let either = "test $(ls deps | wc -l) = 2";
        world.ok(&format!("{apply} --check '{either}' -- touch README"));
        world.ok(&format!("rm -r deps; {apply} -- touch README"));
    });
}

#[test]
fn a_change_that_is_undone_leaves_nothing_in_it() {
    on_both(&PROJECT, |world, apply| {
        world.write("mirror", "wrong");
        world.ok(&format!("{apply} --commit -- sh -c 'echo right >mirror; echo 2 >lock' && sandbox undo"));
        world.sh(&format!("{apply} -- sh -c 'echo 2 >lock'")).exits(1);
    });
}

#[test]
fn simultaneous_verdicts_and_both_back_ends_share_one_run() {
    let world = World::new(&PROJECT).git();
    let apply = "sandbox apply --write $SHARED";
    world.ok(&format!("seq 4 | xargs -P4 -n1 {apply} -- touch && {apply} --backend copy -- touch 5"));
    assert_eq!(noted(&world, "runs"), "run");
}
