//! The presets, against scripted stand-ins that print each agent program's formats. No real one is started.

use crate::support::*;

struct Agent {
    preset: &'static str,
    program: &'static str,
    flag: &'static str,
    success: &'static str,
    error: &'static str,
    limit: &'static str,
    tokens: u64,
}

const AGENTS: [Agent; 5] = [
    Agent {
        preset: "claude-code",
        program: "claude",
        flag: "-p --output-format json",
        success: r#"echo '{"is_error":false,"total_cost_usd":0.1,"modelUsage":{"a":{"inputTokens":10,"outputTokens":5},"b":{"inputTokens":1,"outputTokens":1}}}'"#,
        error: r#"echo fixed >state; echo '{"is_error":true,"result":"Invalid API key"}'"#,
        limit: r#"echo '{"is_error":true,"result":"API Error: 529 Overloaded"}'"#,
        tokens: 17,
    },
    Agent {
        preset: "codex",
        program: "codex",
        flag: "exec --json --sandbox danger-full-access",
        success: r#"echo '{"type":"thread.started"}'; echo '{"type":"turn.completed","usage":{"input_tokens":10,"cached_input_tokens":4,"output_tokens":5}}'"#,
        error: r#"echo fixed >state; echo '{"type":"turn.failed","error":{"message":"no such model"}}'"#,
        limit: r#"echo '{"type":"turn.failed","error":{"message":"You have hit your usage limit"}}'; exit 1"#,
        tokens: 15,
    },
    Agent {
        preset: "gemini",
        program: "gemini",
        flag: "--approval-mode yolo --output-format json",
        success: r#"printf 'Loaded\n{\n  "stats": {"models": {"a": {"tokens": {"prompt": 9, "total": 12}}}}\n}\n'"#,
        error: r#"echo fixed >state; printf '{\n "error": {"type": "AuthError", "code": 41}\n}'"#,
        limit: r#"echo '{"error":{"message":"Quota exceeded","code":429}}'; exit 1"#,
        tokens: 12,
    },
    Agent {
        preset: "aider",
        program: "aider",
        flag: "--yes-always --no-auto-commits --no-gitignore --analytics-log",
        success: r#"echo '{"event":"message_send","properties":{"prompt_tokens":7,"completion_tokens":2}}' >$7"#,
        error: "echo 'The LLM did not conform to the edit format.'",
        limit: "echo 'litellm.RateLimitError: slow down'",
        tokens: 9,
    },
    Agent {
        preset: "opencode",
        program: "opencode",
        flag: "run --standalone",
        success: "echo done",
        error: "exit 1",
        limit: "echo Rate limit reached; exit 1",
        tokens: 0,
    },
];

#[test]
fn each_preset_reads_usage_errors_and_rate_limits() {
    for Agent { preset, program, flag, success, error, limit, tokens } in AGENTS {
        let script = format!(
            "#!/bin/sh\n[ $1 != --version ] || exec echo 2.0.0\necho \"$*\" >$SHARED/args; test -f /dev/stdin && cat >$SHARED/prompt; echo >>$SHARED/calls\n\
             case $(wc -l <$SHARED/calls) in 1|2) {limit};; 3) {error};; *) echo fixed >state; {success};; esac"
        );
        let world = World::new(&[("state", ""), (&format!("../bin/{program}"), &script)]);
        assert_eq!(
            world.ok(&format!("command -v {program}")).trim(),
            world.path("bin").join(program).to_str().unwrap()
        );
        let line = format!(
            "sandbox loop --json --out ../out --sleep 0.01 --write $SHARED --env SHARED --tests 'grep fixed state' --runner {preset} --model m"
        );
        world.sh(&line).exits(0).has("/attempts_run", 3).has("/attempts/1/passed", false);
        let args = world.read("../shared/args");
        assert!(
            args.contains(flag)
                && args.contains("--model m")
                && world.read("../shared/prompt").contains("grep fixed state"),
            "{args}"
        );
        assert_eq!(world.json("../out/taskstate.json")["budget"]["tokens"]["spent"], tokens);
        world.sh(&format!("{line} --max-tokens 100")).exits(if tokens == 0 { 2 } else { 0 });

        let campaign = "sandbox loop --journal ../j --prompt-file state --stall-after 2 --sleep 0.01 --write $SHARED --env SHARED --check 'grep fixed state'";
        world.ok(&format!(
            "rm $SHARED/calls; {} --runner {preset}",
            campaign.replace("-file state", "-file $SHARED/args")
        ));
    }
}

#[test]
fn an_agents_login_writes_through_and_its_settings_do_not() {
    let agent = "#!/bin/sh\necho new | tee ~/.codex/auth.json ~/.codex/config.toml >state";
    let world = World::new(&[
        ("../bin/codex", agent),
        ("../home/.codex/auth.json", "old\n"),
        ("../home/.codex/config.toml", "old\n"),
    ]);
    world.ok("sandbox loop --runner codex --tests 'cat state && ! cat ~/.codex/auth.json'");
    assert_eq!(world.ok("cat ~/.codex/auth.json ~/.codex/config.toml"), "new\nold\n");
}
