//! Makes it possible for a command to rename or remove a folder where the kernel would refuse for the overlay's sake.
//! Pid 1 only clears the way, which changes nothing that the command sees; the call is still the command's own. It
//! writes only in the overlays, as the command may.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use libc::c_long;
use rustix::io::Errno;

use super::calls::HeldCall;
use super::{outputs, watchdog};
use crate::fence::lift::{LiftFailure, lift};
use crate::fence::spec::{Action, Fault, FaultKind, HelperEvent, Spec};
use crate::fence::wire;
use crate::tree::{RelPath, Root};

#[cfg(target_arch = "x86_64")]
const RENAMES: &[c_long] = &[libc::SYS_rename, libc::SYS_renameat, libc::SYS_renameat2];
#[cfg(target_arch = "x86_64")]
const REMOVALS: &[c_long] = &[libc::SYS_rmdir, libc::SYS_unlinkat];
/// The `libc` crate has no name for `renameat` here.
#[cfg(target_arch = "aarch64")]
const RENAMES: &[c_long] = &[38, libc::SYS_renameat2];
#[cfg(target_arch = "aarch64")]
const REMOVALS: &[c_long] = &[libc::SYS_unlinkat];

struct Overlay {
    root: Root,
    /// The mounts inside it, which only a view on a snapshot has.
    outputs: Vec<RelPath>,
}

/// The fence's overlays, each folder before what it holds.
pub(super) struct Overlays(Vec<Overlay>);

/// What stands in the way of a call.
enum Obstacle {
    Mount(RelPath),
    /// A mount that the call would remove, and that still holds something.
    Contents,
    /// A folder that may lie in a lower layer.
    Folder(RelPath),
}

impl Overlays {
    /// Call this before the command starts, while each path still means what the plan meant.
    pub fn open(spec: &Spec) -> Self {
        let (mut overlays, mut has_project) = (Vec::new(), false);
        for op in &spec.ops {
            let (path, mut outputs) = (Path::new(&op.at), Vec::new());
            match &op.action {
                Action::Cache(_) => {}
                Action::Overlay(_) | Action::Adopt if !has_project => {
                    has_project = true;
                    let overlays = spec.ops.iter().filter(|op| matches!(op.action, Action::Overlay(_)));
                    if overlays.count() != 1 {
                        outputs = outputs::mounted_in(path);
                    }
                }
                _ => continue,
            }
            overlays.extend(Root::open(path).map(|root| Overlay { root, outputs }));
        }
        Self(overlays)
    }

    pub fn has_outputs(&self) -> bool {
        self.0.iter().any(|overlay| !overlay.outputs.is_empty())
    }

    /// The calls that have to be held.
    pub fn calls(&self) -> Vec<c_long> {
        let renames = RENAMES.iter().filter(|_| !self.0.is_empty());
        renames.chain(REMOVALS.iter().filter(|_| self.has_outputs())).copied().collect()
    }

    /// Clears the way for a call, if it is one of ours. Gives the error that the host would give, where the kernel would
    /// give another: programs empty a folder after `ENOTEMPTY`, and give up after a mount's `EBUSY`.
    pub fn prepare(
        &self,
        call: &HeldCall,
        parent: &UnixStream,
        go_on: &mut dyn FnMut() -> bool,
    ) -> Result<Option<Errno>, Fault> {
        let hint = |text: String| drop(wire::send(parent, &HelperEvent::Hint(text), None));
        let found = match call.number() {
            number if RENAMES.contains(&number) => self.before_rename(call),
            number if REMOVALS.contains(&number) => self.before_removal(call),
            _ => None,
        };
        let Some((overlay, obstacles)) = found else { return Ok(None) };
        for obstacle in obstacles {
            let (Obstacle::Mount(folder) | Obstacle::Folder(folder)) = &obstacle else {
                return Ok(Some(Errno::NOTEMPTY));
            };
            let path = overlay.root.path().join(folder.as_path());
            let (occupied, name) = (is_occupied(&path), path.display());
            match overlay.clear(&obstacle, go_on) {
                Ok(true) if occupied => hint(format!(
                    "{name} was renamed while a process stood in it, which then has to enter it again; \
                     --backend copy spares it that"
                )),
                Ok(_) => {}
                Err(LiftFailure::Unmoved(error)) => {
                    hint(format!("the overlay could not rename {name} ({error}); use --backend copy"));
                    break;
                }
                Err(LiftFailure::Halfway(error)) => {
                    let message = format!("cannot finish renaming {name}: {error}");
                    return Err(Fault { stage: FaultKind::Other, message });
                }
            }
        }
        Ok(None)
    }

    /// The overlay that holds a path, and the path in it.
    fn locate(&self, path: &Path) -> Option<(&Overlay, RelPath)> {
        let real = path.parent()?.canonicalize().ok()?.join(path.file_name()?);
        let within = |overlay: &Overlay| RelPath::within(overlay.root.path(), &real);
        let (overlay, inner) = self.0.iter().rev().find_map(|overlay| Some((overlay, within(overlay)?)))?;
        (!inner.is_root()).then_some((overlay, inner))
    }

    fn before_removal(&self, call: &HeldCall) -> Option<(&Overlay, Vec<Obstacle>)> {
        let path =
            if call.number() == libc::SYS_unlinkat { call.path(Some(0), 1) } else { call.path(None, 0) };
        let (overlay, folder) = self.locate(&path?)?;
        Some((overlay, vec![overlay.against_removal(&folder)?]))
    }

    fn before_rename(&self, call: &HeldCall) -> Option<(&Overlay, Vec<Obstacle>)> {
        let flags = if call.number() == libc::SYS_renameat2 { call.argument(4) as u32 } else { 0 };
        let exchange = flags & libc::RENAME_EXCHANGE != 0;
        let is_folder = |path: &Path| path.symlink_metadata().ok().map(|own| own.is_dir());
        let from = side(call, 0)?;
        let moves_folder = is_folder(&from).filter(|&folder| folder || exchange || self.has_outputs())?;
        let to = side(call, 1)?;
        let ((overlay, source), (other, target)) = (self.locate(&from)?, self.locate(&to)?);
        let meets_folder = is_folder(&to);
        let fails_anyway = overlay.root.path() != other.root.path()
            || target.starts_with(&source)
            || source.starts_with(&target)
            || exchange && meets_folder.is_none()
            || flags & libc::RENAME_NOREPLACE != 0 && meets_folder.is_some();
        if fails_anyway {
            return None;
        }
        let sides = [(&source, moves_folder), (&target, exchange && meets_folder == Some(true))];
        let moved: Vec<_> =
            sides.into_iter().filter(|(_, moved)| *moved).map(|(folder, _)| folder.clone()).collect();
        let mut mounts = overlay.crossed_mounts(&source, &target)?;
        mounts
            .extend(overlay.mounts().filter(|at| moved.iter().any(|folder| at.starts_with(folder))).cloned());
        let replaced = overlay.against_removal(&target).filter(|_| moves_folder && !exchange);
        let others = mounts.into_iter().map(Obstacle::Mount).chain(moved.into_iter().map(Obstacle::Folder));
        Some((overlay, replaced.into_iter().chain(others).collect()))
    }
}

impl Overlay {
    fn mounts(&self) -> impl Iterator<Item = &RelPath> {
        self.outputs.iter().filter(|at| outputs::open(&self.root, at).is_some())
    }

    fn mount_around(&self, path: &RelPath) -> Option<(&RelPath, Root)> {
        let at = self.outputs.iter().find(|at| path.parent().starts_with(at))?;
        Some((at, outputs::open(&self.root, at)?))
    }

    fn against_removal(&self, folder: &RelPath) -> Option<Obstacle> {
        outputs::open(&self.root, self.outputs.iter().find(|at| *at == folder)?)?;
        let is_empty = outputs::is_empty(&self.root, folder);
        Some(if is_empty { Obstacle::Mount(folder.clone()) } else { Obstacle::Contents })
    }

    /// The mounts whose edges lie between two paths; `None` if one is too large or too busy to absorb for that.
    fn crossed_mounts(&self, source: &RelPath, target: &RelPath) -> Option<Vec<RelPath>> {
        let [one, other] = [source, target].map(|path| self.mount_around(path).map(|(at, _)| at.clone()));
        let crossed = if one == other { Vec::new() } else { one.into_iter().chain(other).collect() };
        let is_free = |at: &RelPath| !is_in_use(&self.root.path().join(at.as_path()));
        crossed.iter().all(|at| is_free(at) && outputs::is_small(&self.root, at)).then_some(crossed)
    }

    /// Says whether a folder was replaced by a new one.
    fn clear(&self, obstacle: &Obstacle, go_on: &mut dyn FnMut() -> bool) -> Result<bool, LiftFailure> {
        match obstacle {
            Obstacle::Mount(at) => outputs::absorb(&self.root, at, go_on).map(|()| true),
            Obstacle::Contents => Ok(false),
            Obstacle::Folder(folder) => match self.mount_around(folder) {
                Some((at, mount)) => RelPath::within(at.as_path(), folder.as_path())
                    .map_or(Ok(false), |inner| lift(&mount, &inner, go_on)),
                None => lift(&self.root, folder, go_on),
            },
        }
    }
}

/// A rename's old path for 0, and its new one for 1.
fn side(call: &HeldCall, which: usize) -> Option<PathBuf> {
    #[cfg(target_arch = "x86_64")]
    if call.number() == libc::SYS_rename {
        return call.path(None, which);
    }
    call.path(Some(2 * which), 2 * which + 1)
}

/// A folder that was lifted or absorbed is a new one, and a process cannot be moved over to it.
fn is_occupied(folder: &Path) -> bool {
    let place =
        |pid: rustix::process::Pid| std::fs::read_link(format!("/proc/{}/cwd", pid.as_raw_nonzero())).ok();
    watchdog::all().filter_map(place).any(|place| place.starts_with(folder))
}

/// What a process writes through a handle on an absorbed mount no longer shows.
fn is_in_use(folder: &Path) -> bool {
    let tables =
        watchdog::all().filter(|pid| !pid.is_init()).map(|pid| format!("/proc/{}/fd", pid.as_raw_nonzero()));
    let mut open =
        tables.flat_map(std::fs::read_dir).flatten().flatten().flat_map(|fd| fd.path().read_link());
    is_occupied(folder) || open.any(|file| file.starts_with(folder))
}
