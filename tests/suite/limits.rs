//! Runaway commands, each bounded in itself, end at their limit and leave nothing behind.

use crate::support::*;

/// The fence's mounts never show in the host's table, so this looks at that of every process.
fn is_mounted(world: &World) -> bool {
    let state = world.path("state").display().to_string();
    let mut processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes.any(|process| {
        std::fs::read_to_string(process.path().join("mounts")).is_ok_and(|table| table.contains(&state))
    })
}

#[test]
fn what_a_run_could_leave_behind_shows_while_it_runs() {
    let (world, daemon) = (World::new(&[]), sleeper());
    let line = format!("sandbox apply --write $SHARED --check \"setsid {daemon} & $PAUSE\" -- true");
    let look = |_: &_| {
        until("the daemon to start", || is_running(&daemon));
        assert!(is_mounted(&world));
        assert_ne!(world.ok("ls -A $W/state/work"), "");
    };
    world.during(&line, look).exits(0);
    assert!(!is_running(&daemon));
    until("the mounts to go", || !is_mounted(&world));
}

#[test]
fn a_runaway_ends_at_its_limit_which_the_verdict_names() {
    let daemon = sleeper();
    let fill = |path| format!("head -c 40M /dev/urandom >{path}; sleep 5");
    for (limit, setting, runaway) in [
        ("processes", "20", format!("for i in $(seq 60); do {daemon} & done; sleep 20")),
        ("memory", "'64M'", "python3 -c 'import time; x = b\"x\" * 300_000_000; time.sleep(20)'".into()),
        ("file_size", "'1M'", "head -c 5M /dev/zero >big".into()),
        ("output", "'1M'", "head -c 50M /dev/zero".into()),
        ("scratch", "'8M'", fill("big")),
        ("scratch", "'8M'", fill("${TMPDIR:-/tmp}/big")),
        ("time", "1", format!("setsid {daemon} & sleep 20")),
    ] {
        let world = World::new(&[("sandbox.toml", &format!("[fence.limits]\n{limit} = {setting}"))])
            .denying(&[libc::SYS_unshare]);
        for wrapper in ["", "deny"] {
            let ran = world.untouched(|| {
                world.sh(&format!(
                    "{wrapper} sandbox apply --json --commit --check {} {}",
                    quote(&runaway),
                    writes(&[("a", "")])
                ))
            });
            ran.exits(1).has("/checks/0/limit", limit).has("/isolation/limits", "watchdog");
            assert!(!is_running(&daemon));
            assert_eq!(world.ok("ls -A $W/state/work"), "");
            until("the mounts to go", || !is_mounted(&world));
        }
    }
}

#[test]
fn a_daemon_that_holds_the_pipe_does_not_hold_the_check() {
    let daemon = sleeper();
    let start = format!("{daemon} & until grep -qa ^sleep /proc/$!/cmdline; do :; done");
    World::new(&[]).ok(&format!("sandbox apply --timeout 50 --check '{start}' -- true"));
    assert!(!is_running(&daemon));
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn runtimes_that_reserve_much_address_space_fit_a_small_memory_limit() {
    let files = [
        ("sandbox.toml", "[fence.limits]\nmemory = '512M'\nprocesses = 16"),
        ("A.java", "class A { public static void main(String[] a) {} }"),
        ("a.go", "package main\nfunc main() {}"),
    ];
    World::new(&files).ok("sandbox run -- sh -c 'java A.java && go run a.go && node -e 1'");
}
