//! How tests put a machine of their own in the place of this one.

use std::env::var_os;
use std::path::{Path, PathBuf};

/// `macos` or `linux`: whose programs and services control power and Wi-Fi.
pub const SYSTEM: &str = "PAUSELESS_STAND_IN_SYSTEM";
/// A folder that stands for `/`, for the heat sensors and the lid daemon's files.
pub const ROOT: &str = "PAUSELESS_STAND_IN_ROOT";

pub fn is_macos() -> bool {
    var_os(SYSTEM).map_or(cfg!(target_os = "macos"), |system| system == "macos")
}

pub(crate) fn under_root(path: &str) -> PathBuf {
    Path::new(&var_os(ROOT).unwrap_or("/".into())).join(path)
}
