//! Several commands in one scratch.

use super::*;

#[test]
fn a_second_command_joins_the_running_view_and_may_outlast_the_first() {
    each_way(|world| {
        world.ok("mkdir build; touch build/warm");
        let wait = |name| format!("for i in $(seq 3000); do [ -e {name} ] && break; sleep 0.01; done");
        let mut second = None;
        world
            .during("exec inside \"echo first | tee c >build/c; $PAUSE; cat joined\"", |_| {
                let script = format!("cat c build/c >joined; {}; echo second >f", wait("done"));
                second = Some(world.spawn(&format!("exec inside {}", quote(&script))));
                until("the second command", || world.ok("sandbox diff s").contains("joined\n@@ -0,0 +1,2"));
                world
                    .sh("sandbox list --json")
                    .has("/scratches/0/state", "running")
                    .has("/scratches/0/files", 2);
                world.ok("sandbox log s");
            })
            .exits(0)
            .says("first\nfirst");
        inside(&world, "touch done");
        Ran::of(second.unwrap(), "the second").exits(0);
        assert_eq!(inside(&world, "cat f"), "second\n");
    });
}

#[test]
fn one_that_joins_shares_the_network_and_another_scratch_does_not() {
    let world = project(WAYS[0]);
    let listen = "import socket, sys, time; s = socket.create_server(('127.0.0.1', 8000)); print(flush=True); time.sleep(60)";
    let connect = "python3 -c \"import socket; socket.create_connection(('127.0.0.1', 8000))\"";
    world.write("listen.py", listen);
    world.during("exec inside \"python3 listen.py | (read up; $PAUSE; kill 0)\"", |_| {
        inside(&world, connect);
        world.sh(&format!("sandbox run --scratch other -- {connect}")).exits(1).says("refused");
    });
}

#[test]
fn a_verb_that_has_to_wait_says_for_whom() {
    for verb in ["rebase s --check true --commit", "rewind s", "discard s"] {
        let (world, mut waiter) = (project(WAYS[0]), None);
        world
            .during("exec inside \"$PAUSE; echo late >c\"", |first| {
                waiter = Some(world.spawn(&format!("sandbox {verb} 2>$W/said")));
                let line =
                    format!("waiting for `sandbox run` (process {}), which is using scratch `s`", first.id());
                until("the waiting line", || {
                    std::fs::read_to_string(world.path("said")).is_ok_and(|said| said.contains(&line))
                });
            })
            .exits(0);
        Ran::of(waiter.unwrap(), verb).exits(0);
        assert_eq!(world.has("c"), verb.starts_with("rebase"));
    }
}
