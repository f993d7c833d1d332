//! The landing queue. A change that cannot land at once leaves a ticket and waits. Whoever gets the project's lock
//! judges the waiting changes of its own kind together, lands them and answers their tickets. There is no daemon: a
//! holder that dies leaves the rest to the next.

use std::time::{Duration, Instant};

use super::batch::{Stack, label};
use super::entrant::Entrant;
use super::watch::Drift;
use crate::ErrorCode;
use crate::commit::{Landings, Lock, Queue, Receipt, Rival, Ticket, TicketAnswer};
use crate::ops::landed::after_landing;
use crate::oracle::{Binding, Colour};
use crate::support::digest::{Digest, Hasher};
use crate::support::error::{Context, Error, ErrorKind, Result};
use crate::support::lock::Wait;
use crate::tree::Change;

const POLL: Duration = Duration::from_millis(10);

pub(in crate::ops) enum Fate {
    /// With what the change came to after any merge.
    Landed(Option<Receipt>, Change),
    /// The entrant's verdict says why. With the names of what has landed since it was green.
    Red(Vec<String>),
    /// It was not green in a shared run, beside these.
    Refused(Vec<String>),
}

pub(in crate::ops) struct Queued {
    ticket: Ticket,
    kind: Digest,
    since: Instant,
}

impl Queued {
    pub fn post(entrant: &Entrant<'_>) -> Result<Self> {
        let kind = kind(entrant);
        let ticket = Queue(&entrant.runner().project.store).post(kind, &entrant.arrival)?;
        Ok(Self { ticket, kind, since: Instant::now() })
    }

    pub fn wait(self, entrant: &mut Entrant<'_>) -> Result<Fate> {
        let runner = entrant.runner();
        let (mut wait, mut shares) = (Wait::new(&runner.control), true);
        loop {
            // Taking the lock finishes what an earlier holder left, which may answer the ticket.
            let lock = Lock::try_take(&runner.project);
            if let Some(answer) = self.ticket.answer() {
                return Ok(answered(entrant, answer));
            }
            let Some(lock) = lock? else {
                match wait.pause("the landing queue", || Lock::holder(&runner.project)) {
                    Err(stop) if self.ticket.withdraw() => return Err(stop),
                    // It is being landed, and its caller has to hear of that.
                    Err(_) => std::thread::sleep(POLL),
                    Ok(()) => {}
                }
                continue;
            };
            let mut was_shared = false;
            match self.serve(entrant, &lock, shares, &mut was_shared).transpose() {
                None => {}
                // The cause may lie in another's change.
                Some(Err(error))
                    if was_shared && error.kind != ErrorKind::Stopped && error.code != ErrorCode::Drift =>
                {
                    shares = false;
                }
                Some(fate) => {
                    // While the lock is ours, so that nobody lands what is about to be reported as kept.
                    drop(self.ticket);
                    return fate;
                }
            }
        }
    }

    /// One turn as the holder. `None` if the entrant's own fate is still open.
    fn serve(
        &self,
        entrant: &mut Entrant<'_>,
        lock: &Lock<'_>,
        shares: bool,
        was_shared: &mut bool,
    ) -> Result<Option<Fate>> {
        let (runner, queue) = (entrant.runner(), Queue(&entrant.runner().project.store));
        runner.control.cancel.check()?;
        let mut waiting = queue.waiting(self.kind);
        let is_own = |arrival: &crate::commit::Arrival| arrival.ticket.as_ref() == Some(&self.ticket.name);
        if let Some(green) = entrant.green.as_ref().filter(|_| !shares || waiting.iter().all(is_own))
            && entrant.watch.base.drift().context("read the project")?.is_empty()
        {
            return Ok(Some(Fate::Landed(entrant.land(lock, green)?, entrant.arrival.change.clone())));
        }
        if shares && self.gather(queue, entrant)? {
            waiting = queue.waiting(self.kind);
        }
        entrant.move_to_today()?;
        waiting.retain(|arrival| shares || is_own(arrival));
        if !waiting.iter().any(is_own) {
            return Err(Error::new(
                ErrorCode::Io,
                "the change's ticket has gone from the queue",
                "commit it again",
            ));
        }
        let stack = Stack::new(&runner.project, waiting)?;
        if stack.arrivals.iter().all(is_own) {
            return serve_alone(entrant, lock);
        }
        *was_shared = true;
        let search = stack.search(&entrant.watch)?;
        if let Some((green, verdict)) = &search.green {
            let (drift, batch) = (entrant.watch.drift(verdict)?, &stack.arrivals[..search.passed]);
            if !matches!(drift, Drift::None) {
                return entrant.watch.allow_again(&drift, true).map(|()| None);
            }
            if !queue.claim(batch) {
                return Ok(None);
            }
            let receipts = lock.land(green, batch)?;
            after_landing(runner, green);
            if let Some((own, receipt)) = batch.iter().zip(receipts).find(|(arrival, _)| is_own(arrival)) {
                // If this fails, the next holder finds the same again.
                let _ = stack.refuse_culprit(queue, &search);
                return Ok(Some(shared(entrant, receipt, own.change.clone())));
            }
        }
        stack.refuse_culprit(queue, &search).map(|()| None)
    }

    /// Waits for peers that are still in their first run: while they keep coming, and at most as long as a run takes.
    /// Says whether there were any.
    fn gather(&self, queue: Queue<'_>, entrant: &Entrant<'_>) -> Result<bool> {
        let (mut count, mut last) = (0, Instant::now());
        while queue.expects_more() && self.since.elapsed() < entrant.took && last.elapsed() < entrant.took / 4
        {
            entrant.runner().control.cancel.sleep(POLL)?;
            let now = queue.names(self.kind).len();
            if std::mem::replace(&mut count, now) < now {
                last = Instant::now();
            }
        }
        Ok(count > 0)
    }
}

/// The second run of a change that has nobody to share it with.
fn serve_alone(entrant: &mut Entrant<'_>, lock: &Lock<'_>) -> Result<Option<Fate>> {
    let change = entrant.arrival.change.clone();
    entrant.verdict = entrant.watch.judge_once_or_twice(&change, false)?;
    if entrant.verdict.colour() != Colour::Green {
        return Ok(Some(Fate::Red(landed_since(entrant, entrant.watch.base.time))));
    }
    let drift = entrant.watch.drift(&entrant.verdict)?;
    if !matches!(drift, Drift::None) {
        entrant.watch.require_fit(&change)?;
        return entrant.watch.allow_again(&drift, true).map(|()| None);
    }
    let green = entrant.watch.bind(&change, &entrant.verdict);
    green.map(|green| Ok(Fate::Landed(entrant.land(lock, &green)?, change))).transpose()
}

fn answered(entrant: &Entrant<'_>, answer: TicketAnswer) -> Fate {
    match answer {
        TicketAnswer::Refused(Rival::Tree(time)) => Fate::Refused(landed_since(entrant, time)),
        TicketAnswer::Refused(Rival::Change(name)) => Fate::Refused(vec![name]),
        TicketAnswer::Landed(id) => {
            let landing = Landings(&entrant.runner().project.store).load(&id).ok().flatten();
            let (change, git) = landing.map(|landing| (landing.change, landing.provenance.git)).unzip();
            shared(
                entrant,
                Receipt { id, git: git.flatten() },
                change.unwrap_or_else(|| entrant.arrival.change.clone()),
            )
        }
    }
}

fn shared(entrant: &Entrant<'_>, receipt: Receipt, change: Change) -> Fate {
    entrant
        .runner()
        .control
        .warn("it landed after a run of the checks that it shared with other changes".into());
    Fate::Landed(Some(receipt), change)
}

/// Names what landed between the entrant's first run and `end`.
fn landed_since(entrant: &Entrant<'_>, end: Duration) -> Vec<String> {
    let landings = Landings(&entrant.runner().project.store);
    let (ids, later) = (landings.since(entrant.watch.start), landings.since(end));
    let past = ids.iter().filter(|id| !later.contains(id)).filter_map(|id| landings.load(id).ok()?);
    past.filter(|past| !past.is_branch()).map(|past| label(&past.provenance, &past.change)).collect()
}

/// Names how a change is judged and who its git commit is made as. Only changes of one kind share a run.
fn kind(Entrant { watch, .. }: &Entrant<'_>) -> Digest {
    let (runner, nothing) = (watch.runner, Digest::of(b""));
    let judging = watch
        .isolation
        .as_ref()
        .map(|how| Binding::on(runner, nothing, &Change::default(), watch.policy, how));
    let steers_git = |name: &str| {
        name.starts_with("GIT_")
            || ["HOME", "XDG_CONFIG_HOME", "EMAIL", "GNUPGHOME", "SSH_AUTH_SOCK"].contains(&name)
    };
    let git = runner.project.host.vars.iter().filter(|(name, _)| name.to_str().is_some_and(steers_git));
    let rest = (env!("CARGO_PKG_VERSION"), &runner.concealed, watch.policy.use_cache, Vec::from_iter(git));
    Hasher::default().shape(&judging).shape(&rest).finish()
}
