//! Splits work over threads.
//!
//! The caller works too, and waits only for tasks that a helper has begun. So a helper that is slow
//! to wake costs nothing, and neither does one that is busy with another caller's op.
//!
//! Jobs do not nest. Work that is started from inside a job runs on the thread that starts it.

use super::fork::{PerProcess, lock};
use std::any::Any;
use std::cell::Cell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// A thread is worth waking for this many bytes of work.
const BYTES_PER_THREAD: usize = 1 << 19;
/// More tasks than threads let the quick threads take over from a slow one.
const TASKS_PER_THREAD: usize = 6;
/// With fewer parts than this for each thread, some threads would idle for much of a job.
const PARTS_PER_THREAD: usize = 4;
/// Threads whose outputs are interleaved more finely than this would contend for cache lines.
const MIN_INTERLEAVED_BYTES: usize = 128;
/// Waking a thread takes longer than many ops do, so an idle thread spins this long before it sleeps.
const SPIN: Duration = Duration::from_micros(100);
/// A spinning helper offers its core to other threads. If one keeps it this long, the core is wanted.
const MIN_TIME_LOST: Duration = Duration::from_micros(50);
/// The helper then does not spin for this many times as long as it lost, up to a limit.
const BACK_OFF_FACTOR: u32 = 40;
const MAX_BACK_OFF: Duration = Duration::from_millis(200);

static POOL: PerProcess<Pool> = PerProcess::new();

thread_local! {
    /// Whether this thread's next job runs backwards. It alternates, because an op usually reads
    /// what the last one touched, and the end of that is the part that is still in the cache.
    static BACKWARDS: Cell<bool> = const { Cell::new(false) };
    /// Whether this thread is running the tasks of a job.
    static IN_JOB: Cell<bool> = const { Cell::new(false) };
}

/// The threads to use for `items` independent pieces of work that move `bytes` in all.
pub(crate) fn threads_for(items: usize, bytes: usize) -> usize {
    if is_small(bytes) || IN_JOB.get() {
        return 1;
    }
    let available = super::num_threads().unwrap_or(1);
    (bytes / BYTES_PER_THREAD).min(items).clamp(1, available)
}

/// Whether work of this many bytes is too little to share between threads.
pub(crate) fn is_small(bytes: usize) -> bool {
    bytes < 2 * BYTES_PER_THREAD
}

/// The number of ranges into which [`for_each`] cuts `items`, which are no fewer than `threads`.
pub(crate) fn task_count(threads: usize, items: usize) -> usize {
    threads * TASKS_PER_THREAD.min(items / threads)
}

/// Calls `work` on ranges that tile `0..items`, from up to `threads` threads.
pub(crate) fn for_each(threads: usize, items: usize, work: &Work<'_>) {
    let threads = threads.min(items);
    if threads <= 1 || IN_JOB.get() {
        return work(0..items);
    }
    let tasks = task_count(threads, items);
    let job = Arc::new(Job {
        // SAFETY: only the lifetime changes. `work` is called only for an unfinished task, and this
        // function does not return until there is none.
        work: unsafe { std::mem::transmute::<*const Work<'_>, *const Work<'static>>(work) },
        items,
        threads,
        backwards: BACKWARDS.replace(!BACKWARDS.get()),
        claimed: (0..tasks).map(|_| AtomicBool::new(false)).collect(),
        unfinished: AtomicUsize::new(tasks),
        caller: std::thread::current(),
        panic: Mutex::new(None),
    });
    let pool = POOL.get();
    pool.post(&job);
    job.run_tasks(CALLER_SHARE);
    pool.withdraw(&job);
    while !spin_until(|| job.unfinished.load(Acquire) == 0) {
        std::thread::park();
    }
    if let Some(panic) = lock(&job.panic).take() {
        resume_unwind(panic);
    }
}

/// Calls `run` on each of some independent parts, and returns the threads that shared them.
///
/// Part `i` moves `work[i]` bytes, and the output of the last starts `output_spread` bytes after that
/// of the first. Small parts are spread over the pool. Large ones run in turn on this thread, outside
/// any job, so that each can use the pool itself.
pub(crate) fn for_each_part(
    work: &[usize],
    output_spread: usize,
    run: &(dyn Fn(usize) + Sync),
) -> usize {
    let total = work.iter().copied().fold(0, usize::saturating_add);
    let available = threads_for(usize::MAX, total);
    let most_sharing = (output_spread / MIN_INTERLEAVED_BYTES).clamp(1, available);
    let mut small_parts = Vec::with_capacity(work.len());
    let mut small_work: usize = 0;
    for (part, &bytes) in work.iter().enumerate() {
        let own_threads = threads_for(usize::MAX, bytes);
        // The number of parts like this one that would make up the whole.
        let peers = total / bytes.max(1);
        let uses_more_alone = own_threads > peers.min(most_sharing);
        let would_unbalance = own_threads == available && peers < PARTS_PER_THREAD * available;
        if uses_more_alone || would_unbalance {
            run(part);
        } else {
            small_parts.push(part);
            small_work = small_work.saturating_add(bytes);
        }
    }
    let threads = threads_for(small_parts.len(), small_work).min(most_sharing);
    for_each(threads, small_parts.len(), &|range| {
        for &part in &small_parts[range] {
            run(part);
        }
    });
    threads
}

/// Spins until `done` holds, and returns false if [`SPIN`] runs out first.
fn spin_until(done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !done() {
        if start.elapsed() > SPIN {
            return false;
        }
        for _ in 0..8 {
            std::hint::spin_loop();
        }
    }
    true
}

/// How an idle helper waits for a job before it sleeps.
///
/// Spinning on a core that another pool needs, such as PyTorch's, holds up that pool's every op. A
/// helper that sleeps at once does not, and the system gives it the core back as it is woken.
struct IdleSpin {
    resumes_at: Instant,
}

impl IdleSpin {
    /// Spins until `done` holds, and returns false if the helper should sleep instead.
    fn until(&mut self, done: impl Fn() -> bool) -> bool {
        let start = Instant::now();
        let mut now = start;
        while !done() {
            if now < self.resumes_at || now - start > SPIN {
                return false;
            }
            let before = now;
            std::thread::yield_now();
            now = Instant::now();
            let lost = now - before;
            if lost >= MIN_TIME_LOST {
                self.resumes_at = now + MAX_BACK_OFF.min(lost * BACK_OFF_FACTOR);
            }
        }
        true
    }
}

#[derive(Default)]
struct Queue {
    /// Each job that wants helpers, once for each helper that it wants.
    pending_jobs: Vec<Arc<Job>>,
    /// The helper threads that have been started.
    helpers: usize,
    /// The helpers that are waiting on `Pool::posted`.
    asleep: usize,
}

#[derive(Default)]
struct Pool {
    queue: Mutex<Queue>,
    /// Whether the queue has pending jobs. Spinning helpers read this without the lock.
    has_jobs: AtomicBool,
    posted: Condvar,
}

impl Pool {
    /// The main loop of helper thread `number`.
    fn serve(&self, number: usize) {
        let mut spin = IdleSpin { resumes_at: Instant::now() };
        loop {
            if let Some(job) = self.next_job(&mut spin) {
                job.run_tasks(1 + number % (job.threads - 1));
            }
        }
    }

    /// Waits for a job. Another helper may take it first.
    fn next_job(&self, spin: &mut IdleSpin) -> Option<Arc<Job>> {
        let saw_job = spin.until(|| self.has_jobs.load(Relaxed));
        let mut queue = lock(&self.queue);
        if !saw_job {
            queue.asleep += 1;
            queue = self
                .posted
                .wait_while(queue, |queue| queue.pending_jobs.is_empty())
                .unwrap_or_else(PoisonError::into_inner);
            queue.asleep -= 1;
        }
        let job = queue.pending_jobs.pop();
        self.has_jobs.store(!queue.pending_jobs.is_empty(), Relaxed);
        job
    }

    /// Asks for helpers. If the system will not start them, the caller does all the work.
    fn post(&'static self, job: &Arc<Job>) {
        let wanted = job.threads - 1;
        let mut queue = lock(&self.queue);
        for number in queue.helpers..wanted {
            let thread = std::thread::Builder::new().name(format!("ndrs-{number}"));
            if thread.spawn(move || self.serve(number)).is_err() {
                break;
            }
            queue.helpers += 1;
        }
        queue.pending_jobs.extend(std::iter::repeat_n(job, wanted).cloned());
        let awake = queue.helpers - queue.asleep;
        let to_wake = queue.pending_jobs.len().saturating_sub(awake).min(queue.asleep);
        drop(queue);
        self.has_jobs.store(true, Relaxed);
        for _ in 0..to_wake {
            self.posted.notify_one();
        }
    }

    /// Takes back the requests for helpers that none has answered.
    fn withdraw(&self, job: &Arc<Job>) {
        let mut queue = lock(&self.queue);
        queue.pending_jobs.retain(|pending| !Arc::ptr_eq(pending, job));
        self.has_jobs.store(!queue.pending_jobs.is_empty(), Relaxed);
    }
}

type Work<'a> = dyn Fn(Range<usize>) + Sync + 'a;

/// The share of a job's tasks that the calling thread starts on. The others are the helpers'.
const CALLER_SHARE: usize = 0;

/// One call of [`for_each`]. Its items are cut into tasks, and those into one equal share a thread.
struct Job {
    /// Valid while any task is unfinished.
    work: *const Work<'static>,
    items: usize,
    threads: usize,
    /// Whether each share is run from its last task to its first.
    backwards: bool,
    /// For each task, whether a thread has taken it.
    claimed: Box<[AtomicBool]>,
    unfinished: AtomicUsize,
    caller: std::thread::Thread,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: `work` is only used as a shared reference to a `Sync` closure, which any thread may hold.
// The other fields are `Send`.
unsafe impl Send for Job {}
// SAFETY: the closure behind `work` is `Sync`, and so are the other fields.
unsafe impl Sync for Job {}

impl Job {
    /// Runs unclaimed tasks, starting with those of `share`. A thread has the same share of each
    /// job, which keeps it on the same part of a tensor from op to op, and so in its own cache.
    fn run_tasks(&self, share: usize) {
        let tasks = self.claimed.len();
        let first = share * (tasks / self.threads);
        IN_JOB.set(true);
        for task in (first..tasks).chain((0..first).rev()) {
            if self.claimed[task].load(Relaxed) || self.claimed[task].swap(true, Relaxed) {
                continue;
            }
            // SAFETY: this task is unfinished, so `for_each`, which borrows `work`, has not returned.
            let work = unsafe { &*self.work };
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(self.items_of(task)))) {
                *lock(&self.panic) = Some(panic);
            }
            let was_last = self.unfinished.fetch_sub(1, AcqRel) == 1;
            if was_last && share != CALLER_SHARE {
                self.caller.unpark();
            }
        }
        IN_JOB.set(false);
    }

    /// The items that a task covers.
    fn items_of(&self, mut task: usize) -> Range<usize> {
        let tasks = self.claimed.len();
        if self.backwards {
            let per_share = tasks / self.threads;
            let within_share = task % per_share;
            task = task - within_share + (per_share - 1 - within_share);
        }
        let first_item = |task: usize| (self.items as u128 * task as u128 / tasks as u128) as usize;
        first_item(task)..first_item(task + 1)
    }
}

#[cfg(test)]
mod tests;
