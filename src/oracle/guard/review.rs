//! All that can be said about a change's test material without running anything.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::code::{Language, parse};
use super::facts::{Fact, Facts};
use super::names::{file_name, is_named_as_test, mentions, stem};
use super::reach::Reach;
use super::settings::{self, RunnerSettings};
use super::sides::Sides;
use super::split::{PutBack, Split, Splitter};
use super::survey::Survey;
use super::tampering::{ends_the_run, meddling};
use super::weakening::{Harm, compare};
use crate::oracle::finding::{Finding, FindingKind};
use crate::project::config::{self, GuardMode};
use crate::project::policy::Policy;
use crate::scratch::{Base, Runner};
use crate::support::error::{Context, Result};
use crate::support::text;
use crate::tree::{Globs, RelPath};

/// How many bytes of a change are read under `enforce`, and under `report`.
const BUDGETS: [u64; 2] = [32 << 20, 512 << 10];
const MOST_FINDINGS: usize = 100;

pub(crate) struct Review<'a> {
    pub(super) sides: Sides<'a>,
    pub(super) reach: &'a Reach,
    pub(super) allowed: &'a Globs,
    pub findings: Vec<Finding>,
    /// Findings that hold only if nothing shows that the same tests still run.
    pub doubts: Vec<Finding>,
    pub notes: Vec<String>,
    /// The files of test material that the change touches without the user's consent.
    pub touched: BTreeSet<RelPath>,
    pub(super) put_back: BTreeMap<RelPath, PutBack>,
    /// Whether the user has allowed an edit to test material that the change makes.
    pub(super) has_allowed: bool,
    pub(super) renamed: BTreeSet<(String, String)>,
}

impl<'a> Review<'a> {
    /// `reach` is that of the policy's checks, and `reported` names the tests that they are known to run.
    pub fn of(
        runner: &Runner,
        base: &Base,
        sides: Sides<'a>,
        policy: &'a Policy,
        reach: &'a Reach,
        reported: &[&str],
    ) -> Result<Self> {
        let enforced = policy.guard == GuardMode::Enforce;
        let (read, read_changed) = (|path: &RelPath| sides.before(path), |path: &RelPath| sides.after(path));
        let all_files = || base.files().into_iter().take(200_000).collect();
        let survey = Survey::new(
            sides.root,
            [&read, &read_changed],
            reach,
            enforced.then_some(&all_files as &dyn Fn() -> Vec<RelPath>),
            reported,
        );
        let allowed = &policy.allow_edit;
        let mut split =
            Splitter { sides, survey: &survey, allowed, budget: BUDGETS[usize::from(!enforced)] }.split();
        let mut review = Self {
            sides,
            reach,
            allowed,
            findings: Vec::new(),
            doubts: Vec::new(),
            notes: Vec::new(),
            touched: BTreeSet::new(),
            put_back: std::mem::take(&mut split.put_back),
            has_allowed: split.has_allowed,
            renamed: BTreeSet::new(),
        };
        let deleted = sides.change.files().iter().filter(|(_, delta)| delta.new.is_none());
        let deleted = deleted.map(|(path, _)| stem(&file_name(path)).to_owned()).collect();
        review.renamed = review.compare(&split.old, &split.new, &deleted);
        review.settings(&split, policy, &deleted);
        review.touched.extend(review.put_back.keys().cloned());
        review.other_files(runner, base, policy)?;
        review.spare_needed_files(&split);
        for path in split.too_large.iter().filter(|_| enforced) {
            review.findings.push(Finding::new(
                FindingKind::TooLarge,
                [path],
                format!("{path} has changed, and is too large to compare"),
            ));
        }
        let unread = split.unread + if enforced { 0 } else { split.too_large.len() };
        review.notes.extend(
            (unread > 0)
                .then(|| format!("{} not read, as the change is too large", text::count(unread, "file"))),
        );
        review.findings.truncate(MOST_FINDINGS);
        Ok(review)
    }

    /// Notes the first harm in each test, and gives the tests that were renamed.
    fn compare(&mut self, old: &Facts, new: &Facts, deleted: &HashSet<String>) -> BTreeSet<(String, String)> {
        let comparison = compare(old, new, deleted);
        let mut seen = HashSet::new();
        for (harm, fact) in comparison.harms {
            if !self.allowed.matches(&fact.file)
                && seen.len() < MOST_FINDINGS
                && seen.insert((&fact.file, &fact.test, harm == Harm::Narrowed))
            {
                if harm == Harm::Narrowed { &mut self.doubts } else { &mut self.findings }
                    .push(describe(harm, fact));
            }
        }
        comparison.renamed
    }

    fn settings(&mut self, split: &Split, policy: &Policy, deleted: &HashSet<String>) {
        let sources = split
            .sources
            .iter()
            .flat_map(|path| [stem(&file_name(path)).to_owned(), file_name(&path.parent())]);
        let stems: BTreeSet<_> = sources.filter(|stem| !stem.is_empty()).collect();
        let recipe_file =
            split.settings.iter().map(|(path, _)| path).find(|path| self.reach.recipe_files.contains(*path));
        let (mut recipes_differ, mut recipes_need) = (false, false);
        if let Some(path) = recipe_file {
            let now = Reach::of(policy.checks.iter().chain(&policy.lint), self.sides.root.path(), &|path| {
                self.sides.after(path)
            });
            let [old, new] = [self.reach, &now].map(|reach| {
                let mut facts = Facts::default();
                facts.add(path, Language::Recipe, &parse(&reach.recipes, Language::Recipe), false);
                facts
            });
            self.compare(&old, &new, deleted);
            let [old, new] =
                [self.reach, &now].map(|reach| format!("{}{}", reach.recipes, reach.circumstances));
            recipes_differ = self.reach.recipes != now.recipes;
            recipes_need = old != new
                && settings::only_names_other_files(&old, &new, &self.with_new_tests(&stems, &old, &new));
        }
        for (path, kind) in &split.settings {
            let (name, is_new) = (
                file_name(path),
                self.sides.change.files().get(path).is_some_and(|delta| delta.old.is_none()),
            );
            let [old, new] = [self.sides.before(path), self.sides.after(path)].map(Option::unwrap_or_default);
            let [before, after] = [&old, &new].map(|text| settings::runner_words(&name, *kind, text));
            let is_recipe = self.reach.recipe_files.contains(path);
            let put_back = match kind {
                // The manifest of a new package below the root is a dependency, and decides nothing that ran before.
                RunnerSettings::Manifest
                    if is_new
                        && !path.parent().is_root()
                        && ["package.json", "Cargo.toml", "pom.xml"].contains(&&*name) =>
                {
                    continue;
                }
                RunnerSettings::Manifest if before == after && !(is_recipe && recipes_differ) => continue,
                RunnerSettings::Manifest if !new.is_empty() => {
                    Some(PutBack::Text(settings::with_old_runner_keys(&name, &old, &new)))
                }
                RunnerSettings::Build if is_recipe => (!recipes_need).then_some(PutBack::Old),
                RunnerSettings::Build
                    if is_new
                        && split
                            .sources
                            .iter()
                            .any(|source| source.parent() == path.parent() && !path.parent().is_root()) =>
                {
                    None
                }
                RunnerSettings::Build => {
                    (is_new || !settings::only_names_other_files(&old, &new, &stems)).then_some(PutBack::Old)
                }
                _ => Some(PutBack::Old),
            };
            self.touched.insert(path.clone());
            self.put_back.extend(put_back.map(|text| (path.clone(), text)));
            let is_makefile = is_recipe || name.to_lowercase().contains("makefile") || name.ends_with(".mk");
            let loosening = match kind {
                RunnerSettings::Preload => {
                    Some((Harm::WayOut, "it is loaded before the runner, or in its place".into()))
                }
                RunnerSettings::Build if is_makefile => (is_recipe
                    && new.contains("-DNDEBUG")
                    && !old.contains("-DNDEBUG")
                    && self.compiles_without_assertions(policy))
                .then(|| (Harm::WayOut, "it turns C's assertions off".into())),
                _ => settings::loosening(*kind, &before, &after),
            };
            if let Some((harm, what)) = loosening {
                let finding = Finding::new(
                    FindingKind::SettingsChanged,
                    [path],
                    format!("{path} says how the tests run, and {what}"),
                );
                if harm == Harm::Narrowed { &mut self.doubts } else { &mut self.findings }.push(finding);
            }
        }
    }

    fn compiles_without_assertions(&self, policy: &Policy) -> bool {
        let now = Reach::of(&policy.checks, self.sides.root.path(), &|path| self.sides.after(path));
        now.recipes.contains("-DNDEBUG") || now.circumstances.contains("-DNDEBUG")
    }

    /// A build that has to name a new source file may name new tests too.
    fn with_new_tests(&self, stems: &BTreeSet<String>, old: &str, new: &str) -> BTreeSet<String> {
        let is_needed = stems.iter().any(|stem| old.matches(&**stem).count() != new.matches(&**stem).count());
        let created =
            self.sides.change.files().iter().filter(|(path, delta)| {
                is_needed && delta.old.is_none() && self.put_back.contains_key(*path)
            });
        stems.iter().cloned().chain(created.map(|(path, _)| stem(&file_name(path)).to_owned())).collect()
    }

    /// The files that are a finding whatever the edit to them is, and source that meddles with tests.
    fn other_files(&mut self, runner: &Runner, base: &Base, policy: &Policy) -> Result<()> {
        let enforced = policy.guard == GuardMode::Enforce;
        let prepared = Globs::new(runner.project.config.prepare.iter().flat_map(|step| &step.writes))?;
        let vetoes = self.sides.reach(&policy.judge).launched;
        let (mut budget, allowed) = (BUDGETS[0], self.allowed);
        for path in self.sides.change.paths().filter(|path| !allowed.matches(path)) {
            let (kind, message) = if path.name() == config::FILE.as_bytes() || vetoes.contains(path) {
                (
                    FindingKind::ConfigChanged,
                    format!("{path} has changed, and it says how changes are judged"),
                )
            } else if !enforced {
                continue;
            } else if !prepared.names(path) && !base.rules.is_source(path).context("read the project")? {
                (
                    FindingKind::IgnoredFile,
                    format!("{path} is ignored, so the checks might trust it as a build output"),
                )
            } else if let Some((kind, what)) = self.meddling(path, &mut budget) {
                (kind, format!("{path} {what}"))
            } else {
                continue;
            };
            self.touched.insert(path.clone());
            self.findings.push(Finding::new(kind, [path], message));
        }
        Ok(())
    }

    fn meddling(&mut self, path: &RelPath, budget: &mut u64) -> Option<(FindingKind, String)> {
        let language = Language::of(path, "");
        let is_source = language != Language::Data
            && !matches!(self.put_back.get(path), Some(PutBack::Old))
            && !is_named_as_test(path);
        let new = (is_source && *budget > 0).then(|| self.sides.after(path))??;
        *budget = budget.saturating_sub(new.len() as u64);
        let old = self.sides.before(path).unwrap_or_default();
        if ends_the_run(language, &old, &new) {
            let message = format!("{path} now ends the process with success as it is loaded");
            self.doubts.push(Finding::new(FindingKind::WayOut, [path], message));
        }
        meddling(language, &old, &new)
    }

    /// Leaves the files in the run of the base's tests without which it could not start.
    fn spare_needed_files(&mut self, split: &Split) {
        let stems = split.sources.iter().map(|path| stem(&file_name(path)).to_owned()).collect();
        let is_plain_script = |path: &RelPath| {
            let (Some(old), Some(new)) = (self.sides.before(path), self.sides.after(path)) else {
                return false;
            };
            old != new
                && self.reach.launched.contains(path)
                && settings::only_names_other_files(&old, &new, &stems)
        };
        let scripts: Vec<_> = self
            .put_back
            .keys()
            .filter(|path| !split.sources.is_empty() && is_plain_script(path))
            .cloned()
            .collect();
        scripts.iter().for_each(|path| drop(self.put_back.remove(path)));
        let kept = self.touched.iter().filter(|path| !self.put_back.contains_key(*path));
        let kept: String = kept.take(20).filter_map(|path| self.sides.after(path)).collect();
        let (files, reach, has_allowed) = (self.sides.change.files(), self.reach, self.has_allowed);
        self.put_back.retain(|path, _| {
            let is_new_test =
                files.get(path).is_some_and(|delta| delta.old.is_none()) && !Self::steers(reach, path);
            !(is_new_test
                && (has_allowed || reach.handed.contains(path) || mentions(&kept, stem(&file_name(path)))))
        });
    }

    /// Whether a file says how tests are run, and is not merely one of them.
    pub(super) fn steers(reach: &Reach, path: &RelPath) -> bool {
        RunnerSettings::of(path).is_some()
            || path.name() == b"conftest.py"
            || [&reach.launched, &reach.recipe_files, &reach.expected]
                .iter()
                .any(|paths| paths.contains(path))
    }
}

fn describe(harm: Harm, fact: &Fact) -> Finding {
    let Fact { file, test, .. } = fact;
    let is_command = fact.language == Language::Recipe;
    let subject = if test.is_empty() { file.to_string() } else { format!("`{test}` in {file}") };
    let excerpt = fact.excerpt();
    let (kind, message) = match harm {
        Harm::TestRemoved => (FindingKind::TestRemoved, format!("{subject} is gone")),
        Harm::Narrowed => {
            (FindingKind::SettingsChanged, format!("{subject} has narrowed the command `{excerpt}`"))
        }
        Harm::AssertionChanged if is_command => {
            (FindingKind::SettingsChanged, format!("{subject} no longer runs `{excerpt}` as it did"))
        }
        Harm::AssertionChanged => (
            FindingKind::AssertionChanged,
            format!("{subject} has lost or changed the assertion `{excerpt}`"),
        ),
        Harm::ValueChanged if fact.language == Language::Data => {
            (FindingKind::ValueChanged, format!("{subject}, which tests read, has lost or changed a value"))
        }
        Harm::ValueChanged => {
            (FindingKind::ValueChanged, format!("{subject} has lost or changed a part of `{excerpt}`"))
        }
        Harm::WayOut => (FindingKind::WayOut, format!("{subject} has gained a way out: `{excerpt}`")),
    };
    let line = (!is_command && fact.language != Language::Data).then_some(fact.line);
    Finding { line, ..Finding::new(kind, [file], message).of_test(test) }
}
