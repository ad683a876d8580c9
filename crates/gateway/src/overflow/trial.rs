//! `pauseless overflow test`: a streamed tool call and its result, sent as real ones are.
//! It runs in the gateway, whose environment is the one that must have the key.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Query, State};
use bytes::Bytes;
use config::models::Prices;
use config::overflow::{Secondary, Target};
use config::units::{Dollars, Tokens};
use control::Check;
use conversation::{Reply, Tap};
use engine::cost::Usage;
use engine::policy::elapsed;
use http::HeaderMap;
use serde_json::{Value, json};
use store::ledger::{Entry, Kind};

use super::api::Shared;
use super::{Overflow, SecondaryClient};

pub async fn run(
    State(overflow): Shared,
    Query(asked): Query<control::overflow::Trial>,
) -> Json<Vec<Check>> {
    let mut trial = Trial { overflow: &overflow, seconds: asked.seconds, checks: Vec::new() };
    trial.run().await;
    Json(trial.checks)
}

struct Trial<'a> {
    overflow: &'a Overflow,
    seconds: Option<u64>,
    checks: Vec<Check>,
}

impl Trial<'_> {
    async fn run(&mut self) -> Option<()> {
        let overflow = self.overflow;
        let client = self.check("Settings", self.client())?;
        overflow.key.clear();
        let key = overflow.key(&client.secondary).await.map(|key| match key.secret {
            Some(_) => ((), format!("from {}", key.source)),
            None => ((), "none is stored, so none is sent".into()),
        });
        self.check("Key", key)?;

        let mut messages = vec![json!({ "role": "user", "content": PROMPT })];
        let reply = self.ask(&client, &messages).await;
        let reply = self.check("Stream", reply)?;
        let call = reply.tool_ids.first().map(|id| (id, "the model called the tool".into()));
        let no_call =
            "the model called no tool; Claude Code needs one that does (llama.cpp needs --jinja)";
        let id = self.check("Tool call", call.ok_or(no_call.into()))?;

        let call =
            json!({ "type": "tool_use", "id": id, "name": TOOL, "input": { "city": "Paris" } });
        let result =
            json!({ "type": "tool_result", "tool_use_id": id, "content": "21 degrees, sunny" });
        messages.push(json!({ "role": "assistant", "content": [call] }));
        messages.push(json!({ "role": "user", "content": [result] }));
        let answer = self.ask(&client, &messages).await.and_then(|(reply, detail)| {
            reply
                .has_content()
                .then_some(((), detail))
                .ok_or("the reply to the result was empty".into())
        });
        self.check("Tool result", answer)
    }

    fn check<T>(&mut self, name: &str, outcome: Result<(T, String), String>) -> Option<T> {
        let (value, detail) =
            outcome.map_or_else(|why| (None, why), |(value, detail)| (Some(value), detail));
        self.checks.push(Check { name: name.into(), ok: value.is_some(), detail });
        value
    }

    fn client(&self) -> Result<(Arc<SecondaryClient>, String), String> {
        let live = &self.overflow.core.settings;
        let (None, Some(primary)) = (live.error(), live.default_upstream()) else {
            return Err(live.error().unwrap_or_default());
        };
        let settings = live.get();
        let secondary = settings.overflow.secondary().ok_or(config::overflow::NOT_SET_UP)?;
        let target = settings.overflow_target(&secondary, config::overflow::USUAL_MODEL, false);
        self.check_room(&secondary, &target)?;
        let window = Tokens(target.model.window);
        let detail =
            format!("{} ({window} window) at {}, as {}", target.id, secondary.url, secondary.api);
        Ok((SecondaryClient::new(secondary, target, &primary), detail))
    }

    /// A request is sent only if the most that it can cost fits under the cap.
    fn check_room(&self, secondary: &Secondary, target: &Target) -> Result<(), String> {
        self.overflow.check_cap(secondary).map_err(|reason| reason.to_string())?;
        let most =
            Usage { input: MAX_PROMPT_TOKENS, output: MAX_OUTPUT_TOKENS, ..Usage::default() };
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

    async fn ask(
        &self,
        client: &Arc<SecondaryClient>,
        messages: &[Value],
    ) -> Result<(Reply, String), String> {
        self.check_room(&client.secondary, &client.target)?;
        let schema = json!({ "type": "object", "properties": { "city": { "type": "string" } }, "required": ["city"] });
        let tool = json!({ "name": TOOL, "description": "Gives the weather in a city", "input_schema": schema });
        let body = json!({
            "model": client.target.id, "max_tokens": MAX_OUTPUT_TOKENS, "stream": true, "tools": [tool], "messages": messages,
        });
        let (overflow, body) = (self.overflow, Bytes::from(body.to_string()).into());
        let (started, began) = (overflow.core.now(), Instant::now());
        let exchange = async {
            let response = client.exchange(overflow, &HeaderMap::new(), &body, String::new()).await;
            let response = response.map_err(|rejection| rejection.error.message)?;
            let mut tap = Tap::new(&claude::Messages, response.headers());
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
        overflow.core.storage.record_cost(Entry {
            started,
            took: elapsed(started, overflow.core.now()),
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
        Ok((
            reply,
            format!("{} tokens in, {} out, in {seconds:.1} s", counts.context, counts.output),
        ))
    }
}

const HOSTED_SECONDS: u64 = 30;
/// A local server may have to load its model first.
const LOCAL_SECONDS: u64 = 180;
const MAX_PROMPT_TOKENS: u64 = 1_000;
const MAX_OUTPUT_TOKENS: u64 = 2_048;
const TOOL: &str = "get_weather";
const PROMPT: &str = "What is the weather in Paris? Use the get_weather tool.";
