//! The project's files as a draft sees them: the base, an earlier change on top, and the draft's own edits in
//! memory. A file is read only if an edit needs its bytes.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;
use std::rc::Rc;

use super::edit::Failure;
use super::splice::{SIZE_LIMIT, Splice, carry_out, too_large};
use crate::support::digest::Digest;
use crate::tree::{
    Blob, Change, ChangeBuilder, Content, Delta, Mode, RelPath, Root, Rules, is_folder, resolve, walk,
};

#[derive(Clone)]
pub(super) struct File {
    pub mode: Mode,
    pub data: Data,
}

#[derive(Clone)]
pub(super) enum Data {
    Bytes(Rc<Vec<u8>>),
    /// What this path held before the draft.
    Unread(RelPath),
}

pub(super) struct Files<'a> {
    rules: &'a Rules,
    earlier: &'a Change,
    /// Each with the index of the last edit that wrote it.
    edited: BTreeMap<RelPath, (Option<File>, usize)>,
    /// What was read from the base, so that the change starts from exactly the bytes that were edited.
    seen: BTreeMap<RelPath, Blob>,
    folders: HashSet<RelPath>,
    builder: ChangeBuilder,
}

impl<'a> Files<'a> {
    /// The pack is made in `packs`.
    pub fn new(rules: &'a Rules, earlier: &'a Change, packs: &Path) -> Self {
        let builder = ChangeBuilder::new(packs);
        Self {
            rules,
            earlier,
            builder,
            edited: BTreeMap::new(),
            seen: BTreeMap::new(),
            folders: HashSet::new(),
        }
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
        } else if let Some(blob) = self.seen.get(path) {
            return Ok(Some(blob.mode));
        } else if self.folders.contains(path) {
            return Ok(None);
        }
        let stat = self.base().stat(path)?;
        if stat.as_ref().is_some_and(is_folder) {
            self.folders.insert(path.clone());
        }
        Ok(stat.and_then(|stat| Mode::from_stat(stat.st_mode)))
    }

    pub fn bytes(&mut self, data: Data) -> io::Result<Rc<Vec<u8>>> {
        let path = match data {
            Data::Bytes(bytes) => return Ok(bytes),
            Data::Unread(path) => path,
        };
        let content = self.earlier.view(self.base(), &path)?.ok_or(io::ErrorKind::NotFound)?;
        if let Some(seen) = self.seen.get(&path) {
            if seen.sha256 != Digest::of(&content.bytes) {
                return Err(io::Error::other(format!(
                    "{path} changed while it was read; send the edit again"
                )));
            }
        } else if !self.earlier.has(&path) {
            self.seen.extend(self.builder.content(Some(&content))?.map(|blob| (path, blob)));
        }
        Ok(Rc::new(content.bytes))
    }

    /// The bytes for `path`, which the caller goes on to set. What it held is let go, so that they need no copy.
    pub fn spliced(
        &mut self,
        path: Option<&RelPath>,
        bytes: Rc<Vec<u8>>,
        splices: &[Splice],
    ) -> Result<Data, Failure> {
        let [removed, added] = splices
            .iter()
            .fold([0, 0], |[removed, added], (range, new)| [removed + range.len(), added + new.len()]);
        if bytes.len() + added > SIZE_LIMIT + removed {
            return Err(too_large());
        }
        if let Some(path) = path {
            self.edited.remove(path);
        }
        let mut bytes = Rc::unwrap_or_clone(bytes);
        carry_out(&mut bytes, splices);
        Ok(Data::Bytes(Rc::new(bytes)))
    }

    pub fn set(&mut self, path: RelPath, file: Option<File>, edit: usize) {
        self.edited.insert(path, (file, edit));
    }

    /// The path that a proposal's name stands for, if an edit may touch it.
    pub fn resolve(&mut self, name: &[u8], follow_last: bool) -> Result<RelPath, Failure> {
        let path = resolve(self.base().path(), name, follow_last, |path| match self.mode(path)? {
            Some(Mode::Link) => self.get(path)?.map(|link| Ok(self.bytes(link.data)?.to_vec())).transpose(),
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

    pub fn seal(self) -> io::Result<Change> {
        let (base, earlier) = (self.base(), self.earlier);
        let mut builder = self.builder;
        builder.carry(earlier, |path| !self.edited.contains_key(path))?;
        for (path, (file, _)) in self.edited {
            let old = match self.seen.get(&path) {
                Some(&blob) => Some(blob),
                None => builder.original(earlier, base, &path)?,
            };
            let new = match file {
                None => None,
                Some(File { mode, data: Data::Bytes(bytes) }) => {
                    builder.content(Some(&Content { mode, bytes: Rc::unwrap_or_clone(bytes) }))?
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
