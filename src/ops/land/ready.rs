//! Gets a kept scratch ready to be judged for its landing.

use std::ops::ControlFlow::{self, Break, Continue};

use crate::ErrorCode;
use crate::ops::attempt::Attempt;
use crate::ops::landing::Landing;
use crate::ops::prepare::{prepare, prepared_mark};
use crate::ops::propose::Proposed;
use crate::ops::slot::Slot;
use crate::scratch::{Base, Runner};
use crate::support::error::{Error, Result};
use crate::tree::{self, Change};

/// Gives the base and the prepared change, or the attempt that ends here. With `digest`, it is exactly that change.
pub(in crate::ops) fn ready(
    runner: &Runner,
    slot: &mut Slot<'_>,
    landing: &Landing,
    digest: Option<&str>,
) -> Result<ControlFlow<Attempt, (Base, Change)>> {
    let (base, mut change) = (runner.base()?, slot.change());
    require_digest(&change, digest, "the scratch holds")?;
    match slot.earlier(&base) {
        // A branch starts from `HEAD`, whatever the project's files hold.
        Err(error) if landing.branch.is_some() && error.code == ErrorCode::Conflict => {}
        Err(error) if landing.merges && error.code == ErrorCode::Conflict => {
            change = tree::rebase(&change, base.root(), &runner.project.store.packs())?;
        }
        other => drop(other?),
    }
    if runner.project.config.prepare.is_empty()
        || slot.prepared == Some(prepared_mark(&runner.project, &change))
    {
        return Ok(Continue((base, change)));
    }
    change = match prepare(runner, &base, change)? {
        Proposed { failure: Some(verdict), .. } => return Ok(Break(Attempt { verdict, ..slot.untouched() })),
        prepared => prepared.change,
    };
    slot.prepared = Some(prepared_mark(&runner.project, &change));
    Ok(match require_digest(&change, digest, "[[prepare]] has made it") {
        Err(error) => Break(slot.file(Attempt::of(change).failed(error))),
        Ok(()) => Continue((base, change)),
    })
}

fn require_digest(change: &Change, digest: Option<&str>, how: &str) -> Result<()> {
    if digest.is_none_or(|digest| digest == change.digest().to_string()) {
        return Ok(());
    }
    let message = format!("{how} the change {}, not the one named", change.digest());
    Err(Error::new(ErrorCode::DigestMismatch, message, "look at its diff again before you commit it"))
}
