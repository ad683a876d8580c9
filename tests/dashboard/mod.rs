//! The dashboard: its routes, its page, and the demo.

mod demo;
#[cfg(target_os = "linux")]
mod page;
mod routes;
