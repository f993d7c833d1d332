//! `agent`: the round from the agent to the verdict to the user's choice.

mod flags;
mod inside;
mod reply;
pub(super) mod steering;

use std::io::{self, IsTerminal};

pub(super) use flags::AgentArgs;
pub(super) use inside::inside;
pub(super) use reply::assessment;

use super::console::Tone;
use super::invocation::Invocation;
use super::question::{self, Choice};
use super::review::{self, Ending};
use super::screen::Screen;
use super::{Status, diff, render, run};
use crate::cli::receipt;
use crate::fence::End;
use crate::ops::agent::{Activity, Agent, DETACHED, Ended, Tmux, is_conflict};
use crate::ops::{self, Landing, Outcome, Receipt, Report};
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
}

pub(super) fn run(context: &Invocation, mut args: AgentArgs) -> Result<Status> {
    let own_name =
        context.host.var(DETACHED).filter(|_| args.detach).map(|name| name.to_string_lossy().into_owned());
    let (detaches, attended) =
        (args.detach && own_name.is_none(), io::stdin().is_terminal() && io::stdout().is_terminal());
    // Nobody may be there to answer a detached one.
    let (asks, lands_unasked) = (attended && !context.console.json && !args.detach, args.commit);
    args.landing.clone().when(lands_unasked || asks)?;
    detaches.then(|| Tmux::find(&context.host)).transpose()?;
    args.scratch = own_name.or(args.scratch);
    let (project, signals) = (context.project()?, Cancel::new()?);
    ops::prune(&project);
    let assignment = args.assignment(context, &project, attended);
    signals.on_signals(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT])?;
    context.stop_on_signals()?;
    let agent = Agent::engage(project.clone(), assignment, lands_unasked, &context.control)?;
    if detaches {
        agent.notices()?.iter().for_each(|notice| context.console.warn(notice));
        let detach = || steering::detach(context, &project, &agent.scratch);
        return agent.require_program().and_then(|()| detach()).inspect_err(|_| _ = agent.dismiss());
    }
    Session { context, project, agent, signals, lands_unasked, asks }.run()
}

/// Joins the agent of a scratch if it is at work, and else starts it again.
pub(super) fn back_in(context: &Invocation, name: String) -> Result<Status> {
    let project = context.project()?;
    match steering::activity(&project, &name) {
        Activity::Ended => run(context, AgentArgs::for_scratch(name)),
        _ => steering::join(context, &project, &name),
    }
}

impl Session<'_> {
    fn run(mut self) -> Result<Status> {
        let console = self.context.console;
        let mut report = self.work().inspect_err(|error| {
            self.agent.conclude(&error.clone().into());
            self.agent.dismiss();
        })?;
        let mut has_ended = true;
        self.show(&report);
        loop {
            let is_stopped = self.context.control.cancel.raised();

            let lands =
                report.verdict == Outcome::Green && self.lands_unasked && !report.committed && !is_stopped;
            if !lands && std::mem::take(&mut has_ended) {
                self.agent.conclude(&report);
            }
            let choice = match self.asks && !report.committed && !is_stopped {
                _ if lands => Choice::Land,
                true => self.ask(&report),
                false => Choice::Keep,
            };
            report = match choice {
                Choice::Land | Choice::Accept | Choice::Here | Choice::Commit | Choice::Branch => {
                    let Some(landing) = self.landing_for(choice) else { continue };
                    self.agent.land(report, &landing)
                }
                Choice::Review | Choice::Resume => match self.review(choice)? {
                    Ending::Left(Some(last))
                        if ops::load_scratch(&self.project, Some(&self.agent.scratch)).is_err() =>
                    {
                        return Ok(Status::of_report(&last));
                    }
                    Ending::Left(Some(last)) if last.committed => self.agent.judge(),
                    Ending::Left(last) => {
                        report = last.map_or(report, |_| self.agent.judge());
                        continue;
                    }
                    Ending::BackIn(_) => {
                        has_ended = true;
                        self.work().unwrap_or_else(|error| self.kept(error))
                    }
                },
                Choice::Verify => self.agent.judge_again(),
                Choice::Rebase => self.agent.rebase(),
                Choice::Diff => {
                    let kept = ops::load_scratch(&self.project, Some(&self.agent.scratch))?;
                    diff::print(self.context, kept.name, &kept.change)?;
                    continue;
                }
                Choice::Discard => {
                    let name = &self.agent.scratch;
                    ops::discard::discard(&self.project, std::slice::from_ref(name), &self.context.control)?;
                    console.print(&format!("discarded {name}; `sandbox restore {name}` brings it back\n"));
                    return Ok(Status::of_report(&report));
                }
                Choice::Keep => return Ok(self.close(report)),
            };
            // Only one try at landing is made unasked.
            self.lands_unasked &= choice != Choice::Land;
            self.show(&report);
        }
    }

    fn review(&self, choice: Choice) -> Result<Ending> {
        match choice {
            Choice::Review => {
                review::review(self.context, &self.project, &self.agent.scratch, self.agent.landing())
            }
            _ => Ok(Ending::BackIn(self.agent.scratch.clone())),
        }
    }

    /// Offers what can be done after `report`, and says beforehand what becomes of the agent's own commits.
    fn ask(&self, report: &Report) -> Choice {
        let (console, landing) = (self.context.console, self.agent.landing());
        let kept = ops::load_scratch(&self.project, Some(&self.agent.scratch)).ok();
        let line = kept.as_ref().and_then(|kept| kept.note.line.clone()).unwrap_or_default();
        // A landing that was refused has cost the scratch no verdict.
        let verdict = kept
            .as_ref()
            .filter(|_| report.verdict == Outcome::Refused)
            .map_or(report.verdict, |kept| kept.note.verdict);
        let target = landing.target(&self.project, &line);
        let (is_green, in_git) = (verdict == Outcome::Green, line.home != Default::default());
        if let Some(error) = target.as_ref().err().filter(|_| is_green && report.error.is_none()) {
            console.warn(&error.message);
        }
        if is_green && in_git && kept.is_some_and(|kept| kept.view.is_some_and(|view| view.state.git_work)) {
            let plain =
                if landing.ends_in_git() { "" } else { "; landing the files alone leaves them behind" };
            console.tell(
                Tone::Faint,
                "sandbox",
                &format!("the agent's own git commits come along with a git commit or a branch{plain}"),
            );
        }
        let offers = [
            (Choice::Land, is_green && target.is_ok()),
            (Choice::Accept, verdict == Outcome::Held && target.is_ok()),
            (Choice::Commit, is_green && in_git && line.switched.is_none() && !landing.ends_in_git()),
            (Choice::Branch, is_green && in_git),
            (Choice::Here, is_green && target.is_err()),
            (Choice::Rebase, is_conflict(report)),
            (Choice::Review, verdict != Outcome::Unchanged && Screen::is_possible()),
            (Choice::Diff, verdict != Outcome::Unchanged),
            (Choice::Resume, true),
            (Choice::Verify, !report.passed),
            (Choice::Keep, true),
            (Choice::Discard, true),
        ];
        question::ask(
            self.context,
            &text::word(&verdict),
            &Vec::from_iter(offers.into_iter().filter(|(_, is_open)| *is_open).map(|(choice, _)| choice)),
        )
    }

    /// `None` if the user gives no answer to what it still has to ask.
    fn landing_for(&self, choice: Choice) -> Option<Landing> {
        let (given, ask) = (self.agent.landing().clone(), |prompt| {
            question::ask_for_line(self.context, prompt).filter(|line| !line.is_empty())
        });
        Some(match choice {
            Choice::Here => Landing { here: true, branch: None, ..given },
            Choice::Commit => Landing { message: vec![ask("message: ")?], ..given },
            Choice::Branch => {
                let branch = Some(ask("branch: ")?);
                let message = if given.message.is_empty() {
                    Vec::from_iter(ask("message, or Enter for a list of the files: "))
                } else {
                    given.message
                };
                Landing { branch, message, here: false }
            }
            _ => given,
        })
    }

    /// Runs the agent, and then judges its work.
    fn work(&mut self) -> Result<Report> {
        let (console, cancel) = (self.context.console, &self.context.control.cancel);
        if !console.json {
            let (name, scratch) = (text::head(self.agent.name(), 80), &self.agent.scratch);
            let line = format!("{name} works in scratch {scratch}, where `sandbox verify` runs the checks");
            console.tell(Tone::Faint, "sandbox", &line);
        }
        let ended = self.agent.work(&self.signals, reply::encode, &mut run::pass_on(console))?;
        if cancel.raised() {
            return Ok(self.kept(Error::stopped()));
        }
        let warnings = self.remark(&ended);
        let mut report = self.agent.judge();
        report.warnings.extend(warnings);
        Ok(report)
    }

    fn kept(&self, error: Error) -> Report {
        let mut report = Report::from(error);
        report.scratch = Some(self.agent.scratch.clone());
        report
    }

    /// Says what went wrong for the agent itself, and gives that as warnings for the report.
    fn remark(&self, Ended { end, resumed, refused_hosts, hints }: &Ended) -> Vec<String> {
        let (console, mut warnings) = (self.context.console, Vec::new());
        if *end != End::Exited(0) {
            let advice =
                if *resumed { "; if it found no conversation to go on with, give --fresh" } else { "" };
            warnings.push(format!("{} {end}{advice}", text::head(self.agent.name(), 80)));
        }
        if !refused_hosts.is_empty() {
            let hosts = text::some(refused_hosts);
            warnings.push(format!(
                "the proxy refused the agent {hosts}; `sandbox allow {} HOST` grants one",
                self.agent.scratch
            ));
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
            question::drop_typeahead();
        }
        if !report.committed {
            console.print(&render::failures(console.out, report));
            let receipt = Receipt::of_report(&self.project, report)
                .ok()
                .filter(|receipt| !receipt.summary.checks.is_empty() || !receipt.files.is_empty());
            receipt.inspect(|receipt| {
                console.print(&receipt::with_files(console.out, receipt, receipt::FEW_FILES))
            });
        }
        let notes = report.isolation.iter().flat_map(render::degradation);
        report.warnings.iter().cloned().chain(notes).for_each(|warning| console.warn(&warning));
        report.error.iter().for_each(|error| console.error(error));
    }

    fn close(self, mut report: Report) -> Status {
        let console = self.context.console;
        if !report.committed && self.agent.dismiss() {
            report.scratch = None;
        }
        console.show(&report.clone(), || {
            let again = report
                .scratch
                .as_ref()
                .map(|name| format!("`sandbox agent --scratch {name}` goes back in\n"));
            // There is nothing to show or to land.
            report.scratch.take_if(|_| report.verdict == Outcome::Unchanged);
            render::conclusion(console.out, &report) + &again.unwrap_or_default()
        });
        Status::of_report(&report)
    }
}
