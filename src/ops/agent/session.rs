//! The steps of an agent's session. The trust is read afresh for each, since a session may last for
//! hours.

use std::ffi::OsStr;
use std::fs;
use std::sync::{Arc, OnceLock};

use super::conversations::Conversations;
use super::notices::{AgentDoor, Notifier};
use super::status::{Activity, AgentStatus, Attendance, Launch};
use super::supervisor::{Answer, Question, Supervisor};
use crate::commit::HostGit;
use crate::fence::{End, Input, Job, Program, PublishedPort, Sink};
use crate::ops::comments::Comments;
use crate::ops::commit::{Selection, Yes, commit};
use crate::ops::hook::Mark;
use crate::ops::line::Line;
use crate::ops::note::{Note, load_scratch};
use crate::ops::open::{ConfigOf, open_runner_for};
use crate::ops::run::execute;
use crate::ops::verify_scratch::{Asker, catch_up};
use crate::ops::visit::Visit;
use crate::ops::{Inquiry, Keep, Landing, Report, Slot, rebase, recalled_options, recover, verify_scratch};
use crate::project::policy::{Policy, Terms};
use crate::project::presets::{Preset, Start};
use crate::project::store::Shelf;
use crate::project::user_config::UserConfig;
use crate::project::{Options, Project};
use crate::scratch::{HostBook, OwnGrants, Runner, Scratches, Workspace};
use crate::support::cancel::Cancel;
use crate::support::control::Control;
use crate::support::error::{Context, Error, Result};
use crate::support::{parallel, text};
use crate::{ErrorCode, Outcome, oracle};

/// What the user asked for.
pub(crate) struct Assignment {
    pub preset: Option<String>,
    /// The preset's further arguments, or without one the whole command.
    pub args: Vec<String>,
    /// With none, a new one is named.
    pub scratch: Option<String>,
    /// The branch or commit that a new scratch starts from.
    pub from: Option<String>,
    pub pin: bool,
    /// Start a new conversation, even if the scratch has one.
    pub fresh: bool,
    /// Someone at a terminal ends the agent, so only `--timeout` limits its time.
    pub attended: bool,
    pub publish: Vec<PublishedPort>,
    pub landing: Landing,
    /// These never reach the checks.
    pub grants: OwnGrants,
    pub options: Options,
    pub terms: Terms,
}

pub(crate) struct Agent {
    project: Project,
    control: Control,
    assignment: Assignment,
    preset: Option<Preset>,
    pub scratch: String,
    has_worked: bool,
    notifier: Notifier,
    attendance: OnceLock<Attendance>,
}

/// How one run of the agent ended.
pub(crate) struct Ended {
    pub end: End,
    pub resumed: bool,
    /// What the proxy refused it, apart from what it does without.
    pub refused_hosts: Vec<String>,
    pub hints: Vec<String>,
}

impl Assignment {
    /// With a scratch and no agent, the one that last worked there is meant, with its grants.
    fn fill_in(&mut self, project: &Project) {
        let name = self.scratch.as_ref().filter(|name| {
            self.preset.is_none() && self.args.is_empty() && Scratches::check_name(name).is_ok()
        });
        if let Some(AgentStatus { launch, .. }) =
            name.and_then(|name| AgentStatus::read(&Scratches(&project.store).place(name)))
        {
            (self.preset, self.args) = (launch.preset, launch.command);
            self.grants.profile = self.grants.profile.take().or(launch.profile);
            self.grants.env.splice(..0, launch.env);
            self.grants.allow_hosts.extend(launch.allow_hosts);
        }
    }

    fn launch(&self, agent: &Runner) -> Launch {
        let Self { preset, args, grants, .. } = self;
        let is_kept = preset.is_none() && args.iter().all(|arg| agent.masker.text(arg) == *arg);
        let own = Options { env: grants.env.clone(), profile: grants.profile.clone(), ..Options::default() };
        let Options { env, profile, .. } =
            own.anchored(&agent.project.host).unwrap_or_default().without_secrets(&agent.masker);
        Launch {
            preset: preset.clone(),
            command: if is_kept { args.clone() } else { Vec::new() },
            profile,
            env,
            allow_hosts: grants.allow_hosts.clone(),
        }
    }
}

impl Agent {
    /// Refuses at once what would otherwise fail only after the work is done.
    pub fn engage(
        project: Project,
        mut assignment: Assignment,
        lands: bool,
        control: &Control,
    ) -> Result<Self> {
        assignment.fill_in(&project);
        let preset = assignment.preset.as_deref().map(|name| installed(name, &project)).transpose()?;
        if preset.is_none() && assignment.args.is_empty() {
            let hint =
                format!("name one of {}, or give any command after --", text::some(Preset::all()?.keys()));
            return Err(Error::usage("there is no agent to start", hint));
        }
        let stem = assignment.preset.as_deref().unwrap_or("agent");
        UserConfig::read(&project.host)?;
        let scratch = assignment.scratch.clone().map_or_else(|| new_name(&project, stem), Ok)?;
        Scratches::check_name(&scratch)?;
        let (notifier, attendance) = (Notifier::new(&project, &scratch)?, OnceLock::new());
        let mut agent = Self {
            project,
            control: control.clone(),
            assignment,
            preset,
            scratch,
            has_worked: false,
            notifier,
            attendance,
        };
        agent.assignment.grants.secret_files = agent
            .look_for_checks(lands)
            .and_then(|checks| checks.secret_files())
            .inspect_err(|_| _ = agent.dismiss())?;
        Ok(agent)
    }

    /// It takes no lock, since letting one go would free the name of a scratch that has no record yet.
    fn look_for_checks(&self, are_needed: bool) -> Result<Runner> {
        let (checks, _) = self.runners(&self.control, ConfigOf::Project)?;
        let stored = Scratches(&self.project.store)
            .load::<Note>(&self.scratch)?
            .map(|kept| kept.note)
            .unwrap_or_default();
        let from = self
            .assignment
            .from
            .as_ref()
            .map(|name| HostGit::open(&self.project)?.find_head(name))
            .transpose()?;
        let line = stored.line.or(from.map(Line::from_ref));
        if are_needed || self.assignment.landing.ends_in_git() {
            self.assignment
                .landing
                .rehearse(&self.project, &line.unwrap_or_else(|| Line::at(self.project.head())))?;
        }
        let (terms, _) = self.assignment.terms.clone().over(stored.terms);
        let found = Policy::new(&checks.project, &terms)?.require_check();
        if found.is_err() && !are_needed {
            self.control
                .warn_now("there is no check to judge the work; `sandbox init` configures one".into());
            return Ok(checks);
        }
        found.map(|()| checks)
    }

    /// The preset's name, or the command's.
    pub fn name(&self) -> &str {
        self.assignment.preset.as_ref().or(self.assignment.args.first()).map_or("", String::as_str)
    }

    /// The runner for the checks, and the one for the agent.
    fn runners(&self, control: &Control, config: ConfigOf) -> Result<(Runner, Runner)> {
        let Assignment { options, terms, grants, .. } = &self.assignment;
        recover(&self.project, control)?;
        let options = recalled_options(&self.project, Some(&self.scratch), options.clone(), terms)?;
        let mut checks = open_runner_for(&self.project, &self.scratch, config, options, control)?;
        checks.project.ignores.patterns.extend(self.preset.iter().flat_map(|preset| preset.ignore.clone()));
        let mut grants = OwnGrants {
            profile: grants.profile.clone().or(self.assignment.preset.clone()),
            ..grants.clone()
        };
        grants.allow_hosts.extend(self.preset.iter().flat_map(|preset| preset.own_hosts(&self.project.host)));
        grants.allow_hosts.extend(checks.project.config.agent.allow_hosts.clone());
        // Without a registry, `uv run` could not build the project again, as it wants to in a scratch.
        if checks.project.config.agent.allow_hosts.is_empty()
            && self.project.root.path().join("uv.lock").exists()
            && self.project.root.path().join(".venv").exists()
        {
            grants.env.insert(0, "UV_NO_SYNC=1".into());
        }
        let agent = checks.split_off(&grants)?;
        Ok((checks, agent))
    }

    fn slot<'a>(&'a self, checks: &'a Runner) -> Result<Slot<'a>> {
        let mut slot = Slot::open_beside(checks, Keep::Named(&self.scratch), self.assignment.terms.clone())?;
        slot.start_from(self.assignment.from.as_deref().filter(|_| !self.has_worked)).map(|()| slot)
    }

    /// For one that nobody will watch start. A path may mean a file of the scratch, so only a bare name is looked for.
    pub fn require_program(&self) -> Result<()> {
        let path = self.runners(&self.control, ConfigOf::Project)?.1.grants.env.remove(OsStr::new("PATH"));
        let is_found = |name: &str| {
            name.contains('/') || which::which_in(name, path.as_ref(), &self.project.host.cwd).is_ok()
        };
        if self.preset.is_some() || is_found(self.name()) {
            Ok(())
        } else {
            Err(self.not_started(End::NotStarted(libc::ENOENT)))
        }
    }

    fn not_started(&self, end: End) -> Error {
        let hint = "install the program or correct the command; a program outside PATH needs --read";
        Error::new(ErrorCode::AgentNotFound, format_args!("`{}` {end}", self.name()), hint)
    }

    /// Says which secrets the agent gets, and for a new scratch which it does not.
    pub fn notices(&self) -> Result<Vec<String>> {
        let (agent, is_new) = (
            self.runners(&self.control, ConfigOf::Project)?.1,
            Scratches(&self.project.store).pick(Some(&self.scratch)).is_err(),
        );
        Ok(agent.veil_notice().filter(|_| is_new).into_iter().chain(agent.key_notices()).collect())
    }

    /// Runs the agent until it ends. `signals` are passed on to it, and `word` words each answer that it gets.
    pub fn work(
        &mut self,
        signals: &Cancel,
        word: fn(&Answer) -> String,
        sink: &mut Sink<'_>,
    ) -> Result<Ended> {
        let fresh = std::mem::take(&mut self.assignment.fresh);
        let (checks, agent) = self.runners(&self.control, ConfigOf::Project)?;
        let mut slot = self.slot(&checks)?;
        let mut agent = oracle::blinded_by(&agent, slot.terms.holdout.as_ref());
        agent.control.cancel = signals.clone();
        self.notices()?.into_iter().for_each(|notice| self.control.warn_now(notice));
        let (supervisor, conversations) = (Supervisor::beside(&mut agent)?, self.conversations()?);
        let resumed = !fresh && conversations.as_ref().is_some_and(Conversations::have_begun);
        let (comments, what) = (Comments::of(&self.project, &self.scratch)?, self.checkpoint_name());
        // A program takes one prompt. Beside the user's own, the comments wait for its stop hook.
        let has_prompt =
            self.preset.is_some() && self.assignment.args.iter().any(|arg| arg.contains(char::is_whitespace));
        let words = if has_prompt { None } else { comments.hand_over()? };
        let mut job = self.job(&agent, resumed, words.is_some());
        let _room = Comments::show_to(&mut job, &self.project.store, words.as_deref())?;
        let answer = |question, abandoned: &Cancel| {
            let mut answer = self
                .answer(question, &comments, abandoned)
                .unwrap_or_else(|error| Answer::Verdict(Box::new(error.into())));
            match &mut answer {
                Answer::Verdict(report) => supervisor.share_logs(report),
                Answer::Comments(_) if abandoned.raised() => comments.take_back(),
                Answer::Comments(_) => {}
            }
            word(&answer)
        };
        let hear = |activity| {
            if self.attendance.get().is_some_and(|own| own.set(activity, |_| ()))
                && activity == Activity::Waiting
            {
                self.notifier.tell_aside("waiting", "");
            }
        };
        let is_idle = self.preset.is_some() && self.assignment.args.is_empty() && words.is_none();
        let ahead = self.control.branch()?.cancel;
        let visited = Visit::new(&agent, &what, self.assignment.pin).pay(&mut slot, |stage| {
            self.attend()?.set(if is_idle { Activity::Waiting } else { Activity::Working }, |status| {
                (status.launch, status.failure) = (self.assignment.launch(&agent), None)
            });
            let replaced = conversations.as_ref().map(Conversations::begin).transpose()?;
            let job = Job { replaced: replaced.into_iter().flatten().collect(), ..job.clone() };
            let attend = || {
                let ran =
                    supervisor.attend(&agent, job, &answer, &hear, |job| execute(stage, job, None, sink));
                ahead.raise();
                ran
            };
            parallel::beside(attend, Some(|| self.learn_base(&ahead))).0
        });
        let ran = visited.and_then(|visited| visited.result);
        if ran.as_ref().is_ok_and(|ran| ran.passed) {
            comments.confirm();
        } else {
            conversations.iter().for_each(Conversations::forget_if_empty);
        }
        let ran = ran?;
        let end = ran.end.unwrap_or(End::Exited(ran.exit_code));
        if let End::NotStarted(_) = end {
            return Err(self.not_started(end));
        }
        let mut refused_hosts = ran.isolation.map(|isolation| isolation.refused_hosts).unwrap_or_default();
        refused_hosts.retain(|host| !self.preset.as_ref().is_some_and(|preset| preset.does_without(host)));
        drop((slot, conversations));
        self.has_worked = true;
        Ok(Ended { end, resumed, refused_hosts, hints: ran.hints })
    }

    fn attend(&self) -> Result<&Attendance> {
        let begin = || {
            Attendance::begin(&Scratches(&self.project.store).folder(&self.scratch)?)
                .map(|new| self.attendance.get_or_init(|| new))
        };
        self.attendance.get().map_or_else(begin, Ok)
    }

    /// Says to those outside that the agent has ended, and how its work stands.
    pub fn conclude(&self, report: &Report) {
        let failure = report
            .error
            .as_ref()
            .filter(|error| report.verdict != Outcome::Red && error.code != ErrorCode::Interrupted);
        let failure = failure.map(|error| (error.code, error.message.clone(), error.hint.clone()));
        let stays = Scratches(&self.project.store).pick(Some(&self.scratch)).is_ok();
        if let Some(own) = stays.then(|| self.attend().ok()).flatten() {
            own.set(Activity::Ended, |status| status.failure = failure);
        }
        if !report.committed && !self.control.cancel.raised() {
            self.notifier.tell("ended", &text::word(&report.verdict));
        }
    }

    fn conversations(&self) -> Result<Option<Conversations<'_>>> {
        self.preset.as_ref().map(|preset| Conversations::of(&self.project, &self.scratch, preset)).transpose()
    }

    fn job(&self, agent: &Runner, resume: bool, has_comments: bool) -> Job {
        let Assignment { args, attended, publish, .. } = &self.assignment;
        let program = match &self.preset {
            Some(preset) => Program::Shell(preset.interactive(Start { resume, has_comments }, args)),
            None => Program::Argv(args.iter().map(Into::into).collect()),
        };
        let job = agent.job(program, None);
        let time = job.time.filter(|_| !attended || agent.options.timeout.is_some());
        let book = HostBook::in_folder(&Scratches(&self.project.store).place(&self.scratch));
        let door = AgentDoor { book, preset: self.preset.clone(), notifier: self.notifier.clone() };
        Job {
            doorkeeper: Some(Arc::new(door)),
            cwd: agent.project.cwd.clone(),
            input: Input::Attached,
            publish: publish.clone(),
            time,
            ..job
        }
    }

    fn checkpoint_name(&self) -> String {
        let words = self.assignment.preset.iter().chain(&self.assignment.args);
        format!("$ {}", Program::Argv(words.map(Into::into).collect()).line())
    }

    /// Runs the checks on the scratch's base while the agent works, so that its first verdict need not.
    fn learn_base(&self, stop: &Cancel) -> Result<()> {
        let mut control = Control::new()?;
        control.cancel = stop.clone();
        let (checks, _) = self.runners(&control, ConfigOf::Base)?;
        let mut slot = Slot::open_beside(&checks, Keep::Named(&self.scratch), self.assignment.terms.clone())?;
        slot.release();
        let policy = slot.policy()?;
        oracle::learn_base(&checks, &slot.base(&checks)?, &policy);
        Ok(())
    }

    /// The agent has the terminal, so this shows no progress.
    fn answer(&self, question: Question, comments: &Comments, abandoned: &Cancel) -> Result<Answer> {
        let is_stop = question == Question::Stop;
        let news =
            || if is_stop { comments.hand_over().map(|words| words.map(Answer::Comments)) } else { Ok(None) };
        if is_stop {
            comments.confirm();
        }
        if let Some(news) = news()? {
            return Ok(news);
        }
        let mut control = Control::new()?;
        control.cancel = abandoned.clone();
        let (checks, inquiry) =
            (self.runners(&control, ConfigOf::Base)?.0, Inquiry { asker: Asker::Inside, recalls: is_stop });
        let report = verify_scratch(&checks, &self.scratch, self.assignment.terms.clone(), inquiry);
        // More may have come while the checks ran. A red goes first, since the agent will ask again.
        Ok(if Mark::of(&report) == Mark::Red { None } else { news()? }
            .unwrap_or(Answer::Verdict(report.into())))
    }

    /// Runs one step with the checks' runner. Whatever comes of it, the work is still in the scratch unless it landed.
    fn step(&self, config: ConfigOf, step: impl FnOnce(&Runner, &str, Terms) -> Report) -> Report {
        let opened = self.control.branch().and_then(|control| self.runners(&control, config));
        let mut report = opened.map_or_else(Report::from, |(checks, _)| {
            step(&checks, &self.scratch, self.assignment.terms.clone())
        });
        report.scratch = (!report.committed).then(|| self.scratch.clone());
        if report.verdict == Outcome::Unchanged {
            let view = load_scratch(&self.project, Some(&self.scratch)).ok().and_then(|kept| kept.view);
            let paths = view.map(|view| view.state.ignored_work).filter(|paths| !paths.is_empty());
            report.warnings.extend(paths.map(|paths| {
                format!(
                    "ignored files do not land, and stay in scratch `{}`: {}",
                    self.scratch,
                    text::some(paths)
                )
            }));
        }
        report
    }

    /// Judges what the agent has left. The checks do not run again on work that it has seen pass.
    pub fn judge(&self) -> Report {
        let inquiry = Inquiry { asker: Asker::Outside, recalls: true };
        self.step(ConfigOf::Base, |checks, name, terms| verify_scratch(checks, name, terms, inquiry))
    }

    /// Runs the checks anew, once the scratch has followed its branch.
    pub fn judge_again(&self) -> Report {
        let inquiry = Inquiry { asker: Asker::Outside, recalls: false };
        let _ = self
            .runners(&self.control, ConfigOf::Project)
            .and_then(|(checks, _)| catch_up(&checks, &self.scratch));
        self.step(ConfigOf::Base, |checks, name, terms| verify_scratch(checks, name, terms, inquiry))
    }

    /// Overlaps are left in the scratch, where the agent can resolve them.
    pub fn rebase(&self) -> Report {
        self.step(ConfigOf::Target, |checks, name, terms| rebase(checks, name, terms, None, true))
    }

    pub fn landing(&self) -> &Landing {
        &self.assignment.landing
    }

    /// Lands the work that `green` is about, and no later work.
    pub fn land(&self, green: Report, landing: &Landing) -> Report {
        let selection = Selection {
            accept: Yes::These(green.holds().filter_map(|finding| finding.id).collect()),
            digest: digest_of(&green),
            ..Selection::default()
        };
        let report = self.step(ConfigOf::for_landing(landing), |checks, name, terms| {
            commit(checks, name, &terms, landing, &selection)
        });
        // Where no check ran for the landing, those of the green say more.
        if !report.committed || !report.checks.is_empty() || digest_of(&report) != digest_of(&green) {
            return report;
        }
        let mut landed = green.landed(&report);
        for warning in report.warnings {
            if !landed.warnings.contains(&warning) {
                landed.warnings.push(warning);
            }
        }
        landed
    }

    /// Deletes a scratch that the user did not name, if it holds neither work nor a conversation. Says whether it did.
    pub fn dismiss(&self) -> bool {
        let dismiss = || {
            let runner = Runner::new(self.project.clone(), Options::default(), self.control.clone())?;
            let mut slot = self.slot(&runner)?;
            if slot.is_running() || self.conversations()?.as_ref().is_some_and(Conversations::have_begun) {
                return Ok(false);
            }
            slot.absorb(None)?;
            let has_work = |view: &Workspace| view.state.git_work || !view.state.ignored_work.is_empty();
            let is_empty = slot.change().is_empty() && !slot.view.as_ref().is_some_and(has_work);
            Ok::<_, Error>(is_empty.then(|| Scratches(&self.project.store).remove(&self.scratch)).is_some())
        };
        self.assignment.scratch.is_none() && dismiss().unwrap_or(false)
    }
}

/// Whether the project no longer holds what the work started from.
pub(crate) fn is_conflict(report: &Report) -> bool {
    report
        .error
        .as_ref()
        .is_some_and(|error| matches!(error.code, ErrorCode::Conflict | ErrorCode::MergeConflict))
}

fn installed(name: &str, project: &Project) -> Result<Preset> {
    let preset = Preset::named(name)
        .map_err(|error| Error { hint: format!("{}, or give any command after --", error.hint), ..error })?;
    if project.host.which(&preset.program).is_none() {
        let message = format!("the preset {name} starts `{}`, which is not on PATH", preset.program);
        return Err(Error::new(ErrorCode::AgentNotFound, message, "install it, or add its folder to PATH"));
    }
    Ok(preset)
}

/// Making the folder takes the name, so agents that start together get one each.
fn new_name(project: &Project, stem: &str) -> Result<String> {
    let (shelf, mut number) = (project.store.shelf(Shelf::Named)?, 0);
    loop {
        number += 1;
        let name = format!("{stem}-{number}");
        match fs::create_dir(shelf.join(&name)) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
            made => return made.map(|()| name).context("make a folder for the scratch"),
        }
    }
}

fn digest_of(report: &Report) -> Option<String> {
    report.change.as_ref().map(|change| change.digest.clone())
}
