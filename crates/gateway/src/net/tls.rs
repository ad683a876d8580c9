//! Answering as the API's host, with a certificate from the local authority.

use std::io;
use std::sync::Arc;

use config::Paths;
use host::trust::Authority;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::TlsAcceptor;

/// The certificate and its key exist in memory only.
#[derive(Default)]
pub struct Identity(Mutex<Option<Issued>>);

struct Issued {
    acceptor: TlsAcceptor,
    at: Timestamp,
    /// The authority's certificate, which changes only if the user has deleted its file.
    by: String,
}

impl Identity {
    /// Reads the authority's file, so it must not run on the relay thread.
    pub fn acceptor(&self, paths: &Paths, host: &str) -> io::Result<TlsAcceptor> {
        let (mut issued, now) = (self.0.lock(), Timestamp::now());
        let authority = Authority::load(paths)?;
        let current = issued.as_ref().filter(|issued| {
            now.duration_since(issued.at).abs() < RENEWAL
                && authority.as_ref().is_none_or(|it| it.certificate == issued.by)
        });
        if let Some(current) = current {
            return Ok(current.acceptor.clone());
        }
        let authority = authority.ok_or_else(|| io::Error::other("there is no local authority"))?;
        let leaf = authority.issue(host, now)?;
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .and_then(|config| {
                let key = PrivatePkcs8KeyDer::from(leaf.key).into();
                config.with_no_client_auth().with_single_cert(vec![leaf.certificate.into()], key)
            });
        let mut config = config.map_err(io::Error::other)?;
        // WebSocket upgrades need HTTP/1.1, and on loopback HTTP/2 would gain nothing.
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        let acceptor = TlsAcceptor::from(Arc::new(config));
        *issued = Some(Issued { acceptor: acceptor.clone(), at: now, by: authority.certificate });
        Ok(acceptor)
    }
}

const RENEWAL: SignedDuration = SignedDuration::from_hours(24);
