//! `verify --from REF`: the change is the tree against a git revision, and all that judges it comes from that
//! revision. This is the one place that runs git, and only to read.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use super::{Keep, Plan, Recipe, Report, Slot, conclude, no_check};
use crate::project::Project;
use crate::project::config::{self, Config};
use crate::scratch::{Base, Runner};
use crate::support::digest::{Digest, Hasher};
use crate::support::error::{Context, Error, Result};
use crate::support::{document, parallel};
use crate::tree::{Change, ChangeBuilder, Content, Delta, Globs, Manifest, Mode, RelPath};

struct Revision<'a> {
    project: &'a Project,
    commit: String,
    /// Each file's git mode and id.
    files: BTreeMap<RelPath, (u32, String)>,
    submodules: Vec<RelPath>,
}

fn git(project: &Project, args: &[&str]) -> Command {
    let mut command = Command::new("git");
    command
        .args(["-c", "core.fsmonitor=false", "--no-optional-locks"])
        .args(args)
        .current_dir(project.root.path());
    command.env_clear().envs(&project.host.vars).stdin(Stdio::null());
    command
}

fn ask_git(project: &Project, args: &[&str]) -> Result<Vec<u8>> {
    let failed = |why: String| {
        Error::refused(
            "bad_revision",
            format_args!("git {}: {why}", args.join(" ")),
            "name a commit that is fetched, and install git",
        )
    };
    let output = git(project, args).output().map_err(|error| failed(error.to_string()))?;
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
    fn open(project: &'a Project, name: &str) -> Result<Self> {
        let commit =
            ask_git(project, &["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")])?;
        let commit = String::from_utf8_lossy(commit.trim_ascii()).into_owned();
        let (mut files, mut submodules) = (BTreeMap::new(), Vec::new());
        for record in records(&ask_git(project, &["ls-tree", "-r", "-z", &commit])?) {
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
        Ok(Self { project, commit, files, submodules })
    }

    /// Passes on what each path held; `None` for one that the revision lacks.
    fn read<'p>(
        &self,
        paths: impl IntoIterator<Item = &'p RelPath>,
        mut each: impl FnMut(&'p RelPath, Option<Content>) -> io::Result<()>,
    ) -> Result<()> {
        let mut git = git(self.project, &["cat-file", "--batch"])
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

    fn change(&self, base: &Base) -> Result<Change> {
        let flags =
            ["--name-only", "-z", "--no-renames", "--no-ext-diff", "--relative", "--ignore-submodules"];
        let differing = ask_git(self.project, &[&["diff"], &flags[..], &[&self.commit, "--"]].concat())?;
        let mut paths: BTreeSet<_> = records(&differing).filter_map(RelPath::new).collect();
        let known = |path: &RelPath| {
            self.files.contains_key(path) || self.submodules.iter().any(|top| path.starts_with(top))
        };
        paths.extend(base.manifest().into_iter().flat_map(Manifest::files).filter(|path| !known(path)));
        paths.retain(|path| !base.rules.excludes(path));
        let mut builder = ChangeBuilder::new(&self.project.store.packs());
        self.read(&paths, |path, old| {
            let delta = Delta { old: builder.content(old.as_ref())?, new: builder.path(base.root(), path)? };
            builder.set(path.clone(), delta);
            Ok(())
        })?;
        Ok(builder.seal())
    }
}

/// `open` makes the runner from the revision's config.
pub(crate) fn verify_revision(
    project: &Project,
    name: &str,
    recipe: Recipe,
    open: impl FnOnce(Config) -> Result<Runner>,
) -> Result<Report> {
    let revision = Revision::open(project, name)?;
    let own_config = RelPath::ROOT.join(config::FILE);
    let (mut source, mut ignore_files) = (Vec::new(), BTreeMap::new());
    revision.read(
        revision.files.keys().filter(|path| path.name() == b".gitignore" || **path == own_config),
        |path, content| {
            let bytes = content.map(|content| content.bytes).unwrap_or_default();
            if *path == own_config {
                source = bytes
            } else {
                ignore_files.insert(path.parent(), bytes);
            }
            Ok(())
        },
    )?;
    let mut runner = open(Config::parse(&document::decode(config::FILE, &source)?)?)?;
    runner.project.ignores.files = Some(ignore_files);
    Ok(Report::of(&runner, |report| {
        let mut slot = Slot::open(&runner, Keep::Nothing, recipe)?;
        let mut plan = Plan { applied: true, ..Plan::new(&runner, slot.recipe())? };
        if plan.checks.is_empty() {
            return Err(no_check());
        }
        // Profile files and schemas are read from the tree, so they have to be the revision's.
        let profiles = runner
            .profile
            .sources
            .iter()
            .filter_map(|file| RelPath::within(project.root.path(), &project.host.resolve(file)))
            .map(String::from);
        let schemas = plan.exits.iter().filter_map(|exit| {
            exit.schema
                .as_ref()?
                .as_str()
                .filter(|path| !path.trim_start().starts_with('{'))
                .map(String::from)
        });
        plan.protect = Globs::new(plan.protect.patterns().iter().cloned().chain(profiles).chain(schemas))?;
        let base = runner.base()?;
        let change = revision.change(&base)?;
        conclude(&runner, base, &change, &plan, &mut slot, false, report)
    }))
}

/// The tree against a git revision.
pub(crate) fn since_revision(runner: &Runner, name: &str) -> Result<Change> {
    Revision::open(&runner.project, name)?.change(&runner.base()?)
}

/// Names the source by its paths, bytes and git modes, so that it is the same on any machine. Unlike the main
/// job, this reads every file.
pub(crate) fn content_digest(base: &Base) -> Result<Digest> {
    let mut files: Vec<_> = base.manifest().into_iter().flat_map(Manifest::files).collect();
    files.sort();
    let entries = parallel::map(&files, |path| base.root().entry(path).context(format_args!("read {path}")))?;
    let mut hasher = Hasher::default();
    for (path, entry) in files.iter().zip(entries).filter_map(|(path, entry)| Some((path, entry?))) {
        hasher.field(path.bytes()).field(entry.mode.git()).field(entry.sha256.0);
    }
    Ok(hasher.finish())
}
