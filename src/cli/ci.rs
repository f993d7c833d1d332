//! A report for CI systems: JUnit, and GitHub's annotations and step summary. Users' text stays text in each.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::console::Brush;
use super::render;
use super::{Context, Exit};
use crate::attempt::{Outcome, Report};
use crate::error::{Context as _, Result};
use crate::proposal::Status;
use crate::session::Session;
use crate::text::{self, word};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Reports")]
pub(super) struct Reports {
    /// Write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Print GitHub annotations and add to the step summary [default: on in GitHub Actions]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    github: Option<bool>,
}

/// One thing that was judged.
struct Case {
    name: String,
    seconds: f64,
    /// A fault or a failure, with its cause and its detail.
    problem: Option<(NonSuccessKind, String, String)>,
    loci: Vec<String>,
}

fn cases(report: &Report) -> Vec<Case> {
    let kind = |fault| if fault { NonSuccessKind::Error } else { NonSuccessKind::Failure };
    let case = |name: String, problem| Case { name, seconds: 0.0, problem, loci: Vec::new() };
    let edits =
        report.edits.iter().flat_map(|edits| &edits.results).filter(|edit| edit.status != Status::Applied);
    let mut cases: Vec<_> = edits
        .map(|edit| {
            case(format!("edit {}", edit.path), Some((kind(false), word(&edit.status), edit.detail.clone())))
        })
        .collect();
    cases.extend(report.steps.iter().chain(&report.checks).map(|run| Case {
        name: run.name.clone(),
        seconds: run.duration_s,
        problem: run.cause.clone().map(|cause| (kind(run.result.is_fault()), cause, run.gap.clone())),
        loci: run.evidence.loci.clone(),
    }));
    cases.extend(report.exits.iter().map(|exit| {
        case(
            format!("exit {}", word(&exit.kind)),
            (!exit.pass).then(|| (kind(exit.fault), "it does not hold".into(), exit.detail.clone())),
        )
    }));
    if let Some(error) = report.error.as_ref().filter(|_| cases.iter().all(|case| case.problem.is_none())) {
        cases.push(case(
            error.code.into(),
            Some((kind(report.verdict != Outcome::Red), error.message.clone(), error.hint.clone())),
        ));
    }
    cases
}

pub(super) fn suite(name: &str, report: &Report) -> TestSuite {
    // XML has no way to write these two.
    let clean = |text: &str| text::visible(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let mut suite = TestSuite::new(clean(name));
    for Case { name: own, seconds, problem, .. } in cases(report) {
        let status = problem.map_or_else(TestCaseStatus::success, |(kind, cause, detail)| {
            let mut status = TestCaseStatus::non_success(kind);
            status.set_message(clean(&cause)).set_description(clean(&detail));
            status
        });
        let mut case = TestCase::new(clean(&own), status);
        case.set_classname(clean(name)).set_time(Duration::from_secs_f64(seconds));
        suite.add_test_case(case);
    }
    suite
}

pub(super) fn write_junit(path: &Path, suites: Vec<TestSuite>) -> Result<()> {
    let mut junit = quick_junit::Report::new("sandbox");
    junit.add_test_suites(suites);
    let write = || {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::fs::write(path, junit.to_string().map_err(std::io::Error::other)?)
    };
    write().context(format_args!("write {}", path.display()))
}

fn annotations(report: &Report) -> String {
    let data = |text: &str| text::visible(text).replace('%', "%25").replace('\n', "%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let mut out: String = report
        .warnings
        .iter()
        .map(|warning| format!("::warning title=sandbox::{}\n", data(warning)))
        .collect();
    for Case { name, problem, loci, .. } in cases(report) {
        let Some((_, cause, detail)) = problem else { continue };
        let place =
            loci.iter().filter(|locus| !locus.starts_with('/')).find_map(|locus| locus.rsplit_once(':'));
        let place =
            place.map(|(file, line)| format!("file={},line={line},", property(file))).unwrap_or_default();
        out += &format!(
            "::error {place}title={}::{}\n",
            property(&name),
            data(&format!("{cause}\n{}", text::tail(&detail, 3000)))
        );
    }
    out
}

/// All that a user wrote stands in one code block, whose fence is longer than any run of backticks in it.
fn summary(report: &Report) -> String {
    let notes = report.warnings.iter().chain(report.error.iter().map(|error| &error.message));
    let body = render::findings(Brush::default(), report)
        + &notes.map(|note| text::visible(note) + "\n").collect::<String>();
    let body = text::head(&body, 200_000);
    let fence = "`".repeat(body.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("### sandbox: {}\n\n{fence}text\n{}\n{fence}\n", word(&report.verdict), body.trim_end())
}

impl Reports {
    pub fn name_outputs(&self, session: &mut Session) -> Result<()> {
        self.junit.iter().try_for_each(|path| session.name_output(path).map(drop))
    }

    /// Shows the report, writes the files that were asked for, and gives the exit code.
    pub fn publish(&self, context: &Context, mut report: Report) -> Result<Exit> {
        let (host, console) = (&context.host, context.console);
        let github = self.github.unwrap_or(host.var("GITHUB_ACTIONS").is_some_and(|value| value == "true"));
        let junit = self
            .junit
            .as_ref()
            .map(|path| write_junit(&host.cwd.join(path), vec![suite("sandbox", &report)]));
        let step_summary = host.var("GITHUB_STEP_SUMMARY").filter(|_| github).map(|path| {
            let file = std::fs::File::options().append(true).create(true).open(path);
            file.and_then(|mut file| file.write_all(summary(&report).as_bytes()))
                .context("write the step summary")
        });
        // The verdict stands, and may have landed, whether or not these could be written.
        report
            .warnings
            .extend(junit.into_iter().chain(step_summary).filter_map(|written| Some(written.err()?.message)));
        // GitHub obeys any line that starts with `::`, and a gap may hold one.
        let token = github.then(|| crate::digest::Digest::of(crate::units::unique_name().as_bytes()));
        let command = |line: String| {
            if console.json {
                drop(std::io::stderr().write_all(line.as_bytes()))
            } else {
                console.print(&line)
            }
        };
        token.iter().for_each(|token| command(format!("::stop-commands::{token}\n")));
        render::show(console, &report);
        token.iter().for_each(|token| command(format!("::{token}::\n{}", annotations(&report))));
        Ok(Exit::of_report(&report))
    }
}
