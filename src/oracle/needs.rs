//! Finds out which doubtful ignored files the checks need. No date can mend a build rule that omits a header, or an output whose
//! source is gone, so a verdict first goes without them all, and its green is sound as it is. After a red, further runs
//! tell what the checks only read from what they make. It writes only the shelf of runs.

use std::collections::{BTreeMap, BTreeSet};

use super::remembered::{Needs, Setting, Use};
use super::trials::Trial;
use super::{CheckResult, CheckRun, Verdict};
use crate::project::policy::Policy;
use crate::scratch::outputs::Doubt;
use crate::support::error::Result;
use crate::support::text;
use crate::tree::{Change, RelPath};

/// The most runs that go to making a set of needed paths smaller.
const MOST_TRIES: usize = 8;

/// Gives the verdict of `run` under a policy that shows the checks what they need, and nothing else that is doubtful.
pub(super) fn with_needed_files(
    setting: Setting<'_>,
    change: &Change,
    run: impl Fn(&Policy) -> Result<Verdict>,
) -> Result<Verdict> {
    let Setting { runner, base, policy } = setting;
    let mut search = Search { setting, needs: Needs::recall(runner, policy), doubtful: BTreeSet::new() };
    let judge = |needs: &Needs| run(&Policy { needed: needs.needed(), ..policy.clone() });
    let mut verdict = judge(&search.needs)?;
    if may_lack_a_file(&verdict).is_none() || runner.options.clean {
        return Ok(verdict);
    }
    let (doubt, hidden) = (Doubt::new(&runner.project), runner.hidden());
    search.doubtful = base
        .ignored()
        .into_iter()
        .filter(|top| doubt.covers(base.project(), top) && !hidden.contains(top))
        .collect();
    let (needed, known) = (search.needs.needed(), search.needs.0.len());
    search.note_outputs(&verdict.checks, &needed);
    search.on_base(change.is_empty().then_some(&verdict.checks))?;
    if search.needs.needed() != needed {
        verdict = judge(&search.needs)?;
    }
    if let Some(failure) = may_lack_a_file(&verdict).filter(|_| !change.is_empty())
        && search.on_change(change, failure)?
    {
        verdict = judge(&search.needs)?;
    }
    if search.needs.0.len() > known || search.needs.needed() != needed {
        search.needs.keep(runner, policy);
    }
    let outputs = search.with_use(Some(Use::Output));
    for run in verdict.checks.iter_mut().filter(|run| !run.is_green()) {
        let missed = Vec::from_iter(outputs.iter().filter(|top| {
            run.gap.lines().any(|line| line.contains("o such file") && line.contains(&top.to_string()))
        }));
        run.hints.extend((!missed.is_empty()).then(|| {
            format!(
                "the checks start without {}, as in a clean checkout, unless `warm` in the config names it",
                text::some(missed)
            )
        }));
    }
    Ok(verdict)
}

fn may_lack_a_file(verdict: &Verdict) -> Option<&CheckRun> {
    let failure = verdict.checks.iter().find(|run| !run.is_green() || run.known_failures > 0);
    failure.filter(|run| {
        matches!(
            run.result,
            CheckResult::Red | CheckResult::Failed | CheckResult::Crashed | CheckResult::Green
        ) && !run.role.overrules()
    })
}

/// What some runs came to, without what differs from one run to the next.
fn outcome(runs: &[CheckRun]) -> Vec<(i32, BTreeSet<String>)> {
    let plain = |line: &String| {
        line.split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
            .collect()
    };
    runs.iter()
        .map(|run| {
            (run.exit_code, run.evidence.failing.iter().chain(&run.evidence.assertion).map(plain).collect())
        })
        .collect()
}

struct Search<'a> {
    setting: Setting<'a>,
    needs: Needs,
    doubtful: BTreeSet<RelPath>,
}

impl Search<'_> {
    fn with_use(&self, wanted: Option<Use>) -> BTreeSet<RelPath> {
        self.doubtful.iter().filter(|top| self.needs.0.get(*top).copied() == wanted).cloned().collect()
    }

    /// What runs have made where they saw nothing is an output. So is a file of the same ending, whose source may be gone.
    fn note_outputs(&mut self, runs: &[CheckRun], shown: &BTreeSet<RelPath>) {
        let made =
            BTreeSet::from_iter(runs.iter().flat_map(|run| &run.wrote).filter(|top| !shown.contains(*top)));
        let endings = BTreeSet::from_iter(made.iter().filter_map(|top| top.as_path().extension()));
        let is_output = |top: &&RelPath| {
            made.contains(top)
                || !shown.contains(*top) && top.as_path().extension().is_some_and(|end| endings.contains(end))
        };
        self.needs.0.extend(self.doubtful.iter().filter(is_output).map(|top| (top.clone(), Use::Output)));
    }

    /// Runs the checks with these paths besides those that are known to be needed.
    fn try_with(&mut self, change: &Change, more: &BTreeSet<RelPath>) -> Result<Vec<CheckRun>> {
        let policy = Policy { needed: &self.needs.needed() | more, ..self.setting.policy.clone() };
        let (label, checks) =
            (" with other ignored files", policy.lint.iter().chain(&policy.checks).cloned().collect());
        let runner = &self.setting.runner.branch()?;
        let runs = Trial { label, change: change.clone(), checks }
            .run(Setting { runner, policy: &policy, ..self.setting })?
            .runs;
        self.note_outputs(&runs, &policy.needed);
        Ok(runs)
    }

    /// Gives each path that has none yet its use. `bare` is the base's run without them, if that has just been made.
    fn on_base(&mut self, bare: Option<&Vec<CheckRun>>) -> Result<()> {
        if self.with_use(None).is_empty() {
            return Ok(());
        }
        let base = Change::default();
        let bare = bare.map_or_else(|| self.try_with(&base, &BTreeSet::new()), |runs| Ok(runs.clone()))?;
        let unknown = self.with_use(None);
        if !unknown.is_empty() && !bare.iter().all(CheckRun::is_green) {
            let full = outcome(&self.try_with(&base, &unknown)?);
            if full != outcome(&bare) {
                self.keep_fewest(&base, unknown, |runs| outcome(runs) == full)?;
            }
        }
        self.needs.0.extend(self.with_use(None).into_iter().map(|top| (top, Use::Idle)));
        Ok(())
    }

    /// A change may need what the base does not, or get further than a red base does. Says whether that makes it pass.
    fn on_change(&mut self, change: &Change, failure: &CheckRun) -> Result<bool> {
        let is_named = |top: &RelPath| {
            let name = String::from_utf8_lossy(top.name());
            let stem = name.split('.').find(|part| !part.is_empty()).unwrap_or_default();
            failure.gap.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).any(|word| word == stem)
        };
        let idle = self.with_use(Some(Use::Idle));
        let is_worth_a_run = idle.iter().any(is_named) || !idle.is_empty() && failure.gap.trim().is_empty();
        let passes = |runs: &[CheckRun]| runs.iter().all(CheckRun::is_green);
        if !is_worth_a_run || !passes(&self.try_with(change, &idle)?) {
            return Ok(false);
        }
        self.keep_fewest(change, idle, passes).map(|()| true)
    }

    /// Of paths with which the checks are `as_good` as can be, and without which they are not, takes as needed those that they
    /// cannot do without and do not make. Files of one ending are tried together.
    fn keep_fewest(
        &mut self,
        change: &Change,
        mut tops: BTreeSet<RelPath>,
        as_good: impl Fn(&[CheckRun]) -> bool,
    ) -> Result<()> {
        let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
        let kind = |top: &RelPath| {
            top.as_path()
                .extension()
                .filter(|_| tops.len() > MOST_TRIES)
                .map_or(top.name().to_vec(), |end| end.as_encoded_bytes().to_vec())
        };
        tops.iter().for_each(|top| _ = groups.entry(kind(top)).or_default().insert(top.clone()));
        let mut pending = vec![Vec::from_iter(groups.into_values())];
        for _ in 0..MOST_TRIES {
            let Some(mut part) = pending.pop() else { break };
            let rest = BTreeSet::from_iter(
                tops.iter().filter(|top| !part.iter().any(|group| group.contains(*top))).cloned(),
            );
            if !rest.is_empty() && as_good(&self.try_with(change, &rest)?) {
                tops = rest;
            } else if part.len() > 1 {
                pending.extend([part.split_off(part.len() / 2), part]);
            }
            tops.retain(|top| self.needs.0.get(top) != Some(&Use::Output));
        }
        self.needs.0.extend(tops.into_iter().map(|top| (top, Use::Needed)));
        Ok(())
    }
}
