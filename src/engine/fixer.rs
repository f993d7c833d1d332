//! Runs the fixer inside its own fence, and takes what it made: the edits to its view, and a proposal.

use std::ffi::OsString;
use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Settings;
use super::channel::{CHANNEL_VARIABLE, Channel};
use super::holdout::scripts_named;
use super::preset::Preset;
use crate::attempt::{self, Proposed};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::fence::{End, Input, Job, Program};
use crate::oracle::{Bench, Ran};
use crate::profile::Profile;
use crate::proposal::{self, EditResult, Status};
use crate::scratch::Base;
use crate::session::Session;
use crate::store::Workroom;
use crate::text;
use crate::tree::{Change, RelPath, Root};

/// The most that one argument of a command holds.
const ARGUMENT_LIMIT: usize = (128 << 10) - 1;

pub(super) struct Fixer {
    pub session: Session,
    line: String,
    preset: Preset,
    prompt_as_argument: bool,
}

/// A folder that the fixer reads and one that it writes, both outside its view.
pub(super) struct Desk {
    room: Workroom,
    env: Vec<(OsString, OsString)>,
    pub read: Vec<PathBuf>,
}

/// What came of one run of the fixer.
#[derive(Default)]
pub(super) struct Made {
    pub change: Change,
    pub exit_code: i32,
    pub tokens: Option<u64>,
    /// Its own failure, as a short name and in full.
    pub failure: Option<(&'static str, String)>,
    pub failed_edits: Vec<EditResult>,
    pub proposal: String,
    /// What it asked for, if it cannot go on.
    pub handoff: Option<String>,
    pub refused_hosts: Vec<String>,
    /// The provider asked for a wait.
    pub wait: Option<String>,
}

impl Desk {
    pub fn new(session: &Session) -> Result<Self> {
        let mut desk = Self { room: session.project.store.workroom()?, env: Vec::new(), read: Vec::new() };
        [desk.inbox(), desk.outbox()]
            .iter()
            .try_for_each(fs::create_dir)
            .context("make the fixer's folders")?;
        desk.read.push(desk.inbox());
        desk.set("OUT", desk.inbox());
        for name in ["PROPOSAL", "USAGE", "HANDOFF"] {
            desk.set(name, desk.outbox().join(name.to_lowercase()));
        }
        Ok(desk)
    }

    pub fn inbox(&self) -> PathBuf {
        self.room.path().join("in")
    }

    fn outbox(&self) -> PathBuf {
        self.room.path().join("out")
    }

    pub fn export(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.push((name.into(), value.into()));
    }

    /// Sets a variable under both of its names.
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        let value = value.into();
        ["SANDBOX_", "EIDOLONS_SANDBOX_"]
            .iter()
            .for_each(|prefix| self.export(&format!("{prefix}{name}"), &value));
    }

    /// Writes a file, and names it in a variable.
    pub fn put(&mut self, name: &str, file: &str, bytes: &[u8]) -> Result<PathBuf> {
        let path = self.inbox().join(file);
        self.set(name, &path);
        fs::write(&path, bytes).map(|()| path).context("write the fixer's files")
    }

    /// Writes the script through which a runner reaches the journal.
    pub fn put_journal_script(&mut self, binary: &Path) -> Result<PathBuf> {
        let outbox = self.outbox();
        let [channel, program] =
            [&*outbox, binary].map(|path| text::quote(&path.to_string_lossy()).into_owned());
        let script = format!("#!/bin/sh\n{CHANNEL_VARIABLE}={channel} exec {program} journal \"$@\"\n");
        let path = self.put("JOURNAL_SH", "grind.sh", script.as_bytes())?;
        self.export(CHANNEL_VARIABLE, outbox);
        self.read.push(binary.to_owned());
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755))
            .map(|()| path)
            .context("write the fixer's files")
    }

    /// The fixer could leave anything there, so only a regular file is read, and only so much of it.
    fn take(&self, name: &str, most: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        let file =
            Root::open(self.room.path()).and_then(|room| room.file(&RelPath::ROOT.join("out").join(name)));
        let _ = file.and_then(|(file, _)| file.take(most as u64).read_to_end(&mut bytes));
        bytes
    }

    pub fn furnish(&self, job: &mut Job) {
        job.env.extend(self.env.iter().cloned());
        job.read.extend(self.read.iter().cloned());
    }
}

impl Fixer {
    pub fn new(checks: &Session, settings: &Settings) -> Result<Option<Self>> {
        let preset = settings.runner.as_deref().map(Preset::named).transpose()?.flatten();
        let model = settings
            .model
            .as_ref()
            .map(|model| format!("--model {}", text::quote(model)))
            .unwrap_or_default();
        let line = match (&preset, &settings.runner, &settings.fix_hook) {
            (Some(preset), ..) => preset.command.replace("{model}", &model),
            (_, Some(runner), _) => format!("{runner} -p \"$(cat \"$SANDBOX_PROMPT\")\" {model}"),
            (.., Some(hook)) => hook.clone(),
            _ => return Ok(None),
        };
        if settings.max_tokens.is_some_and(|most| most > 0)
            && preset.as_ref().is_some_and(|preset| preset.tokens.is_empty())
        {
            return Err(no_usage());
        }
        let name = settings.fixer_profile.as_ref().or(settings.runner.as_ref().filter(|_| preset.is_some()));
        let profile = match name {
            Some(name) => Profile::load(name, &checks.project.host.cwd)?
                .with(checks.config.fence.clone())
                .with(checks.options.grants()),
            None => checks.profile.clone(),
        };
        let own = Profile {
            env: settings.fixer_env.clone(),
            allow_hosts: settings.fixer_allow_host.clone(),
            ..Profile::default()
        };
        let prompt_as_argument = preset.is_none() && settings.runner.is_some();
        Ok(Some(Self {
            session: checks.with_profile(profile.with(own))?,
            line,
            preset: preset.unwrap_or_default(),
            prompt_as_argument,
        }))
    }

    /// `session` is the fixer's own, or a branch of it.
    pub fn run(
        &self,
        session: &Session,
        base: &Base,
        work: &Change,
        mut desk: Desk,
        prompt: &str,
        channel: Option<&Channel<'_>>,
    ) -> Result<Made> {
        if self.prompt_as_argument && prompt.len() > ARGUMENT_LIMIT {
            return Err(Error::refused(
                "limit",
                "the prompt is over the limit of 128 KiB for one argument",
                "shorten it, or use --fix-hook, which reads standard input",
            ));
        }
        desk.put("PROMPT", "prompt.txt", prompt.as_bytes())?;
        let mut job = session.job(Program::Shell(self.line.clone()), None);
        job.cwd = session.project.cwd.clone();
        job.input = if self.prompt_as_argument { Input::Null } else { Input::Bytes(prompt.into()) };
        job.read = scripts_named(&self.line, &session.project.host);
        job.write.push(desk.outbox());
        desk.furnish(&mut job);
        let run = || {
            session.on_stage(&session.layer_spec(base, work), |stage| {
                session.observer.started("the fixer");
                let ran = stage.logged(session.project.store.log("fixer")?, &job, &mut |_, _| Ok(()));
                session.observer.finished("the fixer");
                let Ran { outcome, log, .. } = ran?;
                let output = log.sample().context("read the log")?;
                let hints = if outcome.end == End::Exited(0) {
                    Vec::new()
                } else {
                    stage.hints(text::tail(&output, 8000), &outcome, &job.cwd)
                };
                Ok((attempt::seal(stage)?, outcome, output, hints))
            })
        };
        let (change, outcome, output, hints) = match channel {
            Some(channel) => channel.serve_during(&desk.outbox(), run)?,
            None => run()?,
        };
        let read = |name| session.masker.text(&String::from_utf8_lossy(&desk.take(name, 1 << 20)));
        let said = self.preset.read(&output, &read("usage"));
        let mut made = Made {
            change,
            exit_code: outcome.end.code(),
            tokens: said.tokens,
            refused_hosts: outcome.isolation.refused_hosts,
            ..Made::default()
        };
        made.handoff = Some(read("handoff")).filter(|text| !text.trim().is_empty());
        if !made.refused_hosts.is_empty() {
            session.warn(format!(
                "the proxy refused the fixer {}; grant one with --fixer-allow-host",
                text::some(&made.refused_hosts)
            ));
        }
        let last_words = said.error.clone().unwrap_or_else(|| text::tail(&output, 2000).to_owned());
        if outcome.end != End::Exited(0) || said.error.is_some() {
            let hints: String = hints.iter().map(|hint| format!("\nhint: {hint}")).collect();
            let how = if outcome.end == End::Exited(0) {
                "reported an error".into()
            } else {
                outcome.end.to_string()
            };
            made.failure = Some((
                "fixer-failed",
                format!("the fixer {how}\n{}{hints}", text::visible(text::head(&last_words, 2000))),
            ));
        } else {
            add_proposal(session, &desk.take("proposal", proposal::SIZE_LIMIT + 1), &mut made)?;
        }
        if made.failure.is_some() || made.change.differences(work).is_empty() {
            made.wait = self.preset.reason_to_wait(&last_words);
        }
        Ok(made)
    }
}

fn add_proposal(session: &Session, proposal: &[u8], made: &mut Made) -> Result<()> {
    if proposal.trim_ascii().is_empty() {
        return Ok(());
    }
    made.proposal = session.masker.text(&String::from_utf8_lossy(&proposal[..proposal.len().min(16 << 10)]));
    match attempt::edits(session, &made.change, proposal, None) {
        Ok((Proposed { change, failure: None }, _)) => made.change = change,
        Ok((_, mut results)) => {
            results.retain(|result| result.status != Status::Applied);
            let details: String = results
                .iter()
                .take(20)
                .map(|result| format!("\n{}: {}: {}", result.path, text::word(&result.status), result.detail))
                .collect();
            (made.failure, made.failed_edits) =
                (Some(("edit-failed", format!("the proposal did not apply{details}"))), results);
        }
        Err(error) if error.kind == ErrorKind::Refused => {
            made.failure = Some(("edit-failed", format!("{}; {}", error.message, error.hint)))
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

pub(super) fn no_usage() -> Error {
    Error::refused(
        "no_usage",
        "a token budget is refused: the fixer reports no usage",
        "have it write $SANDBOX_USAGE, or drop --max-tokens",
    )
}
