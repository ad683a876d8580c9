//! The one change that the gateway makes to a reply: reporting a full context, so that the client
//! compacts its own history.

use axum::body::Body;
use bytes::BytesMut;
use conversation::Dialect;
use futures_util::{StreamExt, stream};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};

use crate::net::Response;

/// Rewrites the stream line by line as it is relayed. A compressed stream is left as it is.
pub(super) fn report(dialect: &'static dyn Dialect, mut response: Response) -> Response {
    if response.headers().get(CONTENT_ENCODING).is_some_and(|name| name != "identity") {
        return response;
    }
    response.headers_mut().remove(CONTENT_LENGTH);
    response.map(|body| {
        let mut pending = BytesMut::new();
        let chunks = body.into_data_stream().map(Some).chain(stream::iter([None]));
        Body::from_stream(chunks.map(move |chunk| {
            let whole = match chunk.transpose()? {
                Some(chunk) => {
                    let last_line = chunk.iter().rposition(|byte| *byte == b'\n');
                    let whole = last_line.map_or(0, |end| pending.len() + end + 1);
                    pending.extend_from_slice(&chunk);
                    whole
                }
                None => pending.len(),
            };
            Ok::<_, axum::Error>(rewrite(dialect, &pending.split_to(whole)))
        }))
    })
}

fn rewrite(dialect: &dyn Dialect, lines: &[u8]) -> Vec<u8> {
    let rewritten = lines.split_inclusive(|byte| *byte == b'\n').map(|line| {
        let data = line.strip_prefix(b"data:").and_then(|data| str::from_utf8(data).ok());
        match data.and_then(|data| dialect.with_full_context(data.trim())) {
            Some(data) => format!("data: {data}\n").into_bytes(),
            None => line.to_vec(),
        }
    });
    rewritten.collect::<Vec<_>>().concat()
}
