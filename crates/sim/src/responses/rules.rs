//! What the Responses API refuses, and which reasoning it drops.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::OpenAiUnknowns;
use super::body::Body;
use super::item::{Form, Item};
use super::limits::{TURN_STATE, turn_state};
use crate::digest::Digest;
use crate::error::{Checked, require};
use crate::{ApiError, Kind, Request};

/// The reasoning of a request, checked against what stands before it.
pub(super) struct Bound {
    /// All of the input, as new reasoning is bound to it.
    pub prefix: Digest,
    pub kept: usize,
    /// Indices into the input.
    pub dropped: HashSet<usize>,
    pub transformations: Vec<Value>,
}

pub(super) fn parameters(body: &Body, request: &Request, unknowns: OpenAiUnknowns) -> Checked {
    require!(!body.input.is_empty(), "input: array too short");
    require!(
        body.previous_response_id.is_none(),
        code "previous_response_not_found",
        "Previous response not found."
    );
    require!(body.max_output_tokens.is_none_or(|it| it >= 16), "max_output_tokens: below 16");
    let key = body.prompt_cache_key.as_deref().unwrap_or_default();
    require!(key.len() <= 64, "prompt_cache_key: string too long");
    require!(matches!(body.ttl(), None | Some("30m" | "12h")), "prompt_cache_options.ttl: invalid");
    let mode = body.prompt_cache_options.as_ref().and_then(|options| options.mode.as_deref());
    require!(matches!(mode, None | Some("implicit")), "prompt_cache_options.mode: not simulated");

    let (chatgpt, is_new) = (request.login.subscription, request.spec.is_recent_gpt());
    for (name, refused) in [
        ("prompt_cache_options", body.prompt_cache_options.is_some() && (chatgpt || !is_new)),
        ("prompt_cache_retention", body.prompt_cache_retention.is_some() && (chatgpt || is_new)),
        ("max_output_tokens", body.max_output_tokens.is_some() && chatgpt),
    ] {
        require!(!refused, code "unsupported_parameter", "Unsupported parameter: {name}");
    }
    if !chatgpt {
        return Ok(());
    }
    require!(body.stream, "Stream must be set to true");
    require!(body.store == Some(false), "Store must be set to false");
    let state = request.header(TURN_STATE);
    require!(
        state.is_none_or(|it| it == turn_state(request.login)),
        "{TURN_STATE}: not issued here"
    );
    if (request.kind.is_summary() || request.kind == Kind::KeepWarm) && !unknowns.own_requests {
        return Err(ApiError::new(403, "This client is not allowed."));
    }
    Ok(())
}

/// Ids are unique, each call has an output of its own type after it, and the trigger is last. Only
/// a script, which may run on, can have further outputs.
pub(super) fn sequence(items: &[Arc<Item>], request: &Request) -> Checked {
    let (mut ids, mut calls) = (HashSet::new(), HashMap::new());
    for (i, item) in items.iter().enumerate() {
        if let Some(id) = &item.id {
            require!(ids.insert(id), "input[{i}]: Duplicate item found with id {id}");
        }
        match &item.form {
            Form::Call { call_id, answer } => {
                let is_new = calls.insert(call_id, (*answer, false)).is_none();
                require!(is_new, "input[{i}]: Duplicate call_id {call_id}");
            }
            Form::Output { call_id, kind } => {
                let fits = calls.get_mut(call_id).is_some_and(|(answer, is_answered)| {
                    let is_repeat = std::mem::replace(is_answered, true);
                    answer == kind && (!is_repeat || kind.starts_with("custom"))
                });
                require!(fits, "input[{i}]: No tool call found for {kind} with call_id {call_id}.");
            }
            Form::Trigger => {
                require!(i + 1 == items.len(), "input[{i}]: compaction_trigger must be last");
            }
            Form::Effort(_) => require!(
                i == 0 || !matches!(items[i - 1].form, Form::Effort(_)),
                "input[{i}]: two configuration_update items in a row"
            ),
            _ => {}
        }
    }
    if let Some((call_id, _)) = calls.iter().find(|(_, (_, is_answered))| !is_answered) {
        return Err(ApiError::invalid(format!("No tool output found for call {call_id}.")));
    }
    let breakpoints: usize = items.iter().map(|item| item.breakpoints).sum();
    let allowed = if request.login.subscription { 0 } else { 4 };
    require!(breakpoints <= allowed, "prompt_cache_breakpoint: at most {allowed} are supported");
    Ok(())
}

impl Bound {
    pub fn check(
        items: &[Arc<Item>],
        request: &Request,
        unknowns: OpenAiUnknowns,
    ) -> Checked<Self> {
        let mut bound = Self {
            prefix: Digest::default(),
            kept: 0,
            dropped: HashSet::new(),
            transformations: Vec::new(),
        };
        for (i, item) in items.iter().enumerate() {
            let Some(ciphertext) = &item.ciphertext else {
                if item.form != Form::Trigger {
                    bound.prefix = bound.prefix.then(item.digest);
                }
                continue;
            };
            let is_reasoning = item.form == Form::Reasoning;
            let crosses = match is_reasoning {
                true => unknowns.foreign_reasoning_dropped,
                false => unknowns.items_cross_accounts,
            };
            let id = item.id.as_deref().filter(|_| item.form != Form::AgentMessage);
            let ciphertext = ciphertext.as_ref().filter(|it| {
                id.is_none_or(|id| id == it.id) && (crosses || it.account == request.login.account)
            });
            let Some(ciphertext) = ciphertext else {
                let message = format!("The encrypted content of input[{i}] could not be verified.");
                return Err(ApiError::invalid(message).with_code("invalid_encrypted_content"));
            };
            if !is_reasoning {
                let continues =
                    item.form == Form::Compaction && unknowns.reasoning_survives_compaction;
                bound.prefix =
                    if continues { ciphertext.prefix } else { bound.prefix.then(item.digest) };
            } else if ciphertext.account != request.login.account {
                bound.drop_reasoning(i, item, "organization_mismatch");
            } else if ciphertext.prefix != bound.prefix && request.spec.is_recent_gpt() {
                bound.drop_reasoning(i, item, "prefix_mismatch");
            } else {
                bound.kept += 1;
            }
        }
        Ok(bound)
    }

    fn drop_reasoning(&mut self, index: usize, item: &Item, reason: &str) {
        self.dropped.insert(index);
        let dropped = json!({"type": "reasoning_dropped", "item_id": item.id, "reason": reason});
        self.transformations.push(dropped);
    }
}
