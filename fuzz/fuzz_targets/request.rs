//! Two bodies with a NUL between them. Reading the second after the first must give what reading it
//! alone gives, and what a full parse gives, and every view of it must be a request too.

#![no_main]

use bytes::Bytes;
use claude::ClaudeDialect;
use codex::CodexDialect;
use conversation::view::{CarryLimits, Layout, Summary, ViewedRequest};
use conversation::{Dialect, Endpoint, History, RequestInfo, SummaryRequest};
use serde_json::Value;
use wire::BodyReader;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    check(&ClaudeDialect, data);
    check(&CodexDialect, data);
});

fn check(dialect: &'static dyn Dialect, data: &[u8]) {
    let api = dialect.api();
    let mut bodies = data.splitn(2, |byte| *byte == 0).map(Bytes::copy_from_slice);
    let first = bodies.next().unwrap_or_default();
    let body = bodies.next().unwrap_or_else(|| first.clone());
    let earlier = History::read(api, first, None).ok();
    let mut intake = BodyReader::new(earlier.as_ref().map(History::request), 0).with_shortest_piece(8);
    body.chunks(1 + data.len() % 50).for_each(|chunk| intake.push(chunk).unwrap());
    let shared = intake.finish().unwrap();
    assert_eq!(shared.pieces().concat(), body);
    let (history, alone) =
        match (History::read(api, shared, earlier.as_ref()), History::read(api, body.clone(), None)) {
            (Ok(history), Ok(alone)) => (history, alone),
            (fast, full) => return assert_eq!(fast.err(), full.err()),
        };
    let count = history.message_count();
    let facts = |it: &History| {
        let digests = ([it.turns(), it.content_turns()].concat(), it.end(), it.content_end());
        (digests, it.weight(0..count), it.media(count).collect::<Vec<_>>())
    };
    assert_eq!(facts(&history), facts(&alone));
    if let Ok(tree) = serde_json::from_slice::<Value>(&body) {
        let messages = (0..count).map(|index| {
            serde_json::from_str::<Value>(history.request().message(index).unwrap()).unwrap()
        });
        assert_eq!(tree[api.fields().messages], messages.collect::<Value>());
    }

    let (history, headers) = (&history, &Default::default());
    RequestInfo::read(dialect, Endpoint::Generate, headers, history);
    dialect.first_prompt(history);
    dialect.working_folders(history);
    let carry = &CarryLimits { verbatim: 300, window: 4_000 }.into();
    let summary = Summary::new("summary", Some(r#"{"type":"compaction"}"#.into()));
    for turn in history.turns().iter().rev().take(2) {
        dialect.answer_compaction(history, "summary", turn.start..count, carry);
        for signed in [true, false] {
            let inserted = &dialect.inserted_messages(history, turn.start, &summary, signed, carry);
            let layout = Layout { cut: turn.start, start_index: count, drop_thinking: !signed };
            let view = ViewedRequest { headers, history, inserted, layout, count };
            let ask = SummaryRequest { clip_bytes: Some(20), ..SummaryRequest::default() };
            let requests = [api.summary_request(view, ask), api.forward_request(view)];
            for request in requests.into_iter().chain(api.keep_warm_request(view, false)) {
                History::read(api, request.body.joined(), None).unwrap();
            }
        }
    }
}
