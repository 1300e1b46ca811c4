//! Splits work over threads.
//!
//! The caller works too, and waits only for tasks that a helper has begun. So a helper that is slow
//! to wake costs nothing, and neither does one that is busy with another caller's op.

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
/// More tasks than threads let the quick ones take over from a slow one.
const TASKS_PER_THREAD: usize = 6;

/// Waking a thread takes longer than many ops do, so one that has nothing to do spins this long first.
const SPIN: Duration = Duration::from_micros(100);

#[derive(Default)]
struct Board {
    /// A job, once for each helper that it wants.
    seats: Vec<Arc<Job>>,
    helpers: usize,
    asleep: usize,
}

#[derive(Default)]
struct Pool {
    board: Mutex<Board>,
    /// Whether there are seats. Spinning helpers read it without the lock.
    open: AtomicBool,
    posted: Condvar,
}

static POOL: PerProcess<Pool> = PerProcess::new();

/// Spins until `done`, and says whether that came in time.
fn spin_until(done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !done() {
        if start.elapsed() > SPIN {
            return false;
        }
        (0..8).for_each(|_| std::hint::spin_loop());
    }
    true
}

impl Pool {
    /// The life of a helper.
    fn serve(&self, number: usize) {
        loop {
            let awake = spin_until(|| self.open.load(Relaxed));
            let mut board = lock(&self.board);
            if !awake {
                board.asleep += 1;
                board = self
                    .posted
                    .wait_while(board, |board| board.seats.is_empty())
                    .unwrap_or_else(PoisonError::into_inner);
                board.asleep -= 1;
            }
            let seat = board.seats.pop();
            self.open.store(!board.seats.is_empty(), Relaxed);
            drop(board);
            seat.inspect(|job| {
                job.help((1 + number % (job.threads - 1)) * job.claimed.len() / job.threads)
            });
        }
    }

    /// Asks for helpers. If the system will not start them, the caller does all the work.
    fn post(&'static self, job: &Arc<Job>) {
        let (mut board, wanted) = (lock(&self.board), job.threads - 1);
        for number in board.helpers..wanted {
            if std::thread::Builder::new()
                .name(format!("ndrs-{number}"))
                .spawn(move || self.serve(number))
                .is_err()
            {
                break;
            }
            board.helpers += 1;
        }
        board.seats.extend(std::iter::repeat_n(job, wanted).cloned());
        let sleepers =
            board.seats.len().saturating_sub(board.helpers - board.asleep).min(board.asleep);
        drop(board);
        self.open.store(true, Relaxed);
        (0..sleepers).for_each(|_| self.posted.notify_one());
    }

    fn withdraw(&self, job: &Arc<Job>) {
        let mut board = lock(&self.board);
        board.seats.retain(|seat| !Arc::ptr_eq(seat, job));
        self.open.store(!board.seats.is_empty(), Relaxed);
    }
}

/// The threads to use for `items` independent pieces of work that move `bytes` in all.
pub(crate) fn threads_for(items: usize, bytes: usize) -> usize {
    (bytes / BYTES_PER_THREAD).min(items).min(super::num_threads().unwrap_or(1)).max(1)
}

/// Whether work of this many bytes is too little to share.
pub(crate) fn is_small(bytes: usize) -> bool {
    bytes < 2 * BYTES_PER_THREAD
}

type Work<'a> = dyn Fn(Range<usize>) + Sync + 'a;

struct Job {
    /// Valid while any task is unfinished.
    work: *const Work<'static>,
    items: usize,
    threads: usize,
    /// Whether each thread's share is done from its last task to its first.
    backwards: bool,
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
        let (tasks, share) = (self.claimed.len(), self.claimed.len() / self.threads);
        for task in (first..tasks).chain((0..first).rev()) {
            if self.claimed[task].load(Relaxed) || self.claimed[task].swap(true, Relaxed) {
                continue;
            }
            let task = if self.backwards { task + share - 1 - 2 * (task % share) } else { task };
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
    if threads <= 1 {
        return work(0..items);
    }
    let tasks = threads * TASKS_PER_THREAD.min(items / threads);
    // An op usually reads what the last one touched, whose end is the part that is still in the cache.
    thread_local!(static BACKWARDS: Cell<bool> = const { Cell::new(false) });
    let job = Arc::new(Job {
        // SAFETY: only the lifetime changes, and this function outlasts every use.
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
    job.help(0);
    pool.withdraw(&job);
    while !spin_until(|| job.unfinished.load(Acquire) == 0) {
        std::thread::park();
    }
    if let Some(panic) = lock(&job.panic).take() {
        resume_unwind(panic);
    }
}
