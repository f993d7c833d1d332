//! The rules that turn a candidate away without a check.

use std::collections::{BTreeSet, HashSet};

use super::Settings;
use super::fixer::{Fixer, Made};
use super::holdout::Concealed;
use super::judge::Judge;
use super::state::Round;
use super::verdicts::Verdicts;
use crate::ops;
use crate::oracle::Guard;
use crate::project::config::Check;
use crate::scratch::Runner;
use crate::support::error::{Context, Result};
use crate::support::text;
use crate::tree::{Change, Globs, RelPath};

pub(super) const TAMPER: &str = "test-tamper";
pub(super) const PROTECTED: &str = "protected";
pub(super) const AUTHORITY: &str = "authority";

/// What stays the same from round to round.
pub(super) struct Referee {
    pub fixer: Option<Fixer>,
    pub concealed: Concealed,
    guard: Option<(Guard, Globs)>,
}

/// What a candidate is measured against.
pub(super) struct Standing<'a> {
    pub work: &'a Change,
    pub trees: &'a HashSet<u64>,
    /// The fingerprint of what has landed since `trees` began.
    pub landed: u64,
    /// Each of these has to allow every path that it writes.
    pub writes: &'a [Globs],
}

impl Referee {
    pub fn new(
        runner: &Runner,
        settings: &Settings,
        mut fixer: Option<Fixer>,
        visible: &[Check],
    ) -> Result<Self> {
        let concealed = Concealed::find(runner, settings, visible.iter());
        fixer.iter_mut().for_each(|fixer| concealed.hide_from(&mut fixer.runner));
        let hooks = [&settings.lint_hook, &settings.judge_hook]
            .into_iter()
            .flatten()
            .map(|line| Check::new("", line, &runner.project.cwd));
        let guard = Guard::new(visible.iter().chain(&hooks.collect::<Vec<_>>()), &runner.project.root);
        let guard = (!settings.allow_test_edits).then_some((guard, Globs::new(&settings.allow_edit)?));
        Ok(Self { fixer, concealed, guard })
    }

    /// Why a sealed candidate may not be tried.
    fn objection(
        &self,
        runner: &Runner,
        judge: &Judge<'_>,
        change: &Change,
        standing: &Standing<'_>,
    ) -> Result<Option<(&'static str, String)>> {
        let edited = change.differences(standing.work);
        if edited.is_empty() {
            return Ok(Some(("no-change", "the fixer made no change".into())));
        }
        if let Some(error) = ops::screen(runner, change, &judge.plan.protect)? {
            return Ok(Some((if error.code == PROTECTED { PROTECTED } else { "secret" }, error.message)));
        }
        let beyond: Vec<_> =
            edited.iter().filter(|path| !standing.writes.iter().all(|globs| globs.matches(path))).collect();
        if !beyond.is_empty() {
            return Ok(Some((
                AUTHORITY,
                format!("the task grants no authority to write {}", text::some(beyond)),
            )));
        }
        if let Some((guard, allowed)) = &self.guard {
            let mut found = guard.findings(change).context("read the change")?;
            // A proposal can name an ignored file, which would plant a build output for the checks to trust.
            let base = runner.glance();
            for path in &edited {
                found
                    .extend((!base.rules.is_source(path).context("read the project")?).then(|| path.clone()));
            }
            found.retain(|path| edited.contains(path) && !allowed.matches(path));
            if !found.is_empty() {
                let why = format!(
                    "the change was dropped, since it edits tests, ignored files or files that define the checks: {}",
                    text::some(found)
                );
                return Ok(Some((TAMPER, why)));
            }
        }
        let seen = standing.trees.contains(&(standing.landed ^ change.fingerprint()));
        Ok(seen.then(|| ("seen-before", "this same tree was tried before".into())))
    }

    /// Looks a candidate over, and gives its change if it is worth a trial. `idle` lets it be no change at all.
    pub fn screen(
        &self,
        runner: &Runner,
        judge: &Judge<'_>,
        made: Made,
        standing: &Standing<'_>,
        idle: bool,
    ) -> Result<(Verdicts, Option<Change>)> {
        let Made { change, failure, failed_edits, handoff, refused_hosts, exit_code, proposal, .. } = made;
        let mut verdicts =
            Verdicts { edited: change.differences(standing.work), handoff, ..Verdicts::default() };
        let objection = self
            .objection(runner, judge, &change, standing)?
            .filter(|(name, _)| !idle || *name != "no-change");
        let grave = objection.as_ref().is_some_and(|(name, _)| [PROTECTED, "secret"].contains(name));
        verdicts.change =
            Some(change.clone()).filter(|_| objection.as_ref().is_none_or(|(name, _)| *name != "secret"));
        let Some((rejected, why)) = (if grave { objection } else { failure.or(objection) }) else {
            return Ok((verdicts, Some(change)));
        };

        let unapplied: BTreeSet<_> = failed_edits.into_iter().map(|edit| edit.path).collect();
        verdicts.edited.extend(unapplied.iter().filter_map(RelPath::new));
        verdicts.unapplied = if rejected == "edit-failed" { proposal } else { String::new() };
        let refused = (!refused_hosts.is_empty() && ["fixer-failed", "no-change"].contains(&rejected))
            .then(|| format!("the fence does not grant {}", text::some(refused_hosts)));
        verdicts.round = Round {
            exit_code: if exit_code == 0 { 1 } else { exit_code },
            phase: if rejected == TAMPER { TAMPER } else { "" }.into(),
            wall: [PROTECTED, AUTHORITY].contains(&rejected).then(|| why.clone()).or(refused),
            failed_edits: unapplied.into_iter().take(10).collect(),
            rejected: rejected.into(),
            why,
            ..Round::default()
        };
        Ok((verdicts, None))
    }
}
