//! Products of bfloat16 with AVX-512's instruction that multiplies two steps of the depth in each lane.
//!
//! The instruction sums in float32, but takes subnormal numbers for zero. So the operands are searched as
//! they are read, and one that could give such a number is multiplied again as float32.

use super::codec::{Codes, Uncoded};
use super::dot_kernel::{DotKernel, Dots, Inputs, STRIP_ROWS, Upcoming};
use super::element::Arithmetic;
use super::source::{Order, Room, Source, Window};
use super::sums::Sums;
use crate::isa::Isa;
use crate::vector::Vector;
use std::arch::asm;
use std::arch::x86_64::*;
use std::cell::Cell;
use std::mem::transmute_copy;
use std::sync::LazyLock;

/// The bits of 2⁻⁵⁶. From there up a bfloat16 is a multiple of 2⁻⁶³, so every product and every sum is a
/// multiple of the least normal float32.
const LEAST_SAFE: i16 = (127 - 56) << 7;

/// Whether to multiply in pairs. Only AMD's processors issue the instruction as often as a multiply-add.
pub(super) fn is_quicker(isa: Isa) -> bool {
    static IS_QUICK: LazyLock<bool> = LazyLock::new(|| {
        #[allow(unused_unsafe)] // Newer compilers count it as safe.
        // SAFETY: every x86-64 processor has this instruction.
        let vendor = unsafe { __cpuid(0) };
        vendor.ebx.to_le_bytes() == *b"Auth" && is_x86_feature_detected!("avx512bf16")
    });
    isa.is_avx512() && *IS_QUICK
}

/// Each lane of an operand holds two bfloat16. It may be used only if [`is_quicker`].
pub(super) struct InPairs;

impl Arithmetic for InPairs {
    type Value = f32;

    #[inline(always)]
    fn runs_on<V: Vector>() -> bool {
        size_of::<V>() == size_of::<__m512>()
    }

    #[inline(always)]
    unsafe fn accumulate<V: Vector>(a: V, b: V, sums: V) -> V {
        // SAFETY: the vectors are AVX-512's, and the processor has the instruction.
        unsafe {
            transmute_copy(&dot_pairs(
                transmute_copy(&a),
                transmute_copy(&b),
                transmute_copy(&sums),
            ))
        }
    }
}

/// It is assembly because the intrinsic is not inlined into code that is compiled for plain AVX-512.
#[target_feature(enable = "avx512f")]
#[inline]
unsafe fn dot_pairs(a: __m512, b: __m512, mut sums: __m512) -> __m512 {
    // SAFETY: the processor has the instruction, which touches no memory.
    unsafe {
        asm!(
            "vdpbf16ps {}, {}, {}",
            inout(zmm_reg) sums,
            in(zmm_reg) a,
            in(zmm_reg) b,
            options(pure, nomem, nostack, preserves_flags),
        )
    };
    sums
}

/// A matrix of bfloat16, each of whose steps is two of the real depth. It may be made only if
/// [`is_quicker`].
pub(super) struct Pairs {
    pub isa: Isa,
    pub codes: Codes,
    pub order: Order,
    /// The real depth. If it is odd, the last pair ends in a zero.
    pub depth: usize,
    /// Whether a value that was read is too small for the instruction.
    pub has_tiny_value: Cell<bool>,
}

impl Source<f32> for Pairs {
    fn order(&self) -> Order {
        self.order
    }

    unsafe fn decode(&self, window: Window, room: Room<f32>) {
        let needed = (window.rows.len() - 1) * room.pitch + window.cols.len().next_multiple_of(16);
        assert!(needed <= room.values.len(), "the room is too small");
        // SAFETY: the processor has AVX-512, the matrix has the window, and the room holds it.
        unsafe { self.copy_pairs(window, room) }
    }

    fn has_dots(&self) -> bool {
        self.order == Order::ByLine && self.depth.is_multiple_of(2)
    }

    unsafe fn dots(&self, window: Window, inputs: Inputs<f32>, out: Sums<f32>) {
        let row_bytes = window.cols.len() * size_of::<f32>();
        let is_dense = self.codes.pitch == row_bytes as isize;
        // Each strip is searched while it is still in the cache.
        for first in window.rows.clone().step_by(STRIP_ROWS) {
            let rows = first..window.rows.end.min(first + STRIP_ROWS);
            let upcoming = Upcoming {
                start: self.codes.row(rows.end),
                bytes_per_strip: if is_dense { STRIP_ROWS * row_bytes } else { 0 },
            };
            let out = out.starting_at(0, first - window.rows.start);
            let cols = window.cols.clone();
            let dots = Dots { weights: self.codes, rows, cols, inputs, out, upcoming };
            // SAFETY: the matrix has the strip, in whole pairs, and the inputs and sums match it. The
            // processor has AVX-512, whose loads need no alignment, and the instruction.
            unsafe {
                self.isa.vectorise::<&Dots<f32>, DotKernel<Uncoded<f32>, InPairs>>()(&dots);
                self.search(Window { rows: dots.rows, cols: dots.cols });
            }
        }
    }
}

/// The mask of the first lanes of 32.
#[inline(always)]
fn first_lanes(count: usize) -> u32 {
    ((1u64 << count.min(32)) - 1) as u32
}

/// The least magnitude that each lane has seen, less one, so that zero wraps round to be the greatest.
#[derive(Clone, Copy)]
struct Least(__m512i);

impl Least {
    #[target_feature(enable = "avx512f")]
    #[inline]
    fn new() -> Least {
        Least(_mm512_set1_epi16(-1))
    }

    #[target_feature(enable = "avx512bw")]
    #[inline]
    fn see(&mut self, values: __m512i) {
        let magnitudes = _mm512_and_si512(values, _mm512_set1_epi16(i16::MAX));
        self.0 = _mm512_min_epu16(self.0, _mm512_sub_epi16(magnitudes, _mm512_set1_epi16(1)));
    }

    #[target_feature(enable = "avx512bw")]
    #[inline]
    fn is_tiny(self) -> bool {
        _mm512_cmplt_epu16_mask(self.0, _mm512_set1_epi16(LEAST_SAFE - 1)) != 0
    }
}

impl Pairs {
    /// Looks for tiny values in a window.
    ///
    /// # Safety
    ///
    /// The matrix is stored by line, and has the window in whole pairs.
    #[target_feature(enable = "avx512f,avx512bw")]
    unsafe fn search(&self, Window { rows, cols }: Window) {
        let whole_vectors = cols.len() / 16;
        let mask = first_lanes(cols.len() % 16 * 2);
        // Two sets of lanes take turns, so that neither waits for its last comparison.
        let mut least = [Least::new(); 2];
        for row in rows {
            let start =
                self.codes.row(row).cast::<u32>().wrapping_add(cols.start).cast::<__m512i>();
            // SAFETY: the whole vectors and the mask end within the row.
            unsafe {
                for vector in 0..whole_vectors {
                    least[0].see(_mm512_loadu_si512(start.add(vector)));
                    least.swap(0, 1);
                }
                least[0].see(_mm512_maskz_loadu_epi16(mask, start.add(whole_vectors).cast()));
            }
        }
        if least[0].is_tiny() || least[1].is_tiny() {
            self.has_tiny_value.set(true);
        }
    }

    /// # Safety
    ///
    /// The matrix has the window, and there is room for its rows in whole vectors.
    #[target_feature(enable = "avx512f,avx512bw,avx512vl")]
    unsafe fn copy_pairs(&self, Window { rows, cols }: Window, room: Room<f32>) {
        let mut least = Least::new();
        for (index, row) in rows.enumerate() {
            let target = room.values[index * room.pitch..].as_mut_ptr();
            for offset in (0..cols.len()).step_by(16) {
                let col = cols.start + offset;
                let pairs = match self.order {
                    Order::ByLine => {
                        let mask = first_lanes(self.depth.min(2 * cols.end) - 2 * col);
                        let from = self.codes.row(row).cast::<i16>().wrapping_add(2 * col);
                        // SAFETY: the mask ends within the row.
                        unsafe { _mm512_maskz_loadu_epi16(mask, from) }
                    }
                    Order::ByStep => {
                        let load_step = |step: usize| {
                            let count = if step < self.depth { cols.end - col } else { 0 };
                            let from = self.codes.row(step).cast::<i16>().wrapping_add(col);
                            // SAFETY: the mask ends within the row, and is empty past the last row.
                            let codes = unsafe {
                                _mm256_maskz_loadu_epi16(first_lanes(count) as u16, from)
                            };
                            _mm512_cvtepu16_epi32(codes)
                        };
                        let second = _mm512_slli_epi32::<16>(load_step(2 * row + 1));
                        _mm512_or_si512(load_step(2 * row), second)
                    }
                };
                least.see(pairs);
                // SAFETY: there is room for the row in whole vectors.
                unsafe { _mm512_storeu_si512(target.add(offset).cast(), pairs) };
            }
        }
        if least.is_tiny() {
            self.has_tiny_value.set(true);
        }
    }
}
