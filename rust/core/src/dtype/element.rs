//! The Rust types that tensors hold.

use super::DType;

/// A Rust type that is stored as a [`DType`].
///
/// # Safety
///
/// The type must have the dtype's size and no padding, and `read` must accept any bytes. Every bit
/// pattern must be a valid value, except for `bool`, whose bytes are checked before they are borrowed.
pub unsafe trait Element: Copy + Send + Sync + 'static {
    /// The dtype.
    const DTYPE: DType;

    /// Reads a value from bytes of the dtype's size.
    fn read(bytes: &[u8]) -> Self;
}

macro_rules! elements {
    ($($ty:ty: $dtype:ident),+) => {$(
        // SAFETY: a primitive number has no padding, and every bit pattern is a value.
        unsafe impl Element for $ty {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn read(bytes: &[u8]) -> Self {
                Self::from_ne_bytes(*bytes.first_chunk().expect("the bytes hold an element"))
            }
        }
    )+};
}
elements!(i8: I8, i16: I16, i32: I32, i64: I64, u8: U8, u16: U16, u32: U32, u64: U64, f32: F32, f64: F64);

#[cfg(feature = "half")]
elements!(half::f16: F16, half::bf16: BF16);

// SAFETY: a `bool` is one byte, and `read` takes any byte.
unsafe impl Element for bool {
    const DTYPE: DType = DType::Bool;

    fn read(bytes: &[u8]) -> bool {
        bytes[0] != 0
    }
}
