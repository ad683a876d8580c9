//! Whether the machine is online, found out by asking and not from the network's name.

use std::sync::Arc;
use std::time::Duration;

use config::Upstream;
use config::hotspot::Hotspot;
use engine::hotspot::Finding;
use futures_util::stream::{FuturesUnordered, StreamExt};

use crate::state::Core;

/// `Online`, `Outage` or `Offline`. Any HTTP status is an answer, and a captive portal cannot give
/// one, as it has no certificate for the host.
pub async fn reach(core: &Core, settings: &Hotspot) -> Finding {
    let Some(upstream) = core.settings.default_upstream() else { return Finding::Outage };
    // An upstream on this machine answers without any network.
    let remote = !upstream.is_loopback();
    if remote && answers(core, upstream.clone()).await {
        return Finding::Online;
    }
    let witnesses = settings
        .witnesses
        .iter()
        .map(|url| answers(core, Arc::new(Upstream { url: url.clone(), ..(*upstream).clone() })));
    if !witnesses.collect::<FuturesUnordered<_>>().any(std::future::ready).await {
        return Finding::Offline;
    }
    if remote { Finding::Outage } else { Finding::Online }
}

async fn answers(core: &Core, host: Arc<Upstream>) -> bool {
    let Ok(route) = core.upstreams.route(host).await else { return false };
    let answer = tokio::time::timeout(TIMEOUT, route.answers()).await;
    if answer.is_err() {
        // It may have been sent down a connection from an earlier network.
        core.upstreams.drop_connections();
    }
    answer == Ok(true)
}

const TIMEOUT: Duration = Duration::from_secs(4);
