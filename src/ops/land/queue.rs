//! Waiting in the landing queue. There is no daemon: a holder of the lock that dies leaves the rest to the next.

use std::time::{Duration, Instant};

use crate::commit::{
    Arrival, Landed, Landings, Lock, Provenance, Queue, Request, Rival, Target, Ticket, TicketAnswer,
};
use crate::oracle::Verdict;
use crate::project::policy::Policy;
use crate::scratch::Runner;
use crate::support::digest::{Digest, Hasher};
use crate::support::error::Result;
use crate::support::lock::Wait;
use crate::support::text;
use crate::tree::Change;

const POLL: Duration = Duration::from_millis(10);

/// A change's place in the queue.
pub(super) struct Place {
    pub ticket: Ticket,
    pub kind: Digest,
    since: Instant,
}

/// How a wait ends.
pub(super) enum Turn<'a> {
    Ours(Lock<'a>),
    /// Another holder has landed it, as this change.
    Landed(Landed, Option<Change>),
    Refused(Rival),
}

impl Place {
    pub fn take(runner: &Runner, kind: Digest, arrival: &Arrival) -> Result<Self> {
        Ok(Self { ticket: Queue(&runner.project.store).post(kind, arrival)?, kind, since: Instant::now() })
    }

    /// Waits for changes that are still in their first run: while they keep coming, and at most as long as a `run` takes.
    pub fn wait_for_peers(&self, runner: &Runner, run: Duration) -> Result<()> {
        let (queue, mut count, mut last) = (Queue(&runner.project.store), 0, Instant::now());
        while queue.expects_more() && self.since.elapsed() < run && last.elapsed() < run / 4 {
            runner.control.cancel.sleep(POLL)?;
            let now = queue.names(self.kind).len();
            if std::mem::replace(&mut count, now) < now {
                last = Instant::now();
            }
        }
        Ok(())
    }
}

/// Waits for the project's lock, or for an answer to the ticket.
pub(super) fn wait<'a>(
    Runner { project, control, .. }: &'a Runner,
    place: Option<&Place>,
) -> Result<Turn<'a>> {
    let mut wait = Wait::new(control);
    loop {
        // Taking the lock finishes what an earlier holder left, which may answer the ticket.
        let lock = Lock::try_take(project);
        match place.and_then(|place| place.ticket.answer()) {
            Some(TicketAnswer::Refused(rival)) => return Ok(Turn::Refused(rival)),
            Some(TicketAnswer::Landed(id)) => {
                let (change, provenance) = Landings(&project.store)
                    .load(&id)
                    .ok()
                    .flatten()
                    .map(|past| (past.change, past.provenance))
                    .unzip();
                return Ok(Turn::Landed(Landed::new(&id, &provenance.unwrap_or_default()), change));
            }
            None => {}
        }
        let paused = match lock? {
            Some(lock) if !control.cancel.raised() => return Ok(Turn::Ours(lock)),
            Some(_lock) => return Err(crate::Error::stopped()),
            None => wait.pause("the landing queue", || Lock::holder(project)),
        };
        match paused {
            Err(stop) if place.is_none_or(|place| place.ticket.withdraw()) => return Err(stop),
            // It is being landed, and its caller has to hear of that.
            Err(_) => std::thread::sleep(POLL),
            Ok(()) => {}
        }
    }
}

/// Names how a change is judged, where it goes and who its git commit is made as. Only changes of one kind share a run.
pub(super) fn kind(
    runner: &Runner,
    policy: &Policy,
    (target, request): (&Target, &Request),
    verdict: &Verdict,
) -> Digest {
    let steers_git = |name: &str| {
        name.starts_with("GIT_")
            || ["HOME", "XDG_CONFIG_HOME", "EMAIL", "GNUPGHOME", "SSH_AUTH_SOCK"].contains(&name)
    };
    let git = Vec::from_iter(
        runner.project.host.vars.iter().filter(|(name, _)| name.to_str().is_some_and(steers_git)),
    );
    let enforced = verdict.isolation().map(|isolation| isolation.enforcement());
    Hasher::default()
        .value(&(
            policy.digest(),
            policy.use_cache,
            runner.circumstances(),
            enforced,
            &policy.accepted,
            target,
            (request.message.is_some(), &request.along),
            git,
        ))
        .finish()
}

/// Names a change for the owner of another.
pub(super) fn label(provenance: &Provenance, change: &Change) -> String {
    let paths = text::some(change.paths());
    provenance
        .scratch
        .as_ref()
        .map_or(format!("the change to {paths}"), |name| format!("scratch `{name}` ({paths})"))
}

/// Names what a change that was first judged at `start` has failed beside.
pub(super) fn names_of(runner: &Runner, rival: Rival, start: Duration) -> Vec<String> {
    match rival {
        Rival::Change(name) => vec![name],
        Rival::Tree(end) => landed_between(runner, start, end),
    }
}

pub(super) fn landed_between(runner: &Runner, start: Duration, end: Duration) -> Vec<String> {
    let landings = Landings(&runner.project.store);
    let (ids, later) = (landings.since(start), landings.since(end));
    let past = ids.iter().filter(|id| !later.contains(id)).filter_map(|id| landings.load(id).ok()?);
    past.filter(|past| !past.is_branch()).map(|past| label(&past.provenance, &past.change)).collect()
}
