//! Takes rights away for good: capabilities, resource limits, Landlock and seccomp.

use std::ffi::OsString;
use std::os::fd::OwnedFd;

use landlock::{
    ABI, Access as _, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::step::OrFault;
use super::{seccomp, sys};
use crate::fence::spec::{Access, Bounds, Fault, FaultKind, Spec};

/// The newest Landlock ABI that adds a right which the fence uses.
const NEWEST_ABI: u32 = 9;

/// With `may_unmount`, that one right stays within reach of `with_right_to_unmount`.
pub(super) fn drop_capabilities(may_unmount: bool) -> rustix::io::Result<()> {
    hold(
        CapabilitySet::empty(),
        if may_unmount { CapabilitySet::SYS_ADMIN } else { CapabilitySet::empty() },
    )?;
    thread::set_no_new_privs(true)
}

/// No program can gain a capability after this. The caller keeps those that it has.
pub(super) fn empty_bounding_set() {
    // This ends at the last capability, or at once for a process that has none to drop.
    for bit in 0..64 {
        if thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)).is_err() {
            break;
        }
    }
}

fn hold(effective: CapabilitySet, permitted: CapabilitySet) -> rustix::io::Result<()> {
    thread::set_capabilities(
        None,
        CapabilitySets { effective, permitted, inheritable: CapabilitySet::empty() },
    )
}

pub(super) fn with_right_to_unmount(work: impl FnOnce() -> rustix::io::Result<()>) -> rustix::io::Result<()> {
    hold(CapabilitySet::SYS_ADMIN, CapabilitySet::SYS_ADMIN)?;
    let done = work();
    hold(CapabilitySet::empty(), CapabilitySet::SYS_ADMIN).and(done)
}

/// Address space is not limited: the JVM, Go and Node reserve far more of it than they use.
pub(super) fn set_rlimits(bounds: &Bounds, namespaces: bool) -> rustix::io::Result<()> {
    // Only from Linux 5.14 on does a user namespace count its own tasks.
    let tasks = bounds.tasks().filter(|_| namespaces && crate::support::host::kernel_is(5, 14));
    for (resource, limit) in
        [(Resource::Core, Some(0)), (Resource::Fsize, bounds.file_size), (Resource::Nproc, tasks)]
    {
        if let Some(limit) = limit {
            let limit = Some(getrlimit(resource).maximum.map_or(limit, |most| most.min(limit)));
            setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
        }
    }
    Ok(())
}

/// Applies Landlock and seccomp. Gives the Landlock ABI in force, and the listener for the `held` calls, unless the
/// host refuses one.
pub(super) fn confine(
    spec: &Spec,
    rules: &[(OsString, Access)],
    namespaces: bool,
    held: &[libc::c_long],
) -> Result<(u32, Option<OwnedFd>), Fault> {
    // Pid 1 may have kept a right that is not the command's.
    hold(CapabilitySet::empty(), CapabilitySet::empty()).step(FaultKind::Other, "drop capabilities")?;
    let mut abi = sys::landlock_abi().min(spec.abi_cap).min(NEWEST_ABI);
    if namespaces && abi < 2 {
        // ABI 1 forbids every rename across folders, which breaks compilers, and the mounts hold without it.
        abi = 0;
    } else if abi == 0 {
        return Err(Fault { stage: FaultKind::Landlock, message: "this kernel offers no Landlock".into() });
    } else if let Err(error) = landlock(rules, abi) {
        // Some vendor kernels report ABI 6 and refuse its scopes.
        abi = if abi >= 6 { 5 } else { return Err(error).step(FaultKind::Landlock, "apply Landlock") };
        landlock(rules, abi).step(FaultKind::Landlock, "apply Landlock")?;
    }
    let filter = |held| seccomp::filter(namespaces, spec.host_network, abi, held);
    // A process can have only one listener, and some containers have taken it.
    if !held.is_empty()
        && let Ok(listener) = sys::install_holding_filter(&filter(held))
    {
        return Ok((abi, Some(listener)));
    }
    sys::install_filter(&filter(&[]))
        .step(if namespaces { FaultKind::Other } else { FaultKind::Landlock }, "apply seccomp")?;
    Ok((abi, None))
}

fn landlock(rules: &[(OsString, Access)], abi: u32) -> Result<(), RulesetError> {
    let level = ABI::from(abi as i32);
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(level))?;
    if abi >= 6 {
        ruleset = ruleset.scope(Scope::from_all(level))?;
    }
    let mut ruleset = ruleset.create()?;
    for (path, access) in rules {
        let Ok(fd) = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) else { continue };
        let mut rights = match access {
            Access::List => AccessFs::ReadDir.into(),
            Access::Read => AccessFs::from_read(level),
            Access::Write => AccessFs::from_all(level),
        };
        if !rustix::fs::fstat(&fd).is_ok_and(|stat| crate::tree::is_folder(&stat)) {
            rights &= AccessFs::from_file(level);
        }
        if !rights.is_empty() {
            ruleset = ruleset.add_rule(PathBeneath::new(fd, rights))?;
        }
    }
    ruleset.restrict_self().map(drop)
}
