//! Comparisons, which give one byte, 0 or 1, per element.

use crate::{Elem, Isa, Kernel};

/// Each row is a name, an operator, and the family of integers: `bits` if the sign does not matter.
macro_rules! comparisons {
    ($($(#[$doc:meta])* $name:ident $op:tt $int:ident;)+) => {$(
        $(#[$doc])*
        pub fn $name(elem: Elem, isa: Isa) -> Option<Kernel> {
            by_type!(elem, T:
                bool => kernel!(isa, |a: T, b: T| -> bool { a.min(1) $op b.min(1) }),
                $int => kernel!(isa, |a: T, b: T| -> bool { a $op b }),
                float => kernel!(isa, |a: T, b: T| -> bool { a $op b }),
            )
        }
    )+};
}

comparisons! {
    /// `a == b`.
    equal == bits;
    /// `a != b`.
    not_equal != bits;
    /// `a < b`.
    less < int;
    /// `a <= b`.
    less_equal <= int;
    /// `a > b`.
    greater > int;
    /// `a >= b`.
    greater_equal >= int;
}

/// Each row is a name, the method for floats, and the answer for integers.
macro_rules! predicates {
    ($($(#[$doc:meta])* $name:ident $method:ident, |$int:ident| $for_int:expr;)+) => {$(
        $(#[$doc])*
        pub fn $name(elem: Elem, isa: Isa) -> Option<Kernel> {
            by_type!(elem, T:
                float => kernel!(isa, |a: T| -> bool { a.$method() }),
                bool => kernel!(Isa::BASELINE, |$int: T| -> bool { $for_int }),
                int => kernel!(Isa::BASELINE, |$int: T| -> bool { $for_int }),
            )
        }
    )+};
}

predicates! {
    /// Whether `a` is NaN.
    isnan is_nan, |_a| false;
    /// Whether `a` is infinite.
    isinf is_infinite, |_a| false;
    /// Whether `a` is neither NaN nor infinite.
    isfinite is_finite, |_a| true;
    /// Whether the sign bit of `a` is set.
    signbit is_sign_negative, |a| i128::from(a) < 0;
}
