//! Finds the files that a change has moved. It only reads the change.

use std::collections::{BTreeMap, HashMap};
use std::io;

use super::{Blob, Change, RelPath};
use crate::support::steps;

/// Beyond so many pairs, or for a larger file, only the same bytes make a move.
const MOST_PAIRS: usize = 250_000;
const LARGEST: u64 = 4 << 20;

/// Each new path with the deleted one that it has at least half of its lines from.
pub(crate) fn moves(change: &Change) -> io::Result<BTreeMap<&RelPath, &RelPath>> {
    let side = |(path, own, other): (_, Option<Blob>, Option<Blob>)| {
        Some((path, own.filter(|own| other.is_none() && own.size > 0)?))
    };
    let mut deleted = Vec::from_iter(
        change.files().iter().map(|(path, delta)| (path, delta.old, delta.new)).filter_map(side),
    );
    let mut created = Vec::from_iter(
        change.files().iter().map(|(path, delta)| (path, delta.new, delta.old)).filter_map(side),
    );
    let (mut moves, mut by_bytes) = (BTreeMap::new(), HashMap::<_, Vec<_>>::new());
    deleted.iter().rev().for_each(|(path, blob)| by_bytes.entry(blob.sha256).or_default().push(*path));
    created.retain(|(path, blob)| {
        by_bytes.get_mut(&blob.sha256).and_then(Vec::pop).map(|from| moves.insert(*path, from)).is_none()
    });
    deleted.retain(|(path, blob)| blob.size <= LARGEST && by_bytes[&blob.sha256].contains(path));
    if deleted.is_empty() || deleted.len() * created.len() > MOST_PAIRS {
        return Ok(moves);
    }
    let mut numbers = HashMap::new();
    let mut lines = |blob: &Blob| -> io::Result<Vec<usize>> {
        let bytes = if blob.size <= LARGEST { change.read(blob)?.bytes } else { Vec::new() };
        let number = |line: &[u8]| {
            let next = numbers.len();
            *numbers.entry(line.to_vec()).or_insert(next)
        };
        let mut lines = Vec::from_iter(
            steps::lines(&bytes).into_iter().filter(|line| !line.trim_ascii().is_empty()).map(number),
        );
        lines.sort_unstable();
        Ok(lines)
    };
    let old = deleted.iter().map(|(path, blob)| Ok((*path, lines(blob)?))).collect::<io::Result<Vec<_>>>()?;
    let mut pairs = Vec::new();
    for (to, blob) in &created {
        let new = lines(blob)?;
        pairs.extend(
            old.iter()
                .map(|(from, old)| (shared(old, &new) * 100 / old.len().max(new.len()).max(1), *to, *from))
                .filter(|pair| pair.0 >= 50),
        );
    }
    pairs.sort_by_key(|pair| std::cmp::Reverse(pair.0));
    for (_, to, from) in pairs {
        if !moves.contains_key(to) && !moves.values().any(|taken| *taken == from) {
            moves.insert(to, from);
        }
    }
    Ok(moves)
}

/// How many items two sorted lists have in common.
fn shared(one: &[usize], other: &[usize]) -> usize {
    let mut other = other.iter().peekable();
    let is_shared = |item: &&usize| {
        while other.next_if(|next| next < item).is_some() {}
        other.next_if_eq(item).is_some()
    };
    one.iter().filter(is_shared).count()
}
