//! The push form: timestamped tensors go in at one end, and a thread works them through.

use super::graph::Port;
use super::run::Pipeline;
use super::worker::{State, Worker};
use crate::error::{Error, Result};
use crate::runtime::fork::{generation, lock};
use crate::runtime::host;
use crate::tensor::Tensor;
use std::sync::{Arc, PoisonError};
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

/// A running [`Pipeline`]. Threads may share it. Dropping it abandons what is in flight.
///
/// ```
/// # let pipeline = ndrs::pipeline::Pipeline::from_yaml("{nodes: [{kernel: InvertKernel, input_ports: [in], output_ports: [out]}], input_ports: [in], output_ports: [out]}")?;
/// let stream = pipeline.stream(None)?;
/// stream.send("in", &ndrs::tensor![5u8], Some(40), None)?;
/// stream.close(None)?;
/// let (timestamp, frame) = stream.poll("out", None)?.unwrap();
/// assert_eq!((timestamp, frame.to_vec::<u8>()?), (40, vec![250]));
/// stream.wait(None)?;
/// # Ok::<(), ndrs::Error>(())
/// ```
pub struct Stream {
    worker: Arc<Worker>,
    capacity: usize,
    /// The fork generation in which the worker was started. A forked child has no such thread.
    generation: usize,
}

impl Pipeline {
    /// Starts the push form. Up to `capacity` frames of each input may be in flight, which by default
    /// is the graph's `max_queue_size`, or 100.
    pub fn stream(&self, capacity: Option<usize>) -> Result<Stream> {
        Ok(Stream {
            generation: generation(),
            capacity: capacity.unwrap_or(self.graph.queue_size).max(1),
            worker: Worker::spawn(self.graph.clone())?,
        })
    }
}

impl Stream {
    /// Sends a copy of a tensor, so the caller may reuse its own at once. Timestamps must increase, and
    /// by default count from 0.
    ///
    /// It waits while the port's frames in flight, counting outputs that have not been polled, are at
    /// capacity. A thread that is alone in using the stream waits only for work, and never for a
    /// poll or a send that only it could make.
    pub fn send(
        &self,
        port: &str,
        tensor: &Tensor,
        timestamp: Option<i64>,
        timeout: Option<Duration>,
    ) -> Result<()> {
        let index = self.find_input(port)?;
        let copy = tensor.copy()?;
        // Inside `fuse` the copy is pending. Asking for its address computes it.
        copy.address()?;
        self.retry("send", timeout, |state| {
            self.worker.check_failure()?;
            let input = &state.inputs[index];
            if input.is_closed {
                bail!(Value, "pipeline: the port {port:?} is closed");
            }
            let last = input.last_timestamp;
            let timestamp = timestamp.unwrap_or(last.map_or(0, |last| last.saturating_add(1)));
            if let Some(last) = last
                && timestamp <= last
            {
                bail!(
                    Value,
                    "pipeline: timestamp {timestamp} at port {port:?} is not after {last}"
                );
            }
            let only_this_thread_can_make_room = state.only_user.is_some() && state.is_idle;
            if self.is_full(state, index) && !only_this_thread_can_make_room {
                return Ok(Poll::Pending);
            }
            state.deliver(index, timestamp, &copy);
            state.inputs[index].sent += 1;
            state.inputs[index].last_timestamp = Some(timestamp);
            state.is_idle = false;
            Ok(Poll::Ready(()))
        })
    }

    /// The next timestamp and tensor of an output port, or `None` once no more can come. What was
    /// computed before a node failed comes first, and then the failure.
    pub fn poll(&self, port: &str, timeout: Option<Duration>) -> Result<Option<(i64, Tensor)>> {
        let queue = self.find_output_queue(port)?;
        self.retry("poll", timeout, |state| {
            if let Some(packet) = state.queues[queue].pop() {
                return Ok(Poll::Ready(Some((packet.timestamp, packet.tensor))));
            }
            self.worker.check_failure()?;
            let is_drained = state.is_idle && !state.expects_more(&state.queues[queue]);
            Ok(if state.has_ended || is_drained { Poll::Ready(None) } else { Poll::Pending })
        })
    }

    /// Ends the input at one port, or at all.
    pub fn close(&self, port: Option<&str>) -> Result<()> {
        let only = port.map(|port| self.find_input(port)).transpose()?;
        self.retry("close", None, |state| {
            match only {
                Some(index) => state.inputs[index].is_closed = true,
                None => state.inputs.iter_mut().for_each(|input| input.is_closed = true),
            }
            state.is_idle = false;
            Ok(Poll::Ready(()))
        })
    }

    /// Waits until all that has been sent, and can run, has run. Outputs can still be polled afterwards.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<()> {
        self.retry("wait", timeout, |state| {
            self.worker.check_failure()?;
            Ok(if state.has_ended || state.is_idle { Poll::Ready(()) } else { Poll::Pending })
        })
    }

    /// Why a node failed, if one has. This never waits, so a garbage collector may call it.
    pub fn failure_cause(&self) -> Option<&Error> {
        self.worker.failure_cause()
    }

    /// Calls `attempt` now and after each change of the state, until it is ready or fails.
    fn retry<T>(
        &self,
        op: &str,
        timeout: Option<Duration>,
        mut attempt: impl FnMut(&mut State) -> Result<Poll<T>>,
    ) -> Result<T> {
        if self.generation != generation() {
            bail!(Value, "pipeline: a stream does not survive fork; start another");
        }
        let start = Instant::now();
        let changed = &self.worker.changed;
        host::without_gil(|| {
            let mut state = lock(&self.worker.state);
            if state.only_user.is_some_and(|user| user != thread::current().id()) {
                state.only_user = None;
                changed.notify_all();
            }
            loop {
                if let Poll::Ready(value) = attempt(&mut state)? {
                    changed.notify_all();
                    return Ok(value);
                }
                let remaining = timeout.unwrap_or(Duration::MAX).saturating_sub(start.elapsed());
                if remaining.is_zero() {
                    bail!(Timeout, "pipeline: {op} timed out");
                }
                let woken = changed.wait_timeout(state, remaining);
                (state, _) = woken.unwrap_or_else(PoisonError::into_inner);
            }
        })
    }

    /// Whether some queue is as many frames behind an input as the capacity allows.
    fn is_full(&self, state: &State, input: Port) -> bool {
        let sent = state.inputs[input].sent;
        let mut queues = state.queues.iter();
        queues.any(|queue| queue.depends_on(input) && sent - queue.consumed >= self.capacity)
    }

    fn find_input(&self, name: &str) -> Result<Port> {
        let graph = &self.worker.graph;
        let found = (0..graph.input_count).find(|&port| graph.port_names[port] == name);
        found.ok_or_else(|| error!(Value, "pipeline: there is no input port {name:?}"))
    }

    fn find_output_queue(&self, name: &str) -> Result<usize> {
        let graph = &self.worker.graph;
        let found = graph.outputs.iter().position(|&port| graph.port_names[port] == name);
        found.ok_or_else(|| error!(Value, "pipeline: there is no output port {name:?}"))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // In a forked child the mutex may have been left locked.
        if self.generation == generation() {
            lock(&self.worker.state).is_abandoned = true;
            self.worker.changed.notify_all();
        }
    }
}
