//! Reads the file names in a diff's headers. Pure.

use crate::tree::unquote;

/// What a `---` or `+++` line says.
pub(super) struct Side {
    /// `None` for `/dev/null`.
    pub name: Option<Vec<u8>>,
    pub dated: bool,
    /// `diff -N` gives a missing file this date, in local time.
    pub at_epoch: bool,
}

pub(super) fn side(text: &[u8]) -> Side {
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
    let seconds = seconds_from_epoch(rest);
    Side {
        name: Some(name).filter(|name| !matches!(&name[..], b"/dev/null" | b"a/dev/null" | b"b/dev/null")),
        dated: rest.trim_ascii().first().is_some_and(u8::is_ascii_digit),
        at_epoch: seconds == Some(0.0),
    }
}

/// Reads a date such as `1969-12-31 16:00:00.000 -0800`; `None` unless it is within a day of the epoch.
fn seconds_from_epoch(date: &[u8]) -> Option<f64> {
    let mut words = str::from_utf8(date).ok()?.split_whitespace();
    let day = match words.next()? {
        "1969-12-31" => -86_400.0,
        "1970-01-01" => 0.0,
        _ => return None,
    };
    let time =
        words.next()?.split(':').try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?))?;
    let zone: i32 = words.next().unwrap_or("0").replace(':', "").parse().ok()?;
    Some(day + time - f64::from(zone / 100 * 3600 + zone % 100 * 60))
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

/// The path below two folders that were compared: the names at the end that both paths share.
fn shared_end(old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    let [old, new] = [old, new].map(|name| name.split(|&byte| byte == b'/').collect::<Vec<_>>());
    let shared = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
    (shared > 0 && old != new).then(|| new[new.len() - shared..].join(&b'/'))
}

/// The likeliest path, and the others that the two names may mean. `dated` says that `diff` wrote them.
pub(super) fn plain_names(
    old: Option<Vec<u8>>,
    new: Option<Vec<u8>>,
    dated: bool,
) -> Option<(Vec<u8>, Vec<Vec<u8>>)> {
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
    } else if let Some(end) = old.zip(new).filter(|_| dated).and_then(|(old, new)| shared_end(&old, &new)) {
        [vec![end], given].concat()
    } else if given.iter().any(|name| name.starts_with(b"a/") || name.starts_with(b"b/")) {
        [given, stripped].concat()
    } else {
        given
    };
    names.dedup();
    (!names.is_empty()).then(|| (names.remove(0), names))
}
