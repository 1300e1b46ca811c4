//! Where a tensor lives.

use crate::error::{Error, Result};
use std::fmt;

#[cfg(feature = "cuda")]
thread_local! {
    /// The GPU that plain `"cuda"` means on this thread.
    pub(crate) static CURRENT_GPU: std::cell::Cell<u32> = const { std::cell::Cell::new(0) };
}

/// A place for tensors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// Main memory.
    #[default]
    Cpu,
    /// An NVIDIA GPU, by its number. It needs the `cuda` feature.
    Cuda(u32),
}

impl Device {
    /// Its number, if it is a GPU.
    pub fn ordinal(self) -> Option<u32> {
        if let Device::Cuda(ordinal) = self { Some(ordinal) } else { None }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Device::Cpu => f.write_str("cpu"),
            Device::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
        }
    }
}

impl std::str::FromStr for Device {
    type Err = Error;

    /// Parses `cpu`, `cuda:N`, or `cuda` for this thread's current GPU.
    fn from_str(name: &str) -> Result<Device> {
        match (name, name.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok())) {
            ("cpu", _) => Ok(Device::Cpu),
            ("cuda", _) => with_cuda!(Ok(Device::Cuda(CURRENT_GPU.get()))),
            (_, Some(ordinal)) => Ok(Device::Cuda(ordinal)),
            _ => bail!(
                Value,
                "device: {name:?} is not a device; use \"cpu\", \"cuda\" or \"cuda:N\""
            ),
        }
    }
}
