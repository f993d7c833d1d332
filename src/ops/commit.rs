//! `commit`, and the last steps of every verb that has a scratch: its work is prepared, and then judged or handed to
//! `land`, and the scratch is told what became of it.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Break, Continue};

use schemars::JsonSchema;
use serde::Serialize;

use super::attempt::{Attempt, Outcome};
use super::land::{Candidate, land};
use super::landing::Landing;
use super::note::Note;
use super::open::{ConfigOf, open_as_remembered};
use super::own_commits::{confirm_side_work, own_commits};
use super::prepare::{prepare, prepared_mark};
use super::propose::Proposed;
use super::report::{Report, SCHEMA};
use super::slot::{Keep, Saving, Slot};
use super::steady::{self, Judged, Merging, merge};
use super::switch;
use crate::commit::{Target, left_behind};
use crate::oracle::{Colour, Verdict};
use crate::project::Project;
use crate::project::policy::{Policy, Terms};
use crate::scratch::{Base, Runner, Scratches, ViewPhase};
use crate::support::control::Control;
use crate::support::digest::Digest;
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::text;
use crate::tree::{Change, Globs, RelPath};

/// What `sandbox commit --json` prints for several scratches, or with `--all`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Committed {
    schema: u32,
    pub scratches: Vec<NamedReport>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct NamedReport {
    pub name: String,
    #[serde(flatten)]
    pub report: Report,
}

/// What of a scratch is to land.
#[derive(Clone, Default)]
pub(crate) struct Selection {
    /// It has to hold the change with this digest.
    pub digest: Option<String>,
    /// Exactly that change lands, so nothing may be merged into it.
    pub exact: bool,
    pub part: Part,
    pub accept: Yes,
}

/// The holds that the user says yes to.
#[derive(Clone, Default)]
pub(crate) enum Yes {
    #[default]
    None,
    LastShown,
    These(BTreeSet<Digest>),
}

#[derive(Clone, Default)]
pub(crate) enum Part {
    #[default]
    All,
    Paths(Globs),
    /// What the user has picked of the work as they saw it.
    Picked(Change),
}

impl Selection {
    pub fn exactly(digest: Option<String>) -> Self {
        Self { exact: digest.is_some(), digest, ..Self::default() }
    }

    fn of(&self, work: &Change) -> Result<Change> {
        self.require_digest(work, "the scratch holds")?;
        match &self.part {
            Part::All => Ok(work.clone()),

            Part::Picked(part) => Ok(part.clone()),
            Part::Paths(globs) => {
                for pattern in globs.patterns() {
                    let own = Globs::new([pattern])?;
                    if !work.paths().any(|path| own.matches(path)) {
                        let hint =
                            format!("nothing has landed; the scratch changes {}", text::some(work.paths()));
                        return Err(Error::usage(
                            format_args!("--only `{pattern}` matches no file of the change"),
                            hint,
                        ));
                    }
                }
                Ok(work.only(|path| globs.matches(path)))
            }
        }
    }

    fn require_digest(&self, change: &Change, how: &str) -> Result<()> {
        if self.digest.as_ref().is_none_or(|digest| *digest == change.digest().to_string()) {
            return Ok(());
        }
        let message = format!("{how} the change {}, not the one named", change.digest());
        Err(Error::new(ErrorCode::DigestMismatch, message, "look at its diff again before you commit it"))
    }
}

/// The scratches that `--all` means, oldest first: those that hold a change, but not what an undo took back.
pub(crate) fn all_names(project: &Project) -> Result<Vec<String>> {
    let scratches = Scratches(&project.store);
    let counts = |name: &String| match scratches.load::<Note>(name) {
        Ok(Some(kept)) => {
            // A command that was killed has left its work in the view. One that still runs is not done.
            let is_open = kept.view.as_ref().is_some_and(|view| view.state.phase == ViewPhase::Open);
            let is_running = kept.view.as_ref().is_some_and(|view| !view.peers().is_empty());
            (is_open || !kept.change.is_empty())
                && !scratches.is_undone(name)
                && (!is_running || kept.note.verdict == Outcome::Green)
        }
        other => other.is_err(),
    };
    let names: Vec<_> = scratches.names().into_iter().rev().filter(counts).collect();
    if names.is_empty() {
        let hint = "`sandbox list` shows the scratches; what an undo took back, or a command still works on, lands only by its name";
        return Err(Error::new(ErrorCode::ScratchNotFound, "no scratch has a change to commit", hint));
    }
    Ok(names)
}

/// Lands one scratch.
pub(crate) fn commit(
    runner: &Runner,
    name: &str,
    terms: &Terms,
    landing: &Landing,
    selection: &Selection,
) -> Report {
    commit_each(&[(name.into(), Ok(runner.clone()))], terms, landing, selection).scratches.remove(0).report
}

/// Lands one scratch with the terms and grants that it remembers.
pub(crate) fn commit_as_remembered(
    project: &Project,
    name: &str,
    landing: &Landing,
    selection: &Selection,
    control: &Control,
) -> Report {
    let runner = control
        .branch()
        .and_then(|control| open_as_remembered(project, name, ConfigOf::for_landing(landing), &control));
    runner.map_or_else(Report::from, |runner| commit(&runner, name, &Terms::default(), landing, selection))
}

/// Lands scratches in this order. Each comes with the runner for its grants, and whatever is wrong with one concerns
/// that one alone. None stays locked while the checks run, so commands there go on.
pub(crate) fn commit_each(
    scratches: &[(String, Result<Runner>)],
    terms: &Terms,
    landing: &Landing,
    selection: &Selection,
) -> Committed {
    let (mut opened, mut candidates) = (Vec::new(), Vec::new());
    for (name, runner) in scratches {
        let slot = runner
            .as_ref()
            .map_err(Error::clone)
            .and_then(|runner| Slot::open_beside(runner, Keep::Named(name), terms.clone())?.existing());
        opened.push(slot.map(|mut slot| {
            let step = take_up(&mut slot, landing, selection)
                .unwrap_or_else(|error| Break(slot.untouched().failed(error)));
            slot.release();
            let step = step.map_continue(|(part, candidate)| {
                candidates.push(candidate);
                part
            });
            (slot, step)
        }));
    }
    let mut attempts = land(candidates, || ()).into_iter();
    let mut conclude = |(mut slot, step): (Slot<'_>, ControlFlow<Attempt, Change>)| match step {
        Break(attempt) => attempt,
        Continue(part) => file(&mut slot, &part, landing, attempts.next().unwrap_or_default()),
    };
    let reports = scratches.iter().zip(opened).map(|((name, runner), opened)| {
        let attempt = opened.map(&mut conclude);
        let report = match runner {
            Ok(runner) => Report::of(runner, || attempt),
            Err(error) => error.clone().into(),
        };
        NamedReport { name: name.clone(), report }
    });
    Committed { schema: SCHEMA, scratches: reports.collect() }
}

/// Gives the part of the work that is to land, and its candidate.
fn take_up<'a>(
    slot: &mut Slot<'a>,
    landing: &Landing,
    selection: &Selection,
) -> Result<ControlFlow<Attempt, (Change, Candidate<'a>)>> {
    slot.policy()?.require_check()?;
    slot.absorb(None)?;
    switch::notice(slot)?;
    let mut part = selection.of(&slot.change())?;
    let is_whole = part.digest() == slot.change().digest();
    let accepted = match &selection.accept {
        Yes::None => BTreeSet::new(),
        Yes::LastShown => slot.shown.clone(),
        Yes::These(ids) => ids.clone(),
    };
    if !accepted.is_subset(&slot.accepted) {
        slot.accepted.extend(accepted);
        slot.save_view()?;
    }
    if is_due(slot, &part) {
        part = match prepared(slot, &slot.base(slot.runner)?, part)? {
            Continue(prepared) => prepared,
            Break(verdict) => return Ok(Break(Attempt { verdict, ..slot.untouched() })),
        };
        if is_whole && !slot.is_open() {
            slot.keep(Saving::unverified(&part, "edits"))?;
        }
        selection.exact.then(|| selection.require_digest(&part, "[[prepare]] has made it")).transpose()?;
    }
    let mut candidate = candidate(slot, slot.runner.base()?, &part, landing, is_whole)?;
    candidate.arrival.request.exact = selection.exact;
    Ok(Continue((if is_whole { slot.change() } else { part }, candidate)))
}

/// A scratch's commits come along only with the whole of its work.
fn candidate<'a>(
    slot: &mut Slot<'a>,
    today: Base,
    change: &Change,
    landing: &Landing,
    is_whole: bool,
) -> Result<Candidate<'a>> {
    let (runner, policy, target) =
        (slot.runner, slot.policy()?, landing.target(&slot.runner.project, &slot.line)?);
    refuse_new_submodule(change)?;
    let mut arrival = landing.arrival(runner, change, &policy, slot.name.as_deref());
    arrival.request.provenance.home = Some(slot.line.home.clone());
    arrival.request.provenance.hosts = slot.hosts().map(|book| book.read().asked).unwrap_or_default();
    if landing.ends_in_git() && is_whole {
        arrival.request.commits = own_commits(slot, &target)?;
    }
    Ok(Candidate { runner, policy, target, today, arrival, verdict: None })
}

/// Its files would land as plain ones, without the repository that they belong to.
fn refuse_new_submodule(change: &Change) -> Result<()> {
    let Some(delta) = change.files().get(&RelPath::ROOT.join(".gitmodules")) else { return Ok(()) };
    let paths = |side| {
        let bytes = change
            .read_side(side)
            .context("read .gitmodules")?
            .map(|content| content.bytes)
            .unwrap_or_default();
        let path = |line: &str| {
            RelPath::new(
                line.trim().strip_prefix("path")?.trim_start().strip_prefix('=')?.trim().trim_matches('"'),
            )
        };
        Ok::<_, Error>(Vec::from_iter(String::from_utf8_lossy(&bytes).lines().filter_map(path)))
    };
    let old = paths(delta.old)?;
    let is_new = |top: &RelPath| {
        !old.contains(top)
            && change.files().iter().any(|(path, delta)| path.starts_with(top) && delta.old.is_none())
    };
    let Some(top) = paths(delta.new)?.into_iter().find(is_new) else { return Ok(()) };
    let hint = format!(
        "run `git submodule add URL {top}` in the project and commit that, and then `sandbox rebase` the scratch"
    );
    Err(Error::new(
        ErrorCode::GitSubmodule,
        format_args!("the change adds the submodule {top}, which only git can fetch"),
        hint,
    ))
}

/// Lands a loop's green. The scratch is its keeper's business.
pub(crate) fn land_green<'a>(
    slot: &mut Slot<'a>,
    landing: &Landing,
    policy: &Policy,
    Judged { change, verdict }: Judged,
) -> Result<Attempt> {
    let today = verdict.green().map(|green| green.base().clone()).filter(|base| base.commit.is_none());
    let mut candidate =
        candidate(slot, today.map_or_else(|| slot.runner.base(), Ok)?, &change, landing, false)?;
    let is_for_target = verdict
        .green()
        .is_some_and(|green| green.base().commit.is_some() == candidate.target.branch().is_some());
    (candidate.policy, candidate.verdict) = (policy.clone(), is_for_target.then_some(verdict));
    let mut attempt = land(vec![candidate], || ()).remove(0);
    attempt.error.take().map_or(Ok(attempt), Err)
}

/// Whether the `[[prepare]]` steps have yet to run on this change.
pub(super) fn is_due(slot: &Slot<'_>, change: &Change) -> bool {
    let project = &slot.runner.project;
    !project.config.prepare.is_empty() && slot.prepared != Some(prepared_mark(project, change))
}

/// The change with what the `[[prepare]]` steps add, or the verdict on one that failed.
pub(super) fn prepared(
    slot: &mut Slot<'_>,
    base: &Base,
    change: Change,
) -> Result<ControlFlow<Verdict, Change>> {
    if !is_due(slot, &change) {
        return Ok(Continue(change));
    }
    let project = &slot.runner.project;
    let Proposed { change, failure } =
        prepare(slot.runner, base, merge(&change, &base.tree(), Merging::Allowed, &project.store)?)?;
    slot.prepared = failure.is_none().then(|| prepared_mark(project, &change));
    Ok(failure.map_or(Continue(change), Break))
}

/// Prepares a change on `base` that is to be the slot's work, and then lands it or keeps it with its verdict.
pub(super) fn finish(
    slot: &mut Slot<'_>,
    base: Base,
    change: Change,
    landing: Option<&Landing>,
) -> Result<Attempt> {
    let (runner, policy) = (slot.runner, slot.policy()?);
    let change = match prepared(slot, &base, change.clone())? {
        Continue(change) => change,
        Break(verdict) if slot.change().digest() == change.digest() => {
            return Ok(Attempt { verdict, ..slot.untouched() });
        }
        // Half-done work is kept, but never in place of a named scratch.
        Break(verdict) => return Ok(slot.aside()?.file(Attempt { verdict, ..Attempt::of(change) })),
    };
    let Some(landing) = landing.filter(|_| !change.is_empty()) else {
        let judged = steady::judge(runner, base, &change, &policy);
        return Ok(slot.file(judged.map_or_else(|error| Attempt::of(change).failed(error), Attempt::judged)));
    };
    let is_saved = |slot: &Slot<'_>| slot.change().digest() == change.digest();
    if slot.note.is_some() && !is_saved(slot) {
        slot.keep(Saving::unverified(&change, "edits"))?;
    }
    let today = if base.is_live() && base.commit.is_none() { base } else { runner.base()? };
    let attempt = match candidate(slot, today, &change, landing, true) {
        Err(error) => Attempt::of(change.clone()).failed(error),
        // If the saving fails, the change can still land, or be kept afterwards.
        Ok(candidate) => land(vec![candidate], || {
            _ = (!is_saved(slot)).then(|| slot.keep(Saving::unverified(&change, "edits")))
        })
        .remove(0),
    };
    Ok(if is_saved(slot) || attempt.is_in_target() {
        file(slot, &change, landing, attempt)
    } else {
        slot.file(attempt)
    })
}

/// Tells the scratch what became of `part` of its work. Commands may have run there meanwhile.
fn file(slot: &mut Slot<'_>, part: &Change, landing: &Landing, mut attempt: Attempt) -> Attempt {
    let mut file = || {
        slot.acquire(&crate::support::control::Control::new()?)?;
        slot.absorb(None)?;
        if attempt.is_in_target() && !part.is_empty() {
            confirm_side_work(slot)?;
            tell_what_stays(slot, part, landing);
            return slot.shed(part, attempt.landed.as_ref());
        }
        // A mistake in the flags, or a conflict, costs the scratch no verdict.
        if slot.note.is_some() && slot.change().digest() == part.digest() && attempt.error.is_none() {
            file_verdict(slot, &mut attempt)?;
        } else if slot.note.is_some() && attempt.outcome() == Outcome::Held {
            slot.shown = attempt.verdict.holds().filter_map(|finding| finding.id).collect();
            slot.save_view()?;
        }
        Ok::<_, Error>(slot.note.is_some())
    };
    let stays = file().unwrap_or_else(|error| {
        slot.runner.control.warn(format!("the scratch stays as it was: {error}"));
        true
    });
    Attempt { scratch: slot.name.clone().filter(|_| stays), ..attempt }
}

/// Keeps the verdict of a landing that did not happen. A red that only the target's other files bring about is not
/// the scratch's, which keeps its own.
fn file_verdict(slot: &mut Slot<'_>, attempt: &mut Attempt) -> Result<()> {
    let (runner, work) = (slot.runner, slot.change());
    let others = match &attempt.base {
        Some(target) if slot.view.is_some() && attempt.verdict.colour() == Colour::Red => {
            let own = slot.base(runner)?;
            Some((target.differences(&own)?, own)).filter(|(others, _)| !others.is_empty())
        }
        _ => None,
    };
    let Some((others, own)) = others else {
        let saving = Saving {
            work: &work,
            outcome: attempt.outcome(),
            verdict: Some(&attempt.verdict),
            what: Some("verdict"),
        };
        return slot.keep(saving).map(drop);
    };
    let alone =
        Attempt::judged(steady::judge(runner, own, &work, &Policy { recalls: true, ..slot.policy()? })?);
    if alone.verdict.colour() != Colour::Red {
        let (name, paths) = (slot.name.as_deref().unwrap_or_default(), text::some(others));
        let message = format!(
            "the scratch passes by itself, and fails beside what has changed in the project since: {paths}"
        );
        let hint = format!(
            "finish or set aside those edits and land it again, or `sandbox rebase {name}` brings them into the scratch"
        );
        attempt.verdict.objection.get_or_insert(Error::new(ErrorCode::RedBeside, message, hint));
    }
    slot.keep(Saving { work: &work, outcome: alone.outcome(), verdict: Some(&alone.verdict), what: None })
        .map(drop)
}

/// Says what of the scratch has not landed, and how its commits can still be had.
fn tell_what_stays(slot: &mut Slot<'_>, part: &Change, landing: &Landing) {
    let (Some(view), control) = (&slot.view, &slot.runner.control) else { return };
    left_behind(&view.own_files(), part).into_iter().for_each(|note| control.warn(note));
    let goes = !view.state.side_work && !slot.is_running() && slot.change().digest() == part.digest();
    if goes
        && !landing.ends_in_git()
        && let Some(tip) = own_commits(slot, &Target::Checkout).unwrap_or_default().ids.last()
    {
        control.warn(format!(
            "without -m or --branch only the files land; `git branch NAME {}` keeps the scratch's commits",
            text::head(tip, 12)
        ));
    }
}
