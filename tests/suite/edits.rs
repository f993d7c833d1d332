//! Proposals as models write them, and the files that they meet.

mod habits;
mod sizes;

use serde_json::json;

use crate::support::*;

/// The file `f` before, the proposal, and the file after or a word of the refusal.
type Case<'a> = (&'a str, &'a str, Result<&'a str, &'a str>);

#[track_caller]
fn check(cases: &[Case<'_>]) {
    let world = World::new(&[]);
    for (before, proposal, expected) in cases {
        world.write("f", before);
        world.write("../p", proposal);
        let ran = world.sh("cat ../p >&2; sandbox apply --json --root . --proposal ../p");
        let shown = format!("{proposal}\n{}", ran.out);
        match expected {
            Ok(_) => ran.exits(0),
            Err(word) => ran.fails().says(word),
        };
        assert_eq!(world.read("f"), expected.unwrap_or(before), "{shown}");
    }
}

fn replace(search: &str, replace: &str) -> String {
    json!({"edits": [{"op": "search_replace", "path": "f", "search": search, "replace": replace}]})
        .to_string()
}

fn diff(hunks: &str) -> String {
    format!("--- a/f\n+++ b/f\n{hunks}")
}

fn block(search: &str, replace: &str) -> String {
    format!("f\n<<<<<<< SEARCH\n{search}=======\n{replace}>>>>>>> REPLACE\n")
}

fn envelope(hunks: &str) -> String {
    format!("*** Begin Patch\n*** Update File: f\n{hunks}*** End Patch\n")
}

#[test]
fn an_anchor_matches_once_on_the_first_rung_that_has_it() {
    check(&[
        ("p", r#"{"edits": [{"op": "write_file", "path": "f", "content": "\",]",},],}"#, Ok("\",]")),
        ("aaa", &replace("aa", "b"), Err("ambiguous")),
        ("go() \ngo()\n", &replace("go()\n", "stop()\n"), Ok("go() \nstop()\n")),
        ("p \nq\np\t\nq\n", &replace("p\nq", "r"), Err("lines 1, 3")),
        ("one\nwidth = 640\nthree\n", &replace("width = 641", "x"), Err("nearest passage is at line 2")),
        ("cafe\u{301} \u{2014} open\n", &replace("café - open", "closed"), Ok("closed\n")),
        ("say \u{201c}hi\u{201d} now\n", &replace("\"hi\"", "bye"), Ok("say bye now\n")),
        ("counter\r\n", &replace("count ", "x"), Err("not_found")),
        ("box = 1\n", &block("x = 1\n", "x = 2\n"), Err("not_found")),
    ]);
}

#[test]
fn line_ends_and_the_final_newline_stay_the_files() {
    check(&[
        ("p\r\nq\r\n", &replace("p", "p\nr"), Ok("p\r\nr\r\nq\r\n")),
        ("p\r\nq\r\n", &replace("\nq", "\nr\ns"), Ok("p\r\nr\r\ns\r\n")),
        ("p\r\nq\r\n", &replace("p\nq", "r"), Ok("r\r\n")),
        ("p\nq\n", &replace("p\r\nq", "r\r\ns"), Ok("r\ns\n")),
        ("p\nq", &block("q\n", "r\ns\n"), Ok("p\nr\ns")),
        ("p\r\nq", &block("q\n", ""), Ok("p")),
        ("p\r\nq", &diff("@@\n q\n+r\n"), Ok("p\r\nq\r\nr")),
        ("p\nq\n", &diff("@@ -1,2 +1,2 @@\n p\n-q\n+r\n").replace('\n', "\r\n"), Ok("p\nr\n")),
        ("\u{feff}p\n", &diff("@@ -1 +1 @@\n-p\n+q\n"), Ok("\u{feff}q\n")),
        ("p\r\n", &diff("@@ -1,0 +2 @@\n+q\n"), Ok("p\r\nq\r\n")),
    ]);
}

#[test]
fn a_replacement_takes_the_files_indentation() {
    check(&[
        (
            "    if a:\n        b\n",
            &block("if a:\n  b\n", "if a:\n  if c:\n    b\n"),
            Ok("    if a:\n        if c:\n            b\n"),
        ),
        ("\tb()\n", &block("    b()\n", "    if a {\n        b()\n    }\n"), Ok("\tif a {\n\t\tb()\n\t}\n")),
        ("  a\n    b\n", &diff("@@\n \ta\n-\t\tb\n+\t\tc\n+\t\t\td\n"), Ok("  a\n    c\n      d\n")),
        ("a\n", &block("    a\n", "    a\nb\n"), Err("cannot be indented")),
        ("if a:\n    b\nc\n", &block("if a:\n    b\n    c\n", "x\n"), Err("not_found")),
    ]);
}

#[test]
fn a_hunk_is_never_applied_by_half_or_to_a_guess() {
    check(&[
        ("p\nq\nr\n", &diff("@@ -1,1 +1,1 @@\n-p\n+P\nq\n-r\n+R\n"), Ok("P\nq\nR\n")),
        ("p\n\nr\n", &diff("@@ -1,1 +1,1 @@\n-p\n+P\n\n-r\n+R\n"), Ok("P\n\nR\n")),
        ("p\n", &diff("@@ -1 +1 @@\n-p\n+P\n\nWhat I did:\n- made it loud\n"), Ok("P\n")),
        (
            "p\nq\n",
            &format!("```diff\n{}```\nAnd:\n```diff\n@@\n-q\n+Q\n```\n", diff("@@\n-p\n+P\n")),
            Ok("P\nQ\n"),
        ),
        ("p\nq\n", &diff("@@ -1,2 +1,2 @@\n p\n-q\n"), Err("cut short")),
        ("p\nq\n", &format!("```diff\n{}", diff("@@ -1,2 +1,4 @@\n p\n+r\n")), Err("cut short")),
        ("x\np\nx\n", &diff("@@ -9 +9 @@\n-x\n+y\n"), Err("ambiguous")),
        ("p\nq\n", &diff("@@\n+r\n"), Err("ambiguous")),
        ("p\nq\n", &diff("@@ -1 +1 @@\n-p\n+a\n@@ -1 +1 @@\n-p\n+b\n"), Err("same lines")),
        ("p\nq\n", "--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-p\n", Err("holds more")),
        ("p\n", &(diff("@@\n-p\n+q\n") + "\n" + &block("q\n", "r\n")), Err("second format")),
        ("p\n", "diff --git a/f b/f\nindex 1..2 100644\nBinary files a/f and b/f differ\n", Err("--binary")),
        (
            "p\n",
            "--- f.orig\t2020-01-01 10:00:00\n+++ f\t2020-01-02 10:00:00\n@@ -1 +1 @@\n-p\n+q\n",
            Ok("q\n"),
        ),
        ("p\n", "1. Apply:\n   --- old/f\n   +++ new/f\n   @@ -1 +1 @@\n   -p\n   +q\n", Ok("q\n")),
    ]);
}

#[test]
fn an_envelopes_headings_and_order_pick_among_twins() {
    let two = "def a():\n    go()\ndef b():\n    go()\n";
    check(&[
        (two, &envelope("@@ def a\n-    go()\n+    x()\n"), Ok("def a():\n    x()\ndef b():\n    go()\n")),
        (
            two,
            &envelope("@@\n-    go()\n+    x()\n*** End of File\n"),
            Ok("def a():\n    go()\ndef b():\n    x()\n"),
        ),
        (
            two,
            &envelope("@@\n-def b():\n+def c():\n@@\n-    go()\n+    x()\n"),
            Ok("def a():\n    go()\ndef c():\n    x()\n"),
        ),
        (two, &envelope("@@ def z():\n-    go()\n"), Err("heading")),
        (two, &envelope("@@\n-    go()\n"), Err("ambiguous")),
        ("p\n", &envelope("@@\n+q\n"), Ok("p\nq\n")),
    ]);
}

#[test]
fn a_blocks_file_is_found_in_the_prose_around_it() {
    let world = World::new(&[]);
    for above in [
        "### `src/my_file.py`",
        "File: src/my_file.py",
        "Now change `src/my_file.py`:\n```python",
        "```python src/my_file.py",
        "<path>src/my_file.py</path>\n<diff>",
    ] {
        world.write("src/my_file.py", "p\n");
        world.write("../p", block("p\n", "q\n").replacen('f', above, 1));
        assert_eq!(
            world.ok("sandbox apply --root . --proposal ../p >&2; cat src/my_file.py"),
            "q\n",
            "{above}"
        );
    }
    check(&[
        ("p\n", &block("", "new\n"), Ok("p\nnew\n")),
        ("p\n", &block("p\n", "q\n")[2..], Err("no file name")),
    ]);
}

#[test]
fn every_failed_edit_is_reported_and_none_is_made() {
    let world = World::new(&[("a", "x\nx\n"), ("b", "y \n"), ("d/e", "")]);
    let edit =
        |path, search| json!({"op": "search_replace", "path": path, "search": search, "replace": "z\n"});
    let folder = json!({"op": "write_file", "path": "d", "content": ""});
    world.write("../p", json!({"edits": [edit("b", "y\n"), edit("a", "x"), edit("a", "q"), {"op": "remove_file", "path": "a"}, folder]}).to_string());
    let ran = world
        .untouched(|| world.sh("sandbox apply --json --root . --proposal ../p"))
        .exits(1)
        .has("/applied", 1)
        .has("/failed", 4)
        .has("/ok", false);
    let statuses: Vec<_> =
        ran.json()["results"].as_array().unwrap().iter().map(|result| result["status"].clone()).collect();
    assert_eq!(statuses, ["applied", "ambiguous", "not_found", "error", "error"]);
    ran.has("/results/0/detail", "search_replace level=2 line=1").says("did you mean `");
}

#[test]
fn root_says_that_nothing_was_checked_and_an_elision_is_warned_of() {
    let world = World::new(&[("f", "a()\nb()\n")]);
    world.write("../p", replace("b()", "// ... rest unchanged"));
    world
        .sh("sandbox apply --root . --proposal - <../p")
        .exits(0)
        .says("without checks")
        .says("may have been dropped")
        .never_says("green");
}
