//! Reports for CI systems: their flags, and where each is written. Users' text stays text in each.

mod cases;
mod github;
mod junit;

use std::io::Write;
use std::path::PathBuf;

use github::{annotations, summary};
pub(super) use junit::{suite, write_junit};

use super::{Status, render};
use crate::cli::invocation::Invocation;
use crate::ops::{Receipt, Report};
use crate::project::Project;
use crate::scratch::{Base, Runner};
use crate::support::error::{Context as _, Result};
use crate::tree::{RelPath, Repository};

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

impl Reports {
    pub fn name_outputs(&self, runner: &mut Runner) -> Result<()> {
        self.junit.iter().try_for_each(|path| runner.project.name_output(path).map(drop))
    }

    /// Shows the report, writes the files that were asked for, and gives the exit code.
    pub fn publish(&self, context: &Invocation, mut report: Report) -> Result<Status> {
        let (host, console) = (&context.host, context.console);
        let github = self.github.unwrap_or(host.var("GITHUB_ACTIONS").is_some_and(|value| value == "true"));
        let junit = self
            .junit
            .as_ref()
            .map(|path| write_junit(&host.cwd.join(path), vec![suite("sandbox", &report)]));
        let step_summary = host.var("GITHUB_STEP_SUMMARY").filter(|_| github).map(|path| {
            let file = std::fs::File::options().append(true).create(true).open(path);
            let receipt = context.project().and_then(|project| Receipt::of_report(&project, &report)).ok();
            file.and_then(|mut file| file.write_all(summary(&report, receipt.as_ref()).as_bytes()))
                .context("write the step summary")
        });
        // The verdict stands, and may have landed, whether or not these could be written.
        report
            .warnings
            .extend(junit.into_iter().chain(step_summary).filter_map(|written| Some(written.err()?.message)));
        // GitHub obeys any line that starts with `::`, and a gap may hold one.
        let token = github
            .then(|| crate::support::digest::Digest::of(crate::support::units::unique_name().as_bytes()));
        let command = |line: String| {
            if console.json {
                drop(std::io::stderr().write_all(line.as_bytes()))
            } else {
                console.print(&line)
            }
        };
        token.iter().for_each(|token| command(format!("::stop-commands::{token}\n")));
        render::show(console, &report);
        if let Some(token) = token {
            let project = Project::locate(host, context.folder.as_deref());
            let top = Repository::around(&project).map_or(project.clone(), |repository| repository.top);
            let files = || {
                context
                    .project()
                    .and_then(|project| Base::of(&project).walk())
                    .map(|base| base.files())
                    .unwrap_or_default()
            };
            command(format!(
                "::{token}::\n{}",
                annotations(&report, (&top, &RelPath::within(&top, &project).unwrap_or_default()), files)
            ));
        }
        Ok(Status::of_report(&report))
    }
}
