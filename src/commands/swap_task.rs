//! `pauseless swap-task`. See [`control::swap`].

use control::swap::Request;
use tokio::signal::unix::{SignalKind, signal};

use crate::terminal::say;

pub fn run() -> anyhow::Result<()> {
    let request: Request = serde_json::from_reader(std::io::stdin().lock())?;
    let client = crate::CLIENTS.find(Some(&request.client_id));
    host::runtime()?.block_on(async {
        let mut ended = signal(SignalKind::terminate())?;
        // Dropping the task ends the hooks that it has started.
        tokio::select! {
            answer = client.run_swap_task(request) => Ok(say(answer?)?),
            _ = ended.recv() => anyhow::bail!("the gateway has given the task up"),
        }
    })
}
