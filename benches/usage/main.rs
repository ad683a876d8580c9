//! How long `pauseless usage` takes. `-- ledger` or `-- reading` runs one part.

mod ledger;
mod reading;
#[path = "../dashboard/year.rs"]
mod year;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

fn main() -> anyhow::Result<()> {
    let parts: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let is_wanted = |name: &str| parts.is_empty() || parts.iter().any(|part| part == name);
    if is_wanted("ledger") {
        ledger::run()?;
    }
    if is_wanted("reading") {
        reading::run()?;
    }
    Ok(())
}

/// A program that has `home` for its own, and nothing else of this computer's environment.
fn program(path: impl AsRef<Path>, home: &Path) -> Command {
    let mut command = Command::new(path.as_ref());
    command.env_clear().env("HOME", home).env(config::env::HOME, home).stderr(Stdio::null());
    command
}

/// What each command prints, and its median time. The commands take turns, so that they meet the
/// same load, and the first round only fills the system's caches.
fn time<const N: usize>(mut commands: [&mut Command; N]) -> anyhow::Result<[(Value, Duration); N]> {
    let mut results = [(); N].map(|()| (Value::Null, Vec::new()));
    for _ in 0..=ROUNDS {
        for (command, (answer, times)) in commands.iter_mut().zip(&mut results) {
            let start = Instant::now();
            let output = command.output()?;
            times.push(start.elapsed());
            anyhow::ensure!(output.status.success(), "{command:?} failed");
            *answer = serde_json::from_slice(&output.stdout)?;
        }
    }
    Ok(results.map(|(answer, mut times)| {
        times[1..].sort();
        (answer, times[1 + ROUNDS / 2])
    }))
}

const PAUSELESS: &str = env!("CARGO_BIN_EXE_pauseless");
const ROUNDS: usize = 9;
