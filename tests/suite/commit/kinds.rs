//! In each kind of repository, a landing with `-m` leaves what the same edit and `git commit` would. `KINDS_SEED` makes
//! another run.

use crate::support::*;

/// What makes the repository `repo` one of a kind, once its first commit is there.
const KINDS: [&str; 11] = [
    "true",
    "git update-index --split-index",
    "git update-index --index-version 4; git config core.untrackedCache true; git status",
    "git sparse-checkout set d",
    "git sparse-checkout set --sparse-index d",
    "echo mine >private; git update-index --skip-worktree private; echo mine >out/far; git update-index --assume-unchanged out/far",
    "echo '* text=auto eol=crlf' >.gitattributes; git add -A; git commit -qm ends; rm a d/*; git checkout -q .",
    "git lfs install --local; git lfs track 'd/*'; git add --renormalize .; git add -A; git commit -qm large",
    "git config uploadpack.allowFilter true; cd ..; mv repo origin; git clone -q --filter=blob:none file://$PWD/origin repo",
    "cd ..; mv repo main; git -C main worktree add -q ../repo",
    "echo staged >>private; git add private; echo draft >draft; git add -N draft",
];

const STATE: &str = "git status --porcelain; git ls-files -sv; git for-each-ref --format='%(refname) %(tree)'; git log --format='%s %T'; git fsck --no-dangling 2>&1; \
    find . -name .git -prune -o ! -type d -printf '%p %y %m\\n' -type f -exec cksum {} + | sort";

fn edits(random: &mut fastrand::Rng) -> String {
    let edit = |random: &mut fastrand::Rng| {
        let (path, other) = (random.choice(["a", "d/b", "d/c", "d/new one"]).unwrap(), random.u8(..));
        match random.u8(..6) {
            0 => format!("rm -f '{path}'"),
            1 => format!("[ ! -f '{path}' ] || chmod +x '{path}'"),
            2 => format!("[ ! -e '{path}' ] || mv '{path}' d/moved{other}"),
            3 => format!("ln -sf a d/link{other}"),
            _ => format!("printf 'line {other}\\r\\n' >>'{path}'"),
        }
    };
    format!("printf 'x\\r\\n' >>d/always; {}; {}; {}", edit(random), edit(random), edit(random))
}

fn compare(init: &str, kind: &str, seed: u64) {
    let (world, mut random) = (World::new(&[]), fastrand::Rng::with_seed(seed));
    for side in ["ours", "gits"] {
        world.ok(&format!(
            "mkdir -p ../{side}/repo/{{d,out}}; cd ../{side}/repo; git init -q {init}; for f in a d/b d/c out/far private; do echo $f >$f; done; \
             git add -A; git commit -qm base; {kind}"
        ));
    }
    for round in 0..2 {
        let script = edits(&mut random);
        world.ok(&format!(
            "cd ../ours/repo; sandbox agent --check true --allow-edit '*' --commit -m {round} -- sh -c {}",
            quote(&script)
        ));
        world.ok(&format!("cd ../gits/repo; {script}; git add -A d; git commit -qm {round} -- d $(git ls-files a; [ ! -e a ] || {{ git add a; echo a; }})"));
        let [ours, gits] = ["ours", "gits"].map(|side| world.ok(&format!("cd ../{side}/repo; {STATE}")));
        assert_eq!(ours, gits, "seed {seed}: {init} {kind}: {script}");
    }
}

fn seed() -> u64 {
    std::env::var("KINDS_SEED").map_or(1, |text| text.parse().unwrap())
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn a_landing_leaves_the_tree_the_index_and_the_refs_as_git_commit_would() {
    for (kind, seed) in KINDS.iter().zip(seed()..) {
        compare("", kind, seed);
    }
    compare("--object-format sha256", "true", seed());
}

#[test]
#[ignore = "needs git 2.45"]
fn slow_the_same_holds_with_reftable() {
    compare("--ref-format reftable", "true", seed());
}

#[test]
fn narrowing_a_sparse_checkout_in_a_scratch_deletes_nothing() {
    let world = World::new(&[("d/a", "1"), ("out/far", "1")]).git();
    world.ok("sandbox agent --check true --commit -- sh -c 'git sparse-checkout set d; test ! -e out && echo 2 >d/a'");
    assert_eq!(world.ok("git status -s"), " M d/a\n");
}

#[test]
fn a_merge_that_the_agent_has_resolved_stays_a_merge() {
    let world = World::new(&[("a", "1\n")]).git();
    world.ok("git switch -qc topic; echo theirs >a; git commit -qam theirs; git switch -q main; echo ours >a; git commit -qam ours");
    world.ok("sandbox agent --check true --commit -m unused -- sh -c 'git merge topic; echo both >a; git commit -qam Merged'");
    assert_eq!(
        world.ok("git log -1 --format=%s; git rev-parse HEAD^2; git status -s"),
        world.ok("echo Merged; git rev-parse topic")
    );
}

#[test]
fn a_project_in_a_subfolder_lands_its_scratchs_commits() {
    let world =
        World::new(&[("api/a", "1\n"), ("api/sandbox.toml", "[[check]]\nrun = 'true'"), ("web/b", "")]).git();
    world.ok("cd api; sandbox agent --commit -m unused -- sh -c 'echo 2 >a; git commit -qam Own'");
    assert_eq!(world.ok("git show --format=%s --name-only; git status -s"), "Own\n\napi/a\n");
}

#[test]
fn merge_union_is_honoured() {
    let world = World::new(&[("NEWS", "old\n"), (".gitattributes", "NEWS merge=union")]).git();
    world.ok(
        "sandbox run --scratch s -- sh -c 'echo its >>NEWS'; echo mine >>NEWS; sandbox commit s --check true",
    );
    assert_eq!(world.ok("sort NEWS | xargs"), "its mine old\n");
}
