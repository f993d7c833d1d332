//! The account of what was really enforced, which every verdict carries.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::hosts::Hosts;
use crate::fence::Network;
use crate::support::digest::{Digest, Hasher};

/// How strong the fence is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Tier {
    /// Private namespaces, with Landlock and seccomp inside.
    Namespaces,
    /// Landlock and seccomp alone, in a copy.
    Landlock,
    /// No fence, in a copy.
    None,
    /// Handed to a container runtime.
    Container,
    /// Handed to a virtual machine.
    Microvm,
    /// Handed to some other wrapper.
    Delegated,
}

impl Tier {
    /// The tier that a `--via` wrapper is taken to give, by the programs that it names.
    pub fn of_wrapper(wrapper: &str) -> Self {
        let names =
            |known: &[&str]| wrapper.split(|c: char| !c.is_alphanumeric()).any(|word| known.contains(&word));
        if names(&[
            "firecracker",
            "kata",
            "qemu",
            "krun",
            "krunvm",
            "microvm",
            "microsandbox",
            "runsc",
            "gvisor",
            "e2b",
        ]) {
            Self::Microvm
        } else if names(&[
            "docker",
            "podman",
            "nerdctl",
            "lxc",
            "incus",
            "runc",
            "crun",
            "apptainer",
            "singularity",
        ]) {
            Self::Container
        } else {
            Self::Delegated
        }
    }

    pub fn is_ours(self) -> bool {
        matches!(self, Self::Namespaces | Self::Landlock)
    }
}

impl Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// How the scratch view is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Backend {
    Overlay,
    Copy,
}

/// What was really enforced.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub(crate) struct Isolation {
    pub tier: Tier,
    pub backend: Backend,
    /// Why a lesser tier or the copy back end was used.
    pub reason: Option<String>,
    pub via: Option<String>,
    pub namespaces: Vec<&'static str>,
    /// The Landlock ABI in force; 0 if none is.
    pub landlock_abi: u32,
    pub seccomp: bool,
    pub network: Network,
    /// What holds the limits: `cgroup`, or `watchdog` for rlimits and a watchdog.
    pub limits: &'static str,
    /// Hosts that the command reached through the proxy.
    pub reached_hosts: Vec<String>,
    /// Hosts that the command asked the proxy for, and was refused.
    pub refused_hosts: Vec<String>,
    /// What this fence does not stop.
    pub notes: Vec<String>,
}

impl Isolation {
    pub fn hosts(&self) -> Hosts {
        let [reached, refused] =
            [&self.reached_hosts, &self.refused_hosts].map(|hosts| hosts.iter().cloned().collect());
        Hosts { reached, refused }
    }

    /// Names what a result depends on. The back end is no part of that.
    pub fn enforcement(&self) -> Digest {
        Hasher::default()
            .value(&(self.tier, &self.via, self.landlock_abi, self.seccomp, self.network))
            .finish()
    }

    /// Says what the tier leaves open at this Landlock ABI.
    pub(super) fn note_gaps(&mut self) {
        let (abi, landlock) = (self.landlock_abi, self.tier == Tier::Landlock);
        let (namespaces, host_network) = (self.tier == Tier::Namespaces, self.network == Network::Host);
        let gaps = [
            (
                self.tier == Tier::None,
                "no fence: the command ran in a copy with all your rights (--allow-unsafe-host)",
            ),
            (self.via.is_some(), "the wrapper alone isolates the command"),
            (
                namespaces && abi == 0,
                "Landlock is absent, or ABI 1, which forbids renames: mounts alone protect files",
            ),
            (
                namespaces && abi < 9,
                "a socket file below a readable path can be reached (Landlock ABI 9 stops that)",
            ),
            (namespaces && abi < 6 && host_network, "the host's abstract sockets can be reached"),
            (landlock, "changes to the modes, times and attributes of your files are not stopped"),
            (landlock, "/tmp, /dev/shm and caches are not writable; TMPDIR and HOME are private folders"),
            (landlock && !host_network, "there are no sockets, so loopback servers do not work"),
            (landlock && abi < 2, "files cannot be renamed across folders (Landlock ABI 1)"),
            (
                landlock && abi < 6,
                "signals to your other processes are not stopped (Landlock ABI 6 stops them)",
            ),
        ];
        self.notes.extend(gaps.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned()));
    }
}
