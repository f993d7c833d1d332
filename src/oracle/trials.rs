//! The runs of the checks on other trees than the change's own: the base, and the guard's mixes of old and new. None depends
//! on another, so they go beside the change's own run, at a low priority, as far as the machine and the grants allow.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::ops::ControlFlow::{Break, Continue};
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Scope, ScopedJoinHandle};

use super::layer::with_layer;
use super::remembered::{CheckMemory, Setting};
use super::tests::TestResults;
use super::{CheckResult, CheckRun};
use crate::fence::{Network, Tier};
use crate::project::config::Check;
use crate::project::policy::Policy;
use crate::project::store::Shelf;
use crate::scratch::{Runner, outputs};
use crate::support::digest::Digest;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::{lock, parallel};
use crate::tree::Change;

/// What follows the name of a check in each kind of run.
pub(super) const BASE: &str = " on the base";
pub(super) const OLD_TESTS: &str = " with the old tests";
pub(super) const OLD_SOURCE: &str = " on the old source";
/// What one more run is taken to need.
const MEMORY_OF_A_RUN: u64 = 1 << 30;

/// Some checks on one tree.
#[derive(Clone)]
pub(super) struct Trial {
    pub label: &'static str,
    pub change: Change,
    pub checks: Vec<Check>,
}

/// What a trial has shown, check by check. A set-up step that failed stands for them all.
#[derive(Default)]
pub(super) struct Tried {
    pub runs: Vec<CheckRun>,
    /// By the check's name, where the run was complete or is remembered.
    pub results: HashMap<String, TestResults>,
}

type Key = (&'static str, Digest);

pub(super) struct Trials<'s, 'e> {
    scope: &'s Scope<'s, 'e>,
    setting: Setting<'e>,
    running: RefCell<HashMap<Key, ScopedJoinHandle<'s, Result<Tried>>>>,
    done: RefCell<HashMap<Key, Rc<Tried>>>,
}

/// Does `work`, and then ends the trials that it has started and no longer wants.
pub(super) fn with_trials<T>(
    Setting { runner, base, policy }: Setting<'_>,
    work: impl FnOnce(&Trials<'_, '_>) -> Result<T>,
) -> Result<T> {
    let runner = runner.branch()?;
    thread::scope(|scope| {
        let setting = Setting { runner: &runner, base, policy };
        let value = work(&Trials { scope, setting, running: RefCell::default(), done: RefCell::default() });
        runner.control.cancel.raise();
        value
    })
}

impl<'s, 'e> Trials<'s, 'e> {
    /// Starts a trial that will probably be asked for, if there is room for it.
    pub fn foresee(&self, trial: Trial) {
        let (setting, key) = (self.setting, (trial.label, trial.change.digest()));
        if let Some(room) = Room::take(setting.runner) {
            let thread =
                thread::Builder::new().spawn_scoped(self.scope, move || room.use_for(|| trial.run(setting)));
            self.running.borrow_mut().extend(thread.map(|thread| (key, thread)));
        }
    }

    /// Waits for a trial, or runs it now.
    pub fn get(&self, trial: &Trial) -> Result<Rc<Tried>> {
        let key = (trial.label, trial.change.digest());
        if let Some(tried) = self.done.borrow().get(&key) {
            return Ok(tried.clone());
        }
        let early =
            self.running.borrow_mut().remove(&key).and_then(|thread| thread.join().ok()).transpose()?;
        // Beside others, it may have lacked only time or memory.
        let had_its_chance = |tried: &Tried| {
            !tried.runs.iter().any(|run| matches!(run.result, CheckResult::TimedOut | CheckResult::Killed))
        };
        let tried = Rc::new(early.filter(had_its_chance).map_or_else(|| trial.run(self.setting), Ok)?);
        if let Some(run) = tried.runs.iter().find(|run| run.result == CheckResult::Killed) {
            return Err(Error::new(
                ErrorCode::NotJudged,
                format_args!("`{}` was killed", run.name),
                "try again",
            ));
        }
        self.done.borrow_mut().insert(key, tried.clone());
        Ok(tried)
    }
}

impl Trial {
    /// The base's is run only as far as it is not remembered.
    pub fn run(&self, setting: Setting<'_>) -> Result<Tried> {
        let (Setting { runner, base, policy }, trial) = (setting, self);
        let (mut tried, mut checks, mut turn) = (Tried::default(), &trial.checks[..], None);
        if trial.label == BASE && policy.use_cache {
            let memories = Vec::from_iter(
                checks
                    .iter()
                    .filter(|check| check.naming.is_some())
                    .map(|check| (check, CheckMemory::on_tree(setting, check, &trial.change))),
            );
            let recall = || {
                HashMap::from_iter(
                    memories
                        .iter()
                        .filter_map(|(check, memory)| Some((check.name.clone(), memory.as_ref()?.tests()?))),
                )
            };
            tried.results = recall();
            if let Some((_, Some(memory))) =
                memories.iter().find(|(check, _)| !tried.results.contains_key(&check.name))
            {
                // Verdicts on one base all want this run, so one makes it and the others wait.
                let file = File::create(
                    runner.project.store.shelf(Shelf::Hashes)?.join(format!("turn-{}", memory.bucket())),
                )
                .context("make a lock")?;
                lock::take(turn.insert(file), "the run on the base", &runner.control)?;
                tried.results = recall();
            }
            // A check may use what an earlier one built.
            let last = checks
                .iter()
                .rposition(|check| check.naming.is_some() && !tried.results.contains_key(&check.name));
            checks = &checks[..last.map_or(0, |last| last + 1)];
        }
        if checks.is_empty() {
            return Ok(tried);
        }
        let labelled =
            |check: &Check| Check { name: format!("{}{}", check.name, trial.label), ..check.clone() };
        let policy = Policy { can_land: false, ..policy.clone() };
        let runs = with_layer(runner, base, &trial.change, &policy, |layer| {
            checks.iter().map(|check| layer.run(&labelled(check), |_| ())).collect::<Result<Vec<_>>>()
        })?;
        tried.runs = match runs {
            Continue(runs) => runs,
            Break(setup) => return Ok(Tried { runs: setup.steps, ..tried }),
        };
        for (check, run) in checks.iter().zip(&mut tried.runs).filter(|(_, run)| run.is_complete) {
            if trial.label == BASE {
                run.forget_printed_failures(None);
            }
            tried.results.extend(run.results.as_deref().map(|results| (check.name.clone(), results.clone())));
            if trial.label == BASE {
                CheckMemory::note(setting, check, &trial.change, run);
            }
        }
        Ok(tried)
    }
}

/// The right to one run beside the others of this process.
pub(super) struct Room(());

static ROOMS_TAKEN: AtomicUsize = AtomicUsize::new(0);

impl Room {
    /// Checks often wait, so there is more room than a small machine has cores. There is none where runs could meet, at
    /// a port or a path of the host.
    pub fn take(runner: &Runner) -> Option<Self> {
        let grants = &runner.grants;
        let are_apart = outputs::tier(runner) == Tier::Namespaces
            && grants.network != Network::Host
            && grants.forward_ports.is_empty()
            && grants.write.is_empty();
        let most =
            parallel::cores().clamp(3, 8).min((free_memory() / MEMORY_OF_A_RUN).saturating_sub(1) as usize);
        let take = |taken| (are_apart && taken < most).then_some(taken + 1);
        ROOMS_TAKEN.fetch_update(Ordering::SeqCst, Ordering::SeqCst, take).ok().map(|_| Self(()))
    }

    /// For a thread of its own, whose commands then all have the low priority.
    pub fn use_for<T>(self, work: impl FnOnce() -> T) -> T {
        let _ = rustix::process::nice(10);
        work()
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        ROOMS_TAKEN.fetch_sub(1, Ordering::SeqCst);
    }
}

/// In a container, that is no more than its limit.
fn free_memory() -> u64 {
    let number = |path, label| {
        fs::read_to_string(path).ok()?.split(label).last()?.split_whitespace().next()?.parse::<u64>().ok()
    };
    let machine = number("/proc/meminfo", "MemAvailable:").map_or(0, |kibibytes| kibibytes << 10);
    number("/sys/fs/cgroup/memory.max", "max").map_or(machine, |limit| limit.min(machine))
}
