//! Seeded property tests against git and against a plain folder. `SEEDS=N` runs more.

mod ignores;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::support::*;

const NAMES: [&[u8]; 7] =
    [b"a", b"b.txt", b"with space", b"quo\"te's", b"bad\xff\xfe", "é\t".as_bytes(), b"-- b"];
const LINES: [&[u8]; 11] = [
    b"one\n",
    b"two\r\n",
    b"\n",
    b"-- x\n",
    b"++ y\n",
    b"@@ z\n",
    b"  ```\n",
    b"caf\xe9\n",
    "\u{feff}é\n".as_bytes(),
    b"a\rb\n",
    b"end",
];

fn seeds(default: u64) -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(default, |count| count.parse().unwrap())
}

fn place(random: &mut fastrand::Rng, top: &Path) -> PathBuf {
    let path = (0..random.usize(1..4))
        .fold(top.to_owned(), |path, _| path.join(OsStr::from_bytes(random.choice(NAMES).unwrap())));
    for above in path
        .ancestors()
        .skip(1)
        .collect::<Vec<_>>()
        .into_iter()
        .rev()
        .filter(|above| above.symlink_metadata().is_ok_and(|meta| !meta.is_dir()))
    {
        let _ = fs::remove_file(above);
    }
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let _ = fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path));
    path
}

fn mutate(random: &mut fastrand::Rng, top: &Path) {
    for _ in 0..random.usize(3..12) {
        let files: Vec<_> =
            tree(top).into_iter().filter(|(_, (mode, ..))| mode & libc::S_IFMT == libc::S_IFREG).collect();
        let (file, mut bytes) =
            random.choice(files).map(|(path, (_, bytes, _))| (top.join(path), bytes)).unwrap_or_default();
        let mut text = |most| {
            (0..random.usize(..most))
                .flat_map(|_| random.choice(LINES).unwrap())
                .copied()
                .collect::<Vec<u8>>()
        };
        let (long, short) = (text(40), text(3));
        match if file.exists() { random.u8(..10) } else { 0 } {
            0 | 1 => fs::write(place(random, top), long),
            2 => fs::write(
                place(random, top),
                (0..random.usize(1..3000)).map(|_| random.u8(..)).collect::<Vec<_>>(),
            ),
            3 => symlink(OsStr::from_bytes(random.choice(NAMES).unwrap()), place(random, top)),
            4 => fs::remove_file(file),
            5 => {
                fs::set_permissions(file, fs::Permissions::from_mode(random.choice([0o644, 0o755]).unwrap()))
            }
            6 => fs::remove_file(file).and_then(|()| fs::write(place(random, top), [bytes, short].concat())),
            _ => {
                let at = random.usize(..=bytes.len());
                bytes.splice(at..(at + random.usize(..9)).min(bytes.len()), short);
                fs::write(file, bytes)
            }
        }
        .unwrap();
    }
}

#[test]
fn a_git_diff_gives_gits_tree_and_so_does_git_apply_of_our_diff() {
    for seed in seeds(25) {
        let (world, mut random) = (World::new(&[]), fastrand::Rng::with_seed(seed));
        world.ok("git init -q ../source");
        for _ in 0..2 {
            mutate(&mut random, &world.path("source"));
            world.ok("cd ../source; git add -A; git commit -qm step --allow-empty; git clean -fdq");
        }
        let flags = random.choice(["-M", "-C -C", "--no-renames", "-M -U0", "-M --no-prefix"]).unwrap();
        world.ok(&format!("cd ../source; git diff --binary {flags} HEAD~ HEAD >../p; for d in project twin; do git clone -q . ../$d; git -C ../$d checkout -q HEAD~; done"));
        world.ok(&format!(": seed {seed}; test -s ../p || exit 0; sandbox apply --check true --proposal ../p && sandbox diff >../ours && sandbox commit && cd ../twin && git apply ../ours"));
        let expected = content(tree(&world.path("source")));
        assert_eq!(content(world.tree()), expected, "seed {seed}");
        assert_eq!(content(tree(&world.path("twin"))), expected, "seed {seed}");
    }
}

#[test]
fn a_history_replays_from_its_mails() {
    let (world, mut random) = (World::new(&[]), fastrand::Rng::with_seed(1));
    world.ok("git init -q ../source");
    for _ in 0..15 {
        mutate(&mut random, &world.path("source"));
        world.ok("cd ../source; git add -A; git commit -qm step -m '--- a/a\n+++ b/a\n@@ -1 +1 @@\n-{\"edits\": 1}' --allow-empty; git clean -fdq");
    }
    world.ok("git -C ../source format-patch --root --stdout HEAD | sandbox apply --root . --proposal -");
    assert_eq!(content(world.tree()), content(tree(&world.path("source"))));
}

#[test]
fn both_back_ends_seal_what_a_plain_folder_shows() {
    for seed in seeds(20) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut script = |steps| {
            let mut line = || {
                let [a, b] = [(); 2].map(|()| {
                    (0..random.usize(1..4))
                        .map(|_| random.choice(["p", "q", "r"]).unwrap())
                        .collect::<Vec<_>>()
                        .join("/")
                });
                let write = format!("mkdir -p $(dirname {a}); echo {} >{a}", random.u8(..3));
                let rename = format!(
                    "python3 -SIc 'import os; os.rename(\"{a}\", \"{b}\")' 2>&1 | grep cross-device && exit 1"
                );
                let others = [
                    format!("rm -rf {a}"),
                    format!("rm -rf {a}; mkdir -p {a}"),
                    format!("mv -T {a} {b}"),
                    format!("ln -sT none {a}"),
                    format!("ln -T {a} {b}"),
                    format!("test -f {a} && chmod 700 {a}"),
                    format!("touch -c {a}"),
                    rename,
                ];
                if random.bool() { write } else { random.choice(others).unwrap() }
            };
            quote(&((0..steps).map(|_| line()).collect::<Vec<_>>().join("\n") + "\ntrue"))
        };
        let (world, first, second) = (World::new(&[]), script(15), script(15));
        // A commit replaces a file, and so parts it from its other hard links, as git does.
        world.ok(&format!("mkdir ../base; cd ../base; sh -c {first}; cp -rP --preserve=mode . ../project; cp -rP --preserve=mode . ../plain; cd ../plain; sh -c {second}"));
        let files = |name| {
            content(tree(&world.path(name)))
                .into_iter()
                .filter(|(_, (mode, _))| mode & libc::S_IFMT != libc::S_IFDIR)
                .collect::<Vec<_>>()
        };
        let apply = |flags| {
            world.sh(&format!("sandbox apply --json --check true {flags} -- sh -c {second}")).exits(0).json()
                ["change"]
                .clone()
        };
        assert_eq!(apply("--backend copy"), apply("--commit"), "seed {seed}");
        assert_eq!(files("project"), files("plain"), "seed {seed}");
    }
}
