//! Splits work over threads.
//!
//! The caller works too, and waits only for tasks that a helper has begun. So a helper that is slow
//! to wake costs nothing, and neither does one that is busy with another caller's op.

use super::fork::{PerProcess, lock};
use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};
use std::sync::{Arc, Mutex};

/// A thread is worth waking for this many bytes of work.
const BYTES_PER_THREAD: usize = 1 << 18;
/// More tasks than threads let the quick ones take over from a slow one.
const TASKS_PER_THREAD: usize = 8;

static HELPERS: PerProcess<Mutex<Option<Arc<rayon_core::ThreadPool>>>> = PerProcess::new();

/// The threads to use for `items` independent pieces of work that move `bytes` in all.
pub(crate) fn threads_for(items: usize, bytes: usize) -> usize {
    (bytes / BYTES_PER_THREAD).min(items).min(super::num_threads().unwrap_or(1)).max(1)
}

/// At least `count` helpers, or `None` if the system will not start them.
fn helpers(count: usize) -> Option<Arc<rayon_core::ThreadPool>> {
    let mut pool = lock(HELPERS.get());
    if pool.as_ref().is_none_or(|pool| pool.current_num_threads() < count) {
        let all = super::num_threads().map_or(count, |threads| count.max(threads - 1));
        let builder = rayon_core::ThreadPoolBuilder::new().thread_name(|i| format!("ndrs-{i}"));
        *pool = builder.num_threads(all).build().ok().map(Arc::new);
    }
    pool.clone()
}

type Work<'a> = dyn Fn(Range<usize>) + Sync + 'a;

struct Job {
    /// Valid while any task is unfinished.
    work: *const Work<'static>,
    items: usize,
    claimed: Box<[AtomicBool]>,
    unfinished: AtomicUsize,
    caller: std::thread::Thread,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: `work` points at something `Sync`, and the other fields are `Send` and `Sync`.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

impl Job {
    /// Runs unclaimed tasks, starting from this thread's own share. That keeps a thread on the same
    /// part of a tensor from one op to the next, and so in its own cache.
    fn help(&self, first: usize) {
        let tasks = self.claimed.len();
        for task in (first..tasks).chain((0..first).rev()) {
            if self.claimed[task].load(Relaxed) || self.claimed[task].swap(true, Relaxed) {
                continue;
            }
            let edge = |task: usize| (self.items as u128 * task as u128 / tasks as u128) as usize;
            // SAFETY: this task is unfinished, so `for_each` has not returned.
            let work = unsafe { &*self.work };
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(edge(task)..edge(task + 1))))
            {
                *lock(&self.panic) = Some(panic);
            }
            if self.unfinished.fetch_sub(1, AcqRel) == 1 && first != 0 {
                self.caller.unpark();
            }
        }
    }
}

/// Calls `work` on ranges that tile `0..items`, from up to `threads` threads.
pub(crate) fn for_each(threads: usize, items: usize, work: &Work<'_>) {
    let threads = threads.min(items);
    let Some(helpers) = (threads > 1).then(|| helpers(threads - 1)).flatten() else {
        return work(0..items);
    };
    let tasks = items.min(threads * TASKS_PER_THREAD);
    let job = Arc::new(Job {
        // SAFETY: only the lifetime changes, and this function outlasts every use.
        work: unsafe { std::mem::transmute::<*const Work<'_>, *const Work<'static>>(work) },
        items,
        claimed: (0..tasks).map(|_| AtomicBool::new(false)).collect(),
        unfinished: AtomicUsize::new(tasks),
        caller: std::thread::current(),
        panic: Mutex::new(None),
    });
    for thread in 1..threads {
        let job = job.clone();
        helpers.spawn(move || job.help(thread * tasks / threads));
    }
    job.help(0);
    let start = std::time::Instant::now();
    while job.unfinished.load(Acquire) != 0 {
        // Sleeping and waking take longer than most last tasks do.
        if start.elapsed().as_micros() < 200 { std::hint::spin_loop() } else { std::thread::park() }
    }
    if let Some(panic) = lock(&job.panic).take() {
        resume_unwind(panic);
    }
}
