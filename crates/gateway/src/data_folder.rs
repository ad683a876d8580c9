//! The gateway's claim on its data folder. A gateway whose folder is deleted stops.
//!
//! Its open databases are then files without a name, so nothing that it still writes comes back. The
//! check runs at each tick, and when a command that finds no lock file calls the port.

use std::sync::Arc;

use control::daemon::Claim;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::state::Core;

pub struct DataFolder {
    core: Arc<Core>,
    /// The claim is `None` once it is released, and if the folder could never be written.
    claim: Mutex<Option<Claim>>,
    released: CancellationToken,
}

impl DataFolder {
    pub fn new(core: Arc<Core>) -> Arc<Self> {
        Arc::new(Self { core, claim: Mutex::default(), released: CancellationToken::new() })
    }

    pub fn hold(&self, claim: Option<Claim>) {
        *self.claim.lock() = claim;
    }

    /// Lets a successor start. Call this once the listener is closed.
    pub fn release(&self) {
        *self.claim.lock() = None;
        self.released.cancel();
    }

    /// Stops the gateway if its folder has been deleted, and then waits until a successor can start.
    pub async fn stop_if_deleted(&self) {
        if self.claim.lock().as_ref().is_some_and(Claim::is_lost) {
            tracing::warn!("the data folder was deleted, so the gateway stops");
            let settings = self.core.settings.clone();
            host::blocking(move || settings.leave_for_successor()).await;
            self.core.stopping.cancel();
            self.released.cancelled().await;
        }
    }
}
