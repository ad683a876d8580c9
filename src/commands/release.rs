//! `pauseless release`: has the client compact its own transcript, which the gateway answers.

use anyhow::ensure;
use config::Paths;
use control::daemon;

use super::session::Target;
use crate::CLIENT;
use crate::terminal::say;

pub fn run(target: Target, paths: &Paths) -> anyhow::Result<()> {
    let gateway = daemon::ensure_running(paths, None)?;
    let session = target.find(&gateway)?;
    let name = session.short_id();
    ensure!(!session.open, "session {name} is open: type /compact in it, which does the same");
    if !session.outgrown {
        return Ok(say(format!(
            "Session {name} fits the model's window, so plain `claude` can resume it as it is."
        ))?);
    }
    let folder = session.folder.clone().map_or_else(std::env::current_dir, Ok)?;
    CLIENT.compact_transcript(paths, gateway.address, &session.session, &folder)?;
    Ok(say(format!("Released. Resume it with `claude --resume {}`.", session.session))?)
}
