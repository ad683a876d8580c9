//! Fields that need a beta header.

use crate::error::Checked;
use crate::request::Marker;
use crate::{ApiError, Content, Request};

pub const OAUTH: &str = "oauth-2025-04-20";
pub const COMPACTION: &str = "compact-2026-09-04";
pub const BINDING: &str = "thinking-binding-controls-2026-08-01";
pub const CONTEXT_MANAGEMENT: &str = "context-management-2025-06-27";
pub const PER_TURN: &str = "per-turn-control-2026-07-01";
pub const TOOL_CHANGES: &str = "mid-conversation-tool-changes-2026-07-01";
pub const INLINE_TOOLS: &str = "inline-tools-2026-09-15";
pub const DISPLAY_UPDATES: &str = "thinking-display-updates-2026-08-18";
pub const SAFEGUARDS: &str = "dangerous-tool-use-2026-09-03";
pub const RESUMPTION: &str = "resumption-2026-10-08";
pub const LONG_CONTEXT: &str = "context-1m-2025-08-07";

pub(super) fn check(request: &Request) -> Checked {
    let params = &request.params;
    let messages = || request.messages.iter();
    let changes_tools = request.blocks().any(|block| {
        matches!(block.content, Content::ToolAddition { .. } | Content::ToolRemoval { .. })
    });
    let defines_tools =
        request.blocks().any(|b| matches!(b.content, Content::ToolAddition { inline: true, .. }));
    let gates = [
        ("context_management", params.context_management.is_some(), CONTEXT_MANAGEMENT),
        ("safeguards", params.has_safeguards, SAFEGUARDS),
        ("resumption", params.resumption.is_some(), RESUMPTION),
        ("thread", params.thread.is_some(), "message-threads-2026-08-12"),
        ("diagnostics", params.has_diagnostics, "cache-diagnosis-2026-04-07"),
        ("thinking.block_binding", params.on_mismatch().is_some(), BINDING),
        ("thinking.display", params.thinking_display() == Some("updates"), DISPLAY_UPDATES),
        ("messages.output_config", messages().any(|m| m.effort.is_some()), PER_TURN),
        (
            "messages.clear_at",
            messages().any(|m| m.has_clear_at),
            "mid-conversation-system-clear-at-2026-08-21",
        ),
        ("messages.content.tool", changes_tools && !request.has_beta(INLINE_TOOLS), TOOL_CHANGES),
        ("messages.content.tool.definition", defines_tools, INLINE_TOOLS),
        (
            "cache_control.scope",
            super::parameters::markers(request).any(Marker::is_scoped),
            "prompt-caching-scope-2026-01-05",
        ),
    ];
    let closed = gates.into_iter().find(|(_, used, beta)| *used && !request.has_beta(beta));
    closed.map_or(Ok(()), |(field, ..)| Err(ApiError::extra_input(field)))
}
