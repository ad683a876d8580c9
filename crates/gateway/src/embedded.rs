//! A gateway inside another program, on a clock that the program moves: for the demo and for tests.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread::JoinHandle;

use client::Clients;
use config::Paths;
use control::daemon::Claim;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::{Clock, Gateway};

/// Commands and hooks find an embedded gateway as they find any other. Dropping this value acts as a
/// crash: nothing is saved.
pub struct Embedded {
    gateway: Arc<Gateway>,
    runtime: Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Embedded {
    /// Starts the gateway on a thread of its own. With port 0 in `listen`, the system picks a port.
    pub fn start(
        paths: &Paths,
        listen: SocketAddr,
        clock: Clock,
        clients: Clients,
    ) -> io::Result<Self> {
        let mut claim = Claim::take(paths)?.ok_or(io::ErrorKind::AddrInUse)?;
        let listener = TcpListener::bind(listen)?;
        listener.set_nonblocking(true)?;
        let gateway = Gateway::new(paths.clone(), listener.local_addr()?, clock, clients);
        claim.publish(gateway.core.address)?;
        let runtime = host::runtime()?;
        let listener = {
            let _inside = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        runtime.spawn(gateway.clone().serve(listener, Some(claim)));
        let (alive, dropped) = oneshot::channel();
        let handle = runtime.handle().clone();
        let thread = std::thread::spawn(move || _ = runtime.block_on(dropped));
        Ok(Self { gateway, runtime: handle, running: Some((alive, thread)) })
    }

    pub fn address(&self) -> SocketAddr {
        self.gateway.core.address
    }

    /// Starts the work that has come due. Call this after moving the clock.
    pub async fn tick(&self) {
        let gateway = self.gateway.clone();
        _ = self.runtime.spawn(async move { gateway.upkeep.tick().await }).await;
    }

    /// Waits until no summary or other work of the gateway's own is under way.
    pub async fn settled(&self) {
        self.gateway.core.background.close();
        self.gateway.core.background.wait().await;
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        if let Some((alive, thread)) = self.running.take() {
            drop(alive);
            _ = thread.join();
        }
    }
}
