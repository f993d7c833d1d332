//! A kill, a full disk or a broken one at each step by which a scratch's stored state changes. `strace` injects them.
//! The suite tries a sample; with `CRASH_STRIDE=1` every step is tried.

use super::*;

const CALLS: &str = "mkdir,mkdirat,mknodat,link,linkat,rename,renameat,renameat2,unlink,unlinkat,write,pwrite64,fsync,fdatasync,syncfs";

/// A scratch with two checkpoints and an output to lose, in a project that has moved on since.
fn scratch_with_work(way: (&str, &str)) -> World {
    let world = project(way);
    world.ok("mkdir build; touch build/warm x.o");
    inside(&world, "echo one >c; rm -r d; touch build/own");
    inside(&world, "echo two >c");
    world.ok("echo moved >b; git commit -qam moved; mkdir -p $W/saved");
    world
}

#[test]
fn a_fault_at_any_step_of_a_scratchs_life_loses_no_work() {
    let stride = std::env::var("CRASH_STRIDE").map_or(13, |text| text.parse().unwrap());
    let sweep = |flags: &str, verb: &str, states: &[&str]| {
        let world = scratch_with_work(("", flags));
        // Each try starts from the same state folder.
        world.ok("cp -a $W/state $W/saved");
        let reset = "rm -f $SHARED/ran; chmod -R u+rwx $W/state; rm -r $W/state; cp -a $W/saved/state $W";
        let traced = |how: &str| world.sh(&format!("{reset}; strace -o $W/trace {how} sandbox {verb}"));
        traced(&format!("-e trace={CALLS}")).exits(0);
        let (trace, mut counts) = (world.read("../trace"), std::collections::BTreeMap::new());
        let calls = trace.lines().filter_map(|line| line.split_once('(')).map(|(call, _)| call);
        let steps: Vec<_> = calls
            .map(|call| (call, *counts.entry(call).and_modify(|count| *count += 1).or_insert(1)))
            .collect();
        assert!(steps.len() > 5, "{trace}");
        let tries = steps
            .iter()
            .flat_map(|step| ["signal=KILL", "error=ENOSPC", "error=EIO"].map(|fault| (step, fault)));
        let mut injected = 0;
        for ((call, nth), fault) in tries.step_by(if stride > 1 { stride * 2 + 2 } else { 1 }) {
            let ran = traced(&format!("-e trace={call} -e inject={call}:{fault}:when={nth}"))
                .never_says("panicked");
            injected +=
                usize::from(["INJECTED", "SIGKILL"].iter().any(|sign| world.read("../trace").contains(sign)));
            let seen = inside(
                &world,
                "test ! -e d -a -e build/own -a -e build/warm; git status -s | wc -l; cat b c",
            );
            let is_done = ran.code == 0 || world.has("../shared/ran");
            let allowed = &states[usize::from(is_done) * (states.len() - 1)..];
            assert!(
                allowed.iter().any(|state| seen == format!("2\nmoved\n{state}\n")),
                "{verb}, {call} {nth} {fault}: {seen}"
            );
        }
        assert!(injected > 0, "{verb}");
    };
    std::thread::scope(|scope| {
        for flags in ["", "--backend copy"] {
            let sweep = &sweep;
            scope.spawn(move || {
                let run = format!(
                    "run --scratch s --write $SHARED {flags} -- sh -c \"echo three >c; touch $SHARED/ran\""
                );
                sweep(flags, &run, &["two", "three"]);
                sweep(flags, "rewind s", &["two", "one"]);
                sweep(flags, "rebase s", &["two"]);
            });
        }
    });
}
