//! Tells which of the files that a holdout names are its own, so that no other command sees them. It also names the
//! source under repair, which the fixer and the checks have to see. It only reads the project.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::Settings;
use crate::project::Project;
use crate::project::commands::Commands;
use crate::project::config::test_names::is_named_as_test;
use crate::project::config::{Check, Role};
use crate::project::policy::{CheckChoice, GivenCheck, Holdout, files_named};
use crate::scratch::Runner;
use crate::support::error::{Context, Result};
use crate::tree::{RelPath, Tree};

const TELLING_WORDS: [&str; 5] = ["holdout", "held", "hidden", "sealed", "secret"];
/// Words with which a line of code takes in another file.
const IMPORTS: [&str; 8] =
    ["import", "from", "require", "require_relative", "include", "mod", "use", "source"];
/// How much of each file is searched for a name.
const SEARCHED: u64 = 256 << 10;

fn is_telling(name: &str) -> bool {
    TELLING_WORDS.iter().any(|word| name.to_lowercase().contains(word))
}

/// The commands that judge the work in the open.
fn visible_checks(project: &Project, settings: &Settings, choices: &[CheckChoice]) -> Vec<Check> {
    let given = choices.iter().filter_map(|choice| match choice {
        CheckChoice::Given(check) => Some(check.check(Role::Check)),
        _ => None,
    });
    let uses_config =
        settings.task.is_some() || choices.is_empty() || choices.contains(&CheckChoice::Configured);
    let configured = project.config.check.iter().filter(|_| uses_config).cloned();
    let flags = settings.visible_commands().map(|line| Check::new("", line, &project.cwd));
    given.chain(configured).chain(flags).collect()
}

/// What `--holdout-file` names is always hidden, and what a visible command names never is. Of the rest, a test is
/// hidden. So is a shell script or a file with a telling name, unless the project uses it.
pub(super) fn of(
    runner: &Runner,
    settings: &Settings,
    check: GivenCheck,
    choices: &[CheckChoice],
) -> Result<Holdout> {
    let Project { host, root, .. } = &runner.project;
    let (top, visible) = (root.path(), visible_checks(&runner.project, settings, choices));
    let named = |line| files_named(line, host).map(|path| host.resolve(&path));
    let known: BTreeSet<_> = visible.iter().flat_map(|check| named(&check.run)).collect();
    let is_open = |path: &PathBuf| top.starts_with(path) || known.iter().any(|known| known.starts_with(path));
    let chosen: Vec<_> = settings.holdout_file.iter().map(|path| host.resolve(path)).collect();
    let (mut inside, mut outside, mut doubtful) = (Vec::new(), Vec::new(), Vec::new());
    for path in
        named(&check.run).filter(|path| !is_open(path) && !chosen.contains(path)).chain(chosen.clone())
    {
        let is_chosen = chosen.contains(&path);
        match RelPath::within(top, &path) {
            Some(inner) if is_chosen || is_named_as_test(&inner) => inside.push(inner),
            Some(inner) if inner.name().ends_with(b".sh") || is_telling(&inner.to_string()) => {
                doubtful.push(inner)
            }
            None if is_chosen || is_private(runner, &path) => outside.push(path),
            _ => {}
        }
    }
    let own: Vec<_> = inside.iter().chain(&doubtful).cloned().collect();
    for path in doubtful {
        match user_of(runner, &path, &own, &check.check(Role::Holdout), &visible)? {
            Some(user) => runner.control.warn(format!(
                "{path} is not hidden with the holdout, since {user} uses it; --holdout-file hides it"
            )),
            None => inside.push(path),
        }
    }
    Ok(Holdout { check, inside, outside })
}

/// For a path outside the project. What the fence shows to every command, such as a compiler, stays.
fn is_private(runner: &Runner, path: &Path) -> bool {
    !runner.grants.read.iter().any(|shown| path.starts_with(shown))
        || is_telling(&path.file_name().unwrap_or_default().to_string_lossy())
}

/// What shows that `path` is source: a check that starts it, or a file that imports or names it. A makefile may well
/// name the script that the holdout starts, so only a test's mention of that counts.
fn user_of(
    runner: &Runner,
    path: &RelPath,
    own: &[RelPath],
    holdout: &Check,
    visible: &[Check],
) -> Result<Option<String>> {
    let root = &runner.project.root;
    let starts_it = |checks| Commands::of(checks, &Tree::of(root), root.path()).started.contains(path);
    if starts_it(visible) {
        return Ok(Some("a visible check".into()));
    }
    let is_started = starts_it(std::slice::from_ref(holdout));
    let name = String::from_utf8_lossy(path.name());
    let stem = name.rsplit_once('.').map_or(&*name, |(stem, _)| stem);
    let has_word = |line: &str, wanted: &[&str], inner: &[char]| {
        line.split(|c: char| !c.is_alphanumeric() && !inner.contains(&c)).any(|word| wanted.contains(&word))
    };
    let base = runner.base()?;
    for file in base.files() {
        let is_prose = [&b".md"[..], b".rst", b".txt"].iter().any(|end| file.name().ends_with(end));
        if is_prose || file.bytes().starts_with(b".") || own.iter().any(|own| file.starts_with(own)) {
            continue;
        }
        root.heed_stop().context("search the project")?;
        let mut bytes = Vec::new();
        let _ = root.file(&file).and_then(|(file, _)| file.take(SEARCHED).read_to_end(&mut bytes));
        // A bare word, as a folder's name is, may stand anywhere.
        let may_name = *name != *stem && (!is_started || is_named_as_test(&file));
        let uses = |line: &str| {
            let is_comment = ["# ", "//", "*"].iter().any(|mark| line.trim_start().starts_with(mark));
            let imports = || has_word(line, &IMPORTS, &['_']) && has_word(line, &[stem], &['_', '-']);
            !is_comment && (may_name && has_word(line, &[&name], &['_', '-', '.']) || imports())
        };
        if String::from_utf8_lossy(&bytes).lines().filter(|line| line.contains(stem)).any(uses) {
            return Ok(Some(file.to_string()));
        }
    }
    Ok(None)
}
