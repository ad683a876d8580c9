//! Accepting connections, and serving HTTP on them.
//!
//! One port serves all three modes: plain requests for a base URL, CONNECT for a proxy, and TLS
//! from port 443 for a redirected host.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use config::Paths;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::tunnel::Stream;
use super::{Response, tls};

/// Answers the requests of every connection.
pub trait Handler: Send + Sync + 'static {
    fn handle(
        self: Arc<Self>,
        ingress: Ingress,
        request: Request<Incoming>,
    ) -> impl Future<Output = Response> + Send;
}

/// How a connection arrived.
#[derive(Clone)]
pub enum Ingress {
    /// The peer at this address has connected to the gateway's own address, without TLS.
    Plain(SocketAddr),
    /// The client has used the gateway as a proxy to the API's host. The string is a route's id.
    Proxied(Option<String>),
    /// The client has connected to the API's host, which the hosts file points at this computer.
    Redirected,
}

pub struct Listener {
    paths: Paths,
    /// The only host that is decrypted.
    api_host: &'static str,
    identity: tls::Identity,
    stopping: CancellationToken,
    /// The open connections and tunnels.
    pub connections: TaskTracker,
}

impl Listener {
    pub fn new(paths: Paths, api_host: &'static str, stopping: CancellationToken) -> Arc<Self> {
        let identity = tls::Identity::default();
        Arc::new(Self { paths, api_host, identity, stopping, connections: TaskTracker::new() })
    }

    /// Accepts until `stopping` is cancelled. Open connections then finish their replies.
    pub async fn accept(self: &Arc<Self>, socket: TcpListener, handler: Arc<impl Handler>) {
        while let Some(accepted) = self.stopping.run_until_cancelled(socket.accept()).await {
            match accepted {
                Ok((stream, peer)) => {
                    self.connections.spawn(self.clone().serve_tcp(stream, peer, handler.clone()));
                }
                Err(error) => {
                    // The process is most likely out of file descriptors, which passes as
                    // connections end.
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        self.connections.close();
    }

    /// Serves TLS as the API's host. The future is boxed because a handler calls this for a CONNECT.
    pub fn serve_tls(
        self: Arc<Self>,
        stream: impl Stream + 'static,
        ingress: Ingress,
        handler: Arc<impl Handler>,
    ) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let listener = self.clone();
            let acceptor = host::blocking(move || {
                listener.identity.acceptor(&listener.paths, listener.api_host)
            });
            let handshake = async { acceptor.await?.accept(stream).await };
            match timeout(MAX_HANDSHAKE_TIME, handshake).await {
                Ok(Ok(stream)) => self.serve_http(stream, ingress, handler).await,
                Ok(Err(error)) => {
                    tracing::info!("no TLS with a client of {}: {error}", self.api_host)
                }
                Err(_) => tracing::debug!("a client did not finish its TLS handshake"),
            }
        })
    }

    async fn serve_tcp(
        self: Arc<Self>,
        stream: TcpStream,
        peer: SocketAddr,
        handler: Arc<impl Handler>,
    ) {
        _ = stream.set_nodelay(true);
        let (mut first, used) = ([0], AtomicBool::new(false));
        tokio::select! {
            _ = stream.peek(&mut first) => {}
            () = self.shutdown(&used) => return,
        }
        match first {
            [TLS_HANDSHAKE] => self.serve_tls(stream, Ingress::Redirected, handler).await,
            _ => self.serve_http(stream, Ingress::Plain(peer), handler).await,
        }
    }

    async fn serve_http(
        &self,
        stream: impl Stream + 'static,
        ingress: Ingress,
        handler: Arc<impl Handler>,
    ) {
        let used = AtomicBool::new(false);
        let service = service_fn(|request| {
            used.store(true, Relaxed);
            let handled = handler.clone().handle(ingress.clone(), request);
            handled.map(Ok::<_, Infallible>)
        });
        let mut options = http1::Builder::new();
        options.auto_date_header(false);
        let connection = options.serve_connection(TokioIo::new(stream), service).with_upgrades();
        tokio::pin!(connection);
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = self.shutdown(&used) => {}
        }
        connection.as_mut().graceful_shutdown();
        _ = connection.await;
    }

    /// Resolves when the gateway stops, or a little later for a client that has only just connected.
    async fn shutdown(&self, used: &AtomicBool) {
        self.stopping.cancelled().await;
        if !used.load(Relaxed) {
            tokio::time::sleep(FIRST_REQUEST_TIME).await;
        }
    }
}

/// The first byte of every TLS connection, and of no HTTP request.
const TLS_HANDSHAKE: u8 = 0x16;
const MAX_HANDSHAKE_TIME: Duration = Duration::from_secs(30);
const FIRST_REQUEST_TIME: Duration = Duration::from_secs(2);
