//! Path patterns of `protect`, `inputs`, `writes` and scopes. Pure.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::RelPath;
use crate::support::error::{Error, ErrorCode, Result};

/// A pattern starts at the root and matches a path or a folder above it. `*` also crosses slashes, so that
/// a pattern which protects files errs on the side of protecting more.
#[derive(Clone, Default)]
pub(crate) struct Globs {
    set: GlobSet,
    patterns: Vec<String>,
}

impl Globs {
    pub fn new<S: AsRef<str>>(patterns: impl IntoIterator<Item = S>) -> Result<Self> {
        let patterns: Vec<String> = patterns.into_iter().map(|pattern| pattern.as_ref().to_owned()).collect();
        let bad =
            |error| Error::new(ErrorCode::BadGlob, error, "write a pattern such as `tests/**` or `*.lock`");
        let mut set = GlobSetBuilder::new();
        for pattern in &patterns {
            let Some(path) = RelPath::new(pattern.trim_start_matches('/')) else {
                let message = format!("the pattern `{pattern}` leaves the project");
                return Err(Error::new(
                    ErrorCode::BadGlob,
                    message,
                    "write it relative to the project's root",
                ));
            };
            let text = if path.is_root() { "**".into() } else { String::from_utf8_lossy(path.bytes()) };
            // Names such as `pages/[id].tsx` are meant as they stand.
            for text in [&*text, &globset::escape(&text)] {
                set.add(GlobBuilder::new(text).backslash_escape(true).build().map_err(bad)?);
            }
        }
        Ok(Self { set: set.build().map_err(bad)?, patterns })
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }

    /// Whether a pattern spells this path out, without a wildcard.
    pub fn names(&self, path: &RelPath) -> bool {
        self.patterns.iter().any(|pattern| RelPath::new(pattern).as_ref() == Some(path))
    }

    /// Whether a pattern spells out a path below this folder.
    pub fn names_below(&self, folder: &RelPath) -> bool {
        self.patterns.iter().filter_map(RelPath::new).any(|path| path.starts_with(folder))
    }

    pub fn matches(&self, path: &RelPath) -> bool {
        !self.is_empty() && path.as_path().ancestors().any(|path| self.set.is_match(path))
    }
}

impl std::fmt::Debug for Globs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.patterns.fmt(f)
    }
}
