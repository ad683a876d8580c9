//! `pauseless statusline`.

use std::time::Duration;

use anyhow::Context;
use config::Paths;
use control::Client;
use control::session::Conversation;

use crate::terminal::say;

#[derive(serde::Deserialize)]
struct Input {
    session_id: String,
}

pub fn run(paths: &Paths) -> anyhow::Result<()> {
    let input: Input = serde_json::from_reader(std::io::stdin().lock())
        .context("this takes the JSON that Claude Code gives to a status line command")?;
    let session = Client::connect(paths).and_then(|client| {
        let client = client.with_timeout(Duration::from_millis(500));
        client.get::<Conversation>(&format!("/sessions/{}", input.session_id))
    });
    Ok(say(format!("pauseless: {}", session.map_or("gateway down".into(), |it| it.brief())))?)
}
