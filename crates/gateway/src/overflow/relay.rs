//! Bringing the secondary's reply to the client.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use claude::api::{error, reply};
use claude::secondary::{Broken, Sent, Translator};
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::time::timeout;
use wire::sse;

use super::SecondaryClient;
use super::failure::{Failure, LastError};
use super::key::Key;
use crate::net::{self, Response};

pub struct Relay {
    client: Arc<SecondaryClient>,
    body: Body,
    translator: Translator,
    key: Key,
}

impl Relay {
    /// Only the content type of the reply's headers goes on, since the client would take the
    /// secondary's limits for the plan's.
    pub(super) async fn answer(
        client: Arc<SecondaryClient>,
        sent: Option<Sent>,
        response: Response,
        key: Key,
        outlook: String,
        last_error: LastError,
    ) -> Result<Response, Failure> {
        let streams = sent.as_ref().map(|sent| sent.streams);
        let translator = Translator::new(sent, response.headers());
        let streamed = translator.reads_events();
        let streams = streams.unwrap_or(streamed);
        let mut relay = Self { client, body: response.into_body(), translator, key };
        let content_type = if streams { sse::CONTENT_TYPE } else { "application/json" };
        if !(streams && streamed) {
            while !relay.translator.is_finished() {
                let read = timeout(MAX_SILENT_TIME, relay.read()).await;
                read.unwrap_or(Err(Broken::CutOff)).map_err(|broken| relay.failure(&broken))?;
            }
            return Ok(net::respond(StatusCode::OK, content_type, relay.translator.take()));
        }
        let start = (Some((relay, Duration::ZERO)), outlook, last_error);
        let events =
            futures_util::stream::unfold(start, |(state, outlook, last_error)| async move {
                let (mut relay, mut silence) = state?;
                let (events, state) = match relay.next_events(&mut silence).await {
                    Ok(events) => {
                        (events, (!relay.translator.is_finished()).then_some((relay, silence)))
                    }
                    Err(broken) => {
                        let failure = relay.failure(&broken);
                        last_error.record(&relay.client.secondary, &failure);
                        (
                            sse::event(&error::envelope(&failure.into_rejection(&outlook).error)),
                            None,
                        )
                    }
                };
                Some((Ok::<_, Infallible>(events), (state, outlook, last_error)))
            });
        Ok(net::respond(StatusCode::OK, content_type, Body::from_stream(events)))
    }

    /// A ping, if the provider is silent or sends only what is held back.
    async fn next_events(&mut self, silence: &mut Duration) -> Result<Bytes, Broken> {
        let events = timeout(sse::PING_INTERVAL, async {
            loop {
                let ready = self.translator.take();
                if !ready.is_empty() {
                    return Ok(ready);
                }
                self.read().await?;
                *silence = Duration::ZERO;
            }
        });
        events.await.unwrap_or_else(|_| {
            *silence += sse::PING_INTERVAL;
            let ping = Bytes::from_static(reply::PING);
            if *silence < MAX_SILENT_TIME { Ok(ping) } else { Err(Broken::CutOff) }
        })
    }

    async fn read(&mut self) -> Result<(), Broken> {
        match self.body.frame().await {
            Some(Ok(frame)) => self.translator.push(&frame.into_data().unwrap_or_default())?,
            Some(Err(_)) => self.translator.end().map_err(|_| Broken::CutOff)?,
            None => self.translator.end()?,
        }
        if let Some(thought) = self.translator.take_thought() {
            self.client.reasoning.lock().keep(thought);
        }
        Ok(())
    }

    fn failure(&self, broken: &Broken) -> Failure {
        let message = self.key.hidden_in(&format!("{} {broken}", self.client.secondary.name));
        Failure { permanent: *broken == Broken::Garbled, ..Failure::transient(message) }
    }
}

/// A local model can take minutes over a long prompt.
pub const MAX_SILENT_TIME: Duration = Duration::from_secs(15 * 60);
