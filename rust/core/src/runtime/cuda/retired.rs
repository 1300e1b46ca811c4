//! Device memory that no tensor uses any more, but that queued work may still touch.
//!
//! It is freed once that work is done. A program may never call ndrs again after a hand-off, so a thread
//! watches the memory for as long as there is any.

use super::capture::{self, Capture, Relaxed};
use super::context::Entered;
use crate::error::Result;
use crate::runtime::fork::lock;
use crate::runtime::host;
use cudarc::driver::{CudaContext, CudaEvent, CudaSlice, sys};
use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// The first driver that can record an event after every stream of a context.
const FIRST_DRIVER_WITH_CONTEXT_EVENTS: i32 = 12_050;
/// How often the watching thread looks for work that is done.
const WATCH_INTERVAL: Duration = Duration::from_millis(10);

/// What keeps device memory valid.
pub(super) enum Owner {
    Slice(CudaSlice<u8>),
    Other(#[allow(dead_code)] Box<dyn Send + Sync>),
}

/// Which memory may be freed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Freeing {
    All,
    /// What ndrs allocated. This runs no foreign deleter, so it is allowed under a claim (S5).
    OwnOnly,
}

struct Block {
    /// The memory may be freed once all of these have happened.
    events: Vec<CudaEvent>,
    owner: Owner,
}

impl Block {
    fn is_idle(&self) -> bool {
        self.events.iter().all(CudaEvent::is_complete)
    }
}

#[derive(Default)]
struct State {
    blocks: Vec<Block>,
    /// Memory that must outlast all work on the device, and that has no event for that yet.
    unfenced: Vec<Owner>,
    is_watched: bool,
}

thread_local! {
    static IS_WATCHING_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// The retired memory of one device. Its methods need that device to have been entered.
pub(super) struct Retired {
    context: Arc<CudaContext>,
    has_context_events: bool,
    state: Mutex<State>,
}

impl Retired {
    pub fn new(context: Arc<CudaContext>, driver_version: i32) -> Retired {
        let has_context_events = driver_version >= FIRST_DRIVER_WITH_CONTEXT_EVENTS;
        Retired { context, has_context_events, state: Mutex::default() }
    }

    /// Drops `owner` once all of `events` have happened, which may be now.
    pub fn free_after(&'static self, events: Vec<CudaEvent>, owner: Owner) {
        let block = Block { events, owner };
        if !block.is_idle() {
            self.keep(block);
        }
    }

    /// Drops `owner` once all the work that any library has queued on the device is done.
    pub fn free_after_all_work(&'static self, owner: Owner) {
        lock(&self.state).unfenced.push(owner);
        // A drop comes at any moment, and the watching thread cannot see another thread's capture.
        if !IS_WATCHING_THREAD.get() && self.capture() == Capture::Absent {
            self.fence();
            self.free(Freeing::All);
        }
    }

    fn capture(&self) -> Capture {
        capture::look(self.context.ordinal() as u32)
    }

    fn keep(&'static self, block: Block) {
        let mut state = lock(&self.state);
        state.blocks.push(block);
        if !state.is_watched {
            let thread = std::thread::Builder::new().name("ndrs-cuda-free".into());
            state.is_watched = thread.spawn(|| self.watch()).is_ok();
        }
    }

    /// Fences what drops have left unfenced. It is for a call that a program makes of ndrs, which is
    /// taken to be outside any capture that cannot be seen.
    pub fn catch_up(&'static self) {
        let has_unfenced = !lock(&self.state).unfenced.is_empty();
        if has_unfenced && self.capture() != Capture::UnderWay {
            self.fence();
        }
    }

    /// Gives the unfenced memory its events. Recording those invalidates any capture.
    fn fence(&'static self) {
        let unfenced = std::mem::take(&mut lock(&self.state).unfenced);
        for owner in unfenced {
            match self.events_after_all_work() {
                Ok(events) => self.keep(Block { events, owner }),
                // The driver cannot be called, as at exit.
                Err(_) => std::mem::forget(owner),
            }
        }
    }

    fn events_after_all_work(&self) -> Result<Vec<CudaEvent>> {
        if !self.has_context_events {
            host::without_gil(|| self.context.synchronize())?;
            return Ok(vec![]);
        }
        let event = self.context.new_event(None)?;
        // SAFETY: the context and the event are live, and the driver has this function.
        unsafe { sys::cuCtxRecordEvent(self.context.cu_ctx(), event.cu_event()) }.result()?;
        Ok(vec![event])
    }

    /// Frees the memory whose work is done.
    pub fn free(&self, freeing: Freeing) {
        let mut state = lock(&self.state);
        if state.blocks.is_empty() {
            return;
        }
        let _relaxed = Relaxed::new();
        let may_go = |block: &mut Block| {
            (freeing == Freeing::All || matches!(block.owner, Owner::Slice(_))) && block.is_idle()
        };
        let done: Vec<Block> = state.blocks.extract_if(.., may_go).collect();
        // Unlock first, since a foreign deleter may run any code (S5).
        drop(state);
        drop(done);
    }

    /// The life of the watching thread.
    fn watch(&self) {
        IS_WATCHING_THREAD.set(true);
        let Ok(_entered) = Entered::new(&self.context) else {
            lock(&self.state).is_watched = false;
            return;
        };
        loop {
            std::thread::sleep(WATCH_INTERVAL);
            host::run_in_background(|| self.free(Freeing::All));
            let mut state = lock(&self.state);
            if state.blocks.is_empty() {
                state.is_watched = false;
                return;
            }
        }
    }
}
