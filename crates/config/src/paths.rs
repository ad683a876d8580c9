//! Where pauseless keeps its files.

use std::io;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::env;

/// The settings file, and the folder for everything else. Nothing is created until it is written.
#[derive(Clone, Debug, PartialEq)]
pub struct Paths {
    pub settings: PathBuf,
    pub data: PathBuf,
}

impl Paths {
    /// `PAUSELESS_HOME` if it is set, or else the platform's folders.
    pub fn discover() -> io::Result<Self> {
        if let Some(home) = std::env::var_os(env::HOME).filter(|home| !home.is_empty()) {
            return Ok(Self::under(&std::path::absolute(home)?));
        }
        let platform = etcetera::base_strategy::choose_native_strategy().map_err(|_| {
            io::Error::other(format!("cannot find a home folder: set HOME or {}", env::HOME))
        })?;
        let data = platform.data_dir().join("pauseless");
        // macOS reserves its preferences folder for property lists.
        let settings_dir = match cfg!(target_os = "macos") {
            true => data.clone(),
            false => platform.config_dir().join("pauseless"),
        };
        Ok(Self { settings: settings_dir.join("config.toml"), data })
    }

    pub fn under(home: &Path) -> Self {
        Self { settings: home.join("config.toml"), data: home.to_owned() }
    }

    pub fn database(&self) -> PathBuf {
        self.data.join("pauseless.db")
    }

    pub fn log(&self) -> PathBuf {
        self.data.join("gateway.log")
    }

    pub fn archive(&self) -> PathBuf {
        self.data.join("archive.db")
    }

    /// Locked by the running gateway, and holds its address.
    pub fn lock(&self) -> PathBuf {
        self.data.join("gateway.lock")
    }

    /// The secret that the control API asks for.
    pub fn token(&self) -> PathBuf {
        self.data.join("token")
    }

    pub fn routes(&self) -> PathBuf {
        self.data.join("routes")
    }
}
