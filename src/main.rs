//! The command line.

#[cfg(test)]
mod api_schema;
mod commands;
mod terminal;

use std::io;
use std::process::ExitCode;

/// The clients that pauseless serves.
const CLIENTS: client::Clients =
    client::Clients { all: &[&claude::ClaudeCode, &codex::Codex], default: &claude::ClaudeCode };

fn main() -> ExitCode {
    match commands::Cli::from_arguments().run() {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::complain("error", explain(&error));
            ExitCode::FAILURE
        }
    }
}

fn explain(error: &anyhow::Error) -> String {
    // Most commands ask for their folder, and the system's error for that names nothing.
    let is_missing = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
    if error.downcast_ref().is_some_and(is_missing) && std::env::current_dir().is_err() {
        return "the folder that this shell is in has been deleted: change to another".into();
    }
    format!("{error:#}")
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
