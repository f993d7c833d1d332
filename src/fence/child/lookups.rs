//! Tells the parent each path and address that a witnessed command asks for. It changes nothing.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::net::{IpAddr, Ipv6Addr};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use libc::c_long;

use super::calls::HeldCall;
use crate::fence::spec::{HelperEvent, Lookup};
use crate::fence::wire;

/// Pid 1 remembers no more than this many, and tells of none beyond them.
const MOST_LOOKUPS: usize = 200_000;

#[derive(Clone, Copy)]
enum PathUse {
    Read,
    Write,
    /// As the flags behind the path say.
    Open,
}

/// Each call that takes a path, with the index of that argument. A descriptor comes before one at index 1.
const WITH_PATH: &[(c_long, usize, PathUse)] = &[
    (libc::SYS_openat, 1, PathUse::Open),
    (libc::SYS_openat2, 1, PathUse::Read),
    (libc::SYS_newfstatat, 1, PathUse::Read),
    (libc::SYS_statx, 1, PathUse::Read),
    (libc::SYS_faccessat, 1, PathUse::Read),
    (libc::SYS_faccessat2, 1, PathUse::Read),
    (libc::SYS_readlinkat, 1, PathUse::Read),
    (libc::SYS_mkdirat, 1, PathUse::Write),
    (libc::SYS_execve, 0, PathUse::Read),
    (libc::SYS_chdir, 0, PathUse::Read),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 0, PathUse::Open),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_stat, 0, PathUse::Read),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lstat, 0, PathUse::Read),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, 0, PathUse::Read),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_readlink, 0, PathUse::Read),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, 0, PathUse::Write),
];

pub(super) fn calls() -> impl Iterator<Item = c_long> {
    WITH_PATH.iter().map(|(call, ..)| *call).chain([libc::SYS_connect])
}

#[derive(Default)]
pub(super) struct Lookups(HashSet<Lookup>);

impl Lookups {
    pub fn tell(&mut self, call: &HeldCall, parent: &UnixStream) {
        let lookup = if call.number() == libc::SYS_connect { address(call) } else { path(call) };
        if let Some(lookup) = lookup.filter(|_| self.0.len() < MOST_LOOKUPS)
            && self.0.insert(lookup.clone())
        {
            let _ = wire::send(parent, &HelperEvent::Lookup(lookup), None);
        }
    }
}

fn path(call: &HeldCall) -> Option<Lookup> {
    let &(_, index, intent) = WITH_PATH.iter().find(|(number, ..)| *number == call.number())?;
    let write = match intent {
        PathUse::Read => false,
        PathUse::Write => true,
        PathUse::Open => call.argument(index + 1) as i32 & libc::O_ACCMODE != libc::O_RDONLY,
    };
    Some(file(&call.path(index.checked_sub(1), index)?, write))
}

fn file(path: &Path, write: bool) -> Lookup {
    Lookup::File { path: path.into(), write, found: path.exists() }
}

fn address(call: &HeldCall) -> Option<Lookup> {
    let bytes = call.bytes(1, size_of::<libc::sockaddr_storage>().min(call.argument(2) as usize))?;
    let (family, rest) = bytes.split_first_chunk()?;
    let ip: IpAddr = match u16::from_ne_bytes(*family).into() {
        libc::AF_INET => IpAddr::from(*rest.get(2..)?.first_chunk::<4>()?),
        libc::AF_INET6 => Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?).to_canonical(),
        libc::AF_UNIX => {
            let name = Path::new(OsStr::from_bytes(rest.split(|&byte| byte == 0).next()?));
            return name.is_absolute().then(|| file(name, false));
        }
        _ => return None,
    };
    Some(Lookup::Address(ip, u16::from_be_bytes(*rest.first_chunk()?)))
}
