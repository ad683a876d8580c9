//! Passing a request on as it is, upgrades included.

use axum::body::Body;
use conversation::ApiError;
use http::header::{CONNECTION, UPGRADE};
use http::{HeaderValue, Request, StatusCode};
use http_body::Body as _;
use hyper_util::rt::TokioIo;
use tokio_util::task::TaskTracker;

use super::{Response, Route, end_to_end};

pub async fn relay(
    route: &Route,
    path: &str,
    mut request: Request<Body>,
    connections: &TaskTracker,
) -> Result<Response, ApiError> {
    let protocol = request.headers().get(UPGRADE).cloned();
    let client_side = hyper::upgrade::on(&mut request);
    let (parts, body) = request.into_parts();
    let mut headers = end_to_end(parts.headers);
    let body = (!body.is_end_stream()).then(|| reqwest::Body::wrap_stream(body.into_data_stream()));
    let Some(protocol) = protocol else {
        return route.send(parts.method, path, headers, body).await;
    };
    headers.extend([(CONNECTION, HeaderValue::from_static("upgrade")), (UPGRADE, protocol)]);
    let mut response = route.send(parts.method, path, headers, body).await?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let upstream_side = hyper::upgrade::on(&mut response);
        connections.spawn(async move {
            if let Ok((client, upstream)) = tokio::try_join!(client_side, upstream_side) {
                let (mut client, mut upstream) = (TokioIo::new(client), TokioIo::new(upstream));
                _ = tokio::io::copy_bidirectional(&mut client, &mut upstream).await;
            }
        });
    }
    Ok(response)
}
