//! The programs that are compared, each started on loopback and ended by its own handle.

use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use host::trust::Leaf;
use testkit::{Home, eventually, free_address};

use crate::conversation::MODEL;

pub struct Peer {
    pub address: SocketAddr,
    child: Child,
}

impl Peer {
    /// One process that holds each body in memory before it sends it on, as the gateway must.
    pub fn nginx(home: &Home, upstream: &str) -> Self {
        Self::nginx_with(home, upstream, "")
    }

    /// The same, answering as the API's host.
    pub fn nginx_with_tls(home: &Home, upstream: &str, leaf: &Leaf) -> Self {
        let pem = |label, der| {
            format!(
                "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
                BASE64_STANDARD.encode(der)
            )
        };
        home.write(
            "leaf.pem",
            pem("CERTIFICATE", &leaf.certificate) + &pem("PRIVATE KEY", &leaf.key),
        );
        let tls =
            "ssl; ssl_protocols TLSv1.3; ssl_certificate leaf.pem; ssl_certificate_key leaf.pem";
        Self::nginx_with(home, upstream, tls)
    }

    fn nginx_with(home: &Home, upstream: &str, listening: &str) -> Self {
        let address = free_address();
        let (scheme, upstream) = upstream.split_once("://").unwrap();
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|it| format!("{it}_temp_path {it};"));
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
             http {{ access_log off; {} client_max_body_size 0; client_body_buffer_size 128m;
               keepalive_requests 1000000; upstream api {{ server {upstream}; keepalive 32; }}
               server {{ listen {address} {listening}; location / {{ proxy_pass {scheme}://api;
                 proxy_http_version 1.1; proxy_set_header Connection ''; proxy_buffering off; }} }} }}",
            temporary.concat()
        );
        let mut command = home.program("nginx");
        command.env("PATH", "/usr/sbin:/usr/bin:/usr/local/bin:/opt/homebrew/bin");
        Self::start(
            command.arg("-p").arg(&home.root).arg("-c").arg(home.write("nginx.conf", config)),
            address,
        )
    }

    /// `None` unless `LITELLM` names the program.
    pub fn litellm(home: &Home, upstream: &str) -> Option<Self> {
        let (mut command, address) = (home.program(std::env::var_os("LITELLM")?), free_address());
        let config = serde_json::json!({
            "model_list": [{ "model_name": MODEL, "litellm_params": { "model": format!("anthropic/{MODEL}"), "api_base": upstream, "api_key": "sk-made-up" } }],
            "general_settings": { "master_key": "sk-made-up" },
        });
        command
            .env("LITELLM_LOCAL_MODEL_COST_MAP", "True")
            .env("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True");
        command.args(["--host=127.0.0.1", &format!("--port={}", address.port()), "--config"]);
        Some(Self::start(
            command.arg(home.write("litellm.yaml", config.to_string())).stderr(Stdio::null()),
            address,
        ))
    }

    fn start(command: &mut Command, address: SocketAddr) -> Self {
        let child =
            command.stdout(Stdio::null()).spawn().expect("scripts/bench installs the peers");
        eventually("a peer", || TcpStream::connect(address).is_ok());
        Self { address, child }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// The real binary, with every feature at its default, in front of a new upstream.
pub struct Bench {
    pub home: Home,
    pub upstream: SocketAddr,
    pub nginx: Peer,
}

impl Bench {
    pub fn start(settings: &[(&str, &str)]) -> Self {
        let upstream = crate::upstream::start();
        let url = format!("http://{upstream}");
        let home = Home::new(&url);
        home.set(&[("upstream.openai_url", &url), ("upstream.chatgpt_url", &url)]);
        home.set(settings);
        home.serve();
        Self { nginx: Peer::nginx(&home, &url), home, upstream }
    }

    /// The gateway's memory in MiB, by a field of Linux's: `VmRSS` now, or `VmHWM` at its peak.
    pub fn memory(&self, name: &str) -> f64 {
        field(&format!("/proc/{}/status", self.home.gateway_pid().unwrap()), name) / 1024.0
    }

    pub fn swaps(&self) -> u32 {
        self.home.status().conversations.iter().map(|it| it.swaps).sum()
    }
}

/// A number from a status file of Linux's. Elsewhere it is not a number.
pub fn field(path: &str, name: &str) -> f64 {
    let status = std::fs::read_to_string(path).unwrap_or_default();
    let value = status.split_whitespace().skip_while(|word| !word.starts_with(name)).nth(1);
    value.map_or(f64::NAN, |it| it.parse().unwrap())
}
