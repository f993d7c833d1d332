//! Judges a loop's candidate as `apply` would, and moves it onto the project when that changes under it.

use crate::ops;
use crate::oracle::{GreenRecord, Verdict};
use crate::project::policy::Policy;
use crate::scratch::{Base, Runner};
use crate::support::error::{Context, ErrorKind, Result};
use crate::tree::{self, Change};

const MOST_REBASES: usize = 3;

pub(super) struct Trial {
    /// Rebased, if the project moved under it.
    pub change: Change,
    pub verdict: Verdict,
    pub green: Option<GreenRecord>,
}

impl Trial {
    pub fn run(runner: &Runner, mut base: Base, mut change: Change, policy: &Policy) -> Result<Self> {
        let mut rebases = 0;
        loop {
            match ops::settle(runner, base, &change, policy) {
                Ok(settled) => return Ok(Self { green: settled.record(), verdict: settled.verdict, change }),
                Err(error) if error.kind == ErrorKind::Conflict && rebases < MOST_REBASES => rebases += 1,
                Err(error) => return Err(error),
            }
            base = runner.base()?;
            change = tree::rebase(&change, base.root(), &runner.project.store.packs())?;
        }
    }
}

pub(super) fn patch(change: &Change) -> Result<Vec<u8>> {
    let mut diff = Vec::new();
    tree::write_patch(change, &mut diff).map(|()| diff).context("make the diff")
}
