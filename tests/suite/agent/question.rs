//! The question at the end, through a real terminal.

use super::{SHARING, agent, broken};
use crate::terminal::on_terminal;

const GREEN: &str = "[n]ew branch, r[e]view, [d]iff, [b]ack in, [k]eep, [discard]? ";
const RED: &str = "[d]iff, [b]ack in, [v]erify again, [k]eep, [discard]? ";

#[test]
fn the_user_reads_a_red_goes_back_in_reads_the_diff_and_lands() {
    let world = broken();
    let steps = [
        ("say>", "nearly\n"),
        ("the value is off", ""),
        (RED, "l\n"),
        ("only a green lands", "\n"),
        ("type what stands", "b\n"),
        ("say>", "right\n"),
        (GREEN, "D\n"),
        ("+right", ""),
        (GREEN, "land\n"),
    ];
    let line = agent("-m Mend", "test -t 0 && printf 'say>' && head -n 1 >value");
    on_terminal(&world, &format!("before=$(stty -g); {line} && test $(stty -g) = $before"), &steps)
        .exits(0)
        .says("landed 1 file");
    assert_eq!(world.ok("git log -1 --format=%s; git show HEAD:value"), "Mend\nright\n");
}

#[test]
fn only_the_whole_word_discards_and_an_interrupt_keeps() {
    let (world, line) = (broken(), agent("--scratch s", "echo right >value"));
    world.untouched(|| {
        for keys in ["k\n", "\x03", "\x04"] {
            on_terminal(&world, &format!("exec {line}"), &[(GREEN, keys)]).exits(0).says("kept as s");
        }
        on_terminal(&world, &line, &[(GREEN, "dis\n"), (GREEN, "discard\n")]).exits(0).says("discarded s");
    });
    assert_eq!(world.ok("sandbox list"), "");
}

#[test]
fn with_commit_only_a_red_is_asked_about() {
    let world = broken();
    let line = agent("--commit", "test -e tried && echo right >value; touch tried");
    let ran = on_terminal(&world, &line, &[(RED, "v\n"), (RED, "b\n")]).exits(0);
    ran.says("landed 2 files").never_says("[l]and");
}

#[test]
fn a_conflict_goes_back_to_the_agent_with_markers_to_resolve() {
    let world = broken();
    let script = "if grep -q '<<<' value; then sandbox hook codex </dev/null; echo right and mine >value; \
                  else echo right >value; touch $SHARED/made; printf 'say>'; read _; fi";
    let edit = "(until [ -e $SHARED/made ]; do sleep 0.01; done; echo mine >value; echo edited) &";
    let steps = [
        ("edited", "\n"),
        (GREEN, "l\n"),
        ("[r]ebase", "r\n"),
        ("left to resolve", ""),
        (RED, "b\n"),
        ("\"block\"", ""),
        (GREEN, "l\n"),
    ];
    on_terminal(&world, &format!("{edit} {}", agent(SHARING, script)), &steps).exits(0);
    assert_eq!(world.read("value"), "right and mine\n");
}
