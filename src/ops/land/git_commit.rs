//! What a landing with `-m` has to know of its git commit beforehand: whether git can make it, and whether it passes by
//! itself. It only adds objects.

use super::queue::label;
use crate::commit::{Committer, HostGit, Landings, Target, checkout};
use crate::ops::steady::{Merging, merge};
use crate::oracle::{self, Finding, FindingKind, Verdict};
use crate::project::config::{self, GuardMode};
use crate::project::policy::Policy;
use crate::scratch::{Base, Runner};
use crate::support::error::{ErrorCode, Result};
use crate::support::text;
use crate::tree::{Change, Globs};

/// Refuses now what git would refuse after the checks. Gives the landings that the commit has to take along, since the
/// change cannot be parted from them, and what to tell the user once it is made.
pub(super) fn rehearse(
    runner: &Runner,
    target: &Target,
    change: &Change,
) -> Result<(Vec<String>, Vec<String>)> {
    let (git, landings, mut along) =
        (HostGit::open(&runner.project)?, Landings(&runner.project.store), Vec::new());
    loop {
        let whole = landings.before(&along, change)?;
        match Committer::new(&git, target)?.rehearse(&whole) {
            Err(error) if error.code == ErrorCode::GitOverlap => {
                along.insert(0, landings.leading_to(&whole, along.first()).ok_or(error)?)
            }
            Err(error) => return Err(error),
            Ok(ignored) => {
                let taken = along
                    .iter()
                    .flat_map(|id| landings.pick(Some(id)))
                    .map(|past| label(&past.provenance, &past.change));
                let taken = (!along.is_empty()).then(|| {
                    format!("the git commit takes along the earlier landing of {}", text::some(taken))
                });
                let ignored = (!ignored.is_empty())
                    .then(|| format!("the git commit leaves out ignored files: {}", text::some(ignored)));
                return Ok((along, taken.into_iter().chain(ignored).collect()));
            }
        }
    }
}

/// Where the user has uncommitted work, the commit's own tree is not the one that `verdict` is about. So that is judged
/// too, and the change is held if it fails. `committed` is what the commit holds.
pub(super) fn judge_alone(
    runner: &Runner,
    policy: &Policy,
    verdict: &mut Verdict,
    committed: &Change,
) -> Result<()> {
    let Some((base, change)) = verdict.green().map(|green| (green.base().clone(), green.change().clone()))
    else {
        return Ok(());
    };
    let head = checkout::base_of(runner, runner.project.head().commit.as_deref(), &base)?;
    let committed = committed.only(|path| base.rules.is_source(path).unwrap_or(true));
    let alone = merge(&committed, &head.tree(), Merging::Allowed, &runner.project.store)?;
    let missing = differences(&base, &change, &head, &alone);
    if missing.is_empty() {
        return Ok(());
    }
    let message =
        format!("the git commit passes only beside your uncommitted work in {}", text::some(&missing));
    let mut finding =
        Finding { flag: "--accept".into(), ..Finding::new(FindingKind::CommitFailsAlone, [], message) };
    if !policy.accepted.covers(finding.id_in(&change)) {
        let checks = Policy {
            guard: GuardMode::Off,
            require_proof: false,
            protect: Globs::default(),
            exits: Vec::new(),
            drafts: None,
            can_land: false,
            overrules: false,
            ..policy.clone()
        };
        let judged = oracle::judge(runner, &head, &alone, &checks)?;
        if judged.has_passed() {
            return Ok(());
        }
        finding.log = judged.first_failure().map(|run| run.full_log.clone());
    }
    verdict.add_findings(vec![finding], &change, policy);
    Ok(())
}

/// The paths at which the tree that was judged differs from the commit's. The config is read from the project for both.
fn differences(base: &Base, change: &Change, head: &Base, alone: &Change) -> Vec<crate::tree::RelPath> {
    let (judged, own) = (base.tree().with(change), head.tree().with(alone));
    let paths = head.unlike().into_iter().filter(|path| path.bytes() != config::FILE.as_bytes());
    paths.filter(|path| judged.entry(path).ok() != own.entry(path).ok()).collect()
}
