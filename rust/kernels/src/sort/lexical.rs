//! Orders whole rows by their first elements, then by their second, and so on.

use super::keys::{Conversion, Direction, Encoding, Key};
use super::scratch::try_with_capacity;
use crate::isa::Isa;
use crate::kernel::Elem;
use crate::output::Output;
use crate::plain::cast;
use std::collections::TryReserveError;

/// Writes the positions that would sort some rows of `len` elements. Equal rows keep their order.
pub fn argsort_lexically(
    isa: Isa,
    elem: Elem,
    values: &[u8],
    len: usize,
    mut out: Output<i64>,
) -> Result<(), TryReserveError> {
    let encoding = Encoding::new(elem, Direction::Ascending);
    let order = out.write_with(out.remaining(), |row| row as i64);
    by_key!(elem, K => sort_positions::<K>(isa, encoding, cast(values), len, order))
}

fn sort_positions<K: Key>(
    isa: Isa,
    encoding: Encoding,
    values: &[K],
    len: usize,
    order: &mut [i64],
) -> Result<(), TryReserveError> {
    let mut keys = try_with_capacity(values.len())?;
    keys.extend_from_slice(values);
    encoding.convert(isa, Conversion::EncodeWithOneZero, &mut keys);
    let row = |position: i64| &keys[position as usize * len..][..len];
    order.sort_unstable_by(|&a, &b| row(a).cmp(row(b)).then(a.cmp(&b)));
    Ok(())
}
