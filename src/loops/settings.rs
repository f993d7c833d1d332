//! The flags of `sandbox loop`, and the rules between them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::compat::eidolons::TIERS;
use super::compat::grind::GrindFlags;
use crate::ops::Landing;
use crate::project::config::runs_nothing;
use crate::project::policy::{GuardFlags, RunFlags};
use crate::support::error::{Error, Result};
use crate::support::units::Span;

const REPAIR: &str = "Repairs, as in eidolons";
const CAMPAIGN: &str = "Campaigns, as in grind";
pub(crate) const FIXER: &str = "Fixer";
pub(crate) const BUDGET: &str = "Budget";

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    /// Land the result if it is green
    #[arg(long)]
    pub commit: bool,
    /// Also make a git commit of each landing, with this message
    #[arg(short, long, value_name = "MESSAGE")]
    pub message: Vec<String>,
    /// Keep the work in the scratch of this name, or start from it
    #[arg(long, value_name = "NAME", conflicts_with = "cascade")]
    pub scratch: Option<String>,
    /// Write the ledger here [default: in the state folder]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Go on with the last repair or plan, or the one in --out
    #[arg(long)]
    pub resume: bool,
    /// Follow the plan in this JSON or TOML file, which may be bareloop's
    #[arg(long, value_name = "FILE", conflicts_with_all = ["journal", "regression", "reproduction", "fanout", "cascade", "require_red"])]
    pub task: Option<PathBuf>,
    /// A campaign's goal; otherwise one more check
    #[arg(long, value_name = "CMD")]
    pub check: Vec<String>,
    /// One more exit, as for `apply`
    #[arg(long = "exit", value_name = "TYPE:ARG")]
    pub exits: Vec<String>,
    /// Run this on the host when the loop ends, or `none`
    #[arg(long, value_name = "CMD")]
    pub notify: Option<String>,

    /// A command that edits its view, or writes a proposal to $SANDBOX_PROPOSAL
    #[arg(long, value_name = "CMD", help_heading = FIXER, conflicts_with = "runner")]
    pub fix_hook: Option<String>,
    /// claude-code, codex, gemini, aider, opencode, or a command called as `CMD -p PROMPT`
    #[arg(long, value_name = "NAME|CMD", help_heading = FIXER)]
    pub runner: Option<String>,
    /// The runner's model
    #[arg(long, help_heading = FIXER)]
    pub model: Option<String>,
    /// The fixer's own profile, whose grants never reach the checks
    #[arg(long, value_name = "NAME|FILE", help_heading = FIXER)]
    pub fixer_profile: Option<String>,
    /// Pass a variable to the fixer alone
    #[arg(long, value_name = "NAME[=VALUE]", help_heading = FIXER)]
    pub fixer_env: Vec<String>,
    /// Allow a host to the fixer alone
    #[arg(long, value_name = "HOST[:PORT]", help_heading = FIXER)]
    pub fixer_allow_host: Vec<String>,

    /// [default: 1h; 7d for a campaign]
    #[arg(long, value_name = "DUR", help_heading = BUDGET)]
    pub max_time: Option<Span>,
    /// In a repair the baseline is one [default: 3; 24 for a plan]
    #[arg(long, value_name = "N", help_heading = BUDGET)]
    pub max_attempts: Option<u64>,
    /// Needs a fixer that reports its usage
    #[arg(long, value_name = "N", help_heading = BUDGET)]
    pub max_tokens: Option<u64>,
    /// Failures in a row [default: 3, or --max-attempts if that is more]
    #[arg(long, value_name = "N", help_heading = BUDGET, conflicts_with = "journal", value_parser = clap::value_parser!(u64).range(1..))]
    pub escalate_after: Option<u64>,

    /// A change to these paths ends a repair, and is dropped in a campaign
    #[arg(long, value_name = "GLOB", help_heading = REPAIR)]
    pub protect: Vec<String>,
    /// A check that runs after a green, and that the fixer never sees
    #[arg(long, value_name = "CMD", help_heading = REPAIR)]
    pub holdout: Option<String>,
    /// One more path that only the holdout sees
    #[arg(long, value_name = "PATH", help_heading = REPAIR, requires = "holdout")]
    pub holdout_file: Vec<PathBuf>,
    /// Gets the diff of a green, and can only veto it
    #[arg(long, value_name = "CMD", help_heading = REPAIR)]
    pub judge_hook: Option<String>,
    /// How often a green must repeat [default: 1]
    #[arg(long, value_name = "N", help_heading = REPAIR, value_parser = clap::value_parser!(u32).range(1..=100))]
    pub k: Option<u32>,

    /// The command to make green [default: the configured checks]
    #[arg(long, value_name = "CMD", help_heading = REPAIR, conflicts_with = "journal")]
    pub tests: Option<String>,
    /// Tests that must keep passing
    #[arg(long, value_name = "CMD", help_heading = REPAIR, conflicts_with = "journal")]
    pub regression: Option<String>,
    /// The test that shows the bug
    #[arg(long, value_name = "CMD", help_heading = REPAIR, conflicts_with = "journal")]
    pub reproduction: Option<String>,
    /// End at once unless the reproduction fails on the base
    #[arg(long, help_heading = REPAIR, conflicts_with = "journal")]
    pub require_red: bool,
    /// Runs after the fixer; a red skips the tests
    #[arg(long, value_name = "CMD", help_heading = REPAIR)]
    pub lint_hook: Option<String>,
    /// Try this many candidates from one base; the lowest-numbered green wins
    #[arg(long, value_name = "N", help_heading = REPAIR, conflicts_with = "journal", value_parser = clap::value_parser!(u32).range(1..=256))]
    pub fanout: Option<u32>,
    /// Candidates at a time [default: the number of cores, and at least 4]
    #[arg(short, long, value_name = "N", help_heading = REPAIR, value_parser = clap::value_parser!(u32).range(1..=256))]
    pub jobs: Option<u32>,
    /// Two or three ascending tiers of light, standard and deep
    #[arg(long, value_name = "TIERS", value_delimiter = ',', help_heading = REPAIR, conflicts_with = "journal")]
    pub cascade: Vec<String>,
    /// Say so when the fixer repeats itself
    #[arg(long, help_heading = REPAIR)]
    pub ratchet: bool,
    /// Tell the fixer to start each attempt without its earlier context
    #[arg(long, help_heading = REPAIR)]
    pub fresh_context: bool,
    /// The git revision that candidate.diff starts from
    #[arg(long, value_name = "REF", help_heading = REPAIR)]
    pub base: Option<String>,

    /// The campaign's journal; the same command resumes it
    #[arg(long, value_name = "FILE", help_heading = CAMPAIGN, requires = "prompt_file")]
    pub journal: Option<PathBuf>,
    /// The start of each iteration's prompt
    #[arg(long, value_name = "FILE", help_heading = CAMPAIGN, requires = "journal")]
    pub prompt_file: Option<PathBuf>,
    /// Work stays only if this passes [default: the configured checks]
    #[arg(long, value_name = "CMD", help_heading = CAMPAIGN, requires = "journal")]
    pub keep: Vec<String>,
    /// Runs on the host before each iteration; unless it succeeds, the pass waits
    #[arg(long, value_name = "CMD", help_heading = CAMPAIGN, requires = "journal")]
    pub gate: Option<String>,
    /// One wait, and the first back-off from a rate limit [default: 60s]
    #[arg(long, value_name = "DUR", help_heading = CAMPAIGN)]
    pub sleep: Option<Span>,
    /// Iterations since the last progress; 0 is off [default: 3]
    #[arg(long, value_name = "N", help_heading = CAMPAIGN, requires = "journal")]
    pub stall_after: Option<u64>,
    /// Passes in this run, waits included; 0 is off [default: 10000]
    #[arg(long, value_name = "N", help_heading = CAMPAIGN, requires = "journal")]
    pub max_iters: Option<u64>,
    /// Attempts after which a subject shows as EXHAUSTED; 0 is off [default: 3]
    #[arg(long, value_name = "N", help_heading = CAMPAIGN, requires = "journal")]
    pub exhaust_after: Option<u64>,
    /// Notify each time that this many more waits have come in a row; 0 is off [default: 6]
    #[arg(long, value_name = "N", help_heading = CAMPAIGN, requires = "journal")]
    pub wait_alert: Option<u64>,

    #[command(flatten)]
    #[serde(flatten)]
    pub guard: GuardFlags,
    #[command(flatten)]
    #[serde(skip)]
    pub once: RunFlags,
    #[command(flatten)]
    #[serde(skip)]
    pub grind: GrindFlags,
}

impl Settings {
    pub fn has_fixer(&self) -> bool {
        self.fix_hook.is_some() || self.runner.is_some()
    }

    pub fn fanout(&self) -> u32 {
        self.fanout.unwrap_or(1)
    }

    pub fn pause(&self) -> std::time::Duration {
        self.sleep.map_or(std::time::Duration::from_secs(60), |span| span.0)
    }

    /// The commands that the fixer may know of.
    pub fn visible_commands(&self) -> impl Iterator<Item = &String> {
        [&self.tests, &self.regression, &self.reproduction, &self.lint_hook]
            .into_iter()
            .flatten()
            .chain(&self.check)
            .chain(&self.keep)
    }

    pub fn validate(&self) -> Result<()> {
        self.grind.refuse()?;
        Landing::with_message(&self.message).when(self.commit)?;
        let others = [&self.fix_hook, &self.runner, &self.holdout, &self.judge_hook, &self.gate];
        if self.visible_commands().chain(others.into_iter().flatten()).any(|command| runs_nothing(command)) {
            return Err(Error::usage(
                "a command given as a flag is empty",
                "give a command, or drop the flag",
            ));
        }
        let mut ranks = Vec::new();
        for tier in &self.cascade {
            let unknown = || {
                Error::usage(format_args!("--cascade: unknown tier `{tier}`"), "use light, standard and deep")
            };
            ranks.push(TIERS.iter().position(|known| *known == tier.trim()).ok_or_else(unknown)?);
        }
        if ranks.len() == 1 || !ranks.is_sorted_by(|a, b| a < b) {
            return Err(Error::usage(
                "--cascade needs 2 or 3 ascending tiers",
                "write, for one, --cascade light,deep",
            ));
        }
        let needs = [
            ("--fanout", self.fanout() > 1),
            ("--cascade", !ranks.is_empty()),
            ("--task", self.task.is_some()),
            ("--journal", self.journal.is_some()),
            ("--max-tokens", self.max_tokens.is_some_and(|most| most > 0)),
        ];
        if let Some((flag, _)) = needs.iter().find(|(_, given)| *given && !self.has_fixer()) {
            return Err(Error::usage(
                format_args!("{flag} needs a fixer: --fix-hook or --runner"),
                "there is no default fixer",
            ));
        }
        if self.journal.is_some() && self.check.is_empty() {
            return Err(Error::usage(
                "a campaign needs --check, its goal",
                "give a command that succeeds when the work is done",
            ));
        }
        if self.journal.is_none()
            && (self.max_attempts == Some(0)
                || self.max_tokens == Some(0)
                || self.max_time.is_some_and(|time| time.0.is_zero()))
        {
            return Err(Error::usage(
                "--max-attempts, --max-time and --max-tokens must be above 0",
                "only a campaign can go without a limit",
            ));
        }
        Ok(())
    }
}
