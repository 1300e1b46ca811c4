//! What `torch.save` writes since version 1.6: a ZIP archive of one folder.
//!
//! The folder holds the pickle in `data.pkl`, each storage in `data/KEY`, and perhaps `byteorder`.

use super::names::list_tensors;
use super::pickle::{self, Pickle};
use super::storage::{ByteOrder, Storages};
use crate::error::Result;
use crate::io::entry::{Compression, Entry, FileStorage, Member};
use crate::io::format::interface::Contents;
use crate::io::source::Source;
use crate::io::view::read_storage;
use crate::io::zip::{self, ZipReader};
use std::collections::HashMap;

const PICKLE_ENDING: &str = "/data.pkl";

/// Whether a file is a ZIP archive with PyTorch's pickle in it.
pub(crate) fn is_zipped(source: &Source) -> bool {
    // The first member is enough to know most archives by, even those that are cut off.
    match zip::first_name(source) {
        Some(name) if name.ends_with(PICKLE_ENDING.as_bytes()) => true,
        Some(name) if !name.ends_with(b".npy") => {
            ZipReader::open(source, "ZIP").is_ok_and(|zip| zip.has_name_ending(PICKLE_ENDING))
        }
        _ => false,
    }
}

pub(super) fn read_contents(source: &Source) -> Result<Contents> {
    let zip = ZipReader::open(source, "PyTorch")?;
    let members = list_members(source, &zip)?;
    let folders: Vec<&str> =
        members.keys().filter_map(|name| name.strip_suffix(PICKLE_ENDING)).collect();
    let [folder] = folders[..] else {
        return Err(source.invalid("a PyTorch archive must have exactly one data.pkl"));
    };
    if members.contains_key(&format!("{folder}/constants.pkl")) {
        return Err(source.invalid(
            "this is a TorchScript program, which ndrs does not read; save its state_dict()",
        ));
    }
    let read = |member: &FileStorage| {
        if member.nbytes as u64 > pickle::MAX_BYTES {
            return Err(source.invalid(pickle::too_long()));
        }
        let bytes = Entry::bytes(member.offset, member.nbytes);
        read_storage(source, Some(&zip), member, &bytes)?.to_vec::<u8>()
    };

    let byte_order = members.get(&format!("{folder}/byteorder")).map(read).transpose()?;
    let byte_order = match byte_order.as_deref() {
        None | Some(b"little") => ByteOrder::Little,
        Some(b"big") => ByteOrder::Big,
        Some(_) => return Err(source.invalid("its byteorder is neither little nor big")),
    };
    let mut storages = Storages { by_key: HashMap::new(), byte_order };
    let storage_folder = format!("{folder}/data/");
    for (name, member) in &members {
        if let Some(key) = name.strip_prefix(&storage_folder) {
            storages.by_key.insert(key.into(), *member);
        }
    }

    let bytes = read(&members[&format!("{folder}{PICKLE_ENDING}")])?;
    let tensors = Pickle::parse(bytes.as_slice())
        .and_then(|pickle| list_tensors(&pickle, &storages))
        .map_err(|reason| source.invalid(reason))?;
    // The archive holds a file descriptor, and only compressed members are read through it.
    let is_compressed = tensors.iter().any(|tensor| tensor.location.is_compressed());
    Ok(Contents { tensors, zip: is_compressed.then_some(zip), ..Contents::default() })
}

fn list_members(source: &Source, zip: &ZipReader) -> Result<HashMap<String, FileStorage>> {
    let mut members = HashMap::new();
    zip.for_each_member(source, |info, _| {
        if info.compression == Compression::Stored {
            source.check_range(info.offset, info.size, "the data")?;
        }
        let member = Member { index: info.index, compression: info.compression, header_bytes: 0 };
        let storage = FileStorage {
            offset: info.offset,
            nbytes: info.size as usize,
            member: Some(member),
            // PyTorch can be told to skip checksums, and then writes 0.
            checksum: (info.checksum != 0).then_some(info.checksum),
        };
        members.insert(info.name.clone(), storage);
        Ok(())
    })?;
    Ok(members)
}
