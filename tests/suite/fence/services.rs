//! Servers that run in the fence: published ports, and the manual's check with databases of its own.

use std::net::TcpListener;

use crate::support::*;

const SERVER: &str = "import http.server as h, socket, sys\n\
    h.HTTPServer.address_family = socket.AF_INET6 if ':' in sys.argv[1] else socket.AF_INET\n\
    server = h.HTTPServer((sys.argv[1], int(sys.argv[2])), h.SimpleHTTPRequestHandler)\n\
    server.timeout = 60; print('up', flush=True); server.handle_request()";

#[test]
fn a_published_port_reaches_a_server_in_the_fence_and_nothing_else_does() {
    let world = World::new(&[("serve.py", SERVER), ("page", "from the scratch")]);
    for address in ["127.0.0.1", "::1"] {
        // Both ports are ours on the host, so no request can reach a stranger.
        let (outer, inner) = (TcpListener::bind("127.0.0.1:0").unwrap(), serve("from the host"));
        let port = outer.local_addr().unwrap().port();
        let run = format!("sandbox run --publish {port}:{inner} -- python3 serve.py {address} {inner}");
        world.sh(&run).exits(2).says("cannot listen on port").says("--publish HOST_PORT:");
        drop(outer);
        until("the port to be free", || TcpListener::bind(("127.0.0.1", port)).is_ok());
        let fetch = format!("read -r && curl -sf http://127.0.0.1:{inner}/page http://127.0.0.1:{port}/page");
        assert_eq!(world.ok(&format!("{run} | ({fetch})")), "from the hostfrom the scratch");
    }
}

#[test]
fn a_port_that_cannot_be_published_is_refused() {
    let world = World::new(&[]).denying(&[libc::SYS_unshare]);
    for port in ["0", "65536", "80:", "a:1", "1:2:3"] {
        world.sh(&format!("sandbox run --publish {port} -- true")).exits(2).says("HOST_PORT:PORT");
    }
    world
        .sh("sandbox run --publish 8000 --forward-port 8000 -- true")
        .exits(2)
        .says("both published and forwarded");
    world.sh("deny sandbox run --publish 8000 -- true").exits(2).says("need the `namespaces` tier");
}

#[test]
fn work_under_nohup_outlives_a_hangup() {
    for (wrapper, lands) in [("nohup", true), ("env --default-signal", false)] {
        let world = World::new(&[("a", "1")]);
        let line =
            format!("exec {wrapper} sandbox apply --commit --write $SHARED --check \"$PAUSE\" -- cp a b");
        let ran = world.during(&line, |child| signal(child, rustix::process::Signal::HUP));
        assert_eq!((ran.code == 0, world.has("b")), (lands, lands), "{}", ran.err);
    }
}
