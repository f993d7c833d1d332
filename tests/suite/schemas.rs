//! Real output against the published schemas, and the other generated descriptions.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn every_schema_accepts_real_output_and_knows_the_type_of_each_field() {
    let world = World::new(&[
        ("a", "1\n"),
        ("Makefile", "test:\n\tgrep 2 a"),
        ("../task.json", &crate::plans::task().to_string()),
    ]);
    let toml = |text: &str| toml::from_str::<Value>(text).unwrap();
    let run = |line: &str| world.sh(&format!("sandbox --json {line}")).json();
    let samples = [
        ("init", run("init --hook codex")),
        ("config", toml(&world.read("sandbox.toml"))),
        ("profile", toml(&world.ok("cat $SOURCE/sandbox-profiles/strict.toml"))),
        ("task", crate::plans::task()),
        ("check", run("check")),
        ("check", run("check --project")),
        ("hook", run("hook codex")),
        ("trust", run("trust")),
        ("run", run("run -- sh -c 'touch b; false'")),
        ("apply", run("apply --exit tree-changed:src -- touch b")),
        ("apply", run("apply --proposal nowhere")),
        ("apply", run("list --bad-flag")),
        ("list", run("list")),
        ("diff", run("diff")),
        ("show", run("show")),
        ("discard", run("discard")),
        ("restore", run("restore")),
        ("user-config", toml("notify = 'true'")),
        ("apply", run(&format!("apply --commit {}", writes(&[("a", "2")])))),
        ("landings", run("log")),
        ("undo", run("undo")),
        ("apply", run("agent --scratch one -- sh -c 'echo 2 >a'")),
        ("apply", run("agent --scratch two -- touch b")),
        ("tell", run("tell one more")),
        ("allow", run("allow one a.invalid")),
        ("stop", run("stop one")),
        ("list", run("list")),
        ("log", run("log one")),
        ("rewind", run("rewind one")),
        ("commit-several", run("commit one two")),
        ("gc", run("gc")),
        ("batch-job", json!({"id": "x", "command": ["true"]})),
        ("batch", run("batch <<<'{\"command\": \"touch b\"}'")),
        ("batch-base", run("batch --print-base")),
        ("loop", run("loop --out ../out --task ../task.json --fix-hook true")),
        ("feedback", world.json("../out/feedback.json")),
        ("taskstate", world.json("../out/taskstate.json")),
        ("handoff-request", world.json("../out/handoff-request.json")),
        ("replay", run("replay ../out")),
        ("campaign", run("loop --journal ../j --prompt-file a --runner true --check true")),
        ("journal-status", run("journal status --journal ../j")),
        ("journal-records", run("journal tail --journal ../j")),
        ("hook", world.sh("git init -q; git add -A; git commit -qm base; sandbox hook codex").json()),
    ];
    for (name, sample) in &samples {
        let schema = run(&format!("schema {name}"));
        let validator = jsonschema::validator_for(&schema).unwrap();
        validator.validate(sample).unwrap_or_else(|error| panic!("{name}: {error}"));
        // A job's `id` is any value that its sender likes.
        let is_free = |field: &str| name.starts_with("batch") && field == "id";
        for (field, value) in sample.as_object().unwrap().iter().filter(|(field, _)| !is_free(field)) {
            let mut wrong = sample.clone();
            wrong[field] = if value.is_array() { json!(true) } else { json!([[]]) };
            assert!(!validator.is_valid(&wrong), "{name} lets anything through as `{field}`");
        }
    }
    assert_eq!(
        world.ok("sandbox schema").lines().collect::<BTreeSet<_>>(),
        samples.iter().map(|(name, _)| *name).collect()
    );
}

#[test]
fn the_published_schemas_are_up_to_date() {
    let line = "for name in $(sandbox schema); do sandbox schema $name | cmp - $SOURCE/docs/schemas/$name.json || exit; done";
    World::new(&[]).ok(&format!("({line}) || ! echo run scripts/generate"));
}

#[test]
fn completions_and_man_pages_know_the_flags() {
    let world = World::new(&[]);
    world.sh("source <(sandbox completions bash); COMP_WORDS=(sandbox apply --prop) COMP_CWORD=2; _sandbox sandbox --prop apply; echo $COMPREPLY").says("--proposal");
    world.ok("sandbox completions zsh | grep -c holdout && sandbox completions fish | grep -c holdout");
    world.ok("sandbox man pages && grep -q proposal pages/sandbox-apply.1 && test -s pages/sandbox.1");
}
