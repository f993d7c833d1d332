//! Reads a makefile far enough to say which commands a goal runs. It runs nothing, and leaves make's functions as they
//! are written. Pure.

use std::collections::{BTreeMap, BTreeSet};

/// Bounds on what a variable that names itself, or many others, can expand to.
const DEEPEST: usize = 8;
const LONGEST: usize = 100_000;

/// Variables and targets that alter how every recipe is run.
const MUTERS: [&str; 6] = ["SHELL", ".SHELLFLAGS", "MAKEFLAGS", ".IGNORE", ".ONESHELL", ".RECIPEPREFIX"];

#[derive(Default)]
struct Rule {
    needs: Vec<String>,
    recipe: Vec<String>,
}

#[derive(Default)]
pub(super) struct Makefile {
    variables: BTreeMap<String, String>,
    rules: BTreeMap<String, Rule>,
    first: Option<String>,
    /// The lines that are neither a rule nor a plain assignment.
    directives: Vec<String>,
}

/// What make does for some goals.
#[derive(Default)]
pub(super) struct Plan {
    /// Shell lines, in the order in which they run.
    pub commands: String,
    /// All else that bears on them, a line each: prerequisites, flags and directives.
    pub circumstances: String,
    /// The targets that were reached.
    pub targets: BTreeSet<String>,
}

impl Makefile {
    /// Adds the text of a makefile. `include` gives the text of another.
    pub fn read(&mut self, text: &str, include: &mut dyn FnMut(&str) -> Option<String>, depth: usize) {
        let (mut targets, mut has_recipe) = (Vec::<String>::new(), false);
        for line in text.replace("\r\n", "\n").replace("\\\n", " ").lines() {
            if let Some(command) = line.strip_prefix('\t').filter(|_| !targets.is_empty()) {
                self.add_command(&targets, command, !std::mem::replace(&mut has_recipe, true));
                continue;
            }
            let line = line.split('#').next().unwrap_or_default().trim();
            let (colon, equals) = (outside_references(line, ':'), outside_references(line, '='));
            if let Some(files) = line.trim_start_matches('-').strip_prefix("include ").filter(|_| depth < 3) {
                for text in self
                    .expand(files, 0)
                    .split_whitespace()
                    .take(20)
                    .filter_map(&mut *include)
                    .collect::<Vec<_>>()
                {
                    self.read(&text, include, depth + 1);
                }
            } else if let Some(equals) =
                equals.filter(|equals| colon.is_none_or(|colon| colon + 2 >= *equals))
            {
                self.assign(&line[..equals], line[equals + 1..].trim());
            } else if let Some(colon) = colon {
                let (needs, command) = line[colon + 1..].split_once(';').unwrap_or((&line[colon + 1..], ""));
                let words = |text: &str| {
                    self.expand(text, 0).split_whitespace().take(1000).map(String::from).collect::<Vec<_>>()
                };
                let needs = words(needs.trim_start_matches(':'));
                (targets, has_recipe) = (words(&line[..colon]), line[colon + 1..].starts_with(':'));
                self.first = self.first.take().or(targets
                    .first()
                    .filter(|first| !first.starts_with('.') && !first.contains('%'))
                    .cloned());
                for target in &targets {
                    self.rules.entry(target.clone()).or_default().needs.extend(needs.iter().cloned());
                }
                if !command.trim().is_empty() {
                    self.add_command(&targets, command, !std::mem::replace(&mut has_recipe, true));
                }
            } else if !line.is_empty() {
                self.directives.push(line.into());
            }
        }
    }

    /// A second recipe for a target takes the place of the first.
    fn add_command(&mut self, targets: &[String], command: &str, starts_recipe: bool) {
        for target in targets {
            let recipe = &mut self.rules.entry(target.clone()).or_default().recipe;
            if starts_recipe {
                recipe.clear();
            }
            recipe.push(command.trim().into());
        }
    }

    fn assign(&mut self, left: &str, value: &str) {
        let name =
            left.trim_end_matches([':', '+', '?', '!', ' ', '\t']).rsplit(' ').next().unwrap_or_default();
        if left.starts_with("export ") {
            self.directives.push(format!("export {name} {value}"));
        }
        let value = if left.ends_with(':') { self.expand(value, 0) } else { value.into() };
        match self.variables.get_mut(name) {
            Some(known) if left.ends_with('+') => *known += &format!(" {value}"),
            Some(_) if left.ends_with('?') => {}
            _ => drop(self.variables.insert(name.into(), value)),
        }
    }

    fn expand(&self, text: &str, depth: usize) -> String {
        self.expand_within(text, depth, &mut 10_000)
    }

    fn expand_within(&self, text: &str, depth: usize, steps: &mut usize) -> String {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) =
            rest.split_once('$').filter(|_| expanded.len() < LONGEST && *steps > 0)
        {
            *steps -= 1;
            expanded += before;
            let reference = after.strip_prefix(['(', '{']).and_then(|inner| inner.split_once([')', '}']));
            let (name, endings) =
                reference.map_or(("", ""), |(inner, _)| inner.split_once(':').unwrap_or((inner, "")));
            let built_in = [("MAKE", "make"), ("CC", "cc"), ("CXX", "c++")]
                .into_iter()
                .find(|(known, _)| *known == name);
            let value = self.variables.get(name).map(String::as_str).or(built_in.map(|(_, value)| value));
            let is_plain = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
            match reference.filter(|_| is_plain && depth < DEEPEST) {
                Some((_, after)) => {
                    let value = self.expand_within(value.unwrap_or_default(), depth + 1, steps);
                    let endings = endings.replace('%', "");
                    expanded += &endings
                        .split_once('=')
                        .filter(|(from, _)| !from.is_empty())
                        .map_or(value.clone(), |(from, to)| value.replace(from, to));
                    rest = after;
                }
                None => {
                    expanded.push('$');
                    rest = after.strip_prefix('$').unwrap_or(after);
                }
            }
        }
        expanded + rest
    }

    pub fn plan(&self, goals: &[String]) -> Plan {
        let mut plan = Plan::default();
        let default =
            self.variables.get(".DEFAULT_GOAL").or(self.first.as_ref()).filter(|_| goals.is_empty());
        let patterns = self.rules.keys().filter(|target| target.contains('%'));
        for goal in patterns.chain(goals).chain(default) {
            self.visit(goal, &mut plan, 0);
        }
        for (name, value) in &self.variables {
            if name.ends_with("FLAGS") || name.ends_with("LIBS") || ["CC", "CXX", "VPATH"].contains(&&**name)
            {
                plan.circumstances += &format!("{}\n", self.expand(value, 0));
            }
        }
        plan.circumstances.extend(self.directives.iter().map(|line| format!("{line}\n")));
        for name in MUTERS {
            let words = self.variables.get(name).map_or("", String::as_str).split_whitespace();
            let mutes = |word: &str| {
                word.ends_with("true")
                    || word.ends_with("echo")
                    || name == "MAKEFLAGS" && !word.starts_with("--") && word.contains(['i', 'n', 't', 'q'])
                    || word == "--ignore-errors"
            };
            if self.rules.contains_key(name) && name == ".IGNORE" || words.into_iter().any(mutes) {
                plan.commands = plan.commands.replace('\n', " || true\n");
            }
            plan.circumstances +=
                &format!("{name} {} {:?}\n", self.rules.contains_key(name), self.variables.get(name));
        }
        plan
    }

    fn visit(&self, target: &str, plan: &mut Plan, depth: usize) {
        let Some(rule) = self.rules.get(target).filter(|_| depth < 50 && plan.commands.len() < 10 * LONGEST)
        else {
            return;
        };
        if !plan.targets.insert(target.into()) {
            return;
        }
        rule.needs.iter().for_each(|need| self.visit(need, plan, depth + 1));
        let (needs, first) = (rule.needs.join(" "), rule.needs.first().map_or("", String::as_str));
        plan.circumstances += &format!("{target} {needs}\n");
        for line in &rule.recipe {
            let line = self.expand(line, 0).replace("$@", target).replace("$^", &needs).replace("$<", first);
            let command = line.trim_start_matches(['@', '+', '-', ' ']);
            let ignores_failure = line[..line.len() - command.len()].contains('-');
            plan.commands += &format!("{command}{}\n", if ignores_failure { " || true" } else { "" });
        }
    }
}

/// Where `sign` first stands outside every `$(…)`.
fn outside_references(line: &str, sign: char) -> Option<usize> {
    let mut depth = 0;
    line.find(|c| {
        depth += i32::from(matches!(c, '(' | '{')) - i32::from(matches!(c, ')' | '}'));
        c == sign && depth == 0
    })
}
