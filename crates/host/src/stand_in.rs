//! How tests put a computer of their own in the place of this one. Without the feature `stand-ins`,
//! which only tests and benchmarks have, the variables are not read.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// `macos` or `linux`: whose programs and services control power and Wi-Fi.
pub const SYSTEM: &str = "PAUSELESS_STAND_IN_SYSTEM";
/// A folder that stands for `/`, for the sensors and the lid daemon's files.
pub const ROOT: &str = "PAUSELESS_STAND_IN_ROOT";

pub fn is_macos() -> bool {
    switches().system.map_or(cfg!(target_os = "macos"), |system| system == "macos")
}

pub(crate) fn under_root(path: &str) -> PathBuf {
    Path::new(&switches().root.unwrap_or("/".into())).join(path)
}

struct Switches {
    system: Option<OsString>,
    root: Option<OsString>,
}

#[cfg(feature = "stand-ins")]
fn switches() -> Switches {
    Switches { system: std::env::var_os(SYSTEM), root: std::env::var_os(ROOT) }
}

#[cfg(not(feature = "stand-ins"))]
fn switches() -> Switches {
    Switches { system: None, root: None }
}
