//! Finding out whether the computer is online, by asking hosts and not from the network's name.

use std::sync::Arc;
use std::time::Duration;

use config::Upstream;
use config::hotspot::Hotspot;
use engine::hotspot::Finding;
use futures_util::stream::{FuturesUnordered, StreamExt};

use crate::state::Core;

/// Returns `Online`, `Outage` or `Offline`. Any HTTP status counts as an answer. A captive portal
/// cannot give one, since it has no certificate for the host.
pub async fn reach(core: &Core, settings: &Hotspot) -> Finding {
    let Some(upstream) = core.settings.default_upstream() else { return Finding::Outage };
    // An upstream on this computer answers without any network, so it proves nothing.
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
        // The probe may have gone down a connection from an earlier network.
        core.upstreams.drop_connections();
    }
    answer == Ok(true)
}

const TIMEOUT: Duration = Duration::from_secs(4);
