//! `pauseless stop`.

use config::Paths;
use control::{Client, Status, daemon};

pub fn run(paths: &Paths) -> anyhow::Result<()> {
    let Some(status) = Client::ask::<Status>(paths, "/status")? else {
        eprintln!("The gateway is not running.");
        return Ok(());
    };
    daemon::stop(paths)?;
    if install::Installation::load(paths).is_some() {
        eprintln!(
            "Stopped the gateway. The agent that you have enabled needs it, so it starts again until `pauseless disable`."
        );
        return Ok(());
    }
    eprintln!("Stopped the gateway.");
    if status.conversations.iter().any(|conversation| conversation.open) {
        eprintln!("A session is still open, and will start it again.");
    }
    Ok(())
}
