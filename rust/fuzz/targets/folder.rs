//! A model folder. The input's lines are its shard index, its config.json, and a shard's header and data.
#![no_main]

use ndrs_fuzz::{read_all, write};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [index, config, header, data] =
        bytes.splitn(4, |&byte| byte == b'\n').collect::<Vec<_>>()[..]
    else {
        return;
    };
    write("config.json", config);
    write("a", &[&(header.len() as u64).to_le_bytes(), header, data].concat());
    let index = write("model.safetensors.index.json", index);
    if let Ok(reader) = ndrs::io::Reader::open(&index) {
        let inside = |at| {
            reader.file(at).unwrap().canonicalize().unwrap().parent()
                == index.canonicalize().unwrap().parent()
        };
        assert!((0..reader.list().len()).all(inside));
    }
    read_all(&index);
});
