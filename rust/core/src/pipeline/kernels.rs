//! Users' own kernels, and finding a node's kernel by its name.

use super::built_in::BuiltIn;
use super::graph::Function;
use super::keys::Keys;
use super::value::Options;
use crate::error::Result;
use crate::tensor::Tensor;
use std::collections::HashMap;
use std::sync::Arc;

type UserKernel = Arc<dyn Fn(&[Tensor], &Options) -> Result<Vec<Tensor>> + Send + Sync>;

/// Your own kernels, by name.
#[derive(Clone, Default)]
pub struct Kernels(HashMap<String, UserKernel>);

impl Kernels {
    /// Adds a kernel. It is given a tensor for each input port and the node's options, and returns a
    /// tensor for each output port. Its ops fuse with those of the other nodes.
    pub fn with(
        mut self,
        name: &str,
        kernel: impl Fn(&[Tensor], &Options) -> Result<Vec<Tensor>> + Send + Sync + 'static,
    ) -> Kernels {
        self.0.insert(name.into(), Arc::new(kernel));
        self
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The function of a node with these options and numbers of ports. A user's kernel takes the
    /// place of a built-in one of the same name.
    pub(super) fn instantiate(
        &self,
        name: &str,
        options: &Keys,
        input_count: usize,
        output_count: usize,
    ) -> Result<Function, String> {
        let Some(kernel) = self.0.get(name).cloned() else {
            return BuiltIn::from_name(name)?.instantiate(options, input_count, output_count);
        };
        if input_count == 0 {
            return Err("source nodes, which have no input ports, are not supported".into());
        }
        let options = options.to_options();
        Ok(Box::new(move |inputs| kernel(inputs, &options)))
    }
}
