//! The helper: a single-threaded process that builds the fence, top to bottom, and then serves as its
//! pid 1. It starts with no environment, and with the parent's socket as its standard input.

mod calls;
mod command;
mod doors;
mod init;
mod lookups;
mod mounts;
mod outputs;
mod renames;
mod restrict;
mod seccomp;
mod sharing;
mod step;
#[allow(unsafe_code)]
mod sys;
mod watchdog;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};

use command::Launch;
use renames::Overlays;
use rustix::process::{self, DumpableBehavior, Pid, WaitOptions};
use rustix::pty::{self, OpenptFlags};
use rustix::stdio;
use sharing::Sharing;
use step::OrFault;
pub(crate) use sys::landlock_abi;

use super::spec::{self, Fault, FaultKind, Groundwork, HelperEvent, Spec, Terminal};
use super::wire;
use crate::support::host;

/// The namespaces that a helper is to enter.
#[derive(Clone, Copy)]
struct Namespaces {
    private_network: bool,
    /// The caller's user and group, which a new user namespace hides until they are mapped.
    owner: (u32, u32),
    as_nobody: bool,
}

const NOBODY: u32 = 65534;

static CAN_BE_HELPER: AtomicBool = AtomicBool::new(false);

/// Whether this program has shown that it calls `helper_main`.
pub(crate) fn can_be_helper() -> bool {
    CAN_BE_HELPER.load(Ordering::Relaxed)
}

/// Becomes the helper if this process was started as one, and otherwise returns at once.
pub(crate) fn helper_main() {
    let mut args = std::env::args_os().skip(1);
    if args.next().is_none_or(|first| first != spec::HELPER) {
        return CAN_BE_HELPER.store(true, Ordering::Relaxed);
    }
    let mode = args.next().unwrap_or_default();
    let as_nobody = args.next().is_some_and(|user| user == spec::AS_NOBODY);
    let namespaces =
        Namespaces { private_network: mode == spec::PRIVATE_NETWORK, owner: host::owner(), as_nobody };
    be_helper((mode != spec::NO_NAMESPACES).then_some(namespaces), mode == spec::LASTING)
}

/// Makes a helper for a private network without loading the program again. The caller has one thread, and has not
/// yet read its environment, so wiping that from the child leaves it nothing that a fresh process would lack.
pub(super) fn fork_helper([socket, stdout, stderr]: [OwnedFd; 3]) -> io::Result<Pid> {
    let namespaces = Namespaces { private_network: true, owner: host::owner(), as_nobody: false };
    if let Some(helper) = sys::fork_into_namespaces()? {
        return Ok(helper);
    }
    sys::wipe_arguments_and_environment();
    let attach = || stdio::dup2_stdin(socket).and(stdio::dup2_stdout(stdout)).and(stdio::dup2_stderr(stderr));
    if attach().is_err() {
        sys::exit(125);
    }
    be_helper(Some(namespaces), false)
}

fn be_helper(mut namespaces: Option<Namespaces>, lasting: bool) -> ! {
    sys::close_inherited();
    // In a session of its own, nothing in the fence has a way to the caller's terminal.
    if process::setsid().is_err() {
        sys::exit(125);
    }
    let Ok(parent) = rustix::io::fcntl_dupfd_cloexec(stdio::stdin(), 3).map(UnixStream::from) else {
        sys::exit(125)
    };
    let sharing = lasting.then(|| Sharing::receive(&parent).unwrap_or_else(|| sys::exit(125)));
    if let Some(Sharing { invitation, .. }) = &sharing {
        let private_network = invitation.private_network;
        namespaces =
            namespaces.filter(|_| invitation.namespaces).map(|own| Namespaces { private_network, ..own });
    }
    report(&parent, serve(&parent, namespaces, sharing.as_ref()));
    sys::exit(0)
}

fn report(parent: &UnixStream, result: Result<(), Fault>) {
    if let Err(fault) = result {
        let _ = wire::send(parent, &HelperEvent::Fault(fault), None);
    }
}

fn serve(
    parent: &UnixStream,
    namespaces: Option<Namespaces>,
    sharing: Option<&Sharing>,
) -> Result<(), Fault> {
    let is_init = process::getpid().is_init();
    let peer = sharing.filter(|sharing| sharing.joins());
    match (namespaces, peer) {
        (Some(namespaces), Some(peer)) => join_namespaces(namespaces, peer)?,
        (Some(namespaces), None) => enter_namespaces(namespaces, is_init)?,
        (None, _) => {}
    }
    let Ok(Some((groundwork, _))) = wire::receive::<Groundwork>(parent) else { return Ok(()) };
    // A helper that has yet to fork has to wait for the spec, since only then is it in its cgroup.
    let starts_early = is_init && namespaces.is_some() && peer.is_none();
    if starts_early {
        mounts::start(&groundwork, parent)?;
        restrict::empty_bounding_set();
    }
    let Ok(Some((mut spec, input))) = wire::receive::<Spec>(parent) else { return Ok(()) };
    let (mut pinned, mut inward) = (Vec::new(), None);
    if namespaces.is_some() {
        // Only a child is in the new pid namespace.
        if !is_init && let Some(first) = sys::fork().step(FaultKind::Namespaces, "start pid 1")? {
            let _ = rustix::io::retry_on_intr(|| process::waitpid(Some(first), WaitOptions::empty()));
            return Ok(());
        }
        let adopted = peer
            .map(|peer| peer.overlays(&spec))
            .transpose()
            .step(FaultKind::Other, "join the running view")?;
        if !starts_early {
            mounts::start(&groundwork, parent)?;
        }
        pinned = mounts::finish(&spec, parent, &adopted.unwrap_or_default())?;
        inward = doors::open(&mut spec, parent, peer.is_some())?;
    } else {
        process::set_child_subreaper(Some(process::getpid())).step(FaultKind::Other, "adopt orphans")?;
    }
    sharing.map_or(Ok(()), |sharing| sharing.offer(parent)).step(FaultKind::Other, "share the view")?;
    let terminal = spec
        .terminal
        .map(|wanted| open_terminal(wanted, parent))
        .transpose()
        .step(FaultKind::Other, "open a terminal")?;
    let overlays = Overlays::open(&spec);
    if spec.rules.is_some() {
        if !starts_early {
            restrict::empty_bounding_set();
        }
        restrict::drop_capabilities(overlays.has_outputs()).step(FaultKind::Other, "drop capabilities")?;
        // The command may not read this process's memory or take its socket.
        process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
            .step(FaultKind::Other, "protect pid 1")?;
    }
    let children = sys::watch_children().step(FaultKind::Other, "watch for exits")?;
    let mut held = overlays.calls();
    held.extend(lookups::calls().filter(|_| spec.witnessed));
    let launch = Launch {
        spec: &spec,
        namespaces: namespaces.is_some(),
        input: input.as_ref().map(AsFd::as_fd),
        terminal: terminal.as_ref().map(AsFd::as_fd),
        parent,
        held: &held,
    };
    let (command, listener) = launch.start()?;
    drop((input, terminal));
    let services = init::Services { listener, overlays, inward };
    let end = init::supervise(parent, &children, command, spec.bounds, namespaces.is_some(), services)?;
    wire::send(parent, &HelperEvent::Ended(end), None).step(FaultKind::Other, "report")?;
    // The mounts stay until the parent has removed the layer.
    while let Ok(Some(_)) = wire::receive::<spec::Order>(parent) {}
    drop(pinned);
    Ok(())
}

fn enter_namespaces(namespaces: Namespaces, is_init: bool) -> Result<(), Fault> {
    let Namespaces { private_network, owner: (user, group), as_nobody } = namespaces;
    let map = |id| format!("{} {id} 1", if as_nobody { NOBODY } else { id });
    sys::unshare(!is_init, !is_init, private_network).step(FaultKind::Namespaces, "create namespaces")?;
    let maps = [("setgroups", "deny".into()), ("uid_map", map(user)), ("gid_map", map(group))];
    for (file, text) in maps {
        std::fs::write(format!("/proc/self/{file}"), text)
            .step(FaultKind::Namespaces, format_args!("write {file}"))?;
    }
    if private_network {
        sys::raise_loopback().step(FaultKind::Namespaces, "start the loopback interface")?;
    }
    Ok(())
}

fn join_namespaces(namespaces: Namespaces, peer: &Sharing) -> Result<(), Fault> {
    let join = || {
        let own_network = !peer.join()? && namespaces.private_network;
        sys::unshare(false, true, own_network)?;
        if own_network { sys::raise_loopback() } else { Ok(()) }
    };
    join().step(FaultKind::Other, "join the running command's namespaces")
}

/// Sends the master side to the parent, and gives the command's side.
fn open_terminal(wanted: Terminal, parent: &UnixStream) -> io::Result<OwnedFd> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags)?;
    pty::unlockpt(&master)?;
    let size =
        rustix::termios::Winsize { ws_row: wanted.rows, ws_col: wanted.columns, ws_xpixel: 0, ws_ypixel: 0 };
    rustix::termios::tcsetwinsize(&master, size)?;
    let terminal = pty::ioctl_tiocgptpeer(&master, flags)?;
    // Pid 1 is to the command what a shell is to a job, or else the kernel would let no Ctrl-Z stop it. It leads its session
    // already, unless it was forked.
    let _ = process::setsid();
    process::ioctl_tiocsctty(&terminal)?;
    wire::send(parent, &HelperEvent::Terminal, Some(master.as_fd()))?;
    Ok(terminal)
}
