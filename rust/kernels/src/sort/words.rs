//! The x86 vectors in which keys are sorted.

use super::keys::Key;
use std::arch::x86_64::*;

/// A vector of 32-bit words, in which a key takes one or two. Every method needs its instruction set.
pub(super) trait Words: Copy {
    /// The words in a vector.
    const COUNT: usize;
    /// The first `words` from memory, which must have that many, and then all ones.
    unsafe fn load(from: *const u32, words: usize) -> Self;
    /// Writes the first `words` to memory, which must have room for that many.
    unsafe fn store(self, to: *mut u32, words: usize);
    unsafe fn splat<K: Key>(key: K) -> Self;
    /// The lesser and the greater of each pair of keys.
    unsafe fn min_max<K>(self, other: Self) -> (Self, Self);
    /// Word `i` of the result is word `i ^ pattern`.
    unsafe fn exchange(self, pattern: usize) -> Self;
    /// `other` in the words whose number has `bit` set.
    unsafe fn blend(self, other: Self, bit: usize) -> Self;
    /// The keys of both in turn: first those of the low halves, and then those of the high ones.
    unsafe fn zip<K>(self, other: Self) -> (Self, Self);
    /// Writes the keys below `pivot` from `left` on, and the rest to end at `right`. It may write a whole
    /// vector at each, and returns the words that went left.
    unsafe fn partition<K>(self, pivot: Self, left: *mut u32, right: *mut u32) -> usize;
}

// Each body needs only AVX-512 and the memory that the trait's method demands.
#[allow(unsafe_op_in_unsafe_fn)]
impl Words for __m512i {
    const COUNT: usize = 16;

    #[inline(always)]
    unsafe fn load(from: *const u32, words: usize) -> Self {
        _mm512_mask_loadu_epi32(_mm512_set1_epi32(-1), ((1u32 << words) - 1) as u16, from.cast())
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u32, words: usize) {
        _mm512_mask_storeu_epi32(to.cast(), ((1u32 << words) - 1) as u16, self)
    }

    #[inline(always)]
    unsafe fn splat<K: Key>(key: K) -> Self {
        if K::BITS == 32 {
            _mm512_set1_epi32(key.into() as i32)
        } else {
            _mm512_set1_epi64(key.into() as i64)
        }
    }

    #[inline(always)]
    unsafe fn min_max<K>(self, b: Self) -> (Self, Self) {
        let low =
            if size_of::<K>() == 4 { _mm512_min_epu32(self, b) } else { _mm512_min_epu64(self, b) };
        // `a ^ b ^ min` is the maximum, and more ports can run that one instruction than can run `max`.
        (low, _mm512_ternarylogic_epi32::<0x96>(self, b, low))
    }

    #[inline(always)]
    unsafe fn exchange(self, pattern: usize) -> Self {
        let numbers = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
        _mm512_permutexvar_epi32(_mm512_xor_si512(numbers, _mm512_set1_epi32(pattern as i32)), self)
    }

    #[inline(always)]
    unsafe fn blend(self, other: Self, bit: usize) -> Self {
        const WORDS_WITH_BIT: [u16; 4] = [0xaaaa, 0xcccc, 0xf0f0, 0xff00];
        _mm512_mask_blend_epi32(WORDS_WITH_BIT[bit.ilog2() as usize], self, other)
    }

    #[inline(always)]
    unsafe fn zip<K>(self, other: Self) -> (Self, Self) {
        crate::transpose::zip_wide::<K>(self, other)
    }

    #[inline(always)]
    unsafe fn partition<K>(self, pivot: Self, left: *mut u32, right: *mut u32) -> usize {
        let below;
        let above;
        let words_below;
        if size_of::<K>() == 4 {
            let is_below = _mm512_cmplt_epu32_mask(self, pivot);
            below = _mm512_maskz_compress_epi32(is_below, self);
            above = _mm512_maskz_compress_epi32(!is_below, self);
            words_below = is_below.count_ones() as usize;
        } else {
            let is_below = _mm512_cmplt_epu64_mask(self, pivot);
            below = _mm512_maskz_compress_epi64(is_below, self);
            above = _mm512_maskz_compress_epi64(!is_below, self);
            words_below = 2 * is_below.count_ones() as usize;
        }
        _mm512_storeu_si512(left.cast(), below);
        let above_mask = (0xffff_u32 >> words_below) as u16;
        _mm512_mask_storeu_epi32(right.sub(16 - words_below).cast(), above_mask, above);
        words_below
    }
}

/// For each set of the eight words, as a bit mask, the permutation that puts those words first.
static SET_FIRST: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut entry = 0;
    while entry < 256 * 8 {
        let set = entry / 8;
        let word = entry % 8;
        let members_before = (set as u32 & ((1 << word) - 1)).count_ones() as usize;
        let place = if set >> word & 1 == 1 {
            members_before
        } else {
            (set as u32).count_ones() as usize + word - members_before
        };
        table[set][place] = word as u8;
        entry += 1;
    }
    table
};

/// All ones in each key of `a` that is greater than that of `b`. It needs AVX2, which compares only
/// signed integers.
#[inline(always)]
unsafe fn is_greater<K>(a: __m256i, b: __m256i) -> __m256i {
    // SAFETY: these intrinsics touch no memory, and the caller has AVX2.
    unsafe {
        let sign = if size_of::<K>() == 4 {
            _mm256_set1_epi32(i32::MIN)
        } else {
            _mm256_set1_epi64x(i64::MIN)
        };
        let a = _mm256_xor_si256(a, sign);
        let b = _mm256_xor_si256(b, sign);
        if size_of::<K>() == 4 { _mm256_cmpgt_epi32(a, b) } else { _mm256_cmpgt_epi64(a, b) }
    }
}

const WORD_NUMBERS: [i32; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

// Each body needs only AVX2 and the memory that the trait's method demands.
#[allow(unsafe_op_in_unsafe_fn)]
impl Words for __m256i {
    const COUNT: usize = 8;

    #[inline(always)]
    unsafe fn load(from: *const u32, words: usize) -> Self {
        if words == 8 {
            return _mm256_loadu_si256(from.cast());
        }
        let mut padded = [u32::MAX; 8];
        from.copy_to_nonoverlapping(padded.as_mut_ptr(), words);
        _mm256_loadu_si256(padded.as_ptr().cast())
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u32, words: usize) {
        if words == 8 {
            _mm256_storeu_si256(to.cast(), self)
        } else {
            to.copy_from_nonoverlapping((&raw const self).cast(), words)
        }
    }

    #[inline(always)]
    unsafe fn splat<K: Key>(key: K) -> Self {
        if K::BITS == 32 {
            _mm256_set1_epi32(key.into() as i32)
        } else {
            _mm256_set1_epi64x(key.into() as i64)
        }
    }

    #[inline(always)]
    unsafe fn min_max<K>(self, b: Self) -> (Self, Self) {
        if size_of::<K>() == 4 {
            return (_mm256_min_epu32(self, b), _mm256_max_epu32(self, b));
        }
        let swap = _mm256_and_si256(_mm256_xor_si256(self, b), is_greater::<K>(self, b));
        (_mm256_xor_si256(self, swap), _mm256_xor_si256(b, swap))
    }

    #[inline(always)]
    unsafe fn exchange(self, pattern: usize) -> Self {
        let numbers = Self::load(WORD_NUMBERS.as_ptr().cast(), 8);
        let sources = _mm256_xor_si256(numbers, _mm256_set1_epi32(pattern as i32));
        _mm256_permutevar8x32_epi32(self, sources)
    }

    #[inline(always)]
    unsafe fn blend(self, other: Self, bit: usize) -> Self {
        match bit {
            1 => _mm256_blend_epi32::<0xaa>(self, other),
            2 => _mm256_blend_epi32::<0xcc>(self, other),
            _ => _mm256_blend_epi32::<0xf0>(self, other),
        }
    }

    #[inline(always)]
    unsafe fn zip<K>(self, b: Self) -> (Self, Self) {
        let (low, high) = match size_of::<K>() {
            4 => (_mm256_unpacklo_epi32(self, b), _mm256_unpackhi_epi32(self, b)),
            _ => (_mm256_unpacklo_epi64(self, b), _mm256_unpackhi_epi64(self, b)),
        };
        (_mm256_permute2x128_si256::<0x20>(low, high), _mm256_permute2x128_si256::<0x31>(low, high))
    }

    #[inline(always)]
    unsafe fn partition<K>(self, pivot: Self, left: *mut u32, right: *mut u32) -> usize {
        let is_below = _mm256_movemask_ps(_mm256_castsi256_ps(is_greater::<K>(pivot, self))) as u8;
        let sources =
            _mm256_cvtepu8_epi32(_mm_loadu_si64(SET_FIRST[usize::from(is_below)].as_ptr()));
        // The same vector goes to both sides, and each keeps only its own end of it.
        let partitioned = _mm256_permutevar8x32_epi32(self, sources);
        _mm256_storeu_si256(left.cast(), partitioned);
        _mm256_storeu_si256(right.sub(8).cast(), partitioned);
        is_below.count_ones() as usize
    }
}
