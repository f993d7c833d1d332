//! What lands also passes in a clean checkout, although its build rules are sloppy.

use super::{noted, on_both};
use crate::support::*;

/// No rule names a header.
const C: [(&str, &str); 6] = [
    (
        "Makefile",
        "test: prog\n\t./prog\nprog: main.o f.o g.o\n\tcc -o $@ $^\n%.o: %.c\n\techo $< >>../shared/built; cc -c $<\n",
    ),
    (".gitignore", "*.o\nprog\n"),
    ("main.c", "int f(void);\nint main(void) { return f(); }\n"),
    ("f.c", "#include \"code.h\"\nint f(void) { return CODE; }\n"),
    ("g.c", "int g;\n"),
    ("code.h", "#define CODE 0\n"),
];

#[test]
fn objects_stay_warm_only_while_other_units_alone_change() {
    on_both(&C, |world, apply| {
        let land = |file: &str, text: &str, code| {
            world.sh(&format!("{apply} --commit --check make {}", writes(&[(file, text)]))).exits(code);
            noted(world, "built")
        };
        world.ok("make; : >$SHARED/built");
        assert_eq!(land("code.h", "#define CODE 1\n", 1), "main.c f.c g.c");
        assert_eq!(land("g.c", "int g = 1;\n", 0), "main.c f.c g.c");
        assert_eq!(land("g.c", "int g = 2;\n", 0), "g.c");
        land("code.h", "#define CODE 1\n", 1);
        land("f.c", "#define g own\n#include \"g.c\"\nint f(void) { return own - 2; }\n", 0);
        land("g.c", "int g = 3;\n", 1);
    });
}

#[test]
fn an_output_whose_source_is_gone_does_not_live_on_and_a_download_is_still_seen() {
    let check = "mkdir -p dist; cp src/* dist; cat dist/main dist/helper fixtures/data";
    on_both(&[(".gitignore", "dist/\nfixtures/\n"), ("src/main", ""), ("src/helper", "")], |world, apply| {
        world.ok(&format!("mkdir fixtures; touch fixtures/data; {check}"));
        world.ok(&format!("{apply} --commit --check '{check}' -- touch src/more"));
        world.sh(&format!("{apply} --commit --check '{check}' -- rm src/helper")).exits(1);
    });
}

#[test]
fn a_green_does_not_outlast_its_packages() {
    let world = World::new(&[(".gitignore", "node_modules/\n"), ("node_modules/p/index.js", "")]).git();
    world.ok("sandbox apply --scratch s --check 'test -e node_modules/p' -- touch a");
    world.sh("rm -r node_modules/p; sandbox commit s").exits(1);
}

#[test]
fn what_a_setup_step_fetches_reaches_the_checks_where_the_host_has_no_cache() {
    let config =
        "[[setup]]\nrun = 'mkdir -p ~/.npm/p'\ninputs = ['lock']\n[[check]]\nrun = 'test -e ~/.npm/p'";
    let world = World::new(&[("sandbox.toml", config), ("lock", "1")]);
    world
        .sh("sandbox apply --commit -- sh -c 'echo 2 >lock' && test ! -e ~/.npm")
        .exits(0)
        .says("`mkdir -p ~/.npm/p` updates them");
}
