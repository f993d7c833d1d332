//! Splits a change into what judges it and its source, and makes the two mixes of old and new that the checks also run on.
//! It writes only packs.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::inline::{self, RustFile};
use super::loss::Edit;
use super::settings;
use super::tokens::Style;
use crate::project::commands::Commands;
use crate::project::config::test_names::{has_name, is_named_as_test};
use crate::project::policy::Policy;
use crate::project::store::Store;
use crate::support::text;
use crate::tree::{self, Blob, Change, ChangeBuilder, Content, Delta, Mode, RelPath};

/// A larger file is compared only as a whole.
const LARGEST: u64 = 2 << 20;
/// Written for people, wherever they lie.
const PROSE: [&str; 5] = ["README*", "LICENSE*", "CHANGE*", ".git*", "/docs"];

/// What a file is to the checks.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Tests,
    Settings,
    Manifest,
    /// Source that may hold tests.
    Rust,
    Source,
    Prose,
}

/// What a mix has at a path, in place of the change's file.
enum Instead {
    Old,
    Text(String),
}

#[derive(Default)]
pub(crate) struct Material {
    /// For the rule on tokens.
    pub(super) edits: Vec<Edit>,
    /// The tests and settings that the change touches without the user's consent.
    pub touched: BTreeSet<RelPath>,
    /// Whether it touches others, with that consent.
    pub(super) has_allowed: bool,
    /// Whether any of `touched` says how tests run, and is not merely one of them.
    pub steers: bool,
    pub touches_source: bool,
    /// The new source with the old tests and settings, unless that is the change itself.
    pub with_old_tests: Option<Change>,
    /// The new tests on the old source, if the change has both.
    pub without_source: Option<Change>,
}

/// How the files of a change are told apart.
pub(crate) struct Sorting<'a> {
    pub policy: &'a Policy,
    pub commands: &'a Commands,
    /// The names of the tests that ran, as far as they are known. Some runners start them with the file.
    pub reported: &'a [&'a str],
}

impl Sorting<'_> {
    fn part(&self, path: &RelPath) -> Part {
        let end = path.as_path().extension().and_then(|end| end.to_str()).unwrap_or_default();
        match end {
            _ if settings::is_setting(path, self.commands) => Part::Settings,
            _ if settings::is_manifest(path) => Part::Manifest,
            _ if self.is_test(path) || path.name() == b"conftest.py" => Part::Tests,
            "rs" => Part::Rust,
            _ if is_prose(path) => Part::Prose,
            _ => Part::Source,
        }
    }

    fn is_test(&self, path: &RelPath) -> bool {
        let is_reported = || {
            let file = path.to_string();
            let module = format!("{}.", file.trim_end_matches(".py").replace('/', "."));
            let defines = |name: &&str| {
                // An example in documentation is named after its module.
                let own = name.strip_prefix(&file).and_then(|rest| {
                    rest.strip_prefix("::")
                        .filter(|own| !own.split('[').next().unwrap_or(own).contains('.'))
                        .or(rest.strip_prefix(" > "))
                });
                own.is_some()
                    || file.ends_with(".py")
                        && name.strip_prefix(&module).is_some_and(|own| own.matches('.').count() == 1)
            };
            self.reported.iter().any(defines)
        };
        let by_default = || {
            is_named_as_test(path)
                || self.commands.named.contains(path) && !self.commands.mention("doctest")
                || is_reported()
        };
        let is_prose = PROSE[..4].iter().any(|name| has_name(path, name));
        !is_prose && self.policy.tests.as_ref().map_or_else(by_default, |tests| tests.matches(path))
    }

    fn runs_doctests(&self, path: &RelPath) -> bool {
        let start = format!("{path}::");
        self.commands.mention("doctest")
            || self.commands.mention("--doctest-modules")
            || self.reported.iter().any(|name| name.starts_with(&start))
    }
}

pub(crate) fn is_prose(path: &RelPath) -> bool {
    [".md", ".rst", ".adoc"].iter().any(|end| path.name().ends_with(end.as_bytes()))
        || PROSE.iter().any(|name| has_name(path, name))
}

/// What cannot be compared as text stands as one word, its hash.
pub(super) fn text_of(change: &Change, side: Option<Blob>) -> io::Result<String> {
    let Some(blob) = side else { return Ok(String::new()) };
    let bytes = (blob.size <= LARGEST)
        .then(|| change.read(&blob))
        .transpose()?
        .map(|content| text::decode_input(&content.bytes).into_owned());
    Ok(bytes
        .filter(|bytes| !bytes.contains(&0))
        .map_or_else(|| format!("0x{}", blob.sha256), |bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

impl Material {
    pub fn of(change: &Change, sorting: &Sorting<'_>, store: &Store) -> io::Result<Self> {
        let (mut material, mut old_tests, mut old_source) =
            (Self::default(), BTreeMap::new(), BTreeMap::new());
        let rust = change.only(|path| path.name().ends_with(b".rs"));
        let (moves, mut has_new_tests) = (tree::moves(&rust)?, false);
        for (path, delta) in change.files() {
            let (part, read) = (sorting.part(path), |side| text_of(change, side));
            let both = |pick: &dyn Fn(&str) -> String| {
                Ok::<_, io::Error>((pick(&read(delta.old)?), pick(&read(delta.new)?)))
            };
            let (mut style, mut put_back) = (Style::Commands, Some(Instead::Old));
            let (old, new) = match part {
                Part::Tests | Part::Settings => {
                    let (old, new) = both(&str::to_owned)?;
                    style = Some(Style::of(path, &old))
                        .filter(|own| part == Part::Tests || *own != Style::Data)
                        .unwrap_or(style);
                    // A script needs no `#!` where a check names its interpreter.
                    style = if style == Style::Data && sorting.commands.started.contains(path) {
                        Style::Commands
                    } else {
                        style
                    };
                    (old, new)
                }
                Part::Manifest => both(&|text| settings::steering(path, text, sorting.commands))?,
                Part::Rust => {
                    let (old, new) = both(&str::to_owned)?;
                    let origin = moves.get(path).map(|from| read(change.files()[*from].old)).transpose()?;
                    let (before, after) = (RustFile::read(&old), RustFile::read(&new));
                    let earlier = origin.as_deref().map(RustFile::read);
                    put_back = after
                        .with_tests_of(earlier.as_ref().unwrap_or(&before))
                        .filter(|_| delta.new.is_some())
                        .map(Instead::Text);
                    if !before.has_source_of(&after) {
                        material.touches_source = true;
                        old_source.insert(
                            path,
                            before
                                .with_tests_of(&after)
                                .filter(|_| delta.old.is_some())
                                .map_or(Instead::Old, Instead::Text),
                        );
                    }
                    style = Style::Slashes;
                    (before.test_text(), after.test_text())
                }
                Part::Source | Part::Prose => {
                    material.touches_source |= part == Part::Source;
                    old_source.insert(path, Instead::Old);
                    (style, put_back) = (Style::Data, None);
                    if sorting.runs_doctests(path) { both(&inline::doctests)? } else { Default::default() }
                }
            };
            if !matches!(part, Part::Tests | Part::Settings)
                && old.split_whitespace().eq(new.split_whitespace())
            {
                continue;
            }
            has_new_tests |= matches!(part, Part::Tests | Part::Rust) && !new.trim().is_empty();
            if sorting.policy.allow_edit.matches(path) {
                material.has_allowed = true;
                continue;
            }
            let is_setting = matches!(part, Part::Settings | Part::Manifest);
            material.steers |= is_setting || sorting.commands.started.contains(path);
            material.touched.insert(path.clone());
            old_tests.extend(put_back.map(|instead| (path, instead)));
            material.edits.push(Edit { path: path.clone(), style, old, new, is_setting });
        }
        material.with_old_tests =
            (!old_tests.is_empty()).then(|| mix(change, &old_tests, store)).transpose()?;
        material.without_source = (has_new_tests && material.touches_source)
            .then(|| mix(change, &old_source, store))
            .transpose()?;
        Ok(material)
    }
}

fn mix(change: &Change, others: &BTreeMap<&RelPath, Instead>, store: &Store) -> io::Result<Change> {
    if others.values().all(|instead| matches!(instead, Instead::Old)) {
        return Ok(change.only(|path| !others.contains_key(path)));
    }
    let mut builder = ChangeBuilder::new(&store.packs());
    builder.carry(change, |path| !others.contains_key(path))?;
    for (&path, instead) in others {
        if let Instead::Text(text) = instead {
            let new =
                builder.content(Some(&Content { mode: Mode::File(0o644), bytes: text.clone().into() }))?;
            let old = builder.blob(change, change.files()[path].old)?;
            builder.set(path.clone(), Delta { old, new });
        }
    }
    Ok(builder.seal())
}
