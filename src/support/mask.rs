//! Masks secrets in text, also where one spans two reads. Pure.

use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, Input, MatchKind};
use memchr::memmem;

const MASK: &[u8] = b"[masked]";
const KEY_BLOCK: &str = "-----BEGIN ";
const PREFIXES: [&str; 9] = ["sk-", "ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "AKIA", "xox", KEY_BLOCK];

/// How far a secret may run on from its first byte; a private key block fits.
const REACH: usize = 16 << 10;

#[derive(Debug, Default)]
pub(crate) struct Masker {
    granted: Vec<Vec<u8>>,
    finder: OnceLock<Option<AhoCorasick>>,
}

impl Masker {
    pub fn new(granted: Vec<Vec<u8>>) -> Self {
        Self { granted, finder: OnceLock::new() }
    }

    pub fn granted(&self) -> &[Vec<u8>] {
        &self.granted
    }

    /// How much of a stream's end has to be held back until more comes.
    pub fn reach(&self) -> usize {
        self.granted.iter().map(Vec::len).fold(REACH, usize::max)
    }

    pub fn text(&self, text: &str) -> String {
        let mut out = Vec::new();
        self.mask(text.as_bytes(), 0..text.len(), &mut out);
        String::from_utf8_lossy(&out).into_owned()
    }

    /// Masks the secrets that start in `range`, and gives where it stopped, which may be past the range's end.
    pub fn mask(&self, bytes: &[u8], range: std::ops::Range<usize>, out: &mut Vec<u8>) -> usize {
        if range.is_empty() {
            return range.start;
        }
        let build = || {
            let patterns = self.granted.iter().map(Vec::as_slice).chain(PREFIXES.map(str::as_bytes));
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(patterns).ok()
        };
        // Without a finder nothing can be shown to be safe.
        let Some(finder) = self.finder.get_or_init(build) else { return range.end };
        let (mut copied, mut from) = (range.start, range.start);
        while let Some(found) =
            finder.find(Input::new(bytes).range(from..)).filter(|found| found.start() < range.end)
        {
            let rest = &bytes[found.end()..bytes.len().min(found.start() + REACH).max(found.end())];
            let more = match found.pattern().as_usize().checked_sub(self.granted.len()) {
                None => Some(0),
                Some(index) => secret_length(PREFIXES[index], bytes[..found.start()].last(), rest),
            };
            from = more.map_or(found.start() + 1, |more| found.end() + more);
            if more.is_some() {
                out.extend_from_slice(&bytes[copied..found.start()]);
                out.extend_from_slice(MASK);
                copied = from;
            }
        }
        let end = copied.max(range.end);
        out.extend_from_slice(&bytes[copied..end]);
        end
    }
}

/// How much of `rest` belongs to a secret that starts with `prefix`; `None` if this is no secret.
fn secret_length(prefix: &str, before: Option<&u8>, rest: &[u8]) -> Option<usize> {
    if prefix == KEY_BLOCK {
        return key_block_length(rest);
    }
    let token =
        &rest[..rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte)).count()];
    let secret = match prefix {
        // Words such as "task-runner" hold the prefix too, but a colour code may stand right before a key.
        "sk-" if before.is_some_and(u8::is_ascii_alphanumeric) => {
            token.len() >= 20
                && token.iter().any(u8::is_ascii_digit)
                && !matches!(before, Some(b'a' | b'e' | b'i' | b'u'))
        }
        "xox" => token.len() >= 8 && token[1] == b'-',
        _ => token.len() >= 8,
    };
    secret.then_some(token.len())
}

fn key_block_length(rest: &[u8]) -> Option<usize> {
    let dashes =
        |from: usize| memmem::find(&rest[from..rest.len().min(from + 64)], b"-----").map(|at| from + at + 5);
    let header = dashes(0).filter(|&end| memmem::find(&rest[..end], b"PRIVATE KEY").is_some())?;
    memmem::find(rest, b"-----END ").and_then(|at| dashes(at + 9)).or_else(|| {
        // Cut short: all that could be part of the key goes.
        let coded = |line: &&[u8]| {
            line.trim_ascii().iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=\\".contains(byte))
        };
        Some(
            header
                + rest[header..]
                    .split_inclusive(|&byte| byte == b'\n')
                    .take_while(coded)
                    .map(<[u8]>::len)
                    .sum::<usize>(),
        )
    })
}
