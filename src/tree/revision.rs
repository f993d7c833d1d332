//! Reads a git revision, and the tree against it. It runs git on the host, and only to read.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::manifest::Manifest;
use super::{Change, ChangeBuilder, Content, Delta, Mode, RelPath, Repository, Root, Rules};
use crate::support::error::{Context, Error, ErrorCode, Result};
use crate::support::host::Host;

/// A change holds only files. Where none of a submodule's shows that it moved, a file of this name in it does.
pub(crate) const SUBMODULE_MARK: &str = ".subproject-commit";

pub(crate) struct Revision<'a> {
    root: &'a Root,
    host: &'a Host,
    commit: String,
    /// Each file's git mode and id.
    files: BTreeMap<RelPath, (u32, String)>,
    /// Each submodule's commit.
    submodules: BTreeMap<RelPath, String>,
}

fn git(root: &Root, host: &Host, args: &[&str]) -> Command {
    let mut command = Command::new("git");
    command.args(["-c", "core.fsmonitor=false", "--no-optional-locks"]).args(args).current_dir(root.path());
    command.env_clear().envs(&host.vars).stdin(Stdio::null());
    command
}

fn ask_git(root: &Root, host: &Host, args: &[&str]) -> Result<Vec<u8>> {
    let failed = |why: String| {
        Error::new(
            ErrorCode::BadRevision,
            format_args!("git {}: {why}", args.join(" ")),
            "name a commit that is fetched, and install git",
        )
    };
    let output = git(root, host, args).output().map_err(|error| failed(error.to_string()))?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(failed(String::from_utf8_lossy(&output.stderr).trim().to_owned()))
    }
}

fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

impl<'a> Revision<'a> {
    /// The id of the commit that `name` stands for.
    pub fn commit_id(root: &Root, host: &Host, name: &str) -> Result<String> {
        let commit = ask_git(
            root,
            host,
            &["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")],
        )?;
        Ok(String::from_utf8_lossy(commit.trim_ascii()).into_owned())
    }

    pub fn open(root: &'a Root, host: &'a Host, name: &str) -> Result<Self> {
        let commit = Self::commit_id(root, host, name)?;
        let (mut files, mut submodules) = (BTreeMap::new(), BTreeMap::new());
        for record in records(&ask_git(root, host, &["ls-tree", "-r", "-z", &commit])?) {
            let (header, path) = record.split_at(memchr::memchr(b'\t', record).unwrap_or(0));
            match (
                &String::from_utf8_lossy(header).split(' ').collect::<Vec<_>>()[..],
                RelPath::new(&path[1..]),
            ) {
                ([mode, "blob", id], Some(path)) => {
                    drop(files.insert(path, (u32::from_str_radix(mode, 8).unwrap_or(0), (*id).to_owned())))
                }
                ([_, "commit", id], Some(path)) => drop(submodules.insert(path, (*id).to_owned())),
                _ => {}
            }
        }
        Ok(Self { root, host, commit, files, submodules })
    }

    /// Passes on what a checkout would write for each path; `None` for one that the revision lacks. It works in `packs`.
    pub fn read<'p>(
        &self,
        paths: impl IntoIterator<Item = &'p RelPath>,
        packs: &Path,
        mut each: impl FnMut(&'p RelPath, Option<Content>) -> io::Result<()>,
    ) -> Result<()> {
        let paths = Vec::from_iter(paths);
        let mut read = || {
            let (repository, room) = (
                Repository::around(self.root.path()).ok_or(io::ErrorKind::NotFound)?,
                tempfile::tempdir_in(packs)?,
            );
            let prefix = RelPath::within(&repository.top, self.root.path()).unwrap_or_default();
            let attributes = self.files.keys().filter(|path| path.name() == b".gitattributes");
            let entry = |path: &RelPath| {
                self.files.get(path).map(|(mode, id)| {
                    [format!("{mode:o} {id}\t").as_bytes(), prefix.join(path.bytes()).bytes(), b"\0"].concat()
                })
            };
            let entries = Vec::from_iter(attributes.chain(paths.iter().copied()).filter_map(entry).flatten());
            let written = Root::open(&repository.check_out(self.host, &entries, room.path())?)?;
            for &path in &paths {
                let content = self.files.get(path).zip(written.read(&prefix.join(path.bytes()))?);
                each(
                    path,
                    content.map(|((mode, _), content)| Content {
                        mode: Mode::from_stat(*mode).unwrap_or(Mode::Link),
                        ..content
                    }),
                )?;
            }
            Ok::<_, io::Error>(())
        };
        read().context(format_args!("read revision {}", self.commit))
    }

    pub fn paths(&self) -> impl Iterator<Item = &RelPath> {
        self.files.keys()
    }

    /// The revision's `.gitignore` files in the repository's folders above the project.
    pub fn outer_ignore_files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let Some(repository) = Repository::around(self.root.path()) else { return BTreeMap::new() };
        let above = self.root.path().ancestors().zip(0..).skip(1);
        let read = |(folder, steps): (&Path, usize)| {
            let name = format!("{}:{}.gitignore", self.commit, "../".repeat(steps));
            Some((folder.to_owned(), ask_git(self.root, self.host, &["cat-file", "blob", &name]).ok()?))
        };
        above.take_while(|(folder, _)| folder.starts_with(&repository.top)).filter_map(read).collect()
    }

    /// What leads from this revision to the source that `manifest` lists. Its pack is made in `packs`.
    pub fn change(&self, rules: &Rules, manifest: Option<&Manifest>, packs: &Path) -> Result<Change> {
        let mut builder = ChangeBuilder::new(packs);
        let source = manifest.into_iter().flat_map(Manifest::files).collect();
        self.compare(&RelPath::ROOT, source, rules, (&mut builder, packs))?;
        Ok(builder.seal())
    }

    /// Adds what differs, and says whether anything does. This repository's folder is `top` in the project, and
    /// `source` lists its files from there.
    fn compare(
        &self,
        top: &RelPath,
        source: Vec<RelPath>,
        rules: &Rules,
        (builder, packs): (&mut ChangeBuilder, &Path),
    ) -> Result<bool> {
        let (mut paths, moved) = self.differing()?;
        let mut inside: BTreeMap<_, Vec<_>> = self.submodules.keys().map(|path| (path, Vec::new())).collect();
        for path in source.into_iter().filter(|path| !self.files.contains_key(path)) {
            match inside.iter_mut().find(|(submodule, _)| path.starts_with(submodule) && path != ***submodule)
            {
                Some((submodule, files)) => {
                    files.extend(RelPath::within(submodule.as_path(), path.as_path()))
                }
                None => drop(paths.insert(path)),
            }
        }
        let mut shown = BTreeSet::new();
        for (submodule, files) in inside {
            let folder = self.root.path().join(submodule.as_path());
            let root =
                Repository::at(&folder).filter(|_| !files.is_empty()).and_then(|_| Root::open(&folder).ok());
            // These would lead git back to the outer repository.
            let mut host = self.host.clone();
            host.vars.retain(|name, _| {
                !["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"].iter().any(|own| name == own)
            });
            match root.as_ref().and_then(|root| Revision::open(root, &host, &self.submodules[submodule]).ok())
            {
                Some(inner) => shown.extend(
                    inner
                        .compare(&top.join(submodule.bytes()), files, rules, (builder, packs))?
                        .then_some(submodule),
                ),
                // A shallow clone lacks the old commit, and then any of the files may have changed.
                None if moved.contains_key(submodule) => {
                    paths.extend(files.iter().map(|file| submodule.join(file.bytes())))
                }
                None => {}
            }
        }
        paths.retain(|path| !rules.excludes(&top.join(path.bytes())));
        let mut differs = !shown.is_empty() || !moved.is_empty();
        self.read(&paths, packs, |path, old| {
            let delta = Delta { old: builder.content(old.as_ref())?, new: builder.path(self.root, path)? };
            differs |= delta.before() != delta.after();
            builder.set(top.join(path.bytes()), delta);
            Ok(())
        })?;
        for (submodule, commits) in &moved {
            if !shown.contains(submodule) && !paths.iter().any(|path| path.starts_with(submodule)) {
                let [old, new] = commits.each_ref().map(|commit| {
                    let bytes =
                        commit.as_ref().map(|commit| format!("Subproject commit {commit}\n").into_bytes());
                    builder.content(bytes.map(|bytes| Content { mode: Mode::File(0o644), bytes }).as_ref())
                });
                let delta = old.and_then(|old| Ok(Delta { old, new: new? })).context("seal the change")?;
                builder.set(top.join(submodule.bytes()).join(SUBMODULE_MARK), delta);
            }
        }
        Ok(differs)
    }

    /// The tracked files that may differ from the revision, and the submodules that came, went or moved.
    fn differing(&self) -> Result<(BTreeSet<RelPath>, Moved)> {
        let flags = [
            "--raw",
            "--no-abbrev",
            "-z",
            "--no-renames",
            "--no-ext-diff",
            "--relative",
            "--ignore-submodules=dirty",
        ];
        let output = ask_git(self.root, self.host, &[&["diff"], &flags[..], &[&self.commit, "--"]].concat())?;
        let (mut records, mut files, mut moved) = (records(&output), BTreeSet::new(), Moved::new());
        while let Some((header, path)) = records.next().zip(records.next().and_then(RelPath::new)) {
            let header = String::from_utf8_lossy(header);
            match header.trim_start_matches(':').split(' ').collect::<Vec<_>>()[..] {
                [old_mode @ ("160000" | "000000"), new_mode @ ("160000" | "000000"), old, new, _] => {
                    let commits = [(old_mode, old), (new_mode, new)]
                        .map(|(mode, id)| (mode == "160000").then(|| id.to_owned()));
                    moved.insert(path, commits);
                }
                _ => drop(files.insert(path)),
            }
        }
        // Git does not look at a file that is marked so, and a sparse checkout lacks most of those.
        let tagged = ask_git(self.root, self.host, &["ls-files", "-v", "-z"])?;
        for path in self::records(&tagged)
            .filter(|record| !record.starts_with(b"H "))
            .filter_map(|record| Some((record[0], RelPath::new(record.get(2..)?)?)))
        {
            let is_left_out = path.0.eq_ignore_ascii_case(&b'S')
                && self.root.stat(&path.1).is_ok_and(|stat| stat.is_none());
            if is_left_out {
                files.remove(&path.1)
            } else {
                !self.submodules.contains_key(&path.1) && files.insert(path.1)
            };
        }
        Ok((files, moved))
    }
}

/// Submodules, each with its old and its new commit.
type Moved = BTreeMap<RelPath, [Option<String>; 2]>;
