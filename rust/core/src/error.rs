//! The one error type.

use std::path::PathBuf;

/// What went wrong. Each message starts with the op, and names the shapes, dtypes or file at fault.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument has a bad value, such as a shape that does not broadcast; or a file is damaged.
    #[error("{0}")]
    Value(String),
    /// The op does not take this dtype.
    #[error("{0}")]
    Type(String),
    /// An index is out of range.
    #[error("{0}")]
    Index(String),
    /// An axis is out of range.
    #[error("{op}: axis {axis} is out of bounds for a tensor of rank {rank}")]
    #[allow(missing_docs)]
    Axis { op: &'static str, axis: isize, rank: usize },
    /// A number does not fit its dtype.
    #[error("{0}")]
    Overflow(String),
    /// A function of `linalg` has no answer for a matrix, such as the inverse of a singular one.
    #[error("{0}")]
    LinAlg(String),
    /// An allocation failed.
    #[error("{0}")]
    Memory(String),
    /// Memory cannot be shared as asked, or a guard holds it.
    #[error("{0}")]
    Buffer(String),
    /// A GPU or its libraries are missing, or have failed.
    #[error("{0}")]
    Device(String),
    /// A GPU kernel does not compile. The message holds the compiler's log.
    #[error("{0}")]
    Compile(String),
    /// The system refused to read or write a file.
    #[error("{}: {source}", path.display())]
    #[allow(missing_docs)]
    Io { path: PathBuf, source: std::io::Error },
    /// A node of a pipeline failed.
    #[error("pipeline: node {name:?} failed: {source}")]
    #[allow(missing_docs)]
    Node { name: String, source: std::sync::Arc<Error> },
    /// A wait ran out of time.
    #[error("{0}")]
    Timeout(String),
    /// The caller's own code failed, in a kernel or an op that it registered.
    #[error(transparent)]
    External(Box<dyn std::error::Error + Send + Sync>),
}

/// A function for `map_err` that adds `path` to the system's error.
#[cfg(any(feature = "files", feature = "image", feature = "pipeline"))]
pub(crate) fn io_error(path: &std::path::Path) -> impl Fn(std::io::Error) -> Error {
    move |source| Error::Io { path: path.into(), source }
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Makes an [`Error`] from the name of a variant and a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error::$kind(format!($($message)+))
    };
}

/// Returns early with the error that `error!` makes of the same arguments.
macro_rules! bail {
    ($($error:tt)+) => {
        return Err(error!($($error)+))
    };
}

/// Shows a shape as Python does: `()`, `(3,)`, `(2, 3)`.
pub(crate) struct Tuple<'a, T>(pub &'a [T]);

impl<T: std::fmt::Display> std::fmt::Display for Tuple<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let items: Vec<String> = self.0.iter().map(T::to_string).collect();
        let trailing_comma = if items.len() == 1 { "," } else { "" };
        write!(f, "({}{trailing_comma})", items.join(", "))
    }
}
