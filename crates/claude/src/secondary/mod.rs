//! Requests for a provider other than the plan's, and its replies as the client may keep them.
//!
//! A request is read into a [`Prompt`], which holds only what any model can take, and is written
//! out as Messages or as Chat Completions. A reply of either kind is rebuilt by a [`Translator`],
//! so nothing enters the client's history that Anthropic would later refuse. What the client
//! cannot keep is stored as an `original`, and goes back to the model that gave it.

mod adapter;
mod body;
mod chat;
mod exchange;
mod failure;
mod headers;
mod members;
mod messages;
mod native;
mod original;
pub(crate) mod output;
pub(crate) mod prompt;
mod quirks;
mod reply;
mod schema;
#[cfg(test)]
mod tests;
pub(crate) mod tools;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytes::Bytes;
use client::overflow::{Broken, Originals, ReplyKey};
use wire::Unreadable;

pub use adapter::ToProvider;
use prompt::Prompt;
pub use quirks::ProviderQuirks;
pub use reply::Translator;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Messages,
    Chat,
}

/// Whom a request is written for.
#[derive(Clone, Copy)]
pub struct Recipient<'a> {
    pub protocol: Protocol,
    pub model: &'a str,
    pub window: u64,
    pub quirks: &'a ProviderQuirks,
    pub originals: Originals<'a>,
}

impl Recipient<'_> {
    /// Whether the model is Claude at another host, which caches, thinks and reads PDFs.
    pub(crate) fn is_claude(&self) -> bool {
        self.protocol == Protocol::Messages && self.model.contains("claude")
    }
}

pub struct Translated {
    pub body: Bytes,
    pub sent: Sent,
}

/// What the translation of a reply needs to know of its request.
#[derive(Clone, Debug)]
pub struct Sent {
    /// The prompt's size, estimated.
    pub tokens: u64,
    pub streams: bool,
    protocol: Protocol,
    model: String,
    /// Each shortened tool name, with the client's.
    aliases: Vec<(String, String)>,
    /// The names of the provider's own fields that were put back into the request.
    restored_fields: HashSet<String>,
    has_own_ids: bool,
    reasons: Arc<AtomicBool>,
    /// Originals to store again, now that the provider has taken them in this form.
    reduced: Vec<(ReplyKey, String)>,
}

pub fn translate(body: Bytes, to: Recipient) -> Result<Translated, Unreadable> {
    let body = body::without_lone_surrogates(body);
    let mut prompt = Prompt::read(body::Body::read(&body)?, to);
    let restored = original::restore(&mut prompt.turns, to);
    let mut out = String::with_capacity(body.len() + body.len() / 8);
    match to.protocol {
        Protocol::Messages => messages::write_request(&prompt, to, &mut out),
        Protocol::Chat => chat::write_request(&prompt, to, &mut out),
    }
    let sent = Sent {
        tokens: prompt.tokens,
        streams: prompt.streams(),
        protocol: to.protocol,
        model: to.model.into(),
        aliases: prompt.tools.iter().filter_map(tools::Tool::alias).collect(),
        reasons: to.quirks.reasons.clone(),
        restored_fields: restored.fields,
        has_own_ids: restored.has_own_ids,
        reduced: restored.reduced,
    };
    Ok(Translated { body: out.into(), sent })
}
