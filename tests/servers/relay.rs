//! The gateway as a relay, through the real binary.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use futures_util::StreamExt;
use http::request::Parts;
use hyper_util::rt::TokioIo;
use sim::{Agent, AgentConfig, Config, Script, Sim};
use testkit::Home;
use testkit::net::{Proxy, http, read_head, serve, serve_tls};
use tokio::sync::mpsc;

type Seen = Arc<Mutex<Vec<(Parts, Bytes)>>>;

/// Records each request, echoes after an upgrade, and otherwise answers with an odd status.
fn recorder() -> (Router, Seen) {
    let seen = Seen::default();
    let record = seen.clone();
    let router = Router::new().fallback(async move |mut request: Request| {
        let upgrade =
            request.headers().contains_key("upgrade").then(|| hyper::upgrade::on(&mut request));
        let (parts, body) = request.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap();
        record.lock().unwrap().push((parts, body));
        let response = match upgrade {
            Some(upgrade) => {
                tokio::spawn(async {
                    let (mut from, mut to) = tokio::io::split(TokioIo::new(upgrade.await.unwrap()));
                    tokio::io::copy(&mut from, &mut to).await
                });
                Response::builder()
                    .status(101)
                    .header("connection", "upgrade")
                    .header("upgrade", "websocket")
            }
            None => Response::builder()
                .status(307)
                .header("location", "/elsewhere")
                .header("x-new", "1"),
        };
        response.body(Body::empty()).unwrap()
    });
    (router, seen)
}

async fn relaying() -> (Home, Seen) {
    let (router, seen) = recorder();
    let home = Home::new(&format!("http://{}/prefix", serve(router).await));
    home.serve();
    (home, seen)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn raw(home: &Home, head: &str) -> (String, TcpStream) {
    let mut stream = TcpStream::connect(home.address).unwrap();
    stream.write_all(format!("{head}\r\n\r\n").as_bytes()).unwrap();
    (read_head(&stream), stream)
}

#[tokio::test(flavor = "multi_thread")]
async fn every_method_path_and_header_passes_both_ways() {
    let (home, seen) = relaying().await;
    for (method, path) in [
        ("HEAD", "/api/hello"),
        ("GET", "/v1/models?a=%20b&c"),
        ("PUT", "/v1/code/x"),
        ("PURGE", "/a%2Fb"),
    ] {
        let request = http().request(method.parse().unwrap(), home.url() + path);
        let request = request
            .header("authorization", "Bearer own")
            .header("x-unheard-of", "a")
            .header("x-unheard-of", "b");
        let body = if method == "PUT" { "payload" } else { "" };
        let response = request.body(body).send().await.unwrap();
        assert_eq!(
            (response.status().as_u16(), &response.headers()["x-new"]),
            (307, &"1".parse().unwrap())
        );

        let (parts, received) = seen.lock().unwrap().pop().unwrap();
        assert_eq!(
            (parts.method.as_str(), parts.uri.to_string()),
            (method, format!("/prefix{path}"))
        );
        assert_eq!(parts.headers["authorization"], "Bearer own");
        assert_eq!(parts.headers.get_all("x-unheard-of").iter().collect::<Vec<_>>(), ["a", "b"]);
        assert_eq!(received, body);
    }
    assert!(seen.lock().unwrap().is_empty(), "a redirect was followed");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_that_is_not_rewritten_leaves_byte_for_byte_and_unreadable_ones_are_counted() {
    let (home, seen) = relaying().await;
    let odd =
        br#"{ "model":"m", "n":1.0e-6, "messages":[{"content":"\ud800 \u00e9","role":"user"}] }"#;
    let readable = [
        ("identity", odd.to_vec()),
        ("gzip", gzip(odd)),
        ("zstd", zstd::encode_all(&odd[..], 0).unwrap()),
    ];
    let unreadable = [
        ("identity", b"{\"messages\":[".to_vec()),
        ("identity", b"{\"messages\":[{\"role\":\"user\",\"content\":\"\xff\"}]}".to_vec()),
        ("identity", b"{\"messages\":[{\"role\":\"oracle\",\"content\":[]}]}".to_vec()),
        ("identity", Vec::new()),
        ("gzip", odd.to_vec()),
        ("lzma", odd.to_vec()),
    ];
    for (encoding, body) in readable.iter().chain(&unreadable) {
        let request = http()
            .post(home.url() + "/v1/messages?beta=true")
            .header("content-encoding", *encoding);
        assert_eq!(request.body(body.clone()).send().await.unwrap().status(), 307);
        let (parts, received) = seen.lock().unwrap().pop().unwrap();
        assert_eq!(
            (&received[..], &parts.headers["content-encoding"]),
            (&body[..], &encoding.parse().unwrap())
        );
    }
    assert_eq!((home.status().requests, home.status().unreadable), (9, 6));
    assert!(home.run(&["status"]).ok().contains("6 unreadable"));
}

#[tokio::test(flavor = "multi_thread")]
async fn each_chunk_of_a_stream_arrives_before_the_next_is_sent_also_while_stopping() {
    let (sender, receiver) = mpsc::channel::<&str>(1);
    let receiver = Arc::new(Mutex::new(Some(receiver)));
    let router = Router::new().fallback(async move || {
        let chunks = futures_util::stream::unfold(
            receiver.lock().unwrap().take().unwrap(),
            async |mut receiver| Some((Ok::<_, std::io::Error>(receiver.recv().await?), receiver)),
        );
        ([("content-type", "text/event-stream")], Body::from_stream(chunks))
    });
    let home = Home::new(&format!("http://{}", serve(router).await));
    home.serve();
    let request = http().post(home.url() + "/v1/messages").body(r#"{"messages":[]}"#);
    let mut stream = request.send().await.unwrap().bytes_stream();
    for chunk in
        ["event: new_kind\nda", "ta: {\"type\": \"thinking_delta\"}   \n\n", ": not json\n\n"]
    {
        sender.send(chunk).await.unwrap();
        assert_eq!(stream.next().await.unwrap().unwrap(), chunk);
        home.run(&["stop"]).ok();
    }
    drop(sender);
    assert!(stream.next().await.is_none());
    assert!(home.run(&["status"]).ok().contains("not running"));
}

#[tokio::test(flavor = "multi_thread")]
async fn web_pages_and_other_users_are_kept_out() {
    let (home, seen) = relaying().await;
    let own = format!("Host: {}", home.address);
    for (target, headers, status) in [
        ("/v1/models", "Host: evil.example".to_owned(), 403),
        ("/v1/models", "Host: 127.0.0.1.evil.example".to_owned(), 403),
        ("/v1/models", format!("{own}\r\nOrigin: https://evil.example"), 403),
        ("/v1/models", format!("{own}\r\nOrigin: http://127.0.0.1:1"), 403),
        ("/v1/models", format!("{own}\r\nOrigin: null"), 403),
        ("/v1/models", format!("{own}\r\nSec-Fetch-Site: cross-site"), 403),
        ("/pauseless/api/status", own.clone(), 401),
        ("/pauseless/api/status", format!("{own}\r\nAuthorization: Bearer guess"), 401),
        ("/pauseless/route/0123456789abcdef01234567/v1/models", own.clone(), 400),
        ("/pauseless/route/../token", own.clone(), 400),
    ] {
        let (head, _) = raw(&home, &format!("GET {target} HTTP/1.1\r\n{headers}"));
        assert!(head.starts_with(&format!("HTTP/1.1 {status}")), "{target} {headers}: {head}");
    }
    assert!(seen.lock().unwrap().is_empty());
    assert!(raw(&home, "GET /v1/models HTTP/1.1\r\nHost: localhost:1").0.contains("307"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_over_the_limit_gets_the_apis_413() {
    let (home, seen) = relaying().await;
    let announced = format!(
        "POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}",
        wire::BODY_LIMIT + 1
    );
    assert!(raw(&home, &announced).0.starts_with("HTTP/1.1 413"));
    let bomb = gzip(&vec![b' '; 1 << 20]).repeat(200);
    let response =
        http().post(home.url() + "/v1/messages").header("content-encoding", "gzip").body(bomb);
    let response = response.send().await.unwrap();
    assert_eq!(response.status(), 413);
    assert_eq!(
        response.json::<serde_json::Value>().await.unwrap()["error"]["type"],
        "request_too_large"
    );
    assert!(seen.lock().unwrap().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn threads_are_declined_in_the_words_that_the_client_knows() {
    let (home, seen) = relaying().await;
    for thread in [r#"{"type":"create"}"#, r#"{"type":"continue","previous_message_id":"msg_1"}"#] {
        let body =
            format!(r#"{{"messages":[{{"role":"user","content":"new"}}],"thread":{thread}}}"#);
        let response = http().post(home.url() + "/v1/messages").body(body).send().await.unwrap();
        assert_eq!(response.status(), 400);
        let error: serde_json::Value = response.json().await.unwrap();
        assert_eq!(error["error"]["details"]["error_code"], "thread_unsupported_request");
    }
    assert!(seen.lock().unwrap().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_corporate_proxy_and_ca_are_used_for_http2_and_for_upgrades() {
    let (router, seen) = recorder();
    let (address, ca) = serve_tls(router, "api.test").await;
    let proxy = Proxy::to(address);
    let home = Home::new("https://api.test");
    let mut command = home.command(&["serve", "--background"]);
    command.env("HTTPS_PROXY", format!("http://user:hunter2@{}", proxy.address));

    home.serve_with(&mut command);
    let untrusted = http().get(home.url() + "/v1/models").send().await.unwrap();
    assert_eq!(untrusted.status(), 502);
    assert!(untrusted.text().await.unwrap().contains("certificate"));
    home.kill_gateway();

    let bundle = format!("\u{feff}# ours\r\n{}", ca.replace('\n', "\r\n"));
    home.serve_with(command.env("NODE_EXTRA_CA_CERTS", home.write("ca.pem", bundle)));
    assert_eq!(http().get(home.url() + "/v1/models").send().await.unwrap().status(), 307);
    let (head, mut socket) = raw(
        &home,
        "GET /api/ws HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket",
    );
    assert!(head.starts_with("HTTP/1.1 101") && head.contains("upgrade: websocket"), "{head}");
    let mut echo = [0; 4];
    socket.write_all(b"\x81\x02hi").and_then(|()| socket.read_exact(&mut echo)).unwrap();
    assert_eq!(&echo, b"\x81\x02hi");

    let versions: Vec<_> = seen.lock().unwrap().iter().map(|(parts, _)| parts.version).collect();
    assert_eq!(versions, [http::Version::HTTP_2, http::Version::HTTP_11]);
    let heads = proxy.heads.lock().unwrap().clone();
    assert!(
        heads
            .iter()
            .all(|head| head.starts_with("CONNECT api.test:443")
                && head.contains("dXNlcjpodW50ZXIy"))
    );
    assert_eq!(home.files_holding("hunter2"), Vec::<std::path::PathBuf>::new());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_extra_ca_adds_to_the_systems_roots() {
    let (address, system) = serve_tls(recorder().0, "localhost").await;
    let (_, extra) = serve_tls(Router::new(), "other.test").await;
    let home = Home::new(&format!("https://localhost:{}", address.port()));
    let mut command = home.command(&["serve", "--background"]);
    command.env("SSL_CERT_FILE", home.write("system.pem", &system));
    // macOS keeps its roots in the keychain, so there both go into the extra file.
    let extra = if cfg!(target_os = "macos") { extra + &system } else { extra };
    home.serve_with(command.env("NODE_EXTRA_CA_CERTS", home.write("extra.pem", extra)));
    assert_eq!(http().get(home.url() + "/v1/models").send().await.unwrap().status(), 307);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_that_swallows_a_request_is_replaced_before_the_client_notices() {
    let sim = Sim::start(Config::default()).unwrap();
    sim.on("go", Script::new().bash("true").answer("done"));
    let (address, ca) = serve_tls(sim.router(), "api.test").await;
    let proxy = Proxy::to(address);
    let home = Home::new("https://api.test");
    let ca = home.write("ca.pem", ca);
    home.set(&[
        ("upstream.proxy", &format!("http://{}", proxy.address)),
        ("upstream.extra_ca", ca.to_str().unwrap()),
    ]);
    home.serve();
    let mut agent = Agent::new(home.url(), AgentConfig::default());
    agent.prompt("go");
    agent.step().await;
    proxy.black_hole();
    tokio::time::timeout(testkit::PATIENCE, agent.finish()).await.unwrap();
    assert_eq!((agent.errors.len(), proxy.heads.lock().unwrap().len()), (0, 2));
}

#[test]
fn a_taken_port_and_a_second_gateway_are_explained() {
    let home = Home::new("http://127.0.0.1:1");
    let squatter = std::net::TcpListener::bind(home.address).unwrap();
    home.install("claude", "echo started");
    for command in ["serve", "run"] {
        let complaint = home.run(&[command]).failed();
        assert!(complaint.contains(&format!("cannot listen on {}", home.address)), "{complaint}");
    }
    drop(squatter);
    home.set(&[("listen", &testkit::free_address().to_string())]);
    home.serve();
    assert!(home.run(&["serve"]).failed().contains("already running"));
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_request_on_a_reused_connection_is_sent_again() {
    // It answers a request for /kept and keeps the connection. Any other it reads whole, and closes.
    let upstream = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let home = Home::new(&format!("http://{}", upstream.local_addr().unwrap()));
    let (body, swallowed) = (r#"{"messages":[]}"#, Arc::new(Mutex::new(0)));
    let count = swallowed.clone();
    std::thread::spawn(move || {
        for mut stream in upstream.incoming().flatten() {
            let mut received = Vec::new();
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = stream.read(&mut chunk) {
                received.extend(&chunk[..length]);
                if received.starts_with(b"GET /kept") && received.ends_with(b"\r\n\r\n") {
                    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
                    received.clear();
                } else if received.ends_with(body.as_bytes()) {
                    *count.lock().unwrap() += 1;
                    break;
                }
            }
        }
    });
    home.serve();
    let post = async || {
        let response = http().post(home.url() + "/v1/messages").body(body).send().await.unwrap();
        (response.status().as_u16(), std::mem::take(&mut *swallowed.lock().unwrap()))
    };
    assert_eq!(post().await, (502, 1));
    assert_eq!(http().get(home.url() + "/kept").send().await.unwrap().status(), 200);
    assert_eq!(post().await, (502, 2));
}
