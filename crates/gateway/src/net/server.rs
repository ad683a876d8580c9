//! Taking connections, and sending each request where it belongs.
//!
//! One port serves all three modes: plain requests for a base URL, CONNECT for a proxy, and TLS
//! from port 443 for a redirected host.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use axum::body::Body;
use config::Upstream;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use host::trust::API_HOST;
use http::header::HOST;
use http::uri::Authority;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use install::Installation;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use wire::error::ApiError;

use super::tunnel::{self, Stream};
use super::{Response, guard, refuse, relay, tls};
use crate::{Gateway, api, messages};

/// Returns when the gateway is stopped, with the connections that are still open.
pub async fn accept(gateway: &Arc<Gateway>, listener: TcpListener) -> TaskTracker {
    gateway.upstreams.resolver.recall(&gateway.paths);
    let server = Arc::new(Server {
        gateway: gateway.clone(),
        api: api::router(gateway.clone()),
        identity: tls::Identity::default(),
        connections: TaskTracker::new(),
    });
    while let Some(accepted) = gateway.stopping.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => _ = server.connections.spawn(server.clone().admit(stream)),
            Err(error) => {
                // Out of file descriptors, most likely, which passes as connections end.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    server.connections.close();
    server.connections.clone()
}

struct Server {
    gateway: Arc<Gateway>,
    api: axum::Router,
    identity: tls::Identity,
    connections: TaskTracker,
}

/// How a connection came to us.
#[derive(Clone)]
enum Ingress {
    /// In the clear, to our own address.
    Plain,
    /// Through our proxy to the API's host, with the id of a route or without.
    Proxied(Option<String>),
    /// To the API's host, which the hosts file has made us.
    Redirected,
}

impl Server {
    async fn admit(self: Arc<Self>, stream: TcpStream) {
        _ = stream.set_nodelay(true);
        let (mut first, used) = ([0], AtomicBool::new(false));
        tokio::select! {
            _ = stream.peek(&mut first) => {}
            () = self.closing_time(&used) => return,
        }
        match first {
            [TLS_HANDSHAKE] => self.decrypt(stream, Ingress::Redirected).await,
            _ => self.serve(stream, Ingress::Plain).await,
        }
    }

    /// Boxed, since a connection that is served may lead to another.
    fn decrypt(
        self: Arc<Self>,
        stream: impl Stream + 'static,
        door: Ingress,
    ) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let handshake =
                async { self.identity.acceptor(&self.gateway.paths)?.accept(stream).await };
            match timeout(HANDSHAKE_TIME, handshake).await {
                Ok(Ok(stream)) => self.serve(stream, door).await,
                Ok(Err(error)) => tracing::info!("no TLS with a client of {API_HOST}: {error}"),
                Err(_) => {}
            }
        })
    }

    async fn serve(self: Arc<Self>, stream: impl Stream + 'static, door: Ingress) {
        let used = AtomicBool::new(false);
        let service = service_fn(|request| {
            used.store(true, Relaxed);
            let handled = self.clone().handle(door.clone(), request);
            handled.map(|it| Ok::<_, Infallible>(it.unwrap_or_else(|error| refuse(&error))))
        });
        let mut options = http1::Builder::new();
        options.auto_date_header(false);
        let connection = options.serve_connection(TokioIo::new(stream), service).with_upgrades();
        tokio::pin!(connection);
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = self.closing_time(&used) => {}
        }
        connection.as_mut().graceful_shutdown();
        _ = connection.await;
    }

    /// When the gateway stops. A client that has only just connected gets to make its request.
    async fn closing_time(&self, used: &AtomicBool) {
        self.gateway.stopping.cancelled().await;
        if !used.load(Relaxed) {
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }

    async fn handle(
        self: Arc<Self>,
        door: Ingress,
        request: Request<Incoming>,
    ) -> Result<Response, ApiError> {
        self.gateway.settings.refresh();
        let target = request.uri().path_and_query().map_or("/", |it| it.as_str()).to_owned();
        let upstream = match door {
            Ingress::Plain if request.uri().authority().is_some() => {
                return self.proxy(request, target).await;
            }
            Ingress::Plain => return self.local(request, target).await,
            Ingress::Proxied(route) => self.upstream(route.as_deref())?,
            Ingress::Redirected => self.upstream_of_redirect()?,
        };
        let host =
            request.headers().get(HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok());
        if !host.is_some_and(|host| is_api_host(&host)) {
            let text = format!("this connection leads to {API_HOST} only");
            return Err(ApiError::new(StatusCode::MISDIRECTED_REQUEST, text));
        }
        match target == install::hosts::PROBE_PATH {
            true => self.probe(&upstream).await,
            false => self.forward(upstream, target, request).await,
        }
    }

    async fn local(
        &self,
        request: Request<Incoming>,
        target: String,
    ) -> Result<Response, ApiError> {
        guard::check(request.headers(), self.gateway.address)?;
        if target.starts_with(control::API) || crate::dashboard::claims(&request) {
            let Ok(response) = TowerToHyperService::new(self.api.clone()).call(request).await;
            return Ok(response);
        }
        let (route, path) = config::routes::split(&target).unzip();
        self.forward(self.upstream(route)?, path.unwrap_or(&target).to_owned(), request).await
    }

    /// A CONNECT, or a request with a whole URL. No web page can make either.
    async fn proxy(
        self: Arc<Self>,
        request: Request<Incoming>,
        target: String,
    ) -> Result<Response, ApiError> {
        let route = tunnel::route_id(request.headers());
        let upstream = self.upstream(route.as_deref())?;
        let (scheme, host) = (request.uri().scheme_str(), request.uri().authority().cloned());
        let host =
            host.ok_or_else(|| ApiError::new(StatusCode::BAD_REQUEST, "no host is named"))?;
        if request.method() == Method::CONNECT {
            return self.connect(route, upstream, host, request).await;
        }
        if is_api_host(&host) && scheme == Some("https") {
            return self.forward(upstream, target, request).await;
        }
        let url = Upstream::parse_url(&format!("{}://{host}", scheme.unwrap_or_default()));
        let url = url.map_err(|problem| ApiError::new(StatusCode::BAD_REQUEST, problem))?;
        let other =
            self.gateway.upstreams.route(Upstream { url, ..(*upstream).clone() }.into()).await?;
        relay::relay(&other, &target, request.map(Body::new), &self.connections).await
    }

    /// Only the API's host is decrypted.
    async fn connect(
        self: Arc<Self>,
        route: Option<String>,
        upstream: Arc<Upstream>,
        host: Authority,
        request: Request<Incoming>,
    ) -> Result<Response, ApiError> {
        let onward = match is_api_host(&host) {
            true => None,
            false => Some(tunnel::open(upstream, &host).await.map_err(|error| {
                ApiError::new(
                    StatusCode::BAD_GATEWAY,
                    format!("pauseless cannot reach {host}: {error:#}"),
                )
            })?),
        };
        self.connections.clone().spawn(async move {
            let Ok(mut client) = hyper::upgrade::on(request).await.map(TokioIo::new) else {
                return;
            };
            match onward {
                Some(mut onward) => {
                    _ = tokio::io::copy_bidirectional(&mut client, &mut onward).await
                }
                None => self.decrypt(client, Ingress::Proxied(route)).await,
            }
        });
        Ok(Response::default())
    }

    async fn forward(
        &self,
        upstream: Arc<Upstream>,
        path: String,
        request: Request<Incoming>,
    ) -> Result<Response, ApiError> {
        let route = self.gateway.upstreams.route(upstream).await?;
        let endpoint = path.split('?').next().unwrap_or_default();
        let has_history = endpoint.trim_end_matches("/count_tokens").ends_with("/v1/messages");
        let request = request.map(Body::new);
        match has_history && request.method() == Method::POST {
            true => messages::handle(self.gateway.clone(), route, path, request).await,
            false => relay::relay(&route, &path, request, &self.connections).await,
        }
    }

    /// Tells the watchdog whether the redirect would cut the machine off.
    async fn probe(&self, upstream: &Upstream) -> Result<Response, ApiError> {
        if upstream.url.host_str() == Some(API_HOST) {
            let checked = self.gateway.upstreams.resolver.check(&self.gateway.paths).await;
            checked.map_err(|error| ApiError::new(StatusCode::BAD_GATEWAY, error.to_string()))?;
        }
        Ok(Response::default())
    }

    fn upstream(&self, route: Option<&str>) -> Result<Arc<Upstream>, ApiError> {
        let gateway = &self.gateway;
        let upstream = match route {
            Some(id) => gateway.upstreams.stored(&gateway.paths, id),
            None => gateway.settings.default_upstream(),
        };
        // Guessing would send the session's key to a host that it was not meant for.
        upstream.filter(|it| !it.is_at(gateway.address)).ok_or_else(|| {
            let text = "pauseless does not know this session's upstream: see `pauseless status`, and start \
                the session again with `pauseless run`";
            ApiError::new(StatusCode::BAD_REQUEST, text)
        })
    }

    fn upstream_of_redirect(&self) -> Result<Arc<Upstream>, ApiError> {
        let mut upstream = (*self.upstream(None)?).clone();
        // A proxy may well read the same hosts file, and send the request straight back.
        if upstream.proxy.is_some() {
            let text =
                "hosts mode cannot use `upstream.proxy`: run `pauseless enable --mode proxy`";
            return Err(ApiError::new(StatusCode::LOOP_DETECTED, text));
        }
        upstream.extra_ca =
            upstream.extra_ca.or_else(|| Installation::load(&self.gateway.paths)?.extra_ca);
        Ok(upstream.into())
    }
}

fn is_api_host(host: &Authority) -> bool {
    host.host().trim_end_matches('.').eq_ignore_ascii_case(API_HOST)
        && host.port_u16().is_none_or(|port| port == 443)
}

/// The first byte of every TLS connection, and of no HTTP request.
const TLS_HANDSHAKE: u8 = 0x16;
const HANDSHAKE_TIME: Duration = Duration::from_secs(30);
