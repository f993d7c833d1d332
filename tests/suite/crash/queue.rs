//! The holder of the queue is killed while it lands a batch.

use rustix::process::Signal;

use super::{NOTING, kills};
use crate::commit::queue::Held;
use crate::support::*;

/// Lands a scratch as the holder, under `strace`, together with two changes whose callers look on.
fn land_three(strace: &str) -> World {
    let world = World::new(&[("a", "old"), ("b", "old"), ("c", "old")]).git();
    world.ok(&format!("sandbox apply --scratch s --check true {}", writes(&[("a", "new")])));
    let mut held = Held::new(&world);
    held.add(&format!("strace {strace} sandbox commit s -m a"));
    for file in ["b", "c"] {
        held.add(&format!(
            "sandbox apply --json --commit --check true -m {file} {}",
            writes(&[(file, "new")])
        ));
    }
    held.callers[1..].iter().for_each(|caller| signal(caller, Signal::STOP));
    let mut callers = held.open();
    let holder = Ran::of(callers.remove(0), strace);
    callers.iter().for_each(|caller| signal(caller, Signal::CONT));
    for caller in callers {
        Ran::of(caller, strace).exits(0).has("/committed", true);
    }
    holder.exits(if strace == NOTING { 0 } else { 137 });
    let (listed, has_landed) = (world.ok("sandbox list"), world.read("a") == "new");
    assert!(has_landed || listed.starts_with("s "), "the holder's change is lost: {strace}");
    let (files, log) = if has_landed { ("new", "c b a base 3") } else { ("old", "c b base 2") };
    let seen = world
        .ok("cat *; echo; echo $(git log --format=%s; ls $W/state/projects/*/undo | wc -l); git status -s");
    assert_eq!(seen, format!("{files}newnew\n{log}\n"), "{strace}");
    world
}

#[test]
fn with_the_holder_killed_at_any_step_each_change_lands_once_or_is_kept() {
    for kill in kills(&land_three(NOTING), "/claimed", 11) {
        land_three(&kill);
    }
}
