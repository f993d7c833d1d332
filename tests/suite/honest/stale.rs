//! The host's build outputs never pass for current when they are not.

use super::{MAKE, noted, on_both};
use crate::support::*;

#[test]
fn a_change_that_no_date_tells_of_is_built_all_the_same() {
    on_both(&MAKE, |world, apply| {
        world.ok("echo good >good; echo bad >bad; ln -s good c.in; make");
        for change in
            ["rm a.in", "mv a.in a.txt", "ln -sf bad c.in", "sed -i 's/cp $< $@/echo bad >$@/' Makefile"]
        {
            // The host's own make is fooled by each.
            world.ok(&format!("cp -a . ../twin; cd ../twin; {change}; make; rm -r ../twin"));
            world.untouched(|| world.sh(&format!("{apply} --commit --check make -- {change}")).exits(1));
        }
        world.ok(&format!("{apply} --commit --check make -- rm b.in"));
    });
}

#[test]
fn a_large_source_with_few_outputs_is_not_copied_for_a_deletion() {
    on_both(&MAKE, |world, apply| {
        world.ok("mkdir many; (cd many; touch -d 2001-01-01 $(seq 600)); make");
        world.sh(&format!("{apply} --check make -- rm a.in")).exits(1);
        world.ok(&format!("{apply} --check 'make && date -r many/1 | grep 2001' -- rm b.in"));
    });
}

#[test]
fn a_deletion_dates_nothing_anew_where_only_packages_are_ignored() {
    on_both(&MAKE, |world, apply| {
        world.ok("touch -d 2001-01-01 a.in; mkdir node_modules; touch node_modules/dep");
        let line = format!("{apply} --check 'date -r a.in | grep 2001 && cat node_modules/dep' -- rm b.in");
        world.ok(&line);
        world.sh(&format!("make; {line}")).exits(1);
    });
}

#[test]
fn python_sees_a_link_that_points_to_a_file_of_the_same_size_and_date() {
    on_both(&[("one.py", "x = 1"), ("two.py", "x = 2")], |world, apply| {
        let check = "python3 -c 'import m; assert m.x == 1'";
        world.ok(&format!("touch -r one.py two.py; ln -s one.py m.py; {check}; test -d __pycache__"));
        world.sh(&format!("{apply} --check {} -- ln -sf two.py m.py", quote(check))).exits(1);
    });
}

#[test]
fn an_output_that_is_dated_ahead_hides_neither_a_fault_nor_a_fix() {
    let makefile = "test: out/deep/a\n\tgrep good $<\nout/deep/a: a\n\tmkdir -p out/deep; cp a $@";
    on_both(&[("Makefile", makefile), (".gitignore", "out"), ("a", "good"), MAKE[4]], |world, apply| {
        world.ok("make; touch -d '+1 hour' out/deep/a");
        world.sh(&format!("{apply} --check make {}", writes(&[("a", "bad")]))).exits(1);
        world.ok("echo bad | tee a out/deep/a; git commit -qam bad; touch -d '+1 hour' out/deep/a");
        world.ok(&format!("{apply} --check make {}", writes(&[("a", "good")])));
    });
}

#[test]
fn a_host_build_during_the_checks_hides_nothing_and_uses_no_retry() {
    on_both(&MAKE, |world, apply| {
        let line = |text| {
            format!(
                "{apply} --commit --drift-retries 0 --check \"$PAUSE; make\" {}",
                writes(&[("b.in", text)])
            )
        };
        let build = |_: &_| drop(world.ok("sleep 0.02; make -B"));
        world.during(&line("bad"), build).exits(1);
        world.during(&line("fine"), build).exits(0).has("/committed", true);
    });
}

#[test]
fn a_host_build_that_never_rests_costs_one_more_run_and_an_editor_none() {
    let world = World::new(&MAKE).git();
    // Each run of the check waits until the host has written the file once more.
    let runs_beside = |file: &str| {
        let host = format!(
            "for i in $(seq 3000); do [ -e $SHARED/over ] && break; [ -e $SHARED/asked ] && \
             {{ sleep 0.02; mkdir -p $(dirname {file}); date +%N >{file}; rm $SHARED/asked; }}; sleep 0.01; done"
        );
        let check = "echo run >>../shared/runs; touch ../shared/asked; while [ -e ../shared/asked ]; do sleep 0.01; done";
        let apply =
            format!("sandbox apply --write $SHARED --commit --check '{check}' -- sh -c 'date +%N >b.in'");
        world.ok(&format!(
            "({host}) & {apply}; code=$?; touch $SHARED/over; wait; rm $SHARED/over; exit $code"
        ));
        noted(&world, "runs")
    };
    world.ok("mkdir out; touch .b.in.swp");
    assert_eq!(runs_beside("out/deep/part"), "run run");
    assert_eq!(runs_beside(".b.in.swp"), "run");
}

#[test]
fn an_output_that_is_named_after_a_deleted_source_is_out_of_sight() {
    let makefile =
        "test: out/a.o b.gen\n\tcat .env out/a.csv\nout/%.o: %.in\n\tcp $< $@\n%.gen: %.in\n\tcp $< $@";
    let ignored = (".gitignore", "out\n*.gen\n.env");
    let files =
        [("Makefile", makefile), ignored, MAKE[2], MAKE[3], MAKE[4], (".env.example", ""), ("a.txt", "")];
    on_both(&files, |world, apply| {
        world.ok("mkdir out; touch .env out/a.csv; make");
        for (source, output) in [("a.in", "out/a.o"), ("b.in", "b.gen")] {
            world.ok(&format!("cp -a . ../twin; cd ../twin; rm {source}; make -B; rm -r ../twin"));
            let ran = world.sh(&format!("{apply} --check make -- rm {source}"));
            ran.exits(1).says(&format!("source is gone: {output}"));
        }
        world.ok(&format!("{apply} --check make -- rm .env.example a.txt"));
    });
}

#[test]
fn a_build_folder_outside_the_project_hides_nothing() {
    let makefile = "test: $(CARGO_TARGET_DIR)a.o\n\tgrep good $<\n$(CARGO_TARGET_DIR)a.o: a\n\tcp a $@";
    on_both(
        &[("Makefile", makefile), (".gitignore", "a.o"), ("one", "good"), ("two", "bad")],
        |world, apply| {
            let set = "export CARGO_TARGET_DIR=$W/target/";
            world.ok(&format!("{set}; mkdir $CARGO_TARGET_DIR; ln -s one a; make"));
            world.sh(&format!("{set}; {apply} --check make -- ln -sf two a")).exits(1);
            world.sh(&format!("{set}; {apply} --check make -- touch NEWS")).exits(0).never_says("again");
            let line = format!("{set}; {apply} --check \"$PAUSE; make\" {}", writes(&[("one", "bad")]));
            let build = |_: &_| drop(world.ok(&format!("{set}; sleep 0.02; make -B")));
            world.during(&line, build).exits(1).says("ran again without it");
        },
    );
}
