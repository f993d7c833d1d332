//! What becomes of one candidate: the rules that turn it away without a check, then its trial.

use std::collections::{BTreeSet, HashSet};
use std::time::Instant;

use super::Settings;
use super::fixer::{Fixer, Made};
use super::holdout::Concealed;
use super::judge::{HOLDOUT, Judge, LINT, Trial, VETO};
use super::state::Round;
use crate::attempt;
use crate::config::Check;
use crate::error::{Context, Result};
use crate::oracle::{CheckResult, CheckRun, Colour, Guard, Verdict};
use crate::scratch::Base;
use crate::session::Session;
use crate::tree::{Change, Globs, RelPath};
use crate::{text, units};

pub(super) const TAMPER: &str = "test-tamper";
pub(super) const PROTECTED: &str = "protected";
pub(super) const AUTHORITY: &str = "authority";

/// What stays the same from round to round.
pub(super) struct Referee {
    pub fixer: Option<Fixer>,
    pub concealed: Concealed,
    guard: Option<(Guard, Globs)>,
}

/// What a round found.
#[derive(Default)]
pub(super) struct Verdicts {
    pub round: Round,
    pub trial: Option<Trial>,
    /// The paths that the fixer wrote or tried to.
    pub edited: BTreeSet<RelPath>,
    /// What it proposed, unless that holds a secret.
    pub change: Option<Change>,
    /// A proposal that never applied.
    pub unapplied: String,
    pub handoff: Option<String>,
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
        session: &Session,
        settings: &Settings,
        mut fixer: Option<Fixer>,
        visible: &[Check],
    ) -> Result<Self> {
        let concealed = Concealed::find(session, settings, visible.iter());
        fixer.iter_mut().for_each(|fixer| concealed.hide_from(&mut fixer.session));
        let hooks = [&settings.lint_hook, &settings.judge_hook]
            .into_iter()
            .flatten()
            .map(|line| Check::new("", line, &session.project.cwd));
        let guard = Guard::new(visible.iter().chain(&hooks.collect::<Vec<_>>()), &session.project.root);
        let guard = (!settings.allow_test_edits).then_some((guard, Globs::new(&settings.allow_edit)?));
        Ok(Self { fixer, concealed, guard })
    }

    /// Why a sealed candidate may not be tried.
    fn objection(
        &self,
        session: &Session,
        judge: &Judge<'_>,
        change: &Change,
        standing: &Standing<'_>,
    ) -> Result<Option<(&'static str, String)>> {
        let edited = change.differences(standing.work);
        if edited.is_empty() {
            return Ok(Some(("no-change", "the fixer made no change".into())));
        }
        if let Some(error) = attempt::screen(session, change, &judge.plan.protect)? {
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
            let base = session.glance();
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
        session: &Session,
        judge: &Judge<'_>,
        made: Made,
        standing: &Standing<'_>,
        idle: bool,
    ) -> Result<(Verdicts, Option<Change>)> {
        let Made { change, failure, failed_edits, handoff, refused_hosts, exit_code, proposal, .. } = made;
        let mut verdicts =
            Verdicts { edited: change.differences(standing.work), handoff, ..Verdicts::default() };
        let objection = self
            .objection(session, judge, &change, standing)?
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

impl Verdicts {
    /// Runs the `[[prepare]]` steps and the checks.
    pub fn try_out(
        mut self,
        session: &Session,
        judge: &Judge<'_>,
        base: Base,
        change: Change,
        landed: u64,
    ) -> Result<Self> {
        let (start, tree) = (Instant::now(), landed ^ change.fingerprint());
        let prepared = attempt::prepare(session, &base, change)?;
        let trial = match prepared.failure {
            Some(verdict) => Trial {
                change: prepared.change,
                verdict,
                green: None,
                runs: Vec::new(),
                counts: Default::default(),
            },
            None => judge.trial(session, base, prepared.change)?,
        };
        self.change = Some(trial.change.clone()).filter(|_| trial.verdict.objection.is_none());
        self = self.with(trial, start);
        self.round.tree = Some(tree);
        Ok(self)
    }

    pub fn with(self, trial: Trial, start: Instant) -> Self {
        let (verdict, failure) = (&trial.verdict, trial.verdict.first_failure());
        let passed = trial.green.is_some() || verdict.colour() == Colour::Unjudged;
        let named = failure
            .or_else(|| verdict.checks.iter().rfind(|run| ![HOLDOUT, VETO].contains(&&*run.name)))
            .map_or("", |run| &run.name);
        let rejected = match &verdict.objection {
            Some(error) => error.code,
            None if failure.is_some() && [HOLDOUT, VETO].contains(&named) => named,
            None => "",
        };
        let round = Round {
            passed,
            checked: !verdict.checks.is_empty(),
            exit_code: failure.map_or(i32::from(!passed), |run| run.exit_code),
            duration_s: units::seconds(start.elapsed()),
            phase: if ["regression", "reproduction", LINT, HOLDOUT].contains(&named) {
                named
            } else {
                "tests"
            }
            .into(),
            flaky: trial.is_flaky(),
            runs: trial.runs.clone(),
            rejected: rejected.into(),
            why: if passed { String::new() } else { explain(verdict, trial.is_flaky()) },
            ..Round::default()
        };
        Self { round, trial: Some(trial), ..self }
    }

    pub fn failure(&self) -> Option<&CheckRun> {
        self.trial.as_ref()?.verdict.first_failure()
    }

    /// Whether the checks said nothing of the code. On a baseline that is a fault.
    pub fn judged_nothing(&self) -> bool {
        self.is_fault()
            || self
                .failure()
                .is_some_and(|run| matches!(run.result, CheckResult::TimedOut | CheckResult::Crashed))
    }

    pub fn is_fault(&self) -> bool {
        self.trial.as_ref().is_some_and(|trial| trial.verdict.colour() == Colour::Fault)
    }

    pub fn headline(&self) -> String {
        let tests = self.failure().map(|run| &run.evidence.test_name).filter(|names| !names.is_empty());
        let tests = tests.map(|names| format!(": {}", text::some(names.iter().take(3)))).unwrap_or_default();
        let first =
            if self.round.passed { "passed" } else { self.round.why.lines().next().unwrap_or_default() };
        text::head(&format!("{first}{tests}"), 160).to_owned()
    }
}

/// The gap that is fed back.
fn explain(verdict: &Verdict, flaky: bool) -> String {
    let check = verdict.first_failure().map(|run| {
        let cause = if flaky {
            "it passed before on the same code, so it is flaky"
        } else {
            run.cause.as_deref().unwrap_or_default()
        };
        let hints: String = run.hints.iter().map(|hint| format!("\nhint: {hint}")).collect();
        format!("VERIFY-{}: fail [{cause}]\n{}{hints}", run.name, run.gap.trim_end())
    });
    let exits = verdict.exits.iter().filter(|exit| !exit.pass).map(|exit| {
        format!("exit {} fails: {}", text::word(&exit.kind), exit.detail.lines().next().unwrap_or_default())
    });
    let lines: Vec<_> =
        verdict.objection.iter().map(|error| error.message.clone()).chain(check).chain(exits).collect();
    if lines.is_empty() { "the project changed during the checks".into() } else { lines.join("\n") }
}
