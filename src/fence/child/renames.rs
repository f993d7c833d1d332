//! Makes a command's rename of a folder possible in an overlay. Pid 1 only lifts the folder, which changes nothing
//! that the command sees; the rename is still the command's own. It writes only in the overlays, as the command may.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use super::calls::HeldCall;
use super::watchdog;
use crate::fence::lift::{LiftFailure, lift};
use crate::fence::spec::{Action, Event, Fault, FaultKind, Spec};
use crate::fence::wire;
use crate::tree::{RelPath, Root};

#[cfg(target_arch = "x86_64")]
pub(super) const CALLS: &[libc::c_long] = &[libc::SYS_rename, libc::SYS_renameat, libc::SYS_renameat2];
#[cfg(target_arch = "aarch64")]
pub(super) const CALLS: &[libc::c_long] = &[38, libc::SYS_renameat2];

/// The fence's overlays, each folder before what it holds.
pub(super) struct Overlays(Vec<Root>);

impl Overlays {
    /// Call this before the command starts, while each path still means what the plan meant.
    pub fn open(spec: &Spec) -> Self {
        let overlays = spec
            .ops
            .iter()
            .filter(|op| matches!(op.action, Action::Overlay(_) | Action::Adopt | Action::Cache(_)));
        Self(overlays.filter_map(|op| Root::open(Path::new(&op.at)).ok()).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The overlay that holds a path, and the path in it.
    fn locate(&self, path: &Path) -> Option<(&Root, RelPath)> {
        let real = path.parent()?.canonicalize().ok()?.join(path.file_name()?);
        let (overlay, inner) = self
            .0
            .iter()
            .rev()
            .find_map(|overlay| Some((overlay, RelPath::within(overlay.path(), &real)?)))?;
        (!inner.is_root()).then_some((overlay, inner))
    }

    /// Lifts the folders that this call is about to move.
    pub fn prepare(
        &self,
        call: &HeldCall,
        parent: &UnixStream,
        go_on: &mut dyn FnMut() -> bool,
    ) -> Result<(), Fault> {
        let hint = |text: String| drop(wire::send(parent, &Event::Hint(text), None));
        for (overlay, folder) in self.moved_folders(call).unwrap_or_default() {
            let path = overlay.path().join(folder.as_path());
            let (occupied, name) = (is_occupied(&path), path.display());
            match lift(overlay, &folder, go_on) {
                Ok(true) if occupied => hint(format!(
                    "{name} was renamed while a process stood in it, which then has to enter it again; \
                     --backend copy spares it that"
                )),
                Ok(_) => {}
                Err(LiftFailure::Unmoved(error)) => {
                    hint(format!("the overlay could not rename {name} ({error}); use --backend copy"));
                }
                Err(LiftFailure::Halfway(error)) => {
                    let message = format!("cannot finish renaming {name}: {error}");
                    return Err(Fault { stage: FaultKind::Other, message });
                }
            }
        }
        Ok(())
    }

    fn moved_folders(&self, call: &HeldCall) -> Option<Vec<(&Root, RelPath)>> {
        let flags = if call.number() == libc::SYS_renameat2 { call.argument(4) as u32 } else { 0 };
        let exchange = flags & libc::RENAME_EXCHANGE != 0;
        let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|own| own.is_dir());
        let from = side(call, 0).filter(|from| exchange || is_folder(from))?;
        let to = side(call, 1)?;
        let ((overlay, source), (other, target)) = (self.locate(&from)?, self.locate(&to)?);
        let occupied = to.symlink_metadata().is_ok();
        let fails_anyway = overlay.path() != other.path()
            || target.starts_with(&source)
            || source.starts_with(&target)
            || exchange && !occupied
            || flags & libc::RENAME_NOREPLACE != 0 && occupied;
        let sides = [(source, is_folder(&from)), (target, exchange && is_folder(&to))];
        let moved = sides.into_iter().filter(|(_, moved)| *moved && !fails_anyway);
        Some(moved.map(|(folder, _)| (overlay, folder)).collect())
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

/// A lifted folder is a new one, and a process cannot be moved over to it.
fn is_occupied(folder: &Path) -> bool {
    let place =
        |pid: rustix::process::Pid| std::fs::read_link(format!("/proc/{}/cwd", pid.as_raw_nonzero())).ok();
    watchdog::all().filter_map(place).any(|place| place.starts_with(folder))
}
