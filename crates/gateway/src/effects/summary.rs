//! Running one summary job: its requests, and storing what they give.

use std::ops::ControlFlow;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use config::compaction::Trigger;
use control::swap::HookOutcome;
use conversation::summary::Length;
use conversation::view::{Layout, Summary, ViewedRequest};
use conversation::{Reply, StopReason, SummaryRequest, Unusable};
use engine::catalog::Checkpoint;
use engine::machine::{Context, Draft, JobId, JobStep, SummaryFailure, SummaryPlan, SummaryView};
use futures_util::FutureExt;
use host::blocking;
use store::ledger::{Entry, Kind};
use tokio::sync::OwnedRwLockWriteGuard;
use tokio::task::JoinHandle;

use super::own_request::OwnRequest;
use super::{session_tasks, views};
use crate::state::{ClientRequest, Conversation, Core, Machine};

pub(super) async fn run(core: Arc<Core>, conversation: Arc<Conversation>, id: JobId) {
    let mut job = Job {
        core,
        conversation,
        id,
        hooks: None,
        server: None,
        summary: None,
        last_calls: Vec::new(),
    };
    if AssertUnwindSafe(job.run()).catch_unwind().await.is_err() {
        job.conversation.lock().machine.abandon_job(id);
        // This carries out the effects of that.
        job.drive(|_, _| {});
    }
}

struct Job {
    core: Arc<Core>,
    conversation: Arc<Conversation>,
    id: JobId,
    /// The user's hooks, while they run.
    hooks: Option<JoinHandle<()>>,
    /// The [lock](crate::state::ServerLocks) of a serial server. The job keeps it to its end, so
    /// that a request which waits for the server finds the summary stored.
    server: Option<OwnedRwLockWriteGuard<()>>,
    /// What the last request gave: a summary, or the names of the tools that the model called.
    summary: Option<Summary>,
    last_calls: Vec<String>,
}

impl Job {
    async fn run(&mut self) {
        let (core, conversation, id) = (self.core.clone(), self.conversation.clone(), self.id);
        self.run_hooks().await;
        let _slot = tokio::select! {
            biased;
            slot = core.summary_slots.acquire() => slot.ok(),
            () = conversation.wait_until(|machine| !machine.is_queued(id)) => None,
        };
        self.reserve_server().await;
        let mut step = JobStep::Wait;
        loop {
            step = match step {
                JobStep::Wait => conversation.wait_for(|| self.poll()).await,
                JobStep::Ask(plan) => tokio::select! {
                    result = self.ask_unless_blocked(plan) => {
                        self.drive(|machine, cx| machine.handle_summary(id, result, cx))
                    }
                    () = conversation.wait_until(|machine| !machine.is_asking(id)) => JobStep::Wait,
                },
                JobStep::Store(checkpoint) => {
                    let result = self.store(checkpoint).await;
                    return self.drive(|machine, cx| machine.handle_stored(id, result, cx));
                }
                JobStep::Done => return,
            }
        }
    }

    /// Waits until the job has the server to itself, if that is serial, or until the job has ended.
    async fn reserve_server(&mut self) {
        let plan =
            self.conversation.lock().machine.job_plan(self.id).map(|it| it.request.served_model());
        let is_serial =
            |served: &_| self.core.accounts.quirks().servers.is_serial(*served, self.core.now());
        let served = plan.filter(|_| self.server.is_none()).filter(is_serial);
        let Some(lock) = served.and_then(|served| self.core.server_locks.of(served)) else {
            return;
        };
        tokio::select! {
            guard = lock.write_owned() => self.server = Some(guard),
            () = self.conversation.wait_until(|machine| machine.job_plan(self.id).is_none()) => {}
        }
    }

    /// Starts the user's hooks, and waits for them unless a request waits for this job. Such a job
    /// may be one of many pieces, so it goes by hooks that have run since the last swap.
    async fn run_hooks(&mut self) {
        let (conversation, id) = (self.conversation.clone(), self.id);
        let (origin, is_queued) = {
            let machine = &conversation.lock().machine;
            (
                machine.job_plan(id).map(|plan| (plan.trigger, plan.focus.clone())),
                machine.is_queued(id),
            )
        };
        // Before its own compaction the client has run the hooks itself.
        let Some((trigger, focus)) = origin.filter(|it| it.0 != Trigger::Client) else { return };
        if is_queued || conversation.session.lock().hooks.of(&conversation.id).before.is_none() {
            self.hooks = session_tasks::before_summary(&self.core, &conversation, trigger, focus);
        }
        let Some(hooks) = &mut self.hooks else { return };
        tokio::select! {
            _ = hooks => self.hooks = None,
            () = conversation.wait_until(|machine| !machine.is_queued(id)) => {}
        }
    }

    async fn ask_unless_blocked(
        &mut self,
        plan: SummaryPlan<Arc<ClientRequest>>,
    ) -> Result<Draft, SummaryFailure> {
        let (conversation, running) = (self.conversation.clone(), self.hooks.take());
        let outcome = || {
            let before = conversation.session.lock().hooks.of(&conversation.id).before.clone();
            let HookOutcome { block, texts, .. } = before.unwrap_or_default();
            block.map_or_else(|| Ok(texts.join("\n\n")), |_| Err(SummaryFailure::Blocked))
        };
        let late_block = async {
            running?.await.ok()?;
            outcome().err()
        };
        let hook_instructions = outcome()?;
        tokio::select! {
            Some(blocked) = late_block => Err(blocked),
            result = self.ask(plan, hook_instructions) => result,
        }
    }

    /// `None` while the job has to wait.
    fn poll(&self) -> Option<JobStep<Arc<ClientRequest>>> {
        match self.drive(|machine, cx| machine.poll_job(self.id, cx)) {
            JobStep::Wait => None,
            step => Some(step),
        }
    }

    async fn ask(
        &mut self,
        plan: SummaryPlan<Arc<ClientRequest>>,
        hook_instructions: String,
    ) -> Result<Draft, SummaryFailure> {
        let (request, count, signed) = (plan.request.clone(), plan.count, plan.signed);
        let (length, is_trial) = (Length::new(plan.window, plan.tokens), signed && plan.is_trial);
        // The server may have proved serial with this job's last request.
        self.reserve_server().await;
        let workspace = session_tasks::read_workspace(&self.conversation).await;
        let settings = self.core.settings.get();
        let (layout, inserted) = match plan.view {
            SummaryView::Sent(view) => (view.layout(), view.inserted),
            SummaryView::Text(base) => {
                let cut = base.as_ref().map_or(0, |base| base.cut);
                let inserted =
                    views::write(&self.core, &request, base, false, workspace.clone()).await;
                let gone = || SummaryFailure::Storage("the summary before it is gone".into());
                let layout = Layout { cut, start_index: count, drop_thinking: true };
                (layout, inserted.ok_or_else(gone)?)
            }
        };
        let refused_calls = if plan.refuse_calls { self.last_calls.clone() } else { Vec::new() };
        let mut outbound = blocking(move || {
            let ClientRequest { dialect, headers, history, .. } = &*plan.request;
            let viewed = ViewedRequest { headers, history, inserted: &inserted, layout, count };
            let ask = SummaryRequest {
                signed,
                focus: plan.focus.as_deref(),
                clip_bytes: plan.max_text_bytes,
                drop_optional_fields: plan.omit_optional_fields,
                refused_calls: &refused_calls,
                alternate_roles: plan.alternate_roles,
                length,
                standing_instructions: &settings.compaction.instructions,
                hook_instructions: &hook_instructions,
                project_instructions: &dialect.project_instructions(history, workspace.as_ref()),
            };
            dialect.api().summary_request(viewed, ask)
        })
        .await;

        // The token leads to the backend that has the turn's cache.
        let token = self.conversation.lock().turn_token.clone();
        let token = token.filter(|(account, _)| *account == request.account.id().key);
        if let Some((name, (_, token))) = request.api().spec().turn_header.zip(token) {
            outbound.headers.insert(name, token);
        }

        let trigger = Some(plan.trigger);
        let entry = Entry { kind: Kind::Summary, trigger, is_failed: true, ..Entry::default() };
        let mut own = OwnRequest::new(&self.core, &self.conversation, &request, entry);
        let began = std::sync::Once::new();
        let is_ignored =
            |reply: &Reply| is_trial && reply.compaction.is_none() && reply.output_bytes > 0;
        let on_progress = |reply: &Reply| {
            if reply.has_output {
                began.call_once(|| {
                    self.drive(|machine, cx| machine.handle_summary_accepted(self.id, cx))
                });
            }
            self.conversation.lock().machine.handle_summary_progress(self.id);
            match is_ignored(reply) || length.is_exceeded_by(reply) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        };
        let reply = own.send(outbound, on_progress).await;
        let reply =
            reply.map_err(|(rejection, words)| SummaryFailure::Rejected(rejection, words))?;
        let is_refusal = reply.stop_reason == Some(StopReason::Refusal);
        if (signed && reply.ignored_compaction()) || (is_ignored(&reply) && !is_refusal) {
            return Err(SummaryFailure::NotSigned);
        }
        self.last_calls.clone_from(&reply.tool_names);
        let summary = request.api().read_summary(&reply, signed)?;
        if length.has_cut(&reply) {
            return Err(Unusable::CutOff.into());
        }
        own.entry.is_failed = false;
        drop(own);
        self.summary = Some(summary.clone());

        let (signed, carry) = (summary.block.is_some(), request.carry(&self.core));
        let usage = request.usage(reply.usage.unwrap_or_default());
        let inserted = blocking(move || {
            request.dialect().inserted_messages(&request.history, count, &summary, false, &carry)
        });
        Ok(Draft { signed, inserted_bytes: inserted.await.weight(), usage })
    }

    async fn store(&mut self, checkpoint: Arc<Checkpoint>) -> Result<(), String> {
        let summary = self.summary.take().expect("a draft comes before it is stored");
        let (storage, session) = (self.core.storage.clone(), self.conversation.id.session.clone());
        self.conversation.lock().summaries.push(checkpoint.serial);
        // After a crash, the gateway must still know that this upstream takes a signed summary.
        self.core.accounts.save(&self.core.paths).await;
        let stored =
            blocking(move || storage.checkpoints.add_checkpoint(&session, checkpoint, &summary));
        stored.await.map_err(|fault| fault.to_string())
    }

    fn drive<T>(&self, input: impl FnOnce(&mut Machine, &mut Context) -> T) -> T {
        super::drive(&self.core, &self.conversation, input)
    }
}
