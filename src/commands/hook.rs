//! `pauseless hook`. Whatever goes wrong, it exits with 0 and soon, so the client never notices.

use std::io::{self, Read};
use std::time::Duration;

use client::hook::Payload;
use config::Paths;
use control::Client;
use control::hook::{Moment, Reply};

pub fn run(paths: &Paths) {
    let mut input = Vec::new();
    _ = io::stdin().read_to_end(&mut input);
    let Ok(payload) = serde_json::from_slice::<Payload>(&input) else { return };
    let Some(call) = payload.call() else { return };
    // The user waits for the answer to a command, which must not go to the model instead.
    let is_command = matches!(call.moment, Moment::Command { .. });
    let timeout = if is_command { Duration::from_secs(10) } else { Duration::from_millis(500) };
    let reply =
        Client::connect(paths).and_then(|client| client.with_timeout(timeout).post("/hook", &call));
    let reply = reply.unwrap_or_else(|error| Reply {
        block: is_command.then(|| error.to_string()),
        ..Reply::default()
    });
    if let Some(output) = payload.output(reply) {
        _ = serde_json::to_writer(io::stdout(), &output);
    }
}
