//! Follows the checks' commands through shell scripts, makefiles, CMake's lists and npm's scripts, to the files that give
//! the verdict. It reads those files and runs nothing.

use std::collections::BTreeSet;

use serde_json::Value;

use super::code::{Language, Statement, TokenKind, parse};
use super::make::Makefile;
use super::names::{hints_at_tests, is_named_as_test, stem};
use super::rewriting::COMPARERS;
use crate::project::config::Check;
use crate::tree::RelPath;

const MOST_COMMANDS: usize = 5000;
const DEEPEST: usize = 6;

/// Words that stand before the program of a command.
#[rustfmt::skip]
const WRAPPERS: &[&str] = &[
    "!", "if", "elif", "while", "then", "else", "do", "{", "env", "exec", "time", "timeout", "nice", "command", "npx", "uv",
    "poetry", "pipenv", "bundle", "run", "valgrind", "xvfb-run", "cross-env", "c8", "nyc", "coverage",
];
const INTERPRETERS: [&str; 12] =
    ["sh", "bash", "dash", "zsh", "source", ".", "node", "perl", "ruby", "tsx", "java", "php"];
/// With these options, an interpreter reads a file and does not run it.
const SYNTAX_CHECKS: [(&str, &str); 6] =
    [("node", "--check"), ("php", "-l"), ("sh", "-n"), ("bash", "-n"), ("dash", "-n"), ("zsh", "-n")];
/// Programs that are handed files and folders of tests.
const RUNNERS: [&str; 12] = [
    "pytest", "py.test", "unittest", "bats", "prove", "mocha", "jest", "vitest", "ava", "tap", "rspec",
    "--test",
];

/// What the checks lead to.
#[derive(Default)]
pub(crate) struct Reach {
    /// Every file that a command starts, whatever becomes of its exit code.
    pub launched: BTreeSet<RelPath>,
    /// Files that a check or an npm script starts, and whose exit code counts.
    pub scripts: BTreeSet<RelPath>,
    /// The same, where a makefile or a shell script starts them.
    pub started: BTreeSet<RelPath>,
    /// Files and folders that are handed to a runner, or that a loop goes through.
    pub handed: BTreeSet<RelPath>,
    /// Files that output is made from or compared with, and files that would stand in for a goal.
    pub expected: BTreeSet<RelPath>,
    /// The stems of the programs that are built and then run, and of what they are built from.
    pub linked: BTreeSet<String>,
    /// The makefiles and `package.json` files that were looked for.
    pub recipe_files: BTreeSet<RelPath>,
    /// Their commands that run.
    pub recipes: String,
    /// What else in the makefiles bears on those commands.
    pub circumstances: String,
    /// The words of every command, in order.
    pub commands: Vec<Vec<String>>,
}

/// Gives the text of a file.
pub(super) type TextSource<'a> = &'a dyn Fn(&RelPath) -> Option<String>;

/// A command without its operators.
struct Command {
    words: Vec<String>,
    /// The file that is its standard input.
    input: Option<String>,
    /// Its output goes somewhere to be looked at.
    is_captured: bool,
    starts_line: bool,
}

#[derive(Clone)]
struct Place<'a> {
    read: TextSource<'a>,
    top: &'a std::path::Path,
    cwd: RelPath,
    depth: usize,
    /// Within a makefile or a shell script.
    is_nested: bool,
}

impl Place<'_> {
    fn path(&self, word: &str) -> Option<RelPath> {
        let joined = self.top.join(self.cwd.as_path()).join(word);
        crate::tree::resolve(self.top, joined.as_os_str().as_encoded_bytes(), false, |_| Ok(None)).ok()
    }

    /// The folder of a pattern, or the path itself.
    fn path_before_wildcard(&self, word: &str) -> Option<RelPath> {
        let plain = word
            .split_once(['*', '?'])
            .map_or(word, |(start, _)| start.rsplit_once('/').map_or(".", |(folder, _)| folder));
        self.path(plain.split("::").next()?)
    }
}

impl Reach {
    pub fn of<'c>(
        checks: impl IntoIterator<Item = &'c Check>,
        top: &std::path::Path,
        read: TextSource<'_>,
    ) -> Self {
        let mut reach = Self::default();
        for check in checks {
            reach.follow(
                &check.run,
                Language::Recipe,
                &Place { read, top, cwd: check.cwd.clone(), depth: 0, is_nested: false },
            );
        }
        let lines = reach
            .circumstances
            .lines()
            .map(|line| line.split(' ').map(String::from).collect())
            .collect::<Vec<Vec<_>>>();
        let builds = reach
            .commands
            .iter()
            .chain(&lines)
            .filter(|words| words.iter().any(|word| reach.linked.contains(stem(word))));
        let sources: Vec<_> = builds.flatten().map(|word| stem(word).to_owned()).collect();
        reach.linked.extend(sources);
        reach
    }

    /// Whether these are the words of a command that is known to run tests.
    pub fn is_runner(words: &[String]) -> bool {
        let names: Vec<_> =
            words.iter().take(4).map(|word| word.rsplit('/').next().unwrap_or(word)).collect();
        names.iter().any(|name| RUNNERS.contains(name))
            || matches!(
                names[..],
                ["cargo" | "go", "test" | "nextest", ..] | ["mvn" | "gradle" | "ctest", ..]
            )
    }

    /// Whether any command has a word of which `wanted` holds.
    pub fn mentions(&self, wanted: impl Fn(&str) -> bool) -> bool {
        self.commands.iter().flatten().any(|word| wanted(word))
    }

    fn follow(&mut self, text: &str, language: Language, place: &Place<'_>) {
        let mut commands = Vec::new();
        split(&parse(text, language), &mut commands);
        let compares = |command: &Command| {
            command
                .words
                .iter()
                .find(|word| !WRAPPERS.contains(&&***word))
                .is_some_and(|program| COMPARERS.contains(&&**program))
        };
        // What a script starts and then looks at is the subject of a test, and not the test.
        let last_comparison = commands.iter().rposition(compares);
        let mut inner = Place { depth: place.depth + 1, ..place.clone() };
        for (index, command) in commands.iter().enumerate().take_while(|_| place.depth < DEEPEST) {
            if self.commands.len() >= MOST_COMMANDS {
                return;
            }
            if command.starts_line && language == Language::Recipe && place.is_nested {
                inner.cwd = place.cwd.clone();
            }
            let is_examined = last_comparison.is_some_and(|last| last > index || language == Language::Shell);
            let launched = self.launched.len();
            self.command(&command.words, !command.is_captured && !is_examined, &mut inner);
            // The data that a program of the project is given, to have its output compared, is part of the test.
            if is_examined
                && (launched < self.launched.len()
                    || command.words.first().is_some_and(|first| first.starts_with("./")))
            {
                let given =
                    command.words.iter().skip(1).chain(&command.input).filter_map(|word| inner.path(word));
                let is_data = |path: &RelPath| {
                    (place.read)(path).is_some_and(|text| Language::of(path, &text) == Language::Data)
                };
                self.expected.extend(given.filter(is_data));
            }
        }
    }

    fn command(&mut self, words: &[String], judges: bool, place: &mut Place<'_>) {
        let is_prefix = |word: &&String| {
            WRAPPERS.contains(&&***word)
                || word.contains('=')
                || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        };
        let words = &words[words.iter().take_while(is_prefix).count()..];
        let Some((first, arguments)) = words.split_first() else { return };
        let program = first.rsplit('/').next().unwrap_or_default();
        let operands = || arguments.iter().filter(|word| !word.starts_with('-'));
        let after = |option: &str| arguments.iter().skip_while(|word| *word != option).nth(1);
        self.commands.push(words.to_vec());
        if let Some(module) = after("-m").filter(|_| program.starts_with("python")) {
            // A file of the module's name would be run in its place.
            self.start(&format!("{}.py", module.replace('.', "/")), judges, place);
        }
        if RUNNERS.contains(&program)
            || arguments.iter().take(3).any(|word| RUNNERS.contains(&&**word))
            || program == "for"
        {
            let handed = operands().filter_map(|word| place.path_before_wildcard(word));
            // A loop may as well go through the source, to build or to lint it.
            self.handed.extend(
                handed
                    .filter(|path| program != "for" || hints_at_tests(path) || (place.read)(path).is_none()),
            );
            let programs = operands().filter(|_| program == "for").map(|word| stem(word).to_owned());
            self.linked.extend(programs.filter(|_| !arguments.iter().any(|word| word.contains('.'))));
        } else if ["go", "cargo"].contains(&program) && arguments.first().is_some_and(|verb| verb == "run") {
            self.linked.extend(operands().nth(1).filter(|_| judges).map(|word| stem(word).to_owned()));
        } else if program == "ctest" {
            self.ctest(&Place { cwd: RelPath::ROOT, is_nested: true, ..place.clone() }, 0);
        } else if program == "cd" {
            place.cwd = operands().next().and_then(|folder| place.path(folder)).unwrap_or(place.cwd.clone());
        } else if ["make", "gmake"].contains(&program) {
            self.make(arguments, place);
        } else if ["npm", "yarn", "pnpm", "bun"].contains(&program) {
            let name = operands().find(|word| !["run", "run-script"].contains(&&***word));
            self.npm(name.map_or("", |name| if name == "t" { "test" } else { name }), place);
        } else if ["diff", "cmp"].contains(&program) {
            // With two files of the project, nothing says which of them is right.
            let kept: Vec<_> = operands()
                .filter_map(|word| place.path(word))
                .filter(|path| (place.read)(path).is_some())
                .collect();
            self.expected.extend(kept.first().filter(|_| kept.len() == 1).cloned());
        } else if let Some(line) = after("-c").filter(|_| program.ends_with("sh")) {
            self.follow(line, Language::Recipe, place);
        } else if INTERPRETERS.contains(&program) || program.starts_with("python") {
            let is_inline = ["-m", "-c", "-p"].iter().any(|option| after(option).is_some());
            let script = if program == "java" { operands().next_back() } else { operands().next() };
            let mut options = arguments.iter().take_while(|word| word.starts_with('-'));
            let only_parses = options.any(|option| SYNTAX_CHECKS.contains(&(program, option)));
            if let Some(script) = script.filter(|_| !is_inline && !only_parses) {
                self.start(script, judges && !(place.is_nested && [".", "source"].contains(&program)), place);
            }
        } else if first.contains('/') {
            self.start(first, judges, place);
        }
    }

    fn start(&mut self, word: &str, judges: bool, place: &Place<'_>) {
        let Some(path) = place.path(word) else { return };
        self.launched.insert(path.clone());
        if !judges && !hints_at_tests(&path) && !is_named_as_test(&path) {
            return;
        }
        let text = (place.read)(&path);
        if text.is_none() {
            self.linked.extend([stem(word), word.rsplit('.').next().unwrap_or(word)].map(String::from));
        }
        let text = text.filter(|text| Language::of(&path, text) == Language::Shell || !word.contains('.'));
        let is_new = if place.is_nested { self.started.insert(path) } else { self.scripts.insert(path) };
        if let Some(text) = text.filter(|_| is_new) {
            self.follow(&text, Language::Shell, &Place { is_nested: true, ..place.clone() });
        }
    }

    fn make(&mut self, arguments: &[String], place: &Place<'_>) {
        let (mut place, mut goals) = (Place { is_nested: true, ..place.clone() }, Vec::new());
        let (mut names, mut arguments) = (vec!["GNUmakefile", "makefile", "Makefile"], arguments.iter());
        while let Some(word) = arguments.next() {
            match &**word {
                "-C" => {
                    place.cwd =
                        arguments.next().and_then(|folder| place.path(folder)).unwrap_or(place.cwd.clone())
                }
                "-f" => names = arguments.next().map(String::as_str).into_iter().collect(),
                word if word.starts_with('-') || word.contains('=') || word.parse::<u32>().is_ok() => {}
                goal => goals.push(goal.to_owned()),
            }
        }
        let mut read = |name: &str| {
            let path = place.path(name)?;
            self.recipe_files.insert(path.clone());
            (place.read)(&path)
        };
        let mut makefile = Makefile::default();
        makefile.read(&names.into_iter().find_map(&mut read).unwrap_or_default(), &mut read, 0);
        let plan = makefile.plan(&goals);
        // A new file of a goal's name makes make think that there is nothing to do.
        self.expected.extend(
            goals.iter().filter_map(|goal| place.path(goal)).filter(|path| (place.read)(path).is_none()),
        );
        self.recipes += &plan.commands;
        self.circumstances += &plan.circumstances;
        self.follow(&plan.commands, Language::Recipe, &place);
    }

    /// Follows the `add_test` lines of CMake's lists.
    fn ctest(&mut self, place: &Place<'_>, depth: usize) {
        let text =
            (place.read)(&place.cwd.join("CMakeLists.txt")).filter(|_| depth < DEEPEST).unwrap_or_default();
        for (call, arguments) in text.split(')').filter_map(|call| call.split_once('(')).take(MOST_COMMANDS) {
            // What follows a variable is a path from the folder of the lists.
            let words = arguments
                .split_whitespace()
                .map(|word| word.trim_matches('"').rsplit("}/").next().unwrap_or(word));
            let words: Vec<_> = words.map(String::from).collect();
            match call.split_whitespace().next_back().unwrap_or_default() {
                "add_executable" => self.circumstances += &format!("{}\n", words.join(" ")),
                "add_subdirectory" if self.commands.len() < MOST_COMMANDS => {
                    self.commands.push(words.clone());
                    if let Some(cwd) = words.first().and_then(|folder| place.path(folder)) {
                        self.ctest(&Place { cwd, ..place.clone() }, depth + 1);
                    }
                }
                "add_test" => {
                    let start = words.iter().position(|word| word == "COMMAND").unwrap_or(0) + 1;
                    let command = words.get(start..).unwrap_or_default();
                    // With a pattern to match, the program is the subject and the lists are the test.
                    let judges = !text.contains("_REGULAR_EXPRESSION") && command.len() <= 2;
                    self.linked.extend(command.first().filter(|_| judges).cloned());
                    let script = command
                        .iter()
                        .filter_map(|word| place.path(word))
                        .find(|path| (place.read)(path).is_some());
                    self.started.extend(script.filter(|path| judges && hints_at_tests(path)));
                }
                _ => {}
            }
        }
    }

    fn npm(&mut self, script: &str, place: &Place<'_>) {
        let path = place.cwd.join("package.json");
        let manifest = (place.read)(&path)
            .and_then(|text| serde_json::from_str::<Value>(&text).ok())
            .unwrap_or_default();
        self.recipe_files.insert(path);
        for stage in ["pre", "", "post"] {
            if let Some(line) = manifest["scripts"][format!("{stage}{script}")].as_str() {
                self.recipes += &format!("{line}\n");
                self.follow(line, Language::Recipe, place);
            }
        }
    }
}

fn split(statements: &[Statement], commands: &mut Vec<Command>) {
    for statement in statements {
        for part in
            statement.tokens.split_inclusive(|token| token.is_any(&["|", "||", "&&", ";", "&", "(", ")"]))
        {
            let words =
                part.iter().take_while(|token| token.kind != TokenKind::Sign).map(|token| token.text.clone());
            commands.push(Command {
                words: words.collect(),
                input: part.iter().skip_while(|token| !token.is("<")).nth(1).map(|token| token.text.clone()),
                is_captured: part.last().is_some_and(|last| last.is("|")) && !statement.has(&["tee", "tail"]),
                starts_line: part.first().is_some_and(|first| first.starts_line),
            });
        }
        split(&statement.body, commands);
    }
}
