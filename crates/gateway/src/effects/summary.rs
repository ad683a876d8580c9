//! Running one summary job: its requests, and storing what they give.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use control::swap::HookOutcome;
use conversation::SummaryRequest;
use conversation::view::{Layout, Summary, ViewedRequest};
use engine::catalog::Checkpoint;
use engine::machine::{Context, Draft, JobId, JobStep, SummaryFailure, SummaryPlan, SummaryView};
use futures_util::FutureExt;
use host::blocking;
use store::ledger::{Entry, Kind};
use tokio::task::JoinHandle;

use super::own_request::OwnRequest;
use super::{session_tasks, views};
use crate::state::{ClientRequest, Conversation, Core, Machine};

pub(super) async fn run(core: Arc<Core>, conversation: Arc<Conversation>, id: JobId) {
    let mut job =
        Job { core, conversation, id, hooks: None, summary: None, last_calls: Vec::new() };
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
        let Some((trigger, focus)) = origin else { return };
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
        let outbound = blocking(move || {
            let ClientRequest { headers, history, .. } = &*plan.request;
            let viewed = ViewedRequest { headers, history, inserted: &inserted, layout, count };
            let ask = SummaryRequest {
                signed,
                focus: plan.focus.as_deref(),
                clip_bytes: plan.max_text_bytes,
                drop_optional_fields: plan.omit_optional_fields,
                refused_calls: &refused_calls,
                standing_instructions: &settings.compaction.instructions,
                hook_instructions: &hook_instructions,
                workspace: workspace.as_ref(),
            };
            history.dialect().summary_request(viewed, ask)
        })
        .await;

        let entry = Entry { kind: Kind::Summary, trigger: Some(plan.trigger), ..Entry::default() };
        let own = OwnRequest::new(&self.core, &self.conversation, &request, entry);
        let began = std::sync::Once::new();
        let on_progress = || {
            began.call_once(|| {
                super::drive(&self.core, &self.conversation, |machine, cx| {
                    machine.handle_summary_accepted(self.id, cx)
                });
            });
            self.conversation.lock().machine.handle_summary_progress(self.id);
        };
        let reply = own.send(outbound, on_progress).await.map_err(SummaryFailure::Rejected)?;
        if signed && reply.ignored_compaction() {
            return Err(SummaryFailure::NotSigned);
        }
        self.last_calls.clone_from(&reply.tool_names);
        let summary = self.summary.insert(request.dialect().read_summary(&reply, signed)?).clone();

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
        let stored = blocking(move || storage.add_checkpoint(&session, checkpoint, &summary));
        stored.await.map_err(|fault| fault.to_string())
    }

    fn drive<T>(&self, input: impl FnOnce(&mut Machine, &mut Context) -> T) -> T {
        super::drive(&self.core, &self.conversation, input)
    }
}
