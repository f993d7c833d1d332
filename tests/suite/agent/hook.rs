//! The stop hook for an agent on the host, and `init --hook`.

use serde_json::{Value, json};

use super::{agent, broken};
use crate::support::*;

/// The hook always exits with 0, and prints one object.
fn stop(world: &World, line: &str, event: Value) -> Value {
    world.sh(&format!("{line} <<<{}", quote(&event.to_string()))).exits(0).json()
}

fn says(answer: &Value, key: &str, text: &str) -> bool {
    answer[key].as_str().is_some_and(|said| said.contains(text))
        && (answer["decision"] == "block") == (key == "reason")
}

#[test]
fn the_tree_is_judged_against_head_with_the_guard_enforced() {
    let world = broken();
    let answer = |preset: &str| {
        let event = json!({"session_id": "x", "cwd": world.project.join("tests"), "prompt": "more"});
        world.untouched(|| stop(&world, &format!("cd /; sandbox hook {preset}"), event))
    };
    assert!(says(&answer("claude-code"), "reason", "the value is off"));
    world.write("tests/test.sh", "true\n");
    assert!(says(&answer("codex"), "reason", "held until the user says yes"));
    world.ok("git checkout -q .; printf \"[[check]]\\nrun = 'true'\" >sandbox.toml");
    assert_eq!(answer("gemini")["decision"], "block");
    world.ok("git checkout -q .; echo right >value");
    assert!(says(&answer("gemini"), "systemMessage", "green"));
}

#[test]
fn each_session_is_sent_back_five_times_in_a_turn_on_the_host_and_inside() {
    let ask = |session, active| {
        format!("sandbox hook codex <<E\n{}\nE\n", json!({"session_id": session, "stop_hook_active": active}))
    };
    let script = [ask("a", false), ask("a", true).repeat(6), ask("../b", true), ask("a", false)].concat();
    for line in [script.clone(), agent("", &script)] {
        let out = broken().sh(&line).out;
        let answers: Vec<Value> = out.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let blocks: Vec<_> = answers.iter().map(|answer| answer["decision"] == "block").collect();
        assert_eq!(blocks, [true, true, true, true, true, false, false, true, true], "{out}");
        assert!(says(&answers[5], "systemMessage", "still red"));
    }
}

#[test]
fn a_fault_is_reported_and_neither_passed_as_green_nor_sent_back() {
    let hook = "sandbox hook claude-code";
    for (line, cause) in [
        (format!("{hook} --replace-checks --check no-such-program"), "judged nothing"),
        (format!("{hook} --no-such-flag"), "--no-such-flag"),
        (format!("rm -rf .git; {hook}"), "commit a sandbox.toml"),
        (format!("git rm -q --cached sandbox.toml; git commit -qm less; {hook}"), "commit a sandbox.toml"),
        (format!("echo '[[' >sandbox.toml; git commit -qam broken; {hook}"), "sandbox.toml: line 1"),
        (format!("echo '{{\"cwd\":' | {hook}; :"), "the hook's input"),
        (format!("{} | head -n 1; :", agent("", &format!("{hook} --check true"))), "no flag"),
        (
            format!("{} | head -n 1; :", agent("--replace-checks --check no-such-program", hook)),
            "judged nothing",
        ),
    ] {
        let answer = stop(&broken(), &line, json!({}));
        assert!(
            says(&answer, "systemMessage", "NOT verified") && says(&answer, "systemMessage", cause),
            "{answer}"
        );
    }
    broken().sh("sandbox hook aider").exits(2).says("claude-code, codex, gemini");
}

#[test]
fn init_installs_a_hook_that_works_and_a_config_where_there_is_none() {
    for (preset, file, event) in [
        ("claude-code", ".claude/settings.json", "Stop"),
        ("codex", ".codex/hooks.json", "Stop"),
        ("gemini", ".gemini/settings.json", "AfterAgent"),
    ] {
        let world = World::new(&[("Makefile", "test:\n\t@echo it is off; false\n")]);
        world.sh(&format!("sandbox init --hook {preset}")).exits(0).says("wrote sandbox.toml").says(file);
        let world = world.git();
        let command = world.json(file)["hooks"][event][0]["hooks"][0]["command"].clone();
        assert!(says(&stop(&world, command.as_str().unwrap(), json!({})), "reason", "it is off"));
        world.untouched(|| {
            world.sh(&format!("sandbox init --json --hook {preset}")).exits(0).has("/hook/added", false)
        });
    }
}

#[test]
fn init_keeps_the_other_settings_however_they_were_saved() {
    let (world, file) = (broken(), ".claude/settings.json");
    let own = "{\n\t\"z\": \"é\",\n\t\"hooks\": {\"Stop\": [{\"hooks\": [{\"command\": \"mine\"}]}], \"Other\": []},\n\t\"a\": 1\n}\n";
    let utf16: Vec<u8> = format!("\u{feff}{own}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [own.into(), format!("\u{feff}{}", own.replace('\n', "\r\n")).into_bytes(), utf16] {
        world.write(file, &saved);
        assert_eq!(
            world.ok(&format!("chmod 600 {file}; sandbox init --hook claude-code >&2; stat -c %a {file}")),
            "600\n"
        );
        let mut settings = world.json(file);
        let added = settings["hooks"]["Stop"].as_array_mut().unwrap().pop().unwrap();
        assert_eq!(added["hooks"][0]["command"], "sandbox hook claude-code");
        assert_eq!(settings.to_string(), serde_json::from_str::<Value>(own).unwrap().to_string());
        assert!(
            world.read(file).contains("\n\t\"z\"")
                && world.read(file).contains('\r') == saved.contains(&b'\r'),
            "{}",
            world.read(file)
        );
    }
    for unfit in ["{ \"a\" 1 }", "[]", "{\"hooks\": {\"Stop\": 1}}"] {
        world.write(file, unfit);
        world.untouched(|| world.sh("sandbox init --hook claude-code").exits(2).says(file).says("by hand"));
    }
    world.sh("ln -s $SHARED .codex; sandbox init --hook codex").exits(2).says("out of the project");
    World::new(&[]).sh("sandbox init --hook aider; ls").says("no stop hook").never_says("sandbox.toml");
}

#[test]
fn the_hook_judges_the_agents_project_wherever_its_shell_stands_and_a_new_prompt_starts_the_count_anew() {
    let world = broken();
    world.write("example/sandbox.toml", "[[check]]\nrun = 'true'");
    world.ok("git add -A; git commit -qm example");
    let answer = |prompt: &str| {
        let event = json!({"cwd": world.project.join("example"), "prompt": prompt});
        stop(&world, "GEMINI_PROJECT_DIR=$PWD sandbox hook gemini", event)["decision"] == "block"
    };
    assert_eq!(
        ["one", "one", "one", "one", "one", "one", "two"].map(answer),
        [true, true, true, true, true, false, true]
    );
    world.write(".gemini/settings.json", "{\n  // Mine.\n  \"ui\": {}\n}\n");
    world.ok("sandbox init --hook gemini && grep '// Mine' .gemini/settings.json");
}
