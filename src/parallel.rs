//! Spreads many small file operations over the cores.

use std::thread;

/// Maps each item, in order, and gives the first error if there is one. Neighbours stay on one thread, since
/// they tend to share a folder, whose lock the kernel takes.
pub(crate) fn map<T: Sync, R: Send, E: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let run = |chunk: &[T]| chunk.iter().map(&work).collect::<Result<Vec<R>, E>>();
    if items.len() < 1024 {
        return run(items);
    }
    let threads = thread::available_parallelism().map_or(1, |count| count.get().min(8));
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
