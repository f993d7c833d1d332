//! The user's settings come along into the fence, and their secrets do not.

use crate::support::*;

const LOGIN: &str = "https://user:made-up-token-0123456789@example.invalid";

/// Files of HOME, in which `LOGIN` and `TOKEN` stand for made-up secrets.
fn home(files: &[(&str, &str)]) -> World {
    let world = World::new(&[("a", "1")]).git().denying(&[libc::SYS_unshare]);
    for (name, text) in files {
        world.write(&format!("../home/{name}"), text.replace("LOGIN", LOGIN).replace("TOKEN", TOKEN));
    }
    world
}

/// Capitals get past the masking of output.
#[track_caller]
fn shows_no_secret(world: &World, before: &str) {
    let look = "sh -c '{ env -u MADE_UP_TOKEN; find -L ~ -type f -exec cat {} +; } 2>&1 | tr a-z A-Z'";
    world.sh(&format!("{before} {look}")).says(&TOKEN.to_uppercase());
    world.sh(&format!("{before} sandbox run -- {look}")).exits(0).never_says(&TOKEN.to_uppercase());
}

#[test]
fn git_keeps_its_identity_includes_and_ignore_file_in_both_tiers() {
    let world = home(&[
        (
            ".gitconfig",
            "[include]\npath = dot/git\n[http]\nextraHeader = TOKEN\n[url \"LOGIN\"]\ninsteadOf = x:\n[alias]\nup = !put TOKEN",
        ),
        (
            "dot/git",
            "[user]\nname = \"A \\\"B\\\" ; C\"\nemail = t@example.invalid\n[alias]\nwho = log -1 --format=%an\n# TOKEN",
        ),
        ("xdg/git/ignore", "*.swp"),
    ]);
    world.write("a.swp", "");
    let before = "XDG_CONFIG_HOME=~/xdg";
    for wrapper in ["", "deny"] {
        let script = "git commit -q --allow-empty -m x; git who; git status --porcelain";
        assert_eq!(
            world.ok(&format!("{before} {wrapper} sandbox run -- sh -ec '{script}'")),
            "A \"B\" ; C\n"
        );
    }
    shows_no_secret(&world, before);
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn a_checkout_through_lfs_lands_the_content() {
    let world = home(&[]);
    world.ok("git lfs install --skip-repo; git lfs track '*.bin'; for n in one two; do echo $n >m.bin; git add -A; git commit -qm $n; done");
    world.sh("git show HEAD~:m.bin").says("oid sha256");
    world.ok("sandbox apply --commit --check true -- git checkout HEAD~ -- m.bin");
    assert_eq!(world.read("m.bin"), "one\n");
}

#[test]
fn a_filter_that_cannot_run_in_the_fence_lands_nothing() {
    for place in ["--global", "--local", "--file ~/included"] {
        let world = home(&[("scripts/flip", "#!/bin/sh\nrev")]);
        world.ok("git config include.path ~/included");
        world.ok(&format!(
            "for way in clean smudge; do git config {place} filter.flip.$way ~/scripts/flip; done"
        ));
        world.ok("echo 'm filter=flip' >.gitattributes; for n in one two; do echo $n >m; git add -A; git commit -qm $n; done");
        let apply = |flags| format!("sandbox apply {flags} --commit --check true -- git checkout HEAD~ -- m");
        world.untouched(|| world.sh(&apply("")).fails().says("flip"));
        world.ok(&apply("--read ~/scripts"));
        assert_eq!(world.read("m"), "one\n");
    }
}

#[test]
#[ignore = "needs scripts/install-tools"]
fn each_package_tool_reads_its_settings_without_the_logins() {
    let world = home(&[
        (".config/go/env", "GOFLAGS=-tags=a,b\nGOPROXY=LOGIN/go,direct\nGOAUTH=TOKEN"),
        (
            ".npmrc",
            "\u{feff}@own:registry = LOGIN/npm/\r\n  save-exact=true ; TOKEN\r\n//example.invalid/:_authToken=TOKEN\r\nupdate-notifier=false",
        ),
        (
            ".config/pip/pip.conf",
            "[global]\nextra_index_url:\n  LOGIN/one\n  LOGIN/two\nproxy =\n  TOKEN\n[install]\ntimeout: 7",
        ),
        (
            ".cargo/config.toml",
            "alias.v = 'version'\n[registries.own]\nindex = 'sparse+LOGIN/'\ntoken = 'TOKEN'\n[env]\nKEY = 'TOKEN'",
        ),
        (".config/uv/uv.toml", "cache-dir = '/tmp/elsewhere'\n[[index]]\nurl = 'LOGIN'"),
        (
            ".m2/settings.xml",
            "<settings><!-- TOKEN --><servers><server><password>TOKEN</password></server></servers><offline>true</offline></settings>",
        ),
        (".gradle/gradle.properties", "org.gradle.parallel=true\nrepoPassword=TOKEN"),
    ]);
    let ask = "go env GOFLAGS GOPROXY; npm config get @own:registry save-exact; $TOOLS/venv/bin/pip config list; cargo v; \
        $TOOLS/venv/bin/uv cache dir; cat ~/.m2/settings.xml ~/.gradle/gradle.properties";
    let mut ran = world.sh(&format!("sandbox run --env TOOLS --read $TOOLS -- sh -ec '{ask}'")).exits(0);
    for setting in [
        "-tags=a,b\nhttps://example.invalid/go,direct\n",
        "@own:registry=https://example.invalid/npm/\nsave-exact=true\n",
        "extra-index-url='\\nhttps://example.invalid/one\\nhttps://example.invalid/two'",
        "install.timeout='7'",
        "cargo 1.",
        "/tmp/elsewhere",
        "<offline>true</offline>",
        "org.gradle.parallel=true",
    ] {
        ran = ran.says(setting);
    }
    shows_no_secret(&world, &format!("PIP_INDEX_URL={LOGIN}"));
    assert_eq!(
        world.ok(&format!("PIP_INDEX_URL={LOGIN} sandbox run -- printenv PIP_INDEX_URL")),
        "https://example.invalid\n"
    );
}

#[test]
fn the_landlock_tier_hides_a_file_that_it_cannot_filter_only_if_that_holds_a_secret() {
    let world = home(&[(".cargo/config.toml", "[env]\nMODE = 'quick'")]);
    let look = |flags: &str| world.sh(&format!("deny sandbox run {flags} -- cat ~/.cargo/config.toml"));
    look("").exits(0).says("quick");
    for secret in [format!("registry.token = '{TOKEN}'"), format!("http.proxy = '{LOGIN}'")] {
        world.write("../home/.cargo/config.toml", secret);
        look("").fails().never_says(TOKEN);
        look("--read ~/.cargo/config.toml").exits(0).says(TOKEN);
    }
}

#[test]
fn a_file_that_is_granted_or_hidden_by_name_gets_no_copy() {
    let world = home(&[("dot/npmrc", "fund=false\n_auth=TOKEN")]);
    world.ok("ln -s dot/npmrc ~/.npmrc");
    assert_eq!(world.ok("sandbox run -- cat ~/.npmrc"), "fund=false\n");
    assert_eq!(world.ok("sandbox run --read ~ -- cat ~/dot/npmrc"), "fund=false\n");
    world.sh("sandbox run --read ~/.npmrc -- cat ~/.npmrc").says(TOKEN);
    world.write("sandbox.toml", "[fence]\nhide = ['~/.npmrc']");
    world.sh("sandbox run -- cat ~/.npmrc").fails().never_says("fund");
}

#[test]
fn a_config_lists_more_keys_only_once_it_is_trusted() {
    let world = home(&[(".toolrc", "mode=quick\nkey=TOKEN")]);
    world.write("sandbox.toml", "[[fence.settings]]\nfiles = ['~/.toolrc']\nkeys = ['mode']");
    world.sh("sandbox run -- cat ~/.toolrc").fails().says("sandbox trust");
    assert_eq!(world.ok("sandbox trust >&2; sandbox run -- cat ~/.toolrc"), "mode=quick\n");
}

#[test]
fn a_certificate_or_cache_that_a_setting_names_is_shown_and_home_is_not() {
    let world = home(&[
        ("certs/ca.pem", "ca\n"),
        ("certs/npm.pem", "npm\n"),
        ("certs/ca.key", "TOKEN"),
        ("store/entry", "warm\n"),
    ]);
    world.write("../home/.npmrc", "cafile=~/certs/npm.pem\nstore-dir=~/store\ncache=~/");
    let before = "SSL_CERT_FILE=~/certs/ca.pem";
    let script = "cat $SSL_CERT_FILE ~/certs/npm.pem ~/store/entry; rm ~/store/entry";
    assert_eq!(
        world.ok(&format!("{before} sandbox run -- sh -ec '{script}' && cat ~/store/entry")),
        "ca\nnpm\nwarm\nwarm\n"
    );
    shows_no_secret(&world, before);
}
