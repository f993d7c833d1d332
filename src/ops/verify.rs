//! `verify`: judges the tree as it stands, or against a git revision, from which all that judges it then comes.

use std::collections::BTreeMap;

use super::attempt::Attempt;
use super::report::Report;
use super::settle::conclude;
use crate::project::Project;
use crate::project::config::{self, Config, ExitType};
use crate::project::policy::{Policy, Terms};
use crate::scratch::Runner;
use crate::support::document;
use crate::support::error::Result;
use crate::tree::{Change, Globs, RelPath, Revision};

/// Runs the checks on the project as it is. There is no change, so nothing is kept or landed.
pub(crate) fn verify_tree(runner: &Runner, terms: &Terms) -> Report {
    Report::of(runner, || {
        let mut policy = Policy::new(&runner.project, terms)?;
        policy.require_check()?;
        policy.exits.retain(|exit| exit.kind != ExitType::TreeChanged);
        Ok(Attempt { change: None, ..conclude(runner, runner.base()?, Change::default(), &policy) })
    })
}

/// `open` makes the runner from the revision's config.
pub(crate) fn verify_revision(
    project: &Project,
    name: &str,
    terms: &Terms,
    open: impl FnOnce(Config) -> Result<Runner>,
) -> Result<Report> {
    let revision = Revision::open(&project.root, &project.host, name)?;
    let own_config = RelPath::ROOT.join(config::FILE);
    let (mut source, mut ignore_files) = (Vec::new(), BTreeMap::new());
    let wanted = revision.paths().filter(|path| path.name() == b".gitignore" || **path == own_config);
    revision.read(wanted, |path, content| {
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
    Ok(Report::of(&runner, || {
        let mut policy = Policy { applied: true, ..Policy::new(&runner.project, terms)? };
        policy.require_check()?;
        policy.protect = with_own_files(&runner, &policy)?;
        let base = runner.base()?;
        let change = revision.change(&base.rules, base.manifest(), &project.store.packs())?;
        Ok(conclude(&runner, base, change, &policy))
    }))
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
        base.manifest(),
        &project.store.packs(),
    )
}
