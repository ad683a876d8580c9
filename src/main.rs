//! The command line.

mod commands;
mod terminal;

use std::io;
use std::process::ExitCode;

use clap::Parser;

/// The clients that pauseless serves.
const CLIENTS: client::Clients = &[&claude::ClaudeCode, &codex::Codex];
/// The one that commands act on.
const CLIENT: &dyn client::ClientApp = CLIENTS[0];

fn main() -> ExitCode {
    match commands::Cli::parse().run() {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
