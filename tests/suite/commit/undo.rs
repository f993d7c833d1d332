//! `undo` of a chosen landing, and what it keeps.

use crate::support::*;

#[test]
fn what_is_undone_is_kept_with_its_checks_and_grants() {
    let world = World::new(&[("a", "1"), ("../shared/ok", "")]);
    world.ok(&format!(
        "sandbox apply --commit --read $SHARED --check \"cat $SHARED/ok\" {}",
        writes(&[("a", "2")])
    ));
    world.write("sandbox.toml", "broken");
    let undone = world.sh("sandbox undo --json && rm sandbox.toml $SHARED/ok").exits(0).json();
    let commit = format!("sandbox commit {}", undone["scratch"].as_str().unwrap());
    world.sh(&commit).exits(1);
    assert_eq!(world.ok(&format!("cat a; touch $SHARED/ok; {commit} >&2; cat a")), "12");
}

#[test]
fn a_named_landing_is_merged_out_of_later_ones() {
    let world = World::new(&[("a", "1\n2\n3\n4\n5\n")]);
    let land = |edit| {
        let report =
            world.sh(&format!("sandbox apply --json --commit --check true -- sed -i {edit} a")).json();
        format!("sandbox undo {}", report["landing"]["id"].as_str().unwrap())
    };
    let [first, second, _] = ["s/1/x/", "s/5/y/", "s/y/z/"].map(land);
    world.untouched(|| world.sh(&second).exits(7).says("overlap"));
    world.sh(&first).exits(0).says("kept as undone-");
    assert_eq!(world.ok("echo $(cat a)"), "1 2 3 4 z\n");
    for gone in [&first, "sandbox undo ../undo"] {
        world.sh(gone).exits(2).says("sandbox log");
    }
}
