//! Runs the `[[setup]]` steps, once for each state of their inputs.

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::ControlFlow::{self, Break, Continue};

use super::command::run_watched;
use super::step::failed_step;
use super::verdict::{Colour, Verdict};
use crate::fence::{Job, Program, Tier};
use crate::project::config::Setup;
use crate::project::store::Shelf;
use crate::scratch::outputs::{LayerPlan, SetupResult, Sight, WarmStart, content_digest, tier};
use crate::scratch::runs::{RunKey, RunKind};
use crate::scratch::{Base, Runner, Stage};
use crate::support::digest::Digest;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::{lock, text, units};
use crate::tree::{Change, Globs, RelPath};

type Made = ControlFlow<Verdict, Option<SetupResult>>;

/// The source that the steps are said to depend on.
struct SetupInputs {
    /// `None` where a step lists none, so that every path counts.
    globs: Option<Globs>,
    /// The words of the commands, since a script that one names counts even if no list has it.
    named: BTreeSet<RelPath>,
}

impl SetupInputs {
    fn of(steps: &[Setup]) -> Result<Self> {
        let all_listed = steps.iter().all(|step| !step.inputs.is_empty());
        let globs = all_listed.then(|| Globs::new(steps.iter().flat_map(|step| &step.inputs))).transpose()?;
        let ends_word = |c: char| c.is_whitespace() || "'\"`();<>|&=".contains(c);
        let named =
            steps.iter().flat_map(|step| step.run.split(ends_word)).filter_map(RelPath::new).collect();
        Ok(Self { globs, named })
    }

    fn has(&self, path: &RelPath) -> bool {
        self.globs.as_ref().is_none_or(|globs| globs.matches(path)) || self.named.contains(path)
    }
}

struct SetupRun<'a> {
    runner: &'a Runner,
    base: &'a Base,
    /// The base's files among the inputs, where the key goes by their content.
    files: Vec<RelPath>,
    /// Names the steps, their grants and their inputs.
    key: RunKey,
}

/// Gives the kept result of the `[[setup]]` steps, making it first if need be, or the verdict on one that failed.
///
/// A result that a change could influence serves only that change until it lands. So the steps run on the base alone
/// where the change leaves their inputs as they are, and that result serves every such change.
pub(super) fn set_up(runner: &Runner, base: &Base, change: &Change) -> Result<Made> {
    let project = &runner.project;
    let steps = &project.config.setup;
    if steps.is_empty() {
        return Ok(Continue(None));
    }
    let (inputs, mut files) = (SetupInputs::of(steps)?, Vec::new());
    let source = if inputs.globs.is_some() {
        files.extend(base.files().into_iter().filter(|path| inputs.has(path)));
        content_digest(&base.tree(), &files, change, |path| inputs.has(path))
            .context("read the inputs of the set-up")?
    } else {
        base.content(change, &project.store).unwrap_or_else(never_again)
    };
    let run = SetupRun {
        runner,
        base,
        files,
        key: RunKey::of(RunKind::Setup).with(&(runner.circumstances(), source)),
    };
    if let Some(result) = run.find(tier(runner), change)? {
        return Ok(Continue(Some(result)));
    }
    if !change.is_empty() && !change.paths().any(|path| inputs.has(path)) {
        // Simultaneous verdicts all want this one result, so one makes it and the others wait.
        let turn = File::open(project.store.shelf(Shelf::Runs)?).context("open the set-up results")?;
        lock::take(&turn, "the set-up steps", &runner.control)?;
        match run.make(&Change::default())? {
            // The change may be what mends it.
            Break(verdict) if verdict.colour() == Colour::Red => {}
            made => return Ok(made),
        }
    }
    run.make(change)
}

impl SetupRun<'_> {
    /// A result may name the folder that it was made in, which differs from tier to tier.
    fn key(&self, tier: Tier) -> RunKey {
        self.key.with(&tier)
    }

    fn find(&self, tier: Tier, change: &Change) -> Result<Option<SetupResult>> {
        SetupResult::find(&self.runner.project.store, self.base, &self.key(tier), change.digest())
    }

    fn make(&self, change: &Change) -> Result<Made> {
        let (runner, base, sight) = (self.runner, self.base, Sight::default());
        let plan = LayerPlan {
            base,
            change,
            landing: change,
            sight: &sight,
            needed: None,
            warm: false,
            keeps: false,
            recipe: None,
        };
        runner.on_stage(&WarmStart::plan(runner, plan, None)?.spec, |stage| {
            let tier = tier(runner);
            if let Some(result) = self.find(tier, change)? {
                return Ok(Continue(Some(result)));
            }
            if let Some(verdict) = run_steps(stage)? {
                return Ok(Break(verdict));
            }
            let edited = base
                .manifest()
                .and_then(|manifest| manifest.changes_among(base.project(), self.files.iter()));
            let influence = match !base.is_live() || edited.context("read the project")?.is_empty() {
                true => (!change.is_empty()).then(|| change.digest()),
                // The steps may have seen other inputs than the key says, so no later verdict may find this.
                false => Some(never_again()),
            };
            let result = SetupResult::keep(&runner.project, &stage.layer, &self.key(tier), influence)?;
            Ok(Continue(Some(result)))
        })
    }
}

fn never_again() -> Digest {
    Digest::of(units::unique_name().as_bytes())
}

/// Gives the verdict on the first step that fails.
fn run_steps(stage: &Stage<'_>) -> Result<Option<Verdict>> {
    for step in &stage.runner.project.config.setup {
        let job = Job {
            allow_hosts: step.allow_hosts.clone(),
            fills_caches: true,
            ..stage.runner.job(Program::Shell(step.run.clone()), step.timeout)
        };
        let ran = run_watched(stage, "setup", &job, &mut |_, _| Ok(()))?;
        if let failure @ Some(_) = failed_step("setup", stage, ran, &RelPath::ROOT, true)? {
            return Ok(failure);
        }
    }
    let rewritten = stage.tampering()?.rewritten;
    Ok((!rewritten.is_empty()).then(|| {
        let message = format!("[[setup]] rewrote source: {}", text::some(rewritten));
        Verdict::objecting(Error::new(
            ErrorCode::SourceRewritten,
            message,
            "move that command to [[prepare]]",
        ))
    }))
}
