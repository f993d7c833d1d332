//! The review's screen, by its keys and what it shows.

use super::{inside, numbered, project};
use crate::terminal::Pane;

const TWO_HUNKS: &str = "sed -i 's/line 2$/good/; s/line 30/helper/' text";

#[test]
fn a_picked_hunk_is_judged_and_lands_and_the_rest_goes_back_with_a_comment() {
    let world = project();
    world.sh(&format!("sandbox agent --scratch s -- sh -c \"if [ -s \\$SANDBOX_COMMENTS ]; then cat \\$SANDBOX_COMMENTS; else {TWO_HUNKS}; fi\"")).exits(1);
    let pane = Pane::open(&world, "sandbox review s");
    let screen = pane.sees("s: red, 1 file, 2 of 2 hunks picked");
    assert!(
        ["VERIFY-test: fail", "2 +good", "l land", "q quit"].iter().all(|part| screen.contains(part)),
        "{screen}"
    );
    world.untouched(|| pane.keys("l").sees("red: nothing has landed"));
    pane.keys("g n n Space").sees("1 of 2 hunks picked");
    pane.keys("G k k k c 'no helper; $(id)' Enter").sees("> no helper; $(id)");
    pane.keys("m 'The good part' Enter").sees("0 of 1 hunk picked");
    assert_eq!(world.ok("git show HEAD:text"), numbered().replace("line 2\n", "good\n"));
    pane.keys("b").sees("text:30: no helper; $(id)\n    on the line: +helper");
    pane.sees("[k]eep");
    pane.keys("k Enter").sees("exit 1 whole");
}

#[test]
fn the_question_offers_it_and_one_key_accepts_a_hold() {
    let world = project();
    let pane = Pane::open(&world, "sandbox agent -- sh -c 'echo x >.envrc'");
    pane.sees("r[e]view");
    assert!(pane.keys("e Enter").sees("q quit").contains("held: .envrc can run"));
    world.untouched(|| pane.keys("l").sees("nothing lands without your yes"));
    pane.keys("a").sees("exit 0 whole");
    assert!(world.has(".envrc"));
}

#[test]
fn a_second_review_folds_what_was_seen() {
    let world = project();
    inside(&world, "sed -i 's/line 30/first/' text");
    let pane = Pane::open(&world, "sandbox review");
    pane.sees("+first");
    pane.keys("q").sees("exit 0 whole");
    inside(&world, "sed -i '1i second' text");
    let pane = Pane::open(&world, "sandbox review");
    let screen = pane.sees("2 hunks picked, 1 new");
    assert!(
        screen.contains("+second") && screen.contains("seen ...") && !screen.contains("+first"),
        "{screen}"
    );
    pane.keys("G Enter").sees("+first");
}

#[test]
fn a_move_a_mode_and_a_hunk_land_apart() {
    let world = project();
    inside(&world, "mv text moved; chmod +x moved; sed -i 's/line 2$/two/; s/line 30/thirty/' moved");
    let pane = Pane::open(&world, "sandbox review");
    pane.sees("moved from text");
    pane.keys("x n n n Space l").sees("landed 1 file");
    assert_eq!(world.read("text"), numbered().replace("line 2\n", "two\n"));
    pane.keys("x l").sees("exit 0 whole");
    world.ok("test -x moved -a ! -e text && grep two moved && grep thirty moved");
}

#[test]
fn text_stays_text_no_line_is_cut_and_no_colour_is_none() {
    let world = project();
    inside(&world, r"printf '\033[2J\033]0;title\a %0100d end\n' 0 >$(printf 'n\033[31m')");
    let pane = Pane::open(&world, "NO_COLOR=1 sandbox review");
    let screen = pane.sees(" end");
    assert!(screen.contains(r"n\x1b[31m") && screen.contains(r"+\x1b[2J"), "{screen}");
    assert!(!pane.tmux("capture-pane -pe").contains('\x1b'));
}

#[test]
fn any_signal_leaves_the_terminal_whole_and_keeps_a_half_typed_comment() {
    let world = project();
    inside(&world, TWO_HUNKS);
    for signal in ["TERM", "HUP", "INT", "QUIT", "USR1"] {
        let pane = Pane::open(&world, "bash -c 'echo $$ >$SHARED/pid; exec sandbox review'");
        pane.sees("q quit");
        pane.keys(&format!("c half-{signal}")).sees(&format!("half-{signal}_"));
        world.ok(&format!("kill -{signal} $(cat $SHARED/pid)"));
        pane.sees("exit 0 whole");
        assert_eq!(pane.tmux("display -p '#{alternate_on} #{cursor_flag}'"), "0 1\n");
        assert!(inside(&world, "cat $SANDBOX_COMMENTS").contains(&format!("half-{signal}")));
    }
    world.sh("sandbox review").exits(2).says("needs a terminal").says("--only");
}

#[test]
fn a_long_diff_goes_through_the_users_pager() {
    let world = project();
    inside(&world, "seq 100 >long");
    Pane::open(&world, "git config core.pager 'sed s/100/paged/'; sandbox diff").sees("+paged");
}
