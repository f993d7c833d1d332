//! Bad input gets its cause, a next step and the right exit code, and nothing is lost.

use crate::support::*;

#[test]
fn bad_input_is_refused_in_text_and_in_json() {
    let world = World::new(&[("a", "1"), ("../p", "--- a/a\n+++ b/a\n@@\n-1\n+2\n")]);
    for (flags, code, cause) in [
        ("--proposal missing --check true", 2, "proposal not found"),
        ("--proposal . --check true", 2, "cannot read the proposal"),
        ("--proposal a --check true", 2, "holds no edit"),
        ("--proposal ../p --format json --check true", 2, "holds no edit"),
        ("--proposal ../p --check true -C nowhere", 2, "cannot open the project"),
        ("--proposal ../p --check true --timeout soon", 2, "no duration"),
        ("--proposal ../p --check true --exit tree-chnged", 2, "tree-changed"),
        ("--proposal ../p --check true --read nowhere", 2, "not found"),
        ("--proposal ../p --check true --allow-host http://x", 2, "is no host"),
        ("--proposal ../p --root .", 2, "--root"),
        ("--check true", 2, "--proposal"),
        ("--proposal ../p --check no-such-program", 6, "could not start"),
        ("--check true -- no-such-program", 6, "could not start"),
    ] {
        world.untouched(|| world.sh(&format!("sandbox apply --commit {flags}")).exits(code).says(cause));
        let json = world.sh(&format!("sandbox apply --json --commit {flags}")).exits(code).json();
        assert_eq!(json["verdict"], if code == 2 { "refused" } else { "fault" });
        assert!(
            json["error"]["message"].as_str().unwrap().contains(cause) && json["error"]["hint"] != "",
            "{json}"
        );
    }
    world.sh("SANDBOX_STATE_DIR=state sandbox list").exits(2).says("overlaps the project");
}

#[test]
fn a_bad_config_is_refused_with_its_line_and_the_nearest_name() {
    for (config, cause) in [
        (
            "version = 1\n\n[[check]]\nrun = 'true'\ntimout = 5",
            "line 5: check[0].timout: unknown key `timout`",
        ),
        ("[[check]]\nrun = 'true'\ntimout = 5", "did you mean `timeout`?"),
        ("[[check]]\nrun = 'true'\nclass = 'lnt'", "did you mean `lint`?"),
        ("[[check]]\nrun = 'true'\nkeep = '('", "line 3"),
        ("[[check]]\nname = 'x'", "`run`"),
        ("[[check]]\nrun = ''", "check[0].run"),
        ("[[exit]]\ntype = 'json-valid'\npath = '../x'", "leaves the project"),
        ("[fence.limits]\nmemory = 'lots'", "no size"),
        ("version = 2", "version 2"),
        ("protect = [", "line 1"),
    ] {
        World::new(&[("sandbox.toml", config)]).sh("sandbox apply --check true -- true").exits(2).says(cause);
    }
}

#[test]
fn a_path_may_not_leave_the_project() {
    let world = World::new(&[]);
    world.ok("ln -s .. up; ln -s $SHARED/x absolute; ln -s loop loop");
    for path in ["../x", "d/../../x", "up/x", "absolute", "loop/x", world.path("x").to_str().unwrap()] {
        let ran = world.untouched(|| {
            world.sh(&format!(
                "sandbox apply --json --commit --check true {}",
                writes(&[("fine", ""), (path, "x")])
            ))
        });
        ran.exits(1).has("/results/1/status", "error");
    }
    assert!(!world.has("../x") && !world.has("../shared/x"));
}

#[test]
fn input_past_a_limit_is_refused_by_name() {
    let world = World::new(&[]);
    let edit = r#"{"op":"delete_file","path":"a"}"#;
    for (proposal, limit) in [
        (vec![b' '; (64 << 20) + 1], "64 MiB"),
        (format!("{{\"edits\":[{}{edit}]}}", format!("{edit},").repeat(100_000)).into(), "100,000 edits"),
        (format!("--- a\n+++ a\n{}", "@@\n-a\n".repeat(100_001)).into(), "100,000 edits"),
        (format!("{{\"edits\":{}", "[".repeat(200)).into(), "128 deep"),
    ] {
        world.write("../p", proposal);
        world.sh("sandbox apply --check true --proposal ../p").exits(2).says(limit);
    }
    world.sh("sandbox apply --check true --proposal - </dev/zero").exits(2).says("64 MiB");
    world.write("sandbox.toml", "#".repeat((1 << 20) + 1));
    world.sh("sandbox run -- true").exits(2).says("1 MiB");
}

#[test]
fn init_never_overwrites() {
    let world = World::new(&[("Makefile", "check:\n\ttrue")]);
    world.sh("sandbox init").exits(0).says("make check");
    world.untouched(|| world.sh("sandbox init").exits(2).says("exists already"));
}
