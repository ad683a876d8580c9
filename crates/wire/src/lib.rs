//! JSON requests and event streams as bytes: split, splice and decode. It knows no API.
//!
//! Requests are never parsed into a tree and written out again. That would be slow, would refuse
//! the lone surrogates that JavaScript writes, and would change bytes that signatures cover.

mod body;
mod body_reader;
pub mod encoding;
pub mod json;
mod payloads;
mod pieces;
mod request;
mod splice;
pub mod sse;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};

pub use body::Body;
pub use body_reader::{BodyReader, NoRoom};
pub use payloads::Payloads;
pub use pieces::Pieces;
pub use request::{Request, Unreadable};
pub use splice::Splice;

/// The largest request body that the gateway takes, compressed or not. The API's limit is 128 MB.
pub const BODY_LIMIT: usize = 128 << 20;
/// The same for a conversation with a summary in force. Most of its body never goes upstream, and
/// its client can shrink it only with a compaction request that is just as large.
pub const SUMMARISED_BODY_LIMIT: usize = 4 * BODY_LIMIT;

pub fn respond<B>(status: StatusCode, content_type: &'static str, body: B) -> Response<B> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
