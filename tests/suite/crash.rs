//! Commits and undos that are killed, or meet an error, at a chosen system call. `strace` injects the fault.

mod git;
mod queue;

use std::collections::BTreeMap;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

const APPLY: &str = "sandbox apply --commit --check true --proposal $W/change.diff";
const UNDO: &str = "sandbox undo";

/// The calls that can find the disk full or broken.
const WRITES: &str =
    "openat2,pwrite64,write,mkdir,mkdirat,symlinkat,linkat,rename,renameat2,fsync,fdatasync,syncfs";
/// With `WRITES`, every call by which a commit changes anything.
const OTHER_STEPS: &str = "fchmod,utimensat,unlink,unlinkat";
/// The fence's helper makes none of these, so `strace` may follow it, which lets the kernel filter the calls.
const OURS_ALONE: [&str; 6] = ["openat2", "pwrite64", "fchmod", "utimensat", "renameat2", "unlinkat"];
/// The flags that make `strace` note the steps for `kills`.
const NOTING: &str = "-o $W/trace -s 4096 -e signal=none -e trace=mkdir,linkat,rename,renameat2,fsync,fdatasync,unlink,unlinkat";
const KILL: &str = "signal=KILL";

/// Runs `line`, with a fault as it enters the `nth` such call of a thread.
fn with_fault(world: &World, line: &str, (call, nth): (&str, usize), fault: &str) -> Ran {
    let strace = |flags, fault| {
        format!("exec strace {flags} -o $W/trace -e trace={call} -e inject={call}:{fault}:when={nth} {line}")
    };
    let _ = std::fs::remove_file(world.path("trace"));
    let trace = || std::fs::read_to_string(world.path("trace")).unwrap_or_default();
    let ran = if !OURS_ALONE.contains(&call) {
        world.sh(&strace("", fault))
    } else if fault != KILL {
        world.sh(&strace("-f --seccomp-bpf", fault))
    } else {
        // With the kernel's filter `strace` cannot send a signal, so it holds the call up and we send it.
        let child = world.spawn(&strace("-f --seccomp-bpf", "delay_enter=100s"));
        until(&format!("{call} {nth}"), || {
            let (trace, mut counts) = (trace(), BTreeMap::new());
            let mut callers = trace.lines().filter_map(|line| line.split_once(&format!(" {call}(")));
            let held = callers
                .find(|(id, _)| *counts.entry(*id).and_modify(|count| *count += 1).or_insert(1) == nth);
            let held = held.and_then(|(id, _)| Pid::from_raw(id.trim().parse().unwrap()));
            held.map(|id| kill_process(id, Signal::KILL).unwrap()).is_some()
        });
        // It would sit the delay out.
        signal(&child, Signal::KILL);
        return Ran::of(child, line);
    };
    let sign = if fault == KILL { "killed by SIGKILL" } else { "(INJECTED)" };
    assert!(trace().contains(sign), "the fault never came: {}", strace("", fault));
    ran
}

/// A project with so many plain files, and a change that does one of everything to it.
struct Subject {
    world: World,
    /// The tree before and after the change.
    sides: [BTreeMap<PathBuf, (u32, Vec<u8>)>; 2],
    is_new: bool,
}

impl Subject {
    fn new(files: usize) -> Self {
        let world = World::new(&[
            ("gone/deep/a", "1"),
            ("becomes-folder", "2"),
            ("becomes-file/b", "3"),
            ("tool", "4"),
        ]);
        (0..files).for_each(|n| world.write(&format!("many/{n}"), "old\n"));
        let change = "rm -r gone becomes-*; mkdir -p becomes-folder new/deep; echo 5 | tee becomes-file becomes-folder/c new/deep/d many/e; chmod +x tool; ln -s tool link; sed -i s/old/new/ many/*";
        world.ok(&format!("sandbox apply --scratch s -- sh -c '{change}' && sandbox diff s >$W/change.diff"));
        let old = content(world.tree());
        // The first commit also sets the state folder up, so it makes more calls than those that follow.
        world.ok(&format!("{APPLY} && {UNDO} && {APPLY}"));
        Self { sides: [old, content(world.tree())], world, is_new: true }
    }

    /// Runs `verb` by `how`, from the tree that it starts from, and sees that the next command leaves the tree wholly
    /// old or wholly new.
    fn run(&mut self, verb: &str, how: impl FnOnce(&World) -> Ran) {
        let (world, from_new) = (&self.world, verb == UNDO);
        if self.is_new != from_new {
            world.ok(if from_new { APPLY } else { UNDO });
        }
        let ran = how(world).never_says("panicked");
        world.ok(
            "sandbox list && cd $W/state/projects/* && rm -rf scratches/* logs/* && test -z $(ls commit)",
        );
        let now = content(world.tree());
        let claim =
            format!("{verb}, after {:?}", world.read("../trace").lines().rev().take(3).collect::<Vec<_>>());
        assert!(self.sides.contains(&now), "the tree is neither old nor new: {claim}");
        self.is_new = now == self.sides[1];
        assert!(ran.code != 0 || self.is_new != from_new, "it claimed success: {claim}");
    }

    fn trace(&mut self, verb: &str, flags: &str) -> String {
        self.run(verb, |world| world.sh(&format!("strace -o $W/trace {flags} {verb}")));
        self.world.read("../trace")
    }

    fn inject(&mut self, verb: &str, step: (&str, usize), fault: &str) {
        self.run(verb, |world| with_fault(world, verb, step, fault));
    }

    /// Each of these calls that `verb` makes, with its number among those of its name. Unless `whole`, they start
    /// with the intent record.
    fn steps(&mut self, verb: &str, calls: &str, whole: bool) -> Vec<(String, usize)> {
        let trace = self.trace(verb, &format!("-s 4096 -e trace={calls}"));
        let (mut counts, mut started, mut steps) = (BTreeMap::new(), whole, Vec::new());
        for (call, arguments) in trace.lines().filter_map(|line| line.split_once('(')) {
            let nth = *counts.entry(call).and_modify(|count| *count += 1).or_insert(1);
            started |= arguments.contains("/commit/staging");
            // How many files `apply` opens before it commits depends on the clock. An undo makes files the same way.
            let counts = call != "openat2" || verb == UNDO && arguments.contains("O_CREAT");
            steps.extend((started && counts && !call.starts_with('-')).then(|| (call.to_owned(), nth)));
        }
        steps
    }
}

/// Every `stride`th call in `$W/trace` from the first that names `start` on, each as the flags that make `strace` kill
/// there. `scripts/sweep` tries them all.
fn kills(world: &World, start: &str, stride: usize) -> Vec<String> {
    let (trace, mut counts, mut started, mut kills) =
        (world.read("../trace"), BTreeMap::new(), false, Vec::new());
    for (call, arguments) in trace.lines().filter_map(|line| line.split_once('(')) {
        let nth = *counts.entry(call).and_modify(|count| *count += 1).or_insert(1);
        started |= arguments.contains(start);
        kills.extend(
            started.then(|| format!("-o $W/trace -e trace={call} -e inject={call}:{KILL}:when={nth}")),
        );
    }
    assert!(kills.len() > 10, "only {} steps were found", kills.len());
    let stride = scripted_stride().unwrap_or(stride);
    println!("{} of {} steps from {start} on", kills.len().div_ceil(stride), kills.len());
    kills.into_iter().step_by(stride).collect()
}

/// Injects a fault at every `stride`th step of a commit and of its undo.
fn sweep(files: usize, fault: &str, stride: usize) {
    let mut subject = Subject::new(files);
    let calls = if fault == KILL { format!("{WRITES},{OTHER_STEPS}") } else { WRITES.into() };
    for verb in [APPLY, UNDO] {
        let steps = subject.steps(verb, &calls, files < 1000);
        assert!(steps.len() > 2 * files + 20, "only {} steps were found", steps.len());
        for (call, nth) in steps.iter().step_by(stride) {
            subject.inject(verb, (call, *nth), fault);
        }
        println!(
            "{fault}, {files} files: {} of {} steps of `{verb}`",
            steps.len().div_ceil(stride),
            steps.len()
        );
    }
}

/// What `scripts/sweep` asks for in place of the suite's samples.
fn scripted_stride() -> Option<usize> {
    std::env::var("CRASH_STRIDE").ok().map(|stride| stride.parse().unwrap())
}

/// Only the script takes the time for a thousand files too.
fn sweep_small_and_large(fault: &str, stride: usize) {
    sweep(2, fault, scripted_stride().unwrap_or(stride));
    scripted_stride().into_iter().for_each(|stride| sweep(1000, fault, stride));
}

#[test]
fn a_commit_or_undo_killed_at_any_step_leaves_the_tree_old_or_new() {
    sweep_small_and_large(KILL, 5);
}

#[test]
fn a_commit_or_undo_that_meets_a_full_disk_at_any_step_leaves_the_tree_old_or_new() {
    sweep_small_and_large("error=ENOSPC", 6);
}

#[test]
fn a_commit_or_undo_that_meets_an_io_error_at_any_step_leaves_the_tree_old_or_new() {
    sweep_small_and_large("error=EIO", 7);
}

#[test]
fn a_file_system_without_exchange_is_as_safe_at_any_step() {
    let mut subject = Subject::new(2);
    let plain = "-e trace=renameat,renameat2 -e inject=renameat2:error=EINVAL";
    for verb in [APPLY, UNDO] {
        let renames = subject.trace(verb, plain).matches("renameat(").count();
        assert!(renames > 10);
        for nth in (1..=renames).step_by(scripted_stride().unwrap_or(2)) {
            let trace = subject.trace(verb, &format!("{plain} -e inject=renameat:{KILL}:when={nth}"));
            assert!(trace.contains("killed by SIGKILL"));
        }
    }
}

/// From 1,024 files on, and `strace` counts for each thread.
#[test]
fn a_commit_on_several_threads_is_as_safe() {
    let mut subject = Subject::new(1100);
    for (verb, fault) in [(APPLY, KILL), (APPLY, "error=EIO"), (UNDO, KILL)] {
        subject.inject(verb, ("renameat2", 100), fault);
    }
    subject.inject(UNDO, ("pwrite64", 100), "error=ENOSPC");
}

/// Other threads sync it, which the sweeps do not follow.
#[test]
fn an_intent_that_cannot_be_synced_changes_nothing() {
    let world = World::new(&[("a", "old")]);
    let apply = |text| format!("sandbox apply --commit --check true {}", writes(&[("a", text)]));
    world.ok(&apply("first"));
    let strace = "strace -f --seccomp-bpf -o $W/trace -e trace=fsync -e inject=fsync:error=EIO:when=1";
    world.untouched(|| world.sh(&format!("{strace} {}", apply("new"))).exits(6).says("intent record"));
}

fn kill_at_swap(world: &World, proposal: &str, nth: usize) {
    with_fault(world, &format!("sandbox apply --commit --check true {proposal}"), ("renameat2", nth), KILL)
        .exits(137);
}

#[test]
fn what_the_user_puts_in_a_new_folder_after_a_crash_stays() {
    let proposal = writes(&[("a/new", "1"), ("b/new", "2")]);
    let world = World::new(&[]);
    kill_at_swap(&world, &proposal, 2);
    assert_eq!(world.ok("ls"), "a\n");
    world.write("a/mine", "3");
    world.write("b/new", "2");
    assert_eq!(world.ok("sandbox list; find . -type f | sort"), "./a/mine\n./b/new\n");
}

#[test]
fn an_edit_made_after_a_crash_is_kept_beside_the_old_version() {
    let world = World::new(&[("a", "old"), ("b", "old"), ("c", "old")]);
    let proposal = writes(&[("a", "new"), ("b", "new"), ("c", "new")]);
    kill_at_swap(&world, &proposal, 3);
    assert_eq!(world.ok("cat a b c"), "newnewold");
    world.write("a", "user");
    world.sh("sandbox list").exits(7).says("a has your edit, and a.sandbox-old-");
    assert_eq!(world.ok("sandbox list; cat a a.sandbox-old-* b c; ls -A | wc -l"), "useroldoldold4\n");
}

#[test]
fn recovery_does_without_staged_files_that_were_cleaned_away() {
    let world = World::new(&[("a", "old"), ("b", "old")]).git();
    let proposal = writes(&[("a", "new"), ("b", "new")]);
    kill_at_swap(&world, &proposal, 2);
    world.sh("git clean -fq; sandbox run -- cat a b").exits(0).says("oldold").says("rolled back");
}

#[test]
fn an_intent_that_a_power_cut_has_torn_before_anything_was_staged_is_dropped() {
    for tear in ["truncate -s 40 commit.json", "rm *.pack"] {
        let world = World::new(&[("a", "old")]);
        let apply = format!("sandbox apply --commit --check true {}", writes(&[("a", "new")]));
        world.ok(&format!("{apply} && printf old >a"));
        world.ok(&format!(
            "cd $W/state/projects/* && mv undo/* commit/staging && cd commit/staging && {tear}"
        ));
        assert_eq!(world.ok(&format!("{apply} >&2 && cat a && ls -A")), "newa\n");
    }
}
