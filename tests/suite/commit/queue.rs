//! Changes that land at the same time.

use std::fs::{self, File};
use std::process::Child;

use rustix::process::Signal;

use crate::support::*;

/// Holds the project's lock, so that every green has to queue, in the order in which it is added.
pub struct Held<'a> {
    world: &'a World,
    lock: File,
    pub callers: Vec<Child>,
}

impl<'a> Held<'a> {
    pub fn new(world: &'a World) -> Self {
        let lock = File::open(&world.project).unwrap();
        lock.lock().unwrap();
        Self { world, lock, callers: Vec::new() }
    }

    fn tickets(&self) -> usize {
        let projects = fs::read_dir(self.world.path("state/projects")).into_iter().flatten().flatten();
        projects.filter_map(|project| fs::read_dir(project.path().join("queue")).ok()).flatten().count()
    }

    pub fn add(&mut self, line: &str) {
        let (before, mut caller) = (self.tickets(), self.world.spawn(&format!("exec {line}")));
        until("a ticket", || self.tickets() > before || caller.try_wait().unwrap().is_some());
        if self.tickets() == before {
            panic!("it never queued: {line}\n{}", Ran::of(caller, line).err);
        }
        self.callers.push(caller);
    }

    pub fn open(self) -> Vec<Child> {
        // A child that another test has forked, and that has not called `exec` yet, shares the file.
        self.lock.unlock().unwrap();
        self.callers
    }

    fn finish(self) -> Vec<Ran> {
        self.open().into_iter().map(|caller| Ran::of(caller, "a caller")).collect()
    }
}

fn apply(file: &str, check: &str) -> String {
    let check = format!("--write $SHARED --check \"echo >>$SHARED/runs; {check}\"");
    format!("sandbox apply --json --commit {check} {}", writes(&[(file, "x")]))
}

#[test]
fn waiting_changes_share_one_run_and_keep_their_own_undo_and_git_commit() {
    let world = World::new(&[("a", "1")]).git();
    let mut held = Held::new(&world);
    (0..4).for_each(|n| held.add(&format!("{} -m 'Add {n}'", apply(&format!("new/{n}"), "true"))));
    let landings: Vec<_> =
        held.finish().into_iter().map(|ran| ran.exits(0).json()["landing"].clone()).collect();
    assert_eq!(world.read("../shared/runs").len(), 5);
    for (n, landing) in landings.iter().enumerate() {
        let commit = landing["commit"].as_str().unwrap();
        assert_eq!(
            world.ok(&format!("git show --format=%s --name-only {commit}")),
            format!("Add {n}\n\nnew/{n}\n")
        );
    }
    world.ok(&format!("sandbox undo {}", landings[1]["id"].as_str().unwrap()));
    assert_eq!(world.ok("ls new; git status -s"), "0\n2\n3\n");
    assert_eq!(world.ok("for i in 1 2 3; do sandbox undo >&2; done; ls; git status -s"), "a\n");
}

#[test]
fn a_change_that_is_red_only_beside_another_is_refused_and_names_it() {
    let world = World::new(&[]);
    let mut held = Held::new(&world);
    (0..6).for_each(|n| held.add(&apply(&format!("f{n}"), "! ls f1 f4")));
    let mut results = held.finish();
    let refused = results.remove(4).exits(1).has("/error/code", "red_beside").has("/checks/0/result", "red");
    assert!(refused.json()["error"]["message"].as_str().unwrap().ends_with(": the change to f1"));
    results.into_iter().for_each(|ran| drop(ran.exits(0).has("/committed", true)));
    assert_eq!(world.ok("echo *"), "f0 f1 f2 f3 f5\n");
    world.sh("sandbox diff").says("b/f4");
}

#[test]
fn changes_that_are_judged_differently_never_share_a_run() {
    let world = World::new(&[]);
    let mut held = Held::new(&world);
    let check = "test ! -e \\\"\\$RIVAL\\\"";
    held.add(&format!("{} --env RIVAL=b", apply("a", check)));
    held.add(&format!("{} --env RIVAL=c", apply("b", check)));
    // Under the second one's terms both would pass together. The first is stopped, so that the second is the holder.
    signal(&held.callers[0], Signal::STOP);
    let [first, second] = held.open().try_into().unwrap();
    Ran::of(second, "the second").exits(0);
    signal(&first, Signal::CONT);
    Ran::of(first, "the first").exits(1).says("the change to b");
    assert_eq!(world.ok("ls"), "b\n");
}

#[test]
fn a_ticket_counts_only_while_its_caller_waits() {
    let world = World::new(&[]);
    let mut held = Held::new(&world);
    ["killed", "stopped", "patient"].iter().for_each(|file| held.add(&apply(file, "true")));
    for (how, code) in [(Signal::KILL, 137), (Signal::INT, 5)] {
        signal(&held.callers[0], how);
        Ran::of(held.callers.remove(0), "a caller").exits(code);
    }
    held.finish().remove(0).exits(0);
    assert_eq!(world.ok("ls; ls $W/state/projects/*/queue"), "patient\n");
    assert_eq!(world.ok("sandbox commit --all >&2; ls"), "killed\npatient\nstopped\n");
}

#[test]
fn several_scratches_land_in_order_with_their_edits_of_one_file_merged() {
    let world = World::new(&[("a", "1\n2\n3\n4\n5\n6\n7\n")]);
    for (name, edit) in [("x", "s/1/x/"), ("y", "s/4/y/"), ("red", "s/7/bad/"), ("clash", "s/4/z/")] {
        world.ok(&format!("sandbox run --scratch {name} -- sed -i {edit} a"));
    }
    let ran = world.sh("sandbox commit --json x y red clash --check '! grep bad a'").exits(1);
    let verdicts = ran.json()["scratches"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| one["verdict"].clone())
        .collect::<Vec<_>>();
    assert_eq!(verdicts, ["green", "green", "red", "conflict"]);
    assert_eq!(world.ok("echo $(cat a)"), "x 2 3 y 5 6 7\n");
    assert_eq!(world.ok("sandbox undo >&2; echo $(cat a)"), "x 2 3 4 5 6 7\n");
    // What was undone stays out.
    world
        .sh("sandbox commit --all --replace-checks --check true")
        .exits(0)
        .says("scratch clash")
        .never_says("undone-");
    assert_eq!(world.ok("echo $(cat a)"), "x 2 3 z 5 6 bad\n");
    world.sh("sandbox commit --all").exits(2);
    world.sh("sandbox commit x nothing --check true").exits(2).says("not found");
}
