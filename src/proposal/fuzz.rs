//! Mutates sound proposals, then parses and applies them. `FUZZ_SECONDS` and `FUZZ_SEED` make it a long run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::apply::{EditStatus, apply};
use super::markers::Format;
use super::read::ProposalText;
use crate::tree::{Change, Ignores, Root, Rules};

const FILES: [(&str, &[u8]); 5] = [
    ("a.py", b"class A:\n    def f(self):\n        return 1\n\n    def g(self):\n\treturn 1  \nx = 1"),
    ("d/b.txt", "\u{feff}one\r\ntwo \u{2019}e\u{301}\u{2026}\r\n\r\none\r\n".as_bytes()),
    ("wide", b"\xff\xfeo\0n\0e\0\n\0"),
    ("latin", b"caf\xe9\none\n"),
    ("empty", b""),
];

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "\n", "\r\n", "\\n", "\\r", " ", "\t", "    ", "+", "-", "@@", "@@ -1,2 +1,2 @@\n", "@@ -0,0 +1 @@\n", "```\n", "\"", "{", "[", "/",
    "..", "\\ No newline at end of file\n", "=======\n", "*** End of File\n", "@@ class A:\n", "a.py", "d/b.txt", "wide", "latin",
    "empty", "link", "one", "two 'é...", "return 1", "x = 1", "\u{feff}", "é", "4294967295", "rename from a.py\n", "new mode 120000\n",
    "cd d && apply_patch <<EOF\n", "1. ", "`", "<path>", "\u{201c}", "  *** End Patch\n", "\t1970-01-01 00:00:00 +0000",
];

fn mutate(random: &mut fastrand::Rng, seed: &[u8]) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..random.usize(1..6) {
        let at = random.usize(..=bytes.len());
        let end = (at + random.usize(..12)).min(bytes.len());
        let line = bytes[..at].iter().rposition(|&byte| byte == b'\n').map_or(0, |feed| feed + 1);
        let line_end =
            bytes[at..].iter().position(|&byte| byte == b'\n').map_or(bytes.len(), |feed| at + feed + 1);
        let piece = random.choice(PIECES).unwrap().bytes();
        match random.u8(..12) {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, random.u8(..)),
            2 | 3 => drop(bytes.drain(at..end)),
            4 | 5 => drop(bytes.drain(line..line_end)),
            6 => drop(bytes.splice(line..line, bytes[line..line_end].to_vec())),
            7 => drop(bytes.splice(line..line, piece)),
            8 | 9 => drop(bytes.splice(at..end, piece)),
            _ => drop(bytes.splice(at..at, piece)),
        }
    }
    bytes
}

fn fuzz(format: Format, seeds: &[&str]) {
    let dir = tempfile::tempdir().unwrap();
    std::fs::create_dir(dir.path().join("d")).unwrap();
    FILES.iter().for_each(|(name, bytes)| std::fs::write(dir.path().join(name), bytes).unwrap());
    std::os::unix::fs::symlink("d", dir.path().join("link")).unwrap();
    let rules = Rules::new(Arc::new(Root::open(dir.path()).unwrap()), Ignores::default());
    let applies = |bytes: &[u8], forced| {
        let proposal = ProposalText::read(bytes, forced).ok()?;
        let applied = apply(&proposal.edits().ok()?, &rules, &Change::default(), dir.path()).unwrap();
        assert_eq!(
            applied.change.is_some(),
            applied.results.iter().all(|result| result.status == EditStatus::Applied)
        );
        applied.change
    };
    seeds.iter().for_each(|seed| assert!(applies(seed.as_bytes(), None).is_some(), "{seed}"));

    let setting = |name| std::env::var(name).ok().and_then(|value| value.parse().ok());
    let mut random = fastrand::Rng::with_seed(setting("FUZZ_SEED").unwrap_or(1));
    let until = Instant::now() + Duration::from_secs(setting("FUZZ_SECONDS").unwrap_or(0));
    let (mut runs, mut applied) = (0u64, 0u64);
    while runs < 3000 || Instant::now() < until {
        let seed = random.choice(seeds).unwrap().as_bytes();
        let (bytes, forced) = (mutate(&mut random, seed), random.bool().then_some(format));
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| applies(&bytes, forced)));
        applied += u64::from(result.unwrap_or_else(|_| panic!("on {}", bytes.escape_ascii())).is_some());
        runs += 1;
    }
    println!("{format:?}: {runs} inputs, of which {applied} applied");
    assert!(applied > 0 && applied < runs);
}

#[test]
fn no_json_panics() {
    fuzz(
        Format::Json,
        &[
            r#"{"edits":[{"op":"search_replace","path":"a.py","search":"def f(self):\n  return 1\n","replace":"def f(self):\n  if x:\n    return 2\n"}]}"#,
            r#"So: [{"op":"search_replace","path":"link/b.txt","search":"\ntwo 'é...\n","replace":"2\n","replace_all":true}] ok"#,
            r#"{"edits":[{"op":"rename_file","path":"wide","to":"e/f"},{"op":"search_replace","path":"e/f","search":"one","replace":"é\n"},
           {"op":"delete_file","path":"latin"},{"op":"write_file","path":"latin/x","content":"x"}]}"#,
        ],
    );
}

#[test]
fn no_diff_panics() {
    fuzz(
        Format::Diff,
        &[
            "--- a/a.py\n+++ b/a.py\n@@ -2,2 +2,2 @@ class A:\n def f(self):\n-    return 1\n+    return 2\n@@\n-x = 1\n\\ No newline at end of file\n+x = 2\n",
            "```diff\ndiff --git a/d/b.txt b/c\nrename from d/b.txt\nrename to c\n--- a/d/b.txt\n+++ b/c\n@@ -2,3 +2,3 @@\n two 'é...\n\n-one\n+1\n```\n",
            "diff --git a/n b/n\nnew file mode 100755\nindex 0000000..1234567\nGIT binary patch\nliteral 0\nHcmV?d00001\n\n--- latin\n+++ latin\n@@ -2 +2 @@\n-one\n+two\n",
        ],
    );
}

#[test]
fn no_blocks_panic() {
    fuzz(
        Format::Blocks,
        &[
            "In `a.py`:\n```\n<<<<<<< SEARCH\ndef f(self):\n\treturn 1\n=======\ndef f(self):\n\tif x:\n\t\treturn 2\n>>>>>>> REPLACE\n<<<<<<< SEARCH\nx = 1\n=======\n>>>>>>> REPLACE\n```\n",
            "**d/b.txt**\n------- SEARCH\n'é\n=======\n2\n+++++++ REPLACE\nempty\n<<<<<<< SEARCH\n=======\nnew\n>>>>>>> REPLACE\n",
        ],
    );
}

#[test]
fn no_envelope_panics() {
    fuzz(
        Format::Envelope,
        &[
            "*** Begin Patch\n*** Update File: a.py\n*** Move to: z.py\n@@ class A:\n@@ def g\n-return 1\n+return 2\n@@\n x = 1\n+y = 1\n*** End of File\n*** End Patch\n",
            "*** Begin Patch\n*** Add File: n\n+n\n*** Delete File: empty\n*** Update File: d/b.txt\n@@\n+last\n*** End Patch\n",
        ],
    );
}
