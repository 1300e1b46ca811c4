//! Views of the windows that slide over a tensor.

use crate::error::{Result, Tuple};
use crate::layout::{checked_bytes, resolve_axis};
use crate::tensor::Tensor;

impl Tensor {
    /// A read-only view of every window of `window_shape` over the given axes, or over all of them.
    ///
    /// Each of those axes then counts the positions of the window, whose own axes come last. An axis may
    /// be given more than once.
    ///
    /// ```
    /// let windows = ndrs::tensor![1, 2, 3, 4].sliding_window_view(&[3], None)?;
    /// assert_eq!(windows.shape(), [2, 3]);
    /// assert_eq!(windows.to_vec::<i32>()?, [1, 2, 3, 2, 3, 4]);
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn sliding_window_view(
        &self,
        window_shape: &[usize],
        axes: Option<&[isize]>,
    ) -> Result<Tensor> {
        const OP: &str = "sliding_window_view";
        let window = Tuple(window_shape);
        let axis_count = axes.map_or(self.ndim(), <[isize]>::len);
        if window_shape.len() != axis_count {
            bail!(Value, "{OP}: the window {window} needs a length for each of {axis_count} axes");
        }
        let mut layout = self.layout().clone();
        for (number, &len) in window_shape.iter().enumerate() {
            let axis =
                axes.map_or(Ok(number), |axes| resolve_axis(OP, axes[number], self.ndim()))?;
            let Some(last_position) = layout.shape[axis].checked_sub(len) else {
                bail!(Value, "{OP}: the window {window} does not fit shape {}", Tuple(self.shape()))
            };
            layout.shape[axis] = last_position + 1;
            layout.shape.push(len);
            layout.strides.push(self.strides()[axis]);
        }
        checked_bytes(OP, &layout.shape, self.dtype().itemsize())?;
        Ok(self.with(layout).into_read_only())
    }
}
