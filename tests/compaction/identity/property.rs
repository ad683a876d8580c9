//! Seeded random histories, in the forms that Claude Code 2.1.358 was seen to give them.

use conversation::{Digest, History};
use engine::catalog::{Source, View};
use fastrand::Rng;
use serde_json::{Value, json};

use super::reminder;

/// What the user's side sends between two replies.
#[derive(Clone, Debug)]
struct Turn {
    /// A prompt if it is empty. Every history has the same tool ids.
    results: Vec<String>,
    attachments: Vec<Attachment>,
}

#[derive(Clone, Debug)]
struct Attachment {
    kind: Kind,
    text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    File,
    Instructions,
    Selection,
    Hook,
    Notification,
    MidTurn,
    Image,
    Document,
}

/// What depends on the model and on the moment.
#[derive(Clone, Copy, Debug)]
struct Form {
    system_messages: bool,
    /// Reminders are appended to tool results.
    folded: bool,
    thinking: bool,
    tool_loaded: bool,
    dropped_images: bool,
}

const KINDS: [Kind; 8] = [
    Kind::File,
    Kind::Instructions,
    Kind::Selection,
    Kind::Hook,
    Kind::Notification,
    Kind::MidTurn,
    Kind::Image,
    Kind::Document,
];

/// Ways to put a word into a tool's output, where the dialogue's digest may not see it.
const OUTPUTS: [&str; 6] = [
    "a stray <system-reminder> WORD",
    "a <system-reminder>WORD</system-reminder> b",
    "a\n<system-reminder>WORD</system-reminder>",
    "<system-reminder>WORD</system-reminder>",
    "The user sent a new message while you were working: WORD",
    "[image] WORD [1]",
];

fn word(rng: &mut Rng) -> String {
    std::iter::repeat_with(|| rng.lowercase()).take(12).collect()
}

fn attachment(rng: &mut Rng) -> Attachment {
    let awkward = ["", "\n\nmore", "\n\n\n  indented\n", " <system-reminder> open", "\nüber"];
    let text = word(rng) + rng.choice(awkward).unwrap();
    Attachment { kind: rng.choice(KINDS).unwrap(), text }
}

fn session(rng: &mut Rng) -> Vec<Turn> {
    let output = |rng: &mut Rng| rng.choice(OUTPUTS).unwrap().replace("WORD", &word(rng));
    (0..rng.usize(1..6))
        .map(|index| Turn {
            results: (0..rng.usize(..=index.min(2))).map(|_| output(rng)).collect(),
            attachments: (0..rng.usize(..5)).map(|_| attachment(rng)).collect(),
        })
        .collect()
}

fn form(rng: &mut Rng) -> Form {
    let system_messages = rng.bool();
    Form {
        system_messages,
        folded: !system_messages && rng.bool(),
        thinking: rng.bool(),
        tool_loaded: rng.bool(),
        dropped_images: rng.bool(),
    }
}

fn text(text: impl Into<String>) -> Value {
    json!({ "type": "text", "text": text.into() })
}

fn messages(turns: &[Turn], form: Form, rng: &mut Rng) -> Vec<Value> {
    let mut messages = Vec::new();
    for (index, turn) in turns.iter().enumerate() {
        let id = |call: usize| format!("toolu_{index}_{call}");
        if index > 0 {
            let thinking = json!({ "type": "thinking", "thinking": "", "signature": "s" });
            let mut reply: Vec<_> = form.thinking.then_some(thinking).into_iter().collect();
            reply.push(text("ok"));
            reply.extend((0..turn.results.len()).map(
                |call| json!({ "type": "tool_use", "id": id(call), "name": "Bash", "input": {} }),
            ));
            messages.push(json!({ "role": "assistant", "content": reply }));
        }
        let (mut blocks, mut system) = (Vec::new(), Vec::new());
        for Attachment { kind, text: said } in &turn.attachments {
            let wrapped = |opening: &str| text(reminder(&format!("{opening}{said}")));
            let mid_turn = "The user sent a new message while you were working:\n";
            match kind {
                Kind::File => blocks.push(wrapped("Result of calling the Read tool:\n1\t")),
                Kind::Instructions => blocks.push(wrapped("Contents of /p/CLAUDE.md:\n\n")),
                Kind::Selection => system.push(format!("The user selected lines 1 to 2:\n{said}")),
                Kind::Hook => system.push(format!("Stop hook additional context: {said}")),
                Kind::Notification => system.push(format!("<task-notification>{said}")),
                Kind::MidTurn if form.system_messages => {
                    blocks.push(text(format!("{mid_turn}{said}")));
                }
                Kind::MidTurn => blocks.push(wrapped(mid_turn)),
                Kind::Image if form.dropped_images => {
                    blocks.push(text(reminder("[media removed: request limit.]")));
                }
                Kind::Image => blocks.push(json!({ "type": "image", "source": { "data": said } })),
                Kind::Document => blocks.push(
                    json!({ "type": "document", "source": { "type": "text", "data": said } }),
                ),
            }
        }
        let mut results = turn.results.clone();
        if !form.system_messages {
            for said in system.drain(..).map(|said| reminder(&said)) {
                match rng.choice(&mut results) {
                    Some(result) if form.folded => *result += &format!("\n\n{said}"),
                    _ => blocks.insert(rng.usize(..=blocks.len()), text(said)),
                }
            }
        }
        if results.is_empty() {
            blocks.push(text("go on"));
        } else if form.tool_loaded {
            blocks.push(text("Tool loaded."));
        }
        let results = results.iter().enumerate().map(
            |(call, output)| json!({ "type": "tool_result", "tool_use_id": id(call), "content": output }),
        );
        messages
            .push(json!({ "role": "user", "content": results.chain(blocks).collect::<Vec<_>>() }));
        if !system.is_empty() {
            messages.push(json!({ "role": "system", "content": system.join("\n\n") }));
        }
    }
    messages
}

fn read(messages: &[Value], earlier: Option<&History>) -> History {
    let body = bytes::Bytes::from(json!({ "messages": messages }).to_string());
    History::read(&claude::Messages, body, earlier).unwrap()
}

/// The keys of the archive's turns, and the anchor of a view.
fn keys(history: &History) -> (Vec<Digest>, Digest) {
    let chain = history.chain(history.message_count());
    let view = View::new(history, 1, None, false, engine::catalog::Reason::Swap);
    (chain.into_iter().map(|(key, _)| key).collect(), view.anchor)
}

/// Changes what is attached in this turn, and no word of the dialogue. Returns whether it has only
/// changed which images there are.
fn change(turn: &mut Turn, rng: &mut Rng) -> bool {
    let count = turn.attachments.len();
    let is_file = |index: &usize| turn.attachments[*index].kind == Kind::File;
    let files: Vec<_> = (0..count).filter(is_file).collect();
    let kind = match rng.usize(..5) {
        0 if count > 0 => turn.attachments.remove(rng.usize(..count)).kind,
        1 if count > 0 => {
            let changed = &mut turn.attachments[rng.usize(..count)];
            changed.text.insert(0, 'X');
            changed.kind
        }
        2 if files.len() > 1 => {
            turn.attachments.swap(files[0], files[1]);
            Kind::File
        }
        3 if !turn.results.is_empty() => {
            let output = rng.usize(..turn.results.len());
            let output = &mut turn.results[output];
            // Each form of output has its word before the first of these, or at its end.
            let end = ["</", " ["].iter().find_map(|mark| output.find(mark));
            output.insert(end.unwrap_or(output.len()), 'X');
            return false;
        }
        _ => {
            turn.attachments.push(attachment(rng));
            turn.attachments[count].kind
        }
    };
    kind == Kind::Image
}

#[test]
fn every_form_of_one_history_has_the_same_keys() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let turns = session(rng);
        let first = read(&messages(&turns, form(rng), rng), None);
        let other = messages(&turns, form(rng), rng);
        assert_eq!(keys(&read(&other, None)), keys(&first), "seed {seed}");

        // Reading only what differs from an earlier request gives the same.
        let shorter = read(&other[..rng.usize(1..=other.len())], None);
        for earlier in [&first, &shorter] {
            assert_eq!(keys(&read(&other, Some(earlier))), keys(&first), "seed {seed}");
        }
    }
}

#[test]
fn any_change_of_an_attachment_changes_every_key_from_there_on() {
    let source = |history: &History| {
        Source::new(history, history.message_count(), history.content_end().then(Digest::default()))
    };
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let turns = session(rng);
        let (mut changed, at) = (turns.clone(), rng.usize(..turns.len()));
        let only_images = change(&mut changed[at], rng);
        let mut render = |turns| messages(turns, Form { dropped_images: false, ..form(rng) }, rng);
        let first = read(&render(&turns), None);
        let second = read(&render(&changed), Some(&first));
        assert_ne!(source(&first).key(), source(&second).key(), "seed {seed}");

        // The archive and a view's text hold no images.
        let ((chain, view), (other_chain, other_view)) = (keys(&first), keys(&second));
        let shared = chain.iter().zip(&other_chain).filter(|(own, other)| own == other).count();
        assert!(shared > at, "seed {seed}");
        assert!(only_images || (shared == at + 1 && view != other_view), "seed {seed}");
    }
}

#[test]
fn a_dropped_reply_that_had_only_thinking_changes_no_later_key() {
    let user =
        |said: &str| json!({ "role": "user", "content": format!("{said}{}", reminder(said)) });
    let thinking =
        json!({ "role": "assistant", "content": [{ "type": "thinking", "thinking": "" }] });
    let reply = json!({ "role": "assistant", "content": "ok" });
    let with = read(&[user("a"), thinking, user("b"), reply.clone(), user("c")], None);
    let without = read(&[user("a"), user("b"), reply, user("c")], None);
    assert_eq!(with.content_turns()[1].key, without.content_turns()[0].key);
    assert_eq!(with.content_end(), without.content_end());
}

const SEEDS: u64 = 1_000;
