//! Hosts that deny namespaces or Landlock, and projects that are out of the ordinary.

use crate::support::*;

const CONTAINER: [libc::c_long; 2] = [libc::SYS_unshare, libc::SYS_mount];

#[test]
fn the_main_job_works_where_namespaces_are_denied_and_the_real_tree_stays_out_of_reach() {
    // The second host lets a namespace be made and then refuses to mount, as AppArmor does.
    for denied in [&CONTAINER[..], &CONTAINER[1..]] {
        let world = World::new(&[("a", "1")]).denying(denied);
        world.sh("deny sandbox check --json").exits(0).has("/tier", "landlock").says("apparmor");
        for action in ["cat $PWD/a", "echo 3 >$PWD/a", "rm $PWD/a", "touch $PWD/b"] {
            world.untouched(|| {
                world.sh(&format!("deny sandbox apply --commit --check \"{action}\" -- touch c")).exits(1)
            });
        }
        world
            .sh("deny sandbox apply --require-tier namespaces --check true -- true")
            .exits(2)
            .says("no adequate isolation");
        let ran =
            world.sh("deny sandbox apply --json --commit --check 'grep 2 a && mktemp' -- sed -i s/1/2/ a");
        ran.exits(0)
            .has("/isolation/tier", "landlock")
            .has("/isolation/backend", "copy")
            .says("modes, times");
        assert_eq!(world.read("a"), "2");
    }
}

#[test]
fn a_host_with_no_fence_is_refused_unless_told_otherwise() {
    let world = World::new(&[("a", "1")]).denying(&[libc::SYS_unshare, libc::SYS_landlock_create_ruleset]);
    world
        .sh("deny sandbox check --json")
        .exits(3)
        .has("/verdict", "refuse")
        .has("/tier", "none")
        .has("/adequate_for_untrusted", false);
    world
        .sh("deny sandbox check --json --allow-unsafe-host")
        .exits(0)
        .has("/verdict", "unsafe-host-override");
    world.sh("deny sandbox run -- true").exits(2).says("no adequate isolation");
    world.sh("deny sandbox loop --tests true").exits(2).says("VERIFY-tests: fail [no adequate isolation");
    world.untouched(|| world.sh("deny sandbox run --allow-unsafe-host -- rm a").exits(0).says("no fence"));
    world.sh("sandbox run --json --allow-unsafe-host -- true").has("/isolation/tier", "namespaces");
    world
        .sh("deny sandbox apply --json --via 'sh -c' --commit --check 'test ! -e a' -- rm a")
        .exits(0)
        .has("/isolation/tier", "delegated");
}

#[test]
fn a_wrapper_gets_the_command_as_one_argument_in_a_copy() {
    let world = World::new(&[("../bin/wrap", "#!/bin/sh\necho \"$# $1\"; exec sh -c \"$1\""), ("a", "")]);
    world.untouched(|| world.sh("sandbox run --via wrap -- rm a 'b c'").says("1 rm a 'b c'"));
    for (via, tier) in
        [("docker run img", "container"), ("firecracker-run", "microvm"), ("wrap", "delegated")]
    {
        world.sh(&format!("sandbox check --json --via '{via}'")).exits(0).has("/tier", tier).has("/via", via);
    }
}

#[test]
fn each_landlock_abi_holds_what_it_can_and_says_the_rest() {
    let spoil = "import errno, os\nf = os.environ['SHARED'] + '/f'; open(f)\n\
        for way in 'os.truncate(f, 0)', 'os.open(f, os.O_RDONLY | os.O_TRUNC)', 'open(f, \"w\")', 'os.remove(f)':\n\
        \x20   try: eval(way); print('done')\n\
        \x20   except OSError as error: print('refused' if error.errno in (errno.EPERM, errno.EACCES, errno.EROFS) else error)";
    let world = World::new(&[("a", "1"), ("spoil.py", spoil), ("../shared/f", "kept")]).denying(&CONTAINER);
    let newest = world.sh("sandbox run --json -- true").json()["isolation"]["landlock_abi"].as_u64().unwrap();
    assert!(newest >= 2, "this test needs Landlock");
    let rename = "python3 -c 'import os; os.mkdir(\"d\"); os.rename(\"a\", \"d/a\")'";
    // The fence does something else from each of these on.
    for abi in [1, 2, 3, 6].into_iter().filter(|&abi| abi < newest).chain([newest]) {
        let run = |wrapper: &str, command: &str| {
            world.sh(&format!("SANDBOX_LANDLOCK_ABI={abi} {wrapper} sandbox run --json --env SHARED --read $SHARED -- {command}"))
        };
        run("", rename).exits(0).has("/isolation/landlock_abi", if abi == 1 { 0 } else { abi });
        let renamed = run("deny", rename).has("/isolation/landlock_abi", abi);
        if abi == 1 {
            renamed.fails().says("cannot be renamed")
        } else {
            renamed.exits(0)
        };
        for wrapper in ["", "deny"] {
            run(wrapper, "python3 spoil.py").exits(0).has("/output_tail", "refused\n".repeat(4));
            assert_eq!(world.read("../shared/f"), "kept");
        }
        let signalled = run("deny", "sh -c \"kill -0 $$\"; exit $?");
        if abi < 6 {
            signalled.exits(0).says("signals")
        } else {
            signalled.fails()
        };
    }
    assert_eq!(world.ok("python3 spoil.py"), "done\n".repeat(4));
}

#[test]
fn a_copy_takes_over_where_an_overlay_cannot_serve() {
    let world = World::new(&[("d/a", "1"), ("mnt/.keep", "")]);
    let mounted = "unshare -Urm sh -c 'mount -t tmpfs none mnt; echo 1 >mnt/f; sandbox apply --json --commit --check true -- sed -i s/1/2/ mnt/f && grep -q 2 mnt/f'";
    world.sh(mounted).exits(0).has("/isolation/backend", "copy").says("cannot mount an overlay");
}

#[test]
#[ignore = "needs root"]
fn as_root_a_users_checkout_works_and_stays_that_users() {
    let world = World::new(&[("a", "1")]).git();
    world.ok("chown -R 4242:4243 .; chmod 700 .");
    world.sh("sandbox run -- touch a").exits(0).says("another owner");
    world
        .sh("sandbox apply --json --commit --check 'git status' -- sh -c 'echo 2 >a; mkdir d; touch d/b'")
        .exits(0)
        .has("/isolation/backend", "copy");
    assert_eq!(world.ok("stat -c %u:%g a d d/b | uniq"), "4242:4243\n");
    world.ok("cp ~/.ssh/id_test $SHARED/key; chown 4242 $SHARED/key; chmod 600 $SHARED/key; cat $SHARED/key");
    world.sh("sandbox run --read $SHARED -- cat $SHARED/key").fails().says("Permission denied");
}

#[test]
#[ignore = "needs root"]
fn as_root_run_names_the_fix_for_a_file_of_another_owner() {
    let world = World::new(&[("d/a", "1")]);
    world.ok("chown -R 4242:4242 d");
    for write in ["touch d/a", "mkdir d/b"] {
        world
            .sh(&format!("sandbox run -- {write}"))
            .fails()
            .says("another owner or group; use --backend copy");
        world.ok(&format!("sandbox run --backend copy -- {write}"));
    }
}

#[test]
fn projects_at_odd_paths_work() {
    for (name, backend) in ["a b", "a,b:c\\d", "é\"'", "home/in home"]
        .iter()
        .flat_map(|name| BACKENDS.map(|backend| (name, backend)))
    {
        let world = World::at(name, &[("a", "1")]);
        let line = format!(
            "export SANDBOX_STATE_DIR=$W/s,t:a; ln -s \"$PWD\" $W/link; cd $W/link; sandbox apply --backend {backend} --commit --check \"cat $W/link/b\" -- cp a b"
        );
        world.sh(&line).exits(0);
        assert_eq!(world.read("b"), "1");
    }
}

#[test]
fn read_only_files_and_closed_folders_are_sealed_and_cleaned_up() {
    for backend in BACKENDS {
        let world = World::new(&[("a", "1"), ("fixed/b", "1")]);
        world.ok("chmod 444 a; chmod 555 fixed");
        let change = "sh -c 'sed -i s/1/2/ a; mkdir d; echo 3 >d/c; chmod 000 d/c d'";
        world.sh(&format!("sandbox apply --json --backend {backend} --commit --check 'cat a fixed/b; mkdir -m 0 x' -- {change}")).exits(0).has("/change/files/1/path", "d/c");
        assert_eq!(world.ok("stat -c %a a d/c; ls $W/state/work"), "444\n0\n");
    }
}

/// So many that several threads seal them.
#[test]
fn many_closed_files_with_hard_links_keep_their_bytes_and_modes() {
    let make = "import os\nfor n in range(600):\n    open(f'a{n}', 'w').write(str(n)); os.link(f'a{n}', f'b{n}'); os.chmod(f'a{n}', 0o200)";
    for backend in BACKENDS {
        let world = World::new(&[("make.py", make)]);
        world.ok(&format!("sandbox apply --backend {backend} --commit --check true -- python3 make.py"));
        assert_eq!(world.ok("stat -c %a a* b* | uniq -c | xargs"), "1200 200\n");
        world.ok("chmod 600 a* b*");
        assert!(
            (0..600)
                .all(|n| ["a", "b"].iter().all(|name| world.read(&format!("{name}{n}")) == n.to_string()))
        );
    }
}

#[test]
fn a_script_without_an_interpreter_line_gets_a_very_long_list_of_arguments() {
    let world = World::new(&[("count", "echo $#")]);
    assert_eq!(world.ok("chmod +x count; sandbox run -- ./count $(printf 'x %.0s' {1..150000})"), "150000\n");
}

#[test]
fn folders_work_deeper_than_a_path_or_the_open_files_reach() {
    lands_in_nested_folders(150, &"long".repeat(8));
}

#[test]
#[ignore = "slow"]
fn slow_folders_a_thousand_deep_work() {
    lands_in_nested_folders(1000, "level");
}

fn lands_in_nested_folders(depth: usize, name: &str) {
    let descend = format!(
        "import os\nfor _ in range({depth}):\n    os.makedirs('{name}', exist_ok=True); os.chdir('{name}')\n"
    );
    for backend in BACKENDS {
        let world = World::new(&[
            ("w.py", &format!("{descend}open('f', 'a').write('x')")),
            ("r.py", &format!("{descend}print(open('f').read())")),
        ]);
        let apply = format!("sandbox apply --backend {backend} --commit --check 'python3 r.py' --");
        assert_eq!(
            world
                .ok(&format!("ulimit -n 128; for i in 1 2; do {apply} python3 w.py >&2; done; python3 r.py")),
            "xx\n"
        );
        assert_eq!(world.ok(&format!("sandbox apply --backend {backend} --commit --check true -- rm -r {name} >&2; ls . $W/state/work | grep -c .")), "4\n");
    }
}

fn lands_a_sparse_file(size: &str) {
    let world = World::new(&[]);
    let make = format!("sh -c 'truncate -s {size} big; echo end >>big'");
    world.ok(&format!("ulimit -d 200000; sandbox apply --commit --check true -- {make}"));
    world.ok("sandbox run --backend copy -- sh -c 'tail -c 4 big | grep end' && test $(du -sm $W | cut -f1) -lt 10");
}

#[test]
fn a_sparse_file_stays_sparse() {
    lands_a_sparse_file("32M");
}

#[test]
#[ignore = "slow"]
fn slow_a_file_of_five_gigabytes_is_streamed() {
    lands_a_sparse_file("5G");
}

#[test]
fn one_command_installs_the_apparmor_profile_for_wherever_the_binary_lies() {
    let world = World::new(&[("../bin/sudo", "#!/bin/sh\necho \"$@\" >>$SHARED/calls; tee $SHARED/$1")])
        .denying(&CONTAINER);
    let ran = world.sh("mkdir '../it'\\''s [1]'; cp $W/bin/sandbox ../it*; deny ../it*/sandbox check");
    world.ok(ran.out.split_once("24.04, run: ").unwrap().1.lines().next().unwrap());
    let profile = world.read("../shared/apparmor_parser");
    assert!(profile.contains("/it's \\[1\\]/sandbox\" flags=(unconfined) { userns, }"), "{profile}");
    assert!(world.read("../shared/calls").contains("tee /etc/apparmor.d/sandbox-"));
}
