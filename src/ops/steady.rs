//! The one merge of a change with a tree, and the one loop that judges until the tree has stood still.
//!
//! A first run lies on the live project, so anything that happens to the source meanwhile may show in it, even if it is
//! taken back. Each further run lies on a snapshot.

use std::ops::ControlFlow::{self, Break, Continue};

use crate::commit;
use crate::oracle::{self, Verdict, VerdictMemory};
use crate::project::config;
use crate::project::policy::Policy;
use crate::project::store::Store;
use crate::scratch::{self, Base, Drift, Runner};
use crate::support::error::{Error, ErrorCode, ErrorKind, Result};
use crate::support::text;
use crate::tree::{self, Change, Entry, RelPath, Tree};

/// Whether a change may be merged with other edits of its files.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Merging {
    Allowed,
    /// It was named by its digest, so nothing may alter it.
    Refused,
}

/// The change as it applies to `tree`.
pub(crate) fn merge(change: &Change, tree: &Tree<'_>, merging: Merging, store: &Store) -> Result<Change> {
    match tree::clashes(change, tree)? {
        clashes if clashes.is_empty() => Ok(change.clone()),
        clashes if merging == Merging::Refused => Err(commit::conflict(&clashes)),
        _ => tree::rebase(change, tree, &store.packs()),
    }
}

/// A verdict, and the change as it was judged.
pub(crate) struct Judged {
    pub change: Change,
    pub verdict: Verdict,
}

/// Judges a change that is not to land now. On a scratch's own base that takes one run.
pub(crate) fn judge(runner: &Runner, base: Base, change: &Change, policy: &Policy) -> Result<Judged> {
    Retries::new(runner, policy, &base).until_steady(base, |base| {
        let change = merge(change, &base.tree(), Merging::Allowed, &runner.project.store)?;
        Ok(run(runner, &base, &change, policy)?.map_break(|verdict| Judged { change, verdict }))
    })
}

/// One run. Its verdict stands, and is remembered, unless the project has disturbed it.
pub(super) fn run(
    runner: &Runner,
    base: &Base,
    change: &Change,
    policy: &Policy,
) -> Result<ControlFlow<Verdict, Drift>> {
    confirm(&VerdictMemory { runner, base, change, policy }, oracle::judge(runner, base, change, policy))
}

pub(super) fn confirm(
    memory: &VerdictMemory<'_>,
    judged: Result<Verdict>,
) -> Result<ControlFlow<Verdict, Drift>> {
    memory.runner.control.cancel.check()?;
    let has_run = |verdict: &Verdict| verdict.runs().next().is_some();
    // A layer cannot be built where the change no longer fits.
    if judged.as_ref().map_or_else(|error| error.kind == ErrorKind::Fault, has_run) {
        let drift = memory.base.disturbance()?;
        if !drift.is_empty() {
            return Ok(Continue(drift));
        }
    }
    judged.inspect(|verdict| memory.remember(verdict)).map(Break)
}

/// How often one change may still be judged again.
#[derive(Clone, Copy)]
pub(super) struct Retries<'a> {
    runner: &'a Runner,
    /// The config that the policy was made from.
    config: Option<Entry>,
    left: u32,
}

impl<'a> Retries<'a> {
    pub fn new(runner: &'a Runner, policy: &Policy, first: &Base) -> Self {
        Self { runner, config: first.config, left: policy.drift_retries }
    }

    /// Gives `round` the project, first as `today`, until it says that nothing has drifted.
    pub fn until_steady<T>(
        &mut self,
        mut today: Base,
        mut round: impl FnMut(Base) -> Result<ControlFlow<T, Drift>>,
    ) -> Result<T> {
        // What happened before the checks start, as while a command made the change, counts only by its content.
        if today.is_old() {
            today = self.live()?;
        }
        loop {
            match round(today)? {
                Break(value) => return Ok(value),
                Continue(drift) => today = self.after(&drift)?,
            }
        }
    }

    pub fn live(&self) -> Result<Base> {
        self.under_same_config(self.runner.base()?)
    }

    /// The project for the next round. Names that came and went use up no retry, since a snapshot shows none.
    pub fn after(&mut self, Drift { files, folders }: &Drift) -> Result<Base> {
        let what = if files.is_empty() {
            format!("files came or went in {}", text::some(folders))
        } else {
            text::some(files)
        };
        self.left = self.left.checked_sub(u32::from(!files.is_empty())).ok_or_else(|| {
            Error::new(
                ErrorCode::Drift,
                format_args!("conflict: the project kept changing during the checks: {what}"),
                "run `sandbox commit` when the project is quiet, or raise --drift-retries",
            )
        })?;
        let today = self.under_same_config(scratch::snapshot(self.runner)?)?;
        self.runner.control.warn(format!("the project changed during the checks, so they ran again: {what}"));
        Ok(today)
    }

    fn under_same_config(&self, today: Base) -> Result<Base> {
        if today.config == self.config {
            Ok(today)
        } else {
            Err(commit::conflict([&RelPath::ROOT.join(config::FILE)]))
        }
    }
}
