//! A request as OpenAI's prompt cache sees it.

use std::sync::Arc;
use std::time::Duration;

use super::body::Body;
use super::item::Item;
use super::rules::Bound;
use crate::cache::{Cut, Prompt};
use crate::digest::Digest;
use crate::request::{Ttl, tokens};
use crate::{Config, Request, Role};

/// The implicit breakpoint is at the last user message or tool output.
pub(super) fn prompt(
    (body, items): (&Body, &[Arc<Item>]),
    request: &Request,
    bound: &Bound,
    config: &Config,
) -> Prompt {
    let session = request.header("session-id").filter(|_| request.login.subscription);
    let apart = body.prewarms() && !config.openai.prewarm_renews;
    let is_long = body.ttl() == Some("12h");
    let tools = serde_json::to_string(&body.tools).unwrap_or_default();
    let head = tools + body.instructions.as_deref().unwrap_or_default();
    let settings = (&body.reasoning.effort, &body.text.verbosity, &body.text.format);
    let scope = (&body.prompt_cache_key, session, request.spec.id, is_long, apart, settings);

    let mut end = Cut { tokens: tokens(&head), ..Cut::default() };
    end.key.digest = request.login.account.then(Digest::of(format!("{scope:?}{head}")));
    let ttl = if is_long { Ttl::OneHour } else { Ttl::FiveMinutes };
    let implicit = items.iter().rposition(|item| item.is_cache_boundary());
    let mut cuts = Vec::new();
    for (i, item) in items.iter().enumerate().filter(|(i, _)| !bound.dropped.contains(i)) {
        end.key.push(Role::User, item.digest);
        end.tokens += item.tokens;
        if item.is_cache_boundary() || item.breakpoints > 0 {
            end.position += 1;
            let marker = (Some(i) == implicit || item.breakpoints > 0).then_some(ttl);
            cuts.push(Cut { marker, ..end });
        }
    }
    cuts.push(end);
    Prompt { cuts, min_tokens: request.spec.min_cached_tokens, lookback: 21 }
}

pub(super) fn lifetime(body: &Body, request: &Request, config: &Config) -> Duration {
    let minutes = match body.ttl() {
        Some("12h") => 12 * 60,
        _ if request.login.subscription && !config.openai.plan_cache_lasts => 5,
        _ => 30,
    };
    config.cache_lifetime.unwrap_or(Duration::from_mins(minutes))
}
