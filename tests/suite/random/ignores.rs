//! What counts as source, against `git check-ignore`.

use super::seeds;
use crate::support::*;

const NAMES: [&str; 12] = ["a", "A", "b.o", "B.O", "src", "c d", "e ", "#f", "!g", "{h,i}", "é", "1"];
#[rustfmt::skip]
const PIECES: [&str; 24] = [
    "a", "A", "src", "*", "*", "**", "?", "*.o", "*.O", "b*", "[a-c]", "[!a]*", "[[:digit:]]", "[a", "c d", "e\\ ", "a  ",
    "\\#f", "#f", "\\!g", "{h,i}", "é", "??", "\\a",
];

fn ignore_file(random: &mut fastrand::Rng) -> String {
    let mut text = random.choice(["", "", "", "\u{feff}"]).unwrap().to_owned();
    for _ in 0..random.usize(..4) {
        let pieces: Vec<_> =
            (0..random.choice([1, 1, 2, 3]).unwrap()).map(|_| random.choice(PIECES).unwrap()).collect();
        text += random.choice(["", "", "", "!", "/", "!/"]).unwrap();
        text += &pieces.join("/");
        text += random.choice(["\n", "\n", "/\n", "\r\n"]).unwrap();
    }
    text
}

#[test]
fn the_files_that_a_change_drops_are_those_that_git_ignores() {
    let (mut kept, mut dropped) = (0, 0);
    for seed in seeds(12) {
        let (world, mut random) = (World::new(&[("sub/tracked", "")]).git(), fastrand::Rng::with_seed(seed));
        let rules = [".gitignore", "sub/.gitignore", "sub/src/.gitignore", ".git/info/exclude"];
        for file in rules.into_iter().chain(["../home/.config/git/ignore", "../home/one", "../home/two"]) {
            world.write(file, ignore_file(&mut random));
        }
        world.write("../home/included", "[core]\nexcludesFile = ~/one # a note\n");
        for setting in [
            "--global include.path included",
            "--global includeIf.gitdir:project/.path included",
            "core.excludesFile '~/two'",
            "core.ignoreCase true",
        ] {
            if random.u8(..3) == 0 {
                world.ok(&format!("git config {setting}"));
            }
        }
        let path =
            |_| (0..random.usize(1..4)).map(|_| random.choice(NAMES).unwrap()).collect::<Vec<_>>().join("/");
        let mut paths: Vec<_> = (0..60).map(path).collect();
        let folders = paths.clone();
        paths.retain(|path| {
            path != "src" && !folders.iter().any(|other| other.starts_with(&format!("{path}/")))
        });
        let made: Vec<_> = paths.iter().map(|path| quote(path)).collect();
        let above: Vec<_> = paths.iter().filter_map(|path| Some(quote(path.rsplit_once('/')?.0))).collect();
        let make = quote(&format!("mkdir -p {}; touch {}", above.join(" "), made.join(" ")));
        // The project is the repository, or a folder of it.
        let project = random.choice([".", "sub"]).unwrap();
        let report = world
            .sh(&format!("cd {project}; sandbox -C . apply --json --check true -- sh -c {make}"))
            .exits(0)
            .json();
        let files = report["change"]["files"].as_array().into_iter().flatten();
        let ours: Vec<_> = files.map(|file| file["path"].as_str().unwrap()).collect();
        let ask = format!("printf '%s\\0' {} | git check-ignore -z --stdin || test $? = 1", made.join(" "));
        let ignored = world.ok(&format!("cd {project}; sh -c {make}; {ask}"));
        for path in &paths {
            let is_ignored = ignored.split('\0').any(|other| other == path);
            let why = || {
                world.sh(&format!("cd {project}; git config -l; git check-ignore -vn {}", quote(path))).out
            };
            assert_eq!(ours.contains(&&**path), !is_ignored, "seed {seed}, in {project}:\n{}", why());
            *if is_ignored { &mut dropped } else { &mut kept } += 1;
        }
    }
    assert!(kept > 0 && dropped > 0);
}

#[test]
fn an_editors_own_files_are_no_source_unless_git_tracks_them() {
    let world = World::new(&[("a.c", ""), ("kept~", "")]).git();
    let files = ".a.c.swp .a.c.swx 4913 a.c~ '#a.c#' .#a.c a.c___jb_tmp___ a.c___jb_old___ .a.c.kate-swp kept~ movie.swf";
    let report = world
        .sh(&format!("sandbox apply --json --check true -- sh -c \"echo x | tee {files}\""))
        .exits(0)
        .json();
    let paths: Vec<_> =
        report["change"]["files"].as_array().unwrap().iter().map(|file| &file["path"]).collect();
    assert_eq!(paths, ["kept~", "movie.swf"]);
}
