//! Splits a change into its test material and the rest. It gives what the tests said before and after, and what each
//! file has to hold for the base's tests to run on the change's source.

use std::collections::{BTreeMap, BTreeSet};

use super::code::{Language, parse};
use super::facts::Facts;
use super::inline::{Mixed, RegionContent};
use super::material::Material;
use super::names::{self, file_name};
use super::settings::RunnerSettings;
use super::sides::{LARGEST, Sides};
use super::survey::Survey;
use crate::tree::{Delta, Globs, RelPath};

/// What stands in for a changed file in the run of the base's tests.
#[derive(Clone, Debug)]
pub(super) enum PutBack {
    /// The base's file, or none if the base has none.
    Old,
    Text(String),
}

#[derive(Default)]
pub(super) struct Split {
    pub old: Facts,
    pub new: Facts,
    pub put_back: BTreeMap<RelPath, PutBack>,
    pub settings: Vec<(RelPath, RunnerSettings)>,
    /// The source files that are added or deleted.
    pub sources: BTreeSet<RelPath>,
    /// Test files that are too large to compare.
    pub too_large: Vec<RelPath>,
    /// How many source files were not searched for tests.
    pub unread: usize,
    /// Whether the user has allowed an edit to test material that the change makes.
    pub has_allowed: bool,
    /// Source files with their texts, where tests lie in them or may have moved to them.
    mixed: Vec<(RelPath, String, String)>,
}

pub(super) struct Splitter<'a> {
    pub sides: Sides<'a>,
    pub survey: &'a Survey<'a>,
    pub allowed: &'a Globs,
    /// How many more bytes may be read.
    pub budget: u64,
}

impl Splitter<'_> {
    pub fn split(mut self) -> Split {
        let mut split = Split::default();
        // What the base has is read first, since only that can be weakened.
        let (existing, created): (Vec<_>, Vec<_>) =
            self.sides.change.files().iter().partition(|(_, delta)| delta.old.is_some());
        for (path, delta) in existing.into_iter().chain(created) {
            self.file(path, delta, &mut split);
        }
        self.inline_tests(&mut split);
        split
    }

    fn file(&mut self, path: &RelPath, delta: &Delta, split: &mut Split) {
        let size = [delta.old, delta.new].iter().flatten().map(|blob| blob.size).max().unwrap_or(0);
        let fits = size <= LARGEST.min(self.budget);
        let may_be_code = Language::of(path, "") != Language::Data
            || self.survey.is_run(path)
            || self.survey.is_thorough() && !path.name().contains(&b'.');
        let is_wanted = delta.old.is_some()
            || self.survey.is_thorough()
            || !split.old.all.is_empty()
            || !split.mixed.is_empty();
        let (sides, budget) = (self.sides, &mut self.budget);
        let mut read = || {
            *budget = budget.saturating_sub(size);
            [sides.before(path), sides.after(path)]
        };
        let mut texts =
            (fits && is_wanted && (may_be_code || names::may_hold_examples(path))).then(&mut read);
        let text = texts.iter().flatten().flatten().next().map_or("", String::as_str);
        let material = Material::of(self.survey, path, text);
        if material == Material::Source && (delta.old.is_none() || delta.new.is_none()) {
            split.sources.insert(path.clone());
        }
        let is_allowed = self.allowed.matches(path);
        match material {
            Material::Settings(_) if is_allowed => split.has_allowed = true,
            Material::Settings(kind) => split.settings.push((path.clone(), kind)),
            Material::Tests => {
                texts = texts.or_else(|| (fits && is_wanted).then(&mut read));
                split.has_allowed |= is_allowed;
                if !is_allowed {
                    split.put_back.insert(path.clone(), PutBack::Old);
                    split.too_large.extend((!fits && delta.old.is_some()).then(|| path.clone()));
                }
                let [old, new] = texts.unwrap_or_default();
                self.whole_file(path, old.filter(|_| !is_allowed), new, split);
            }
            Material::Source => match texts {
                Some([old, new]) => {
                    split.mixed.push((path.clone(), old.unwrap_or_default(), new.unwrap_or_default()))
                }
                None => split.unread += usize::from(may_be_code && delta.old.is_some()),
            },
        }
    }

    fn whole_file(&self, path: &RelPath, old: Option<String>, new: Option<String>, split: &mut Split) {
        let is_script = self.survey.reach.scripts.contains(path) || self.survey.reach.started.contains(path);
        let language = match Language::of(path, old.as_ref().or(new.as_ref()).map_or("", String::as_str)) {
            Language::Data if is_script => Language::Shell,
            language => language,
        };
        for (text, facts) in [(old, &mut split.old), (new, &mut split.new)] {
            match text {
                Some(text) if names::is_prose(path) => {
                    facts.add_examples(path, Language::Python, "", &text, 1)
                }
                Some(text) => facts.add(path, language, &parse(&text, language), true),
                None => {}
            }
        }
    }

    fn inline_tests(&self, split: &mut Split) {
        let files = std::mem::take(&mut split.mixed);
        let read =
            |path: &RelPath, text| Mixed::read(text, Language::of(path, text), self.survey.is_run(path));
        let mut code = Vec::new();
        for (path, old, new) in &files {
            if Language::of(path, if old.is_empty() { new } else { old }) == Language::Data {
                self.page(path, old, new, split);
            } else {
                code.push((path, read(path, old), read(path, new), new));
            }
        }
        let homes = |side: usize| {
            let mut homes = BTreeMap::<String, BTreeSet<&RelPath>>::new();
            for (path, old, new, _) in &code {
                for name in [old, new][side].test_names() {
                    homes.entry(name).or_default().insert(path);
                }
            }
            homes
        };
        let (before, after) = (homes(0), homes(1));
        let moved = before
            .iter()
            .filter_map(|(name, homes)| Some((homes, after.get(name).filter(|now| now.is_disjoint(homes))?)));
        // A test that moves with its subject may not build in its old place. It is still compared.
        let moving: BTreeSet<_> = moved.flat_map(|(from, to)| from.union(to)).collect();
        for (path, old, new, text) in &code {
            let restored =
                new.with_tests_of(old).filter(|_| !text.is_empty() && !split.sources.contains(*path));
            let is_allowed = self.allowed.matches(path);
            if is_allowed {
                split.has_allowed |= restored.is_some() || text.is_empty() && !old.regions.is_empty();
            } else if let Some(restored) = restored.filter(|_| !moving.contains(path)) {
                split.put_back.insert((*path).clone(), PutBack::Text(restored));
            }
            let sides = [(old, &mut split.old), (new, &mut split.new)];
            for (mixed, facts) in sides.into_iter().skip(usize::from(is_allowed)) {
                for region in &mixed.regions {
                    match &region.content {
                        RegionContent::Code(statements) => facts.add(path, mixed.language, statements, false),
                        RegionContent::Examples(_)
                            if mixed.language == Language::Python && !self.survey.runs_doctests() => {}
                        RegionContent::Examples(text) => {
                            facts.add_examples(path, mixed.language, region.name(), text, region.line)
                        }
                    }
                }
            }
        }
    }

    /// A page whose examples may be run as tests.
    fn page(&self, path: &RelPath, old: &str, new: &str, split: &mut Split) {
        let language = if old.contains(">>>") { Language::Python } else { Language::Rust };
        let mut sides = [Facts::default(), Facts::default()];
        for (facts, text) in sides.iter_mut().zip([old, new]) {
            facts.add_examples(path, language, "", text, 1);
        }
        let [before, after] = sides.map(|facts| facts.all.iter().map(|fact| fact.key()).collect::<Vec<_>>());
        if before == after || before.is_empty() {
            return;
        }
        let included = format!("{}\")]", file_name(path));
        let is_run = match language {
            Language::Python => self.survey.runs_doctests(),
            _ => self
                .sides
                .before(&path.parent().join("src").join("lib.rs"))
                .is_some_and(|library| library.contains(&included)),
        };
        if is_run && self.allowed.matches(path) {
            split.has_allowed = true;
        } else if is_run {
            split.put_back.insert(path.clone(), PutBack::Old);
            split.old.add_examples(path, language, "", old, 1);
            split.new.add_examples(path, language, "", new, 1);
        }
    }
}
