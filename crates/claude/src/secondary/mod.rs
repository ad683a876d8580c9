//! Requests for a provider other than the plan's, and its replies as the client may keep them.
//!
//! A request is read into a [`Prompt`], which holds only what any model can take, and is written
//! out as Messages or as Chat Completions. A reply of either kind is rebuilt by a [`Translator`],
//! so nothing enters the client's history that Anthropic would later refuse.

mod body;
mod chat;
pub mod diverting;
mod failure;
mod headers;
mod messages;
mod native;
pub(crate) mod output;
pub(crate) mod prompt;
mod quirks;
mod reasoning;
mod reply;
#[cfg(test)]
mod tests;
pub(crate) mod tools;

use bytes::Bytes;
use wire::Unreadable;

pub use failure::read_error;
pub use headers::{BadKey, headers, path};
use prompt::Prompt;
pub use prompt::needs_anthropic;
pub use quirks::ProviderQuirks;
pub use reasoning::{Reasoning, Thought};
pub use reply::{Broken, Translator};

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
    pub reasoning: &'a Reasoning,
}

impl Recipient<'_> {
    /// Claude, hosted by someone else: it caches, thinks and reads PDFs.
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
}

pub fn translate(body: Bytes, to: Recipient) -> Result<Translated, Unreadable> {
    let body = body::without_lone_surrogates(body);
    let prompt = Prompt::read(body::Body::read(&body)?, to);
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
    };
    Ok(Translated { body: out.into(), sent })
}
