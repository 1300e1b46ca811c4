//! Unsigned keys that have the order of the values they stand for. NaN is the greatest.

use crate::isa::Isa;
use crate::kernel::Elem;
use crate::plain::Plain;
use crate::safe_kernel::SafeKernel;

/// Short rows are converted to keys and back about this many elements at a time, within the cache.
pub(super) const CONVERTED_AT_ONCE: usize = 4096;

/// Which end comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Direction {
    Ascending,
    Descending,
}

pub(super) trait Key: Plain + Ord + Into<u64> + std::ops::BitXor<Output = Self> {
    const BITS: u32 = 8 * size_of::<Self>() as u32;
    fn truncate(bits: u64) -> Self;
}

macro_rules! keys {
    ($($T:ty),+) => {$(
        impl Key for $T {
            #[inline(always)]
            fn truncate(bits: u64) -> Self {
                bits as $T
            }
        }
    )+};
}
keys!(u8, u16, u32, u64);

/// Whether values become keys, or keys become values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Conversion {
    Encode,
    /// The keys for −0 and 0 tie, and so cannot be decoded.
    EncodeWithOneZero,
    Decode,
}

/// How a type's bits become keys.
#[derive(Clone, Copy)]
pub(super) struct Encoding {
    /// The sign bit, or 0 if there is none.
    pub sign: u64,
    /// For a float, the greatest magnitude that is not NaN.
    pub largest: Option<u64>,
    /// All ones to sort descending, and otherwise 0.
    flip: u64,
}

impl Encoding {
    pub fn new(elem: Elem, direction: Direction) -> Encoding {
        let largest = match elem {
            Elem::E4M3 => Some(0x7e),
            Elem::E5M2 => Some(0x7c),
            Elem::F16 => Some(0x7c00),
            Elem::Bf16 => Some(0x7f80),
            Elem::F32 => Some(f32::INFINITY.to_bits().into()),
            Elem::F64 => Some(f64::INFINITY.to_bits()),
            _ => None,
        };
        let is_signed =
            largest.is_some() || matches!(elem, Elem::I8 | Elem::I16 | Elem::I32 | Elem::I64);
        Encoding {
            sign: u64::from(is_signed) << (8 * elem.width() - 1),
            largest,
            flip: if direction == Direction::Descending { !0 } else { 0 },
        }
    }

    pub fn convert<K: Key>(self, isa: Isa, conversion: Conversion, items: &mut [K]) {
        let values_are_keys = self.sign == 0 && self.flip == 0;
        if !values_are_keys {
            isa.run(Convert { encoding: self, conversion, items })
        }
    }
}

struct Convert<'a, K> {
    encoding: Encoding,
    conversion: Conversion,
    items: &'a mut [K],
}

impl<K: Key> SafeKernel for Convert<'_, K> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Convert { encoding, conversion, items } = self;
        let sign = K::truncate(encoding.sign);
        let flip = K::truncate(encoding.flip);
        let ones = K::truncate(!0);
        let Some(largest) = encoding.largest.map(K::truncate) else {
            // For integers, the conversion is its own inverse.
            for item in items {
                *item = *item ^ sign ^ flip;
            }
            return;
        };
        if conversion == Conversion::Decode {
            for item in items {
                let key = *item ^ flip;
                *item = key ^ if key < sign { ones } else { sign };
            }
            return;
        }
        // A negative float has all of its bits inverted, and any other has its sign bit set.
        let first_negative = match conversion {
            Conversion::EncodeWithOneZero => K::truncate(encoding.sign + 1),
            _ => sign,
        };
        for item in items {
            let bits = *item;
            let key = if bits >= first_negative { bits ^ ones } else { bits.max(bits ^ sign) };
            let magnitude = bits.min(bits ^ sign);
            *item = flip ^ if magnitude > largest { ones } else { key };
        }
    }
}
