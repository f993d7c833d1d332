//! Every overlap has a way out.

use super::*;

#[test]
fn each_kind_of_overlap_blocks_the_landing_until_it_is_resolved() {
    // What each side does, what the scratch then shows, how it is resolved, and what lands.
    let cases = [
        (
            "echo ours >b",
            "echo theirs >b",
            "cat b",
            "<<<<<<< ours\nours\n=======\ntheirs\n>>>>>>> theirs\n",
            "echo both >b",
            "grep both b",
        ),
        ("printf ours >n", "printf theirs >n", "grep -c '^[<=>]' n", "3\n", "echo both >n", "grep both n"),
        (
            "rm b",
            "echo theirs >b",
            "cat b",
            "<<<<<<< ours\n=======\ntheirs\n>>>>>>> theirs\n",
            "rm b",
            "test ! -e b",
        ),
        (
            "echo ours >b",
            "mv b moved",
            "grep -c '^ours' b",
            "1\n",
            "rm b; echo ours >moved",
            "grep ours moved",
        ),
        ("printf 'o\\0' >b", "printf 't\\0' >b", "tr -d '\\0' <b.theirs", "t", "rm b.theirs", "grep -a o b"),
        ("ln -sf a b", "rm b", "readlink b.ours", "a\n", "mv b.ours b", "test -L b"),
        (
            "mkdir n; echo ours >n/f",
            "echo theirs >n",
            "cat n n.ours/f",
            "theirs\nours\n",
            "mv n.ours m",
            "grep ours m/f",
        ),
        ("echo ours >n", "mkdir n; touch n/f", "cat n.ours", "ours\n", "mv n.ours n/g", "grep ours n/g"),
    ];
    for (ours, theirs, look, shown, resolve, landed) in cases {
        let world = project(WAYS[0]);
        inside(&world, ours);
        world.ok(&format!("{theirs}; git add -A; git commit -qm theirs"));
        world.untouched(|| {
            world.sh("sandbox commit s --check true").exits(7).says("rebase");
            world.sh("sandbox rebase s").exits(7).says("rebase --markers");
            world.sh("sandbox rebase s --markers --check true --commit").exits(7);
            assert_eq!(inside(&world, look), shown, "{ours}");
            world.sh("sandbox commit s --reset-policy --check true").exits(7).says("left to resolve");
            world.sh("sandbox list").says("conflict");
        });
        inside(&world, resolve);
        world.ok(&format!("sandbox commit s --check true && {landed}"));
    }
}

#[test]
fn the_projects_edit_follows_a_file_that_the_scratch_renamed() {
    let world = project(WAYS[0]);
    inside(&world, "mv b renamed");
    world.ok("echo theirs >b; sandbox rebase s --check true --commit && test ! -e b && grep theirs renamed");
}

#[test]
fn a_rebase_with_markers_can_be_rewound() {
    let world = project(WAYS[0]);
    inside(&world, "echo ours >b");
    world.sh("echo theirs >b; sandbox rebase s --markers").exits(7);
    assert_eq!(world.ok("sandbox rewind s >&2; inside 'cat b'"), "ours\n");
    world.ok("git checkout -q b; sandbox commit s --check true && grep ours b");
}

#[test]
fn a_host_edit_during_a_proposals_command_merges_at_the_landing() {
    let world = project(WAYS[0]);
    let script =
        "sandbox apply --scratch s --check true --write $SHARED -- sh -c \"sed -i 1s/.*/ours/ a; $PAUSE\"";
    world.during(script, |_| _ = world.ok("sed -i '20s/.*/theirs/' a")).exits(0);
    world.ok("sandbox commit s && grep -x ours a && grep -x theirs a");
}
