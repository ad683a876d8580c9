//! Lid mode: keeping the computer awake, and joining the hotspot.
//!
//! Each feature has a loop, which runs no timer while the feature is off. The switches and the
//! status reports are in the crate `lid`, since the commands use them without a gateway.

mod awake;
mod hotspot;
mod routes;
mod sessions;

use std::sync::Arc;

use crate::state::Core;

pub struct LidMode {
    core: Arc<Core>,
    awake: tokio::sync::Mutex<awake::AwakeState>,
    hotspot: hotspot::HotspotState,
    earlier_clients: sessions::EarlierClients,
}

impl LidMode {
    pub fn new(core: Arc<Core>) -> Arc<Self> {
        Arc::new(Self {
            core,
            awake: Default::default(),
            hotspot: Default::default(),
            earlier_clients: Default::default(),
        })
    }

    /// Runs for as long as the gateway serves, and then lets the computer sleep again.
    pub async fn run(self: Arc<Self>) {
        let both = async { tokio::join!(self.run_awake(), self.run_hotspot()) };
        self.core.stopping.run_until_cancelled(both).await;
        self.awake.lock().await.hand_over().await;
    }
}
