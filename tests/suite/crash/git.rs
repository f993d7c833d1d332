//! A landing that ends in git, or its undo, is killed.

use super::{NOTING, kills};
use crate::support::*;

const LOOK: &str =
    "sandbox list >/dev/null; ls -A; cat a; git log --all --topo-order --format=%s%d; git status -s";

fn sweep(flags: &str, stride: usize) {
    let world = World::new(&[("a", "old\n"), ("b", "old\n")]).git();
    world.ok("echo staged >b; git add b");
    let apply =
        format!("sandbox apply --commit --check true {flags} {}", writes(&[("a", "new\n"), ("d/c", "")]));
    let verbs = [&*apply, "sandbox undo"];
    let [new, old] = verbs.map(|verb| world.ok(&format!("{verb} >&2 && {LOOK}")));
    assert_ne!(old, new);
    for (verb, back, from, to) in [(verbs[0], verbs[1], &old, &new), (verbs[1], verbs[0], &new, &old)] {
        world.ok(&format!("strace {NOTING} {verb} && {back}"));
        for kill in kills(&world, "/commit/staging", stride) {
            world.sh(&format!("exec strace {kill} {verb}")).exits(137);
            let now = world.ok(LOOK);
            assert!(now == *from || now == *to, "tree and refs disagree after {verb}, {kill}:\n{now}");
            if now == *to {
                world.ok(back);
            }
        }
        world.ok(verb);
    }
}

#[test]
fn a_git_commit_killed_at_any_step_leaves_tree_index_and_branch_all_old_or_all_new() {
    sweep("-m New", 5);
}

#[test]
fn a_new_branch_killed_at_any_step_is_there_and_can_be_undone_or_is_not_there() {
    sweep("--branch topic", 8);
}
