//! The habits of git, `diff`, Codex, Aider and Cline: each gives that tool's tree or, where it is in doubt, a refusal.

use serde_json::json;

use super::{block, check, diff, envelope, replace};
use crate::support::*;

const APPLY: &str = "sandbox apply --json --root . --proposal";

/// Each file as `path=text`.
fn listing(world: &World) -> String {
    world.ok("grep -r '' . | sed 's|^./||; s/:/=/' | LC_ALL=C sort | xargs -d '\\n'").trim().to_owned()
}

#[test]
fn a_diff_of_two_folders_is_read_the_same_way_for_each_of_its_files() {
    for (old, new, inner) in [
        ("old", "new", "src"),
        ("$W/x/old", "$W/y/z/new", "src"),
        ("../shared/old", "./new", "src"),
        ("src.orig", "src", "."),
    ] {
        let world = World::new(&[("src/kept", "1\n"), ("src/gone", "1\n")]);
        world.ok(&format!(
            "cd ../bin; mkdir -p {old}/{inner} {new}/{inner}; echo 1 | tee {old}/{inner}/{{kept,gone}}
             echo 2 | tee {new}/{inner}/{{kept,made}}; ! TZ=XST8 diff -ruN {old} {new} >../p"
        ));
        world.ok(&format!("{APPLY} ../p"));
        assert_eq!(listing(&world), "src/kept=2 src/made=2", "{old}");
    }
    let dated = |date: &str| format!("--- a/f\t{date}\n+++ b/f\t{date}\n@@ -1 +1 @@\n-p\n+q\n");
    check(&[
        ("p\n", &dated("1970-01-01 00:00:01.000000000 +0000"), Ok("q\n")),
        ("p\n", &dated("1970-01-01 00:00:00.000000000 +0000"), Ok("q\n")),
    ]);
    let world = World::new(&[("f", "p\n"), ("../p", &(diff("@@ -1 +1 @@\n-p\n+q\n") + "Only in b: g\n"))]);
    world.sh(&format!("{APPLY} ../p")).exits(0).says("not made: Only in b: g");
}

#[test]
fn a_diff_that_only_adds_is_not_applied_twice() {
    check(&[
        ("p\nq\nr\n", &diff("@@ -1,2 +1,3 @@\n p\n q\n+r\n"), Err("there already")),
        ("o\np\nq\n", &diff("@@ -1,2 +1,3 @@\n+o\n p\n q\n"), Err("there already")),
        ("p\n", &diff("@@ -0,0 +1 @@\n+p\n"), Err("there already")),
        ("p\nq\nr\n", &diff("@@ -1,0 +2 @@\n+q\n"), Err("there already")),
        ("p\nq\n", &diff("@@\n p\n+q\n"), Err("there already")),
        ("p\nq\n", &envelope("@@\n p\n+q\n*** End of File\n"), Err("End of File")),
    ]);
}

#[test]
fn among_twins_a_typed_hunk_keeps_to_a_line_number_that_fits() {
    let hunk = "@@ -5,3 +2,3 @@\n p\n-q\n+Q\n r\n";
    check(&[("o\np\nq\nr\np\nq\nr\n", &diff(hunk), Ok("o\np\nq\nr\np\nQ\nr\n"))]);
}

#[test]
fn a_diff_names_each_tolerance_that_it_needed() {
    for (before, hunks, expected) in [
        ("p\nq\nr\n", "@@ -1,3 +1,3 @@\n p\n-q\n+Q\n r\n", json!(null)),
        ("p\nq\nr\n", "@@ -1,7 +1,7 @@\n p\n-q\n+Q\n r\n", json!(["counts"])),
        ("p \nq\nr\n", "@@ -1,3 +1,3 @@\n p\n-q\n+Q\n r\n", json!(["spacing"])),
        ("p\nq\nr\n", "@@ -1,2 +1,2 @@\n p\n-q\n+Q\n", json!(["context"])),
        ("p\nq\nr\np\nq\nr\n", "@@ -3,3 +3,3 @@\n p\n-q\n+Q\n r\n", json!(["twins"])),
        ("p\nq\n", "@@\n \n p\n-q\n+Q\n", json!(["blank_lines", "counts"])),
    ] {
        let world = World::new(&[("f", before), ("../p", &diff(hunks))]);
        let ran = world.sh(&format!("{APPLY} ../p")).exits(0);
        assert_eq!(ran.json()["results"][0]["tolerances"], expected, "{hunks}");
        assert_eq!(ran.out.contains("needed a tolerance"), !expected.is_null());
    }
}

#[test]
fn two_files_can_trade_places_in_a_git_diff() {
    let rename = |from, to| format!("diff --git a/{from} b/{to}\nrename from {from}\nrename to {to}\n");
    let world = World::new(&[("a", "1\n"), ("b", "2\n"), ("../p", &(rename("a", "b") + &rename("b", "a")))]);
    world.ok(&format!("{APPLY} ../p"));
    assert_eq!(listing(&world), "a=2 b=1");
}

#[test]
fn a_search_with_too_little_or_too_much_indentation_breaks_none() {
    let (deep, guarded) = ("if a:\n        b\n", "if a:\n        if c:\n            d\n        b\n");
    check(&[
        (deep, &replace("    b\n", "    if c:\n        d\n    b\n"), Ok(guarded)),
        (deep, &replace("b", "if c:\n    d\nb"), Ok(guarded)),
        (deep, &replace("b", "if c:\n            d\n        b"), Ok(guarded)),
        (deep, &replace("    b", "        c"), Ok("if a:\n        c\n")),
        ("  a\n", &replace("a", "  a"), Ok("    a\n")),
        (deep, &replace("b", "b\nc"), Err("unclear")),
        (deep, &replace("b", "b\n\nc"), Ok("if a:\n        b\n\nc\n")),
        ("  a\n  b\n", &replace("a\n", ""), Ok("  b\n")),
        ("a\r\n\t\tb\r\n", &replace("\tb", "\tb\n\tc"), Ok("a\r\n\t\tb\r\n\t\tc\r\n")),
        ("a\n  b\n", &replace("    b", "  c"), Ok("a\n  c\n")),
        ("a\n  b\n", &block("    b\n", "    c\n    d\n"), Ok("a\n  c\n  d\n")),
        ("  a\n  b\n", &diff("@@\n     a\n-    b\n+  c\n"), Err("may follow either")),
        (
            "    if a:\n        b\n",
            &block("if a:\n        b\n", "if a:\n        b\n    c\n"),
            Ok("    if a:\n        b\n    c\n"),
        ),
    ]);
}

#[test]
fn a_match_never_splits_a_character() {
    // In Shift JIS, the second byte of this letter is that of a backslash.
    let world = World::new(&[]);
    world.write("f", b"\x95\\\nx\\y\n");
    let all =
        json!({"op": "search_replace", "path": "f", "search": "\\", "replace": "/", "replace_all": true});
    for proposal in [all.to_string(), block("\\\nx\n", "/\nx\n").replace("x\n", "x\\y\n")] {
        world.write("../p", proposal);
        world.untouched(|| world.sh(&format!("{APPLY} ../p"))).exits(1).says("may split a character");
    }
    world.write("../p", replace("x\\", "x/"));
    world.ok(&format!("{APPLY} ../p"));
    assert_eq!(std::fs::read(world.project.join("f")).unwrap(), b"\x95\\\nx/y\n");
}

#[test]
fn what_a_loose_match_leaves_alone_keeps_the_files_bytes() {
    check(&[
        ("It’s “on” — 1…\n", &replace("It's \"on\" - 1...", "It's \"off\" - 2..."), Ok("It’s “off” — 2…\n")),
        ("a\n“b”\nc\n", &block("a\n\"b\"\nc\n", "A\n\"b\"\nC\n"), Ok("A\n“b”\nC\n")),
        ("it’s 1\n", &envelope("@@\n-it's 1\n+it's 2\n+x = 'y'\n"), Ok("it’s 2\nx = 'y'\n")),
        ("“a”\nb\nc\n", &diff("@@\n-\"a\"\n b\n c\n+\"a\"\n"), Ok("b\nc\n“a”\n")),
        ("cafe\u{301} 1\n", &replace("café 1", "café 2"), Ok("cafe\u{301} 2\n")),
        ("a\nb  \nc\n", &block("a\nb\nc\n", "A\nb\nC\n"), Ok("A\nb  \nC\n")),
    ]);
}

#[test]
fn a_block_may_be_empty_or_have_stray_blank_lines() {
    let from_cline = block("", "q\n").replace("<<<<<<<", "-------").replace(">>>>>>>", "+++++++");
    check(&[
        ("p", &block("", "q\n"), Ok("p\nq\n")),
        ("p\r\n", &block("\n", "q\n"), Ok("p\r\nq\r\n")),
        ("p\n", &from_cline, Err("exists already")),
        (
            "p\n",
            &(block("p\n", "P\n") + "Then a new file of tests." + &block("", "q\n")[1..]),
            Err("exists already"),
        ),
        ("o\np\n", &block("\np\n", "q\n"), Ok("o\nq\n")),
        ("p\nr\n", &block("\np\n\n", "\nq\n\n"), Ok("q\nr\n")),
    ]);
}

#[test]
fn an_edit_of_another_kind_beside_the_rest_is_refused() {
    let (edit, json) = (block("p\n", "q\n"), replace("p", "q"));
    check(&[
        (
            "p\n",
            &format!("<write_to_file>\n<path>g</path>\n<content>\nx\n</content>\n</write_to_file>\n{edit}"),
            Err("second format"),
        ),
        ("p\n", &format!("{edit}<file path=\"g.py\">\nx\n</file>\n"), Err("second format")),
        ("p\n", &format!("{edit}\ng.py\n```python\nx = 1\n```\n"), Err("second format")),
        ("p\n", &format!("{edit}{json}\n"), Err("second format")),
        ("p\n", &format!("{json}\n{edit}"), Err("second format")),
        ("p\n", &format!("{edit}I did not need <write_to_file> here. Run:\n```sh\nmake\n```\n"), Ok("q\n")),
    ]);
}

#[test]
fn a_new_files_name_loses_its_decoration() {
    let plain = [
        "1. d/n_1.py",
        "2) `d/n_1.py`",
        "* **d/n\\_1.py**",
        "### 3. New file: d/n_1.py",
        "> 'd/n_1.py'",
        "📄 d/n_1.py",
        "\u{200b}d/n_1.py\u{a0}\u{200b}",
        "d/n_1.py (new file)",
        "[d/n_1.py](d/n_1.py)",
        "<!-- d/n_1.py -->",
        "Create d/n_1.py",
        "Step 1: d/n_1.py",
        "Now add `d/n_1.py` too:",
        "_d/n_1.py_",
        "**File:** d/n_1.py",
    ];
    let kept = ["__init__.py", "app/[id]/(shop)/page.tsx", "my notes.txt", ".env", "Makefile"];
    let named =
        plain.map(|line| (line, Some("d/n_1.py"))).into_iter().chain(kept.map(|name| (name, Some(name))));
    let others =
        [("- `a new list.txt`", Some("a new list.txt")), ("Put it into n.py", None), ("## Usage", None)];
    let world = World::new(&[]);
    for (line, name) in named.chain(others) {
        world.write("../p", block("", "x\n").replacen('f', line, 1));
        let ran = world.sh(&format!("find . -mindepth 1 -delete; head -1 ../p >&2; {APPLY} ../p"));
        match name {
            Some(name) => ran.exits(0).has("/results/0/path", name),
            None => ran.exits(1).says("name is unclear"),
        };
    }
}

#[test]
fn an_envelope_is_read_as_codex_reads_it() {
    check(&[
        (
            "p\n",
            " *** Begin Patch \n  *** Update File: f \n@@\n p\n+q\n  *** End of File\n *** End Patch\n",
            Ok("p\nq\n"),
        ),
        (" p\n", " *** Begin Patch\n*** Update File: f\n  p\n+q\n*** End Patch\n", Ok(" p\nq\n")),
        ("*** End Patch\n", &envelope("@@\n *** End Patch\n+q\n"), Ok("*** End Patch\nq\n")),
        ("p\n", &envelope("@@\n-p\n+q\n \n"), Ok("q\n")),
        ("p\n", &envelope("@@\n+q\n@@\n+r\n"), Ok("p\nq\nr\n")),
        ("x\nm\nx \n", &envelope("@@\n-m\n+M\n@@\n-x\n+y\n"), Ok("x\nM\ny\n")),
        ("a:\nb:\n", &envelope("@@ a:\n+  c\n"), Err("add a line of context")),
    ]);
}

#[test]
fn a_patch_behind_cd_goes_to_that_folder_or_is_refused() {
    let (patch, unified) = (envelope("-1\n+2\n"), diff("@@ -1 +1 @@\n-1\n+2\n"));
    for (reply, expected) in [
        (format!("cd 'w b' && apply_patch <<'EOF'\n{patch}EOF\n"), "f=1 w b/f=2"),
        (format!("```sh\ncd \"w b\"\napplypatch <<EOF\n{patch}EOF\n```\n"), "f=1 w b/f=2"),
        (format!("(cd w\\ b; apply_patch '{patch}')"), "f=1 w b/f=2"),
        (format!("Then cd to it and test.\n\n{patch}"), "f=2 w b/f=1"),
        (format!("cd $DIR && apply_patch <<EOF\n{patch}EOF\n"), "f=1 w b/f=1"),
        (
            format!("cd 'w b' && apply_patch <<EOF\n{patch}EOF\napply_patch <<EOF\n{patch}EOF\n"),
            "f=1 w b/f=1",
        ),
        (format!("cd 'w b' && patch -p1 <<EOF\n{unified}EOF\n"), "f=1 w b/f=1"),
    ] {
        let world = World::new(&[("f", "1\n"), ("w b/f", "1\n"), ("../p", &reply)]);
        world.sh(&format!("{APPLY} ../p")).exits(if expected.contains('2') { 0 } else { 2 });
        assert_eq!(listing(&world), expected, "{reply}");
    }
}

#[test]
fn a_link_may_be_renamed_to_below_its_own_place_which_git_refuses() {
    let world = World::new(&[(
        "../p",
        "diff --git a/d b/d/e\nsimilarity index 100%\nrename from d\nrename to d/e\n",
    )]);
    world.sh("ln -s far d; git apply ../p").fails();
    world.sh(&format!("{APPLY} ../p")).exits(0).has("/results/0/tolerances", json!(["name"]));
    assert_eq!(world.ok("readlink d/e"), "far\n");
}
