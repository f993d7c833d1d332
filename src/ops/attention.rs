//! Orders the files of a change by how much they need a reader. It only reads the change.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Serialize;

use crate::oracle::{Status, Summary, is_prose};
use crate::project::config::test_names::is_named_as_test;
use crate::tree::{Blob, Change, FileDiff, Globs, RelPath};

const GENERATED_ENDS: [&str; 8] =
    [".lock", ".lockfile", "-lock.json", "-lock.yaml", "-shrinkwrap.json", "go.sum", ".min.js", ".min.css"];
const GENERATED_MARKS: [&str; 2] = ["@generated", "DO NOT EDIT"];
/// A larger file is ordered by its name alone.
const LARGEST_READ: u64 = 1 << 20;

/// Why a file stands where it does. The first needs a reader most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Attention {
    /// A hold is about it.
    Held,
    /// Source that no test of the change names, or whose tests pass without the change too.
    Untested,
    Source,
    Test,
    Prose,
    /// A lock file, or one that said before the change that a program writes it.
    Generated,
}

/// The files of a change in that order. `tests` are the config's.
pub(super) fn ordered(
    change: &Change,
    files: Vec<FileDiff>,
    summary: &Summary,
    tests: Option<&Globs>,
) -> Vec<(Attention, FileDiff)> {
    let is_test = |path: &RelPath| tests.map_or_else(|| is_named_as_test(path), |tests| tests.matches(path));
    let read = |side: Option<Blob>| {
        change
            .read_side(side.filter(|blob| blob.size <= LARGEST_READ))
            .ok()
            .flatten()
            .map(|content| content.bytes)
            .unwrap_or_default()
    };
    let findings = summary
        .guard
        .iter()
        .flat_map(|guard| &guard.findings)
        .filter(|finding| finding.status != Status::Reported);
    let held: HashSet<_> = findings.flat_map(|finding| &finding.files).collect();

    // Without a test that fails on the old source, nothing shows that any test reaches the new.
    let proofs =
        Vec::from_iter(summary.evidence.iter().flat_map(|proof| proof.proving.iter().chain(&proof.mended)));
    let texts = files
        .iter()
        .filter(|file| !proofs.is_empty() && is_test(&file.path))
        .flat_map(|file| [read(file.new), file.path.bytes().into()]);
    let named: HashSet<_> =
        texts.chain(proofs.iter().map(|name| name.as_bytes().into())).flat_map(|text| words(&text)).collect();

    let attention = |file: &FileDiff| match &file.path {
        path if held.contains(path) || file.from.as_ref().is_some_and(|from| held.contains(from)) => {
            Attention::Held
        }
        path if GENERATED_ENDS.iter().any(|end| path.name().ends_with(end.as_bytes())) => {
            Attention::Generated
        }
        path if is_test(path) => Attention::Test,
        path if is_prose(path) => Attention::Prose,
        _ if is_marked(&read(file.old)) => Attention::Generated,
        path if words(module_of(path)).iter().all(|word| named.contains(word)) && !named.is_empty() => {
            Attention::Source
        }
        _ => Attention::Untested,
    };
    let mut files = Vec::from_iter(files.iter().map(|file| (attention(file), file.clone())));
    // What the tests prove lies in some file of the source.
    let mut source =
        files.iter_mut().filter(|(role, _)| matches!(role, Attention::Untested | Attention::Source));
    if let (Some((only, _)), None, false) = (source.next(), source.next(), proofs.is_empty()) {
        *only = Attention::Source;
    }
    files.sort_by_key(|(attention, _)| *attention);
    files
}

fn is_marked(text: &[u8]) -> bool {
    GENERATED_MARKS
        .iter()
        .any(|mark| memchr::memmem::find(&text[..text.len().min(500)], mark.as_bytes()).is_some())
}

fn words(text: &[u8]) -> Vec<Vec<u8>> {
    text.split(|byte| !byte.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(<[u8]>::to_ascii_lowercase)
        .collect()
}

/// What a test would call the file. The entry to a package may go by any name.
fn module_of(path: &RelPath) -> &[u8] {
    let stem = path.name().split(|&byte| byte == b'.').next().unwrap_or_default();
    match stem {
        b"mod" | b"__init__" => path.names().take(path.names().count() - 1).last().unwrap_or_default(),
        b"lib" | b"main" | b"index" => b"",
        _ => stem,
    }
}
