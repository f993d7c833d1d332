//! A check's output shows as it comes.

use crate::support::*;

#[test]
fn verbose_shows_a_line_while_its_check_still_runs_and_masks_secrets() {
    let world = World::new(&[]);
    let apply = "sandbox apply --json --write $SHARED --env MADE_UP_TOKEN";
    let line =
        format!("{apply} --verbose --check \"echo early \\$MADE_UP_TOKEN; $PAUSE\" -- touch a 2>$SHARED/err");
    let shown = || world.read("../shared/err").contains("early [masked]\n");
    world.during(&line, |_| until("the line", shown)).exits(0).has("/verdict", "green");
    world.sh(&format!("{apply} --check 'echo ear\"\"ly' -- touch a")).exits(0).never_says("early");
}

#[test]
fn a_terminal_shows_each_run_and_verbose_their_output_and_neither_the_holdouts() {
    let world = World::new(&[("a", "1")]);
    let line =
        "sandbox loop --tests 'echo sho\"\"wn; grep 2 a' --holdout 'echo hid\"\"den' --fix-hook 'echo 2 >a'";
    let at_terminal = format!("TERM=xterm python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' {line}");
    world.sh(&at_terminal).exits(0).says("running tests").never_says("shown").never_says("hidden");
    world.sh(&format!("{line} --verbose")).exits(0).says("shown").never_says("hidden");
}
