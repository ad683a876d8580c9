//! What `enable` last set up.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use config::{Intercept, Paths, files};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Installation {
    pub mode: Intercept,
    pub listen: SocketAddr,
    pub program: PathBuf,
    /// Certificates that the client trusted, for connections that can bring no route.
    pub extra_ca: Option<PathBuf>,
    /// The user's `PATH`, on which the gateway finds `claude` and `git`. A service gets a bare one.
    pub search_path: Option<String>,
}

impl Installation {
    pub fn load(paths: &Paths) -> Option<Self> {
        serde_json::from_slice(&fs_err::read(paths.installation()).ok()?).ok()
    }

    pub(crate) fn save(&self, paths: &Paths) -> io::Result<()> {
        files::write_private(&paths.installation(), &serde_json::to_vec_pretty(self)?)
    }
}
