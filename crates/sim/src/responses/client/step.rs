//! One request of the client, and what it does with the answer.

use std::time::Instant;

use bytes::Bytes;
use serde_json::{Value, json};

use super::request::Purpose;
use super::{CodexAgent, items, text_of, transport};
use crate::agent::tools::shell;
use crate::catalog::Spec;
use crate::responses::error::{PLAN_LIMIT, TOO_LONG};
use crate::responses::{dialogue, output};
use crate::{ApiError, Outcome, Step, Usage};

const MAX_RETRIES: u32 = 5;
/// Of the user's messages, the newest that fit are kept through a compaction.
const KEPT_TOKENS: u64 = 64_000;

impl CodexAgent {
    /// Sends exactly one request: a compaction if one is due, or else the thread. It never sleeps
    /// before a retry.
    pub async fn step(&mut self) -> Step {
        let purpose = self.prepare();
        self.send(purpose).await
    }

    /// Steps until the turn has ended, and returns the steps.
    pub async fn finish(&mut self) -> Vec<Step> {
        let mut steps = Vec::new();
        while self.is_busy() {
            steps.push(self.step().await);
        }
        steps
    }

    /// Types a prompt, and steps until the turn has ended.
    pub async fn run(&mut self, prompt: &str) -> Vec<Step> {
        self.prompt(prompt);
        self.finish().await
    }

    /// `/compact`. Returns the last step.
    pub async fn compact(&mut self) -> Step {
        self.compaction = Some(true);
        loop {
            let step = self.step().await;
            if self.compaction.is_none() {
                return step;
            }
        }
    }

    /// As the feature `async_compaction` would: a trigger whose item is not taken up.
    pub async fn compact_in_background(&self) -> Step {
        self.clone().send(Purpose::Compaction).await
    }

    /// `/side`: a question in a fork that is thrown away.
    pub async fn aside(&self, question: &str) -> Step {
        let mut side = self.fork();
        side.ids.source = "tui_side_chat";
        side.prompt(question);
        side.record_pending();
        side.send(Purpose::Turn).await
    }

    /// The body that [`step`](Self::step) would send, before any compression.
    pub fn next_body(&self) -> String {
        let mut next = self.clone();
        let purpose = next.prepare();
        next.body_for(purpose, &next.input_for(purpose))
    }

    /// The headers that go with [`next_body`](Self::next_body).
    pub fn next_headers(&self) -> Vec<(&'static str, String)> {
        let mut next = self.clone();
        let purpose = next.prepare();
        next.headers_for(purpose)
    }

    /// The body of the last request, before any compression.
    pub fn last_body(&self) -> &Bytes {
        &self.last_body
    }

    pub(super) fn window(&self) -> u64 {
        let of_model = Spec::find_gpt(&self.config.model).map_or(272_000, |it| it.window(false));
        self.config.window.unwrap_or(of_model)
    }

    fn prepare(&mut self) -> Purpose {
        let is_due = self.measured.is_some() && self.context() >= self.window() / 10 * 9;
        if self.config.auto_compact && is_due {
            self.compaction.get_or_insert(false);
        }
        if self.compaction.is_some() {
            return Purpose::Compaction;
        }
        self.record_pending();
        Purpose::Turn
    }

    async fn send(&mut self, purpose: Purpose) -> Step {
        let input = self.input_for(purpose);
        let chain = dialogue::chain(input.iter().filter_map(|entry| entry.parsed.as_ref()));
        self.last_body = self.body_for(purpose, &input).into();
        let url = format!("{}/responses", self.base_url.trim_end_matches('/'));
        let headers = self.headers_for(purpose).into_iter();
        let request = headers.fold(self.http.post(url), |request, (k, v)| request.header(k, v));
        let began = Instant::now();
        let zstd = self.config.login.is_chatgpt();
        let received = transport::send(request, self.last_body.clone(), zstd).await;
        let elapsed = began.elapsed();
        self.turn_state = self.turn_state.take().or(received.turn_state);

        let usage = received.usage.clone().unwrap_or_default();
        let messages = received.items.iter().filter(|item| item["type"] == "message");
        let said = messages.map(text_of).collect();
        let accepted = match purpose {
            Purpose::Compaction => received.usage.and_then(|_| self.install(received.items)),
            Purpose::Turn => {
                // The finished items of a stream that broke stay in the history.
                let called = self.take_reply(received.items);
                received.usage.map(|usage| self.end_step(usage, called, said))
            }
        };
        let outcome = accepted.unwrap_or_else(|error| self.fail(error));
        Step { outcome, request_id: received.request_id, chain, usage, elapsed }
    }

    /// Records the items and runs their calls. Returns how many there were.
    fn take_reply(&mut self, reply: Vec<Value>) -> usize {
        let calls = reply.iter().filter(|item| !item["call_id"].is_null());
        let outputs: Vec<_> = calls.map(|call| items::output(call, run(call))).collect();
        let called = outputs.len();
        reply.into_iter().map(items::echo).chain(outputs).for_each(|item| self.push(item));
        called
    }

    fn end_step(&mut self, usage: Usage, called: usize, said: String) -> Outcome {
        self.measured = Some((usage.prompt() + usage.output, self.history.len() - called));
        (self.retries, self.busy) = (0, called > 0);
        if self.busy { Outcome::CalledTools } else { Outcome::Answered(said) }
    }

    fn fail(&mut self, error: ApiError) -> Outcome {
        self.errors.push(error.clone());
        let code = error.code.as_deref();
        let passes = matches!(error.status, 0 | 413 | 429 | 500..)
            && !matches!(code, Some(PLAN_LIMIT | "insufficient_quota"));
        self.retries += 1;
        if passes && self.retries <= MAX_RETRIES {
            return Outcome::WillRetry(error);
        }
        if code == Some(TOO_LONG) {
            self.measured = Some((self.window(), self.history.len()));
        }
        self.pending.clear();
        (self.busy, self.compaction, self.retries) = (false, None, 0);
        Outcome::Failed(error)
    }

    /// Leaves fresh state, the user's messages and the item. No tool work or skill is kept.
    fn install(&mut self, reply: Vec<Value>) -> Result<Outcome, ApiError> {
        let compactions = reply.into_iter().filter(|item| item["type"] == "compaction");
        let Ok([item]) = <[Value; 1]>::try_from(compactions.collect::<Vec<_>>()) else {
            return Err(ApiError::new(200, "Expected exactly one compaction item."));
        };
        let mut room = KEPT_TOKENS;
        let old = std::mem::take(&mut self.history).into_iter().rev();
        let prompts = old.filter(|it| it.has_label("user.text") || it.value["author"] == "/root");
        let fitting = prompts.map_while(|it| {
            room = room.checked_sub(it.tokens())?;
            Some(it.value.clone())
        });
        let mut kept: Vec<_> = fitting.collect();
        kept.reverse();
        let is_mid_turn = self.busy && self.pending.is_empty();
        (self.stated, self.turns) = (None, Vec::new());
        if is_mid_turn {
            let last = kept.len().saturating_sub(1);
            kept.splice(last..last, items::state(&self.config.agents_md));
            self.stated = Some((self.config.agents_md.as_str().into(), self.effort.clone()));
        }
        let head = items::head(self.config.system_tokens).into_iter();
        self.history = head.chain(kept).chain([item]).map(items::Entry::new).collect();
        self.config.effort.clone_from(&self.effort);
        self.pauses += usize::from(self.compaction == Some(false));
        self.ids.window += 1;
        (self.compaction, self.measured, self.retries) = (None, None, 0);
        Ok(Outcome::Compacted)
    }
}

/// Nothing is run: each call gets a made-up output of the right shape and size.
fn run(call: &Value) -> Value {
    let Some(script) = call["input"].as_str() else {
        return json!({"message": "Done."}).to_string().into();
    };
    let (opening, closing) = output::COMMAND;
    let arguments = script.strip_prefix(opening).and_then(|rest| rest.strip_suffix(closing));
    let arguments: Option<Value> = arguments.and_then(|it| serde_json::from_str(it).ok());
    let printed = arguments.as_ref().and_then(|it| it["cmd"].as_str()).map_or("{}".into(), shell);
    let head = "Script completed\nWall time 0.0 seconds\nOutput:\n";
    json!([items::input_text(head), items::input_text(&printed)])
}
