//! Streaming an iterator of frames through a pipeline.

use super::run::Pipeline;
use super::stream::Stream;
use crate::error::{Error, Result};
use crate::tensor::Tensor;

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

/// The outputs for each frame, in order. It ends after the first error.
pub struct Map<I> {
    pipeline: Pipeline,
    /// `None` once the source has ended or failed.
    frames: Option<I>,
    /// `None` if frames run on the caller's thread.
    stream: Option<Stream>,
    ahead: usize,
    in_flight: usize,
    /// The source's error. It is reported after the outputs of the frames before it.
    failure: Option<Error>,
}

impl Pipeline {
    /// Runs each frame, and reads up to `ahead` more meanwhile. Each is copied as it is read, so the
    /// source may reuse its buffer. With 0 there is no copy and no thread.
    pub fn map<I: IntoIterator<Item: Frame>>(
        &self,
        frames: I,
        ahead: usize,
    ) -> Result<Map<I::IntoIter>> {
        let is_threaded = ahead > 0 && !self.graph.outputs.is_empty();
        // `ahead` bounds the frames in flight, so the stream needs no bound of its own.
        let stream = if is_threaded { Some(self.stream(Some(usize::MAX))?) } else { None };
        Ok(Map {
            pipeline: self.clone(),
            frames: Some(frames.into_iter()),
            stream,
            ahead,
            in_flight: 0,
            failure: None,
        })
    }
}

fn send_frame(pipeline: &Pipeline, stream: &Stream, frame: impl Frame) -> Result<()> {
    let tensors = frame.tensors()?;
    pipeline.check_input_count(&tensors)?;
    for (port, tensor) in pipeline.inputs().into_iter().zip(&tensors) {
        stream.send(port, tensor, None, None)?;
    }
    Ok(())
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
    fn next_outputs(&mut self) -> Option<Result<Vec<Tensor>>> {
        let Some(stream) = &self.stream else {
            let frame = self.frames.as_mut()?.next()?;
            return Some(frame.tensors().and_then(|inputs| self.pipeline.run(&inputs)));
        };
        while self.in_flight <= self.ahead
            && let Some(frames) = &mut self.frames
        {
            match frames.next().map(|frame| send_frame(&self.pipeline, stream, frame)) {
                Some(Ok(())) => self.in_flight += 1,
                Some(Err(error)) => {
                    self.failure = Some(error);
                    self.frames = None;
                }
                None => self.frames = None,
            }
        }
        if self.in_flight == 0 {
            // A node that feeds no output may still fail.
            let failure = self.failure.take().or_else(|| stream.wait(None).err());
            return failure.map(Err);
        }
        self.in_flight -= 1;
        Some(poll_frame(&self.pipeline, stream))
    }
}

impl<I: Iterator<Item: Frame>> Iterator for Map<I> {
    type Item = Result<Vec<Tensor>>;

    fn next(&mut self) -> Option<Self::Item> {
        let outputs = self.next_outputs();
        if !matches!(outputs, Some(Ok(_))) {
            self.frames = None;
            self.stream = None;
            self.failure = None;
        }
        outputs
    }
}
