//! The machine's instructions.

use crate::Elem;

/// What an instruction does to the accumulator `x`, with `y` from its slot.
///
/// A load or a store that names a type converts from or to it. `Stream` is a store past the cache.
/// The `K` forms read one element for all lanes, and the `R` forms swap the operands. `TakeIfLess` and
/// its like set `x` to `y` where their comparison holds, and the `Keep` forms where it does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum Code {
    // For every type of lane.
    Load, LoadK, Store, Stream,
    Add, Sub, SubR, Mul, Min, MinR, Max, MaxR,
    AddK, SubK, SubRK, MulK, MinK, MaxK,
    Square, Neg, Abs,
    TakeIfLess, TakeIfLessEqual, TakeIfEqual, KeepIfLess, KeepIfLessEqual, KeepIfEqual,
    // For floats.
    Div, DivR, DivK, DivRK, Sqrt, Round,
    // For integers. `Shr` copies the sign bit, and `ShrUnsigned` does not.
    And, Or, Xor, Shl, Shr, ShrUnsigned,
    AndK, OrK, XorK, ShlK, ShrK, ShrUnsignedK,
    // For float32.
    LoadF16, LoadBf16, LoadU8, LoadI8, LoadU16, LoadI16, LoadE4M3, LoadE5M2,
    StoreF16, StoreBf16, StoreU8, StoreI8, StoreE4M3, StreamF16, StreamBf16,
}

impl Code {
    /// The instruction that loads an element type as float32, if there is one.
    pub fn load(elem: Elem) -> Option<Code> {
        Some(match elem {
            Elem::F32 => Code::Load,
            Elem::F16 => Code::LoadF16,
            Elem::Bf16 => Code::LoadBf16,
            Elem::U8 => Code::LoadU8,
            Elem::I8 => Code::LoadI8,
            Elem::U16 => Code::LoadU16,
            Elem::I16 => Code::LoadI16,
            Elem::E4M3 => Code::LoadE4M3,
            Elem::E5M2 => Code::LoadE5M2,
            _ => return None,
        })
    }

    /// The instruction that stores float32 as an element type, if there is one.
    pub fn store(elem: Elem) -> Option<Code> {
        Some(match elem {
            Elem::F32 => Code::Store,
            Elem::F16 => Code::StoreF16,
            Elem::Bf16 => Code::StoreBf16,
            Elem::U8 => Code::StoreU8,
            Elem::I8 => Code::StoreI8,
            Elem::E4M3 => Code::StoreE4M3,
            _ => return None,
        })
    }

    /// The streaming form of a store, if there is one.
    pub fn streamed(self) -> Option<Code> {
        Some(match self {
            Code::Store => Code::Stream,
            Code::StoreF16 => Code::StreamF16,
            Code::StoreBf16 => Code::StreamBf16,
            _ => return None,
        })
    }

    /// The form of a binary op with `x` and `y` swapped, if there is one.
    pub fn swapped(self) -> Option<Code> {
        use Code::*;
        Some(match self {
            Add | Mul | And | Or | Xor | AddK | MulK | AndK | OrK | XorK => self,
            Sub => SubR,
            Div => DivR,
            Min => MinR,
            Max => MaxR,
            SubK => SubRK,
            DivK => DivRK,
            TakeIfLess => KeepIfLess,
            TakeIfLessEqual => KeepIfLessEqual,
            TakeIfEqual => KeepIfEqual,
            _ => return None,
        })
    }

    /// The `K` form of a binary op, if there is one.
    pub fn uniform(self) -> Option<Code> {
        use Code::*;
        Some(match self {
            Add => AddK,
            Sub => SubK,
            Mul => MulK,
            Div => DivK,
            Min => MinK,
            Max => MaxK,
            And => AndK,
            Or => OrK,
            Xor => XorK,
            Shl => ShlK,
            Shr => ShrK,
            ShrUnsigned => ShrUnsignedK,
            _ => return None,
        })
    }
}

/// One instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instr {
    /// The operation.
    pub code: Code,
    /// An index into the slots. Unary ops ignore what is there.
    pub slot: u32,
    /// Whether the slot has room for one block of the lanes' own type, which every block uses in turn.
    pub is_local: bool,
    /// The slots of the left and right sides of a comparison. Other instructions ignore them.
    pub compared: [u32; 2],
}

impl Instr {
    /// An instruction that compares nothing, and whose slot is not local.
    pub fn new(code: Code, slot: u32) -> Instr {
        Instr { code, slot, is_local: false, compared: [0; 2] }
    }

    /// Whether it reads or writes a slot.
    pub fn touches(&self, slot: u32) -> bool {
        use Code::*;
        match self.code {
            Square | Neg | Abs | Sqrt | Round => false,
            TakeIfLess | TakeIfLessEqual | TakeIfEqual | KeepIfLess | KeepIfLessEqual
            | KeepIfEqual => self.slot == slot || self.compared.contains(&slot),
            _ => self.slot == slot,
        }
    }
}
