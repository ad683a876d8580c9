//! From a transcript's lines to its conversations, in one pass.

use std::collections::HashMap;
use std::io::{self, BufRead};
use std::ops::ControlFlow;

use client::transcript::{Conversation, Recorded, Transcript};
use engine::cost::Lifetime;
use engine::replay::Request;
use jiff::Timestamp;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::line::{self, Kind, Line, Message};

/// Reads to the end. A line that cannot be understood is counted and passed over.
pub fn read(input: impl BufRead) -> io::Result<Transcript> {
    let mut reader = Reader::default();
    reader.transcript.skipped.partial_lines = line::for_each(input, |line| {
        if line.and_then(|line| reader.take(&line)).is_none() {
            reader.transcript.skipped.unreadable_lines += 1;
        }
        ControlFlow::Continue(())
    })?;
    let mut transcript = reader.transcript;
    transcript.conversations = (reader.threads.into_iter())
        .filter(|thread| !thread.requests.is_empty())
        .map(|thread| Conversation { main: thread.main, head: None, requests: thread.requests })
        .collect();
    Ok(transcript)
}

#[derive(Default)]
struct Reader {
    transcript: Transcript,
    threads: Vec<Thread>,
    /// Threads by the hash of their agent's id, or of their latest line's where they have none.
    /// The main one has no key.
    thread_numbers: HashMap<Option<u64>, usize>,
}

/// A conversation, and what its lines have said since its last reply.
#[derive(Default)]
struct Thread {
    main: bool,
    requests: Vec<Recorded>,
    /// Requests by the hash of their reply's id, and their context. Some relays give every reply
    /// the same id, and a reply with parallel tool calls has their results between its lines.
    replies: HashMap<(u64, u32), usize>,
    /// The id and the request of the latest reply, until a prompt or a tool's result follows it.
    open_reply: Option<(u64, usize)>,
    /// The time of the latest line before the next reply, which is when its request was sent.
    sent: Option<Timestamp>,
    typed: bool,
    compacted: bool,
    user_compacted: bool,
}

impl Reader {
    /// `None` for a reply that lacks what every reply has.
    fn take(&mut self, line: &Line) -> Option<()> {
        let boundary =
            line.kind == Kind::System && line.subtype.as_deref() == Some("compact_boundary");
        if !(boundary || matches!(line.kind, Kind::User | Kind::Assistant)) {
            self.transcript.skipped.other_lines += 1;
        }
        if line.kind == Kind::Other {
            return Some(());
        }
        let number = self.thread_number(line);
        if line.kind == Kind::Assistant {
            return self.take_reply(number, line, line.message.as_ref()?);
        }
        let thread = &mut self.threads[number];
        thread.sent = thread.sent.max(line.timestamp);
        thread.compacted |= boundary;
        thread.user_compacted |=
            boundary && line::decode(line.compact_metadata)["trigger"] == "manual";
        if line.kind == Kind::User && line.is_meta != Some(true) {
            thread.open_reply = None;
            thread.typed = !line.message.as_ref().is_some_and(Message::answers_tool);
            if let Some(last) = thread.requests.last_mut() {
                last.request.called_tool |= !thread.typed;
            }
        }
        Some(())
    }

    fn take_reply(&mut self, number: usize, line: &Line, message: &Message) -> Option<()> {
        let Some(usage) = message.usage.as_ref().filter(|usage| usage.context() > 0) else {
            self.transcript.skipped.unbilled_replies += 1;
            return Some(());
        };
        let time = line.timestamp?;
        let thread = &mut self.threads[number];
        let id = message.id.or(line.request_id).map(|id| xxh3_64(id.as_bytes()));
        let known = id.and_then(|id| match thread.open_reply {
            Some((open, index)) if open == id => Some(index),
            _ => thread.replies.get(&(id, usage.context())).copied(),
        });
        let index = match known {
            Some(index) => {
                self.transcript.skipped.repeated_lines += 1;
                index
            }
            None => {
                let model = self.transcript.model_number(message.model.as_deref().unwrap_or(""));
                let last = thread.requests.last().map(|last| last.request);
                let sent = thread.sent.take().map_or(time, |sent| sent.min(time));
                let lifetime = usage.lifetime().or(last.map(|last| last.lifetime));
                let request = Request {
                    started: last.map_or(sent, |last| sent.max(last.started)),
                    took: Default::default(),
                    context: usage.context(),
                    output: 0,
                    lifetime: lifetime.unwrap_or(Lifetime::FiveMinutes),
                    after_prompt: std::mem::take(&mut thread.typed),
                    after_compaction: std::mem::take(&mut thread.compacted),
                    user_compacted: std::mem::take(&mut thread.user_compacted),
                    called_tool: false,
                };
                // Some gateways number their replies, so an id alone may recur in another session.
                let when = time.as_millisecond().to_le_bytes();
                let identity =
                    id.map(|id| xxh3_64_with_seed(&when, id ^ u64::from(request.context)));
                thread.replies.extend(id.map(|id| ((id, request.context), thread.requests.len())));
                thread.requests.push(Recorded {
                    request,
                    model,
                    premium: usage.premium(),
                    tier: Default::default(),
                    identity,
                });
                thread.requests.len() - 1
            }
        };
        thread.open_reply = id.map(|id| (id, index));
        // Earlier lines of a reply may report only part of its output.
        let request = &mut thread.requests[index].request;
        request.output = request.output.max(usage.output_tokens.unwrap_or(0));
        request.called_tool |= message.calls_tool();
        let took = time.duration_since(request.started).try_into().unwrap_or_default();
        request.took = request.took.max(took);
        Some(())
    }

    fn thread_number(&mut self, line: &Line) -> usize {
        let hash = |id: &str| xxh3_64(id.as_bytes());
        let main = line.is_sidechain != Some(true) && line.agent_id.is_none();
        // Older versions give a sidechain no id, and link each of its lines to the one before.
        let linked = !main && line.agent_id.is_none();
        let key = (!main).then(|| hash(line.agent_id.or(line.parent_uuid).unwrap_or("")));
        let opens = linked && line.parent_uuid.is_none() && line.uuid.is_some();
        let known = self.thread_numbers.get(&key).copied().filter(|_| !opens);
        let number = known.unwrap_or_else(|| {
            self.threads.push(Thread { main, ..Thread::default() });
            self.thread_numbers.insert(key, self.threads.len() - 1);
            self.threads.len() - 1
        });
        if let Some(uuid) = line.uuid.filter(|_| linked) {
            self.thread_numbers.insert(Some(hash(uuid)), number);
        }
        number
    }
}
