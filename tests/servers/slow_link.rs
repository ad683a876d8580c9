//! An upload over a link so slow that a ping waits behind it, as on a throttled hotspot.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use testkit::Home;
use testkit::net::{http, serve_tls};

/// Leads to `target`. It takes what is sent at once, and passes on 20 kB of it each second.
fn slow_link(target: SocketAddr) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut server = TcpStream::connect(target).unwrap();
            let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || std::io::copy(&mut from, &mut to));
            let (queue, queued) = std::sync::mpsc::channel();
            thread::spawn(move || {
                let mut buffer = [0; 2_000];
                while let Ok(count @ 1..) = client.read(&mut buffer) {
                    _ = queue.send(buffer[..count].to_vec());
                }
            });
            thread::spawn(move || {
                for packet in queued {
                    thread::sleep(Duration::from_micros(50) * packet.len() as u32);
                    _ = server.write_all(&packet);
                }
            });
        }
    });
    address
}

#[tokio::test(flavor = "multi_thread")]
async fn after_one_timeout_an_upload_gets_the_time_that_it_needs() {
    let router = axum::Router::new().fallback(async |body: Bytes| body.len().to_string());
    let (upstream, ca) = serve_tls(router, "localhost").await;
    let home = Home::new(&format!("https://localhost:{}", slow_link(upstream).port()));
    home.set(&[("upstream.extra_ca", home.write("ca.pem", ca).to_str().unwrap())]);
    home.serve();
    let upload = async |bytes| {
        let request = http().post(format!("{}/v1/files", home.url())).body(vec![b'a'; bytes]);
        request.send().await.unwrap()
    };
    // The server's settings let all of the next body be sent at once.
    assert_eq!(upload(1).await.status(), 200);
    assert_eq!(upload(400_000).await.status(), 502);
    assert_eq!(upload(400_000).await.text().await.unwrap(), "400000");
}
