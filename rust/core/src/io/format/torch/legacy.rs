//! What `torch.save` wrote before version 1.6: five pickles, and then the storages.
//!
//! The pickles are a magic number, a version, facts about the machine, the saved value, and the keys of
//! the storages in their order. A storage is its number of elements in 8 bytes, and then the elements.
//! All are little-endian, whatever the machine was.

use super::names::list_tensors;
use super::pickle::{Pickle, Value};
use super::storage::{ByteOrder, StorageId, Storages, storage_fields};
use crate::dtype::Element;
use crate::error::Result;
use crate::io::entry::{FileStorage, TensorInfo};
use crate::io::source::Source;
use std::collections::HashMap;
use std::io::BufReader;

const MAGIC_NUMBER: u128 = 0x1950_a86a_20f9_469c_fc6c;
const VERSION: i64 = 1001;
const COUNT_BYTES: usize = 8;
const DAMAGED_KEYS: &str = "the list of storages is damaged";

/// Whether a file starts with a pickle of the magic number, in any protocol.
pub(super) fn matches_magic(start: &[u8]) -> bool {
    match start {
        // Protocols 4 and 5 put the length of a frame first.
        [0x80, 2..=3, 0x8a, 10, number @ ..]
        | [0x80, 4..=5, 0x95, _, _, _, _, _, _, _, _, 0x8a, 10, number @ ..] => {
            number.starts_with(&MAGIC_NUMBER.to_le_bytes()[..10])
        }
        [b'L', digits @ ..] => digits.starts_with(MAGIC_NUMBER.to_string().as_bytes()),
        _ => false,
    }
}

pub(super) fn read_tensors(source: &Source) -> Result<Vec<TensorInfo>> {
    let mut file = BufReader::new(source.cursor()?);
    let mut offset = 0;
    let mut next_pickle = || -> Result<Pickle> {
        let pickle = Pickle::parse(&mut file).map_err(|reason| source.invalid(reason))?;
        offset += pickle.len;
        Ok(pickle)
    };
    let _magic_number = next_pickle()?;
    if next_pickle()?.root != Value::Int(VERSION) {
        return Err(source.invalid("this version of PyTorch's legacy format is not supported"));
    }
    let _machine = next_pickle()?;
    let saved = next_pickle()?;
    let keys = next_pickle()?;

    let storages = find_storages(source, &saved, &keys, offset)?;
    list_tensors(&saved, &storages).map_err(|reason| source.invalid(reason))
}

/// Steps through the storages, the first of which is at `offset`.
fn find_storages(
    source: &Source,
    saved: &Pickle,
    keys: &Pickle,
    mut offset: u64,
) -> Result<Storages> {
    // A storage's elements are counted in the dtype of the first reference to it.
    let mut itemsizes = HashMap::new();
    for fields in saved.nodes.iter().filter_map(|node| storage_fields(saved, node)) {
        let id = StorageId::parse(saved, fields).map_err(|reason| source.invalid(reason))?;
        itemsizes.entry(id.key).or_insert(id.dtype.itemsize());
    }

    let mut by_key = HashMap::new();
    for &key in keys.sequence(keys.root).ok_or_else(|| source.invalid(DAMAGED_KEYS))? {
        let known = keys.text(key).and_then(|key| itemsizes.remove_entry(key));
        let (key, itemsize) = known.ok_or_else(|| source.invalid(DAMAGED_KEYS))?;
        let count = u64::from_le(u64::read(&source.read_bytes(offset, COUNT_BYTES, "the data")?));
        offset += COUNT_BYTES as u64;
        let nbytes = count.saturating_mul(itemsize as u64);
        source.check_range(offset, nbytes, "the data")?;
        let storage = FileStorage { offset, nbytes: nbytes as usize, member: None, checksum: None };
        by_key.insert(key.into(), storage);
        offset += nbytes;
    }
    Ok(Storages { by_key, byte_order: ByteOrder::Little })
}
