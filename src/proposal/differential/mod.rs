//! Holds us to the real `git apply`, on diffs that the real `git` and `diff` make of generated trees. Where git
//! applies one, we give the same tree. Where it refuses, we refuse too or name a tolerance. `DIFFERENTIAL_CASES`
//! and `DIFFERENTIAL_SEED` make it a long run.

mod trees;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output};
use std::sync::Arc;

use trees::{Grower, TreeListing};

use super::apply::apply;
use super::markers::contains;
use super::read::ProposalText;
use crate::tree::{Change, Ignores, Root, Rules};

/// So many cases share one way to make their diffs, and for git one process.
const BATCH: u64 = 50;

const MAKERS: [&str; 8] = [
    "git -M",
    "diff -ruN",
    "git -C -C -U1",
    "git --no-renames -U2",
    "git -M -U1",
    "diff -rN -U1",
    "git -C -C",
    "git -M30 -U5",
];

struct Example {
    seed: u64,
    old: TreeListing,
    new: TreeListing,
    /// The tree that the diff meets: the old one, a drifted one, or the new one, as when a diff is sent twice.
    base: TreeListing,
}

impl Example {
    fn new(seed: u64, only_text: bool) -> Self {
        let mut grower = Grower::new(seed, only_text);
        let old = grower.tree();
        let [steps, drift] = [1..6, 1..4].map(|range| grower.random.usize(range));
        let new = grower.changed(&old, steps);
        let base = match grower.random.u8(..6) {
            0 => old.clone(),
            1 => new.clone(),
            _ => grower.changed(&old, drift),
        };
        Self { seed, old, new, base }
    }
}

fn run(folder: &Path, program: &str, args: &[&str]) -> Output {
    let mut command = Command::new(program);
    command
        .args(args)
        .current_dir(folder)
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CEILING_DIRECTORIES", folder.parent().unwrap());
    command.env("TZ", "XST8").output().unwrap()
}

/// One import makes each example's two commits, and one `diff-tree` prints every second of them.
fn git_diffs(top: &Path, examples: &[Example], flags: &str) -> Vec<Vec<u8>> {
    let mut stream = Vec::new();
    for tree in examples.iter().flat_map(|example| [&example.old, &example.new]) {
        write!(stream, "commit refs/heads/all\ncommitter t <t@example.invalid> 0 +0000\ndata 0\ndeleteall\n")
            .unwrap();
        for (path, (mode, bytes)) in tree {
            write!(stream, "M {mode} inline {path}\ndata {}\n", bytes.len()).unwrap();
            stream.extend(bytes.iter().chain(b"\n"));
        }
    }
    std::fs::write(top.join("stream"), stream).unwrap();
    let script = format!(
        "rm -rf repo; git init -q --bare --template= repo; cd repo; git -c fastimport.unpackLimit=0 fast-import --quiet <../stream
         git rev-list --reverse all | sed -n 'n;p' | git diff-tree --stdin --always --format=%x01%x02 -r --binary {flags}"
    );
    let printed = String::from_utf8(run(top, "sh", &["-ec", &script]).stdout).unwrap();
    printed.split("\x01\x02\n").skip(1).map(|diff| diff.into()).collect()
}

fn folder_diff(top: &Path, example: &Example, flags: &str) -> Vec<u8> {
    trees::write(&top.join("old"), &example.old);
    trees::write(&top.join("new"), &example.new);
    run(top, "diff", &flags.split(' ').chain(["old", "new"]).collect::<Vec<_>>()).stdout
}

/// Our tree and whether it took a tolerance, or why we refuse.
fn ours(top: &Path, base: &TreeListing, diff: &[u8]) -> Result<(TreeListing, bool), String> {
    let rules = Rules::new(Arc::new(Root::open(&top.join("base")).unwrap()), Ignores::default());
    let proposal = ProposalText::read(diff, None).map_err(|error| error.message)?;
    let applied =
        apply(&proposal.edits().map_err(|error| error.message)?, &rules, &Change::default(), top).unwrap();
    let change = applied.change.ok_or_else(|| format!("{:?}", applied.results))?;
    let mut tree = base.clone();
    for (path, delta) in change.files() {
        match change.read_side(delta.new).unwrap() {
            Some(content) => tree.insert(path.to_string(), (content.mode.git(), content.bytes)),
            None => tree.remove(&path.to_string()),
        };
    }
    Ok((tree, applied.results.iter().any(|result| !result.tolerances.is_empty())))
}

fn judge(top: &Path, example: &Example, diff: &[u8]) -> &'static str {
    let folder = top.join("base");
    trees::write(&folder, &example.base);
    std::fs::write(top.join("diff"), diff).unwrap();
    let ours = ours(top, &example.base, diff);
    let git = run(&folder, "git", &["apply", "--whitespace=nowarn", "../diff"]);
    let theirs = git.status.success().then(|| trees::read(&folder));
    let is_wrong = |tree: &TreeListing| example.base == example.old && *tree != example.new;
    let moves_a_folder =
        contains(diff, " from d\n") && example.base.keys().any(|path| path.starts_with("d/"));
    match (&ours, &theirs) {
        (Ok((tree, _)), Some(theirs)) if tree == theirs && !is_wrong(tree) => {
            return "both apply, to the same tree";
        }
        (Err(_), None) if example.base != example.old => return "both refuse",
        (Ok((tree, true)), None) if !is_wrong(tree) => return "git refuses, and we name a tolerance",
        (Err(why), Some(_)) if moves_a_folder && why.contains("the file d does not exist") => {
            return "git passes over a rename of what is now a folder, and we refuse";
        }
        _ => {}
    }
    let show = |tree: &TreeListing| {
        let file =
            |(path, (mode, bytes)): (_, &(_, Vec<u8>))| format!("\n  {path} {mode} {}", bytes.escape_ascii());
        tree.iter().map(file).collect::<String>()
    };
    println!("seed {}\n{}base:{}", example.seed, String::from_utf8_lossy(diff), show(&example.base));
    println!("ours:{}", ours.map_or_else(|why| why, |(tree, _)| show(&tree)));
    println!(
        "git:{}\n",
        theirs.map_or_else(|| String::from_utf8_lossy(&git.stderr).into(), |tree| show(&tree))
    );
    "we differ"
}

#[test]
fn we_give_gits_tree_or_refuse_with_it_or_name_a_tolerance() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse::<u64>().unwrap());
    let (first, cases) = (setting("DIFFERENTIAL_SEED", 0) / BATCH, setting("DIFFERENTIAL_CASES", 350));
    let dir = tempfile::tempdir().unwrap();
    let (top, mut outcomes) = (dir.path(), BTreeMap::<_, u64>::new());
    for batch in first.. {
        let (program, flags) = MAKERS[batch as usize % MAKERS.len()].split_once(' ').unwrap();
        let seeds = batch * BATCH..(batch + 1) * BATCH;
        let mut examples: Vec<_> = seeds.map(|seed| Example::new(seed, program == "diff")).collect();
        examples.retain(|example| example.old != example.new);
        let diffs = match program {
            "git" => git_diffs(top, &examples, flags),
            _ => examples.iter().map(|example| folder_diff(top, example, flags)).collect(),
        };
        assert_eq!(diffs.len(), examples.len());
        for (example, diff) in examples.iter().zip(diffs) {
            *outcomes.entry(judge(top, example, &diff)).or_default() += 1;
        }
        if outcomes.values().sum::<u64>() >= cases {
            break;
        }
    }
    println!("{} cases: {outcomes:#?}", outcomes.values().sum::<u64>());
    assert!(!outcomes.contains_key("we differ") && outcomes.len() >= 3);
}
