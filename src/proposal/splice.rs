//! What an edit does to a file's bytes, as ranges and their replacements, and the step that does it in place, so
//! that a large file is in memory only once. Pure.

use std::ops::Range;

use super::edit::Failure;

/// Bytes to take out, and those to put there.
pub(super) type Splice = (Range<usize>, Vec<u8>);

pub(super) const SIZE_LIMIT: usize = 1 << 30;

pub(super) fn too_large() -> Failure {
    Failure::Error("the result is over the limit of 1 GiB for an edited file".into())
}

/// `splices` are in order. Where one reaches back into the one before it, it starts at that one's end.
pub(super) fn carry_out(bytes: &mut Vec<u8>, splices: &[Splice]) {
    // Each stretch that stays, and where it goes. The last one has no splice after it.
    let (mut stretches, mut done, mut size) = (Vec::with_capacity(splices.len() + 1), 0, 0);
    for (range, new) in splices.iter().chain([&(bytes.len()..bytes.len(), Vec::new())]) {
        let stretch = done..range.start.max(done);
        stretches.push((stretch.clone(), size));
        (done, size) = (range.end.max(done), size + stretch.len() + new.len());
    }
    bytes.reserve_exact(size.saturating_sub(bytes.len()));
    bytes.resize(size.max(bytes.len()), 0);
    // In these two orders no stretch is written over before it has moved.
    let backward = stretches.iter().filter(|(from, to)| *to < from.start);
    let forward = stretches.iter().rev().filter(|(from, to)| *to > from.start);
    backward.chain(forward).for_each(|(from, to)| bytes.copy_within(from.clone(), *to));
    for ((from, to), (_, new)) in stretches.iter().zip(splices) {
        bytes[to + from.len()..][..new.len()].copy_from_slice(new);
    }
    bytes.truncate(size);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splicing_in_place_gives_what_splicing_one_by_one_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut bytes: Vec<u8> = (0..random.u8(..40)).collect();
            let mut ends: Vec<_> = (0..2 * random.usize(..6)).map(|_| random.usize(..=bytes.len())).collect();
            ends.sort_unstable();
            let splices: Vec<_> = ends
                .chunks(2)
                .map(|pair| (pair[0]..pair[1], vec![random.u8(100..); random.usize(..12)]))
                .collect();
            let mut expected = bytes.clone();
            for (range, new) in splices.iter().rev() {
                expected.splice(range.clone(), new.clone());
            }
            carry_out(&mut bytes, &splices);
            assert_eq!(bytes, expected);
        }
    }
}
