//! The project's files as a draft sees them: the base, an earlier change on top, and the draft's own edits in
//! memory. A file is read only if an edit needs its bytes.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;

use super::edit::Failure;
use crate::tree::{
    Change, ChangeBuilder, Content, Delta, Mode, RelPath, Root, Rules, is_folder, resolve, walk,
};

#[derive(Clone)]
pub(super) struct File {
    pub mode: Mode,
    pub data: Data,
}

#[derive(Clone)]
pub(super) enum Data {
    Bytes(Vec<u8>),
    /// What this path held before the draft.
    Unread(RelPath),
}

pub(super) struct Files<'a> {
    rules: &'a Rules,
    earlier: &'a Change,
    /// Each with the index of the last edit that wrote it.
    edited: BTreeMap<RelPath, (Option<File>, usize)>,
    /// What was read from the base, so that the change starts from exactly the bytes that were edited.
    seen: BTreeMap<RelPath, Content>,
    folders: HashSet<RelPath>,
}

impl<'a> Files<'a> {
    pub fn new(rules: &'a Rules, earlier: &'a Change) -> Self {
        Self { rules, earlier, edited: BTreeMap::new(), seen: BTreeMap::new(), folders: HashSet::new() }
    }

    fn base(&self) -> &'a Root {
        self.rules.root()
    }

    pub fn get(&mut self, path: &RelPath) -> io::Result<Option<File>> {
        Ok(match self.edited.get(path) {
            Some((file, _)) => file.clone(),
            None => self.mode(path)?.map(|mode| File { mode, data: Data::Unread(path.clone()) }),
        })
    }

    pub fn mode(&mut self, path: &RelPath) -> io::Result<Option<Mode>> {
        if let Some((file, _)) = self.edited.get(path) {
            return Ok(file.as_ref().map(|file| file.mode));
        } else if let Some(delta) = self.earlier.files().get(path) {
            return Ok(delta.new.map(|blob| blob.mode));
        } else if let Some(content) = self.seen.get(path) {
            return Ok(Some(content.mode));
        } else if self.folders.contains(path) {
            return Ok(None);
        }
        let stat = self.base().stat(path)?;
        if stat.as_ref().is_some_and(is_folder) {
            self.folders.insert(path.clone());
        }
        Ok(stat.and_then(|stat| Mode::from_stat(stat.st_mode)))
    }

    pub fn bytes(&mut self, data: Data) -> io::Result<Vec<u8>> {
        let path = match data {
            Data::Bytes(bytes) => return Ok(bytes),
            Data::Unread(path) => path,
        };
        if let Some(content) = self.seen.get(&path) {
            return Ok(content.bytes.clone());
        }
        let content = self.earlier.view(self.base(), &path)?.ok_or(io::ErrorKind::NotFound)?;
        if !self.earlier.has(&path) {
            self.seen.insert(path, content.clone());
        }
        Ok(content.bytes)
    }

    pub fn set(&mut self, path: RelPath, file: Option<File>, edit: usize) {
        self.edited.insert(path, (file, edit));
    }

    /// The path that a proposal's name stands for, if an edit may touch it.
    pub fn resolve(&mut self, name: &[u8], follow_last: bool) -> Result<RelPath, Failure> {
        let path = resolve(self.base().path(), name, follow_last, |path| match self.mode(path)? {
            Some(Mode::Link) => self.get(path)?.map(|link| self.bytes(link.data)).transpose(),
            _ => Ok(None),
        })?;
        let problem = match () {
            () if path.is_root() || name.ends_with(b"/") => "the path names no file",
            () if path.names().any(|name| name.len() > 255) => "a name in the path is over 255 bytes",
            () if self.rules.excludes(&path) => {
                "the path lies in .git, is hidden, or is this run's own output"
            }
            () => return Ok(path),
        };
        Err(Failure::Error(problem.into()))
    }

    /// The edits that leave a file where a folder is, or below another file. Judged at the end, since a diff may
    /// make room only later.
    pub fn misplaced(&mut self) -> io::Result<Vec<(usize, String)>> {
        let written: Vec<_> = self
            .edited
            .iter()
            .filter(|(path, (file, _))| file.is_some() && !self.seen.contains_key(*path))
            .map(|(path, (_, edit))| (path.clone(), *edit))
            .collect();
        let mut problems = Vec::new();
        for (path, edit) in written {
            for folder in path.folders() {
                if self.mode(&folder)?.is_some() {
                    problems.push((edit, format!("{folder} is a file, so nothing can lie below it")));
                }
            }
            let mut inside: Vec<_> =
                crate::tree::beneath(self.earlier.files(), &path).map(|(inner, _)| inner.clone()).collect();
            match self.base().stat(&path)? {
                Some(stat) if is_folder(&stat) => walk(self.base(), &path, |inner, _| {
                    inside.push(inner.clone());
                    Ok(true)
                })?,
                Some(stat) if Mode::from_stat(stat.st_mode).is_none() => {
                    problems.push((edit, "a device, FIFO or socket is there".into()))
                }
                _ => {}
            }
            for inner in inside {
                if self.mode(&inner)?.is_some() {
                    problems.push((edit, format!("a folder is there, which holds {inner}")));
                    break;
                }
            }
        }
        Ok(problems)
    }

    pub fn seal(self, packs: &Path) -> io::Result<Change> {
        let (base, earlier) = (self.base(), self.earlier);
        let mut builder = ChangeBuilder::new(packs);
        builder.carry(earlier, |path| !self.edited.contains_key(path))?;
        for (path, (file, _)) in self.edited {
            let old = match self.seen.get(&path) {
                Some(content) => builder.content(Some(content))?,
                None => builder.original(earlier, base, &path)?,
            };
            let new = match file {
                None => None,
                Some(File { mode, data: Data::Bytes(bytes) }) => {
                    builder.content(Some(&Content { mode, bytes }))?
                }
                Some(File { mode, data: Data::Unread(from) }) => {
                    let blob = match earlier.files().get(&from) {
                        Some(delta) => builder.blob(earlier, delta.new)?,
                        None => builder.path(base, &from)?,
                    };
                    let mut blob = blob.ok_or_else(|| io::Error::other(format!("{from} vanished")))?;
                    blob.mode = mode;
                    Some(blob)
                }
            };
            builder.set(path, Delta { old, new });
        }
        Ok(builder.seal())
    }
}
