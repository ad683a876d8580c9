//! An upstream's error response.

use axum::body::Body;
use conversation::{Api, ApiError, Excess};
use engine::request;
use wire::encoding::Decoder;

use crate::net::{self, Response};

/// An upstream's error response, read whole, and ready to be passed on as it came.
pub struct Rejection {
    pub error: ApiError,
    pub response: Response,
}

impl Rejection {
    /// Makes the response for an error that has none yet.
    pub fn new(api: &dyn Api, error: ApiError) -> Box<Self> {
        Box::new(Self { response: net::refuse(api, &error), error })
    }

    pub async fn read(api: &dyn Api, response: Response) -> Box<Self> {
        let (parts, body) = response.into_parts();
        let Ok(body) = axum::body::to_bytes(body, MAX_ERROR_BYTES).await else {
            return Self::new(api, ApiError::new(parts.status, "the upstream's error broke off"));
        };
        let decoded = Decoder::new(&parts.headers, MAX_ERROR_BYTES)
            .and_then(|mut decoder| decoder.push(&body));
        let error = api.read_error(parts.status, &decoded.unwrap_or_default());
        Box::new(Self { error, response: Response::from_parts(parts, Body::from(body)) })
    }

    /// Rewords the error as "too long by `excess`", since the client compacts only on its own API's
    /// words for that.
    pub fn into_too_long(self: Box<Self>, api: &dyn Api, excess: Excess) -> Box<Self> {
        let known = api.too_long(excess);
        let is_known = match &known.code {
            Some(_) => self.error.code == known.code,
            None => {
                self.error.message.contains(&known.message) && self.error.status == known.status
            }
        };
        if is_known { self } else { Self::new(api, known) }
    }

    /// The facts of the error that the state machine decides on.
    pub fn facts(&self, api: &dyn Api) -> request::Rejection {
        let headers = self.response.headers();
        request::Rejection {
            status: self.error.status.as_u16(),
            is_status_unknown: self.error.is_status_unknown,
            cause: self.error.cause,
            is_transient: self.error.is_transient(),
            retry_after: conversation::quota::retry_after(headers),
            reports_quota: api.read_allowance(headers).is_some(),
        }
    }
}

const MAX_ERROR_BYTES: usize = 4 << 20;
