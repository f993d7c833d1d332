//! Finds where a row of changes turns from green to red, by several runs at a time.

use rayon::prelude::*;

use crate::support::error::Result;
use crate::support::parallel;

/// How many runs go side by side. Checks often wait, so it is more than a small machine has cores.
fn width() -> usize {
    parallel::cores().clamp(3, 8)
}

/// Maps each item, in order. Where no thread can be had, that is done in turn.
pub(super) fn side_by_side<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let pool = (items.len() > 1)
        .then(|| rayon::ThreadPoolBuilder::new().num_threads(width().min(items.len())).build());
    match pool {
        Some(Ok(pool)) => pool.install(|| items.into_par_iter().with_max_len(1).map(&work).collect()),
        _ => items.into_iter().map(work).collect(),
    }
}

/// Gives a count that passes while the next does not, with what `passes` gave for it. Zero is taken to pass and
/// `failing` to fail, and neither is tried.
pub(super) fn last_passing<T: Send>(
    mut failing: usize,
    passes: impl Fn(usize) -> Result<Option<T>> + Sync,
) -> Result<(usize, Option<T>)> {
    let (mut passing, mut proof) = (0, None);
    while failing - passing > 1 {
        let (start, span) = (passing, failing - passing);
        let parts = span.min(width() + 1);
        let counts = (1..parts).map(|part| start + span * part / parts).collect();
        for (count, result) in side_by_side(counts, |count| (count, passes(count))) {
            let Some(found) = result? else {
                failing = count;
                break;
            };
            (passing, proof) = (count, Some(found));
        }
    }
    Ok((passing, proof))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_found_passes_and_the_next_does_not_however_the_results_lie() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 1..40 {
            let row: Vec<_> =
                (0..=length).map(|count| count == 0 || count < length && random.u8(..4) > 0).collect();
            let (count, proof) = last_passing(length, |count| Ok(row[count].then_some(count))).unwrap();
            assert!(row[count] && !row[count + 1], "{count} in {row:?}");
            assert_eq!(proof.unwrap_or(0), count);
        }
    }
}
