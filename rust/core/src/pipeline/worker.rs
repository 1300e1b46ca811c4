//! The thread that runs a stream's stages, and the state that it shares with the stream's users.

use super::graph::{Graph, Node, Port, evaluate};
use super::stages::{self, Packet, Queue, Stage};
use crate::error::{Error, Result};
use crate::runtime::fork::lock;
use crate::runtime::host;
use crate::tensor::Tensor;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::thread::{self, ThreadId};

/// What has been sent to one input of the graph.
#[derive(Clone, Default)]
pub(super) struct InputPort {
    pub sent: usize,
    pub last_timestamp: Option<i64>,
    pub is_closed: bool,
}

/// The parts of an [`Error::Node`], which every waiter is given.
struct Failure {
    node: String,
    source: Arc<Error>,
}

pub(super) struct State {
    /// One for each output port, then those of the stages.
    pub queues: Vec<Queue>,
    pub inputs: Vec<InputPort>,
    /// Whether the worker has found nothing to do since the last send or close.
    pub is_idle: bool,
    /// Whether the worker has returned.
    pub has_ended: bool,
    /// Whether the stream has been dropped.
    pub is_abandoned: bool,
    /// The thread that started the stream, until another thread uses it.
    pub only_user: Option<ThreadId>,
}

/// One run of a stage.
struct Job<'a> {
    stage: &'a Stage,
    timestamp: i64,
    inputs: HashMap<Port, Tensor>,
}

impl State {
    /// Adds a port's value to every queue that wants it.
    pub fn deliver(&mut self, port: Port, timestamp: i64, tensor: &Tensor) {
        for queue in &mut self.queues {
            if queue.port == port {
                queue.packets.push_back(Packet { timestamp, tensor: tensor.clone() });
            }
        }
    }

    /// Whether another packet may come to a queue that is empty.
    pub fn expects_more(&self, queue: &Queue) -> bool {
        let is_exhausted = |input: &InputPort| input.is_closed && input.sent <= queue.consumed;
        let mut inputs = self.inputs.iter().enumerate();
        !inputs.any(|(port, input)| queue.depends_on(port) && is_exhausted(input))
    }

    /// The next run of the first stage whose inputs are all there.
    fn next_job<'a>(&self, stages: &'a [Stage], graph: &Graph) -> Result<Option<Job<'a>>> {
        for stage in stages {
            if let Some(job) = self.job_for(stage, graph)? {
                return Ok(Some(job));
            }
        }
        Ok(None)
    }

    /// A stage's next run, if its inputs are all there. It is an error if one can never come.
    fn job_for<'a>(&self, stage: &'a Stage, graph: &Graph) -> Result<Option<Job<'a>>> {
        let queues = &self.queues[stage.queues.clone()];
        let heads = queues.iter().filter_map(|queue| queue.packets.front());
        let Some(timestamp) = heads.map(|packet| packet.timestamp).min() else { return Ok(None) };

        let mut is_complete = true;
        for queue in queues {
            match queue.packets.front() {
                Some(packet) if packet.timestamp == timestamp => {}
                None if self.expects_more(queue) => is_complete = false,
                _ => return Err(missing_packet(graph, stage, queue.port, timestamp)),
            }
        }
        if !is_complete {
            return Ok(None);
        }
        let inputs = queues.iter().map(|queue| (queue.port, queue.packets[0].tensor.clone()));
        Ok(Some(Job { stage, timestamp, inputs: inputs.collect() }))
    }
}

/// The failure of the node in `stage` that reads `port`, which has skipped a timestamp.
fn missing_packet(graph: &Graph, stage: &Stage, port: Port, timestamp: i64) -> Error {
    let mut nodes = stage.nodes.iter().map(|&node| &graph.nodes[node]);
    let reader = nodes.find(|node| node.inputs.contains(&port)).expect("a queue has a reader");
    let name = &graph.port_names[port];
    reader.failed(error!(Value, "the port {name:?} has no tensor at timestamp {timestamp}"))
}

pub(super) struct Worker {
    pub graph: Arc<Graph>,
    pub state: Mutex<State>,
    /// Notified after every change to `state`.
    pub changed: Condvar,
    /// Set while `state` is locked, so that no waiter misses it.
    failure: OnceLock<Failure>,
}

impl Worker {
    /// Starts the thread.
    pub fn spawn(graph: Arc<Graph>) -> Result<Arc<Worker>> {
        let (stages, queues) = stages::divide(&graph);
        let state = State {
            queues,
            inputs: vec![InputPort::default(); graph.input_count],
            is_idle: false,
            has_ended: false,
            is_abandoned: false,
            only_user: Some(thread::current().id()),
        };
        let worker = Arc::new(Worker {
            graph,
            state: Mutex::new(state),
            changed: Condvar::new(),
            failure: OnceLock::new(),
        });
        let handle = worker.clone();
        thread::Builder::new()
            .name("ndrs-pipeline".into())
            .spawn(|| host::run_in_background(move || worker.run(&stages)))
            .map_err(|why| error!(Memory, "pipeline: cannot start a thread: {why}"))?;
        Ok(handle)
    }

    /// The error of the node that failed, if one has.
    pub fn check_failure(&self) -> Result<()> {
        match self.failure.get() {
            Some(Failure { node, source }) => {
                Err(Error::Node { name: node.clone(), source: source.clone() })
            }
            None => Ok(()),
        }
    }

    /// Why a node failed, if one has.
    pub fn failure_cause(&self) -> Option<&Error> {
        self.failure.get().map(|failure| &*failure.source)
    }

    fn run(&self, stages: &[Stage]) {
        let outcome = self.run_jobs(stages);
        let mut state = lock(&self.state);
        if let Err(Error::Node { name, source }) = outcome {
            self.failure.get_or_init(|| Failure { node: name, source });
        }
        state.has_ended = true;
        self.changed.notify_all();
    }

    /// Returns at the first failure, which is always a node's, or when nothing more can come.
    fn run_jobs(&self, stages: &[Stage]) -> Result<()> {
        while let Some(Job { stage, timestamp, inputs }) = self.wait_for_job(stages)? {
            let results = self.evaluate(stage, inputs)?;

            let mut state = lock(&self.state);
            let queues = &mut state.queues[stage.queues.clone()];
            let consumed: Vec<Packet> = queues.iter_mut().filter_map(Queue::pop).collect();
            for (&port, result) in stage.outputs.iter().zip(&results) {
                state.deliver(port, timestamp, result);
            }
            drop(state);
            self.changed.notify_all();
            // Tensors are dropped only after unlocking (S5).
            drop(consumed);
        }
        Ok(())
    }

    /// The next job, or `None` once the stream is abandoned, or is closed and has no more.
    fn wait_for_job<'a>(&self, stages: &'a [Stage]) -> Result<Option<Job<'a>>> {
        let mut state = lock(&self.state);
        while !state.is_abandoned {
            if let Some(job) = state.next_job(stages, &self.graph)? {
                return Ok(Some(job));
            }
            if state.inputs.iter().all(|input| input.is_closed) {
                break;
            }
            state.is_idle = true;
            self.changed.notify_all();
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        Ok(None)
    }

    /// Runs a stage. A panic, or an error of the fused pass, counts against the stage's first node.
    fn evaluate(&self, stage: &Stage, inputs: HashMap<Port, Tensor>) -> Result<Vec<Tensor>> {
        let nodes: Vec<&Node> = stage.nodes.iter().map(|&node| &self.graph.nodes[node]).collect();
        match catch_unwind(AssertUnwindSafe(|| evaluate(&nodes, inputs, &stage.outputs))) {
            Ok(Ok(results)) => Ok(results),
            Ok(Err(error @ Error::Node { .. })) => Err(error),
            Ok(Err(error)) => Err(nodes[0].failed(error)),
            Err(_) => Err(nodes[0].failed(error!(Value, "a kernel panicked"))),
        }
    }
}
