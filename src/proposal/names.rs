//! Reads the file names in a diff's headers. Pure.

use crate::tree::unquote;

/// The name on a `---` or `+++` line; `None` where it says that there is no file.
pub(super) fn file_name(text: &[u8]) -> Option<Vec<u8>> {
    let (name, rest) = unquote(text).unwrap_or_else(|| {
        let dated = || {
            (0..text.len()).find(|&at| {
                matches!(
                    text[at..],
                    [b' ', b'1' | b'2', _, _, _, b'-', _, _, b'-', _, _, b' ', _, _, b':', ..]
                )
            })
        };
        let (name, rest) = text.split_at(memchr::memchr(b'\t', text).or_else(dated).unwrap_or(text.len()));
        (if rest.starts_with(b"\t") { name } else { name.trim_ascii() }.to_vec(), rest)
    });
    // `diff -N` dates a missing file at the epoch, in local time.
    let epoch = [&b"1970-01-01 "[..], b"1969-12-31 "].iter().any(|day| rest.trim_ascii().starts_with(day));
    (!matches!(&name[..], b"/dev/null" | b"a/dev/null" | b"b/dev/null") && !epoch).then_some(name)
}

pub(super) fn without_top(name: &[u8]) -> Option<&[u8]> {
    memchr::memchr(b'/', name).filter(|&at| at > 0).map(|at| &name[at + 1..])
}

/// The one name in `diff --git a/NAME b/NAME`, which may hold spaces.
pub(super) fn git_name(both: &[u8]) -> Option<Vec<u8>> {
    let same = |old: &[u8], new: &[u8]| {
        if old == new {
            Some(new.to_vec())
        } else {
            without_top(new).filter(|name| Some(*name) == without_top(old)).map(<[u8]>::to_vec)
        }
    };
    if let Some((old, rest)) = unquote(both) {
        return same(&old, &unquote(rest.trim_ascii_start())?.0);
    }
    memchr::memchr_iter(b' ', both).take(200).find_map(|at| same(&both[..at], &both[at + 1..]))
}

/// The likeliest path, and the others that the two names may mean.
pub(super) fn plain_names(old: Option<Vec<u8>>, new: Option<Vec<u8>>) -> Option<(Vec<u8>, Vec<Vec<u8>>)> {
    let prefixed =
        |name: &Option<Vec<u8>>, prefix: &[u8]| name.as_ref().is_none_or(|name| name.starts_with(prefix));
    let tops_differ = old.as_deref().zip(new.as_deref()).is_some_and(|(old, new)| {
        old != new && without_top(old).is_some() && without_top(old) == without_top(new)
    });
    let given: Vec<_> = [&new, &old].into_iter().flatten().cloned().collect();
    let stripped: Vec<_> = given.iter().filter_map(|name| without_top(name).map(<[u8]>::to_vec)).collect();
    let mut names = if prefixed(&old, b"a/") && prefixed(&new, b"b/") {
        stripped
    } else if tops_differ {
        [stripped, given].concat()
    } else if given.iter().any(|name| name.starts_with(b"a/") || name.starts_with(b"b/")) {
        [given, stripped].concat()
    } else {
        given
    };
    names.dedup();
    (!names.is_empty()).then(|| (names.remove(0), names))
}
