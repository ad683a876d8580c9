//! A transcript must read the same however its bytes arrive.

#![no_main]

use std::io::BufReader;

use claude::ClaudeCode;
use client::ClientApp;
use codex::Codex;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for client in [&ClaudeCode as &dyn ClientApp, &Codex] {
        let read = |size| {
            format!("{:?}", client.read_transcript(&mut BufReader::with_capacity(size, data)).ok())
        };
        assert_eq!(read(1 << 16), read(data.len() % 13 + 1));
    }
});
