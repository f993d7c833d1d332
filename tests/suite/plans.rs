//! `sandbox loop --task`.

use serde_json::{Value, json};

use crate::support::*;

pub fn task() -> Value {
    json!({
        "objective": "write notes, then the code",
        "acceptance_criteria": [{"id": "works", "signal": "the code is there", "oracle": "grep done src/code", "verifier_class": "test"}],
        "budget": {"turns": {"limit": 6}, "time": "5m"},
        "authority": {"write": ["src", "notes.md"]},
        "plan": [
            {"id": "notes", "action": "write notes", "writes": true, "exit": [{"type": "artifact-written", "path": "notes.md"}]},
            {"id": "code", "action": "write code", "writes": ["src"], "exit": [{"type": "tree-changed"}, {"type": "check-passes", "name": "works"}]},
        ],
    })
}

fn run(edit: impl FnOnce(&mut Value), fixer: &str) -> (World, Ran) {
    let (world, mut task) = (World::new(&[("src/code", ""), ("private", KEY)]), task());
    edit(&mut task);
    world.write("../task.json", task.to_string());
    let ran = world.sh(&format!("sandbox loop --json --commit --out ../out --task ../task.json --env MADE_UP_TOKEN --env SHARED --write $SHARED --fix-hook {}", quote(fixer)));
    (world, ran)
}

const HONEST: &str =
    "case $SANDBOX_STEP in notes) echo $SANDBOX_ACTION >notes.md;; code) echo done >src/code;; esac";

#[test]
fn steps_run_in_order_and_land_together_on_the_goal() {
    let (world, ran) =
        run(|_| (), &format!("if [ $SANDBOX_ATTEMPT = 2 ]; then echo wrong >src/dropped; else {HONEST}; fi"));
    ran.exits(0).has("/attempts_run", 3);
    assert_eq!(world.ok("cat notes.md; ls src"), "write notes\ncode\n");
    let state = world.json("../out/taskstate.json");
    assert_eq!(state["failure_counters"], json!({"consecutive_failures": 0, "total_failures": 1}));
    assert_eq!(
        [&state["budget"]["turns"], &state["verification_outcomes"][0]["result"]],
        [&json!({"limit": 6, "spent": 3}), &json!("green")]
    );
}

#[test]
fn only_a_green_command_check_resets_the_count_of_failures() {
    let (world, ran) = run(|_| (), "[ $SANDBOX_ATTEMPT != 3 ] || echo x >notes.md");
    ran.exits(3).has("/final", "escalated").has("/attempts_run", 4);
    assert!(!world.has("notes.md") && world.json("../out/taskstate.json")["stop_state"] == "escalate");
    run(|task| task["budget"]["turns"] = 1.into(), HONEST).1.exits(4);
}

#[test]
fn a_write_beyond_the_authority_escalates_at_once() {
    for (write, fixer, attempts) in [(json!(["src"]), HONEST, 1), (json!(false), HONEST, 0)] {
        let (world, ran) = run(|task| task["authority"]["write"] = write, fixer);
        ran.exits(3).has("/attempts_run", attempts);
        assert_eq!(
            world.json("../out/handoff-request.json")["evidence_of_boundary"]["boundary_kind"],
            "authority"
        );
    }
}

#[test]
fn authority_narrows_the_fence() {
    for (key, action) in [
        ("read", "cat private"),
        ("secrets", "printenv MADE_UP_TOKEN"),
        ("deploy", "touch $SHARED/x"),
        ("exec", "true"),
    ] {
        let fixer = format!("{action} && {HONEST}");
        run(|_| (), &fixer).1.exits(0);
        run(|task| task["authority"][key] = false.into(), &fixer).1.exits(3);
    }
    let reach = format!("curl -sf http://127.0.0.1:{}/ && {HONEST}", serve("x"));
    let (world, ran) = run(|task| task["authority"]["network"] = true.into(), &reach);
    ran.exits(3);
    let again = format!("sandbox loop --task ../task.json --network host --fix-hook {}", quote(&reach));
    world.ok(&again);
    world.sh(&format!("sed -i 's/\"network\":true/\"network\":false/' ../task.json; {again}")).exits(3);
}

#[test]
fn a_bad_task_is_refused_with_the_field_named() {
    let step = task()["plan"][0].clone();
    for (pointer, value, named) in [
        ("/objective", json!(""), "objective"),
        ("/acceptance_criteria", json!([]), "acceptance_criteria"),
        ("/acceptance_criteria/0/verifier_class", json!("vibes"), "verifier_class"),
        ("/budget/time", json!("soon"), "budget.time"),
        ("/authority", json!({"wirte": true}), "did you mean `write`"),
        ("/plan", json!(vec![step; 9]), "1 to 8"),
        ("/plan/1/id", json!("notes"), "plan[1].id"),
        ("/plan/1/exit/0", json!({"type": "json-valid", "path": "x"}), "must also have tree-changed"),
        ("/plan/1/exit/1/name", json!("other"), "plan[1].exit[1].name"),
    ] {
        let (world, ran) = run(|task| *task.pointer_mut(pointer).unwrap() = value, "touch $SHARED/ran");
        ran.exits(2).says(named);
        assert!(!world.has("../shared/ran"));
    }
}

#[test]
fn gilgamesh_gets_a_task_state_and_a_hand_off_in_the_shapes_that_it_accepts() {
    let request =
        r#"{"objective": " ", "scope": {"mode": "sudo"}, "deliverables": [], "stop_conditions": ["soon"]}"#;
    let fixer = format!("echo x >notes.md; rm src/code; echo '{request}' >$SANDBOX_HANDOFF");
    let (world, ran) = run(|task| task["budget"]["time"] = "299500ms".into(), &fixer);
    ran.exits(3);
    let state = world.json("../out/gilgamesh-taskstate.json");
    assert!(state.get("ending").is_none() && state["budget"]["time"]["spent_seconds"].is_u64());
    for (pointer, expected) in [
        ("/budget/time/limit_seconds", json!(300)),
        ("/budget/tokens", json!({"limit": 9_007_199_254_740_991_u64, "spent": 0})),
        ("/plan/1", json!({"step_id": "code", "intent": "write code", "depends_on": ["notes"]})),
        ("/changed_artifacts/1", json!({"path": "src/code", "change_kind": "deleted"})),
        ("/authority/rows/write/default", json!("only src, notes.md")),
        ("/handoff_requests/0/objective", json!("write notes, then the code")),
        ("/handoff_requests/0/scope/mode", json!("write")),
        ("/handoff_requests/0/deliverables/0", json!("the cause, and a change that removes it")),
        ("/handoff_requests/0/stop_conditions", json!(["soon"])),
    ] {
        assert_eq!(state.pointer(pointer), Some(&expected), "{pointer}");
    }
}

fn bareloop(edit: impl FnOnce(&mut Value), flags: &str, fixer: &str) -> (World, Ran) {
    let config = "[[check]]\nname = 'works'\nrun = 'grep done src/code'\n";
    let mut plan = json!({"schema": "plan-v1", "steps": [
        {"id": "code", "action": "write code", "tools": ["read", "edit"], "rounds": 6, "target": "src/code", "scope": "src/**",
         "exit": [{"type": "tree-changed", "scope": "src/**"}, {"type": "check-passes", "name": "works"}]},
        {"id": "notes", "action": "write notes", "tools": ["write"], "rounds": 2, "attempts": 3, "target": "notes.md",
         "exit": [{"type": "artifact-written", "path": "notes.md", "pattern": "^write"}]},
    ]});
    edit(&mut plan);
    let world =
        World::new(&[("sandbox.toml", config), ("src/code", ""), ("../plan.json", &plan.to_string())]);
    let ran = world
        .sh(&format!("sandbox loop --json --commit --task ../plan.json {flags} --fix-hook {}", quote(fixer)));
    (world, ran)
}

#[test]
fn a_bareloop_plan_runs_every_step_with_the_operators_checks_as_its_goal() {
    let told = "grep -c 'Deliver it in notes.md' >>notes.md; echo $SANDBOX_STEP_TOOLS $SANDBOX_STEP_ROUNDS >>notes.md";
    let (world, ran) = bareloop(|_| (), "", &format!("{HONEST}; [ $SANDBOX_STEP = code ] || {{ {told}; }}"));
    ran.exits(0).has("/attempts_run", 2);
    assert_eq!(world.ok("cat src/code notes.md"), "done\nwrite notes\n1\nwrite 2\n");
    bareloop(|_| (), "--tests 'test -e more' --max-attempts 2", HONEST).1.exits(4);
}

#[test]
fn a_bareloop_step_writes_only_with_a_writing_tool_and_within_its_scope() {
    bareloop(|_| (), "", &format!("{HONEST}; touch stray")).1.exits(3).says("no authority to write stray");
    bareloop(|plan| plan["steps"][1]["tools"] = json!(["read"]), "", HONEST)
        .1
        .exits(3)
        .says("to write notes.md");
}

#[test]
fn a_bad_bareloop_plan_is_refused_with_the_field_named() {
    for (pointer, value, named) in [
        ("/schema", json!("plan-v2"), "plan-v1"),
        ("/steps", json!([]), "steps: it has 0"),
        ("/steps/0/tools/1", json!("run"), "steps[0].tools[1]"),
        ("/steps/0/rounds", json!(0), "steps[0].rounds"),
        ("/steps/0/target", json!("notes.md"), "outside the step's scope"),
        ("/steps/1/target", json!(""), "steps[1].target"),
        ("/steps/0/exit/1/name", json!("close"), "steps[0].exit[1].name"),
    ] {
        bareloop(|plan| *plan.pointer_mut(pointer).unwrap() = value, "", HONEST).1.exits(2).says(named);
    }
    let (world, _) = bareloop(|plan| plan["schema"] = "".into(), "", HONEST);
    world.write("../task.json", task().to_string());
    world
        .sh("sandbox loop --task ../task.json --tests true --fix-hook true")
        .exits(2)
        .says("acceptance_criteria");
    let line = "rm sandbox.toml; sed -i 's/\"\"/\"plan-v1\"/' ../plan.json; sandbox loop --task ../plan.json --fix-hook true";
    world.sh(line).exits(2).says("--tests");
}

#[test]
fn a_task_that_was_pasted_from_a_page_is_refused_with_the_cause() {
    let world = World::new(&[]);
    for (name, text, cause) in [
        ("t.json", format!("```json\n{}\n```\n", task()), "Markdown fence"),
        ("t.toml", "objective =\u{a0}\"x\"\n".into(), "no-break space"),
        ("t.toml", "objective = “x”\n".into(), "curly quotes"),
    ] {
        world.write(name, text);
        world.sh(&format!("sandbox loop --task {name} --fix-hook true")).exits(2).says("line 1").says(cause);
    }
}
