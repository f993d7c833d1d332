//! Reads a git revision, and the tree against it. It runs git on the host, and only to read.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use super::{Change, ChangeBuilder, Content, Delta, Manifest, Mode, RelPath, Root, Rules};
use crate::support::error::{Context, Error, Result};
use crate::support::host::Host;

pub(crate) struct Revision<'a> {
    root: &'a Root,
    host: &'a Host,
    commit: String,
    /// Each file's git mode and id.
    files: BTreeMap<RelPath, (u32, String)>,
    submodules: Vec<RelPath>,
}

fn git(root: &Root, host: &Host, args: &[&str]) -> Command {
    let mut command = Command::new("git");
    command.args(["-c", "core.fsmonitor=false", "--no-optional-locks"]).args(args).current_dir(root.path());
    command.env_clear().envs(&host.vars).stdin(Stdio::null());
    command
}

fn ask_git(root: &Root, host: &Host, args: &[&str]) -> Result<Vec<u8>> {
    let failed = |why: String| {
        Error::refused(
            "bad_revision",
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
    pub fn open(root: &'a Root, host: &'a Host, name: &str) -> Result<Self> {
        let commit = ask_git(
            root,
            host,
            &["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")],
        )?;
        let commit = String::from_utf8_lossy(commit.trim_ascii()).into_owned();
        let (mut files, mut submodules) = (BTreeMap::new(), Vec::new());
        for record in records(&ask_git(root, host, &["ls-tree", "-r", "-z", &commit])?) {
            let (header, path) = record.split_at(memchr::memchr(b'\t', record).unwrap_or(0));
            match (
                &String::from_utf8_lossy(header).split(' ').collect::<Vec<_>>()[..],
                RelPath::new(&path[1..]),
            ) {
                ([mode, "blob", id], Some(path)) => {
                    drop(files.insert(path, (u32::from_str_radix(mode, 8).unwrap_or(0), (*id).to_owned())))
                }
                (_, path) => submodules.extend(path),
            }
        }
        Ok(Self { root, host, commit, files, submodules })
    }

    /// Passes on what each path held; `None` for one that the revision lacks.
    pub fn read<'p>(
        &self,
        paths: impl IntoIterator<Item = &'p RelPath>,
        mut each: impl FnMut(&'p RelPath, Option<Content>) -> io::Result<()>,
    ) -> Result<()> {
        let mut git = git(self.root, self.host, &["cat-file", "--batch"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("start git")?;
        let read = (|| {
            let (mut ask, answers) =
                git.stdin.take().zip(git.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
            let mut answers = BufReader::new(answers);
            for path in paths {
                let mut fetch = |(mode, id): &(u32, String)| -> io::Result<Content> {
                    let (mut header, mut bytes) = (String::new(), Vec::new());
                    ask.write_all(format!("{id}\n").as_bytes())?;
                    answers.read_line(&mut header)?;
                    let size: u64 = header
                        .trim()
                        .rsplit(' ')
                        .next()
                        .and_then(|size| size.parse().ok())
                        .ok_or_else(|| io::Error::other(header.clone()))?;
                    (&mut answers).take(size + 1).read_to_end(&mut bytes)?;
                    bytes.pop();
                    Ok(Content { mode: Mode::from_stat(*mode).unwrap_or(Mode::Link), bytes })
                };
                each(path, self.files.get(path).map(&mut fetch).transpose()?)?;
            }
            Ok::<_, io::Error>(())
        })();
        let _ = git.wait();
        read.context(format_args!("read revision {}", self.commit))
    }

    pub fn paths(&self) -> impl Iterator<Item = &RelPath> {
        self.files.keys()
    }

    /// What leads from this revision to the source that `manifest` lists. Its pack is made in `packs`.
    pub fn change(&self, rules: &Rules, manifest: Option<&Manifest>, packs: &Path) -> Result<Change> {
        let flags =
            ["--name-only", "-z", "--no-renames", "--no-ext-diff", "--relative", "--ignore-submodules"];
        let differing =
            ask_git(self.root, self.host, &[&["diff"], &flags[..], &[&self.commit, "--"]].concat())?;
        let mut paths: BTreeSet<_> = records(&differing).filter_map(RelPath::new).collect();
        let known = |path: &RelPath| {
            self.files.contains_key(path) || self.submodules.iter().any(|top| path.starts_with(top))
        };
        paths.extend(manifest.into_iter().flat_map(Manifest::files).filter(|path| !known(path)));
        paths.retain(|path| !rules.excludes(path));
        let mut builder = ChangeBuilder::new(packs);
        self.read(&paths, |path, old| {
            let delta = Delta { old: builder.content(old.as_ref())?, new: builder.path(self.root, path)? };
            builder.set(path.clone(), delta);
            Ok(())
        })?;
        Ok(builder.seal())
    }
}
