//! Git inside a scratch.

use super::*;

#[test]
fn commits_branches_and_stashes_last_and_outlive_a_gc_on_the_host() {
    each_way(|world| {
        world.ok("git switch -qc doomed; echo doomed >b; git commit -qam doomed");
        inside(
            &world,
            "git switch -qc own; echo one >c; git add c; git commit -qm one; echo stashed >c; git stash -q",
        );
        world.ok("git switch -q main; git branch -qD doomed; git reflog expire --expire=now --all; git gc -q --prune=now");
        let seen = inside(
            &world,
            "git fsck --no-dangling; git log --format=%s; git stash pop -q; cat b c; git status -s",
        );
        assert_eq!(seen, "one\ndoomed\nbase\ndoomed\nstashed\n M c\n");
        assert_eq!(world.ok("git log --all --format=%s"), "base\n");
        world.sh("sandbox list").says("it has git work of its own");
    });
}

#[test]
fn looking_at_git_is_no_git_work_and_needs_no_new_index() {
    each_way(|world| {
        inside(&world, "echo work >c; git status; git log; git diff");
        world.ok("echo new >b; git commit -qam second");
        assert_eq!(inside(&world, "git log --format=%s; git status -s"), "second\nbase\n?? c\n");
    });
    let world = project(WAYS[0]);
    world.ok("sleep 1.1; git update-index --force-write-index");
    // Unlike `git status`, this reads no file, and names each one whose entry in the index does not fit.
    assert_eq!(inside(&world, "git diff-files --name-only"), "");
    assert_eq!(world.ok("cp -a . ../copied; git -C ../copied diff-files --name-only | wc -l"), "4\n");
}

#[test]
fn a_linked_worktree_and_a_submodule_get_a_repository_of_their_own() {
    let world = project(WAYS[0]);
    world.ok("git init -q ../sub; git -C ../sub commit -qm sub --allow-empty; git -c protocol.file.allow=always submodule -q add ../sub sub; git commit -qm more; git worktree add -q ../linked -b topic");
    let own = "sandbox run --scratch s -- sh -ec 'git commit -qm own --allow-empty' && sandbox run --scratch s -- sh -ec 'git log -1 --format=%s%d; git status -s; git log -1 --format=%s' | cut -d, -f1 && git log -1 --format=%s";
    assert_eq!(world.ok(&format!("cd ../linked; {own}")), "own (HEAD -> topic)\nown\nmore\n");
    assert_eq!(world.ok(&format!("cd sub; {own}")), "own (HEAD -> main)\nown\nsub\n");
    assert_eq!(inside(&world, "git status -s; git -C sub log --format=%s"), "sub\n");
}

#[test]
fn a_landing_takes_the_scratch_with_it_unless_that_would_lose_a_stash() {
    let world = project(WAYS[0]);
    inside(&world, "echo one >b; git commit -qam one");
    assert_eq!(world.ok("sandbox commit s --check true >&2; sandbox list"), "");
    inside(&world, "echo stashed >d/e; git stash -q -- d; echo work >c");
    world.sh("sandbox commit s --check true").exits(0).says("scratch `s` stays");
    assert_eq!(inside(&world, "git stash pop -q; cat c d/e"), "work\nstashed\n");
}

#[test]
fn a_rebase_lays_the_scratchs_commits_on_the_projects() {
    each_way(|world| {
        let script = "sed -i 1s/.*/ours/ a; git commit -qam one -m 'tree of words' --author 'Other <o@example.invalid>'; \
            git commit -q --allow-empty -m two; echo staged >c; git add c; echo loose >>c";
        inside(&world, script);
        world.ok("sed -i '20s/.*/theirs/' a; git commit -qam second; git gc -q; sandbox rebase s");
        let seen = inside(
            &world,
            "git fsck --no-dangling; git log --format='%s %an %b' | xargs; git status -s; git show :c",
        );
        assert_eq!(seen, "two tests one Other tree of words second tests base tests\nAM c\nstaged\n");

        world.ok("sed -i 1s/.*/clash/ a; git commit -qam third");
        world.sh("sandbox rebase s --markers").exits(7).says("git commits stay where they were");
        assert_eq!(
            inside(&world, "git log --format=%s | xargs; git show :c"),
            "two one second base\nstaged\n"
        );
    });
}
