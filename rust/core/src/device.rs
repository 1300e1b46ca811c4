//! Where a tensor lives.

use crate::error::{Error, Result};
use std::fmt;

#[cfg(feature = "cuda")]
thread_local! {
    /// The GPU that plain `"cuda"` means on this thread.
    pub(crate) static CURRENT_GPU: std::cell::Cell<u32> = const { std::cell::Cell::new(0) };
}

/// The processor whose memory holds a tensor.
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
    /// The GPU's number, or `None` for the CPU.
    pub fn ordinal(self) -> Option<u32> {
        if let Device::Cuda(ordinal) = self { Some(ordinal) } else { None }
    }

    /// Refuses an op that has no GPU form, unless this is the CPU.
    #[inline]
    pub(crate) fn check_cpu(self, op: &str) -> Result<()> {
        if self != Device::Cpu {
            bail!(Device, "{op}: not supported on {self}; move the tensors to the CPU with to()");
        }
        Ok(())
    }

    /// Refuses an op whose tensors are on this device and on another.
    #[inline]
    pub(crate) fn check_same(self, op: &str, other: Device) -> Result<()> {
        if self != other {
            bail!(Value, "{op}: the tensors are on {self} and {other}; move one with to()");
        }
        Ok(())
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
        if name == "cpu" {
            return Ok(Device::Cpu);
        }
        if name == "cuda" {
            return with_cuda!(Ok(Device::Cuda(CURRENT_GPU.get())));
        }
        match name.strip_prefix("cuda:").map(str::parse) {
            Some(Ok(ordinal)) => Ok(Device::Cuda(ordinal)),
            _ => bail!(
                Value,
                "device: {name:?} is not a device; use \"cpu\", \"cuda\" or \"cuda:N\""
            ),
        }
    }
}
