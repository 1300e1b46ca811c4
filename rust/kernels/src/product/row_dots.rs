//! The dot product of each row of one matrix with the same row of another.

use super::dot_kernel::dot;
use super::element::Element;
use crate::isa::Isa;
use crate::kernel::Elem;
use crate::output::Output;
use crate::plain::cast;
use crate::vector::{Vector, VectorBody};

/// Writes a dot product for each row of `len` values, and returns whether all of them are finite.
///
/// The two matrices are row-major and aligned, and have float32 or float64.
pub fn row_dots(isa: Isa, elem: Elem, operands: [&[u8]; 2], len: usize, out: Output<u8>) -> bool {
    match elem {
        Elem::F32 => typed::<f32>(isa, operands, len, out.cast()),
        Elem::F64 => typed::<f64>(isa, operands, len, out.cast()),
        other => panic!("there are no row products of {other:?}"),
    }
}

fn typed<T>(isa: Isa, [left, right]: [&[u8]; 2], len: usize, mut out: Output<T>) -> bool
where
    T: Element + Into<f64>,
{
    let rows = RowPairs { left: cast(left), right: cast(right), len, out: &mut out };
    // SAFETY: the kernel checks its own bounds, and `isa` proves that the processor has the vectors.
    unsafe { isa.vectorise::<RowPairs<T>, RowDots>()(rows) };
    out.written().iter().fold(true, |all, &sum| all & sum.into().is_finite())
}

struct RowPairs<'a, 'b, T> {
    left: &'a [T],
    right: &'a [T],
    len: usize,
    out: &'a mut Output<'b, T>,
}

struct RowDots;

impl<T: Element> VectorBody<RowPairs<'_, '_, T>> for RowDots {
    #[inline(always)]
    unsafe fn run<V: Vector, const HALF: usize>(RowPairs { left, right, len, out }: RowPairs<T>) {
        for (left, right) in left.chunks_exact(len).zip(right.chunks_exact(len)) {
            // SAFETY: the processor has `V`, and both rows have `len` values.
            out.push(unsafe { dot::<T, V>(left.as_ptr(), right.as_ptr(), len) });
        }
    }
}
