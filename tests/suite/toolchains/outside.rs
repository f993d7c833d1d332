//! Tools that keep their state under HOME, or bring a sandbox of their own.

use crate::support::*;

#[test]
#[ignore = "needs scripts/install-tools --slow"]
fn slow_mise_gives_the_checks_the_version_that_it_gives_the_user() {
    let world = World::new(&[("f", "")]).git();
    let mise = "export PATH=$HOME/.local/share/mise/shims:$TOOLS/mise/bin:$PATH;";
    world.ok(&format!(
        "{mise} for v in 1.0.0 2.0.0 3.0.0; do d=~/.local/share/mise/installs/node/$v/bin; mkdir -p $d; \
         printf '#!/bin/sh\\necho made-up-%s\\n' $v >$d/node; chmod +x $d/node; done"
    ));
    let pin = |version: &str, file: &str| format!("printf '[tools]\\nnode = \"{version}\"\\n' >{file}");
    for (choice, version) in [
        (format!("mkdir -p ~/.config/mise; {}", pin("1.0.0", "~/.config/mise/config.toml")), "1.0.0"),
        (format!("{}; mise trust ../mise.toml", pin("2.0.0", "../mise.toml")), "2.0.0"),
        (
            format!(
                "{}; printf '[env]\\nA = \"{{{{cwd}}}}\"\\n' >>mise.toml; mise trust",
                pin("3.0.0", "mise.toml")
            ),
            "3.0.0",
        ),
    ] {
        let check = format!("node | grep -x made-up-{version}");
        world.ok(&format!("{mise} export MISE_OFFLINE=1; {choice}; mise reshim; {check}"));
        world.ok(&format!("{mise} sandbox agent --check '{check}' -- sh -ec '{check} >f'"));
    }
}

#[test]
#[ignore = "needs scripts/install-tools --slow"]
fn slow_chromium_renders_a_page_and_a_failure_of_its_own_sandbox_names_the_cure() {
    let world = World::new(&[("page.html", "<script>document.write(6 * 7)</script>")]);
    let verify = |flag: &str| {
        let check = format!("chromium --headless --disable-gpu {flag} --dump-dom page.html | grep 42");
        world.write("sandbox.toml", format!("[fence]\ndrop_root = true\n[[check]]\nrun = '{check}'\n"));
        world.sh("sandbox check --project")
    };
    verify("").exits(1).says("start it with --no-sandbox");
    verify("--no-sandbox").exits(0);
}

#[test]
#[ignore = "needs scripts/install-tools --slow"]
fn slow_ccache_is_warm_wherever_its_folder_lies() {
    for place in ["", "mkdir -p ~/.ccache;", "export CCACHE_DIR=$HOME/elsewhere;"] {
        let world = World::new(&[("f.c", "int f;\n"), (".gitignore", "*.o\n")]);
        let hits = "ccache cc -c f.c; ccache --print-stats | grep -E \"_cache_hit\\s1\"";
        world.sh(&format!("{place} {hits}")).exits(1);
        world.ok(&format!("{place} sandbox verify --check '{hits}'"));
    }
}
