//! Giving a conversation's machine its inputs, and carrying out the effects.

mod archiving;
pub mod describe_server;
mod keep_warm;
mod own_request;
pub mod probe;
mod session_tasks;
mod summary;
pub mod views;

use std::sync::Arc;

use engine::machine::{Context, Effect, Hook};
use host::blocking;

use crate::state::{ClientRequest, Conversation, Core, Machine, SessionClosed, events, problems};

/// Gives the conversation's machine an input, and carries out the effects that follow.
pub fn drive<T>(
    core: &Arc<Core>,
    conversation: &Arc<Conversation>,
    input: impl FnOnce(&mut Machine, &mut Context) -> T,
) -> T {
    let (result, effects) = conversation.with_machine(core, |machine, cx| {
        let result = input(machine, cx);
        (result, std::iter::from_fn(|| machine.poll_effect()).collect::<Vec<_>>())
    });
    for effect in effects {
        carry_out(core, conversation, effect);
    }
    result
}

/// The session of this main conversation has ended, or its client is gone.
pub fn close_session(core: &Arc<Core>, main: &Arc<Conversation>) {
    tracing::info!("{}: closed", main.id);
    main.session.update(|session| {
        session.record.open = false;
        session.working = false;
        session.hooks = Default::default();
    });
    let (session, last_request) = (main.id.session.clone(), main.latest_request());
    _ = core.closed_sessions.send(SessionClosed { session, last_request });
    core.changed.send_replace(());
    for conversation in core.conversations.of_session(&main.id.session) {
        drive(core, &conversation, |machine, cx| machine.handle_hook(Hook::Closed, cx));
    }
}

/// Carries out an effect under no lock, and never waits. Whatever takes time becomes a background task.
fn carry_out(
    core: &Arc<Core>,
    conversation: &Arc<Conversation>,
    effect: Effect<Arc<ClientRequest>>,
) {
    let (id, tasks) = (&conversation.id, &core.background);
    let (core, conversation) = (core.clone(), conversation.clone());
    match effect {
        Effect::StartSummary(job) => _ = tasks.spawn(summary::run(core, conversation, job)),
        Effect::KeepWarm(plan) => _ = tasks.spawn(keep_warm::run(core, conversation, plan)),
        Effect::Wake => conversation.wake(),
        Effect::Archive(_) | Effect::LinkArchive(_) if core.own_forks.contains(&id.session) => {}
        Effect::Archive(archival) => archiving::add(&core, &conversation, archival),
        Effect::LinkArchive(request) => {
            core.storage.archives.link(id, request.history.root(), core.now());
        }
        Effect::Swapped { request, checkpoint } => {
            session_tasks::after_swap(&core, &conversation, &request, checkpoint)
        }
        Effect::SyncCatalog(key) => {
            tasks.spawn(blocking(move || core.storage.checkpoints.sync(key)));
        }
        Effect::Persist { uses } => {
            conversation.lock().uses.extend(uses);
            tasks.spawn(async move { conversation.save(&core).await });
        }
        Effect::Emit(event) => events::announce(&core, &conversation, event),
        Effect::Problem(problem) => problems::raise(&core, &conversation, problem, None),
        Effect::Resolved(kind) => core.problems.resolve(id, kind),
    }
}
