//! Bringing the secondary's reply to the client. Most of its headers stay behind, since the client
//! would take the secondary's limits for the plan's.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use client::overflow::{Adapter, Broken, ReplyReader};
use conversation::Cause;
use http::StatusCode;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http_body_util::BodyExt;
use tokio::time::timeout;
use wire::{json, sse};

use super::SecondaryClient;
use super::failure::{Failure, LastErrors};
use super::key::Key;
use crate::net::{self, Response};

/// Relays a reply that needs no translation, without the headers that must stay behind.
pub fn unchanged(adapter: &dyn Adapter, mut response: Response) -> Response {
    let given = std::mem::take(response.headers_mut());
    let passed = given.iter().filter(|(name, _)| {
        [CONTENT_TYPE, CONTENT_ENCODING].contains(name)
            || adapter.reply_headers().contains(&name.as_str())
    });
    response.headers_mut().extend(passed.map(|(name, value)| (name.clone(), value.clone())));
    response
}

pub struct Relay {
    client: Arc<SecondaryClient>,
    body: Body,
    reader: Box<dyn ReplyReader>,
    key: Key,
    silence: Duration,
}

impl Relay {
    pub(super) fn new(
        client: Arc<SecondaryClient>,
        response: Response,
        reader: Box<dyn ReplyReader>,
        key: Key,
    ) -> Self {
        Self { client, body: response.into_body(), reader, key, silence: Duration::ZERO }
    }

    pub(super) async fn answer(
        mut self,
        last_errors: LastErrors,
    ) -> Result<Response, Box<Failure>> {
        while self.reader.reads_events().is_none() {
            self.read_in_time().await?;
        }
        let streams = self.reader.writes_events();
        let content_type = if streams { sse::CONTENT_TYPE } else { json::CONTENT_TYPE };
        if !(streams && self.reader.reads_events() == Some(true)) {
            while !self.reader.is_finished() {
                self.read_in_time().await?;
            }
            self.store_originals().await;
            return Ok(net::respond(StatusCode::OK, content_type, self.reader.take()));
        }
        let events = futures_util::stream::unfold(Some((self, last_errors)), |state| async move {
            let (mut relay, last_errors) = state?;
            let (events, is_over) = match relay.next_events().await {
                Ok(events) => (events, relay.reader.is_finished()),
                Err(broken) => {
                    let (client, failure) = (&relay.client, relay.failure(&broken));
                    last_errors.record(&client.secondary, &failure);
                    (client.app.api().error_event(&client.rejection(*failure).error), true)
                }
            };
            Some((Ok::<_, Infallible>(events), (!is_over).then_some((relay, last_errors))))
        });
        Ok(net::respond(StatusCode::OK, content_type, Body::from_stream(events)))
    }

    /// The next translated events, or a ping if the provider is silent or all it sends is held back.
    async fn next_events(&mut self) -> Result<Bytes, Broken> {
        let events = timeout(sse::PING_INTERVAL, async {
            loop {
                let ready = self.reader.take();
                if !ready.is_empty() {
                    return Ok(ready);
                }
                self.read().await?;
                self.silence = Duration::ZERO;
            }
        });
        let events = events.await.unwrap_or_else(|_| {
            self.silence += sse::PING_INTERVAL;
            let ping = Bytes::from_static(self.client.app.api().spec().ping);
            if self.silence < MAX_SILENT_TIME { Ok(ping) } else { Err(Broken::CutOff) }
        })?;
        self.store_originals().await;
        Ok(events)
    }

    async fn read_in_time(&mut self) -> Result<(), Box<Failure>> {
        let read = timeout(MAX_SILENT_TIME, self.read()).await;
        read.unwrap_or(Err(Broken::CutOff)).map_err(|broken| self.failure(&broken))
    }

    async fn read(&mut self) -> Result<(), Broken> {
        match self.body.frame().await {
            Some(Ok(frame)) => self.reader.push(&frame.into_data().unwrap_or_default()),
            Some(Err(_)) => self.reader.end().map_err(|_| Broken::CutOff),
            None => self.reader.end(),
        }
    }

    /// The client's next request needs the originals, so they are stored before the reply's end leaves.
    async fn store_originals(&mut self) {
        let (client, originals) = (self.client.clone(), self.reader.take_originals());
        if !originals.is_empty() {
            host::blocking(move || client.originals.add(originals)).await;
        }
    }

    fn failure(&self, broken: &Broken) -> Box<Failure> {
        let text = format!("{} {broken}", self.client.secondary.name);
        match broken {
            Broken::CutOff => Failure::transient(text),
            Broken::Garbled => Failure::permanent(text),
            Broken::Said(status, words) => {
                let mut failure = Failure::transient(text).quoting(&self.key.hidden_in(words));
                // A refusal keeps its meaning. The client must not take a 401 or a 404 for the plan's.
                let said = self.client.app.api().read_error(*status, words.as_bytes());
                if matches!(status.as_u16(), 400 | 413 | 422 | 429)
                    || matches!(said.cause, Cause::TooLong(_))
                {
                    (failure.error.status, failure.error.cause) = (said.status, said.cause);
                    failure.provider_error.is_transient = said.is_transient();
                }
                failure
            }
        }
    }
}

/// A local model can take minutes over a long prompt.
pub const MAX_SILENT_TIME: Duration = Duration::from_secs(15 * 60);
