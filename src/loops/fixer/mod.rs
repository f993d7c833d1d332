//! Runs the fixer inside its own fence, and takes what it made: the edits to its view, and a proposal.

mod channel;
mod mailbox;
mod output;

pub(super) use channel::Channel;
pub(crate) use channel::{CHANNEL_VARIABLE, ask};
pub(super) use mailbox::Mailbox;

use super::Settings;
use super::journal::Rejection;
use super::work::Work;
use crate::fence::{End, Finished, Input, Job, Program, View};
use crate::ops::{self, Proposed};
use crate::oracle::{self, Ran};
use crate::project::policy::scripts_named;
use crate::project::presets::Preset;
use crate::proposal::{self, EditResult, EditStatus};
use crate::scratch::{Base, OwnGrants, Runner, Stage};
use crate::support::error::{Context, Error, ErrorCode, ErrorKind, Result};
use crate::support::text;
use crate::tree::{Change, RelPath};

/// The most that one argument of a command holds.
const ARGUMENT_LIMIT: usize = (128 << 10) - 1;

pub(super) struct Fixer {
    pub runner: Runner,
    line: String,
    preset: Preset,
    prompt_as_argument: bool,
}

/// Where the fixer works.
#[derive(Clone, Copy)]
pub(super) enum Place<'a, 'w> {
    /// The loop's scratch.
    Scratch(&'a Work<'w>),
    /// A throwaway layer with this work, for one of several candidates that are made side by side.
    Layer(&'a Base, &'a Change),
}

/// What came of one run of the fixer.
#[derive(Default)]
pub(super) struct FixerRun {
    pub change: Change,
    pub exit_code: i32,
    pub tokens: Option<u64>,
    /// Why it left nothing to judge, and that in words.
    pub failure: Option<(Rejection, String)>,
    pub failed_edits: Vec<EditResult>,
    pub proposal: String,
    /// What it asked for, if it cannot go on.
    pub handoff: Option<String>,
    pub refused_hosts: Vec<String>,
    /// An agent has used tokens, so none of the refused hosts was its model's.
    pub reached_model: bool,
    /// The provider asked for a wait.
    pub wait: Option<String>,
}

impl Fixer {
    /// From here on, `checks` masks the fixer's secrets too.
    pub fn new(checks: &mut Runner, settings: &Settings) -> Result<Option<Self>> {
        let preset = match &settings.runner {
            Some(name) => Preset::all()?.remove(name),
            None => None,
        };
        let model = settings
            .model
            .as_ref()
            .map(|model| format!("--model {}", text::quote(model)))
            .unwrap_or_default();
        let line = match (&preset, &settings.runner, &settings.fix_hook) {
            (Some(preset), ..) => preset.unattended(&model),
            (_, Some(program), _) => format!("{program} -p \"$(cat \"$SANDBOX_PROMPT\")\" {model}"),
            (.., Some(hook)) => hook.clone(),
            _ => return Ok(None),
        };

        let name = settings.fixer_profile.as_ref().or(settings.runner.as_ref().filter(|_| preset.is_some()));
        let prompt_as_argument = preset.is_none() && settings.runner.is_some();
        let preset = preset.unwrap_or_default();
        checks.project.ignores.patterns.extend(preset.ignore.iter().cloned());
        let allow_hosts =
            [settings.fixer_allow_host.clone(), preset.own_hosts(&checks.project.host)].concat();
        let secret_files = checks.secret_files()?;
        let runner = checks.split_off(&OwnGrants {
            secret_files,
            profile: name.cloned(),
            env: settings.fixer_env.clone(),
            allow_hosts,
        })?;
        runner.veil_notice().into_iter().for_each(|notice| runner.control.warn(notice));
        runner.key_notices().into_iter().for_each(|notice| checks.control.warn_now(notice));
        Ok(Some(Self { runner, line, preset, prompt_as_argument }))
    }

    /// `runner` is the fixer's own, or a branch of it.
    pub fn run(
        &self,
        runner: &Runner,
        place: Place<'_, '_>,
        mut mailbox: Mailbox,
        prompt: &str,
        channel: Option<&Channel<'_>>,
    ) -> Result<FixerRun> {
        if self.prompt_as_argument && prompt.len() > ARGUMENT_LIMIT {
            return Err(Error::new(
                ErrorCode::Limit,
                "the prompt is over the limit of 128 KiB for one argument",
                "shorten it, or use --fix-hook, which reads standard input",
            ));
        }
        mailbox.put("PROMPT", "prompt.txt", prompt.as_bytes())?;
        let mut job = runner.job(Program::Shell(self.line.clone()), None);
        job.cwd = runner.project.cwd.clone();
        job.input = if self.prompt_as_argument { Input::Null } else { Input::Bytes(prompt.into()) };
        job.read = scripts_named(&self.line, &runner.project.host);
        job.write.push(mailbox.outbox());
        mailbox.furnish(&mut job);
        // A journal in the project grows while the fixer reads it.
        let mut runner = runner.clone();
        job.live.extend(
            channel.and_then(|channel| RelPath::within(runner.project.root.path(), channel.journal.path())),
        );
        runner.concealed.extend(job.live.iter().cloned());
        let runner = &runner;
        let run = || match place {
            Place::Scratch(work) => work.visit(runner, |stage| execute(stage, &job)),
            Place::Layer(base, work) => runner.on_stage(&runner.layer_spec(base, work), |stage| {
                execute(stage, &job).and_then(|ran| Ok((ops::seal(stage)?, ran)))
            }),
        };
        let (Place::Scratch(Work { change: work, .. }) | Place::Layer(_, work)) = place;
        let (change, (outcome, output, hints)) = match channel {
            Some(channel) => channel.serve_during(&mailbox.outbox(), run)?,
            None => run()?,
        };
        let read = |name| {
            runner.masker.text(&String::from_utf8_lossy(&text::decode_input(&mailbox.take(name, 1 << 20))))
        };
        let usage = read("usage");
        let said = output::read(&self.preset, &output, &usage);
        if said.tokens.is_none() && self.preset.tokens.is_empty() && !usage.trim().is_empty() {
            runner
                .control
                .warn("$SANDBOX_USAGE holds no JSON object with input_tokens or output_tokens".into());
        }
        let mut made = FixerRun {
            change,
            exit_code: outcome.end.code(),
            tokens: said.tokens,
            reached_model: !self.preset.tokens.is_empty() && said.tokens.is_some_and(|tokens| tokens > 0),
            refused_hosts: outcome.isolation.refused_hosts,
            ..FixerRun::default()
        };
        made.refused_hosts.retain(|address| !self.preset.does_without(address));
        made.handoff = Some(read("handoff")).filter(|text| !text.trim().is_empty());
        if !made.refused_hosts.is_empty() {
            runner.control.warn(format!(
                "the proxy refused the fixer {}; grant one with --fixer-allow-host",
                text::some(&made.refused_hosts)
            ));
        }
        add_proposal(runner, &mailbox.take("proposal", proposal::SIZE_LIMIT + 1), &mut made)?;
        let last_words = said.error.clone().unwrap_or_else(|| text::tail(&output, 2000).to_owned());
        let how = match outcome.end {
            End::Exited(0) => said.error.map(|_| "reported an error".to_owned()),
            end => Some(end.to_string()),
        };
        // An agent that runs out of turns fails like this, so only the checks can tell what its work is worth.
        if !made.change.differences(work).is_empty() {
            how.iter()
                .for_each(|how| runner.control.warn(format!("the fixer {how}, and its work was judged")));
            return Ok(made);
        }
        if let Some(how) = how.filter(|_| made.failure.is_none()) {
            let hints: String = hints.iter().map(|hint| format!("\nhint: {hint}")).collect();
            let said = text::visible(text::head(&last_words, 2000));
            made.failure = Some((Rejection::FixerFailed, format!("the fixer {how}\n{said}{hints}")));
        }
        // An agent that marks its errors may just be talking about rate limits.
        if made.failure.is_some() || self.preset.errors.is_empty() {
            made.wait = output::reason_to_wait(&self.preset, &last_words);
        }
        Ok(made)
    }
}

/// Gives how it ended, its output, and what might help if it failed.
fn execute(stage: &Stage<'_, impl AsRef<View>>, job: &Job) -> Result<(Finished, String, Vec<String>)> {
    let Ran { outcome, log, .. } = oracle::run_watched(stage, "fixer", job, &mut |_, _| Ok(()))?;
    let output = log.sample().context("read the log")?.to_owned();
    let failed = outcome.end != End::Exited(0);
    let hints = if failed {
        oracle::hints_after(stage, text::tail(&output, 8000), &outcome, &job.cwd)
    } else {
        Vec::new()
    };
    Ok((outcome, output, hints))
}

fn add_proposal(runner: &Runner, proposal: &[u8], made: &mut FixerRun) -> Result<()> {
    if proposal.trim_ascii().is_empty() {
        return Ok(());
    }
    made.proposal = runner.masker.text(&String::from_utf8_lossy(&proposal[..proposal.len().min(16 << 10)]));
    match ops::edits(runner, &runner.glance(), &made.change, proposal, None) {
        Ok((Proposed { change, failure: None }, _)) => made.change = change,
        Ok((_, mut results)) => {
            results.retain(|result| result.status != EditStatus::Applied);
            let details: String = results
                .iter()
                .take(20)
                .map(|result| format!("\n{}: {}: {}", result.path, text::word(&result.status), result.detail))
                .collect();
            (made.failure, made.failed_edits) =
                (Some((Rejection::EditFailed, format!("the proposal did not apply{details}"))), results);
        }
        Err(error) if error.kind == ErrorKind::Refused => {
            made.failure = Some((Rejection::EditFailed, format!("{}; {}", error.message, error.hint)))
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

pub(super) fn no_usage() -> Error {
    Error::new(
        ErrorCode::NoUsage,
        "a token budget is refused: the fixer reports no usage",
        "have it write $SANDBOX_USAGE, or drop --max-tokens",
    )
}
