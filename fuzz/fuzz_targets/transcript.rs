//! A transcript must read the same however its bytes arrive.

#![no_main]

use std::io::BufReader;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let read =
        |size| format!("{:?}", client::transcript::read(BufReader::with_capacity(size, data)).ok());
    assert_eq!(read(1 << 16), read(data.len() % 13 + 1));
});
