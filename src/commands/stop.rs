//! `pauseless stop`.

use config::Paths;
use control::{Client, Status, daemon};

pub fn run(paths: &Paths) -> anyhow::Result<()> {
    if daemon::find(paths).is_none() {
        eprintln!("The gateway is not running.");
        return Ok(());
    }
    // A gateway of another version must stop too, even if its status cannot be read.
    let status = Client::connect(paths)?.get::<Status>("/status");
    daemon::stop(paths)?;
    if install::Installation::load(paths).is_some() {
        eprintln!(
            "Stopped the gateway. The agent that you have enabled needs it, so it starts again until `pauseless disable`."
        );
        return Ok(());
    }
    eprintln!("Stopped the gateway.");
    if status.is_ok_and(|status| status.conversations.iter().any(|conversation| conversation.open))
    {
        eprintln!("A session is still open, and will start it again.");
    }
    Ok(())
}
