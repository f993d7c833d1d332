//! Remembers the green of a check with `inputs`, for as long as nothing that it depends on changes. It writes only the
//! shelf of greens.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::programs;
use crate::fence::{End, Finished, Isolation, Job, Program};
use crate::oracle::check::CheckRun;
use crate::oracle::command::Ran;
use crate::oracle::log::Log;
use crate::oracle::tests::TestResults;
use crate::project::config::Check;
use crate::project::store::Shelf;
use crate::scratch::outputs::{Makings, SetupResult, content_digest, stood_still};
use crate::scratch::{Base, LayerSpec, Runner};
use crate::support::digest::Hasher;
use crate::support::error::{Context, Result};
use crate::support::files;
use crate::tree::{Change, RelPath, list};

/// What no key can hold, such as the date or a server's answer, counts again after this long.
const LIFETIME: Duration = Duration::from_secs(86_400);
/// Beside the log: the tests that the run named, which a guard still has to see.
const TESTS: &str = "tests-1";

/// The place of one check's green on one set of inputs. It holds the log, under a name that says what was enforced.
pub(super) struct CacheEntry(PathBuf);

fn log_name(isolation: &Isolation) -> String {
    // A run that the host has pushed into a copy is as good as any.
    let in_any_layer = Isolation { backend: crate::fence::Backend::Copy, ..isolation.clone() };
    Hasher::default().shape(&in_any_layer.enforcement()).finish().short()
}

impl CacheEntry {
    pub fn of(
        runner: &Runner,
        makings: Makings<'_>,
        setup: Option<&SetupResult>,
        check: &Check,
        job: &Job,
    ) -> Result<Self> {
        let (Runner { project, grants, options, .. }, Makings { base, change, sight, .. }) =
            (runner, makings);
        let source =
            content_digest(base.root(), &sight.files, change, |_| true).context("read the inputs")?;
        let dependencies = sight.dependency_marks(base).context("read the inputs")?;
        // A run on the base has a name of its own, and is the same run.
        let (mut key, check) = (Hasher::default(), &Check { name: String::new(), ..check.clone() });
        key.field(source.0)
            .shape(&dependencies)
            .field(programs::fingerprint(runner, &check.run, &job.read).0);
        key.shape(&(check, &job.env, &job.input, grants, runner.hidden(), setup.map(SetupResult::name)));
        key.shape(&(&project.config.ignore, options.clean, options.timeout, env!("CARGO_PKG_VERSION")));
        Ok(Self(project.store.shelf(Shelf::Greens)?.join(key.finish().to_string())))
    }

    /// The earlier green, read from its log as if the check had just run.
    pub fn recall(&self, runner: &Runner, base: &Base, check: &Check) -> Result<Option<CheckRun>> {
        let age = self.0.metadata().ok().and_then(|meta| meta.modified().ok()?.elapsed().ok());
        if age.is_none_or(|age| age > LIFETIME) {
            return Ok(None);
        }
        let tests = fs::read(self.0.join(TESTS)).unwrap_or_default();
        let Ok(results) = serde_json::from_slice::<Option<TestResults>>(&tests) else { return Ok(None) };
        let results = results.map(Arc::new);
        // The fence is built around nothing, to see that it enforces what it did.
        let (nothing, root) = (Change::default(), base.root());
        let names = root
            .folder(&RelPath::ROOT)
            .map_err(Into::into)
            .and_then(|top| list(&top))
            .context("read the project")?;
        let hidden = names.into_iter().map(|(name, _)| RelPath::ROOT.join(name)).collect();
        runner.on_stage(&LayerSpec { hidden, ..LayerSpec::plain(base, &nothing) }, |stage| {
            let probe = stage.stream(&Job::new(Program::Probe), &mut |_, _| Ok(()))?;
            let path = runner.project.store.log(&check.name)?;
            if fs::copy(self.0.join(log_name(&probe.isolation)), &path).is_err() {
                return Ok(None);
            }
            let outcome =
                Finished { end: End::Exited(check.expect.into()), duration: Duration::ZERO, ..probe };
            let ran = Ran { outcome, log: Log::open(&path).context("read the log")?, top: stage.top() };
            Ok(Some(CheckRun {
                cached: true,
                results: results.clone(),
                ..CheckRun::read(check, stage, ran, None)?
            }))
        })
    }

    /// Any other result than a green takes an earlier green back. A failure here costs only a run.
    pub fn remember(&self, base: &Base, run: &CheckRun) {
        crate::tree::remove_all(&self.0);
        // The key was made before the run, which saw the live tree.
        if run.is_green() && stood_still(base, run.isolation.backend) {
            let _ = fs::create_dir(&self.0).and_then(|()| {
                fs::write(self.0.join(TESTS), serde_json::to_vec(&run.results.as_deref())?)?;
                files::replace(&self.0.join(log_name(&run.isolation)), &fs::read(&run.log)?, false)
            });
        }
    }
}
