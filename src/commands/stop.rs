//! `pauseless stop`.

use config::Paths;
use control::{Client, Error, Status, daemon};

pub fn run(paths: &Paths) -> anyhow::Result<()> {
    let status: Status = match Client::connect(paths) {
        Err(Error::NotRunning) => {
            eprintln!("The gateway is not running.");
            return Ok(());
        }
        client => client?.get("/status")?,
    };
    daemon::stop(paths)?;
    if install::Installation::load(paths).is_some() {
        eprintln!(
            "Stopped the gateway. Plain `claude` needs it, so it starts again until `pauseless disable`."
        );
        return Ok(());
    }
    eprintln!("Stopped the gateway.");
    if status.conversations.iter().any(|conversation| conversation.open) {
        eprintln!("A session is still open, and will start it again.");
    }
    Ok(())
}
