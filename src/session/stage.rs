//! A layer together with the fence around it: the place where a session's commands run.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::Session;
use super::way::Way;
use crate::fence::{self, End, Fence, Isolation, Job, Outcome, Program, Sink, Tier, View};
use crate::oracle::{self, Bench, LogWriter, Ran};
use crate::scratch::{Base, Layer, LayerSpec};
use crate::support::error::{Context, Error, Result};
use crate::support::parallel::locked;
use crate::support::text;
use crate::support::units::Span;
use crate::tree::{Change, RelPath};

pub(crate) struct Stage<'a> {
    pub session: &'a Session,
    pub layer: Layer<'a>,
    way: Way,
}

impl Session {
    /// The paths of the project that no command or edit may see.
    pub fn hidden(&self) -> Vec<RelPath> {
        let root = &self.project.root;
        let hidden = self.grants.hide.iter().filter_map(|path| RelPath::within(root.path(), path));
        let exists = |path: &RelPath| !path.is_root() && root.stat(path).is_ok_and(|stat| stat.is_some());
        hidden.chain(self.concealed.iter().cloned()).filter(exists).collect()
    }

    /// The layer for `change` as the flags ask for it.
    pub fn layer_spec<'a>(&self, base: &'a Base, change: &'a Change) -> LayerSpec<'a> {
        LayerSpec {
            base,
            change,
            clean: self.options.clean,
            setup: None,
            keep_caches: false,
            hidden: self.hidden(),
        }
    }

    /// Builds a fresh layer and does `work` in it. Where the fence cannot be had, both are done again in a lesser way.
    pub fn on_stage<T>(
        &self,
        spec: &LayerSpec<'_>,
        mut work: impl FnMut(&Stage<'_>) -> Result<T>,
    ) -> Result<T> {
        let current = || locked(&self.way);
        loop {
            self.cancel.check()?;
            let way = current().for_base(spec.base, &self.options);
            let stage = Stage {
                session: self,
                layer: Layer::build(&self.project.store, way.backend, spec.clone())?,
                way,
            };
            match work(&stage) {
                Ok(value) => return Ok(value),
                Err(error) => *current() = stage.way.after(error, &self.options)?,
            }
        }
    }

    /// What a command would get, found by building the fence for nothing.
    pub fn probe(&self, base: &Base) -> Result<Isolation> {
        let job = Job::new(Program::Probe);
        self.on_stage(&self.layer_spec(base, &Change::default()), |stage| {
            Ok(stage.stream(&job, &mut |_, _| Ok(()))?.isolation)
        })
    }

    /// The flag wins over a command's own limit, and that over the profile's.
    pub fn time_limit(&self, own: Option<Span>) -> Option<Duration> {
        let own = self.options.timeout.or(own).or(self.grants.limits.time).and_then(Span::limit);
        own.into_iter()
            .chain(self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())))
            .min()
    }

    pub fn job(&self, program: Program, own_limit: Option<Span>) -> Job {
        Job { time: self.time_limit(own_limit), ..Job::new(program) }
    }
}

impl Stage<'_> {
    /// The project's folder as a command sees it.
    pub fn top(&self) -> PathBuf {
        match self.way.tier {
            Tier::Namespaces => self.session.project.root.path().to_owned(),
            _ => self.layer.view().folder.join(View::FILES),
        }
    }

    pub fn stream(&self, job: &Job, sink: &mut Sink<'_>) -> Result<Outcome> {
        let Session { project, grants, options, cancel, .. } = self.session;
        let (host, via) = (&project.host, options.via.as_deref());
        let fence = Fence {
            host,
            grants,
            tier: self.way.tier,
            via,
            project: project.root.path(),
            state: project.store.top(),
            cancel,
        };
        let mut outcome = fence.run(self.layer.view(), job, sink)?;
        if outcome.end == End::Cancelled {
            return Err(Error::stopped());
        }
        outcome.isolation.reason.clone_from(&self.way.reason);
        Ok(outcome)
    }

    /// Runs a job with its output in the log at `path`, and also passed to `also`.
    pub fn logged(&self, path: PathBuf, job: &Job, also: &mut Sink<'_>) -> Result<Ran> {
        let mut log = LogWriter::create(path, &self.session.masker)?;
        let outcome =
            self.stream(job, &mut |stream, bytes| log.write(bytes).and_then(|()| also(stream, bytes)))?;
        if let End::NotStarted(_) = outcome.end {
            log.write(format!("{} {}\n", job.program.line(), outcome.end).as_bytes())
                .context("write the log")?;
        }
        Ok(Ran { outcome, log: log.finish()?, top: self.top() })
    }

    /// Like `logged`, with progress. A failure that the overlay caused sends the work to a copy.
    pub fn watched(&self, name: &str, job: &Job, also: &mut Sink<'_>) -> Result<Ran> {
        let ran = self.shown(name, name, job, also)?;
        self.overlay_failure(&ran)?.filter(|_| !ran.outcome.used_input).map_or(Ok(ran), Err)
    }

    /// Like `watched`, for a command that costs too much to run twice: only the next layer is a copy.
    pub fn watched_once(&self, what: &str, log: &str, job: &Job) -> Result<Ran> {
        let ran = self.shown(what, log, job, &mut |_, _| Ok(()))?;
        if let Some(failure) = self.overlay_failure(&ran)? {
            *locked(&self.session.way) = self.way.after(failure, &self.session.options)?;
        }
        Ok(ran)
    }

    fn shown(&self, what: &str, log: &str, job: &Job, also: &mut Sink<'_>) -> Result<Ran> {
        let Session { observer, project, .. } = self.session;
        let log = project.store.log(log)?;
        observer.started(what);
        let ran = self.logged(log, job, also);
        observer.finished(what);
        ran
    }

    /// Why the command needs a copy, if it does and may have one.
    fn overlay_failure(&self, ran: &Ran) -> Result<Option<Error>> {
        let renamed = self.session.options.picks_backend()
            && ran.outcome.end != End::Exited(0)
            && oracle::suggests_folder_rename(
                ran.log.sample().context("read the log")?,
                &ran.outcome.isolation,
            );
        let why = "a command renamed a folder, which an overlay cannot do";
        Ok(renamed.then(|| Error::fault(fence::NO_OVERLAY, why, "use --backend copy")))
    }
}

impl Bench for Stage<'_> {
    fn run(&self, name: &str, job: Job) -> Result<Ran> {
        self.watched(name, &job, &mut |_, _| Ok(()))
    }

    fn rewritten(&self) -> Result<Vec<RelPath>> {
        let found = self.layer.tampering()?;
        if !found.created.is_empty() {
            self.session.warn(format!(
                "new files that the checks wrote were dropped: {}",
                text::some(&found.created)
            ));
        }
        Ok(found.rewritten)
    }

    fn hints(&self, output: &str, outcome: &Outcome, cwd: &RelPath) -> Vec<String> {
        let top = self.session.project.root.path();
        oracle::hints(output, outcome, &self.session.grants, top, &top.join(cwd.as_path()))
    }
}
