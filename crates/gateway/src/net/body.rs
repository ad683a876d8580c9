//! Request bodies in memory.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use bytes::Bytes;
use http::StatusCode;
use http_body::Body as _;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use wire::error::ApiError;
use wire::{BODY_LIMIT, Pieces};

/// Buffers that earlier bodies have left. Fresh memory costs a page fault for every 4 KB, which
/// for a large history is more than all else that the gateway does with it.
#[derive(Clone, Default)]
pub struct Buffers(Arc<Mutex<Vec<Vec<u8>>>>);

impl Buffers {
    pub async fn read(&self, mut body: Body) -> Result<Bytes, ApiError> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > BODY_LIMIT {
            return Err(discard(body, too_large()));
        }
        let mut buffer = Borrowed { bytes: self.take(announced), from: self.clone() };
        loop {
            let data = match tokio::time::timeout(STALL_TIME, body.frame()).await {
                Ok(None) => return Ok(Bytes::from_owner(buffer)),
                Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
                _ => {
                    return Err(ApiError::new(
                        StatusCode::BAD_REQUEST,
                        "the request's body broke off",
                    ));
                }
            };
            if let Err(error) = buffer.append(&data, announced) {
                return Err(discard(body, error));
            }
        }
    }

    pub fn release(&self) {
        self.0.lock().clear();
    }

    fn take(&self, size: usize) -> Vec<u8> {
        let mut spare = self.0.lock();
        let fitting = spare.iter().rposition(|it| (size..=size * 2).contains(&it.capacity()));
        fitting.map(|index| spare.remove(index)).unwrap_or_else(|| {
            // Those that this conversation has outgrown would only pile up.
            spare.retain(|it| !(size / 2..size).contains(&it.capacity()));
            Vec::new()
        })
    }
}

struct Borrowed {
    bytes: Vec<u8>,
    from: Buffers,
}

impl Borrowed {
    fn append(&mut self, data: &[u8], announced: usize) -> Result<(), ApiError> {
        let size = self.bytes.len() + data.len();
        if size > BODY_LIMIT {
            return Err(too_large());
        }
        if size > self.bytes.capacity() {
            // Room for the conversation to grow, but never on the word of a client that sends nothing.
            let wanted = if announced > 0 { announced + announced / 4 } else { size * 2 };
            let capacity = wanted.min(size * 64).clamp(size, BODY_LIMIT);
            self.bytes.try_reserve_exact(capacity - self.bytes.len()).map_err(|_| {
                ApiError::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "pauseless has no memory for this request",
                )
            })?;
        }
        self.bytes.extend_from_slice(data);
        Ok(())
    }
}

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        let mut spare = self.from.0.lock();
        self.bytes.clear();
        spare.push(std::mem::take(&mut self.bytes));
        while spare.len() > MOST_SPARES
            || spare.iter().map(Vec::capacity).sum::<usize>() > SPARE_BYTES
        {
            spare.remove(0);
        }
    }
}

/// A client that is still sending would see a broken connection, and not our answer.
fn discard(mut body: Body, error: ApiError) -> ApiError {
    let drain = async move { while let Some(Ok(_)) = body.frame().await {} };
    tokio::spawn(tokio::time::timeout(STALL_TIME, drain));
    error
}

pub fn too_large() -> ApiError {
    let text = format!(
        "Request exceeds the maximum allowed number of bytes: pauseless takes {} MiB. Run /compact.",
        BODY_LIMIT >> 20
    );
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, text)
}

pub fn pieces_body(pieces: &Pieces) -> reqwest::Body {
    match pieces.0.as_slice() {
        [whole] => whole.clone().into(),
        _ => reqwest::Body::wrap_stream(futures_util::stream::iter(
            pieces.0.clone().into_iter().map(Ok::<_, Infallible>),
        )),
    }
}

const MOST_SPARES: usize = 8;
const SPARE_BYTES: usize = 24 << 20;
const STALL_TIME: std::time::Duration = std::time::Duration::from_secs(60);
