//! A client that times requests, and the statistics of its samples.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Instant;

use claude::app::API_HOST;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::conversation::Session;

/// One kept connection.
pub struct Probe {
    stream: BufReader<Box<dyn Stream>>,
    host: &'static str,
    pub path: &'static str,
}

trait Stream: Read + Write {}

impl<T: Read + Write> Stream for T {}

impl Probe {
    pub fn to(address: SocketAddr) -> Self {
        Self {
            stream: BufReader::new(Box::new(connect(address))),
            host: "localhost",
            path: MESSAGES,
        }
    }

    /// To the API's host, which `authority` vouches for, in a tunnel if `address` is a proxy.
    pub fn encrypted(address: SocketAddr, authority: &str, is_proxy: bool) -> Self {
        let mut stream = connect(address);
        if is_proxy {
            write!(stream, "CONNECT {API_HOST}:443 HTTP/1.1\r\n\r\n").unwrap();
            assert!(testkit::net::read_head(&stream).contains(" 200"));
        }
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(authority.as_bytes()).unwrap()).unwrap();
        let config = ClientConfig::builder_with_provider(default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap();
        let config = config.with_root_certificates(roots).with_no_client_auth();
        let tls = ClientConnection::new(Arc::new(config), API_HOST.try_into().unwrap()).unwrap();
        Self {
            stream: BufReader::new(Box::new(StreamOwned::new(tls, stream))),
            host: API_HOST,
            path: MESSAGES,
        }
    }

    /// Milliseconds from the first byte written to the first byte of the reply's body.
    pub fn time(&mut self, conversation: &impl Session, headers: &str, body: &[u8]) -> f64 {
        let mut first = None;
        let start = self
            .exchange(conversation, headers, body, |_| _ = first.get_or_insert_with(Instant::now));
        (first.unwrap() - start).as_secs_f64() * 1e3
    }

    /// Calls `on_chunk` as the reply arrives, and returns when the request began.
    pub fn exchange(
        &mut self,
        conversation: &impl Session,
        headers: &str,
        body: &[u8],
        mut on_chunk: impl FnMut(&[u8]),
    ) -> Instant {
        let head = format!(
            "POST {} HTTP/1.1\r\nhost: {}\r\ncontent-type: application/json\r\n\
             {}{headers}content-length: {}\r\n\r\n",
            self.path,
            self.host,
            conversation.headers(),
            body.len()
        );
        let start = Instant::now();
        for part in [head.as_bytes(), body] {
            self.stream.get_mut().write_all(part).unwrap();
        }
        let status = self.line();
        assert!(status.contains(" 200"), "{status}");
        while !self.line().is_empty() {}
        let mut reply = Vec::new();
        loop {
            let size = usize::from_str_radix(&self.line(), 16).unwrap();
            let mut chunk = vec![0; size + 2];
            self.stream.read_exact(&mut chunk).unwrap();
            if size == 0 {
                let reply = String::from_utf8_lossy(&reply);
                assert!(reply.contains("message_stop") || reply.contains("response.completed"));
                return start;
            }
            on_chunk(&chunk);
            reply.extend_from_slice(&chunk[..size]);
        }
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        assert!(self.stream.read_line(&mut line).unwrap() > 0, "the connection closed");
        line.trim_end().to_owned()
    }
}

fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}

/// By the nearest rank.
pub fn percentile(samples: &[f64], rank: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * rank).div_ceil(100) - 1]
}

const MESSAGES: &str = "/v1/messages?beta=true";
