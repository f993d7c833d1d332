//! After a match that overlooked typography, gives the new text the file's own quotes, dashes and accents
//! wherever the edit left them alone. Pure.

use std::collections::HashMap;

use similar::DiffOp;

use crate::support::steps;
use unicode_normalization::char::is_combining_mark;

use super::edit::Failure;
use super::ladder::fold_unicode;

/// Comparing takes the square of this.
const MOST_WORDS: usize = 10_000;

/// Words, `...`, and every other character alone.
fn words(mut text: &str) -> Vec<&str> {
    let in_word = |c: char| c.is_alphanumeric() || is_combining_mark(c);
    let mut words = Vec::new();
    while let Some(first) = text.chars().next() {
        let length = if in_word(first) {
            text.find(|c| !in_word(c)).unwrap_or(text.len())
        } else if text.starts_with("...") {
            3
        } else {
            first.len_utf8()
        };
        words.push(&text[..length]);
        text = &text[length..];
    }
    words
}

/// Each run that two lists share: where it starts in each, and its length.
fn shared<T: Ord + std::hash::Hash>(
    old: &[T],
    new: &[T],
) -> impl Iterator<Item = (usize, usize, usize)> + use<T> {
    steps::between(old, new).into_iter().filter_map(|step| match step {
        DiffOp::Equal { old_index, new_index, len } => Some((old_index, new_index, len)),
        _ => None,
    })
}

/// `old` is what the edit looked for, `own` what the file has there, and `new` what the edit puts there. The
/// result has the lines of `new`.
pub(super) fn keep(old: &[u8], own: &[u8], new: &[u8]) -> Result<Vec<u8>, Failure> {
    let [Ok(old), Ok(own), Ok(new)] = [old, own, new].map(str::from_utf8) else { return Ok(new.to_vec()) };
    let unclear = || {
        Failure::Ambiguous(
            "the file has other quotes, dashes or accents than the anchor, and it is unclear which of them stay; \
             copy the file's own"
                .into(),
        )
    };
    let [old, own, mut new] = [old, own, new].map(words);
    if old.len().max(own.len()).max(new.len()) > MOST_WORDS {
        return Err(unclear());
    }
    let folded = |words: &[&str]| words.iter().map(|word| fold_unicode(word)).collect::<Vec<_>>();
    let mut spelled = old.clone();
    for (in_old, in_own, length) in shared(&folded(&old), &folded(&own)) {
        spelled[in_old..][..length].copy_from_slice(&own[in_own..][..length]);
    }
    let (typed, mut moved) = (new.clone(), HashMap::new());
    let ends_line = |word: &&str| *word == "\n";
    for (line, spelled) in old.split(ends_line).zip(spelled.split(ends_line)) {
        moved.entry(line).or_insert(spelled);
    }
    // A line that only moved is untouched too.
    for line in new.split_mut(ends_line) {
        if let Some(spelled) = moved.get(&*line) {
            line.copy_from_slice(spelled);
        }
    }
    for (in_old, in_new, length) in shared(&old, &typed) {
        let run = &spelled[in_old..][..length];
        let at_edge = in_old + in_new == 0 || (in_old + length, in_new + length) == (old.len(), typed.len());
        // A quote amid new punctuation may be a new one, perhaps in code, where a curly one would be an error.
        let is_word = |word: &&str| word.contains(char::is_alphanumeric);
        let between_words = [(&old, in_old), (&typed, in_new)].iter().all(|(words, start)| {
            words[..*start].last().is_some_and(is_word) && words.get(start + length).is_some_and(is_word)
        });
        if at_edge || between_words || run.iter().any(is_word) {
            new[in_new..][..length].copy_from_slice(run);
        } else if run != &old[in_old..][..length] && run != &new[in_new..][..length] {
            return Err(unclear());
        }
    }
    Ok(new.concat().into_bytes())
}
