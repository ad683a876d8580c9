use claude::api::reply_fingerprint;
use conversation::History;
use serde_json::{Value, json};

use super::*;

/// A user message for each prompt, with the reply "ok" between them. In a prompt, `@x` attaches
/// the text x, `#x` the image x, and a bare `#` is an image that the client has dropped.
fn history(prompts: &[&str]) -> History {
    let block = |word: &str| {
        let text = match word.split_at(1) {
            ("@", file) => format!("<system-reminder>{file}</system-reminder>"),
            ("#", "") => "<system-reminder>[media removed: limit]</system-reminder>".into(),
            ("#", image) => return json!({ "type": "image", "source": { "data": image } }),
            _ => word.into(),
        };
        json!({ "type": "text", "text": text })
    };
    let turns = prompts.iter().flat_map(|prompt| {
        let blocks: Vec<_> = prompt.split(' ').map(block).collect();
        [
            json!({ "role": "assistant", "content": "ok" }),
            json!({ "role": "user", "content": blocks }),
        ]
    });
    let messages: Vec<Value> = turns.skip(1).collect();
    History::read(
        &claude::Messages,
        bytes::Bytes::from(json!({ "messages": messages }).to_string()),
        None,
    )
    .unwrap()
}

/// Summarises a whole request, whose reply was "ok".
fn summarise(catalog: &mut Catalog, prompts: &[&str]) -> Digest {
    let (history, reply) = (history(prompts), reply_fingerprint(None, "ok"));
    let source = Source::new(&history, history.message_count(), history.content_end().then(reply));
    let key = source.key();
    let checkpoint = Checkpoint {
        key,
        source,
        serial: catalog.next_serial(),
        made_under: Some(RAW),
        signed: false,
        state: CheckpointState::Active,
        trigger: Trigger::Size,
        created: Timestamp::UNIX_EPOCH,
        covered_tokens: 0,
        inserted_tokens: 0,
        omitted_tokens: 0,
        dollars: None,
    };
    catalog.add_checkpoint(checkpoint.into());
    key
}

fn add_view(catalog: &mut Catalog, prompts: &[&str], base: Option<Digest>, reason: Reason) -> View {
    let view = View::new(&history(prompts), catalog.next_serial(), base, false, reason);
    catalog.add_view(view.clone().into());
    view
}

fn matches(catalog: &Catalog, prompts: &[&str]) -> Vec<Digest> {
    catalog.matches(&history(prompts)).map(|found| found.checkpoint.key).collect()
}

fn in_force(catalog: &Catalog, prompts: &[&str], recent: &RecentViews) -> Option<u64> {
    catalog.in_force(&history(prompts), recent).map(|located| located.view.serial)
}

#[test]
fn checkpoints_match_deepest_first_and_only_with_their_reply() {
    let mut catalog = Catalog::default();
    let (first, second) = (summarise(&mut catalog, &["a"]), summarise(&mut catalog, &["a", "b"]));
    assert_eq!(matches(&catalog, &["a", "b", "c"]), [second, first]);
    assert_eq!(matches(&catalog, &["a", "b"]), [first], "a retry has no reply yet");
    assert_eq!(matches(&catalog, &["a", "other", "c"]), [first]);
    assert_eq!(catalog.find(&history(&["a", "b", "c"]), second).unwrap().cut, 3);
    assert_eq!(catalog.find(&history(&["a", "other", "c"]), second), None);
}

#[test]
fn a_source_is_the_same_from_a_streamed_reply_and_from_a_later_request() {
    let (first, later) = (history(&["@f #x a"]), history(&["@f #x a", "@g #y b"]));
    let streamed = Source::new(&first, 1, first.content_end().then(reply_fingerprint(None, "ok")));
    assert_eq!(streamed, Source::new(&later, 1, later.content_turns()[0].key));
}

#[test]
fn histories_with_one_dialogue_each_keep_their_own_checkpoint_and_view() {
    let mut catalog = Catalog::default();
    let openings = ["a", "@f a", "@g a", "@f @g a", "#x a", "#y a", "#x #y a", "#y #x a"];
    let made = openings.map(|opening| {
        let key = summarise(&mut catalog, &[opening]);
        (key, add_view(&mut catalog, &[opening, "b"], Some(key), Reason::Swap).serial)
    });
    for (opening, (key, serial)) in openings.into_iter().zip(made) {
        assert_eq!(matches(&catalog, &[opening, "b"]), [key], "{opening}");
        assert_eq!(in_force(&catalog, &[opening, "b", "c"], &RecentViews::default()), Some(serial));
    }
}

#[test]
fn a_view_does_not_apply_with_another_attachment_in_its_tail() {
    let mut catalog = Catalog::default();
    let key = summarise(&mut catalog, &["a"]);
    add_view(&mut catalog, &["a", "@f b"], Some(key), Reason::Swap);
    assert_eq!(in_force(&catalog, &["a", "@g b", "c"], &RecentViews::default()), None);
    assert_eq!(matches(&catalog, &["a", "@g b", "c"]), [key]);
}

#[test]
fn dropped_images_match_in_both_directions_and_exchanged_ones_never() {
    let (mut whole, mut dropped) = (Catalog::default(), Catalog::default());
    let key = summarise(&mut whole, &["#x #y a"]);
    assert_eq!(matches(&whole, &["# #y a", "b"]), [key]);
    assert_eq!(matches(&whole, &["# # a", "b"]), [key]);
    for other in ["# #z a", "#y a", "a"] {
        assert_eq!(matches(&whole, &[other, "b"]), [], "{other}");
    }
    let key = summarise(&mut dropped, &["# #y a"]);
    assert_eq!(matches(&dropped, &["#x #y a", "b"]), [key]);
    assert_eq!(matches(&dropped, &["#x #z a", "b"]), []);
}

#[test]
fn a_rewind_falls_back_to_the_view_before() {
    let (mut catalog, recent) = (Catalog::default(), RecentViews::default());
    let (first, second) = (summarise(&mut catalog, &["a"]), summarise(&mut catalog, &["a", "b"]));
    let early = add_view(&mut catalog, &["a", "b"], Some(first), Reason::Swap);
    let late = add_view(&mut catalog, &["a", "b", "c"], Some(second), Reason::Swap);
    let located = catalog.in_force(&history(&["a", "b", "c", "d"]), &recent).unwrap();
    assert_eq!((&*located.view, located.layout.cut, located.layout.start_index), (&late, 3, 5));
    assert_eq!(in_force(&catalog, &["a", "b", "other"], &recent), Some(early.serial));
    assert_eq!(in_force(&catalog, &["a", "other"], &recent), None);

    catalog.remove(second);
    assert_eq!(in_force(&catalog, &["a", "b", "c", "d"], &recent), Some(early.serial));
    catalog.remove(early.key);
    assert!(
        catalog.view(early.key).is_none() && in_force(&catalog, &["a", "b"], &recent).is_none()
    );
}

#[test]
fn a_branch_keeps_to_its_own_view_of_a_request_that_another_repeats() {
    let (mut catalog, mut recent) = (Catalog::default(), RecentViews::default());
    let key = summarise(&mut catalog, &["a"]);
    let own = add_view(&mut catalog, &["a", "b"], Some(key), Reason::Swap);
    recent.add(&history(&["a", "b"]), own.serial, 0);
    let other = add_view(&mut catalog, &["a", "b"], Some(key), Reason::Swap);
    assert_eq!(in_force(&catalog, &["a", "b", "c"], &recent), Some(own.serial));
    assert_eq!(in_force(&catalog, &["a", "b", "c"], &RecentViews::default()), Some(other.serial));
    assert_eq!(in_force(&catalog, &["a", "b"], &recent), Some(own.serial));
}

#[test]
fn a_branch_does_not_take_up_anothers_view_of_a_request_that_is_new_to_it() {
    let (mut catalog, mut recent) = (Catalog::default(), RecentViews::default());
    let key = summarise(&mut catalog, &["a"]);
    recent.add(&history(&["a"]), RAW, 0);
    let other = add_view(&mut catalog, &["a", "b"], Some(key), Reason::Swap);
    assert_eq!(in_force(&catalog, &["a", "b"], &recent), None);
    // After a crash, the newest requests may be missing from the list.
    assert_eq!(in_force(&catalog, &["a", "b", "c"], &recent), Some(other.serial));
}

#[test]
fn a_rejected_view_stays_if_a_fork_has_taken_it_meanwhile() {
    for is_claimed in [false, true] {
        let mut catalog = Catalog::default();
        let key = summarise(&mut catalog, &["a"]);
        let view = add_view(&mut catalog, &["a", "b"], Some(key), Reason::Swap);
        catalog.propose_view(view.key);
        if is_claimed {
            catalog.claim_view(&history(&["a", "b"]), &RecentViews::default()).unwrap();
        }
        assert_eq!(catalog.settle_view(view.key, false), !is_claimed);
        assert_eq!(catalog.view(view.key).is_some(), is_claimed);
    }
}

#[test]
fn a_checkpoint_that_a_view_went_back_from_counts_as_declined() {
    let mut catalog = Catalog::default();
    let before = summarise(&mut catalog, &["a"]);
    add_view(&mut catalog, &["a", "b"], None, Reason::Restore);
    let after = summarise(&mut catalog, &["a", "b"]);
    let newer = |catalog: &Catalog| -> Vec<_> {
        let history = history(&["a", "b", "c"]);
        let newer =
            catalog.newer(&history, catalog.in_force(&history, &RecentViews::default()).as_ref());
        newer.into_iter().map(|(found, state)| (found.checkpoint.key, state)).collect()
    };
    assert_eq!(
        newer(&catalog),
        [(after, CheckpointState::Active), (before, CheckpointState::Declined)]
    );
    add_view(&mut catalog, &["a", "b", "c"], Some(after), Reason::Swap);
    assert_eq!(newer(&catalog), []);
}

#[test]
fn what_is_in_memory_wins_over_what_is_stored_and_no_serial_is_used_twice() {
    let (mut catalog, mut stored) = (Catalog::default(), Catalog::default());
    let key = summarise(&mut stored, &["a"]);
    let lacking = summarise(&mut stored, &["b"]);
    let old = stored.checkpoint(key).unwrap();
    catalog.add_checkpoint(
        Checkpoint { state: CheckpointState::Declined, ..Checkpoint::clone(&old) }.into(),
    );
    catalog.restore_from(stored);
    assert_eq!(catalog.checkpoint(key).unwrap().state, CheckpointState::Declined);
    assert_eq!(matches(&catalog, &["a", "c"]), [key]);
    assert_eq!(matches(&catalog, &["b", "c"]), [lacking]);
    assert_eq!(catalog.next_serial(), 3);
}

#[test]
fn records_of_the_first_format_match_nothing_until_they_are_upgraded() {
    let (mut made, mut catalog) = (Catalog::default(), Catalog::default());
    let prompts = ["@f #x a", "b", "c"];
    let (own, made_key) = (history(&prompts), summarise(&mut made, &prompts[..1]));
    let mut old = Checkpoint::clone(&made.checkpoint(made_key).unwrap());
    let key = own.turns()[0].key;
    (old.key, old.source.anchor, old.source.binding) = (key, key, 0);
    catalog.add_checkpoint(old.into());
    let view = View::new(&history(&prompts[..2]), 2, Some(key), false, Reason::Swap);
    catalog.add_view(View { anchor: view.dialogue, ..view }.into());

    assert!(catalog.has_legacy(&own) && matches(&catalog, &prompts).is_empty());
    assert_eq!(catalog.upgraded_views(&own), []);
    for other in ["@f #y a", "@f a", "@f #x other"] {
        assert!(!catalog.has_legacy(&history(&[other, "b", "c"])), "{other}");
    }
    let (_, upgraded) = catalog.upgraded_checkpoints(&own).remove(0);
    assert_eq!(upgraded.source, Source::new(&own, 1, own.content_turns()[0].key));
    catalog.add_checkpoint(upgraded.into());
    let upgraded = catalog.upgraded_views(&own).remove(0);
    catalog.add_view(upgraded.into());
    assert_eq!(in_force(&catalog, &prompts, &RecentViews::default()), Some(2));
    assert_eq!(matches(&catalog, &["@g #x a", "b", "c"]), []);
    assert!(!catalog.checkpoints.has_legacy() && !catalog.views.has_legacy());
}
