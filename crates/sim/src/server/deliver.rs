//! Sends an answer: when it is due, and as badly as the test asked for.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use flate2::write::GzEncoder;
use serde_json::Value;
use tokio::sync::mpsc;

use super::events;
use crate::api::{Api, Exchange};
use crate::fault::overloaded;
use crate::{Clock, Fault, TooLong, responses};

const PING_INTERVAL: Duration = Duration::from_secs(5);

pub(super) async fn deliver(api: Arc<Api>, exchange: Exchange, answer: Value) -> Response {
    let Exchange { config, record, streamed, .. } = &exchange;
    let mut writing = ((record.kind.writes_summary() || record.is_ignored) && record.status == 200)
        .then(|| Summary::begin(api.clone(), &exchange));
    api.records.send_modify(|records| records.push(Arc::new(record.clone())));
    api.clock.sleep_until(record.at + config.reply_latency).await;
    match record.fault {
        Some(Fault::Unanswered) => std::future::pending().await,
        Some(Fault::Silent { .. }) if !streamed => std::future::pending().await,
        _ => {}
    }
    if let Some(summary) = writing.take_if(|_| !streamed) {
        summary.written().await;
    }

    let gzip = config.gzip_replies
        && record.header("accept-encoding").is_some_and(|accepted| accepted.contains("gzip"));
    let content_type =
        if *streamed { "text/event-stream; charset=utf-8" } else { "application/json" };
    let status = if *streamed { 200 } else { record.status };
    let mut response = Response::builder().status(status);
    if !*streamed || exchange.labels_streams {
        response = response.header("content-type", content_type);
    }
    for (name, value) in &exchange.reply_headers {
        response = response.header(name, value);
    }
    if gzip {
        response = response.header("content-encoding", "gzip");
    }
    let is_cut = matches!(record.fault, Some(Fault::Cut { .. }));
    let body = if *streamed || gzip || is_cut {
        let (chunks, mut received) = mpsc::channel(64);
        let gzip = gzip.then(|| GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        tokio::spawn(Pipe { chunks, gzip }.send(exchange, answer, writing));
        Body::from_stream(futures_util::stream::poll_fn(move |cx| received.poll_recv(cx)))
    } else {
        Body::from(answer.to_string())
    };
    response.body(body).expect("the simulator's own headers are valid")
}

/// A summary, or the reply to an ignored request, until it is written or abandoned.
struct Summary {
    api: Arc<Api>,
    number: u64,
    due: std::time::SystemTime,
}

impl Summary {
    fn begin(api: Arc<Api>, Exchange { number, record, config, .. }: &Exchange) -> Self {
        api.summaries_under_way.send_modify(|count| *count += 1);
        Self { api, number: *number, due: record.at + config.summary_latency }
    }

    async fn written(self) {
        self.api.clock.sleep_until(self.due).await;
        // The sender lives in `api`, so the wait cannot fail.
        let _ = self.api.summaries_held.subscribe().wait_for(|held| !held).await;
        self.api.summary_arrived(self.number);
    }
}

impl Drop for Summary {
    fn drop(&mut self) {
        self.api.summaries_under_way.send_modify(|count| *count -= 1);
    }
}

/// A response body. Its methods fail once the client has gone.
struct Pipe {
    chunks: mpsc::Sender<io::Result<Bytes>>,
    gzip: Option<GzEncoder<Vec<u8>>>,
}

impl Pipe {
    async fn send(
        mut self,
        exchange: Exchange,
        answer: Value,
        summary: Option<Summary>,
    ) -> io::Result<()> {
        if exchange.streamed {
            self.stream(&exchange, &answer, summary).await?;
        } else {
            let body = answer.to_string().into_bytes();
            if let Some(Fault::Cut { .. }) = exchange.record.fault {
                self.write(body[..body.len() / 2].to_vec()).await?;
                return self.cut().await;
            }
            self.write(body).await?;
        }
        match self.gzip.take() {
            Some(encoder) => self.write(encoder.finish()?).await,
            None => Ok(()),
        }
    }

    async fn stream(
        &mut self,
        Exchange { record, config, number, openai, .. }: &Exchange,
        message: &Value,
        mut summary: Option<Summary>,
    ) -> io::Result<()> {
        let mut noise = config.noisy_streams.then(|| fastrand::Rng::with_seed(*number));
        let events = match config.profile {
            _ if *openai => responses::events::of(message, config.too_long),
            profile if record.error.is_some() => {
                let begins = config.too_long == TooLong::Failed && !profile.speaks_chat();
                let start = begins.then(|| events::empty_start(record));
                start.into_iter().chain([message.clone()]).collect()
            }
            profile if profile.speaks_chat() => {
                profile.chunks(message).into_iter().map(Value::String).collect()
            }
            _ => events::of(message),
        };
        // The reply to an ignored request is held just before its end, so that its content shows.
        let held_after = match (record.is_ignored, *openai) {
            (false, _) => 0,
            (true, true) => events.len().saturating_sub(2),
            (true, false) => events.len().saturating_sub(3),
        };
        for (sent, event) in events.iter().enumerate() {
            // However late a break was asked for, it comes before the stream is complete.
            let due = |after_events: usize| sent == after_events.min(events.len() - 1);
            match record.fault {
                Some(Fault::Cut { after_events }) if due(after_events) => return self.cut().await,
                Some(Fault::StreamError { after_events }) if due(after_events) => {
                    let error = if *openai {
                        let failure = responses::error::overloaded();
                        responses::events::last(&responses::error::failed(&failure, record))
                    } else {
                        config.profile.envelope(&overloaded(), &record.id)
                    };
                    return self.write(events::frame(&error)).await;
                }
                Some(Fault::Silent { after_events }) if due(after_events) => {
                    self.chunks.closed().await;
                    return Err(io::ErrorKind::BrokenPipe.into());
                }
                _ => {}
            }
            match &mut noise {
                Some(rng) => {
                    for chunk in events::noisy_chunks(event, *openai, rng) {
                        self.write(chunk).await?;
                        tokio::task::yield_now().await;
                    }
                }
                None => self.write(events::frame(event)).await?,
            }
            // A summary that falls silent stays under way.
            let falls_silent = matches!(record.fault, Some(Fault::Silent { .. }));
            if !falls_silent
                && sent >= held_after
                && let Some(summary) = summary.take()
            {
                let clock = summary.api.clock.clone();
                self.ping_until(summary.written(), &clock, &events::ping(*openai)).await?;
            }
        }
        Ok(())
    }

    /// Pings by real time and by `clock`, so that a reader on either hears no silence.
    async fn ping_until(
        &mut self,
        done: impl Future<Output = ()>,
        clock: &Clock,
        ping: &Value,
    ) -> io::Result<()> {
        tokio::pin!(done);
        loop {
            tokio::select! {
                biased;
                () = &mut done => return Ok(()),
                () = self.chunks.closed() => return Err(io::ErrorKind::BrokenPipe.into()),
                () = tokio::time::sleep(PING_INTERVAL) => {}
                () = clock.sleep_until(clock.now() + PING_INTERVAL) => {}
            }
            self.write(events::frame(ping)).await?;
        }
    }

    async fn write(&mut self, mut bytes: Vec<u8>) -> io::Result<()> {
        if let Some(encoder) = &mut self.gzip {
            encoder.write_all(&bytes)?;
            encoder.flush()?;
            bytes = std::mem::take(encoder.get_mut());
        }
        self.chunks.send(Ok(bytes.into())).await.map_err(io::Error::other)
    }

    async fn cut(&mut self) -> io::Result<()> {
        // The server discards what it has not flushed when a body fails.
        tokio::time::sleep(Duration::from_millis(20)).await;
        let cut = || Err(io::ErrorKind::ConnectionAborted.into());
        self.chunks.send(cut()).await.map_err(io::Error::other)?;
        cut().map(drop::<Bytes>)
    }
}
