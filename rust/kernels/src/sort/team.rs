//! Sharing the passes over one long row between threads, which the caller supplies.

/// A shorter run is left to one thread.
const MIN_SHARED_BYTES: usize = 1 << 20;
/// A shared run is cut into parts of this many bytes, each of which stays in its core's cache.
const PART_BYTES: usize = 256 << 10;

/// One part of a pass.
pub type Job<'a> = Box<dyn FnOnce() + Send + 'a>;

/// The threads that work on a row.
#[derive(Clone, Copy)]
pub enum Team<'a> {
    /// The calling thread does everything.
    Alone,
    /// The function runs every job, on any threads, before it returns.
    Shared(&'a dyn Fn(Vec<Job>)),
}

impl Team<'_> {
    /// Whether a run of this many bytes is long enough to share.
    pub fn is_worth_sharing(bytes: usize) -> bool {
        bytes >= MIN_SHARED_BYTES
    }

    /// The length of the parts in which these items are shared, if they are.
    #[inline]
    pub(super) fn part_len<T>(self, items: &[T]) -> Option<usize> {
        let shares = matches!(self, Team::Shared(_)) && Team::is_worth_sharing(size_of_val(items));
        shares.then_some(PART_BYTES / size_of::<T>())
    }

    /// The result of `work` on each part. It panics unless every part was done.
    pub(super) fn map<P: Send, R: Send>(
        self,
        parts: Vec<P>,
        work: impl Fn(P) -> R + Sync,
    ) -> Vec<R> {
        let Team::Shared(run) = self else { return parts.into_iter().map(work).collect() };
        let mut results: Vec<Option<R>> = parts.iter().map(|_| None).collect();
        let work = &work;
        let mut jobs: Vec<Job> = Vec::with_capacity(parts.len());
        for (part, result) in parts.into_iter().zip(&mut results) {
            jobs.push(Box::new(move || *result = Some(work(part))));
        }
        run(jobs);
        results.into_iter().map(|result| result.expect("a team runs every job")).collect()
    }

    /// Calls `work` on parts that tile the items, each with its first position, and merges the results.
    #[inline]
    pub(super) fn reduce<T: Send, R: Send>(
        self,
        items: &mut [T],
        work: impl Fn(usize, &mut [T]) -> R + Sync,
        merge: impl Fn(R, R) -> R,
    ) -> R {
        let Some(part_len) = self.part_len(items) else { return work(0, items) };
        let parts = items.chunks_mut(part_len).enumerate().collect();
        let results = self.map(parts, |(number, part)| work(number * part_len, part));
        results.into_iter().reduce(merge).expect("a shared run has parts")
    }

    /// As [`reduce`](Self::reduce), for work that has no result.
    #[inline]
    pub(super) fn for_each<T: Send>(self, items: &mut [T], work: impl Fn(usize, &mut [T]) + Sync) {
        self.reduce(items, work, |(), ()| ())
    }
}
