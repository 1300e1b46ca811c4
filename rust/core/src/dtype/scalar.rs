//! Single numbers: weakly typed ones from the caller, and the bytes of one element.

use super::{DType, Element, Kind};
use crate::error::Result;
use ndrs_kernels::narrow::*;
use std::fmt;

/// A number with no dtype of its own. Like a Python scalar, it takes the dtype of the other
/// operand, unless the number is of a higher [`Kind`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Scalar {
    Bool(bool),
    Int(i128),
    /// An integer too large for `Int`, by its nearest float.
    BigInt(f64),
    Float(f64),
    /// The real and imaginary parts.
    Complex(f64, f64),
}

macro_rules! scalars_from {
    ($variant:ident as $wide:ty: $($ty:ty),+) => {$(
        impl From<$ty> for Scalar {
            #[inline]
            fn from(value: $ty) -> Scalar {
                Scalar::$variant(value as $wide)
            }
        }
    )+};
}
scalars_from!(Bool as bool: bool);
scalars_from!(Int as i128: i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, usize);
scalars_from!(Float as f64: f32, f64);

/// The bytes of one element, at the start of an array that is aligned for any dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C, align(8))]
pub(crate) struct Item(pub [u8; 16]);

impl Item {
    #[inline(always)]
    fn new(bytes: &[u8]) -> Item {
        let mut item = Item([0; 16]);
        item.0[..bytes.len()].copy_from_slice(bytes);
        item
    }
}

impl Scalar {
    /// The dtype that this number gets when no tensor decides.
    pub fn default_dtype(self) -> DType {
        match self {
            Scalar::Bool(_) => DType::Bool,
            Scalar::Int(_) | Scalar::BigInt(_) => DType::I64,
            Scalar::Float(_) => DType::F64,
            Scalar::Complex(..) => DType::C128,
        }
    }

    /// The dtype of an op between this and a tensor of `dtype`.
    #[inline]
    pub fn promote(self, dtype: DType) -> DType {
        match (self, dtype.kind()) {
            (Scalar::Complex(..), Kind::Float) => dtype.promote(DType::C64),
            (Scalar::Bool(_), _) | (_, Kind::Float | Kind::Complex | Kind::Record) => dtype,
            (Scalar::Int(_) | Scalar::BigInt(_), Kind::Signed | Kind::Unsigned) => dtype,
            _ => self.default_dtype(),
        }
    }

    /// Whether the number is not zero.
    pub fn is_true(self) -> bool {
        self.to_f64() != 0.0 || self.imag() != 0.0
    }

    pub(crate) fn imag(self) -> f64 {
        if let Scalar::Complex(_, imag) = self { imag } else { 0.0 }
    }

    /// The float64 nearest to the real part.
    pub fn to_f64(self) -> f64 {
        match self {
            Scalar::Bool(value) => u8::from(value).into(),
            // Converting from `i128` is a slow library call, which most values can avoid.
            Scalar::Int(value) => match i64::try_from(value) {
                Ok(small) => small as f64,
                Err(_) => value as f64,
            },
            Scalar::BigInt(value) | Scalar::Float(value) | Scalar::Complex(value, _) => value,
        }
    }

    /// Whether this is an integer outside the range of an integer `dtype`.
    #[inline]
    pub(crate) fn overflows(self, dtype: DType) -> bool {
        match (self, dtype.int_range()) {
            (Scalar::Int(value), Some((min, max))) => value < min || value > max,
            (Scalar::BigInt(_), Some(_)) => true,
            _ => false,
        }
    }

    /// This number as a float32, rounded to odd. Rounding that again to a narrower float gives the
    /// same result as rounding the number directly.
    fn to_odd(self) -> f32 {
        match self {
            Scalar::Int(value) if value.unsigned_abs() <= u64::MAX.into() => {
                u64_to_odd(value.unsigned_abs() as u64) * value.signum() as f32
            }
            _ => to_odd(self.to_f64()),
        }
    }

    /// This number as an element of `dtype`. It casts as `astype` does, but an integer must fit.
    #[inline(always)]
    pub(crate) fn encode(self, op: &str, dtype: DType) -> Result<Item> {
        // The commonest cases need no call. Converting from `i128` would be a slow one.
        let small = if let Scalar::Int(value) = self { i64::try_from(value).ok() } else { None };
        // As one integer the item stays in registers, where the arms would otherwise meet in memory.
        let bits = |item: Item| u128::from_ne_bytes(item.0);
        let bits = match (self, small, dtype) {
            (Scalar::Float(value), _, DType::F32) => bits(Item::new(&(value as f32).to_ne_bytes())),
            (Scalar::Float(value), _, DType::F64) => bits(Item::new(&value.to_ne_bytes())),
            (_, Some(value), DType::F32) => bits(Item::new(&(value as f32).to_ne_bytes())),
            (_, Some(value), DType::F64) => bits(Item::new(&(value as f64).to_ne_bytes())),
            (_, Some(value), DType::I64) => bits(Item::new(&value.to_ne_bytes())),
            _ => bits(self.encode_any(op, dtype)?),
        };
        Ok(Item(bits.to_ne_bytes()))
    }

    fn encode_any(&self, op: &str, dtype: DType) -> Result<Item> {
        if self.overflows(dtype) {
            bail!(Overflow, "{op}: the integer {self} is out of bounds for {dtype}");
        }
        if matches!(self, Scalar::Complex(..)) {
            DType::C128.check_cast(op, dtype)?;
        }
        macro_rules! number {
            ($ty:ty) => {{
                let number = match *self {
                    Scalar::Int(value) => value as $ty,
                    _ => self.to_f64() as $ty,
                };
                Item::new(&number.to_ne_bytes())
            }};
        }
        Ok(match dtype {
            DType::Record(_) => bail!(Type, "{op}: a number cannot become a record"),
            DType::Bool => Item::new(&[self.is_true().into()]),
            DType::I8 => number!(i8),
            DType::I16 => number!(i16),
            DType::I32 => number!(i32),
            DType::I64 => number!(i64),
            DType::U8 => number!(u8),
            DType::U16 => number!(u16),
            DType::U32 => number!(u32),
            DType::U64 => number!(u64),
            DType::F8E4M3 => Item::new(&[to_e4m3::<true>(self.to_odd())]),
            DType::F8E5M2 => Item::new(&[to_e5m2(self.to_odd())]),
            DType::F16 => Item::new(&to_f16(self.to_odd()).to_ne_bytes()),
            DType::BF16 => Item::new(&to_bf16(self.to_odd()).to_ne_bytes()),
            DType::F32 => number!(f32),
            DType::F64 => number!(f64),
            DType::C64 => {
                let parts = [self.to_f64() as f32, self.imag() as f32];
                Item::new(parts.map(f32::to_ne_bytes).as_flattened())
            }
            DType::C128 => {
                let parts = [self.to_f64(), self.imag()];
                Item::new(parts.map(f64::to_ne_bytes).as_flattened())
            }
        })
    }

    /// The value of the element at the start of `bytes`.
    #[inline]
    pub(crate) fn decode(dtype: DType, bytes: &[u8]) -> Scalar {
        match dtype {
            DType::Record(_) => unreachable!("records are read by field"),
            DType::Bool => bool::read(bytes).into(),
            DType::I8 => i8::read(bytes).into(),
            DType::I16 => i16::read(bytes).into(),
            DType::I32 => i32::read(bytes).into(),
            DType::I64 => i64::read(bytes).into(),
            DType::U8 => u8::read(bytes).into(),
            DType::U16 => u16::read(bytes).into(),
            DType::U32 => u32::read(bytes).into(),
            DType::U64 => u64::read(bytes).into(),
            DType::F8E4M3 => from_e4m3(bytes[0]).into(),
            DType::F8E5M2 => from_e5m2(bytes[0]).into(),
            DType::F16 => from_f16(u16::read(bytes)).into(),
            DType::BF16 => from_bf16(u16::read(bytes)).into(),
            DType::F32 => f32::read(bytes).into(),
            DType::F64 => f64::read(bytes).into(),
            DType::C64 => Scalar::Complex(f32::read(bytes).into(), f32::read(&bytes[4..]).into()),
            DType::C128 => Scalar::Complex(f64::read(bytes), f64::read(&bytes[8..])),
        }
    }

    /// The value that this number has once stored as `dtype`.
    pub(crate) fn rounded(self, op: &str, dtype: DType) -> Result<Scalar> {
        Ok(Scalar::decode(dtype, &self.encode(op, dtype)?.0))
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Scalar::Bool(value) => value.fmt(f),
            Scalar::Int(value) => value.fmt(f),
            Scalar::BigInt(value) => write!(f, "{value:e}"),
            Scalar::Float(value) => value.fmt(f),
            Scalar::Complex(real, imag) => write!(f, "{real}{imag:+}j"),
        }
    }
}
