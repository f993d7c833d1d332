//! The manual's check that starts databases of its own, with the real servers.

use crate::support::*;

/// It fails on a database that another run has used. The pause makes sure that two runs overlap.
const TESTS: &str = "#!/bin/sh -e\n\
    psql \"$DATABASE_URL\" -v ON_ERROR_STOP=1 -c 'create table once (n int)'\n\
    test \"$(redis-cli -u \"$REDIS_URL\" incr runs)\" = 1\n\
    mktemp -p \"$SHARED\"; for i in $(seq 3000); do [ $(ls \"$SHARED\" | wc -l) = 2 ] && exit; sleep 0.02; done; exit 1";

#[test]
#[ignore = "needs scripts/install-tools"]
fn two_verdicts_at_once_each_get_a_postgresql_and_a_redis_of_their_own() {
    let page = std::fs::read_to_string(source().join("docs/projects.md")).unwrap();
    let mut examples = page.split("```toml\n").skip(1).map(|block| block.split_once("```").unwrap().0);
    let config = examples.find(|block| block.contains("initdb")).unwrap();
    let world = World::new(&[("sandbox.toml", config), ("run-tests", TESTS)]);
    // The tier is required, so that the usual ports can only be the fence's own.
    let apply = |name| {
        format!("sandbox apply --require-tier namespaces --env SHARED --write $SHARED -- touch {name}")
    };
    let lines = ["a", "b"].map(apply);
    for (child, line) in lines.each_ref().map(|line| (world.spawn(line), line)) {
        Ran::of(child, line).exits(0).says("VERIFY-test: pass");
    }
}

#[test]
#[ignore = "needs root"]
fn as_root_a_command_can_be_nobody_and_its_files_stay_roots() {
    let world = World::new(&[("sandbox.toml", "[fence]\ndrop_root = true")]);
    world.ok("sandbox apply --commit --check true -- sh -c 'id -un >who; echo $USER >>who'");
    assert_eq!(
        world.ok("cat who; stat -c %u who; sandbox run --scratch s -- id -un"),
        "nobody\nnobody\n0\nnobody\n"
    );
}
