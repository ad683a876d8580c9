//! What `enable` last set up.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use config::{Intercept, Paths, files};
use serde::{Deserialize, Serialize};

/// Its file exists from the first step of `enable` to the last of `disable`.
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
        serde_json::from_slice(&fs_err::read(Self::file(paths)).ok()?).ok()
    }

    pub(crate) fn save(&self, paths: &Paths) -> io::Result<()> {
        files::write_private(&Self::file(paths), &serde_json::to_vec_pretty(self)?)
    }

    pub(crate) fn file(paths: &Paths) -> PathBuf {
        paths.data.join("enabled.json")
    }
}
