//! Bounded views of strided memory, for the kernels that must not copy their operands.

/// A strided array to read. Its type is known only by its size.
#[derive(Clone, Copy, Debug)]
pub struct Strided<'a> {
    origin: *const u8,
    shape: &'a [usize],
    strides: &'a [isize],
    itemsize: usize,
}

// SAFETY: it stands for shared borrows of bytes that nothing writes meanwhile.
unsafe impl Send for Strided<'_> {}
// SAFETY: its methods only read those bytes.
unsafe impl Sync for Strided<'_> {}

impl<'a> Strided<'a> {
    /// The array whose element zero is at `origin`. The strides are in bytes.
    ///
    /// # Safety
    ///
    /// For `'a`, every element lies in one allocation, is initialised, and is not written.
    #[inline]
    pub unsafe fn new(
        origin: *const u8,
        shape: &'a [usize],
        strides: &'a [isize],
        itemsize: usize,
    ) -> Self {
        assert!(shape.len() == strides.len(), "each axis has one stride");
        Strided { origin, shape, strides, itemsize }
    }

    /// The length of each axis.
    #[inline(always)]
    pub fn shape(&self) -> &'a [usize] {
        self.shape
    }

    /// The bytes in one element.
    #[inline(always)]
    pub fn itemsize(&self) -> usize {
        self.itemsize
    }

    #[inline(always)]
    pub(crate) fn origin(&self) -> *const u8 {
        self.origin
    }

    #[inline(always)]
    pub(crate) fn strides(&self) -> &'a [isize] {
        self.strides
    }

    /// The bytes that the axes from `first_axis` on cover, if those are row-major and dense.
    #[inline]
    pub(crate) fn dense_bytes_from(&self, first_axis: usize) -> Option<usize> {
        let mut bytes = self.itemsize;
        let mut is_dense = true;
        for axis in (first_axis..self.shape.len()).rev() {
            is_dense &= self.shape[axis] == 1 || self.strides[axis] == bytes as isize;
            bytes *= self.shape[axis];
        }
        (is_dense || bytes == 0).then_some(bytes)
    }

    /// All of its bytes, if it is row-major and dense. They need not be aligned.
    #[inline]
    pub fn as_bytes(&self) -> Option<&'a [u8]> {
        let len = self.dense_bytes_from(0)?;
        if len == 0 {
            return Some(&[]);
        }
        // SAFETY: dense elements leave no gap, so each of these bytes is an element's.
        Some(unsafe { std::slice::from_raw_parts(self.origin, len) })
    }

    /// Whether an element at this offset from element zero lies between the lowest and the highest.
    pub(crate) fn spans(&self, offset: isize) -> bool {
        let mut lowest = 0;
        let mut highest = 0;
        for (&extent, &stride) in self.shape.iter().zip(self.strides) {
            let length = stride * (extent as isize - 1);
            lowest += length.min(0);
            highest += length.max(0);
        }
        (lowest..=highest).contains(&offset)
    }
}

/// A strided array to write. Threads share it, so writing through it is `unsafe`.
#[derive(Debug)]
pub struct StridedMut<'a>(Strided<'a>);

impl<'a> StridedMut<'a> {
    /// The array whose element zero is at `origin`. The strides are in bytes.
    ///
    /// # Safety
    ///
    /// For `'a`, every element lies in one allocation, may be written, and is used by nothing else.
    #[inline]
    pub unsafe fn new(
        origin: *mut u8,
        shape: &'a [usize],
        strides: &'a [isize],
        itemsize: usize,
    ) -> Self {
        StridedMut(Strided { origin, shape, strides, itemsize })
    }

    /// Where its elements are. They must not be read through the result.
    pub(crate) fn geometry(&self) -> Strided<'a> {
        self.0
    }
}
