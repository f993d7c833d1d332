//! Gets the tests' results of a run: from its log, or from the JUnit files that its check names.

use std::ops::ControlFlow::Continue;

use super::command::run_logged;
use super::log::Log;
use super::tests::{OutputReader, TestResults, read_junit};
use crate::fence::{Job, Program};
use crate::project::config::Check;
use crate::scratch::Stage;
use crate::support::error::{Context, Result};
use crate::support::text;

/// The most that the JUnit files of a check may hold together.
const LARGEST_REPORT: u64 = 64 << 20;

/// A `report` as a shell word in which only the wildcards are special.
fn pattern(report: &str) -> String {
    let parts: Vec<_> =
        report.split('*').map(|part| if part.is_empty() { "".into() } else { text::quote(part) }).collect();
    parts.join("*")
}

/// The shell line of a check. A report from an earlier run must not pass for this one's.
pub(super) fn command_line(check: &Check) -> String {
    let Some(naming) = &check.naming else { return check.run.clone() };
    let forget = check.report.iter().map(|report| format!("rm -f -- {}; ", pattern(report)));
    forget.chain([naming.clone(), check.run.clone()]).collect()
}

pub(super) fn from_log(log: &Log) -> Result<TestResults> {
    let mut reader = OutputReader::default();
    let each = |lines: &[u8]| {
        String::from_utf8_lossy(lines).lines().for_each(|line| reader.read(line));
        Continue(())
    };
    log.lines(each).context("read the log")?;
    Ok(reader.finish())
}

/// The results in a check's JUnit files, or why there are none. They are read in the fence, like all that a check made.
pub(super) fn from_report(
    report: &str,
    stage: &Stage<'_>,
    mut job: Job,
) -> Result<Result<TestResults, String>> {
    let each =
        format!(r#"for file in {}; do cat -- "$file" || exit; printf '\0<>\0'; done"#, pattern(report));
    job.program = Program::Shell(format!("{{ {each}; }} 2>/dev/null | head -c {}", LARGEST_REPORT + 1));
    let ran = run_logged(stage, stage.runner.project.store.log("report")?, &job, &mut |_, _| Ok(()))?;
    let bytes = std::fs::read(ran.log.path()).context("read the report")?;
    let _ = std::fs::remove_file(ran.log.path());
    Ok(if bytes.len() as u64 > LARGEST_REPORT {
        Err(format!("it is larger than {} MiB", LARGEST_REPORT >> 20))
    } else if ran.outcome.end.code() != 0 {
        Err("the check did not write it".into())
    } else {
        let ends = memchr::memmem::find_iter(&bytes, b"\0<>\0");
        let files = ends.scan(0, |start, end| Some(&bytes[std::mem::replace(start, end + 4)..end]));
        let texts: Vec<_> =
            files.map(|file| String::from_utf8_lossy(&text::decode_input(file)).into_owned()).collect();
        read_junit(texts.iter().map(String::as_str))
    })
}
