//! The manual's examples, run as they stand.

use crate::support::*;

fn page(name: &str) -> String {
    std::fs::read_to_string(source().join(name)).unwrap()
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split(&format!("```{language}\n")).skip(1).map(|block| block.split_once("```").unwrap().0).collect()
}

fn calculator() -> World {
    let world = World::new(&[]);
    world.ok("cp -r $SOURCE/examples/calculator/. .; chmod -R u+w .");
    world.git()
}

/// A page is one shell. Each command has to exit as it says, and to print each line that follows it.
#[test]
fn every_console_example_does_what_it_shows() {
    for name in ["README.md", "docs/guide.md", "docs/loops.md", "docs/automation.md"] {
        let script = blocks(&page(name), "console").concat();
        let step = |line: &str| match line.strip_prefix("$ ") {
            Some(command) => {
                let code = command.rsplit_once("# exits ").map_or("0", |(_, code)| code);
                format!(
                    "echo {}; {{ {command}\n}} >$W/said 2>&1; code=$?; cat $W/said; [ $code = {code} ] || exit 1\n",
                    quote(line)
                )
            }
            None => format!("grep -qF -- {0} $W/said || {{ echo missing: {0}; exit 1; }}\n", quote(line)),
        };
        assert!(script.starts_with("$ "), "{name}");
        calculator().ok(&script.lines().map(step).collect::<String>());
    }
}

#[test]
fn the_demo_shows_a_red_and_a_green() {
    World::new(&[])
        .sh("SANDBOX=$W/bin/sandbox $SOURCE/scripts/demo")
        .exits(0)
        .says("red: nothing was committed")
        .says("green: committed");
}

#[test]
fn the_example_config_and_task_are_sound() {
    let world = calculator();
    world.write("../task.toml", blocks(&page("docs/loops.md"), "toml")[0]);
    world.ok("sandbox loop --task ../task.toml --fix-hook 'case $SANDBOX_STEP in explain) echo why >NOTES.md;; *) git apply fix.diff;; esac'");
    world.write("sandbox.toml", blocks(&page("docs/reference.md"), "toml")[0]);
    world.ok("sandbox run -- true");
}

#[test]
fn the_generated_pages_are_up_to_date() {
    World::new(&[]).ok("SANDBOX=$W/bin/sandbox $SOURCE/scripts/generate $W/docs && diff $W/docs/commands.md $SOURCE/docs/commands.md");
}
