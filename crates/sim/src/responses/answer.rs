//! One request to OpenAI from its bytes to its answer.

use std::sync::Arc;

use serde_json::{Value, json};

use super::body::Body;
use super::item::{Form, Item, tool_names};
use super::output::{self, Writer};
use super::rules::{self, Bound};
use super::{cache, dialogue, error, limits, login};
use crate::api::{Api, Exchange};
use crate::cache::Timing;
use crate::catalog::Spec;
use crate::error::Checked;
use crate::limits::unix_seconds;
use crate::personality::chatgpt;
use crate::personality::lenient::{self, Translated};
use crate::request::{Login, Params};
use crate::{ApiError, Part, Record, Request, Stop, Usage};

impl Api {
    pub(crate) fn answer_as_openai(
        &self,
        exchange: &mut Exchange,
        (method, path): (&str, &str),
        body: &[u8],
    ) -> Checked<Value> {
        let (personality, headers) = (exchange.config.personality, &exchange.record.headers);
        let login = match personality.lenient {
            true => lenient::authenticate(headers),
            false => login::authenticate(path, headers)?,
        };
        if personality.chatgpt && login.subscription {
            exchange.labels_streams = false;
            exchange.reply_headers.extend(chatgpt::reply_headers(headers, login)?);
        }
        match (method, path.rsplit('/').next().unwrap_or_default()) {
            ("POST", "responses") => {
                let translated =
                    personality.lenient.then(|| Translated::responses(body, personality));
                let translated = translated.transpose()?;
                let body: Body =
                    serde_json::from_slice(translated.as_ref().map_or(body, |it| &it.body))?;
                let read = self.read_items(exchange, login, &body);
                if let Some(translated) = &translated {
                    translated.describe(&mut exchange.record);
                }
                let (items, request) = read?;
                self.respond(exchange, (&body, &items), &request)
            }
            ("GET", "responses") if exchange.record.headers.contains_key("upgrade") => {
                exchange.record.clients_own_error = true;
                Err(ApiError::new(426, "WebSockets are not simulated."))
            }
            // With an empty list, Codex keeps the catalogue that it was built with.
            ("GET", "models") => Ok(json!({"object": "list", "data": [], "models": []})),
            ("POST", "search" | "generations") => Ok(json!({"data": []})),
            _ => Err(ApiError::new(404, "Not found")),
        }
    }

    fn read_items(
        &self,
        Exchange { number, config, record, streamed, .. }: &mut Exchange,
        login: Login,
        body: &Body,
    ) -> Checked<(Vec<Arc<Item>>, Request)> {
        record.model.clone_from(&body.model);
        let spec = Spec::find_gpt(&body.model).ok_or_else(|| {
            let message = format!("The model `{}` does not exist.", body.model);
            ApiError::new(404, message).with_code("model_not_found")
        })?;
        let items = body.input.iter().enumerate().map(|(i, raw)| {
            self.memos.items.parse(raw, Item::parse).map_err(|e| e.at(format!("input[{i}]")))
        });
        let items: Vec<_> = items.collect::<Checked<_>>()?;
        let mut params = Params { max_tokens: body.prewarms().then_some(0), ..Params::default() };
        params.output.format.clone_from(&body.text.format);
        let request = Request {
            number: *number,
            kind: dialogue::classify(body, &items, &record.headers),
            model: body.model.clone(),
            headers: record.headers.clone(),
            messages: dialogue::messages(items.iter().map(Arc::as_ref)),
            system: Arc::default(),
            tools: Vec::new(),
            params,
            spec,
            login,
        };
        *streamed = body.stream;
        describe(record, (body, &items), &request);
        rules::parameters(body, &request, config.openai)?;
        rules::sequence(&items, &request)?;
        config.personality.check_roles(&request)?;
        Ok((items, request))
    }

    fn respond(
        &self,
        Exchange { config, record, reply_headers, .. }: &mut Exchange,
        (body, items): (&Body, &[Arc<Item>]),
        request: &Request,
    ) -> Checked<Value> {
        let bound = Bound::check(items, request, config.openai)?;
        (record.thinking_kept, record.thinking_dropped) = (bound.kept, bound.dropped.len());
        let prompt = cache::prompt((body, items), request, &bound, config);
        let personality = config.personality;
        let (size, window) = (prompt.tokens(), config.window_for(request.spec.window(true)));
        record.is_too_long = size > window;
        if record.is_too_long {
            return Err(personality.too_long(size, window).unwrap_or_else(error::too_long));
        }

        record.fault = self.faults.lock().take(request, record.kind);
        if let Some(fault) = &record.fault
            && let Some(error) = error::of_fault(fault, body.stream)
        {
            return Err(error);
        }

        let model = self.model.read().clone();
        let mut reply = model.reply(request, config.summary_tokens);
        if let Some(fault) = &record.fault {
            reply = fault.spoil(reply, request.kind);
        }
        if body.tool_choice.as_ref().is_some_and(|choice| choice == "none") {
            reply.parts.retain(|part| !matches!(part, Part::Call { .. }));
        }
        let room = personality.lenient.then_some(window - size);
        let mut reply =
            reply.cut_to(body.max_output_tokens, request.kind).cut_to(room, request.kind);
        record.stop = Some(reply.stop);
        if personality.lenient
            && matches!(reply.stop, Stop::MaxTokens | Stop::ModelContextWindowExceeded)
        {
            reply.stop = Stop::EndTurn;
        }
        let mut writer = Writer {
            account: request.login.account,
            prefix: bound.prefix,
            tools: &record.loaded_tools,
            encrypts_reasoning: body.include.iter().any(|it| it == "reasoning.encrypted_content"),
        };
        let compacts = items.last().is_some_and(|item| item.form == Form::Trigger);
        let output = if compacts { writer.compaction(&reply) } else { writer.items(&reply)? };
        let called = output.iter().filter_map(|item| item["name"].as_str().map(str::to_owned));
        record.unloaded_calls = called.filter(|it| !record.loaded_tools.contains(it)).collect();

        let timing = Timing { request: record.at, response: record.at + config.reply_latency };
        let lifetime = cache::lifetime(body, request, config);
        let mut usage = self.cache.lock().serve(&prompt, timing, Some(lifetime));
        if personality.lenient || !request.spec.is_recent_gpt() {
            usage = lenient::without_cache_writes(usage);
        }
        record.usage = Usage { output: reply.tokens(), ..usage };
        record.dollars = request.spec.dollars(&record.usage);
        if !personality.omits_headers {
            reply_headers.extend(limits::served(request, record, config));
        }

        let is_cut = matches!(reply.stop, Stop::MaxTokens | Stop::ModelContextWindowExceeded)
            && !body.prewarms();
        let mut response = json!({
            "id": format!("resp_{}", record.id),
            "object": "response",
            "created_at": unix_seconds(record.at),
            "status": if is_cut { "incomplete" } else { "completed" },
            "incomplete_details": is_cut.then(|| json!({"reason": "max_output_tokens"})),
            "error": null,
            "model": request.model,
            "input_transformations": bound.transformations,
            "output": output,
            "usage": output::usage(record.usage),
        });
        personality.usage.distort(&mut response);
        Ok(response)
    }
}

fn describe(record: &mut Record, (body, items): (&Body, &[Arc<Item>]), request: &Request) {
    record.kind = request.kind;
    record.chain = request.chain();
    record.holds_text_summary = request.blocks().any(|it| it.text().and(it.covers).is_some());
    record.effort.clone_from(&body.reasoning.effort);
    record.loaded_tools.extend(tool_names(&body.tools));
    for item in items {
        match &item.form {
            Form::Tools(names) => record.loaded_tools.extend(names.iter().cloned()),
            Form::Effort(effort) => record.effort = Some(effort.clone()),
            Form::Compaction => record.holds_signed_block = true,
            _ => {}
        }
    }
}
