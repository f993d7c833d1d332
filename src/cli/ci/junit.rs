//! A report as JUnit XML.

use std::path::Path;
use std::time::Duration;

use quick_junit::{TestCase, TestCaseStatus, TestSuite};

use super::cases::{Case, cases};
use crate::ops::Report;
use crate::support::error::{Context as _, Result};
use crate::support::text;

pub(in crate::cli) fn suite(name: &str, report: &Report) -> TestSuite {
    // XML has no way to write these two.
    let clean = |text: &str| text::visible(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let mut suite = TestSuite::new(clean(name));
    for Case { name: own, seconds, problem, is_advice, .. } in cases(report) {
        let status = problem.map_or_else(TestCaseStatus::success, |(kind, cause, detail)| {
            let mut status =
                if is_advice { TestCaseStatus::skipped() } else { TestCaseStatus::non_success(kind) };
            status.set_message(clean(&cause)).set_description(clean(&detail));
            status
        });
        let mut case = TestCase::new(clean(&own), status);
        case.set_classname(clean(name)).set_time(Duration::from_secs_f64(seconds));
        suite.add_test_case(case);
    }
    suite
}

pub(in crate::cli) fn write_junit(path: &Path, suites: Vec<TestSuite>) -> Result<()> {
    let mut junit = quick_junit::Report::new("sandbox");
    junit.add_test_suites(suites);
    let write = || {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::fs::write(path, junit.to_string().map_err(std::io::Error::other)?)
    };
    write().context(format_args!("write {}", path.display()))
}
