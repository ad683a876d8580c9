//! `pauseless overflow test`: a streamed tool call and its result, sent as real ones are.
//! The test runs in the gateway, whose environment is the one that must have the key.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Query, State};
use bytes::Bytes;
use client::ClientApp;
use config::models::Prices;
use config::overflow::{NOT_SET_UP, Secondary, Target};
use config::units::{Dollars, Tokens};
use control::Check;
use conversation::{Reply, Tap};
use engine::cost::Usage;
use engine::time::elapsed;
use http::HeaderMap;
use serde_json::json;
use store::ledger::{Entry, Kind};

use super::originals::Originals;
use super::{Overflow, SecondaryClient};

pub async fn run(
    State(overflow): State<Arc<Overflow>>,
    Query(asked): Query<control::overflow::Trial>,
) -> Json<Vec<Check>> {
    let mut trial = Trial { overflow: &overflow, seconds: asked.seconds, checks: Vec::new() };
    let secondaries = overflow.secondaries(asked.agent.as_deref());
    if secondaries.is_empty() {
        trial.check::<()>(
            "Settings",
            Err(overflow.core.settings.error().unwrap_or(NOT_SET_UP.into())),
        );
    }
    for (app, secondary) in secondaries {
        trial.run(app, secondary).await;
    }
    Json(trial.checks)
}

struct Trial<'a> {
    overflow: &'a Overflow,
    seconds: Option<u64>,
    checks: Vec<Check>,
}

impl Trial<'_> {
    async fn run(&mut self, app: &'static dyn ClientApp, secondary: Secondary) -> Option<()> {
        let client = self.check("Settings", self.client(app, secondary))?;
        let key = self.overflow.check_key(&client.secondary).await;
        self.check("Key", key.map(|detail| ((), detail)))?;

        let reply = self.ask(&client, None).await;
        let reply = self.check("Stream", reply)?;
        let call = reply.tool_ids.first().map(|id| (id, "the model called the tool".into()));
        let no_call = format!(
            "the model called no tool; {} needs one that does (llama.cpp needs --jinja)",
            app.dialect().spec().client_name
        );
        let id = self.check("Tool call", call.ok_or(no_call))?;

        let answer = self.ask(&client, Some(id)).await.and_then(|(reply, detail)| {
            let empty = "the reply to the result was empty";
            reply.has_content().then_some(((), detail)).ok_or(empty.into())
        });
        self.check("Tool result", answer)
    }

    fn check<T>(&mut self, name: &str, outcome: Result<(T, String), String>) -> Option<T> {
        let (value, detail) =
            outcome.map_or_else(|why| (None, why), |(value, detail)| (Some(value), detail));
        self.checks.push(Check { name: name.into(), ok: value.is_some(), detail });
        value
    }

    fn client(
        &self,
        app: &'static dyn ClientApp,
        secondary: Secondary,
    ) -> Result<(Arc<SecondaryClient>, String), String> {
        let live = &self.overflow.core.settings;
        let (None, Some(primary)) = (live.error(), live.default_upstream()) else {
            return Err(live.error().unwrap_or_default());
        };
        let target = live.get().overflow_target(&secondary, secondary.slot().usual_model(), false);
        self.check_room(&secondary, &target)?;
        let (window, url) = (Tokens(target.model.window), secondary.shown_url());
        let detail = format!("{} ({window} window) at {url}, as {}", target.id, secondary.api);
        let originals = Originals::InMemory(Default::default());
        let adapter = app.overflow().map_err(|error| error.to_string())?;
        let client = SecondaryClient::new(
            (app, adapter),
            (secondary, target),
            &primary,
            originals,
            String::new(),
        );
        Ok((client, detail))
    }

    /// A request is sent only if the most that it can cost fits under the cap.
    fn check_room(&self, secondary: &Secondary, target: &Target) -> Result<(), String> {
        self.overflow.check_cap(secondary).map_err(|reason| reason.to_string())?;
        let most = Usage {
            input: MAX_PROMPT_TOKENS,
            output: MAX_BILLED_OUTPUT_TOKENS,
            ..Usage::default()
        };
        let most = most.dollars(&target.model.prices.unwrap_or(Prices::CAUTIOUS));
        let cap = self.overflow.core.settings.get().overflow.daily_cap;
        if !secondary.is_free() && self.overflow.spent_today().unwrap_or_default() + most > cap.0 {
            return Err(format!(
                "a request may cost {}, which is more than is left of the daily cap of {cap} \
                 (`pauseless config set overflow.daily_cap` raises it)",
                Dollars(most)
            ));
        }
        Ok(())
    }

    /// Sends the test's prompt, or with `call_id` the result of the model's call.
    async fn ask(
        &self,
        client: &Arc<SecondaryClient>,
        call_id: Option<&str>,
    ) -> Result<(Reply, String), String> {
        self.check_room(&client.secondary, &client.target)?;
        let body = client.adapter.trial_request(&client.target.id, &content(), call_id);
        let (overflow, body) = (self.overflow, Bytes::from(body.to_string()).into());
        let (started, began) = (overflow.core.now(), Instant::now());
        let exchange = async {
            let response = client.exchange(overflow, &HeaderMap::new(), &body).await;
            let response = response.map_err(|failure| failure.error.message)?;
            let mut tap = Tap::new(client.app.api(), response.headers());
            let body = axum::body::to_bytes(response.into_body(), usize::MAX).await;
            tap.push(&body.unwrap_or_default());
            Ok::<_, String>(tap.finish())
        };
        let usual = if client.secondary.is_free() { LOCAL_SECONDS } else { HOSTED_SECONDS };
        let seconds = self.seconds.unwrap_or(usual);
        let reply = tokio::time::timeout(Duration::from_secs(seconds), exchange).await;
        let reply = reply.map_err(|_| {
            format!(
                "{} did not answer within {seconds} s; `pauseless overflow test --timeout` waits longer",
                client.secondary.name
            )
        })??;
        let counts = reply.usage.unwrap_or_default();
        overflow.core.storage.costs.record(Entry {
            started,
            took: elapsed(started, overflow.core.now()),
            // An entry without a client is not listed as a session of the user's.
            session: "overflow-test".into(),
            model: client.target.id.clone(),
            prices: client.target.model.prices,
            kind: Kind::Auxiliary,
            provider: Some(client.secondary.name.clone()),
            usage: Usage { input: counts.context, output: counts.output, ..Usage::default() },
            ..Entry::default()
        });
        if let Some(error) = reply.error {
            return Err(error.message);
        }
        let seconds = began.elapsed().as_secs_f64();
        let detail =
            format!("{} tokens in, {} out, in {seconds:.1} s", counts.context, counts.output);
        Ok((reply, detail))
    }
}

fn content() -> client::overflow::TestCall {
    client::overflow::TestCall {
        prompt: "What is the weather in Paris? Use the get_weather tool.",
        tool: "get_weather",
        description: "Gives the weather in a city",
        schema: json!({ "type": "object", "properties": { "city": { "type": "string" } }, "required": ["city"] }),
        input: json!({ "city": "Paris" }),
        result: "21 degrees, sunny",
        max_output_tokens: MAX_OUTPUT_TOKENS,
    }
}

const HOSTED_SECONDS: u64 = 30;
/// A local server may have to load its model first.
const LOCAL_SECONDS: u64 = 180;
const MAX_PROMPT_TOKENS: u64 = 1_000;
const MAX_OUTPUT_TOKENS: u64 = 2_048;
/// A translation leaves more room to a model that reasons unasked.
const MAX_BILLED_OUTPUT_TOKENS: u64 = 3 * MAX_OUTPUT_TOKENS;
