use serde_json::{Value, json};

use crate::support::*;

const THREADS: &str = "message-threads-2026-08-12";

fn create() -> Value {
    let first = body([user([marked(text("hello"), "5m")])]);
    with(&first, json!({"thread": {"type": "create"}}))
}

fn continuing(previous: &Answer) -> Value {
    let thread = json!({"type": "continue", "previous_message_id": previous.body["id"]});
    let mut body = with(&create(), json!({"thread": thread}));
    body.as_object_mut().unwrap().retain(|field, _| field != "system" && field != "tools");
    body
}

#[tokio::test]
async fn the_server_keeps_the_history_for_five_minutes() {
    let api = Api::new(&[THREADS]);
    let mut last = api.ok(&create()).await;
    for turn in 1..=6 {
        api.sim.clock().advance(4 * MINUTE);
        last = api.ok(&continuing(&last)).await;
        assert_eq!(
            (last.record.thinking_kept, last.record.chain.items),
            (turn, 2 * turn as u64 + 1)
        );
    }
    api.sim.clock().advance(5 * MINUTE);
    api.post(&continuing(&last)).await.is_error(404, "thread_not_found");
}

#[tokio::test]
async fn a_message_is_continued_once_and_unchanged() {
    let api = Api::new(&[THREADS]);
    let next = continuing(&api.ok(&create()).await);
    api.refuses(&with(&next, json!({"system": "Be long."})), "thread_fingerprint_mismatch").await;
    api.sim.configure(|config| config.reply_latency = MINUTE);
    tokio::join!(api.ok(&next), async {
        api.sim.wait_for(3, |_| true).await;
        api.sim.configure(|config| config.reply_latency = Default::default());
        api.refuses(&next, "thread_continue_in_flight").await;
        api.sim.clock().advance(MINUTE);
    });
    api.refuses(&next, "thread_already_continued").await;
    api.sim.configure(|config| config.threads = false);
    api.refuses(&create(), "thread_unsupported_request").await;
}
