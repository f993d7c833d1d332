//! The project's files while a proposal is applied to them in memory, and the edits that need no diff.

use std::path::Path;
use std::rc::Rc;

use super::anchor::line_end_near;
use super::edit::{Append, Edit, Failure, GitMode, Replace, Tolerance, Tolerances};
use super::elision::{elision, is_elision};
use super::encoding::through_text;
use super::files::{Data, File, Files};
use super::ladder::Placed;
use super::markers::lines;
use super::replace;
use super::rewrite::with_line_end;
use crate::tree::{Change, Mode, RelPath, Rules};

pub(super) struct Draft<'a> {
    pub files: Files<'a>,
    umask: u32,
    /// The edit at hand, and what has been overlooked for it.
    pub index: usize,
    pub tolerances: Tolerances,
    pub warnings: Vec<String>,
}

/// The path that an edit wrote, and where its anchor was.
pub(super) type Done = Result<(RelPath, Option<Placed>), Failure>;

fn missing(path: &RelPath) -> Failure {
    Failure::NotFound(format!("the file {path} does not exist"))
}

fn occupied(path: &RelPath) -> Failure {
    Failure::Error(format!("{path} exists already; edit it, or delete it first"))
}

impl<'a> Draft<'a> {
    pub fn new(rules: &'a Rules, earlier: &'a Change, packs: &Path) -> Self {
        let (files, umask) = (Files::new(rules, earlier, packs), crate::support::host::umask());
        Self { files, umask, index: 0, tolerances: Tolerances::new(), warnings: Vec::new() }
    }

    pub fn replace(&mut self, edit: &Edit<'_>, change: &Replace) -> Done {
        let (path, file) = self.existing(edit, true)?;
        let bytes = self.files.bytes(file.data)?;
        let apply = |text: &[u8]| replace::apply(text, change, &mut self.tolerances);
        let (splices, placed) = through_text(&bytes, [&change.replace[..]], apply)?;
        self.watch_for_elision(&path, lines(&change.search), lines(&change.replace));
        let data = self.files.spliced(Some(&path), bytes, &splices)?;
        self.put(path, File { data, ..file }, Some(placed))
    }

    pub fn write(&mut self, name: &[u8], content: &[u8], overwrite: bool) -> Done {
        let path = self.files.resolve(name, true)?;
        let old = self.files.get(&path)?;
        let mode = old.as_ref().map_or(self.mode(None, None), |file| file.mode);
        if let Some(old) = old.filter(|_| !overwrite || lines(content).any(is_elision)) {
            let bytes = self.files.bytes(old.data)?;
            if !overwrite && !bytes.is_empty() {
                return Err(occupied(&path));
            }
            self.watch_for_elision(&path, lines(&bytes), lines(content));
        }
        self.put(path, File { mode, data: Data::Bytes(Rc::new(content.to_vec())) }, None)
    }

    pub fn append(&mut self, edit: &Edit<'_>, Append { content, new_name, only_new }: &Append) -> Done {
        let (path, file) = match (self.existing(edit, true), new_name) {
            (Ok(found), _) => found,
            (Err(_), Some(name)) => return self.write(name, content, false),
            (Err(_), None) => {
                let problem = "the new file's name is unclear; put it alone above the block, in backticks";
                return Err(Failure::Ambiguous(problem.into()));
            }
        };
        let bytes = self.files.bytes(file.data)?;
        if *only_new && !bytes.is_empty() {
            return Err(occupied(&path));
        }
        let (splices, ()) = through_text(&bytes, [&content[..]], |text| {
            let is_open = !text.is_empty() && !text.ends_with(b"\n") && !content.is_empty();
            let added = [if is_open { &b"\n"[..] } else { b"" }, content].concat();
            Ok((vec![(text.len()..text.len(), with_line_end(&added, line_end_near(text, text.len())))], ()))
        })?;
        let data = self.files.spliced(Some(&path), bytes, &splices)?;
        self.put(path, File { data, ..file }, None)
    }

    pub fn delete(&mut self, edit: &Edit<'_>) -> Done {
        let (path, _) = self.existing(edit, false)?;
        self.files.set(path.clone(), None, self.index);
        Ok((path, None))
    }

    pub fn rename(&mut self, edit: &Edit<'_>, to: &[u8]) -> Done {
        let (from, file) = self.existing(edit, false)?;
        let to = self.free(to, Some(&from))?;
        self.files.set(from, None, self.index);
        self.put(to, file, None)
    }

    pub fn put(&mut self, path: RelPath, file: File, placed: Option<Placed>) -> Done {
        self.files.set(path.clone(), Some(file), self.index);
        Ok((path, placed))
    }

    /// The first of the edit's names that is a file.
    pub fn existing(&mut self, edit: &Edit<'_>, follow: bool) -> Result<(RelPath, File), Failure> {
        let first = self.files.resolve(&edit.path, follow);
        let windows: Vec<_> = edit.path.iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }).collect();
        let others = edit.other_names.iter().chain([&windows]).map(|name| (name, None));
        for (name, known) in [(&edit.path, first.as_ref().ok())].into_iter().chain(others) {
            if let Some(path) = known.cloned().or_else(|| self.files.resolve(name, follow).ok())
                && let Some(file) = self.files.get(&path)?
            {
                self.note_name(&edit.path, &path);
                return Ok((path, file));
            }
        }
        Err(missing(&first?))
    }

    fn note_name(&mut self, name: &[u8], path: &RelPath) {
        if name != path.bytes() && RelPath::new(name).as_ref() != Some(path) {
            self.tolerances.insert(Tolerance::Name);
        }
    }

    /// A path at which there is no file, but perhaps the one that is leaving.
    pub fn free(&mut self, name: &[u8], leaving: Option<&RelPath>) -> Result<RelPath, Failure> {
        let path = self.files.resolve(name, false)?;
        self.note_name(name, &path);
        if self.files.mode(&path)?.is_some() && Some(&path) != leaving {
            Err(occupied(&path))
        } else {
            Ok(path)
        }
    }

    /// Git knows only whether a file can be run, so the other bits stay, or come from the umask.
    pub fn mode(&self, old: Option<Mode>, wanted: Option<GitMode>) -> Mode {
        let bits = if let Some(Mode::File(bits)) = old { bits } else { 0o666 & !self.umask };
        match wanted {
            None => old.unwrap_or(Mode::File(bits)),
            Some(GitMode::Link) => Mode::Link,
            Some(GitMode::Plain) => Mode::File(bits & 0o666),
            Some(GitMode::Executable) => Mode::File(bits | (bits & 0o444) >> 2),
        }
    }

    pub fn watch_for_elision<'l>(
        &mut self,
        path: &RelPath,
        old: impl Iterator<Item = &'l [u8]>,
        new: impl Iterator<Item = &'l [u8]>,
    ) {
        let warning = |comment| format!("{path}: code may have been dropped for the comment `{comment}`");
        self.warnings.extend(elision(old, new).map(warning));
    }
}
