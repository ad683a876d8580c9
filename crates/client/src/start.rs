//! Starting a client through the gateway, with none of the user's files changed.

use std::any::Any;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use config::{Paths, Settings};

/// What a command line tells the client to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// The client prints its help or its version, and exits.
    Help,
    /// The client runs a subcommand that starts no session.
    Utility,
    /// The client runs a subcommand that needs neither the gateway nor our settings.
    Standalone,
    Session,
}

/// The user's own setup of a client, for one folder and one command line.
pub trait Setup {
    /// Returns the reason if the client's requests would not, or must not, come to the gateway.
    fn bypass_reason(&self) -> Option<String>;

    /// The session's working folder, if the client's options can change it.
    fn folder(&self) -> Option<&Path> {
        None
    }

    /// The name of an option or a setting that keeps the client from running our hooks.
    fn hooks_stopper(&self) -> Option<&'static str>;

    /// The name of a setting in this folder that overrides those which `enable` writes.
    fn overriding_setting(&self) -> Option<&'static str>;

    /// The base URL or the proxy that the client would connect to without pauseless.
    fn own_server(&self) -> Option<String>;

    /// The value of a variable as the client would see it without pauseless.
    fn value(&self, name: &str) -> Option<String>;

    /// Builds the command that starts the client through the gateway that listens at `gateway`.
    fn launch(
        &self,
        paths: &Paths,
        settings: &Settings,
        gateway: SocketAddr,
    ) -> anyhow::Result<Launch>;

    /// Builds a command that starts the client without the gateway, even if `enable` has been run.
    /// `args` are the user's arguments as they were typed.
    fn launch_bypassing(&self, paths: &Paths, args: &[OsString]) -> anyhow::Result<Launch>;

    /// Returns a URL with which `doctor` can try the route that a session in this folder would
    /// take. This writes the route's file.
    fn probe(
        &self,
        paths: &Paths,
        settings: &Settings,
        gateway: SocketAddr,
    ) -> anyhow::Result<Probe>;
}

pub struct Launch {
    pub command: Command,
    /// A guard for the temporary files that the command names. They are deleted when it is dropped.
    pub files: Option<Box<dyn Any>>,
}

pub struct Probe {
    /// A URL at the gateway. A GET to it with no credential is passed on to the upstream.
    pub url: String,
    /// The upstream's origin.
    pub upstream: String,
}
