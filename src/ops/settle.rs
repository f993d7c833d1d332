//! Binds a verdict to the base. The real tree is live under the layer, so the source is compared afterwards with
//! the manifest from before the proposal ran.

use super::attempt::Attempt;
use super::landed::after_landing;
use super::landing::Landing;
use crate::commit::{self, Lock};
use crate::oracle::{self, Binding, Colour, Green, GreenRecord, Verdict};
use crate::project::config;
use crate::project::policy::Policy;
use crate::project::store::Shelf;
use crate::scratch::{Base, Runner};
use crate::support::error::{Context, Error, Result};
use crate::support::text;
use crate::tree::{Change, Recent, RelPath};

/// Judges a sealed change, and with `landing` lands a green.
pub(super) fn conclude(
    runner: &Runner,
    base: Base,
    change: Change,
    policy: &Policy,
    landing: Option<&Landing>,
) -> Attempt {
    let settled = settle(runner, base, &change, policy, landing.is_some());
    let attempt = Attempt::of(change);
    match settled {
        Err(error) => attempt.failed(error),
        Ok(settled) => match (settled.land(runner), settled.record(), settled.verdict) {
            (Ok(committed), green, verdict) => Attempt { verdict, green, committed, ..attempt },
            (Err(error), _, verdict) => Attempt { verdict, ..attempt }.failed(error),
        },
    }
}

/// A verdict on a tree that stood still.
pub(crate) struct Settled<'s> {
    pub verdict: Verdict,
    green: Option<(Green, Recent)>,
    /// Held from before the last look at the tree, if the green is to land.
    lock: Option<Lock<'s>>,
}

impl Settled<'_> {
    /// Lands the green, if there is one and that was asked for.
    fn land(&self, runner: &Runner) -> Result<bool> {
        match (&self.green, &self.lock) {
            (Some((green, _)), Some(lock)) if !green.change().is_empty() => {
                lock.land(green)?;
                after_landing(runner, green);
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    pub fn record(&self) -> Option<GreenRecord> {
        self.green.as_ref().map(|(green, recent)| green.record(recent.clone()))
    }
}

/// Judges until it has judged a tree that stood still. Drift in a path of the change is a conflict; drift
/// elsewhere means judging again under the project's lock, so that racing commits queue.
pub(crate) fn settle<'s>(
    runner: &'s Runner,
    mut base: Base,
    change: &Change,
    policy: &Policy,
    commit: bool,
) -> Result<Settled<'s>> {
    let root = &*runner.project.root;
    let (mut lock, mut retries) = (None, policy.drift_retries);
    loop {
        let verdict = oracle::judge(runner, &base, change, policy)?;
        let is_green = verdict.colour() == Colour::Green;
        if commit && is_green && lock.is_none() {
            lock = Some(Lock::take(&runner.project, &runner.control)?);
        }
        let drift = base.drift().context("read the project")?;
        let own_config = RelPath::ROOT.join(config::FILE);
        let mut clashes: Vec<_> =
            drift.iter().filter(|path| change.has(path) || **path == own_config).cloned().collect();
        // The manifest has no ignored files, and the commit itself looks at each path that it swaps.
        if clashes.is_empty() && !(commit && is_green) && !policy.applied {
            clashes = change.conflicts(root)?;
        }
        if !clashes.is_empty() {
            return Err(commit::conflict(&clashes));
        }
        runner.control.cancel.check()?;
        if drift.is_empty() {
            let green = bind(runner, &base, change, policy, &verdict);
            return Ok(Settled { verdict, green, lock: lock.filter(|_| commit) });
        }
        let drift = text::some(drift);
        if !is_green && (!commit || retries == 0 || verdict.checks.is_empty()) {
            runner.control.warn(format!("the project changed during the checks: {drift}"));
            return Ok(Settled { verdict, green: None, lock: None });
        }
        retries = retries.checked_sub(1).ok_or_else(|| {
            let hint = "run `sandbox commit` when the project is quiet, or raise --drift-retries";
            Error::conflict(
                "drift",
                format_args!("conflict: the project kept changing during the checks: {drift}"),
                hint,
            )
        })?;
        runner.control.warn(format!("the project changed during the checks, so they ran again: {drift}"));
        lock = Some(lock.map_or_else(|| Lock::take(&runner.project, &runner.control), Ok)?);
        base = runner.base()?;
        let clashes = if policy.applied { Vec::new() } else { change.conflicts(root)? };
        if !clashes.is_empty() {
            return Err(commit::conflict(&clashes));
        }
    }
}

/// Remembers a red for its whole binding, and warns of a later green on the same one.
fn bind(
    runner: &Runner,
    base: &Base,
    change: &Change,
    policy: &Policy,
    verdict: &Verdict,
) -> Option<(Green, Recent)> {
    let (store, binding) =
        (&runner.project.store, Binding::new(runner, base, change, policy, verdict.isolation()?)?);
    let memory = |shelf: std::path::PathBuf| shelf.join(binding.0.to_string());
    if verdict.colour() == Colour::Red {
        let _ = store.shelf(Shelf::Reds).map(|shelf| std::fs::File::create(memory(shelf)));
    }
    let green = verdict.green(change, binding)?;
    if memory(store.path(Shelf::Reds)).exists() {
        runner
            .control
            .warn("flaky: this same change was red before, on the same base with the same checks".into());
    }
    Some((green, base.manifest()?.recent()))
}
