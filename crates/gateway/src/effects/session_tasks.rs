//! The part of a swap that runs in the session's own environment: reading its files, and the user's
//! compaction hooks. See [`control::swap`].

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use config::compaction::Trigger;
use control::swap::{CompactionEvent, HookOutcome, Request, SUBCOMMAND, SessionProcess, Task};
use conversation::Workspace;
use engine::catalog::Checkpoint;
use engine::machine::{HookOutput, JobEvent, JobId};
use host::blocking;
use serde::de::DeserializeOwned;
use tokio::process::Command;
use tracing::{debug, warn};

use crate::state::{ClientRequest, Conversation, Core};

/// Reads the files and git state that a swap restates. Returns `None` if no hook has called from the
/// session, or if reading takes too long.
pub(super) async fn read_workspace(conversation: &Conversation) -> Option<Workspace> {
    let process = conversation.session.lock().hooks.process(&conversation.id)?;
    let read = run(&process, Task::ReadWorkspace, MAX_READ_TIME).await;
    read.inspect_err(|error| warn!("{}: its files were not read: {error}", conversation.id)).ok()
}

/// Starts the hooks that come before a job's summary, and tells the machine what they say. They run
/// to their end even if the job does not.
pub(super) fn before_summary(
    core: &Arc<Core>,
    conversation: &Arc<Conversation>,
    job: JobId,
    trigger: Trigger,
    focus: Option<String>,
) {
    let (shared, conversation) = (core.clone(), conversation.clone());
    core.background.spawn(async move {
        let event = CompactionEvent::Before { manual: trigger == Trigger::Manual, focus };
        let HookOutcome { block, texts, .. } = match Hooks::of(&shared, &conversation) {
            Some(hooks) => hooks.run(event).await,
            None => HookOutcome::default(),
        };
        if let Some(reason) = block.as_ref().filter(|reason| !reason.is_empty()) {
            conversation.session.lock().notify(format!("a PreCompact hook says: {reason}"));
        }
        let output = HookOutput { blocks: block.is_some(), instructions: texts.join("\n\n") };
        super::drive(&shared, &conversation, |machine, cx| {
            machine.handle_job_event(job, JobEvent::HooksEnded(output), cx)
        });
    });
}

/// Runs the hooks that follow a compaction, in the client's order.
pub(super) fn after_swap(
    core: &Arc<Core>,
    conversation: &Arc<Conversation>,
    request: &ClientRequest,
    checkpoint: Arc<Checkpoint>,
) {
    let Some(hooks) = Hooks::of(core, conversation) else { return };
    let model = request.history.model().into_owned();
    core.background.spawn(async move {
        let (storage, key) = (hooks.core.storage.clone(), checkpoint.key);
        hooks.run(CompactionEvent::Resumed { model }).await;
        if let Ok(Some(summary)) = blocking(move || storage.checkpoints.summary(key)).await {
            let manual = checkpoint.trigger == Trigger::Manual;
            hooks.run(CompactionEvent::After { manual, summary: summary.text }).await;
        }
    });
}

#[derive(Clone)]
struct Hooks {
    core: Arc<Core>,
    conversation: Arc<Conversation>,
    process: SessionProcess,
}

impl Hooks {
    fn of(core: &Arc<Core>, conversation: &Arc<Conversation>) -> Option<Self> {
        let process = conversation.session.lock().hooks.process(&conversation.id)?;
        Some(Self { core: core.clone(), conversation: conversation.clone(), process })
    }

    /// Runs the hooks for an event, and returns once those that the client would wait for have ended.
    async fn run(&self, event: CompactionEvent) -> HookOutcome {
        let outcome = self.run_some(event.clone(), false).await;
        if outcome.has_background_hooks {
            let hooks = self.clone();
            self.core.background.spawn(async move { hooks.run_some(event, true).await });
        }
        outcome
    }

    async fn run_some(&self, event: CompactionEvent, in_background: bool) -> HookOutcome {
        let is_for_model = matches!(event, CompactionEvent::Resumed { .. });
        let id = &self.conversation.id;
        // Each hook has a time limit of its own.
        let run = run(&self.process, Task::RunHooks { event, in_background }, Duration::MAX);
        let mut outcome = match self.core.stopping.run_until_cancelled(run).await {
            Some(Ok(outcome)) => outcome,
            Some(Err(error)) => HookOutcome {
                notices: vec![format!("your compaction hooks were not run: {error}")],
                ..HookOutcome::default()
            },
            None => HookOutcome::default(),
        };
        let (blocked, outputs) = (outcome.block.is_some(), outcome.texts.len());
        debug!(%id, in_background, blocked, outputs, "the user's hooks have run");
        let mut session = self.conversation.session.lock();
        outcome.notices.drain(..).for_each(|notice| session.notify(notice));
        if is_for_model {
            outcome.texts.drain(..).for_each(|text| session.hooks.of(id).add_output(text));
        }
        outcome
    }
}

async fn run<T: DeserializeOwned>(
    process: &SessionProcess,
    task: Task,
    limit: Duration,
) -> anyhow::Result<T> {
    let (client_id, input) = (process.client_id.clone(), process.input.clone());
    let request =
        serde_json::to_vec(&Request { client_id, agent: process.agent.clone(), input, task })?;
    let mut command = Command::new(&process.program);
    command.arg(SUBCOMMAND).env_clear().envs(&process.variables.0).current_dir("/");
    let output = host::program::output(&mut command, &request, limit).await?;
    // The process's output may quote the session, so no error includes it.
    ensure!(output.status.success(), "pauseless {SUBCOMMAND} ended with {}", output.status);
    serde_json::from_slice(&output.stdout)
        .map_err(|_| anyhow::anyhow!("pauseless {SUBCOMMAND} is of another version"))
}

/// The request that gets the swap waits for the session's files, so the limit is short.
const MAX_READ_TIME: Duration = Duration::from_secs(2);
