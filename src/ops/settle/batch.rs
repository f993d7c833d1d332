//! The changes of one shared run: lays each on those before it, and finds how many of them are green together. It
//! writes only packs.

use std::collections::BTreeMap;
use std::io;

use super::bisect::last_passing;
use super::watch::Watch;
use crate::commit::{Arrival, Provenance, Queue, Rival};
use crate::oracle::{self, Binding, Green, Verdict};
use crate::project::{Project, config};
use crate::support::error::{Context, Error, ErrorKind, Result};
use crate::support::text;
use crate::tree::{self, Change, ChangeBuilder, Delta, RelPath, Root, beneath};

/// Each change starts from the project with those before it applied.
pub(super) struct Stack<'a> {
    project: &'a Project,
    pub arrivals: Vec<Arrival>,
    /// Each as it fits the project by itself.
    alone: Vec<Arrival>,
    /// For each path, the first and the last change that touch it.
    touched: BTreeMap<RelPath, (usize, usize)>,
}

pub(super) struct BatchSearch {
    /// So many changes from the bottom of the stack are green together. The next one, if any, is the culprit.
    pub passed: usize,
    pub green: Option<(Green, Verdict)>,
    /// What the culprit fails beside.
    rival: Option<Rival>,
}

/// Names a change for the owner of another.
pub(super) fn label(provenance: &Provenance, change: &Change) -> String {
    let paths = text::some(change.paths());
    provenance
        .scratch
        .as_ref()
        .map_or(format!("the change to {paths}"), |name| format!("scratch `{name}` ({paths})"))
}

impl<'a> Stack<'a> {
    /// A change that does not fit is left out, and learns why in its own turn. One that edits the config ends the
    /// stack, since those after it would be judged by a policy that is gone.
    pub fn new(project: &'a Project, mut waiting: Vec<Arrival>) -> Result<Self> {
        let own_config = RelPath::ROOT.join(config::FILE);
        waiting.sort_by_key(|arrival| arrival.change.has(&own_config));
        let mut stack = Self { project, arrivals: Vec::new(), alone: Vec::new(), touched: BTreeMap::new() };
        for arrival in waiting {
            match stack.push(arrival) {
                Err(error) if error.kind == ErrorKind::Stopped => return Err(error),
                _ if stack.touched.contains_key(&own_config) => break,
                _ => {}
            }
        }
        Ok(stack)
    }

    fn push(&mut self, mut alone: Arrival) -> Result<()> {
        let (root, merges) = (&self.project.root, alone.wish.merges);
        let clashes = alone.change.clashes(root)?;
        if !clashes.is_empty() && merges {
            alone.change = tree::rebase(&alone.change, root, &self.project.store.packs())?;
        }
        let has = |path: &RelPath| self.touched.contains_key(path);
        let nests = |path: &RelPath| {
            path.folders().any(|top| has(&top)) || beneath(&self.touched, path).next().is_some()
        };
        let shares = alone.change.paths().any(has);
        if alone.change.paths().any(nests) || !merges && (shares || !clashes.is_empty()) {
            return Ok(());
        }
        let change = if shares { self.merged(&alone.change)? } else { alone.change.clone() };
        let index = self.arrivals.len();
        change.paths().for_each(|path| self.touched.entry(path.clone()).or_insert((index, index)).1 = index);
        self.arrivals.push(Arrival { change, ..alone.clone() });
        self.alone.push(alone);
        Ok(())
    }

    /// Moves a change onto the top of the stack. The files that both touch are written to a folder for that.
    fn merged(&self, change: &Change) -> Result<Change> {
        let (room, packs) = (self.project.store.workroom()?, self.project.store.packs());
        let lay_out = || {
            let (top, mut shared) = (Root::open(room.path())?, ChangeBuilder::new(&packs));
            for (path, &(_, last)) in self.touched.iter().filter(|(path, _)| change.has(path)) {
                let earlier = &self.arrivals[last].change;
                std::fs::create_dir_all(room.path().join(path.parent().as_path()))?;
                earlier.files()[path].new.map(|blob| earlier.write(&blob, &top, path)).transpose()?;
            }
            shared.carry(change, |path| self.touched.contains_key(path))?;
            Ok::<_, io::Error>((top, shared.seal()))
        };
        let (top, shared) = lay_out().context("merge the changes")?;
        let (moved, mut whole) = (tree::rebase(&shared, &top, &packs)?, ChangeBuilder::new(&packs));
        let carried =
            whole.carry(change, |path| !shared.has(path)).and_then(|()| whole.carry(&moved, |_| true));
        carried.map(|()| whole.seal()).context("merge the changes")
    }

    /// All of them as one change.
    fn sum(&self) -> Result<Change> {
        let mut builder = ChangeBuilder::new(&self.project.store.packs());
        for (path, &(first, last)) in &self.touched {
            let [first, last] = [first, last].map(|index| &self.arrivals[index].change);
            let old = builder.blob(first, first.files()[path].old).context("merge the changes")?;
            let new = builder.blob(last, last.files()[path].new).context("merge the changes")?;
            builder.set(path.clone(), Delta { old, new });
        }
        Ok(builder.seal())
    }

    /// Judges the whole stack, and bisects if that is not green.
    pub fn search(&self, watch: &Watch<'_>) -> Result<BatchSearch> {
        let judge = |arrivals: Vec<Arrival>| {
            let change = Stack::new(self.project, arrivals)?.sum()?;
            // What the run warns of concerns other callers' changes too, and each has heard its own.
            let runner = watch.runner.branch()?;
            let runner = watch.steady(&runner).unwrap_or(runner);
            let verdict = oracle::judge(&runner, &watch.base, &change, watch.policy)?;
            let binding = verdict
                .isolation()
                .and_then(|how| Binding::new(&runner, &watch.base, &change, watch.policy, how));
            Ok::<_, Error>(
                binding.and_then(|binding| verdict.green(&change, binding)).map(|green| (green, verdict)),
            )
        };
        let all = self.alone.len();
        if let green @ Some(_) = judge(self.alone.clone())? {
            return Ok(BatchSearch { passed: all, green, rival: None });
        }
        let (passed, green) = last_passing(all, |count| judge(self.alone[..count].to_vec()))?;
        let culprit = std::slice::from_ref(&self.alone[passed]);
        let (harmless, _) =
            last_passing(passed + 1, |count| judge([&self.alone[..count - 1], culprit].concat()))?;
        let partner = harmless.checked_sub(1).map(|index| &self.arrivals[index]);
        let rival = partner.map_or(Rival::Tree(watch.base.time), |partner| {
            Rival::Change(label(&partner.wish.provenance, &partner.change))
        });
        Ok(BatchSearch { passed, green, rival: Some(rival) })
    }

    pub fn refuse_culprit(&self, queue: Queue<'_>, search: &BatchSearch) -> Result<()> {
        let ticket = self.arrivals.get(search.passed).and_then(|culprit| culprit.ticket.as_ref());
        ticket.zip(search.rival.as_ref()).map_or(Ok(()), |(ticket, rival)| queue.refuse(ticket, rival))
    }
}
