//! The pauseless gateway: sockets, upstreams and timers. It carries out the engine's decisions.
//!
//! - `net` has the sockets and upstream pools, and `server` dispatches each request.
//! - `messages` is the path of a Messages request, from its body to the end of its reply.
//! - `work` is what the gateway does of its own accord: summaries, idle work, the archive.
//! - `state` is what they share, and `api` lets commands and hooks at it.
//!
//! Locks are held only for moments, and a conversation's is taken before any other.

mod api;
mod bearer;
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
use engine::policy::elapsed;
use host::blocking;
use tokio::net::TcpListener;

pub use embedded::Embedded;
pub use state::{Clock, Core};

pub struct Gateway {
    core: Arc<Core>,
    dashboard: Arc<dashboard::Dashboard>,
    handoffs: Arc<handoff::Handoffs>,
    lid_mode: Arc<lid::LidMode>,
    overflow: Arc<overflow::Overflow>,
    upkeep: Arc<upkeep::Upkeep>,
}

impl std::ops::Deref for Gateway {
    type Target = Core;

    fn deref(&self) -> &Core {
        &self.core
    }
}

impl Gateway {
    /// It starts whatever state its files are in: trouble with them only costs features.
    pub fn new(paths: Paths, address: SocketAddr, clock: Clock, clients: Clients) -> Arc<Self> {
        let core = Arc::new(Core::new(paths, address, clock, clients));
        Arc::new(Self {
            dashboard: dashboard::Dashboard::new(core.clone()),
            handoffs: handoff::Handoffs::new(core.clone()),
            lid_mode: lid::LidMode::new(core.clone()),
            overflow: overflow::Overflow::new(core.clone()),
            upkeep: upkeep::Upkeep::new(core.clone()),
            core,
        })
    }

    /// Serves until [`stop`](Self::stop). Then it closes the listener, saves its state, releases
    /// its claim, so that a successor can start, and finishes the replies that are under way.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, claim: Option<Claim>) {
        tracing::info!("version {} listening on http://{}", control::VERSION, self.address);
        self.upkeep.reopen_sessions().await;
        let upkeep = tokio::spawn(self.upkeep.clone().run());
        let handoffs = tokio::spawn(self.handoffs.clone().run());
        let lid_mode = tokio::spawn(self.lid_mode.clone().run());
        let folder = data_folder::DataFolder::new(self.core.clone(), claim);
        let connections = server::serve(&self, listener, folder.clone()).await;
        upkeep.abort();
        handoffs.abort();
        _ = tokio::time::timeout(LETTING_GO_TIME, lid_mode).await;
        for conversation in self.conversations.all() {
            effects::drive(&self.core, &conversation, |machine, _| machine.cancel_jobs());
            conversation.save(&self.core).await;
        }
        let storage = self.storage.clone();
        blocking(move || storage.close()).await;
        folder.release();
        _ = tokio::time::timeout(DRAIN_TIME, connections.wait()).await;
        self.storage.flush();
    }

    pub fn stop(&self) {
        self.stopping.cancel();
    }
}

const LETTING_GO_TIME: std::time::Duration = std::time::Duration::from_secs(3);
const DRAIN_TIME: std::time::Duration = std::time::Duration::from_secs(600);
