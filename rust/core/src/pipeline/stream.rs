//! The push form: timestamped tensors go in at one end, and a thread works them through.
//!
//! Nodes that depend on the same graph inputs are one *stage*, which is one fused function. So a
//! branch never waits for an input that it does not read. Queues join the stages, and hold the outputs.

use super::{Graph, Node, Pipeline, Port};
use crate::error::{Error, Result};
use crate::runtime::fork::{generation, lock};
use crate::runtime::host;
use crate::tensor::Tensor;
use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

/// A set of the graph's inputs.
type Inputs = u128;

struct Queue {
    port: Port,
    depends: Inputs,
    packets: VecDeque<(i64, Tensor)>,
    /// How many packets have left it for good.
    taken: usize,
}

struct Stage {
    nodes: Vec<usize>,
    /// The queues that it reads, and the ports that other queues want from it.
    reads: Vec<usize>,
    gives: Vec<Port>,
}

#[derive(Clone, Default)]
struct Sender {
    sent: usize,
    last: Option<i64>,
    closed: bool,
}

struct State {
    /// One for each output port, then those of the stages.
    queues: Vec<Queue>,
    senders: Vec<Sender>,
    /// Whether the worker has found nothing to do since the last change, and whether it has ended.
    idle: bool,
    ended: bool,
    failure: Option<(String, Arc<Error>)>,
    abandoned: bool,
    /// The one thread that has used the stream, if there has been only one.
    alone: Option<ThreadId>,
}

struct Shared {
    graph: Arc<Graph>,
    state: Mutex<State>,
    changed: Condvar,
    capacity: usize,
    generation: usize,
}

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
pub struct Stream(Arc<Shared>);

/// The stages in an order in which they can run, and every queue.
fn stages(graph: &Graph) -> (Vec<Stage>, Vec<Queue>) {
    let mut depends: Vec<Inputs> = (0..graph.ports.len())
        .map(|port| if port < graph.inputs { 1 << port } else { 0 })
        .collect();
    let mut groups: Vec<(Inputs, Vec<usize>)> = vec![];
    for (at, node) in graph.nodes.iter().enumerate() {
        let all = node.inputs.iter().fold(0, |all, &port| all | depends[port]);
        node.outputs.iter().for_each(|&port| depends[port] = all);
        match groups.iter_mut().find(|group| group.0 == all) {
            Some(group) => group.1.push(at),
            None => groups.push((all, vec![at])),
        }
    }
    // The later a stage, the sooner it runs, so that frames are finished before more are begun.
    groups.sort_by_key(|group| std::cmp::Reverse(group.0.count_ones()));
    let queue =
        |port: Port| Queue { port, depends: depends[port], packets: VecDeque::new(), taken: 0 };
    let (mut queues, mut stages): (Vec<Queue>, _) =
        (graph.outputs.iter().copied().map(queue).collect(), vec![]);
    for (all, nodes) in groups {
        let mut read: Vec<Port> =
            nodes.iter().flat_map(|&node| graph.nodes[node].inputs.iter().copied()).collect();
        read.retain(|&port| port < graph.inputs || depends[port] != all);
        read.sort_unstable();
        read.dedup();
        let own = |queue: &&Queue| queue.depends == all && queue.port >= graph.inputs;
        let mut gives: Vec<Port> = queues.iter().filter(own).map(|queue| queue.port).collect();
        gives.sort_unstable();
        gives.dedup();
        stages.push(Stage {
            nodes,
            reads: (queues.len()..queues.len() + read.len()).collect(),
            gives,
        });
        queues.extend(read.into_iter().map(queue));
    }
    (stages, queues)
}

impl State {
    fn deliver(&mut self, port: Port, timestamp: i64, tensor: &Tensor) {
        let wanting = self.queues.iter_mut().filter(|queue| queue.port == port);
        wanting.for_each(|queue| queue.packets.push_back((timestamp, tensor.clone())));
    }

    fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), |(name, source)| Err(Error::Node { name, source }))
    }

    /// Whether more may come to a queue that is empty.
    fn expects(&self, queue: &Queue) -> bool {
        let mut senders =
            self.senders.iter().enumerate().filter(|(input, _)| queue.depends >> input & 1 == 1);
        senders.all(|(_, sender)| !sender.closed || sender.sent > queue.taken)
    }

    /// The timestamp and the inputs of a stage's next run, if they are there.
    fn take(&self, stage: &Stage, graph: &Graph) -> Result<Option<(i64, HashMap<Port, Tensor>)>> {
        let queues = || stage.reads.iter().map(|&queue| &self.queues[queue]);
        let heads = || queues().filter_map(|queue| Some((queue.port, queue.packets.front()?)));
        let Some(first) = heads().map(|(_, packet)| packet.0).min() else { return Ok(None) };
        let lacks = |queue: &&Queue| {
            queue.packets.front().map_or(!self.expects(queue), |packet| packet.0 != first)
        };
        if let Some(queue) = queues().find(lacks) {
            let mut nodes = stage.nodes.iter().map(|&node| &graph.nodes[node]);
            let reader =
                nodes.find(|node| node.inputs.contains(&queue.port)).expect("a queue has a reader");
            return Err(reader.failed(error!(
                Value,
                "the port {:?} has no tensor at timestamp {first}", graph.ports[queue.port]
            )));
        }
        let complete = heads().count() == stage.reads.len();
        Ok(complete
            .then(|| (first, heads().map(|(port, packet)| (port, packet.1.clone())).collect())))
    }
}

impl Shared {
    /// The worker thread. It returns at the first failure, or when nothing more can come.
    fn work(&self, stages: &[Stage]) -> Result<()> {
        let mut state = lock(&self.state);
        while !state.abandoned {
            let ready = |stage| {
                state.take(stage, &self.graph).map(|taken| Some((stage, taken?))).transpose()
            };
            let Some((stage, (timestamp, values))) = stages.iter().find_map(ready).transpose()?
            else {
                if state.senders.iter().all(|sender| sender.closed) {
                    break;
                }
                state.idle = true;
                self.changed.notify_all();
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            drop(state);
            let nodes: Vec<&Node> =
                stage.nodes.iter().map(|&node| &self.graph.nodes[node]).collect();
            let run = AssertUnwindSafe(|| self.graph.evaluate(&nodes, values, &stage.gives));
            let results =
                catch_unwind(run).unwrap_or_else(|_| Err(error!(Value, "a kernel panicked")));
            let results = results.map_err(|error| {
                if matches!(error, Error::Node { .. }) { error } else { nodes[0].failed(error) }
            })?;
            state = lock(&self.state);
            let mut used = vec![];
            for &queue in &stage.reads {
                used.push(state.queues[queue].packets.pop_front());
                state.queues[queue].taken += 1;
            }
            stage
                .gives
                .iter()
                .zip(&results)
                .for_each(|(&port, result)| state.deliver(port, timestamp, result));
            // Tensors are not dropped under a lock (S5).
            drop(state);
            self.changed.notify_all();
            drop((used, results));
            state = lock(&self.state);
        }
        Ok(())
    }
}

impl Pipeline {
    /// Starts the push form. Up to `capacity` frames of each input may be in flight, which by default
    /// is the graph's `max_queue_size`, or 100.
    pub fn stream(&self, capacity: Option<usize>) -> Result<Stream> {
        let (stages, queues) = stages(&self.0);
        let (senders, alone) =
            (vec![Sender::default(); self.0.inputs], Some(thread::current().id()));
        let state = Mutex::new(State {
            queues,
            senders,
            idle: false,
            ended: false,
            failure: None,
            abandoned: false,
            alone,
        });
        let capacity = capacity.unwrap_or(self.0.queue_size).max(1);
        let shared = Arc::new(Shared {
            graph: self.0.clone(),
            state,
            changed: Condvar::new(),
            capacity,
            generation: generation(),
        });
        let stream = Stream(shared.clone());
        let work = move || {
            let outcome = shared.work(&stages);
            let mut state = lock(&shared.state);
            if let Err(Error::Node { name, source }) = outcome {
                state.failure = Some((name, source));
            }
            state.ended = true;
            shared.changed.notify_all();
        };
        thread::Builder::new()
            .name("ndrs-pipeline".into())
            .spawn(|| host::run_in_background(work))
            .map_err(|why| error!(Memory, "pipeline: cannot start a thread: {why}"))?;
        Ok(stream)
    }
}

impl Stream {
    /// Calls `attempt` after each change until it gives a value.
    fn until<T>(
        &self,
        op: &str,
        timeout: Option<Duration>,
        mut attempt: impl FnMut(&mut State) -> Result<Option<T>>,
    ) -> Result<T> {
        if self.0.generation != generation() {
            bail!(Value, "pipeline: a stream does not survive fork; start another");
        }
        let start = Instant::now();
        host::without_gil(|| {
            let mut state = lock(&self.0.state);
            if state.alone.take_if(|only| *only != thread::current().id()).is_some() {
                self.0.changed.notify_all();
            }
            loop {
                if let Some(value) = attempt(&mut state)? {
                    self.0.changed.notify_all();
                    return Ok(value);
                }
                let left = timeout.unwrap_or(Duration::MAX).saturating_sub(start.elapsed());
                if left.is_zero() {
                    bail!(Timeout, "pipeline: {op} timed out");
                }
                state = self
                    .0
                    .changed
                    .wait_timeout(state, left)
                    .unwrap_or_else(PoisonError::into_inner)
                    .0;
            }
        })
    }

    fn find(&self, port: &str, among: impl IntoIterator<Item = Port>, what: &str) -> Result<usize> {
        let found = among.into_iter().position(|known| self.0.graph.ports[known] == port);
        found.ok_or_else(|| error!(Value, "pipeline: there is no {what} port {port:?}"))
    }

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
        let (input, copy) = (self.find(port, 0..self.0.graph.inputs, "input")?, tensor.copy()?);
        copy.address()?;
        self.until("send", timeout, |state| {
            state.check()?;
            let Sender { sent, last, closed } = state.senders[input];
            let timestamp = timestamp.unwrap_or(last.map_or(0, |last| last.saturating_add(1)));
            match last {
                _ if closed => bail!(Value, "pipeline: the port {port:?} is closed"),
                Some(last) if timestamp <= last => bail!(
                    Value,
                    "pipeline: timestamp {timestamp} at port {port:?} is not after {last}"
                ),
                _ => {}
            }
            let behind = state.queues.iter().filter(|queue| queue.depends >> input & 1 == 1);
            let full =
                behind.map(|queue| sent - queue.taken).any(|frames| frames >= self.0.capacity);
            if full && !(state.alone.is_some() && state.idle) {
                return Ok(None);
            }
            state.deliver(input, timestamp, &copy);
            (state.senders[input], state.idle) =
                (Sender { sent: sent + 1, last: Some(timestamp), closed }, false);
            Ok(Some(()))
        })
    }

    /// The next timestamp and tensor of an output port, or `None` once no more can come. What was
    /// computed before a node failed comes first, and then the failure.
    pub fn poll(&self, port: &str, timeout: Option<Duration>) -> Result<Option<(i64, Tensor)>> {
        let output = self.find(port, self.0.graph.outputs.iter().copied(), "output")?;
        self.until("poll", timeout, |state| {
            if let Some(packet) = state.queues[output].packets.pop_front() {
                state.queues[output].taken += 1;
                return Ok(Some(Some(packet)));
            }
            let is_over = state.ended || state.idle && !state.expects(&state.queues[output]);
            state.check().map(|()| is_over.then_some(None))
        })
    }

    /// Ends the input at one port, or at all.
    pub fn close(&self, port: Option<&str>) -> Result<()> {
        let inputs = 0..self.0.graph.inputs;
        let inputs = port.map_or(Ok(inputs.clone()), |port| {
            self.find(port, inputs, "input").map(|at| at..at + 1)
        })?;
        self.until("close", None, |state| {
            state.senders[inputs.clone()].iter_mut().for_each(|sender| sender.closed = true);
            state.idle = false;
            Ok(Some(()))
        })
    }

    /// Waits until all that has been sent, and can run, has run. Outputs can still be polled afterwards.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<()> {
        self.until("wait", timeout, |state| {
            state.check().map(|()| (state.ended || state.idle).then_some(()))
        })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.0.generation == generation() {
            lock(&self.0.state).abandoned = true;
            self.0.changed.notify_all();
        }
    }
}
