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
fn play(examples: &str) {
    let step = |line: &str| match line.strip_prefix("$ ") {
        Some(command) => {
            let code = command.rsplit_once("# exits ").map_or("0", |(_, code)| code);
            format!(
                "step={}; {{ {command}\n}} >$W/said 2>&1; [ $? = {code} ] || stop exit code\n",
                quote(line)
            )
        }
        None => format!("grep -qF -- {0} $W/said || stop missing: {0}\n", quote(line)),
    };
    assert!(examples.starts_with("$ "), "{examples}");
    let (world, steps) = (calculator(), examples.lines().map(step).collect::<String>());
    world.write("../page", format!("stop() {{ echo \"$step: $*\"; cat $W/said; exit 1; }}\n{steps}"));
    world.ok(". $W/page");
}

/// The README, and each page in `docs`.
fn pages() -> Vec<String> {
    let names = std::fs::read_dir(source().join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let names = names.map(|name| format!("docs/{}", name.display())).filter(|name| name.ends_with(".md"));
    names.chain(["README.md".into()]).collect()
}

#[test]
fn every_console_example_does_what_it_shows() {
    let examples = pages().into_iter().map(|name| blocks(&page(&name), "console").concat());
    let examples: Vec<_> = examples.filter(|examples| !examples.is_empty()).collect();
    assert!(examples.len() > 4);
    std::thread::scope(|scope| examples.iter().for_each(|examples| _ = scope.spawn(|| play(examples))));
}

#[test]
fn the_readme_lists_every_page() {
    for name in pages() {
        assert!(name == "README.md" || page("README.md").contains(&format!("({name})")), "{name}");
    }
}

#[test]
fn the_demo_shows_a_red_and_a_green() {
    World::new(&[])
        .sh("SANDBOX=$W/bin/sandbox $SOURCE/scripts/demo")
        .exits(0)
        .says("red: nothing has landed")
        .says("green: landed");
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

#[test]
fn each_verbs_help_opens_with_its_summary() {
    let world = World::new(&[]);
    let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let overview = world.ok("sandbox -h");
    let listed =
        overview.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let verbs: Vec<_> = listed.filter_map(|line| line.strip_prefix("  ")?.split_once(' ')).collect();
    assert!(verbs.len() > 20);
    for (verb, summary) in verbs.into_iter().filter(|(verb, _)| !["", "help"].contains(verb)) {
        assert!(
            squeezed(&world.ok(&format!("sandbox {verb} -h")))
                .starts_with(&squeezed(summary.split('[').next().unwrap())),
            "{verb}"
        );
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().trim().to_lowercase().replace(' ', "-")
    };
    let pages = std::fs::read_dir(source().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut broken = Vec::new();
    for from in
        pages.filter(|path| path.extension() == Some("md".as_ref())).chain([source().join("README.md")])
    {
        let text = std::fs::read_to_string(&from).unwrap();
        for link in text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)) {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let to = if file.is_empty() { from.clone() } else { from.with_file_name(file) };
            let has_part =
                |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == part);
            if !link.contains("://")
                && !(to.exists() && (part.is_empty() || std::fs::read_to_string(to).is_ok_and(has_part)))
            {
                broken.push(format!("{}: {link}", from.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
