//! The ten rules that keep a green honest, on both back ends, and the ways in which earlier work is used again.

mod differential;
mod doubtful;
mod inputs;
mod kept;
mod scratches;
mod setups;
mod stale;
mod streaming;

use serde_json::json;

use crate::support::*;

/// Runs a test for each back end. `apply` starts an `apply --json` line.
fn on_both(files: &[(&str, &str)], test: impl Fn(&World, &str)) {
    for backend in BACKENDS {
        test(&World::new(files).git(), &format!("sandbox apply --json --write $SHARED --backend {backend}"));
    }
}

/// A make project without a compiler. `all` joins the copies of each `*.in`, and `make` fails if one holds "bad" or
/// none holds "needed". Each copy that is made is noted. Its rules are complete, so its outputs may stay warm.
const MAKE: [(&str, &str); 5] = [
    (
        "Makefile",
        "test: all\n\tgrep -q needed all && ! grep bad all\n\
         all: $(patsubst %.in,%.o,$(wildcard *.in))\n\tcat $^ >$@\n\
         %.o: %.in\n\tcp $< $@; echo $< >>../shared/built\n",
    ),
    (".gitignore", "*.o\nall\nout/\nnode_modules/\n.*.swp\n"),
    ("a.in", "needed\n"),
    ("b.in", "b\n"),
    ("sandbox.toml", WARM),
];
const WARM: &str = "warm = ['*.o', 'all', 'out', '*.gen']\n";

/// The lines that have been added to a file in `$SHARED` since the last call.
fn noted(world: &World, name: &str) -> String {
    world.ok(&format!("touch $SHARED/{name}; xargs <$SHARED/{name}; : >$SHARED/{name}")).trim().into()
}

#[test]
fn rule_1_the_change_is_reduced_by_content_and_the_layer_rebuilt_from_it() {
    on_both(
        &[("d/a", "1\n"), ("d/b", "2\n"), ("d/x.o", "built"), ("c", "3"), (".gitignore", "*.o")],
        |world, apply| {
            // The raw layer has an opaque folder that hides `d/x.o`, an empty folder and a copy-up.
            let ran = world.sh(&format!("{apply} --commit --check 'test -e d/x.o -a ! -e d/b -a ! -e empty' -- sh -c 'rm -r d; mkdir d empty; echo 1 >d/a; touch c'"));
            ran.exits(0).has("/change/files", json!([{"path": "d/b", "kind": "deleted", "sha256": null}]));
            assert!(world.has("d/x.o") && !world.has("d/b"));
            world.sh(&format!("{apply} --check 'test -d d' -- sh -c 'rm d/a'")).exits(0);
            world.ok("rm d/x.o");
            world.sh(&format!("{apply} --check 'test -d d' -- sh -c 'rm d/a'")).exits(1);
        },
    );
}

#[test]
fn rule_2_what_is_not_in_the_change_is_not_there() {
    on_both(
        &[(".gitignore", "target/\n.env*\n*.gen"), ("a", "1"), ("target/old.gen", "1")],
        |world, apply| {
            world.ok("git add -f target/old.gen");
            let plant = "sh -c 'echo ok >target/result; echo 2 >a'";
            world
                .sh(&format!("{apply} --commit --check 'cat target/result' -- {plant}"))
                .exits(1)
                .says("dropped: target/result");
            world
                .sh(&format!(
                    "{apply} --commit --check 'grep 2 target/old.gen' -- sh -c 'echo 2 >target/old.gen'"
                ))
                .exits(0)
                .has("/committed", true);
            world
                .sh(&format!(
                    "{apply} --commit --allow-edit .env.example --check 'cat .env.example' {}",
                    writes(&[(".env.example", "A=")])
                ))
                .exits(0);
            assert!(world.has(".env.example") && !world.has("target/result"));
        },
    );
}

#[test]
fn rule_2_holds_for_every_form_of_the_git_index() {
    for form in ["--index-version 2", "--index-version 4", "--split-index"] {
        let world = World::new(&[("gen/deep/a", "1"), ("gen/deep/ab", "1"), ("new", "")]).git();
        world.ok(&format!("echo gen >.gitignore; echo 1 >later; git add -N later; git update-index {form}"));
        world
            .sh("sandbox apply --json --check true -- sh -c 'echo 2 | tee gen/deep/ab gen/deep/b'")
            .has("/change/files/0/path", "gen/deep/ab")
            .says("dropped: gen/deep/b");
    }
}

#[test]
fn rule_3_a_changed_file_is_newer_than_any_output() {
    on_both(
        &[("Makefile", "out: in\n\tcp in out"), ("in", "good"), (".gitignore", "out")],
        |world, apply| {
            world.ok("make");
            let backdate = "sh -c 'echo bad >in; touch -d 2001-01-01 in'";
            world.sh(&format!("{apply} --check 'make && grep good out' -- {backdate}")).exits(1);
            world.ok(&format!("{apply} --commit --check true -- {backdate} && make && grep bad out"));
        },
    );
}

#[test]
fn rule_3_python_sees_an_edit_within_the_same_second() {
    on_both(&[("m.py", "")], |world, apply| {
        let at_once = "python3 -c \"import time, py_compile; time.sleep(1 - time.time() % 1); open('m.py', 'w').write('x = 1'); py_compile.compile('m.py')\"";
        let sees = |value| format!("python3 -c 'import m; assert m.x == {value}'");
        world
            .sh(&format!("{at_once}; {apply} --check {} {}", quote(&sees(1)), writes(&[("m.py", "x = 2")])))
            .exits(1);
        world.ok(&format!(
            "{at_once}; {apply} --commit --check true {} && {}",
            writes(&[("m.py", "x = 2")]),
            sees(2)
        ));
    });
}

#[test]
fn rule_4_a_check_may_not_rewrite_what_it_judges() {
    on_both(&[("a", "1"), ("b", "1"), ("snapshot", "1"), (".gitignore", "*.o")], |world, apply| {
        let change = "-- sh -c 'echo 2 >a; rm snapshot'";
        for (check, named) in [
            ("echo 3 >a", "a"),
            ("echo 3 >b", "b"),
            ("rm b", "b"),
            ("chmod +x b", "b"),
            ("echo 1 >snapshot", "snapshot"),
        ] {
            let ran = world.untouched(|| world.sh(&format!("{apply} --commit --check '{check}' {change}")));
            ran.exits(1).says(&format!("that it judges: {named};")).says("[[prepare]]");
        }
        world
            .sh(&format!("{apply} --commit --check 'touch b new x.o' {change}"))
            .exits(0)
            .says("were dropped: new\"");
        assert!(!world.has("new") && !world.has("x.o"));
    });
}

#[test]
fn rule_5_drift_in_a_touched_path_is_a_conflict() {
    on_both(&[("a", "1")], |world, apply| {
        world
            .during(&format!("{apply} --commit --check \"$PAUSE\" {}", writes(&[("a", "2")])), |_| {
                world.write("a", "user")
            })
            .exits(7);
        // Here the user's edit comes before the seal reads the old bytes.
        world
            .during(&format!("{apply} --commit --check true -- sh -c \"echo 3 >>a; $PAUSE\""), |_| {
                world.write("a", "again")
            })
            .exits(7);
        world.sh("sandbox commit").exits(7);
        world.sh("sandbox rebase --commit").exits(7);
        assert_eq!(world.read("a"), "again");
    });
}

#[test]
fn rule_5_drift_elsewhere_is_verified_again() {
    on_both(&[("a", "1"), ("b", "good")], |world, apply| {
        let line = |flags| {
            format!("{apply} --commit {flags} --check \"grep good b && ($PAUSE)\" {}", writes(&[("a", "2")]))
        };
        world.during(&line("--drift-retries 0"), |_| world.write("new", "")).exits(7);
        world.during(&line(""), |_| world.write("b", "evil")).exits(1);
        assert_eq!(world.read("a"), "1");
        world.write("b", "good");
        world.during(&line(""), |_| world.write("b", "good too")).exits(0).says("ran again");
        assert_eq!(world.read("a"), "2");
    });
}

#[test]
fn rule_5_a_kept_green_holds_only_for_its_base_checks_and_profile() {
    let world = World::new(&[("b", "good")]);
    let commit = |before: &str, flags: &str| {
        let ran = world.sh(&format!(
            "sandbox apply --check 'grep good b' {} >&2; {before}; sandbox commit --json {flags}",
            writes(&[("a", "2")])
        ));
        world.sh("sandbox undo");
        (ran.code, ran.json()["checks"].as_array().unwrap().len())
    };
    assert_eq!(commit("true", ""), (0, 0));
    assert_eq!(commit("true", "--profile strict"), (0, 1));
    assert_eq!(commit("export SANDBOX_LANDLOCK_ABI=0", ""), (0, 1));
    assert_eq!(commit("true", "--check false"), (1, 2));
    assert_eq!(commit("echo evil >b", ""), (1, 1));
}

#[test]
fn rule_6_the_config_comes_from_the_base_and_no_new_rule_hides_its_files() {
    on_both(&[("sandbox.toml", "[[check]]\nrun = 'test ! -e evil'")], |world, apply| {
        world
            .sh(&format!(
                "{apply} --commit {}",
                writes(&[("sandbox.toml", "[[check]]\nrun = 'true'"), ("evil", "")])
            ))
            .exits(1);
        // A new file that the change itself ignores neither lands nor reaches the checks.
        world.ok(&format!("{apply} --commit -- sh -c 'echo evil >.gitignore; touch evil' && test ! -e evil"));
        world.sh(&format!("git checkout -q .; touch old; git add old; {apply} -- sh -c 'echo old >.gitignore; echo 2 >old'")).has("/change/files/1/path", "old");
    });
}

#[test]
fn rule_7_a_green_needs_a_command_check_and_pipes_hide_nothing() {
    let world = World::new(&[("sandbox.toml", "[[exit]]\ntype = 'tree-changed'")]);
    world.untouched(|| {
        world
            .sh("sandbox apply --commit -- touch a")
            .exits(2)
            .says("--check")
            .says("--scratch")
            .says("--root");
        world.sh("sandbox apply --commit --check ' # nothing' -- touch a").exits(2);
        world.sh("sandbox apply --json --scratch s -- touch a").exits(0).has("/verdict", "unverified");
        world.sh("sandbox run --scratch s -- touch b; sandbox commit s").exits(2);
        world.sh("sandbox commit s --check 'false | true'").exits(1);
        world.sh("sandbox commit s --via 'sh -c' --check 'false | true'").exits(1);
    });
    world.ok("sandbox commit s --replace-checks --check 'test $CI = true' && cat a b");
}

#[test]
fn rule_8_caches_are_readable_and_writes_to_them_are_thrown_away() {
    on_both(&[], |world, apply| {
        for cache in ["~/.cargo", "~/.npm", "~/.cache"] {
            world.ok(&format!("mkdir {cache}; echo good >{cache}/dep"));
            world.ok(&format!("{apply} --check 'grep good {cache}/dep && echo evil >{cache}/dep' -- sh -c 'echo evil >{cache}/dep'"));
            world.ok(&format!("sandbox run -- sh -c 'rm {cache}/dep' && grep good {cache}/dep"));
        }
    });
}

#[test]
fn rule_9_a_green_after_a_red_on_the_same_binding_is_called_flaky() {
    on_both(&[("b", "1")], |world, apply| {
        let line = format!("{apply} --check \"test -e $SHARED/ok\" {}", writes(&[("a", "2")]));
        world.sh(&line).exits(1);
        world.sh(&format!("touch $SHARED/ok; {line}")).exits(0).says("flaky");
        world.sh(&format!("echo 2 >b; {line}")).exits(0).never_says("flaky");
    });
}

#[test]
fn rule_10_git_is_never_part_of_a_change() {
    on_both(&[("a", "1")], |world, apply| {
        let plant = "sh -c 'echo evil >>.git/config; mkdir -p d/.git; echo x >d/.git/config; echo y >d/f'";
        let ran =
            world.sh(&format!("{apply} --commit --check '! grep evil .git/config' -- {plant}")).exits(0);
        assert_eq!(ran.json()["change"]["files"].as_array().unwrap().len(), 1);
        assert!(!world.has("d/.git") && !world.read(".git/config").contains("evil"));
        for path in ["d/.git/hooks/x", ".GIT/config"] {
            world
                .sh(&format!("{apply} --commit --check true {}", writes(&[(path, "x")])))
                .exits(1)
                .has("/results/0/status", "error");
        }
    });
}
