//! Homes, tools and repositories that are reached through links, or lie in other places than usual.

use crate::support::*;

/// The script prints the same in the fence as on the host.
#[track_caller]
fn works_inside(world: &World, before: &str, script: &str) {
    let script = quote(script);
    let inside = world.ok(&format!("{before}; sandbox run -- sh -ec {script}"));
    assert_ne!(inside, "");
    assert_eq!(inside, world.ok(&format!("{before}; sh -ec {script}")));
}

#[track_caller]
fn stays_hidden(world: &World, before: &str, file: &str) {
    world.sh(&format!("{before}; cat {file}")).exits(0).says(KEY);
    for wrapper in ["", "deny"] {
        world
            .sh(&format!("{before}; {wrapper} sandbox run -- cat {file}"))
            .exits(1)
            .says("cat: ")
            .never_says(KEY);
    }
}

fn world() -> World {
    World::new(&[("a", "1"), ("../home/notes", KEY)]).denying(&[libc::SYS_unshare])
}

#[test]
fn no_other_name_of_home_gets_it_shown() {
    let world = world();
    world.ok("ln -s home $W/alias; mkdir -p $W/tool/bin ~/bin ~/conda-meta; ln -s ../home $W/tool/lib");
    for before in [
        "HOME=$W/alias; PATH=$PATH:$W/home",
        "HOME=$W/alias; PATH=$PATH:$W/home/bin",
        "PATH=$PATH:$W/alias",
        "PATH=$PATH:$W/alias/bin",
        "PATH=$PATH:$W/home/bin/..",
        "PATH=$PATH:$W/tool/bin",
        "export XDG_CACHE_HOME=$W/alias",
        "export VIRTUAL_ENV=$HOME",
    ] {
        stays_hidden(&world, before, "$W/home/notes");
    }
}

#[test]
fn a_hidden_path_is_known_by_any_of_its_names() {
    let world = World::at("home", &[(".netrc", KEY)]).denying(&[libc::SYS_unshare]);
    world.ok("ln -s home $W/alias");
    stays_hidden(&world, "HOME=$W/alias", ".netrc");
    world
        .sh("HOME=$W/alias; cd $W/shared; sandbox run --read $W/home/.netrc -- cat ~/.netrc")
        .exits(0)
        .says(KEY);
}

#[test]
fn a_link_in_the_project_grants_nothing_by_itself() {
    let world = world();
    world.write("../private/notes", KEY);
    world.ok("ln -s ../private tools");
    stays_hidden(&world, "PATH=$PATH:$PWD/tools", "$W/private/notes");
    stays_hidden(&world, "export VIRTUAL_ENV=$PWD/tools", "$W/private/notes");
    world.sh("sandbox run --read tools -- cat tools/notes").exits(0).says(KEY);
}

#[test]
fn linked_folders_work_in_a_linked_home() {
    let world = world();
    world.write("../disk/cache/entry", "warm\n");
    world.write("../disk/local/lib/entry", "installed\n");
    world.ok("ln -s home $W/alias; ln -s ../disk/cache ~/.cache; ln -s $W/disk/local ~/.local");
    works_inside(
        &world,
        "HOME=$W/alias",
        "cat ~/.cache/entry ~/.local/lib/entry; mkdir ~/.cache/new ~/.local/state",
    );
}

#[test]
fn a_linked_tool_runs_and_its_neighbours_stay_hidden() {
    let world = world();
    world.write("../home/tools/lint", "#!/bin/sh\necho linted");
    world.write("../home/tools/notes", KEY);
    world.write(
        "../home/kit/bin/build",
        "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/../lib/data\"",
    );
    world.write("../home/kit/lib/data", "built\n");
    world.ok("mkdir -p ~/.local/bin; ln -s kit ~/current; ln -s ~/tools/lint ~/tools/notes ~/current/bin/build ~/.local/bin");
    let path = "PATH=$PATH:~/.local/bin";
    works_inside(&world, path, "lint; build");
    stays_hidden(&world, path, "$W/home/tools/notes");
}

#[test]
fn git_works_wherever_the_history_lies_and_its_writes_are_dropped() {
    for layout in [
        "mkdir -p sub/dir; touch sub/dir/sandbox.toml sub/dir/x.log; echo '*.log' >.gitignore; git add .; git commit -qm sub; echo $PWD/sub/dir",
        "mv .git ../moved; ln -s ../moved .git; pwd",
        "mv .git/objects ../objects; ln -s $W/objects .git/objects; pwd",
        "git clone -q --shared . ../middle; git clone -q --shared ../middle ../clone; echo $W/clone",
        "mkdir sub; touch sub/sandbox.toml; git add .; git commit -qm sub; git worktree add -q ../tree; echo $W/tree/sub",
    ] {
        let world = world().git();
        let enter = format!("cd {}", world.ok(layout).trim());
        works_inside(&world, &enter, "git log --format=%s; git show HEAD:a; git status --porcelain .");
        let commit = "git -c user.name=n -c user.email=n@example.invalid commit --allow-empty -m inside";
        world.sh(&format!("{enter}; sandbox run -- {commit} >&2 && git log")).exits(0).says("base");
        world.sh(&format!("{enter}; git log")).never_says("inside");
    }
}

#[test]
fn a_repository_of_dotfiles_is_not_the_history_of_a_project_below_home() {
    let world = World::at("home/project", &[("sandbox.toml", ""), ("../notes", KEY)]);
    world
        .sh("cd; git init -q; git add notes; git commit -qm notes; cd project; git show HEAD:notes")
        .says(KEY);
    world.sh("sandbox run -- git show HEAD:notes").fails().says("not a git repository");
}
