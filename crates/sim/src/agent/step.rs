//! One request of the client, and what it does with the answer.

use std::time::{Duration, Instant};

use bytes::Bytes;
use serde_json::Value;

use super::history::History;
use super::request::{Compaction, Purpose};
use super::{Agent, texts, transport};
use crate::catalog::Spec;
use crate::{ApiError, Chain, Role, Usage};

#[derive(Clone, Debug)]
pub struct Step {
    pub outcome: Outcome,
    /// The key to [`Sim::record`](crate::Sim::record), unless a gateway answered by itself.
    pub request_id: Option<String>,
    /// That of the messages which the client sent. Upstream's record must have the same.
    pub chain: Chain,
    pub usage: Usage,
    pub elapsed: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// The model called tools, and their results are waiting to be sent.
    CalledTools,
    /// The turn ended with this text.
    Answered(String),
    /// The client replaced its history with a summary.
    Compacted,
    /// The next step tries again, or recovers. Status 0 is a broken connection or stream.
    WillRetry(ApiError),
    /// The turn ended with this error.
    Failed(ApiError),
}

const MAX_RETRIES: u32 = 10;
const COMPACTION_MARGIN: u64 = 33_000;

impl Agent {
    /// Sends exactly one request: a compaction if one is due, or else the conversation. It never
    /// sleeps before a retry.
    pub async fn step(&mut self) -> Step {
        self.send(self.next_purpose()).await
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

    /// `/compact`, with the user's own instructions if there are any. Returns the last step.
    pub async fn compact(&mut self, focus: Option<&str>) -> Step {
        self.compaction = Some(self.plan_compaction("manual", focus));
        loop {
            let step = self.step().await;
            if self.compaction.is_none() {
                return step;
            }
        }
    }

    /// Whether the next step is a compaction, before which Claude Code runs its `PreCompact` hooks.
    pub fn is_compaction_due(&self) -> bool {
        self.next_purpose() != Purpose::Turn
    }

    /// Has the next step send the conversation as it is, as a `PreCompact` hook does that blocks.
    pub fn block_compaction(&mut self) {
        (self.compaction, self.is_compaction_blocked) = (None, true);
    }

    /// `/btw`: a question over the whole history that leaves no trace in it.
    pub async fn aside(&mut self, question: &str) -> Step {
        self.send(Purpose::Aside(question.into())).await
    }

    /// The body that [`step`](Self::step) would send.
    pub fn next_body(&self) -> String {
        self.body_for(&self.next_purpose()).0
    }

    /// The body of the last request, before any compression.
    pub fn last_body(&self) -> &Bytes {
        &self.last_body
    }

    /// The headers that [`step`](Self::step) would send.
    pub fn next_headers(&self) -> Vec<(&'static str, String)> {
        self.headers_for(&self.next_purpose())
    }

    fn next_purpose(&self) -> Purpose {
        let model_window =
            Spec::find(&self.config.model).map_or(200_000, |spec| spec.window(false));
        let limit = self.config.window.unwrap_or(model_window).saturating_sub(COMPACTION_MARGIN);
        let due = self.config.auto_compact
            && !self.is_compaction_blocked
            && self.just_compacted.is_none()
            && self.resumption_token.is_none()
            && self.measured.is_some()
            && self.context() >= limit;
        let compaction =
            self.compaction.clone().or_else(|| due.then(|| self.plan_compaction("auto", None)));
        compaction.map_or(Purpose::Turn, Purpose::Compaction)
    }

    /// The last reply, and what follows it, is kept. It is summarised as well only when it is the
    /// whole answer to a prompt.
    fn plan_compaction(&self, trigger: &'static str, focus: Option<&str>) -> Compaction {
        let all = self.history.0.len();
        let keep = self.history.replies().pop().unwrap_or(all);
        let cut = if self.history.ends_in_plain_answer() { all } else { keep };
        Compaction { trigger, focus: focus.map(str::to_owned), cut, keep }
    }

    async fn send(&mut self, purpose: Purpose) -> Step {
        let (body, sent) = self.body_for(&purpose);
        let url = format!("{}/v1/messages?beta=true", self.base_url.trim_end_matches('/'));
        let headers = self.headers_for(&purpose).into_iter();
        let request = headers.fold(self.http.post(url), |request, (k, v)| request.header(k, v));
        let began = Instant::now();
        self.last_body = body.into();
        let received = transport::send(request, self.last_body.clone(), self.config.gzip).await;
        let elapsed = began.elapsed();
        self.requests += 1;

        let usage =
            received.message.as_ref().map(|m| Usage::from_json(&m["usage"])).unwrap_or_default();
        let accepted = received.message.and_then(|message| self.accept(&purpose, message, usage));
        let outcome = accepted.unwrap_or_else(|error| {
            self.errors.push(error.clone());
            if matches!(purpose, Purpose::Aside(_)) {
                return Outcome::Failed(error);
            }
            self.retries += 1;
            if received.may_retry && self.retries <= MAX_RETRIES && self.recover(purpose, &error) {
                return Outcome::WillRetry(error);
            }
            (self.busy, self.compaction, self.retries) = (false, None, 0);
            Outcome::Failed(error)
        });
        // The client asks its hooks before a request, and not again before each retry.
        self.is_compaction_blocked &= matches!(outcome, Outcome::WillRetry(_));
        Step { outcome, request_id: received.request_id, chain: sent.chain(), usage, elapsed }
    }

    fn accept(
        &mut self,
        purpose: &Purpose,
        message: Value,
        usage: Usage,
    ) -> Result<Outcome, ApiError> {
        let blocks = message["content"].as_array().cloned().unwrap_or_default();
        let said: String = blocks.iter().filter_map(|block| block["text"].as_str()).collect();
        match purpose {
            Purpose::Aside(_) => Ok(Outcome::Answered(said)),
            Purpose::Compaction(compaction) => {
                let tagged = said
                    .split_once("<summary>")
                    .and_then(|(_, rest)| rest.rsplit_once("</summary>"));
                let summary = tagged.map_or(said.as_str(), |(summary, _)| summary).trim();
                if summary.is_empty() {
                    return Err(ApiError::new(200, "The summary is empty."));
                }
                self.install(compaction, summary);
                Ok(Outcome::Compacted)
            }
            Purpose::Turn => {
                let results = self.tools.run(&blocks);
                if !blocks.is_empty() {
                    self.history.push(Role::Assistant, blocks);
                }
                self.measured = Some((usage.prompt() + usage.output, self.history.0.len()));
                (self.just_compacted, self.retries, self.busy) = (None, 0, !results.is_empty());
                self.resumption_token = message["stop_details"]["resumption"].get("token").cloned();
                if self.resumption_token.is_some() {
                    self.busy = true;
                    return Ok(Outcome::WillRetry(ApiError::new(200, "The reply was paused.")));
                }
                if results.is_empty() {
                    return Ok(Outcome::Answered(said));
                }
                self.add_user(results, false);
                Ok(Outcome::CalledTools)
            }
        }
    }

    /// Prepares the next try, if there is to be one.
    fn recover(&mut self, purpose: Purpose, error: &ApiError) -> bool {
        let too_long = error.status == 413 || error.message.starts_with("prompt is too long");
        match purpose {
            Purpose::Compaction(mut compaction) if too_long => {
                let mut earlier = self.history.replies();
                earlier.retain(|&reply| reply < compaction.keep);
                let Some(&cut) = earlier.get(earlier.len() / 2) else { return false };
                (compaction.cut, compaction.keep) = (cut, cut);
                self.compaction = Some(compaction);
                true
            }
            _ if too_long => {
                self.compaction = Some(self.plan_compaction("reactive", None));
                self.config.auto_compact
            }
            _ if error.message.contains("Invalid `signature`") => {
                self.history.strip_thinking();
                true
            }
            _ => {
                matches!(error.status, 0 | 429 | 500..)
                    || (error.status == 400 && self.retries == 1)
            }
        }
    }

    /// The kept reply still has its thinking, which a binding model then refuses once.
    fn install(&mut self, compaction: &Compaction, summary: &str) {
        let tail = self.history.0.split_off(compaction.keep);
        self.queue_opening();
        let mut opening = Vec::new();
        if compaction.trigger == "manual" {
            self.pending.reminders.extend(texts::command("compact", "", "Compacted"));
        } else {
            self.pauses += 1;
            opening = std::mem::take(&mut self.pending.reminders);
        }
        opening.push(texts::continuation(summary));
        self.history = History::default();
        self.history.push(Role::User, opening);
        if self.has_system_messages() {
            self.history.push_system(Vec::new(), Some(self.config.effort.clone()));
        }
        self.history.0.extend(tail);
        if self.history.unanswered().is_some() {
            self.add_user(Vec::new(), false);
        }
        self.compactions += 1;
        (self.compaction, self.measured) = (None, None);
        self.just_compacted = Some(compaction.trigger);
    }
}
