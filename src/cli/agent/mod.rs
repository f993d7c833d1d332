//! `agent`: the round from the agent to the verdict to the user's choice.

mod choice;
mod flags;
mod inside;
mod told;

use std::io::{self, IsTerminal};

use choice::Choice;
pub(super) use flags::AgentArgs;
pub(super) use inside::inside;
pub(super) use told::assessment;

use super::console::Tone;
use super::invocation::Invocation;
use super::{Status, diff, render, run};
use crate::fence::End;
use crate::ops::agent::{Agent, Stint};
use crate::ops::{self, Diff, Discarded, Outcome, Report};
use crate::project::Project;
use crate::support::cancel::Cancel;
use crate::support::error::{Error, Result};
use crate::support::text;

struct Session<'a> {
    context: &'a Invocation,
    project: Project,
    agent: Agent,
    /// What is passed on to the agent while it runs.
    signals: Cancel,
    lands_unasked: bool,
    asks: bool,
    preset: Option<String>,
}

pub(super) fn run(context: &Invocation, args: AgentArgs) -> Result<Status> {
    let attended = io::stdin().is_terminal() && io::stdout().is_terminal();
    let (asks, lands_unasked) = (attended && !context.console.json, args.commit);
    args.landing.clone().when(lands_unasked || asks)?;
    let preset = args.preset.clone();
    let (project, signals) = (context.project()?, Cancel::new()?);
    project.store.prune();
    let assignment = args.assignment(context, &project, attended);
    signals.on_signals(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT])?;
    context.stop_on_signals()?;
    let agent = Agent::engage(project.clone(), assignment, lands_unasked, &context.control)?;
    Session { context, project, agent, signals, lands_unasked, asks, preset }.run()
}

impl Session<'_> {
    fn run(mut self) -> Result<Status> {
        let console = self.context.console;
        let mut report = self.work().inspect_err(|_| _ = self.agent.dismiss())?;
        self.show(&report);
        loop {
            let is_stopped = self.context.control.cancel.raised();
            let may_land = self.agent.may_land(&report);
            let choice = if report.committed || is_stopped {
                Choice::Keep
            } else if may_land && self.lands_unasked {
                Choice::Land
            } else if self.asks {
                choice::ask(self.context, &report, may_land)
            } else {
                Choice::Keep
            };
            report = match choice {
                Choice::Land => self.agent.land(report, !self.lands_unasked),
                Choice::Resume => self.work().unwrap_or_else(|error| self.kept(error)),
                Choice::Verify => self.agent.judge(false),
                Choice::Rebase => self.agent.rebase(true),
                Choice::Diff => {
                    let kept = ops::load_scratch(&self.project, Some(&self.agent.scratch))?;
                    diff::print(self.context, kept.name, &kept.change)?;
                    continue;
                }
                Choice::Discard => {
                    let done =
                        Discarded::of(&self.project, Some(&self.agent.scratch), &self.context.control)?;
                    console.print(&format!("discarded {}\n", done.discarded));
                    return Ok(Status::of_report(&report));
                }
                Choice::Keep => return Ok(self.close(report)),
            };
            // Only one try at landing is made unasked.
            self.lands_unasked &= choice != Choice::Land;
            self.show(&report);
        }
    }

    /// Runs the agent, and then judges its work.
    fn work(&mut self) -> Result<Report> {
        let (console, cancel) = (self.context.console, &self.context.control.cancel);
        if !console.json {
            let (name, scratch) = (text::head(self.agent.name(), 80), &self.agent.scratch);
            let line = format!("{name} works in scratch {scratch}, where `sandbox verify` runs the checks");
            console.tell(Tone::Faint, "sandbox", &line);
        }
        let stint = self.agent.work(&self.signals, told::encode, &mut run::pass_on(console))?;
        if cancel.raised() {
            return Ok(self.kept(Error::stopped()));
        }
        let warnings = self.remark(&stint);
        let mut report = self.agent.judge(true);
        report.warnings.extend(warnings);
        Ok(report)
    }

    fn kept(&self, error: Error) -> Report {
        let mut report = Report::from(error);
        report.scratch = Some(self.agent.scratch.clone());
        report
    }

    /// Says what went wrong for the agent itself, and gives that as warnings for the report.
    fn remark(&self, Stint { end, resumed, refused_hosts, hints }: &Stint) -> Vec<String> {
        let (console, mut warnings) = (self.context.console, Vec::new());
        if *end != End::Exited(0) {
            let advice =
                if *resumed { "; if it found no conversation to go on with, give --fresh" } else { "" };
            warnings.push(format!("{} {end}{advice}", text::head(self.agent.name(), 80)));
        }
        if !refused_hosts.is_empty() {
            let hosts = text::some(refused_hosts);
            warnings.push(format!("the proxy refused the agent {hosts}; grant one with --allow-host"));
        }
        if !console.json {
            warnings.iter().for_each(|warning| console.warn(warning));
            hints.iter().for_each(|hint| console.hint(hint));
        }
        warnings
    }

    /// All of a report but its last line.
    fn show(&self, report: &Report) {
        let console = self.context.console;
        if console.json {
            return;
        }
        if self.asks {
            choice::drop_typeahead();
        }
        if !report.committed {
            console.print(&self.diffstat().unwrap_or_default());
            console.print(&told::findings(console.out, report));
        }
        let notes = report.isolation.iter().flat_map(render::degradation);
        report.warnings.iter().cloned().chain(notes).for_each(|warning| console.warn(&warning));
        report.error.iter().for_each(|error| console.error(error));
    }

    fn diffstat(&self) -> Option<String> {
        let kept = ops::load_scratch(&self.project, Some(&self.agent.scratch)).ok()?;
        let files = Diff::stat_of(kept.name, &kept.change).ok()?.stat?;
        (!files.is_empty()).then(|| diff::stat(self.context.console.out, &files))
    }

    fn close(self, mut report: Report) -> Status {
        let console = self.context.console;
        if !report.committed && self.agent.dismiss() {
            report.scratch = None;
        }
        console.show(&report.clone(), || {
            let again = self.preset.zip(report.scratch.as_ref());
            let again = again
                .map(|(preset, name)| format!("`sandbox agent {preset} --scratch {name}` goes back in\n"));
            // There is nothing to show or to land.
            report.scratch.take_if(|_| report.verdict == Outcome::Unchanged);
            render::conclusion(console.out, &report) + &again.unwrap_or_default()
        });
        Status::of_report(&report)
    }
}
