//! Continuing a reply that stopped at `max_tokens`, with a token that is bound to its request.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::digest::Digest;
use crate::error::{Checked, require};
use crate::request::Resumption;
use crate::{Message, Request, Role, Stop};

/// A request with a token must be the paused one, followed by the blocks that it returned.
pub(super) fn check(request: &Request) -> Checked {
    let Some(Resumption::Enabled { token }) = &request.params.resumption else { return Ok(()) };
    let paused = match request.messages.split_last() {
        Some((last, before)) if last.role == Role::Assistant => Some(before),
        _ => None,
    };
    let Some(token) = token else {
        require!(
            paused.is_none() || request.is_review(),
            code "resumption_token_required",
            "resumption.token: only a token can continue this response"
        );
        return Ok(());
    };
    require!(
        *token == token_for(request, paused.unwrap_or(&request.messages)),
        code "resumption_request_changed",
        "resumption.token: the request differs from the paused request"
    );
    Ok(())
}

/// The `stop_details` of a reply that can be continued.
pub(crate) fn stop_details(request: &Request, stop: Stop) -> Option<Value> {
    let is_enabled = matches!(request.params.resumption, Some(Resumption::Enabled { .. }));
    (is_enabled && stop == Stop::MaxTokens).then(|| {
        let token = token_for(request, &request.messages);
        json!({"type": "max_tokens", "resumption": {"type": "available", "token": token}})
    })
}

fn token_for(request: &Request, messages: &[Arc<Message>]) -> String {
    let params = &request.params;
    let purpose = format!("{} {:?} {:?}", request.model, params.max_tokens, params.compaction);
    let blocks = messages.iter().flat_map(|message| &message.blocks).map(|block| block.digest);
    format!("rsm_{:016x}", blocks.fold(request.head().then(Digest::of(purpose)), Digest::then).0)
}
