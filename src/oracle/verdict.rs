//! The one place where a `Green` is made.

use serde::{Deserialize, Serialize};

use super::{CheckRun, ExitRun, GuardReport};
use crate::ErrorCode;
use crate::fence::Isolation;
use crate::project::policy::Policy;
use crate::scratch::{Base, Runner};
use crate::support::digest::{Digest, Hasher};
use crate::support::error::Error;
use crate::tree::{Change, Recent, Root};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Colour {
    Green,
    Red,
    /// It could not be judged.
    Fault,
    /// No check ran, so there is nothing to say.
    Unjudged,
}

/// All that the oracles said about one change.
#[derive(Clone, Debug, Default)]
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
}

impl Verdict {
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
            None if self.checks.is_empty() => Colour::Unjudged,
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
        self.runs().last().map(|run| &run.isolation)
    }

    pub fn green(&self, change: &Change, binding: Binding) -> Option<Green> {
        (self.colour() == Colour::Green).then(|| Green { change: change.clone(), binding })
    }
}

/// Names everything that a verdict depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Binding(pub Digest);

impl Binding {
    /// `None` for a base that was never walked.
    pub fn new(
        runner: &Runner,
        base: &Base,
        change: &Change,
        policy: &Policy,
        isolation: &Isolation,
    ) -> Option<Self> {
        Some(Self::on(runner, base.manifest()?.digest(), change, policy, isolation))
    }

    /// `source` names the base, by its stamps or by its content.
    pub fn on(
        runner: &Runner,
        source: Digest,
        change: &Change,
        policy: &Policy,
        isolation: &Isolation,
    ) -> Self {
        let Runner { project, grants, options, .. } = runner;
        let mut hasher = Hasher::default();
        hasher.field(change.digest().0).field(source.0).field(policy.digest().0);
        hasher.shape(&(
            &project.config.setup,
            &project.config.ignore,
            grants,
            options.clean,
            options.timeout,
        ));
        Self(hasher.shape(&isolation.enforcement()).finish())
    }
}

/// The right to land exactly this change.
pub(crate) struct Green {
    change: Change,
    binding: Binding,
}

/// A green as a kept scratch stores it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct GreenRecord {
    binding: Binding,
    recent: Recent,
    /// Names the source that was judged by its stamps, as the binding does.
    #[serde(default)]
    pub stamps: Option<Digest>,
    /// Names it by its bytes, so that the green outlasts a file that is saved unchanged.
    #[serde(default)]
    pub content: Option<Digest>,
}

impl Green {
    pub fn change(&self) -> &Change {
        &self.change
    }

    pub fn record(&self, recent: Recent) -> GreenRecord {
        GreenRecord { binding: self.binding, recent, stamps: None, content: None }
    }
}

impl GreenRecord {
    /// The green again, if all that it was bound to is as it was.
    pub fn still_holds(&self, change: &Change, today: Binding, base: &Root) -> Option<Green> {
        (self.binding == today && self.recent.changed(base).next().is_none())
            .then(|| Green { change: change.clone(), binding: today })
    }
}
