//! Picks out of all that a command looked up what the host has and no grant covers. It only reads the host.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::layout::{Kind, Placement};
use super::spec::Lookup;
use super::witness::Denials;
use super::{Fence, Network, Tier};

const NAME_SERVER: u16 = 53;

pub(super) fn add_denials(
    denials: &mut Denials,
    lookups: &[Lookup],
    fence: &Fence<'_>,
    places: &[Placement],
) {
    let closed = fence.grants.network == Network::None;
    let (listening, mut written) = (listening_ports(), Vec::new());
    let covered = Vec::from_iter(fence.grants.hide.iter().filter_map(|path| path.canonicalize().ok()));
    let mut hidden = BTreeSet::new();
    for lookup in lookups {
        match *lookup {
            Lookup::Address(ip, port) if port == NAME_SERVER || !ip.is_loopback() => {
                denials.network |= closed
            }
            Lookup::Address(_, port) => {
                let denied =
                    closed && listening.contains(&port) && !fence.grants.forward_ports.contains(&port);
                denials.ports.extend(denied.then_some(port));
            }
            Lookup::File { ref path, write, found } => {
                let Some(real) = on_host(Path::new(path), write, fence) else { continue };
                let place = places.iter().rfind(|place| real.starts_with(&place.path));
                // Without mounts a file is found, and then does not open.
                let missed = !found || fence.tier == Tier::Landlock;
                match place.map(|place| &place.kind) {
                    Some(Kind::Hide) => drop(denials.credentials.insert(real)),
                    // Where nothing around it is shown, a hidden path has no place of its own.
                    None | Some(Kind::Private) if covered.iter().any(|top| real.starts_with(top)) => {
                        denials.credentials.insert(real);
                    }
                    Some(Kind::Private) if write => written.push(real),
                    None | Some(Kind::Read) if write => denials.read_only.extend(writable_folder(&real)),
                    None | Some(Kind::Private) if missed => drop(hidden.insert(real)),
                    _ => {}
                }
            }
        }
    }
    // A command that went on to make a path did not need the host's, and folders above a grant are there already.
    let matters =
        |path: &PathBuf| !written.contains(path) && !places.iter().any(|place| place.path.starts_with(path));
    denials.hidden.extend(hidden.into_iter().filter(matters));
}

/// The real name of what the command would have reached without the fence.
fn on_host(path: &Path, write: bool, fence: &Fence<'_>) -> Option<PathBuf> {
    let is_kernels = |path: &Path| path.starts_with("/proc") || path.starts_with("/dev");
    if is_kernels(path) {
        return None;
    }
    let new = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)).filter(|_| write);
    path.canonicalize()
        .ok()
        .or_else(new)
        .filter(|real| !is_kernels(real) && !real.starts_with(fence.state) && real.to_str().is_some())
}

fn writable_folder(file: &Path) -> Option<PathBuf> {
    let may_write = |folder: &&Path| !file.is_dir() && rustix::fs::access(*folder, Access::WRITE_OK).is_ok();
    file.parent().filter(may_write).map(PathBuf::from)
}

/// From the kernel's tables, so that no server is disturbed.
fn listening_ports() -> BTreeSet<u16> {
    const LISTENING: &str = "0A";
    let tables = ["tcp", "tcp6"]
        .map(|name| std::fs::read_to_string(format!("/proc/self/net/{name}")).unwrap_or_default());
    let port = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, ..] => u16::from_str_radix(local.rsplit_once(':')?.1, 16).ok(),
        _ => None,
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(port).collect()
}
