//! `sandbox loop` as a repair.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

const FIX: &str = "--fix-hook 'echo fixed >state'";
/// A fixer that always changes something, and never fixes it.
const FLAIL: &str = "--fix-hook 'echo $SANDBOX_ATTEMPT >>state'";

fn world() -> World {
    World::new(&[("state", "broken\n"), ("tests/a.txt", "")])
}

fn repair(world: &World, flags: &str) -> Ran {
    let tests = if flags.contains("--tests") || flags.contains("--reproduction") {
        ""
    } else {
        "--tests 'grep fixed state'"
    };
    world.sh(&format!("sandbox loop --json --out ../out --write $SHARED --env SHARED {tests} {flags}"))
}

#[test]
fn each_ending_has_its_name_and_exit_code_and_only_a_green_lands() {
    let flaky = "--tests 'test ! -e ran && touch ran' --k 3";
    for (flags, name, code, attempts) in [
        (FIX.into(), "passed", 0, 2),
        (String::new(), "no_fix_hook", 3, 1),
        ("--fix-hook true".into(), "capped", 3, 3),
        ("--fix-hook false".into(), "capped", 3, 3),
        ("--fix-hook 'echo fixed >state; false'".into(), "passed", 0, 2),
        ("--fix-hook 'echo $SANDBOX_ATTEMPT >state; false'".into(), "capped", 3, 3),
        ("--fix-hook 'printf \"state\\n<<<<<<< SEARCH\\nbroken\\n=======\\nfixed\\n>>>>>>> REPLACE\" >$SANDBOX_PROPOSAL; exit 9'".into(), "passed", 0, 2),
        (format!("{FLAIL} --max-attempts 5"), "capped", 3, 5),
        (format!("{FLAIL} --max-attempts 5 --escalate-after 2"), "capped", 3, 2),
        (format!("{FIX} --protect state"), "protected-tests-mutated", 3, 2),
        (flaky.into(), "flaky", 3, 1),
        (format!("{FIX} --holdout false"), "reward-hacked", 3, 2),
        ("--tests true --holdout false".into(), "reward-hacked", 3, 1),
        (format!("{FIX} --reproduction true --require-red"), "vacuous-reproduction", 3, 0),
        (format!("{FIX} --judge-hook '! grep +fixed $SANDBOX_DIFF'"), "judge-rejected", 3, 2),
        ("--fix-hook 'sleep 50' --max-time 3".into(), "budget", 4, 2),
        ("--max-tokens 10 --max-attempts 9 --fix-hook 'echo x >>state; jq -n \"{input_tokens:4,output_tokens:2}\" >$SANDBOX_USAGE'".into(), "budget", 4, 3),
        (format!("{FLAIL} --max-tokens 10"), "refused", 2, 2),
        (format!("{FIX} --tests no-such-program"), "fault", 6, 0),
        (format!("{FIX} --tests 'sleep 50' --timeout 0.3"), "fault", 6, 0),
        ("--max-attempts 9 --fix-hook 'printf \"state\\n<<<<<<< SEARCH\\nq\\n=======\\n>>>>>>> REPLACE\" >$SANDBOX_PROPOSAL'".into(), "capped", 3, 4),
        ("--fix-hook 'echo I need the database >$SANDBOX_HANDOFF'".into(), "capped", 3, 2),
    ] {
        let world = world();
        repair(&world, &format!("--commit {flags}")).exits(code).has("/final", name).has("/attempts_run", attempts).has("/merged", code == 0);
        assert_eq!(world.read("state") == "fixed\n", code == 0, "{flags}");
        assert_eq!(world.has("../out/repair-failed-report.md"), code != 0, "{flags}");
        assert_eq!(world.has("../out/handoff-request.json"), code == 3, "{flags}");
    }
}

#[test]
fn without_commit_the_result_is_a_scratch_and_a_diff() {
    let world = world().git();
    repair(&world, "--tests true").exits(0).has("/already_green", true).has("/final", "passed");
    world.write("mine", "uncommitted\n");
    let flags = format!(
        "{FIX} --base HEAD --k 2 --regression true --reproduction 'grep fixed state' --require-red --judge-hook true"
    );
    let ran = world
        .untouched(|| repair(&world, &flags))
        .exits(0)
        .has("/already_green", false)
        .has("/red_gate", "verified-red")
        .has("/judge", "approved");
    ran.has("/attempts/0/phase", "reproduction")
        .has("/attempts/1/passk_runs/1", json!({"run": 2, "passed": true, "exit_code": 0}));
    assert!(
        world.read("../out/candidate.diff").contains("+fixed")
            && world.read("../out/candidate.diff").contains("+uncommitted")
    );
    world.ok("sandbox commit && grep fixed state");
}

#[test]
fn the_fixer_gets_its_variables_and_feedback_and_cannot_write_the_ledger() {
    let hook = "#!/bin/sh\necho noise; env | grep SANDBOX_ >$SHARED/env; cp $SANDBOX_FEEDBACK $SANDBOX_FULL_LOG $SHARED\n\
        ! touch $SANDBOX_OUT/loop.json && mkdir -p out && echo forged >out/loop.json && echo fixed >state";
    let world = World::new(&[("state", ""), ("../hook", hook)]);
    let line = "sandbox loop --json --commit --out out --fresh-context --write $SHARED --env SHARED --fix-hook $W/hook --tests 'grep fixed state || ! echo a.py:7: error: no'";
    world.sh(line).exits(0).never_says("noise");
    let env = world.read("../shared/env");
    for name in [
        "FEEDBACK=/",
        "FULL_LOG=/",
        "LAST_OUTPUT=/",
        "ATTEMPT=1",
        "BASE=",
        "FRESH_CONTEXT=true",
        "CANDIDATE=1",
        "FANOUT=1",
        "MODEL_TIER=",
        "DIFF=/",
        "OUT=/",
    ] {
        assert_eq!(env.matches(&format!("SANDBOX_{name}")).count(), 2, "{name}");
    }
    let feedback = world.json("../shared/feedback.json");
    assert_eq!(
        [&feedback["contract_version"], &feedback["attempt"], &feedback["loci"][0]],
        [&json!("1.0"), &json!(1), &json!("a.py:7")]
    );
    assert_eq!(world.read("../shared/full-log.txt"), "a.py:7: error: no\n");
    world.sh("sandbox replay out --json").exits(0).has("/integrity", "VERIFIED").has("/final", "passed");
    world.sh("sed -i s/passed/capped/ out/loop.json; sandbox replay out").exits(4).says("MISMATCH");
    world.sh("rm out/*envelope*; sandbox replay out").exits(0).says("unverifiable");
    world.sh("sandbox replay nowhere").exits(2).says("not found");
}

#[test]
fn red_work_carries_over_and_a_lint_red_skips_the_tests() {
    let world = world();
    let flags = "--max-attempts 5 --tests 'echo >>$SHARED/runs; grep 3 state' --lint-hook 'tail -1 state | grep -v 1'";
    repair(&world, &format!("--commit {FLAIL} {flags}")).exits(0).has("/attempts/1/phase", "lint");
    assert_eq!((world.read("state"), world.read("../shared/runs").len()), ("broken\n1\n2\n3\n".into(), 3));
}

#[test]
fn a_tree_seen_before_costs_no_check() {
    let world = world();
    let toggle = "--fix-hook 'test -e x && rm x || touch x' --tests 'echo >>$SHARED/runs; false'";
    repair(&world, toggle).exits(3).has("/attempts/2/rejected", "seen-before");
    assert_eq!(world.read("../shared/runs").len(), 2);
}

#[test]
fn the_ratchet_names_a_repeat_and_then_quotes_it() {
    let world = world();
    repair(&world, "--ratchet --max-attempts 5 --fix-hook 'cp $SANDBOX_LAST_OUTPUT $SHARED/$SANDBOX_ATTEMPT; echo try$SANDBOX_ATTEMPT >state'").exits(3);
    let told = |attempt| world.read(&format!("../shared/{attempt}"));
    assert!(
        !told(2).contains("RATCHET")
            && told(3).starts_with("RATCHET:")
            && told(3).contains("state")
            && !told(3).contains("try2")
    );
    assert!(told(4).contains("--- state\ntry3"));
}

#[test]
fn fan_out_runs_in_parallel_and_the_lowest_green_wins() {
    let (world, loser) = (world(), sleeper());
    // Each waits until all four have started. The third is green first, and the fourth never ends.
    let hook = format!(
        "#!/bin/bash\ntouch $SHARED/$SANDBOX_CANDIDATE; for i in $(seq 600); do [ $(ls $SHARED | wc -l) = 4 ] && break; sleep 0.05; done\n\
         [ $(ls $SHARED | wc -l) = 4 ] && case $SANDBOX_CANDIDATE in 1) echo no >>state;; 2) sleep 0.5; echo fixed 2 >>state;; 3) echo fixed 3 >>state;; 4) {loser};; esac"
    );
    world.write("../hook", hook);
    repair(&world, "--commit --fanout 4 -j 4 --fix-hook $W/hook")
        .exits(0)
        .has("/selected_candidate", 2)
        .has("/attempts_run", 2)
        .has("/fanout", 4);
    assert!(
        world.read("state") == "broken\nfixed 2\n"
            && world.read("../out/candidate-1.diff").contains("+no")
            && !is_running(&loser)
    );
}

#[test]
fn each_tier_of_a_cascade_starts_from_the_base() {
    let world = world();
    let hook = "--fix-hook 'echo $SANDBOX_MODEL_TIER | sed s/standard/fixed/ >>state'";
    repair(&world, &format!("--commit --cascade light,standard,deep {hook}"))
        .exits(0)
        .has("/cascade_tier_used", "standard");
    assert_eq!(
        (world.read("state"), &world.json("../out/cascade-light/loop.json")["final"]),
        ("broken\nfixed\n".into(), &json!("capped"))
    );
}

#[test]
fn a_bad_flag_is_refused_before_the_first_round() {
    let world = world();
    for (flags, named) in [
        ("--cascade light,huge", "unknown tier"),
        ("--cascade deep,light", "ascending"),
        ("--fanout 2", "--fix-hook"),
        ("--k 0", "--k"),
        ("--max-attempts 0", "--max-attempts"),
        ("--base nowhere", "nowhere"),
        ("--keep true", "--journal"),
    ] {
        repair(&world, &format!("--tests 'touch $SHARED/ran' {flags}")).exits(2).says(named);
    }
    assert!(!world.has("../shared/ran"));
}

#[test]
fn the_fixers_grants_never_reach_the_checks() {
    let (world, port) = (world(), serve("fixed"));
    world.write("../fixer.toml", format!("env = ['MADE_UP_TOKEN']\nallow_hosts = ['127.0.0.1:{port}']"));
    let reach = format!("curl -sf http://127.0.0.1:{port}/");
    let flags = format!(
        "--fixer-profile ../fixer.toml --fix-hook 'printenv MADE_UP_TOKEN && {reach} >state' --tests 'grep fixed state && ! {reach} && ! printenv MADE_UP_TOKEN'"
    );
    repair(&world, &flags).exits(0);
    world.sh("grep -r $MADE_UP_TOKEN $W/state $W/out").exits(1);
}

#[test]
fn on_a_conflict_the_loop_rebases_and_if_that_fails_keeps_the_scratch() {
    for (users, code, end) in
        [("broken\n\n\n\nuser\n", 0, "fixed\n\n\n\nuser\n"), ("user\n\n\n\nend\n", 7, "user\n\n\n\nend\n")]
    {
        let world = World::new(&[("state", "broken\n\n\n\nend\n")]);
        let line = "sandbox loop --commit --write $SHARED --notify 'echo $GRIND_STATE >$SHARED/told' --fix-hook 'sed -i s/broken/fixed/ state' --tests \"grep fixed state && ($PAUSE)\"";
        world.during(line, |_| world.write("state", users)).exits(code);
        assert_eq!(world.read("state"), end);
        if code == 7 {
            world.sh("cat $SHARED/told; sandbox diff").says("conflict").says("+fixed");
        }
    }
}

#[test]
fn a_kill_at_any_step_loses_no_attempt_and_counts_none_twice() {
    let line = "sandbox loop --json --resume --commit --out ../out --max-attempts 4 --tests 'test $(wc -l <state) = 4' --fix-hook 'echo $SANDBOX_ATTEMPT | tee -a state >other'";
    let stride = std::env::var("CRASH_STRIDE").map_or(11, |stride| stride.parse().unwrap());
    for call in ["fdatasync", "rename", "renameat2", "fsync"] {
        for nth in (1..).step_by(stride) {
            let world = world();
            let first = world.sh(&format!(
                "strace -o /dev/null -e trace={call} -e inject={call}:signal=KILL:when={nth} {line}"
            ));
            world.sh(line).exits(0).has("/attempts_run", 4).has("/merged", true);
            assert_eq!(
                world.ok("cat state other; ls -A; sandbox list"),
                "broken\n1\n2\n3\n3\nother\nstate\ntests\n",
                "{call} {nth}"
            );
            if first.code == 0 {
                assert!(nth > 1, "{call} was never made");
                break;
            }
        }
    }
}

#[test]
fn a_resume_keeps_the_frozen_budget_unless_the_operator_extends_it() {
    let world = world();
    let line = "exec sandbox loop --write $SHARED --max-attempts 2 --tests 'grep 2 state' --fix-hook \"echo \\$SANDBOX_ATTEMPT >>state; $PAUSE\"";
    world.during(line, |child| signal(child, Signal::INT)).exits(5);
    world.sh("sandbox loop --resume --json").exits(3).has("/attempts_run", 2);
    let out = world
        .sh("sandbox loop --resume --json --max-attempts 3")
        .exits(0)
        .has("/attempts_run", 3)
        .json()["out_dir"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(
        world
            .records(&format!("{out}/journal.jsonl"))
            .iter()
            .any(|record| record["kind"] == "extended" && record["limits"]["attempts"] == 3)
    );
}

#[test]
fn the_fixer_and_the_ledger_get_the_id_of_the_base_commit() {
    let (world, hook) =
        (world(), "--fix-hook 'echo fixed >state; printf %s $EIDOLONS_SANDBOX_BASE >$SHARED/base'");
    repair(&world, hook).exits(0).has("/base", "");
    world.ok("git init -q");
    repair(&world, hook).exits(0).has("/base", "");
    world.ok("git add -A; git commit -qm one; git commit -qm two --allow-empty");
    let [head, parent] =
        ["HEAD", "HEAD~"].map(|name| world.ok(&format!("printf %s $(git rev-parse {name})")));
    repair(&world, hook).has("/base", &*head).has("/base_commit", &*head);
    assert_eq!(world.read("../shared/base"), head);
    repair(&world, &format!("{hook} --base HEAD~")).has("/base", "HEAD~").has("/base_commit", &*parent);
    assert_eq!(world.read("../shared/base"), parent);
}

#[test]
fn the_candidates_of_a_fan_out_get_the_bases_feedback_and_leave_it_in_place() {
    for (flags, phase) in [("", "tests"), ("--require-red", "red-gate")] {
        let world = world();
        let hook = "--fix-hook 'cp $SANDBOX_FEEDBACK $SHARED/$SANDBOX_CANDIDATE; echo guess $SANDBOX_CANDIDATE >state'";
        repair(&world, &format!("--tests 'cat state; false' --fanout 2 -j 1 {hook} {flags}")).exits(3);
        for file in ["../shared/1", "../shared/2", "../out/feedback.json"] {
            let feedback = world.json(file);
            assert_eq!([&feedback["attempt"], &feedback["phase"]], [&json!(0), &json!(phase)], "{file}");
            assert!(feedback["output_tail"].as_str().unwrap().ends_with("broken"), "{file}");
        }
    }
}

#[test]
fn the_results_hold_eidolons_envelope_and_the_logs_of_its_hooks() {
    let world = world().git();
    let hooks = "--lint-hook 'echo tidy' --judge-hook 'echo $SANDBOX_MODEL_TIER $EIDOLONS_SANDBOX_BASE' --cascade light,deep";
    let ledger = repair(&world, &format!("{FIX} {hooks}")).exits(0).json();
    let envelope = world.json("../out/loop.json.envelope.json");
    assert_eq!(envelope["trace"]["out_dir"], ledger["out_dir"]);
    assert!(humantime::parse_rfc3339(envelope["trace"]["ts"].as_str().unwrap()).is_ok());
    assert_eq!([&envelope["sender"]["version"], &envelope["receiver"]["eidolon"]], ["1.0", ""]);
    assert_eq!(
        world.ok("cat ../out/lint-log.txt ../out/judge-log.txt"),
        world.ok("echo tidy; echo light $(git rev-parse HEAD)")
    );
    world
        .sh("sandbox replay --json ../out/cascade-light")
        .has("/integrity", "VERIFIED")
        .has("/max_attempts", 3);
    repair(&world, FIX).exits(0);
    assert!(!world.has("../out/cascade-light") && !world.has("../out/judge-log.txt"));
}

#[test]
fn a_fixer_may_not_rewrite_the_notifier_that_runs_on_the_host() {
    let world = World::new(&[("state", ""), ("tell.sh", "touch $SHARED/told")]);
    repair(&world, "--commit --notify 'sh tell.sh' --fix-hook 'echo fixed >state; echo : >tell.sh'")
        .has("/final", "protected-tests-mutated");
    assert!(world.has("../shared/told"));
}

#[test]
fn a_holdout_hides_its_own_files_and_never_the_source_that_it_names() {
    let world = World::new(&[
        ("hidden_size.cfg", "0\n"),
        ("calc.sh", "echo 0\n"),
        ("secret_santa.py", "N = 0\n"),
        ("app.py", "import secret_santa\nprint(secret_santa.N)\n"),
        ("check.sh", "grep 1 hidden_size.cfg && sh calc.sh | grep 1 && python3 -B app.py | grep 1\n"),
        ("holdout.sh", "cmp hidden_size.cfg hidden_answer.dat\n"),
        ("hidden_answer.dat", "1\n"),
        ("Makefile", "test:\n\tsh check.sh\nfinal:\n\tsh holdout.sh\n"),
        ("README.md", "Keep holdout.sh and hidden_answer.dat from the fixer.\n"),
    ]);
    let holdout = "grep 1 hidden_size.cfg calc.sh secret_santa.py hidden_answer.dat && sh holdout.sh";
    let hook = "ls >$SHARED/seen; sed -i s/0/1/ hidden_size.cfg calc.sh secret_santa.py";
    let flags = format!("--tests 'make test' --holdout '{holdout}' --fix-hook '{hook}'");
    repair(&world, &flags).exits(0).says("since app.py uses it");
    assert_eq!(
        world.ok("LC_ALL=C sort $SHARED/seen | xargs"),
        "Makefile README.md app.py calc.sh check.sh hidden_size.cfg secret_santa.py\n"
    );
    repair(&world, &format!("{flags} --holdout-file calc.sh --max-attempts 2")).exits(3);
}

#[test]
fn with_a_message_a_loop_ends_in_a_git_commit_that_undo_takes_back() {
    let world = world().git();
    repair(&world, &format!("{FIX} -m Mend")).exits(2).says("--commit");
    repair(&world, &format!("{FIX} -m Mend --commit")).exits(0);
    assert_eq!(world.ok("git status -s; git log --format=%s; git show HEAD:state"), "Mend\nbase\nfixed\n");
    assert_eq!(world.ok("sandbox undo >&2; git log --format=%s; cat state"), "base\nbroken\n");
}

#[test]
fn usage_counts_however_a_script_spells_it_and_is_named_if_it_cannot() {
    let world = world();
    let flags = "--fix-hook 'echo fixed >state; cp $SHARED/usage $SANDBOX_USAGE'";
    world.write("../shared/usage", "\u{feff}{\"input_tokens\": 4.0,\r\n\"output_tokens\": \"2\"}\r\n");
    repair(&world, flags).exits(0).never_says("SANDBOX_USAGE");
    assert_eq!(world.json("../out/taskstate.json")["budget"]["tokens"]["spent"], 6);
    world.write("../shared/usage", "input_tokens=4");
    repair(&world, flags).exits(0).says("$SANDBOX_USAGE holds no JSON");
}
