//! Dispatching each request: to the control API, to the path for requests with a history, or unread
//! to its upstream.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use config::Upstream;
use conversation::{Api, ApiError};
use host::blocking;
use http::header::{AUTHORIZATION, HOST, UPGRADE};
use http::uri::Authority;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use install::Installation;
use tokio::net::TcpListener;
use tokio_util::task::TaskTracker;

use crate::claim::{self, Claimed};
use crate::data_folder::DataFolder;
use crate::net::{Handler, Ingress, Listener, Response, guard, refuse, relay, tunnel};
use crate::request;
use crate::state::{Core, Diverter};

/// Accepts connections until the gateway is stopped. Returns a tracker of the connections that are
/// still open then.
pub async fn serve(
    core: &Arc<Core>,
    diverter: Arc<dyn Diverter>,
    api: axum::Router,
    socket: TcpListener,
    folder: Arc<DataFolder>,
) -> TaskTracker {
    core.upstreams.resolver.load_saved(&core.paths);
    let listener = Listener::new(
        core.paths.clone(),
        core.clients.intercepted().api_host(),
        core.stopping.clone(),
    );
    let server = Server { core: core.clone(), diverter, api, listener: listener.clone(), folder };
    listener.accept(socket, Arc::new(server)).await;
    listener.connections.clone()
}

struct Server {
    core: Arc<Core>,
    diverter: Arc<dyn Diverter>,
    api: axum::Router,
    listener: Arc<Listener>,
    folder: Arc<DataFolder>,
}

impl Handler for Server {
    async fn handle(self: Arc<Self>, ingress: Ingress, request: Request<Incoming>) -> Response {
        let api = claim::likely_api(&self.core, request.uri().path(), request.headers());
        self.dispatch(ingress, request).await.unwrap_or_else(|error| refuse(api, &error))
    }
}

impl Server {
    async fn dispatch(
        self: Arc<Self>,
        ingress: Ingress,
        request: Request<Incoming>,
    ) -> Result<Response, ApiError> {
        self.core.settings.refresh_off_thread().await;
        let target = request.uri().path_and_query().map_or("/", |path| path.as_str()).to_owned();
        let upstream = match ingress {
            Ingress::Plain(peer) if request.uri().authority().is_some() => {
                return self.proxy(peer, request, target).await;
            }
            Ingress::Plain(_) => return self.local(request, target).await,
            Ingress::Proxied(route) => self.upstream(route.as_deref()).await?,
            Ingress::Redirected => self.upstream_of_redirect().await?,
        };
        let host = request.headers().get(HOST);
        let host = host.and_then(|host| Authority::try_from(host.as_bytes()).ok());
        if !host.is_some_and(|host| self.is_api_host(&host)) {
            let text = format!("this connection leads to {} only", self.api_host());
            return Err(ApiError::new(StatusCode::MISDIRECTED_REQUEST, text));
        }
        if target == install::hosts::PROBE_PATH {
            return self.probe(&upstream).await;
        }
        self.forward(self.core.clients.intercepted().api(), upstream, target, request).await
    }

    async fn local(
        &self,
        request: Request<Incoming>,
        target: String,
    ) -> Result<Response, ApiError> {
        guard::check(request.headers(), self.core.address)?;
        // A command that has no token may have lost it with the data folder.
        if target.starts_with(control::API) && !request.headers().contains_key(AUTHORIZATION) {
            self.folder.stop_if_deleted().await;
        }
        if target.starts_with(control::API) || crate::dashboard::claims(&request) {
            let Ok(response) = TowerToHyperService::new(self.api.clone()).call(request).await;
            return Ok(response);
        }
        let (route, path) = config::routes::split(&target).unzip();
        let (upstream, target) = (self.known_upstream(route).await?, path.unwrap_or(&target));
        let to = Claimed::new(&self.core, upstream, target, request.headers())?;
        self.forward(to.api, self.elsewhere(to.upstream)?, to.target.to_owned(), request).await
    }

    /// Serves a proxy request, which is a CONNECT or has a whole URL. A web page can make neither,
    /// so no origin check is needed.
    async fn proxy(
        self: Arc<Self>,
        peer: SocketAddr,
        request: Request<Incoming>,
        target: String,
    ) -> Result<Response, ApiError> {
        let route = tunnel::route_id(request.headers());
        let upstream = self.upstream(route.as_deref()).await?;
        let (scheme, host) = (request.uri().scheme_str(), request.uri().authority().cloned());
        let host =
            host.ok_or_else(|| ApiError::new(StatusCode::BAD_REQUEST, "no host is named"))?;
        if request.method() == Method::CONNECT {
            return self.connect(peer, route, upstream, host, request).await;
        }
        if self.is_api_host(&host) && scheme == Some("https") {
            return self
                .forward(self.core.clients.intercepted().api(), upstream, target, request)
                .await;
        }
        let url = Upstream::parse_url(&format!("{}://{host}", scheme.unwrap_or_default()));
        let url = url.map_err(|problem| ApiError::new(StatusCode::BAD_REQUEST, problem))?;
        let other =
            self.core.upstreams.route(Upstream { url, ..(*upstream).clone() }.into()).await?;
        relay(&other, &target, request.map(Body::new), &self.listener.connections).await
    }

    /// Opens a tunnel. The gateway decrypts it only if it leads to the API's host and the client
    /// trusts our certificate authority.
    async fn connect(
        self: Arc<Self>,
        peer: SocketAddr,
        route: Option<String>,
        upstream: Arc<Upstream>,
        host: Authority,
        request: Request<Incoming>,
    ) -> Result<Response, ApiError> {
        let core = self.core.clone();
        let distrusts = move || {
            install::unread::is_from(&core.paths, core.clients.intercepted(), peer, core.address)
        };
        let onward = if self.is_api_host(&host) && !blocking(distrusts).await {
            None
        } else {
            Some(tunnel::open(upstream, &host).await.map_err(|error| {
                ApiError::new(
                    StatusCode::BAD_GATEWAY,
                    format!("pauseless cannot reach {host}: {error:#}"),
                )
            })?)
        };
        let listener = self.listener.clone();
        listener.connections.clone().spawn(async move {
            let Ok(mut client) = hyper::upgrade::on(request).await.map(TokioIo::new) else {
                return;
            };
            match onward {
                Some(mut onward) => {
                    _ = tokio::io::copy_bidirectional(&mut client, &mut onward).await
                }
                None => listener.serve_tls(client, Ingress::Proxied(route), self).await,
            }
        });
        Ok(Response::default())
    }

    async fn forward(
        &self,
        api: &'static dyn Api,
        upstream: Arc<Upstream>,
        path: String,
        request: Request<Incoming>,
    ) -> Result<Response, ApiError> {
        let endpoint = |method| api.endpoint(method, path.split('?').next().unwrap_or_default());
        // A WebSocket would carry the history past the gateway unread. On this status, the client
        // falls back to a POST at once.
        if request.headers().contains_key(UPGRADE)
            && request.method() == Method::GET
            && endpoint(&Method::POST).is_some()
        {
            let text = "pauseless takes these requests over HTTP";
            return Err(ApiError::new(StatusCode::UPGRADE_REQUIRED, text));
        }
        let route = self.core.upstreams.route(upstream).await?;
        let endpoint = endpoint(request.method());
        let request = request.map(Body::new);
        match endpoint {
            Some(endpoint) => {
                let core = &self.core;
                let dialect = core.clients.sender(api, request.headers());
                let incoming =
                    request::Incoming::receive(core, (dialect, endpoint), route, path, request);
                request::handle(core, self.diverter.clone(), incoming.await?).await
            }
            None => relay(&route, &path, request, &self.listener.connections).await,
        }
    }

    /// Answers the watchdog of hosts mode, which asks whether the gateway can still reach the real
    /// API. If it cannot, the redirect would cut this computer off from the API.
    async fn probe(&self, upstream: &Upstream) -> Result<Response, ApiError> {
        if upstream.url.host_str() == Some(self.api_host()) {
            let checked = self.core.upstreams.resolver.check(&self.core.paths).await;
            checked.map_err(|error| ApiError::new(StatusCode::BAD_GATEWAY, error.to_string()))?;
        }
        Ok(Response::default())
    }

    async fn upstream(&self, route: Option<&str>) -> Result<Arc<Upstream>, ApiError> {
        self.elsewhere(self.known_upstream(route).await?)
    }

    /// Refuses an upstream that is this gateway.
    fn elsewhere(&self, upstream: Arc<Upstream>) -> Result<Arc<Upstream>, ApiError> {
        Some(upstream).filter(|it| !it.is_at(self.core.address)).ok_or_else(unknown_upstream)
    }

    async fn known_upstream(&self, route: Option<&str>) -> Result<Arc<Upstream>, ApiError> {
        let core = &self.core;
        let upstream = match route {
            Some(id) => match core.upstreams.cached(id) {
                Some(upstream) => Some(upstream),
                None => {
                    let (core, id) = (core.clone(), id.to_owned());
                    blocking(move || core.upstreams.stored(&core.paths, &id)).await
                }
            },
            None => core.settings.default_upstream(),
        };
        // An unknown route is refused, since a guess could send the session's key to a host that it
        // was not meant for.
        upstream.ok_or_else(unknown_upstream)
    }

    async fn upstream_of_redirect(&self) -> Result<Arc<Upstream>, ApiError> {
        let mut upstream = (*self.upstream(None).await?).clone();
        // The user's proxy may read the same hosts file, and would then send the request straight
        // back.
        if upstream.proxy.is_some() {
            let text =
                "hosts mode cannot use `upstream.proxy`: run `pauseless enable --mode proxy`";
            return Err(ApiError::new(StatusCode::LOOP_DETECTED, text));
        }
        if upstream.extra_ca.is_none() {
            let paths = self.core.paths.clone();
            upstream.extra_ca = blocking(move || Installation::load(&paths)?.extra_ca).await;
        }
        Ok(upstream.into())
    }

    fn api_host(&self) -> &'static str {
        self.core.clients.intercepted().api_host()
    }

    fn is_api_host(&self, host: &Authority) -> bool {
        host.host().trim_end_matches('.').eq_ignore_ascii_case(self.api_host())
            && host.port_u16().is_none_or(|port| port == 443)
    }
}

fn unknown_upstream() -> ApiError {
    let text = "pauseless does not know this session's upstream: see `pauseless status`, and start \
        the session again with `pauseless run`";
    ApiError::new(StatusCode::BAD_REQUEST, text)
}
