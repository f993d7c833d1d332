//! Judges a change by itself, and tells later whether its green still holds. It lands nothing.

use super::watch::{Drift, Watch};
use crate::fence::Isolation;
use crate::oracle::{Binding, Colour, Green, GreenRecord, Verdict};
use crate::project::policy::Policy;
use crate::project::store::Store;
use crate::scratch::{Base, Runner};
use crate::support::error::Result;
use crate::support::text;
use crate::tree::Change;

/// A verdict on a tree that stood still.
pub(crate) struct Settled {
    pub verdict: Verdict,
    green: Option<GreenRecord>,
}

impl Settled {
    pub fn record(&self) -> Option<GreenRecord> {
        self.green.clone()
    }
}

/// Judges until it has judged a tree that stood still.
pub(crate) fn settle(runner: &Runner, base: Base, change: &Change, policy: &Policy) -> Result<Settled> {
    let mut watch = Watch::new(runner, base, policy);
    watch.freshen(change)?;
    loop {
        let verdict = watch.judge_once_or_twice(change, false)?;
        if verdict.colour() != Colour::Green {
            return Ok(Settled { verdict, green: None });
        }
        let drift = watch.drift(&verdict)?;
        watch.require_fit(change)?;
        match &drift {
            Drift::None => {}
            Drift::Unseen(files) => {
                runner
                    .control
                    .warn(format!("the project has changed since the checks began: {}", text::some(files)));
            }
            Drift::Seen(_) | Drift::Stirred(_) => {
                watch.allow_again(&drift, true)?;
                watch.renew()?;
                continue;
            }
        }
        let green = watch.bind(change, &verdict).and_then(|green| watch.record(&green));
        return Ok(Settled { verdict, green });
    }
}

impl Watch<'_> {
    /// What happened before the checks start, as while a command made the change, counts only by its content.
    pub(super) fn freshen(&mut self, change: &Change) -> Result<()> {
        if self.base.is_old() && !self.policy.applied {
            self.renew()?;
        }
        if self.base.torn().is_empty() {
            Ok(())
        } else {
            self.renew().and_then(|()| self.require_fit(change))
        }
    }

    /// The caller still has to look for drift under a green. Any other verdict is final; if the project changed under
    /// it and it gets a `second_chance`, it is that of a second run.
    pub(super) fn judge_once_or_twice(&mut self, change: &Change, second_chance: bool) -> Result<Verdict> {
        let verdict = self.judge(change)?;
        if verdict.colour() == Colour::Green {
            return Ok(verdict);
        }
        let drift = self.drift(&verdict)?;
        self.require_fit(change)?;
        let paths = match &drift {
            Drift::None => {
                self.bind(change, &verdict);
                return Ok(verdict);
            }
            _ if second_chance && self.has_retries() && !verdict.checks.is_empty() => {
                self.allow_again(&drift, !self.saw_landing())?;
                self.renew()?;
                return self.judge_once_or_twice(change, false);
            }
            Drift::Stirred(_) => return Ok(verdict),
            Drift::Seen(files) | Drift::Unseen(files) => text::some(files),
        };
        self.runner.control.warn(format!("the project changed during the checks: {paths}"));
        Ok(verdict)
    }
}

/// Whether the source still has the bytes on which a kept green was judged. It starts no fence, so it cannot tell
/// whether the rest of what the green was bound to is the same.
pub(crate) fn is_judged_source(record: &GreenRecord, base: &Base, store: &Store) -> bool {
    base.manifest().is_some_and(|manifest| record.stamps == Some(manifest.digest()))
        || record.content.is_some() && record.content == base.content(store)
}

/// The kept green again, if all that it was bound to is as it was.
pub(in crate::ops) fn green_today(
    watch: &mut Watch<'_>,
    change: &Change,
    record: &GreenRecord,
    known: Option<&Isolation>,
) -> Result<Option<Green>> {
    let Watch { runner, policy, base, .. } = &*watch;
    let is_current =
        || (policy.use_cache || known.is_some()) && is_judged_source(record, base, &runner.project.store);
    let Some(stamps) = record.stamps.filter(|_| is_current()) else {
        return Ok(None);
    };
    let isolation = known.cloned().map_or_else(|| runner.probe(base), Ok)?;
    let green =
        record.still_holds(change, Binding::on(runner, stamps, change, policy, &isolation), base.root());
    watch.isolation = green.as_ref().map(|_| isolation);
    Ok(green)
}
