//! Parameters that are out of range or exclude each other, and cache markers.

use crate::error::{Checked, require};
use crate::request::{Marker, ThinkingMode};
use crate::{Kind, Request};

pub(super) fn check(request: &Request) -> Checked {
    let params = &request.params;
    let most = request.spec.max_output();
    require!(
        params.max_tokens.is_some() || request.kind == Kind::CountTokens,
        "max_tokens: Field required"
    );
    require!(params.max_tokens <= Some(most), "max_tokens: at most {most} for this model");
    require!(
        !(params.has_sampling && request.header("anthropic-version") == Some(super::NEW_VERSION)),
        "temperature, top_p and top_k are not supported in this API version"
    );
    require!(
        params.on_mismatch().is_none() || params.thinking_mode() != ThinkingMode::Disabled,
        "thinking.block_binding: Extra inputs are not permitted"
    );
    require!(
        request.system.iter().all(|block| block.text().is_some()),
        "system: only text blocks are allowed"
    );
    if params.max_tokens == Some(0) {
        for (field, used) in [
            ("stream", params.stream),
            ("thinking.enabled", params.thinking_mode() == ThinkingMode::Enabled),
            ("output_config.format", params.output.format.is_some()),
            ("tool_choice", params.forces_tool()),
            ("compaction", params.compaction.is_some()),
        ] {
            require!(!used, "{field}: cannot be used when max_tokens is 0");
        }
    }
    let lifetimes: Vec<_> = markers(request).map(Marker::ttl).collect();
    require!(
        lifetimes.len() <= 4,
        "A maximum of 4 blocks with cache_control may be provided. Found {}.",
        lifetimes.len()
    );
    require!(
        lifetimes.is_sorted_by(|earlier, later| earlier >= later),
        "cache_control.ttl: a ttl='1h' cache_control block must not come after a ttl='5m' one"
    );
    Ok(())
}

/// In the order of the prompt.
pub(super) fn markers(request: &Request) -> impl Iterator<Item = Marker> {
    let tools = request.tools.iter().filter_map(|tool| tool.marker);
    let blocks = request.system.iter().chain(request.blocks()).filter_map(|block| block.marker);
    tools.chain(blocks).chain(request.params.marker)
}
