//! Landings that end in git: `-m` and `--branch`.

use crate::support::*;

const APPLY: &str = "sandbox apply --commit --check true";
const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n";

/// `HEAD`, the index and the file, each in a line.
fn versions(world: &World, file: &str) -> String {
    world.ok(&format!("echo $(git show HEAD:{file}); echo $(git show :{file}); echo $(cat {file})"))
}

fn state(world: &World) -> String {
    world.ok("git for-each-ref; git ls-files -s; git status -s; git fsck --no-dangling")
}

#[test]
fn the_users_work_in_the_same_file_stays_out_of_the_commit_and_as_it_was() {
    let world = World::new(&[("a", LINES), ("gone", ""), (".gitignore", ".env")]).git();
    world.ok("sed -i s/1/staged/ a; git add a; sed -i s/7/unstaged/ a; touch mine");
    let before = state(&world);
    world.ok(&format!("{APPLY} -m Subject -m '- Body' -- sh -c 'sed -i s/4/new/ a; rm gone; ln -s a link'"));
    assert_eq!(versions(&world, "a"), "1 2 3 new 5 6 7\nstaged 2 3 new 5 6 7\nstaged 2 3 new 5 6 unstaged\n");
    assert_eq!(
        world.ok("git show --format=%an/%s/%b --name-status; git status -s"),
        "tests/Subject/- Body\n\n\nM\ta\nD\tgone\nA\tlink\nMM a\n?? mine\n"
    );
    world.sh("sandbox undo").exits(0).says("off the branch");
    assert_eq!(state(&world), before);
    for overlap in ["sed -i s/unstaged/new/ a", "sed -i s/^staged/new/ a", "sh -c 'echo new >mine'"] {
        world.untouched(|| {
            world.sh(&format!("{APPLY} -m Overlap -- {overlap}")).exits(2).says("uncommitted work")
        });
    }
    world
        .sh(&format!("{APPLY} -m Hidden --allow-edit .env {}", writes(&[(".env", "x")])))
        .exits(0)
        .says("leaves out ignored files: .env");
    assert_eq!(state(&world), before);
}

#[test]
fn a_commit_is_made_and_undone_in_each_layout() {
    for (layout, path) in [
        ("git init -q; cd sub", "sub/new"),
        (
            "git init -q --object-format=sha256; git add -A; git commit -qm base; git checkout -q --detach",
            "new",
        ),
        ("git init -q; git add -A; git commit -qm base; git worktree add -q ../linked; cd ../linked", "new"),
    ] {
        let world = World::new(&[("sub/sandbox.toml", "")]);
        let look =
            "git rev-parse -q --verify HEAD; git symbolic-ref -q HEAD; git for-each-ref; git status -s";
        let show = "git show --format=%s --name-only; git diff --cached --name-only";
        let seen = world.ok(&format!(
            "{layout}; ({look}) >$W/before; {APPLY} -m New -- touch new >&2 && {show}; sandbox undo >&2; ({look}) | cmp - $W/before"
        ));
        assert_eq!(seen, format!("New\n\n{path}\n"));
    }
}

#[test]
fn what_git_would_refuse_is_refused_and_nothing_lands() {
    let world = World::new(&[("a", "1")]);
    let refused = |flags: &str, code, cause| {
        world.untouched(|| world.sh(&format!("{APPLY} {flags} -- touch new")).exits(code).says(cause));
    };
    refused("-m New", 2, "needs a repository");
    world.ok("git init -q; git add -A; git commit -qm base; git branch old/one");
    let before = state(&world);
    refused("-m ' '", 2, "is empty");
    refused("--branch old", 2, "old/one is in its way");
    refused("--branch a..b", 2, "does not allow");
    world.sh("sandbox apply --check true -m New -- touch new").exits(2).says("add --commit");
    world.ok("git rev-parse HEAD >.git/MERGE_HEAD");
    refused("-m New", 2, "merge is in progress");
    world.ok("rm .git/MERGE_HEAD; git config commit.gpgSign true; git config gpg.program false");
    refused("-m New", 6, "sign");
    world.ok("git config commit.gpgSign false; touch .git/refs/heads/main.lock");
    world.sh(&format!("{APPLY} -m New -- touch new")).exits(6).says("main.lock").says("kept as");
    assert_eq!(state(&world), before);
}

#[test]
fn a_commit_is_signed_and_filtered_as_the_base_says_and_runs_nothing_that_landed() {
    let world =
        World::new(&[(".gitattributes", "*.up filter=up\n*.txt text\n"), ("up", "#!/bin/sh\ntr a-z A-Z")]);
    world.write(
        "../bin/signer",
        "#!/bin/sh\ncat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo made-up-signature",
    );
    let world = world.git();
    world.ok(
        "git config filter.up.clean ./up; git config core.hooksPath $PWD; git config core.fsmonitor ./monitor",
    );
    world.ok("git config commit.gpgSign true; git config gpg.program signer");
    world.write("../shared/change", format!(
        "echo low >f.up; printf 'one\\r\\n' >f.txt; for f in up monitor pre-commit post-commit post-index-change reference-transaction; do \
         printf '#!/bin/sh\\ntouch {}\\n' >$f; chmod +x $f; done",
        world.path("ran").display()
    ));
    world.ok(&format!("{APPLY} -m New --read $SHARED -- sh $SHARED/change"));
    assert_eq!(world.ok("git cat-file blob HEAD:f.up; git cat-file blob HEAD:f.txt"), "LOW\none\n");
    world.sh("git cat-file commit HEAD").says("gpgsig made-up-signature");
    assert!(!world.has("../ran"));
    world.ok("git branch shows-that-hooks-run && rm ../ran && sandbox undo");
    assert!(!world.has("../ran"));
    assert_eq!(world.ok("git log -1 --format=%s"), "Revert \"New\"\n");
}

#[test]
fn a_branch_holds_what_was_judged_which_is_none_of_the_users_work() {
    let world = World::new(&[("a", LINES), ("b", "old\n"), ("c", "")]).git();
    world.ok("sed -i s/1/mine/ a; echo mine >b; git add b; rm c; touch mine");
    let before = state(&world);
    let branch = |check: &str| {
        let flags = "--commit --branch topic --protect b";
        world.untouched(|| world.sh(&format!("sandbox apply {flags} --check '{check}' -- sed -i s/7/new/ a")))
    };
    branch("test -e mine").exits(1);
    assert_eq!(state(&world), before);
    branch("! grep mine a b && test -e c -a ! -e mine && grep new a").exits(0).says("on the branch topic");
    assert_eq!(world.ok("git diff --name-only main topic; echo $(git show topic:a)"), "a\n1 2 3 4 5 6 new\n");
    world.ok("git worktree add -q ../other topic");
    world.sh("sandbox undo").exits(7).says("checked out");
    world.ok("git worktree remove ../other");
    world.untouched(|| world.sh("sandbox undo").exits(0).says("topic is gone"));
    assert_eq!(state(&world), before);
}

#[test]
fn a_branch_is_made_whatever_the_user_does_to_the_same_file() {
    let world = World::new(&[("a", LINES), ("local", "old\n")]).git();
    let check = "--write $SHARED --check \"$PAUSE; grep new a && grep old local && ! grep mine a\"";
    world.ok("sandbox apply --scratch s --check true -- sed -i s/4/new/ a");
    world.ok("sed -i s/4/mine/ a; git update-index --assume-unchanged local; echo mine >local");

    world
        .during(&format!("sandbox commit s --branch topic {check}"), |_| world.write("a", "mine again"))
        .exits(0);
    assert_eq!(world.ok("echo $(git show topic:a topic:local; cat a)"), "1 2 3 new 5 6 7 old mine again\n");
}

#[test]
fn a_refused_flag_costs_no_green_and_a_branch_of_a_clean_tree_no_run() {
    let world = World::new(&[("a", "old")]).git();
    world.ok("sandbox apply --scratch s --write $SHARED --check \"echo >>$SHARED/runs\" -- touch new");
    world.sh("sandbox commit s --branch main").exits(2);
    world.ok("sandbox commit s --branch topic");
    assert_eq!(world.read("../shared/runs").len(), 1);
}
