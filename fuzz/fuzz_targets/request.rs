//! Two bodies with a NUL between them. Reading the second after the first must give what reading it
//! alone gives, and what a full parse gives, and every view of it must be a request too.

#![no_main]

use bytes::Bytes;
use conversation::carry::Budget;
use conversation::view::{Layout, Script};
use conversation::{Class, History, own_request, transcript};
use serde_json::Value;
use wire::BodyReader;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut bodies = data.splitn(2, |byte| *byte == 0).map(Bytes::copy_from_slice);
    let first = bodies.next().unwrap_or_default();
    let body = bodies.next().unwrap_or_else(|| first.clone());
    let earlier = History::read(first, None).ok();
    let mut intake = BodyReader::new(earlier.as_ref().map(History::request), 0).with_shortest_piece(8);
    body.chunks(1 + data.len() % 50).for_each(|chunk| intake.push(chunk).unwrap());
    let shared = intake.finish().unwrap();
    assert_eq!(shared.pieces().concat(), body);
    let (history, alone) =
        match (History::read(shared, earlier.as_ref()), History::read(body.clone(), None)) {
            (Ok(history), Ok(alone)) => (history, alone),
            (fast, full) => return assert_eq!(fast.err(), full.err()),
        };
    let count = history.message_count();
    let facts = |it: &History| {
        (it.turns().to_vec(), it.end(), it.weight(0..count), it.media(count).collect::<Vec<_>>())
    };
    assert_eq!(facts(&history), facts(&alone));
    if let Ok(tree) = serde_json::from_slice::<Value>(&body) {
        let messages = (0..count).map(|index| {
            serde_json::from_str::<Value>(history.request().message(index).unwrap()).unwrap()
        });
        assert_eq!(tree["messages"], messages.collect::<Value>());
    }

    Class::of(&Default::default(), &history);
    let budget = Budget::new(300, 4_000);
    for turn in history.turns().iter().rev().take(2) {
        transcript::answer_compaction(&history, "summary", turn.start..count, budget);
        let signed = Script::signed(&history, turn.start, r#"{"type":"compaction"}"#, budget);
        for script in [signed, Script::text(&history, turn.start, "summary", budget)] {
            let layout = Layout { cut: turn.start, place: count, drop_thinking: !script.signed };
            let mut splice = layout.splice(&history, &script, count);
            own_request::lighten(&mut splice, 20);
            own_request::ask_text(&mut splice, None);
            History::read(splice.finish().joined(), None).unwrap();
        }
    }
});
