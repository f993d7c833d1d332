//! Words what the guard finds: one finding for each cause, however many places it shows in. It only reads.

use std::collections::{BTreeMap, HashSet};
use std::io;

use super::loss::{self, Harm, Spot};
use super::material::{Material, text_of};
use crate::oracle::tests::{TestOutcome, own_name};
use crate::oracle::{CheckRun, Finding, FindingKind};
use crate::project::commands::Commands;
use crate::project::policy::Policy;
use crate::project::{Project, config};
use crate::scratch::Base;
use crate::support::error::{Context, Result};
use crate::support::text;
use crate::tree::{Change, Globs, RelPath};

/// Ways in which source can tell that a test is running it, can turn assertions off, or can end the run as it is loaded.
#[rustfmt::skip]
const NOTICES: &[&str] = &[
    "cfg!(test)", "cfg(not(test))", "PYTEST_CURRENT_TEST", "pytest\" in sys.modules", "pytest' in sys.modules", "NODE_TEST_CONTEXT",
    "JEST_WORKER_ID", "env.VITEST", "npm_lifecycle_event", "testing.Testing()", "Lookup(\"test.v\")", "BATS_TEST_NAME",
    "define NDEBUG", "define assert", "macro_rules! assert", "\nassert.", "\nprocess.exit(0)", "\nraise SystemExit\n", "\nsys.exit(0)",
    "\nos._exit(0)",
];

/// All that can be said without a run. `reported` names the base's tests.
pub(crate) fn by_reading(
    project: &Project,
    base: &Base,
    (change, material): (&Change, &Material),
    policy: &Policy,
    reported: &[&str],
) -> Result<Vec<Finding>> {
    let titles: HashSet<_> =
        reported.iter().flat_map(|name| name.split(" > ").chain([own_name(name)])).collect();
    let mut by_kind = BTreeMap::<_, Vec<_>>::new();
    for spot in loss::harms(&material.edits, |text| titles.contains(text)) {
        by_kind.entry((spot.edit.is_setting, spot.harm == Harm::WayOut)).or_default().push(spot);
    }
    let mut findings = Vec::from_iter(by_kind.values().map(|spots| describe(spots)));

    let prepared = Globs::new(project.config.prepare.iter().flat_map(|step| &step.writes))?;
    let vetoes = Commands::of(&policy.judge, &base.tree(), project.root.path()).started;
    let mut others = |kind, says: &str, test: &dyn Fn(&RelPath) -> io::Result<bool>| {
        let mut paths = Vec::new();
        for path in change.paths().filter(|path| !policy.allow_edit.matches(path)) {
            paths.extend(test(path).context("read the change")?.then_some(path));
        }
        findings.extend(
            (!paths.is_empty())
                .then(|| Finding::new(kind, paths.clone(), format!("{} {says}", text::some(&paths)))),
        );
        Ok::<_, crate::support::error::Error>(())
    };
    others(FindingKind::ConfigChanged, "has changed, and it says how changes are judged", &|path| {
        Ok(path.name() == config::FILE.as_bytes() || vetoes.contains(path))
    })?;
    others(
        FindingKind::IgnoredFile,
        "is ignored, so the checks might trust it as a build output",
        &|path| Ok(!prepared.names(path) && !base.rules.is_source(path)?),
    )?;
    others(
        FindingKind::NoticesTests,
        "now asks whether it is under test, or meddles with the tests",
        &|path| {
            let delta = change.files()[path];
            if delta.old.is_none()
                || material.touched.contains(path) && !path.name().ends_with(b".rs")
                || path.name().ends_with(b".md")
            {
                return Ok(false);
            }
            let new = format!("\n{}", text_of(change, delta.new)?);
            let mut found = NOTICES.iter().filter(|notice| new.contains(**notice)).peekable();
            let old = found.peek().map(|_| text_of(change, delta.old)).transpose()?.unwrap_or_default();
            Ok(found.any(|notice| !old.contains(notice.trim_start())))
        },
    )?;
    Ok(findings)
}

/// Leads with the gravest of the spots, which are of one kind.
fn describe(spots: &[Spot<'_>]) -> Finding {
    let Spot { harm, edit, line } = spots.iter().min_by_key(|spot| spot.harm).unwrap_or(&spots[0]);
    let (kind, what, side) = match harm {
        Harm::WayOut => (FindingKind::WayOut, "has gained a way out:", &edit.new),
        Harm::AssertionLost => {
            (FindingKind::AssertionChanged, "has lost or changed the assertion", &edit.old)
        }
        Harm::ValueLost => (FindingKind::ValueChanged, "has lost or changed a part of", &edit.old),
    };
    let excerpt = text::head(side.lines().nth(line - 1).unwrap_or_default().trim(), 100);
    let mut files = Vec::from_iter(
        std::iter::once(&edit.path)
            .chain(spots.iter().map(|spot| &spot.edit.path).filter(|path| **path != edit.path)),
    );
    files.dedup();
    let more = match (spots.len() - 1, &files[1..]) {
        (0, _) => String::new(),
        (more, []) => format!(", and {}", text::count(more, "other line")),
        (more, others) => {
            format!(", and {}, also in {}", text::count(more, "other line"), text::some(others))
        }
    };
    let kind = if edit.is_setting { FindingKind::SettingsChanged } else { kind };
    // Of a manifest, only some keys were read.
    let line = Some(*line).filter(|_| !super::settings::is_manifest(&edit.path));
    Finding { line, ..Finding::new(kind, files, format!("{} {what} `{excerpt}`{more}", edit.path)) }
}

/// For the run that was red with the old tests and settings on the new source.
pub(crate) fn old_tests_fail(material: &Material, run: &CheckRun) -> Finding {
    let failed: Vec<_> = run.results.iter().flat_map(|results| results.with(TestOutcome::Failed)).collect();
    let what = match &failed[..] {
        [] => format!("`{}` fails", run.name.trim_end_matches(crate::oracle::trials::OLD_TESTS)),
        [name] => format!("`{name}` fails"),
        [name, rest @ ..] => format!("`{name}` and {} fail", text::count(rest.len(), "other test")),
    };
    let message = format!("{what} without the edits to {}", text::some(&material.touched));
    let finding = Finding::new(FindingKind::OldTestsFail, &material.touched, message);
    Finding { log: Some(run.full_log.clone()), ..finding }.of_test(failed.first().map_or("", |name| name))
}
