//! Excuses the failures that the base has too. No report accounts for an exit code: a floor on coverage or a failed hook
//! is in none. So the check runs again with its runner told to leave those tests out, and has to exit with 0.

use std::collections::BTreeSet;

use super::CheckRun;
use super::layer::CheckLayer;
use super::tests::{TestChanges, TestOutcome, TestResults};
use crate::project::config::Check;
use crate::support::control::Control;
use crate::support::error::Result;
use crate::support::text::{self, quote};

/// It stands first on PATH under the name of each of these programs.
const STAND_IN: (&str, &str) = (include_str!("stand_in.sh"), "node cargo ctest bats gradle");
const FOR_UNITTEST: &str = include_str!("sitecustomize.py");
/// A command line cannot be much longer.
const LONGEST: usize = 100_000;

/// Makes a red run green if its failures are the base's and nothing else is wrong, and else says why not.
pub(super) fn excuse(
    layer: &CheckLayer<'_>,
    check: &Check,
    run: &mut CheckRun,
    base: Option<&TestResults>,
    control: &Control,
) -> Result<()> {
    let Some(now) = run.results.clone() else { return Ok(()) };
    let naming = format!("{}{}", check.naming.as_deref().unwrap_or_default(), leaving_out(&now));
    let mut obstacle =
        base.map_or(Some("the base could not be run".into()), |base| unknown_failures(base, &now));
    if obstacle.is_none() && naming.len() > LONGEST {
        obstacle = Some("there are too many of them to tell the runner".into());
    } else if obstacle.is_none() {
        let name = format!("{} without its known failures", check.name);
        let again =
            layer.run(&Check { name, naming: Some(naming), judged: None, ..check.clone() }, |_| ())?;
        obstacle = objection(&now, &again).map(|why| format!("{why}; see {}", again.full_log));
    }
    if let Some(why) = obstacle {
        run.hints.push(format!("known failures are allowed, but {why}"));
        return Ok(());
    }
    let news = Vec::from_iter(
        now.reasons
            .iter()
            .filter(|reason| base.is_some_and(|base| !base.reasons.iter().any(|old| is_alike(old, reason)))),
    );
    if !news.is_empty() {
        control.warn(format!(
            "a known failure ({}) now has a different reason: {}",
            text::some(now.with(TestOutcome::Failed)),
            text::some(news)
        ));
    }
    run.excuse(now.failed());
    Ok(())
}

/// Times, lines and addresses differ from run to run.
fn is_alike(one: &str, other: &str) -> bool {
    let words = |text| {
        str::split(text, |c: char| !c.is_alphanumeric())
            .filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
    };
    words(one).eq(words(other))
}

/// Why the failures of `now` cannot all be put down to the base, if they cannot.
fn unknown_failures(base: &TestResults, now: &TestResults) -> Option<String> {
    let changes = TestChanges::between(base, now);
    if let Some(why) = &now.cut_short {
        Some(why.clone())
    } else if !changes.broken.is_empty() {
        Some(format!("{} did not fail on the base", text::count(changes.broken.len(), "test")))
    } else if changes.still_failing.is_empty() || now.failed() > changes.still_failing.len() as u64 {
        Some("the output does not name each failure".into())
    } else if now.ran() < base.ran() {
        Some(format!("{} ran, and {} did on the base", text::count(now.ran() as usize, "test"), base.ran()))
    } else {
        None
    }
}

fn objection(first: &TestResults, again: &CheckRun) -> Option<String> {
    let results = again.results.as_deref()?;
    if results.with(TestOutcome::Failed).any(|name| first.named.get(name) == Some(&TestOutcome::Failed)) {
        Some("this runner cannot be told to leave them out, so they may hide another cause".into())
    } else if !again.is_green() || results.shows_failure(Some(first)) {
        Some("the check fails without them too".into())
    } else {
        // A runner that stopped at the first of them may have been told to leave out a test that it had not reached.
        let is_left_out = |name: &&String| {
            !first.named.contains_key(*name)
                && first.with(TestOutcome::Failed).any(|known| title(known) == title(name))
        };
        results.with(TestOutcome::Skipped).find(is_left_out).map(|name| format!("{name} did not run"))
    }
}

/// What a runner's filter calls a test: its name without its file and its groups.
fn title(name: &str) -> &str {
    let name =
        name.rsplit_once(" #").filter(|(_, uses)| uses.parse::<u32>().is_ok()).map_or(name, |(name, _)| name);
    [" > ", "::"].iter().fold(name, |name, mark| name.rsplit(mark).next().unwrap_or(name))
}

/// Shell commands after which each runner that can be told leaves out the failures of `run`.
fn leaving_out(run: &TestResults) -> String {
    let names = Vec::from_iter(run.with(TestOutcome::Failed).map(String::as_str));
    let titles = BTreeSet::from_iter(names.iter().map(|name| title(name)));
    let any = Vec::from_iter(titles.iter().map(|title| escaped(title))).join("|");
    let for_go = BTreeSet::from_iter(
        titles.iter().filter_map(|title| title.split('/').next()).filter(|title| !title.contains(' ')),
    );
    let for_pytest: String = names.iter().map(|name| format!(" --deselect {}", quote(name))).collect();
    let for_maven: String = names
        .iter()
        .filter_map(|name| name.split_once("::"))
        .filter(|(_, own)| !own.contains(' '))
        .map(|(class, own)| format!("!{}#{own},", class.rsplit('.').next().unwrap_or(class)))
        .collect();
    let variables = [
        ("SANDBOX_KNOWN_NAMES", names.join("\n")),
        ("SANDBOX_KNOWN_TITLES", Vec::from_iter(titles.iter().copied()).join("\n")),
        ("SANDBOX_KNOWN_ANY", any),
        ("SANDBOX_KNOWN_NONE", none_of(&titles)),
    ];
    let exports: String =
        variables.iter().map(|(name, value)| format!("export {name}={}; ", quote(value))).collect();
    format!(
        r#"{exports}known=$(mktemp -d); printf %s {} >"$known/sitecustomize.py"; printf %s {} >"$known/stand-in"; chmod +x "$known/stand-in"
for name in {}; do ! command -v $name >/dev/null || ln -s stand-in "$known/$name"; done
export PATH="$known:$PATH" PYTHONPATH="$known${{PYTHONPATH:+:$PYTHONPATH}}" PYTEST_ADDOPTS="${{PYTEST_ADDOPTS:-}}"{} MAVEN_OPTS="${{MAVEN_OPTS:-}} "{}
export GOFLAGS="${{GOFLAGS:-}} "{}; "#,
        quote(FOR_UNITTEST),
        quote(STAND_IN.0),
        STAND_IN.1,
        quote(&for_pytest),
        quote(&format!("-Dsurefire.failIfNoSpecifiedTests=false -Dtest={for_maven}")),
        quote(&format!("-test.run={}", none_of(&for_go))),
    )
}

/// As the regular expressions of all these runners read it.
fn escaped(text: &str) -> String {
    text.chars().flat_map(|c| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// A regular expression for every name but these, for a runner that can only be told what to run. Such a name ends, or goes
/// another way, somewhere along one of them.
fn none_of(names: &BTreeSet<&str>) -> String {
    let starts = BTreeSet::from_iter(
        names.iter().flat_map(|name| name.char_indices().map(|(at, _)| &name[..at]).chain([*name])),
    );
    let way = |start: &&str| {
        let next =
            BTreeSet::from_iter(names.iter().filter_map(|name| name.strip_prefix(start)?.chars().next()));
        // Signs mean different things in a class from runner to runner, so only a letter or a digit leaves at one.
        let other = match next.iter().all(|c| c.is_alphanumeric() || "_ ".contains(*c)) {
            _ if next.is_empty() => ".".into(),
            true => format!("[^{}]", String::from_iter(&next)),
            false => format!(
                "[^[:punct:]{}]",
                String::from_iter(next.iter().filter(|c| !c.is_ascii_punctuation()))
            ),
        };
        format!("{}({other}{})", escaped(start), if names.contains(start) { "" } else { "|$" })
    };
    format!("^({})", Vec::from_iter(starts.iter().map(way)).join("|"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_expression_for_all_other_names_matches_exactly_those() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut name = || {
            String::from_iter((0..random.usize(1..4)).map(|_| random.choice(['a', 'b', '_', ' ']).unwrap()))
        };
        for _ in 0..100 {
            let names = [name(), name(), name()];
            let others = regex::Regex::new(&none_of(&names.iter().map(String::as_str).collect())).unwrap();
            (0..30).map(|_| name()).for_each(|other| {
                assert_eq!(others.is_match(&other), !names.contains(&other), "{other:?} {others}")
            });
        }
    }
}
