use std::sync::Arc;

use control::hook::{Call, Reply};

use crate::Gateway;
use crate::state::{Conversation, State};

#[derive(Default)]
pub struct Handoffs {}

/// Runs for as long as the gateway serves.
pub async fn run(_: Arc<Gateway>) {}

/// Called for every hook, before the gateway's own handling.
pub async fn on_hook(_: &Arc<Gateway>, _: &Arc<Conversation>, _: &Call, _: &mut Reply) {}

/// The session has ended, or its client is gone.
pub fn on_close(gateway: &Gateway, _: &Conversation, _: &State) {
    _ = &gateway.handoffs;
}

/// Whether this session is a handoff writer's, which gets no idle work and is billed as a handoff.
pub fn is_writer(_: &Gateway, _session: &str) -> bool {
    false
}

pub(crate) fn routes() -> axum::Router<std::sync::Arc<crate::Gateway>> {
    axum::Router::new()
}
