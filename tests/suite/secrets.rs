//! What an agent neither sees nor lands by default: the user's secrets, and files that run outside the fence.

use crate::support::*;

fn project() -> World {
    let world = World::new(&[
        ("sandbox.toml", &format!("[[check]]\nrun = 'grep -q {} .env'", &TOKEN[..13])),
        (".gitignore", ".env"),
    ])
    .git();
    world.write(".env", format!("PORT=80\nAPI_TOKEN={TOKEN}\n"));
    world
}

#[test]
fn an_agent_sees_the_names_in_an_env_file_and_the_checks_its_values() {
    let (world, look) = (project(), "-- sh -c 'rev .env; touch a'");
    let backwards: String = TOKEN.chars().rev().collect();
    world
        .sh(&format!("sandbox agent --commit {look}"))
        .exits(0)
        .says("08=TROP")
        .says("NEKOT_IPA")
        .says("--read .env")
        .never_says(&backwards);
    world.sh(&format!("sandbox agent --read .env {look}")).says(&backwards);
    world
        .untouched(|| world.sh("sandbox agent --commit --read .env -- cp .env copy"))
        .exits(1)
        .says("secret")
        .never_says(TOKEN);
    assert!(world.read(".env").contains(TOKEN));
}

#[test]
fn an_agent_sees_no_login_in_gits_config() {
    let world = project();
    world.ok(&format!("git remote add origin https://me:{TOKEN}@forge.invalid/a; git config http.extraHeader 'Authorization: Basic {TOKEN}'"));
    world.sh("grep -c made-up .git/config").says("2");
    world
        .sh("sandbox agent -- sh -c 'git remote get-url origin; echo found $(grep -c made-up .git/config)'")
        .says("forge.invalid/a")
        .says("found 0");
}

#[test]
fn an_agent_cannot_spoil_the_users_login_and_gets_one_that_the_host_renews() {
    let (world, login) = (World::new(&[]), "~/.codex/auth.json");
    let write =
        |word: &str| format!("echo '{{\"token\": \"made-up-{word}-login\"}}' >~/new; mv ~/new {login}");
    world.ok(&format!("mkdir ~/.codex; {}", write("first")));
    world.ok(&format!("sandbox run --profile codex -- sh -c 'echo spoilt >{login}'; grep first {login}"));
    let waits = format!("for i in \\$(seq 1000); do grep -q second {login} && exit; sleep 0.01; done; false");
    world
        .during(&format!("sandbox run --profile codex --write $SHARED -- sh -c \"$PAUSE; {waits}\""), |_| {
            _ = world.ok(&write("second"))
        })
        .exits(0);
}

#[test]
fn files_that_a_changes_own_rules_ignore_do_not_land() {
    let world = World::new(&[("a", "")]).git();
    world.ok("sandbox agent --check true --commit -m Add -- sh -c 'mkdir node_modules; touch node_modules/p .env; printf \".env\\nnode_modules/\" >.gitignore'");
    assert_eq!(world.ok("git ls-files | xargs; ls -A | xargs"), ".gitignore a\n.git .gitignore a\n");
}

#[test]
fn a_file_that_runs_on_the_host_is_held_whatever_the_guards_mode() {
    let world = World::new(&[("a", "")]).git();
    world.ok("git config core.hooksPath own");
    for path in [
        ".envrc",
        "web/.vscode/tasks.json",
        ".github/workflows/ci.yml",
        ".mcp.json",
        ".claude/settings.json",
        "own/pre-commit",
    ] {
        let line =
            format!("sandbox apply --json --check true --guard off --commit {}", writes(&[(path, "x")]));
        world.untouched(|| world.sh(&line)).exits(3).has("/guard/findings/0/kind", "runs-on-host");
    }
    world.ok("sandbox commit --accept && test -e own/pre-commit");
}

#[test]
fn an_agent_gets_no_value_of_an_env_file_through_mcp() {
    let (world, backwards) = (project(), TOKEN.chars().rev().collect::<String>());
    for (name, scratch) in [("run", None), ("run", Some("s")), ("apply", None)] {
        let call = serde_json::json!({"name": name, "arguments": {"command": "rev .env; false", "scratch": scratch}});
        world.sh(&mcp_call("", &call)).says("structuredContent").never_says(&backwards);
        world.sh(&mcp_call("--read .env", &call)).says(&backwards);
    }
    let verify = serde_json::json!({"name": "verify", "arguments": {}});
    world.sh(&mcp_call("--check 'cat .env; false'", &verify)).says("PORT=80").never_says(TOKEN);
}
