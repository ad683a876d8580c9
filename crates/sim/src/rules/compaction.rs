//! Asking for a signed summary, and sending one back.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::beta;
use super::thinking::Bound;
use super::tools::{Loaded, tool_addition};
use crate::digest::Digest;
use crate::error::{Checked, require};
use crate::request::{Compaction, Seal, compaction_digests};
use crate::seal::{self, CompactionSeal};
use crate::{ApiError, Config, Content, Request, Role};

pub(super) fn check(request: &Request, config: &Config) -> Checked {
    let offered = config.compaction && request.spec.has_compaction();
    let asks = request.params.compaction.is_some();
    let replays = request.holds_signed_block();
    if let Some(Compaction::Summarize { instructions }) = &request.params.compaction {
        require!(offered, "compaction: Extra inputs are not permitted");
        check_request(request, instructions.as_deref(), config)?;
    }
    if replays {
        require!(
            offered && request.has_beta(beta::COMPACTION),
            "messages.0.content.0: Input tag 'compaction' found using 'type' does not match any \
             of the expected tags"
        );
        check_replay(request, config)?;
    }
    if asks || replays {
        require!(
            config.unknowns.oauth_compaction || !request.login.subscription,
            "compaction: not available with this authentication method"
        );
        require!(request.params.thread.is_none(), "thread: cannot be used with compaction");
        require!(
            !request.params.has_remaining_budget(),
            "output_config.task_budget.remaining: cannot be used with compaction"
        );
    }
    Ok(())
}

/// The signed block for a summary of `request`.
pub(crate) fn block(request: &Request, summary: &str, bound: &Bound, loaded: &Loaded) -> Value {
    let encrypted = seal::sign(&Digest::of(summary));
    let mut block =
        json!({"type": "compaction", "content": summary, "encrypted_content": encrypted});
    let carries_changes = request.has_beta(beta::INLINE_TOOLS) && !loaded.added.is_empty();
    if carries_changes {
        block["tool_changes"] = loaded.added.iter().map(|name| tool_addition(name)).collect();
    }
    let (content, tool_changes) = compaction_digests(&block);
    let last = request.messages.iter().rfind(|message| !message.blocks.is_empty());
    block["signature"] = seal::sign(&CompactionSeal {
        request: request.number,
        content,
        tool_changes,
        account: request.login.account,
        head: request.head(),
        prefixes: bound.prefixes_for_tail(),
        last_role: last.map_or(Role::User, |message| message.role),
        referenced_tools: loaded.referenced.clone(),
        added_tools: if carries_changes { loaded.added.clone() } else { BTreeSet::new() },
    })
    .into();
    block
}

fn check_request(request: &Request, instructions: Option<&str>, config: &Config) -> Checked {
    let params = &request.params;
    require!(
        request.has_beta(beta::COMPACTION),
        "compaction: this parameter requires anthropic-beta: {}",
        beta::COMPACTION
    );
    for (field, used) in [
        ("context_management", params.context_management.is_some()),
        ("stop_sequences", params.has_stop_sequences),
        ("output_config.format", params.output.format.is_some()),
        ("tool_choice", params.forces_tool()),
    ] {
        require!(!used, "{field}: cannot be used with compaction");
    }
    require!(
        instructions.is_none_or(|text| text.chars().count() <= 16_384),
        "compaction.instructions: String should have at most 16384 characters"
    );
    require!(
        request.blocks().any(|block| !matches!(block.content, Content::Compaction(_))),
        code "compaction_nothing_to_summarize",
        "compaction: there is nothing to summarize"
    );
    require!(
        Loaded::by(request, config.unknowns).referenced.len() <= MAX_TOOL_REFERENCES,
        code "compaction_too_many_tool_references",
        "compaction: the conversation references too many tools"
    );
    Ok(())
}

fn check_replay(request: &Request, config: &Config) -> Checked {
    require!(
        request.blocks().filter(|block| matches!(block.content, Content::Compaction(_))).count() == 1,
        code "compaction_block_ambiguous",
        "messages: only one compaction block is allowed"
    );
    let first = request.messages[0].blocks.first();
    let Some(first) = first.filter(|block| matches!(block.content, Content::Compaction(_))) else {
        return Err(ApiError::invalid("messages: the compaction block must come first")
            .with_code("compaction_block_misplaced"));
    };
    let (seal, content, tool_changes) = match &first.seal {
        Some(Seal::Compaction(seal, content, tool_changes))
            if config.unknowns.cross_account_block || seal.account == request.login.account =>
        {
            (seal, content, tool_changes)
        }
        _ => {
            return Err(ApiError::invalid("messages.0.content.0: the block does not verify")
                .with_code("compaction_signature_invalid"));
        }
    };
    require!(
        seal.content == *content,
        code "compaction_content_mismatch",
        "messages.0.content.0: the compaction block's content was changed"
    );
    require!(
        seal.tool_changes == *tool_changes,
        code "compaction_tool_changes_mismatch",
        "messages.0.content.0: the compaction block's tool_changes were changed"
    );
    require!(
        !request.params.has_threshold_compaction(),
        "context_management: compact_20260112 cannot be used with a signed compaction block"
    );
    Ok(())
}

/// The real limit is not published.
const MAX_TOOL_REFERENCES: usize = 256;
