//! Whether the machine is online, found out by asking and not from the network's name.

use std::sync::Arc;
use std::time::Duration;

use config::Upstream;
use config::hotspot::Hotspot;
use engine::hotspot::Finding;
use futures_util::stream::{FuturesUnordered, StreamExt};

use crate::Gateway;

/// `Online`, `Outage` or `Offline`. Any HTTP status is an answer, and a captive portal cannot give
/// one, as it has no certificate for the host.
pub async fn reach(gateway: &Gateway, settings: &Hotspot) -> Finding {
    let Some(upstream) = gateway.settings.default_upstream() else { return Finding::Outage };
    // One on this machine answers without any network.
    let remote = !upstream.is_loopback();
    if remote && answers(gateway, upstream.clone()).await {
        return Finding::Online;
    }
    let witnesses = settings.witnesses.iter().map(|url| {
        answers(gateway, Arc::new(Upstream { url: url.clone(), ..(*upstream).clone() }))
    });
    match witnesses.collect::<FuturesUnordered<_>>().any(std::future::ready).await {
        true if remote => Finding::Outage,
        true => Finding::Online,
        false => Finding::Offline,
    }
}

async fn answers(gateway: &Gateway, host: Arc<Upstream>) -> bool {
    let Ok(route) = gateway.upstreams.route(host).await else { return false };
    let answer = tokio::time::timeout(PATIENCE, route.answers()).await;
    if answer.is_err() {
        // It may have been sent down a connection from an earlier network.
        gateway.upstreams.drop_connections();
    }
    answer == Ok(true)
}

const PATIENCE: Duration = Duration::from_secs(4);
