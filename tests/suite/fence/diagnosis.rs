//! `check --project`, and the hints that name a grant.

use crate::support::*;

/// The check says nothing, so all that is known of its failure is what the fence saw.
fn silent(check: &str) -> World {
    let config = format!("[[check]]\nname = 'test'\nrun = '''{{ {check}; }} >/dev/null 2>&1'''\n");
    let files =
        [("sandbox.toml", &*config), ("../lib/deep/a", "1"), ("../lib/b", "2"), ("../home/.toolrc", "3")];
    World::new(&files).denying(&[libc::SYS_unshare])
}

#[test]
fn the_config_that_is_printed_mends_a_red_that_the_fence_caused() {
    let port = serve("hello");
    for (wrapper, check, grant) in [
        ("", "cat ../lib/b && cat ../lib/deep/a".into(), "read = [\"../lib\"]".into()),
        ("", "cd; test -e .toolrc".into(), "read = [\"~/.toolrc\"]".into()),
        ("", "cat linked/a".into(), "read = [\"../lib/deep\"]".into()),
        ("", "test -n \"$MADE_UP_TOKEN\"".into(), "env = [\"MADE_UP_TOKEN\"]".into()),
        ("", "mkdir -p ~/.pyenv/lock".into(), "cache = [\"~/.pyenv\"]".into()),
        ("", format!("curl -f http://127.0.0.1:{port}/"), format!("forward_ports = [{port}]")),
        ("deny", "cat linked/a".into(), String::from("read = [\"../lib/deep\"]")),
    ] as [(&str, String, String); 7]
    {
        let world = silent(&check);
        world.ok("ln -s $W/lib/deep linked; mkdir ~/.pyenv");
        let ran =
            world.untouched(|| world.sh(&format!("{wrapper} sandbox check --project")).exits(1).says(&grant));
        let config = &ran.out[ran.out.find("\n[fence]\n").unwrap()..];
        world.write("sandbox.toml", world.read("sandbox.toml") + config);
        world
            .sh(&format!("sandbox trust && {wrapper} sandbox check --project"))
            .exits(0)
            .says("VERIFY-test: pass");
    }
}

#[test]
fn a_host_is_named_and_a_credential_is_never_offered() {
    let world = silent("cat ~/.netrc ~/.ssh/id_test; curl -f https://packages.invalid/");
    world.write("../home/.netrc", KEY);
    let found = world.sh("sandbox check --project --json").exits(1).never_says(KEY).json()["project"].clone();
    let config = found["config"].as_str().unwrap();
    assert!(config.contains("allow_hosts = [\"packages.invalid\"]"), "{config}");
    assert!(!config.contains(".netrc") && !config.contains(".ssh"), "{config}");
    assert_eq!(found["denied"]["credentials"].as_array().unwrap().len(), 2);
}

#[test]
fn a_red_of_the_projects_own_is_not_laid_on_the_fence() {
    silent("test -e ../absent")
        .sh("sandbox check --project")
        .exits(1)
        .says("saw nothing")
        .never_says("[fence]");
    World::new(&[]).sh("sandbox check --project").exits(2).says("check");
}

#[test]
fn a_link_that_leads_out_of_the_project_gets_a_hint_whatever_the_check_prints() {
    let world = silent("cat node_modules/a");
    world.ok("ln -s ../lib/deep node_modules");
    let flag = format!("--read {}", world.path("lib/deep").display());
    world.sh("sandbox apply -- touch new").exits(1).says("node_modules leads out").says(&flag);
    world.ok(&format!("sandbox apply {flag} -- touch new"));
}

#[test]
fn a_missing_module_is_not_blamed_on_the_network() {
    let world = World::new(&[]);
    world.sh("sandbox verify --check 'python3 -c \"import absent\"'").exits(1).never_says("no network");
    world.sh("sandbox verify --check 'echo getaddrinfo ENOTFOUND; false'").exits(1).says("no network");
}
