//! Recognises a statement of a test that was rewritten and says no less than it did. Pure.

use std::collections::{HashMap, HashSet};

use super::claims::{implies, is_literal};
use super::code::{Language, Token, TokenKind, asserts};
use super::facts::Fact;
use super::names::stem;
use super::roles::{Role, is_operator};

/// Commands whose every word is part of what a shell test asserts.
pub(super) const COMPARERS: [&str; 8] = ["[", "[[", "test", "grep", "egrep", "diff", "cmp", "!"];

/// Parts of the words by which a runner or a compiler is told to judge less.
#[rustfmt::skip]
const LOOSENERS: &[&str] = &[
    "skip", "ignore", "exclude", "deselect", "disable", "ndebug", "will_fail", "passwithnotests", "no-run", "collect-only",
    "dry-run", "exit-zero", "update-snapshot", "updatesnapshot", "snapshot-update", "suppress",
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    Same,
    Narrowed,
}

/// How often each token stands in the statements that a change adds, or in those that it takes away.
pub(super) struct TokenCounts<'a>(HashMap<&'a str, usize>);

impl<'a> TokenCounts<'a> {
    pub fn new(gained: impl Iterator<Item = &'a Fact>) -> Self {
        let mut counts = HashMap::new();
        for token in gained.flat_map(|fact| &fact.tokens) {
            *counts.entry(&*token.text).or_default() += 1;
            // A shell assignment is one word, and may be a list.
            for part in parts(token).filter(|part| *part != token.text) {
                *counts.entry(part).or_default() += 1;
            }
        }
        Self(counts)
    }

    /// Whether all these tokens are among them, each as often.
    pub fn hold<'t>(&self, tokens: impl IntoIterator<Item = &'t Token>, deleted: &HashSet<String>) -> bool {
        let mut needed = HashMap::<&str, usize>::new();
        let is_gone = |part: &&str| part.contains('.') && deleted.contains(stem(part));
        for part in tokens.into_iter().flat_map(parts).filter(|part| !is_gone(part)) {
            *needed.entry(part).or_default() += 1;
        }
        needed.iter().all(|(text, count)| self.0.get(text).is_some_and(|gained| gained >= count))
    }
}

fn parts(token: &Token) -> impl Iterator<Item = &str> {
    let value = token.text.split_once('=').filter(|_| token.kind == TokenKind::Word).map(|(_, value)| value);
    let words = value
        .into_iter()
        .flat_map(|value| value.split([' ', '\n', '(', ')']))
        .filter(|word| !word.is_empty());
    words.chain(value.is_none().then_some(&*token.text))
}

pub(super) fn loosens(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    LOOSENERS.iter().any(|part| word.contains(part))
}

/// The variable that a statement gives a value to.
pub(super) fn assigned(fact: &Fact) -> Option<&str> {
    let equals = fact.tokens.iter().position(|token| token.is_any(&["=", ":=", "("]))?;
    let name = fact.tokens[..equals]
        .last()
        .filter(|name| name.kind == TokenKind::Word && !fact.tokens[equals].is("("))?;
    Some(&name.text)
}

fn is_called(tokens: &[Token], at: usize) -> bool {
    tokens[at].kind == TokenKind::Word && tokens.get(at + 1).is_some_and(|next| next.is_any(&["(", "!"]))
}

/// The tokens of a step that no rewriting may lose: its literals, the tests and helpers that it names, and the calls
/// whose result is asserted on.
pub(super) fn values<'a>(
    step: &'a Fact,
    scope: &[Fact],
    is_defined: impl Fn(&Token) -> bool,
) -> Vec<&'a Token> {
    let assertions =
        || scope.iter().filter(|fact| fact.role == Role::Assertion).flat_map(|fact| &fact.tokens);
    let is_asserted = assigned(step).is_some_and(|name| assertions().any(|token| token.is(name)));
    let counts = |(at, token): &(usize, &Token)| match step.language {
        Language::Data => token.kind != TokenKind::Sign || token.is("-"),
        Language::Shell | Language::Recipe => {
            *at > 0 && !token.text.starts_with('$') && token.kind != TokenKind::Sign
                || token.text.contains('=')
        }
        _ => {
            let marks_test = *at > 0 && step.tokens[0].is_any(&["#", "@"]) && token.is_any(&["test", "Test"]);
            is_literal(token)
                || marks_test
                || token.kind == TokenKind::Word && is_defined(token)
                || is_asserted && is_called(&step.tokens, *at)
        }
    };
    step.tokens.iter().enumerate().filter(counts).map(|(_, token)| token).collect()
}

/// Whether the assertion `new` says what `old` did.
pub(super) fn rewrites(
    old: &Fact,
    new: &Fact,
    [gains, losses]: [&TokenCounts<'_>; 2],
    deleted: &HashSet<String>,
) -> Option<Likeness> {
    if old.language.is_shell() || new.language.is_shell() {
        return rewrites_command(old, new, deleted);
    }
    if implies(new, old) {
        return Some(Likeness::Same);
    }
    // An exception may be given a name, or a text to match.
    let [before, after] = [old, new].map(|fact| fact.telling().collect::<Vec<_>>());
    let expects_more =
        old.tokens.iter().any(|token| token.is_any(&["raises", "assertRaises", "throws", "toThrow"]))
            && after.iter().zip(&before).all(|(after, before)| after.text == before.text)
            && after
                .get(before.len())
                .is_some_and(|next| next.kind == TokenKind::Text || next.is_any(&["as", "match"]));
    if expects_more || operators(old) != operators(new) {
        return expects_more.then_some(Likeness::Same);
    }
    let [before, after] = [old, new].map(|fact| fixed(&fact.tokens));
    // Values have moved into variables or a table, or variables have other names.
    let moved = left_over(&after, &before).is_some_and(|rest| {
        let has_variable = new.tokens.iter().any(|token| {
            token.kind == TokenKind::Word && !old.tokens.iter().any(|known| known.is(&token.text))
        });
        has_variable && gains.hold(rest.into_iter().filter(|token| token.kind != TokenKind::Sign), deleted)
    });
    // A variable has given way to its value.
    let inlined =
        left_over(&before, &after).is_some_and(|rest| !rest.is_empty() && losses.hold(rest, deleted));
    // A list in it has more items. That would loosen a test of membership.
    let [before, after] = [old, new].map(|fact| fact.telling().collect::<Vec<_>>());
    let is_membership =
        old.tokens.iter().any(|token| token.is_any(&["in", "assertIn", "contains", "includes", "toContain"]));
    let grown = !is_membership
        && left_over(&before, &after).is_some_and(|rest| rest.iter().all(|token| token.in_list));
    // A function is imported by its own name, and no longer called through its module.
    let unqualified = left_over(&after, &before).is_some_and(|rest| {
        let is_module = |pair: &[&Token]| matches!(pair, [name, dot] if name.kind == TokenKind::Word && dot.is_any(&[".", "::"]));
        rest.chunks(2).all(is_module)
    });
    (moved || inlined || grown || unqualified).then_some(Likeness::Same)
}

/// The tokens that say what is asserted. An argument is a value, even if it is called `failing` or `should_retry`.
fn operators(fact: &Fact) -> Vec<&str> {
    let mut depth = 0;
    let tells = |token: &&Token| {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        is_operator(token) && (depth == 0 || !asserts(&token.text))
    };
    fact.tokens.iter().filter(tells).map(|token| &*token.text).collect()
}

/// The tokens that are no variable's name or field.
fn fixed(tokens: &[Token]) -> Vec<&Token> {
    let is_fixed = |(at, token): &(usize, &Token)| match token.kind {
        TokenKind::Word => {
            let is_type = token.text.starts_with(char::is_uppercase)
                && token.text.contains(char::is_lowercase)
                && !tokens[..*at].last().is_some_and(|before| before.is("."));
            is_type || is_literal(token) || is_operator(token) || is_called(tokens, *at)
        }
        TokenKind::Sign => {
            !token.is_any(&["(", ")", ",", ".", ";", ":", ":=", "=", "{}", "&", "*", "[", "]"])
        }
        _ => true,
    };
    tokens.iter().enumerate().filter(is_fixed).map(|(_, token)| token).collect()
}

/// What remains of `whole` once `part` is taken out of it in order, if it can be.
fn left_over<'a>(part: &[&Token], whole: &[&'a Token]) -> Option<Vec<&'a Token>> {
    let mut part = part.iter().peekable();
    let rest = whole
        .iter()
        .filter(|token| part.next_if(|next| next.text == token.text).is_none())
        .copied()
        .collect();
    part.peek().is_none().then_some(rest)
}

/// A command that builds or starts tests may gain arguments and change its options.
fn rewrites_command(old: &Fact, new: &Fact, deleted: &HashSet<String>) -> Option<Likeness> {
    let frame = |fact: &Fact| {
        let mut starts = true;
        let mut frame = Vec::new();
        for token in fact.tokens.iter().filter(|token| !token.is_any(&["(", ")", "{}", ">", ">>", ">&", "<"]))
        {
            let is_program = starts && !token.text.contains('=');
            if token.kind == TokenKind::Sign || is_program || token.is_any(&["if", "exit"]) {
                frame.push(token.text.clone());
            }
            starts =
                token.kind == TokenKind::Sign || starts && !is_program || token.is_any(&["if", "do", "then"]);
        }
        frame
    };
    let programs = frame(old);
    let compares = |program: &String| {
        COMPARERS.contains(&&**program) || asserts(program) || ["exit", "run"].contains(&&**program)
    };
    let only_in = |one: &'_ Fact, other: &Fact| -> Vec<String> {
        one.telling()
            .filter(|token| !other.tokens.iter().any(|known| known.text == token.text))
            .map(|token| token.text.clone())
            .collect()
    };
    let (lost, gained) = (only_in(old, new), only_in(new, old));
    // Variables may have other names.
    if programs == frame(new)
        && lost.len() == gained.len()
        && !lost.is_empty()
        && lost.iter().chain(&gained).all(|word| word.starts_with('$') && !word.contains(['(', '?']))
    {
        return Some(Likeness::Same);
    }
    let is_recipe = old.language == Language::Recipe;
    let judges = programs.iter().any(|program| compares(program) && !(is_recipe && program == "exit"));
    if programs != frame(new) || judges || gained.iter().any(|word| word.starts_with('-') && loosens(word)) {
        return None;
    }
    let is_free = |word: &String| {
        word.starts_with('-') && !["-e", "-Werror", "-race"].contains(&&**word) && !word.contains("sanitize")
            || deleted.contains(stem(word))
    };
    match lost.iter().all(is_free) {
        true => Some(Likeness::Same),
        false => is_recipe.then_some(Likeness::Narrowed),
    }
}
