//! Paths relative to a project's root, as bytes. Pure.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt::{self, Display, Write};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::support::error::{Error, ErrorCode};
use crate::support::text;

/// The most names in a path. Each step on a path costs as much as its depth, so a whole tree costs the square.
const DEPTH_LIMIT: usize = 1024;

/// Names joined by single slashes, none of them `.` or `..`. The empty path is the root.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct RelPath(Vec<u8>);

impl RelPath {
    pub const ROOT: Self = Self(Vec::new());

    /// Drops `.` and doubled slashes. `None` for an absolute path, a `..` or a NUL.
    pub fn new(path: impl AsRef<[u8]>) -> Option<Self> {
        let path = path.as_ref();
        let names: Vec<_> =
            path.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b".")).collect();
        let sound = !path.starts_with(b"/") && !path.contains(&0) && !names.contains(&&b".."[..]);
        sound.then(|| Self(names.join(&b'/')))
    }

    /// Where `path` lies below `root`, if it does.
    pub fn within(root: &Path, path: &Path) -> Option<Self> {
        Self::new(path.strip_prefix(root).ok()?.as_os_str().as_bytes())
    }

    /// Appends a name from a folder listing, or another relative path.
    pub fn join(&self, name: impl AsRef<[u8]>) -> Self {
        let name = name.as_ref();
        let slash: &[u8] = if self.is_root() || name.is_empty() { b"" } else { b"/" };
        Self([&self.0, slash, name].concat())
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub fn name(&self) -> &[u8] {
        memchr::memrchr(b'/', &self.0).map_or(&self.0, |at| &self.0[at + 1..])
    }

    /// The folder that holds it; the root is its own parent.
    pub fn parent(&self) -> Self {
        Self(self.0[..memchr::memrchr(b'/', &self.0).unwrap_or(0)].to_vec())
    }

    /// The folders above it, outermost first, without the root.
    pub fn folders(&self) -> impl DoubleEndedIterator<Item = Self> {
        memchr::memchr_iter(b'/', &self.0).map(|at| Self(self.0[..at].to_vec()))
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
    }

    /// Fails past the limit of depth.
    pub fn check_depth(&self) -> io::Result<()> {
        if self.0.len() < 2 * DEPTH_LIMIT || memchr::memchr_iter(b'/', &self.0).count() < DEPTH_LIMIT {
            return Ok(());
        }
        let shown = self.to_string();
        Err(io::Error::other(Error::new(
            ErrorCode::Limit,
            format_args!("the path {}… is nested over the limit of 1,024 deep", text::head(&shown, 60)),
            "flatten or remove that folder, or name it in .gitignore",
        )))
    }

    /// Whether it is `folder` or lies below it.
    pub fn starts_with(&self, folder: &Self) -> bool {
        folder.is_root()
            || self.0.strip_prefix(&folder.0[..]).is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
    }

    /// The path behind `prefix`, in the quotes and octal escapes of a git diff where it needs them.
    pub fn git_quoted(&self, prefix: &str) -> String {
        let plain = |byte: u8| (b' '..=b'~').contains(&byte) && !matches!(byte, b'"' | b'\\');
        let mut out = prefix.to_owned();
        for &byte in &self.0 {
            let _ = match byte {
                b'"' | b'\\' => write!(out, "\\{}", byte as char),
                _ if plain(byte) => out.write_char(byte as char),
                _ => write!(out, "\\{byte:03o}"),
            };
        }
        if self.0.iter().all(|&byte| plain(byte)) { out } else { format!("\"{out}\"") }
    }
}

/// Reads a name in git's quotes, and gives what follows it.
pub(crate) fn unquote(text: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let mut rest = text.strip_prefix(b"\"")?;
    let mut name = Vec::new();
    loop {
        let (byte, after) = match rest {
            [] => return None,
            [b'"', after @ ..] => return Some((name, after)),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', after @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), after)
            }
            [b'\\', letter, after @ ..] => (
                b"abtnvfr".iter().position(|known| known == letter).map_or(*letter, |at| 7 + at as u8),
                after,
            ),
            [byte, after @ ..] => (*byte, after),
        };
        name.push(byte);
        rest = after;
    }
}

/// The entries of a map that lie strictly below `folder`.
pub(crate) fn beneath<'a, T>(
    map: &'a BTreeMap<RelPath, T>,
    folder: &RelPath,
) -> impl Iterator<Item = (&'a RelPath, &'a T)> + use<'a, T> {
    let start = if folder.is_root() { Vec::new() } else { [folder.bytes(), b"/"].concat() };
    map.range(RelPath(start.clone())..).take_while(move |(path, _)| path.0.starts_with(&start))
}

impl Borrow<[u8]> for RelPath {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

/// Safe for a terminal: a name with control characters is quoted.
impl Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match str::from_utf8(&self.0) {
            Ok("") => f.write_str("."),
            Ok(text) if !text.contains(char::is_control) => f.write_str(&text::visible(text)),
            _ => f.write_str(&self.git_quoted("")),
        }
    }
}

/// Lossless: a name that is not UTF-8 is quoted.
impl From<RelPath> for String {
    fn from(path: RelPath) -> Self {
        match str::from_utf8(&path.0) {
            Ok(text) if !text.starts_with('"') => text.to_owned(),
            _ => path.git_quoted(""),
        }
    }
}

impl TryFrom<String> for RelPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        unquote(text.as_bytes())
            .map_or_else(|| Self::new(&text), |(name, _)| Self::new(name))
            .ok_or_else(|| format!("the path `{text}` leaves the project"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_survives_storage() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let bytes: Vec<u8> =
                (0..6).map(|_| *random.choice(b"a\"\\/ 7n\n\xff\xc3\xa9").unwrap()).collect();
            if let Some(path) = RelPath::new(bytes) {
                assert_eq!(RelPath::try_from(String::from(path.clone())).unwrap(), path);
            }
        }
    }
}
