//! A request, parsed. Faults of shape are refused here, and all others by `rules`.

mod block;
mod fields;
mod marker;
mod memo;
mod message;
mod params;
mod role;
mod tool;

use std::sync::Arc;

use axum::http::HeaderMap;

pub use block::{Block, Content};
pub(crate) use block::{IMAGE_TOKENS, Seal, compaction_digests};
pub(crate) use fields::{string, tokens};
pub(crate) use marker::{Marker, Ttl};
pub(crate) use memo::Memos;
pub use message::Message;
pub(crate) use params::{
    Body, Compaction, Effort, OnMismatch, Params, Resumption, ThinkingMode, Thread,
};
pub use role::Role;
pub(crate) use tool::Tool;

use crate::catalog::Spec;
use crate::digest::Digest;
use crate::error::{Checked, require};
use crate::{ApiError, Chain, Kind};

#[derive(Debug)]
pub struct Request {
    /// Counts the simulator's requests from 1.
    pub number: u64,
    pub kind: Kind,
    pub model: String,
    pub headers: HeaderMap,
    pub messages: Vec<Arc<Message>>,
    pub(crate) system: Arc<Vec<Block>>,
    pub(crate) tools: Vec<Arc<Tool>>,
    pub(crate) params: Params,
    pub(crate) spec: &'static Spec,
    pub(crate) login: Login,
}

/// Who is asking.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Login {
    pub account: Digest,
    pub subscription: bool,
}

pub(crate) const CLIENT_INSTRUCTION: &str = "CRITICAL: Respond with TEXT ONLY";
pub(crate) const CLIENT_CONTINUATION: &str =
    "This session is being continued from a previous conversation";
pub(crate) const GATEWAY_INSTRUCTION: &str = "<pauseless-summary-request>";
pub(crate) const ATTRIBUTION: &str = "x-anthropic-billing-header:";

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.headers, name)
    }

    pub fn has_beta(&self, beta: &str) -> bool {
        has_beta(&self.headers, beta)
    }

    /// The blocks of all messages, in order.
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = &Block> {
        self.messages.iter().flat_map(|message| &message.blocks)
    }

    /// The model's last reply, and the messages after it. The gateway's own calls are no reply.
    pub fn last_exchange(&self) -> (Option<&Message>, &[Arc<Message>]) {
        let is_reply = |message: &Arc<Message>| {
            let is_gateways =
                |b: &Block| b.is_synthetic() || matches!(b.content, Content::Compaction(_));
            message.role == Role::Assistant && !message.blocks.iter().any(is_gateways)
        };
        match self.messages.iter().rposition(is_reply) {
            Some(i) => (Some(&self.messages[i]), &self.messages[i + 1..]),
            None => (None, &self.messages),
        }
    }

    /// What the user has typed since the model's last reply, or another agent has asked for.
    pub fn new_prompts(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.new_user_blocks().filter_map(|block| block.typed().or(block.task()))
    }

    /// Whether a subagent starts here. The calls before its task are its parent's.
    pub(crate) fn has_new_task(&self) -> bool {
        self.new_user_blocks().any(|block| block.task().is_some())
    }

    pub fn holds_signed_block(&self) -> bool {
        self.blocks().any(|block| matches!(block.content, Content::Compaction(_)))
    }

    /// Whether it opens with one of the simulator's summaries as text.
    pub fn holds_text_summary(&self) -> bool {
        let mut opening = self.messages.first().into_iter().flat_map(|message| &message.blocks);
        opening.any(|block| block.text().is_some() && block.covers.is_some())
    }

    pub fn chain(&self) -> Chain {
        Chain::of(self.messages.iter().map(Arc::as_ref))
    }

    /// The effort in force: the last per-message one that has taken hold, or else the request's.
    /// One takes hold at a user's turn with new input, which tool results alone are not.
    pub fn effort(&self) -> Option<String> {
        let (mut effort, mut waiting, mut has_new_input) = (None, None, false);
        for message in &self.messages {
            let is_input = |block: &Block| !matches!(block.content, Content::ToolResult { .. });
            match message.role {
                Role::User => has_new_input |= message.blocks.iter().any(is_input),
                Role::Assistant => has_new_input = false,
                Role::System => waiting = message.effort.or(waiting),
            }
            if has_new_input {
                effort = waiting.or(effort);
            }
        }
        effort.or(self.params.output.effort).map(|effort| format!("{effort:?}").to_lowercase())
    }

    pub(crate) fn parse(
        number: u64,
        login: Login,
        headers: &HeaderMap,
        body: &[u8],
        memos: &Memos,
    ) -> Checked<Self> {
        let body: Body = serde_json::from_slice(body)?;
        require!(body.messages.len() <= 100_000, "messages: at most 100000 messages are allowed");
        require!(
            body.fallback_credit_token.as_ref().is_none_or(|token| *token == body.credit_token()),
            "fallback_credit_token: was issued for another request"
        );
        let spec = Spec::find(&body.model)
            .ok_or_else(|| ApiError::new(404, format!("model: {}", body.model)))?;
        let messages = body.messages.iter().enumerate().map(|(i, raw)| {
            memos.messages.parse(raw, Message::parse).map_err(|e| e.at(format!("messages.{i}")))
        });
        let tools = body.tools.iter().flatten().enumerate().map(|(i, raw)| {
            memos.tools.parse(raw, Tool::parse).map_err(|e| e.at(format!("tools.{i}")))
        });
        let system = body.system.map(|raw| memos.systems.parse(raw, Block::parse_all));
        let mut request = Self {
            number,
            kind: Kind::Other,
            model: body.model.clone(),
            headers: headers.clone(),
            messages: messages.collect::<Checked<_>>()?,
            system: system.transpose().map_err(|e| e.at("system"))?.unwrap_or_default(),
            tools: tools.collect::<Checked<_>>()?,
            params: body.into(),
            spec,
            login,
        };
        request.kind = request.classify();
        Ok(request)
    }

    /// The system prompt without the attribution line, which the API takes off only at the front.
    pub(crate) fn system_prompt(&self) -> &[Block] {
        let first = self.system.first().and_then(Block::text);
        &self.system[usize::from(first.is_some_and(|text| text.starts_with(ATTRIBUTION)))..]
    }

    pub(crate) fn upfront_tools(&self) -> impl Iterator<Item = &Tool> {
        self.tools.iter().map(Arc::as_ref).filter(|tool| !tool.deferred)
    }

    pub(crate) fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().map(Arc::as_ref).find(|tool| tool.name == name)
    }

    /// The digest of all that stands before the messages.
    pub(crate) fn head(&self) -> Digest {
        let tools = self.upfront_tools().map(|tool| tool.digest);
        let system = self.system_prompt().iter().map(|block| block.digest);
        tools.chain(system).fold(Digest::default(), Digest::then)
    }

    /// A block's digest and size as the model sees it, with the definitions that it loads.
    pub(crate) fn expanded(&self, block: &Block) -> (Digest, u64) {
        let loaded = block.loads().iter().filter_map(|name| self.tool(name));
        loaded.fold((block.digest, block.tokens), |(digest, tokens), tool| {
            (digest.then(tool.digest), tokens + tool.tokens)
        })
    }

    /// Auto mode has a call that no model made reviewed by ending the messages with it, and asking
    /// for no output.
    pub(crate) fn is_review(&self) -> bool {
        self.params.has_safeguards
            && self.params.max_tokens == Some(0)
            && self.messages.last().is_some_and(|message| message.role == Role::Assistant)
    }

    /// Whether message `index` is the reply that the client kept behind its own summary.
    pub(crate) fn is_kept_reply(&self, index: usize) -> bool {
        let before = &self.messages[..index];
        let mut texts = before.iter().flat_map(|message| &message.blocks).filter_map(Block::text);
        before.iter().all(|message| message.role != Role::Assistant)
            && texts.any(|text| text.starts_with(CLIENT_CONTINUATION))
    }

    fn new_user_blocks(&self) -> impl DoubleEndedIterator<Item = &Block> {
        let messages = self.last_exchange().1.iter();
        messages.filter(|message| message.role == Role::User).flat_map(|message| &message.blocks)
    }

    fn classify(&self) -> Kind {
        let instructed = |opening: &str| {
            let mut texts = self.new_user_blocks().filter_map(Block::text);
            texts.any(|text| text.trim_start().starts_with(opening))
        };
        if self.params.compaction.is_some() {
            Kind::SignedSummary
        } else if self.params.max_tokens == Some(0) && !self.is_review() {
            Kind::KeepWarm
        } else if instructed(GATEWAY_INSTRUCTION) {
            Kind::TextSummary
        } else if instructed(CLIENT_INSTRUCTION) {
            Kind::ClientCompaction
        } else if self.header("x-claude-code-request-class") == Some("auxiliary")
            || self.params.output.format.is_some()
            || matches!(self.params.max_tokens, Some(0 | 1))
        {
            Kind::Side
        } else {
            Kind::Ordinary
        }
    }
}

/// The first line of that name. Some servers read no other.
pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub(crate) fn has_beta(headers: &HeaderMap, beta: &str) -> bool {
    header(headers, "anthropic-beta")
        .is_some_and(|list| list.split(',').any(|name| name.trim() == beta))
}
