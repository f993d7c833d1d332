//! The changes of one shared run: lays each on those before it, and finds how many of them are green together. It
//! writes only packs.

use super::bisect::last_passing;
use super::queue::label;
use crate::commit::{Arrival, Rival};
use crate::ops::steady::{self, Merging};
use crate::oracle::Green;
use crate::project::config;
use crate::project::store::Store;
use crate::scratch::Base;
use crate::support::error::{ErrorKind, Result};
use crate::tree::{self, Change, RelPath, Tree};

pub(super) struct Stack<'a> {
    base: &'a Base,
    store: &'a Store,
    /// Each starts from the base with those before it applied.
    pub arrivals: Vec<Arrival>,
    /// The same, as they came.
    unmerged: Vec<Arrival>,
}

pub(super) struct Found {
    /// So many changes from the bottom of the stack are green together.
    pub passed: usize,
    pub green: Option<Green>,
    /// The ticket of the next one, and what that fails beside.
    pub culprit: Option<(String, Rival)>,
}

pub(super) fn merge(arrival: &Arrival, tree: &Tree<'_>, store: &Store) -> Result<Change> {
    steady::merge(
        &arrival.change,
        tree,
        if arrival.request.exact { Merging::Refused } else { Merging::Allowed },
        store,
    )
}

impl<'a> Stack<'a> {
    /// A change that does not fit, or of which nothing is left, is left out and learns that in its own turn. One that
    /// edits the config ends the stack, since those after it would be judged by a policy that is gone.
    pub fn new(base: &'a Base, mut waiting: Vec<Arrival>, store: &'a Store) -> Result<Self> {
        let own_config = RelPath::ROOT.join(config::FILE);
        waiting.sort_by_key(|arrival| arrival.change.has(&own_config));
        let (mut stack, mut tree) =
            (Self { base, store, arrivals: Vec::new(), unmerged: Vec::new() }, base.tree());
        for arrival in waiting {
            let change = match merge(&arrival, &tree, store) {
                Err(error) if error.kind == ErrorKind::Stopped => return Err(error),
                Ok(change) if !change.is_empty() => change,
                _ => continue,
            };
            tree = tree.with(&change);
            let is_last = change.has(&own_config);
            stack.arrivals.push(Arrival { change, ..arrival.clone() });
            stack.unmerged.push(arrival);
            if is_last {
                break;
            }
        }
        Ok(stack)
    }

    /// Judges the whole stack, and bisects if that is not green.
    pub fn search(&self, judge: impl Fn(&Base, &Change) -> Result<Option<Green>> + Sync) -> Result<Found> {
        let judge = |arrivals: &[Arrival]| {
            judge(
                self.base,
                &tree::chain(arrivals.iter().map(|arrival| &arrival.change), &self.store.packs())?,
            )
        };
        let all = self.arrivals.len();
        if let green @ Some(_) = judge(&self.arrivals)? {
            return Ok(Found { passed: all, green, culprit: None });
        }
        let (passed, green) = last_passing(all, |count| judge(&self.arrivals[..count]))?;
        let culprit = &self.unmerged[passed..=passed];
        let (harmless, _) = last_passing(passed + 1, |count| {
            judge(
                &Stack::new(self.base, [&self.unmerged[..count - 1], culprit].concat(), self.store)?.arrivals,
            )
        })?;
        let partner = harmless.checked_sub(1).map(|index| &self.arrivals[index]);
        let rival = partner.map_or(Rival::Tree(self.base.time), |partner| {
            Rival::Change(label(&partner.request.provenance, &partner.change))
        });
        Ok(Found { passed, green, culprit: culprit[0].ticket.clone().map(|ticket| (ticket, rival)) })
    }
}
