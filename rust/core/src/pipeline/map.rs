//! Streaming an iterator of frames through a pipeline.

use super::{Pipeline, Stream};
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
    /// `None` once there are no more.
    frames: Option<I>,
    stream: Option<Stream>,
    ahead: usize,
    in_flight: usize,
    /// Why there are no more frames. It is reported after those before it.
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
        let threaded = ahead > 0 && !self.0.outputs.is_empty();
        let stream = threaded.then(|| self.stream(Some(usize::MAX))).transpose()?;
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

impl<I: Iterator<Item: Frame>> Map<I> {
    fn step(&mut self) -> Option<Result<Vec<Tensor>>> {
        let Some(stream) = &self.stream else {
            return Some(
                self.frames.as_mut()?.next()?.tensors().and_then(|frame| self.pipeline.run(&frame)),
            );
        };
        while self.in_flight <= self.ahead
            && let Some(frames) = &mut self.frames
        {
            let send = |frame: Vec<Tensor>| {
                self.pipeline.check_count(&frame)?;
                self.pipeline
                    .inputs()
                    .into_iter()
                    .zip(&frame)
                    .try_for_each(|(port, tensor)| stream.send(port, tensor, None, None))
            };
            match frames.next().map(|frame| frame.tensors().and_then(send)) {
                Some(Ok(())) => self.in_flight += 1,
                end => (self.frames, self.failure) = (None, end.and_then(Result::err)),
            }
        }
        if self.in_flight == 0 {
            // A node that feeds no output may still fail.
            return self.failure.take().or_else(|| stream.wait(None).err()).map(Err);
        }
        self.in_flight -= 1;
        let poll = |port| {
            Ok(stream.poll(port, None)?.expect("an open stream has an output for each frame").1)
        };
        Some(self.pipeline.outputs().into_iter().map(poll).collect())
    }
}

impl<I: Iterator<Item: Frame>> Iterator for Map<I> {
    type Item = Result<Vec<Tensor>>;

    fn next(&mut self) -> Option<Self::Item> {
        let step = self.step();
        if !matches!(step, Some(Ok(_))) {
            (self.frames, self.stream) = (None, None);
        }
        step
    }
}
