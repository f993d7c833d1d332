//! Work on several threads: the number of cores, locks, and many small file operations spread over the cores.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;

use rayon::prelude::*;
use rayon::{Scope, ThreadPool, ThreadPoolBuilder};

/// Fewer operations than this are done before threads would pay.
const MANY: usize = 1024;

pub(crate) fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Started at its first use. `None` where a limit on processes allows no threads, which would make rayon's
/// global pool panic; the caller then does the work alone.
fn pool() -> Option<&'static ThreadPool> {
    static POOL: OnceLock<Option<ThreadPool>> = OnceLock::new();
    POOL.get_or_init(|| ThreadPoolBuilder::new().num_threads(cores().min(16)).build().ok()).as_ref()
}

/// What our locks guard stays sound whatever a holder did, so a poisoned one is used all the same.
pub(crate) fn locked<T>(value: &Mutex<T>) -> MutexGuard<'_, T> {
    value.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Maps each item, in order, and gives an error if there is one. Neighbours stay on one thread, since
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
    match (operations >= MANY && items.len() > 1).then(pool).flatten() {
        Some(pool) => pool.install(|| items.par_iter().with_min_len(items.len() / 8).map(&work).collect()),
        None => items.iter().map(work).collect(),
    }
}

/// The threads of `drop_aside` that may still be at work.
static ASIDE: Mutex<Vec<thread::JoinHandle<()>>> = Mutex::new(Vec::new());

/// Drops a value on a thread of its own, or here if there is none to be had.
pub(crate) fn drop_aside(value: impl Send + 'static) {
    let thread = thread::Builder::new().spawn(move || drop(value));
    let mut threads = locked(&ASIDE);
    threads.retain(|thread| !thread.is_finished());
    threads.extend(thread);
}

/// Waits until all that was dropped aside is gone.
pub(crate) fn finish_aside() {
    let threads = std::mem::take(&mut *locked(&ASIDE));
    threads.into_iter().for_each(|thread| drop(thread.join()));
}

/// Does each job, and each of those that a job gives, in any order.
pub(crate) fn work_off<T: Send>(mut jobs: Vec<T>, work: impl Fn(T) -> Vec<T> + Sync) {
    fn spread<'s, T: Send + 's>(scope: &Scope<'s>, jobs: Vec<T>, work: &'s (impl Fn(T) -> Vec<T> + Sync)) {
        for job in jobs {
            scope.spawn(move |scope| spread(scope, work(job), work));
        }
    }
    if let Some(pool) = (!jobs.is_empty()).then(pool).flatten() {
        return pool.scope(|scope| spread(scope, jobs, &work));
    }
    while let Some(job) = jobs.pop() {
        jobs.extend(work(job));
    }
}

/// Does `work` here, and `other`, if there is any, on a thread beside it.
pub(crate) fn beside<A, B: Send>(
    work: impl FnOnce() -> A,
    other: Option<impl Fn() -> B + Sync>,
) -> (A, Option<B>) {
    let Some(other) = &other else { return (work(), None) };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, other);
        (work(), Some(thread.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(other)))
    })
}
