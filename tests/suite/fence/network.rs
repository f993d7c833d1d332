//! The ways through the fence's network: the user's own proxy, and the fence's loopback beside the host's.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::support::*;

/// Stands in for a company's proxy and for every host behind it, so it connects to nothing. It serves the files of a
/// folder, and keeps all that it is sent.
pub struct Company {
    pub port: u16,
    heard: Arc<Mutex<String>>,
}

impl Company {
    pub fn serving(folder: impl Into<std::path::PathBuf>) -> Self {
        let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), folder.into());
        let company = Self { port: listener.local_addr().unwrap().port(), heard: Arc::default() };
        let heard = company.heard.clone();
        std::thread::spawn(move || {
            for mut client in listener.incoming().take(2000).flatten() {
                let mut reader = BufReader::new(client.try_clone().unwrap());
                let mut head = || {
                    let lines =
                        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                    let head: String = lines.map(|line| line + "\n").collect();
                    heard.lock().unwrap().push_str(&head);
                    head
                };
                let mut request = head();
                if request.starts_with("CONNECT") {
                    let _ = client.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
                    request = head();
                }
                let target = request.split(' ').nth(1).unwrap_or_default().trim_start_matches("http://");
                let file = std::fs::read(folder.join(target.split_once('/').unwrap_or_default().1));
                let (status, mut body) = file.map_or((404, Vec::new()), |body| (200, body));
                let head = format!(
                    "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                    body.len()
                );
                body.retain(|_| !request.starts_with("HEAD"));
                let _ = client.write_all(&[head.as_bytes(), &body].concat());
                let _ = client.shutdown(std::net::Shutdown::Write);
                let mut rest = String::new();
                let _ = reader.read_to_string(&mut rest);
                heard.lock().unwrap().push_str(&(rest + "(closed)\n"));
            }
        });
        company
    }

    pub fn heard(&self) -> String {
        self.heard.lock().unwrap().clone()
    }
}

#[test]
fn an_allowed_host_is_reached_through_the_users_proxy_whose_login_stays_outside() {
    let world = World::new(&[("page", "from the company")]);
    let company = Company::serving(&world.project);
    let run = format!(
        "ALL_PROXY=http://me:p%40ss@127.0.0.1:{}/ sandbox run --allow-host in.invalid --",
        company.port
    );
    for (flag, line) in [("", "GET http://in.invalid/page"), ("--proxytunnel", "CONNECT in.invalid:80")] {
        assert_eq!(world.ok(&format!("{run} curl -sf {flag} http://in.invalid/page")), "from the company");
        assert!(company.heard().contains(line));
        world
            .sh(&format!("{run} curl -sf {flag} http://out.invalid/page"))
            .fails()
            .says("refused out.invalid:80");
    }
    assert_eq!(company.heard().matches("Proxy-Authorization: Basic bWU6cEBzcw==").count(), 2);
    assert!(!company.heard().contains("out.invalid"));
    world.sh(&format!("{run} env")).says("HTTPS_PROXY=http://127.0.0.1:").never_says("me:");
}

#[test]
fn only_the_request_that_was_judged_reaches_the_users_proxy() {
    let script = "import os, socket\n\
        proxy = socket.create_connection(('127.0.0.1', os.environ['http_proxy'].split(':')[2]))\n\
        proxy.sendall(b'POST http://in.invalid/ HTTP/1.1\\r\\nContent-Length: 4\\r\\n\\r\\nbodyGET http://out.invalid/ HTTP/1.1\\r\\n\\r\\n')\n\
        proxy.makefile().read()";
    for (fence, passes) in [("sandbox run --allow-host in.invalid --", false), ("", true)] {
        let world = World::new(&[("two.py", script)]);
        let company = Company::serving(&world.project);
        world.ok(&format!("http_proxy=http://127.0.0.1:{} {fence} python3 two.py", company.port));
        until("the proxy to hear it all", || company.heard().contains("(closed)"));
        assert!(company.heard().contains("body"));
        assert_eq!(company.heard().contains("out.invalid"), passes);
    }
}

#[test]
fn no_proxy_goes_direct_and_a_proxy_that_fails_is_named() {
    let (world, port, broken) = (World::new(&[]), serve("direct"), serve(""));
    let run = format!("sandbox run --allow-host 127.0.0.1:{port} -- curl -sf http://127.0.0.1:{port}/");
    assert_eq!(world.ok(&format!("HTTP_PROXY=127.0.0.1:{broken} {run}")), "");
    assert_eq!(
        world.ok(&format!("HTTP_PROXY=127.0.0.1:{broken} NO_PROXY=a.invalid,127.0.0.0/8 {run}")),
        "direct"
    );
    // The other end of a connection holds a port on which nothing listens.
    let held = std::net::TcpStream::connect(("127.0.0.1", broken)).unwrap();
    let deaf = held.local_addr().unwrap();
    world.sh(&format!("HTTP_PROXY={deaf} {run}")).fails().says(&format!("your proxy {deaf} failed"));
}

#[test]
fn a_tests_own_server_works_beside_an_allowed_port_of_the_host() {
    let script = "import http.server, sys, threading, urllib.request\n\
        own = http.server.HTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler)\n\
        threading.Thread(target=own.serve_forever, daemon=True).start()\n\
        for port in sys.argv[1], own.server_port: print(urllib.request.urlopen(f'http://localhost:{port}/a').read())";
    let (world, port) = (World::new(&[("both.py", script), ("a", "own")]), serve("host"));
    let run = format!("sandbox run --allow-host localhost:{port} -- python3 both.py {port}");
    assert_eq!(world.ok(&run), "b'host'\nb'own'\n");
}

#[test]
fn each_request_on_a_connection_goes_to_its_own_host() {
    let (world, [first, second]) = (World::new(&[]), ["first", "second"].map(serve));
    let run = format!("sandbox run --allow-host 127.0.0.1:{first} --allow-host 127.0.0.1:{second} --");
    assert_eq!(
        world.ok(&format!("{run} curl -s http://127.0.0.1:{first}?q http://127.0.0.1:{second}/")),
        "firstsecond"
    );
    // A proxy that is set for HTTPS alone gets no plain request.
    assert_eq!(
        world.ok(&format!("HTTPS_PROXY=127.0.0.1:{second} {run} curl -s http://127.0.0.1:{first}/")),
        "first"
    );
}
