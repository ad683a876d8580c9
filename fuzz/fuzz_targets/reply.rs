//! The tap must read the same from a reply however its bytes are cut.

#![no_main]

use claude::Messages;
use codex::Responses;
use conversation::{Api, Tap};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    check(&Messages, data);
    check(&Responses, data);
});

fn check(api: &'static dyn Api, data: &[u8]) {
    let read = |kind, encoding, size: usize| {
        let headers = [(CONTENT_TYPE, kind), (CONTENT_ENCODING, encoding)];
        let mut tap = Tap::new(api, &HeaderMap::from_iter(
            headers.map(|(name, it)| (name, HeaderValue::from_static(it))),
        ));
        data.chunks(size).for_each(|chunk| tap.push(chunk));
        format!("{:?}", tap.finish())
    };
    for kind in ["text/event-stream", "application/json"] {
        assert_eq!(read(kind, "identity", usize::MAX), read(kind, "identity", data.len() % 7 + 1));
    }
    read("text/event-stream", ["gzip", "deflate", "br", "zstd"][data.len() % 4], 16);
    let error = api.read_error(StatusCode::BAD_REQUEST, data);
    api.read_exhausted(&HeaderMap::new(), &error);
}
