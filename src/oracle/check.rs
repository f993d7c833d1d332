//! Runs one check and reads its result.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::command::{Ran, hints_after, run_watched};
use super::log::Log;
use super::tests::{TestChanges, TestResults, only_names_a_pass};
use super::{Evidence, test_output};
use crate::fence::{End, Isolation, Job, Program, View};
use crate::project::config::{Check, CheckClass, Judged, Role};
use crate::scratch::{Stage, Tampering};
use crate::support::error::{Context, Result};
use crate::support::{text, units};
use crate::tree::RelPath;

const LONGEST_GAP: usize = 12_000;
/// How the cause starts of a check that exited as if its tests had passed.
const HIDDEN_FAILURES: &str = "its runner reports";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CheckResult {
    Green,
    Red,
    TimedOut,
    /// By a signal from outside.
    Killed,
    /// It judged too little.
    Crashed,
    /// It could not start.
    Failed,
}

impl CheckResult {
    pub fn is_fault(self) -> bool {
        matches!(self, Self::Killed | Self::Failed)
    }

    fn of(end: End, expect: i32) -> Self {
        let from_outside =
            |signal| matches!(signal, libc::SIGKILL | libc::SIGTERM | libc::SIGINT | libc::SIGHUP);
        match end {
            End::TimedOut => Self::TimedOut,
            End::Cancelled => Self::Killed,
            End::NotStarted(_) => Self::Failed,
            End::Signaled(signal) if from_outside(signal) => Self::Killed,
            // A shell reports a child that was killed in this way.
            End::Exited(137 | 143) => Self::Killed,
            End::Exited(code) if code == expect => Self::Green,
            End::Exited(126 | 127) => Self::Failed,
            End::Exited(_) | End::Signaled(_) | End::Limit(_) => Self::Red,
        }
    }
}

/// The result of one check.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct CheckRun {
    pub name: String,
    pub class: CheckClass,
    pub result: CheckResult,
    pub exit_code: i32,
    pub duration_s: f64,
    /// Why it is not green, in a line.
    pub cause: Option<String>,
    /// The limit that ended it.
    pub limit: Option<&'static str>,
    /// Its output, cut to at most 12,000 characters. Empty on a green.
    pub gap: String,
    pub full_log: String,
    #[serde(flatten)]
    pub evidence: Evidence,
    pub hints: Vec<String>,
    /// It did not run, since an earlier green on the same inputs still holds.
    pub cached: bool,
    /// Present under an enforced guard or with known failures allowed, if the runner names or counts its tests.
    pub tests: Option<TestChanges>,
    /// How many tests failed although it is green, since they all fail on the base too.
    pub known_failures: u64,
    #[serde(skip)]
    pub role: Role,
    /// Present if its check was set to read them.
    #[serde(skip)]
    pub(super) results: Option<Arc<TestResults>>,
    /// It exited with a failure, and nothing else is wrong with it.
    #[serde(skip)]
    pub(super) failed_by_itself: bool,
    /// It came to its own end, and lacked neither time nor room, so it says something about the code.
    #[serde(skip)]
    pub(super) is_complete: bool,
    /// The outermost ignored paths that had been written in its layer when it ended.
    #[serde(skip)]
    pub(super) wrote: Vec<RelPath>,
    #[serde(skip)]
    pub isolation: Isolation,
    #[serde(skip)]
    pub log: PathBuf,
}

impl CheckRun {
    pub fn is_green(&self) -> bool {
        self.result == CheckResult::Green
    }

    /// Whether it is red with tests that did not fail on the base.
    pub fn broke_tests(&self) -> bool {
        !self.is_green() && self.tests.as_ref().is_some_and(|tests| !tests.broken.is_empty())
    }

    /// A green one.
    pub(super) fn new(
        check: &Check,
        exit_code: i32,
        duration: Duration,
        isolation: Isolation,
        log: PathBuf,
    ) -> Self {
        Self {
            name: check.name.clone(),
            class: check.class,
            role: check.role,
            result: CheckResult::Green,
            exit_code,
            duration_s: units::seconds(duration),
            cause: None,
            limit: None,
            gap: String::new(),
            full_log: log.to_string_lossy().into_owned(),
            evidence: Evidence::default(),
            hints: Vec::new(),
            cached: false,
            tests: None,
            known_failures: 0,
            results: None,
            failed_by_itself: false,
            is_complete: true,
            wrote: Vec::new(),
            isolation,
            log,
        }
    }

    /// Reads the result of a job that ran for `check`. `objection` overrules a green.
    pub fn read(
        check: &Check,
        stage: &Stage<'_, impl AsRef<View>>,
        ran: Ran,
        objection: Option<(CheckResult, String)>,
    ) -> Result<Self> {
        let Ran { outcome, log, top } = ran;
        let (end, expect) = (outcome.end, i32::from(check.expect));
        let (result, cause) = match CheckResult::of(end, expect) {
            CheckResult::Green => {
                objection.clone().map_or((CheckResult::Green, None), |(result, why)| (result, Some(why)))
            }
            CheckResult::Failed if matches!(end, End::Exited(_)) => {
                (CheckResult::Failed, Some(format!("it could not start: the shell {end}")))
            }
            CheckResult::Red if expect != 0 => {
                (CheckResult::Red, Some(format!("it {end}, and {expect} means green")))
            }
            result => (result, Some(format!("it {end}"))),
        };
        let results = check.naming.as_ref().map(|_| test_output::from_log(&log)).transpose()?;
        let mut run = Self {
            result,
            cause,
            limit: end.limit(),
            results: results.map(Arc::new),
            failed_by_itself: result == CheckResult::Red
                && matches!(end, End::Exited(_))
                && objection.is_none(),
            ..Self::new(check, end.code(), outcome.duration, outcome.isolation.clone(), log.path().into())
        };
        if !run.is_green() {
            let asked = check.naming.as_ref().is_some_and(|naming| !naming.is_empty());
            let log = if asked { log.without(only_names_a_pass).context("read the log")? } else { log };
            let output = log.sample().context("read the log")?;
            run.gap = log.gap(check.keep.as_ref().map(|keep| &keep.0)).context("read the log")?;
            run.evidence = Evidence::from_output(output, &top);
            let lacked_room = ["No space left on device", "ENOSPC", "Disk quota exceeded"]
                .iter()
                .any(|words| output.to_lowercase().contains(&words.to_lowercase()));
            run.is_complete = matches!(end, End::Exited(_) | End::Signaled(_))
                && result != CheckResult::Killed
                && !lacked_room
                && has_room(stage);
            run.results
                .iter_mut()
                .for_each(|results| Arc::make_mut(results).reasons.clone_from(&run.evidence.assertion));
            run.hints = hints_after(stage, output, &outcome, &check.cwd);
            if let Some((_, why)) = objection.filter(|(_, why)| Some(why) == run.cause.as_ref()) {
                run.gap = format!("{why}\n{}", run.gap);
            }
            if result == CheckResult::Failed {
                run.hints.push(
                    "install the program or correct the command; a program outside PATH needs --read".into(),
                );
            }
            run.gap = text::head(&run.gap, LONGEST_GAP).to_owned();
        }
        Ok(run)
    }

    /// Of a green, drops what only looks like a failure because a test has printed it.
    pub(super) fn forget_printed_failures(&mut self, base: Option<&TestResults>) {
        if let Some(results) = self
            .results
            .as_ref()
            .filter(|results| self.is_green() && results.failed() > 0 && !results.shows_failure(base))
        {
            self.results = Some(results.without_failures().into());
        }
    }

    /// Turns down a green whose runner has reported failures.
    pub(super) fn overrule_for_failures(&mut self, count: u64) {
        let why =
            format!("{HIDDEN_FAILURES} {}, though it exited with 0", text::count(count as usize, "failure"));
        let output = Log::open(&self.log).and_then(|log| log.without(only_names_a_pass)?.gap(None));
        (self.result, self.gap) = (CheckResult::Red, format!("{why}\n{}", output.unwrap_or_default()));
        (self.cause, self.failed_by_itself) = (Some(why), true);
    }

    /// Makes a red into a green, since this many tests fail and all of them do on the base.
    pub(super) fn excuse(&mut self, known_failures: u64) {
        (self.result, self.cause, self.known_failures) = (CheckResult::Green, None, known_failures);
        (self.gap, self.evidence, self.hints) = Default::default();
    }

    /// Whether it is red only because its runner reports failures.
    pub(super) fn hides_failures(&self) -> bool {
        self.cause.as_ref().is_some_and(|cause| cause.starts_with(HIDDEN_FAILURES))
    }

    /// Takes the comparison with the base. With `is_news`, the gap and the cause lead with it.
    pub(super) fn lead_with(&mut self, tests: TestChanges, is_news: bool) {
        if let Some(cause) = self.cause.as_mut().filter(|_| is_news) {
            if !tests.broken.is_empty() && self.failed_by_itself && !cause.starts_with(HIDDEN_FAILURES) {
                *cause = format!("{} broke, and {cause}", text::some(&tests.broken));
            }
            self.gap = text::head(&(tests.failures() + &self.gap), LONGEST_GAP).to_owned();
        }
        self.tests = Some(tests);
    }
}

/// A test may swallow the error of a full disk, and free its files afterwards.
fn has_room(stage: &Stage<'_, impl AsRef<View>>) -> bool {
    rustix::fs::statvfs(stage.runner.project.store.top())
        .map_or(true, |disk| disk.f_bavail.saturating_mul(disk.f_frsize) > 32 << 20)
}

pub(super) fn run_check(check: &Check, stage: &Stage<'_>, mut job: Job) -> Result<CheckRun> {
    job.program = Program::Shell(test_output::command_line(check));
    job.cwd = check.cwd.clone();
    job.env.push(("CI".into(), "true".into()));
    let ran = run_watched(stage, &check.name, &job, &mut |_, _| Ok(()))?;
    let Tampering { rewritten, other: wrote, .. } = stage.tampering()?;
    let mut objection = if rewritten.is_empty() {
        check.judged.as_ref().map(|judged| too_little(judged, &ran.log)).transpose()?.flatten()
    } else {
        let files = text::some(&rewritten);
        let advice = "a command that writes source belongs in [[prepare]], and build outputs in .gitignore";
        Some((CheckResult::Red, format!("it rewrote the source that it judges: {files}; {advice}")))
    };
    let mut reported = None;
    if let Some(report) = check.report.as_ref().filter(|_| check.naming.is_some()) {
        match test_output::from_report(report, stage, job)? {
            Ok(results) => reported = Some(results),
            Err(why) => {
                objection = objection
                    .or(Some((CheckResult::Crashed, format!("its report `{report}` cannot be read: {why}"))));
            }
        }
    }
    let mut run = CheckRun { wrote, ..CheckRun::read(check, stage, ran, objection)? };
    if let (Some(reported), Some(printed)) = (reported, &run.results) {
        run.results = Some(Arc::new(reported.cut_like(printed)));
    }
    Ok(run)
}

fn too_little(judged: &Judged, log: &Log) -> Result<Option<(CheckResult, String)>> {
    let (pattern, least) = (judged.pattern.0.as_str(), judged.min.unwrap_or(1));
    let why = match log.sum(&judged.pattern.0).context("read the log")? {
        None => format!("it judged too little: its output never matches `{pattern}`"),
        Some(sum) if sum < least => {
            format!("it judged too little: `{pattern}` counts {sum}, and the least is {least}")
        }
        Some(_) => return Ok(None),
    };
    Ok(Some((CheckResult::Crashed, why)))
}
