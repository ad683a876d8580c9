//! `pauseless hook`. Whatever goes wrong, it exits with 0 and soon, so the client never notices.

use std::io::{self, Read};
use std::time::Duration;

use client::{ClientApp, Hook};
use config::Paths;
use control::hook::{Call, HookEvent, HookResponse};
use control::{Client, Error, daemon};

use super::handoff;

pub fn run(client: &dyn ClientApp, paths: &Paths) {
    let mut input = Vec::new();
    _ = io::stdin().read_to_end(&mut input);
    let Some(hook) = client.read_hook(&input) else { return };
    if let block @ Some(_) = hook.misuse() {
        return print(&*hook, HookResponse { block, ..HookResponse::default() });
    }
    let Some(mut call) = hook.call() else { return };
    hook.prepare(paths, &call);
    install::on_hook(paths, client, &call);
    if let Some(bypass) = hook.bypass(paths) {
        return print(&*hook, install::on_bypass(paths, &call, bypass));
    }
    let folder = call.client.worktree.as_ref().unwrap_or(&call.client.folder);
    call.handoff = handoff::context(paths, client, folder).ok();
    let mut reply = tell(paths, &call).unwrap_or_else(|error| HookResponse {
        // A command must not go to the model instead.
        block: matches!(call.event, HookEvent::Command { .. }).then(|| error.to_string()),
        ..HookResponse::default()
    });
    reply.block = hook.blocked_reason(&call).or(reply.block);
    if let Some(context) = call.handoff.filter(|_| call.event.is_fresh_start()) {
        match handoff::briefing(&context, reply.context.as_deref()) {
            Ok(briefing) => {
                if briefing.has_consent == Some(false) {
                    reply.notices.push(READ_ONLY.into());
                }
                reply.context = Some(briefing.text);
            }
            Err(error) => reply.notices.push(format!("no briefing: {error:#}")),
        }
    }
    print(&*hook, reply);
}

fn print(hook: &dyn Hook, reply: HookResponse) {
    if let Some(output) = hook.output(reply) {
        _ = serde_json::to_writer(io::stdout(), &output);
    }
}

fn tell(paths: &Paths, call: &Call) -> Result<HookResponse, Error> {
    let client = match (Client::connect(paths), &call.event) {
        // Only a gateway can write the handoff that is now due.
        (Err(Error::NotRunning), HookEvent::End { .. }) if call.handoff.is_some() => {
            daemon::ensure_running(paths, None)
        }
        (client, _) => client,
    };
    let timeout = match call.event {
        HookEvent::Command { .. } => Duration::from_secs(10),
        HookEvent::Start { .. } | HookEvent::Compacting { .. } => Duration::from_secs(3),
        _ => Duration::from_millis(500),
    };
    client?.with_timeout(timeout).post("/hook", call)
}

const READ_ONLY: &str =
    "HANDOFF.md is read here, and not written; `pauseless handoff init` turns writing on";
