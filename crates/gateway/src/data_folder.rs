//! The gateway's claim on its data folder, and mending that folder if it is deleted under it.
//!
//! Ending instead would cut off the open sessions. The check runs when requests come, so a gateway at
//! rest needs no timer: a command that finds no lock file calls the port.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use config::files;
use control::daemon::{self, Claim};
use host::blocking;
use parking_lot::Mutex;

use crate::log;
use crate::state::Core;

pub struct DataFolder {
    core: Arc<Core>,
    token: Option<String>,
    /// `None` once it is released, or if the folder could never be written.
    claim: Mutex<Option<Claim>>,
    checked: Mutex<Instant>,
}

impl DataFolder {
    pub fn new(core: Arc<Core>, claim: Option<Claim>) -> Arc<Self> {
        let token = daemon::token(&core.paths).ok();
        Arc::new(Self { core, token, claim: Mutex::new(claim), checked: Instant::now().into() })
    }

    /// Deletes the settings files of background sessions that were removed, of which no hook tells.
    pub async fn sweep_hourly(self: Arc<Self>) {
        let hour = || tokio::time::sleep(Duration::from_secs(3_600));
        while self.core.stopping.run_until_cancelled(hour()).await.is_some() {
            let (paths, clients) = (self.core.paths.clone(), self.core.clients);
            blocking(move || clients.iter().for_each(|client| client.sweep(&paths))).await;
        }
    }

    /// Lets a successor start.
    pub fn release(&self) {
        *self.claim.lock() = None;
    }

    /// Starts a check in the background, unless one has just run.
    pub fn check_soon(self: &Arc<Self>) {
        let mut checked = self.checked.lock();
        if checked.elapsed() >= MIN_CHECK_INTERVAL {
            *checked = Instant::now();
            tokio::spawn(self.clone().check());
        }
    }

    pub async fn check(self: Arc<Self>) {
        if let Err(error) = blocking(move || self.mend()).await {
            tracing::warn!("the data folder is gone, and cannot be made again: {error}");
        }
    }

    fn mend(&self) -> io::Result<()> {
        let (core, paths) = (&self.core, &self.core.paths);
        let mut claim = self.claim.lock();
        let Some(claim) = claim.as_mut().filter(|claim| claim.is_lost()) else { return Ok(()) };
        // Another gateway has the folder now. This one goes on serving its own sessions.
        if daemon::is_claimed(paths) {
            return Ok(());
        }
        if let Some(token) = &self.token {
            files::write_private(&paths.token(), token.as_bytes())?;
        }
        core.settings.restore_accepted()?;
        core.upstreams.restore_routes(paths)?;
        log::reopen(paths);
        // With only the lock deleted, the databases are as they were.
        if !paths.database().exists() && !paths.ledger().exists() {
            core.storage.replace_deleted_files(&core.conversations.ids());
        }
        if claim.renew(core.address)? {
            tracing::warn!("the data folder was deleted, and has been made again");
        }
        Ok(())
    }
}

const MIN_CHECK_INTERVAL: Duration = Duration::from_secs(1);
