//! What the oracle says of a change. Plain data.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::finding::{Finding, FindingKind, GuardReport, Status};
use super::{CheckRun, ExitRun};
use crate::fence::{Hosts, Isolation};
use crate::project::config::GuardMode;
use crate::project::policy::Policy;
use crate::scratch::Base;
use crate::support::error::{Error, ErrorCode};
use crate::support::text;
use crate::tree::Change;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Colour {
    Green,
    /// The checks pass, and a finding waits for the user's yes.
    Held,
    Red,
    /// It could not be judged.
    Fault,
    /// No check ran, so there is nothing to say.
    Unjudged,
}

/// All that the oracles said about one change.
#[derive(Clone, Default)]
pub(crate) struct Verdict {
    /// Commands that are no checks and that failed: the proposal's, a `[[prepare]]` or a `[[setup]]`.
    pub steps: Vec<CheckRun>,
    pub checks: Vec<CheckRun>,
    pub exits: Vec<ExitRun>,
    /// A rule that makes it red whatever the checks say.
    pub objection: Option<Error>,
    /// The exit code of each repeat of the checks, and whether it passed.
    pub repeats: Vec<(i32, bool)>,
    /// The checks have both passed and failed on this code.
    pub flaky: bool,
    pub guard: Option<GuardReport>,
    pub proof: Option<Proof>,
    /// Where an earlier run stood for this one: what is enforced, and how its checks went.
    pub recalled: Option<(Isolation, Vec<CheckSummary>)>,
    /// Only `judge` sets it.
    pub(super) green: Option<Green>,
}

/// What the new tests of a change say of its source.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Proof {
    /// The new tests that fail without the change.
    pub proving: Vec<String>,
    /// Those that pass without it too.
    pub passing_anyway: Vec<String>,
    /// The earlier tests that fail without it, as they are now. Where a runner names none, its check.
    #[serde(default)]
    pub mended: Vec<String>,
}

/// What is kept of a verdict.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Summary {
    pub checks: Vec<CheckSummary>,
    pub guard: Option<GuardReport>,
    pub evidence: Option<Proof>,
    /// The tier, the back end and the network that the checks had.
    pub isolation: Option<String>,
    /// Why it is red, where no check says so.
    pub objection: Option<String>,
    pub hosts: Hosts,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct CheckSummary {
    pub name: String,
    /// Why it is not green.
    pub cause: Option<String>,
    pub duration_s: f64,
    /// How many tests ran and how many of them failed, if its runner says.
    pub tests: Option<(u64, u64)>,
    /// The first of the tests that make it red.
    #[serde(default)]
    pub failing: Vec<String>,
    /// The log of a run that is not green.
    #[serde(default)]
    pub log: Option<String>,
}

impl Verdict {
    pub fn summary(&self) -> Summary {
        let check = |run: &CheckRun| CheckSummary {
            name: run.name.clone(),
            cause: run.cause.clone(),
            duration_s: run.duration_s,
            tests: run
                .results
                .as_ref()
                .filter(|results| results.is_known())
                .map(|results| (results.ran(), results.failed())),
            failing: if run.is_green() { Vec::new() } else { run.evidence.test_name.clone() },
            log: (!run.is_green()).then(|| run.full_log.clone()),
        };
        let mut hosts = Hosts::default();
        self.runs().for_each(|run| hosts.add(&run.isolation.hosts()));
        let describe = |how: &Isolation| {
            format!(
                "{} tier, {} back end, network: {}",
                how.tier,
                text::word(&how.backend),
                text::word(&how.network)
            )
        };
        Summary {
            checks: self
                .recalled
                .as_ref()
                .map_or_else(|| self.runs().map(check).collect(), |(_, checks)| checks.clone()),
            guard: self.guard.clone(),
            evidence: self.proof.clone(),
            hosts,
            isolation: self.isolation().map(describe),
            objection: self.objection.as_ref().map(|error| error.message.clone()),
        }
    }

    /// The findings that wait for a yes.
    pub fn holds(&self) -> impl Iterator<Item = &Finding> {
        self.guard.iter().flat_map(GuardReport::holds)
    }

    /// Adds findings on `change`, and says of each whether it holds that under `policy`.
    pub fn add_findings(&mut self, findings: Vec<Finding>, change: &Change, policy: &Policy) {
        for mut finding in findings {
            let id = *finding.id.insert(finding.id_in(change));
            let is_allowed =
                !finding.files.is_empty() && finding.files.iter().all(|path| policy.allow_edit.matches(path));
            finding.status = match finding.kind {
                FindingKind::FailureHidden => Status::Reported,
                kind if kind.is_about_tests() && policy.guard != GuardMode::Enforce => Status::Reported,
                _ if is_allowed || policy.accepted.covers(id) => Status::Accepted,
                _ => Status::Held,
            };
            self.guard.get_or_insert(GuardReport::new(policy.guard)).findings.push(finding);
        }
    }

    /// Whether the checks and the rules leave nothing to mend.
    pub fn has_passed(&self) -> bool {
        matches!(self.colour(), Colour::Green | Colour::Held)
    }

    pub fn objecting(objection: Error) -> Self {
        Self { objection: Some(objection), ..Self::default() }
    }

    /// Takes in the verdict of a later check that ran in a layer of its own.
    pub(super) fn add(&mut self, later: Self) {
        self.objection = later.objection;
        self.checks.extend(later.steps.into_iter().chain(later.checks));
    }

    pub fn runs(&self) -> impl Iterator<Item = &CheckRun> {
        self.steps.iter().chain(&self.checks)
    }

    pub fn first_failure(&self) -> Option<&CheckRun> {
        self.runs().find(|run| !run.is_green())
    }

    /// The first failure decides between red and fault, since a later one may only follow from it.
    pub fn colour(&self) -> Colour {
        match self.first_failure() {
            _ if self.objection.is_some() => Colour::Red,
            Some(run) if run.result.is_fault() => Colour::Fault,
            Some(_) => Colour::Red,
            None if self.exits.iter().any(|exit| exit.fault) => Colour::Fault,
            None if self.exits.iter().any(|exit| !exit.pass) => Colour::Red,
            None if self.checks.is_empty() && self.recalled.is_none() => Colour::Unjudged,
            None if self.holds().next().is_some() => Colour::Held,
            None => Colour::Green,
        }
    }

    /// Says why the colour is `Fault`.
    pub fn fault(&self) -> Error {
        match self.first_failure() {
            Some(run) => {
                let message =
                    format!("`{}` judged nothing: {}", run.name, run.cause.as_deref().unwrap_or_default());
                Error::new(
                    ErrorCode::NotJudged,
                    message,
                    run.hints.first().map_or("read its log, and try again", String::as_str),
                )
            }
            None => {
                let details = self.exits.iter().filter(|exit| exit.fault).map(|exit| &exit.detail);
                Error::new(
                    ErrorCode::NotJudged,
                    format_args!("an exit could not be evaluated: {}", crate::support::text::some(details)),
                    "correct that exit",
                )
            }
        }
    }

    pub fn isolation(&self) -> Option<&Isolation> {
        self.runs()
            .last()
            .map(|run| &run.isolation)
            .or(self.recalled.as_ref().map(|(isolation, _)| isolation))
    }

    pub fn green(&self) -> Option<&Green> {
        self.green.as_ref().filter(|_| self.colour() == Colour::Green)
    }
}

/// The right to land exactly this change, for as long as the target is as its base.
#[derive(Clone)]
pub(crate) struct Green {
    pub(super) base: Base,
    pub(super) change: Change,
}

impl Green {
    pub fn base(&self) -> &Base {
        &self.base
    }

    pub fn change(&self) -> &Change {
        &self.change
    }
}
