//! The scopes that are open: this thread's, and those of the other threads.
//!
//! A thread opens its scope only once it has something to record, so a function whose ops all run at
//! once pays for none.

use super::recording::Recording;
use crate::error::{Error, Result};
use crate::runtime::fork::{PerProcess, lock};
use crate::runtime::locks::{WriteWatch, intersect};
use crate::runtime::range_set::RangeSet;
use crate::storage::{Storage, View};
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// An argument of more bytes than this is large: copying it would be a pass worth avoiding.
const LARGE_ARGUMENT: usize = 64 << 10;

pub(super) struct Scope {
    pub recording: Arc<Recording>,
    pub body: Body,
}

/// The code that runs in a scope.
pub(super) enum Body {
    /// One of ndrs's own ops. Nothing may write to its inputs while it runs.
    BuiltIn,
    /// The user's, between whose ops anything may happen.
    User(Arguments),
}

/// The storages of a function's large arguments, in the order of their own addresses.
#[derive(Default)]
pub(super) struct Arguments(Vec<Arc<Storage>>);

impl Arguments {
    pub fn new<'a>(views: impl Iterator<Item = &'a View>) -> Arguments {
        let is_large = |view: &&View| {
            view.storage.ready().is_some()
                && view.layout.span(view.dtype.itemsize()).len() > LARGE_ARGUMENT
        };
        let mut storages: Vec<_> =
            views.filter(is_large).map(|view| Arc::clone(&view.storage)).collect();
        storages.sort_unstable_by_key(Arc::as_ptr);
        Arguments(storages)
    }

    pub fn contains(&self, storage: &Arc<Storage>) -> bool {
        self.0.binary_search_by_key(&Arc::as_ptr(storage), Arc::as_ptr).is_ok()
    }

    fn addresses(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().filter_map(|storage| {
            let start = storage.ready()?.address();
            Some(start..start + storage.bytes)
        })
    }

    fn overlap(&self, addresses: &Range<usize>) -> bool {
        self.addresses().any(|own| intersect(&own, addresses))
    }

    fn watch(&self) -> Option<WriteWatch> {
        if self.0.is_empty() {
            return None;
        }
        let mut watched = RangeSet::default();
        self.addresses().for_each(|addresses| watched.insert(addresses));
        Some(WriteWatch::new(watched))
    }
}

/// Whose code a thread is fusing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Author {
    BuiltIn,
    User,
}

thread_local! {
    /// Set while the thread is recording. Every op asks.
    static AUTHOR: Cell<Option<Author>> = const { Cell::new(None) };
    static SCOPE: RefCell<Option<OpenScope>> = const { RefCell::new(None) };
    /// The memory that has been imported or exported since the scope began.
    pub(super) static EXPOSED: RefCell<RangeSet> = RefCell::default();
}

/// Every thread's scope that runs the user's code.
static USER_SCOPES: PerProcess<Mutex<Vec<Arc<Scope>>>> = PerProcess::new();
/// At least the length of `USER_SCOPES`, for a writer to read without the lock.
static USER_SCOPE_COUNT: AtomicUsize = AtomicUsize::new(0);

#[inline]
pub(super) fn author() -> Option<Author> {
    AUTHOR.get()
}

#[inline]
pub(crate) fn is_recording() -> bool {
    author().is_some()
}

/// This thread's scope, if it is recording and has opened one.
#[inline]
pub(super) fn current() -> Option<Arc<Scope>> {
    author()?;
    SCOPE.with_borrow(|open| open.as_ref().map(|open| open.0.clone()))
}

/// The scope of this thread, which is recording.
pub(super) fn current_or_new() -> Arc<Scope> {
    current().unwrap_or_else(|| match author().expect("the thread is recording") {
        Author::BuiltIn => open(Body::BuiltIn),
        Author::User => open(Body::User(Arguments::default())),
    })
}

/// Runs `code` with each op executed at once, even in a scope. It may write only to new tensors, and
/// must not open a scope.
pub(crate) fn eagerly<T>(code: impl FnOnce() -> T) -> T {
    struct Resume(Option<Author>);
    impl Drop for Resume {
        fn drop(&mut self) {
            AUTHOR.set(self.0);
        }
    }
    let _resume = Resume(AUTHOR.take());
    code()
}

/// Runs `code` on a thread that is not recording, and then computes what is pending.
pub(super) fn run_in<T, E: From<Error>>(
    body: Body,
    code: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    let recorder = Recorder::start(body);
    let result = code();
    // Even after an error, results may have escaped, and must not see later writes to their inputs.
    let finished = recorder.finish();
    let value = result?;
    finished?;
    Ok(value)
}

/// Stops its thread's recording when it is dropped, even by a panic.
struct Recorder;

impl Recorder {
    fn start(body: Body) -> Recorder {
        match &body {
            Body::BuiltIn => AUTHOR.set(Some(Author::BuiltIn)),
            Body::User(arguments) => {
                AUTHOR.set(Some(Author::User));
                // Large arguments are watched from the start.
                if !arguments.0.is_empty() {
                    open(body);
                }
            }
        }
        Recorder
    }

    fn stop() -> Option<OpenScope> {
        AUTHOR.set(None);
        SCOPE.take()
    }

    /// Other threads can find the scope until its last op has run.
    fn finish(self) -> Result<()> {
        std::mem::forget(self);
        // A foreign deleter that runs meanwhile may call ops, which must not be recorded.
        Recorder::stop().map_or(Ok(()), |open| open.0.recording.finish())
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        Recorder::stop();
    }
}

/// Gives this thread a scope.
fn open(body: Body) -> Arc<Scope> {
    let watch = match &body {
        Body::BuiltIn => None,
        Body::User(arguments) => arguments.watch(),
    };
    let scope = Arc::new(Scope { recording: Arc::new(Recording::new(watch)), body });
    if matches!(scope.body, Body::User(_)) {
        USER_SCOPE_COUNT.fetch_add(1, SeqCst);
        lock(USER_SCOPES.get()).push(scope.clone());
    }
    SCOPE.set(Some(OpenScope(scope.clone())));
    scope
}

/// Closes its scope when it is dropped.
struct OpenScope(Arc<Scope>);

impl Drop for OpenScope {
    fn drop(&mut self) {
        if matches!(self.0.body, Body::User(_)) {
            EXPOSED.take();
            // This is never the last reference, so no storage is dropped under the mutex (S5).
            lock(USER_SCOPES.get()).retain(|scope| !Arc::ptr_eq(scope, &self.0));
            USER_SCOPE_COUNT.fetch_sub(1, SeqCst);
        }
    }
}

/// Computes the results, pending on other threads, that a write to `destination` would change.
#[inline]
pub(super) fn prepare_write_elsewhere(destination: &View, own: Option<&Scope>) -> Result<()> {
    let own_count = usize::from(own.is_some_and(|own| matches!(own.body, Body::User(_))));
    if USER_SCOPE_COUNT.load(SeqCst) <= own_count {
        return Ok(());
    }
    prepare_other_scopes(destination, own)
}

/// A scope is asked only if it may read the memory, since asking waits for the pass that it is running.
fn prepare_other_scopes(destination: &View, own: Option<&Scope>) -> Result<()> {
    let addresses = destination.addresses()?;
    let storage = &destination.storage;
    let is_read_elsewhere = match own {
        Some(own) => own
            .recording
            .locked(|pending| storage.leaves() > usize::from(pending.contains(storage)))?,
        None => storage.leaves() > 0,
    };
    if !is_read_elsewhere && !storage.is_shared() {
        return Ok(());
    }

    let scopes = lock(USER_SCOPES.get()).clone();
    for scope in scopes.iter().filter(|&scope| own.is_none_or(|own| !std::ptr::eq(own, &**scope))) {
        // Shared memory may be read through another storage, but only a large argument's is put off.
        let is_argument =
            matches!(&scope.body, Body::User(arguments) if arguments.overlap(&addresses));
        if is_read_elsewhere || is_argument {
            scope.recording.give_way_to(destination)?;
        }
    }
    Ok(())
}
