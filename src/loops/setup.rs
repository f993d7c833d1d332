//! Sets up any loop: its results' folder, its fixer, its terms and its fence, and then a driver on its journal and its
//! scratch. What can be refused is refused here, before the first round.

use std::time::{Duration, Instant};

use super::authority::Authority;
use super::decision::LoopLimits;
use super::driver::Driver;
use super::fixer::Fixer;
use super::journal::{CampaignStart, Event, Start};
use super::out_folder::{OutFolder, own_folder};
use super::work::Work;
use super::{Journal, LoopState, Settings, terms};
use crate::fence::Isolation;
use crate::ops::Outcome;
use crate::project::policy::{CheckChoice, Policy, Terms};
use crate::scratch::Runner;
use crate::support::error::{Error, Result};

/// The version of the journal's records.
const VERSION: u32 = 1;

pub(super) struct LoopSetup<'a> {
    pub runner: Runner,
    pub out: OutFolder,
    pub terms: Terms,
    settings: &'a Settings,
    fixer: Option<Fixer>,
    isolation: Isolation,
}

/// How this run takes up a journal.
pub(super) struct Opening<'a> {
    pub id: &'a str,
    pub scratch: &'a str,
    pub limits: LoopLimits,
    /// A campaign's budget is for one invocation, and any other loop's for its whole journal.
    pub campaign: Option<CampaignStart>,
}

impl<'a> LoopSetup<'a> {
    /// `checks` are what its scratch is judged by.
    pub fn new(
        mut runner: Runner,
        settings: &'a Settings,
        id: &str,
        checks: Vec<CheckChoice>,
        authority: Option<&Authority>,
    ) -> Result<Self> {
        let out = OutFolder::choose(&mut runner, settings, id)?;
        let mut fixer = Fixer::new(&mut runner, settings)?;
        if let (Some(fixer), Some(authority)) = (&mut fixer, authority) {
            (runner, fixer.runner) = (authority.narrow(&runner)?, authority.narrow(&fixer.runner)?);
            authority.conceal(&mut fixer.runner)?;
        }
        let terms = terms::of(&runner, settings, checks)?;
        let asked = Policy::new(&runner.project, &terms)?;
        let isolation = runner.probe().map_err(|error| {
            let blocked =
                asked.checks.iter().map(|check| format!("\nVERIFY-{}: fail [{}]", check.name, error.message));
            Error { message: error.message.clone() + &blocked.collect::<String>(), ..error }
        })?;
        Ok(Self { runner, out, terms, settings, fixer, isolation })
    }

    /// Opens the scratch, with the work that the journal ends on, and records the start.
    pub fn drive(
        &'a self,
        journal: &'a Journal,
        state: LoopState,
        opening: Opening<'a>,
    ) -> Result<Driver<'a>> {
        let (Opening { id, scratch, limits, campaign }, runner) = (opening, &self.runner);
        state.warning().into_iter().for_each(|warning| runner.control.warn_now(warning));
        let mut work = Work::open(runner, scratch, self.terms.clone(), own_folder(runner, id)?)?;
        if let Some(change) = work.pending(state.work).filter(|_| state.sealed.is_none()) {
            work.set(change, Outcome::Unverified, None)?;
        }
        let mut driver = Driver {
            runner,
            settings: self.settings,
            fixer: self.fixer.as_ref(),
            out: &self.out,
            isolation: &self.isolation,
            journal,
            spent_before: Duration::from_millis(if campaign.is_some() { 0 } else { state.spent_ms }),
            state,
            work,
            trial: None,
            landed: None,
            landed_tree: 0,
            started: Instant::now(),
        };
        let start = Start {
            campaign,
            pid: Some(std::process::id().into()),
            version: Some(VERSION),
            id: Some(id.into()),
            scratch: Some(scratch.into()),
            limits: Some(limits),
        };
        driver.record(Event::Start(start.into())).map(|()| driver)
    }
}
