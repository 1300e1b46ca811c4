//! What every block format provides.

use crate::plain::Plain;
use crate::vector::Vector;
use crate::wide::Simd;

/// Unpacked values have a scale for each run of this many, the fewest that share one in any format.
pub(crate) const RUN: usize = 16;

/// A little-endian float16.
pub(super) type Half = [u8; 2];

/// Room for unpacked values. Each is its level times its run's scale, plus its run's offset.
pub(super) struct Unpacked<'a> {
    pub levels: &'a mut [i8],
    pub scales: &'a mut [f32],
    /// Only the formats that have offsets write these.
    pub offsets: &'a mut [f32],
}

/// One block, as a file has it. Its fields are all bytes, so it may be at any address.
pub(super) trait Block: Plain {
    /// GGUF's name for the format, in lower case.
    const NAME: &str;
    /// The format's number in a GGUF file.
    const TYPE_ID: u32;
    /// The values in a block.
    const VALUES: usize;
    const HAS_OFFSETS: bool;

    /// Fills room for exactly one block's values. It must be `#[inline(always)]`.
    fn unpack<V: Vector>(&self, simd: Simd<V>, out: Unpacked);
}

/// Declares a block: a `#[repr(C)]` struct of arrays of bytes.
macro_rules! block {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        #[repr(C)]
        pub(super) struct $name {
            $($(#[$field_doc])* pub $field: $type,)+
        }

        const _: () = assert!(align_of::<$name>() == 1);

        // SAFETY: the fields are integers of one byte or arrays of them, which leave no padding.
        unsafe impl crate::plain::Plain for $name {}
    };
}
pub(super) use block;
