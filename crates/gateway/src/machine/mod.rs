use std::sync::Arc;

use crate::Gateway;

#[derive(Default)]
pub struct Machine {}

/// Runs for as long as the gateway serves, and lets go when `gateway.stopping` is cancelled.
pub async fn run(gateway: Arc<Gateway>) {
    _ = &gateway.machine;
    gateway.upstreams.drop_connections();
}

pub(crate) fn routes() -> axum::Router<std::sync::Arc<crate::Gateway>> {
    axum::Router::new()
}
