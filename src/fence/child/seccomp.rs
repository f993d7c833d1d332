//! Builds the seccomp filter. Pure. It is assembled here because it needs two error codes in one program and
//! must refuse the x32 calling convention, and the filter crates without a C library offer neither.

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, c_long,
    sock_filter,
};

#[cfg(target_arch = "x86_64")]
const ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCH: u32 = 0xc000_00b7;

const X32_BIT: u32 = 0x4000_0000;
const OPEN_TREE_ATTR: c_long = 467;

/// No build needs these, and each reaches far into the kernel or past the namespaces.
#[rustfmt::skip]
const DENIED: &[c_long] = &[
    libc::SYS_mount, libc::SYS_umount2, libc::SYS_pivot_root, libc::SYS_open_tree, OPEN_TREE_ATTR,
    libc::SYS_move_mount, libc::SYS_fsopen, libc::SYS_fsconfig, libc::SYS_fsmount, libc::SYS_fspick,
    libc::SYS_mount_setattr, libc::SYS_setns, libc::SYS_open_by_handle_at,
    libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key,
    libc::SYS_bpf, libc::SYS_perf_event_open, libc::SYS_userfaultfd, libc::SYS_syslog,
    libc::SYS_init_module, libc::SYS_finit_module, libc::SYS_delete_module, libc::SYS_kexec_load,
];

/// Without an IPC namespace these reach the host's objects.
#[rustfmt::skip]
const SHARED_IPC: &[c_long] = &[
    libc::SYS_shmget, libc::SYS_shmat, libc::SYS_shmctl, libc::SYS_msgget, libc::SYS_msgsnd, libc::SYS_msgrcv,
    libc::SYS_msgctl, libc::SYS_semget, libc::SYS_semop, libc::SYS_semtimedop, libc::SYS_semctl,
    libc::SYS_mq_open, libc::SYS_mq_unlink,
];

/// A filter cannot see their arguments. Told that they do not exist, programs fall back to older calls.
const ABSENT: &[c_long] =
    &[libc::SYS_clone3, libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];

/// Each with the index of its argument for the user. That for the group follows it.
#[cfg(target_arch = "x86_64")]
const CHOWNS: &[(c_long, u32)] =
    &[(libc::SYS_fchownat, 2), (libc::SYS_fchown, 1), (libc::SYS_chown, 1), (libc::SYS_lchown, 1)];
#[cfg(target_arch = "aarch64")]
const CHOWNS: &[(c_long, u32)] = &[(libc::SYS_fchownat, 2), (libc::SYS_fchown, 1)];

fn op(code: u32, k: u32) -> sock_filter {
    jump(code, k, 0, 0)
}

fn jump(code: u32, k: u32, jt: usize, jf: usize) -> sock_filter {
    sock_filter { code: code as u16, jt: jt as u8, jf: jf as u8, k }
}

fn load(offset: u32) -> sock_filter {
    op(BPF_LD | BPF_W | BPF_ABS, offset)
}

/// The low half of an argument, which is all that the kernel reads of an `int`.
fn argument(index: u32) -> sock_filter {
    load(16 + 8 * index)
}

fn fail(errno: i32) -> sock_filter {
    op(BPF_RET, libc::SECCOMP_RET_ERRNO | errno as u32)
}

fn allow() -> sock_filter {
    op(BPF_RET, libc::SECCOMP_RET_ALLOW)
}

/// Returns `action` if the loaded value passes `test` against any of `values`, and otherwise goes on.
fn when(test: u32, values: impl IntoIterator<Item = u32>, action: sock_filter) -> Vec<sock_filter> {
    let values: Vec<_> = values.into_iter().collect();
    let step = |(index, &value)| {
        let left: usize = values.len() - 1 - index;
        jump(BPF_JMP | test, value, left, usize::from(left == 0))
    };
    values.iter().enumerate().map(step).chain((!values.is_empty()).then_some(action)).collect()
}

/// Decides one system call by a value: `action` if it passes the test, else `otherwise`.
fn by_value(
    call: c_long,
    value: &[sock_filter],
    test: u32,
    values: &[i32],
    [action, otherwise]: [sock_filter; 2],
) -> Vec<sock_filter> {
    let body = [value, &when(test, values.iter().map(|&value| value as u32), action), &[otherwise]].concat();
    [&[jump(BPF_JMP | BPF_JEQ, call as u32, 0, body.len())], &body[..]].concat()
}

/// Root in the fence can give a file to nobody else. `tar`, `cp -a` and their like expect root to be able to, so
/// such a call succeeds and does nothing.
fn pretend_chown(call: c_long, user: u32, group: u32) -> Vec<sock_filter> {
    let is_own = |index, own| {
        let unchanged = u32::MAX;
        [
            argument(index),
            jump(BPF_JMP | BPF_JEQ, own, 2, 0),
            jump(BPF_JMP | BPF_JEQ, unchanged, 1, 0),
            fail(0),
        ]
    };
    let body = [&is_own(user, 0)[..], &is_own(user + 1, group), &[allow()]].concat();
    [&[jump(BPF_JMP | BPF_JEQ, call as u32, 0, body.len())], &body[..]].concat()
}

/// The calls in `held` wait until pid 1 has seen them.
pub(super) fn filter(
    namespaces: bool,
    host_network: bool,
    landlock_abi: u32,
    held: &[c_long],
) -> Vec<sock_filter> {
    let calls = |calls: &[c_long], errno| when(BPF_JEQ, calls.iter().map(|&call| call as u32), fail(errno));
    let (refuse, permit) = ([fail(libc::EPERM), allow()], [allow(), fail(libc::EPERM)]);
    let masked = |index, mask: i32| [argument(index), op(BPF_ALU | BPF_AND, mask as u32)];
    let families: &[i32] = match (namespaces, host_network) {
        (true, _) => &[libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK],
        (false, true) => &[libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK],
        (false, false) => &[],
    };
    let mut parts = vec![
        vec![load(4), jump(BPF_JMP | BPF_JEQ, ARCH, 1, 0), fail(libc::ENOSYS), load(0)],
        when(BPF_JGE, [X32_BIT], fail(libc::ENOSYS)),
        calls(DENIED, libc::EPERM),
        calls(ABSENT, libc::ENOSYS),
        // A new user namespace would hand back the capabilities that every other namespace needs.
        by_value(libc::SYS_clone, &[argument(0)], BPF_JSET, &[libc::CLONE_NEWUSER], refuse),
        by_value(libc::SYS_unshare, &[argument(0)], BPF_JSET, &[libc::CLONE_NEWUSER], refuse),
        by_value(
            libc::SYS_ioctl,
            &[argument(1)],
            BPF_JEQ,
            &[libc::TIOCSTI as i32, libc::TIOCLINUX as i32],
            refuse,
        ),
        by_value(libc::SYS_socket, &[argument(0)], BPF_JEQ, families, permit),
    ];
    if !namespaces {
        parts.push(calls(SHARED_IPC, libc::EPERM));
        // One of a pair of datagram sockets can still send to any socket file.
        parts.push(by_value(
            libc::SYS_socketpair,
            &masked(1, 0xf),
            BPF_JEQ,
            &[libc::SOCK_STREAM, libc::SOCK_SEQPACKET],
            permit,
        ));
    }
    if !namespaces && landlock_abi < 3 {
        // Landlock does not yet see a truncation, be it by name or by an open for reading.
        parts.extend([calls(&[libc::SYS_truncate], libc::EPERM), calls(&[libc::SYS_openat2], libc::ENOSYS)]);
        let emptying = |call, index| {
            let values = [libc::O_TRUNC | libc::O_RDONLY, libc::O_TRUNC | libc::O_ACCMODE];
            by_value(call, &masked(index, libc::O_TRUNC | libc::O_ACCMODE), BPF_JEQ, &values, refuse)
        };
        parts.push(emptying(libc::SYS_openat, 2));
        #[cfg(target_arch = "x86_64")]
        parts.push(emptying(libc::SYS_open, 1));
    }
    if let (0, group) = crate::support::host::owner() {
        parts.extend(CHOWNS.iter().map(|&(call, user)| pretend_chown(call, user, group)));
    }
    let hold = op(BPF_RET, libc::SECCOMP_RET_USER_NOTIF);
    if held.contains(&libc::SYS_unlinkat) {
        // Only the removal of a folder is of interest.
        parts.push(by_value(
            libc::SYS_unlinkat,
            &[argument(2)],
            BPF_JSET,
            &[libc::AT_REMOVEDIR],
            [hold, allow()],
        ));
    }
    parts.push(when(BPF_JEQ, held.iter().map(|&call| call as u32), hold));
    parts.push(vec![allow()]);
    parts.concat()
}
