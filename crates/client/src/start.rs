//! Starting a client through the gateway, with none of the user's files changed.

use std::any::Any;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use config::{Paths, Settings};

/// What a command line has the client do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// Print its help or its version, and exit.
    Help,
    /// Run a subcommand that starts no session.
    Utility,
    /// The same, where it has no use for the gateway or for our settings either.
    Standalone,
    Session,
}

/// The user's own setup of a client, for one folder and one command line.
pub trait Setup {
    /// Why the client's requests would not, or must not, come to the gateway.
    fn bypass_reason(&self) -> Option<String>;

    /// Where the session works, if the client's options can move it.
    fn folder(&self) -> Option<&Path> {
        None
    }

    /// The option or the setting that keeps the client from running our hooks.
    fn hooks_stopper(&self) -> Option<&'static str>;

    /// A setting of this folder's that wins over those which `enable` makes.
    fn overriding_setting(&self) -> Option<&'static str>;

    /// The base URL or the proxy that the client would turn to first, without pauseless.
    fn own_server(&self) -> Option<String>;

    /// A variable as the client would see it without pauseless.
    fn value(&self, name: &str) -> Option<String>;

    /// `gateway` is where the running gateway listens.
    fn launch(
        &self,
        paths: &Paths,
        settings: &Settings,
        gateway: SocketAddr,
    ) -> anyhow::Result<Launch>;

    /// Past the gateway, also where `enable` has been run. `args` are the user's, as typed.
    fn launch_bypassing(&self, paths: &Paths, args: &[OsString]) -> anyhow::Result<Launch>;

    /// A way to try the route that a session here would take. It writes the route's file.
    fn probe(
        &self,
        paths: &Paths,
        settings: &Settings,
        gateway: SocketAddr,
    ) -> anyhow::Result<Probe>;
}

pub struct Launch {
    pub command: Command,
    /// Keeps the files that the command names, until it is dropped.
    pub files: Option<Box<dyn Any>>,
}

pub struct Probe {
    /// At the gateway. A GET with no credential is passed on to the upstream.
    pub url: String,
    /// The upstream's origin.
    pub upstream: String,
}
