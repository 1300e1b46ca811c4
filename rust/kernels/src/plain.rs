//! Types that are nothing but their bytes, and checked casts between slices of them.

/// A type whose values are exactly its bit patterns.
///
/// # Safety
///
/// The type is not empty, has no padding and no pointers, and every bit pattern is a value of it.
pub unsafe trait Plain: Copy + Send + Sync + 'static {}

macro_rules! numbers {
    ($($T:ty),+) => {$(
        // SAFETY: a primitive number has no padding, and every bit pattern is a value.
        unsafe impl Plain for $T {}
    )+};
}
numbers!(i8, i16, i32, i64, u8, u16, u32, u64, f32, f64);

macro_rules! arrays {
    ($($len:literal),+) => {$(
        // SAFETY: an array has no padding between its elements, each of which is plain.
        unsafe impl<T: Plain> Plain for [T; $len] {}
    )+};
}
arrays!(1, 2, 4, 8, 16);

/// How many values of `T` fill the `bytes` at `start`.
///
/// # Panics
///
/// If they are misaligned for `T`, or are not a whole number of values.
#[inline(always)]
pub(crate) fn count_of<T>(start: *const T, bytes: usize) -> usize {
    assert!(start.is_aligned(), "the memory is misaligned for the type of its cast");
    assert!(bytes.is_multiple_of(size_of::<T>()), "a cast leaves part of an element");
    bytes / size_of::<T>()
}

/// The same bytes as values of another type.
///
/// # Panics
///
/// If they are misaligned for `U`, or are not a whole number of values.
#[inline(always)]
pub fn cast<T: Plain, U: Plain>(values: &[T]) -> &[U] {
    if values.is_empty() {
        return &[];
    }
    let start = values.as_ptr().cast::<U>();
    let len = count_of(start, size_of_val(values));
    // SAFETY: these are the same bytes, they are aligned, and any bytes are values of `U`.
    unsafe { std::slice::from_raw_parts(start, len) }
}

/// As [`cast`], to write.
#[inline(always)]
pub fn cast_mut<T: Plain, U: Plain>(values: &mut [T]) -> &mut [U] {
    if values.is_empty() {
        return &mut [];
    }
    let bytes = size_of_val(values);
    let start = values.as_mut_ptr().cast::<U>();
    let len = count_of(start, bytes);
    // SAFETY: these are the same bytes, they are aligned, and any bytes are values of both types.
    unsafe { std::slice::from_raw_parts_mut(start, len) }
}
