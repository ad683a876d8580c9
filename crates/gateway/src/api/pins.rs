//! Changing and listing a session's pins. A pin has the user's authority, so none is taken from a
//! process that an agent has started, nor from a prompt that the model has scheduled.

use std::sync::Arc;

use conversation::carry::pins::Pin;
use conversation::{ConversationId, scheduled};
use host::blocking;

use crate::refusal::Refusal;
use crate::state::{Conversation, Core};

/// Where a command comes from.
#[derive(Clone, Copy)]
pub enum Origin {
    /// The command line with this process id, or the dashboard for `None`.
    Caller(Option<u32>),
    /// A prompt in the client with this process id.
    Prompt(Option<u32>),
}

pub async fn pin(
    core: &Arc<Core>,
    conversation: &Conversation,
    origin: Origin,
    text: &str,
) -> Result<String, Refusal> {
    ensure_from_user(core, conversation, origin, &format!("pin {text}")).await?;
    let number = conversation.session.update(|it| it.record.pins.add(text))?;
    let when = match conversation.session.lock().record.client {
        Some(_) => "with the next prompt or tool result, and after every summary",
        None => "only with the next summary, since this session runs without pauseless's hooks",
    };
    Ok(format!("Pinned as number {number}. The model gets it {when}."))
}

pub async fn unpin(
    core: &Arc<Core>,
    conversation: &Conversation,
    origin: Origin,
    number: Option<u32>,
) -> Result<String, Refusal> {
    ensure_from_user(core, conversation, origin, "unpin").await?;
    let removed = conversation.session.update(|it| it.record.pins.remove(number))?;
    Ok(if removed.is_empty() { NO_PINS.into() } else { format!("Unpinned:\n{}", lines(&removed)) })
}

pub fn list(conversation: &Conversation) -> String {
    let pins = conversation.session.pins();
    if pins.list().is_empty() { NO_PINS.into() } else { lines(pins.list()) }
}

fn lines(pins: &[Pin]) -> String {
    let line = |pin: &Pin| format!("{}. {}", pin.number, pin.text.replace('\n', "\n   "));
    pins.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// `command` is the command as it would be typed in a prompt, without its prefix.
async fn ensure_from_user(
    core: &Arc<Core>,
    conversation: &Conversation,
    origin: Origin,
    command: &str,
) -> Result<(), Refusal> {
    let (core, digest) = (core.clone(), scheduled::digest(command));
    let is_scheduled = conversation.session.lock().record.scheduled_commands.contains(&digest);
    let is_models = blocking(move || match origin {
        Origin::Caller(pid) => pid.is_some_and(|pid| descends_from_agent(&core, pid)),
        Origin::Prompt(pid) => {
            pid.and_then(host::process::find).is_some_and(|it| is_in_session(&core, &it))
                || is_scheduled
        }
    });
    if is_models.await { Err(control::session::PIN_FROM_AGENT.into()) } else { Ok(()) }
}

/// Whether the process or one of its ancestors is a session's client, or runs in a session's shell.
fn descends_from_agent(core: &Core, pid: u32) -> bool {
    let records = core.conversations.all().into_iter().map(|it| it.session.lock().record.clone());
    let clients: Vec<_> = records.filter(|it| it.open).filter_map(|it| it.pid()).collect();
    let mut next = Some(pid);
    while let Some((pid, process)) = next.and_then(|pid| Some((pid, host::process::find(pid)?))) {
        if clients.contains(&pid) || is_in_session(core, &process) {
            return true;
        }
        next = process.parent;
    }
    false
}

/// Whether the process has the variable that a client gives to the shell of a known session.
fn is_in_session(core: &Core, process: &host::process::Process) -> bool {
    let mut ids = core.clients.iter().filter_map(|it| process.variable(it.spec().session_variable));
    ids.any(|id| core.conversations.get(&ConversationId::main(id)).is_some())
}

const NO_PINS: &str = "This session has no pins.";
