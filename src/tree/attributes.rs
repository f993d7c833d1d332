//! What a tree's `.gitattributes` files say about merging a path. It only reads.

use gix_glob::pattern::Case;
use gix_glob::wildmatch::Mode;

use super::{RelPath, Tree};

/// Whether it has `merge=union`, so that both sides of an overlap are kept.
pub(super) fn merges_by_union(tree: &Tree<'_>, path: &RelPath) -> bool {
    let said_in = |folder: RelPath| {
        let text =
            String::from_utf8_lossy(&tree.read(&folder.join(".gitattributes")).ok()??.bytes).into_owned();
        let inner = RelPath::within(folder.as_path(), path.as_path())?;
        let name_start = memchr::memrchr(b'/', inner.bytes()).map(|slash| slash + 1);
        text.trim_start_matches('\u{feff}').lines().rev().find_map(|line| {
            let mut words = line.split_whitespace();
            let pattern = gix_glob::parse(words.next().filter(|word| !word.starts_with('#'))?)?;
            let said = words.rfind(|word| {
                *word == "binary" || word.trim_start_matches(['-', '!']).split('=').next() == Some("merge")
            })?;
            pattern
                .matches_repo_relative_path(
                    inner.bytes().into(),
                    name_start,
                    Some(false),
                    Case::Sensitive,
                    Mode::NO_MATCH_SLASH_LITERAL,
                )
                .then_some(said == "merge=union")
        })
    };
    path.folders().rev().chain([RelPath::ROOT]).find_map(said_in).unwrap_or(false)
}
