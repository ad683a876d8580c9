//! `pauseless overflow test`: a streamed tool call and its result, sent as real ones are.
//! It runs in the gateway, whose environment is the one that must have the key.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::extract::State;
use bytes::Bytes;
use config::units::Tokens;
use control::Check;
use conversation::{Reply, Tap};
use engine::cost::Usage;
use engine::policy::elapsed;
use http::HeaderMap;
use serde_json::{Value, json};
use store::ledger::{Entry, Kind};

use super::api::Shared;
use super::{Overflow, SecondaryClient};

pub async fn run(State(overflow): Shared) -> Json<Vec<Check>> {
    let mut trial = Trial { overflow: &overflow, checks: Vec::new() };
    trial.run().await;
    Json(trial.checks)
}

struct Trial<'a> {
    overflow: &'a Overflow,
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
        self.overflow.check_cap(&secondary).map_err(|reason| reason.to_string())?;
        let target = settings.overflow_target(&secondary, config::overflow::USUAL_MODEL, false);
        let window = Tokens(target.model.window);
        let detail =
            format!("{} ({window} window) at {}, as {}", target.id, secondary.url, secondary.api);
        Ok((SecondaryClient::new(secondary, target, &primary), detail))
    }

    async fn ask(
        &self,
        client: &Arc<SecondaryClient>,
        messages: &[Value],
    ) -> Result<(Reply, String), String> {
        let schema = json!({ "type": "object", "properties": { "city": { "type": "string" } }, "required": ["city"] });
        let tool = json!({ "name": TOOL, "description": "Gives the weather in a city", "input_schema": schema });
        let body = json!({
            "model": client.target.id, "max_tokens": 2_048, "stream": true, "tools": [tool], "messages": messages,
        });
        let (overflow, body) = (self.overflow, Bytes::from(body.to_string()).into());
        let (started, began) = (overflow.core.now(), Instant::now());
        let response = client.exchange(overflow, &HeaderMap::new(), &body, String::new()).await;
        let response = response.map_err(|rejection| rejection.error.message)?;
        let mut tap = Tap::new(&claude::Messages, response.headers());
        tap.push(&axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default());
        let reply = tap.finish();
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

const TOOL: &str = "get_weather";
const PROMPT: &str = "What is the weather in Paris? Use the get_weather tool.";
