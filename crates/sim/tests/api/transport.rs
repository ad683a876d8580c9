use std::io::Write;

use pauseless_sim::{Aim, Fault};
use serde_json::{Value, json};

use crate::compaction::summarizing;
use crate::support::*;

/// The text of the stream, and whether it ended properly.
async fn stream(api: &Api, body: &Value) -> (String, bool) {
    let request = api.request("/v1/messages").json(&with(body, json!({"stream": true})));
    let mut response = request.send().await.unwrap();
    let mut bytes = Vec::new();
    loop {
        match response.chunk().await {
            Ok(Some(chunk)) => bytes.extend(chunk),
            end => return (String::from_utf8(bytes).unwrap(), end.is_ok()),
        }
    }
}

fn names(stream: &str) -> String {
    stream.lines().filter_map(|line| line.strip_prefix("event: ")).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn a_signed_summary_streams_whole_with_its_usage_last() {
    let api = Api::new(&[COMPACT]);
    let (text, _) = stream(&api, &summarizing(&hello())).await;
    let order =
        "message_start content_block_start ping content_block_stop message_delta message_stop";
    assert_eq!(names(&text), order);
    let events: Vec<_> = text.split("\n\n").collect();
    assert!(events[1].contains("signature") && events[4].contains("iterations"));
    assert!(!events[0].contains("iterations"));
}

#[tokio::test]
async fn streams_break_where_asked() {
    let api = Api::new(&[]);
    api.sim.inject(Aim::Any, Fault::Cut { after_events: 2 });
    let (text, ended) = stream(&api, &hello()).await;
    assert_eq!((names(&text).as_str(), ended), ("message_start content_block_start", false));
    api.sim.inject(Aim::Any, Fault::StreamError { after_events: 1 });
    let (text, ended) = stream(&api, &hello()).await;
    assert_eq!((names(&text).as_str(), ended), ("message_start error", true));
    api.sim.inject(Aim::Any, Fault::Cut { after_events: 0 });
    let response = api.request("/v1/messages").json(&hello()).send().await.unwrap();
    assert!(response.bytes().await.is_err());
}

#[tokio::test]
async fn noisy_streams_are_padded_and_hold_unknown_events() {
    let api = Api::new(&[]);
    api.sim.configure(|config| config.noisy_streams = true);
    let (text, _) = stream(&api, &hello()).await;
    assert!(text.contains(" }\n") && text.contains("future_event"), "{text}");
}

#[tokio::test]
async fn compressed_bodies_are_read_up_to_the_limit() {
    let api = Api::new(&[]);
    let plain = body([user("a".repeat(5000))]).to_string().into_bytes();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&plain).unwrap();
    let zstd = zstd::encode_all(&plain[..], 1).unwrap();
    let send = |encoding, bytes| {
        api.send(api.request("/base/v1/messages").header("content-encoding", encoding).body(bytes))
    };
    for (encoding, bytes) in
        [("gzip", gzip.finish().unwrap()), ("zstd", zstd), ("identity", plain.clone())]
    {
        api.sim.configure(|config| config.max_body_bytes = plain.len());
        let record = send(encoding, bytes.clone()).await.record.clone();
        assert_eq!((record.status, &record.body[..]), (200, &plain[..]));
        api.sim.configure(|config| config.max_body_bytes -= 1);
        assert_eq!(send(encoding, bytes).await.body["error"]["type"], "request_too_large");
    }
    send("gzip", b"{}".to_vec()).await.is_error(400, "cannot be decoded");
}

#[tokio::test]
async fn models_say_whether_they_compact() {
    let api = Api::new(&[COMPACT]);
    for (model, supported) in [("claude-opus-5-6", true), ("claude-haiku-4-5-20251001", false)] {
        let mut request = api.request(&format!("/v1/models/{model}")).build().unwrap();
        *request.method_mut() = reqwest::Method::GET;
        let described: Value = api.http.execute(request).await.unwrap().json().await.unwrap();
        assert_eq!(described["capabilities"]["compaction"]["supported"], supported);
    }
}
