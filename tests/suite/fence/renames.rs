//! Renaming a folder that lies in an overlay's lower layer, which the kernel by itself refuses.

use crate::support::*;

/// Lists all that a rename has to keep.
const LISTING: &str =
    "find . -mindepth 1 \\( -type d -printf '%p %m %T@\\n' -o -printf '%p %y %m %T@ %s %n %l\\n' \\) | sort";

fn world() -> World {
    let world = World::new(&[("old/a", "1"), ("old/deep/er/b", "2"), ("old/fixed/c", "3"), ("other/d", "4")]);
    world.ok("cd old; ln -s a link; mkfifo pipe; mkdir -m 750 empty; chmod 400 a; chmod 555 fixed");
    world.ok("find . -exec touch -hd '2001-02-03 04:05:06.7' {} +");
    world
}

fn python(script: &str) -> String {
    format!("python3 -c {}", quote(&format!("import ctypes, os\nlibc = ctypes.CDLL(None)\n{script}")))
}

#[test]
fn each_way_to_rename_a_folder_ends_as_on_the_host() {
    for script in [
        "os.rename('old', 'new')",
        "os.rename(os.path.abspath('old') + '/', 'new/'); os.rename('new', 'newer')",
        "os.chdir('other'); os.rename('../old', '../new')",
        "top = os.open('.', os.O_RDONLY); os.chdir('/'); os.rename('old', 'new', src_dir_fd=top, dst_dir_fd=top)",
        "top = os.open('.', os.O_RDONLY); os.rename(f'/proc/self/fd/{top}/old', 'new')",
        "assert libc.renameat2(-100, b'old', -100, b'other', 2) == 0",
        "assert libc.renameat2(-100, b'old', -100, b'other', 1) != 0 and libc.rename(b'old', b'other') != 0",
        "os.remove('old/deep/er/b'); os.utime('old/deep/er', (1, 1)); os.rename('old', 'new'); os.mkdir('old'); os.utime('old', (1, 1))",
        "f = open('old/deep/er/b', 'a'); os.rename('old', 'new'); f.write('more'); f.close(); os.utime('new/deep/er/b', (1, 1))",
    ] {
        let world = world();
        let line = format!("{} && {LISTING}", python(script));
        let inside =
            world.untouched(|| world.ok(&format!("sandbox run --backend overlay -- sh -c {}", quote(&line))));
        assert_eq!(inside, world.ok(&line), "{script}");
    }
}

#[test]
fn a_renamed_folder_lands_and_a_check_may_move_one_aside() {
    let world =
        World::new(&[("d/a", "1"), ("d/e/b", "2"), ("kept/c", "3"), ("../home/.cache/tool/entry", "4")]);
    let check = python(
        "for f in 'kept', os.path.expanduser('~/.cache/tool'): os.rename(f, f + '2'); os.rename(f + '2', f)",
    );
    world
        .sh(&format!(
            "sandbox apply --json --commit --check {} -- {}",
            quote(&check),
            python("os.rename('d', 'moved')")
        ))
        .exits(0)
        .has("/isolation/backend", "overlay");
    assert_eq!(world.ok("find . -type f | sort | xargs"), "./kept/c ./moved/a ./moved/e/b\n");
}

#[test]
fn a_process_keeps_its_place_in_a_new_folder_and_is_told_of_an_old_one() {
    let rename = |folder| {
        python(&format!(
            "os.makedirs('{folder}', exist_ok=True); os.chdir('{folder}'); os.rename('../{folder}', '../new'); open('f', 'w')"
        ))
    };
    world().ok(&format!("sandbox run -- {}", rename("fresh")));
    world().sh(&format!("sandbox run -- {}", rename("old"))).fails().says("while a process stood in it");
    world().ok(&format!("sandbox run --backend copy -- {}", rename("old")));
}

#[test]
fn a_rename_is_still_judged_by_the_rights_of_its_caller() {
    let world = world();
    world.ok("mkdir $SHARED/d; chmod 555 .");
    for (from, to) in [("old", "new"), ("$SHARED/d", "$SHARED/e")] {
        let rename = python("import sys; os.rename(*sys.argv[1:])");
        world.sh(&format!("sandbox run --read $SHARED -- {rename} {from} {to}")).fails().says("[Errno ");
        world.ok(&format!("chmod 755 .; {rename} {from} {to}"));
    }
}

#[test]
fn a_host_that_refuses_the_listener_keeps_its_fence_and_names_the_way_out() {
    let (world, rename) = (world().denying(&[libc::SYS_seccomp]), python("os.rename('old', 'new')"));
    world.sh("deny sandbox run -- grep Seccomp_filters /proc/self/status").exits(0).says("\t2");
    world.sh(&format!("deny sandbox run -- {rename}")).fails().says("--backend copy");
    world.ok(&format!("deny sandbox run --backend copy -- {rename}"));
}

#[test]
#[ignore = "needs root"]
fn as_root_a_folder_that_cannot_be_lifted_stays_whole() {
    let world = world();
    world.ok("chown 4242 old/deep/er/b");
    let line = format!("{}; {LISTING}; exit 1", python("os.rename('old', 'new')"));
    let ran =
        world.sh(&format!("sandbox run -- sh -c {}", quote(&line))).says("could not rename").says("er/b");
    assert_eq!(ran.out, world.ok(LISTING));
}

/// Ignored folders, which a lasting scratch shows as mounts of their own.
fn with_outputs() -> World {
    let files = [
        (".gitignore", "out*\n"),
        ("out/deep/a", "1"),
        ("out/b", "2"),
        ("sub dir/out/c", "3"),
        ("sub dir/d", "4"),
    ];
    let world = World::new(&files);
    world.ok("ln -s b out/link; chmod 500 out/b; chmod 750 out/deep; find . -exec touch -hd 2001-02-03 {} +");
    world
}

#[test]
fn an_ignored_folder_of_a_lasting_scratch_is_removed_and_renamed_as_on_the_host() {
    let listing = "find . -mindepth 1 -printf '%p %y %m %l\\n' | sort; find . -type f -path '*out*' ! -newermt 2002-01-01 | sort";
    for script in [
        "rm -r out".into(),
        "rm -r out; mkdir out; echo new >out/e".into(),
        python("os.rename('out', 'out.old'); os.mkdir('out')"),
        python("os.rename('out/deep', 'out/deeper')"),
        python("os.rename('sub dir', 'moved')"),
        python("os.rename('out/b', 'sub dir/out/b'); os.rename('out/deep', 'out2')"),
        python("os.remove('sub dir/out/c'); os.rename('out', 'sub dir/out')"),
        python(
            "for call in lambda: os.rmdir('out'), lambda: os.rename('sub dir', 'out'):\n\
             \x20   try: call()\n\
             \x20   except OSError as error: assert error.strerror == 'Directory not empty', error",
        ),
    ] {
        let world = with_outputs();
        let inside = |script: &str| world.ok(&format!("sandbox run --scratch s -- sh -ec {}", quote(script)));
        let (at_once, later) =
            world.untouched(|| (inside(&format!("mountpoint -q out; {script}; {listing}")), inside(listing)));
        let expected = world.ok(&format!("{script}; {listing}"));
        assert_eq!((&at_once, &later), (&expected, &expected), "{script}");
    }
}

#[test]
fn the_right_to_unmount_stays_with_pid_1() {
    let look = "mountpoint out; grep Cap /proc/self/status; ls /proc/1/fd/ /proc/1/root/";
    let ran = with_outputs().sh(&format!("sandbox run --scratch s -- sh -c '{look}'"));
    let ran = ran.says("is a mountpoint").says("'/proc/1/root/': Permission denied");
    assert_eq!(ran.out.matches(":\t0000000000000000").count(), 5, "{}", ran.out);
}

/// Only root may trace pid 1.
#[test]
#[ignore = "needs root"]
fn as_root_a_kill_at_any_step_of_a_rename_loses_nothing_of_a_lasting_scratch() {
    let files = "find . -type f -printf '%P %m ' -exec cat {} ';' -printf '\\n' | sort";
    let rename = python("os.rename('old', 'new')");
    let mut kills = 0;
    for (call, most) in [("renameat2", 4), ("unlinkat", 4), ("symlinkat", 1)] {
        for step in 1..=most {
            let world = world();
            world
                .ok("rm old/pipe old/link; sandbox run --scratch s -- sh -c 'echo only copy >old/deep/work'");
            let look = || world.ok(&format!("sandbox run --scratch s -- sh -c {}", quote(files)));
            let before = look();
            // The tracer is attached to pid 1 alone, once the command runs.
            let line = format!(
                "exec sandbox run --scratch s --write $SHARED -- sh -c \"$PAUSE; \"{}",
                quote(&rename)
            );
            let mut tracer = None;
            let ran = world.during(&line, |child| {
                let init = init_below(child.id());
                let inject =
                    format!("exec strace -o /dev/null -p {init} -e inject={call}:signal=KILL:when={step}");
                tracer = Some(world.spawn(&inject));
                let status = || std::fs::read_to_string(format!("/proc/{init}/status")).unwrap();
                until("the tracer", || !status().contains("TracerPid:\t0"));
            });
            tracer.unwrap().wait().unwrap();
            kills += usize::from(ran.code != 0);
            assert_eq!(look().replace("new/", "old/"), before, "{call} {step}");
        }
    }
    assert_eq!(kills, 9);
}

/// The first process of a pid namespace among the descendants.
fn init_below(pid: u32) -> u32 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    if status.lines().any(|line| line.starts_with("NSpid:") && line.ends_with("\t1")) {
        return pid;
    }
    let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    init_below(children.split_whitespace().last().unwrap().parse().unwrap())
}
