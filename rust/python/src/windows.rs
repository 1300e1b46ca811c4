//! Views of sliding windows.

use crate::args::{Ints, Shape, axes};
use crate::error::{Result, raise};
use crate::operand::Input;
use crate::tensor::{PyTensor, wrap};
use pyo3::prelude::*;

/// A read-only view of every window of `window_shape` that fits in `x`.
///
/// The window has a length for each axis in `axis`, or for every axis. In the result those axes
/// count the positions of the window, and the window's own axes come last. Windows overlap, so
/// `writeable=True` raises ValueError. `subok` changes nothing.
///
/// ```pycon
/// >>> windows = ndrs.sliding_window_view(ndrs.arange(5), 3)
/// >>> windows.tolist()
/// [[0, 1, 2], [1, 2, 3], [2, 3, 4]]
/// >>> windows.mean(axis=-1).tolist()
/// [1.0, 2.0, 3.0]
/// ```
#[pyfunction]
#[pyo3(signature = (x, window_shape, axis=None, *, subok=false, writeable=false))]
#[allow(unused_variables)] // A tensor has no subclasses for `subok` to keep.
fn sliding_window_view(
    x: Input,
    window_shape: Shape,
    axis: Option<Ints>,
    subok: bool,
    writeable: bool,
) -> Result<PyTensor> {
    if writeable {
        raise!(PyValueError, "sliding_window_view: windows overlap, so they cannot be writeable");
    }
    wrap(x.sliding_window_view(&window_shape.0, axes(&axis)))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, sliding_window_view);
    Ok(())
}
