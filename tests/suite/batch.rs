//! `batch`, on one machine and over ssh.

use serde_json::{Value, json};

use crate::support::*;

const CHECK: &str = "--check 'grep -q [02468]$ a'";

fn proposal(n: usize) -> String {
    json!({"op": "search_replace", "path": "a", "search": if n % 7 == 6 { "absent" } else { "x" }, "replace": n.to_string()}).to_string()
}

fn world(jobs: usize) -> World {
    World::new(&[
        ("a", "x\n"),
        (
            "../jobs",
            &(0..jobs)
                .map(|n| format!("{}\n", json!({"id": n, "proposal": proposal(n)})))
                .collect::<String>(),
        ),
    ])
}

fn answers(out: &str) -> Vec<Value> {
    let mut answers: Vec<Value> = out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    answers.sort_by_key(|answer| answer["id"].as_u64());
    answers
}

#[test]
fn proposals_get_the_verdicts_that_they_get_one_at_a_time() {
    together_and_alone(70, 30);
}

#[test]
#[ignore = "slow"]
fn slow_a_thousand_proposals_get_the_verdicts_that_they_get_one_at_a_time() {
    together_and_alone(1000, 429);
}

fn together_and_alone(proposals: usize, greens: usize) {
    let world = world(proposals);
    let together = answers(&world.untouched(|| world.ok(&format!("sandbox batch -j 4 {CHECK} <../jobs"))));
    let one = format!(
        "jq -r .proposal ../jobs | while read -r p; do sandbox apply --json {CHECK} --proposal - <<<$p; rm -rf $W/state; done"
    );
    let brief = |answers: Vec<Value>| {
        answers.iter().map(|answer| (answer["verdict"].clone(), answer["change"].clone())).collect::<Vec<_>>()
    };
    assert_eq!(together.iter().filter(|answer| answer["verdict"] == "green").count(), greens);
    assert_eq!(brief(together), brief(answers(&world.ok(&one))));
}

#[test]
fn a_bad_line_gets_its_own_error_and_the_rest_go_on() {
    let world = world(0);
    let base = world.ok("cp -r . ../elsewhere; sandbox -C ../elsewhere batch --print-base");
    world.write("../p", proposal(2));
    let jobs = [
        json!("text"),
        json!({}),
        json!({"command": "echo 2 >a", "base": "other"}),
        json!({"command": ["sed", "-i", "s/x/4/", "a"], "base": base.trim()}),
        json!({"proposal_file": "../p"}),
    ];
    world.write("../jobs", format!("{{broken\n{}", jobs.map(|job| format!("{job}\r\n")).concat()));
    let answers = answers(&world.ok(&format!("sandbox batch {CHECK} --junit ../report.xml ../jobs")));
    let said: Vec<_> = answers
        .iter()
        .map(|answer| answer["error"]["code"].as_str().or(answer["verdict"].as_str()).unwrap())
        .collect();
    assert_eq!(said, ["bad_job", "bad_job", "bad_job", "wrong_base", "green", "green"]);
    assert_eq!(world.read("../report.xml").matches("<testsuite ").count(), 6);
}

#[test]
fn a_verdict_is_written_before_the_input_ends() {
    world(1).ok(&format!("(cat ../jobs; for i in $(seq 600); do test -s ../out && exit; sleep 0.1; done; false) | sandbox batch {CHECK} >../out"));
}

#[test]
fn commit_lands_one_winner_and_first_green_cancels_the_rest() {
    let (world, slow) = (world(5), sleeper());
    let landed = answers(&world.ok(&format!("sandbox batch --commit {CHECK} <../jobs; sandbox list")));
    assert_eq!(
        (landed.iter().filter(|answer| answer["committed"] == true).count(), world.read("a")),
        (1, "0\n".into())
    );
    let jobs = format!("{}\n{}\n", json!({"command": slow}), json!({"command": "echo 8 >a"}));
    let raced = answers(
        &world.ok(&format!("printf %s '{jobs}' | sandbox batch -j 2 --first-green --commit {CHECK}")),
    );
    assert!(raced[0]["error"]["code"] == "cancelled" && world.read("a") == "8\n" && !is_running(&slow));
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn over_ssh_each_job_gets_one_verdict_though_a_worker_is_killed() {
    let world = world(12);
    let ports = [(); 2]
        .map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|socket| socket.local_addr().unwrap().port());
    world.ok("cd ..; for k in host user; do ssh-keygen -q -t ed25519 -N '' -f $k; done; [ $(id -u) != 0 ] || mkdir -p /run/sshd");
    let mut servers = Vec::new();
    for (port, name) in ports.iter().zip(["steady", "doomed"]) {
        // Each connection notes its worker's pid, so that the doomed one can be ended by id.
        world.write(&format!("../{name}.sh"), format!("#!/bin/sh\necho $$ >>{0}/{name}.pids; PATH={0}/bin:$PATH HOME={0}/home WORKER={name} exec sh -c \"$SSH_ORIGINAL_COMMAND\"", world.path("").display()));
        let options = "-o ListenAddress=127.0.0.1 -o StrictModes=no -o UsePAM=no -o PidFile=none -o PasswordAuthentication=no";
        servers.push(world.spawn(&format!("exec /usr/sbin/sshd -D -f /dev/null -p {port} -h $W/host -o AuthorizedKeysFile=$W/user.pub -o ForceCommand=$W/{name}.sh {options}")));
        until("sshd", || std::net::TcpStream::connect(("127.0.0.1", *port)).is_ok());
    }
    let login = |port| {
        format!(
            "--worker \"1/ssh -F none -p {port} -i $W/user -o UserKnownHostsFile=$W/known -o StrictHostKeyChecking=no -o LogLevel=error 127.0.0.1\""
        )
    };
    let check = "if [ \\$WORKER = doomed -a -s $SHARED/doomed ]; then $PAUSE; exit; fi; cat a >>$SHARED/\\$WORKER; grep -q [02468]$ a";
    let line = format!(
        "$SOURCE/scripts/spread {} {} --dir $PWD -- --env WORKER --write $SHARED --check \"{check}\" <../jobs",
        login(ports[0]),
        login(ports[1])
    );
    let ran = world.during(&line, |_| {
        servers[1].kill().unwrap();
        world.ok("below() { echo $1; for c in $(pgrep -P $1); do below $c; done; }; kill -9 $(below $(tail -1 ../doomed.pids))");
    });
    for mut server in servers {
        server.kill().unwrap();
        server.wait().unwrap();
    }
    let answers = answers(&ran.exits(0).out);
    let verdicts: Vec<_> =
        answers.iter().map(|answer| (answer["id"].as_u64().unwrap(), answer["verdict"] == "green")).collect();
    assert_eq!(verdicts, (0..12).map(|n| (n, n % 2 == 0 && n != 6)).collect::<Vec<_>>());
    assert_eq!(
        world.ok("sort $SHARED/steady $SHARED/doomed | grep -v x | uniq -c | awk '{print $1}' | xargs"),
        "1 1 1 1 1 1 1 1 1 1 1\n"
    );
}
