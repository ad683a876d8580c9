//! Reaching upstreams, and never waiting long on a connection that has died.
//!
//! A connection in use is probed, by TCP and by HTTP/2 pings, and fails within seconds if its peer
//! is gone. Idle ones are dropped as soon as the computer has slept or changed its address.
//!
//! On a slow link a ping waits behind the upload that is under way. So after a timeout, pings get
//! longer for a while, and the next try can finish.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::error::Error;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use axum::body::Body;
use config::{Paths, Upstream};
use conversation::ApiError;
use http::header::{CONTENT_LENGTH, UPGRADE};
use http::{HeaderMap, Method, StatusCode};
use parking_lot::Mutex;
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy};
use tower::util::MapResponseLayer;
use wire::Pieces;

use super::cookies::Jars;
use super::resolve::Resolver;
use super::{Response, end_to_end, pieces_body};

pub struct Upstreams {
    pub resolver: Resolver,
    stored: Mutex<HashMap<String, Arc<Upstream>>>,
    routes: Mutex<HashMap<Arc<Upstream>, Arc<Route>>>,
}

impl Upstreams {
    pub fn new(api_host: &'static str) -> Self {
        Self {
            resolver: Resolver::new(api_host),
            stored: Mutex::default(),
            routes: Mutex::default(),
        }
    }

    /// The upstream of a route, if its file has been read already.
    pub fn cached(&self, id: &str) -> Option<Arc<Upstream>> {
        self.stored.lock().get(id).cloned()
    }

    /// The upstream of a route. The first call for each id reads its file.
    pub fn stored(&self, paths: &Paths, id: &str) -> Option<Arc<Upstream>> {
        self.cached(id).or_else(|| {
            let upstream = Arc::new(config::routes::load(paths, id)?);
            self.stored.lock().insert(id.to_owned(), upstream.clone());
            Some(upstream)
        })
    }

    /// Drops the idle connections. Requests under way keep theirs, and later requests open new
    /// ones.
    pub fn drop_connections(&self) {
        self.routes.lock().values().for_each(|route| route.drop_connections());
    }

    pub async fn route(&self, upstream: Arc<Upstream>) -> Result<Arc<Route>, ApiError> {
        if let Some(route) = self.routes.lock().get(&upstream) {
            return Ok(route.clone());
        }
        let route = Arc::new(Route {
            upstream: upstream.clone(),
            resolver: self.resolver.clone(),
            pool: Mutex::default(),
            timed_out: Mutex::default(),
            cookies: Jars::default(),
        });
        route.client().await?;
        let mut routes = self.routes.lock();
        evict(&mut routes);
        Ok(routes.entry(upstream).or_insert(route).clone())
    }
}

/// Makes room for one more route. As a proxy the gateway gets one for every host that is asked for.
fn evict(routes: &mut HashMap<Arc<Upstream>, Arc<Route>>) {
    // A route that a request or a conversation holds keeps its connections and its cookies.
    let mut unused: Vec<_> = (routes.values().filter(|route| Arc::strong_count(route) == 1))
        .map(|route| (route.pool.lock().as_ref().map(|pool| pool.used.1), route.upstream.clone()))
        .collect();
    unused.sort_by_key(|(used, _)| Reverse(*used));
    for (_, upstream) in unused.iter().skip(MAX_UNUSED_ROUTES - 1) {
        routes.remove(upstream);
    }
}

/// One upstream, and the connections to it.
pub struct Route {
    pub upstream: Arc<Upstream>,
    resolver: Resolver,
    pool: Mutex<Option<Pool>>,
    /// When a request last timed out on an open connection.
    timed_out: Mutex<Option<Instant>>,
    cookies: Jars,
}

struct Pool {
    client: Client,
    ping_timeout: Duration,
    /// Both clocks at the last use. The monotonic one stands still while the computer sleeps.
    used: (SystemTime, Instant),
    /// The peer's address, and the local address from which it was reached.
    path: Option<(SocketAddr, Option<IpAddr>)>,
}

impl Route {
    /// Posts a body. If a reused connection breaks before any answer, it had most likely died in
    /// the pool, and the body is sent once more. That is not done on a new connection, since the
    /// upstream may have received the request and may bill it.
    pub async fn post(
        &self,
        path: &str,
        mut headers: HeaderMap,
        body: &Pieces,
    ) -> Result<Response, ApiError> {
        headers.insert(CONTENT_LENGTH, body.size().into());
        let send = |headers| self.send(Method::POST, path, headers, Some(pieces_body(body)));
        let first = async { (send(headers.clone()).await, CONNECTED.with(Cell::get)) };
        match CONNECTED.scope(Cell::new(false), first).await {
            (Err(error), false) if error.code.as_deref() == Some(CONNECTION_LOST) => {
                tracing::debug!(
                    upstream = self.upstream.origin(),
                    "a reused connection broke: sending again"
                );
                send(headers).await
            }
            (outcome, _) => outcome,
        }
    }

    pub async fn send(
        &self,
        method: Method,
        path: &str,
        mut headers: HeaderMap,
        body: Option<reqwest::Body>,
    ) -> Result<Response, ApiError> {
        let client = match headers.contains_key(UPGRADE) {
            // Only HTTP/1.1 can upgrade, and the upgraded connection cannot return to a pool.
            true => self.build(ClientBuilder::http1_only).await?,
            false => self.client().await?,
        };
        let mut url = self.upstream.url.clone();
        let (path, query) = path.split_once('?').map_or((path, None), |(a, b)| (a, Some(b)));
        url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
        url.set_query(query.or(self.upstream.url.query()));
        let jar = self.cookies.of(&headers);
        jar.iter().for_each(|jar| jar.add_to(&url, &mut headers));
        let mut request = client.request(method, url).headers(headers);
        if let Some(body) = body {
            request = request.body(body);
        }
        let response = request.send().await.map_err(|error| {
            if error.is_timeout() && !error.is_connect() {
                *self.timed_out.lock() = Some(Instant::now());
            }
            self.drop_connections();
            let code = (!error.is_connect()).then(|| CONNECTION_LOST.to_owned());
            ApiError { code, ..self.failure(&error.without_url()) }
        })?;
        jar.inspect(|jar| jar.take_from(response.url(), response.headers()));
        if let Some(pool) = self.pool.lock().as_mut().filter(|pool| pool.path.is_none()) {
            let peer = response.remote_addr().filter(|peer| !peer.ip().is_loopback());
            pool.path = peer.map(|peer| (peer, source_address(peer)));
        }
        let mut response = http::Response::from(response).map(Body::new);
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            *response.headers_mut() = end_to_end(std::mem::take(response.headers_mut()));
        }
        *response.version_mut() = http::Version::HTTP_11;
        Ok(response)
    }

    fn drop_connections(&self) {
        *self.pool.lock() = None;
    }

    /// Whether the host gives any answer. No credential is sent, and a failure is not logged.
    pub async fn answers(&self) -> bool {
        let Ok(client) = self.client().await else { return false };
        client.head(self.upstream.origin()).send().await.is_ok()
    }

    async fn client(&self) -> Result<Client, ApiError> {
        let now = (SystemTime::now(), Instant::now());
        let is_slow = self.timed_out.lock().is_some_and(|time| time.elapsed() < SLOW_LINK_TIME);
        let ping_timeout = if is_slow { SLOW_PING_TIMEOUT } else { PING_TIMEOUT };
        if let Some(pool) = self.pool.lock().as_mut().filter(|it| it.ping_timeout == ping_timeout) {
            let (wall, awake) = std::mem::replace(&mut pool.used, now);
            let asleep =
                now.0.duration_since(wall).unwrap_or_default().saturating_sub(now.1 - awake);
            let moved = pool.path.is_some_and(|(peer, source)| source_address(peer) != source);
            if asleep < MIN_SLEEP_TIME && !moved {
                return Ok(pool.client.clone());
            }
            tracing::info!("dropping connections after sleep or a change of network");
        }
        let client = self.build(move |it| it.http2_keep_alive_timeout(ping_timeout)).await?;
        *self.pool.lock() =
            Some(Pool { client: client.clone(), ping_timeout, used: now, path: None });
        Ok(client)
    }

    async fn build(
        &self,
        adjust: impl FnOnce(ClientBuilder) -> ClientBuilder + Send + 'static,
    ) -> Result<Client, ApiError> {
        let (upstream, resolver) = (self.upstream.clone(), self.resolver.clone());
        // The client is built off the relay thread, since reading the system's certificates takes a
        // while.
        let built = host::blocking(move || {
            anyhow::Ok(adjust(builder(&upstream)?).dns_resolver(resolver).build()?)
        })
        .await;
        built.map_err(|error| self.failure(&*error))
    }

    fn failure(&self, error: &(dyn Error + 'static)) -> ApiError {
        let causes = std::iter::successors(Some(error), |error| (*error).source());
        let causes = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        let text = format!("pauseless cannot reach {}: {causes}", self.upstream.origin());
        tracing::warn!("{text}");
        ApiError::new(StatusCode::BAD_GATEWAY, text)
    }
}

fn builder(upstream: &Upstream) -> anyhow::Result<ClientBuilder> {
    let mut builder = Client::builder()
        // The client decides whether to follow a redirect with its credential.
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .connector_layer(MapResponseLayer::new(note_connected))
        .connect_timeout(Duration::from_secs(10))
        // The pool is capped, since each idle HTTP/1 connection keeps its buffers.
        .pool_max_idle_per_host(32)
        .pool_idle_timeout(Duration::from_secs(50))
        .tcp_keepalive(Duration::from_secs(4))
        .tcp_keepalive_interval(Duration::from_secs(2))
        .tcp_keepalive_retries(4)
        .http2_keep_alive_interval(Duration::from_secs(4));
    #[cfg(target_os = "linux")]
    {
        builder = builder.tcp_user_timeout(Duration::from_secs(12));
    }
    let local = upstream.url.scheme() == "http" && upstream.is_loopback();
    if local {
        builder = builder.tls_certs_only([]);
    }
    if let Some(proxy) = upstream.proxy.as_ref().filter(|_| !local) {
        // The parser's own error would quote the proxy's password.
        let proxy =
            Proxy::all(proxy).map_err(|_| anyhow::anyhow!("the proxy's URL is not valid"))?;
        builder = builder
            .proxy(proxy.no_proxy(upstream.no_proxy.as_deref().and_then(NoProxy::from_string)));
    }
    if let Some(path) = &upstream.extra_ca {
        let read = || {
            anyhow::Ok(Certificate::from_pem_bundle(
                config::files::read_text(path)?.unwrap_or_default().as_bytes(),
            )?)
        };
        // Claude Code goes on without a file that it cannot use, so a session must not fail here.
        match read() {
            Ok(extra) if !extra.is_empty() => builder = builder.tls_certs_merge(extra),
            _ => tracing::warn!("{} holds no readable PEM certificate", path.display()),
        }
    }
    Ok(builder)
}

/// The pool polls a new connection in the task of the request that waits for it. If that request
/// has taken an idle one meanwhile, the new one finishes in a task of its own, which has no flag.
fn note_connected<C>(connection: C) -> C {
    _ = CONNECTED.try_with(|connected| connected.set(true));
    connection
}

/// The address that the routing table would now use for `peer`. No packet is sent.
fn source_address(peer: SocketAddr) -> Option<IpAddr> {
    let socket = UdpSocket::bind(if peer.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).ok()?;
    socket.connect(peer).and_then(|()| socket.local_addr()).ok().map(|address| address.ip())
}

tokio::task_local! {
    /// Whether this request has opened a connection of its own.
    static CONNECTED: Cell<bool>;
}

const CONNECTION_LOST: &str = "connection_lost";
const MIN_SLEEP_TIME: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(12);
/// This is long enough for 2 MB of buffers to drain at 128 kbit/s.
const SLOW_PING_TIMEOUT: Duration = Duration::from_secs(130);
const SLOW_LINK_TIME: Duration = Duration::from_mins(30);
const MAX_UNUSED_ROUTES: usize = 16;

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn many_hosts_leave_few_clients_and_never_displace_one_in_use() {
        let upstreams = Upstreams::new("api.test");
        let at = |port| {
            let url = format!("http://127.0.0.1:{port}").parse().unwrap();
            Arc::new(Upstream { url, ..Upstream::default() })
        };
        let held = upstreams.route(at(1)).await.unwrap();
        for port in 2..100 {
            upstreams.route(at(port)).await.unwrap();
        }
        assert!(Arc::ptr_eq(&held, &upstreams.route(at(1)).await.unwrap()));
        let routes = upstreams.routes.lock();
        assert_eq!(routes.len(), 1 + MAX_UNUSED_ROUTES);
        assert!(routes.contains_key(&at(98)) && !routes.contains_key(&at(2)));
    }
}
