//! The system calls that have no safe wrapper. All of the crate's `unsafe` is here. Apart from `landlock_abi`,
//! these are for a process with one thread: the helper, or `run` as it starts.

use std::ffi::CString;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{io, mem, ptr};

use rustix::process::Pid;

fn check(result: impl Into<i64>) -> io::Result<i64> {
    let result = result.into();
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// The kernel's Landlock ABI; 0 if it has none.
pub(crate) fn landlock_abi() -> u32 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no memory, and returns a number.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, ptr::null::<u8>(), 0usize, ASK_VERSION) };
    u32::try_from(version).unwrap_or(0)
}

/// Ends the process without running exit handlers, which belong to the program that embeds us.
pub(super) fn exit(code: i32) -> ! {
    // SAFETY: `_exit` touches no memory of ours.
    unsafe { libc::_exit(code) }
}

/// Closes every descriptor above the standard three.
pub(super) fn close_inherited() {
    // SAFETY: this runs first in the helper, which never returns to a Rust value that owns a descriptor.
    if unsafe { libc::syscall(libc::SYS_close_range, 3u32, u32::MAX, 0u32) } == 0 {
        return;
    }
    for fd in
        crate::support::files::names(Path::new("/proc/self/fd")).iter().filter_map(|name| name.parse().ok())
    {
        if fd > 2 {
            // SAFETY: as above; the listing's own descriptor is closed already.
            unsafe { libc::close(fd) };
        }
    }
}

/// The child's pid in the parent, and `None` in the child.
pub(super) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the caller has one thread, so the child inherits no lock that another thread holds.
    check(unsafe { libc::fork() }).map(|pid| Pid::from_raw(pid as i32))
}

/// Like `fork`, but the child is pid 1 of new user and pid namespaces.
pub(super) fn fork_into_namespaces() -> io::Result<Option<Pid>> {
    let flags = (libc::CLONE_NEWUSER | libc::CLONE_NEWPID | libc::SIGCHLD) as libc::c_ulong;
    // SAFETY: as for `fork`. The C library keeps the parent's thread id, which only its own locks between
    // threads would read, and the child never starts one.
    let pid = unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) };
    check(pid).map(|pid| Pid::from_raw(pid as i32))
}

/// Runs `work` in a child that borrows our memory until it calls `exec` or returns, which spares copying the
/// page tables. The child has descriptors of its own, so `work` may not drop one of ours.
pub(super) fn vfork(stack_size: usize, mut work: &mut dyn FnMut()) -> io::Result<Pid> {
    extern "C" fn enter(work: *mut libc::c_void) -> libc::c_int {
        // SAFETY: this is the pointer that is passed below, and its owner sleeps until we are done with it.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
        exit(0)
    }
    let mut stack = Vec::<u128>::with_capacity(stack_size / size_of::<u128>());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: the stack is aligned and outlives the call. Our one thread is suspended for as long as the child
    // uses our memory, so the two never run at once.
    let pid = check(unsafe { libc::clone(enter, top.cast(), flags, (&raw mut work).cast()) })?;
    Pid::from_raw(pid as i32).ok_or_else(io::Error::last_os_error)
}

/// Overwrites what `/proc` would show of this process, but for the program's name.
pub(super) fn wipe_arguments_and_environment() {
    unsafe extern "C" {
        static program_invocation_name: *mut libc::c_char;
        static environ: *const *mut libc::c_char;
    }
    let sizes: Vec<_> = std::env::args_os().map(|argument| argument.len() + 1).collect();
    // SAFETY: the kernel lays the arguments end to end in writable memory, from the program's name on, and
    // `environ` is a list of writable C strings that ends with a null. No other thread reads either.
    unsafe {
        if let Some((name, rest)) = sizes.split_first() {
            program_invocation_name.add(*name).write_bytes(0, rest.iter().sum());
        }
        let mut entry = environ;
        while !entry.is_null() && !(*entry).is_null() {
            (*entry).write_bytes(0, libc::strlen(*entry));
            entry = entry.add(1);
        }
    }
}

/// Enters new mount, IPC and UTS namespaces, and those that are asked for.
pub(super) fn unshare(user: bool, pid: bool, network: bool) -> io::Result<()> {
    let flags = libc::CLONE_NEWNS
        | libc::CLONE_NEWIPC
        | libc::CLONE_NEWUTS
        | if user { libc::CLONE_NEWUSER } else { 0 }
        | if pid { libc::CLONE_NEWPID } else { 0 }
        | if network { libc::CLONE_NEWNET } else { 0 };
    // SAFETY: none of these flags affects memory or the descriptor table.
    check(unsafe { libc::unshare(flags) }).map(drop)
}

pub(super) fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(rustix::net::AddressFamily::INET, rustix::net::SocketType::DGRAM, None)?;
    // SAFETY: all zeros is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _;
    // SAFETY: the request outlives the call, and is the type that this ioctl reads.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }).map(drop)
}

/// Sets flags on a mount and on every mount below it.
pub(super) fn set_mount_flags(path: &Path, flags: u64) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let attributes = libc::mount_attr { attr_set: flags, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let size = mem::size_of_val(&attributes);
    // SAFETY: the path ends with a NUL, and `size` is the size of `attributes`; both outlive the call.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            libc::AT_RECURSIVE,
            &attributes,
            size,
        )
    };
    check(result).map(drop)
}

fn signal_set(signal: Option<i32>) -> libc::sigset_t {
    // SAFETY: `sigemptyset` initialises the set before anything reads it.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        if let Some(signal) = signal {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// A descriptor that is readable when a child has exited or stopped. A child may also take the terminal from then on.
pub(super) fn watch_children() -> io::Result<OwnedFd> {
    let set = signal_set(Some(libc::SIGCHLD));
    // SAFETY: the set is initialised, no handler is installed, and the new descriptor has no other owner.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_BLOCK, &set, ptr::null_mut());
        libc::sigprocmask(libc::SIG_BLOCK, &signal_set(Some(libc::SIGTTOU)), ptr::null_mut());
        let fd = check(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
        Ok(OwnedFd::from_raw_fd(fd as i32))
    }
}

/// Undoes what `exec` would pass on: blocked signals, and those that a shell ignores for a background job.
pub(super) fn reset_signals() {
    // SAFETY: default dispositions and an empty mask run no code of ours.
    unsafe {
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGXFSZ] {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &signal_set(None), ptr::null_mut());
    }
}

/// Kills every other process of our pid namespace. Does nothing unless this process is its pid 1.
pub(super) fn kill_namespace() {
    if rustix::process::getpid().is_init() {
        // SAFETY: `kill` touches no memory.
        unsafe { libc::kill(-1, libc::SIGKILL) };
    }
}

pub(super) fn install_filter(program: &[libc::sock_filter]) -> io::Result<()> {
    let filter = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // SAFETY: `filter` describes `program`, which the kernel copies and does not write.
    check(unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &filter) }).map(drop)
}

/// Installs a filter that holds calls, and gives the descriptor on which they are heard.
pub(super) fn install_holding_filter(program: &[libc::sock_filter]) -> io::Result<OwnedFd> {
    let filter = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    let install = |flags: libc::c_ulong| {
        let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        // SAFETY: as for `install_filter`.
        check(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &filter) })
    };
    // From Linux 5.19 on, a signal need not interrupt a call that we are looking at.
    let fd = install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))?;
    // SAFETY: the descriptor is new, and has no other owner.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as i32) })
}

/// Asks that a held call and its answer hand the core straight over, which Linux does from 6.6 on.
pub(super) fn wake_on_one_core(listener: BorrowedFd<'_>) {
    const SYNC_WAKE_UP: libc::c_ulong = 1;
    // SAFETY: this ioctl takes its flags by value.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
}

pub(super) fn receive_call(listener: BorrowedFd<'_>) -> io::Result<libc::seccomp_notif> {
    // SAFETY: all zeros is a valid `seccomp_notif`, and the type that this ioctl fills.
    unsafe {
        let mut call: libc::seccomp_notif = mem::zeroed();
        check(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call)).map(|_| call)
    }
}

/// With an `errno`, the call fails and the kernel never sees it.
pub(super) fn release_call(listener: BorrowedFd<'_>, id: u64, errno: Option<i32>) -> io::Result<()> {
    let flags = if errno.is_some() { 0 } else { libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 };
    let answer = libc::seccomp_notif_resp { id, val: 0, error: -errno.unwrap_or(0), flags };
    // SAFETY: the answer outlives the call, and is the type that this ioctl reads.
    check(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) }).map(drop)
}
