//! Remembers checks that both passed and failed on the same code, so that trying again cannot make them a green.

use super::verdict::{Colour, Verdict};
use crate::ErrorCode;
use crate::project::policy::Policy;
use crate::project::store::{Shelf, Store};
use crate::scratch::Base;
use crate::support::digest::Hasher;
use crate::support::error::Error;
use crate::tree::{Change, Manifest};

/// Where a green has to repeat, this notes a flaky verdict, and turns down a later green on the same code.
pub(super) fn recall(store: &Store, base: &Base, change: &Change, policy: &Policy, verdict: &mut Verdict) {
    if policy.repeats < 2 {
        return;
    }
    let mut code = Hasher::default();
    code.field(change.digest().0).shape(&base.manifest().map(Manifest::digest)).shape(&policy.checks);
    let mark = format!("flaky-{}", code.finish());
    if verdict.repeats.iter().any(|run| run.1) && verdict.repeats.iter().any(|run| !run.1) {
        verdict.flaky = true;
        let _ = store.shelf(Shelf::Reds).map(|shelf| std::fs::File::create(shelf.join(mark)));
    } else if verdict.colour() == Colour::Green && store.path(Shelf::Reds).join(mark).exists() {
        let message = "the checks are flaky: they have both passed and failed on this same code";
        verdict.objection =
            Some(Error::new(ErrorCode::Flaky, message, "mend the cause, or accept it with --reset-policy"));
        verdict.flaky = true;
    }
}
