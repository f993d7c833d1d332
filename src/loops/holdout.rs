//! Keeps the holdout's files from everyone else.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Settings;
use super::named::files_named;
use crate::oracle::Guard;
use crate::project::config::Check;
use crate::scratch::Runner;
use crate::tree::RelPath;

/// What only the holdout sees.
#[derive(Default)]
pub(super) struct Concealed {
    pub inside: Vec<RelPath>,
    pub outside: Vec<PathBuf>,
}

impl Concealed {
    /// A holdout may also name the source under repair, so only what looks like a test of its own counts: a shell
    /// script, a test, or a name that says so. What a visible command names does not.
    pub fn find<'a>(
        runner: &Runner,
        settings: &'a Settings,
        visible: impl Iterator<Item = &'a Check>,
    ) -> Self {
        let (host, top) = (&runner.project.host, runner.project.root.path());
        let Some(holdout) = &settings.holdout else { return Self::default() };
        let known: BTreeSet<_> =
            visible.flat_map(|check| files_named(&check.run, host)).map(|path| host.resolve(&path)).collect();
        let secret = |path: &PathBuf| {
            let shown =
                runner.grants.read.iter().any(|shown| path.starts_with(shown)) || top.starts_with(path);
            let telling = |name: &str| {
                ["holdout", "held", "hidden", "sealed", "secret"]
                    .iter()
                    .any(|word| name.to_lowercase().contains(word))
            };
            let own = match RelPath::within(top, path) {
                Some(inner) => {
                    Guard::is_test(&inner) || inner.name().ends_with(b".sh") || telling(&inner.to_string())
                }
                None => !shown || telling(&path.file_name().unwrap_or_default().to_string_lossy()),
            };
            own && !top.starts_with(path) && !known.iter().any(|known| known.starts_with(path))
        };
        let named = files_named(holdout, host).map(|path| host.resolve(&path)).filter(secret);
        let mut concealed = Self::default();
        for path in named.chain(settings.holdout_file.iter().map(|path| host.resolve(path))) {
            match RelPath::within(top, &path) {
                Some(inner) => concealed.inside.push(inner),
                None => concealed.outside.push(path),
            }
        }
        concealed
    }

    pub fn hide_from(&self, runner: &mut Runner) {
        runner.concealed.extend(self.inside.iter().cloned());
        // The history holds them too.
        runner.concealed.extend((!self.inside.is_empty()).then(|| RelPath::ROOT.join(".git")));
        runner.grants.hide.extend(self.outside.iter().cloned());
    }
}
