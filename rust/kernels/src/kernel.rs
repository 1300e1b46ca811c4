//! The one signature that slice kernels share, and the macros that make them.

/// How an element is stored. A `Bool` is one byte, and any value but 0 is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Elem {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    E4M3,
    E5M2,
    F16,
    Bf16,
    F32,
    F64,
    C64,
    C128,
}

impl Elem {
    /// The bytes in one element.
    #[inline]
    pub const fn width(self) -> usize {
        use Elem::*;
        match self {
            Bool | I8 | U8 | E4M3 | E5M2 => 1,
            I16 | U16 | F16 | Bf16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 | C64 => 8,
            C128 => 16,
        }
    }
}

/// The operands of a [`Kernel`].
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// Where the results go.
    pub out: *mut u8,
    /// The inputs. Those past the kernel's arity are ignored.
    pub args: [*const u8; 3],
    /// The number of elements.
    pub len: usize,
}

/// A loop over contiguous elements.
///
/// # Safety
///
/// Each input must be readable, and `out` writable, for `len` elements of its type. `out` may be
/// exactly an input of its own width, which is correct but slow; no other overlap is allowed.
pub type Kernel = unsafe fn(Run);

/// Makes a [`Kernel`] from an expression over one element of each input. The expression may name
/// a `FMA` flag, given in brackets before the arguments.
macro_rules! kernel {
    ($isa:expr, |$($arg:ident: $ty:ty),+| -> $out:ty $body:block) => {
        kernel!($isa, [_FMA] |$($arg: $ty),+| -> $out $body)
    };
    ($isa:expr, [$fma:ident] |$($arg:ident: $ty:ty),+| -> $out:ty $body:block) => {{
        struct Loop;
        impl $crate::isa::Body<$crate::Run> for Loop {
            #[inline(always)]
            unsafe fn run<const $fma: bool>(run: $crate::Run) {
                let [$($arg),+, ..] = run.args;
                for i in 0..run.len {
                    // SAFETY: `Kernel`'s contract makes element `i` of every input readable.
                    let ($($arg,)+) = unsafe { ($($arg.cast::<$ty>().add(i).read_unaligned(),)+) };
                    let value: $out = $body;
                    // SAFETY: `Kernel`'s contract makes element `i` of the output writable.
                    unsafe { run.out.cast::<$out>().add(i).write_unaligned(value) };
                }
            }
        }
        $isa.compile::<$crate::Run, Loop>()
    }};
}

/// Matches an [`Elem`] against families of types, with the Rust type bound to a name:
/// `by_type!(elem, T: int => .., float => ..)`. Gives `None` for any other.
macro_rules! by_type {
    ($elem:expr, $T:ident: $($family:ident => $body:expr),+ $(,)?) => {{
        let elem: $crate::Elem = $elem;
        None$(.or_else(|| by_type!(@$family elem, $T, $body)))+
    }};
    (@bool $($rest:tt)*) => { by_type!(@each [Bool u8] $($rest)*) };
    (@f32 $($rest:tt)*) => { by_type!(@each [F32 f32] $($rest)*) };
    (@f64 $($rest:tt)*) => { by_type!(@each [F64 f64] $($rest)*) };
    (@complex $($rest:tt)*) => { by_type!(@each [C64 [f32; 2], C128 [f64; 2]] $($rest)*) };
    (@float $($rest:tt)*) => { by_type!(@each [F32 f32, F64 f64] $($rest)*) };
    (@signed $($rest:tt)*) => { by_type!(@each [I8 i8, I16 i16, I32 i32, I64 i64] $($rest)*) };
    (@unsigned $($rest:tt)*) => { by_type!(@each [U8 u8, U16 u16, U32 u32, U64 u64] $($rest)*) };
    (@int $($rest:tt)*) => { by_type!(@signed $($rest)*).or_else(|| by_type!(@unsigned $($rest)*)) };
    (@real $($rest:tt)*) => { by_type!(@int $($rest)*).or_else(|| by_type!(@float $($rest)*)) };
    // For ops that give the same bits on signed and unsigned integers: one kernel serves both.
    (@bits $($rest:tt)*) => {
        by_type!(@each [I8 | U8 u8, I16 | U16 u16, I32 | U32 u32, I64 | U64 u64] $($rest)*)
    };
    (@each [$($($variant:ident)|+ $ty:ty),+] $elem:expr, $T:ident, $body:expr) => {
        match $elem {
            $($($crate::Elem::$variant)|+ => {
                type $T = $ty;
                Some($body)
            })+
            _ => None,
        }
    };
}

/// Binds a type of `$width` bytes to a name. Gives `None` for other widths.
macro_rules! by_width {
    ($width:expr, $T:ident => $body:expr) => {
        by_width!(@each [1 u8, 2 u16, 4 u32, 8 u64, 16 u128] $width, $T, $body)
    };
    (@each [$($bytes:literal $ty:ty),+] $width:expr, $T:ident, $body:expr) => {
        match $width {
            $($bytes => {
                type $T = $ty;
                Some($body)
            })+
            _ => None,
        }
    };
}

/// Binds an array of `$bytes` bytes, which needs no alignment, to a name. Sizes that no number has take
/// the last arm.
macro_rules! by_size {
    ($bytes:expr, $T:ident => $body:expr, _ => $otherwise:expr) => {
        by_size!(@each [1 2 4 8 16] $bytes, $T, $body, $otherwise)
    };
    (@each [$($size:literal)+] $bytes:expr, $T:ident, $body:expr, $otherwise:expr) => {
        match $bytes {
            $($size => {
                type $T = [u8; $size];
                $body
            })+
            _ => $otherwise,
        }
    };
}

/// Defines `fn name(elem, isa) -> Option<Kernel>` for ops whose operands and result share a type.
macro_rules! elementwise {
    ($($(#[$doc:meta])* $name:ident $args:tt { $($family:ident => $body:expr),+ $(,)? })+) => {$(
        $(#[$doc])*
        pub fn $name(elem: $crate::Elem, isa: $crate::Isa) -> Option<$crate::Kernel> {
            by_type!(elem, T: $($family => elementwise!(@kernel isa, T, $args, $body)),+)
        }
    )+};
    (@kernel $isa:ident, $T:ident, ($($arg:ident),+), $body:expr) => {
        kernel!($isa, |$($arg: $T),+| -> $T { $body })
    };
}

/// The product of two complex numbers. Multiplying by exactly 1 changes nothing, not even an infinity.
macro_rules! complex_product {
    ($T:ty) => {
        |a: $T, b: $T| {
            if a == [1.0, 0.0] {
                b
            } else if b == [1.0, 0.0] {
                a
            } else {
                [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]]
            }
        }
    };
}
