//! A person reads a scratch, takes what they want of it, and sends the rest back.

mod screen;

use serde_json::json;

use crate::support::*;

fn numbered() -> String {
    (1..=40).map(|number| format!("line {number}\n")).collect()
}

/// Its check fails while `text` asks for a helper that is not there.
fn project() -> World {
    let config = "[[check]]\nname = 'test'\nrun = '! grep -q helper text || test -e helper'\n";
    World::new(&[("sandbox.toml", config), ("text", &numbered())]).git()
}

fn inside(world: &World, script: &str) -> String {
    world.ok(&format!("sandbox run --scratch s -- sh -ec {}", quote(script)))
}

#[test]
fn a_part_is_judged_by_itself_and_the_rest_stays() {
    let world = project();
    inside(&world, "echo helper >>text; touch helper other");
    world.untouched(|| {
        world.sh("sandbox commit s --only text").exits(1);
        world.sh("sandbox commit s --only text --only nothing").exits(2).says("matches no file");
    });
    world.ok("sandbox commit s --only text --only 'help*' -m Part");
    assert_eq!(
        world.ok("git show --format= --name-only | xargs; sandbox diff s --stat | cut -d'|' -f1"),
        "helper text\n other \n 1 file changed, 0 insertions(+), 0 deletions(-)\n"
    );
}

#[test]
fn the_receipt_orders_the_files_runs_nothing_and_outlives_its_scratch() {
    let config = "ignore = ['__pycache__']\n[[check]]\nname = 'unit'\nrun = 'echo >>../shared/runs; python3 -m unittest -v'\n";
    let test = "import unittest, shop\nclass T(unittest.TestCase):\n  def test_old(self): pass\n";
    let world =
        World::new(&[("sandbox.toml", config), ("shop.py", "fee = 0\n"), ("test_shop.py", test)]).git();
    let edit = "echo fee = 2 >shop.py; echo '  def test_fee(self): assert shop.fee == 2' >>test_shop.py; touch a.lock README.md zoo.py .envrc '`<b>.md'";
    world
        .sh(&format!("sandbox agent --scratch s --write $SHARED -- sh -c {}", quote(edit)))
        .exits(3)
        .says("VERIFY-unit: pass (2 tests)");
    let runs = world.read("../shared/runs");
    let order = "sandbox show --json | jq -r '.files[] | .attention + \" \" + .path'";
    assert_eq!(
        world.ok(order),
        "held .envrc\nuntested zoo.py\nsource shop.py\ntest test_shop.py\nprose README.md\nprose `<b>.md\ngenerated a.lock\n"
    );
    assert_eq!(world.read("../shared/runs"), runs);

    let id = world.sh("sandbox commit s --accept -m Fee --json").json()["landing"]["id"].to_string();
    let commit = world.ok("git rev-parse --short=12 HEAD");
    for name in [&*id, "s", ""] {
        let ran = world
            .sh(&format!("sandbox show {name} --markdown"))
            .exits(0)
            .says("- **accepted**: `.envrc can run")
            .says("`` `<b>.md ``");
        ran.says("1 new test fails without the change: `test_shop.T.test_fee`")
            .says(commit.trim())
            .never_says(world.path("").to_str().unwrap());
    }
    world.sh("sandbox show absent").exits(2).says("sandbox log");
}

#[test]
fn a_yes_is_to_the_holds_that_were_last_shown() {
    let world = project();
    inside(&world, "echo one >.envrc");
    world.sh("sandbox commit s").exits(3);
    inside(&world, "echo two >.envrc");
    world.untouched(|| world.sh("sandbox commit s --accept")).exits(3);
    world.ok("sandbox commit s --accept && grep two .envrc");
}

#[test]
fn a_move_shows_as_one_and_git_applies_it() {
    let world = project();
    inside(&world, "mkdir d; git mv text 'd/new name'; sed -i 3d d/*; chmod +x d/*");
    world
        .sh("sandbox diff s --stat --json")
        .has("/stat", json!([{"path": "d/new name", "from": "text", "added": 0, "removed": 1}]));
    assert!(world.ok("sandbox diff s").lines().count() < 20);
    world.ok("sandbox diff s | git apply && test -x d/* -a ! -e text && test $(wc -l <'d/new name') = 39");
}

#[test]
fn a_difftool_gets_harmless_copies_and_its_edits_reach_a_running_agent() {
    let world = project();
    world.write("../bin/tool", "#!/bin/sh\ncd $2; find . ! -type d -printf '%p %y\\n' | sort >$SHARED/seen; sed -i s/agent/person/ text; rm extra");
    world.ok("git config diff.tool own; git config difftool.own.cmd 'tool $LOCAL $REMOTE'");
    let line = "sandbox agent --scratch s --write $SHARED -- sh -c \"echo agent >>text; ln -s /etc link; touch .envrc extra; $PAUSE; tail -1 text; ls\"";
    let ran = world.untouched(|| {
        world.during(line, |_| {
            _ = world.sh("sandbox diff s --tool").exits(0).says("your edits to extra, text")
        })
    });
    ran.says("person\nlink\nsandbox.toml\n");
    assert_eq!(world.read("../shared/seen"), "./.envrc.txt f\n./extra f\n./link.txt f\n./text f\n");
    world.sh("sandbox log s").says("edits in a difftool");
}

#[test]
fn edits_that_the_scratch_cannot_take_are_kept_and_named() {
    let world = project();
    inside(&world, "echo agent >>text");
    world.write(
        "../bin/tool",
        "#!/bin/sh\necho person >>$2/text; sandbox run --scratch s -- sh -c 'echo later >>text'",
    );
    let ran = world.sh("git config diff.tool own; git config difftool.own.cmd 'tool $LOCAL $REMOTE'; TMPDIR=$SHARED sandbox diff s --tool");
    ran.exits(7).says("your edits are in");
    world.ok("grep person $SHARED/sandbox-s-*/new/text");
}

#[test]
fn a_comment_reaches_the_agent_once_at_its_start_or_through_its_stop_hook() {
    let world = project();
    inside(&world, "touch a");
    world.ok("sandbox tell s 'first $(word)'; printf 'second\\r\\n' | sandbox tell s -");
    world.sh("sandbox tell s ' '").exits(2).says("empty");
    // Neither another command nor an agent that fails uses them up.
    assert!(inside(&world, "cat $SANDBOX_COMMENTS").ends_with("first $(word)\n\nsecond\n"));
    world.sh("sandbox agent --scratch s -- false");
    let hook = "sandbox hook claude-code </dev/null";
    let line = format!(
        "sandbox agent --scratch s --write $SHARED -- sh -c \"cat \\$SANDBOX_COMMENTS; $PAUSE; {hook}; {hook}\""
    );
    let ran = world
        .during(&line, |_| _ = world.sh("sandbox tell s third").says("when it wants to stop"))
        .says("green, the checks pass");
    assert_eq!(["first", "second", "third", "\"block\""].map(|word| ran.out.matches(word).count()), [1; 4]);
    assert_eq!(inside(&world, "cat $SANDBOX_COMMENTS"), "");
}

#[test]
fn a_preset_gets_the_comments_as_its_prompt() {
    let world = project();
    world
        .write("../bin/claude", "#!/bin/sh\nfor last; do :; done; echo \"prompt: $last\" | tail -1; touch a");
    world.ok("sandbox agent claude-code --scratch s; sandbox tell s '-x `id`'");
    world.sh("sandbox agent --scratch s").says("\n-x `id`\n".trim_start());
}

#[test]
fn the_only_source_file_of_a_proven_change_is_not_called_untested() {
    let old = ". ./*.sh\necho ok 1 - loads\n";
    let world = World::new(&[("shop.sh", "fee=0\n"), ("tests/run.sh", old)]).git();
    let new = format!("{old}test $fee = 2 && echo ok 2 - fee\n");
    let edit = writes(&[("shop.sh", "fee=2\n"), ("tests/run.sh", &new)]);
    world.ok(&format!("sandbox apply --scratch s --check 'bash tests/run.sh' {edit}"));
    assert_eq!(world.ok("sandbox show --json | jq -r '.files[0].attention'"), "source\n");
}
