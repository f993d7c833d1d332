//! Random commands, kills, rewinds, rebases and landings, beside the user's edits, commits and visits to another branch, against
//! a plain model of what has to survive. No byte of the user's is lost, and no ref moves but the scratch's own.
//! `MODEL_STEPS` and `MODEL_SEED` make a longer or another run.

use std::collections::BTreeMap;

use super::*;

/// Each file's one line.
type Files = BTreeMap<String, String>;

/// For each path that the scratch has changed, what it started from and what it holds.
type Work = BTreeMap<String, (Option<String>, Option<String>)>;

const PATHS: [&str; 8] = ["a", "b", "c", "d/a", "d/b", "d/e/a", "f/a", "f/b"];
const LOOK: &str = "grep -r --exclude-dir=.git --exclude-dir=many . . || true";

#[derive(Default)]
struct Model {
    project: Files,
    /// What the scratch's view lies on.
    base: Files,
    work: Work,
    /// The work of each checkpoint that has been looked up.
    checkpoints: Vec<(String, Work)>,
    exists: bool,
}

fn set(files: &mut Files, path: &str, line: Option<String>) {
    match line {
        Some(line) => files.insert(path.into(), line),
        None => files.remove(path),
    };
}

fn parse(listing: &str) -> Files {
    listing
        .lines()
        .map(|line| line.split_once(':').unwrap())
        .map(|(path, line)| (path[2..].into(), line.into()))
        .collect()
}

impl Model {
    fn conflicts(&self) -> bool {
        self.work.iter().any(|(path, (old, _))| self.project.get(path) != old.as_ref())
    }

    fn view(&self) -> Files {
        let mut view = self.base.clone();
        self.work.iter().for_each(|(path, (_, new))| set(&mut view, path, new.clone()));
        view
    }

    /// A command is let in, and sees this.
    fn enter(&mut self) -> Files {
        if !std::mem::replace(&mut self.exists, true) || !self.conflicts() {
            self.base = self.project.clone();
        }
        self.view()
    }

    fn leave(&mut self, view: &Files) {
        let old =
            |path: &str| self.work.get(path).map_or(self.base.get(path).cloned(), |(old, _)| old.clone());
        let sides = PATHS.map(|path| (path.to_owned(), (old(path), view.get(path).cloned())));
        self.work = sides.into_iter().filter(|(_, (old, new))| old != new).collect();
    }
}

/// A script of random edits, which are also made to `files`. Each line is unique, so no two sides ever merge.
fn edits(random: &mut fastrand::Rng, files: &mut Files) -> String {
    let mut script = String::from("true");
    for _ in 0..random.usize(1..4) {
        let (path, line) = (random.choice(PATHS).unwrap(), random.u64(..).to_string());
        let folder = random.choice(["d", "f", "d/e"]).unwrap();
        script += &match random.u8(..8) {
            0 => {
                files.remove(path);
                format!("; rm -f {path}")
            }
            1 => {
                files.retain(|path, _| !path.starts_with(&format!("{folder}/")));
                format!("; rm -rf {folder}")
            }
            2 => format!(
                "; touch -c {path}; if [ -d {folder} ]; then mv {folder} aside; mv aside {folder}; fi"
            ),
            _ => {
                files.insert(path.into(), line.clone());
                format!("; mkdir -p $(dirname {path}); echo {line} >{path}")
            }
        };
    }
    script
}

fn play(world: &World, seed: u64, steps: u64) {
    let (mut random, mut model) = (fastrand::Rng::with_seed(seed), Model::default());
    world.ok("git rm -qr .; git commit -qm empty; git branch other");
    let mut committed = Files::new();
    for step in 0..steps {
        let at = format!("seed {seed}, step {step}");
        let refs = world.ok("git for-each-ref");
        let kind = random.u8(..24);
        match kind {
            20 | 21 => {
                world.ok("git add -A; git commit -qm mine --allow-empty");
                committed = model.project.clone();
            }
            // Meanwhile the scratch keeps to its own branch, and does not land on the other.
            22 | 23 if model.exists => {
                world.ok("git add -A; git commit -qm mine --allow-empty; git switch -q other");
                committed = model.project.clone();
                let (mut files, refs) = (parse(&world.ok(LOOK)), world.ok("git for-each-ref"));
                world.ok(&edits(&mut random, &mut files));
                assert_eq!(parse(&inside(world, LOOK)), model.enter(), "{at}");
                world.sh("sandbox commit s --check true").exits(2).says("--here");
                assert_eq!((parse(&world.ok(LOOK)), world.ok("git for-each-ref")), (files, refs), "{at}");
                world.ok("git add -A; git commit -qm elsewhere --allow-empty; git switch -q main");
            }
            0..=4 => _ = world.ok(&edits(&mut random, &mut model.project)),
            // So many files that a new snapshot is made.
            5 => {
                _ = world.ok(
                    "if [ -d many ]; then rm -r many; else mkdir many; cd many; seq 260 | xargs touch; fi",
                )
            }
            6..=12 => {
                let (seen, mut view) = (model.enter(), model.view());
                let script = format!("{LOOK}; {}", edits(&mut random, &mut view));
                let out = match kind {
                    6 | 7 => {
                        // Its output has to be in our hands before the kill.
                        let script = format!(
                            "exec inside {}\" >$SHARED/seen; $PAUSE; sleep 60\"",
                            quote(&format!("({script})"))
                        );
                        world.during(&script, |child| {
                            signal(child, if kind == 6 { Signal::KILL } else { Signal::TERM })
                        });
                        // Until the command is gone too, the next one would join its view.
                        until("the command's end", || !world.ok("sandbox list").contains("running"));
                        world.read("../shared/seen")
                    }
                    _ => inside(world, &script),
                };
                assert_eq!(parse(&out), seen, "{at}");
                model.leave(&view);
                if kind > 7 {
                    let id = world.sh("sandbox log s --json").json()["checkpoints"][0]["id"].to_string();
                    model.checkpoints.push((id, model.work.clone()));
                }
            }
            _ if !model.exists => {}
            13 | 14 if !model.checkpoints.is_empty() => {
                let (id, work) = random.choice(&model.checkpoints).unwrap();
                world.ok(&format!("sandbox rewind s --to {id}"));
                model.work = work.clone();
            }
            15 | 16 => {
                // An overlap is marked, and then resolved in the scratch's favour.
                let wanted = std::mem::take(&mut model.work);
                let overlaps = wanted
                    .iter()
                    .any(|(path, (old, new))| ![old, new].contains(&&model.project.get(path).cloned()));
                world.sh("sandbox rebase s --markers").exits(if overlaps { 7 } else { 0 });
                let (mut view, mut script) = (model.enter(), String::from("true"));
                for (path, (old, new)) in wanted {
                    let overlaps = ![&old, &new].contains(&&view.get(&path).cloned());
                    script += &match new.as_ref().filter(|_| overlaps) {
                        Some(line) => format!("; grep -q {line} {path}; echo {line} >{path}"),
                        None if overlaps => format!("; rm {path}"),
                        None => String::new(),
                    };
                    set(&mut view, &path, new);
                }
                assert_eq!(parse(&inside(world, &format!("{script}; {LOOK}"))), view, "{at}");
                model.leave(&view);
            }
            _ => {
                // What puts back the committed bytes, or deletes a draft, takes the user's work back.
                let takes_back = model.work.iter().any(|(path, (old, new))| {
                    old.as_ref() != committed.get(path)
                        && (new.is_none() || new.as_ref() == committed.get(path))
                });
                if takes_back && !model.conflicts() {
                    world.untouched(|| world.sh("sandbox commit s --check true")).exits(3);
                }
                let yes = if takes_back { "--accept" } else { "" };
                world.sh(&format!("sandbox commit s --check true {yes}")).exits(if model.conflicts() {
                    7
                } else {
                    0
                });
                if !model.conflicts() && !model.work.is_empty() {
                    model.base = model.project.clone();
                    model = Model { project: model.view(), ..Model::default() };
                }
                assert_eq!(parse(&world.ok(LOOK)), model.project, "{at}");
            }
        }
        assert!(kind >= 20 || world.ok("git for-each-ref") == refs, "{at}");
    }
    assert_eq!(parse(&inside(world, LOOK)), model.enter(), "seed {seed}");
}

#[test]
fn a_scratch_holds_what_the_model_says_after_every_step() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (steps, seed) = (number("MODEL_STEPS", 120), number("MODEL_SEED", 1));
    std::thread::scope(|scope| {
        for (way, seed) in WAYS.into_iter().zip(seed..) {
            scope.spawn(move || play(&project(way), seed, steps.div_ceil(3)));
        }
    });
}
