//! A model folder. The input's lines are its shard index, its config.json, and a shard's header and data.
#![no_main]

use ndrs_fuzz::{read_all, write};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let lines: Vec<&[u8]> = bytes.splitn(4, |&byte| byte == b'\n').collect();
    let [index, config, header, data] = lines[..] else { return };
    write("config.json", config);
    write("a", &[&(header.len() as u64).to_le_bytes(), header, data].concat());
    let index = write("model.safetensors.index.json", index);
    if let Ok(reader) = ndrs::io::Reader::open(&index) {
        let real_index = index.canonicalize().unwrap();
        for position in 0..reader.list().len() {
            let shard = reader.file(position).unwrap().canonicalize().unwrap();
            assert_eq!(shard.parent(), real_index.parent());
        }
    }
    read_all(&index);
});
