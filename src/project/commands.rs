//! Follows checks' commands through shell scripts and npm's scripts, far enough to tell which runners and which files they
//! start. It reads those files, and runs nothing.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::config::Check;
use crate::support::text;
use crate::tree::{self, RelPath, Tree};

const DEEPEST: usize = 5;
const MOST_WORDS: usize = 100_000;
/// Words that stand before the program of a command.
#[rustfmt::skip]
const WRAPPERS: &[&str] = &[
    "!", "if", "while", "then", "else", "do", "{", "env", "exec", "time", "timeout", "nice", "command", "npx", "uv", "poetry",
    "bundle", "run", "valgrind", "xvfb-run", "cross-env", "c8", "nyc", "coverage",
];
const INTERPRETERS: &[&str] =
    &["sh", "bash", "dash", "zsh", ".", "source", "node", "tsx", "perl", "ruby", "php", "python"];
/// Programs, modules and options that name or count the tests which they run.
#[rustfmt::skip]
const RUNNERS: &[&str] = &[
    "pytest", "py.test", "unittest", "doctest", "tox", "nox", "cargo", "go", "ctest", "bats", "prove", "mocha", "jest", "vitest",
    "ava", "tap", "tape", "--test", "rspec", "phpunit", "mvn", "mvnw", "gradle", "gradlew",
];

#[derive(Default)]
pub(crate) struct Commands {
    /// Of every command that was met, without folders.
    words: BTreeSet<String>,
    /// The files that a check or an npm script starts, or hands to a runner.
    pub named: BTreeSet<RelPath>,
    /// Those, and the files that shell scripts start.
    pub started: BTreeSet<RelPath>,
    /// The names of the npm scripts that run.
    pub scripts: BTreeSet<String>,
}

#[derive(Clone)]
struct Place<'a> {
    tree: &'a Tree<'a>,
    top: &'a Path,
    cwd: RelPath,
    depth: usize,
    is_in_script: bool,
}

impl Place<'_> {
    fn path(&self, word: &str) -> Option<RelPath> {
        let joined = self.top.join(self.cwd.as_path()).join(word);
        tree::resolve(self.top, joined.as_os_str().as_encoded_bytes(), false, |_| Ok(None)).ok()
    }

    fn file(&self, word: &str) -> Option<(RelPath, String)> {
        let path = self.path(word)?;
        self.tree.size(&path).ok()?.filter(|size| *size < 1 << 20)?;
        let text =
            String::from_utf8_lossy(&text::decode_input(&self.tree.read(&path).ok()??.bytes)).into_owned();
        Some((path, text))
    }
}

impl Commands {
    /// `top` is where the commands find `tree`.
    pub fn of<'c>(checks: impl IntoIterator<Item = &'c Check>, tree: &Tree<'_>, top: &Path) -> Self {
        let mut commands = Self::default();
        for check in checks {
            commands.follow(
                &check.run,
                &Place { tree, top, cwd: check.cwd.clone(), depth: 0, is_in_script: false },
            );
        }
        commands
    }

    pub fn mention(&self, word: &str) -> bool {
        self.words.contains(word)
    }

    pub fn have_runner(&self) -> bool {
        // A script that prints TAP is a runner of its own.
        let is_plan = |word: &String| word.starts_with("1..");
        RUNNERS.iter().any(|runner| self.mention(runner)) || self.words.iter().any(is_plan)
    }

    fn follow(&mut self, text: &str, outer: &Place<'_>) {
        let mut place = Place { depth: outer.depth + 1, ..outer.clone() };
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        for command in lines.flat_map(|line| line.split([';', '&', '|', '(', ')', '`'])) {
            if place.depth > DEEPEST || self.words.len() > MOST_WORDS {
                return;
            }
            let words = shlex::split(command)
                .unwrap_or_else(|| command.split_whitespace().map(String::from).collect());
            self.words.extend(words.iter().map(|word| program(word).to_owned()));
            let is_prefix = |word: &&String| {
                WRAPPERS.contains(&&***word)
                    || word.contains('=')
                    || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
            };
            if let [first, arguments @ ..] = &words[words.iter().take_while(is_prefix).count()..] {
                self.command(first, arguments, &mut place);
            }
        }
    }

    fn command(&mut self, first: &str, arguments: &[String], place: &mut Place<'_>) {
        let mut operands = arguments.iter().filter(|word| !word.starts_with('-'));
        let after = |option: &str| arguments.iter().skip_while(|word| *word != option).nth(1);
        match program(first) {
            "cd" => {
                place.cwd = operands.next().and_then(|folder| place.path(folder)).unwrap_or(place.cwd.clone())
            }
            "make" | "gmake" => {
                // Only make knows which of its commands run, so they count only by their words.
                let file = after("-f")
                    .map(|name| &**name)
                    .into_iter()
                    .chain(["GNUmakefile", "makefile", "Makefile"])
                    .find_map(|name| place.file(name));
                let words = file.iter().flat_map(|(_, text)| text.split_whitespace());
                self.words.extend(words.map(|word| program(word.trim_start_matches('@')).to_owned()));
            }
            "npm" | "yarn" | "pnpm" | "bun" => {
                let script = operands
                    .find(|word| !word.starts_with("run"))
                    .map_or("", |name| if name == "t" { "test" } else { name });
                let manifest: Value = place
                    .file("package.json")
                    .and_then(|(_, text)| serde_json::from_str(&text).ok())
                    .unwrap_or_default();
                for name in ["pre", "", "post"].map(|stage| format!("{stage}{script}")) {
                    self.follow(manifest["scripts"][&name].as_str().unwrap_or_default(), place);
                    self.scripts.insert(name);
                }
            }
            name if name.ends_with("sh") && after("-c").is_some() => {
                self.follow(after("-c").map_or("", String::as_str), place)
            }
            _ if [first]
                .into_iter()
                .chain(arguments.iter().take(2).map(|word| &**word))
                .any(|word| RUNNERS.contains(&program(word))) =>
            {
                operands.for_each(|word| self.start(word.split("::").next().unwrap_or(word), false, place));
            }
            name if INTERPRETERS.contains(&name) => {
                let only_parses = arguments
                    .first()
                    .is_some_and(|option| ["-n", "-c", "-m", "--check"].contains(&&**option));
                operands
                    .take(usize::from(!only_parses))
                    .for_each(|script| self.start(script, name.ends_with("sh"), place));
            }
            _ if first.contains('/') => self.start(first, false, place),
            _ => {}
        }
    }

    fn start(&mut self, word: &str, is_shell: bool, place: &Place<'_>) {
        let Some((path, text)) = place.file(word) else { return };
        self.named.extend((!place.is_in_script).then(|| path.clone()));
        let is_shell =
            is_shell || text.lines().next().is_some_and(|line| line.starts_with("#!") && line.contains("sh"));
        if self.started.insert(path) && is_shell {
            self.follow(&text, &Place { is_in_script: true, ..place.clone() });
        }
    }
}

/// A program's name, without its folder or Python's version.
fn program(word: &str) -> &str {
    let name = word.rsplit('/').next().unwrap_or(word);
    if name.starts_with("python") { "python" } else { name }
}
