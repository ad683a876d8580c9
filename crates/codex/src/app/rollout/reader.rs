//! From a rollout's lines to the requests of its thread, in one pass.

use std::io::{self, BufRead};
use std::ops::ControlFlow;
use std::time::Duration;

use client::transcript::{Conversation, Recorded, Transcript};
use config::models::{Premium, Tier};
use engine::cost::Lifetime;
use engine::replay::Request;
use jiff::Timestamp;

use super::identity::Identities;
use super::line::{self, Kind, Line, Payload, Totals, Usage};

/// Reads to the end. A line that cannot be understood is counted and passed over.
pub fn read(input: impl BufRead) -> io::Result<Transcript> {
    let mut reader = Reader::default();
    reader.transcript.skipped.partial_lines = line::for_each(input, |line| {
        if line.and_then(|line| reader.take(&line)).is_none() {
            reader.transcript.skipped.unreadable_lines += 1;
        }
        ControlFlow::Continue(())
    })?;
    let Reader { mut transcript, requests, is_subagent, starts_with_history, .. } = reader;
    let head = starts_with_history.then_some(USUAL_HEAD_TOKENS);
    let conversation = Conversation { main: !is_subagent, head, requests };
    transcript.conversations.extend(Some(conversation).filter(|it| !it.requests.is_empty()));
    Ok(transcript)
}

#[derive(Default)]
struct Reader {
    transcript: Transcript,
    requests: Vec<Recorded>,
    is_subagent: bool,
    /// The thread goes on from another thread, whose requests are not in this file.
    starts_with_history: bool,
    has_header: bool,
    has_turn: bool,
    identities: Identities,
    /// Each request has a record, so the counts that follow only repeat it.
    has_records: bool,
    totals: Usage,
    model: String,
    window: Option<u64>,
    tier: Tier,
    step: Step,
    /// The last request's reply had an item. The reply to Codex's own compaction has none.
    was_answered: bool,
}

/// What the lines have said since the last request.
#[derive(Default)]
struct Step {
    /// The time of the last input before the reply, which is when its request was sent.
    sent: Option<Timestamp>,
    typed: bool,
    compacted: bool,
    /// The time of the reply's last item.
    answered: Option<Timestamp>,
    called_tool: bool,
    /// An input that came after the reply but before its count, and so belongs to the next step.
    next_sent: Option<Timestamp>,
}

impl Reader {
    /// `None` for a record that lacks what every record has.
    fn take(&mut self, Line { timestamp, kind, payload }: &Line) -> Option<()> {
        match (kind, payload.kind) {
            (Kind::TokenUsageRecord, _) => {
                self.has_records = true;
                self.set_model(payload);
                let usage = payload.usage?;
                let identity = self.identities.of_record(payload, usage);
                self.add(usage, (*timestamp)?, identity);
                return Some(());
            }
            (Kind::EventMsg, "token_count") => {
                return self.take_count(payload.info.as_ref(), *timestamp);
            }
            (Kind::ResponseItem, _) => {
                self.take_item(payload, *timestamp);
                return Some(());
            }
            (Kind::Compacted, _) => {
                // The replay prices that request itself.
                self.requests.pop_if(|_| !self.was_answered);
                self.was_answered = true;
                self.step.compacted = true;
                self.step.sent = *timestamp;
                return Some(());
            }
            (Kind::SessionMeta, _) => self.take_meta(payload, *timestamp),
            (Kind::TurnContext, _) => {
                self.take_turn(payload);
                self.set_model(payload);
            }
            (Kind::EventMsg, "task_started") => {
                self.take_turn(payload);
                self.window = payload.model_context_window.or(self.window);
                // What was left of an interrupted turn has no request.
                self.step = Step { typed: true, compacted: self.step.compacted, ..Step::default() };
                self.step.sent = *timestamp;
            }
            (Kind::EventMsg, "thread_settings_applied") => {
                let tier = payload.thread_settings.as_ref().and_then(|it| it.service_tier);
                self.tier = tier.and_then(Tier::named).unwrap_or_default();
            }
            _ => {}
        }
        self.transcript.skipped.other_lines += 1;
        Some(())
    }

    fn take_meta(&mut self, meta: &Payload, time: Option<Timestamp>) {
        // Only the first header is the thread's own. Further ones are copies from its ancestors.
        if !std::mem::replace(&mut self.has_header, true) {
            self.is_subagent = meta.source.is_some_and(|it| it.get().contains("\"subagent\""));
            let is_forked_subagent = self.is_subagent && meta.forked_from_id.is_some();
            self.starts_with_history = meta.history_base.is_some() || is_forked_subagent;
            self.transcript.forked_at = meta.parent().and(time);
        }
        self.identities.handle_header(meta);
    }

    fn take_turn(&mut self, turn: &Payload) {
        if let Some(id) = turn.turn_id {
            self.identities.handle_turn_id(id);
        }
        // A thread sends nothing before its first turn, so the counts so far are its parent's.
        let is_first = !std::mem::replace(&mut self.has_turn, true);
        if is_first && self.transcript.forked_at.is_some() && !self.requests.is_empty() {
            self.transcript.skipped.repeated_lines += self.requests.len() as u64;
            self.requests.clear();
            self.starts_with_history = true;
            self.has_records = false;
        }
    }

    fn take_item(&mut self, item: &Payload, time: Option<Timestamp>) {
        let step = &mut self.step;
        let is_call = item.kind.ends_with("_call");
        if is_call || item.kind == "reasoning" || item.role == Some("assistant") {
            step.answered = time;
            // The API runs these itself, within the reply.
            step.called_tool |= is_call && !SERVER_CALLS.contains(&item.kind);
        } else if step.answered.is_some() && item.role != Some("user") {
            step.next_sent = time;
        } else {
            (step.sent, step.answered, step.called_tool) = (time, None, false);
            step.typed |= item.role == Some("user");
        }
    }

    /// A count comes again whenever the plan's limits are read.
    fn take_count(&mut self, info: Option<&Totals>, time: Option<Timestamp>) -> Option<()> {
        let Some(info) = info.filter(|it| !self.has_records && it.total_token_usage != self.totals)
        else {
            self.transcript.skipped.repeated_lines += 1;
            return Some(());
        };
        self.totals = info.total_token_usage;
        self.window = info.model_context_window.or(self.window);
        if self.restates_parent(info) {
            self.transcript.skipped.repeated_lines += 1;
            self.starts_with_history = true;
            return Some(());
        }
        let identity = self.identities.of_count(info.last_token_usage, self.totals);
        self.add(info.last_token_usage, time?, identity);
        Some(())
    }

    /// A fork takes over its parent's last count, and writes it again before its own first reply.
    fn restates_parent(&self, info: &Totals) -> bool {
        let goes_on = self.starts_with_history || info.total_token_usage != info.last_token_usage;
        let has_replied = !self.requests.is_empty() || self.step.answered.is_some();
        self.transcript.forked_at.is_some() && goes_on && !has_replied
    }

    fn add(&mut self, usage: Usage, time: Timestamp, identity: Option<u64>) {
        if usage.input_tokens == 0 {
            self.transcript.skipped.unbilled_replies += 1;
            return;
        }
        let next = Step { sent: self.step.next_sent.or(Some(time)), ..Step::default() };
        let step = std::mem::replace(&mut self.step, next);
        let ended = step.answered.unwrap_or(time);
        let sent = step.sent.map_or(ended, |sent| sent.min(ended));
        let started = self.requests.last().map_or(sent, |last| sent.max(last.request.started));
        let tokens = |count: u64| count.try_into().unwrap_or(u32::MAX);
        let request = Request {
            started,
            took: ended.duration_since(started).try_into().unwrap_or_default(),
            context: tokens(usage.input_tokens),
            output: tokens(usage.output_tokens),
            lifetime: Lifetime::of(CACHE_TIME),
            after_prompt: step.typed,
            after_compaction: step.compacted,
            // Codex's compaction cannot be put off, so who asked for it makes little difference.
            user_compacted: false,
            called_tool: step.called_tool,
        };
        let model = self.transcript.model_number(&self.model);
        let window = self.window.filter(|it| *it > 0).map(|usable| usable.saturating_mul(100) / 95);
        self.transcript.windows.extend(window.map(|window| (model, window)));
        self.requests.push(Recorded {
            request,
            model,
            premium: Premium::default(),
            tier: self.tier,
            identity,
        });
        self.was_answered = step.answered.is_some();
    }

    fn set_model(&mut self, payload: &Payload) {
        if let Some(model) = &payload.model {
            model.as_ref().clone_into(&mut self.model);
        }
    }
}

const CACHE_TIME: Duration = Duration::from_mins(30);
/// Codex's instructions and tools, which no summary replaces.
const USUAL_HEAD_TOKENS: u32 = 15_000;
const SERVER_CALLS: [&str; 2] = ["web_search_call", "image_generation_call"];
