//! A request's messages as a chain of digests.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use wire::{Body, Request, Splice, Unreadable, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::content::{Content, Turn};
use crate::part::trimmed;
use crate::{Digest, Item, MessageFormat, Part, Role};

/// One request of the client's, with its messages parsed into digests and sizes.
pub struct History {
    format: &'static dyn MessageFormat,
    request: Request,
    items: Vec<Arc<Item>>,
    /// The running totals after each message.
    totals: Vec<Totals>,
    turns: Vec<Turn>,
    content: Content,
    tool_names: Arc<OnceLock<HashSet<String>>>,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    digest: Digest,
    weight: u64,
    media: u32,
    dropped_media: bool,
    system_messages: bool,
    /// How many messages there are up to the last [summary of the client's](Item::is_client_summary).
    summary_end: u32,
    /// The last message that is not a system message is the assistant's.
    replying: bool,
}

impl History {
    /// Parses a request's body. Only the messages that differ from `earlier` are parsed, so pass
    /// the conversation's last request if there is one.
    pub fn read(
        format: &'static dyn MessageFormat,
        body: impl Into<Body>,
        earlier: Option<&Self>,
    ) -> Result<Self, Unreadable> {
        let fields = format.fields();
        // Items are shared with `earlier`, and only the API that has read them can use them.
        let earlier = earlier.filter(|earlier| std::ptr::eq(earlier.format.fields(), fields));
        let request =
            Request::split(body, fields.messages, earlier.map(|earlier| &earlier.request))?;
        let count = request.message_count();
        let items = (0..count)
            .map(|index| match earlier {
                Some(earlier) if request.repeats(index) => Ok(earlier.items[index].clone()),
                _ => (request.message(index).and_then(|json| format.read_item(json)))
                    .ok_or(Unreadable(request.span(index).start)),
            })
            .collect::<Result<Vec<_>, _>>()?;

        let (mut totals, mut turns) = (Vec::with_capacity(count), Vec::new());
        let mut tool_names = Arc::default();
        if let Some(earlier) = earlier {
            let shared = (0..count).take_while(|index| request.repeats(*index)).count();
            totals.extend_from_slice(&earlier.totals[..shared]);
            turns.extend_from_slice(earlier.turns_before(shared));
            if request.field_bytes(fields.tools) == earlier.request.field_bytes(fields.tools) {
                tool_names = earlier.tool_names.clone();
            }
        }
        let known = earlier.map_or(&[][..], |earlier| &earlier.content.turns[..turns.len()]);
        let mut total = totals.last().copied().unwrap_or_default();
        for (start, message) in items.iter().enumerate().skip(totals.len()) {
            if let Some(print) = message.fingerprint.filter(|_| start > 0 && !total.replying) {
                turns.push(Turn { start, before: total.digest, key: total.digest.then(print) });
            }
            total.digest = message.blocks.iter().fold(total.digest, |sum, block| sum.then(*block));
            total.weight += message.weight;
            total.media += message.media.len() as u32;
            total.dropped_media |= message.content.dropped_media;
            if message.is_client_summary {
                total.summary_end = start as u32 + 1;
            }
            match message.role {
                Role::System => {
                    total.system_messages = true;
                    total.replying &= !message.ends_reply;
                }
                role => total.replying = role == Role::Assistant,
            }
            totals.push(total);
        }
        let content = Content::of(&items, &turns, known);
        Ok(Self { format, request, items, totals, turns, content, tool_names })
    }

    pub fn format(&self) -> &'static dyn MessageFormat {
        self.format
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    pub fn message_count(&self) -> usize {
        self.items.len()
    }

    pub fn items(&self) -> &[Arc<Item>] {
        &self.items
    }

    /// Starts a rewrite of this request, which has its other fields and no messages yet.
    pub fn splice(&self) -> Splice<'_> {
        let mut splice = Splice::new(&self.request);
        self.format.fields().body_bound.iter().for_each(|name| splice.set(name, None));
        splice
    }

    pub fn model(&self) -> Cow<'_, str> {
        self.request.text(self.format.fields().model).unwrap_or_default()
    }

    /// Whether the request asks for its reply as a stream of events.
    pub fn streams(&self) -> bool {
        self.request.field("stream") == Some("true")
    }

    pub fn role(&self, index: usize) -> Role {
        self.items[index].role
    }

    /// The number of system messages that stand before all others. A client may put its tools and
    /// instructions in those.
    pub fn opening_count(&self) -> usize {
        self.items.iter().take_while(|item| item.role == Role::System).count()
    }

    /// The turns, with digests of the dialogue alone.
    pub fn turns(&self) -> &[Turn] {
        &self.turns
    }

    /// The turns, with digests that cover the dialogue and its attachments.
    pub fn content_turns(&self) -> &[Turn] {
        &self.content.turns
    }

    /// The digest of the whole dialogue and its attachments.
    pub fn content_end(&self) -> Digest {
        self.content.end
    }

    /// The turns whose reply is among the first `count` messages.
    pub fn turns_before(&self, count: usize) -> &[Turn] {
        &self.turns[..self.turns.partition_point(|turn| turn.start < count)]
    }

    /// The digest of the dialogue of the first `count` messages.
    pub fn digest(&self, count: usize) -> Digest {
        self.total(count).digest
    }

    /// The digest of the whole dialogue.
    pub fn end(&self) -> Digest {
        self.digest(self.message_count())
    }

    /// The points at which this request and each earlier one ended, newest first. Each is the
    /// digest of the dialogue and the number of messages up to there.
    pub fn places(&self) -> impl Iterator<Item = (Digest, usize)> {
        let earlier = self.turns.iter().rev().map(|turn| (turn.before, turn.start));
        std::iter::once((self.end(), self.message_count())).chain(earlier)
    }

    /// Estimates the size of these messages, as the bytes of plain text that would take as many
    /// tokens.
    pub fn weight(&self, messages: Range<usize>) -> u64 {
        self.total(messages.end).weight - self.total(messages.start).weight
    }

    /// The [weight](Self::weight) of the system prompt and the tools.
    pub fn head_weight(&self) -> u64 {
        let names = self.format.fields();
        let fields = [names.system, names.tools].map(|name| self.request.field_bytes(name));
        fields.into_iter().flatten().map(|field| field.len() as u64).sum()
    }

    /// A hash that changes with the model, the system prompt or the tools, since the prompt cache
    /// is then lost.
    pub fn prefix_hash(&self) -> u64 {
        self.format.prefix_hash(&self.request)
    }

    /// The size of these messages on the wire.
    pub fn bytes(&self, messages: Range<usize>) -> u64 {
        let span = |last| self.request.span(last).end - self.request.span(messages.start).start;
        messages.clone().next_back().map_or(0, span) as u64
    }

    pub fn media_count(&self, messages: Range<usize>) -> u32 {
        self.total(messages.end).media - self.total(messages.start).media
    }

    /// A hash of each image and document in the first `count` messages. The history's digests do
    /// not cover media, because the client drops old images.
    pub fn media(&self, count: usize) -> impl Iterator<Item = u64> {
        let count = if self.media_count(0..count) == 0 { 0 } else { count };
        self.items[..count].iter().flat_map(|item| item.media.iter().copied())
    }

    /// Whether the client has dropped an image or a document from the first `count` messages.
    pub fn has_dropped_media(&self, count: usize) -> bool {
        self.total(count).dropped_media
    }

    /// Whether the first `count` messages end in a reply that the model is to continue. No summary
    /// can end at such a point, and no text can be added there.
    pub fn is_mid_reply(&self, count: usize) -> bool {
        let counts = |item: &&Arc<Item>| item.role != Role::System || item.ends_reply;
        let mut items = self.items[..count].iter().rev().filter(counts).enumerate();
        let reply = items.find(|(_, item)| item.role == Role::Assistant);
        reply.is_some_and(|(later_messages, reply)| later_messages == 0 || reply.awaits_server_tool)
    }

    pub fn has_thinking(&self, messages: Range<usize>) -> bool {
        self.items[messages].iter().any(|item| item.has_thinking)
    }

    /// A hash of what later thinking is bound to but the digests do not cover. That is the model,
    /// and the thinking in the first `count` messages, which the client drops when the model
    /// changes.
    pub fn binding(&self, count: usize) -> u64 {
        let thinking = self.items[..count].iter().filter(|item| item.has_thinking).count();
        xxh3_64(self.model().as_bytes()) ^ thinking as u64
    }

    /// Whether the client has sent system messages among the others, which shows that the model
    /// accepts them.
    pub fn has_system_messages(&self) -> bool {
        self.total(self.message_count()).system_messages
    }

    pub fn offers_tool(&self, name: &str) -> bool {
        let names = self.tool_names.get_or_init(|| {
            let tools = self
                .request
                .field(self.format.fields().tools)
                .and_then(json::objects)
                .unwrap_or_default();
            tools.iter().filter_map(|tool| Some(tool.text("name")?.into_owned())).collect()
        });
        names.contains(name)
    }

    /// The history as the archive keeps it: a chain of keys, each with the range of messages that
    /// it adds. The chain ends with the turn whose reply is message `count`, or at the end of the
    /// history. A key covers the attachments, so no history can find text that it did not contain.
    pub fn chain(&self, count: usize) -> Vec<(Digest, Range<usize>)> {
        let mut chain = vec![(self.root(), 0..0)];
        let mut start = 0;
        for turn in self.content_turns().iter().take_while(|turn| turn.start <= count) {
            chain.push((turn.key, std::mem::replace(&mut start, turn.start)..turn.start));
        }
        if start < count && count == self.message_count() {
            chain.push((self.content_end().then(Digest::of(&[b"end"])), start..count));
        }
        chain
    }

    /// The [chain](Self::chain) of the whole history, once its reply is known. The chain then ends
    /// with the key that later requests will have for that turn.
    pub fn chain_ending_with(&self, turn: Digest) -> Vec<(Digest, Range<usize>)> {
        let mut chain = self.chain(self.message_count());
        chain.iter_mut().skip(1).next_back().into_iter().for_each(|(key, _)| *key = turn);
        chain
    }

    /// For each turn, the two keys under which version 0.1 may have archived the messages before
    /// it. One is the turn's own key, and the other was used while the reply was still unknown.
    pub fn legacy_archive_keys(&self) -> Vec<[Digest; 2]> {
        let end = Digest::of(&[b"end"]);
        self.turns.iter().map(|turn| [turn.key, turn.before.then(end)]).collect()
    }

    /// Whether `archived`, the role and the text of each message in an archive of version 0.1, was
    /// rendered from these messages.
    pub fn is_archived_as(&self, messages: Range<usize>, archived: &[(&str, &str)]) -> bool {
        let rendered: Vec<_> = messages.map(|it| (self.role(it).name(), self.render(it))).collect();
        let present: Vec<_> = rendered.iter().map(|(role, text)| (*role, &**text)).collect();
        self.format.is_same_text(&present, archived)
    }

    /// The first key of the history's [chain](Self::chain). Histories share it if they agree up to
    /// their first message that is no system message, or up to the client's own summary if they
    /// have one.
    pub fn root(&self) -> Digest {
        let first = self.items.iter().position(|item| item.role != Role::System);
        let count = first.map_or(0, |index| index + 1).max(self.client_summary_end());
        self.digest(count).then(Digest::of(&[b"root"]))
    }

    /// How many messages there are up to the last [summary of the client's](Item::is_client_summary).
    pub fn client_summary_end(&self) -> usize {
        self.total(self.message_count()).summary_end as usize
    }

    pub fn parts(&self, index: usize) -> Vec<Part<'_>> {
        self.request.message(index).map_or_else(Vec::new, |json| self.format.parts(json))
    }

    /// The texts of a message, without its calls, results, thinking and media.
    pub fn text(&self, index: usize) -> String {
        let texts = self.parts(index).into_iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.decode()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }

    /// Renders all that a message says as text.
    pub fn render(&self, index: usize) -> String {
        trimmed(self.parts(index).into_iter().flat_map(Part::render)).collect()
    }

    /// Whether the client has replaced what came before with a summary of its own.
    pub fn continues_a_summary(&self) -> bool {
        self.client_summary_end() > 0
            || self.items.first().is_some_and(|item| item.opens_with_summary)
    }

    /// The index of the first message at which this history differs from `earlier`. If only an
    /// attachment differs, this is the first message after the last reply that the two share.
    pub fn departure_from(&self, earlier: &Self) -> usize {
        let known: HashSet<Digest> = earlier.totals.iter().map(|total| total.digest).collect();
        let dialogue = self.totals.iter().take_while(|total| known.contains(&total.digest)).count();
        let turns = self.content.turns.iter().zip(&earlier.content.turns);
        let shared = turns.clone().take_while(|(own, other)| own.before == other.before).count();
        match self.turns.get(shared) {
            Some(turn) if shared < turns.len() && turn.start <= dialogue => {
                self.turns[..shared].last().map_or(0, |last| last.start + 1)
            }
            _ => dialogue,
        }
    }

    fn total(&self, count: usize) -> Totals {
        count.checked_sub(1).map(|last| self.totals[last]).unwrap_or_default()
    }
}
