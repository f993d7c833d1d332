//! A cgroup v2 of the command's own, made only below one that was delegated to the user.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::spec::Bounds;
use crate::support::host::Host;

const PREFIX: &str = "sandbox-fence-";

pub(super) struct Cgroup(PathBuf);

/// The cgroup that `SANDBOX_CGROUP` names, else the one above ours if an ordinary user owns it, as under
/// systemd's user manager. Root owns every cgroup, and so has to name one.
pub(crate) fn delegated(host: &Host) -> Option<PathBuf> {
    let owned = || {
        let own = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = own.lines().find_map(|line| line.strip_prefix("0::/")).filter(|own| !own.is_empty())?;
        let parent = Path::new("/sys/fs/cgroup").join(own).parent()?.to_owned();
        let user = rustix::process::geteuid();
        (!user.is_root() && parent.metadata().ok()?.uid() == user.as_raw()).then_some(parent)
    };
    let parent = host.path_var("SANDBOX_CGROUP").map(PathBuf::from).or_else(owned)?;
    let controllers = fs::read_to_string(parent.join("cgroup.subtree_control")).ok()?;
    controllers.split_whitespace().any(|name| name == "memory").then_some(parent)
}

impl Cgroup {
    /// Moves `pid` into a new cgroup with these bounds. `None` leaves them to the watchdog. Moving a process
    /// is slow, so it is done only for a memory limit, which the watchdog can overshoot.
    pub fn enter(host: &Host, bounds: &Bounds, pid: u32) -> Option<Self> {
        let memory = bounds.memory?;
        let parent = delegated(host)?;
        for name in crate::support::files::names(&parent) {
            // Those of a supervisor that was killed. One with processes cannot be removed.
            let pid = name.strip_prefix(PREFIX);
            if pid.is_some_and(|pid| !Path::new("/proc").join(pid).exists()) {
                let _ = fs::remove_dir(parent.join(name));
            }
        }
        let path = parent.join(format!("{PREFIX}{pid}"));
        fs::create_dir(&path).ok()?;
        let cgroup = Self(path);
        let set = |file: &str, value: u64| fs::write(cgroup.0.join(file), value.to_string()).ok();
        set("memory.max", memory)?;
        // The kernel may pick the helper, and then nobody else would end the rest.
        set("memory.oom.group", 1)?;
        // Swap and the pids controller may be off.
        set("memory.swap.max", 0);
        bounds.tasks().and_then(|tasks| set("pids.max", tasks));
        set("cgroup.procs", pid.into())?;
        Some(cgroup)
    }

    pub fn ran_out_of_memory(&self) -> bool {
        let events = fs::read_to_string(self.0.join("memory.events")).unwrap_or_default();
        events.lines().filter_map(|line| line.strip_prefix("oom_kill ")).any(|count| count != "0")
    }
}

impl Drop for Cgroup {
    /// Processes that the kernel has killed take a moment to leave.
    fn drop(&mut self) {
        for _ in 0..5000 {
            match fs::remove_dir(&self.0) {
                Err(error) if error.kind() == std::io::ErrorKind::ResourceBusy => {
                    std::thread::sleep(Duration::from_millis(1))
                }
                _ => return,
            }
        }
    }
}
