//! Tunnelling a connection, without reading it, for a client that uses the gateway as its proxy.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use config::{Upstream, routes};
use http::header::PROXY_AUTHORIZATION;
use http::uri::Authority;
use http::{HeaderMap, Uri};
use hyper::service::Service;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls_platform_verifier::Verifier;
use tokio::io::{AsyncRead, AsyncWrite};

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// The route id that a client sends as the login in its proxy's URL. Any other login counts as an
/// unknown route.
pub fn route_id(headers: &HeaderMap) -> Option<String> {
    let header = headers.get(PROXY_AUTHORIZATION)?;
    let id = || {
        let login = BASE64_STANDARD.decode(header.to_str().ok()?.split_once(' ')?.1).ok()?;
        Some(
            str::from_utf8(&login)
                .ok()?
                .strip_prefix(routes::PROXY_USER)?
                .strip_prefix(':')?
                .into(),
        )
    };
    Some(id().unwrap_or_default())
}

/// Connects to `target` as the client would have: through the user's own proxy, if one applies.
pub async fn open(upstream: Arc<Upstream>, target: &Authority) -> anyhow::Result<Box<dyn Stream>> {
    let destination: Uri = format!("https://{target}").parse()?;
    let matcher = Matcher::builder()
        .all(upstream.proxy.clone().unwrap_or_default())
        .no(upstream.no_proxy.clone().unwrap_or_default());
    // The parser's own error would quote the proxy's password.
    let matcher = matcher.build_strict().map_err(|_| anyhow!("the proxy's URL is not valid"))?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // Keep-alive ends a connection that has died during sleep or a change of network, so that the
    // client opens a new one.
    tcp.set_keepalive(Some(Duration::from_secs(10)));
    tcp.set_keepalive_interval(Some(Duration::from_secs(3)));
    tcp.set_keepalive_retries(Some(4));
    let Some(proxy) = matcher.intercept(&destination) else {
        return connect(TowerToHyperService::new(tcp), destination).await;
    };
    let (address, login) = (proxy.uri().clone(), proxy.basic_auth().cloned());
    let login = HeaderMap::from_iter(login.map(|login| (PROXY_AUTHORIZATION, login)));
    match address.scheme_str().unwrap_or_default() {
        "http" => {
            let tunnel = Tunnel::new(address, tcp).with_headers(login);
            connect(TowerToHyperService::new(tunnel), destination).await
        }
        "https" => {
            let tls = HttpsConnector::from((tcp, host::blocking(move || trust(&upstream)).await?));
            let tunnel = Tunnel::new(address, tls).with_headers(login);
            connect(TowerToHyperService::new(tunnel), destination).await
        }
        "socks5" | "socks5h" => {
            let mut socks = SocksV5::new(address, tcp);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            connect(TowerToHyperService::new(socks), destination).await
        }
        other => bail!("a {other} proxy is not supported"),
    }
}

async fn connect<S>(connector: S, destination: Uri) -> anyhow::Result<Box<dyn Stream>>
where
    S: Service<Uri, Error: std::error::Error + Send + Sync + 'static>,
    S::Response: hyper::rt::Read + hyper::rt::Write + Unpin + Send + 'static,
{
    let connected = tokio::time::timeout(CONNECT_TIME, connector.call(destination)).await;
    Ok(Box::new(TokioIo::new(connected.context("no answer")??)))
}

/// The system's root certificates and the user's own, for a proxy that is reached over TLS.
fn trust(upstream: &Upstream) -> anyhow::Result<ClientConfig> {
    let files = upstream.extra_ca.iter().flat_map(CertificateDer::pem_file_iter);
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = Verifier::new_with_extra_roots(files.flatten().flatten(), provider.clone())?;
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(config
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

const CONNECT_TIME: Duration = Duration::from_secs(15);
