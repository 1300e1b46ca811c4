//! Element types and their promotion.

mod element;
mod record;
mod scalar;
#[cfg(test)]
mod tests;

pub use element::Element;
pub use record::{Field, Record};
pub(crate) use scalar::Item;
pub use scalar::Scalar;

use crate::error::{Error, Result};
use ndrs_kernels::Elem;
use std::fmt;

/// The family of a [`DType`], in the order in which values may be cast without changing kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Kind {
    Bool,
    Unsigned,
    Signed,
    Float,
    Complex,
    Record,
}

impl Kind {
    /// The letter that NumPy gives as `dtype.kind`.
    pub const fn letter(self) -> char {
        match self {
            Kind::Bool => 'b',
            Kind::Unsigned => 'u',
            Kind::Signed => 'i',
            Kind::Float => 'f',
            Kind::Complex => 'c',
            Kind::Record => 'V',
        }
    }
}

/// Defines [`DType`] from rows of: the variant, its name, its [`Kind`], and the kernels' `Elem`.
macro_rules! dtypes {
    ($($(#[$doc:meta])* $variant:ident $name:literal $kind:ident $elem:ident;)+) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`.")] $(#[$doc])* $variant,)+
            /// Named fields. See [`DType::record`].
            Record(Record),
        }

        impl DType {
            /// Every numeric dtype.
            pub const ALL: &[DType] = &[$(DType::$variant),+];

            /// The name that NumPy or ml_dtypes gives it, or a description of a record.
            pub fn name(self) -> &'static str {
                match self {
                    $(DType::$variant => $name,)+
                    DType::Record(record) => &record.definition().name,
                }
            }

            /// Its family.
            pub const fn kind(self) -> Kind {
                match self {
                    $(DType::$variant => Kind::$kind,)+
                    DType::Record(_) => Kind::Record,
                }
            }

            /// The bytes in one element.
            #[inline]
            pub fn itemsize(self) -> usize {
                // Every op asks several times. A `match` that gave the widths would compile to an
                // indirect jump, and so would this if the two functions below were written here.
                const WIDTHS: &[usize] = &[$(Elem::$elem.width()),+];
                match WIDTHS.get(self.row()) {
                    Some(&width) => width,
                    None => self.record_itemsize(),
                }
            }

            /// Its position in [`ALL`](Self::ALL), or one past the end for a record.
            #[inline]
            fn row(self) -> usize {
                enum Row { $($variant,)+ Record }
                let row = match self {
                    $(DType::$variant => Row::$variant,)+
                    DType::Record(_) => Row::Record,
                };
                row as usize
            }

            #[cold]
            #[inline(never)]
            fn record_itemsize(self) -> usize {
                let DType::Record(record) = self else { unreachable!("a number has a width") };
                record.definition().itemsize
            }

            /// The kernels' name for a numeric dtype.
            pub(crate) const fn elem(self) -> Elem {
                match self {
                    $(DType::$variant => Elem::$elem,)+
                    DType::Record(_) => panic!("records are refused before a kernel is sought"),
                }
            }
        }
    };
}

dtypes! {
    /// One byte, true unless 0.
    Bool "bool" Bool Bool;
    I8 "int8" Signed I8;
    I16 "int16" Signed I16;
    I32 "int32" Signed I32;
    I64 "int64" Signed I64;
    U8 "uint8" Unsigned U8;
    U16 "uint16" Unsigned U16;
    U32 "uint32" Unsigned U32;
    U64 "uint64" Unsigned U64;
    /// It has no infinity, and its largest value is 448.
    F8E4M3 "float8_e4m3fn" Float E4M3;
    F8E5M2 "float8_e5m2" Float E5M2;
    F16 "float16" Float F16;
    BF16 "bfloat16" Float Bf16;
    F32 "float32" Float F32;
    F64 "float64" Float F64;
    C64 "complex64" Complex C64;
    C128 "complex128" Complex C128;
}

/// The limits of a floating-point dtype.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FloatInfo {
    /// The gap between 1 and the next value.
    pub eps: f64,
    /// The largest finite value.
    pub max: f64,
    /// The smallest positive value with full precision.
    pub smallest_normal: f64,
}

impl DType {
    /// Whether this is a record.
    pub const fn is_record(self) -> bool {
        matches!(self, DType::Record(_))
    }

    /// The alignment in bytes of an element, for the kernels that need one.
    pub fn alignment(self) -> usize {
        if self.is_record() { 1 } else { self.itemsize() }
    }

    /// Whether this is a signed or unsigned integer type.
    pub const fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Signed | Kind::Unsigned)
    }

    /// Whether this is a real floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self.kind(), Kind::Float)
    }

    /// Whether this is a complex type.
    pub const fn is_complex(self) -> bool {
        matches!(self.kind(), Kind::Complex)
    }

    /// The dtype of a complex type's parts. Any other dtype is returned unchanged.
    pub const fn real(self) -> DType {
        match self {
            DType::C64 => DType::F32,
            DType::C128 => DType::F64,
            _ => self,
        }
    }

    pub(crate) const fn is_fp8(self) -> bool {
        matches!(self, DType::F8E4M3 | DType::F8E5M2)
    }

    /// Whether this is a float that is stored narrower than it is computed.
    pub(crate) const fn is_narrow(self) -> bool {
        self.is_fp8() || matches!(self, DType::F16 | DType::BF16)
    }

    /// The type in which kernels compute on this one.
    pub(crate) const fn widened(self) -> DType {
        if self.is_narrow() { DType::F32 } else { self }
    }

    /// The dtype of a kind and width. A float is an IEEE one: never bfloat16 or fp8.
    pub fn of(kind: Kind, itemsize: usize) -> Option<DType> {
        let fits = |dtype: &DType| dtype.kind() == kind && dtype.itemsize() == itemsize;
        DType::ALL.iter().copied().find(|dtype| fits(dtype) && !dtype.is_fp8())
    }

    /// The least and greatest values of an integer type.
    pub fn int_range(self) -> Option<(i128, i128)> {
        let bits = 8 * self.itemsize();
        match self.kind() {
            Kind::Signed => Some((-1 << (bits - 1), (1 << (bits - 1)) - 1)),
            Kind::Unsigned => Some((0, (1 << bits) - 1)),
            _ => None,
        }
    }

    /// The limits of a floating-point type.
    pub fn float_info(self) -> Option<FloatInfo> {
        let (mantissa_bits, max, min_exponent) = match self {
            DType::F8E4M3 => (3, 448.0, -6),
            DType::F8E5M2 => (2, 57344.0, -14),
            DType::F16 => (10, 65504.0, -14),
            DType::BF16 => (7, f32::from_bits(0x7f7f_0000).into(), -126),
            DType::F32 => (23, f32::MAX.into(), -126),
            DType::F64 => (52, f64::MAX, -1022),
            _ => return None,
        };
        let power_of_two = |exponent: i64| f64::from_bits(((1023 + exponent) as u64) << 52);
        let eps = power_of_two(-mantissa_bits);
        Some(FloatInfo { eps, max, smallest_normal: power_of_two(min_exponent) })
    }

    /// The dtype that holds both, as in NumPy 2. bfloat16 promotes as float16 does, and the two
    /// together give float32. Beside any other dtype, fp8 counts as float32.
    #[inline]
    pub fn promote(self, other: DType) -> DType {
        if self == other { self } else { self.promote_unlike(other) }
    }

    fn promote_unlike(self, other: DType) -> DType {
        let [a, b] = [self, other].map(|dtype| if dtype.is_fp8() { DType::F32 } else { dtype });
        let (low, high) = if a.kind() <= b.kind() { (a, b) } else { (b, a) };
        if low == DType::Bool || high.is_record() {
            return high;
        }
        if high.is_complex() {
            let part = low.real().promote(high.real());
            return if part == DType::F64 { DType::C128 } else { DType::C64 };
        }
        let needed_bytes = if low.is_narrow() && high.is_narrow() {
            // Neither of float16 and bfloat16 holds the other.
            4
        } else if low.kind() == high.kind() {
            low.itemsize()
        } else {
            // To gain a sign or an exponent without losing bits takes a type twice as wide.
            2 * low.itemsize()
        };
        if needed_bytes <= high.itemsize() {
            return high;
        }
        DType::of(high.kind(), needed_bytes).unwrap_or(DType::F64)
    }

    /// The dtype that holds them all, or bool if there are none.
    pub fn promote_all(dtypes: impl IntoIterator<Item = DType>) -> DType {
        // Promotion is not associative, so the highest kind goes first. float16 holds both int8 and
        // uint8, but not the int16 that those two would give if they were promoted first.
        let mut dtypes: smallvec::SmallVec<[DType; 4]> = dtypes.into_iter().collect();
        dtypes.sort_unstable_by_key(|dtype| std::cmp::Reverse(dtype.kind()));
        dtypes.into_iter().reduce(DType::promote).unwrap_or(DType::Bool)
    }

    /// Refuses a record.
    pub(crate) fn check_numeric(self, op: &str) -> Result<()> {
        if self.is_record() {
            bail!(Type, "{op}: not supported for the record dtype {self}; take a field");
        }
        Ok(())
    }

    /// Refuses a cast to or from a record, or one that would silently drop imaginary parts.
    pub(crate) fn check_cast(self, op: &str, to: DType) -> Result<()> {
        if self != to && (self.is_record() || to.is_record()) {
            bail!(Type, "{op}: cannot cast {self} to {to}");
        }
        if self.is_complex() && !to.is_complex() && to != DType::Bool {
            bail!(
                Type,
                "{op}: casting {self} to {to} would drop the imaginary part; take real() first"
            );
        }
        Ok(())
    }

    /// Whether [`astype`](crate::Tensor::astype) takes this dtype to `to`.
    pub fn converts_to(self, to: DType) -> bool {
        self.check_cast("astype", to).is_ok()
    }

    /// Whether `out=` and in-place ops may cast a result of this dtype to `to`.
    pub fn casts_within_kind(self, to: DType) -> bool {
        self.kind() <= to.kind()
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl std::str::FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<DType> {
        let found = DType::ALL.iter().find(|dtype| dtype.name() == name);
        found.copied().ok_or_else(|| error!(Type, "dtype: {name:?} is not a dtype of ndrs"))
    }
}
