//! What `enable` last set up.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use client::ClientApp;
use config::{Intercept, Paths, files};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Installation {
    /// The ids of those that are enabled.
    #[serde(default = "before_codex")]
    pub clients: Vec<String>,
    /// The mode of the one client that has modes.
    pub mode: Intercept,
    pub listen: SocketAddr,
    pub program: PathBuf,
    /// Certificates that the client trusted, for connections that can bring no route.
    pub extra_ca: Option<PathBuf>,
    /// The user's `PATH`, on which the gateway finds the clients and `git`. A service gets a bare one.
    pub search_path: Option<String>,
}

impl Installation {
    pub fn load(paths: &Paths) -> Option<Self> {
        serde_json::from_slice(&fs_err::read(paths.installation()).ok()?).ok()
    }

    /// An installation that has no client yet.
    pub(crate) fn new(listen: SocketAddr, program: &Path) -> Self {
        let (clients, mode, program) = (Vec::new(), Intercept::BaseUrl, program.to_owned());
        Self { clients, mode, listen, program, extra_ca: None, search_path: None }
    }

    /// A client that is new brings the folders of this shell's `PATH`, one of which has its program.
    pub(crate) fn add(&mut self, client: &dyn ClientApp) {
        if self.has(client) {
            return;
        }
        self.clients.push(client.id().to_owned());
        let lists = [self.search_path.take(), std::env::var("PATH").ok()];
        let mut folders: Vec<&str> = Vec::new();
        for folder in lists.iter().flatten().flat_map(|list| list.split(':')) {
            folders.extend(Some(folder).filter(|it| !folders.contains(it)));
        }
        self.search_path = Some(folders.join(":")).filter(|path| !path.is_empty());
    }

    pub fn has(&self, client: &dyn ClientApp) -> bool {
        self.clients.iter().any(|id| id == client.id())
    }

    pub(crate) fn save(&self, paths: &Paths) -> io::Result<()> {
        files::write_private(&paths.installation(), &serde_json::to_vec_pretty(self)?)
    }
}

fn before_codex() -> Vec<String> {
    vec!["claude".into()]
}
