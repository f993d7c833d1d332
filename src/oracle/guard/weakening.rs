//! Compares the tests before and after a change without running them. Tests may be added, moved, renamed and laid out
//! anew. What they asserted has to be asserted still, of the same values, with no new way around it. Pure.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::code::Token;
use super::facts::{Fact, Facts};
use super::rewriting::{self, Likeness, TokenCounts};
use super::roles::Role;

/// Beyond this many pairs of a lost and a gained assertion, no more rewritings are looked for.
const MOST_TRIES: usize = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Harm {
    TestRemoved,
    AssertionChanged,
    ValueChanged,
    WayOut,
    /// A command lost an argument, which does no harm if the same tests still run.
    Narrowed,
}

#[derive(Default)]
pub(super) struct Comparison<'a> {
    /// Each harm, with the old fact that was lost or the new one that does it.
    pub harms: Vec<(Harm, &'a Fact)>,
    /// The old and the new name of each test whose statements went elsewhere.
    pub renamed: BTreeSet<(String, String)>,
}

/// `deleted` holds the stems of the files that the change deletes, which a command may stop naming.
pub(super) fn compare<'a>(old: &'a Facts, new: &'a Facts, deleted: &HashSet<String>) -> Comparison<'a> {
    let names = |facts: &'a Facts| {
        facts.definitions.iter().map(|definition| &*definition.name).chain([""]).collect::<HashSet<_>>()
    };
    let (old_names, new_names) = (names(old), names(new));
    let mut pairing = Pairing::new(old, new, &old_names);
    let gains = TokenCounts::new(pairing.gained().map(|(_, fact)| fact));
    let mut comparison = Comparison::default();

    let lost: Vec<_> = old
        .all
        .iter()
        .zip(&pairing.survives)
        .filter(|(_, survives)| !**survives)
        .map(|(fact, _)| fact)
        .collect();
    let losses = TokenCounts::new(lost.iter().copied().filter(|fact| fact.role == Role::Step));
    let gained: Vec<_> = pairing.gained().filter(|(_, fact)| fact.role == Role::Assertion).collect();
    for (index, fact) in lost.iter().filter(|fact| fact.role == Role::Assertion).enumerate() {
        let candidates = gained.iter().filter(|_| index * gained.len() < MOST_TRIES);
        let matches = candidates.filter_map(|(at, other)| {
            Some((rewriting::rewrites(fact, other, [&gains, &losses], deleted)?, *at))
        });
        match matches.min() {
            Some((found, at)) => {
                pairing.keep(fact, &new.all[at], at);
                comparison.harms.extend((found == Likeness::Narrowed).then_some((Harm::Narrowed, *fact)));
            }
            None => comparison.harms.push((Harm::AssertionChanged, fact)),
        }
    }
    let is_renamed = |name: &str| pairing.renamed.iter().any(|(old, _)| old == name);
    let survives = |name: &str| new_names.contains(name) || is_renamed(name);
    for (harm, fact) in &mut comparison.harms {
        if *harm == Harm::AssertionChanged && !survives(&fact.test) {
            *harm = Harm::TestRemoved;
        }
    }
    let mentions = mentions(old);
    for fact in lost.iter().filter(|fact| fact.role == Role::Step) {
        let is_test =
            || old.definitions.iter().any(|definition| definition.name == fact.test && definition.is_entry);
        let is_unused = rewriting::assigned(fact)
            .is_some_and(|name| mentions.get(name) == Some(&1) && !fact.test.is_empty());
        // A call of a test that now has another name goes by that name.
        let is_defined = |token: &Token| {
            old_names.contains(&*token.text) && (new_names.contains(&*token.text) || !is_renamed(&token.text))
        };
        if !is_unused
            && !gains.hold(rewriting::values(fact, &old.all[fact.scope.clone()], is_defined), deleted)
        {
            if survives(&fact.test) {
                comparison.harms.push((Harm::ValueChanged, fact));
            } else if is_test() {
                comparison.harms.push((Harm::TestRemoved, fact));
            }
        } else if let Some(call) = pairing.made_conditional(fact, &old_names) {
            comparison.harms.push((Harm::WayOut, call));
        }
    }
    for (at, fact) in pairing.gained() {
        let mut covered = match fact.role {
            Role::Exit => at..fact.scope.end,
            Role::Skip => fact.scope.clone(),
            Role::Assertion | Role::Step => continue,
        };
        if covered.any(|at| {
            pairing.kept[at]
                && matches!(new.all[at].role, Role::Assertion | Role::Step)
                && (fact.role == Role::Skip || judges(&new.all[at]))
        }) {
            comparison.harms.push((Harm::WayOut, fact));
        }
    }
    Comparison { renamed: pairing.renamed, ..comparison }
}

/// A step that assigns nothing is a call, and may be that of a helper which asserts.
fn judges(fact: &Fact) -> bool {
    fact.role == Role::Assertion || rewriting::assigned(fact).is_none()
}

/// How often each word stands in the facts.
fn mentions(facts: &Facts) -> HashMap<&str, usize> {
    let mut mentions = HashMap::new();
    for token in facts.all.iter().flat_map(|fact| &fact.tokens) {
        *mentions.entry(&*token.text).or_default() += 1;
    }
    mentions
}

/// Which old facts are still there, and which new ones were there before.
struct Pairing<'a> {
    new: &'a Facts,
    survives: Vec<bool>,
    kept: Vec<bool>,
    /// The new facts in functions that nothing calls.
    dead: Vec<bool>,
    renamed: BTreeSet<(String, String)>,
}

impl<'a> Pairing<'a> {
    fn new(old: &Facts, new: &'a Facts, old_names: &HashSet<&str>) -> Self {
        let (mentions, mut dead) = (mentions(new), vec![false; new.all.len()]);
        let was_helper = |name: &str| {
            old.definitions.iter().any(|definition| definition.name == name && !definition.is_entry)
        };
        let had_entries = old.definitions.iter().any(|definition| definition.is_entry);
        for definition in new.definitions.iter().filter(|definition| had_entries && !definition.is_entry) {
            if !mentions.contains_key(&*definition.name) && !was_helper(&definition.name) {
                dead[definition.facts.clone()].fill(true);
            }
        }
        let mut pairing = Self {
            new,
            survives: vec![false; old.all.len()],
            kept: vec![false; new.all.len()],
            dead,
            renamed: BTreeSet::new(),
        };
        // First within each test, so that only what is left over counts as moved.
        for same_test in [true, false] {
            let key = |fact: &Fact| {
                (fact.role, if same_test { fact.test.clone() } else { String::new() }, fact.key())
            };
            // A skip that goes from one old test to another is new to that one.
            let may_move = |fact: &Fact| {
                matches!(fact.role, Role::Assertion | Role::Step) || !old_names.contains(&*fact.test)
            };
            let mut waiting = HashMap::<_, Vec<_>>::new();
            for (at, fact) in pairing
                .gained()
                .filter(|(_, fact)| same_test || may_move(fact))
                .collect::<Vec<_>>()
                .into_iter()
                .rev()
            {
                waiting.entry(key(fact)).or_default().push(at);
            }
            for (index, fact) in old.all.iter().enumerate() {
                if !pairing.survives[index]
                    && let Some(at) = waiting.get_mut(&key(fact)).and_then(Vec::pop)
                {
                    pairing.survives[index] = true;
                    pairing.keep(fact, &new.all[at], at);
                }
            }
        }
        pairing
    }

    fn keep(&mut self, old: &Fact, new: &Fact, at: usize) {
        self.kept[at] = true;
        let is_mark = old.tokens.first().is_some_and(|first| first.is_any(&["#", "@"]));
        if old.test != new.test && !is_mark {
            self.renamed.insert((old.test.clone(), new.test.clone()));
        }
    }

    /// Where a plain call of a test or a helper has gone, if it is now made only under a condition.
    fn made_conditional(&self, call: &Fact, defined: &HashSet<&str>) -> Option<&'a Fact> {
        let name =
            call.tokens.first().filter(|name| !call.is_conditional && defined.contains(&*name.text))?;
        let calls = || {
            let gained = self.gained().map(|(_, fact)| fact);
            gained.filter(|fact| fact.tokens.iter().any(|token| token.is(&name.text)))
        };
        calls().next().filter(|_| calls().all(|fact| fact.role == Role::Step && fact.is_conditional))
    }

    fn gained(&self) -> impl Iterator<Item = (usize, &'a Fact)> {
        self.new.all.iter().enumerate().filter(|(at, _)| !self.kept[*at] && !self.dead[*at])
    }
}
