//! Trees that are too deep, and files that are large.

use super::{block, diff, replace};
use crate::support::*;

const DIG: &str = "import os\nfor _ in range(3000):\n    os.mkdir('d'); os.chdir('d')\nopen('f', 'w')\n";

#[test]
fn a_path_past_the_limit_of_depth_is_refused_and_leaves_nothing_behind() {
    let world = World::new(&[("dig.py", DIG)]);
    let refused = |line: &str| world.sh(line).fails().says("limit of 1,024 deep");
    for backend in BACKENDS {
        let apply = format!("sandbox apply --backend {backend} --commit --check true -- python3 dig.py");
        world.untouched(|| refused(&apply)).exits(2);
        assert_eq!(world.ok("find $W/state -name d -prune"), "");
    }
    refused(&format!("sandbox apply --check true {}", writes(&[(&("d/".repeat(20_000) + "f"), "")])));
    world.ok("python3 dig.py");
    let apply = format!("sandbox apply --check true {}", writes(&[("a", "")]));
    refused(&apply).exits(2);
    world.ok(&format!("echo /d >.gitignore; {apply}"));
}

#[test]
fn a_scratch_with_a_path_past_the_limit_can_be_entered_to_remove_it() {
    for backend in BACKENDS {
        let world = World::new(&[("dig.py", DIG)]);
        let run = format!("sandbox run --scratch s --backend {backend} --");
        world.sh(&format!("{run} sh -c 'touch work; python3 dig.py'")).fails().says("safe in the scratch");
        assert!(world.ok("sandbox list").starts_with("s  unverified"));
        world.untouched(|| world.sh("sandbox commit s --check true").exits(2).says("limit of 1,024 deep"));
        world.sh(&format!("{run} rm -r d")).exits(0).says("no checkpoint");
        assert_eq!(world.ok("sandbox commit s --check true >/dev/null; ls"), "dig.py\nwork\n");
    }
}

#[test]
fn an_edit_holds_a_large_file_only_once() {
    const SIZE: usize = 48 << 20;
    let line = "x".repeat(255) + "\n";
    let world = World::new(&[]);
    let peak = |size: usize, proposal: &str| {
        world.write("f", format!("old\n{}", line.repeat(size / line.len())));
        world.write("../p", proposal);
        let measure = "import os, sys; print(os.wait4(os.spawnvp(os.P_NOWAIT, 'sandbox', sys.argv[1:]), 0)[2].ru_maxrss)";
        let out = world
            .ok(&format!("python3 -c \"{measure}\" sandbox apply --root . --proposal ../p; head -n 1 f"));
        let mut lines = out.lines().rev();
        assert_eq!(lines.next(), Some("newer"));
        lines.next().unwrap().parse::<usize>().unwrap() * 1024
    };
    let least = peak(256, &replace("old", "newer"));
    let hunk = format!("@@ -1,2 +1,2 @@\n-old\n+newer\n {line}");
    for proposal in [replace("old", "newer"), diff(&hunk), block("old\n", "newer\n")] {
        assert!(peak(SIZE, &proposal) < least + SIZE * 5 / 4, "{proposal}");
    }
}
