//! The part of an API that a [`History`](crate::History) is built on: the form of its messages.

use std::sync::Arc;

use bytes::Bytes;
use wire::Request;

use crate::{Item, Part};

/// How an [`Api`](crate::Api) lays out a request's body, and how it writes a single message.
pub trait MessageFormat: Sync {
    fn fields(&self) -> &'static Fields;

    /// Parses one message. It is called once for each message that is new to a conversation.
    fn read_item(&self, json: &str) -> Option<Arc<Item>>;

    /// Splits one message into its texts, calls, results and media.
    fn parts<'a>(&self, json: &'a str) -> Vec<Part<'a>>;

    /// Returns a message without its thinking, or `None` if the whole message is to be left out.
    fn without_thinking(&self, json: &str) -> Option<Bytes>;

    /// The JSON of a message in the user's role that holds only this text.
    fn user_message(&self, text: &str) -> String;

    /// A hash of the fields that the prompt cache holds before the messages, such as the model, the
    /// system prompt and the tools. When it changes, the whole cache is lost.
    fn prefix_hash(&self, request: &Request) -> u64;

    /// Whether two lists of messages, each given as a role and a rendered text, say the same. Only
    /// an archive of version 0.1 needs this check, since its keys cannot tell.
    fn is_same_text(&self, _present: &[(&str, &str)], _archived: &[(&str, &str)]) -> bool {
        false
    }
}

/// The names of the top-level fields of a request's body.
#[derive(Debug)]
pub struct Fields {
    pub messages: &'static str,
    pub model: &'static str,
    pub system: &'static str,
    pub tools: &'static str,
    /// The fields that are valid only in the exact body that the client wrote. A rewrite drops them.
    pub body_bound: &'static [&'static str],
}
