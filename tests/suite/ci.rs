//! Pull requests, reports for CI systems, and the MCP server.

use crate::support::*;

fn pull_request() -> World {
    let config = "protect = ['spec']\n[[check]]\nname = 'base'\nrun = '! grep -r evil src'";
    World::new(&[("sandbox.toml", config), ("src/a", "good"), ("spec", ""), (".gitignore", "*.o")]).git()
}

#[test]
fn a_pull_request_is_judged_by_its_bases_checks_rules_and_protection() {
    let verify = |change: &str| {
        let world = pull_request();
        world.ok(&format!("git checkout -qb pr; {change}; git commit -qam pr --allow-empty"));
        world.untouched(|| world.sh("sandbox verify --json --from main"))
    };
    verify("echo fine >src/a; touch x.o")
        .exits(0)
        .has("/verdict", "green")
        .has("/change/files/0/path", "src/a")
        .never_says("x.o");
    verify("echo evil >src/a; printf '[[check]]\\nrun = \"true\"' >sandbox.toml")
        .exits(1)
        .has("/checks/0/name", "base");
    verify("echo broken >sandbox.toml; git rm -q spec").exits(1).says("protected paths: spec");
    verify("echo hidden >.gitignore; touch hidden").exits(0).has("/change/files/1/path", "hidden");
    pull_request().sh("sandbox verify --from nowhere").exits(2);
}

#[test]
fn a_project_in_a_subfolder_keeps_the_bases_outer_rules_and_annotates_from_the_top() {
    let world =
        World::new(&[(".gitignore", "build/\n"), ("x/.gitignore", "/api/*.o\n"), ("x/api/a.c", "1")]).git();
    world.ok("cd x/api; mkdir build; touch build/out a.o hidden ../b.c; echo hidden >>../../.gitignore");
    let verify = "sandbox -C x/api verify --from HEAD --check";
    let change =
        world.sh(&format!("{verify} true --json")).exits(0).has("/change/files/0/path", "hidden").json();
    assert_eq!(change["change"]["files"].as_array().unwrap().len(), 1);
    for (locus, file) in [("a.c", "x/api/a.c"), ("../b.c", "x/b.c")] {
        world
            .sh(&format!("{verify} 'echo {locus}:1: error: no; false' --github"))
            .says(&format!("::error file={file},line=1,"));
    }
}

#[test]
fn a_submodule_that_moved_or_was_edited_is_a_change() {
    let changed = |step: &str| {
        let world = World::new(&[("lib/a", "1"), ("lib/b", "1")]);
        world.ok("cd lib; git init -q; git add .; git commit -qm one");
        let world = world.git();
        world.ok(&format!("cd lib; {step}"));
        let report = world.sh("sandbox verify --json --from HEAD --check true").exits(0).json();
        let files = report["change"]["files"].as_array().into_iter().flatten();
        let paths: Vec<_> = files.map(|file| file["path"].as_str().unwrap().to_owned()).collect();
        world.sh("sandbox verify --from HEAD --check true --protect lib").exits(i32::from(!paths.is_empty()));
        paths
    };
    assert!(changed("true").is_empty());
    assert_eq!(changed("echo 2 >a; git commit -qam two"), ["lib/a"]);
    assert_eq!(changed("echo 2 >b"), ["lib/b"]);
    assert_eq!(changed("rm -rf .git; git init -q; git add .; git commit -qm shallow"), ["lib/a", "lib/b"]);
    let not_checked_out = "git commit -qm two --allow-empty; cd ..; git add lib; rm -rf lib; mkdir lib";
    assert_eq!(changed(not_checked_out), ["lib/.subproject-commit"]);
}

#[test]
fn users_text_stays_text_in_each_report() {
    let say = "src/a,b.c:3: error: <b>&]]> 100%\x1b[2J\n\x07\n::set-output name=x::y\n````\n# heading\n";
    let world = World::new(&[("say", say), ("b.c", "")]);
    let ran = world.sh("GITHUB_ACTIONS=true GITHUB_STEP_SUMMARY=../summary sandbox apply --junit ../junit.xml --check 'cat say; false' --check true -- touch a").exits(1);
    let (gap, commands) = ran.out.rsplit_once("::\n").unwrap();
    assert!(gap.starts_with("::stop-commands::") && gap.contains("\n::set-output"));
    assert!(
        commands.lines().count() == 1
            && commands.starts_with("::error file=")
            && commands.contains("100%25")
            && commands.contains("%0A::set-output")
    );
    let summary = world.read("../summary");
    assert!(
        summary.starts_with("### sandbox: red\n\n- check `check")
            && summary.contains("\n`````text\n")
            && summary.ends_with("\n`````\n")
    );
    let read = "import xml.etree.ElementTree as x; r = x.parse('../junit.xml').getroot(); print(r.get('tests'), r.get('failures'), r.find('.//failure').text)";
    assert!(
        world
            .ok(&format!("python3 -c \"{read}\""))
            .starts_with("2 1 src/a,b.c:3: error: <b>&]]> 100%\n\\x07")
    );
}

#[test]
fn the_actions_script_verifies_against_the_base() {
    let world = pull_request();
    let action = "BASE=main ARGUMENTS='--junit ../junit.xml' $SOURCE/scripts/action";
    world
        .sh(&format!("git checkout -qb pr; echo evil >src/a; rm sandbox.toml; {action}"))
        .exits(1)
        .says("VERIFY-base: fail");
    world.ok(&format!("echo fine >src/a; {action}; test -s ../junit.xml"));
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn an_agent_gets_from_a_red_to_a_commit_through_the_official_client() {
    let world =
        World::new(&[("a", "1\n"), ("sandbox.toml", "[[check]]\nrun = 'grep 2 a || ! echo wanted 2'")]);
    world.sh("sandbox apply --scratch lax --replace-checks --check true -- sed -i s/1/9/ a && $TOOLS/venv/bin/python $SOURCE/tests/mcp_client.py").exits(0).says("all steps passed");
    assert_eq!(world.read("a"), "2\n");
}
