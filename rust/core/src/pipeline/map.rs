//! Streaming an iterator of frames through a pipeline.

use super::run::Pipeline;
use super::stream::Stream;
use crate::error::{Error, Result};
use crate::runtime::pool;
use crate::tensor::Tensor;
use std::collections::VecDeque;

/// A tensor for each input port: one tensor, a vector of them, or a result that holds either.
pub trait Frame {
    /// The tensors.
    fn tensors(self) -> Result<Vec<Tensor>>;
}

impl Frame for Tensor {
    fn tensors(self) -> Result<Vec<Tensor>> {
        Ok(vec![self])
    }
}

impl Frame for Vec<Tensor> {
    fn tensors(self) -> Result<Vec<Tensor>> {
        Ok(self)
    }
}

impl<F: Frame> Frame for Result<F> {
    fn tensors(self) -> Result<Vec<Tensor>> {
        self?.tensors()
    }
}

/// A frame that has been read, and whose outputs have not been yielded.
enum InFlight {
    Done(Vec<Tensor>),
    InStream,
}

/// The outputs for each frame, in order. It ends after the first error.
pub struct Map<I> {
    pipeline: Pipeline,
    /// `None` once the source has ended or failed.
    frames: Option<I>,
    /// It starts with the first frame that is worth a thread.
    stream: Option<Stream>,
    ahead: usize,
    in_flight: VecDeque<InFlight>,
    /// The error that ended the reading. It is reported after the outputs of the frames before it.
    failure: Option<Error>,
}

impl Pipeline {
    /// Runs each frame, and reads up to `ahead` more meanwhile. Each is run or copied as it is read, so
    /// the source may reuse its buffer. With 0 there is no copy and no thread.
    pub fn map<I: IntoIterator<Item: Frame>>(
        &self,
        frames: I,
        ahead: usize,
    ) -> Result<Map<I::IntoIter>> {
        Ok(Map {
            pipeline: self.clone(),
            frames: Some(frames.into_iter()),
            stream: None,
            ahead: if self.graph.outputs.is_empty() { 0 } else { ahead },
            in_flight: VecDeque::new(),
            failure: None,
        })
    }
}

fn poll_frame(pipeline: &Pipeline, stream: &Stream) -> Result<Vec<Tensor>> {
    let mut outputs = vec![];
    for port in pipeline.outputs() {
        let packet = stream.poll(port, None)?;
        let (_, tensor) = packet.expect("an open stream has an output for each frame");
        outputs.push(tensor);
    }
    Ok(outputs)
}

// What a map holds, for a binding whose garbage collector must be shown that.
impl<I> Map<I> {
    /// The source of frames, until it has ended or failed.
    pub fn source(&self) -> Option<&I> {
        self.frames.as_ref()
    }

    /// The errors that are yet to be reported: the source's, and the cause of a node's failure.
    pub fn pending_errors(&self) -> impl Iterator<Item = &Error> {
        let node_failure = self.stream.as_ref().and_then(Stream::failure_cause);
        self.failure.iter().chain(node_failure)
    }
}

impl<I: Iterator<Item: Frame>> Map<I> {
    /// Runs a frame now, or sends it to the stream.
    fn start(&mut self, frame: impl Frame) -> Result<InFlight> {
        let inputs = frame.tensors()?;
        // Handing a small frame to a thread costs more than the built-in kernels do.
        let is_small =
            pool::is_small(inputs.iter().map(Tensor::nbytes).fold(0, usize::saturating_add));
        if self.ahead == 0 || (is_small && !self.pipeline.has_user_kernels) {
            return self.pipeline.run(&inputs).map(InFlight::Done);
        }
        self.pipeline.check_input_count(&inputs)?;
        let stream = match &self.stream {
            Some(stream) => stream,
            // `ahead` bounds the frames in flight, so the stream needs no bound of its own.
            None => self.stream.insert(self.pipeline.stream(Some(usize::MAX))?),
        };
        for (port, tensor) in self.pipeline.inputs().into_iter().zip(&inputs) {
            stream.send(port, tensor, None, None)?;
        }
        Ok(InFlight::InStream)
    }

    fn next_outputs(&mut self) -> Option<Result<Vec<Tensor>>> {
        while self.in_flight.len() <= self.ahead
            && let Some(frames) = &mut self.frames
        {
            match frames.next().map(|frame| self.start(frame)) {
                Some(Ok(frame)) => self.in_flight.push_back(frame),
                Some(Err(error)) => {
                    self.failure = Some(error);
                    self.frames = None;
                }
                None => self.frames = None,
            }
        }
        match self.in_flight.pop_front() {
            Some(InFlight::Done(outputs)) => Some(Ok(outputs)),
            Some(InFlight::InStream) => Some(poll_frame(&self.pipeline, self.stream.as_ref()?)),
            // A node that feeds no output may still fail.
            None => self.failure.take().or_else(|| self.stream.as_ref()?.wait(None).err()).map(Err),
        }
    }
}

impl<I: Iterator<Item: Frame>> Iterator for Map<I> {
    type Item = Result<Vec<Tensor>>;

    fn next(&mut self) -> Option<Self::Item> {
        let outputs = self.next_outputs();
        if !matches!(outputs, Some(Ok(_))) {
            self.frames = None;
            self.stream = None;
            self.in_flight.clear();
            self.failure = None;
        }
        outputs
    }
}
