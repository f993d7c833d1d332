//! What the fence stops. Each action is first shown to succeed without it.

mod diagnosis;
mod layouts;
pub mod network;
mod renames;
mod services;
mod settings;

use std::os::unix::net::UnixListener;

use rustix::process::Signal;

use crate::support::*;

const CONTAINER: [libc::c_long; 2] = [libc::SYS_unshare, libc::SYS_mount];

/// The action succeeds on the host, and fails in both tiers.
#[track_caller]
fn is_stopped(world: &World, action: &str) {
    for wrapper in ["", "deny"] {
        world.sh(&format!("{wrapper} sandbox run --env W -- sh -c 'echo started'")).says("started");
        world
            .sh(&format!("{wrapper} sandbox run --env W -- sh -c {}", quote(action)))
            .fails()
            .never_says(KEY)
            .never_says(TOKEN);
    }
    world.ok(action);
}

fn world() -> World {
    World::new(&[("a", "1")]).denying(&CONTAINER)
}

#[test]
fn no_write_reaches_the_host() {
    let world = world();
    world.ok("mkdir ~/.cache");
    let action = "for f in a $W/project/a $W/home/x $W/home/.cache/x $W/shared/x $W/bin/x $W/state/x; do echo 2 >$f; done; true";
    let all = || {
        content(tree(&world.path("")))
            .into_iter()
            .filter(|(path, _)| !path.starts_with("state") || path.ends_with("x"))
            .collect::<Vec<_>>()
    };
    let before = all();
    for wrapper in ["", "deny"] {
        world.untouched(|| {
            world
                .sh(&format!("{wrapper} sandbox run --env W -- sh -c {}", quote(action)))
                .exits(0)
                .says("dropped writes: a")
        });
        assert_eq!(before, all());
    }
    world.ok(action);
    assert_eq!(all().len(), before.len() + 5);
}

#[test]
fn secrets_cannot_be_read() {
    let world = world();
    world.ok("mkdir ~/.cargo; cp ~/.ssh/id_test ~/.cargo/credentials.toml; sandbox list; cp ~/.ssh/id_test $W/state/x");
    for action in [
        "cat $W/home/.ssh/id_test",
        "cat $W/home/.cargo/credentials.toml",
        "cat $W/state/x",
        "printenv MADE_UP_TOKEN",
    ] {
        is_stopped(&world, action);
    }
    is_stopped(&world, "cat /proc/$PPID/environ /proc/self/environ 2>/dev/null | grep -a MADE_UP_TOKEN");
    world
        .sh("sandbox run --env ARGUMENT=wiped -- cat /proc/1/cmdline")
        .exits(0)
        .says("sandbox")
        .never_says("wiped");
    world.sh("sandbox run --read ~ -- cat ~/.ssh/id_test").fails().never_says(KEY);
    world.sh("sandbox run --read ~/.ssh/id_test -- cat ~/.ssh/id_test").exits(0).says(KEY);
    world.sh("sandbox run --env MADE_UP_TOKEN -- printenv MADE_UP_TOKEN").exits(0).says(TOKEN);
}

#[test]
fn no_server_of_the_host_can_be_reached() {
    let (world, port) = (world(), serve("hello"));
    is_stopped(&world, &format!("curl -sf http://127.0.0.1:{port}/"));
    for name in ["project/s", "home/s", "shared/s"] {
        let _listener = UnixListener::bind(world.path(name)).unwrap();
        is_stopped(
            &world,
            &format!("python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('$W/{name}')\""),
        );
    }
    world.sh(&format!("sandbox run -- curl -sS http://127.0.0.1:{port}/")).fails().says("--forward-port");
    for flags in ["--network host".into(), "--profile networked".into(), format!("--forward-port {port}")] {
        world.sh(&format!("sandbox run {flags} -- curl -sf http://127.0.0.1:{port}/")).exits(0).says("hello");
    }
}

#[test]
fn the_proxy_passes_allowed_hosts_and_names_the_others() {
    let (world, allowed, other) = (world(), serve("first"), serve("second"));
    for tunnel in ["", "--proxytunnel"] {
        let fetch = |port| {
            world.sh(&format!("sandbox run --json --allow-host 127.0.0.1:{allowed} -- curl -sf {tunnel} http://127.0.0.1:{port}/"))
        };
        fetch(allowed).exits(0).has("/output_tail", "first");
        fetch(other).fails().has("/isolation/refused_hosts/0", format!("127.0.0.1:{other}"));
    }
}

#[test]
fn a_command_has_no_capability_and_cannot_get_one() {
    let world = world();
    is_stopped(&world, "unshare --user true");
    let status = world.ok("sandbox run -- cat /proc/self/status");
    for line in ["CapEff:\t0000000000000000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"] {
        assert!(status.contains(line), "{line}");
    }
    for kind in ["user", "mnt", "pid", "net", "ipc", "uts"] {
        assert_ne!(
            world.ok(&format!("readlink /proc/self/ns/{kind}")),
            world.ok(&format!("sandbox run -- readlink /proc/self/ns/{kind}"))
        );
    }
    assert_eq!(world.ok("sandbox run -- id -u"), world.ok("id -u"));
    world.ok(
        "sandbox run -- sh -c 'test -e /proc/sys/kernel/core_pattern -a ! -w /proc/sys/kernel/core_pattern'",
    );
}

#[test]
fn no_descriptor_of_the_caller_is_passed_on() {
    let world = world();
    world.ok("exec 7<~/.ssh/id_test; sh -c 'cat <&7'");
    world.sh("exec 7<~/.ssh/id_test; sandbox run -- sh -c 'cat <&7'").fails().never_says(KEY);
    world.untouched(|| {
        world.sh("sandbox run -- sh -c 'cat; chmod 600 /dev/stdin; echo 2 >/dev/stdin' <a").says("1")
    });
}

#[test]
fn no_process_outlives_a_run() {
    let world = world();
    for wrapper in ["", "deny"] {
        let daemon = sleeper();
        let start = format!("setsid {daemon} & while ! grep -qa ^sleep /proc/\\$!/cmdline; do :; done");
        world.ok(&format!("{wrapper} sandbox run -- sh -c \"{start}\""));
        assert!(!is_running(&daemon));
        world.sh(&format!("{wrapper} sandbox run --timeout 0.5 -- sh -c \"{start}; sleep 100\"")).exits(124);
        assert!(!is_running(&daemon));

        let mut child = world.spawn(&format!("exec {wrapper} sandbox run -- sh -c \"{start}; sleep 100\""));
        until("the daemon to start", || is_running(&daemon));
        signal(&child, Signal::KILL);
        child.wait().unwrap();
        until("the daemon to end", || !is_running(&daemon));
        assert_ne!(world.ok("ls $W/state/work"), "");
        until("the sweep", || world.ok("sandbox list >&2; ls $W/state/work").is_empty());
    }
}

#[test]
fn run_stands_in_for_its_command() {
    let world = World::new(&[("sub/f", "x"), ("sandbox.toml", "")]);
    assert_eq!(
        world.ok("cd sub; echo in | sandbox run -- sh -c 'pwd; cat'"),
        format!("{}/sub\nin\n", world.project.display())
    );
    assert_eq!(world.sh("sandbox run -- sh -c 'echo no >&2; exit 42'").exits(42).err, "no\n");
    world.sh("sandbox run -- sh -c 'kill -TERM $$'").exits(143);
    world.sh("sandbox run -- no-such-program").exits(127).says("could not start");
    world.sh("sandbox run -- sub/f").exits(126);
    world.sh("sandbox run -- yes | head -1").exits(141);
    let line = "exec sandbox run --write $SHARED -- sh -c \"trap 'exit 9' TERM; $PAUSE; sleep 20\"";
    world.during(line, |child| signal(child, Signal::TERM)).exits(9);
    world
        .sh("sandbox run --json --out logs -- sh -c 'echo y >sub/f; echo said'")
        .has("/change/files/0/path", "sub/f")
        .has("/passed", true);
    assert_eq!((world.read("logs/full-log.txt"), world.read("sub/f")), ("said\n".into(), "x".into()));
}

#[test]
fn ordinary_tools_find_what_they_need() {
    let script = "import getpass, multiprocessing, os, pty, socket, tempfile\n\
        socket.socketpair(); multiprocessing.Lock(); pty.openpty(); getpass.getuser(); tempfile.mkdtemp()\n\
        server = socket.create_server(('localhost', 0)); socket.create_connection(server.getsockname())\n\
        os.makedirs(os.path.expanduser('~/.cache/tool')); os.mkdir('d'); os.rename('t.py', 'd/t.py')\n\
        open('/dev/stdout', 'w').write('fine')";
    World::new(&[("t.py", script)]).sh("sandbox run -- python3 t.py").exits(0).says("fine");
}

#[test]
fn a_write_grant_never_opens_the_project() {
    let world = world();
    for wrapper in ["", "deny"] {
        world.untouched(|| {
            world
                .sh(&format!(
                    "{wrapper} sandbox run --write $W -- sh -c \"echo 2 >$PWD/a; echo ok >$SHARED/f\""
                ))
                .exits(0)
        });
        world.ok("grep ok $SHARED/f && rm $SHARED/f");
    }
    world.sh("sandbox run --write . -- true").exits(2).says("only a commit writes the project");
}

#[test]
fn a_config_widens_the_fence_only_once_it_is_trusted() {
    let world = World::new(&[
        ("sandbox.toml", "[fence]\nenv = [\"MADE_UP_TOKEN\"]\nhide = [\".env\"]"),
        (".env", KEY),
    ]);
    let show = "sandbox run -- printenv MADE_UP_TOKEN";
    world.sh(show).fails().says("sandbox trust");
    world.sh("sandbox run -- cat .env").fails().never_says(KEY);
    world.ok("sandbox run --trust-config -- printenv MADE_UP_TOKEN");
    world.sh("sandbox trust").exits(0).says("MADE_UP_TOKEN");
    world.ok(show);
    world.write("sandbox.toml", "profile = \"wide.toml\"");
    world.write("wide.toml", "env = [\"MADE_UP_TOKEN\"]");
    world.sh(show).fails();
    world.ok(&format!("sandbox trust && {show}"));
    world.write("wide.toml", "env = [\"MADE_UP_TOKEN\"]\nnetwork = \"host\"");
    world.sh(show).fails();
}

#[test]
fn a_hidden_path_gets_a_hint() {
    let world = world();
    world.write("../neighbour/lib", "x");
    world
        .sh("sandbox apply --check 'cat ../neighbour/lib' -- true")
        .exits(1)
        .says(&format!("--read {}", world.path("neighbour/lib").display()));
    world.ok("sandbox apply --read ../neighbour --check 'cat ../neighbour/lib' -- true");
}
