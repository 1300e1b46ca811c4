//! One file: a .npy header, .npz, .safetensors, or one of PyTorch's, whose zipped seeds have no
//! checksums so that changes reach the pickle.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Text is given the length prefix of its format, which random changes would never keep right.
    let line_end = bytes.iter().position(|&byte| byte == b'\n').unwrap_or(bytes.len());
    let (header, data) = bytes.split_at(line_end);
    let file = match header {
        [b'{', b'"', ..] => [&(header.len() as u64).to_le_bytes(), header, data].concat(),
        [b'{', ..] => {
            [b"\x93NUMPY\x03\0", &(header.len() as u32).to_le_bytes()[..], header, data, &[0; 512]]
                .concat()
        }
        _ => bytes.to_vec(),
    };
    ndrs_fuzz::read_all(&ndrs_fuzz::write("file", &file));
});
