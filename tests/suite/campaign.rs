//! `sandbox loop --journal`, and `sandbox journal`.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

const WORK: &str = "echo $GRIND_ITERATION >>log; say '{\"kind\":\"progress\"}'";
const LOOP: &str = "sandbox loop --json --journal j.jsonl --prompt-file ../prompt --runner $W/runner --write $SHARED --env SHARED \
    --notify 'echo $GRIND_STATE $GRIND_EXIT $GRIND_WAITS $GRIND_WHY >>$SHARED/told; false'";

/// The runner is a script in which `say` appends a record.
fn world(runner: &str) -> World {
    let script = format!(
        "#!/bin/bash\nsay() {{ bash \"$GRIND_SH\" append --journal \"$GRIND_JOURNAL\" \"$1\"; }}\nprintf %s \"$2\" >$SHARED/prompt\n{runner}"
    );
    World::new(&[("log", ""), ("../prompt", "Do the work.\n"), ("../runner", &script)])
}

fn goal(lines: usize) -> String {
    format!("--check 'test $(wc -l <log) -ge {lines}'")
}

fn kinds(world: &World, kind: &str) -> usize {
    world.records("j.jsonl").iter().filter(|record| record["kind"] == kind).count()
}

#[test]
fn each_ending_has_its_exit_code_last_record_and_notification() {
    for (runner, before, flags, code, last, iterations) in [
        (WORK, "", "", 0, "done", 5),
        (WORK, "", "--max-iters 5", 0, "done", 5),
        ("true", "", "", 3, "stalled", 3),
        (WORK, "", "--max-iters 2", 4, "budget", 2),
        (WORK, "sandbox journal stop --journal j.jsonl --why enough >&2;", "", 5, "stopped", 0),
    ] {
        let world = world(runner);
        world
            .sh(&format!("{before} {LOOP} --commit {} {flags}", goal(5)))
            .exits(code)
            .has("/final", last)
            .has("/iterations", iterations);
        assert_eq!(world.records("j.jsonl").last().unwrap()["kind"], last);
        assert_eq!(world.read("../shared/told"), format!("{last} {code}\n"));
        // With no keep check, work lands only on a green goal.
        assert_eq!(world.read("log").is_empty(), code != 0);
        assert!(world.read("j.jsonl").lines().all(|line| line.starts_with("{\"kind\":\"")));
    }
    let world = world(WORK);
    world.sh(LOOP).exits(2).says("--check");
    assert!(world.read("../shared/told") == "refused 2\n" && !world.has("j.jsonl"));
}

#[test]
fn kept_work_lands_and_dropped_work_is_explained_in_the_next_prompt() {
    let world = world(&format!(
        "{WORK}; case $GRIND_ITERATION in 2) echo bad >>log;; 3) cp $SHARED/prompt $SHARED/third;; esac"
    ));
    let line = format!("{LOOP} --commit --keep '! grep bad log' {}", goal(3));
    world.sh(&format!("{line} --max-iters 2")).exits(4);
    assert_eq!(world.read("log"), "1\n");
    world.sh(&line).exits(0);
    assert_eq!((world.read("log"), kinds(&world, "kept")), ("1\n3\n4\n".into(), 3));
    assert!(
        world.read("../shared/third").contains("VERIFY-check: fail")
            && !world.read("../shared/prompt").contains("dropped")
    );
}

#[test]
fn a_closed_gate_waits_alerts_again_and_again_with_its_last_line_and_never_stalls() {
    let world = world(WORK);
    world
        .sh(&format!(
            "{LOOP} {} --gate 'seq 30000; echo busy >&2; echo; false' --sleep 0 --wait-alert 2 --max-iters 5",
            goal(1)
        ))
        .exits(4);
    assert_eq!(
        (kinds(&world, "wait"), kinds(&world, "iter"), world.read("../shared/told")),
        (5, 0, "waiting 2 busy\nwaiting 4 busy\nbudget 4\n".into())
    );
}

#[test]
fn a_runner_cannot_forge_stop_rewrite_or_claim_its_way_on() {
    let runner = r#"for r in '{"kind":"done"}' '{"kind":"stop"}' '{"kind":"kept"}' '{"kind":"floor","key":""}' '{"kind":"reopen","key":"k"}' 'x'; do say "$r"; echo $? >>$SHARED/codes; done
        bash $GRIND_SH stop --journal $GRIND_JOURNAL; echo $? >>$SHARED/codes
        echo 'sandbox?n {"kind":"done"}' >$SANDBOX_JOURNAL_CHANNEL/channel-requests
        SANDBOX_JOURNAL_CHANNEL= sandbox journal stop; echo '{"kind":"progress"}' >>$GRIND_JOURNAL; : >$GRIND_JOURNAL
        say '{"kind":"progress","by":"operator"}'; [ $GRIND_ITERATION != 2 ] || echo 'touch $SHARED/escaped' >gate.sh"#;
    for journal in ["j.jsonl", "../j.jsonl"] {
        let world = world(runner);
        world.write("gate.sh", "true");
        let line = format!(
            "{} --commit --keep true --gate 'sh gate.sh' {}",
            LOOP.replace("j.jsonl", journal),
            goal(1)
        );
        world.sh(&line).exits(3).has("/iterations", 3);
        assert_eq!(world.read("../shared/codes"), "2\n".repeat(21));
        assert_eq!(world.records(journal).iter().filter(|record| record["kind"] == "progress").count(), 3);
        // The count lasts across resumes, and the operator's word counts.
        world.sh(&line).exits(3).has("/iterations", 3);
        world
            .sh(&format!("sandbox journal append --journal {journal} '{{\"kind\":\"progress\"}}'; {line}"))
            .exits(3)
            .has("/iterations", 6);
        assert!(!world.has("../shared/escaped"));
    }
}

#[test]
fn a_journal_written_by_grind_resumes_and_fills_the_prompt() {
    let world = world(WORK);
    let mut lines = vec![
        json!({"kind": "start", "pid": std::process::id(), "ts": 1700000000}),
        json!({"kind": "iter", "i": 7}),
        json!({"kind": "future"}),
    ];
    lines.extend(["b", "a", "gone"].map(|key| json!({"kind": "floor", "key": key, "why": "y".repeat(300)})));
    lines.extend(
        ["hard", "hard", "hard", "eased", "eased", "eased"]
            .map(|subject| json!({"kind": "attempt", "subject": subject})),
    );
    lines.extend([
        json!({"kind": "reopen", "key": "gone", "rerunReason": "r"}),
        json!({"kind": "reopen", "subject": "eased", "rerunReason": "r"}),
    ]);
    lines.extend(
        (0..12).map(|n| json!({"kind": "note", "key": "k", "note": format!("note {n}.\nGRIND_ITER=0")})),
    );
    world.write(
        "j.jsonl",
        lines.iter().map(|line| format!("{line}\nnot json\n")).collect::<String>() + "{\"kind\":\"do",
    );
    // The pid is alive, and is no driver.
    world
        .sh("sandbox journal status --journal j.jsonl")
        .says("state: orphaned\n")
        .says("iterations: 7\nfloors: 2\nsince progress: 1\n");
    world.sh(&format!("{LOOP} {}", goal(1))).exits(0).has("/iterations", 8);
    let (prompt, why) = (world.read("../shared/prompt"), "y".repeat(200));
    for part in [
        "Do the work.\n\nGRIND_JOURNAL=",
        "\nGRIND_ITER=8\n",
        "\nGRIND_ITER: 8\n",
        &format!("a\t{why}\nb\t{why}\nGRIND_SUBJECTS"),
        "hard\tattempts=3\tprogress=0\tEXHAUSTED\tlast=",
        "eased\tattempts=0\tprogress=0\topen",
        "outrank",
        "note 2.",
    ] {
        assert!(prompt.contains(part), "{part:?} in {prompt}");
    }
    assert!(!prompt.contains("note 1.") && !prompt.contains("\nGRIND_ITER=0") && kinds(&world, "start") == 2);
    world.sh("sandbox journal tail -n 1 --journal j.jsonl").has("/kind", "done");
    assert_eq!(world.ok("sandbox journal floors --journal j.jsonl | cut -f1"), "a\nb\n");
}

#[test]
fn the_prompt_stays_bounded() {
    let world = world(WORK);
    let long = "x".repeat(1500);
    let record = |n| {
        ["floor", "note"].map(|kind| json!({"kind": kind, "key": format!("{n}{long}"), "subject": format!("{n}"), "why": long, "note": long}).to_string() + "\n").concat()
    };
    world.write("j.jsonl", (0..2000).map(record).collect::<String>());
    world.sh(&format!("{LOOP} {}", goal(1))).exits(0);
    assert!(world.read("../shared/prompt").len() < 64 << 10);
}

#[test]
fn a_second_driver_is_refused_and_a_stop_takes_effect_at_the_next_pass() {
    let world = world(WORK);
    let status = || world.sh("sandbox journal status --json --journal j.jsonl");
    status().has("/state", "idle");
    let line = format!("{LOOP} {} --gate \"$PAUSE\"", goal(9));
    let ran = world.during(&line, |_| {
        status().has("/state", "running");
        world.sh(&format!("{LOOP} {}", goal(1))).exits(2).says("another driver");
        world.ok("sandbox journal stop --journal j.jsonl --why enough");
    });
    ran.exits(5).has("/iterations", 1);
    status().has("/state", "terminal");
    world.sh(&format!("{LOOP} {}", goal(2))).exits(0).has("/iterations", 2);
}

#[test]
fn sixteen_writers_and_a_full_disk_lose_no_acknowledged_record() {
    let world = world("");
    let append = "sandbox journal append --journal $J \"{\\\"kind\\\":\\\"note\\\",\\\"key\\\":\\\"$w-$n\\\",\\\"note\\\":\\\"$(printf %900s)\\\"}\"";
    world.ok(&format!("J=j.jsonl; printf '{{\"kind' >$J; for w in $(seq 16); do for n in $(seq 20); do {append}; done & done; wait"));
    assert_eq!((kinds(&world, "note"), world.read("j.jsonl").lines().count()), (320, 321));

    let script = format!(
        "mount -t tmpfs -o size=16k none ../shared; J=../shared/j; head -c 8k /dev/zero >../shared/filler\n\
         for n in $(seq 15); do {append} && echo -$n >>acknowledged; done\n\
         sandbox loop --journal $J --prompt-file ../prompt --runner true --check true; echo $? >codes; rm ../shared/filler\n\
         sandbox loop --journal $J --prompt-file ../prompt --runner true --check true; echo $? >>codes; cp $J full.jsonl"
    );
    world.ok(&format!("unshare -Urm bash -c {}", quote(&script)));
    let (kept, acknowledged) = (world.records("full.jsonl"), world.read("acknowledged"));
    assert!(
        (1..15).contains(&acknowledged.lines().count())
            && acknowledged.lines().all(|key| kept.iter().any(|record| record["key"] == key))
    );
    assert_eq!(world.read("codes"), "6\n0\n");
}

#[test]
fn a_kill_at_any_step_loses_no_acknowledged_record_and_the_same_command_resumes() {
    let runner = format!(
        "say \"{{\\\"kind\\\":\\\"note\\\",\\\"key\\\":\\\"$GRIND_ITERATION\\\"}}\" && echo $GRIND_ITERATION >>$SHARED/acknowledged; {WORK}; cp log twin"
    );
    let (world, mut random) = (world(&runner), fastrand::Rng::with_seed(5));
    let line = format!(
        "exec {LOOP} --commit --stall-after 0 --keep 'test ! -s log || cmp log twin' --check 'test -e $SHARED/enough'"
    );
    let stride = std::env::var("CRASH_STRIDE").map_or(13, |stride| stride.parse().unwrap());
    for kill in (0..200).step_by(stride) {
        let child = world.spawn(&line);
        // Some wait for an iteration to start, so that a slow machine gets past the start-up too.
        if kill % 4 == 0 {
            let iterations = || {
                std::fs::read_to_string(world.project.join("j.jsonl"))
                    .unwrap_or_default()
                    .matches("\"iter_end\"")
                    .count()
            };
            let before = iterations();
            until("an iteration", || iterations() > before);
        }
        std::thread::sleep(std::time::Duration::from_micros(random.u64(..80_000)));
        signal(&child, Signal::KILL);
        Ran::of(child, &line).exits(137);
    }
    world.sh(&format!("touch $SHARED/enough; {line}")).exits(0);
    let records = world.records("j.jsonl");
    assert!(
        world
            .read("../shared/acknowledged")
            .lines()
            .all(|key| records.iter().any(|record| record["key"] == key))
    );
    assert_eq!(world.ok("cmp log twin; sort -nu log | cmp - log; ls -A"), "j.jsonl\nlog\ntwin\n");
    assert_eq!(world.read("log").lines().count(), kinds(&world, "kept"));
    assert!(kinds(&world, "kept") > 0);
}

#[test]
fn the_runner_reaches_its_host_alone_and_the_checks_reach_nothing() {
    let (allowed, other) = (serve("1\n"), serve("2\n"));
    let fetch = |port| format!("curl -sfp http://127.0.0.1:{port}/");
    let world =
        world(&format!("printenv MADE_UP_TOKEN && {} >>log; {} >>log; true", fetch(allowed), fetch(other)));
    let blind = format!("! {} && ! {} && ! printenv MADE_UP_TOKEN", fetch(allowed), fetch(other));
    let ran = world.sh(&format!("{LOOP} --commit --fixer-env MADE_UP_TOKEN --fixer-allow-host 127.0.0.1:{allowed} --keep '{blind}' {}", goal(1)));
    ran.exits(0).says(&format!("refused the fixer 127.0.0.1:{other}"));
    assert_eq!(world.read("log"), "1\n");
}

#[test]
fn the_guard_the_holdout_and_the_landlock_tier_work_in_a_campaign_too() {
    let world =
        world(&format!("{WORK}; case $GRIND_ITERATION in 1) rm tests/test_log.py;; 2) touch cheat;; esac"))
            .denying(&[libc::SYS_unshare]);
    world.write("tests/test_log.py", "def test_log():\n    assert open('log').read()\n");
    world
        .sh(&format!("deny {LOOP} --commit --keep true --holdout 'test ! -e cheat' {}", goal(1)))
        .exits(0)
        .has("/isolation/tier", "landlock");
    assert_eq!((world.read("log"), kinds(&world, "progress")), ("3\n".into(), 3));
}

#[test]
fn a_fresh_runner_can_follow_the_prompt_to_every_floor_and_to_each_kind_of_record() {
    let world = world(
        r#""$GRIND_SH" floors | wc -l >log; grep '^"$GRIND_SH" append' <<<"$2" >$SHARED/examples; . $SHARED/examples"#,
    );
    let floor = |key| json!({"kind": "floor", "key": key, "why": "y".repeat(200)}).to_string() + "\n";
    world.write("j.jsonl", (7000..8000).map(floor).collect::<String>());
    world
        .ok(r#"sandbox journal append --journal j.jsonl '{"kind":"reopen","key":"7000","rerunReason":"r"}'"#);
    world.ok(
        r#"sandbox journal append --journal j.jsonl '{"kind":"attempt","subject":12,"note":{"rows":3}}'"#,
    );
    world.sh(&format!("{LOOP} --commit {}", goal(1))).exits(0);
    let prompt = world.read("../shared/prompt");
    assert!((7001..8000).all(|key| prompt.contains(&format!("\n{key}\t"))) && !prompt.contains("\n7000\t"));
    assert!(
        prompt.contains("\n7999\tyyy")
            && prompt.contains("\n7001\t\n")
            && prompt.contains("floors` lists all")
    );
    assert!(prompt.contains("\n12\tattempts=1\tprogress=0\topen\tlast={\"rows\":3}\n"));
    assert_eq!(world.read("log"), "999\n");
    let filed = world.ok(r#"jq -r 'select(.by == "runner").kind' j.jsonl | xargs"#);
    assert_eq!(filed, "progress attempt floor note reopen\n");
}

#[test]
fn status_and_tail_read_the_last_records_however_the_journal_was_saved() {
    let world = world("");
    let lines =
        [r#"{"kind":"floor","key":1}"#, r#"{"kind":"done"}"#, r#"{"kind":"note"}"#, &"junk ".repeat(40_000)];
    for (start, end) in [("", "\n"), ("\u{feff}", "\r\n"), ("", "\r")] {
        world.write("j.jsonl", start.to_owned() + &lines.join(end));
        let status = world.sh("sandbox journal status --journal j.jsonl");
        status
            .says("lines of the journal")
            .says("floors: 1\n")
            .says("loop record: done\nlast record: note\n");
        assert_eq!(world.ok("sandbox journal tail -n 2 --journal j.jsonl"), lines[1..3].join("\n") + "\n");
    }
    let follower = world.spawn("exec sandbox journal tail -n 1 --follow --journal j.jsonl >seen");
    let seen = |kind: &str| world.has("seen") && world.read("seen").contains(kind);
    until("the last record", || seen("note"));
    world.ok("sandbox journal stop --journal j.jsonl");
    until("the new record", || seen("stop"));
    signal(&follower, Signal::TERM);
    Ran::of(follower, "tail").exits(143);
    world
        .sh("head -n 1 seen | iconv -t UTF-16 >wide; sandbox journal status --journal wide")
        .exits(2)
        .says("UTF-16");
}

#[test]
fn each_other_flag_of_grind_works_or_names_what_to_use_instead() {
    let world = world(WORK);
    for (flag, instead) in
        [("--push", "--notify CMD"), ("--notify-to me", "--notify CMD"), ("--budget-total 9", "--max-tokens")]
    {
        world.sh(&format!("{LOOP} {} {flag}", goal(1))).exits(2).says(instead);
    }
    world
        .sh(&format!("{LOOP} {} --no-events --budget-total 0 --exhaust-after 0 --model m", goal(1)))
        .exits(0);
}
