//! What lands, and what does not.

mod drift;
mod git;
mod kinds;
mod own_commits;
pub mod queue;
mod undo;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn after_a_red_a_timeout_an_interrupt_or_a_refusal_the_tree_is_the_same() {
    let world = World::new(&[("a", "1"), ("d/b", "2")]);
    let apply = |flags: &str| {
        format!("exec sandbox apply --commit --write $SHARED {flags} -- sh -c 'echo 2 >a; rm -r d; touch c'")
    };
    world.untouched(|| {
        world.sh(&apply("--check false")).exits(1).says("VERIFY-check: fail");
        world.sh(&apply("--check 'sleep 50' --timeout 1")).exits(1).says("timed-out");
        world.sh(&apply("--check true --profile none")).exits(2);
        world
            .during(&apply("--check \"$PAUSE; sleep 50\""), |child| signal(child, Signal::INT))
            .exits(5)
            .says("kept as");
    });
    world.sh("sandbox commit --replace-checks --check true").exits(0).says("VERIFY-check: pass");
    assert!(world.has("c") && !world.has("d"));
}

#[test]
fn undo_restores_files_modes_and_folders_one_commit_at_a_time() {
    let world = World::new(&[("a", "1"), ("d/e/b", "2"), ("f", "3")]);
    world.ok("chmod 750 d/e; chmod 400 a; mkdir empty; ln -s a link");
    let first = content(world.tree());
    world.ok("sandbox apply --commit --check true -- sh -c 'rm -rf a d f link; mkdir -p f/g; echo 4 | tee d f/g/h empty/i link'");
    let second = content(world.tree());
    world.ok("sandbox apply --commit --check true -- sh -c 'echo 5 >d'");
    world.write("d", "user");
    world.untouched(|| world.sh("sandbox undo").exits(7).says("d changed since"));
    world.write("d", "5\n");
    for expected in [second, first] {
        world.ok("sandbox undo");
        assert_eq!(content(world.tree()), expected);
    }
    world.sh("sandbox undo").exits(2);
}

#[test]
fn mode_and_attributes_survive_and_special_files_never_land() {
    let world = World::new(&[("a", "1")]);
    rustix::fs::setxattr(world.project.join("a"), "user.note", b"kept", rustix::fs::XattrFlags::empty())
        .unwrap();
    world.ok("chmod 440 a; ln a ../hard");
    let apply = |text| world.sh(&format!("sandbox apply --commit --check true {}", writes(&[("a", text)])));
    apply("2").exits(0).says("hard links, which keep the old bytes: a").never_says("setuid");
    let mut value = [0; 4];
    rustix::fs::getxattr(world.project.join("a"), "user.note", &mut value).unwrap();
    assert_eq!((&value, world.ok("stat -c %a a; cat a ../hard")), (b"kept", "440\n21".into()));
    world
        .sh("sandbox apply --commit --check true -- sh -c 'mkfifo pipe; touch tool; chmod 6755 tool'")
        .exits(0)
        .says("dropped: pipe");
    assert_eq!(world.ok("ls; stat -c %a tool"), "a\ntool\n755\n");
    world.ok("chmod 4755 a");
    apply("3").exits(0).says("mode bit does not pass to new bytes: a").never_says("hard links");
    assert_eq!(world.ok("stat -c %a a"), "755\n");
}

#[test]
fn links_and_mode_bits_that_a_command_made_are_named_as_they_are_left_behind() {
    for flags in ["", "--scratch s", "--scratch s --backend copy"] {
        let world = World::new(&[("a", "1"), ("plain", "1")]);
        let script = "echo 2 >plain; ln a b; touch tool; chmod 4755 tool";
        let report = world.sh(&format!("sandbox apply --commit --check true {flags} -- sh -c '{script}'"));
        report.exits(0).says("as separate files: b\n").says("never lands: tool\n");
        assert_eq!(world.ok("stat -c %h b; stat -c %a tool"), "1\n755\n");
    }
}

#[test]
fn a_symlink_swapped_in_cannot_redirect_the_commit() {
    let world = World::new(&[(".gitignore", "gen"), ("gen/a", "1"), ("../outside/a", "1")]);
    let line = format!(
        "sandbox apply --commit --write $SHARED --check \"$PAUSE\" {}",
        writes(&[("gen/a", "2"), ("gen/b", "2")])
    );
    world.during(&line, |_| drop(world.ok("rm -r gen; ln -s ../outside gen"))).exits(7);
    assert_eq!(world.ok("ls ../outside; cat ../outside/a"), "a\n1");
}

#[test]
fn an_edit_that_only_the_swap_can_see_is_put_back() {
    // An ignored file is in no manifest, and this edit keeps its size.
    let world = World::new(&[(".gitignore", "z"), ("a", "1"), ("z", "1")]);
    let line = format!(
        "sandbox apply --commit --allow-edit z --write $SHARED --check \"$PAUSE\" {}",
        writes(&[("a", "2"), ("new/b", "2"), ("z", "2")])
    );
    world.during(&line, |_| world.write("z", "u")).exits(7);
    assert_eq!(world.ok("ls -A; cat a z"), ".gitignore\na\nz\n1u");
}

#[test]
fn racing_commits_to_different_files_all_land() {
    let world = World::new(&[("a", "1")]);
    let racers: Vec<_> = (0..32)
        .map(|n| {
            world.spawn(&format!(
                "sandbox apply --commit --check 'cat a' {}",
                writes(&[(&format!("f{n}"), "x")])
            ))
        })
        .collect();
    racers.into_iter().for_each(|racer| drop(Ran::of(racer, "a racer").exits(0)));
    assert_eq!(world.ok("ls -A | wc -l"), "33\n");
}

#[test]
fn of_racing_commits_to_one_file_exactly_one_lands() {
    let world = World::new(&[("a", "base")]);
    let check = |n| {
        format!(
            "touch $SHARED/{n}; for i in \\$(seq 600); do [ \\$(ls $SHARED | wc -l) = 32 ] && break; sleep 0.1; done"
        )
    };
    let racer = |n: usize| {
        world.spawn(&format!(
            "sandbox apply --commit --write $SHARED --check \"{}\" {}",
            check(n),
            writes(&[("a", &n.to_string())])
        ))
    };
    let codes: Vec<_> =
        (0..32).map(racer).collect::<Vec<_>>().into_iter().map(|racer| Ran::of(racer, "").code).collect();
    assert_eq!(codes.iter().filter(|&&code| code == 7).count(), 31, "{codes:?}");
    assert_eq!(codes[world.read("a").parse::<usize>().unwrap()], 0);
}

#[test]
fn damaged_sealed_bytes_never_land() {
    let world = World::new(&[]);
    world.ok(&format!("sandbox apply --check true {}", writes(&[("a", "verified")])));
    world
        .sh("sed -i s/verified/tampered/ $W/state/projects/*/scratches/*/*.pack; sandbox commit")
        .exits(6)
        .says("do not match their hash");
    assert_eq!(world.ok("ls -A"), "");
}
