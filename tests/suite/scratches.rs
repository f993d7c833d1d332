//! Kept scratches: `list`, `diff`, `commit`, `rebase`, `discard`, and pruning.

use crate::support::*;

#[test]
fn a_named_scratch_grows_and_lands_as_one_change() {
    let world = World::new(&[("a", "1\n")]);
    world.untouched(|| {
        world.ok("sandbox apply --scratch s --check 'cat b' -- sh -c 'echo 2 >>a; touch b gone'");
        world
            .sh("sandbox apply --scratch s -- sh -c 'echo 3 >>a; rm gone'")
            .exits(0)
            .says("VERIFY-check: pass")
            .says("sandbox commit s");
        world.sh("sandbox apply --scratch s -- sh -c 'echo half >a; false'").exits(1).says("kept as s-");
        world.sh("sandbox list --json").has("/scratches/1/name", "s").has("/scratches/1/files", 2);
        world.sh("sandbox diff && sandbox discard").says("+half");
    });
    world.sh("sandbox commit s --digest 00").exits(2);
    world.ok("sandbox commit");
    assert_eq!(world.ok("sandbox list; ls; cat a"), "a\nb\n1\n2\n3\n");
    world.sh("sandbox diff s").exits(2).says("not found");
    world.sh("sandbox apply --scratch ../x -- true").exits(2);
}

#[test]
fn rebase_merges_what_does_not_overlap_and_checks_again() {
    let world = World::new(&[("a", "1\n2\n3\n4\n5\n")]);
    world.ok("sandbox apply --scratch s --check '! grep evil a' -- sed -i s/1/one/ a");
    world.write("a", "uno\n2\n3\n4\n5\n");
    world.sh("sandbox rebase s").exits(7).says("the edits overlap");
    world.write("a", "1\n2\n3\n4\nevil\n");
    world.sh("sandbox commit s").exits(1);
    world.sh("sandbox rebase s --commit").exits(1);
    world.write("a", "1\n2\n3\n4\nfive\n");
    world.ok("sandbox rebase s && sandbox commit s");
    assert_eq!(world.read("a"), "one\n2\n3\n4\nfive\n");
}

#[test]
fn old_scratches_are_pruned_and_named_ones_never() {
    let world = World::new(&[]);
    world.ok("sandbox apply --scratch mine -- touch a; for i in $(seq 23); do sandbox apply --check true -- touch a; done");
    assert_eq!(world.ok("sandbox list | wc -l"), "24\n");
    world.ok(
        "touch -d '2 days ago' $W/state/projects/*/{scratches,named}/*; sandbox apply --check true -- true",
    );
    assert_eq!(
        world.ok("sandbox list | wc -l; sandbox list | grep -c mine; stat -c %a $W/state"),
        "21\n1\n700\n"
    );
}

#[test]
fn clean_hides_ignored_files() {
    let world = World::new(&[(".gitignore", "out"), ("out/old", "")]);
    for backend in BACKENDS {
        world.ok(&format!("sandbox run --backend {backend} -- cat out/old"));
        world.ok(&format!("sandbox run --backend {backend} --clean -- test ! -e out"));
        world.ok(&format!(
            "sandbox apply --backend {backend} --clean --allow-edit out --check 'test $(ls out) = new' {}",
            writes(&[("out/new", "")])
        ));
    }
}
