//! `verify`: judges the tree as it stands, or against a git revision, from which all that judges it then comes.

use std::collections::BTreeMap;

use super::attempt::Attempt;
use super::report::Report;
use super::steady::{Merging, Retries};
use crate::ops::steady::merge;
use crate::ops::{Outcome, steady};
use crate::project::Project;
use crate::project::config::{self, Config, ExitType, GuardMode};
use crate::project::policy::{Accepted, Policy, Terms};
use crate::scratch::Runner;
use crate::support::document;
use crate::support::error::Result;
use crate::tree::{Change, Globs, RelPath, Revision, SUBMODULE_MARK};

/// Runs the checks on the project as it is. There is no change, so nothing is kept or landed.
pub(crate) fn verify_tree(runner: &Runner, terms: &Terms) -> Report {
    Report::of(runner, || {
        let mut policy = Policy { can_land: false, ..Policy::new(&runner.project, terms)? };
        policy.require_check()?;
        policy.exits.retain(|exit| exit.kind != ExitType::TreeChanged);
        Ok(Attempt {
            change: None,
            ..Attempt::judged(steady::judge(runner, runner.base()?, &Change::default(), &policy)?)
        })
    })
}

/// `open` makes the runner from the revision's config. Nothing lands, so a hold is only shown, unless the config or a
/// flag enforces the guard in so many words. `accepted` says yes to it.
pub(crate) fn verify_revision(
    project: &Project,
    name: &str,
    (terms, accepted): (&Terms, Accepted),
    open: impl FnOnce(Config) -> Result<Runner>,
) -> Result<Report> {
    let revision = Revision::open(&project.root, &project.host, name)?;
    let own_config = RelPath::ROOT.join(config::FILE);
    let (mut source, mut ignore_files) = (Vec::new(), BTreeMap::new());
    let wanted = revision.paths().filter(|path| path.name() == b".gitignore" || **path == own_config);
    revision.read(wanted, &project.store.packs(), |path, content| {
        let bytes = content.map(|content| content.bytes).unwrap_or_default();
        if *path == own_config {
            source = bytes
        } else {
            ignore_files.insert(path.parent(), bytes);
        }
        Ok(())
    })?;
    let mut runner = open(Config::parse(&document::decode(config::FILE, &source)?)?)?;
    runner.project.ignores.files = Some(ignore_files);
    runner.project.ignores.outer_files = revision.outer_ignore_files();
    let is_enforced = terms.guard.guard.or(runner.project.config.guard) == Some(GuardMode::Enforce);
    let mut report = Report::of(&runner, || {
        let mut policy = Policy { can_land: false, accepted, ..Policy::new(&runner.project, terms)? };
        policy.require_check()?;
        policy.protect = with_own_files(&runner, &policy)?;
        let (today, store) = (runner.base()?, &project.store);
        let change = revision.change(&today.rules, today.manifest().ok(), &store.packs())?;
        let judged = Retries::new(&runner, &policy, &today).until_steady(today, |today| {
            // The project holds the change already, so its base is the project with that taken back.
            let is_real = |path: &RelPath| path.name() != SUBMODULE_MARK.as_bytes();
            let undone = merge(&change.inverse().only(is_real), &today.tree(), Merging::Refused, store)?;
            steady::run(&runner, &today.with(&undone, store)?, &change, &policy)
        });
        Ok(judged.map_or_else(
            |error| Attempt::of(change.clone()).failed(error),
            |verdict| Attempt { verdict, ..Attempt::of(change.clone()) },
        ))
    });
    report.passed |= report.verdict == Outcome::Held && !is_enforced;
    Ok(report)
}

/// Profile files and schemas are read from the tree, so they have to be the revision's.
fn with_own_files(Runner { project, profile, .. }: &Runner, policy: &Policy) -> Result<Globs> {
    let inside =
        |file: &std::path::PathBuf| RelPath::within(project.root.path(), &project.host.resolve(file));
    let profiles = profile.sources.iter().filter_map(inside).map(String::from);
    let schemas = policy.exits.iter().filter_map(|exit| exit.schema.as_ref()?.as_str());
    let schemas = schemas.filter(|path| !path.trim_start().starts_with('{')).map(String::from);
    Globs::new(policy.protect.patterns().iter().cloned().chain(profiles).chain(schemas))
}

/// The tree against a git revision.
pub(crate) fn since_revision(runner: &Runner, name: &str) -> Result<Change> {
    let (project, base) = (&runner.project, runner.base()?);
    Revision::open(&project.root, &project.host, name)?.change(
        &base.rules,
        base.manifest().ok(),
        &project.store.packs(),
    )
}
