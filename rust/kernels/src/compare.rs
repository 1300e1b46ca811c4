//! Comparisons, which give one byte, 0 or 1, per element.

use crate::{Elem, Isa, Kernel};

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
