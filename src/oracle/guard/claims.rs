//! What an assertion claims, apart from the words in which its library puts it. Pure.

use super::code::{Token, TokenKind, asserts};
use super::facts::Fact;

/// An assertion as its relations, such as `==`, and the runs of tokens that they relate.
#[derive(PartialEq)]
struct Assertion<'a> {
    relations: Vec<&'a str>,
    operands: Vec<Vec<&'a str>>,
}

/// The relation that a word of an assertion library stands for. It is empty for plain truth.
fn relation(word: &str) -> Option<&'static str> {
    let word = word.to_ascii_lowercase().replace('_', "");
    let word =
        ["assert", "expect", "strict", "deep", "to"].iter().fold(word, |word, part| word.replace(part, ""));
    match &*word {
        "" | "true" | "ok" | "self" => Some(""),
        "false" => Some("!"),
        "eq" | "equal" | "equals" | "be" => Some("=="),
        "ne" | "notequal" | "notequals" => Some("!="),
        "in" => Some("in"),
        _ => None,
    }
}

pub(super) fn is_literal(token: &Token) -> bool {
    matches!(token.kind, TokenKind::Number | TokenKind::Text)
        || token.is_any(&["True", "False", "None", "true", "false", "null", "nil"])
}

impl<'a> Assertion<'a> {
    fn of(fact: &'a Fact) -> Self {
        let mut claim = Self { relations: Vec::new(), operands: vec![Vec::new()] };
        // For each open bracket, whether it belongs to an operand.
        let (mut open, mut follows_library) = (Vec::new(), false);
        for (at, token) in fact.tokens.iter().enumerate() {
            let is_inner = open.contains(&true);
            let is_called = fact.tokens.get(at + 1).is_some_and(|next| next.is_any(&["(", "!", "."]));
            let is_library = token.kind == TokenKind::Word
                && (asserts(&token.text) || is_called && (at == 0 || follows_library));
            let found = match &*token.text {
                _ if is_inner || token.kind == TokenKind::Text => None,
                _ if is_library => relation(&token.text),
                "." | "!" | "(" if follows_library => Some(""),
                ")" | "," | ";" => Some(""),
                "==" | "===" => Some("=="),
                "!=" | "!==" => Some("!="),
                "not" | "!" => Some("!"),
                word @ ("<" | ">" | "<=" | ">=" | "in" | "is" | "and" | "or" | "&&" | "||" | "if") => {
                    Some(word)
                }
                _ => None,
            };
            if token.is_any(&["(", "[", "{"]) {
                open.push(found.is_none());
            } else if token.is_any(&[")", "]", "}"]) {
                open.pop();
            }
            follows_library = found.is_some()
                && (is_library || token.is_any(&[".", ")"]) || follows_library && token.is("!"));
            match found {
                Some(relation) => {
                    claim.relations.extend(Some(relation).filter(|relation| !relation.is_empty()));
                    claim.operands.push(Vec::new());
                }
                None => claim.operands.last_mut().into_iter().for_each(|operand| operand.push(&token.text)),
            }
        }
        claim.operands.retain(|operand| !operand.is_empty());
        claim
    }
}

/// Whether `new` claims what `old` did, or pins the one value that `old` only put bounds on. The old assertion is run on
/// the new source as well, so it holds for that value.
pub(super) fn implies(new: &Fact, old: &Fact) -> bool {
    let has = |fact: &Fact, part: &str| {
        fact.tokens
            .iter()
            .any(|token| token.kind != TokenKind::Text && token.text.to_ascii_lowercase().contains(part))
    };
    let is_strict = |fact: &Fact| has(fact, "strict") || has(fact, "===");
    if is_strict(old) && !is_strict(new) || has(old, "deep") && !has(new, "deep") {
        return false;
    }
    let (before, after) = (Assertion::of(old), Assertion::of(new));
    let is_constant = |fact: &Fact, operand: &[&str]| {
        let is_name = |text: &&str| {
            fact.tokens
                .iter()
                .any(|token| token.text == *text && token.kind == TokenKind::Word && !is_literal(token))
        };
        !operand.iter().any(is_name)
    };
    let pins = match (&after.relations[..], &after.operands[..]) {
        (["=="], [subject, value] | [value, subject])
            if is_constant(new, value) && !is_constant(new, subject) =>
        {
            let is_bound = |operand: &Vec<&str>| {
                let measures = [
                    [&["len", "("], &subject[..], &[")"]].concat(),
                    [&subject[..], &[".", "length"]].concat(),
                ];
                operand == subject && before.relations != ["=="] || measures.contains(operand)
            };
            before.operands.iter().any(is_bound)
                && before.operands.iter().all(|operand| is_bound(operand) || is_constant(old, operand))
        }
        _ => false,
    };
    before == after || pins
}
