//! The route that the client's hooks call: it takes their reports, and returns notices and context.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use config::checkout::Checkout;
use config::units::Tokens;
use control::hook::{Call, HookEvent, HookResponse, StartSource};
use conversation::ConversationId;
use engine::catalog::Checkpoint;
use engine::machine::{Hook, HookResult};
use host::blocking;

use super::pins::Origin;
use super::{Shared, commands, recall};
use crate::effects;
use crate::state::{Conversation, Core, Session, notices};

pub async fn hook(State(api): Shared, Json(call): Json<Call>) -> Json<HookResponse> {
    let core = &api.core;
    let conversation = core.conversation(&ConversationId::main(&call.session)).await;
    let (session, mut reply) = (&conversation.session, HookResponse::default());
    session.set_client_id(&call.client_id);
    api.handoffs.on_hook(&call, &mut reply).await;
    open(session, &call).await;
    let agent = call.process.as_ref().and_then(|process| process.agent.clone());
    let caller = ConversationId { agent, ..conversation.id.clone() };
    if let Some(process) = call.process.clone() {
        session.lock().hooks.note_call(process, matches!(call.event, HookEvent::Start { .. }));
    }
    let spec = core.client_of(session).dialect().spec();
    match &call.event {
        HookEvent::Start { source: StartSource::Compact } => {
            tell_machine(core, &core.conversation(&caller).await, Hook::Compacted, &mut reply)
                .await;
        }
        HookEvent::Start { .. } => {
            session.lock().notices.clear();
            tell_machine(core, &conversation, Hook::Started, &mut reply).await;
            if call.event.is_fresh_start() {
                let line = recall::announcement(core, &conversation).await;
                add_context(&mut reply, line.unwrap_or_default());
            }
        }
        HookEvent::Prompt => {
            tell_machine(core, &conversation, Hook::Prompt, &mut reply).await;
            let (now, mut session) = (core.now(), session.lock());
            session.prompted = Some(now);
            session.working = reply.block.is_none();
        }
        HookEvent::Command { order } => {
            tell_machine(core, &conversation, Hook::UserAction, &mut reply).await;
            let answer =
                commands::run(&api, &conversation, order.clone(), Origin::Prompt(call.client.pid))
                    .await;
            reply.block = Some(answer.unwrap_or_else(|refusal| refusal.0));
        }
        HookEvent::Compacting { agent } => {
            let id = ConversationId { session: call.session.clone(), agent: agent.clone() };
            let hook = Hook::Compacting { idle_silence: spec.idle_compaction_silence };
            tell_machine(core, &core.conversation(&id).await, hook, &mut reply).await;
        }
        HookEvent::End { .. } => effects::close_session(core, &conversation),
        HookEvent::TurnOver => session.lock().working = false,
        HookEvent::ToolDone { .. } => {}
    }
    core.changed.send_replace(());
    // The client shows no notice after these events or beside a blocked prompt, so notices wait.
    let is_unseen = matches!(
        call.event,
        HookEvent::ToolDone { in_subagent: true }
            | HookEvent::Compacting { .. }
            | HookEvent::End { .. }
    );
    if !is_unseen && reply.block.is_none() {
        reply.notices.extend(notices::take(core, session));
    }
    if reply.block.is_none() {
        add_waiting_context(session, &caller, &call.event, spec.max_hook_output_chars, &mut reply);
    }
    Json(reply)
}

/// Adds the pins and the output of the user's hooks, as far as they fit in `max_chars`.
fn add_waiting_context(
    session: &Session,
    caller: &ConversationId,
    event: &HookEvent,
    max_chars: usize,
    reply: &mut HookResponse,
) {
    let length = |text: &str| text.encode_utf16().count();
    let room =
        |reply: &HookResponse| max_chars.saturating_sub(reply.context.as_deref().map_or(0, length));
    let (pins, mut session) = (session.pins(), session.lock());
    let hooks = session.hooks.of(caller);
    // No hook tells of a rewind, which may have removed the pins, so every prompt has them.
    let are_pins_due = match event {
        HookEvent::Prompt | HookEvent::Start { source: StartSource::Compact } => true,
        HookEvent::ToolDone { .. } => hooks.stated_pins != pins,
        // After any other event, text for the model would be lost or would prolong the turn.
        _ => return,
    };
    let text = if are_pins_due { pins.write() } else { String::new() };
    if are_pins_due && length(&text) < room(reply) {
        hooks.stated_pins = pins;
        add_context(reply, text);
    }
    if !matches!(event, HookEvent::Start { .. }) {
        let outputs = hooks.take_outputs(room(reply));
        add_context(reply, outputs.unwrap_or_default());
    }
}

/// Marks the session as open, and records what the hook has said about the client.
async fn open(session: &Session, call: &Call) {
    let mut client = call.client.clone();
    // The session's name may hold a secret, so it is masked before it is stored.
    let name = client.name.take();
    let is_known = {
        let record = &session.lock().record;
        record.open && record.client.as_ref() == Some(&client)
    };
    // A tool's hook must be quick, so the git branch is read again only at the end of the turn.
    if is_known && matches!(call.event, HookEvent::ToolDone { .. }) {
        return;
    }
    let folder = client.worktree.clone().unwrap_or_else(|| client.folder.clone());
    let pid = client.pid.filter(|_| !is_known);
    let look_up = move || {
        let name = name.as_deref().map(conversation::title).filter(|name| !name.is_empty());
        (Checkout::of(&folder), folder.exists(), name, pid.and_then(host::process::find))
    };
    let (checkout, exists, name, process) = blocking(look_up).await;
    session.update(|session| {
        let record = &mut session.record;
        // A hook may outlive its client's process. The start time that was read earlier is then
        // kept.
        let seen_before = record.client_started.filter(|_| record.pid() == client.pid);
        record.client_started = process.map(|process| process.started).or(seen_before);
        record.open = true;
        record.client = Some(client);
        record.name = name.or(record.name.take());
        // The client may remove its worktree before its last hook.
        if exists || record.repository.is_none() {
            (record.repository, record.branch) = (Some(checkout.repository), checkout.branch);
        }
    });
}

async fn tell_machine(
    core: &Arc<Core>,
    conversation: &Arc<Conversation>,
    hook: Hook,
    reply: &mut HookResponse,
) {
    match effects::drive(core, conversation, |machine, cx| machine.handle_hook(hook, cx)) {
        HookResult::Proceed => {}
        HookResult::Offer(held) => reply.block = Some(offer(&held)),
        HookResult::Defer => reply.block = Some("a summary is written in the background".into()),
        HookResult::Restate(request) => {
            let carry = request.carry(core, &conversation.session);
            let words =
                blocking(move || request.dialect().words_for_hook(&request.history, &carry));
            add_context(reply, words.await);
        }
    }
}

fn add_context(reply: &mut HookResponse, text: String) {
    let parts: Vec<_> =
        reply.context.take().into_iter().chain([text]).filter(|it| !it.is_empty()).collect();
    reply.context = Some(parts.join("\n")).filter(|context| !context.is_empty());
}

fn offer(held: &Checkpoint) -> String {
    format!(
        "The cache of this session has expired, and a summary is ready: about {} in place of {}.\n\
         To use it, send /pauseless:compact, and then your prompt again. To keep the full history, \
         only send your prompt again.",
        Tokens(held.inserted_tokens),
        Tokens(held.covered_tokens)
    )
}
