//! Commits and undos that are killed, or meet an error, at a chosen system call. `strace` injects the fault.

use crate::support::*;

const STEPS: [&str; 10] = [
    "mkdirat",
    "fchmod",
    "symlinkat",
    "renameat2",
    "rename",
    "unlinkat",
    "fsync",
    "fdatasync",
    "syncfs",
    "pwrite64",
];
const WRITES: [&str; 8] =
    ["pwrite64", "write", "mkdirat", "renameat2", "rename", "fsync", "fdatasync", "syncfs"];

fn injecting(call: &str, fault: &str, nth: usize, also: &str) -> String {
    format!("strace -o $W/trace -e trace={call},renameat2 -e inject={call}:{fault}:when={nth} {also}")
}

/// A project with so many plain files, and a proposal that does one of everything to it.
fn project(files: usize) -> World {
    let world =
        World::new(&[("gone/deep/a", "1"), ("becomes-folder", "2"), ("becomes-file/b", "3"), ("tool", "4")]);
    (0..files).for_each(|n| world.write(&format!("many/{n}"), "old\n"));
    let change = "rm -r gone becomes-*; mkdir -p becomes-folder new/deep; echo 5 | tee becomes-file becomes-folder/c new/deep/d; chmod +x tool; ln -s tool link; sed -i s/old/new/ many/*";
    world.ok(&format!("sandbox apply --scratch s -- sh -c '{change}' && sandbox diff s >$W/change.diff"));
    world
}

/// Injects a fault at every `stride`th call of each kind, in a commit and in its undo.
fn sweep(files: usize, calls: &[&str], fault: &str, stride: usize, also: &str) {
    let world = project(files);
    let apply = "sandbox apply --commit --check true --proposal $W/change.diff";
    let old = content(world.tree());
    world.ok(apply);
    let new = content(world.tree());
    let mut faults = 0;
    for (verb, from) in [("sandbox undo", &new), (apply, &old)] {
        for call in calls {
            for nth in (1..).step_by(stride) {
                if content(world.tree()) != *from {
                    world.ok(if from == &old { "sandbox undo" } else { apply });
                }
                let ran = world.sh(&format!("{} {verb}", injecting(call, fault, nth, also)));
                world.ok("sandbox list && rm -rf $W/state/projects/*/scratches");
                let now = content(world.tree());
                assert!(
                    now == old || now == new,
                    "{verb}, {call} {nth}: the tree is neither old nor new\n{}",
                    ran.err
                );
                assert!(ran.code != 0 || now != *from, "{verb}, {call} {nth}: it claimed success");
                assert_ne!(ran.code, 101, "{}", ran.err);
                let trace = world.read("../trace");
                if !trace.lines().any(|line| {
                    line.starts_with(call) && line.contains("INJECTED") && !line.contains("EINVAL")
                }) && !trace.contains("SIGKILL")
                {
                    break;
                }
                faults += 1;
            }
        }
    }
    println!("{faults} faults of kind {fault} with {files} files");
    assert!(faults >= calls.len());
}

#[test]
fn a_commit_or_undo_killed_at_any_step_leaves_the_tree_old_or_new() {
    sweep(2, &STEPS, "signal=KILL", 1, "");
}

#[test]
fn a_commit_or_undo_that_meets_a_full_disk_leaves_the_tree_old_or_new() {
    sweep(2, &WRITES, "error=ENOSPC", 1, "");
}

#[test]
fn a_commit_or_undo_that_meets_an_io_error_leaves_the_tree_old_or_new() {
    sweep(2, &WRITES, "error=EIO", 1, "");
}

#[test]
fn a_file_system_without_exchange_is_as_safe() {
    sweep(2, &["renameat"], "signal=KILL", 1, "-e trace=renameat,renameat2 -e inject=renameat2:error=EINVAL");
}

/// `CRASH_STRIDE=1` tries every step, which takes hours.
#[test]
fn a_commit_of_a_thousand_files_is_as_safe() {
    let stride = std::env::var("CRASH_STRIDE").map_or(701, |stride| stride.parse().unwrap());
    sweep(1000, &["renameat2", "unlinkat"], "signal=KILL", stride, "");
    sweep(1000, &["pwrite64"], "error=ENOSPC", stride, "");
    sweep(1000, &["renameat2"], "error=EIO", stride, "");
}

#[test]
fn an_edit_made_after_a_crash_is_kept_beside_the_old_version() {
    let world = World::new(&[("a", "old"), ("b", "old"), ("c", "old")]);
    let proposal = writes(&[("a", "new"), ("b", "new"), ("c", "new")]);
    world
        .sh(&format!(
            "{} sandbox apply --commit --check true {proposal}",
            injecting("renameat2", "signal=KILL", 3, "")
        ))
        .exits(137);
    assert_eq!(world.ok("cat a b c"), "newnewold");
    world.write("a", "user");
    world.sh("sandbox list").exits(7).says("a has your edit, and a.sandbox-old-");
    assert_eq!(world.ok("sandbox list; cat a a.sandbox-old-* b c; ls -A | wc -l"), "useroldoldold4\n");
}

#[test]
fn recovery_does_without_staged_files_that_were_cleaned_away() {
    let world = World::new(&[("a", "old"), ("b", "old")]).git();
    let proposal = writes(&[("a", "new"), ("b", "new")]);
    world
        .sh(&format!(
            "{} sandbox apply --commit --check true {proposal}",
            injecting("renameat2", "signal=KILL", 2, "")
        ))
        .exits(137);
    world.sh("git clean -fq; sandbox run -- cat a b").exits(0).says("oldold").says("rolled back");
}
