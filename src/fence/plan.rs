//! Turns a job into the helper's spec: a flat list of mount operations, Landlock rules and the environment.
//! It makes the work folders that the spec names, inside the view's folder.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::layout::{self, Kind, Place};
use super::spec::{Access, Action, Bounds, Door, Layers, Op, Spec};
use super::{AllowList, Backend, Fence, Job, Program, Tier, View};
use crate::digest::Digest;
use crate::error::{Context, Error, Result};
use crate::profile::Network;
use crate::text::quote;
use crate::units::Size;

const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// The fence's own folder in the new root.
const OWN: &str = ".sandbox";
/// What hidden files and folders are covered with.
const COVERS: [&str; 2] = [".sandbox/hidden-file", ".sandbox/hidden-folder"];

struct Planner<'a> {
    fence: &'a Fence<'a>,
    view: &'a View,
    ops: Vec<Op>,
    /// The folders that `ops` make.
    made: BTreeSet<OsString>,
    rules: Vec<(OsString, Access)>,
    env: BTreeMap<OsString, OsString>,
}

pub(super) fn set(size: Option<Size>) -> Option<u64> {
    size.map(|size| size.0).filter(|&size| size > 0)
}

pub(super) fn plan(fence: &Fence<'_>, view: &View, job: &Job, allowed: &AllowList) -> Result<Spec> {
    let Fence { host, grants, tier, .. } = fence;
    let env = if fence.via.is_some() { host.vars.clone() } else { BTreeMap::new() };
    let mut planner = Planner { fence, view, ops: Vec::new(), made: BTreeSet::new(), rules: Vec::new(), env };
    planner.env.extend(grants.env.clone());
    match tier {
        Tier::Namespaces => planner.mounts(&layout::places(fence, job)?),
        Tier::Landlock => planner.landlock_only(&layout::places(fence, job)?),
        _ => Ok(()),
    }
    .context("prepare the scratch")?;

    let host_network = grants.network == Network::Host;
    let mut doors = Vec::new();
    if tier.is_ours() && !host_network {
        doors.extend(grants.forward_ports.iter().map(|&port| Door::Port(port)));
        if !allowed.is_empty() {
            doors.push(Door::Proxy);
            let direct = allowed.direct_hosts();
            planner.env.extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), direct.into())));
        }
    }
    if *tier == Tier::Landlock && !doors.is_empty() {
        let message = "allowed hosts and forwarded ports need the `namespaces` tier";
        return Err(Error::refused(
            "tier_too_low",
            message,
            "run `sandbox check` for the fix, or use --network host",
        ));
    }

    let top =
        if *tier == Tier::Namespaces { fence.project.to_owned() } else { view.folder.join(View::FILES) };
    let cwd: PathBuf = top.join(job.cwd.as_path()).components().collect();
    let Planner { ops, rules, mut env, .. } = planner;
    env.insert("PWD".into(), cwd.clone().into());
    env.extend(job.env.iter().cloned());
    let limits = grants.limits;
    Ok(Spec {
        staging: fence.state.join("mnt").into(),
        ops,
        rules: tier.is_ours().then_some(rules),
        abi_cap: host
            .var("SANDBOX_LANDLOCK_ABI")
            .and_then(|cap| cap.to_str()?.parse().ok())
            .unwrap_or(u32::MAX),
        host_network,
        doors,
        terminal: None,
        bounds: Bounds {
            time: job.time,
            memory: set(limits.memory),
            processes: limits.processes.filter(|&count| count > 0),
            file_size: set(limits.file_size),
            tmpfs_size: set(limits.scratch),
        },
        cwd: cwd.into(),
        env: env.into_iter().collect(),
        argv: argv(fence, &job.program),
    })
}

fn argv(fence: &Fence<'_>, program: &Program) -> Vec<OsString> {
    let shell = |line: String| -> Vec<OsString> {
        match fence.host.which("bash") {
            Some(bash) => vec![bash.into(), "-o".into(), "pipefail".into(), "-c".into(), line.into()],
            None => vec!["/bin/sh".into(), "-c".into(), line.into()],
        }
    };
    match (program, fence.via) {
        (Program::Probe, _) => Vec::new(),
        (Program::Shell(line), None) => shell(line.clone()),
        (Program::Argv(argv), None) => argv.clone(),
        (program, Some(wrapper)) => {
            let mut line = program.line();
            if matches!(program, Program::Shell(_)) && line.contains('|') {
                // The wrapper's shell is unknown, and a pipe must not hide a failure.
                line = format!(
                    "command -v bash >/dev/null && exec bash -o pipefail -c {0}; exec sh -c {0}",
                    quote(&line)
                );
            }
            shell(format!("{wrapper} {}", quote(&line)))
        }
    }
}

impl Planner<'_> {
    fn op(&mut self, at: impl AsRef<Path>, action: Action) {
        self.ops.push(Op { at: at.as_ref().into(), action });
    }

    /// Makes a folder and those above it.
    fn folder(&mut self, path: &Path) {
        if let Some(parent) = path.parent()
            && self.made.insert(path.into())
        {
            self.folder(parent);
            self.op(path, Action::Folder(0o777));
        }
    }

    fn rule(&mut self, path: impl AsRef<Path>, access: Access) {
        self.rules.push((path.as_ref().into(), access));
    }

    fn mounts(&mut self, places: &[Place]) -> io::Result<()> {
        self.kernel_folders();
        for Place { path, kind, folder, within } in places {
            if !within.shows_host() {
                let is_folder = *folder && !matches!(kind, Kind::Link(_));
                self.folder(if is_folder { path } else { path.parent().unwrap_or(path) });
                if !is_folder && !matches!(kind, Kind::Link(_)) {
                    self.op(path, Action::File);
                }
            }
            let action = match kind {
                Kind::Private if !within.shows_host() => None,
                Kind::Private => Some(Action::Tmpfs),
                Kind::Link(target) => Some(Action::Symlink(target.into())),
                Kind::Read => Some(Action::Bind { from: path.into(), write: false }),
                Kind::Write => Some(Action::Bind { from: path.into(), write: true }),
                Kind::Cache => Some(Action::Cache(self.cache_layers(path)?)),
                Kind::Hide
                    if places
                        .iter()
                        .any(|inner| inner.within == Kind::Hide && inner.path.starts_with(path)) =>
                {
                    Some(Action::Tmpfs)
                }
                Kind::Hide => Some(Action::Hide(COVERS[usize::from(*folder)].into())),
                Kind::Project if self.view.backend == Backend::Overlay => {
                    Some(Action::Overlay(self.layers(path, View::FILES)?))
                }
                Kind::Project => {
                    Some(Action::Bind { from: self.view.folder.join(View::FILES).into(), write: true })
                }
            };
            self.ops.extend(action.map(|action| Op { at: path.into(), action }));
            if matches!(kind, Kind::Private | Kind::Write | Kind::Cache | Kind::Project) {
                self.rule(path, Access::Write);
            }
        }
        Ok(())
    }

    fn kernel_folders(&mut self) {
        for folder in ["/proc", "/dev/pts", "/run", OWN] {
            self.folder(Path::new(folder));
        }
        self.op(COVERS[0], Action::File);
        self.op(COVERS[1], Action::Folder(0));
        self.op("/proc", Action::Proc);
        if rustix::process::geteuid().is_root() {
            // The kernel lets uid 0 write these without any capability.
            for path in ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"] {
                self.op(path, Action::Freeze);
            }
        }
        for device in DEVICES {
            self.op(device, Action::File);
            self.op(device, Action::Device);
        }
        self.op("/dev/pts", Action::Devpts);
        let links = [("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")];
        for (name, number) in links {
            self.op(format!("/dev/{name}"), Action::Symlink(format!("/proc/self/fd{number}").into()));
        }
        self.op("/dev/ptmx", Action::Symlink("pts/ptmx".into()));
        self.rule("/", Access::Read);
        self.rule("/dev", Access::Write);
        self.rule("/proc", Access::Write);
    }

    fn layers(&self, lower: &Path, name: &str) -> io::Result<Layers> {
        // A volatile overlay marks its work folder as used, so each mount gets a new one.
        let work = self.view.folder.join(format!("work-{}", crate::units::unique_name()));
        fs::create_dir(&work)?;
        let setup = self.view.setup.as_ref().map(|setup| setup.join(name)).filter(|setup| setup.is_dir());
        let lower = setup.into_iter().chain([lower.to_owned()]).map(OsString::from).collect();
        Ok(Layers { lower, upper: self.view.folder.join(name).into(), work: work.into() })
    }

    fn cache_layers(&mut self, path: &Path) -> io::Result<Layers> {
        let name = format!("{}{}", View::CACHE, Digest::of(path.as_os_str().as_encoded_bytes()).short());
        // Memory is much quicker to set up than a disk, and from Linux 6.6 on it holds an overlay's attributes.
        if !self.view.keep_caches && crate::host::kernel_is(6, 6) {
            let [upper, work] = ["upper", "work"].map(|part| OsString::from(format!("{OWN}/{name}-{part}")));
            self.op(&upper, Action::Folder(0o777));
            self.op(&work, Action::Folder(0o777));
            return Ok(Layers { lower: vec![path.into()], upper, work });
        }
        let mode = path.metadata()?.permissions().mode() | 0o700;
        fs::DirBuilder::new().recursive(true).mode(mode).create(self.view.folder.join(&name))?;
        self.layers(path, &name)
    }

    /// Without mounts, the command gets a home and a temporary folder of its own, and rules for the rest.
    fn landlock_only(&mut self, places: &[Place]) -> io::Result<()> {
        let [home, temp, files] = ["home", "tmp", View::FILES].map(|name| self.view.folder.join(name));
        for folder in [&home, &temp, &files] {
            fs::create_dir_all(folder)?;
            self.rule(folder, Access::Write);
        }
        self.rule("/proc", Access::Read);
        for device in DEVICES {
            self.rule(device, Access::Write);
        }
        let holes: Vec<_> =
            places.iter().filter(|place| !place.kind.shows_host() || place.kind == Kind::Project).collect();
        let real_home = self.fence.host.home().and_then(|home| home.canonicalize().ok());
        for Place { path, kind, .. } in places {
            match kind {
                Kind::Read | Kind::Cache => self.rule_around(path, Access::Read, &holes),
                Kind::Write => self.rule_around(path, Access::Write, &holes),
                Kind::Link(_) => {}
                _ => continue,
            }
            // Programs that find these two read-only fail, so they start empty.
            let inner = real_home.as_ref().and_then(|home| path.strip_prefix(home).ok());
            if let Some(inner) =
                inner.filter(|inner| !inner.starts_with(".cache") && !inner.starts_with(".npm"))
            {
                link_below(&home, inner, path);
            }
        }
        self.env.remove(&OsString::from("XDG_CACHE_HOME"));
        self.env.remove(&OsString::from("CARGO_TARGET_DIR"));
        self.env.extend([("HOME".into(), home.into()), ("TMPDIR".into(), temp.into())]);
        if let Some(path) = self.env.get_mut(&OsString::from("PATH")) {
            let moved = |folder: PathBuf| {
                folder.strip_prefix(self.fence.project).map_or(folder.clone(), |rest| files.join(rest))
            };
            *path = std::env::join_paths(std::env::split_paths(path).map(moved)).unwrap_or(path.clone());
        }
        Ok(())
    }

    /// A Landlock rule covers all below it, so a folder with a hole is granted entry by entry.
    fn rule_around(&mut self, path: &Path, access: Access, holes: &[&Place]) {
        let below: Vec<_> = holes.iter().copied().filter(|hole| hole.path.starts_with(path)).collect();
        if below.is_empty() {
            return self.rule(path, access);
        }
        if below.iter().any(|hole| hole.path == path) {
            return;
        }
        if below.iter().all(|hole| hole.kind == Kind::Hide && hole.path != self.fence.state) {
            self.rule(path, Access::List);
        }
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                self.rule_around(&entry.path(), access, &below);
            }
        }
    }
}

/// Makes `home/inner` a link to `target`. An earlier command could write `home`, so no link is followed.
fn link_below(home: &Path, inner: &Path, target: &Path) {
    let (Ok(root), Some(inner)) =
        (crate::tree::Root::open(home), crate::tree::RelPath::within(Path::new(""), inner))
    else {
        return;
    };
    for folder in inner.folders() {
        let _ = root.make_folder(&folder, 0o700);
    }
    let _ = root.at(&inner.parent()).and_then(|folder| rustix::fs::symlinkat(target, folder, inner.name()));
}
