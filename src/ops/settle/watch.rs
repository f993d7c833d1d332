//! Watches the project around the runs of one change. The real tree is live under a layer, so anything that happens to
//! the source during a run may have shown in it, even if it is taken back. A run on a pinned base, which is a copy,
//! is safe from that.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::ErrorCode;
use crate::commit::{self, Landings};
use crate::fence::{Backend, Isolation};
use crate::oracle::{self, Binding, Colour, Green, GreenRecord, Verdict};
use crate::project::config;
use crate::project::policy::Policy;
use crate::project::store::Shelf;
use crate::scratch::{Base, Runner};
use crate::support::digest::Digest;
use crate::support::error::{Context, Error, ErrorKind, Result};
use crate::support::text;
use crate::tree::{Change, Entry, RelPath};

/// How the project has changed since the walk of a run's base.
pub(super) enum Drift {
    None,
    /// The source is as it was, but names came and went in these folders while the run could see them.
    Stirred(Vec<RelPath>),
    /// The verdict may not be one on the base.
    Seen(BTreeSet<RelPath>),
    /// The verdict is one on the base, which the project has left behind.
    Unseen(BTreeSet<RelPath>),
}

pub(in crate::ops) struct Watch<'a> {
    pub runner: &'a Runner,
    pub policy: &'a Policy,
    pub base: Base,
    /// What was enforced before any pinning, which is what a later command would find.
    pub isolation: Option<Isolation>,
    /// When the first base was walked.
    pub(super) start: Duration,
    /// The config that the policy was made from.
    config: Option<Entry>,
    is_pinned: bool,
    /// Of a pinned base.
    content: Option<Digest>,
    /// The files that have drifted so far.
    drifted: BTreeSet<RelPath>,
    retries: u32,
}

impl<'a> Watch<'a> {
    pub fn new(runner: &'a Runner, base: Base, policy: &'a Policy) -> Self {
        let (start, config, retries) = (base.time, base.config, policy.drift_retries);
        Self {
            runner,
            policy,
            base,
            isolation: None,
            start,
            config,
            is_pinned: false,
            content: None,
            drifted: BTreeSet::new(),
            retries,
        }
    }

    /// Takes today's tree as the base.
    pub(super) fn renew(&mut self) -> Result<()> {
        self.base = self.runner.base()?;
        self.base.follow(&self.drifted);
        self.content = self.is_pinned.then(|| self.base.content(&self.runner.project.store)).flatten();
        Ok(())
    }

    /// `runner`, pinned if this watch has come to that.
    pub(super) fn steady(&self, runner: &Runner) -> Option<Runner> {
        self.is_pinned.then(|| runner.pinned())
    }

    pub(super) fn judge(&mut self, change: &Change) -> Result<Verdict> {
        let pinned = self.steady(self.runner);
        let verdict = oracle::judge(pinned.as_ref().unwrap_or(self.runner), &self.base, change, self.policy);
        // A layer cannot be built where the change no longer fits, and that is a conflict.
        let verdict = verdict.or_else(|error| match error.kind {
            ErrorKind::Fault => self.require_fit(change).and(Err(error)),
            _ => Err(error),
        })?;
        self.isolation = self.isolation.take().or_else(|| verdict.isolation().cloned());
        Ok(verdict)
    }

    pub(super) fn drift(&self, verdict: &Verdict) -> Result<Drift> {
        let (mut files, folders) = self.base.drift_and_stir().context("read the project")?;
        self.runner.control.cancel.check()?;
        let in_copy = self.is_pinned || verdict.runs().all(|run| run.isolation.backend == Backend::Copy);
        let mut torn = self.base.torn();
        if in_copy {
            // A build may write the same bytes again and again.
            for paths in [&mut torn, &mut files] {
                paths.retain(|path| !self.base.is_as_copied(path));
            }
        }
        let has_same_bytes = || {
            let today = self.runner.base().ok().and_then(|base| base.content(&self.runner.project.store));
            today == self.content
        };
        Ok(match (in_copy, files.is_empty()) {
            _ if !torn.is_empty() => Drift::Seen(torn),
            (false, false) => Drift::Seen(files),
            (false, true) if !folders.is_empty() => Drift::Stirred(folders),
            (true, false) if self.content.is_none() || !has_same_bytes() => Drift::Unseen(files),
            _ => Drift::None,
        })
    }

    /// It is a conflict if the config, or a file of the change, holds other bytes than it did.
    pub(super) fn require_fit(&self, change: &Change) -> Result<()> {
        self.require_config()?;
        let clashes = if self.policy.applied {
            let moved = self.base.drift().context("read the project")?;
            moved.into_iter().filter(|path| change.has(path)).collect()
        } else {
            change.clashes(self.base.root())?
        };
        if clashes.is_empty() { Ok(()) } else { Err(commit::conflict(&clashes)) }
    }

    pub(super) fn require_config(&self) -> Result<()> {
        let path = RelPath::ROOT.join(config::FILE);
        let is_same = self.base.root().entry(&path).ok().flatten() == self.config;
        if is_same { Ok(()) } else { Err(commit::conflict([&path])) }
    }

    pub(super) fn has_retries(&self) -> bool {
        self.retries > 0
    }

    /// Whether a change has landed since the walk. The queue keeps that from happening again, so no pin is needed.
    pub(super) fn saw_landing(&self) -> bool {
        !Landings(&self.runner.project.store).since(self.base.time).is_empty()
    }

    /// Allows another run after `drift`. What cannot happen again uses up no retry: a pinned run sees no stirred folder,
    /// and one that needs no `pin` follows a landing, which the queue keeps out of the next run.
    pub(super) fn allow_again(&mut self, drift: &Drift, pin: bool) -> Result<()> {
        let what = match drift {
            Drift::None => return Ok(()),
            Drift::Stirred(folders) => format!("files came or went in {}", text::some(folders)),
            Drift::Seen(files) | Drift::Unseen(files) => {
                if !self.has_retries() {
                    return Err(restless(text::some(files)));
                }
                self.retries -= u32::from(pin);
                self.drifted.extend(files.iter().cloned());
                text::some(files)
            }
        };
        self.runner.control.warn(format!("the project changed during the checks, so they ran again: {what}"));
        self.is_pinned |= pin || matches!(drift, Drift::Stirred(_));
        Ok(())
    }

    /// Remembers a red for its whole binding, and warns of a later green on the same one.
    pub(super) fn bind(&self, change: &Change, verdict: &Verdict) -> Option<Green> {
        let binding = Binding::new(self.runner, &self.base, change, self.policy, self.isolation.as_ref()?)?;
        let (store, name) = (&self.runner.project.store, binding.0.to_string());
        if verdict.colour() == Colour::Red {
            let _ = store.shelf(Shelf::Reds).map(|shelf| std::fs::File::create(shelf.join(&name)));
        }
        let green = verdict.green(change, binding)?;
        if store.path(Shelf::Reds).join(name).exists() {
            let warning = "flaky: this same change was red before, on the same base with the same checks";
            self.runner.control.warn(warning.into());
        }
        Some(green)
    }

    /// A green as a scratch keeps it.
    pub(super) fn record(&self, green: &Green) -> Option<GreenRecord> {
        let manifest = self.base.manifest()?;
        let mut record = green.record(manifest.recent());
        record.stamps = Some(manifest.digest());
        // Nothing keeps the green of an empty change or of one that is applied already, and a torn copy may not have had
        // the bytes of the walk.
        if !green.change().is_empty() && !self.policy.applied && self.base.torn().is_empty() {
            record.content = self.content.or_else(|| self.base.content(&self.runner.project.store));
        }
        Some(record)
    }
}

/// The retries are used up.
pub(super) fn restless(what: String) -> Error {
    Error::new(
        ErrorCode::Drift,
        format_args!("conflict: the project kept changing during the checks: {what}"),
        "run `sandbox commit` or `sandbox rebase` when the project is quiet, or raise --drift-retries",
    )
}
