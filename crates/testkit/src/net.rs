//! Servers and clients for tests of the wire.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

/// An HTTP client that takes nothing from this computer's settings.
pub fn http() -> reqwest::Client {
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    builder.redirect(reqwest::redirect::Policy::none()).build().unwrap()
}

/// Sends a body of the test's own with the agent's headers.
pub async fn post_as(agent: &sim::Agent, body: String) -> reqwest::Response {
    let request = http().post(format!("{}/v1/messages", agent.base_url)).body(body);
    let headers = agent.next_headers().into_iter();
    headers
        .fold(request, |request, (name, value)| request.header(name, value))
        .send()
        .await
        .unwrap()
}

/// Has the gateway take the loopback server at `url` for Anthropic's own API. That server is made
/// the proxy, so no name is looked up.
pub fn take_for_anthropic(home: &crate::Home, url: &str) {
    home.set(&[("upstream.proxy", url), ("upstream.url", "http://api.anthropic.com")]);
}

/// Serves `router` on loopback, for as long as the test's runtime lives.
pub async fn serve(router: axum::Router) -> SocketAddr {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());
    address
}

/// Serves `router` over TLS as `host`, with HTTP/2 on offer. Returns the PEM of a new CA too.
pub async fn serve_tls(router: axum::Router, host: &str) -> (SocketAddr, String) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
        .distinguished_name
        .push(rcgen::DnType::CommonName, format!("Test CA {}", fastrand::u32(..)));
    let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new([host.to_owned()]).unwrap().signed_by(&key, &ca).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    );
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut config = config.with_single_cert(vec![leaf.der().clone()], key.into()).unwrap();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (acceptor, service) = (acceptor.clone(), TowerToHyperService::new(router.clone()));
            _ = stream.set_nodelay(true);
            tokio::spawn(async move {
                let stream = TokioIo::new(acceptor.accept(stream).await.ok()?);
                auto::Builder::new(TokioExecutor::new())
                    .serve_connection_with_upgrades(stream, service)
                    .await
                    .ok()
            });
        }
    });
    (address, ca.pem())
}

/// A CONNECT proxy that leads every tunnel to one address.
pub struct Proxy {
    pub address: SocketAddr,
    /// The head of each CONNECT.
    pub heads: Arc<Mutex<Vec<String>>>,
    /// Tunnels with a lower number swallow all that is sent.
    dead_below: Arc<AtomicUsize>,
}

impl Proxy {
    pub fn to(target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            address: listener.local_addr().unwrap(),
            heads: Arc::default(),
            dead_below: Arc::default(),
        };
        let (heads, dead_below) = (proxy.heads.clone(), proxy.dead_below.clone());
        std::thread::spawn(move || {
            for (number, mut client) in listener.incoming().flatten().enumerate() {
                heads.lock().unwrap().push(read_head(&client));
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                let server = TcpStream::connect(target).unwrap();
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let dead_below = dead_below.clone();
                    std::thread::spawn(move || {
                        let mut buffer = [0; 16 << 10];
                        while let Ok(count @ 1..) = from.read(&mut buffer) {
                            if number >= dead_below.load(SeqCst) {
                                _ = to.write_all(&buffer[..count]);
                            }
                        }
                    });
                }
            }
        });
        proxy
    }

    /// The tunnels that are open stay open, and pass nothing more.
    pub fn black_hole(&self) {
        self.dead_below.store(self.heads.lock().unwrap().len(), SeqCst);
    }
}

/// Reads up to the blank line, and no further.
pub fn read_head(stream: &TcpStream) -> String {
    let lines = BufReader::with_capacity(1, stream).lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).map(|line| line + "\n").collect()
}
