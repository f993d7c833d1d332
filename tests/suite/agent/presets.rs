//! Each preset under `sandbox agent`. A script stands in for its program, and finds its hook where that program would.

use super::broken;
use crate::support::*;
use crate::terminal::on_terminal;

/// The preset, its program, the folder of its conversations, and the arguments that resume one.
const AGENTS: [(&str, &str, &str, &str); 5] = [
    ("claude-code", "claude", ".claude/projects", "--continue"),
    ("codex", "codex", ".codex/sessions", "resume --last"),
    ("gemini", "gemini", ".gemini/tmp", "--resume latest"),
    ("aider", "aider", ".aider/sandbox", "--restore-chat-history"),
    ("opencode", "opencode", ".local/share/opencode", "--continue"),
];

fn with_stand_in(program: &str, script: &str) -> World {
    let world = broken();
    world.write(
        &format!("../bin/{program}"),
        format!("#!/bin/bash\n[ $1 != --version ] || exec echo 2.0.0\n{script}"),
    );
    assert_eq!(
        world.ok(&format!("command -v {program}")).trim(),
        world.path("bin").join(program).to_str().unwrap()
    );
    world
}

fn home(world: &World) -> Tree {
    tree(&world.path("home"))
}

#[test]
fn each_hook_is_wired_in_without_a_write_to_the_users_files_and_sends_the_gap_back() {
    for (preset, program, find_hook) in [
        (
            "claude-code",
            "claude",
            r#"while [ $1 != --settings ]; do shift; done; jq -r '.hooks.Stop[0].hooks[0].command' <<<$2"#,
        ),
        ("codex", "codex", r#"grep -oP 'hooks.Stop=.*command="\K[^"]*' <<<$*"#),
        (
            "gemini",
            "gemini",
            "jq -r '.hooks.AfterAgent[0].hooks[0].command' ~/.gemini/extensions/*/hooks/hooks.json",
        ),
    ] {
        let script = format!(
            "hook=$({find_hook})\n\
             while bash -lc \"$hook\" <<<'{{\"session_id\": \"x\"}}' | jq -er 'select(.decision == \"block\").reason' >/tmp/why\n\
             do grep 'the value is off' /tmp/why && echo right >value; done"
        );
        let world = with_stand_in(program, &script);
        world.ok(&format!("mkdir ~/.{program}; echo {{}} >~/.{program}/settings.json"));
        let before = home(&world);
        world.sh(&format!("sandbox agent {preset} --commit")).exits(0).says("landed 1 file");
        assert_eq!(before, home(&world));
    }
}

#[test]
fn a_conversation_lasts_with_its_scratch_whether_or_not_the_host_has_the_agents_folder() {
    for ((preset, program, folder, resume), on_host) in
        AGENTS.into_iter().flat_map(|one| [(one, false), (one, true)])
    {
        let script = format!(
            "mkdir -p ~/{folder}; echo >>~/{folder}/chat; echo turn $(wc -l <~/{folder}/chat): \"$@\""
        );
        let world = with_stand_in(program, &script);
        if on_host {
            world.ok(&format!("mkdir -p ~/{folder}"));
        }
        let (before, line) =
            (home(&world), format!("sandbox agent {preset} --replace-checks --check true --guard off"));
        world.sh(&line).exits(0).says("turn 1").never_says(resume);
        world
            .sh(&format!("{line} --scratch {preset}-1 -- 'it'\\''s $mine'"))
            .says("turn 2")
            .says(resume)
            .says("it's $mine");
        assert_eq!(before, home(&world), "{preset}");
    }
}

#[test]
fn only_this_scratchs_own_conversations_are_seen_and_resumed_in_either_tier() {
    let script = "cat ~/.claude/settings.json; ls ~/.claude/projects; echo args $1\n\
                  [[ ${!#} != fail ]] && touch ~/.claude/projects/own-chat";
    for wrapper in ["", "deny"] {
        let world = with_stand_in("claude", script).denying(&[libc::SYS_unshare, libc::SYS_mount]);
        world.ok("mkdir -p ~/.claude/projects; cd ~/.claude; echo my-settings >settings.json; touch projects/hosts-chat");
        let run = |more: &str| {
            let line = format!(
                "{wrapper} sandbox agent claude-code --network host --replace-checks --check true --guard off {more}"
            );
            world.sh(&line).exits(0).says("my-settings").never_says("hosts-chat")
        };
        run("--scratch a -- fail").says("exited with code 1");
        run("--scratch a").never_says("--continue");
        run("--scratch a").says("own-chat").says("--continue");
        run("--scratch a --fresh").says("own-chat").never_says("--continue");
        run("--scratch b").never_says("own-chat").never_says("--continue");
    }
}

#[test]
fn a_presets_key_login_and_host_are_its_own() {
    let url = format!("http://127.0.0.1:{}/", serve("right"));
    let login = "~/.claude/.credentials.json";
    let script = format!(
        "test -n \"$ANTHROPIC_API_KEY\" && sed s/old/renewed/ {login} >~/new && cat ~/new >{login} && curl -sf $ANTHROPIC_BASE_URL >value"
    );
    let world = with_stand_in("claude", &script);
    let blind = quote(&format!(
        "grep right value && test -z \"$ANTHROPIC_API_KEY\" && ! cat {login} && ! curl -sf {url}"
    ));
    world.ok(&format!(
        "mkdir ~/.claude; echo '{{\"accessToken\": \"made-up-old-login\"}}' >{login}; ANTHROPIC_API_KEY={TOKEN} ANTHROPIC_BASE_URL={url} \
         sandbox agent claude-code --commit --check {blind} && grep renewed {login}"
    ));
}

#[test]
fn what_aider_keeps_for_itself_does_not_land() {
    let world = with_stand_in(
        "aider",
        "mkdir .aider.tags.cache.v4; touch .aider.tags.cache.v4/db; echo right >value",
    );
    world.sh("sandbox agent aider --commit").exits(0).says("landed 1 file");
}

#[test]
fn an_agent_that_suspends_itself_is_woken_and_going_back_in_resumes_its_conversation() {
    let suspend = "import os, signal\nsignal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT])\n\
                   for stop in signal.SIGTSTP, signal.SIGSTOP: os.kill(0, stop); signal.sigwait([signal.SIGCONT])\n\
                   open('value', 'w').write(input('say>'))";
    let world = with_stand_in("claude", &format!("echo args $1; exec python3 -c {}", quote(suspend)));
    let steps = [
        ("say>", "no\n"),
        ("[b]ack in", "b\n"),
        ("args --continue", ""),
        ("say>", "right\n"),
        ("[l]and", "l\n"),
    ];
    on_terminal(&world, "sandbox agent claude-code", &steps).exits(0).never_says("Stopped");
    assert_eq!(world.read("value"), "right");
}
