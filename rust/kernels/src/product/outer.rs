//! The product of each element of one vector with each of another.

use crate::isa::Isa;
use crate::kernel::Elem;
use crate::output::Output;
use crate::plain::cast;
use crate::real::Float;
use crate::safe_kernel::SafeKernel;

/// Writes `row` times each element of `column` in turn. Both are aligned, and have float32 or float64.
pub fn outer(isa: Isa, elem: Elem, column: &[u8], row: &[u8], out: Output<u8>) {
    match elem {
        Elem::F32 => {
            isa.run(Outer::<f32> { column: cast(column), row: cast(row), out: out.cast() })
        }
        Elem::F64 => {
            isa.run(Outer::<f64> { column: cast(column), row: cast(row), out: out.cast() })
        }
        other => panic!("there is no outer product of {other:?}"),
    }
}

struct Outer<'a, T> {
    column: &'a [T],
    row: &'a [T],
    out: Output<'a, T>,
}

impl<T: Float> SafeKernel for Outer<'_, T> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Outer { column, row, mut out } = self;
        for &factor in column {
            out.write_with(row.len(), |at| factor * row[at]);
        }
    }
}
