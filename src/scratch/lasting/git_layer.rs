//! The project's git folder as a layer for its scratches: a repository of its own, whose objects are hard links in a
//! shared store. Objects never change, so those outlive a `git gc` in the project at no cost in space.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use memchr::memmem;
use rustix::fs::Stat;

use super::bases::Bases;
use super::git_work::ALTERNATES;
use super::snapshot::Snapshot;
use super::workspace::{GitLayer, Workspace};
use crate::project::Project;
use crate::project::secrets::Veiled;
use crate::scratch::copying::{copy_if_there, link_or_copy};
use crate::support::digest::Hasher;
use crate::support::error::{Context, Result};
use crate::support::host::Host;
use crate::support::{files, parallel};
use crate::tree::{Head, RelPath, Repository, Root, Stamp, is_folder, remove_all, walk};

/// What linked worktrees share at the top of the common folder. The rest there is the main worktree's own.
const SHARED: [&str; 11] = [
    "config",
    "packed-refs",
    "shallow",
    "description",
    "refs",
    "reftable",
    "logs",
    "info",
    "hooks",
    "lfs",
    "rr-cache",
];

/// These tie a git folder to places on the host.
const LEFT_OUT: [&str; 5] = ["objects", "worktrees", "commondir", "gitdir", "locked"];

/// The layer for the repository as it is now, with an index that fits `snapshot`. With `head`, that is checked out.
pub(super) fn take(
    bases: &Bases,
    host: &Host,
    repository: &Repository,
    snapshot: &Snapshot,
    head: Option<&Head>,
) -> Result<GitLayer> {
    let read = || {
        let folders = [Root::open(&repository.common)?, Root::open(&repository.git)?];
        let entries = entries(&folders, repository.common != repository.git)?;
        Ok::<_, io::Error>((folders, entries))
    };
    let (folders, entries) = read().context("read the project's git folder")?;
    let objects = repository.common.join("objects");
    let (mut packs, mut all) = (Hasher::default(), Hasher::default());
    files::names(&objects.join("pack")).iter().for_each(|name| _ = packs.field(name));
    let store = format!("objects-{}", packs.finish().short());
    for (path, (_, stat)) in &entries {
        all.field(path.bytes()).value(&(!is_folder(stat)).then(|| Stamp::of(stat).numbers()));
    }
    // The first field tells it from a layer of an earlier release, whose config has its logins.
    all.field("veiled").field(&snapshot.name).field(&store).value(&head);
    all.value(&repository.has_reftable().then(|| files::names(&repository.git.join("reftable"))));
    let layer = GitLayer { name: format!("git-{}", all.finish().short()), objects: store };

    bases.make(&layer.objects, |_, _| Ok(()))?;
    bases.make(&layer.name, |_, files| {
        let git = files.path().join(".git");
        fs::create_dir_all(git.join("objects/info"))?;
        copy_entries(&folders, &entries, &Root::open(&git)?)?;
        // Only now, so that the store has all that the copied refs name.
        link_objects(&objects, &bases.folder.join(&layer.objects).join("files"))?;
        if !repository.top.join(".git").is_dir() {
            let mut config = fs::File::options().append(true).create(true).open(git.join("config"))?;
            config.write_all(b"\n[core]\n\tbare = false\n\tworktree = ..\n")?;
        }
        // Without this, git in the scratch only has to read the files once.
        let _ = refresh_index(&git, repository, &snapshot.files()?);
        match head {
            None if repository.has_reftable() && repository.git != repository.common => {
                point_head(&git, host, repository, &repository.head(host))
            }
            None => Ok(()),
            Some(head) => check_out(&git, host, repository, head),
        }
    })?;
    Ok(layer)
}

impl Workspace {
    /// Lets a scratch that keeps its `.git` see the project's new objects. Says whether it has a copy of that repository.
    pub fn take_objects(&self, project: &Project, bases: &Bases) -> Result<bool> {
        let Some((git, repository)) = self.state.git.as_ref().zip(Repository::at(project.root.path())) else {
            return Ok(false);
        };
        let store = bases.folder.join(&git.objects).join("files");
        link_objects(&repository.common.join("objects"), &store)
            .map(|()| true)
            .context("read the project's git folder")
    }
}

/// Moves `HEAD` and the index of a fresh copy of the user's git folder, and ends whatever was under way there.
fn check_out(git: &Path, host: &Host, repository: &Repository, head: &Head) -> io::Result<()> {
    const UNDER_WAY: [&str; 8] = [
        "MERGE_HEAD",
        "MERGE_MSG",
        "CHERRY_PICK_HEAD",
        "REVERT_HEAD",
        "BISECT_LOG",
        "rebase-merge",
        "rebase-apply",
        "sequencer",
    ];
    UNDER_WAY.iter().for_each(|name| remove_all(&git.join(name)));
    point_head(git, host, repository, head)?;
    run(git, host, repository, &["read-tree", "--reset", "-i", head.commit.as_deref().unwrap_or("--empty")])
}

fn point_head(git: &Path, host: &Host, repository: &Repository, head: &Head) -> io::Result<()> {
    match &head.branch {
        Some(name) => run(git, host, repository, &["symbolic-ref", "HEAD", &format!("refs/heads/{name}")]),
        None => run(
            git,
            host,
            repository,
            &["update-ref", "--no-deref", "HEAD", head.commit.as_deref().unwrap_or_default()],
        ),
    }
}

/// Runs git on a fresh copy of the user's git folder.
fn run(git: &Path, host: &Host, repository: &Repository, args: &[&str]) -> io::Result<()> {
    let mut command = repository.git(host, args);
    command
        .env("GIT_DIR", git)
        .env("GIT_WORK_TREE", git.join(".."))
        .env("GIT_OBJECT_DIRECTORY", repository.common.join("objects"));
    let output = command.output()?;
    output
        .status
        .success()
        .then_some(())
        .ok_or_else(|| io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()))
}

/// Tells the repository in `files` where its objects are. That is done at each entry, since the store moves with the
/// project.
pub(super) fn name_store(files: &Root, store: &Path) -> io::Result<()> {
    let path = RelPath::ROOT.join(".git").join("objects").join("info").join(ALTERNATES);
    let named = files.read(&path)?.map(|file| file.bytes).unwrap_or_default();
    let (store, name) = (store.as_os_str().as_encoded_bytes(), store.parent().and_then(Path::file_name));
    let is_ours =
        |line: &[u8]| name.is_some_and(|name| memmem::find(line, name.as_encoded_bytes()).is_some());
    let others = named.split_inclusive(|&byte| byte == b'\n').filter(|line| !is_ours(line));
    let wanted = [store, b"\n"].into_iter().chain(others).collect::<Vec<_>>().concat();
    if wanted != named && files.has_folder(&path.parent())? {
        files.remove_all(&path)?;
        files.create(&path)?.write_all(&wanted)?;
    }
    Ok(())
}

/// Each path of the git folder, with which of the two folders has it.
fn entries(folders: &[Root; 2], is_linked: bool) -> io::Result<BTreeMap<RelPath, (usize, Stat)>> {
    let mut entries = BTreeMap::new();
    for (index, folder) in folders.iter().enumerate().skip(usize::from(!is_linked)) {
        walk(folder, &RelPath::ROOT, |path, stat| {
            let is = |names: &[&str]| names.iter().any(|name| path.bytes() == name.as_bytes());
            let anothers = index == 0 && (path.parent().is_root() && !is(&SHARED) || is(&["logs/HEAD"]));
            // A linked worktree has a table of its own for `HEAD`, which would take the place of the shared one.
            let anothers = anothers || is_linked && index == 1 && is(&["reftable"]);
            let wanted = !anothers && !is(&LEFT_OUT) && !path.name().ends_with(b".lock");
            entries.extend(wanted.then(|| (path.clone(), (index, *stat))));
            Ok(wanted)
        })?;
    }
    Ok(entries)
}

fn copy_entries(
    folders: &[Root; 2],
    entries: &BTreeMap<RelPath, (usize, Stat)>,
    to: &Root,
) -> io::Result<()> {
    for (path, (index, stat)) in entries {
        // Submodules and LFS have objects of their own.
        let is_object =
            path.parent().names().any(|name| name == b"objects") && path.parent().name() != b"info";
        match is_folder(stat) {
            true => to.make_folder(path, 0o777)?,
            false if is_object => link_or_copy(&folders[*index], to, path)?,
            false
                if path.name().starts_with(b"config")
                    && !path.parent().names().any(|name| name == b"refs") =>
            {
                match Veiled::git_config(&folders[*index], path) {
                    Some(config) => to.create(path)?.write_all(config.text.as_bytes())?,
                    None => copy_if_there(&folders[*index], to, path)?,
                }
            }
            false => copy_if_there(&folders[*index], to, path)?,
        }
    }
    Ok(())
}

/// Adds what the store lacks. Loose objects come first, since a `git gc` meanwhile moves them into a pack.
fn link_objects(objects: &Path, store: &Path) -> io::Result<()> {
    let (from, to) = (Root::open(objects)?, Root::open(store)?);
    let is_fan_out = |name: &String| name.len() == 2 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let link_folder = |folder: &String| {
        fs::create_dir_all(store.join(folder))?;
        let present = BTreeSet::from_iter(files::names(&store.join(folder)));
        let is_object = |name: &String| {
            if folder == "pack" { name.starts_with("pack-") } else { !name.starts_with("tmp") }
        };
        let missing = files::names(&objects.join(folder))
            .into_iter()
            .filter(|name| is_object(name) && !present.contains(name));
        missing
            .into_iter()
            .try_for_each(|name| link_or_copy(&from, &to, &RelPath::ROOT.join(folder).join(name)))
    };
    let fan_out: Vec<_> = files::names(objects).into_iter().filter(is_fan_out).collect();
    parallel::map_weighing(fan_out.len() * 16, &fan_out, link_folder)?;
    link_folder(&"pack".into())?;
    // The project may borrow objects itself, by paths that start at its own store.
    if let Ok(borrowed) = fs::read_to_string(objects.join("info/alternates")) {
        let paths = borrowed.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let paths: String = paths
            .filter_map(|line| objects.join(line).canonicalize().ok())
            .map(|path| format!("{}\n", path.display()))
            .collect();
        fs::create_dir_all(store.join("info"))?;
        files::replace(&store.join("info/alternates"), paths.as_bytes(), false)?;
    }
    Ok(())
}

/// Git trusts a file by its inode and change time, which a copy does not keep. So each entry that git would trust in
/// the project, and whose copy is of that very version, gets the copy's.
fn refresh_index(git: &Path, repository: &Repository, snapshot: &Root) -> io::Result<()> {
    use gix_index::entry::stat::Time;

    let (path, project) = (git.join("index"), Root::open(&repository.top)?);
    let written = rustix::fs::stat(&path)?;
    let open = |kind| gix_index::File::at(&path, kind, false, Default::default()).map_err(io::Error::other);
    let mut index = open(gix_hash::Kind::Sha1).or_else(|_| open(gix_hash::Kind::Sha256))?;
    let modified = |stat: &Stat| Time { secs: stat.st_mtime as u32, nsecs: stat.st_mtime_nsec as u32 };
    let changed = |stat: &Stat| Time { secs: stat.st_ctime as u32, nsecs: stat.st_ctime_nsec as u32 };
    let entries: Vec<_> =
        index.entries().iter().map(|entry| (entry.stat, RelPath::new(entry.path(&index)))).collect();
    let fresh = parallel::map(&entries, |(known, path)| {
        let Some(path) = path.as_ref().filter(|_| known.mtime < modified(&written)) else { return Ok(None) };
        let is_it = |stat: &Stat| modified(stat) == known.mtime && stat.st_size as u32 == known.size;
        let trusted = project.stat(path)?.is_some_and(|stat| is_it(&stat) && changed(&stat) == known.ctime);
        Ok::<_, io::Error>(snapshot.stat(path)?.filter(|copy| trusted && is_it(copy)))
    })?;
    for (entry, copy) in index.entries_mut().iter_mut().zip(fresh) {
        if let Some(copy) = copy {
            (entry.stat.ino, entry.stat.ctime) = (copy.st_ino as u32, changed(&copy));
            (entry.stat.uid, entry.stat.gid) = (copy.st_uid, copy.st_gid);
        }
    }
    let mut bytes = BufWriter::new(Vec::new());
    index.write_to(&mut bytes, Default::default()).map_err(io::Error::other)?;
    files::replace(&path, &bytes.into_inner()?, false)
}
