//! A campaign: iteration after iteration of a fresh runner, whose memory is the journal. Only work that passes the
//! keep check stays.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::channel::Channel;
use super::driver::{self, Driver, Opening};
use super::fixer::{Desk, Fixer, Made, no_usage};
use super::ledger::{Out, TASK_STATE};
use super::operator::{ask_gate, notify};
use super::policy::{Decision, Facts, Limits, decide};
use super::prompt::{self, Blocks};
use super::round::{Referee, Standing, Verdicts};
use super::taskstate::Account;
use super::{Ending, Journal, Settings, State, TaskState};
use crate::attempt::{Plan, Recipe, SCHEMA};
use crate::config::Check;
use crate::digest::Digest;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::fence::Isolation;
use crate::oracle::{CheckRun, Guard};
use crate::scratch::Base;
use crate::session::Session;
use crate::tree::{Globs, RelPath};
use crate::{document, text};

/// What `sandbox loop --journal … --json` prints.
#[derive(Serialize, JsonSchema)]
pub(crate) struct CampaignReport {
    schema: u32,
    /// `done`, `stalled`, `budget`, `stopped`, `refused`, `fault` or `conflict`.
    #[serde(rename = "final")]
    pub result: &'static str,
    /// In the whole journal.
    pub iterations: u64,
    /// In this run, waits included.
    passes: u64,
    journal: String,
    /// Whether any work landed in this run.
    pub committed: bool,
    pub scratch: Option<String>,
    out_dir: String,
    isolation: Isolation,
    pub warnings: Vec<String>,
    pub error: Option<Error>,
    #[serde(skip)]
    pub ending: Ending,
}

struct Campaign<'a> {
    driver: Driver<'a>,
    keep: Plan,
    goal: Plan,
    prompt_file: PathBuf,
    passes: u64,
    waits: u32,
    tokens_before: u64,
    /// The trees of this run.
    trees: HashSet<u64>,
    /// Whether the keep check has been tried on the work as this run found it.
    has_baseline: bool,
    dropped: Option<String>,
    results: Vec<CheckRun>,
}

fn read_prompt(path: &Path) -> Result<String> {
    let missing = || {
        Error::refused(
            "prompt_not_found",
            format_args!("prompt file not found: {}", path.display()),
            "name a text file",
        )
    };
    document::read(path)?.ok_or_else(missing)
}

fn limits(settings: &Settings) -> Limits {
    let on = |given: Option<u64>, default| given.or(default).filter(|&limit| limit > 0);
    Limits {
        time_ms: on(settings.max_time.map(|time| time.0.as_millis() as u64), Some(7 * 86_400_000)),
        attempts: on(settings.max_iters.or(settings.max_attempts), Some(10_000)),
        tokens: on(settings.max_tokens, None),
        escalate_after: None,
        stall_after: on(settings.stall_after, Some(3)),
    }
}

/// The keep plan and the goal's.
fn plans(session: &Session, settings: &Settings, prompt_file: &Path) -> Result<(Plan, Plan)> {
    let (cwd, root) = (&session.project.cwd, &session.project.root);
    // The operator's commands run on the host, and the prompt is the operator's: no runner may rewrite them.
    let own: Vec<_> =
        settings.gate.iter().chain(&settings.notify).map(|line| Check::new("", line, cwd)).collect();
    let own = Guard::new(&own, root)
        .scripts()
        .iter()
        .cloned()
        .chain(RelPath::within(root.path(), prompt_file))
        .map(String::from)
        .collect::<Vec<_>>();
    let recipe = Recipe {
        checks: settings.keep.clone(),
        exits: settings.exits.clone(),
        protect: settings.protect.clone(),
        cwd: cwd.clone(),
        ..Recipe::default()
    };
    let mut keep = Plan::new(session, &recipe)?;
    keep.protect = Globs::new(keep.protect.patterns().iter().chain(&own))?;
    let name = |index| if settings.check.len() == 1 { "goal".into() } else { format!("goal-{index}") };
    let checks =
        settings.check.iter().zip(1..).map(|(line, index)| Check::new(&name(index), line, cwd)).collect();
    Ok((keep.clone(), Plan { checks, exits: Vec::new(), ..keep }))
}

pub(crate) fn campaign(
    mut session: Session,
    settings: &Settings,
    journal: &Path,
    prompt_file: &Path,
) -> Result<CampaignReport> {
    let prompt_file = session.project.host.resolve(prompt_file);
    read_prompt(&prompt_file)?;
    let path = session.name_output(journal)?;
    let id = format!("campaign-{}", Digest::of(path.as_os_str().as_encoded_bytes()).short());
    let out = Out(match &settings.out {
        Some(out) => session.name_output(out)?,
        None => driver::folder(&session, &id)?,
    });
    let fixer = Fixer::new(&session, settings)?;
    fixer.iter().for_each(|fixer| session.masker = fixer.session.masker.clone());
    let (keep, goal) = plans(&session, settings, &prompt_file)?;
    let referee = Referee::new(&session, settings, fixer, &[&keep.checks[..], &goal.checks].concat())?;
    let isolation = session.probe(&session.glance())?;

    let (journal, mut state) = (Journal::open(&path)?, State::detailed());
    journal.drive()?;
    journal.catch_up(&mut state)?;
    let scratch = settings
        .scratch
        .clone()
        .or(state.scratch.clone().filter(|_| state.work.is_some()))
        .unwrap_or_else(|| id.clone());
    let start = json!({
        "kind": "start",
        "check": settings.check.join(" && "),
        "gate": settings.gate.as_deref().unwrap_or_default(),
        "runner": settings.runner.as_ref().or(settings.fix_hook.as_ref()),
        "model": settings.model.as_deref().unwrap_or_default(),
        "prompt": prompt_file.to_string_lossy(),
    });
    let recipe = Recipe {
        checks: if keep.checks.is_empty() { &settings.check } else { &settings.keep }.clone(),
        protect: settings.protect.clone(),
        ..Recipe::default()
    };
    let (tokens_before, dropped) = (
        state.tokens,
        state.run.rounds.last().filter(|round| round.kind == "dropped").map(|round| round.why.clone()),
    );
    let opening = Opening {
        journal: &journal,
        state,
        id: &id,
        scratch: &scratch,
        recipe,
        isolation,
        start,
        limits: limits(settings),
        spent: Duration::ZERO,
    };
    let driver = Driver::open(&session, settings, &referee, opening)?;
    let trees = HashSet::from([driver.work.change.fingerprint()]);
    let mut campaign = Campaign {
        driver,
        keep,
        goal,
        prompt_file,
        passes: 0,
        waits: 0,
        tokens_before,
        trees,
        has_baseline: false,
        dropped,
        results: Vec::new(),
    };
    let ending = campaign.run();
    Ok(campaign.close(ending, &out))
}

impl Campaign<'_> {
    fn run(&mut self) -> Result<Ending> {
        self.take_up()?;
        loop {
            let mut facts = self.facts()?;
            if !facts.stop_requested {
                facts = Facts { goal_green: self.reach_goal()?, ..self.facts()? };
            }
            let mut decision = decide(&facts, &self.driver.state.limits);
            let mut why = None;
            if decision == Decision::AskGate {
                let (Session { project, cancel, .. }, left) = (self.driver.session, self.driver.time_left());
                why = self
                    .driver
                    .settings
                    .gate
                    .as_ref()
                    .and_then(|line| ask_gate(&project.host, line, left, cancel));
                decision =
                    decide(&Facts { gate_open: Some(why.is_none()), ..facts }, &self.driver.state.limits);
            }
            if let Decision::End(ending) = decision {
                return Ok(ending);
            }
            self.driver.session.cancel.check()?;
            self.passes += 1;
            match why {
                Some(why) => self.wait(&why, self.driver.settings.pause())?,
                None => self.iterate()?,
            }
        }
    }

    /// The budget is for one invocation.
    fn facts(&mut self) -> Result<Facts> {
        let facts = self.driver.facts()?;
        Ok(Facts {
            goal_green: false,
            gate_open: None,
            attempts: self.passes,
            tokens: facts.tokens - self.tokens_before,
            ..facts
        })
    }

    /// Finishes what a killed run left: a candidate that was not judged, or kept work that did not land.
    fn take_up(&mut self) -> Result<()> {
        if let Some(change) = self.driver.work.pending(self.driver.state.sealed) {
            let base = self.driver.base()?;
            self.weigh(base, Made { change, ..Made::default() }, false)?;
        }
        self.land()
    }

    fn land(&mut self) -> Result<()> {
        if self.driver.settings.commit && !self.keep.checks.is_empty() && !self.driver.work.change.is_empty()
        {
            self.driver.finish(&self.driver.judge(&self.keep, true))?;
        }
        Ok(())
    }

    fn reach_goal(&mut self) -> Result<bool> {
        let mut plan = self.goal.clone();
        if !self.driver.work.change.is_empty() && self.driver.settings.commit {
            plan.checks.extend(self.keep.checks.iter().cloned());
        }
        let judge = self.driver.judge(&plan, true);
        let verdicts = Verdicts::default().with(self.driver.try_work(&judge)?, Instant::now());
        let is_fault = verdicts.is_fault();
        let Some(trial) = verdicts.trial else { return Ok(false) };
        if is_fault {
            return Err(trial.verdict.fault());
        }
        self.results.clone_from(&trial.verdict.checks);
        if trial.green.is_none() {
            if self.driver.state.run.counts.keys().all(|name| !trial.counts.contains_key(name)) {
                self.driver.state.run.counts.extend(trial.counts);
            }
            return Ok(false);
        }
        self.driver.trial = Some(trial);
        Ok(self.driver.finish(&judge)?.is_none())
    }

    fn wait(&mut self, why: &str, time: Duration) -> Result<()> {
        let Driver { session, settings, .. } = self.driver;
        self.waits += 1;
        self.driver.record(json!({"kind": "wait", "pass": self.passes, "why": why}))?;
        session.observer.round(&format!("pass {}: waiting: {}", self.passes, session.masker.text(why)));
        if u64::from(self.waits) == settings.wait_alert.unwrap_or(6) {
            notify(
                &session.project.host,
                settings,
                "waiting",
                &[("GRIND_WAITS", self.waits.to_string()), ("GRIND_WHY", why.into())],
            );
        }
        self.driver.sleep(time)
    }

    fn iterate(&mut self) -> Result<()> {
        let Driver { session, settings, referee, journal, .. } = self.driver;
        let Some(fixer) = &referee.fixer else { return Ok(()) };
        let (start, iteration) = (read_prompt(&self.prompt_file)?, self.driver.state.iterations + 1);
        let base = self.driver.base()?;
        self.driver.record(json!({"kind": "iter", "i": iteration}))?;

        let mut desk = Desk::new(session)?;
        let binary = std::fs::canonicalize(&session.project.host.helper)
            .or_else(|_| std::env::current_exe())
            .context("find this program")?;
        let script = desk.put_journal_script(&binary)?;
        desk.read.push(journal.path().to_owned());
        desk.set("ATTEMPT", iteration.to_string());
        desk.export("GRIND_ITERATION", iteration.to_string());
        desk.export("GRIND_SH", &script);
        desk.export("GRIND_JOURNAL", journal.path());
        let blocks = Blocks {
            journal: journal.path(),
            script: &script,
            iteration,
            exhaust_after: settings.exhaust_after.unwrap_or(3),
            dropped: self.dropped.as_deref(),
        };
        let prompt = prompt::compose(&start, &self.driver.state, &blocks);
        let mut own = fixer.session.clone();
        own.deadline = self.driver.deadline();
        let made = fixer.run(
            &own,
            &base,
            &self.driver.work.change,
            desk,
            &prompt,
            Some(&Channel { journal, masker: &session.masker, iteration }),
        )?;

        let mut end = json!({"kind": "iter_end", "i": iteration, "exit": made.exit_code});
        made.tokens.into_iter().for_each(|tokens| end["tokens"] = tokens.into());
        (!made.refused_hosts.is_empty()).then(|| end["refused_hosts"] = json!(made.refused_hosts));
        self.driver.record(end)?;
        if let Some(why) = &made.wait {
            self.driver.record(json!({"kind": "rate_limited", "i": iteration}))?;
            return self.wait(why, self.driver.back_off(self.waits));
        }
        self.waits = 0;
        let unmetered =
            made.tokens.is_none() && made.failure.is_none() && self.driver.state.limits.tokens.is_some();
        self.weigh(base, made, true)?;
        self.land()?;
        if unmetered { Err(no_usage()) } else { Ok(()) }
    }

    /// Keeps or drops an iteration's work.
    fn weigh(&mut self, base: Base, made: Made, is_new: bool) -> Result<()> {
        let (work, landed) = (self.driver.work.change.clone(), self.driver.landed_tree);
        self.keep.since = work.clone();
        let (session, standing) = (
            self.driver.for_checks(self.driver.session),
            Standing { work: &work, trees: &self.trees, landed, writes: &[] },
        );
        let (mut verdicts, change) = self.driver.referee.screen(
            &session,
            &self.driver.judge(&self.keep, true),
            made,
            &standing,
            false,
        )?;
        if let Some(change) = change {
            if is_new {
                self.driver.seal(&change)?;
            }
            self.try_baseline()?;
            let tried = verdicts.try_out(
                &session,
                &self.driver.judge(&self.keep, true),
                base,
                change.clone(),
                landed,
            );
            verdicts = tried.map_err(|error| self.driver.set_aside(&change, error))?;
        }
        let kept = verdicts.round.passed;
        self.driver.announce(
            &format!("iteration {}", self.driver.state.iterations),
            if kept { "kept" } else { "dropped" },
            &verdicts.headline(),
        );
        self.trees.extend(verdicts.round.tree.take());
        self.dropped = (!kept).then(|| verdicts.round.why.clone());
        let stays = verdicts.trial.filter(|_| kept);
        verdicts.round.counts = stays.as_ref().map(|trial| trial.counts.clone()).unwrap_or_default();
        self.driver.conclude(verdicts.round, stays)
    }

    /// Counts the tests once, and sees that the keep check can judge at all.
    fn try_baseline(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.has_baseline, true) && !self.keep.checks.is_empty() {
            let mut judge = self.driver.judge(&Plan { exits: Vec::new(), ..self.keep.clone() }, false);
            judge.counts.clear();
            let base = self.driver.session.base()?;
            let trial = judge.trial(
                &self.driver.for_checks(self.driver.session),
                base,
                self.driver.work.change.clone(),
            )?;
            let verdicts = Verdicts::default().with(trial, Instant::now());
            let is_fault = verdicts.judged_nothing() && !self.driver.is_out_of_time();
            if let Some(trial) = verdicts.trial {
                if is_fault {
                    return Err(trial.verdict.fault());
                }
                self.driver.state.run.counts.extend(trial.counts);
            }
        }
        Ok(())
    }

    fn close(mut self, ending: Result<Ending>, out: &Out) -> CampaignReport {
        let state = &self.driver.state;
        let (result, record) = match &ending {
            Ok(Ending::Done) => ("done", json!({"kind": "done", "i": state.iterations})),
            Ok(Ending::Stalled) => ("stalled", json!({"kind": "stalled", "after": state.since_progress})),
            Ok(Ending::Stopped) => ("stopped", json!({"kind": "stopped", "why": state.stop})),
            Ok(limit) => ("budget", json!({"kind": "budget", "passes": self.passes, "limit": limit})),
            Err(error) if error.kind == ErrorKind::Stopped => {
                ("stopped", json!({"kind": "stopped", "why": error.message}))
            }
            Err(error) => {
                (error.kind.name(), json!({"kind": "end", "final": error.kind.name(), "why": error.message}))
            }
        };
        let (ending, error) =
            ending.map_or_else(|error| (Ending::Failed, Some(error)), |ending| (ending, None));
        let objective = read_prompt(&self.prompt_file)
            .map(|prompt| text::head(prompt.trim(), 500).to_owned())
            .unwrap_or_default();
        let tokens = state.tokens - self.tokens_before;
        let account = Account {
            task: None,
            objective,
            goal: &self.goal.checks,
            results: &self.results,
            turns: self.passes,
            tokens,
            ending,
            handed_off: None,
            at_wall: false,
            request: None,
        };
        let written = out.write_json(TASK_STATE, &TaskState::of(&self.driver, &account)).map(drop);
        [written, self.driver.record(record)]
            .into_iter()
            .filter_map(Result::err)
            .for_each(|error| self.driver.session.warn(error.message));
        let driver = self.driver;
        CampaignReport {
            schema: SCHEMA,
            result,
            iterations: driver.state.iterations,
            passes: self.passes,
            journal: driver.journal.path().to_string_lossy().into_owned(),
            committed: !driver.landed.is_empty(),
            scratch: driver.work.kept_as(),
            out_dir: out.0.to_string_lossy().into_owned(),
            isolation: driver.isolation.clone(),
            warnings: driver.session.warnings(),
            error,
            ending,
        }
    }
}
