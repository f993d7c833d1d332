//! Agents that work while nobody watches.

use serde_json::{Value, json};

use super::{SHARING, broken};
use crate::support::*;
use crate::terminal::Pane;

/// Stops what a failed test would leave behind.
struct Detached<'a>(&'a World);

impl Drop for Detached<'_> {
    fn drop(&mut self) {
        self.0.sh("sandbox stop s");
    }
}

fn detach<'a>(world: &'a World, flags: &str, script: &str) -> Detached<'a> {
    world.ok(&format!("sandbox agent --detach --scratch s {flags} -- sh -c {}", quote(script)));
    Detached(world)
}

#[track_caller]
fn wait_for(world: &World, field: &str, value: impl Into<Value>) {
    let value = value.into();
    until(&format!("{field} = {value}"), || {
        world.sh("sandbox list --json").json()["scratches"][0][field] == value
    });
}

#[test]
fn a_detached_agent_is_joined_from_another_tmux_and_left_and_lands_when_it_ends() {
    let world = broken();
    let _agent = detach(
        &world,
        "--commit -m 'Mend;'",
        "printf 'say>'; read word; echo heard $word; read _; echo $word >value",
    );
    world.sh("sandbox agent --detach --scratch s -- true").exits(2).says("sandbox attach s");
    let pane = Pane::open(&world, "sandbox attach");
    pane.sees("say>");
    pane.keys("r i g h t Enter").sees("heard right");
    pane.keys(r"'C-\'").sees("the agent works on");
    drop(pane);
    wait_for(&world, "activity", "working");
    let pane = Pane::open(&world, "sandbox attach s");
    pane.sees("heard right");
    pane.keys("Enter").sees("git commit: ");
    assert_eq!(world.ok("git log -1 --format=%s; cat value"), "Mend;\nright\n");
}

#[test]
fn no_fence_sees_the_socket_of_a_detached_agent() {
    let world = broken();
    let _agent = detach(&world, "", "read _");
    let ask = "cd $(echo $W/state/projects/*/named/s) && tmux -S tmux has-session";
    world.ok(ask);
    world.sh(&format!("sandbox run --scratch s -- sh -c \"{ask}\"")).fails();
}

#[test]
fn work_outlasts_a_stop_and_a_crash_and_the_same_name_resumes_it() {
    let world = broken();
    let _agent = detach(&world, "", "trap '' TERM; echo >>visits; sandbox activity waiting; read _");
    wait_for(&world, "activity", "waiting");
    world.sh("sandbox stop s").exits(0).says("stopped");
    world.sh("sandbox list --json").has("/scratches/0/activity", "ended");
    world.sh("sandbox attach s").exits(2).says("sandbox agent --scratch s");
    until("tmux to go", || world.sh("sandbox agent --detach --scratch s").code == 0);
    wait_for(&world, "activity", "waiting");
    world.ok("kill -9 $(ls $W/state/projects/*/named/s/supervisors | sort -n | tail -1)");
    wait_for(&world, "activity", "ended");
    world.sh("sandbox diff s --stat").says("2 insertions");
}

#[test]
fn what_keeps_a_detached_agent_from_starting_is_said_at_once() {
    let world = broken();
    world.sh("sandbox agent --detach -- no-such-program").exits(2).says("could not start");
    world.sh("sandbox agent --detach -m Words -- true").exits(2).says("--commit");
    world.sh("PATH=$W/bin sandbox agent --detach -- true").exits(2).says("apt install tmux");
}

#[test]
fn the_list_leads_with_who_needs_a_person_and_the_notifier_hears_of_it_as_data() {
    let world = broken();
    world.write(
        "../home/.config/sandbox/config.toml",
        "notify = 'echo \"$SANDBOX_SCRATCH $SANDBOX_EVENT $SANDBOX_DETAIL\" >>$SHARED/told'",
    );
    let _agent = detach(
        &world,
        SHARING,
        "echo right >value; sandbox hook codex </dev/null; until [ -e ../shared/on ]; do sleep 0.01; done",
    );
    wait_for(&world, "activity", "waiting");
    world.ok("sandbox run --scratch newer -- sh -c 'seq 3 >value'");
    let listed = world
        .sh("sandbox list --json")
        .has("/scratches/0/name", "s")
        .has("/scratches/0/overlaps", json!(["newer"]));
    listed
        .has("/scratches/0/verdict", "green")
        .has("/scratches/1/added", 3)
        .has("/scratches/1/activity", Value::Null);
    let pane = Pane::open(&world, "sandbox list --watch");
    pane.sees("waiting");
    world.write("../shared/on", "");
    pane.sees("ended");
    pane.keys("q").sees("exit 0 whole");
    until("the notices", || world.ok("sort $SHARED/told") == "s ended green\ns waiting \n");

    world.write("sandbox.toml", "notify = 'true'");
    world.sh("sandbox agent -- true").exits(2).says("notify");
    world.write("../home/.config/sandbox/config.toml", "notfy = 'true'");
    world.sh("git checkout -q .; sandbox agent -- true").exits(2).says("config.toml").says("notify");
}

#[test]
fn a_host_is_allowed_at_once_to_that_agent_alone_and_taken_back() {
    let (world, listener) = (broken(), std::net::TcpListener::bind("127.0.0.2:0").unwrap());
    let host = listener.local_addr().unwrap().to_string();
    let script = format!(
        "sandbox allow s {host}; curl -s http://{host}/ >../shared/refusal; until curl -s -o /dev/null -w %{{http_connect}} -p http://{host}/ | grep -q 200; do sleep 0.02; done; \
         touch ../shared/cut; read _"
    );
    let _agent = detach(&world, SHARING, &script);
    wait_for(&world, "refused_hosts", json!([host]));
    until("the refusal", || world.read("../shared/refusal").contains("the user can allow it"));
    world.ok(&format!("sandbox allow s {host}"));
    // The server never answers, so only the revocation ends the tunnel.
    let _open = listener.accept().unwrap();
    world.sh("sandbox show s --json").has("/hosts/refused", json!([]));
    world.sh(&format!("sandbox agent --scratch other -- curl -s http://{host}/")).says("sandbox refused");
    world.sh(&format!("sandbox verify s --check 'curl -sS http://{host}/'")).says("onnect");
    assert!(!world.has("../shared/cut"));
    world.ok(&format!("sandbox allow s {host} --revoke"));
    until("the tunnel's end", || world.has("../shared/cut"));
    world.sh(&format!("sandbox allow s {host} --revoke")).exits(2).says("has not granted");
    world.sh("sandbox allow s http://a.invalid/").exits(2).says("no host");
}

/// A TLS server that logs the key and the path of each request. `/slow` sends its second line only once it is told to.
const SERVER: &str = "import http.server, os, ssl, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        print(self.path, self.headers['x-api-key'], self.headers['x-other'], file=open('log', 'a'))
        self.send_response(302 if 'away' in self.path else 200); self.send_header('Location', 'https://other.invalid/'); self.end_headers()
        self.wfile.write(b'first\\n')
        for _ in range(3000 if 'slow' in self.path else 0):
            if not os.path.exists('got'): time.sleep(0.01)
        self.wfile.write(b'second\\n')
server, tls = http.server.HTTPServer(('127.0.0.1', 0), Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain('cert.pem', 'key.pem'); server.socket = tls.wrap_socket(server.socket, server_side=True)
print(server.server_port, file=open('new', 'w'), flush=True); os.rename('new', 'port')
for _ in range(8): server.handle_request()";

#[test]
fn a_presets_key_reaches_its_host_over_tls_and_never_the_agent() {
    let world = broken();
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    world.ok(&format!(
        "cd $SHARED; {new} -subj /CN=ca -keyout ca.key -out ca.pem; {new} -subj /CN=localhost -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
    ));
    let mut server = world.spawn(&format!("cd $SHARED; exec timeout 100 python3 -c {}", quote(SERVER)));
    until("the server", || world.has("../shared/port"));
    let script = "#!/bin/sh\ncat /proc/*/environ 2>/dev/null | tr '\\0' '\\n' | rev; get() { curl -sSN -H \"x-api-key: $ANTHROPIC_API_KEY\" -H \"x-other: $ANTHROPIC_API_KEY\" \"$@\"; }\n\
        get $ANTHROPIC_BASE_URL/slow | { read line; touch ../shared/got; echo $line $(cat); }; get -w ' %{http_code}' $ANTHROPIC_BASE_URL/away; get -X TRACE $ANTHROPIC_BASE_URL";
    world.write("../bin/claude", script);
    let run = |before: &str| {
        let url = "ANTHROPIC_BASE_URL=https://localhost:$(cat $SHARED/port)/v1";
        world.sh(&format!(
            "{before} ANTHROPIC_API_KEY={TOKEN} {url} sandbox agent claude-code --write $SHARED"
        ))
    };
    let backwards: String = TOKEN.chars().rev().collect();
    run("").says("UnknownIssuer").never_says(&backwards);
    assert!(!world.has("../shared/log"));
    run("rm $SHARED/got; SSL_CERT_FILE=$SHARED/ca.pem")
        .says("first second")
        .says(" 302")
        .says("not a proxy request")
        .never_says(&backwards);
    let placeholder = "sandbox-placeholder-for-ANTHROPIC_API_KEY";
    assert_eq!(
        world.read("../shared/log"),
        format!("/v1/slow {TOKEN} {placeholder}\n/v1/away {TOKEN} {placeholder}\n")
    );
    // Its own settings would send the placeholder elsewhere.
    run("mkdir ~/.claude; echo ANTHROPIC_BASE_URL >~/.claude/settings.json;")
        .says("ANTHROPIC_API_KEY enters the fence")
        .says(&backwards);
    signal(&server, rustix::process::Signal::TERM);
    server.wait().unwrap();
}
