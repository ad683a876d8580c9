//! The pauseless gateway: sockets, upstreams and timers. The gateway carries out the engine's
//! decisions.
//!
//! Each module in this list uses only the modules that are listed above it.
//!
//! - `net` has the sockets and the upstream pools.
//! - `state` has the [`Core`] that all else shares, with a state machine for each conversation.
//! - `effects` gives a state machine its inputs, and carries out what it decides.
//! - `request` is the path of a request that holds a history, and `upkeep` is the timer.
//! - `overflow`, `handoff`, `lid` and `dashboard` are parts with their own state and routes.
//! - `api` is the control API, and `server` dispatches each request.
//!
//! No lock is held across an `await`. Locks are taken in this order: a conversation's, the
//! catalog's, and that of the upstreams' quirks.

mod api;
mod bearer;
mod claim;
mod dashboard;
mod data_folder;
mod effects;
mod embedded;
mod handoff;
mod lid;
pub mod log;
mod net;
mod overflow;
mod refusal;
mod request;
mod server;
mod state;
mod upkeep;

use std::net::SocketAddr;
use std::sync::Arc;

use client::Clients;
use config::Paths;
use control::daemon::Claim;
use host::blocking;
use tokio::net::TcpListener;

pub use dashboard::describe_answers;
pub use embedded::Embedded;
pub use state::{Clock, Core};

pub struct Gateway {
    core: Arc<Core>,
    dashboard: Arc<dashboard::Dashboard>,
    folder: Arc<data_folder::DataFolder>,
    handoffs: Arc<handoff::Handoffs>,
    lid_mode: Arc<lid::LidMode>,
    overflow: Arc<overflow::Overflow>,
    upkeep: Arc<upkeep::Upkeep>,
}

impl Gateway {
    /// Creates a gateway in whatever state its files are. A fault in them only costs features.
    pub fn new(paths: Paths, address: SocketAddr, clock: Clock, clients: Clients) -> Arc<Self> {
        let (sender, closed_sessions) = tokio::sync::mpsc::unbounded_channel();
        let core = Arc::new(Core::new(paths, address, clock, clients, sender));
        let folder = data_folder::DataFolder::new(core.clone());
        Arc::new(Self {
            dashboard: dashboard::Dashboard::new(core.clone()),
            handoffs: handoff::Handoffs::new(core.clone(), closed_sessions),
            lid_mode: lid::LidMode::new(core.clone()),
            overflow: overflow::Overflow::new(core.clone()),
            upkeep: upkeep::Upkeep::new(core.clone(), folder.clone()),
            folder,
            core,
        })
    }

    /// Serves until [`stop`](Self::stop). The gateway then closes the listener, saves its state,
    /// releases its claim so that a successor can start, and finishes the replies that are under way.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, claim: Option<Claim>) {
        tracing::info!("version {} listening on http://{}", control::VERSION, self.core.address);
        self.folder.hold(claim);
        self.upkeep.reopen_sessions().await;
        tokio::spawn(self.upkeep.clone().sweep_hourly());
        let upkeep = tokio::spawn(self.upkeep.clone().run());
        let handoffs = tokio::spawn(self.handoffs.clone().run());
        let lid_mode = tokio::spawn(self.lid_mode.clone().run());
        let api = api::router(api::Api {
            core: self.core.clone(),
            dashboard: self.dashboard.clone(),
            handoffs: self.handoffs.clone(),
            lid_mode: self.lid_mode.clone(),
            overflow: self.overflow.clone(),
        });
        let connections =
            server::serve(&self.core, self.overflow.clone(), api, listener, self.folder.clone())
                .await;
        upkeep.abort();
        handoffs.abort();
        _ = tokio::time::timeout(LID_RELEASE_TIME, lid_mode).await;
        for conversation in self.core.conversations.all() {
            effects::drive(&self.core, &conversation, |machine, cx| {
                machine.cancel_jobs();
                machine.archive_last_step(cx);
            });
            conversation.save(&self.core).await;
        }
        let storage = self.core.storage.clone();
        blocking(move || storage.close()).await;
        self.folder.release();
        _ = tokio::time::timeout(DRAIN_TIME, connections.wait()).await;
        self.core.storage.flush();
    }

    pub fn stop(&self) {
        self.core.stopping.cancel();
    }
}

/// How long a stopping gateway waits for lid mode to release its hold on sleep.
const LID_RELEASE_TIME: std::time::Duration = std::time::Duration::from_secs(3);
/// How long a stopping gateway waits for the replies that are under way.
const DRAIN_TIME: std::time::Duration = std::time::Duration::from_secs(600);
