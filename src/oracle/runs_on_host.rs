//! Finds the files of a change that run outside the fence by themselves. It reads only git's config.

use globset::{GlobBuilder, GlobSetBuilder};

use super::finding::{Finding, FindingKind};
use crate::project::Project;
use crate::tree::{Change, GitConfig, RelPath, Repository};

const LIST: &str = include_str!("runs_on_host.txt");

/// One for each file, so that a long list hides none. Deleting one starts nothing.
pub(crate) fn written(project: &Project, change: &Change) -> Vec<Finding> {
    let patterns = LIST.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let repository = Repository::around(project.root.path());
    let hooks = repository.as_ref().and_then(|repository| {
        let folder =
            repository.top.join(GitConfig::read(&project.host, Some(repository)).path("core.hookspath")?);
        RelPath::within(project.root.path(), &project.host.resolve(&folder))
            .filter(|folder| !folder.is_root())
    });
    let paths =
        Vec::from_iter(change.files().iter().filter(|(_, delta)| delta.new.is_some()).map(|(path, _)| path));
    // Compiling the list takes longer than a small landing, so a pattern is left out unless its plain parts occur.
    let names = String::from_utf8_lossy(&Vec::from_iter(paths.iter().map(|path| path.bytes())).join(&b'/'))
        .into_owned();
    let may_match = |pattern: &&str| {
        pattern
            .split(['{', '}'])
            .step_by(2)
            .flat_map(|plain| plain.split('*'))
            .all(|word| names.contains(word))
    };
    let mut globs = GlobSetBuilder::new();
    for pattern in patterns.filter(may_match) {
        GlobBuilder::new(&format!("**/{pattern}{{,/**}}"))
            .literal_separator(true)
            .empty_alternates(true)
            .build()
            .map(|glob| globs.add(glob))
            .ok();
    }
    let globs = globs.build().unwrap_or_default();
    let runs = |path: &&RelPath| {
        globs.is_match(path.as_path()) || hooks.as_ref().is_some_and(|folder| path.starts_with(folder))
    };
    let finding = |path| {
        Finding::new(
            FindingKind::RunsOnHost,
            [path],
            format!("{path} can run outside the fence without being asked to"),
        )
    };
    paths.into_iter().filter(runs).map(finding).collect()
}
