//! What a kept scratch remembers besides its change, and the ways to read a scratch without waiting for it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::attempt::Outcome;
use super::line::Line;
use crate::oracle::Summary;
use crate::project::policy::{Blockers, Terms};
use crate::project::{Options, Project};
use crate::scratch::{Kept, Scratches, ViewPhase};
use crate::support::digest::Digest;
use crate::support::error::Result;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Note {
    pub verdict: Outcome,
    /// Names the bytes of the base on which it was green.
    pub green_on: Option<Digest>,
    /// `None` until a scratch of an earlier release is next used.
    pub line: Option<Line>,
    /// Of its last verdict.
    pub summary: Option<Summary>,
    /// The ids of the holds that the user was last shown, and of those that they have said yes to.
    #[serde(default)]
    pub shown: BTreeSet<Digest>,
    #[serde(default)]
    pub accepted: BTreeSet<Digest>,
    pub terms: Terms,
    /// The checks' grants.
    pub options: Options,
    /// Names the change and the `[[prepare]]` steps that last ran on it.
    #[serde(default)]
    pub prepared: Option<Digest>,
    #[serde(default)]
    pub blockers: Blockers,
}

impl Default for Note {
    fn default() -> Self {
        let (terms, options, blockers) = Default::default();
        Self {
            verdict: Outcome::Unverified,
            green_on: None,
            line: None,
            summary: None,
            shown: BTreeSet::new(),
            accepted: BTreeSet::new(),
            terms,
            options,
            prepared: None,
            blockers,
        }
    }
}

/// The flags for the fence, on top of those that the scratch remembers, if it exists.
pub(crate) fn recalled_options(
    project: &Project,
    name: Option<&str>,
    given: Options,
    terms: &Terms,
) -> Result<Options> {
    let name = name.filter(|_| !terms.once.reset_policy);
    let kept = name.map(|name| Scratches(&project.store).load::<Note>(name)).transpose()?.flatten();
    Ok(given.over(kept.map(|kept| kept.note.options).unwrap_or_default()))
}

/// The scratch of this name, or the newest, with the work that it holds at this moment. It takes no lock, so it
/// serves while a command runs there.
pub(crate) fn load_scratch(project: &Project, name: Option<&str>) -> Result<Kept<Note>> {
    let scratches = Scratches(&project.store);
    let mut kept = scratches.load::<Note>(&scratches.pick(name)?)?.ok_or_else(|| Scratches::missing(name))?;
    if let Some(view) = kept.view.as_mut().filter(|view| view.state.phase == ViewPhase::Open) {
        let (change, _) = view.seal(project, &kept.change)?;
        if change.digest() != kept.change.digest() {
            kept.change = change;
            kept.note = Note { verdict: Outcome::Unverified, green_on: None, summary: None, ..kept.note };
        }
    }
    Ok(kept)
}
