//! Taking connections, and sending each request where it belongs.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::TaskTracker;
use wire::error::ApiError;

use super::{Response, guard, refuse, relay};
use crate::{Gateway, api, messages};

/// Returns when the gateway is stopped, with the connections that are still open.
pub async fn accept(gateway: &Arc<Gateway>, listener: TcpListener) -> TaskTracker {
    let connections = TaskTracker::new();
    let api = api::router(gateway.clone());
    while let Some(accepted) = gateway.stopping.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => _ = connections.spawn(serve(gateway.clone(), api.clone(), stream)),
            Err(error) => {
                // Out of file descriptors, most likely, which passes as connections end.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    connections.close();
    connections
}

async fn serve(gateway: Arc<Gateway>, api: axum::Router, stream: TcpStream) {
    _ = stream.set_nodelay(true);
    let service = service_fn(|request| {
        let (gateway, api) = (gateway.clone(), api.clone());
        async move {
            Ok::<_, Infallible>(
                handle(gateway, api, request).await.unwrap_or_else(|error| refuse(&error)),
            )
        }
    });
    let mut options = http1::Builder::new();
    options.auto_date_header(false);
    let connection = options.serve_connection(TokioIo::new(stream), service).with_upgrades();
    tokio::pin!(connection);
    if gateway.stopping.run_until_cancelled(&mut connection).await.is_none() {
        connection.as_mut().graceful_shutdown();
        _ = connection.await;
    }
}

async fn handle(
    gateway: Arc<Gateway>,
    api: axum::Router,
    request: Request<Incoming>,
) -> Result<Response, ApiError> {
    guard::check(request.headers(), gateway.address)?;
    let target = request.uri().path_and_query().map_or("/", |target| target.as_str());
    if target.starts_with(control::API) || crate::dashboard::claims(&request) {
        let Ok(response) = TowerToHyperService::new(api).call(request).await;
        return Ok(response);
    }
    let (upstream, path) = match config::routes::split(target) {
        Some((id, path)) => (gateway.upstreams.stored(&gateway.paths, id), path),
        None => (gateway.settings.default_upstream(), target),
    };
    // Guessing would send the session's key to a host that it was not meant for.
    let upstream = upstream.filter(|it| !it.is_at(gateway.address)).ok_or_else(|| {
        let text = "pauseless does not know this session's upstream: see `pauseless status`, and start \
            the session again with `pauseless run`";
        ApiError::new(StatusCode::BAD_REQUEST, text)
    })?;
    let (route, path) = (gateway.upstreams.route(upstream).await?, path.to_owned());
    let endpoint = path.split('?').next().unwrap_or_default();
    let has_history = endpoint.trim_end_matches("/count_tokens").ends_with("/v1/messages");
    let request = request.map(Body::new);
    match has_history && request.method() == Method::POST {
        true => messages::handle(gateway, route, path, request).await,
        false => relay::relay(&route, &path, request).await,
    }
}
