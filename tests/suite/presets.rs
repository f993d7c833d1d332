//! The presets, against scripted stand-ins that print each agent program's formats and write its files as it does. No
//! real one is started.

use crate::support::*;

struct Agent {
    preset: &'static str,
    program: &'static str,
    flag: &'static str,
    success: &'static str,
    error: &'static str,
    limits: [&'static str; 2],
    tokens: u64,
    base_url: &'static str,
}

const AGENTS: [Agent; 5] = [
    Agent {
        preset: "claude-code",
        program: "claude",
        flag: "-p --output-format json",
        success: r#"echo '{"is_error":false,"total_cost_usd":0.1,"modelUsage":{"a":{"inputTokens":10,"outputTokens":5},"b":{"inputTokens":1,"outputTokens":1}}}'"#,
        error: r#"echo '{"is_error":true,"result":"Invalid API key"}'"#,
        limits: [
            r#"echo '{"is_error":true,"result":"API Error: Request rejected (429)"}'"#,
            r#"echo "{\"is_error\":true,\"result\":\"You've hit your session limit, resets 3pm\"}""#,
        ],
        tokens: 17,
        base_url: "ANTHROPIC_BASE_URL",
    },
    Agent {
        preset: "codex",
        program: "codex",
        flag: "exec --json --sandbox danger-full-access",
        success: r#"echo '{"type":"thread.started"}'; echo '{"type":"turn.completed","usage":{"input_tokens":10,"cached_input_tokens":4,"output_tokens":5}}'"#,
        error: r#"echo '{"type":"turn.failed","error":{"message":"no such model"}}'"#,
        limits: [
            r#"echo '{"type":"turn.failed","error":{"message":"You have hit your usage limit"}}'; exit 1"#,
            r#"echo '{"type":"turn.failed","error":{"message":"Selected model is at capacity."}}'; exit 1"#,
        ],
        tokens: 15,
        base_url: "OPENAI_BASE_URL",
    },
    Agent {
        preset: "gemini",
        program: "gemini",
        flag: "--approval-mode yolo --output-format json --skip-trust",
        success: r#"printf 'Loaded\n{\n  "stats": {"models": {"a": {"tokens": {"prompt": 9, "total": 12}}}}\n}\n'"#,
        error: r#"printf '{\n "error": {"type": "AuthError", "code": 41}\n}'"#,
        limits: [
            r#"echo '{"error":{"message":"Quota exceeded","code":429}}'; exit 1"#,
            r#"echo '{"error":{"message":"You have exhausted your capacity on this model.","code":1}}' >&2; exit 1"#,
        ],
        tokens: 12,
        base_url: "GOOGLE_GEMINI_BASE_URL",
    },
    Agent {
        preset: "aider",
        program: "aider",
        flag: "--yes-always --no-auto-commits --no-gitignore --analytics-log",
        success: r#"echo '{"event":"message_send","properties":{"prompt_tokens":7,"completion_tokens":2}}' >$7"#,
        error: "echo 'The LLM did not conform to the edit format.'",
        limits: ["echo 'litellm.RateLimitError: slow down'", "echo 'litellm.BadGatewayError: 502'"],
        tokens: 9,
        base_url: "OPENAI_API_BASE",
    },
    Agent {
        preset: "opencode",
        program: "opencode",
        flag: "run --standalone --auto --format json",
        success: r#"echo '{"type":"step_finish","part":{"tokens":{"input":3,"output":2,"reasoning":1}}}'"#,
        error: r#"echo '{"type":"error","error":{"name":"ProviderAuthError"}}'"#,
        limits: [
            "echo Rate limit reached; exit 1",
            r#"echo '{"type":"error","error":{"name":"APIError","data":{"statusCode":503}}}'"#,
        ],
        tokens: 6,
        base_url: "OPENAI_BASE_URL",
    },
];

/// A world in which `program` is this script, and comes first on PATH.
fn with_stand_in(program: &str, script: &str) -> World {
    let script = format!("#!/bin/sh\n[ $1 != --version ] || exec echo 2.0.0\n{script}");
    let world = World::new(&[("state", ""), (&format!("../bin/{program}"), &script)]);
    assert_eq!(
        world.ok(&format!("command -v {program}")).trim(),
        world.path("bin").join(program).to_str().unwrap()
    );
    world
}

const REPAIR: &str =
    "sandbox loop --json --out ../out --sleep 0.01 --write $SHARED --env SHARED --tests 'grep fixed state'";

#[test]
fn each_preset_reads_usage_errors_and_rate_limits() {
    for Agent { preset, program, flag, success, error, limits: [first, second], tokens, .. } in AGENTS {
        let world = with_stand_in(
            program,
            &format!(
                "echo \"$*\" >$SHARED/args; test -f /dev/stdin && cat >$SHARED/prompt; echo >>$SHARED/calls\n\
                 case $(wc -l <$SHARED/calls) in 1) {first};; 2) {second};; 3) {error};; *) echo fixed >state; {success};; esac"
            ),
        );
        let line = format!("{REPAIR} --runner {preset} --model m");
        let failure = if preset == "aider" { "no-change" } else { "fixer-failed" };
        world.sh(&line).exits(0).has("/attempts_run", 3).has("/attempts/1/rejected", failure);
        let args = world.read("../shared/args");
        assert!(
            args.contains(flag)
                && args.contains("--model m")
                && world.read("../shared/prompt").contains("grep fixed state"),
            "{args}"
        );
        assert_eq!(world.json("../out/taskstate.json")["budget"]["tokens"]["spent"], tokens);
        world.sh(&format!("{line} --max-tokens 100")).exits(0);

        let campaign = "sandbox loop --journal ../j --prompt-file $SHARED/args --stall-after 2 --sleep 0.01 --write $SHARED --env SHARED --check 'grep fixed state'";
        world.ok(&format!("rm $SHARED/calls; {campaign} --runner {preset}"));
    }
}

#[test]
fn an_agent_that_only_talks_of_rate_limits_is_not_waited_for() {
    let world =
        with_stand_in("claude", r#"echo '{"is_error":false,"result":"The rate limit code looks right."}'"#);
    world.sh(&format!("{REPAIR} --runner claude-code --max-time 30")).exits(3).has("/final", "capped");
}

#[test]
fn an_agent_reaches_the_base_url_that_the_user_has_set_and_the_checks_do_not() {
    for Agent { preset, program, base_url, .. } in AGENTS {
        let url = format!("http://127.0.0.1:{}/v1", serve("fixed"));
        let world = with_stand_in(program, &format!("curl -sf ${base_url} >state"));
        world.ok(&format!("{base_url}={url} {REPAIR} --runner {preset} --check '! curl -sf {url}'"));
    }
}

#[test]
fn a_refused_host_escalates_only_if_the_agent_has_not_reached_its_model() {
    let telemetry = format!("curl -sf -x $HTTP_PROXY --noproxy '' http://127.0.0.1:{}/", serve(""));
    for (first_run, code) in [(AGENTS[1].success, 0), (AGENTS[1].error, 3)] {
        let script = format!("{telemetry}; [ $SANDBOX_ATTEMPT = 1 ] || echo fixed >state; {first_run}");
        with_stand_in("codex", &script)
            .sh(&format!("{REPAIR} --runner codex"))
            .exits(code)
            .says("refused the fixer");
    }
}

#[test]
fn an_agents_login_writes_through_and_its_settings_do_not() {
    let in_place = r#"save() { echo '{"token": "made-up-new-login"}' >$1; }"#;
    let by_rename =
        r#"save() { echo '{"token": "made-up-new-login"}' >$1.tmp && mv $1.tmp $1 || cat $1.tmp >$1; }"#;
    for (preset, program, save, moved, folder, login) in [
        ("claude-code", "claude", by_rename, "", ".claude", ".credentials.json"),
        ("claude-code", "claude", by_rename, "CLAUDE_CONFIG_DIR=~/own", "own", ".credentials.json"),
        ("codex", "codex", in_place, "", ".codex", "auth.json"),
        ("codex", "codex", in_place, "CODEX_HOME=~/own", "own", "auth.json"),
        ("gemini", "gemini", by_rename, "", ".gemini", "oauth_creds.json"),
        ("opencode", "opencode", in_place, "", ".local/share/opencode", "auth.json"),
    ] {
        let files = format!("~/{folder}/{login} ~/{folder}/settings");
        let script = format!(
            "{save}; grep old ~/{folder}/{login} && for file in {files}; do save $file || exit; done && echo fixed >state"
        );
        let world = with_stand_in(program, &script);
        world.ok(&format!("mkdir -p ~/{folder}; echo '{{\"token\": \"made-up-old-login\"}}' | tee {files}"));
        world.ok(&format!("{moved} {REPAIR} --runner {preset} --check '! cat ~/{folder}/{login}'"));
        assert_eq!(world.ok(&format!("cat {files} | cut -d- -f3")), "new\nold\n", "{preset} {moved}");
    }
}

#[test]
fn what_aider_keeps_for_itself_stays_out_of_the_change() {
    let aider = "git rev-parse --git-dir || echo '.aider*' >.gitignore\n\
        mkdir .aider.tags.cache.v4; echo tags >.aider.tags.cache.v4/cache.db; echo fixed >state";
    for (world, files) in
        [(with_stand_in("aider", aider), "state\n"), (with_stand_in("aider", aider).git(), ".git\nstate\n")]
    {
        world.ok(&format!("{REPAIR} --runner aider --commit"));
        assert_eq!(world.ok("grep -q fixed state && ls -A"), files);
    }
}
