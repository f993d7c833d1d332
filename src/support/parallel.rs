//! Work on several threads: the number of cores, locks, and many small file operations spread over the cores.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

/// Fewer operations than this are done before threads would pay.
const MANY: usize = 1024;

pub(crate) fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// What our locks guard stays sound whatever a holder did, so a poisoned one is used all the same.
pub(crate) fn locked<T>(value: &Mutex<T>) -> MutexGuard<'_, T> {
    value.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Maps each item, in order, and gives the first error if there is one. Neighbours stay on one thread, since
/// they tend to share a folder, whose lock the kernel takes.
pub(crate) fn map<T: Sync, R: Send, E: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    map_weighing(items.len(), items, work)
}

/// Like `map`, for items that stand for so many operations in all.
pub(crate) fn map_weighing<T: Sync, R: Send, E: Send>(
    operations: usize,
    items: &[T],
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let run = |chunk: &[T]| chunk.iter().map(&work).collect::<Result<Vec<R>, E>>();
    if operations < MANY || items.len() < 2 {
        return run(items);
    }
    let threads = cores().min(8);
    thread::scope(|scope| {
        let start = |chunk| thread::Builder::new().spawn_scoped(scope, move || run(chunk)).map_err(|_| chunk);
        let started: Vec<_> = items.chunks(items.len().div_ceil(threads)).map(start).collect();
        let mut all = Vec::with_capacity(items.len());
        for part in started {
            all.extend(match part {
                Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
                Err(chunk) => run(chunk)?,
            });
        }
        Ok(all)
    })
}
